// The simulation state shared by the load generator (serve.c), the replicas (replica.c) and the router.
#pragma once

#include "event/queue.h"
#include "serving/scheduler.h"
#include "serving/serve.h"

typedef struct Cluster Cluster;

typedef struct {
    Cluster *cluster;
    const ReplicaPool *pool;
    RankScheduler *ranks;
    Event step_event; // fires when the current step ends, or when an idle replica polls its queues
    bool is_stepping;
    Time step_start_time;
    Time network_free_time; // when the last reserved DCN transfer ends
} Replica;

typedef struct {
    Replica *replicas;
    int replica_count, ranks_per_replica;
    int64_t routed_count;
} Fleet;

// The replica and rank that the router chose for a request.
typedef struct {
    Replica *replica;
    RankScheduler *rank;
} RouteTarget;

struct Cluster {
    Context *ctx;
    const Deployment *deployment;
    const LoadGenerator *generator;
    double slowdown_factor;
    Progress progress;
    ServingMetrics *metrics;
    EventQueue queue;
    Fleet main, prefill;
    uint64_t random_state;

    Sequence *sequences;
    int arrived_count, sent_count, in_flight_count;
    Event arrival_event;
    Time in_flight_change_time; // when `in_flight_count` last changed
    Time snapshot_interval, next_snapshot_time;
    LatencyHistogram ttft, tpot, itl, e2el;
};

// In replica.c.
void init_fleet(Cluster *cluster, Fleet *fleet, const ReplicaPool *pool);
void submit_sequence(RouteTarget target, Sequence *sequence);
void notify_replica(Replica *replica);

// In router.c.
RouteTarget route_request(const Cluster *cluster, Fleet *fleet, const InferenceRequest *request);
void transfer_kv_cache(RouteTarget from, Sequence *sequence); // to a decode replica

// In serve.c.
void finish_request(Cluster *cluster, const Sequence *sequence);
void take_snapshot(Cluster *cluster);
