// Rematerialization: if a program exceeds HBM, frees arrays that are live but unused at the peak and
// recomputes them later. Each round reduces one peak, in order of recomputation time per byte.
#include "compiler/passes.h"

#include <stdlib.h>

#include "base/arithmetic.h"
#include "compiler/memory/alias_analysis.h"

constexpr int MAX_ROUNDS = 32;

typedef struct {
    Instruction *value;
    double bytes, time_s;
} RematCandidate;
typedef LIST(RematCandidate) RematCandidates;

// Returns the index of the first user after `peak`; or -1 if `peak` is a user, or an earlier user aliases the
// value.
static int find_next_use(InstructionList users, int peak) {
    for (int u = 0; u < users.count; u++) {
        const Instruction *user = users.items[u];
        if (user->index > peak)
            return user->index;
        if (user->index == peak || is_nop(user) || get_op_kind(user) == KIND_START ||
            user->opcode == OP_WHILE)
            return -1;
    }
    return -1;
}

// Returns operand `k`, or its source if it is a prefetch: the recomputation reads from HBM.
static Instruction *get_operand_before_prefetch(const Instruction *op, int k) {
    Instruction *input = get_operand(op, k);
    return input->opcode == OP_COPY_DONE ? get_operand(get_operand(input, 0), 0) : input;
}

// Returns true if every operand of `op` is already live until `position`.
static bool are_operands_live_until(const Buffers *buffers, const Instruction *op, int position) {
    for (int k = 0; k < op->operands.count; k++) {
        const Allocation *input = buffers->values[get_operand_before_prefetch(op, k)->index]->allocation;
        if (!input || (input->shape->rank && !input->is_parameter && input->last < position))
            return false;
    }
    return true;
}

static RematCandidates find_candidates(LatencyEstimator *estimator, const Computation *computation,
                                       int peak) {
    Context *ctx = estimator->ctx;
    Buffers buffers = find_buffers(ctx, computation);
    InstructionList *users = find_users(ctx, computation);
    RematCandidates candidates = {0};
    for (int i = 0; i < peak; i++) {
        Instruction *op = computation->instructions.items[i];
        const Allocation *result = buffers.values[i]->allocation;
        bool is_recomputable = op->opcode == OP_FUSION || get_op_kind(op) == KIND_ELEMENTWISE ||
                               get_op_kind(op) == KIND_MOVEMENT;
        if (!is_recomputable || !result || result->definition != op || result->is_live_out ||
            result->shape->memory_space != SPACE_HBM)
            continue;
        int next_use = find_next_use(users[i], peak);
        if (next_use >= 0 && are_operands_live_until(&buffers, op, next_use))
            PUSH(ctx, &candidates,
                 (RematCandidate){op, (double)get_stored_bytes(op->shape), estimate_time(estimator, op)});
    }
    return candidates;
}

static int compare_by_cost(const void *a, const void *b) {
    const RematCandidate *first = a, *second = b;
    double cost_difference = first->time_s * second->bytes - second->time_s * first->bytes;
    return cost_difference != 0 ? compare_numbers(cost_difference, 0)
                                : first->value->index - second->value->index;
}

static bool has_marked_operand(const Instruction *op, const bool *marked) {
    for (int k = 0; k < op->operands.count; k++)
        if (marked[get_operand_before_prefetch(op, k)->index])
            return true;
    return false;
}

// Returns false if nothing can be freed.
static bool reduce_peak(ModuleRewriter *rewriter, LatencyEstimator *estimator, Computation *computation,
                        int peak, double excess_bytes) {
    Context *ctx = rewriter->ctx;
    RematCandidates candidates = find_candidates(estimator, computation, peak);
    if (!candidates.count)
        return false;
    SORT(&candidates, compare_by_cost);
    int count = computation->instructions.count;
    Instruction **clones = NEW_ARRAY(ctx, Instruction *, count);
    bool *is_freed = NEW_ARRAY(ctx, bool, count), *is_pinned = NEW_ARRAY(ctx, bool, count);
    for (int i = 0; i < candidates.count && excess_bytes > 0; i++) {
        const Instruction *value = candidates.items[i].value;
        if (is_pinned[value->index] || has_marked_operand(value, is_freed))
            continue;
        Instruction *copy = clones[value->index] = copy_instruction(ctx, value);
        copy->name = make_unique_name(rewriter, append_suffix(ctx, value->name, ".remat"));
        for (int k = 0; k < value->operands.count; k++) {
            copy->operands.items[k] = get_operand_before_prefetch(value, k);
            is_pinned[get_operand(copy, k)->index] = true;
        }
        is_freed[value->index] = true;
        excess_bytes -= candidates.items[i].bytes;
    }
    for (int position = peak + 1; position < count; position++) {
        Instruction *user = computation->instructions.items[position];
        for (int k = 0; k < user->operands.count; k++)
            if (clones[get_operand(user, k)->index])
                user->operands.items[k] = clones[get_operand(user, k)->index];
    }
    eliminate_dead_code(ctx, computation); // which puts each copy just before its first user
    return true;
}

bool rematerialize_module(ModuleRewriter *rewriter, LatencyEstimator *estimator, MemoryUse *use,
                          double limit) {
    for (int round = 0; round < MAX_ROUNDS && use->peak_bytes > limit; round++) {
        bool is_reduced = false;
        for (int i = use->peak.count - 1; i >= 0 && !is_reduced; i--) {
            ProgramPoint point = use->peak.items[i];
            is_reduced =
                reduce_peak(rewriter, estimator, rewriter->module->computations.items[point.computation],
                            point.position, use->peak_bytes - limit);
        }
        if (!is_reduced)
            return false;
        *use = analyze_memory(rewriter->ctx, rewriter->module);
    }
    return use->peak_bytes <= limit;
}
