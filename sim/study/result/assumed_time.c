// The bounds of different tasks add linearly, because the same data usually controls all of them.
#include "study/result/assumed_time.h"

#include <math.h>

typedef struct {
    AssumedTimeBounds bounds;
    double width_s[ASSUMPTION_COUNT];
} DeviceTimeBounds;

// A task that runs in the background delays the step by at most its own increase. Its decrease shortens only
// waits, so the minimum is never below the time for which the core is busy.
static DeviceTimeBounds compute_device_bounds(const SimulationResult *result, const DeviceRecord *record) {
    DeviceTimeBounds device = {};
    double decrease_s = 0, increase_s = 0, minimum_busy_s = to_seconds(result->executable->overhead);
    for (int i = 0; i < result->executable->tasks.count; i++) {
        const Task *task = &result->executable->tasks.items[i];
        const TaskTotals *totals = &record->tasks[i];
        CostBounds bounds = task->cost.bounds;
        double time_s = task->kind == TASK_START ? totals->background_s : totals->core_s;
        decrease_s += time_s * bounds.decrease;
        increase_s += time_s * bounds.increase;
        device.width_s[bounds.assumption] += time_s * (bounds.decrease + bounds.increase);
        if (task->kind == TASK_COMPUTE)
            minimum_busy_s += totals->core_s * (1 - bounds.decrease);
    }
    double step_s = result->timing.step_time_s;
    device.bounds.minimum_s = fmin(fmax(step_s - decrease_s, minimum_busy_s), step_s);
    device.bounds.maximum_s = step_s + increase_s;
    return device;
}

AssumedTimeBounds compute_assumed_time_bounds(const SimulationResult *result) {
    const Timing *timing = &result->timing;
    AssumedTimeBounds step = {.minimum_s = timing->step_time_s, .maximum_s = timing->step_time_s};
    double maximum_width_s = 0;
    for (int i = 0; i < timing->records.count; i++) {
        DeviceTimeBounds device = compute_device_bounds(result, timing->records.items[i]);
        step.minimum_s = fmin(step.minimum_s, device.bounds.minimum_s);
        step.maximum_s = fmax(step.maximum_s, device.bounds.maximum_s);
        for (int assumption = 0; assumption < ASSUMPTION_COUNT; assumption++)
            if (device.width_s[assumption] > maximum_width_s) {
                maximum_width_s = device.width_s[assumption];
                step.dominant_assumption = get_assumption_name((Assumption)assumption);
            }
    }
    if (result->max_path_time_s - result->min_path_time_s > maximum_width_s)
        step.dominant_assumption = "trip counts and branches";
    if (result->min_path_time_s < timing->step_time_s)
        step.minimum_s *= result->min_path_time_s / timing->step_time_s;
    step.maximum_s += result->max_path_time_s - timing->step_time_s;
    return step;
}
