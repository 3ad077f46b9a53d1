// vLLM's quantized matmul: [m, k] times quantized weights [n, k] with per-channel or per-block scales. It
// also quantizes the activations if the MXU is faster for that type, and rescales each block's partial sums.
#include <math.h>
#include <stdlib.h>

#include "base/units.h"
#include "kernel/analytical/call.h"
#include "kernel/analytical/grid.h"

constexpr int DEFAULT_TILE_SIZE = 1024;

// Parses the next tile size from `name`, which ends in _M_N_K, and clamps it to `size`.
static double parse_tile_size(const char **name, double size) {
    if (**name == '_') {
        char *end;
        long tile = strtol(*name + 1, &end, 10);
        if (tile > 0) {
            *name = end;
            return fmin((double)tile, size);
        }
    }
    return fmin(DEFAULT_TILE_SIZE, size);
}

bool estimate_quantized_matmul_kernel_cost(Context *ctx, const Chip *chip, const Instruction *call,
                                           OpCost *cost) {
    const char *name = match_kernel_name(call, "quantized_matmul_kernel");
    const Shape *rows = find_data_operand(call, 0, 2), *weights = find_data_operand(call, 1, 2);
    const Shape *scales = find_data_operand(call, 2, 1);
    if (!name || !weights || rows->rank != 2 || weights->rank != 2 || weights->dims[1] != rows->dims[1])
        return false;
    double m = get_size_from_last(rows, 1), k = get_size_from_last(rows, 0),
           n = get_size_from_last(weights, 1);
    double tile_m = parse_tile_size(&name, m);
    double tile_n = parse_tile_size(&name, n);
    double tile_k = parse_tile_size(&name, k);
    double tiles_m = ceil(m / tile_m), tiles_n = ceil(n / tile_n), tiles_k = ceil(k / tile_k);
    double count = tiles_m * tiles_n * tiles_k;

    // The grid runs over m, n and k, with k innermost. A block is reread whenever its index changes.
    double row_read_count = tiles_k > 1 ? tiles_n : 1;
    double weight_read_count = tiles_k * tiles_n > 1 ? tiles_m : 1;
    double bytes = count_shape_hbm_bytes(rows) * row_read_count +
                   count_shape_hbm_bytes(weights) * weight_read_count + count_shape_hbm_bytes(call->shape);

    // The result is scaled and accumulated once per block of k.
    double scales_per_column = scales ? (double)count_shape_elements(scales) / n : 1;
    double k_block_count = fmax(scales_per_column, tiles_k);
    double vector_ops = m * n / REGISTER_VALUES * k_block_count * chip->kernel_accumulate_ops;

    ElementType type = element_types[weights->type].kind == NUMBER_INTEGER ? TYPE_S8 : TYPE_F8E4M3FN;
    GridSteps steps = {.count = count,
                       .mxu_cycles = estimate_block_matmul_cycles(chip, type, tile_m, tile_k, tile_n),
                       .vector_ops = vector_ops / count,
                       .bytes = bytes / count};
    KernelGrid grid = make_kernel_grid(chip, tiles_m);
    add_grid_steps(&grid, steps);
    *cost = finalize_grid_cost(&grid, 2 * m * k * n);
    cost->note =
        format_string(ctx, "quantised matmul in tiles of %.0f x %.0f x %.0f", tile_m, tile_k, tile_n);
    return true;
}
