// Dots and convolutions as GEMMs, and their cycle counts on a core's MXUs.
#pragma once

#include "hlo/ir.h"
#include "machine/chip.h"
#include "systolic/mapping.h"

constexpr int RAGGED_TILE_ROWS = 512;
constexpr int RAGGED_TILE_WIDTH = 1024; // of the tiles in XLA's kernel for a ragged dot

// The operand that must be stationary in the PEs. It is 64 bits wide so that GemmShape has no padding.
typedef enum : int64_t { STATIONARY_EITHER, STATIONARY_LHS, STATIONARY_RHS } StationaryOperand;

// The minor-most dimension of the RHS.
typedef enum : int64_t { WEIGHTS_N_MINOR, WEIGHTS_K_MINOR } WeightLayout;

// `batch` GEMMs of an m x k input and k x n weights. Sizes are at least 1.
typedef struct {
    int64_t batch, m, n, k;
    int64_t pass_count; // bf16 passes that emulate the operands' type
    int64_t speedup;    // over bf16, for a natively supported narrow type
    StationaryOperand stationary;
    WeightLayout rhs_layout;
} GemmShape;

// `matmul` is a dot, ragged-dot, scaled-dot or convolution with nonzero FLOPs.
GemmShape get_gemm_shape(const Chip *chip, const Instruction *matmul);

// Returns true if the VPU must scale or densify operand `operand_index` (0 or 1) before the MXU reads it.
bool needs_decoding(const Instruction *matmul, int operand_index);

// Sets gemm->pass_count and gemm->speedup. `precision_passes` is the instruction attribute of that name.
void set_gemm_types(const Chip *chip, GemmShape *gemm, ElementType lhs, ElementType rhs,
                    int precision_passes);

// Returns true if the MXU does not support `type`, so the VPU must convert it.
bool needs_conversion(const Chip *chip, ElementType type);

// The work of a core's busiest MXU: `row_count` input rows stream through each of `fold_count` weight tiles.
typedef struct {
    SystolicShape array;
    int64_t row_count, fold_count;
    bool is_swapped; // the LHS is stationary
} MxuSchedule;

// Returns the fastest partition of `gemm` across one core's MXUs.
MxuSchedule schedule_mxus(const Chip *chip, const GemmShape *gemm);

// Returns a GEMM size that takes as many cycles on one systolic array as `schedule`.
GemmSize get_schedule_gemm_size(const MxuSchedule *schedule);

// Returns the systolic array's cycles for `schedule`, plus the overhead of popping results.
double estimate_mxu_cycles(const Chip *chip, const MxuSchedule *schedule);

// A matmul that is issued back to back with others, as in a kernel.
typedef struct {
    double cycles; // excluding fill and drain, which overlap adjacent matmuls
    MxuSchedule schedule;
} PipelinedMatmul;

PipelinedMatmul estimate_pipelined_schedule(MxuSchedule schedule);

// Schedules `gemm` with a stationary RHS and full-size weight tiles.
PipelinedMatmul estimate_pipelined_matmul(const Chip *chip, const GemmShape *gemm);

static inline double get_device_peak_flops(const Chip *chip) {
    return compute_chip_peak_flops(chip) / chip->devices;
}
