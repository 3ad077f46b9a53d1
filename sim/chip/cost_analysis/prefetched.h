// Operands of which a prefetch has already copied a part into on-chip memory.
#pragma once

#include "chip/cost_analysis/usage.h"

// A frontend attribute of a fusion: the prefetched bytes of each operand, separated by commas.
constexpr char PREFETCHED_BYTES[] = "prefetched_bytes";

// Whether buffers that outlive an op are in CMEM instead of VMEM.
static inline bool uses_cmem(const Chip *chip) {
    return chip->cmem_size > get_resident_vmem_bytes(chip);
}

// A frontend attribute of an asynchronous copy that uses only the HBM bandwidth that other work leaves idle.
constexpr char LOW_PRIORITY[] = "low_priority";

// Moves the prefetched bytes from the HBM reads of `usage` to its on-chip traffic. `graph` is the graph of
// `op`.
void apply_prefetched_bytes(const Chip *chip, const OpGraph *graph, const Instruction *op,
                            OpResourceUsage *usage);
