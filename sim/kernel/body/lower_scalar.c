// Lowers scalar arithmetic, with constant folding and common subexpression elimination.
#include <string.h>

#include "base/text.h"
#include "kernel/body/interpreter.h"
#include "kernel/body/lowering.h"

constexpr int DIVISION_CYCLES = 4;

static const struct {
    const char *name;
    Opcode opcode;
    bool is_unsigned;
} arithmetic_ops[] = {
    {"arith.addi", OP_ADD, false},
    {"arith.subi", OP_SUBTRACT, false},
    {"arith.muli", OP_MULTIPLY, false},
    {"arith.divsi", OP_DIVIDE, false},
    {"arith.divui", OP_DIVIDE, true},
    {"arith.floordivsi", OP_DIVIDE, false},
    {"arith.remsi", OP_REMAINDER, false},
    {"arith.remui", OP_REMAINDER, true},
    {"arith.maxsi", OP_MAXIMUM, false},
    {"arith.maxui", OP_MAXIMUM, true},
    {"arith.minsi", OP_MINIMUM, false},
    {"arith.minui", OP_MINIMUM, true},
    {"arith.andi", OP_AND, false},
    {"arith.ori", OP_OR, false},
    {"arith.xori", OP_XOR, false},
    {"arith.shli", OP_SHIFT_LEFT, false},
    {"arith.shrsi", OP_SHIFT_RIGHT_ARITHMETIC, false},
    {"arith.shrui", OP_SHIFT_RIGHT_LOGICAL, true},
    {"math.absi", OP_ABS, false},
};

static ElementType to_unsigned_type(ElementType type) {
    switch (type) {
    case TYPE_S8:
        return TYPE_U8;
    case TYPE_S16:
        return TYPE_U16;
    case TYPE_S32:
        return TYPE_U32;
    default:
        return type;
    }
}

typedef struct {
    int64_t value;
    int region_index;
} AvailableValue;

bool try_reuse_result(Lowering *lowering, const void *key, size_t key_size, int64_t result) {
    Context *ctx = lowering->ctx;
    const AvailableValue *available = map_get(&lowering->available_values, key, key_size);
    if (available && lowering->is_in_scope.items[available->region_index]) {
        lowering->canonical_values[result] = available->value;
        return true;
    }
    map_put(ctx, &lowering->available_values, copy_array(ctx, key, key_size, 1), key_size,
            copy_array(ctx, &(AvailableValue){result, lowering->region_index}, 1, sizeof(AvailableValue)));
    return false;
}

void emit_pure_instruction(Lowering *lowering, KernelInstruction instruction, double cycles) {
    const ScalarOp *scalar_op = &instruction.scalar_op;
    const int32_t key[] = {(int32_t)instruction.opcode,
                           (int32_t)scalar_op->opcode,
                           (int32_t)scalar_op->type,
                           (int32_t)scalar_op->result_type,
                           instruction.a,
                           instruction.b,
                           instruction.c,
                           scalar_op->direction ? scalar_op->direction[0] << 8 | scalar_op->direction[1] : 0};
    if (try_reuse_result(lowering, key, sizeof key, instruction.result))
        return;
    lowering->definitions[instruction.result] =
        copy_array(lowering->ctx, &instruction, 1, sizeof instruction);
    PUSH(lowering->ctx, &lowering->region->instructions, instruction);
    lowering->work.scalar_cycles += cycles * lowering->chip->kernel_scalar_cycles;
}

static void add_constant(Lowering *lowering, int32_t to, int64_t value) {
    int64_t *key = copy_array(lowering->ctx, (int64_t[]){value, to}, 2, sizeof value);
    const int64_t *first = map_add(lowering->ctx, &lowering->available_values, key, sizeof value, key);
    lowering->canonical_values[to] = first[1];
    lowering->is_constant[first[1]] = true;
    lowering->kernel->initial_registers[first[1]] = value;
}

static void emit_scalar_instruction(Lowering *lowering, KernelInstruction instruction, double cycles) {
    const bool *is_constant = lowering->is_constant;
    if (is_constant[instruction.a] && (instruction.b < 0 || is_constant[instruction.b]) &&
        (instruction.c < 0 || is_constant[instruction.c]))
        add_constant(lowering, instruction.result,
                     evaluate_scalar_instruction(&instruction, lowering->kernel->initial_registers));
    else
        emit_pure_instruction(lowering, instruction, cycles);
}

static bool lower_arithmetic(Lowering *lowering, const MlirOp *op, KernelInstruction instruction) {
    static const char *const directions[] = {"EQ", "NE", "LT", "LE", "GT", "GE", "LT", "LE", "GT", "GE"};
    constexpr int FIRST_UNSIGNED = 6;
    ScalarOp *scalar_op = &instruction.scalar_op;
    double cycles = 1;
    if (!strcmp(op->name, "arith.cmpi") && instruction.b >= 0) {
        int64_t predicate =
            (int64_t)((uint64_t)get_mlir_integer(op->attributes, "predicate", 0) % COUNT_OF(directions));
        scalar_op->opcode = OP_COMPARE;
        scalar_op->direction = directions[predicate];
        scalar_op->type = predicate >= FIRST_UNSIGNED ? to_unsigned_type(scalar_op->type) : scalar_op->type;
    } else if (!strcmp(op->name, "arith.select") && instruction.c >= 0) {
        scalar_op->opcode = OP_SELECT;
    } else if (is_in_name_list(" arith.extsi arith.extui arith.trunci ", op->name)) {
        scalar_op->opcode = OP_CONVERT;
        scalar_op->type =
            strcmp(op->name, "arith.extui") ? scalar_op->type : to_unsigned_type(scalar_op->type);
        cycles = 0;
    } else {
        int i = 0;
        while (i < COUNT_OF(arithmetic_ops) && strcmp(arithmetic_ops[i].name, op->name) != 0)
            i++;
        if (i == COUNT_OF(arithmetic_ops))
            return false;
        scalar_op->opcode = arithmetic_ops[i].opcode;
        scalar_op->type = arithmetic_ops[i].is_unsigned ? to_unsigned_type(scalar_op->type) : scalar_op->type;
        cycles = scalar_op->opcode == OP_DIVIDE || scalar_op->opcode == OP_REMAINDER ? DIVISION_CYCLES : 1;
    }
    emit_scalar_instruction(lowering, instruction, cycles);
    return true;
}

bool lower_scalar_op(Lowering *lowering, const MlirOp *op) {
    const MlirModule *module = lowering->kernel->module;
    if (op->results.count != 1 || get_value_type(module, op->results.items[0])->kind != MLIR_SCALAR)
        return false;
    int32_t to = (int32_t)op->results.items[0], from[3] = {-1, -1, -1};
    ElementType result_type = get_value_type(module, to)->element;
    for (int i = 0; i < op->operands.count && i < COUNT_OF(from); i++)
        from[i] = get_register(lowering, op->operands.items[i]);
    if (!strcmp(op->name, "arith.constant")) {
        if (is_integral_type(result_type))
            add_constant(lowering, to, get_mlir_integer(op->attributes, "value", 0));
    } else if (!strcmp(op->name, "tpu.device_id")) {
        emit_pure_instruction(lowering, (KernelInstruction){KERNEL_OP_DEVICE_ID, .result = to}, 1);
    } else if (!strcmp(op->name, "tpu.iteration_bound")) {
        emit_pure_instruction(lowering,
                              (KernelInstruction){KERNEL_OP_GRID_SIZE, .result = to,
                                                  .a = (int32_t)get_mlir_integer(op->attributes, "dim", 0)},
                              0);
    } else if (from[0] >= 0 &&
               is_in_name_list(" arith.index_cast arith.index_castui tpu.assume_multiple ", op->name)) {
        lowering->canonical_values[to] = from[0];
    } else {
        ElementType type =
            from[0] < 0 ? TYPE_INVALID : get_value_type(module, op->operands.items[0])->element;
        KernelInstruction instruction = {
            KERNEL_OP_SCALAR, {OP_UNKNOWN, type, result_type, nullptr}, to, from[0], from[1], .c = from[2]};
        if (is_integral_type(type) && is_integral_type(result_type) &&
            lower_arithmetic(lowering, op, instruction))
            return true;
        // The remaining ops are floating-point arithmetic, whose results stay unknown.
        lowering->work.scalar_cycles += lowering->chip->kernel_scalar_cycles;
        return starts_with(op->name, "arith.") || starts_with(op->name, "math.") ||
               is_in_name_list(" tpu.sem_read tpu.core_id tpu.bitcast tpu.weird tpu.memref_memory_space_is ",
                               op->name);
    }
    return true;
}
