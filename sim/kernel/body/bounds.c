#include "kernel/body/interpreter.h"

#include <math.h>
#include <string.h>

double get_kernel_time(const Chip *chip, const KernelExecution *execution) {
    return chip->kernel_launch + fmax(execution->totals.time_s, execution->totals.hbm_s);
}

static double compute_time_ratio(Context *ctx, const InterpreterInputs *alternative,
                                 const KernelExecution *estimate) {
    KernelExecution execution = interpret_kernel(ctx, alternative);
    return get_kernel_time(alternative->chip, &execution) / get_kernel_time(alternative->chip, estimate);
}

static OperandData *copy_operands(Context *ctx, const InterpreterInputs *inputs) {
    return copy_array(ctx, inputs->operands, (size_t)inputs->call->operands.count, sizeof(OperandData));
}

// Sets every assumed length to 1, and minimizes the work that other unknown data controls.
static void add_min_work_bound(Context *ctx, InterpreterInputs inputs, const KernelExecution *execution,
                               Assumption assumption, CostBounds *bounds) {
    OperandData *operands = copy_operands(ctx, &inputs);
    for (int i = 0; i < inputs.call->operands.count; i++)
        if (operands[i].is_assumed) {
            set_assumed_length(&inputs, operands, i, 1);
            assumption = ASSUMPTION_LENGTHS;
        }
    if (assumption == ASSUMPTION_KERNEL_CONDITIONS && execution->branch_dependence == NO_DEPENDENCE &&
        !execution->has_unknown_index)
        return;
    inputs.operands = operands;
    inputs.minimizes_work = true;
    widen_cost_bounds(bounds, assumption, compute_time_ratio(ctx, &inputs, execution));
}

// A length that no array limits has an upper bound only if the kernel clamps it.
static void add_max_length_bound(Context *ctx, InterpreterInputs inputs, const KernelExecution *execution,
                                 CostBounds *bounds) {
    OperandData *operands = copy_operands(ctx, &inputs);
    bool has_clamped_length = false;
    for (int i = 0; i < inputs.call->operands.count; i++) {
        bounds->is_unbounded |= operands[i].length_limit == LENGTH_UNBOUNDED;
        if (operands[i].length_limit == LENGTH_CLAMPED) {
            set_assumed_length(&inputs, operands, i, MAX_ASSUMED_LENGTH);
            has_clamped_length = true;
        }
    }
    inputs.operands = operands;
    inputs.stops_out_of_bounds = true;
    if (has_clamped_length)
        widen_cost_bounds(bounds, ASSUMPTION_LENGTHS, compute_time_ratio(ctx, &inputs, execution));
}

// An unknown op is timed as one vector op, which is only a lower bound for an op that uses the MXU.
static void add_unknown_op_bounds(StringList op_names, CostBounds *bounds) {
    for (int i = 0; i < op_names.count; i++) {
        const char *name = op_names.items[i];
        add_unmeasured_error(bounds, ASSUMPTION_UNKNOWN_KERNEL_OPS);
        bounds->is_unbounded |= strstr(name, "matmul") || strstr(name, "contract");
    }
}

CostBounds compute_kernel_bounds(Context *ctx, const InterpreterInputs *inputs,
                                 const KernelExecution *execution) {
    CostBounds bounds = {.is_unbounded = execution->has_unknown_trip_count};
    add_min_work_bound(ctx, *inputs, execution,
                       execution->length_dependence == NO_DEPENDENCE ? ASSUMPTION_KERNEL_CONDITIONS
                                                                     : ASSUMPTION_LENGTHS,
                       &bounds);
    add_max_length_bound(ctx, *inputs, execution, &bounds);
    add_unknown_op_bounds(inputs->kernel->unknown_ops, &bounds);
    if (execution->is_extrapolated)
        add_unmeasured_error(&bounds, ASSUMPTION_KERNEL_EXTRAPOLATION);
    if (inputs->kernel->is_remote)
        add_unmeasured_error(&bounds, ASSUMPTION_UNMEASURED_MODEL);
    return bounds;
}

void add_alternative_bound(Context *ctx, const InterpreterInputs *inputs, const KernelExecution *execution,
                           const OperandData *operands, CostBounds *bounds) {
    InterpreterInputs alternative = *inputs;
    alternative.operands = operands;
    widen_cost_bounds(bounds, ASSUMPTION_GROUP_SIZES, compute_time_ratio(ctx, &alternative, execution));
}
