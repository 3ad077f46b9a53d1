// All-reduce combiner: merges small all-reduces over the same groups, so that they incur the latency once.
#include "compiler/passes.h"

#include "base/arithmetic.h"
#include "compiler/equality.h"

constexpr int MAX_OPERAND_BYTES = 1 << 20;
constexpr int MAX_COMBINED_BYTES = 32 << 20;
constexpr int MAX_COMBINED_COUNT = 256;
constexpr int MAX_OPEN_BATCHES = 16;

typedef struct {
    InstructionList members;
    int64_t bytes;
    int depth;
} Batch;

static void combine_batch(ModuleRewriter *rewriter, const Batch *batch, Instruction **replacement) {
    int count = batch->members.count;
    if (count < 2)
        return;
    Instruction **inputs = NEW_ARRAY(rewriter->ctx, Instruction *, count), *first = batch->members.items[0];
    const Shape **shapes = NEW_ARRAY(rewriter->ctx, const Shape *, count);
    for (int i = 0; i < count; i++) {
        inputs[i] = get_operand(batch->members.items[i], 0);
        shapes[i] = inputs[i]->shape;
    }
    Instruction *combined =
        create_instruction_from(rewriter, first, ".combined", OP_ALL_REDUCE,
                                create_tuple_shape(rewriter->ctx, count, shapes), count, inputs);
    combined->attributes = first->attributes;
    combined->called = first->called;
    for (int i = 0; i < count; i++)
        replacement[batch->members.items[i]->index] = create_get_tuple_element(rewriter, combined, i);
}

static bool is_small_all_reduce(const Instruction *instruction) {
    return instruction->opcode == OP_ALL_REDUCE && instruction->shape->type != TYPE_TUPLE &&
           get_shape_bytes(instruction->shape) <= MAX_OPERAND_BYTES;
}

static bool can_join_batch(const Batch *batch, const Instruction *all_reduce, int depth) {
    const Instruction *first = batch->members.count ? batch->members.items[0] : nullptr;
    return first && batch->depth == depth && batch->members.count < MAX_COMBINED_COUNT &&
           batch->bytes < MAX_COMBINED_BYTES && first->attributes->groups == all_reduce->attributes->groups &&
           has_same_reducer(first, all_reduce);
}

// An instruction's depth is the longest chain of small all-reduces that leads to it. All-reduces of equal
// depth are independent, so merging them creates no cycle.
void combine_all_reduces(ModuleRewriter *rewriter, Computation *computation) {
    int count = computation->instructions.count, batch_count = 0, candidate_count = 0;
    int *depth = NEW_ARRAY(rewriter->ctx, int, count);
    Instruction **replacement = NEW_ARRAY(rewriter->ctx, Instruction *, count);
    Batch batches[MAX_OPEN_BATCHES] = {0};
    for (int i = 0; i < count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        for (int k = 0; k < instruction->operands.count; k++)
            depth[i] = (int)max_int(depth[i], depth[get_operand(instruction, k)->index]);
        if (!is_small_all_reduce(instruction))
            continue;
        depth[i]++;
        candidate_count++;
        Batch *batch = batches;
        while (batch < batches + MAX_OPEN_BATCHES && !can_join_batch(batch, instruction, depth[i]))
            batch++;
        if (batch == batches + MAX_OPEN_BATCHES) {
            batch = &batches[batch_count++ % MAX_OPEN_BATCHES];
            combine_batch(rewriter, batch, replacement);
            *batch = (Batch){.depth = depth[i]};
        }
        PUSH(rewriter->ctx, &batch->members, instruction);
        batch->bytes += get_shape_bytes(instruction->shape);
    }
    if (candidate_count == batch_count)
        return;
    for (int i = 0; i < MAX_OPEN_BATCHES; i++)
        combine_batch(rewriter, &batches[i], replacement);
    // List the combined all-reduces first, because their operands may be replaced too.
    for (int i = 0; i < count; i++)
        if (replacement[i] && !replacement[i]->number)
            PUSH(rewriter->ctx, &computation->instructions, get_operand(replacement[i], 0));
    replace_uses(computation, replacement, count);
    eliminate_dead_code(rewriter->ctx, computation);
}
