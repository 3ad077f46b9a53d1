// Workload-level metrics of a simulation: throughput, total time and cost.
#pragma once

#include "study/point_result.h"
#include "study/workload.h"

typedef struct {
    ThroughputMetrics throughput;
    double total_time_low_s, total_time_high_s; // 0 without a token budget
    Goodput goodput; // this and the elapsed time are 0 except for training with a token budget
    double elapsed_time_low_s, elapsed_time_high_s;
} WorkloadMetrics;

// All 0 for a program from a file.
WorkloadMetrics compute_workload_metrics(Context *ctx, const Simulation *simulation);

Metrics compute_metrics(Context *ctx, const Simulation *simulation);

// Returns tokens or samples per second for a model, and steps per second for a program file.
double compute_throughput(const Simulation *simulation);
