// The result of one point of a study.
#pragma once

#include "engine/engine.h"
#include "study/result/ratio_error.h"

// The unit is tokens for a transformer, and samples for other models.
typedef struct {
    bool counts_tokens;
    double per_s, per_s_per_chip, mfu, cost_per_million_usd;
    double total_tokens, total_time_s, total_cost_usd, total_energy_j; // 0 without --tokens
} ThroughputMetrics;

// Metrics of a served model. The median request latency and its range take the role of the step time.
typedef struct {
    double replica_count, price_per_hour_usd, requests_per_s, output_tokens_per_s, cost_per_million_usd;
    double ttft_median_s, ttft_p99_s, tpot_median_s, tpot_p99_s;
    double attainment;           // fraction of requests that meet the latency targets
    const char *limiting_factor; // static string: the constraint that determines `replica_count`
    bool is_overloaded;
} ServiceMetrics;

typedef struct {
    bool is_serving; // if set, only `service`, `fits`, `chip_count`, `sharding` and the ranking fields are
                     // valid
    ServiceMetrics service;
    bool is_simulated; // if false, only `sharding`, `fits` and a lower bound on `hbm_peak_bytes` are valid
    bool fits, exceeds_vmem, is_lower_bound;
    PredictionError error;
    const char *flags; // flags that reproduce a sweep point; otherwise nullptr
    double step_time_s, cost_per_step_usd, energy_per_step_j, hbm_peak_bytes, chip_count, flops_utilization,
        flops;
    double step_time_low_s, step_time_high_s; // the range; 0 in a table saved by release 1.0
    Breakdown breakdown;
    const char *sharding; // nullptr for a program file, which also has no `batch_size` or `throughput`
    double batch_size;
    ThroughputMetrics throughput;
    double goodput, elapsed_time_s;                    // 0 except for training with --tokens
    double watts_per_chip, flops_per_j, relative_area; // 0 in a table saved by release 1.0
    double pareto_time_s, pareto_cost_usd, pareto_energy_j, pareto_area_mm2;
} Metrics;

typedef struct {
    Metrics metrics;
    const char *error; // nullptr unless the point failed
    StringList warnings;
} PointResult;

// Returns a deep copy allocated from `ctx`.
PointResult *copy_point_result(Context *ctx, const PointResult *result);

// Only a result that fits, compiles, and is neither a lower bound nor overloaded can win a ranking or lie on
// a Pareto front.
bool is_rankable(const Metrics *metrics);

// Whether the ratio of their times for the same work is within its uncertainty of 1.
bool is_statistical_tie(const Metrics *other, const Metrics *best);

// Sets `error` from the range of a served load's latency.
void set_service_error(Metrics *metrics, const Chip *chip);
