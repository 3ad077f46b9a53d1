// The constraints on the order of a computation's instructions, and the memory that each defines and reads.
#pragma once

#include "compiler/memory/alias_analysis.h"

typedef struct {
    IntList predecessors, successors; // instruction indices, with an entry for each dependency
    IntList inputs;                   // indices of the distinct temporaries that it reads
    int64_t defined_bytes;            // of the temporaries that it creates
    int64_t unread_bytes;             // the part of defined_bytes that nothing reads
} DependencyNode;

// A buffer that the computation allocates and frees. Any other allocation has 0 bytes.
typedef struct {
    int64_t bytes;
    IntList readers; // distinct instruction indices
} Temporary;

typedef struct {
    int node_count, temporary_count;
    DependencyNode *nodes;  // by instruction index
    Temporary *temporaries; // by allocation index
} DependencyGraph;

// Every dependency points forwards in the computation's present order. Besides operands, they keep side
// effects in order, and keep the readers of a buffer before the instruction that overwrites it.
DependencyGraph build_dependency_graph(Context *ctx, const Computation *computation);
