// The replicas that serve a model: their sharding and KV cache size.
#pragma once

#include "serving/step_latency.h"

constexpr int MAX_REPLICAS = 4096;

typedef struct {
    SchedulerConfig scheduler;
    int replica_count;              // 0 to fill the machine
    bool is_round_robin;            // routing policy; if false, least loaded
    const char *prefill_slice_name; // nullptr without disaggregated prefill
    int prefill_replica_count;      // 0 to fill that slice
    const ModelConfig *draft_model; // may be nullptr
} DeploymentConfig;

// The configs that create_deployment() reads. Each model is a language model in PHASE_SERVE.
typedef struct {
    const DeploymentConfig *deployment;
    const ModelConfig *model;
    const MachineConfig *machine; // for the prefill slice
    const SimulationConfig *simulation;
} ServingConfig;

// Identical replicas. Each data-parallel rank of a replica has its own requests and KV cache, and all of its
// ranks step in lockstep.
typedef struct {
    const Machine *machine;                        // one slice
    StepLatencyCache *latencies, *draft_latencies; // `draft_latencies` is nullptr without a draft model
    int replica_count, replicas_per_slice;
    int device_count, rank_count;         // per replica
    double weight_bytes, page_bytes;      // per device
    int64_t page_count, state_page_count; // per rank; per sequence, for linear attention state
} ReplicaPool;

typedef struct {
    const SchedulerConfig *scheduler;
    ReplicaPool main;
    ReplicaPool prefill; // empty without disaggregated prefill
    bool is_round_robin; // routing policy; if false, least loaded
} Deployment;

// `max_request_tokens` is the length of the load's longest request.
Deployment create_deployment(Context *ctx, const Machine *machine, const ServingConfig *config,
                             int64_t max_request_tokens);

// Returns the model of one replica, whose data-parallel degree is 1. `slice` may be nullptr.
Model build_replica_model(Context *ctx, const ModelConfig *config, const Machine *slice);

int count_pool_slices(const ReplicaPool *pool);
double count_deployment_chips(const Deployment *deployment);   // that the replicas occupy
double compute_deployment_price(const Deployment *deployment); // of those chips, in USD per hour
