// Evaluates independent points on OpenMP threads. Results do not depend on the thread count.
#pragma once

#include "base/progress.h"
#include "study/point_result.h"

typedef struct {
    int thread_count; // 0 for one per core
    Progress progress;
} WorkerConfig;

typedef struct {
    void *user_data;
    // Runs in a per-point context, whose error and warnings are stored in the PointResult.
    Metrics (*evaluate)(Context *ctx, void *user_data, int point_index);
    // Optional. Called for each finished point, under a lock. Returns false to stop the evaluation.
    bool (*on_finished)(Context *ctx, void *user_data, int point_index, const PointResult *result);
    int64_t previous_count, total_count; // for the progress bar, when these points are part of a larger job
} PointEvaluator;

// Fills each of the `count` entries of `results` that is nullptr, allocating from `ctx`. Returns false if the
// user canceled or `on_finished` returned false.
bool evaluate_points(Context *ctx, WorkerConfig workers, PointEvaluator evaluator,
                     const PointResult **results, int count);
