// With a feature-minor layout, the kernel is stationary in the MXU and the input streams through it. With a
// batch-minor layout, the inputs of one output position are stationary and the kernel streams, which is
// faster for few features.
#include "chip/convolution.h"

#include <math.h>

#include "base/arithmetic.h"
#include "hlo/counts.h"

// For each tap and each register of output. XLA's v6e code for a 3x3 window over 16 features has 1,970
// rotations for 1,024 registers: a rotation moves two registers of bf16, and two outputs share it.
constexpr double ROTATIONS_PER_TAP = 0.25;

// XLA writes every matmul as a convolution. Padding or dilation then leaves each output position one tap of
// the window, which makes that dimension a part of N, or a batch.
int64_t *select_gemm_dimension(const Instruction *convolution, int index, GemmShape *gemm) {
    const ConvolutionDimensions *dimension_numbers = convolution->attributes->convolution;
    WindowDimension window = convolution->attributes->window.items[index];
    int64_t output_size = convolution->shape->dims[dimension_numbers->output_spatial.items[index]];
    int64_t input_size =
        get_operand(convolution, 0)->shape->dims[dimension_numbers->input_spatial.items[index]];
    if (window.size == output_size && input_size == 1)
        return &gemm->n;
    if (window.size == output_size && input_size == output_size && window.lhs_dilate == output_size)
        return &gemm->batch;
    return &gemm->m;
}

// Returns K for one output: the input features times the taps that are not on padding or dilation holes.
static double count_useful_terms(const Instruction *convolution) {
    return count_useful_matmul_flops(convolution) /
           (2 * fmax(1, (double)count_shape_elements(convolution->shape)));
}

static int64_t get_input_feature_count(const Instruction *convolution) {
    return get_operand(convolution, 1)->shape->dims[convolution->attributes->convolution->kernel_input];
}

bool has_sliding_window(const Instruction *convolution) {
    const ConvolutionDimensions *dimension_numbers = convolution->attributes->convolution;
    double tap_count = 1, position_count = 1;
    GemmShape gemm = {};
    for (int i = 0; i < dimension_numbers->output_spatial.count; i++) {
        if (select_gemm_dimension(convolution, i, &gemm) != &gemm.m)
            continue;
        tap_count *= (double)convolution->attributes->window.items[i].size;
        position_count *= (double)convolution->shape->dims[dimension_numbers->output_spatial.items[i]];
    }
    return tap_count > 1 && tap_count <= position_count &&
           count_useful_terms(convolution) > (double)get_input_feature_count(convolution);
}

static bool has_dilated_input(const Instruction *convolution) {
    for (int i = 0; i < convolution->attributes->window.count; i++)
        if (convolution->attributes->window.items[i].lhs_dilate > 1)
            return true;
    return false;
}

ConvolutionMapping map_convolution(const Chip *chip, const Instruction *convolution, int lane_dimension) {
    const ConvolutionDimensions *dimension_numbers = convolution->attributes->convolution;
    const Shape *output = convolution->shape;
    int64_t group_count = max_int(dimension_numbers->feature_groups, dimension_numbers->batch_groups);
    double term_count = count_useful_terms(convolution);
    GemmShape gemm = {.batch = group_count,
                      .m = output->dims[dimension_numbers->output_batch],
                      .n = max_int(1, output->dims[dimension_numbers->output_feature] / group_count),
                      .k = max_int(1, (int64_t)ceil(term_count))};
    if (group_count == 1 && has_sliding_window(convolution))
        gemm.stationary = lane_dimension == dimension_numbers->input_batch ? STATIONARY_LHS : STATIONARY_RHS;
    if (gemm.stationary == STATIONARY_LHS)
        gemm.m = round_up(gemm.m, chip->mxu_columns);
    for (int i = 0; i < dimension_numbers->output_spatial.count; i++) {
        int64_t *size = select_gemm_dimension(convolution, i, &gemm);
        *size = saturating_multiply(*size, output->dims[dimension_numbers->output_spatial.items[i]]);
    }
    if (gemm.stationary == STATIONARY_EITHER)
        return (ConvolutionMapping){.gemm = gemm};

    int64_t feature_count = get_input_feature_count(convolution);
    double tap_count = term_count / (double)feature_count;
    if (has_dilated_input(convolution)) { // adjacent outputs use different taps: one pass per tap
        gemm.m = (int64_t)fmin(ceil((double)gemm.m * tap_count), (double)MAX_ARRAY_BYTES);
        gemm.k = feature_count;
        return (ConvolutionMapping){.gemm = gemm};
    }
    bool packs_lanes = gemm.stationary == STATIONARY_RHS && feature_count < LANES;
    return (ConvolutionMapping){gemm,
                                packs_lanes ? ROTATIONS_PER_TAP * tap_count * (double)gemm.m / SUBLANES : 0};
}
