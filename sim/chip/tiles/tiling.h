// Matmul tiling.
#pragma once

#include "chip/cost_analysis/usage.h"
#include "chip/mxu.h"

// The cost of reading or writing one role's arrays once.
typedef struct {
    double bytes; // that pass through tile buffers
    double memory_s, vector_s;
} RoleCost;

typedef struct {
    const Chip *chip;
    const OpResourceUsage *usage;
    RoleCost roles[OPERAND_ROLE_COUNT];
    double budget_bytes; // scoped VMEM for tiles
} TileSearch;

typedef struct {
    GemmShape tile;
    MxuSchedule schedule;
    double read_counts[OPERAND_ROLE_COUNT];
    double step_count; // of each core
    double mxu_s, vector_s, turnaround_s, time_s;
    double compute_s, fill_drain_s; // as estimate_pipeline_time() takes them
} Tiling;

// The tiling behind a matmul's OpCost. Ops with equal resource usage share one instance.
struct TiledMatmul {
    TileSearch search;
    Tiling tiling;
};

// In order.c. Returns the seconds for `tiling`, simulated tile by tile in the order that read_counts implies.
double simulate_tiling(ChipModel *model, const TileSearch *search, const Tiling *tiling);

// Returns the tile that XLA chose for `gemm`, the shape of `convolution`. Its batch is 0 if `fusion` records
// no valid tile. A ragged dot without an explicit tiling gets the tile of XLA's kernel.
GemmShape read_recorded_tile(const Instruction *fusion, const Instruction *convolution,
                             const GemmShape *gemm);
