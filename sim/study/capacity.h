// Capacity planning: the cheapest deployment that serves a request rate within latency targets.
#pragma once

#include "study/points.h"
#include "study/service_metrics.h"

typedef struct {
    StringList slice_names; // slices or generations to try; empty for the default generations
    double attainment;      // fraction of requests that must meet the targets
} CapacityConfig;

typedef struct {
    const char *slice_name, *generation;
    int64_t tensor_degree, expert_degree; // chosen by the search; 0 if user-specified
    const PointResult *result;
    bool is_too_close_to_call; // its price is within the uncertainty of the first row's
    const char *flags;         // for the caller to fill in
} CapacityRow;

typedef struct {
    Service service;
    LatencyCurve curve;
} TopService;

typedef struct {
    const char *name;
    LoadGenerator clients;
    double attainment;
    const char *targets;           // as the user wrote them; for the caller to fill in
    LIST(CapacityRow) rows;        // sorted by price
    LIST(TopService) top_services; // one replica of the cheapest deployment of each generation or slice
} CapacityPlan;

CapacityPlan search_capacity(Context *ctx, const Workload *workload, const RunConfig *config,
                             CapacityConfig capacity, WorkerConfig workers);
