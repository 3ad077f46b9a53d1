// Compares each op's predicted time with its measured time in a profile.
#include "study/validate/validate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/map.h"

static const char *find_smallest_slice(Context *ctx, const Profile *profile) {
    if (!profile->generation)
        fail_usage(ctx, "%s does not say which TPU it is from; name the slice with --on",
                   profile->module->file);
    Chip chip = load_chip(ctx, profile->generation);
    int chip_count = chip.smallest_slice;
    while (chip_count * chip.devices < get_module_device_count(profile->module) ||
           !list_slices_with_chip_count(ctx, &chip, chip_count).count)
        if (++chip_count > chip.pod_chips)
            fail_usage(ctx, "the program needs more than one pod; state the machine with --on and --slices");
    return list_slices_with_chip_count(ctx, &chip, chip_count).items[0].name;
}

const Machine *build_profile_machine(Context *ctx, const Profile *profile, const MachineConfig *config) {
    if (config->slice_name)
        return build_machine(ctx, config);
    return build_machine_on(ctx, config, profile->slice ? profile->slice : find_smallest_slice(ctx, profile));
}

static int compare_descending_then_name(double a, double b, const TimeComparison *first,
                                        const TimeComparison *second) {
    return a != b ? compare_numbers(b, a) : strcmp(first->name, second->name);
}

static int compare_by_error_descending(const void *a, const void *b) {
    const TimeComparison *first = a, *second = b;
    return compare_descending_then_name(first->absolute_error_s, second->absolute_error_s, first, second);
}

static int compare_by_measured_descending(const void *a, const void *b) {
    const TimeComparison *first = a, *second = b;
    return compare_descending_then_name(first->measured_s, second->measured_s, first, second);
}

static void accumulate_comparison(TimeComparison *sum, const TimeComparison *op) {
    sum->count++;
    sum->predicted_s += op->predicted_s;
    sum->measured_s += op->measured_s;
    sum->absolute_error_s += op->absolute_error_s;
}

static TimeComparisons compare_op_times(Context *ctx, const SimulationResult *result,
                                        const Profile *profile) {
    TimeComparisons ops = {NEW_ARRAY(ctx, TimeComparison, profile->ops.count), profile->ops.count,
                           profile->ops.count};
    Map by_name = {0};
    for (int i = 0; i < ops.count; i++) {
        const MeasuredOp *op = &profile->ops.items[i];
        ops.items[i] = (TimeComparison){op->name, *op->category ? op->category : "other", op->count,
                                        .measured_s = op->count * op->time_s};
        map_put(ctx, &by_name, op->name, strlen(op->name), &ops.items[i]);
    }
    for (int i = 0; i < result->executable->tasks.count; i++) {
        const Task *task = &result->executable->tasks.items[i];
        TimeComparison *op = map_get(&by_name, task->instruction->name, strlen(task->instruction->name));
        if (op && !task->sequences) {
            op->predicted_s += result->timing.reported_record->tasks[i].core_s;
            op->task = op->task ? op->task : task;
        }
    }
    return ops;
}

static TimeComparisons aggregate_by_category(Context *ctx, TimeComparisons ops) {
    TimeComparisons categories = {0};
    RESERVE(ctx, &categories, ops.count); // the map points into it, so it must not move
    Map by_name = {0};
    for (int i = 0; i < ops.count; i++) {
        const char *name = ops.items[i].category;
        TimeComparison *category = map_get(&by_name, name, strlen(name));
        if (!category) {
            category = &categories.items[categories.count++];
            category->name = name;
            map_put(ctx, &by_name, name, strlen(name), category);
        }
        accumulate_comparison(category, &ops.items[i]);
    }
    return categories;
}

Validation compare_with_profile(Context *ctx, const SimulationResult *result, const Profile *profile) {
    Validation validation = {.ops = compare_op_times(ctx, result, profile)};
    for (int i = 0; i < validation.ops.count; i++) {
        TimeComparison *op = &validation.ops.items[i];
        op->absolute_error_s = fabs(op->predicted_s - op->measured_s);
        accumulate_comparison(&validation.total, op);
    }
    validation.categories = aggregate_by_category(ctx, validation.ops);
    SORT(&validation.ops, compare_by_error_descending);
    SORT(&validation.categories, compare_by_measured_descending);
    return validation;
}
