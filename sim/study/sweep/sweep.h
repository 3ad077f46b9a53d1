// Evaluates a workload at every point of a parameter grid.
#pragma once

#include "study/points.h"
#include "study/sweep/grid.h"
#include "study/sweep/ranking.h"
#include "study/workload.h"

typedef struct {
    RunConfig config;
    const char *flags; // flags that reproduce the point; copied to its result
} SweepPoint;

typedef struct Sweep {
    const Workload *workload;
    // Called on any thread, with the point's own context. A failure affects only that point.
    SweepPoint (*configure_point)(Context *ctx, const struct Sweep *sweep, int point_index);
    const void *user_data; // for configure_point()
    WorkerConfig workers;
    SweepGrid grid;
    ParetoObjective objective;
    const PointResult **results; // indexed by point; nullptr until the point is evaluated
    // Optional. Called for each finished point, under a lock. Returns false to stop the sweep.
    bool (*on_point_finished)(Context *ctx, void *observer, int point_index, const PointResult *result);
    void *observer;
} Sweep;

// Evaluates the points that have no result. Returns false if canceled or stopped.
[[nodiscard]] bool run_sweep(Context *ctx, Sweep *sweep);

// Adds the warnings common to all successful points, and `point_warnings_notice` if any point has others.
void add_point_warnings(Context *ctx, const PointResult *const *results, int count);
extern const char point_warnings_notice[];
