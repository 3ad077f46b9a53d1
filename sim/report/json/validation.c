// Predicted against measured times, for `validate`.

#include "engine/engine.h"
#include "report/json/writers.h"
#include "study/result/range.h"

static void put_totals(Context *ctx, json_t *object, const TimeComparison *comparison) {
    put_number(ctx, object, "predicted_total_s", comparison->predicted_s);
    put_number(ctx, object, "measured_total_s", comparison->measured_s);
}

static void put_op(Context *ctx, json_t *object, const TimeComparison *op) {
    put_string(ctx, object, "name", op->name);
    put_string(ctx, object, "category", op->category);
    put_count(ctx, object, "count", op->count);
    put_number(ctx, object, "predicted_s", op->predicted_s / op->count);
    put_number(ctx, object, "measured_s", op->measured_s / op->count);
    put_totals(ctx, object, op);
    put_number(ctx, object, "relative_error", op->predicted_s / op->measured_s - 1);
    put_string(ctx, object, "bound", op->task ? get_task_bound_name(op->task) : nullptr);
    put_string(ctx, object, "note", op->task ? op->task->cost.note : nullptr);
}

void put_calibration(Context *ctx, json_t *report, const Calibration *calibration) {
    json_t *object = put_object(ctx, report, "calibration");
    put_number(ctx, object, "op_error", calibration->op_error);
    put_number(ctx, object, "predicted_step_time_s", calibration->step_time_s);
    json_t *keys = put_array(ctx, object, "keys");
    for (int i = 0; i < calibration->adjustments.count; i++) {
        const Adjustment *adjustment = &calibration->adjustments.items[i];
        json_t *row = put_object(ctx, keys, nullptr);
        put_string(ctx, row, "key", adjustment->key->name);
        put_number(ctx, row, "before", adjustment->before);
        put_number(ctx, row, "after", adjustment->after);
    }
}

void put_profile_validation(Context *ctx, json_t *report, const SimulationResult *result,
                            const Profile *profile, Validation validation) {
    const Machine *machine = result->machine;
    // The measured time spans the first op to the last, so it excludes the program's launch overhead.
    double predicted_s = result->timing.step_time_s - machine->chip.program_overhead;
    put_string(ctx, report, "name", profile->module->name);
    put_slice(ctx, put_object(ctx, report, "slice"), &machine->chip, &machine->slice);
    put_string(ctx, report, "validation", get_validation_note(ctx, &machine->chip));
    put_count(ctx, report, "runs", profile->run_count);
    put_number(ctx, report, "predicted_step_time_s", predicted_s);
    Range range = compute_step_time_range(result);
    double scale = predicted_s / result->timing.step_time_s;
    put_bounds(ctx, report, "predicted_step_time_range_s", scale * range.low_s, scale * range.high_s);
    put_number(ctx, report, "measured_step_time_s", profile->step_time_s);
    put_number(ctx, report, "step_error", predicted_s / profile->step_time_s - 1);
    put_number(ctx, report, "op_error", validation.total.absolute_error_s / validation.total.measured_s);
    json_t *categories = put_array(ctx, report, "categories"), *ops = put_array(ctx, report, "ops");
    for (int i = 0; i < validation.categories.count; i++) {
        const TimeComparison *category = &validation.categories.items[i];
        json_t *object = put_object(ctx, categories, nullptr);
        put_string(ctx, object, "category", category->name);
        put_count(ctx, object, "ops", category->count);
        put_totals(ctx, object, category);
        put_number(ctx, object, "op_error", category->absolute_error_s / category->measured_s);
    }
    for (int i = 0; i < validation.ops.count; i++)
        put_op(ctx, put_object(ctx, ops, nullptr), &validation.ops.items[i]);
}
