// The report of `diff`. docs/diff.md describes the keys.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "report/csv.h"
#include "report/json/writers.h"

static const char *const change_kind_names[CHANGE_KIND_COUNT] = {"added",   "removed",   "changed",
                                                                 "retimed", "unchanged", "unknown"};

static void put_side(Context *ctx, json_t *object, const DiffSide *side) {
    put_string(ctx, object, "input", side->input);
    put_string(ctx, object, "name", side->name);
    put_bool(ctx, object, "saved", side->is_saved);
    put_string(ctx, object, "slice", side->slice_name);
    put_count(ctx, object, "slices", side->slice_count);
    put_strings(ctx, put_array(ctx, object, "flags"), side->flags);
    put_number(ctx, object, "step_time_s", side->step_time_s);
    if (side->step_time_high_s > 0) {
        json_t *range = put_array(ctx, object, "step_time_range_s");
        put_number(ctx, range, nullptr, side->step_time_low_s);
        put_number(ctx, range, nullptr, side->step_time_high_s);
    }
    json_t *breakdown = put_object(ctx, object, "breakdown");
    put_number(ctx, breakdown, "compute_s", side->breakdown.compute_s);
    put_number(ctx, breakdown, "memory_s", side->breakdown.memory_s);
    put_number(ctx, breakdown, "communication_s", side->breakdown.communication_s);
    put_number(ctx, breakdown, "overhead_s", side->breakdown.overhead_s);
    put_count(ctx, object, "flops", side->flops);
    put_count(ctx, object, "hbm_bytes", side->hbm_bytes);
    put_count(ctx, object, "hbm_peak_bytes", side->hbm_peak_bytes);
    put_count(ctx, object, "hbm_size_bytes", side->hbm_size_bytes);
    put_bool(ctx, object, "fits", side->fits);
    put_bool(ctx, object, "compiles", side->compiles);
    put_bool(ctx, object, "step_time_is_lower_bound", side->is_lower_bound);
    put_count(ctx, object, "unlisted_ops", side->unlisted_op_count);
}

// Every row has every key, so that the table's columns do not depend on its first row.
static void put_op_change(Context *ctx, json_t *row, const OpChange *change) {
    static const DiffOp absent_op = {0};
    const DiffOp *a = change->pair.a ? change->pair.a : &absent_op;
    const DiffOp *b = change->pair.b ? change->pair.b : &absent_op;
    const DiffOp *latest = change->pair.b ? b : a;
    put_string(ctx, row, "status", change_kind_names[change->kind]);
    put_number(ctx, row, "change_s", change->change_s);
    put_number(ctx, row, "total_a_s", a->total_s);
    put_number(ctx, row, "total_b_s", b->total_s);
    put_string(ctx, row, "name_a", a->name);
    put_string(ctx, row, "name_b", b->name);
    put_string(ctx, row, "how", change->description);
    put_string(ctx, row, "category", latest->category);
    put_string(ctx, row, "scope", latest->op_name);
    put_string(ctx, row, "source_a", a->source);
    put_string(ctx, row, "source_b", b->source);
    put_string(ctx, row, "shape_a", a->shape);
    put_string(ctx, row, "shape_b", b->shape);
    put_count(ctx, row, "count_a", a->execution_count);
    put_count(ctx, row, "count_b", b->execution_count);
    put_count(ctx, row, "flops_a", a->flops);
    put_count(ctx, row, "flops_b", b->flops);
    put_count(ctx, row, "hbm_bytes_a", a->hbm_bytes);
    put_count(ctx, row, "hbm_bytes_b", b->hbm_bytes);
}

void render_diff_csv(Buffer *out, const json_t *report) {
    const json_t *rows = get_json(report, "ops");
    if (json_array_size(rows)) {
        write_csv_table(out, rows);
        return;
    }
    // An empty table still has a header.
    json_t *row = create_json_document(out->ctx);
    put_op_change(out->ctx, row, &(OpChange){0});
    for (void *key = json_object_iter(row); key;) {
        buffer_puts(out, json_object_iter_key(key));
        key = json_object_iter_next(row, key);
        buffer_puts(out, key ? "," : "\n");
    }
}

static void put_op_changes(Context *ctx, json_t *report, const OpChanges *changes) {
    json_t *by_status = put_object(ctx, report, "by_status");
    double explained_s = 0;
    for (ChangeKind kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        json_t *total = put_object(ctx, by_status, change_kind_names[kind]);
        put_count(ctx, total, "ops", changes->counts[kind]);
        if (kind != CHANGE_UNKNOWN)
            put_number(ctx, total, "change_s", changes->change_s[kind]);
        explained_s += changes->change_s[kind];
    }
    double unexplained_s = changes->step_change_s - explained_s;
    const double picosecond = 1e-12; // the engine's time resolution
    put_number(ctx, report, "unexplained_s", fabs(unexplained_s) < picosecond / 2 ? 0 : unexplained_s);
    json_t *rows = put_array(ctx, report, "ops");
    for (int i = 0; i < changes->listed.count; i++)
        put_op_change(ctx, put_object(ctx, rows, nullptr), &changes->listed.items[i]);
}

static const char *describe_time_change(Context *ctx, const DiffSide *a, const DiffSide *b) {
    if (a->is_lower_bound || b->is_lower_bound)
        return format_string(ctx, "The change is unknown: A takes %s%s, and B %s%s.",
                             a->is_lower_bound ? "at least " : "", format_seconds(ctx, a->step_time_s),
                             b->is_lower_bound ? "at least " : "", format_seconds(ctx, b->step_time_s));
    double change_s = compute_time_change(a->step_time_s, b->step_time_s);
    if (change_s == 0)
        return "B takes as long as A.";
    return format_string(ctx, "B takes %s (%s) %s than A%s.", format_seconds(ctx, fabs(change_s)),
                         format_change(ctx, fabs(change_s) / a->step_time_s),
                         change_s > 0 ? "longer" : "less",
                         is_change_within_error(a, b) ? ", which is too close to call" : "");
}

static const char *summarize_diff(Context *ctx, const DiffSide *a, const DiffSide *b) {
    const char *fit = b->fits ? "" : " Neither fits in HBM.";
    if (a->fits != b->fits)
        fit = b->fits ? " It now fits in HBM." : " It no longer fits in HBM.";
    return format_string(ctx, "%s%s%s", describe_time_change(ctx, a, b), fit,
                         b->compiles ? "" : " B would not compile.");
}

const char *format_change(Context *ctx, double fraction) {
    return fraction < 0.001 ? format_string(ctx, "%.2g%%", 100 * fraction) : format_percent(ctx, fraction);
}

// Adds the warnings of `side`, prefixed with `letter` unless `other` has the same warning.
static void forward_warnings(Context *ctx, const char *letter, const DiffSide *side, const DiffSide *other) {
    Map shared = {0};
    for (int i = 0; i < other->warnings.count; i++)
        map_put(ctx, &shared, other->warnings.items[i], strlen(other->warnings.items[i]), other);
    for (int i = 0; i < side->warnings.count; i++) {
        const char *warning = side->warnings.items[i];
        if (map_get(&shared, warning, strlen(warning)))
            add_warning(ctx, "%s", warning);
        else
            add_warning(ctx, "%s: %s", letter, warning);
    }
}

static void warn_of_unlisted_ops(Context *ctx, const char *letter, const DiffSide *side) {
    if (side->unlisted_op_count > 0)
        add_warning(ctx,
                    "%s lists only its longest-running ops and omits %s, so the ops shown may not be those "
                    "that changed most; save it again without --top",
                    letter, format_count(ctx, side->unlisted_op_count));
}

static bool is_same_machine(Context *ctx, const DiffSide *a, const DiffSide *b) {
    return !strcmp(a->slice_name, b->slice_name) && a->slice_count == b->slice_count &&
           !strcmp(join_strings(ctx, a->changes, " "), join_strings(ctx, b->changes, " "));
}

static void warn_of_other_causes(Context *ctx, const DiffSide *a, const DiffSide *b) {
    if (strcmp(a->version, b->version) != 0)
        add_warning(ctx, "A is from tpusim %s and B from %s, so some of the change may be in tpusim's models",
                    a->version, b->version);
    // If neither side is a saved result, the user chose both machines explicitly.
    if ((a->is_saved || b->is_saved) && !is_same_machine(ctx, a, b))
        add_warning(ctx,
                    "A and B ran on different slices or settings, so some of the change is the machine's");
}

void put_diff(Context *ctx, json_t *report, const DiffSide *a, const DiffSide *b, OpChanges changes,
              int64_t top) {
    put_number(ctx, report, "step_time_ratio",
               changes.step_change_s == 0 ? 1 : b->step_time_s / a->step_time_s);
    if (!a->is_lower_bound && !b->is_lower_bound) {
        double ratio = b->step_time_s / a->step_time_s,
               factor = exp(estimate_ratio_error(&a->error, &b->error));
        put_bounds(ctx, report, "step_time_ratio_range", ratio / factor, ratio * factor);
    }
    put_bool(ctx, report, "too_close_to_call", is_change_within_error(a, b));
    put_number(ctx, report, "step_time_change_s", changes.step_change_s);
    put_count(ctx, report, "hbm_peak_change_bytes", b->hbm_peak_bytes - a->hbm_peak_bytes);
    put_string(ctx, report, "summary", summarize_diff(ctx, a, b));
    put_side(ctx, put_object(ctx, report, "a"), a);
    put_side(ctx, put_object(ctx, report, "b"), b);
    put_op_changes(ctx, report, &changes);
    if (top)
        put_count(ctx, report, "top", (double)top);
    warn_of_unlisted_ops(ctx, "A", a);
    warn_of_unlisted_ops(ctx, "B", b);
    warn_of_other_causes(ctx, a, b);
    forward_warnings(ctx, "A", a, b);
    forward_warnings(ctx, "B", b, a);
}
