// Tables of a collective's sizes, algorithms, phases and links.
#include "report/text/collective.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "report/collective_size.h"
#include "report/csv.h"
#include "report/text/run.h"
#include "report/text/table.h"

typedef struct {
    const char *name, *path;
} RowColumn;

static const char *format_seconds_field(Context *ctx, const json_t *row, const char *key) {
    return format_seconds(ctx, require_number(ctx, row, key));
}

static const char *format_time_with_range(Context *ctx, const json_t *row) {
    const char *range =
        format_time_bounds(ctx, require_number(ctx, row, "time_s"), get_number_or(row, "time_range_s.0", 0),
                           get_number_or(row, "time_range_s.1", 0));
    return format_string(ctx, "%s%s", format_seconds_field(ctx, row, "time_s"), range);
}

const char *format_row_size(Context *ctx, const json_t *collective, const json_t *row) {
    int kind = 0;
    while (kind < COLLECTIVE_KIND_COUNT &&
           strcmp(get_string(collective, "kind"), get_collective_name(kind)) != 0)
        kind++;
    return format_collective_size(ctx, kind, require_number(ctx, row, "bytes"),
                                  require_number(ctx, collective, "group_size"));
}

static void render_rows(Buffer *out, const json_t *collective) {
    Context *ctx = out->ctx;
    const json_t *rows = get_json(collective, "rows");
    Table table = create_table(ctx, "rlrrrrrr");
    add_table_row(&table, "size", "algorithm", "time", "latency", "transfer", "lower bound", "alg. bw",
                  "bus bw");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        add_table_row(&table, format_row_size(ctx, collective, row), get_string(row, "algorithm"),
                      format_time_with_range(ctx, row), format_seconds_field(ctx, row, "latency_s"),
                      format_seconds_field(ctx, row, "transfer_s"),
                      format_seconds_field(ctx, row, "lower_bound_s"),
                      format_si(ctx, require_number(ctx, row, "algorithm_bandwidth"), "B/s"),
                      format_si(ctx, require_number(ctx, row, "bus_bandwidth"), "B/s"));
    }
    print_table(&table, out, 2);
}

static void render_phases(Buffer *out, const json_t *collective, const json_t *row) {
    Context *ctx = out->ctx;
    const json_t *phases = get_json(row, "phases"), *link = get_json(row, "busiest_link");
    Table table = create_table(ctx, "lrrr");
    add_table_row(&table, format_string(ctx, "phases for %s", format_row_size(ctx, collective, row)),
                  "latency", "link time", "endpoint time");
    for (size_t i = 0; i < json_array_size(phases); i++) {
        const json_t *phase = json_array_get(phases, i);
        add_table_row(&table, get_string(phase, "label"), format_seconds_field(ctx, phase, "latency_s"),
                      format_seconds(ctx, require_number(ctx, phase, "transfer_s") -
                                              require_number(ctx, phase, "ends_s")),
                      format_seconds_field(ctx, phase, "ends_s"));
    }
    print_table(&table, out, 2);
    if (json_is_object(link))
        buffer_printf(
            out, "\nThe busiest link, %s, carries %s and is busy %s of the time.\n",
            make_printable(ctx, get_string(link, "name")),
            format_bytes(ctx, require_number(ctx, link, "bytes")),
            format_percent(ctx, require_number(ctx, link, "busy_s") / require_number(ctx, row, "time_s")));
}

void render_collective(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *rows = get_json(report, "collective.rows"), *largest = nullptr;
    double group_count = require_number(ctx, report, "collective.groups");
    render_run_heading(out, report);
    if (group_count > 1)
        buffer_printf(out, "%s groups of %s devices run at once.\n", format_count(ctx, group_count),
                      format_count(ctx, require_number(ctx, report, "collective.group_size")));
    buffer_puts(out, "\n");
    render_rows(out, get_json(report, "collective"));
    if (get_json(report, "collective.xla_algorithm"))
        buffer_printf(out, "\n%s %s.\n",
                      get_json(report, "slice.cables") ? "The default on this network is"
                                                       : "XLA is expected to choose",
                      make_printable(ctx, get_string(report, "collective.xla_algorithm")));
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (!largest ||
            require_number(ctx, json_array_get(rows, i), "bytes") > require_number(ctx, largest, "bytes"))
            largest = json_array_get(rows, i);
    buffer_puts(out, "\n");
    render_phases(out, get_json(report, "collective"), largest);
}

static void render_columns(Buffer *out, const json_t *rows, const RowColumn *columns, int count) {
    for (int column = 0; column < count; column++)
        buffer_printf(out, "%s%c", columns[column].name, column + 1 < count ? ',' : '\n');
    for (size_t i = 0; i < json_array_size(rows); i++)
        for (int column = 0; column < count; column++) {
            write_csv_value(out,
                            get_json(json_array_get(rows, i),
                                     columns[column].path ? columns[column].path : columns[column].name));
            buffer_puts(out, column + 1 < count ? "," : "\n");
        }
}

void render_collective_csv(Buffer *out, const json_t *report) {
    static const RowColumn columns[] = {{"bytes", nullptr},
                                        {"algorithm", nullptr},
                                        {"time_s", nullptr},
                                        {"latency_s", nullptr},
                                        {"transfer_s", nullptr},
                                        {"lower_bound_s", nullptr},
                                        {"algorithm_bandwidth", nullptr},
                                        {"bus_bandwidth", nullptr},
                                        {"busiest_link", "busiest_link.name"},
                                        {"busiest_link_bytes", "busiest_link.bytes"},
                                        {"time_low_s", "time_range_s.0"},
                                        {"time_high_s", "time_range_s.1"}};
    render_columns(out, get_json(report, "collective.rows"), columns, COUNT_OF(columns));
}

void render_links_csv(Buffer *out, const json_t *report) {
    static const RowColumn columns[] = {{"from_x", "from.0"}, {"from_y", "from.1"}, {"from_z", "from.2"},
                                        {"to_x", "to.0"},     {"to_y", "to.1"},     {"to_z", "to.2"},
                                        {"axis", nullptr},    {"wraps", nullptr},   {"state", nullptr},
                                        {"bytes", nullptr},   {"busy_s", nullptr}};
    if (get_json(report, "cables"))
        write_csv_table(out, get_json(report, "cables"));
    else
        render_columns(out, get_json(report, "links"), columns, COUNT_OF(columns));
}

void render_collective_comparison(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *results = get_json(report, "results");
    buffer_printf(out, "%s\n\n", make_printable(ctx, get_string(results, "0.collective.kind")));
    Table table = create_table(ctx, "lrrlrrr");
    add_table_row(&table, "slice", "devices", "size", "algorithm", "time", "lower bound", "bus bw");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i), *rows = get_json(result, "collective.rows");
        for (size_t k = 0; k < json_array_size(rows); k++) {
            const json_t *row = json_array_get(rows, k);
            add_table_row(&table, k ? "" : get_string(result, "slice.name"),
                          k ? "" : format_count(ctx, require_number(ctx, result, "collective.group_size")),
                          format_row_size(ctx, get_json(result, "collective"), row),
                          get_string(row, "algorithm"), format_time_with_range(ctx, row),
                          format_seconds_field(ctx, row, "lower_bound_s"),
                          format_si(ctx, require_number(ctx, row, "bus_bandwidth"), "B/s"));
        }
    }
    print_table(&table, out, 2);
}

void render_collective_comparison_csv(Buffer *out, const json_t *report) {
    static const char *const keys[] = {"bytes",         "algorithm",           "time_s",
                                       "lower_bound_s", "algorithm_bandwidth", "bus_bandwidth"};
    Context *ctx = out->ctx;
    const json_t *results = get_json(report, "results");
    json_t *table = put_array(ctx, create_json_document(ctx), "rows");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i), *rows = get_json(result, "collective.rows");
        for (size_t k = 0; k < json_array_size(rows); k++) {
            json_t *row = put_object(ctx, table, nullptr);
            put_string(ctx, row, "slice", get_string(result, "slice.name"));
            for (int key = 0; key < COUNT_OF(keys); key++)
                json_object_set(row, keys[key], get_json(json_array_get(rows, k), keys[key]));
        }
    }
    write_csv_table(out, table);
}
