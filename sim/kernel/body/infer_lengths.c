// Infers each data-dependent length as the maximum for which all of the kernel's accesses are in bounds.
#include "kernel/body/interpreter.h"

constexpr int MAX_ASSUMED_OPERANDS = 4;
constexpr int PROBES_PER_BUDGET = 10;

// A table with one more element than another table holds offsets; the other holds lengths.
static bool is_offset_table(const Instruction *call, int index) {
    const Shape *table = get_operand(call, index)->shape;
    for (int i = 0; i < call->operands.count && table->rank == 1; i++) {
        const Shape *other = get_operand(call, i)->shape;
        if (other->type == table->type && other->rank == 1 && other->dims[0] > 1 &&
            other->dims[0] + 1 == table->dims[0])
            return true;
    }
    return false;
}

void set_assumed_length(const InterpreterInputs *inputs, OperandData *operands, int index, int64_t length) {
    bool is_offsets = is_offset_table(inputs->call, index);
    operands[index] =
        (OperandData){.is_assumed = true, .first = is_offsets ? 0 : length, .step = is_offsets ? length : 0};
}

// Exponential search, then bisection. If no length goes out of bounds, sets `limit` and returns 1.
static int64_t find_max_valid_length(Context *ctx, InterpreterInputs inputs, OperandData *operands, int index,
                                     LengthLimit *limit) {
    int64_t valid_length = 1, invalid_length = 0;
    inputs.stops_out_of_bounds = true;
    inputs.instruction_budget /= PROBES_PER_BUDGET;
    while (invalid_length != valid_length + 1) {
        int64_t length = invalid_length ? (valid_length + invalid_length) / 2 : 2 * valid_length;
        set_assumed_length(&inputs, operands, index, length);
        KernelExecution execution = interpret_kernel(ctx, &inputs);
        if (!execution.has_out_of_bounds_access &&
            (execution.is_extrapolated || length > MAX_ASSUMED_LENGTH)) {
            *limit = execution.is_extrapolated ? LENGTH_UNBOUNDED : LENGTH_CLAMPED;
            return 1;
        }
        if (execution.has_out_of_bounds_access)
            invalid_length = length;
        else
            valid_length = length;
    }
    return valid_length;
}

KernelExecution interpret_with_assumed_lengths(Context *ctx, const InterpreterInputs *inputs,
                                               OperandData *operands, KernelExecution execution) {
    for (int assumed_count = 0; assumed_count < MAX_ASSUMED_OPERANDS && execution.length_dependence >= 0;
         assumed_count++) {
        LengthLimit limit = LENGTH_LIMITED_BY_ARRAY;
        set_assumed_length(
            inputs, operands, execution.length_dependence,
            find_max_valid_length(ctx, *inputs, operands, execution.length_dependence, &limit));
        operands[execution.length_dependence].length_limit = limit;
        execution = interpret_kernel(ctx, inputs);
    }
    return execution;
}
