// A collective on the SparseCores is slower but frees the TensorCore, so it is offloaded only if other work
// overlaps it.
#include "compiler/collectives/offload.h"

#include <math.h>
#include <string.h>

#include "compiler/collectives/collectives.h"
#include "compiler/rewriter.h"

// Rebuilds the frontend attribute list, which other instructions may share.
static void set_compute_type(Context *ctx, Instruction *instruction, const char *compute_type) {
    const Attributes *old = instruction->attributes;
    Attributes *attributes = get_mutable_attributes(ctx, instruction);
    memset(&attributes->frontend, 0, sizeof attributes->frontend);
    for (int i = 0; i < old->frontend.count; i++)
        if (strcmp(old->frontend.items[i].key, COMPUTE_TYPE) != 0)
            PUSH(ctx, &attributes->frontend, old->frontend.items[i]);
    PUSH(ctx, &attributes->frontend, (FrontendAttribute){COMPUTE_TYPE, compute_type});
}

bool try_sparsecore_offload(LatencyEstimator *estimator, Instruction *instruction) {
    if (!is_offload_candidate(estimator, instruction))
        return false;
    set_compute_type(estimator->ctx, instruction, "sparseoffload");
    return true;
}

double cancel_unprofitable_offload(LatencyEstimator *estimator, Instruction *instruction, double stall_s) {
    const GroupCost *on_tensorcore = estimate_collective(estimator, instruction, false);
    const GroupCost *offloaded = estimate_collective(estimator, instruction, true);
    double async_s = on_tensorcore->time_s - on_tensorcore->core_s;
    double saved_s = fmin(stall_s, offloaded->time_s - async_s);
    if (saved_s < on_tensorcore->core_s)
        return 0;
    set_compute_type(estimator->ctx, instruction, "dense");
    return saved_s;
}

// Returns the op that `start` runs asynchronously, or nullptr if `start` names its execution thread.
static Instruction *get_async_op(const Instruction *start, const Computation *computation) {
    if (start->opcode != OP_ASYNC_START)
        return computation->instructions.items[start->index];
    return start->called.count && !start->attributes->thread ? start->called.items[0]->root : nullptr;
}

void offload_scheduled_collectives(LatencyEstimator *estimator, Computation *computation) {
    if (estimator->chip->offload_policy != OFFLOAD_AUTO)
        return;
    InstructionList instructions = computation->instructions;
    double *elapsed_s = NEW_ARRAY(estimator->ctx, double, instructions.count + 1);
    for (int i = 0; i < instructions.count; i++) {
        Instruction *op = instructions.items[i];
        const Instruction *start = get_op_kind(op) == KIND_DONE ? find_async_start(op) : nullptr;
        elapsed_s[i + 1] = elapsed_s[i] + estimate_time(estimator, op);
        if (get_op_kind(op) == KIND_START)
            continue;
        op = start ? get_async_op(start, computation) : op;
        if (!op || !try_sparsecore_offload(estimator, op))
            continue;
        double overlap_s = start ? elapsed_s[i] - elapsed_s[start->index] : 0;
        cancel_unprofitable_offload(estimator, op,
                                    estimate_collective(estimator, op, true)->time_s - overlap_s);
    }
}
