// Dot strength reduction. A dot with no free or no contracting dimension would use one row or column of the
// MXU, so XLA rewrites it as a multiply and a reduce on the vector unit.
#include "compiler/passes.h"

constexpr int DROPPED = -1; // a dimension of size 1 that the product omits

typedef struct {
    Instruction *value;
    IntList batch, contracting;
    int64_t dimension_map[MAX_RANK]; // from its dimensions to those of the product
} DotOperand;

static int64_t compute_dimensions_size(const DotOperand *input, IntList dimensions) {
    int64_t size = 1;
    for (int i = 0; i < dimensions.count; i++)
        size *= input->value->shape->dims[dimensions.items[i]];
    return size;
}

static bool has_free_elements(const DotOperand *input) {
    return count_shape_elements(input->value->shape) !=
           compute_dimensions_size(input, input->batch) * compute_dimensions_size(input, input->contracting);
}

static Instruction *broadcast_operand(ModuleRewriter *rewriter, const Instruction *dot,
                                      const DotOperand *input, const Shape *product) {
    Context *ctx = rewriter->ctx;
    Instruction *value = input->value;
    IntList sizes = {0}, dimension_map = {0};
    bool is_aligned = value->shape->rank == product->rank;
    for (int d = 0; d < value->shape->rank; d++) {
        is_aligned &=
            input->dimension_map[d] == d || (input->dimension_map[d] == DROPPED && product->dims[d] == 1);
        if (input->dimension_map[d] != DROPPED) {
            PUSH(ctx, &sizes, value->shape->dims[d]);
            PUSH(ctx, &dimension_map, input->dimension_map[d]);
        }
    }
    if (value->shape->type != product->type)
        value = create_instruction_from(
            rewriter, dot, ".widened", OP_CONVERT,
            create_array_shape(ctx, product->type, value->shape->rank, value->shape->dims), 1, &value);
    if (is_aligned)
        return value;
    if (sizes.count != value->shape->rank)
        value = create_instruction_from(rewriter, dot, ".squeezed", OP_RESHAPE,
                                        create_array_shape(ctx, product->type, sizes.count, sizes.items), 1,
                                        &value);
    value = create_instruction_from(rewriter, dot, ".spread", OP_BROADCAST, product, 1, &value);
    get_mutable_attributes(ctx, value)->dimensions = dimension_map;
    return value;
}

static Instruction *multiply_operands(ModuleRewriter *rewriter, const Instruction *dot,
                                      const DotOperand *inputs, const Shape *product) {
    Instruction *factors[] = {broadcast_operand(rewriter, dot, &inputs[0], product),
                              broadcast_operand(rewriter, dot, &inputs[1], product)};
    return create_instruction_from(rewriter, dot, ".products", OP_MULTIPLY, product, 2, factors);
}

static void replace_dot(Instruction *dot, Opcode opcode, Instruction *first, Instruction *second) {
    dot->opcode = opcode;
    dot->attributes = &no_attributes;
    dot->operands.items[0] = first;
    dot->operands.items[1] = second;
    dot->operands.count = second ? 2 : 1;
}

// A dot's result has the batch dimensions, and then the free ones of each side.
static void make_outer_product(ModuleRewriter *rewriter, Instruction *dot, DotOperand *inputs) {
    int next = inputs[0].batch.count;
    for (DotOperand *input = inputs; input < inputs + 2; input++) {
        for (int d = 0; d < input->value->shape->rank; d++) {
            bool is_free = !int_list_contains(input->batch, d) && !int_list_contains(input->contracting, d);
            input->dimension_map[d] = is_free ? next++ : DROPPED;
        }
        for (int i = 0; i < input->batch.count; i++)
            input->dimension_map[input->batch.items[i]] = i;
    }
    const Instruction *products = multiply_operands(rewriter, dot, inputs, dot->shape);
    replace_dot(dot, OP_MULTIPLY, get_operand(products, 0), get_operand(products, 1));
}

static Computation *create_add_computation(ModuleRewriter *rewriter, Instruction *zero) {
    Computation *adder = create_computation(rewriter, make_numbered_name(rewriter, "add"));
    Instruction *terms[2];
    for (int i = 0; i < 2; i++) {
        terms[i] = append_parameter(rewriter, adder, zero);
        terms[i]->name = i ? "b" : "a";
    }
    adder->root = create_instruction_from(rewriter, zero, ".sum", OP_ADD, zero->shape, 2, terms);
    append_instruction(rewriter->ctx, adder, adder->root);
    return adder;
}

// The elementwise product has the shape of the left operand.
static void make_sum_of_products(ModuleRewriter *rewriter, Instruction *dot, DotOperand *inputs) {
    Context *ctx = rewriter->ctx;
    const Shape *left = inputs[0].value->shape;
    IntList kept = {0};
    for (int d = 0; d < MAX_RANK; d++) {
        inputs[0].dimension_map[d] = d;
        inputs[1].dimension_map[d] = DROPPED;
        if (d < left->rank && !int_list_contains(inputs[0].contracting, d))
            PUSH(ctx, &kept, left->dims[d]);
    }
    for (int i = 0; i < inputs[1].batch.count; i++)
        inputs[1].dimension_map[inputs[1].batch.items[i]] = inputs[0].batch.items[i];
    for (int i = 0; i < inputs[1].contracting.count; i++)
        inputs[1].dimension_map[inputs[1].contracting.items[i]] = inputs[0].contracting.items[i];
    ElementType type = dot->shape->type;
    Instruction *zero = create_instruction_from(rewriter, dot, ".zero", OP_CONSTANT,
                                                create_array_shape(ctx, type, 0, nullptr), 0, nullptr);
    get_mutable_attributes(ctx, zero)->has_value = true;
    Instruction *reduce_operands[] = {
        multiply_operands(rewriter, dot, inputs, create_array_shape(ctx, type, left->rank, left->dims)),
        zero};
    const Shape *summed = create_array_shape(ctx, type, kept.count, kept.items);
    Instruction *sum = dot;
    if (is_same_shape(summed, dot->shape)) {
        replace_dot(dot, OP_REDUCE, reduce_operands[0], zero);
    } else {
        sum = create_instruction_from(rewriter, dot, ".sums", OP_REDUCE, summed, 2, reduce_operands);
        replace_dot(dot, OP_RESHAPE, sum, nullptr);
    }
    get_mutable_attributes(ctx, sum)->dimensions = inputs[0].contracting;
    PUSH(ctx, &sum->called, create_add_computation(rewriter, zero));
}

void strength_reduce_dot(ModuleRewriter *rewriter, Instruction *dot) {
    const DotDimensions *numbers = dot->attributes->dot;
    if (!numbers || dot->operands.count != 2 || !count_shape_elements(get_operand(dot, 0)->shape) ||
        !count_shape_elements(dot->shape))
        return;
    DotOperand inputs[] = {
        {get_operand(dot, 0), numbers->lhs_batch, .contracting = numbers->lhs_contracting},
        {get_operand(dot, 1), numbers->rhs_batch, .contracting = numbers->rhs_contracting}};
    if (compute_dimensions_size(&inputs[0], inputs[0].contracting) == 1)
        make_outer_product(rewriter, dot, inputs);
    else if (!has_free_elements(&inputs[0]) && !has_free_elements(&inputs[1]))
        make_sum_of_products(rewriter, dot, inputs);
}
