// Assigns each transfer that can be asynchronous to a stream. The transfers of one stream are serialized.
#include "compiler/collectives/stream_assignment.h"

#include "chip/cost.h"
#include "compiler/collectives/collectives.h"
#include "compiler/rewriter.h"

// Unless it is offloaded to SparseCores, XLA runs a reduce-scatter over ICI as a synchronous fusion.
static bool can_overlap(LatencyEstimator *estimator, const Instruction *instruction) {
    if (estimator->disables_async_collectives)
        return false;
    if (instruction->opcode != OP_REDUCE_SCATTER || estimator->chip->overlaps_reduce_scatter ||
        get_frontend_attribute(instruction, COLLECTIVE_MATMUL_CHUNK))
        return true;
    Collective collective = describe_collective(instruction);
    return is_cross_slice(estimate_collective_cost(estimator->network, &collective)->variants);
}

// Returns an address that identifies the stream, or nullptr. Collectives over the same groups share a stream.
static const void *get_stream_key(LatencyEstimator *estimator, const Instruction *instruction) {
    static const char to_host, from_host, sparsecore;
    const Chip *chip = estimator->chip;
    if (get_op_kind(instruction) == KIND_COLLECTIVE)
        return can_overlap(estimator, instruction) ? instruction->attributes->groups : nullptr;
    if (is_host_copy(instruction))
        return instruction->shape->memory_space == SPACE_HOST ? &to_host : &from_host;
    return get_op_kind(instruction) == KIND_SPECIAL && is_sparsecore_op(chip, instruction) ? &sparsecore
                                                                                           : nullptr;
}

StreamAssignment assign_streams(LatencyEstimator *estimator, const Computation *computation) {
    int count = computation->instructions.count;
    StreamAssignment assignment = {NEW_ARRAY(estimator->ctx, int, count),
                                   NEW_ARRAY(estimator->ctx, double, count), 0};
    const void *keys[MAX_ASYNC_STREAMS];
    for (int i = 0; i < count; i++) {
        const Instruction *instruction = computation->instructions.items[i];
        const void *key = get_stream_key(estimator, instruction);
        int stream = key ? 0 : NO_STREAM;
        while (key && stream < assignment.stream_count && stream < MAX_ASYNC_STREAMS - 1 &&
               keys[stream] != key)
            stream++;
        if (stream == assignment.stream_count)
            keys[assignment.stream_count++] = key;
        assignment.stream[i] = stream;
        assignment.time_s[i] = estimate_time(estimator, instruction);
    }
    return assignment;
}
