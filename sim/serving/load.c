// Requests are sampled at random or read from a trace, and their arrival times are then scaled to the request
// rate. Start at create_load_generator().
#include "serving/load.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/units.h"

const LoadConfig DEFAULT_LOAD_CONFIG = {
    .random = {.input_tokens = 1024, .output_tokens = 128, .burstiness = 1, .request_rate = INFINITY},
    .concurrency = MAX_REQUEST_COUNT,
    .targets = {INFINITY, INFINITY, INFINITY},
};

constexpr double MAX_TOTAL_OUTPUT_TOKENS = 2e9;
constexpr int MAX_LOAD_DAYS = 90;

// The Box-Muller transform.
static double sample_normal(uint64_t *state) {
    double radius = sqrt(-2 * log(1 - draw_random_fraction(state)));
    return radius * cos(2 * M_PI * draw_random_fraction(state));
}

// Marsaglia and Tsang's method, with a scale of 1.
static double sample_gamma(uint64_t *state, double shape) {
    if (shape < 1) {
        double boosted = sample_gamma(state, shape + 1);
        return boosted * pow(1 - draw_random_fraction(state), 1 / shape);
    }
    double d = shape - 1.0 / 3;
    for (;;) {
        double x = sample_normal(state);
        double v = pow(1 + x / sqrt(9 * d), 3);
        if (v > 0 && log(1 - draw_random_fraction(state)) < x * x / 2 + d - d * v + d * log(v))
            return d * v;
    }
}

static double sample_interarrival_time(uint64_t *state, double burstiness) {
    return isinf(burstiness) ? 1 : sample_gamma(state, burstiness);
}

static int get_length_spread(int length, double range_ratio) {
    return (int)(length * range_ratio);
}

static int sample_length(uint64_t *state, int length, double range_ratio) {
    int spread = get_length_spread(length, range_ratio);
    return (int)draw_random_integer(state, length - spread, length + spread);
}

// As in `vllm bench serve`, the last request arrives at count / request_rate.
static void scale_to_rate(RequestLoad *load, double request_rate) {
    double factor = isinf(request_rate) ? 0 : compute_arrival_rate(load) / request_rate;
    for (int i = 0; i < load->requests.count; i++)
        load->requests.items[i].arrival_s *= factor;
}

RequestLoad generate_random_load(Context *ctx, const RandomLoadConfig *config, int count, uint64_t seed) {
    IntList blocks = {}; // the common prefix is one block, which every prompt has
    if (config->prefix_tokens)
        PUSH(ctx, &blocks, 0);
    RequestLoad load = {.block_size = config->prefix_tokens ? config->prefix_tokens : 1};
    RESERVE(ctx, &load.requests, count);
    double arrival_s = 0;
    for (int i = 0; i < count; i++) {
        arrival_s += sample_interarrival_time(&seed, config->burstiness);
        InferenceRequest request = {.arrival_s = arrival_s, .hash_ids = blocks};
        request.input_length =
            config->prefix_tokens + sample_length(&seed, config->input_tokens, config->input_range_ratio);
        request.output_length = sample_length(&seed, config->output_tokens, config->output_range_ratio);
        PUSH(ctx, &load.requests, request);
    }
    scale_to_rate(&load, config->request_rate);
    return load;
}

// A trace without timestamps gets random interarrival times.
static void load_trace(Context *ctx, const LoadConfig *config, LoadGenerator *generator) {
    const char *path = config->trace_path;
    RequestTraceOptions options = config->trace;
    options.max_requests = config->prompt_count ? config->prompt_count : MAX_REQUEST_COUNT + 1;
    RequestTrace trace = read_request_trace(ctx, read_source(ctx, path), options);
    generator->load = trace.load;
    generator->trace = trace.format;
    bool has_times = trace.format.time_unit != TRACE_TIME_ABSENT;
    if (has_times && config->has_burstiness)
        fail_usage(ctx, "--burstiness is for random requests; this trace has timestamps");
    if (!config->has_request_rate)
        return;
    uint64_t state = generator->seed;
    double arrival_s = 0;
    for (int i = 0; i < generator->load.requests.count && !has_times; i++) {
        arrival_s += sample_interarrival_time(&state, generator->random.burstiness);
        generator->load.requests.items[i].arrival_s = arrival_s;
    }
    if (isinf(compute_arrival_rate(&generator->load)) && isfinite(generator->random.request_rate))
        fail_usage(ctx, "--request-rate cannot rescale the requests of %s, whose timestamps are all equal",
                   path);
    scale_to_rate(&generator->load, generator->random.request_rate);
}

static double get_last_arrival_s(const RequestLoad *load) {
    return load->requests.items[load->requests.count - 1].arrival_s;
}

double compute_arrival_rate(const RequestLoad *load) {
    return get_last_arrival_s(load) > 0 ? load->requests.count / get_last_arrival_s(load) : INFINITY;
}

RequestLoad rescale_arrival_times(Context *ctx, const RequestLoad *load, int count, double time_factor) {
    RequestLoad result = {.block_size = load->block_size};
    RESERVE(ctx, &result.requests, count);
    for (int i = 0; i < count; i++) {
        InferenceRequest request = load->requests.items[i];
        request.arrival_s *= time_factor;
        PUSH(ctx, &result.requests, request);
    }
    return result;
}

RequestLoad partition_requests(Context *ctx, const RequestLoad *load, int count, int replica_count) {
    int total_count = load->requests.count;
    double period_s =
        get_last_arrival_s(load) * (total_count + 1) / total_count; // includes one mean interarrival time
    RequestLoad result = rescale_arrival_times(ctx, load, count, 1);
    for (int i = 0; i < count; i++) {
        int64_t arrival_index = (int64_t)i * replica_count, period_count = arrival_index / total_count;
        result.requests.items[i].arrival_s =
            (double)period_count * period_s + load->requests.items[arrival_index % total_count].arrival_s;
    }
    return result;
}

int64_t get_max_request_tokens(const LoadGenerator *generator) {
    const RandomLoadConfig *random = &generator->random;
    if (!generator->trace.name)
        return (int64_t)random->prefix_tokens + random->input_tokens + random->output_tokens +
               get_length_spread(random->input_tokens, random->input_range_ratio) +
               get_length_spread(random->output_tokens, random->output_range_ratio);
    const RequestLoad *load = &generator->load;
    int64_t max_tokens = 0;
    for (int i = 0; i < load->requests.count; i++)
        max_tokens =
            max_int(max_tokens, load->requests.items[i].input_length + load->requests.items[i].output_length);
    return max_tokens;
}

static void check_load_limits(Context *ctx, const RequestLoad *load) {
    double tokens = 0;
    for (int i = 0; i < load->requests.count; i++)
        tokens += load->requests.items[i].output_length;
    if (tokens > MAX_TOTAL_OUTPUT_TOKENS)
        fail_usage(ctx, "the load has %s output tokens, and the limit is %s; reduce --num-prompts",
                   format_count(ctx, tokens), format_count(ctx, MAX_TOTAL_OUTPUT_TOKENS));
    if (!(get_last_arrival_s(load) <= MAX_LOAD_DAYS * SECONDS_PER_DAY))
        fail_usage(ctx, "the requests span more than %d days, which is the limit; reduce --num-prompts",
                   MAX_LOAD_DAYS);
}

LoadGenerator create_load_generator(Context *ctx, const LoadConfig *config) {
    constexpr int DEFAULT_PROMPT_COUNT = 1000;
    LatencyTargets targets = config->targets;
    LoadGenerator generator = {.random = config->random,
                               .concurrency = config->concurrency,
                               .targets = targets,
                               .seed = config->seed};
    generator.has_targets = isfinite(targets.ttft_s) || isfinite(targets.tpot_s) || isfinite(targets.e2el_s);
    if (config->trace_path) {
        load_trace(ctx, config, &generator);
    } else {
        generator.has_default_count = !config->prompt_count;
        int count = config->prompt_count ? config->prompt_count : DEFAULT_PROMPT_COUNT;
        generator.load = generate_random_load(ctx, &generator.random, count, generator.seed);
    }
    check_load_limits(ctx, &generator.load);
    return generator;
}
