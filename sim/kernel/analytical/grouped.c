// Megablox's grouped matmuls. gmm multiplies each group of the rows of [m, k] by its own [k, n]; tgmm
// contracts each group of the rows of [m, k] and [m, n] into its own [k, n].
#include <math.h>

#include "kernel/analytical/call.h"
#include "kernel/analytical/grid.h"

// MaxText's defaults, for a kernel that declares no tile sizes.
constexpr int DEFAULT_TILE_M = 512;
constexpr int DEFAULT_TILE_KN = 1024;

typedef struct {
    bool is_tgmm;
    const Shape *mk_array, *mn_array, *matrices; // `matrices` is [groups, k, n]; each may be the result
    double group_count, m, k, n;
    double tile_m, tile_k, tile_n;
} GroupedMatmul;

// Returns the largest operand of rank `rank` after the first, or nullptr. Quantized operands are followed by
// their scales, which are smaller.
static const Shape *find_second_operand(const Instruction *call, int rank) {
    const Shape *largest = nullptr;
    for (int i = 1; i <= 3; i++) {
        const Shape *shape = find_data_operand(call, i, 2);
        if (!shape || shape->rank != rank)
            continue;
        if (!largest || count_shape_elements(shape) > count_shape_elements(largest))
            largest = shape;
    }
    return largest;
}

static bool read_shapes(const Instruction *call, GroupedMatmul *gmm) {
    const Shape *result = get_first_result(call);
    gmm->is_tgmm = result->rank == 3;
    gmm->mk_array = find_data_operand(call, 0, 2);
    if (!gmm->mk_array || gmm->mk_array->rank != 2 || result->rank < 2 || result->rank > 3 ||
        !count_shape_elements(result))
        return false;
    const Shape *second = find_second_operand(call, gmm->is_tgmm ? 2 : 3);
    if (!second)
        return false;
    gmm->mn_array = gmm->is_tgmm ? second : result;
    gmm->matrices = gmm->is_tgmm ? result : second;
    gmm->group_count = get_size_from_last(gmm->matrices, 2);
    gmm->m = get_size_from_last(gmm->mn_array, 1);
    gmm->n = get_size_from_last(gmm->mn_array, 0);
    gmm->k = (double)count_shape_elements(gmm->mk_array) / gmm->m;
    return gmm->group_count * gmm->k * gmm->n == (double)count_shape_elements(gmm->matrices);
}

// Returns the number of row tiles, or 0 if the metadata operands are absent. Megablox takes the group
// offsets, then the group id and tile id of each tile visit. Those arrays have one entry per row tile and one
// per group boundary.
static double count_row_tiles(const Instruction *call, const GroupedMatmul *gmm) {
    for (int i = 2; i < call->operands.count; i++) {
        const Shape *offsets = get_operand(call, i - 2)->shape;
        const Shape *group_ids = get_operand(call, i - 1)->shape;
        const Shape *tile_ids = get_operand(call, i)->shape;
        if (tile_ids->type != TYPE_S32 || tile_ids->rank != 1 || !is_same_shape(tile_ids, group_ids))
            continue;
        if ((double)count_shape_elements(offsets) > gmm->group_count &&
            get_size_from_last(tile_ids, 0) >= gmm->group_count)
            return get_size_from_last(tile_ids, 0) - gmm->group_count + 1;
    }
    return 0;
}

// With sharded experts, the group offsets list the groups of all devices: a multiple of this kernel's,
// plus 1.
static bool has_sharded_groups(const Instruction *call, const GroupedMatmul *gmm) {
    for (int i = 0; i < call->operands.count; i++) {
        const Shape *shape = get_operand(call, i)->shape;
        if (shape->type == TYPE_S32 && shape->rank == 1 && shape->dims[0] > 1)
            return (double)shape->dims[0] > gmm->group_count + 1 &&
                   fmod((double)shape->dims[0] - 1, gmm->group_count) == 0;
    }
    return false;
}

// `group_count` is the number of matrices transferred, and `visit_count` the number of row tiles computed.
static OpCost estimate_grouped_cost(Context *ctx, const Chip *chip, const Instruction *call,
                                    const GroupedMatmul *gmm, double group_count, double visit_count) {
    double tiles_k = ceil(gmm->k / gmm->tile_k), tiles_n = ceil(gmm->n / gmm->tile_n);
    // Tokamax's kernel declares its buffer count, and runs a manual pipeline on one core of a megacore.
    bool has_manual_pipeline = get_kernel_parameter(call, "input_buffer_count", 0) > 0;
    KernelGrid grid = make_kernel_grid(chip, has_manual_pipeline ? 1 : tiles_n);

    double mk_tile_bytes = count_shape_hbm_bytes(gmm->mk_array) * gmm->tile_m / gmm->m / tiles_k;
    double mn_tile_bytes = count_shape_hbm_bytes(gmm->mn_array) * gmm->tile_m / gmm->m / tiles_n;
    double matrix_bytes = count_shape_hbm_bytes(gmm->matrices) / gmm->group_count / tiles_k / tiles_n;
    // A group's matrix stays in VMEM for all its rows, unless the grid's inner axis runs along k.
    bool is_matrix_stationary = gmm->is_tgmm || tiles_k == 1;
    double out_rows = gmm->is_tgmm ? gmm->tile_k : gmm->tile_m;
    double depth = gmm->is_tgmm ? gmm->tile_m : gmm->tile_k;
    const Shape *weights = gmm->is_tgmm ? gmm->mn_array : gmm->matrices;
    bool weights_are_wider = element_types[weights->type].bits > element_types[gmm->mk_array->type].bits;
    ElementType type = weights_are_wider ? weights->type : gmm->mk_array->type;

    // Add each group's later visits, then its first visit, which also transfers a stationary matrix.
    GridSteps steps = {
        .count = (visit_count - group_count) * tiles_k * tiles_n,
        .mxu_cycles = estimate_block_matmul_cycles(chip, type, out_rows, depth, gmm->tile_n),
        .vector_ops = out_rows * gmm->tile_n / REGISTER_VALUES * chip->kernel_accumulate_ops,
        .bytes =
            mk_tile_bytes + (is_matrix_stationary ? mn_tile_bytes : mn_tile_bytes / tiles_k + matrix_bytes),
    };
    add_grid_steps(&grid, steps);
    steps.count = group_count * tiles_k * tiles_n;
    if (is_matrix_stationary)
        steps.bytes += matrix_bytes;
    add_grid_steps(&grid, steps);

    OpCost cost = finalize_grid_cost(&grid, 2 * gmm->m * gmm->k * gmm->n);
    cost.note = format_string(ctx, "%.0f groups in tiles of %.0f x %.0f x %.0f%s", gmm->group_count,
                              gmm->tile_m, gmm->tile_k, gmm->tile_n, describe_idle_core(&grid));
    return cost;
}

bool estimate_grouped_matmul_kernel_cost(Context *ctx, const Chip *chip, const Instruction *call,
                                         OpCost *cost) {
    GroupedMatmul gmm = {0};
    if (!read_shapes(call, &gmm))
        return false;
    double tiles = count_row_tiles(call, &gmm);
    if (tiles == 0 && !match_kernel_name(call, "gmm"))
        return false;
    double inferred_tile_m = tiles > 0 ? ceil(gmm.m / tiles) : DEFAULT_TILE_M;
    gmm.tile_m = fmin(get_kernel_parameter(call, "tile_m", inferred_tile_m), gmm.m);
    gmm.tile_k = get_kernel_parameter(call, "tile_k", fmin(DEFAULT_TILE_KN, gmm.k));
    gmm.tile_n = get_kernel_parameter(call, "tile_n", fmin(DEFAULT_TILE_KN, gmm.n));
    add_warning(ctx, "the HLO does not contain the group sizes of grouped matmuls; every row and group is "
                     "assumed to be in use");
    // A row tile that spans a group boundary is computed once per group.
    double group_count = fmin(gmm.group_count, gmm.m), row_tiles = ceil(gmm.m / gmm.tile_m);
    *cost = estimate_grouped_cost(ctx, chip, call, &gmm, group_count, row_tiles + group_count - 1);
    // The minimum work has all rows in one group, which may be on another device. tgmm still writes every
    // matrix.
    double minimum_groups = gmm.is_tgmm ? group_count : 1;
    double minimum_visits = has_sharded_groups(call, &gmm) ? minimum_groups : fmax(row_tiles, minimum_groups);
    OpCost minimum = estimate_grouped_cost(ctx, chip, call, &gmm, minimum_groups, minimum_visits);
    widen_cost_bounds(&cost->bounds, ASSUMPTION_GROUP_SIZES, minimum.time_s / cost->time_s);
    return true;
}
