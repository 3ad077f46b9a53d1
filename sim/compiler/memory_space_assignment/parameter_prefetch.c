// Prefetches of entry parameters.
#include <math.h>

#include "chip/cost.h"
#include "chip/mxu.h"
#include "compiler/memory_space_assignment/assignment.h"
#include "hlo/counts.h"

constexpr int MAX_PREFETCH_CHUNKS = 16;

// Updates `largest` with any larger entry parameter that the fusion's matmul reads directly. XLA runs a
// single-row matmul on the vector unit, and prefetches nothing for it.
static void find_larger_argument(const MemorySpaceAssignment *msa, Instruction *fusion, Prefetch *largest) {
    const Chip *chip = msa->estimator->chip;
    const Instruction *matmul = find_fused_matmul(fusion);
    GemmShape gemm = matmul ? get_gemm_shape(chip, matmul) : (GemmShape){0};
    for (int k = 1; k >= 0 && gemm.m > 1 && gemm.n > 1; k--) {
        const Instruction *inner = strip_bitcasts(get_operand(matmul, k));
        if (inner->opcode == OP_CONVERT) // XLA's matmul takes quantized weights directly
            inner = strip_bitcasts(get_operand(inner, 0));
        if (inner->opcode != OP_PARAMETER || get_operand(fusion, (int)inner->number)->opcode != OP_PARAMETER)
            continue;
        Prefetch prefetch = plan_prefetch(fusion, (int)inner->number);
        if (prefetch.bytes > largest->bytes &&
            prefetch.bytes <= fmin(MAX_PREFETCH_CHUNKS * msa->capacity, chip->vmem_prefetch_limit))
            *largest = prefetch;
    }
}

// Cross-program prefetch: XLA copies one parameter on chip at program start, for reuse by the next call. A
// single run includes that copy, and its matmul waits for all of it. With less VMEM than a real chip has, the
// parameter arrives in blocking chunks, which takes the same time.
Prefetch choose_cross_program_prefetch(MemorySpaceAssignment *msa) {
    InstructionList instructions = msa->computation->instructions;
    Prefetch largest = {0};
    if (msa->computation != msa->rewriter->module->entry)
        return largest;
    for (int position = 0; position < instructions.count && position <= msa->max_live_range; position++)
        find_larger_argument(msa, instructions.items[position], &largest);
    if (largest.fusion)
        allocate_interval(msa, 0, largest.fusion->index, fmin(largest.bytes, msa->capacity));
    return largest;
}

void add_cross_program_prefetch(MemorySpaceAssignment *msa, const Prefetch *prefetch) {
    Context *ctx = msa->rewriter->ctx;
    double flops = count_useful_matmul_flops(find_fused_matmul(prefetch->fusion));
    Instruction *start = apply_prefetch(msa->rewriter, prefetch, msa->space);
    PUSH(ctx, &get_mutable_attributes(ctx, start)->frontend,
         (FrontendAttribute){CONSUMER_FLOPS, format_string(ctx, "%.0f", flops)});
    PUSH(ctx, &msa->starts[0], start);
}

typedef LIST(Prefetch) PrefetchList;

// Returns one prefetch per use of `argument`; or none, unless every user is a loop fusion that reads all of
// it.
static PrefetchList plan_parameter_prefetches(Context *ctx, const Instruction *argument,
                                              InstructionList users) {
    PrefetchList prefetches = {0};
    for (int u = 0; u < users.count; u++) {
        Instruction *user = users.items[u];
        if (!is_fusion_with_body(user) || contains_matmul(user))
            return (PrefetchList){0};
        for (int k = 0; k < user->operands.count; k++) {
            if (get_operand(user, k) != argument)
                continue;
            Prefetch prefetch = plan_prefetch(user, k);
            if (prefetch.bytes <= 0 || prefetch.slice)
                return (PrefetchList){0};
            PUSH(ctx, &prefetches, prefetch);
        }
    }
    return prefetches;
}

static void add_shared_prefetch(MemorySpaceAssignment *msa, PrefetchList prefetches) {
    const Prefetch *first = &prefetches.items[0];
    int from = first->fusion->index, to = prefetches.items[prefetches.count - 1].fusion->index;
    if (to - from > msa->max_live_range || !allocate_interval(msa, from, to, first->bytes))
        return;
    PUSH(msa->rewriter->ctx, &msa->starts[from], apply_prefetch(msa->rewriter, first, msa->space));
    Instruction *staged = get_operand(first->fusion, first->operand_index);
    for (int i = 1; i < prefetches.count; i++) {
        const Prefetch *prefetch = &prefetches.items[i];
        prefetch->fusion->operands.items[prefetch->operand_index] = staged;
        prefetch->fusion->called.items[0]->parameters.items[prefetch->operand_index]->shape = staged->shape;
    }
}

void prefetch_shared_parameters(MemorySpaceAssignment *msa) {
    Context *ctx = msa->rewriter->ctx;
    Computation *entry = msa->computation;
    if (entry != msa->rewriter->module->entry || !msa->estimator->chip->stages_arguments)
        return;
    InstructionList *users = find_users(ctx, entry);
    for (int i = 0; i < entry->parameters.count; i++) {
        const Instruction *argument = entry->parameters.items[i];
        PrefetchList prefetches = plan_parameter_prefetches(ctx, argument, users[argument->index]);
        if (prefetches.count > 1)
            add_shared_prefetch(msa, prefetches);
    }
}
