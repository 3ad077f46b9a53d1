// Infers steady-state behavior from a finite run: queue stability and SLO attainment.
#pragma once

#include "serving/service.h"

// A queue needs arrivals for this many times a request's mean latency to reach its steady state.
constexpr int MIN_RUN_LIFETIMES = 10;

// Sets `metrics` and `saturated_rate` from one run of the service's load.
void run_load_once(Context *ctx, Service *service, Progress progress);

// Like run_load_once(), but extends a random load until queue stability is decided. The extended load
// replaces the service's load if that has the default length.
void run_to_steady_state(Context *ctx, Service *service, Progress progress);

bool is_run_too_short(const Service *service);

// Returns the maximum request count of an automatically extended run.
double get_max_run_requests(const RandomLoadConfig *config);

// Returns true if the run used almost none of the error budget, 1 - `attainment`.
bool has_wide_margin(const Service *service, double attainment);

// Extends a random load until `attainment` is met or missed beyond sampling error. `utilization` is the
// request rate divided by the saturated throughput. Returns false if missed or undecided.
[[nodiscard]] bool verify_attainment(Context *ctx, Service *service, double attainment, double utilization);
