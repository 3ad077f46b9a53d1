// Buffers with the shortest lifetimes get VMEM first, since they occupy it least for the traffic they save.
// A buffer that only just fits can displace several that save more, so allocations that defer the large
// buffers are tried too, and the one that saves the most HBM traffic is kept.
#include <stdlib.h>

#include "compiler/memory_space_assignment/assignment.h"

constexpr int SIZE_LIMIT_COUNT = 4; // the capacity, and then half of the previous limit each time

typedef LIST(Allocation *) AllocationList;

typedef struct {
    AllocationList kept;
    double *occupied; // by index of the schedule
    double saved_bytes;
} Assignment;

static int compare_by_live_range(const void *a, const void *b) {
    const Allocation *first = *(Allocation *const *)a, *second = *(Allocation *const *)b;
    int difference = (first->last - first->first) - (second->last - second->first);
    return difference ? difference : first->index - second->index;
}

static AllocationList find_candidates(const MemorySpaceAssignment *msa) {
    AllocationList candidates = {};
    for (int i = 0; i < msa->buffers.allocations.count; i++) {
        Allocation *allocation = msa->buffers.allocations.items[i];
        if (!allocation->is_parameter && !allocation->is_live_out && is_movable(allocation) &&
            allocation->last - allocation->first <= msa->max_live_range &&
            (double)get_stored_bytes(allocation->shape) <= msa->capacity)
            PUSH(msa->rewriter->ctx, &candidates, allocation);
    }
    SORT(&candidates, compare_by_live_range);
    return candidates;
}

// By allocation index: how many operands of ops refer to it.
static int *count_reads(const MemorySpaceAssignment *msa) {
    int *read_counts = NEW_ARRAY(msa->rewriter->ctx, int, msa->buffers.allocations.count);
    InstructionList instructions = msa->computation->instructions;
    for (int i = 0; i < instructions.count; i++) {
        const Instruction *user = instructions.items[i];
        for (int k = 0; k < user->operands.count && get_op_kind(user) != KIND_NOP; k++) {
            const Allocation *allocation = msa->buffers.values[get_operand(user, k)->index]->allocation;
            if (allocation)
                read_counts[allocation->index]++;
        }
    }
    return read_counts;
}

// Allocates the candidates of up to `size_limit` bytes first, and then the others.
static Assignment assign_greedily(const MemorySpaceAssignment *msa, AllocationList candidates,
                                  const int *read_counts, double size_limit) {
    Context *ctx = msa->rewriter->ctx;
    MemorySpaceAssignment candidate_state = *msa;
    candidate_state.occupied =
        copy_array(ctx, msa->occupied, msa->computation->instructions.count, sizeof(double));
    Assignment assignment = {.occupied = candidate_state.occupied};
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < candidates.count; i++) {
            Allocation *allocation = candidates.items[i];
            double bytes = (double)get_stored_bytes(allocation->shape);
            if ((bytes > size_limit) != (pass == 1) ||
                !allocate_interval(&candidate_state, allocation->first, allocation->last, bytes))
                continue;
            PUSH(ctx, &assignment.kept, allocation);
            assignment.saved_bytes += bytes * (1 + read_counts[allocation->index]);
        }
    return assignment;
}

void allocate_intermediates(MemorySpaceAssignment *msa) {
    AllocationList candidates = find_candidates(msa);
    const int *read_counts = count_reads(msa);
    double size_limit = msa->capacity;
    Assignment best = assign_greedily(msa, candidates, read_counts, size_limit);
    for (int i = 1; i < SIZE_LIMIT_COUNT && best.kept.count < candidates.count; i++) {
        size_limit /= 2;
        Assignment assignment = assign_greedily(msa, candidates, read_counts, size_limit);
        if (assignment.saved_bytes > best.saved_bytes)
            best = assignment;
    }
    msa->occupied = best.occupied;
    for (int i = 0; i < best.kept.count; i++)
        best.kept.items[i]->shape =
            copy_shape_to_space(msa->rewriter->ctx, best.kept.items[i]->shape, msa->space);
}
