// A deployment under a load, with a prediction interval for each metric.
#pragma once

#include "serving/serve.h"

typedef struct {
    const char *name;
    LoadGenerator generator;
    Deployment deployment;
    const ServingMetrics *metrics;
    const ServingMetrics *optimistic, *pessimistic; // with step times at each end of their interval
    const char *work_kind;                          // the row of configs/ranges.csv for that interval
    double saturated_rate; // requests per second while the queue grew; 0 unless overloaded
} Service;

// Creates the load generator and the deployment. Fails if the weights do not fit.
Service create_service(Context *ctx, const char *name, const Machine *machine, const ServingConfig *config,
                       const LoadConfig *load);

// Simulates `service` to its steady state, unless `metrics` is set, and then with step times multiplied by
// `low_factor` and by `high_factor`. Warns of rejections and overload. Fails if no request completes.
void run_service_with_range(Context *ctx, Service *service, double low_factor, double high_factor,
                            Progress progress);

bool is_overloaded(const Service *service);

// Warns if a user-specified load, already simulated, was too short to reach a steady state.
void warn_if_not_steady(Context *ctx, const Service *service);

constexpr double DEFAULT_ATTAINMENT = 0.9; // fraction of requests that must meet their targets

typedef struct {
    int concurrency;
    double output_tokens_per_s_per_chip, ttft_median_s, tpot_median_s;
} CurvePoint;
typedef LIST(CurvePoint) LatencyCurve;

// Measures one replica's latency and throughput at concurrencies 1, 2, 4 and so on.
LatencyCurve measure_latency_curve(Context *ctx, const Service *service);
