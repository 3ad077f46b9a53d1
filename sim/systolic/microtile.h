// A microtile is a block of processing elements (PEs) whose state fits in the host's vector registers.
#pragma once

#include "systolic/matrix.h"

// The width of a microtile in vectors. Each vector lags its left neighbor by `lane_count` cycles, which is
// when the same operands reach it, so one load feeds all of them.
constexpr int MICROTILE_VECTOR_COUNT = 2;
constexpr int MAX_MICROTILE_ROWS = 8;
constexpr int MAX_MICROTILE_LANES = 16;

// Simulates a microtile for `cycle_count` cycles.
//   stationary  its stationary weights or sums, row-major
//   left        the operand that enters its first row at cycle 0. Later operands have lower addresses, so the
//               operands in a row of PEs are contiguous, and a right shift is a pointer decrement.
//   boundary    the words that cross its top edge, one row per cycle. The sums that leave at the bottom
//               overwrite them, as the input of the microtile below.
typedef void MicrotileStepper(Word *stationary, const Word *left, int64_t left_stride, Word *boundary,
                              int64_t cycle_count);

typedef struct {
    const char *name;
    int row_count, lane_count;
    MicrotileStepper *operand_stationary[2], *output_stationary[2]; // [0] is for floats and [1] for integers
    void (*add[2])(Word *totals, const Word *boundary, int64_t cycle_count);
} MicrotileKernels;

// Returns the kernels that the host supports, fastest at `index` 0; nullptr if `index` is out of range.
const MicrotileKernels *get_microtile_kernels(int index);
