// Simulates a load on a deployment on the event queue, and measures the metrics of `vllm bench serve`.
#pragma once

#include "base/progress.h"
#include "serving/deployment.h"
#include "serving/histogram.h"
#include "serving/load.h"

constexpr int MAX_SERVING_SNAPSHOTS = 512;

typedef struct {
    double time_s, waiting_count, running_count;
    double cache_usage; // fraction of the decode replicas' pages in use
} ServingSnapshot;

// Seconds, summed over replicas.
typedef struct {
    double model_s, attention_s, overhead_s, host_s;
    double with_prefill_s;                               // in steps with prefill tokens
    double blocked_on_kv_cache_s, blocked_on_max_seqs_s; // in steps that blocked a request
} ReplicaTime;

constexpr int ATTAINMENT_BATCH_COUNT = 20;

// From the last admission with a negligible wait until the queue has drained.
typedef struct {
    double duration_s, request_count;
} BusyPeriod;

typedef struct {
    double duration_s;
    double completed_count, rejected_count;
    double slo_met_count, ttft_miss_count, tpot_miss_count, e2el_miss_count; // in requests
    double input_tokens, output_tokens;
    double computed_tokens, padding_tokens; // processed by the model
    double prefix_hit_tokens;
    double preempted_tokens; // discarded, and recomputed later
    double rejected_draft_tokens;
    double step_count, preemption_count, transfer_bytes;
    double request_seconds; // time integral of the number of requests in flight
    BusyPeriod last_busy_period;
    double peak_running_count;
    double slo_met_by_batch[ATTAINMENT_BATCH_COUNT]; // for equal batches of requests in arrival order
    double peak_cache_usage, final_used_page_count;
    ReplicaTime time;
    Percentiles ttft_s, tpot_s, itl_s, e2el_s;
    ServingSnapshot snapshots[MAX_SERVING_SNAPSHOTS];
    int snapshot_count;
} ServingMetrics;

// Every step time is multiplied by `slowdown_factor`.
const ServingMetrics *simulate_serving(Context *ctx, const Deployment *deployment,
                                       const LoadGenerator *generator, double slowdown_factor,
                                       Progress progress);
