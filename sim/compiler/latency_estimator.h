// Latency estimates for the passes: a roofline for ops, and the network model for collectives.
#pragma once

#include "base/map.h"
#include "hlo/ir.h"
#include "machine/chip.h"
#include "network/network.h"

typedef struct {
    Context *ctx;
    const Chip *chip;
    Network *network;
    bool disables_async_collectives; // none is split into a start and a done
    Map by_computation;
} LatencyEstimator;

LatencyEstimator *create_latency_estimator(Context *ctx, const Chip *chip, Network *network);

typedef struct {
    double compute_s, hbm_s, transfer_s; // they overlap; transfer_s is over ICI, DCN or PCIe
} RooflineEstimate;

// Returns true for a collective that is not yet assigned to the TensorCore or to SparseCores.
bool is_offload_candidate(const LatencyEstimator *estimator, const Instruction *instruction);

// Returns the cost of the slowest group, as an overlapped collective unless asynchronous collectives are
// disabled.
const GroupCost *estimate_collective(LatencyEstimator *estimator, const Instruction *instruction,
                                     bool on_sparsecore);

// An offload candidate gets the lower of its TensorCore and SparseCore times.
RooflineEstimate estimate_roofline(LatencyEstimator *estimator, const Instruction *instruction);
double estimate_time(LatencyEstimator *estimator, const Instruction *instruction);
double compute_hbm_time(const Chip *chip, double bytes);
