// For --step and the tile trace: an op's tiles, run through the pipeline stepper as events.
#pragma once

#include "chip/model.h"
#include "chip/mxu.h"

constexpr int TILE_BUFFER_COUNT = 2;

typedef enum { DMA_IN, COMPUTE, DMA_OUT } TileStage;

// The uncontended time of one step on each unit.
typedef struct {
    double in_s, compute_s, out_s;
} TileWork;

typedef TileWork TileWorkCallback(const void *op, int64_t step);

// Called when each stage of each step ends.
typedef struct {
    void (*on_stage_end)(void *user_data, TileStage stage, int64_t step, double start_s, double end_s);
    void *user_data;
} TileObserver;

// Returns the time from the first byte in to the last byte out. `observer` may be nullptr.
double simulate_tile_pipeline(Context *ctx, const Chip *chip, double step_count, TileWorkCallback *get_work,
                              const void *op, const TileObserver *observer);

// The cycle-level counterpart of estimate_mxu_cycles(). Results are cached by schedule.
double simulate_mxu_cycles(ChipModel *model, const MxuSchedule *schedule);
