// Asynchronous copies of a fusion's operands into on-chip memory.
#pragma once

#include "compiler/rewriter.h"

typedef struct {
    Instruction *fusion;
    int operand_index;  // in `fusion`
    Instruction *slice; // the fused dynamic-slice that alone reads the operand; nullptr if all of it is read
    double bytes;       // 0 if the operand cannot be prefetched
    int earliest;       // the lowest schedule index at which the copy can start
} Prefetch;

Prefetch plan_prefetch(Instruction *fusion, int operand_index);

// Makes the fusion read the whole operand from `memory_space`. Returns the start of the transfer, which is
// not yet listed.
Instruction *apply_prefetch(ModuleRewriter *rewriter, const Prefetch *prefetch, int memory_space);

// Sliced copies, which move a part of a fusion's operand into on-chip memory.

constexpr int64_t PREFETCH_GRANULE_BYTES = 128;

// A low-priority asynchronous copy of `byte_count` bytes of the operand into `memory_space`. Returns its
// done, whose operand is its start. Neither is listed yet, and the fusion is not changed.
Instruction *add_partial_prefetch(ModuleRewriter *rewriter, const Prefetch *prefetch, int64_t byte_count,
                                  int memory_space);
