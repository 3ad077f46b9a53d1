// Short runs of one replica estimate the replica count, and steady-state runs of the fleet confirm it. Start
// at find_min_replica_count().
#include "serving/replica_search.h"

#include <math.h>

#include "base/arithmetic.h"
#include "serving/steady_state.h"

constexpr int SHORT_RUN_REQUESTS = 1000;
constexpr int MIN_FULL_BATCHES = 4;      // minimum length of a throughput measurement
constexpr double MAX_UTILIZATION = 0.98; // of the saturated throughput, which is measured to about 2%

typedef struct {
    Context *ctx;
    Service base;               // one replica, and the whole load
    double attainment;          // fraction of requests that must meet the targets
    double request_rate;        // of the whole load
    double replica_rate;        // requests per second of one saturated replica
    double replica_concurrency; // running requests of one saturated replica
    double mean_latency_s;      // in the last short run that met the targets
    bool is_competitive;        // on price; if false, the search is coarser
} ReplicaSearch;

static bool is_random_load(const ReplicaSearch *search) {
    return !search->base.generator.trace.name;
}

static ReplicaSearch init_replica_search(Context *ctx, Service base) {
    LoadGenerator *generator = &base.generator;
    if (!generator->trace.name) { // size for a sustained load, regardless of --num-prompts
        generator->load = generate_random_load(ctx, &generator->random, SHORT_RUN_REQUESTS, generator->seed);
        generator->has_default_count = true;
    }
    return (ReplicaSearch){ctx, base, .request_rate = compute_arrival_rate(&generator->load),
                           .is_competitive = true};
}

static Service run_load(const ReplicaSearch *search, RequestLoad load, int concurrency) {
    Service service = search->base;
    service.generator.load = load;
    service.generator.concurrency = concurrency;
    run_load_once(search->ctx, &service, (Progress){});
    return service;
}

// Simulates one replica with its round-robin partition of the load.
static Service run_load_partition(const ReplicaSearch *search, int replica_count) {
    const RequestLoad *load = &search->base.generator.load;
    return run_load(search, partition_requests(search->ctx, load, load->requests.count, replica_count),
                    MAX_REQUEST_COUNT);
}

static Service run_offline_load(const ReplicaSearch *search, int request_count, int concurrency) {
    return run_load(search,
                    rescale_arrival_times(search->ctx, &search->base.generator.load, request_count, 0),
                    concurrency);
}

static Service run_random_load(const ReplicaSearch *search, RandomLoadConfig config, double count) {
    return run_load(search,
                    generate_random_load(search->ctx, &config, (int)count, search->base.generator.seed),
                    MAX_REQUEST_COUNT);
}

static const char *describe_bottleneck(const Service *service) {
    const ServingMetrics *metrics = service->metrics;
    if (metrics->rejected_count >
        fmax(metrics->ttft_miss_count, fmax(metrics->tpot_miss_count, metrics->e2el_miss_count)))
        return "the length of the longest requests";
    if (metrics->time.blocked_on_kv_cache_s > metrics->duration_s / 4)
        return "the cache's size";
    if (is_overloaded(service))
        return "throughput";
    if (metrics->e2el_miss_count > fmax(metrics->ttft_miss_count, metrics->tpot_miss_count))
        return "the target for e2el";
    return metrics->ttft_miss_count > metrics->tpot_miss_count ? "the target for ttft"
                                                               : "the target for tpot";
}

// Returns the bottleneck, or nullptr if `service` meets the targets.
static const char *find_missed_target(const ReplicaSearch *search, const Service *service) {
    bool meets_targets =
        service->metrics->slo_met_count >= search->attainment * service->generator.load.requests.count;
    return meets_targets && !is_overloaded(service) ? nullptr : describe_bottleneck(service);
}

static void require_feasible_targets(const ReplicaSearch *search) {
    constexpr int SAMPLE_SIZE = 50;
    Service idle =
        run_offline_load(search, (int)min_int(search->base.generator.load.requests.count, SAMPLE_SIZE), 1);
    const char *missed = find_missed_target(search, &idle);
    if (missed)
        fail(search->ctx, "ruled out by %s, even with one request at a time: ttft %s, tpot %s", missed,
             format_seconds(search->ctx, idle.metrics->ttft_s.median),
             format_seconds(search->ctx, idle.metrics->tpot_s.median));
}

// Estimates `replica_rate` from an offline load, whose requests all arrive at once. Returns the bottleneck.
static const char *estimate_throughput(ReplicaSearch *search) {
    constexpr int MAX_REQUESTS = 16000;
    Service batch = run_offline_load(search, search->base.generator.load.requests.count, MAX_REQUEST_COUNT);
    if (is_random_load(search) &&
        batch.metrics->peak_running_count > SHORT_RUN_REQUESTS / (MIN_FULL_BATCHES - 1.0)) {
        const Deployment *deployment = &batch.deployment;
        RandomLoadConfig config = batch.generator.random;
        config.request_rate = INFINITY;
        double max_concurrency = (double)deployment->scheduler->max_num_seqs * deployment->main.rank_count;
        batch = run_random_load(search, config, fmin(MIN_FULL_BATCHES * max_concurrency, MAX_REQUESTS));
    }
    const ServingMetrics *metrics = batch.metrics;
    search->replica_rate = batch.generator.load.requests.count / metrics->duration_s;
    search->replica_concurrency = metrics->peak_running_count;
    return metrics->time.blocked_on_kv_cache_s > metrics->duration_s / 2 ? "the cache's size" : "throughput";
}

// An offline load has fuller batches and fewer preemptions than a sustained queue, so it overestimates
// throughput. A deployment loaded above the sustained throughput never recovers from a burst.
static void measure_saturated_throughput(ReplicaSearch *search) {
    constexpr double OVERLOAD_FACTOR = 1.25;
    constexpr int MAX_ATTEMPTS = 4;
    RandomLoadConfig config = search->base.generator.random;
    config.request_rate = search->replica_rate;
    config.burstiness = 1;
    double count = fmax(3 * MIN_FULL_BATCHES * search->replica_concurrency, 2 * SHORT_RUN_REQUESTS);
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        config.request_rate *= OVERLOAD_FACTOR;
        Service service = run_random_load(search, config, fmin(count, get_max_run_requests(&config)));
        if (is_overloaded(&service)) {
            search->replica_rate = MAX_UTILIZATION * service.saturated_rate;
            return;
        }
    }
}

static int count_replicas_for_throughput(const ReplicaSearch *search) {
    double min_count = ceil(search->request_rate / search->replica_rate * (1 - 1e-12));
    if (min_count > MAX_REPLICAS)
        fail(search->ctx, "it would take more than %d replicas", MAX_REPLICAS);
    return (int)fmax(min_count, 1);
}

// Simulates `replica_count` replicas into `service`. Returns the bottleneck, or nullptr if they meet the
// targets.
typedef const char *ReplicaTest(ReplicaSearch *search, int replica_count, Service *service);

static const char *test_one_replica(ReplicaSearch *search, int replica_count, Service *service) {
    *service = run_load_partition(search, replica_count);
    return find_missed_target(search, service);
}

// Simulates only a subset of a large fleet, at a proportional request rate. This is conservative, because
// fewer replicas absorb bursts less well.
static Service select_fleet(const ReplicaSearch *search, int replica_count) {
    constexpr int MIN_RANKS = 8;
    double max_requests = search->is_competitive ? 8 * SHORT_RUN_REQUESTS : SHORT_RUN_REQUESTS;
    Service service = search->base;
    service.deployment.main.replica_count = replica_count;
    double simulated_fraction =
        max_requests / (MIN_RUN_LIFETIMES * search->mean_latency_s * search->request_rate);
    double subset_count = fmax(floor(simulated_fraction * replica_count),
                               (double)ceil_div(MIN_RANKS, service.deployment.main.rank_count));
    if (is_random_load(search) && subset_count < replica_count) {
        LoadGenerator *generator = &service.generator;
        service.deployment.main.replica_count = (int)subset_count;
        generator->random.request_rate *= subset_count / replica_count;
        generator->load =
            generate_random_load(search->ctx, &generator->random, SHORT_RUN_REQUESTS, generator->seed);
    }
    return service;
}

static const char *test_fleet(ReplicaSearch *search, int replica_count, Service *service) {
    *service = select_fleet(search, replica_count);
    run_to_steady_state(search->ctx, service, (Progress){});
    const char *missed = find_missed_target(search, service);
    if (missed || !is_random_load(search) || !service->generator.has_targets)
        return missed;
    if (!search->is_competitive && !has_wide_margin(service, search->attainment))
        return describe_bottleneck(service);
    Service longer = *service;
    double utilization = search->request_rate / replica_count / search->replica_rate * MAX_UTILIZATION;
    return verify_attainment(search->ctx, &longer, search->attainment, utilization)
               ? nullptr
               : describe_bottleneck(&longer);
}

// Exponential search from `result->replica_count` until the result of `test` changes, then bisection.
static void search_replica_count(ReplicaSearch *search, ReplicaTest *test, int min_replicas, int stride,
                                 ReplicaSizing *result) {
    // The result may exceed the minimum by the fraction 1 / `resolution`.
    int resolution = search->is_competitive ? 100 : 10;
    int max_failing = min_replicas - 1, min_passing = 0;
    bool has_missed = false;
    for (int probe = result->replica_count;
         !min_passing || min_passing - max_failing > max_int(min_passing / resolution, 1);) {
        Service service;
        const char *missed = test(search, probe, &service);
        if (missed && probe == MAX_REPLICAS)
            fail(search->ctx, "ruled out by %s, even with %d replicas", missed, MAX_REPLICAS);
        if (missed) {
            max_failing = probe;
            result->bottleneck = missed;
            has_missed = true;
        } else {
            min_passing = result->replica_count = probe;
            result->service = service;
        }
        if (min_passing && has_missed)
            probe = (max_failing + min_passing) / 2;
        else
            probe = (int)(min_passing ? max_int(probe - stride, min_replicas)
                                      : min_int(probe + stride, MAX_REPLICAS));
        stride = (int)min_int(2L * stride, MAX_REPLICAS);
    }
}

ReplicaSizing find_min_replica_count(Context *ctx, const Service *one_replica, double attainment,
                                     double best_price) {
    constexpr double MAX_OVERESTIMATE = 1.25;
    constexpr double HIGH_UTILIZATION = 0.6;
    constexpr int INITIAL_STRIDE_DIVISOR = 25;
    ReplicaSearch search = init_replica_search(ctx, *one_replica);
    search.attainment = attainment;
    require_feasible_targets(&search);
    const char *throughput_bottleneck = estimate_throughput(&search);
    int min_replicas = count_replicas_for_throughput(&search);
    ReplicaSizing result = {.request_rate = search.request_rate, .replica_count = min_replicas};
    search_replica_count(&search, test_one_replica, min_replicas, min_replicas, &result);
    search.mean_latency_s = result.service.metrics->e2el_s.mean;

    if (is_random_load(&search) &&
        search.request_rate / result.replica_count > HIGH_UTILIZATION * search.replica_rate) {
        measure_saturated_throughput(&search);
        min_replicas = count_replicas_for_throughput(&search);
    } else if (is_random_load(&search)) { // stay below HIGH_UTILIZATION, to skip that measurement
        min_replicas = (int)fmin(ceil(search.request_rate / search.replica_rate / HIGH_UTILIZATION),
                                 result.replica_count);
    }
    result.replica_count = (int)max_int(result.replica_count, min_replicas);
    search.is_competitive = result.replica_count * compute_deployment_price(&search.base.deployment) <=
                            MAX_OVERESTIMATE * best_price;
    if (!search.is_competitive)
        min_replicas = result.replica_count;
    search_replica_count(&search, test_fleet, min_replicas,
                         (int)ceil_div(result.replica_count, INITIAL_STRIDE_DIVISOR), &result);
    if (result.replica_count == 1)
        result.bottleneck = "the size of one replica";
    else if (!result.bottleneck || result.replica_count == count_replicas_for_throughput(&search))
        result.bottleneck = throughput_bottleneck;
    return result;
}

Service run_one_replica(Context *ctx, const Service *one_replica, int replica_count) {
    ReplicaSearch search = init_replica_search(ctx, *one_replica);
    return run_load_partition(&search, replica_count);
}
