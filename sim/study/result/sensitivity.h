// Sensitivity analysis: the step time with each resource doubled.
#pragma once

#include "engine/simulate.h"

typedef struct {
    const char *resource;
    double step_time_s, speedup; // with `resource` doubled
} Sensitivity;
typedef LIST(Sensitivity) Sensitivities;

// Sorted by speedup, the largest first.
Sensitivities analyze_sensitivity(Context *ctx, const SimulationResult *result);
