// Simulates a load three times: with the estimated step times, and at both ends of their prediction interval.
#include "serving/service.h"

#include "base/arithmetic.h"
#include "serving/steady_state.h"

static void require_weights_fit(Context *ctx, const ReplicaPool *pool) {
    if (!pool->replica_count || pool->page_count > pool->state_page_count)
        return;
    const Chip *chip = &pool->machine->chip;
    fail(ctx,
         "the weights do not fit: with %s on %s, they need %s per device and %s is usable; use more chips, "
         "or a narrower --weight-dtype",
         describe_sharding(ctx, &pool->latencies->model), pool->machine->slice.name,
         format_bytes(ctx, pool->weight_bytes),
         format_bytes(ctx, get_device_hbm_size(chip) * pool->latencies->scheduler->memory_utilization));
}

Service create_service(Context *ctx, const char *name, const Machine *machine, const ServingConfig *config,
                       const LoadConfig *load) {
    Service service = {.name = name, .generator = create_load_generator(ctx, load)};
    service.deployment = create_deployment(ctx, machine, config, get_max_request_tokens(&service.generator));
    require_weights_fit(ctx, &service.deployment.main);
    require_weights_fit(ctx, &service.deployment.prefill);
    return service;
}

static const char *describe_length_limit(Context *ctx, const Deployment *deployment) {
    int64_t page_count = deployment->main.page_count - deployment->main.state_page_count;
    const ReplicaPool *prefill = &deployment->prefill;
    if (prefill->replica_count && prefill->page_count - prefill->state_page_count < page_count)
        page_count = prefill->page_count - prefill->state_page_count;
    double cache_tokens = (double)page_count * (double)deployment->scheduler->page_size,
           max_model_len = (double)deployment->scheduler->max_model_len;
    return cache_tokens < max_model_len
               ? format_string(ctx, "the KV cache's capacity, %s tokens", format_count(ctx, cache_tokens))
               : format_string(ctx, "--max-model-len, %s tokens", format_count(ctx, max_model_len));
}

bool is_overloaded(const Service *service) {
    return service->saturated_rate > 0;
}

static void add_service_warnings(Context *ctx, const Service *service) {
    const ServingMetrics *metrics = service->metrics;
    const Deployment *deployment = &service->deployment;
    if (metrics->rejected_count > 0)
        add_warning(ctx, "%s of the requests were rejected because they are longer than %s",
                    format_count(ctx, metrics->rejected_count), describe_length_limit(ctx, deployment));
    if (is_overloaded(service))
        add_warning(
            ctx, "the load cannot be served: the queue keeps growing, so latencies grow with --num-prompts; "
                 "`tpusim plan` finds how many replicas it needs");
    if (deployment->prefill.replica_count || deployment->scheduler->num_speculative_tokens)
        add_warning(
            ctx,
            "speculative decoding and disaggregated prefill have not been validated against measurements");
}

void warn_if_not_steady(Context *ctx, const Service *service) {
    if (!is_run_too_short(service) || is_overloaded(service))
        return;
    add_warning(ctx,
                "the load lasts less than %d times the mean request latency, so steady-state latency may be "
                "much higher; send more requests, with --num-prompts or a longer trace",
                MIN_RUN_LIFETIMES);
}

// `acceptance_shift`, -1 or 1, selects the end of the acceptance rate's uncertainty interval.
static const ServingMetrics *run_range_end(Context *ctx, const Service *service, double slowdown_factor,
                                           int acceptance_shift, Progress progress) {
    Deployment deployment = service->deployment;
    SchedulerConfig scheduler = *deployment.scheduler;
    scheduler.acceptance_rate += acceptance_shift * scheduler.acceptance_rate_uncertainty;
    deployment.scheduler = &scheduler;
    return simulate_serving(ctx, &deployment, &service->generator, slowdown_factor, progress);
}

void run_service_with_range(Context *ctx, Service *service, double low_factor, double high_factor,
                            Progress progress) {
    const Deployment *deployment = &service->deployment;
    if (!service->metrics)
        run_to_steady_state(ctx, service, progress);
    if (service->metrics->completed_count == 0)
        fail(ctx, "no request can be served: each is longer than %s", describe_length_limit(ctx, deployment));
    service->optimistic = run_range_end(ctx, service, low_factor, 1, progress);
    service->pessimistic = run_range_end(ctx, service, high_factor, -1, progress);
    add_service_warnings(ctx, service);
}

LatencyCurve measure_latency_curve(Context *ctx, const Service *service) {
    constexpr int REQUESTS_PER_CLIENT = 3;
    constexpr int MIN_REQUESTS = 16;
    Deployment one_replica = {.scheduler = service->deployment.scheduler, .main = service->deployment.main};
    one_replica.main.replica_count = 1;
    const RequestLoad *load = &service->generator.load;
    int64_t max_concurrency =
        min_int(one_replica.scheduler->max_num_seqs * one_replica.main.rank_count, load->requests.count);
    LatencyCurve curve = {};
    for (int concurrency = 1; concurrency <= max_concurrency; concurrency *= 2) {
        LoadGenerator generator = service->generator;
        generator.concurrency = concurrency;
        generator.load = rescale_arrival_times(
            ctx, load,
            (int)min_int(max_int((int64_t)REQUESTS_PER_CLIENT * concurrency, MIN_REQUESTS),
                         load->requests.count),
            0);
        const ServingMetrics *metrics = simulate_serving(ctx, &one_replica, &generator, 1, (Progress){});
        if (metrics->completed_count == 0)
            continue;
        PUSH(ctx, &curve,
             (CurvePoint){concurrency,
                          metrics->output_tokens / metrics->duration_s / count_deployment_chips(&one_replica),
                          metrics->ttft_s.median, metrics->tpot_s.median});
    }
    return curve;
}
