// The text of `tpusim systolic`: its layers, a comparison of dataflows, and a small product in full.
#include "report/systolic/text.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "base/units.h"
#include "report/text/table.h"
#include "report/text/wrap.h"

constexpr int MAX_PRODUCT_SIDE = 12;
constexpr int NAME_WIDTH = 32;

const char *get_dataflow_title(const char *name) {
    if (!strcmp(name, "os"))
        return "output-stationary";
    return !strcmp(name, "is") ? "input-stationary" : "weight-stationary";
}

const char *format_value(Context *ctx, const json_t *value, int digits) {
    if (json_is_string(value))
        return make_printable(ctx, json_string_value(value));
    return format_string(ctx, "%.*g", digits, json_number_value(value));
}

static const char *format_count_field(Context *ctx, const json_t *parent, const char *path) {
    return format_count(ctx, require_number(ctx, parent, path));
}

static void render_heading(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *array = get_json(report, "array");
    if (get_json(array, "generation"))
        buffer_printf(out, "One %s MXU: ", make_printable(ctx, get_string(array, "generation")));
    buffer_printf(out, "%.0fx%.0f %s array, %s", require_number(ctx, array, "rows"),
                  require_number(ctx, array, "columns"), get_dataflow_title(get_string(report, "dataflow")),
                  make_printable(ctx, get_string(report, "dtype")));
    double input_rows = require_number(ctx, array, "input_rows_per_cycle"),
           weight_rows = require_number(ctx, array, "weight_rows_per_cycle");
    if (input_rows > 1 || weight_rows > 1)
        buffer_printf(out, ", %.0f input and %.0f weight rows per cycle", input_rows, weight_rows);
    buffer_puts(out, get_bool(array, "shadow_weights") ? ", shadow weights\n\n" : "\n\n");

    buffer_printf(out, "%s cycles", format_count_field(ctx, report, "cycles"));
    if (get_json(report, "time_s"))
        buffer_printf(out, " (%s)", format_seconds(ctx, require_number(ctx, report, "time_s")));
    const char *method = make_printable(ctx, get_string(report, "method"));
    buffer_printf(out, " for %s multiply-adds: %s utilisation, %s\n", format_count_field(ctx, report, "macs"),
                  format_percent(ctx, require_number(ctx, report, "cell_utilization")),
                  strcmp(method, "formula") ? format_string(ctx, "by the %s stepper", method)
                                            : "by the formula");
    buffer_printf(out, "%s\n\n", make_printable(ctx, get_string(report, "summary")));
}

static void render_layers(Buffer *out, const json_t *layers) {
    Context *ctx = out->ctx;
    bool is_cycle_level = get_json(layers, "0.checksum");
    Table table = create_table(ctx, "lrrrrrrrl");
    add_table_row(&table, "layer", "M", "N", "K", "folds", "cycles", "mapped", "utilisation",
                  is_cycle_level ? "checksum" : "");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        add_table_row(&table, truncate_middle(ctx, get_string(layer, "name"), NAME_WIDTH),
                      format_count_field(ctx, layer, "m"), format_count_field(ctx, layer, "n"),
                      format_count_field(ctx, layer, "k"), format_count_field(ctx, layer, "folds"),
                      format_count_field(ctx, layer, "cycles"),
                      format_percent(ctx, require_number(ctx, layer, "mapping_efficiency")),
                      format_percent(ctx, require_number(ctx, layer, "cell_utilization")),
                      get_string(layer, "checksum"));
    }
    print_table(&table, out, 2);
}

static void render_dataflows(Buffer *out, const json_t *report) {
    static const char *const keys[] = {"cycles",         "load_cycles", "stream_cycles", "drain_cycles",
                                       "readout_cycles", "input_reads", "weight_reads",  "output_writes"};
    Table table = create_table(out->ctx, "lrrrrrrrr");
    add_table_row(&table, "dataflow", "cycles", "= load", "+ stream", "+ drain", "+ readout", "input reads",
                  "weight reads", "output writes");
    const json_t *dataflows = get_json(report, "dataflows");
    for (size_t i = 0; i < json_array_size(dataflows); i++) {
        const json_t *entry = json_array_get(dataflows, i);
        const char *name = get_string(entry, "dataflow");
        add_table_cell(&table, format_string(out->ctx, "%s%s", name,
                                             strcmp(name, get_string(report, "dataflow")) ? "" : " (this)"));
        for (int k = 0; k < COUNT_OF(keys); k++)
            add_table_cell(&table, format_count_field(out->ctx, entry, keys[k]));
    }
    buffer_puts(out, "\n");
    print_table(&table, out, 2);
    if (get_bool(report, "scalesim"))
        buffer_puts(out, "  Counted as SCALE-Sim does: no readout, and one cycle less for each layer.\n");
}

void print_matrix(Buffer *out, StringList cells, int column_count) {
    constexpr int INDENT = 2;
    constexpr int GAP = 2;
    Context *ctx = out->ctx;
    int max_width = 0;
    for (int i = 0; i < cells.count; i++)
        max_width = (int)max_int(max_width, get_display_width(cells.items[i]));
    // A matrix that is split into bands needs row and column numbers.
    bool is_numbered = out->line_width && column_count * (max_width + GAP) > out->line_width;
    char *alignment = NEW_ARRAY(ctx, char, column_count + 2);
    memset(alignment, 'r', (size_t)column_count + is_numbered);
    Table table = create_table(ctx, alignment);
    for (int column = -1; is_numbered && column < column_count; column++)
        add_table_cell(&table, column < 0 ? "column" : format_string(ctx, "%d", column));
    for (int i = 0; i < cells.count; i++) {
        if (is_numbered && i % column_count == 0)
            add_table_cell(&table, format_string(ctx, "row %d", i / column_count));
        add_table_cell(&table, cells.items[i]);
    }
    print_table(&table, out, INDENT);
}

static void render_product(Buffer *out, const json_t *rows) {
    size_t column_count = json_array_size(json_array_get(rows, 0));
    if (!column_count || column_count > MAX_PRODUCT_SIDE || json_array_size(rows) > MAX_PRODUCT_SIDE)
        return;
    StringList cells = {0};
    for (size_t row = 0; row < json_array_size(rows); row++)
        for (size_t column = 0; column < column_count; column++)
            PUSH(out->ctx, &cells,
                 format_value(out->ctx, json_array_get(json_array_get(rows, row), column), 9));
    buffer_puts(out, "\nproduct\n");
    print_matrix(out, cells, (int)column_count);
}

void render_systolic_text(Buffer *out, const json_t *report) {
    render_heading(out, report);
    render_layers(out, get_json(report, "layers"));
    render_dataflows(out, report);
    render_product(out, get_json(report, "product.values"));
}
