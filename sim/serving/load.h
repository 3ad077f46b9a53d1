// The load generator. Its parameters follow the flags of `vllm bench serve`.
#pragma once

#include "formats/table/request_trace.h"

// Per-request service-level objectives (SLOs), in seconds. An unset target is infinite.
typedef struct {
    double ttft_s, tpot_s, e2el_s;
} LatencyTargets;

// The distribution of random requests.
typedef struct {
    int input_tokens, output_tokens, prefix_tokens;
    double input_range_ratio, output_range_ratio;
    double burstiness;   // gamma shape of the interarrival times; infinite for constant ones
    double request_rate; // infinite if all arrive at once
} RandomLoadConfig;

typedef struct {
    int prompt_count;          // 0 for the default, or for all of a trace
    const char *trace_path;    // nullptr for random requests
    RequestTraceOptions trace; // `max_requests` follows from `prompt_count`
    RandomLoadConfig random;
    bool has_request_rate, has_burstiness; // those fields of `random` apply to a trace too
    int concurrency;
    LatencyTargets targets;
    uint64_t seed;
} LoadConfig;

extern const LoadConfig DEFAULT_LOAD_CONFIG;

typedef struct {
    RequestLoad load;
    RequestTraceFormat trace; // its name is nullptr for random requests
    RandomLoadConfig random;  // only `burstiness` applies to a trace
    bool has_default_count;   // random requests without --num-prompts
    int concurrency;          // maximum number of requests in flight
    bool has_targets;
    LatencyTargets targets;
    uint64_t seed;
} LoadGenerator;

LoadGenerator create_load_generator(Context *ctx, const LoadConfig *config);

// The load that --num-prompts `count` gives for random requests.
RequestLoad generate_random_load(Context *ctx, const RandomLoadConfig *config, int count, uint64_t seed);

// Returns requests per second; infinite if all arrive at once.
double compute_arrival_rate(const RequestLoad *load);

// Returns the first `count` requests, with arrival times multiplied by `time_factor`.
RequestLoad rescale_arrival_times(Context *ctx, const RequestLoad *load, int count, double time_factor);

// Returns the first `count` requests, with the arrival times that one of `replica_count` replicas sees under
// round-robin routing. The arrival times of `load` repeat periodically as needed.
RequestLoad partition_requests(Context *ctx, const RequestLoad *load, int count, int replica_count);

// Returns the maximum input plus output length of a request.
int64_t get_max_request_tokens(const LoadGenerator *generator);
