// The iteration order of a matmul's tiles. K is innermost, and a block is fetched only when its index
// changes. With megacore, a step is one tile on each core.
#pragma once

#include "chip/tiles/stepped.h"
#include "chip/tiles/tiling.h"

typedef struct {
    int64_t tile_count, core_count;
    int64_t k_tile_count, inner_tile_count, outer_tile_count; // innermost loop first
    OperandRole streamed_role, stationary_role;  // the operand that changes in the inner loop; the other
    double streamed_block_s, stationary_block_s; // transfer time of one block
    double epilogue_in_s, out_s;                 // read and write times per output tile
    double compute_s;
    double prefetch_s, later_read_fraction; // reads moved to step 0; fraction left in later steps
} TileOrder;

TileOrder order_tiles(const TileSearch *search, const Tiling *tiling);

typedef struct {
    int64_t batch, outer, inner, k;
    bool is_transferred[OPERAND_ROLE_COUNT]; // an input block is fetched; ROLE_EPILOGUE: an output block
                                             // completes
} TileCoordinates;

TileCoordinates get_tile_coordinates(const TileOrder *order, int64_t tile);

// A TileWorkCallback whose `op` is a TileOrder.
TileWork get_tile_step_work(const void *op, int64_t step);
