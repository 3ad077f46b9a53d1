// Lowers regions: control flow, and the basic blocks of vector ops.
#include <math.h>
#include <string.h>

#include "kernel/body/lowering.h"

constexpr int BRANCH_CYCLES = 3;
constexpr int ALU_LATENCY_CYCLES = 2;
constexpr int TRANSCENDENTAL_LATENCY_CYCLES = 12;
constexpr int MAX_UNKNOWN_OPS = 8;

int32_t get_register(const Lowering *lowering, int64_t value) {
    return (int32_t)lowering->canonical_values[value];
}

IntList get_registers(const Lowering *lowering, IntList values, int first) {
    IntList registers = {0};
    for (int i = first; i < values.count; i++)
        PUSH(lowering->ctx, &registers, get_register(lowering, values.items[i]));
    return registers;
}

static void end_basic_block(Lowering *lowering) {
    KernelProgram *kernel = lowering->kernel;
    BasicBlock block = {lowering->work, estimate_core_time(lowering->chip, &lowering->work)};
    lowering->work = (CoreWork){0};
    if (block.time.time_s == 0)
        return;
    PUSH(lowering->ctx, &lowering->region->instructions,
         (KernelInstruction){KERNEL_OP_BASIC_BLOCK, .a = kernel->basic_blocks.count});
    PUSH(lowering->ctx, &kernel->basic_blocks, block);
    lowering->region->longest_path_s += block.time.time_s;
}

void emit_barrier_instruction(Lowering *lowering, KernelInstruction instruction) {
    end_basic_block(lowering);
    PUSH(lowering->ctx, &lowering->region->instructions, instruction);
}

// The control flow ops. The operands after the first `operand_count` are the initial loop-carried values.
static const struct {
    const char *name;
    KernelOpcode opcode;
    int region_count, operand_count;
} control_flow_ops[] = {
    {"scf.if", KERNEL_OP_IF, 2, 1},        {"scf.for", KERNEL_OP_FOR, 1, 3},
    {"scf.while", KERNEL_OP_WHILE, 2, 0},  {"tpu.region", KERNEL_OP_REGION, 1, 0},
    {"tpu.trace", KERNEL_OP_REGION, 1, 0},
};

static void lower_control_flow(Lowering *lowering, const MlirOp *op) {
    int i = 0;
    while (i < COUNT_OF(control_flow_ops) && strcmp(control_flow_ops[i].name, op->name) != 0)
        i++;
    if (i == COUNT_OF(control_flow_ops) || op->regions.count != control_flow_ops[i].region_count ||
        op->operands.count < control_flow_ops[i].operand_count)
        fail(lowering->ctx, "it has %s, whose regions tpusim cannot interpret", op->name);
    int32_t fixed[3] = {-1, -1, -1};
    for (int k = 0; k < control_flow_ops[i].operand_count; k++)
        fixed[k] = get_register(lowering, op->operands.items[k]);
    KernelInstruction instruction = {
        control_flow_ops[i].opcode,
        .a = fixed[0],
        .b = fixed[1],
        .c = fixed[2],
        .list = get_registers(lowering, op->operands, control_flow_ops[i].operand_count),
        .results = op->results};
    lowering->work.scalar_cycles += BRANCH_CYCLES * lowering->chip->kernel_scalar_cycles;
    end_basic_block(lowering);
    double longest_s = 0;
    for (int k = 0; k < op->regions.count; k++) {
        instruction.regions[k] = lower_region(lowering, &op->regions.items[k]);
        longest_s = fmax(longest_s, instruction.regions[k]->longest_path_s);
    }
    lowering->region->longest_path_s += longest_s;
    emit_barrier_instruction(lowering, instruction);
}

static bool has_vector(const MlirModule *module, IntList values) {
    for (int i = 0; i < values.count; i++)
        if (get_value_type(module, values.items[i])->kind == MLIR_VECTOR)
            return true;
    return false;
}

static void record_unknown_op(Lowering *lowering, const char *name) {
    StringList *names = &lowering->kernel->unknown_ops;
    for (int i = 0; i < names->count; i++)
        if (names->items[i] == name)
            return;
    if (names->count < MAX_UNKNOWN_OPS)
        PUSH(lowering->ctx, names, name);
}

// Updates max_live_value_bytes. A value with one use can be produced and consumed one register at a time, and
// a load can be rematerialized. Any other value may be live in full, as attention scores are between the max
// reduction and the subtraction.
static void record_live_value(Lowering *lowering, const MlirOp *op) {
    if (op->results.count != 1 || strstr(op->name, "load"))
        return;
    int64_t value = op->results.items[0];
    if (lowering->cost_model.use_counts[value] < 2)
        return;
    double bytes = count_packed_vector_registers(&lowering->cost_model, value) * REGISTER_BYTES;
    lowering->kernel->max_live_value_bytes = fmax(lowering->kernel->max_live_value_bytes, bytes);
}

// From issue to result, on the slowest unit whose work grew from `before` to `after`.
static double get_latency_cycles(const Chip *chip, bool uses_mxu, const VectorWork *before,
                                 const VectorWork *after) {
    if (uses_mxu)
        return chip->kernel_mxu_latency_cycles;
    if (after->cross_lane > before->cross_lane)
        return chip->kernel_cross_lane_latency_cycles;
    if (after->transcendental > before->transcendental)
        return TRANSCENDENTAL_LATENCY_CYCLES;
    return after->alu > before->alu ? ALU_LATENCY_CYCLES : 0;
}

// Values of earlier basic blocks are ready when this one starts.
static void extend_critical_path(Lowering *lowering, const MlirOp *op, double latency_cycles) {
    int block_index = lowering->kernel->basic_blocks.count;
    double start_cycle = 0;
    for (int i = 0; i < op->operands.count; i++) {
        ReadyTime ready = lowering->ready_times[get_register(lowering, op->operands.items[i])];
        start_cycle = fmax(start_cycle, ready.block_index == block_index ? ready.cycle : 0);
    }
    double end_cycle = start_cycle + latency_cycles;
    for (int i = 0; i < op->results.count; i++)
        lowering->ready_times[op->results.items[i]] = (ReadyTime){block_index, end_cycle};
    lowering->work.critical_path_cycles = fmax(lowering->work.critical_path_cycles, end_cycle);
}

// Common subexpression elimination. Returns true if an equal op's result is in scope, and aliases it.
static bool try_reuse_vector_result(Lowering *lowering, const MlirOp *op) {
    constexpr int MAX_KEY_OPERANDS = 3;
    if (op->results.count != 1 || op->operands.count > MAX_KEY_OPERANDS ||
        get_value_type(lowering->kernel->module, op->results.items[0])->kind != MLIR_VECTOR ||
        !(op->operands.count || is_in_name_list(" tpu.iota arith.constant ", op->name)))
        return false;
    int64_t result = op->results.items[0];
    intptr_t key[3 + MAX_KEY_OPERANDS] = {(intptr_t)op->name, (intptr_t)op->attributes,
                                          (intptr_t)get_value_type(lowering->kernel->module, result)};
    for (int i = 0; i < op->operands.count; i++) {
        if (get_value_type(lowering->kernel->module, op->operands.items[i])->kind == MLIR_MEMREF)
            return false;
        key[3 + i] = 1 + get_register(lowering, op->operands.items[i]);
    }
    return try_reuse_result(lowering, key, sizeof key, result);
}

static bool lower_vector_op(Lowering *lowering, const MlirOp *op) {
    const VectorCostModel *cost_model = &lowering->cost_model;
    // A common subexpression is analyzed only to infer the layout of its result.
    CoreWork discarded = {};
    CoreWork *work = try_reuse_vector_result(lowering, op) ? &discarded : &lowering->work;
    VectorWork before = work->vector;
    bool uses_mxu = add_mxu_op(cost_model, op, work);
    bool is_known = uses_mxu || add_vector_op(cost_model, op, work);
    if (work == &discarded)
        return is_known;
    double latency_cycles =
        get_latency_cycles(lowering->chip, uses_mxu && op->results.count, &before, &work->vector);
    extend_critical_path(lowering, op, latency_cycles);
    record_live_value(lowering, op);
    return is_known;
}

static void lower_op(Lowering *lowering, const MlirOp *op) {
    const MlirModule *module = lowering->kernel->module;
    bool is_known = true;
    if (op->regions.count)
        lower_control_flow(lowering, op);
    else if (is_in_name_list(" scf.yield scf.condition func.return tpu.yield ", op->name))
        lowering->region->results = get_registers(lowering, op->operands, 0);
    else if (op->results.count == 1 && !lowering->cost_model.use_counts[op->results.items[0]])
        return;
    else if (has_vector(module, op->operands) || has_vector(module, op->results))
        is_known = lower_vector_op(lowering, op);
    else
        is_known = lower_memory_op(lowering, op) || lower_scalar_op(lowering, op) ||
                   is_in_name_list(" tpu.trace_start tpu.trace_stop tpu.trace_value tpu.prng_set_seed_32 "
                                   "tpu.log tpu.log_buffer tpu.request_p_state cf.assert ",
                                   op->name);
    if (!is_known)
        record_unknown_op(lowering, op->name);
}

const KernelRegion *lower_region(Lowering *lowering, const MlirRegion *region) {
    KernelRegion *outer = lowering->region, *lowered = NEW(lowering->ctx, KernelRegion);
    int outer_index = lowering->region_index;
    double outer_allocated_bytes = lowering->allocated_bytes;
    lowered->arguments = region->arguments;
    lowering->region = lowered;
    lowering->region_index = lowering->is_in_scope.count;
    PUSH(lowering->ctx, &lowering->is_in_scope, true);
    for (int i = 0; i < region->ops.count; i++)
        lower_op(lowering, &region->ops.items[i]);
    end_basic_block(lowering);
    find_exclusive_branches(lowering, lowered);
    lowering->is_in_scope.items[lowering->region_index] = false;
    lowering->region = outer;
    lowering->region_index = outer_index;
    lowering->allocated_bytes = outer_allocated_bytes;
    return lowered;
}
