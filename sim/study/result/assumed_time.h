// Step time for the minimum and maximum work that the tasks' assumptions allow.
#pragma once

#include "engine/simulate.h"

typedef struct {
    double minimum_s, maximum_s;
    const char *dominant_assumption; // nullptr if no assumption changes the step time
} AssumedTimeBounds;

AssumedTimeBounds compute_assumed_time_bounds(const SimulationResult *result);
