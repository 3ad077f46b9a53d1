// The prediction interval of a step time, and the causes that make it a lower bound.
#include <string.h>

#include "base/units.h"
#include "report/json/writers.h"
#include "study/result/range.h"

void put_bounds(Context *ctx, json_t *object, const char *key, double low, double high) {
    json_t *bounds = put_array(ctx, object, key);
    put_number(ctx, bounds, nullptr, low);
    put_number(ctx, bounds, nullptr, high);
}

void put_prediction_interval(Context *ctx, json_t *report, const SimulationResult *result) {
    Range range = compute_step_time_range(result);
    put_bounds(ctx, report, "step_time_range_s", range.low_s, range.high_s);
    json_t *fractions = put_object(ctx, report, "work_shares"),
           *times = put_object(ctx, report, "work_op_times_s");
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++)
        if (range.time_fractions[kind] > 0) {
            put_number(ctx, fractions, work_kind_names[kind], range.time_fractions[kind]);
            put_number(ctx, times, work_kind_names[kind], range.op_time_s[kind]);
        }
    put_work_errors(ctx, report, range.errors);
    put_string(ctx, report, "least_sure_of", range.largest_uncertainty);
    if (range.assumed.dominant_assumption) {
        put_string(ctx, report, "dominant_assumption", range.assumed.dominant_assumption);
        put_bounds(ctx, report, "assumption_range_s", range.assumed.minimum_s, range.assumed.maximum_s);
    }
}

void put_work_errors(Context *ctx, json_t *object, const double by_kind[WORK_KIND_COUNT]) {
    json_t *errors = put_object(ctx, object, "work_errors");
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++)
        if (by_kind[kind] > 0)
            put_number(ctx, errors, work_kind_names[kind], by_kind[kind]);
}

void read_work_errors(const json_t *object, double by_kind[WORK_KIND_COUNT]) {
    const json_t *errors = get_json(object, "work_errors");
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++)
        by_kind[kind] = json_number_value(json_object_get(errors, work_kind_names[kind]));
}

static const char *const kind_names[LOWER_BOUND_KIND_COUNT] = {
    [LOWER_BOUND_UNBOUNDED_LOOP] = "unbounded_loop",
    [LOWER_BOUND_UNKNOWN_CUSTOM_CALL] = "unknown_custom_call",
    [LOWER_BOUND_UNMODELED_OP] = "unmodeled_op",
    [LOWER_BOUND_UNBOUNDED_KERNEL] = "unbounded_kernel",
};

// `name` is the instruction's name as options accept it; `label` also includes its source line.
static const char *describe_cause(Context *ctx, const LowerBoundCause *cause, const char *name,
                                  const char *label) {
    switch (cause->kind) {
    case LOWER_BOUND_UNBOUNDED_LOOP:
        return format_string(
            ctx,
            "Loop %s has no known bound, and one more iteration adds %s; state its count with "
            "--trip-count %s=N.",
            label, format_seconds(ctx, cause->iteration_time_s), name);
    case LOWER_BOUND_UNKNOWN_CUSTOM_CALL:
        return format_string(
            ctx, "Custom call %s is timed by its bytes alone; state its cost with --kernel-cost '%s=TIME'.",
            label, name);
    case LOWER_BOUND_UNBOUNDED_KERNEL:
        return format_string(ctx,
                             "Kernel %s has a loop with no known bound, or an unknown MXU op; state its data "
                             "with --operand-values, or its cost with --kernel-cost '%s=TIME'.",
                             label, name);
    default:
        return format_string(ctx, "Op %s is not modelled, and is timed by its bytes alone.", label);
    }
}

void put_lower_bound(Context *ctx, json_t *report, LowerBoundCauses causes) {
    put_bool(ctx, report, "step_time_is_lower_bound", causes.count > 0);
    json_t *list = put_array(ctx, report, "lower_bound_causes");
    for (int i = 0; i < causes.count; i++) {
        const LowerBoundCause *cause = &causes.items[i];
        const Instruction *original =
            cause->instruction->origin ? cause->instruction->origin : cause->instruction;
        json_t *entry = put_object(ctx, list, nullptr);
        put_string(ctx, entry, "kind", kind_names[cause->kind]);
        put_string(ctx, entry, "name", original->name);
        const char *label = original->name;
        if (original->source_file) {
            const char *source = format_string(ctx, "%s:%d", original->source_file, original->source_line);
            put_string(ctx, entry, "source", source);
            const char *separator =
                strrchr(source, '/'); // shared pages show the message, so omit the directory
            label = format_string(ctx, "%s (%s)", original->name, separator ? separator + 1 : source);
        }
        if (cause->kind == LOWER_BOUND_UNBOUNDED_LOOP)
            put_number(ctx, entry, "iteration_time_s", cause->iteration_time_s);
        put_string(ctx, entry, "message", describe_cause(ctx, cause, original->name, label));
    }
}
