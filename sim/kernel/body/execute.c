// Executes a KernelRegion: scalar arithmetic, branches and loops.
#include <math.h>

#include "hlo/scalar.h"
#include "kernel/body/interpreter_state.h"

constexpr int LOOP_OVERHEAD_CYCLES = 2;

// x & 0, x * 0 and x | true are known even if x is unknown.
static int64_t fold_absorbing_operand(const ScalarOp *op, int64_t unknown, int64_t other) {
    bool is_zero = other == 0 && (op->opcode == OP_AND || op->opcode == OP_MULTIPLY);
    bool is_true = other == 1 && op->opcode == OP_OR && op->type == TYPE_PRED;
    return is_zero || is_true ? other : unknown;
}

int64_t evaluate_scalar_instruction(const KernelInstruction *instruction, const int64_t *registers) {
    const ScalarOp *op = &instruction->scalar_op;
    int64_t a = registers[instruction->a], b = instruction->b < 0 ? a : registers[instruction->b], c = 0,
            result;
    if (op->opcode == OP_SELECT) { // propagates an unknown b or c
        c = registers[instruction->c];
        if (is_unknown(a) && b != c)
            return a;
    } else if (is_unknown(a) || is_unknown(b)) {
        return is_unknown(a) ? fold_absorbing_operand(op, a, b) : fold_absorbing_operand(op, b, a);
    } else if (op->type != TYPE_S32) { // MLIR's integers are signless
        a = wrap_integer(op->type, a);
        b = wrap_integer(op->type, b);
    }
    return evaluate_integer_op(op, a, b, c, &result) ? result : UNKNOWN_DATA;
}

static void record_data_dependence(int *first, int64_t unknown) {
    if (*first < 0)
        *first = unknown == UNKNOWN_DATA ? COMPUTED_DEPENDENCE : (int)(unknown - UNKNOWN_DATA) - 1;
}

int64_t resolve_length(Interpreter *interpreter, int64_t value, int64_t fallback) {
    if (!is_unknown(value))
        return value;
    record_data_dependence(&interpreter->execution->length_dependence, value);
    return fallback;
}

// A parallel copy: all sources are read before any write, since a loop may swap two values.
static void copy_registers(Interpreter *interpreter, IntList from, int first_from, IntList to, int first_to) {
    constexpr int MAX_COPIED_REGISTERS = 256;
    int64_t values[MAX_COPIED_REGISTERS];
    int count = 0;
    for (; count < MAX_COPIED_REGISTERS && first_from + count < from.count && first_to + count < to.count;
         count++)
        values[count] = interpreter->registers[from.items[first_from + count]];
    for (int i = 0; i < count; i++)
        interpreter->registers[to.items[first_to + i]] = values[i];
}

// Returns the condition of `later` by speculatively evaluating the scalar instructions from `current` on.
static int64_t predict_condition(Interpreter *interpreter, const KernelInstruction *current,
                                 const KernelInstruction *later) {
    interpreter->remaining_instructions -= (double)(later - current);
    for (const KernelInstruction *instruction = current; instruction < later; instruction++)
        if (instruction->opcode == KERNEL_OP_SCALAR)
            interpreter->registers[instruction->result] =
                evaluate_scalar_instruction(instruction, interpreter->registers);
    return interpreter->registers[later->a];
}

// Among mutually exclusive branches, only the longest feasible branch is taken.
static bool is_branch_excluded(Interpreter *interpreter, const KernelRegion *parent,
                               const KernelInstruction *branch) {
    for (int i = 0; i < branch->list.count; i++) {
        const KernelInstruction *other = &parent->instructions.items[branch->list.items[i]];
        if (other < branch ? interpreter->is_branch_taken[other->a]
                           : other->regions[0]->longest_path_s > branch->regions[0]->longest_path_s &&
                                 predict_condition(interpreter, branch, other) != 0)
            return true;
    }
    return false;
}

static void execute_branch(Interpreter *interpreter, const KernelRegion *parent,
                           const KernelInstruction *instruction) {
    int64_t condition = instruction->opcode == KERNEL_OP_IF ? interpreter->registers[instruction->a] : 1;
    const KernelRegion *region = instruction->regions[condition == 0];
    if (is_unknown(condition)) {
        bool is_else_longer =
            instruction->regions[1]->longest_path_s > instruction->regions[0]->longest_path_s;
        region = instruction->regions[is_else_longer != interpreter->inputs->minimizes_work ||
                                      is_branch_excluded(interpreter, parent, instruction)];
        record_data_dependence(&interpreter->execution->branch_dependence, condition);
    }
    if (instruction->opcode == KERNEL_OP_IF)
        interpreter->is_branch_taken[instruction->a] = region == instruction->regions[0];
    execute_region(interpreter, region);
    copy_registers(interpreter, region->results, 0, instruction->results, 0);
}

static void execute_for_loop(Interpreter *interpreter, const KernelInstruction *instruction) {
    const KernelRegion *body = instruction->regions[0];
    int64_t *registers = interpreter->registers;
    int64_t first = resolve_length(interpreter, registers[instruction->a], 0),
            step = resolve_length(interpreter, registers[instruction->c], 1);
    double end = (double)resolve_length(interpreter, registers[instruction->b], first + (first < INT64_MAX));
    interpreter->execution->has_unknown_trip_count |=
        is_unknown(registers[instruction->a]) || is_unknown(registers[instruction->b]);
    double trip_count = step > 0 && body->arguments.count ? ceil((end - (double)first) / (double)step) : 0;
    KernelTotals before = interpreter->timeline.totals;
    copy_registers(interpreter, instruction->list, 0, body->arguments, 1);
    for (int64_t iteration = 0; (double)iteration < trip_count && !has_stopped(interpreter); iteration++) {
        if (iteration > 0 && interpreter->remaining_instructions < 0) {
            extrapolate_totals(&interpreter->timeline, &before, trip_count / (double)iteration - 1);
            break;
        }
        registers[body->arguments.items[0]] =
            (int64_t)((uint64_t)first + (uint64_t)iteration * (uint64_t)step);
        execute_region(interpreter, body);
        advance_overhead_time(&interpreter->timeline,
                              LOOP_OVERHEAD_CYCLES * interpreter->inputs->chip->kernel_scalar_cycles);
        copy_registers(interpreter, body->results, 0, body->arguments, 1);
    }
    copy_registers(interpreter, body->arguments, 1, instruction->results, 0);
}

static void execute_while_loop(Interpreter *interpreter, const KernelInstruction *instruction) {
    const KernelRegion *condition = instruction->regions[0], *body = instruction->regions[1];
    copy_registers(interpreter, instruction->list, 0, condition->arguments, 0);
    for (bool is_first = true; condition->results.count && !has_stopped(interpreter); is_first = false) {
        execute_region(interpreter, condition);
        interpreter->execution->has_unknown_trip_count |=
            is_unknown(interpreter->registers[condition->results.items[0]]);
        if (!resolve_length(interpreter, interpreter->registers[condition->results.items[0]], is_first))
            break;
        if (interpreter->remaining_instructions < 0 && interpreter->inputs->stops_out_of_bounds)
            break;
        if (interpreter->remaining_instructions < 0 && !is_first)
            fail(interpreter->ctx, "a loop in it does not terminate");
        copy_registers(interpreter, condition->results, 1, body->arguments, 0);
        execute_region(interpreter, body);
        copy_registers(interpreter, body->results, 0, condition->arguments, 0);
    }
    copy_registers(interpreter, condition->results, 1, instruction->results, 0);
}

void execute_region(Interpreter *interpreter, const KernelRegion *region) {
    const KernelProgram *kernel = interpreter->inputs->kernel;
    int64_t *registers = interpreter->registers;
    interpreter->remaining_instructions -= 1 + region->instructions.count;
    for (int i = 0; i < region->instructions.count; i++) {
        const KernelInstruction *instruction = &region->instructions.items[i];
        switch (instruction->opcode) {
        case KERNEL_OP_SCALAR:
            registers[instruction->result] = evaluate_scalar_instruction(instruction, registers);
            break;
        case KERNEL_OP_DEVICE_ID:
            registers[instruction->result] = interpreter->inputs->device;
            break;
        case KERNEL_OP_GRID_SIZE:
            registers[instruction->result] = instruction->a >= 0 && instruction->a < kernel->grid.count
                                                 ? interpreter->grid[instruction->a]
                                                 : 1;
            break;
        case KERNEL_OP_BASIC_BLOCK:
            advance_compute_time(&interpreter->timeline, &kernel->basic_blocks.items[instruction->a]);
            break;
        case KERNEL_OP_REGION:
        case KERNEL_OP_IF:
            execute_branch(interpreter, region, instruction);
            break;
        case KERNEL_OP_FOR:
            execute_for_loop(interpreter, instruction);
            break;
        case KERNEL_OP_WHILE:
            execute_while_loop(interpreter, instruction);
            break;
        default:
            execute_memory_instruction(interpreter, instruction);
        }
    }
}
