// Computes the blocks that each step of a tiled matmul transfers, and their transfer times.
#include "chip/tiles/order.h"

#include <math.h>

#include "base/arithmetic.h"

TileCoordinates get_tile_coordinates(const TileOrder *order, int64_t tile) {
    int64_t output_index = tile / order->k_tile_count, outer_index = output_index / order->inner_tile_count;
    TileCoordinates coordinates = {.batch = outer_index / order->outer_tile_count,
                                   .outer = outer_index % order->outer_tile_count,
                                   .inner = output_index % order->inner_tile_count,
                                   .k = tile % order->k_tile_count};
    coordinates.is_transferred[order->stationary_role] = order->k_tile_count > 1 || coordinates.inner == 0;
    coordinates.is_transferred[order->streamed_role] =
        order->k_tile_count > 1 || order->inner_tile_count > 1 || coordinates.outer == 0;
    coordinates.is_transferred[ROLE_EPILOGUE] = coordinates.k == order->k_tile_count - 1;
    return coordinates;
}

static void add_tile(const TileOrder *order, int64_t tile, TileWork *work) {
    TileCoordinates coordinates = get_tile_coordinates(order, tile);
    if (coordinates.is_transferred[order->stationary_role])
        work->in_s += order->stationary_block_s;
    if (coordinates.is_transferred[order->streamed_role])
        work->in_s += order->streamed_block_s;
    if (coordinates.is_transferred[ROLE_EPILOGUE]) {
        work->in_s += order->epilogue_in_s;
        work->out_s += order->out_s;
    }
}

TileWork get_tile_step_work(const void *op, int64_t step) {
    const TileOrder *order = op;
    TileWork work = {.compute_s = order->compute_s};
    for (int64_t tile = step * order->core_count;
         tile < min_int((step + 1) * order->core_count, order->tile_count); tile++)
        add_tile(order, tile, &work);
    work.in_s = step ? work.in_s * order->later_read_fraction : work.in_s + order->prefetch_s;
    return work;
}

static TileOrder make_base_order(const TileSearch *search, const Tiling *tiling) {
    const GemmShape *gemm = &search->usage->gemm, *tile = &tiling->tile;
    int64_t tile_counts[] = {[ROLE_LHS] = ceil_div(gemm->m, tile->m),
                             [ROLE_RHS] = ceil_div(gemm->n, tile->n)};
    int64_t batch_count = ceil_div(gemm->batch, tile->batch), k_tile_count = ceil_div(gemm->k, tile->k);
    OperandRole stationary_role = tiling->read_counts[ROLE_LHS] == 1 ? ROLE_LHS : ROLE_RHS;
    OperandRole streamed_role = stationary_role == ROLE_LHS ? ROLE_RHS : ROLE_LHS;
    double output_tile_count =
        (double)batch_count * (double)tile_counts[ROLE_LHS] * (double)tile_counts[ROLE_RHS];
    double epilogue_s = search->roles[ROLE_EPILOGUE].memory_s;
    double out_s = epilogue_s * get_write_fraction(&search->usage->roles[ROLE_EPILOGUE].traffic);
    return (TileOrder){
        .tile_count = (int64_t)fmin(output_tile_count * (double)k_tile_count, 0x1p62),
        .core_count = get_cores_per_device(search->chip),
        .k_tile_count = k_tile_count,
        .inner_tile_count = tile_counts[streamed_role],
        .outer_tile_count = tile_counts[stationary_role],
        .streamed_role = streamed_role,
        .stationary_role = stationary_role,
        .streamed_block_s = search->roles[streamed_role].memory_s /
                            ((double)batch_count * (double)k_tile_count * (double)tile_counts[streamed_role]),
        .stationary_block_s =
            search->roles[stationary_role].memory_s /
            ((double)batch_count * (double)k_tile_count * (double)tile_counts[stationary_role]),
        .epilogue_in_s = (epilogue_s - out_s) / output_tile_count,
        .out_s = (out_s + tiling->turnaround_s) / output_tile_count,
        .compute_s = tiling->compute_s / tiling->step_count,
        .later_read_fraction = 1,
    };
}

TileOrder order_tiles(const TileSearch *search, const Tiling *tiling) {
    TileOrder order = make_base_order(search, tiling);
    double first_s = get_tile_step_work(&order, 0).in_s,
           last_s = get_tile_step_work(&order, (int64_t)tiling->step_count - 1).out_s;
    double later_s = order.epilogue_in_s * (double)order.tile_count / (double)order.k_tile_count - first_s;
    for (int role = ROLE_LHS; role <= ROLE_RHS; role++)
        later_s += tiling->read_counts[role] * search->roles[role].memory_s;
    // The compiler's first window is at least vmem.matmul_window, however small the tile.
    if (later_s > 0) {
        order.prefetch_s = fmin(fmax(tiling->fill_drain_s - first_s - last_s, 0), later_s);
        order.later_read_fraction = 1 - order.prefetch_s / later_s;
    }
    return order;
}

double simulate_tiling(ChipModel *model, const TileSearch *search, const Tiling *tiling) {
    TileOrder order = order_tiles(search, tiling);
    return simulate_tile_pipeline(model->ctx, model->chip, tiling->step_count, get_tile_step_work, &order,
                                  nullptr);
}
