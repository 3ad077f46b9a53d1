// Collective matmul decomposition. A matmul depends on the all-gather of its activations, and a reduce-
// scatter on its matmul, so neither pair can overlap. Splitting both along a free dimension overlaps the
// transfer of one chunk with the matmul of another.
#include "compiler/passes.h"

typedef struct {
    ModuleRewriter *rewriter;
    int chunk_count;
    InstructionList *users;
} CollectiveMatmulDecomposer;

// Returns the result dimension for `dimension` of operand `operand_index`, or -1 unless it is a free
// dimension.
static int get_result_dimension(const Instruction *dot, int operand_index, int dimension) {
    const DotDimensions *numbers = dot->attributes->dot;
    IntList batch[] = {numbers->lhs_batch, numbers->rhs_batch};
    IntList contracting[] = {numbers->lhs_contracting, numbers->rhs_contracting};
    int output_dimension = numbers->lhs_batch.count;
    for (int s = 0; s <= operand_index; s++)
        for (int d = 0; d < get_operand(dot, s)->shape->rank; d++) {
            if (int_list_contains(batch[s], d) || int_list_contains(contracting[s], d))
                continue;
            if (s == operand_index && d == dimension)
                return output_dimension;
            output_dimension++;
        }
    return -1;
}

// Each chunk must still fill the MXU.
static bool can_split(const CollectiveMatmulDecomposer *decomposer, const Shape *shape, int dimension) {
    return shape->dims[dimension] % ((int64_t)decomposer->chunk_count * LANES) == 0;
}

static const Shape *make_chunk_shape(const CollectiveMatmulDecomposer *decomposer, const Shape *full,
                                     int dimension) {
    int64_t dims[MAX_RANK];
    for (int d = 0; d < full->rank; d++)
        dims[d] = d == dimension ? full->dims[d] / decomposer->chunk_count : full->dims[d];
    return create_array_shape(decomposer->rewriter->ctx, full->type, full->rank, dims);
}

static Instruction *slice_chunk(const CollectiveMatmulDecomposer *decomposer, Instruction *full,
                                int dimension, int chunk) {
    Context *ctx = decomposer->rewriter->ctx;
    const Shape *shape = make_chunk_shape(decomposer, full->shape, dimension);
    Instruction *slice =
        create_instruction_from(decomposer->rewriter, full, ".piece", OP_SLICE, shape, 1, &full);
    Attributes *attributes = get_mutable_attributes(ctx, slice);
    for (int d = 0; d < shape->rank; d++) {
        int64_t start = d == dimension ? chunk * shape->dims[d] : 0;
        PUSH(ctx, &attributes->slice, (SliceDimension){start, start + shape->dims[d], 1});
    }
    return slice;
}

// Clones `op` with `input` as operand `operand_index`, and its result split along `dimension`.
static Instruction *clone_for_chunk(const CollectiveMatmulDecomposer *decomposer, const Instruction *op,
                                    int operand_index, Instruction *input, int dimension) {
    Instruction *chunk = copy_instruction(decomposer->rewriter->ctx, op);
    chunk->name =
        make_unique_name(decomposer->rewriter, append_suffix(decomposer->rewriter->ctx, op->name, ".piece"));
    chunk->shape = make_chunk_shape(decomposer, op->shape, dimension);
    chunk->operands.items[operand_index] = input;
    return chunk;
}

static void replace_with_concatenate(const CollectiveMatmulDecomposer *decomposer, Instruction *op,
                                     InstructionList chunks, int dimension) {
    Context *ctx = decomposer->rewriter->ctx;
    op->opcode = OP_CONCATENATE;
    op->operands = chunks;
    op->called.count = 0;
    op->attributes = &no_attributes;
    PUSH(ctx, &get_mutable_attributes(ctx, op)->dimensions, dimension);
}

static bool is_original_op(const Instruction *op, Opcode opcode, int operand_count) {
    return op->opcode == opcode && op->operands.count == operand_count && op->index >= 0;
}

// A weight's all-gather depends on no matmul, so the scheduler can already start it early.
static bool is_weight(const Instruction *value) {
    while (value->operands.count && (get_op_kind(value) == KIND_MOVEMENT || value->opcode == OP_CONVERT))
        value = get_operand(value, 0);
    return value->opcode == OP_PARAMETER || value->opcode == OP_GET_TUPLE_ELEMENT;
}

// Returns a dimension along which all users of `gather` can be split, or -1. An unsplit user would make the
// all-gather run twice.
static int find_common_free_dimension(const CollectiveMatmulDecomposer *decomposer,
                                      const Instruction *gather) {
    InstructionList users = decomposer->users[gather->index];
    for (int d = 0; d < gather->shape->rank; d++) {
        bool is_free_in_all_users =
            !int_list_contains(gather->attributes->dimensions, d) && can_split(decomposer, gather->shape, d);
        for (int u = 0; u < users.count && is_free_in_all_users; u++) {
            const Instruction *dot = users.items[u];
            is_free_in_all_users = is_original_op(dot, OP_DOT, 2) &&
                                   get_operand(dot, 0) != get_operand(dot, 1) &&
                                   get_result_dimension(dot, get_operand(dot, 1) == gather, d) >= 0;
        }
        if (is_free_in_all_users)
            return d;
    }
    return -1;
}

static void decompose_all_gather(const CollectiveMatmulDecomposer *decomposer, const Instruction *gather) {
    int dimension = is_weight(get_operand(gather, 0)) ? -1 : find_common_free_dimension(decomposer, gather);
    if (dimension < 0)
        return;
    InstructionList gathered = {0}, users = decomposer->users[gather->index];
    for (int p = 0; p < decomposer->chunk_count; p++) {
        Instruction *input = slice_chunk(decomposer, get_operand(gather, 0), dimension, p);
        PUSH(decomposer->rewriter->ctx, &gathered, clone_for_chunk(decomposer, gather, 0, input, dimension));
    }
    for (int u = 0; u < users.count; u++) {
        Instruction *dot = users.items[u];
        int operand_index = get_operand(dot, 1) == gather,
            output_dimension = get_result_dimension(dot, operand_index, dimension);
        InstructionList products = {0};
        for (int p = 0; p < decomposer->chunk_count; p++)
            PUSH(decomposer->rewriter->ctx, &products,
                 clone_for_chunk(decomposer, dot, operand_index, gathered.items[p], output_dimension));
        replace_with_concatenate(decomposer, dot, products, output_dimension);
    }
}

static void split_reduce_scatter(const CollectiveMatmulDecomposer *decomposer, Instruction *scatter,
                                 int operand_index, int dimension) {
    Context *ctx = decomposer->rewriter->ctx;
    const Instruction *dot = get_operand(scatter, 0);
    int output_dimension = get_result_dimension(dot, operand_index, dimension);
    PUSH(ctx, &get_mutable_attributes(ctx, scatter)->frontend,
         (FrontendAttribute){COLLECTIVE_MATMUL_CHUNK, "true"});
    InstructionList sums = {0};
    for (int p = 0; p < decomposer->chunk_count; p++) {
        Instruction *input = slice_chunk(decomposer, get_operand(dot, operand_index), dimension, p);
        Instruction *product = clone_for_chunk(decomposer, dot, operand_index, input, output_dimension);
        PUSH(ctx, &sums, clone_for_chunk(decomposer, scatter, 0, product, output_dimension));
    }
    replace_with_concatenate(decomposer, scatter, sums, output_dimension);
}

static void decompose_reduce_scatter(const CollectiveMatmulDecomposer *decomposer, Instruction *scatter) {
    const Instruction *dot = get_operand(scatter, 0);
    if (!is_original_op(dot, OP_DOT, 2) || decomposer->users[dot->index].count != 1)
        return;
    for (int operand_index = 0; operand_index < 2; operand_index++)
        for (int d = 0; d < get_operand(dot, operand_index)->shape->rank; d++) {
            int output_dimension = get_result_dimension(dot, operand_index, d);
            if (output_dimension >= 0 &&
                !int_list_contains(scatter->attributes->dimensions, output_dimension) &&
                can_split(decomposer, dot->shape, output_dimension)) {
                split_reduce_scatter(decomposer, scatter, operand_index, d);
                return;
            }
        }
}

void decompose_collective_matmuls(ModuleRewriter *rewriter, Computation *computation, int chunk_count) {
    if (chunk_count == 1)
        return;
    CollectiveMatmulDecomposer decomposer = {rewriter, chunk_count, find_users(rewriter->ctx, computation)};
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        if (is_original_op(instruction, OP_ALL_GATHER, 1) && instruction != computation->root)
            decompose_all_gather(&decomposer, instruction);
        else if (is_original_op(instruction, OP_REDUCE_SCATTER, 1))
            decompose_reduce_scatter(&decomposer, instruction);
    }
    eliminate_dead_code(rewriter->ctx, computation);
}
