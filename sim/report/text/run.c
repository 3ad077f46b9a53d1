// The text of a run: its heading, step time breakdown, totals and longest-running ops.
#include "report/text/run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "report/slice.h"
#include "report/text/lower_bound.h"
#include "report/text/table.h"

constexpr int DEFAULT_LISTED_OPS = 8;
constexpr int MAX_LISTED_BUFFERS = 3;
constexpr int BAR_WIDTH = 30;
constexpr int NAME_WIDTH = 34;
constexpr int KERNEL_NAME_WIDTH = 24;

static const char *format_count_with_noun(Context *ctx, double count, const char *noun) {
    return format_string(ctx, "%s %s%s", format_count(ctx, count), noun, count == 1 ? "" : "s");
}

void render_flags(Buffer *out, const json_t *flags) {
    constexpr int MAX_LINE_LENGTH = 400;
    Context *ctx = out->ctx;
    const char *line = join_strings(ctx, get_strings(ctx, flags, ""), " ");
    if (*line)
        buffer_printf(out, "With %s\n", make_printable(ctx, truncate_middle(ctx, line, MAX_LINE_LENGTH)));
}

void render_run_heading(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *slice = get_json(report, "slice");
    double slice_count = require_number(ctx, slice, "slices"),
           device_count = require_number(ctx, report, "placement.devices");
    const char *multiplier = slice_count > 1 ? format_string(ctx, "%.0f x ", slice_count) : "";
    buffer_printf(
        out, "%s\n",
        make_printable(ctx,
                       format_string(ctx, "%s on %s%s: %s%s, %s, %s",
                                     truncate_middle(ctx, get_string(report, "name"), NAME_WIDTH), multiplier,
                                     get_string(slice, "name"), slice_count > 1 ? "each " : "",
                                     format_count_with_noun(ctx, require_number(ctx, slice, "chips"), "chip"),
                                     format_count_with_noun(ctx, require_number(ctx, slice, "hosts"), "host"),
                                     describe_shape_and_topology(ctx, slice))));
    render_flags(out, get_json(report, "changes"));
    const char *half_chip_note =
        require_number(ctx, slice, "devices_per_chip") == 2 ? " (a device is half a chip)" : "";
    if (device_count == 1 && require_number(ctx, slice, "devices") * slice_count > 1)
        buffer_printf(out, "Runs on one device%s.\n", half_chip_note);
    else if (device_count > 1)
        buffer_printf(out, "Runs on %s%s: %s.\n", format_count_with_noun(ctx, device_count, "device"),
                      half_chip_note, make_printable(ctx, get_string(report, "placement.description")));
    if (get_number_or(report, "placement.parts", 0) > 1)
        buffer_printf(out,
                      "They follow %.0f distinct control flows. The breakdown and the ops are of device "
                      "%.0f, the busiest.\n",
                      get_number_or(report, "placement.parts", 0),
                      require_number(ctx, report, "placement.watched_device"));
}

static const char *format_percent_field(Context *ctx, const json_t *report, const char *path) {
    return format_percent(ctx, require_number(ctx, report, path));
}

static void render_breakdown(Buffer *out, const json_t *report) {
    static const char *const parts[][2] = {{"compute", "breakdown.compute_s"},
                                           {"memory", "breakdown.memory_s"},
                                           {"exposed communication", "breakdown.communication_s"},
                                           {"fixed overheads", "breakdown.overhead_s"}};
    Context *ctx = out->ctx;
    constexpr int NON_BAR_WIDTH = 42;
    int bar_width = get_remaining_width(out, NON_BAR_WIDTH, BAR_WIDTH);
    Table table = create_table(ctx, "lrrl");
    for (int i = 0; i < COUNT_OF(parts); i++) {
        double time_s = require_number(ctx, report, parts[i][1]);
        double fraction = fmin(fmax(time_s / require_number(ctx, report, "step_time_s"), 0), 1);
        add_table_row(
            &table, parts[i][0], format_seconds(ctx, time_s), format_percent(ctx, fraction),
            format_string(ctx, "%.*s", (int)lround(fraction * bar_width), "##############################"));
    }
    print_table(&table, out, 2);
    if (get_number_or(report, "slice_wait_s", 0) > 0)
        buffer_printf(out,
                      "  Of the communication, %s is waiting for the slowest slice (dcn.slice_spread).\n",
                      format_seconds(ctx, get_number_or(report, "slice_wait_s", 0)));
}

const char *format_time_bounds(Context *ctx, double time_s, double low_s, double high_s) {
    if (!(high_s > 0))
        return "";
    const char *unit = strchr(format_seconds(ctx, time_s), ' ');
    const char *low = format_seconds(ctx, low_s), *high = format_seconds(ctx, high_s);
    if (!unit || !ends_with(low, unit) || !ends_with(high, unit))
        return format_string(ctx, " (%s to %s)", low, high);
    return format_string(ctx, " (%.*s to %.*s)", (int)(strlen(low) - strlen(unit)), low,
                         (int)(strlen(high) - strlen(unit)), high);
}

const char *format_step_time_range(Context *ctx, const json_t *report) {
    if (get_bool(report, "step_time_is_lower_bound")) // no upper bound exists
        return "";
    bool is_row = get_json(report, "step_time_high_s");
    return format_time_bounds(ctx, require_number(ctx, report, "step_time_s"),
                              get_number_or(report, is_row ? "step_time_low_s" : "step_time_range_s.0", 0),
                              get_number_or(report, is_row ? "step_time_high_s" : "step_time_range_s.1", 0));
}

static void add_energy(Table *table, const json_t *report) {
    static const char *const units[][2] = {{"mxu", "MXUs"}, {"vpu", "vector"},  {"vmem", "VMEM"},
                                           {"hbm", "HBM"},  {"links", "links"}, {"static", "static"}};
    Context *ctx = table->ctx;
    double total_j = require_number(ctx, report, "energy_per_step_j"),
           area = get_number_or(report, "relative_area", 0);
    if (!get_json(report, "energy") || !(total_j > 0))
        return;
    StringList fractions = {0};
    for (int i = 0; i < COUNT_OF(units); i++) {
        double fraction = require_number(ctx, get_json(report, "energy.by_unit_j"), units[i][0]) / total_j;
        if (fraction >= 0.005)
            PUSH(ctx, &fractions, format_string(ctx, "%s %.0f%%", units[i][1], 100 * fraction));
    }
    add_table_row(table, "Power",
                  format_string(ctx, "roughly %s W per chip and %s: %s",
                                format_count(ctx, require_number(ctx, report, "energy.watts_per_chip")),
                                format_si(ctx, require_number(ctx, report, "energy.flops_per_j"), "FLOP/J"),
                                join_strings(ctx, fractions, ", ")));
    if (area != 1)
        add_table_row(table, "Area", format_string(ctx, "roughly %.2f times the baseline chip's", area));
}

void render_run_totals(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    buffer_printf(out, "\nStep time %s%s%s. %s\n", get_time_qualifier(report),
                  format_seconds(ctx, require_number(ctx, report, "step_time_s")),
                  format_step_time_range(ctx, report), make_printable(ctx, get_string(report, "summary")));
    StringList causes = describe_lower_bound_causes(ctx, report);
    for (int i = 0; i < causes.count; i++)
        buffer_printf(out, "%s\n", causes.items[i]);
    render_breakdown(out, report);
    Table table = create_table(ctx, "ll");
    add_table_row(&table, "Utilisation",
                  format_string(ctx, "%s of peak FLOPs (%s per chip), %s of HBM bandwidth, ICI busy %s%s",
                                format_percent_field(ctx, report, "utilization.flops"),
                                format_si(ctx, require_number(ctx, report, "flops_per_s_per_chip"), "FLOP/s"),
                                format_percent_field(ctx, report, "utilization.hbm"),
                                format_percent_field(ctx, report, "utilization.ici"),
                                causes.count ? ", in the part that is timed" : ""));
    add_energy(&table, report);
    bool fits = get_bool(report, "memory.fits");
    add_table_row(&table, "Peak HBM",
                  format_string(ctx, "%s of %s%s",
                                format_bytes(ctx, require_number(ctx, report, "hbm_peak_bytes")),
                                format_bytes(ctx, require_number(ctx, report, "device.hbm_size_bytes")),
                                fits ? "" : ": DOES NOT FIT. Largest:"));
    for (size_t i = 0;
         !fits && i < MAX_LISTED_BUFFERS && i < json_array_size(get_json(report, "memory.largest")); i++) {
        const json_t *buffer = json_array_get(get_json(report, "memory.largest"), i);
        add_table_row(&table, "",
                      format_string(ctx, "  %s  %s  %s",
                                    format_bytes(ctx, require_number(ctx, buffer, "bytes")),
                                    truncate_middle(ctx, get_string(buffer, "shape"), NAME_WIDTH),
                                    truncate_middle(ctx, get_string(buffer, "name"), NAME_WIDTH)));
    }
    buffer_puts(out, "\n");
    print_table(&table, out, 0);
}

typedef struct {
    const json_t *op;
    double total_s;
    size_t index;
} RankedOp;

static int compare_by_time_descending(const void *a, const void *b) {
    const RankedOp *first = a, *second = b;
    if (first->total_s != second->total_s)
        return first->total_s < second->total_s ? 1 : -1;
    return first->index < second->index ? -1 : 1;
}

// Returns `ops` in descending order of total time. Ops that only other devices execute come last.
static const RankedOp *rank_ops_by_time(Context *ctx, const json_t *ops) {
    RankedOp *ranked = NEW_ARRAY(ctx, RankedOp, json_array_size(ops));
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *op = json_array_get(ops, i);
        ranked[i] = (RankedOp){op, get_json(op, "device") ? -1 : require_number(ctx, op, "total_s"), i};
    }
    qsort(ranked, json_array_size(ops), sizeof *ranked, compare_by_time_descending);
    return ranked;
}

const char *shorten_op_name(Context *ctx, const char *op_name, int width) {
    const char *end = op_name + strlen(op_name);
    while (end - op_name > width && strchr(op_name, '/'))
        op_name = strchr(op_name, '/') + 1;
    return truncate_middle(ctx, op_name, width);
}

static const char *format_op_remark(Context *ctx, const json_t *op) {
    const char *note = get_string(op, "note");
    return *note ? note : shorten_op_name(ctx, get_string(op, "scope"), NAME_WIDTH);
}

static void render_ops(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *ops = get_json(report, "ops");
    const RankedOp *ranked = rank_ops_by_time(ctx, ops);
    double op_count = require_number(ctx, report, "op_count"),
           max_count = get_number_or(report, "top", DEFAULT_LISTED_OPS);
    constexpr int NON_NAME_WIDTH = 32;
    int name_width = get_remaining_width(out, NON_NAME_WIDTH, NAME_WIDTH);
    Table table = create_table(ctx, "lrrrll");
    add_table_row(&table,
                  op_count > max_count
                      ? format_string(ctx, "Longest-running of %s ops", format_count(ctx, op_count))
                      : "Op",
                  "count", "each", "share", "bound", "");
    for (size_t i = 0; i < json_array_size(ops) && (double)i < max_count && ranked[i].total_s >= 0; i++) {
        const json_t *op = ranked[i].op;
        add_table_row(&table, truncate_middle(ctx, get_string(op, "name"), name_width),
                      format_count(ctx, require_number(ctx, op, "count")),
                      format_seconds(ctx, require_number(ctx, op, "time_s")),
                      format_percent(ctx, require_number(ctx, op, "total_s") /
                                              require_number(ctx, report, "step_time_s")),
                      get_string(op, "bound"), format_op_remark(ctx, op));
    }
    buffer_puts(out, "\n");
    print_table(&table, out, 0);
}

static void render_kernels(Buffer *out, const json_t *kernels) {
    Context *ctx = out->ctx;
    Table table = create_table(ctx, "lrrrrrrll");
    add_table_row(&table, "Kernel", "steps", "MXU", "vector", "DMA", "stalls", "padding", "bound", "VMEM");
    for (size_t i = 0; i < json_array_size(kernels) && i < DEFAULT_LISTED_OPS; i++) {
        const json_t *kernel = json_array_get(kernels, i);
        double stalls = require_number(ctx, kernel, "shares.dma_stalls") +
                        require_number(ctx, kernel, "shares.link_stalls");
        add_table_row(&table, truncate_middle(ctx, get_string(kernel, "name"), KERNEL_NAME_WIDTH),
                      format_count(ctx, require_number(ctx, kernel, "grid_steps")),
                      format_percent_field(ctx, kernel, "shares.mxu"),
                      format_percent_field(ctx, kernel, "shares.vector"),
                      format_percent_field(ctx, kernel, "shares.dma"), format_percent(ctx, stalls),
                      format_percent_field(ctx, kernel, "padding"), get_string(kernel, "bound"),
                      format_string(ctx, "%s of %s%s",
                                    format_bytes(ctx, require_number(ctx, kernel, "vmem_bytes")),
                                    format_bytes(ctx, require_number(ctx, kernel, "vmem_limit_bytes")),
                                    get_bool(kernel, "fits") ? "" : ": WOULD NOT COMPILE"));
    }
    buffer_puts(out, "\n");
    print_table(&table, out, 0);
    if (json_array_size(kernels) > DEFAULT_LISTED_OPS)
        buffer_printf(out, "--json lists all %zu.\n", json_array_size(kernels));
}

static void render_sensitivity(Buffer *out, const json_t *rows, const char *qualifier) {
    Table table = create_table(out->ctx, "lrr");
    add_table_row(&table, "With twice the", "step time", "speed-up");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        add_table_row(&table, get_string(row, "resource"),
                      format_string(out->ctx, "%s%s", qualifier,
                                    format_seconds(out->ctx, require_number(out->ctx, row, "step_time_s"))),
                      format_string(out->ctx, "%.2fx", require_number(out->ctx, row, "speedup")));
    }
    buffer_puts(out, "\n");
    print_table(&table, out, 0);
}

void render_run_details(Buffer *out, const json_t *report) {
    if (json_array_size(get_json(report, "ops")))
        render_ops(out, report);
    if (json_array_size(get_json(report, "kernels")))
        render_kernels(out, get_json(report, "kernels"));
    if (json_array_size(get_json(report, "sensitivity")))
        render_sensitivity(out, get_json(report, "sensitivity"), get_time_qualifier(report));
    if (get_json(report, "least_sure_of") && !get_bool(report, "step_time_is_lower_bound"))
        buffer_printf(out, "\nThe range is a 90%% prediction interval; largest uncertainty: %s.\n",
                      make_printable(out->ctx, get_string(report, "least_sure_of")));
    else
        buffer_printf(out, "\nValidation: %s\n", make_printable(out->ctx, get_string(report, "validation")));
}
