// Checks whether a fusion's operand can be prefetched, and creates its copy-start and copy-done.
#include "compiler/memory_space_assignment/async_copy.h"

#include "base/arithmetic.h"

static int get_ready_index(const Instruction *value) {
    while (value->opcode == OP_GET_TUPLE_ELEMENT || value->opcode == OP_BITCAST)
        value = get_operand(value, 0);
    return value->opcode == OP_PARAMETER ? 0 : value->index + 1;
}

static bool is_partial_access(const Instruction *user) {
    return user->opcode == OP_SLICE || user->opcode == OP_DYNAMIC_SLICE ||
           user->opcode == OP_DYNAMIC_UPDATE_SLICE;
}

// A loop slices a layer's weights from a stacked array, at an index that is known before the fusion runs.
static Prefetch plan_sliced_prefetch(Prefetch prefetch, Instruction *slice) {
    for (int k = 1; k < slice->operands.count; k++) {
        const Instruction *index = get_operand(slice, k);
        if (index->opcode == OP_PARAMETER)
            prefetch.earliest = (int)max_int(
                prefetch.earliest, get_ready_index(get_operand(prefetch.fusion, (int)index->number)));
        else if (index->opcode != OP_CONSTANT)
            return (Prefetch){0};
    }
    prefetch.slice = slice;
    prefetch.bytes = (double)get_stored_bytes(slice->shape);
    return prefetch;
}

Prefetch plan_prefetch(Instruction *fusion, int operand_index) {
    const Instruction *value = get_operand(fusion, operand_index);
    if (!value->shape->rank || value->shape->memory_space != SPACE_HBM)
        return (Prefetch){0};
    const Computation *body = fusion->called.items[0];
    Instruction *partial = nullptr;
    int use_count = 0;
    for (int i = 0; i < body->instructions.count; i++) {
        Instruction *member = body->instructions.items[i];
        for (int k = 0; k < member->operands.count; k++)
            if (get_operand(member, k) == body->parameters.items[operand_index]) {
                use_count++;
                partial = k == 0 && is_partial_access(member) ? member : partial;
            }
    }
    Prefetch prefetch = {fusion, operand_index, nullptr, (double)get_stored_bytes(value->shape),
                         get_ready_index(value)};
    if (!partial)
        return prefetch;
    return use_count == 1 && partial->opcode == OP_DYNAMIC_SLICE ? plan_sliced_prefetch(prefetch, partial)
                                                                 : (Prefetch){0};
}

static Instruction *create_copy_start(ModuleRewriter *rewriter, Instruction *value,
                                      const Shape *on_chip_shape) {
    Context *ctx = rewriter->ctx;
    const Shape *parts[] = {
        on_chip_shape, value->shape,
        copy_shape_to_space(ctx, create_array_shape(ctx, TYPE_U32, 0, nullptr), SPACE_FLAGS)};
    return create_instruction_from(rewriter, value, ".fetch", OP_COPY_START,
                                   create_tuple_shape(ctx, COUNT_OF(parts), parts), 1, &value);
}

Instruction *apply_prefetch(ModuleRewriter *rewriter, const Prefetch *prefetch, int memory_space) {
    Instruction *value = get_operand(prefetch->fusion, prefetch->operand_index);
    const Shape *on_chip_shape = copy_shape_to_space(rewriter->ctx, value->shape, memory_space);
    if (prefetch->fusion->called.count) // a gather has no body
        prefetch->fusion->called.items[0]->parameters.items[prefetch->operand_index]->shape = on_chip_shape;
    Instruction *start = create_copy_start(rewriter, value, on_chip_shape);
    prefetch->fusion->operands.items[prefetch->operand_index] =
        create_instruction_from(rewriter, value, ".fetched", OP_COPY_DONE, on_chip_shape, 1, &start);
    return start;
}
