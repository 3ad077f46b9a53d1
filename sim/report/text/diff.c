// The text of `diff`: the two sides, their metrics, and the ops that changed most.
#include "report/text/text.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "report/caveats.h"
#include "report/text/metric_table.h"
#include "report/text/run.h"
#include "study/diff/changes.h"

constexpr int DEFAULT_LISTED_OPS = 8;
constexpr int NAME_WIDTH = 30;
constexpr int OP_NAME_WIDTH = 44;
constexpr int INPUT_WIDTH = 60;

typedef const char *Formatter(Context *ctx, double value);

static const char *format_flops(Context *ctx, double flops) {
    return format_si(ctx, flops, "FLOP");
}

static const char *format_signed(Context *ctx, Formatter *format, double change) {
    return change == 0 ? "0" : format_string(ctx, "%s%s", change > 0 ? "+" : "-", format(ctx, fabs(change)));
}

static void render_side(Buffer *out, const char *letter, const json_t *side) {
    Context *ctx = out->ctx;
    double slice_count = require_number(ctx, side, "slices");
    const char *flags = join_strings(ctx, get_strings(ctx, side, "flags"), " ");
    const char *line = format_string(ctx, "%s: %s%s on %s%s%s%s", letter,
                                     truncate_middle(ctx, get_string(side, "input"), INPUT_WIDTH),
                                     get_bool(side, "saved") ? ", a saved run" : "",
                                     slice_count > 1 ? format_string(ctx, "%.0f x ", slice_count) : "",
                                     get_string(side, "slice"), *flags ? " with " : "", flags);
    const char *caveats = describe_result_caveats(ctx, side);
    buffer_printf(out, "%s%s%s\n", make_printable(ctx, line), *caveats ? ": " : "", caveats);
}

static const char *format_side_metric(Context *ctx, const MetricColumn *metric, const json_t *side) {
    bool is_lower_bound = get_bool(side, "step_time_is_lower_bound") && !strcmp(metric->key, "step_time_s");
    return format_string(ctx, "%s%s", is_lower_bound ? "at least " : "",
                         metric->format(ctx, require_number(ctx, side, metric->key)));
}

static void render_metrics(Buffer *out, const json_t *a, const json_t *b) {
    static const MetricColumn metrics[] = {
        {"Step time", "step_time_s", format_seconds},
        {"  compute", "breakdown.compute_s", format_seconds},
        {"  memory", "breakdown.memory_s", format_seconds},
        {"  communication", "breakdown.communication_s", format_seconds},
        {"  overheads", "breakdown.overhead_s", format_seconds},
        {"Matmul FLOPs", "flops", format_flops},
        {"HBM traffic", "hbm_bytes", format_bytes},
        {"Peak HBM", "hbm_peak_bytes", format_bytes},
    };
    Context *ctx = out->ctx;
    Table table = create_table(ctx, "lrrrr");
    add_table_row(&table, "", "A", "B", "change", "");
    for (const MetricColumn *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++) {
        double before = require_number(ctx, a, metric->key), after = require_number(ctx, b, metric->key);
        bool differs = fabs(after - before) > SAME_TIME_TOLERANCE * fmax(before, after);
        add_table_row(&table, metric->title, format_side_metric(ctx, metric, a),
                      format_side_metric(ctx, metric, b),
                      format_signed(ctx, metric->format, differs ? after - before : 0),
                      differs && before > 0 ? format_signed(ctx, format_percent, after / before - 1) : "");
    }
    if (!get_bool(a, "fits") || !get_bool(b, "fits"))
        add_table_row(&table, "  fits", get_bool(a, "fits") ? "yes" : "NO",
                      get_bool(b, "fits") ? "yes" : "NO", "", "");
    print_table(&table, out, 0);
}

static void render_statuses(Buffer *out, const json_t *report) {
    static const char *const statuses[][2] = {
        {"added", "only in B"},
        {"removed", "only in A"},
        {"changed", "different work"},
        {"retimed", "same work, different time"},
        {"unchanged", ""},
    };
    Context *ctx = out->ctx;
    Table table = create_table(ctx, "lrrl");
    add_table_row(&table, "Ops", "count", "change", "");
    for (int i = 0; i < COUNT_OF(statuses); i++) {
        const json_t *total = get_json(get_json(report, "by_status"), statuses[i][0]);
        if (get_number_or(total, "ops", 0) > 0)
            add_table_row(&table, statuses[i][0], format_count(ctx, get_number_or(total, "ops", 0)),
                          format_signed(ctx, format_seconds, require_number(ctx, total, "change_s")),
                          statuses[i][1]);
    }
    bool is_partial =
        get_number_or(report, "a.unlisted_ops", 0) > 0 || get_number_or(report, "b.unlisted_ops", 0) > 0;
    double unexplained_s = require_number(ctx, report, "unexplained_s");
    if (is_partial || unexplained_s != 0)
        add_table_row(&table, "unexplained", "", format_signed(ctx, format_seconds, unexplained_s),
                      is_partial ? "ops that A or B does not list" : "outside this device's ops");
    print_table(&table, out, 0);
}

// Returns the value of `key` for side B, or for side A if `op` was removed.
static const char *get_latest_string(Context *ctx, const json_t *op, const char *key) {
    const char *side = strcmp(get_string(op, "status"), "removed") ? "b" : "a";
    return get_string(op, format_string(ctx, "%s_%s", key, side));
}

// Formats the source location of `op` and how it changed.
static const char *format_op_remark(Context *ctx, const json_t *op) {
    const char *source = get_latest_string(ctx, op, "source"), *slash = strrchr(source, '/');
    StringList parts = {0};
    if (*source)
        PUSH(ctx, &parts, truncate_middle(ctx, slash ? slash + 1 : source, NAME_WIDTH));
    if (*get_string(op, "scope"))
        PUSH(ctx, &parts, shorten_op_name(ctx, get_string(op, "scope"), OP_NAME_WIDTH));
    const char *location = join_strings(ctx, parts, " "), *description = get_string(op, "how");
    return format_string(ctx, "%s%s%s", location, *location && *description ? ": " : "", description);
}

static void render_ops(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *ops = get_json(report, "ops");
    size_t op_count = json_array_size(ops), shown_count = 0;
    double max_count = get_number_or(report, "top", DEFAULT_LISTED_OPS);
    Table table = create_table(ctx, "llrl");
    add_table_row(&table, "Largest changes", "status", "change", "");
    for (; shown_count < op_count && (double)shown_count < max_count; shown_count++) {
        const json_t *op = json_array_get(ops, shown_count);
        add_table_row(&table, truncate_middle(ctx, get_latest_string(ctx, op, "name"), NAME_WIDTH),
                      get_string(op, "status"),
                      format_signed(ctx, format_seconds, require_number(ctx, op, "change_s")),
                      format_op_remark(ctx, op));
    }
    print_table(&table, out, 0);
    double hidden_s = 0;
    for (size_t i = shown_count; i < op_count; i++)
        hidden_s += require_number(ctx, json_array_get(ops, i), "change_s");
    if (shown_count < op_count)
        buffer_printf(out, "and %s more, %s together, which --csv and --html list\n",
                      format_count(ctx, (double)(op_count - shown_count)),
                      format_signed(ctx, format_seconds, hidden_s));
}

void render_diff(Buffer *out, const json_t *report) {
    const json_t *a = get_json(report, "a"), *b = get_json(report, "b");
    render_side(out, "A", a);
    render_side(out, "B", b);
    buffer_printf(out, "\n%s\n\n", get_printable_string(out->ctx, report, "summary"));
    render_metrics(out, a, b);
    buffer_puts(out, "\n");
    render_statuses(out, report);
    if (json_array_size(get_json(report, "ops"))) {
        buffer_puts(out, "\n");
        render_ops(out, report);
    }
}
