// Finds the collectives in instructions, and describes them for the network model.
#pragma once

#include "hlo/ir.h"
#include "network/network.h"

typedef LIST(Collective) CollectiveList;

// The collectives and matmuls of a computation and its callees.
typedef struct {
    bool is_computed;
    InstructionList collectives;
    bool has_matmul;
    bool has_sliced_all_reduce;              // an all-reduce and then a dynamic-slice: a reduce-scatter
    bool starts_collective, ends_collective; // AsyncCollectiveStart, AsyncCollectiveDone
} ComputationSummary;

// Returns the summary of the first callee of `caller`. `cache` has one entry per computation, initially zero.
const ComputationSummary *get_callee_summary(Context *ctx, ComputationSummary *cache,
                                             const Instruction *caller);

// Accepts a collective, its start op, or a device-to-device send or recv.
Collective describe_collective(const Instruction *instruction);

// Returns the collective that `instruction` is, or those inside a fusion or an async-start.
CollectiveList collect_collectives(Context *ctx, ComputationSummary *cache, const Instruction *instruction);

// Returns the start that `done` waits for, or nullptr if it is in another computation.
const Instruction *find_async_start(const Instruction *done);

bool is_cross_slice(const GroupCost *cost);
