// The summary metrics of one simulation.
#pragma once

#include "engine/simulate.h"

void add_generation_warning(Context *ctx, const Chip *chip); // if `chip` is provisional or not validated

// The main metrics, for callers that process many results.
typedef struct {
    double chip_count; // used by the program; fractional if it uses only some of a chip's devices
    double flops_utilization, flops_per_s_per_chip;
    double cost_per_step_usd, energy_per_step_j;
    bool fits;
    bool is_lower_bound; // time, cost and energy are lower bounds, and rates are upper bounds
} SummaryMetrics;

SummaryMetrics compute_summary_metrics(const SimulationResult *result);

// False if a kernel of the program exceeds its VMEM limit.
bool can_compile_kernels(const SimulationResult *result);
