// The minimum replica count that meets a load's latency targets.
#pragma once

#include "serving/service.h"

typedef struct {
    Service service;     // as in `serve`; for a large fleet, a subset with a proportional load
    double request_rate; // of the whole load
    int replica_count;
    const char *bottleneck; // the constraint that one replica fewer would violate
} ReplicaSizing;

// `one_replica` has the whole load. Fails if no count meets the targets for the fraction `attainment` of the
// requests. A result that costs far more than `best_price` (USD per hour) may be slightly above the minimum.
ReplicaSizing find_min_replica_count(Context *ctx, const Service *one_replica, double attainment,
                                     double best_price);

// Simulates one of `replica_count` replicas with its round-robin partition of the load.
Service run_one_replica(Context *ctx, const Service *one_replica, int replica_count);
