// The SIMD stepper: the same cycle count and bit-identical results as array.c, hundreds of times faster.
//
// Values only move right and down, so the array need not advance in lockstep. A microtile is simulated for
// hundreds of cycles in vector registers, and its outputs are replayed into the next microtile. Cycles in
// which a microtile has only bubbles or padding change no sum and are skipped; simulate_control_path() counts
// all cycles.
#pragma once

#include "systolic/array.h"
#include "systolic/microtile.h"

// operands.product must be zero-initialized. A `max_thread_count` of 0 means one thread per core.
CycleBreakdown run_simd_stepper(Context *ctx, const SystolicMapping *mapping, GemmOperands operands,
                                const MicrotileKernels *kernels, int max_thread_count);

// The cycle-level counterpart of compute_systolic_cycles(): simulates a GEMM of all-ones matrices, checks the
// product, and returns the cycle count.
double simulate_systolic_cycles(Context *ctx, const SystolicShape *shape, GemmSize size,
                                int max_thread_count);
