// Roofline estimates for the passes' heuristics. No report shows them.
#include "compiler/latency_estimator.h"

#include <math.h>

#include "chip/cost.h"
#include "chip/hbm.h"
#include "compiler/collectives/collectives.h"
#include "compiler/rewriter.h"
#include "hlo/counts.h"

LatencyEstimator *create_latency_estimator(Context *ctx, const Chip *chip, Network *network) {
    return copy_array(ctx, &(LatencyEstimator){ctx, chip, network, false, {0}}, 1, sizeof(LatencyEstimator));
}

double compute_hbm_time(const Chip *chip, double bytes) {
    return bytes / get_device_hbm_bandwidth(chip);
}

typedef struct {
    const Computation *computation;
    double time_s;
} CachedTime;

// If `is_fused`, only matmuls count: the other fused ops cause no HBM traffic.
static double estimate_computation_time(LatencyEstimator *estimator, const Computation *computation,
                                        bool is_fused) {
    CachedTime *cached = map_get(&estimator->by_computation, &computation, sizeof computation);
    if (cached)
        return cached->time_s;
    cached = NEW(estimator->ctx, CachedTime);
    cached->computation = computation;
    for (int i = 0; i < computation->instructions.count; i++) {
        const Instruction *instruction = computation->instructions.items[i];
        if (!is_fused)
            cached->time_s += estimate_time(estimator, instruction);
        else if (get_op_kind(instruction) == KIND_MATMUL || instruction->opcode == OP_FUSION)
            cached->time_s += estimate_roofline(estimator, instruction).compute_s;
    }
    map_put(estimator->ctx, &estimator->by_computation, &cached->computation, sizeof computation, cached);
    return cached->time_s;
}

// Returns the bytes that a slice, a gather or an in-place update does not access.
static double compute_unaccessed_bytes(const Instruction *instruction, int memory_space) {
    if (instruction->opcode != OP_SLICE && instruction->opcode != OP_DYNAMIC_SLICE &&
        instruction->opcode != OP_GATHER && instruction->opcode != OP_DYNAMIC_UPDATE_SLICE)
        return 0;
    bool is_update = instruction->opcode == OP_DYNAMIC_UPDATE_SLICE;
    double array_bytes = (double)get_bytes_in_space(get_operand(instruction, 0)->shape, memory_space);
    double slice_bytes =
        (double)get_stored_bytes((is_update ? get_operand(instruction, 1) : instruction)->shape);
    double counted_bytes =
        is_update ? 2 * array_bytes : array_bytes; // an update's result is the whole array too
    return array_bytes > slice_bytes ? counted_bytes - slice_bytes : 0;
}

static double compute_accessed_bytes(const Instruction *instruction, int memory_space) {
    double bytes = (double)get_bytes_in_space(instruction->shape, memory_space);
    for (int i = 0; i < instruction->operands.count; i++)
        bytes += (double)get_bytes_in_space(get_operand(instruction, i)->shape, memory_space);
    bytes -= compute_unaccessed_bytes(instruction, memory_space);
    if (is_fusion_with_body(instruction)) {
        InstructionList body = instruction->called.items[0]->instructions;
        for (int i = 0; i < body.count; i++)
            if (body.items[i]->operands.count && get_operand(body.items[i], 0)->opcode == OP_PARAMETER)
                bytes -= compute_unaccessed_bytes(body.items[i], memory_space);
    }
    return fmax(bytes, 0);
}

static double estimate_callee_time(LatencyEstimator *estimator, const Instruction *caller) {
    if (caller->opcode == OP_CONDITIONAL) {
        double max_s = 0;
        for (int i = 0; i < caller->called.count; i++)
            max_s = fmax(max_s, estimate_computation_time(estimator, caller->called.items[i], false));
        return max_s;
    }
    double trip_count = caller->opcode == OP_WHILE && caller->number >= 0 ? (double)caller->number : 1;
    return trip_count *
           estimate_computation_time(estimator, caller->called.items[0], caller->opcode == OP_FUSION);
}

bool is_offload_candidate(const LatencyEstimator *estimator, const Instruction *instruction) {
    Opcode opcode = get_collective_opcode(instruction->opcode);
    bool can_offload = opcode == OP_ALL_REDUCE || opcode == OP_ALL_GATHER || opcode == OP_REDUCE_SCATTER ||
                       opcode == OP_COLLECTIVE_BROADCAST;
    return estimator->chip->offload_policy == OFFLOAD_AUTO && can_offload &&
           instruction->attributes->groups && !get_frontend_attribute(instruction, COMPUTE_TYPE);
}

const GroupCost *estimate_collective(LatencyEstimator *estimator, const Instruction *instruction,
                                     bool on_sparsecore) {
    Collective collective = describe_collective(instruction);
    collective.overlapped = !estimator->disables_async_collectives;
    collective.on_sparsecore = on_sparsecore;
    return estimate_collective_cost(estimator->network, &collective)->variants;
}

static double estimate_collective_latency(LatencyEstimator *estimator, const Instruction *instruction) {
    bool offloaded = describe_collective(instruction).on_sparsecore;
    double time_s = estimate_collective(estimator, instruction, offloaded)->time_s;
    if (is_offload_candidate(estimator, instruction))
        return fmin(time_s, estimate_collective(estimator, instruction, true)->time_s);
    return time_s;
}

RooflineEstimate estimate_roofline(LatencyEstimator *estimator, const Instruction *instruction) {
    const Chip *chip = estimator->chip;
    OpKind kind = get_op_kind(instruction);
    if (is_nop(instruction) || kind == KIND_START || kind == KIND_DONE)
        return (RooflineEstimate){0};
    if (kind == KIND_COLLECTIVE)
        return (RooflineEstimate){.transfer_s = estimate_collective_latency(estimator, instruction)};
    if (is_control_flow(instruction))
        return (RooflineEstimate){.compute_s = estimate_callee_time(estimator, instruction)};
    double flops = kind == KIND_MATMUL ? count_useful_matmul_flops(instruction)
                                       : instruction->attributes->declared_flops;
    bool has_body = kind == KIND_CALL && instruction->called.count;
    return (RooflineEstimate){
        .compute_s = has_body ? estimate_callee_time(estimator, instruction)
                              : flops * chip->devices / compute_chip_peak_flops(chip),
        .hbm_s = compute_hbm_time(chip, compute_accessed_bytes(instruction, SPACE_HBM)),
        .transfer_s = is_host_copy(instruction)
                          ? compute_accessed_bytes(instruction, SPACE_HOST) / get_host_bandwidth(chip)
                          : 0,
    };
}

double estimate_time(LatencyEstimator *estimator, const Instruction *instruction) {
    RooflineEstimate roofline = estimate_roofline(estimator, instruction);
    return fmax(roofline.compute_s, fmax(roofline.hbm_s, roofline.transfer_s));
}
