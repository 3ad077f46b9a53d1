// The compiler's passes, in the order that compile.c runs them.
#pragma once

#include "base/map.h"
#include "compiler/latency_estimator.h"
#include "compiler/memory/memory.h"
#include "compiler/rewriter.h"
#include "hlo/ir.h"

// Builds rewriter->module from `source`, with call inlining, algebraic simplification, CSE and dead code
// elimination. Returns the sequential computations (the entry, loop bodies, branches), callees first.
ComputationList inline_and_simplify(ModuleRewriter *rewriter, const Module *source);

// Algebraic simplifier. Rewrites `instruction` in place, and returns an equivalent earlier value or nullptr.
Instruction *simplify_algebraically(ModuleRewriter *rewriter, Instruction *instruction);

// Puts the arrays that the program offloads in host memory, and turns its annotations into transfers.
void offload_to_host(ModuleRewriter *rewriter, ComputationList computations);

// For a module that was compiled for a CPU: runs matmuls and collectives on their bf16 operands again.
void remove_bf16_widening(ModuleRewriter *rewriter, Computation *computation);

// Rewrites collectives, degenerate dots and zero-initialized loop state, as XLA does.
void run_peephole_rewrites(ModuleRewriter *rewriter, Computation *computation);
void strength_reduce_dot(ModuleRewriter *rewriter, Instruction *dot); // called by run_peephole_rewrites()
void rewrite_divide(ModuleRewriter *rewriter,
                    Instruction *divide); // likewise: division by a constant to a multiply
void combine_all_reduces(ModuleRewriter *rewriter, Computation *computation);

// Hoists loop-invariant instructions out of each loop of `computation`.
void hoist_invariants(ModuleRewriter *rewriter, Computation *computation);

// Splits each all-gather/matmul and matmul/reduce-scatter pair into `chunk_count` chunks.
void decompose_collective_matmuls(ModuleRewriter *rewriter, Computation *computation, int chunk_count);

// Chooses each array's minor-to-major order, and inserts the resulting copies and bitcasts.
void assign_layouts(ModuleRewriter *rewriter, const Chip *chip, ComputationList computations);

void insert_copies(ModuleRewriter *rewriter, Computation *computation);
void fuse_instructions(ModuleRewriter *rewriter, const Chip *chip, Computation *computation);

// Moves transfers that one iteration cannot hide into the iteration before or after.
void run_collective_pipeliner(ModuleRewriter *rewriter, LatencyEstimator *estimator,
                              Computation *computation);

// Splits transfers into a start and a done where other work can overlap them. A stream starts no further
// transfer while those in flight hold more than `spare_bytes` of HBM.
void schedule_latency_hiding(ModuleRewriter *rewriter, LatencyEstimator *estimator, Computation *computation,
                             double spare_bytes);

// Assigns short-lived buffers to VMEM, and prefetches operands while HBM is idle. `loop` is nullptr unless
// `computation` is its body. `pinned_bytes` of VMEM are already allocated.
void assign_memory_spaces(ModuleRewriter *rewriter, LatencyEstimator *estimator, Computation *computation,
                          const Instruction *loop, double pinned_bytes);

// Pins the weights that fit in VMEM across runs, and returns their bytes.
double allocate_resident_weights(ModuleRewriter *rewriter, const Chip *chip);

// Rematerializes arrays until the peak in `use` is at most `limit` bytes. Returns true on success.
bool rematerialize_module(ModuleRewriter *rewriter, LatencyEstimator *estimator, MemoryUse *use,
                          double limit);

// For a module that is already compiled: moves to HBM what does not fit this chip's on-chip memory.
const Module *retarget_module(Context *ctx, const Module *module, const Chip *chip);

// The memory scheduler: orders instructions so that few temporaries are live at once.
// Reorders `computation` if that lowers its peak, and records the peak in `peak_bytes_by_computation`, from
// which it reads those of the computations that it calls. Starts and dones that the input has keep their
// order.
void schedule_for_memory(Context *ctx, Computation *computation, Map *peak_bytes_by_computation);

// Whether the input already splits a transfer between devices into a start and a done.
bool is_manually_scheduled(const Computation *computation);
