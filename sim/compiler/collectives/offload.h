// Chooses whether a collective runs on the TensorCore or on SparseCores, and annotates the instruction.
//
// Offloading frees the TensorCore but raises the latency of each round, so it is profitable for a large or
// overlapped collective.
#pragma once

#include "compiler/latency_estimator.h"

// If `instruction` is an offload candidate, assigns it to SparseCores and returns true.
bool try_sparsecore_offload(LatencyEstimator *estimator, Instruction *instruction);

// Moves the collective back to the TensorCore if its TensorCore time is less than a stall of `stall_s`.
// Returns the stall time saved, in seconds.
double cancel_unprofitable_offload(LatencyEstimator *estimator, Instruction *instruction, double stall_s);

// Decides for each remaining candidate in a computation whose schedule is fixed.
void offload_scheduled_collectives(LatencyEstimator *estimator, Computation *computation);
