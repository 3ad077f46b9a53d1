// The tables of compare, sweep and plan.
#include "report/text/text.h"

#include <math.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "report/caveats.h"
#include "report/csv.h"
#include "report/text/metric_table.h"
#include "report/text/run.h"
#include "report/text/table.h"

static const char *format_ratio(Context *ctx, double ratio) {
    return format_string(ctx, "%.2fx", ratio);
}

static const char *format_days(Context *ctx, double seconds) {
    return format_rate(ctx, seconds / SECONDS_PER_DAY);
}

static const char *format_flops_per_joule(Context *ctx, double flops) {
    return format_si(ctx, flops, "FLOP/J");
}

static const char *format_flop_rate(Context *ctx, double rate) {
    return format_si(ctx, rate, "FLOP/s");
}

static bool uses_half_chip(Context *ctx, const json_t *run) {
    return require_number(ctx, run, "placement.devices") < require_number(ctx, run, "slice.devices_per_chip");
}

static const char *format_run_remarks(Context *ctx, const json_t *run) {
    StringList remarks = {0};
    if (get_json(run, "workload"))
        PUSH(ctx, &remarks, get_string(run, "workload.sharding.description"));
    if (uses_half_chip(ctx, run))
        PUSH(ctx, &remarks, "half a chip");
    const char *caveats = describe_result_caveats(ctx, run);
    if (*caveats)
        PUSH(ctx, &remarks, caveats);
    return join_strings(ctx, remarks, "; ");
}

void render_comparison(Buffer *out, const json_t *report) {
    static const MetricColumn program_columns[] = {{"chips", "placement.chips", format_chips},
                                                   {"step", "step_time_s", format_seconds},
                                                   {"speed-up", "speedup", format_ratio},
                                                   {"per chip", "flops_per_s_per_chip", format_flop_rate},
                                                   {"of peak", "utilization.flops", format_percent},
                                                   {"cost per step", "cost_per_step_usd", format_dollars},
                                                   {"chip-hour", "price_per_chip_hour_usd", format_dollars},
                                                   {"W", "energy.watts_per_chip", format_count},
                                                   {"HBM", "hbm_peak_bytes", format_bytes}};
    static const MetricColumn model_columns[] = {
        {"chips", "placement.chips", format_chips},
        {"batch", "workload.batch", format_count},
        {"step", "step_time_s", format_seconds},
        {"speed-up", "speedup", format_ratio},
        {"tokens/s per chip", "workload.tokens_per_s_per_chip", format_rate},
        {"samples/s per chip", "workload.samples_per_s_per_chip", format_rate},
        {"MFU", "workload.mfu", format_percent},
        {"cost per step", "cost_per_step_usd", format_dollars},
        {"1M tokens", "workload.cost_per_million_tokens_usd", format_dollars},
        {"W", "energy.watts_per_chip", format_count},
        {"days", "workload.total_time_s", format_days},
        {"goodput", "workload.goodput", format_percent},
        {"total cost", "workload.total_cost_usd", format_dollars},
        {"HBM", "hbm_peak_bytes", format_bytes}};
    Context *ctx = out->ctx;
    const json_t *results = get_json(report, "results");
    bool is_model = get_json(results, "0.workload"), has_half_chip = false;
    MetricTable metric_table =
        create_metric_table(ctx, results, is_model ? model_columns : program_columns,
                            is_model ? COUNT_OF(model_columns) : COUNT_OF(program_columns), 1, 1);
    add_table_cell(&metric_table.table, "slice");
    add_metric_cells(&metric_table, nullptr);
    add_table_cell(&metric_table.table, "");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *run = json_array_get(results, i);
        double slice_count = require_number(ctx, run, "slice.slices");
        add_table_cell(&metric_table.table,
                       format_string(ctx, "%s%s",
                                     slice_count > 1 ? format_string(ctx, "%.0f x ", slice_count) : "",
                                     get_string(run, "slice.name")));
        add_metric_cells(&metric_table, run);
        add_table_cell(&metric_table.table, format_run_remarks(ctx, run));
        has_half_chip |= uses_half_chip(ctx, run);
    }
    buffer_printf(out, "%s\n", get_printable_string(ctx, report, "name"));
    render_flags(out, get_json(results, "0.changes"));
    buffer_puts(out, "\n");
    print_table(&metric_table.table, out, 2);
    buffer_printf(out, "\n%s\nSpeed-up is %sagainst %s.%s\n", get_printable_string(ctx, report, "summary"),
                  is_model ? "in throughput, " : "", get_printable_string(ctx, report, "baseline"),
                  has_half_chip ? " One device of a two-device chip is half a chip, and pays half its price."
                                : "");
}

void render_comparison_csv(Buffer *out, const json_t *report) {
    static const char *const columns[][2] = {{"slice", "slice.name"},
                                             {"slices", "slice.slices"},
                                             {"chips", "placement.chips"},
                                             {"step_time_s", "step_time_s"},
                                             {"speedup", "speedup"},
                                             {"flops_per_s_per_chip", "flops_per_s_per_chip"},
                                             {"flops_utilization", "utilization.flops"},
                                             {"cost_per_step_usd", "cost_per_step_usd"},
                                             {"price_per_chip_hour_usd", "price_per_chip_hour_usd"},
                                             {"energy_per_step_j", "energy_per_step_j"},
                                             {"compute_s", "breakdown.compute_s"},
                                             {"memory_s", "breakdown.memory_s"},
                                             {"communication_s", "breakdown.communication_s"},
                                             {"overhead_s", "breakdown.overhead_s"},
                                             {"hbm_peak_bytes", "hbm_peak_bytes"},
                                             {"fits", "memory.fits"},
                                             {"sharding_description", "workload.sharding.description"},
                                             {"step_time_low_s", "step_time_range_s.0"},
                                             {"step_time_high_s", "step_time_range_s.1"},
                                             {"watts_per_chip", "energy.watts_per_chip"},
                                             {"flops_per_j", "energy.flops_per_j"},
                                             {"relative_area", "relative_area"}};
    static const char *const final_columns[] = {"compiles", "step_time_is_lower_bound", "flags"};
    const json_t *results = get_json(report, "results");
    json_t *rows = put_array(out->ctx, create_json_document(out->ctx), "rows"), *value;
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *run = json_array_get(results, i), *row = put_object(out->ctx, rows, nullptr);
        for (int column = 0; column < COUNT_OF(columns); column++)
            json_object_set(row, columns[column][0], get_json(run, columns[column][1]));
        const char *key;
        json_object_foreach(get_json(run, "workload"), key, value) {
            if (json_is_number(value))
                json_object_set(row, key, value);
        }
        for (int column = 0; column < COUNT_OF(final_columns); column++)
            json_object_set(row, final_columns[column], get_json(run, final_columns[column]));
    }
    write_csv_table(out, rows);
}

static const char *format_setting(Context *ctx, const json_t *value) {
    if (json_is_string(value))
        return json_string_value(value);
    Buffer text = buffer_new(ctx);
    write_csv_value(&text, value);
    return text.data;
}

static const char *format_point_remark(Context *ctx, const json_t *row) {
    if (*get_string(row, "error"))
        return get_string(row, "error");
    return get_bool(row, "pareto") ? "Pareto front" : describe_result_caveats(ctx, row);
}

static const MetricColumn point_columns[] = {{"step", "step_time_s", format_seconds},
                                             {"tokens/s", "tokens_per_s", format_rate},
                                             {"output tokens/s", "output_tokens_per_s", format_rate},
                                             {"ttft", "ttft_median_s", format_seconds},
                                             {"tpot", "tpot_median_s", format_seconds},
                                             {"e2el", "e2el_median_s", format_seconds},
                                             {"samples/s", "samples_per_s", format_rate},
                                             {"MFU", "mfu", format_percent},
                                             {"days", "total_time_s", format_days},
                                             {"goodput", "goodput", format_percent},
                                             {"total cost", "total_cost_usd", format_dollars},
                                             {"HBM", "hbm_peak_bytes", format_bytes},
                                             {"1M tokens", "cost_per_million_tokens_usd", format_dollars},
                                             {"cost per step", "cost_per_step_usd", format_dollars}};

static const MetricColumn energy_and_area_columns[] = {
    {"step", "step_time_s", format_seconds},
    {"tokens/s", "tokens_per_s", format_rate},
    {"MFU", "mfu", format_percent},
    {"W per chip", "watts_per_chip", format_count},
    {"energy efficiency", "flops_per_j", format_flops_per_joule},
    {"area", "relative_area", format_ratio}};

// Returns true if some points differ only in `setting`, and all such points have the same time to within
// 0.5%.
static bool is_time_insensitive(Context *ctx, const json_t *rows, StringList axes, int setting) {
    Map first_times = {0}; // keyed by the values of the other settings
    bool compared = false;
    for (size_t point = 0; point < json_array_size(rows); point++) {
        const json_t *row = json_array_get(rows, point), *time = get_json(row, "pareto_time_s");
        if (!json_is_number(time))
            continue;
        Buffer others = buffer_new(ctx);
        for (int i = 0; i < axes.count; i++)
            buffer_printf(&others, "%s,",
                          i == setting ? "" : format_setting(ctx, json_object_get(row, axes.items[i])));
        const json_t *first = map_add(ctx, &first_times, others.data, others.size, time);
        if (fabs(json_number_value(time) - json_number_value(first)) > 0.005 * json_number_value(first))
            return false;
        compared |= first != time;
    }
    return compared;
}

static void render_insensitive_settings(Buffer *out, const json_t *report) {
    constexpr int MAX_SETTINGS = 8; // the cost is quadratic in the setting count
    Context *ctx = out->ctx;
    StringList axes = get_strings(ctx, report, "varied");
    for (int i = 0; i < axes.count && axes.count <= MAX_SETTINGS; i++)
        if (is_time_insensitive(ctx, get_json(report, "rows"), axes, i))
            buffer_printf(out, "\n%s changes the time by under 0.5%%.\n", make_printable(ctx, axes.items[i]));
}

static void render_ties(Buffer *out, const json_t *rows, const char *noun) {
    size_t tie_count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        tie_count += get_bool(json_array_get(rows, i), "too_close_to_call");
    if (tie_count)
        buffer_printf(
            out,
            "\n%zu other %s%s too close to the fastest to call: the difference is within its uncertainty.\n",
            tie_count, noun, tie_count == 1 ? " is" : "s are");
}

void render_sweep(Buffer *out, const json_t *report) {
    constexpr int MAX_ROWS = 40;
    Context *ctx = out->ctx;
    const json_t *rows = get_json(report, "rows"), *axes = get_json(report, "varied");
    size_t count = json_array_size(rows), axis_count = json_array_size(axes), failed_count = 0,
           shown_count = 0, pareto_count = 0;
    bool shows_energy_and_area =
        get_json(report, "front") && strcmp(get_string(report, "front"), "cost") != 0;
    MetricTable metric_table = create_metric_table(
        ctx, rows, shows_energy_and_area ? energy_and_area_columns : point_columns,
        shows_energy_and_area ? COUNT_OF(energy_and_area_columns) : COUNT_OF(point_columns), (int)axis_count,
        1);
    for (size_t i = 0; i < axis_count; i++)
        add_table_cell(&metric_table.table, get_string(json_array_get(axes, i), ""));
    add_metric_cells(&metric_table, nullptr);
    add_table_cell(&metric_table.table, "");
    for (size_t point = 0; point < count; point++)
        pareto_count += get_bool(json_array_get(rows, point), "pareto");
    for (size_t point = 0; point < count; point++) {
        const json_t *row = json_array_get(rows, point);
        failed_count += *get_string(row, "error") != '\0';
        if (shown_count == MAX_ROWS || (count > MAX_ROWS && pareto_count && !get_bool(row, "pareto")))
            continue;
        shown_count++;
        for (size_t i = 0; i < axis_count; i++)
            add_table_cell(
                &metric_table.table,
                format_setting(ctx, json_object_get(row, get_string(json_array_get(axes, i), ""))));
        add_metric_cells(&metric_table, row);
        add_table_cell(&metric_table.table, format_point_remark(ctx, row));
    }
    buffer_printf(out, "%s: %zu point%s, %zu on the Pareto front of time and %s",
                  get_printable_string(ctx, report, "name"), count, count == 1 ? "" : "s", pareto_count,
                  get_json(report, "front") ? get_printable_string(ctx, report, "front") : "cost");
    if (failed_count)
        buffer_printf(out, ", %zu failed", failed_count);
    if (get_number_or(report, "resumed", 0) > 0)
        buffer_printf(out, "; %.0f were resumed from the journal", get_number_or(report, "resumed", 0));
    buffer_puts(out, "\n");
    render_flags(out, get_json(report, "fixed"));
    buffer_puts(out, "\n");
    print_table(&metric_table.table, out, 2);
    render_insensitive_settings(out, report);
    render_ties(out, rows, "point");
    if (shown_count < count)
        buffer_printf(out, "\n%zu points are not shown; --csv FILE writes them all.\n", count - shown_count);
    render_row_warnings(out, report, "point");
}

void render_sharding_plan(Buffer *out, const json_t *report) {
    constexpr int MAX_ROWS = 10;
    constexpr int COST_COLUMNS = 2;
    Context *ctx = out->ctx;
    const json_t *rows = get_json(report, "rows");
    size_t count = json_array_size(rows), fitting_count = 0;
    while (get_bool(json_array_get(rows, fitting_count), "fits"))
        fitting_count++;
    buffer_printf(out, "%s, %s, batch %s x %s tokens, on %s chips: %zu of %zu plans fit\n\n",
                  get_printable_string(ctx, report, "name"), get_printable_string(ctx, report, "phase"),
                  format_count(ctx, require_number(ctx, report, "batch")),
                  format_count(ctx, require_number(ctx, report, "seq")),
                  format_count(ctx, require_number(ctx, report, "chips")), fitting_count, count);
    MetricTable metric_table =
        create_metric_table(ctx, rows, point_columns, COUNT_OF(point_columns) - COST_COLUMNS, 1, 1);
    add_table_cell(&metric_table.table, "");
    add_metric_cells(&metric_table, nullptr);
    add_table_cell(&metric_table.table, "");
    size_t shown_count = fitting_count ? fitting_count : count;
    for (size_t i = 0; i < shown_count && i < MAX_ROWS; i++) {
        const json_t *row = json_array_get(rows, i);
        add_table_cell(&metric_table.table, format_string(ctx, "%zu", i + 1));
        add_metric_cells(&metric_table, row);
        add_table_cell(&metric_table.table, get_string(row, "flags"));
        for (int column = 0; column <= metric_table.columns.count; column++)
            add_table_cell(&metric_table.table, "");
        add_table_cell(&metric_table.table, format_string(ctx, "  %s", get_string(row, "reason")));
    }
    print_table(&metric_table.table, out, 2);
    render_ties(out, rows, "plan");
    if (fitting_count)
        buffer_puts(out, "\nTo see a plan's ops, give `tpusim run` the model and the plan's flags.\n");
    else
        buffer_puts(
            out, "\nThese are closest to fitting. Use more chips, a smaller --batch or a shorter --seq.\n");
}
