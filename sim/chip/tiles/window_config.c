// Reads tile sizes from window_config in a fusion's backend_config. Its estimated_cycles is never read.
#include "chip/tiles/tiling.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/units.h"
#include "chip/convolution.h"
#include "chip/layout.h"

// Bounds run from the most major dimension to the most minor, and count the last two in tiles.
static bool read_extents(const json_t *bounds, const Shape *shape, int64_t extent[MAX_RANK]) {
    if (json_array_size(bounds) != (size_t)shape->rank)
        return false;
    for (int i = 0; i < shape->rank; i++) {
        const char *string = json_string_value(json_array_get(bounds, (size_t)(shape->rank - 1 - i)));
        const int64_t tile[] = {LANES, max_int(SUBLANES, shape->tile_rows)};
        int64_t bound, unit = i < COUNT_OF(tile) ? tile[i] : 1;
        if (!string || !parse_integer(string, &bound) || bound < 1)
            return false;
        int dimension = get_minor_dimension(shape, i);
        extent[dimension] = min_int(shape->dims[dimension], saturating_multiply(bound, unit));
    }
    return true;
}

static GemmShape make_tile_from_extents(const Instruction *convolution, const GemmShape *gemm,
                                        const int64_t *output, const int64_t *kernel) {
    const ConvolutionDimensions *dimension_numbers = convolution->attributes->convolution;
    const int64_t *kernel_dims = get_operand(convolution, 1)->shape->dims;
    GemmShape tile = *gemm;
    tile.batch = 1;
    tile.m = output[dimension_numbers->output_batch];
    tile.n = output[dimension_numbers->output_feature];
    double k_fraction = (double)kernel[dimension_numbers->kernel_input] /
                        (double)kernel_dims[dimension_numbers->kernel_input];
    for (int i = 0; i < dimension_numbers->output_spatial.count; i++) {
        int64_t *size = select_gemm_dimension(convolution, i, &tile),
                tap_dimension = dimension_numbers->kernel_spatial.items[i];
        *size *= output[dimension_numbers->output_spatial.items[i]];
        if (size == &tile.m)
            k_fraction *= (double)kernel[tap_dimension] / (double)kernel_dims[tap_dimension];
    }
    tile.k = (int64_t)ceil((double)gemm->k * k_fraction);
    return tile;
}

static int64_t balance_tile_size(int64_t size, int64_t max_size) {
    return min_int(size, round_up(ceil_div(size, ceil_div(size, max_size)), LANES));
}

GemmShape read_recorded_tile(const Instruction *fusion, const Instruction *convolution,
                             const GemmShape *gemm) {
    if (convolution->opcode == OP_RAGGED_DOT && !get_frontend_attribute(convolution, RAGGED_TILING) &&
        gemm->m >= RAGGED_TILE_ROWS / 2)
        return (GemmShape){1,
                           balance_tile_size(gemm->m, RAGGED_TILE_ROWS),
                           balance_tile_size(gemm->n, RAGGED_TILE_WIDTH),
                           balance_tile_size(gemm->k, RAGGED_TILE_WIDTH),
                           gemm->pass_count,
                           gemm->speedup,
                           STATIONARY_EITHER,
                           gemm->rhs_layout};
    const char *backend_config = fusion->attributes->backend_config;
    const ConvolutionDimensions *dimension_numbers = convolution->attributes->convolution;
    if (!backend_config || !strstr(backend_config, "window_config") ||
        convolution->opcode != OP_CONVOLUTION || dimension_numbers->feature_groups > 1 ||
        dimension_numbers->batch_groups > 1)
        return (GemmShape){0};
    json_t *config = json_loads(backend_config, 0, nullptr);
    const json_t *window = json_object_get(config, "window_config");
    int64_t output[MAX_RANK] = {0}, kernel[MAX_RANK] = {0};
    bool is_complete =
        read_extents(json_object_get(window, "output_window_bounds"), convolution->shape, output) &&
        read_extents(json_object_get(window, "kernel_window_bounds"), get_operand(convolution, 1)->shape,
                     kernel);
    json_decref(config);
    return is_complete ? make_tile_from_extents(convolution, gemm, output, kernel) : (GemmShape){0};
}
