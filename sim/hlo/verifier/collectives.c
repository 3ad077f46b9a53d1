// Verifies collectives, and the done ops of asynchronous pairs.
#include "base/arithmetic.h"
#include "hlo/verifier/verifier.h"

static const Shape *infer_operand_result(const HloVerifier *verifier, Opcode kind, int index) {
    const Shape *input = get_array_operand(verifier, index);
    // torch_xla keeps collectives in order with a scalar that passes through each.
    bool is_ordering_token = index > 0 && !input->rank;
    if ((kind != OP_ALL_GATHER && kind != OP_REDUCE_SCATTER) || is_ordering_token)
        return input;
    Dims dims = get_dims(input);
    int64_t *size = &dims.sizes[require_single_dimension(verifier, input->rank)];
    int group_size = get_group_size(verifier->instruction->attributes->groups, 0);
    if (kind == OP_REDUCE_SCATTER && *size % group_size)
        reject_instruction(verifier, "cannot split a dimension of %lld among %d devices", (long long)*size,
                           group_size);
    *size = kind == OP_ALL_GATHER ? saturating_multiply(*size, group_size) : *size / group_size;
    return create_inferred_array(verifier, input->type, &dims);
}

// The operands of an in-place permute are the input, the output, and the slices' start indices in each.
static const Shape *infer_in_place_result(const HloVerifier *verifier) {
    if (verifier->instruction->operands.count != 4)
        reject_instruction(verifier,
                           "has slice_sizes, so it needs an input, an output and the start indices in each");
    IntList slices = verifier->instruction->attributes->slice_elements;
    for (int i = 0; i < slices.count; i++)
        if (slices.items[i] > count_shape_elements(get_operand(verifier->instruction, 0)->shape))
            reject_instruction(verifier, "sends a slice that is larger than its input");
    return get_operand(verifier->instruction, 1)->shape;
}

// `declared` is the result shape in the input, or nullptr.
static const Shape *infer_collective_result(const HloVerifier *verifier, Opcode kind, const Shape *declared) {
    const Instruction *instruction = verifier->instruction;
    if (kind == OP_RAGGED_ALL_TO_ALL)
        return get_operand(instruction, 1)->shape;
    if (instruction->attributes->slice_elements.count)
        return infer_in_place_result(verifier);
    require_operands(verifier, instruction->attributes->has_dynamic_root ? 2 : 1);
    int count = instruction->operands.count - instruction->attributes->has_dynamic_root;
    const Shape **results = NEW_ARRAY(verifier->ctx, const Shape *, count);
    for (int i = 0; i < count; i++)
        results[i] = infer_operand_result(verifier, kind, i);
    return pack_result_shapes(verifier, declared, count, results);
}

static void verify_start(HloVerifier *verifier, Opcode kind) {
    const Instruction *start = verifier->instruction;
    if (kind == OP_ALL_REDUCE && (!start->shape || !has_operands_in_shape(start))) {
        expect_shape(verifier, infer_collective_result(verifier, kind, start->shape));
    } else if (!start->shape) {
        const Shape *result = infer_collective_result(verifier, kind, nullptr);
        const Shape *pair[] = {start->operands.count == 1 ? get_array_operand(verifier, 0)
                                                          : create_operand_tuple_shape(verifier),
                               result};
        expect_shape(verifier, create_tuple_shape(verifier->ctx, 2, pair));
    } else {
        const Shape *declared = require_tuple_element(verifier, start->shape, 1),
                    *result = infer_collective_result(verifier, kind, declared);
        if (!are_shapes_compatible(declared, result))
            reject_instruction(verifier, "must hold its result, %s, as element 1 of its shape",
                               describe_shape(verifier, result));
    }
}

void verify_collective(HloVerifier *verifier) {
    const Instruction *instruction = verifier->instruction;
    Opcode kind = get_collective_opcode(instruction->opcode);
    require_operands(verifier, 1);
    require_callees(verifier,
                    kind == OP_ALL_REDUCE || kind == OP_REDUCE_SCATTER || kind == OP_COLLECTIVE_REDUCE);
    if (kind == OP_ALL_TO_ALL && instruction->attributes->dimensions.count)
        require_single_dimension(verifier, get_array_operand(verifier, 0)->rank);
    if (get_op_kind(instruction) == KIND_START)
        verify_start(verifier, kind);
    else
        expect_shape(verifier, infer_collective_result(verifier, kind, instruction->shape));
}

void verify_done(HloVerifier *verifier) {
    static const Opcode start_opcodes[OP_COUNT] = {
        [OP_ALL_REDUCE_DONE] = OP_ALL_REDUCE_START,
        [OP_ALL_GATHER_DONE] = OP_ALL_GATHER_START,
        [OP_COLLECTIVE_PERMUTE_DONE] = OP_COLLECTIVE_PERMUTE_START,
        [OP_COPY_DONE] = OP_COPY_START,
        [OP_ASYNC_DONE] = OP_ASYNC_START,
        [OP_SEND_DONE] = OP_SEND,
        [OP_RECV_DONE] = OP_RECV,
    };
    Opcode done = verifier->instruction->opcode;
    const Instruction *start = get_operand(verifier->instruction, 0);
    // In a pipelined loop, a start reaches its done through the loop's state.
    if (start->opcode != start_opcodes[done] && get_op_kind(start) != KIND_NOP)
        reject_instruction(verifier, "must wait for a %s, but '%s' is a %s",
                           opcodes[start_opcodes[done]].name, start->name, get_opcode_name(start));
    bool is_result = start->shape->element_count < 2 || start->shape->elements[0]->type != TYPE_TUPLE;
    if (done == OP_ALL_REDUCE_DONE && is_result)
        expect_shape(verifier, start->shape);
    else if (done != OP_SEND_DONE && done != OP_RECV_DONE)
        expect_shape(verifier, require_tuple_element(verifier, start->shape, done != OP_COPY_DONE));
}
