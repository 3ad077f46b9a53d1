// The cost of elementwise ops, from the instruction counts in configs/vector_ops.def.
#include <math.h>

#include "chip/layout.h"
#include "chip/vpu.h"

// In the order of the choices of vpu.instruction_set.
typedef enum : int { INSTRUCTION_SET_V4, INSTRUCTION_SET_V6E, INSTRUCTION_SET_COUNT } InstructionSet;
typedef enum : int { OPERANDS_FLOAT, OPERANDS_INT32, OPERANDS_INT64, OPERANDS_COUNT } OperandClass;

typedef struct {
    uint16_t alu, transcendental;
} InstructionCount;

static const InstructionCount instruction_counts[INSTRUCTION_SET_COUNT][OPERANDS_COUNT][OP_COUNT] = {
#define COST(set, operands, opcode, alu, transcendental, basis)                                              \
    [INSTRUCTION_SET_##set][OPERANDS_##operands][opcode] = {alu, transcendental},
#include "../../configs/vector_ops.def"
#undef COST
};

// Estimates of the f32 ops that emulate one op.
constexpr int F64_OP_COUNT = 20;
constexpr int COMPLEX_OP_COUNT = 4;

static VectorWork get_table_work(const Chip *chip, Opcode opcode, OperandClass operands) {
    const int sets[] = {chip->vpu_instruction_set, INSTRUCTION_SET_V6E};
    for (int i = 0; i < COUNT_OF(sets); i++) {
        InstructionCount count = instruction_counts[sets[i]][operands][opcode];
        if (count.alu || count.transcendental)
            return (VectorWork){.alu = count.alu, .transcendental = count.transcendental};
    }
    if (operands == OPERANDS_INT64)
        return (VectorWork){.alu = 2 * get_table_work(chip, opcode, OPERANDS_INT32).alu};
    return (VectorWork){.alu = 1};
}

VectorWork count_register_work(const Chip *chip, Opcode opcode, ElementType type) {
    TypeInfo info = element_types[type];
    if (info.kind == NUMBER_INTEGER)
        return get_table_work(chip, opcode, info.bits > 32 ? OPERANDS_INT64 : OPERANDS_INT32);
    if (info.kind == NUMBER_BOOLEAN)
        return (VectorWork){.alu = 1};
    double factor = info.kind == NUMBER_COMPLEX ? COMPLEX_OP_COUNT : 1;
    if (type == TYPE_F64 || type == TYPE_C128)
        factor *= opcode == OP_SELECT ? 2 : F64_OP_COUNT;
    else if (type == TYPE_BF16 && chip->vpu_packed_bf16)
        factor = 0.5;
    VectorWork per_register = get_table_work(chip, opcode, OPERANDS_FLOAT);
    return (VectorWork){.alu = factor * per_register.alu,
                        .transcendental = factor * per_register.transcendental};
}

double count_conversion_ops(const Chip *chip, ElementType type) {
    if (type == TYPE_F16)
        return chip->vpu_f16_ops;
    int bits = element_types[type].bits;
    return bits >= 32 || (type == TYPE_BF16 && chip->vpu_packed_bf16) ? 0 : 1;
}

// Narrow floats are widened when loaded, so a convert between floats is already counted, unless bf16 stays
// packed.
static double count_convert_ops(const Chip *chip, ElementType from, ElementType to) {
    if (element_types[from].kind == NUMBER_FLOAT && element_types[to].kind == NUMBER_INTEGER)
        return get_table_work(chip, OP_CONVERT, OPERANDS_FLOAT).alu;
    if (element_types[from].kind != element_types[to].kind)
        return 1;
    return chip->vpu_packed_bf16 && (from == TYPE_BF16) != (to == TYPE_BF16);
}

static bool is_power_of_two(const Instruction *constant) {
    int exponent;
    return constant->attributes->has_value && frexp(constant->attributes->value, &exponent) == 0.5;
}

// XLA inverts a divisor before it is broadcast. An integer quotient is then the high word of a product, with
// a shift and a sign correction; for a power of two it needs no product.
static bool find_reduced_division_work(const Chip *chip, const Instruction *division, VectorWork *work) {
    constexpr int SHIFT_AND_SIGN_OP_COUNT = 3;
    const Instruction *divisor = get_operand(division, 1);
    bool is_broadcast = divisor->opcode == OP_BROADCAST;
    if (!is_broadcast && !divisor->attributes->has_value)
        return false;
    if (is_broadcast)
        divisor = get_operand(divisor, 0);
    ElementType type = division->shape->type;
    if (element_types[type].kind != NUMBER_INTEGER) {
        *work = count_register_work(chip, OP_MULTIPLY, type);
        return division->opcode == OP_DIVIDE;
    }
    *work = (VectorWork){.alu = SHIFT_AND_SIGN_OP_COUNT};
    if (!is_power_of_two(divisor)) {
        work->alu += count_register_work(chip, OP_MULHI, type).alu;
        if (division->opcode == OP_REMAINDER)
            work->alu += count_register_work(chip, OP_MULTIPLY, type).alu + 1;
    }
    return divisor->shape->rank == 0 || divisor->attributes->has_value;
}

static ElementType get_operand_type(const Instruction *instruction) {
    return find_largest_array(get_operand(instruction, instruction->operands.count - 1)->shape)->type;
}

VectorWork count_elementwise_work(const Chip *chip, const Instruction *instruction) {
    ElementType type = get_operand_type(instruction);
    if (instruction->opcode == OP_CONVERT)
        return (VectorWork){.alu = count_convert_ops(chip, type, instruction->shape->type)};
    if (instruction->opcode == OP_BITCAST_CONVERT)
        return (VectorWork){};
    VectorWork work = {};
    bool is_division = instruction->opcode == OP_DIVIDE || instruction->opcode == OP_REMAINDER;
    if (is_division && find_reduced_division_work(chip, instruction, &work))
        return work;
    return count_register_work(chip, instruction->opcode, type);
}

VectorWork count_computation_work(const Chip *chip, const Computation *combiner) {
    // With several arrays, as in an argmax, one mask selects among 32-bit words, so bf16 is unpacked.
    bool is_variadic = combiner->parameters.count > 2;
    VectorWork work = {};
    for (int i = 0; i < combiner->instructions.count; i++) {
        const Instruction *instruction = combiner->instructions.items[i];
        if (get_op_kind(instruction) != KIND_ELEMENTWISE || !instruction->operands.count)
            continue;
        bool is_unpacked = is_variadic && chip->vpu_packed_bf16 && get_operand_type(instruction) == TYPE_BF16;
        VectorWork per_register = count_elementwise_work(chip, instruction);
        add_vector_work(&work, &per_register, is_unpacked ? 2 : 1);
    }
    return work;
}

VectorWork count_combiner_work(const Chip *chip, const Instruction *op, int index) {
    return index < op->called.count ? count_computation_work(chip, op->called.items[index])
                                    : (VectorWork){.alu = 1};
}
