// Ranks the points of a sweep.
#pragma once

#include "study/point_result.h"

// The objective that the Pareto front trades off against time.
typedef enum { OBJECTIVE_COST, OBJECTIVE_ENERGY, OBJECTIVE_AREA } ParetoObjective;
extern const char *const objective_names[];

typedef struct {
    bool is_pareto_optimal;
    bool is_tied_with_fastest; // within the prediction error
} PointRank;

// Returns an array parallel to `results`.
const PointRank *rank_points(Context *ctx, const PointResult *const *results, int count,
                             ParetoObjective objective);
