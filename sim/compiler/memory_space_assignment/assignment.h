// Memory space assignment: which arrays are in on-chip memory, and when. assignment.c allocates loop state,
// intermediates.c intermediate results, weights.c weights and tables.c gather tables. parameter_prefetch.c
// prefetches entry parameters, and prefetch.c fills the remaining capacity.
#pragma once

#include "compiler/memory/alias_analysis.h"
#include "compiler/memory_space_assignment/async_copy.h"
#include "compiler/passes.h"

typedef struct {
    ModuleRewriter *rewriter;
    LatencyEstimator *estimator;
    Computation *computation;
    Buffers buffers;
    int space; // VMEM, or CMEM on a chip that has it
    double capacity;
    int max_live_range; // of a buffer, in instructions
    // By schedule index:
    double *occupied;
    InstructionList *starts; // of the copies that begin there
} MemorySpaceAssignment;

// Allocates `bytes` from schedule index `first` to `last`. Returns false if that exceeds the capacity.
bool allocate_interval(MemorySpaceAssignment *msa, int first, int last, double bytes);

// Whether the buffer is in HBM, and its producer could write it to on-chip memory instead.
bool is_movable(const Allocation *allocation);

// Keeps intermediate results on the chip, from their definition to their last use.
void allocate_intermediates(MemorySpaceAssignment *msa);

const Instruction *find_fused_matmul(const Instruction *fusion); // nullptr if it has none

// Chooses the parameter to prefetch at program start, and allocates its memory. `fusion` is nullptr if there
// is none.
Prefetch choose_cross_program_prefetch(MemorySpaceAssignment *msa);
void add_cross_program_prefetch(MemorySpaceAssignment *msa, const Prefetch *prefetch);

// Prefetches once each entry parameter that several loop fusions read in full.
void prefetch_shared_parameters(MemorySpaceAssignment *msa);

// For each copy of a table, the gathers that read it, in schedule order.
typedef LIST(InstructionList) TableCopies;

// Reserves VMEM for the tables of gathers where that is quicker. With a `trip_count` above 1, a
// loop-invariant table stays there for all iterations; any other needs one of the returned copies.
TableCopies place_gather_tables(MemorySpaceAssignment *msa, int64_t trip_count);
void add_table_copies(MemorySpaceAssignment *msa, TableCopies copies);

// Fetches operands while earlier ops leave HBM idle, and puts the start of every copy into the schedule.
// `loop` is nullptr unless the computation is its body.
void add_prefetches(MemorySpaceAssignment *msa, const Instruction *loop);

// Marks the state elements of `loop` that are weights which allocate_resident_weights() put in VMEM.
void mark_resident_weights(MemorySpaceAssignment *msa, const Instruction *loop);
