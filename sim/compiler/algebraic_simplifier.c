// The rules of XLA's algebraic simplifier that change an op's cost. Each rule rewrites an instruction in
// place, or returns an earlier instruction with the same value.
#include "compiler/passes.h"

#include <math.h>

static bool is_splat_constant(const Instruction *value) {
    if (value->opcode == OP_BROADCAST)
        value = get_operand(value, 0);
    return value->opcode == OP_CONSTANT && value->attributes->has_value;
}

static double get_splat_value(const Instruction *splat) {
    return (splat->opcode == OP_BROADCAST ? get_operand(splat, 0) : splat)->attributes->value;
}

// Whether `convert` keeps every value: bf16 or f16 to f32, or any of those to f64.
static bool is_exact_convert(const Instruction *convert) {
    const TypeInfo *from = &element_types[get_operand(convert, 0)->shape->type],
                   *to = &element_types[convert->shape->type];
    return from->kind == NUMBER_FLOAT && to->kind == NUMBER_FLOAT && to->bits >= 32 && from->bits < to->bits;
}

// convert(convert(x)) is convert(x) if the inner one is exact.
static Instruction *simplify_convert(Instruction *convert) {
    const Instruction *inner = get_operand(convert, 0);
    if (inner->opcode == OP_CONVERT && is_exact_convert(inner))
        convert->operands.items[0] = get_operand(inner, 0);
    return is_same_shape(get_operand(convert, 0)->shape, convert->shape) ? get_operand(convert, 0) : nullptr;
}

// reshape(convert(reshape(x))) is convert(x) if the reshapes cancel.
static Instruction *simplify_reshape(Instruction *reshape) {
    const Instruction *convert = get_operand(reshape, 0);
    if (convert->opcode != OP_CONVERT || get_operand(convert, 0)->opcode != OP_RESHAPE)
        return nullptr;
    Instruction *input = get_operand(get_operand(convert, 0), 0);
    if (!has_same_dimensions(input->shape, reshape->shape))
        return nullptr;
    reshape->opcode = OP_CONVERT;
    reshape->operands.items[0] = input;
    return simplify_convert(reshape);
}

// x / c is x * (1 / c) for a floating-point constant c.
void rewrite_divide(ModuleRewriter *rewriter, Instruction *divide) {
    const Instruction *divisor = get_operand(divide, 1);
    if (element_types[divide->shape->type].kind != NUMBER_FLOAT || divisor->opcode != OP_BROADCAST ||
        !is_splat_constant(divisor) || !isnormal(get_splat_value(divisor)))
        return;
    Instruction *scalar = create_instruction_from(
        rewriter, divide, ".reciprocal", OP_CONSTANT,
        create_array_shape(rewriter->ctx, divide->shape->type, 0, nullptr), 0, nullptr);
    Attributes *attributes = get_mutable_attributes(rewriter->ctx, scalar);
    attributes->has_value = true;
    attributes->value = 1 / get_splat_value(divisor);
    divide->opcode = OP_MULTIPLY;
    divide->operands.items[1] =
        create_instruction_from(rewriter, divide, ".factor", OP_BROADCAST, divisor->shape, 1, &scalar);
}

// max(x, -inf) and min(x, inf) are x.
static Instruction *simplify_extremum(const Instruction *extremum) {
    double identity = extremum->opcode == OP_MAXIMUM ? -INFINITY : INFINITY;
    for (int k = 0; k < 2; k++)
        if (is_splat_constant(get_operand(extremum, k)) &&
            get_splat_value(get_operand(extremum, k)) == identity &&
            is_same_shape(get_operand(extremum, 1 - k)->shape, extremum->shape))
            return get_operand(extremum, 1 - k);
    return nullptr;
}

// A select with a constant predicate is one of its branches.
static Instruction *simplify_select(const Instruction *select) {
    if (!is_splat_constant(get_operand(select, 0)))
        return nullptr;
    Instruction *branch = get_operand(select, get_splat_value(get_operand(select, 0)) != 0 ? 1 : 2);
    return is_same_shape(branch->shape, select->shape) ? branch : nullptr;
}

// A slice that lies within one operand of a concatenate is a slice of that operand.
static Instruction *simplify_slice(Context *ctx, Instruction *slice) {
    const Instruction *concatenate = get_operand(slice, 0);
    if (concatenate->opcode != OP_CONCATENATE)
        return nullptr;
    int64_t dimension = concatenate->attributes->dimensions.items[0], offset = 0;
    SliceDimension range = slice->attributes->slice.items[dimension];
    for (int k = 0; k < concatenate->operands.count && offset <= range.start; k++) {
        Instruction *part = get_operand(concatenate, k);
        if (range.limit > offset + part->shape->dims[dimension]) {
            offset += part->shape->dims[dimension];
            continue;
        }
        if (is_same_shape(part->shape, slice->shape))
            return part;
        Attributes *attributes = get_mutable_attributes(ctx, slice);
        attributes->slice.items =
            copy_array(ctx, attributes->slice.items, attributes->slice.count, sizeof range);
        attributes->slice.items[dimension] =
            (SliceDimension){range.start - offset, range.limit - offset, range.stride};
        slice->operands.items[0] = part;
        break;
    }
    return nullptr;
}

Instruction *simplify_algebraically(ModuleRewriter *rewriter, Instruction *instruction) {
    switch (instruction->opcode) {
    case OP_CONVERT:
        return simplify_convert(instruction);
    case OP_RESHAPE:
        return simplify_reshape(instruction);
    case OP_MAXIMUM:
    case OP_MINIMUM:
        return simplify_extremum(instruction);
    case OP_SELECT:
        return simplify_select(instruction);
    case OP_SLICE:
        return simplify_slice(rewriter->ctx, instruction);
    default:
        return nullptr;
    }
}
