// The mapping of a convolution to a matrix product, which depends on the layout of its input.
#pragma once

#include "chip/mxu.h"

typedef struct {
    GemmShape gemm;             // without `pass_count` and `speedup`
    double lane_rotation_count; // cross-lane ops that pack the window's taps into K
} ConvolutionMapping;

// Whether each output reads several taps of a window that moves over the input. It is false for a matmul that
// XLA wrote as a convolution, and for a kernel's gradient, whose window is larger than its output.
bool has_sliding_window(const Instruction *convolution);

// `lane_dimension` is the minor-most dimension of the input.
ConvolutionMapping map_convolution(const Chip *chip, const Instruction *convolution, int lane_dimension);

// Returns the field of `gemm` (batch, m or n) that spatial dimension `index` of `convolution` multiplies.
int64_t *select_gemm_dimension(const Instruction *convolution, int index, GemmShape *gemm);
