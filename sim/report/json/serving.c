// The reports of `serve` and of a capacity plan. docs/serving.md describes the keys.
#include <math.h>

#include "base/arithmetic.h"
#include "report/json/writers.h"

// Writes `value` and its range. The bounds are sorted, since slower steps can batch differently and improve a
// metric.
static void put_with_range(Context *ctx, json_t *object, const char *key, double value, double first_bound,
                           double second_bound) {
    put_number(ctx, object, key, value);
    put_bounds(ctx, object, format_string(ctx, "%s_range", key), fmin(value, fmin(first_bound, second_bound)),
               fmax(value, fmax(first_bound, second_bound)));
}

static void put_latency(Context *ctx, json_t *object, Percentiles nominal, Percentiles fast,
                        Percentiles slow) {
    put_with_range(ctx, object, "mean", nominal.mean, fast.mean, slow.mean);
    put_with_range(ctx, object, "median", nominal.median, fast.median, slow.median);
    put_with_range(ctx, object, "p90", nominal.p90, fast.p90, slow.p90);
    put_with_range(ctx, object, "p99", nominal.p99, fast.p99, slow.p99);
}

static void put_metrics(Context *ctx, json_t *report, const Service *service, const Metrics *point_metrics) {
    const ServingMetrics *metrics = service->metrics, *fast = service->optimistic,
                         *slow = service->pessimistic;
    put_count(ctx, report, "completed", metrics->completed_count);
    put_count(ctx, report, "rejected", metrics->rejected_count);
    put_bool(ctx, report, "overloaded", is_overloaded(service));
    put_with_range(ctx, report, "duration_s", metrics->duration_s, fast->duration_s, slow->duration_s);
    put_number(ctx, report, "requests_per_s", point_metrics->service.requests_per_s);
    put_with_range(ctx, report, "output_tokens_per_s", point_metrics->service.output_tokens_per_s,
                   metrics->output_tokens / fast->duration_s, metrics->output_tokens / slow->duration_s);
    put_number(ctx, report, "total_tokens_per_s",
               (metrics->input_tokens + metrics->output_tokens) / metrics->duration_s);
    put_number(ctx, report, "output_tokens_per_s_per_chip",
               point_metrics->service.output_tokens_per_s / point_metrics->chip_count);
    put_number(ctx, report, "cost_per_million_tokens_usd", point_metrics->service.cost_per_million_usd);
    put_latency(ctx, put_object(ctx, report, "ttft_s"), metrics->ttft_s, fast->ttft_s, slow->ttft_s);
    put_latency(ctx, put_object(ctx, report, "tpot_s"), metrics->tpot_s, fast->tpot_s, slow->tpot_s);
    put_latency(ctx, put_object(ctx, report, "itl_s"), metrics->itl_s, fast->itl_s, slow->itl_s);
    put_latency(ctx, put_object(ctx, report, "e2el_s"), metrics->e2el_s, fast->e2el_s, slow->e2el_s);
    put_string(ctx, report, "least_sure_of", service->work_kind);
    put_number(ctx, report, "mean_open_requests", metrics->request_seconds / metrics->duration_s);
    if (!service->generator.has_targets)
        return;
    json_t *goodput = put_object(ctx, report, "goodput");
    put_number(ctx, goodput, "requests_per_s", metrics->slo_met_count / metrics->duration_s);
    put_number(ctx, goodput, "attainment", point_metrics->service.attainment);
}

static void put_pool(Context *ctx, json_t *object, const ReplicaPool *pool) {
    put_slice(ctx, put_object(ctx, object, "slice"), &pool->machine->chip, &pool->machine->slice);
    put_count(ctx, get_json(object, "slice"), "slices", count_pool_slices(pool));
    put_count(ctx, object, "replicas", pool->replica_count);
    json_t *sharding = put_object(ctx, object, "sharding"), *cache = put_object(ctx, object, "cache");
    put_string(ctx, sharding, "description", describe_sharding(ctx, &pool->latencies->model));
    put_sharding(ctx, sharding, &pool->latencies->model);
    put_count(ctx, object, "weights_bytes", pool->weight_bytes);
    put_count(ctx, cache, "bytes", (double)pool->page_count * pool->page_bytes);
    put_count(ctx, cache, "page_tokens", (double)pool->latencies->scheduler->page_size);
    put_count(ctx, cache, "tokens",
              (double)pool->page_count * (double)pool->latencies->scheduler->page_size * pool->rank_count);
}

static void put_trace_format(Context *ctx, json_t *parent, const LoadGenerator *generator) {
    if (!generator->trace.name)
        return;
    json_t *trace = put_object(ctx, parent, "trace");
    put_string(ctx, trace, "format", generator->trace.name);
    put_string(ctx, trace, "time_unit", trace_time_unit_names[generator->trace.time_unit]);
    if (generator->trace.has_hash_ids)
        put_count(ctx, trace, "block_tokens", generator->load.block_size);
}

static void put_load(Context *ctx, json_t *load, const Service *service) {
    const LoadGenerator *generator = &service->generator;
    put_trace_format(ctx, load, generator);
    put_count(ctx, load, "prompts", generator->load.requests.count);
    put_number(ctx, load, "request_rate", compute_arrival_rate(&generator->load));
    put_number(ctx, load, "max_concurrency",
               generator->concurrency < MAX_REQUEST_COUNT ? (double)generator->concurrency : INFINITY);
    put_number(ctx, load, "mean_input_tokens",
               service->metrics->input_tokens / service->metrics->completed_count);
    put_number(ctx, load, "mean_output_tokens",
               service->metrics->output_tokens / service->metrics->completed_count);
}

static void put_counters(Context *ctx, json_t *report, const ServingMetrics *metrics) {
    json_t *tokens = put_object(ctx, report, "tokens"), *steps = put_object(ctx, report, "steps"),
           *cache = get_json(report, "cache");
    put_count(ctx, tokens, "input", metrics->input_tokens);
    put_count(ctx, tokens, "output", metrics->output_tokens);
    put_count(ctx, tokens, "computed", metrics->computed_tokens);
    put_count(ctx, tokens, "padding", metrics->padding_tokens);
    put_count(ctx, tokens, "reused", metrics->prefix_hit_tokens);
    put_count(ctx, tokens, "lost", metrics->preempted_tokens);
    put_count(ctx, tokens, "wrong_drafts", metrics->rejected_draft_tokens);
    put_count(ctx, steps, "count", metrics->step_count);
    put_number(ctx, steps, "model_s", metrics->time.model_s);
    put_number(ctx, steps, "attention_s", metrics->time.attention_s);
    put_number(ctx, steps, "overhead_s", metrics->time.overhead_s);
    put_number(ctx, steps, "host_s", metrics->time.host_s);
    put_number(ctx, cache, "peak_share", metrics->peak_cache_usage);
    put_count(ctx, cache, "preemptions", metrics->preemption_count);
    put_count(ctx, cache, "pages_held_at_end", metrics->final_used_page_count);
    put_count(ctx, cache, "transfer_bytes", metrics->transfer_bytes);
}

static const char *describe_queueing_cause(const ReplicaTime *time, double busy_s) {
    if (time->blocked_on_kv_cache_s > busy_s / 4)
        return "Requests wait for free KV cache blocks. ";
    return time->blocked_on_max_seqs_s > busy_s / 4 ? "Requests wait because the batch is at --max-num-seqs. "
                                                    : "";
}

static const char *summarize_service(Context *ctx, const Service *service) {
    const ServingMetrics *metrics = service->metrics;
    const ReplicaTime *time = &metrics->time;
    double busy_s = time->model_s + time->attention_s + time->overhead_s + time->host_s;
    const char *overload = "";
    if (is_overloaded(service))
        overload = format_string(ctx, "Overloaded: %.3g requests arrive per second, and %.3g are served. ",
                                 compute_arrival_rate(&service->generator.load), service->saturated_rate);
    return format_string(
        ctx, "%s%sSteps with prefill take %s of the replicas' time, and decode-only steps %s.", overload,
        describe_queueing_cause(time, busy_s), format_percent(ctx, time->with_prefill_s / busy_s),
        format_percent(ctx, 1 - time->with_prefill_s / busy_s));
}

static void put_history(Context *ctx, json_t *history, const ServingMetrics *metrics) {
    for (const ServingSnapshot *snapshot = metrics->snapshots;
         snapshot < metrics->snapshots + metrics->snapshot_count; snapshot++) {
        json_t *row = put_object(ctx, history, nullptr);
        put_number(ctx, row, "time_s", snapshot->time_s);
        put_count(ctx, row, "waiting", snapshot->waiting_count);
        put_count(ctx, row, "running", snapshot->running_count);
        put_number(ctx, row, "cache_share", snapshot->cache_usage);
    }
}

void put_service(Context *ctx, json_t *report, const Service *service, StringList changes) {
    const Deployment *deployment = &service->deployment;
    Metrics point_metrics = compute_service_metrics(ctx, service);
    put_string(ctx, report, "name", service->name);
    put_string(ctx, report, "phase", phase_names[PHASE_SERVE]);
    put_string(ctx, report, "engine", deployment->scheduler->engine);
    put_string(ctx, report, "summary", summarize_service(ctx, service));
    put_metrics(ctx, report, service, &point_metrics);
    put_load(ctx, put_object(ctx, report, "load"), service);
    put_pool(ctx, report, &deployment->main);
    if (deployment->prefill.replica_count)
        put_pool(ctx, put_object(ctx, report, "prefill"), &deployment->prefill);
    put_number(ctx, report, "chips", point_metrics.chip_count);
    put_number(ctx, report, "price_per_hour_usd", point_metrics.service.price_per_hour_usd);
    put_counters(ctx, report, service->metrics);
    put_strings(ctx, put_array(ctx, report, "changes"), changes);
    put_validation(ctx, report, &deployment->main.machine->chip);
    put_history(ctx, put_array(ctx, report, "history"), service->metrics);
}

void put_latency_curve(Context *ctx, json_t *report, LatencyCurve curve) {
    json_t *points = put_array(ctx, report, "curve");
    for (int i = 0; i < curve.count; i++) {
        json_t *point = put_object(ctx, points, nullptr);
        put_count(ctx, point, "concurrency", curve.items[i].concurrency);
        put_number(ctx, point, "output_tokens_per_s_per_chip", curve.items[i].output_tokens_per_s_per_chip);
        put_number(ctx, point, "ttft_median_s", curve.items[i].ttft_median_s);
        put_number(ctx, point, "tpot_median_s", curve.items[i].tpot_median_s);
    }
}

static const char *summarize_capacity_plan(Context *ctx, const CapacityRow *best) {
    if (best->result->error)
        return "Nothing that was tried meets the targets.";
    const Metrics *point_metrics = &best->result->metrics;
    return format_string(ctx,
                         "The cheapest is %.0f replica%s (%s) on %s chips of %s, at %s per hour. That number "
                         "is limited by %s.",
                         point_metrics->service.replica_count,
                         point_metrics->service.replica_count == 1 ? "" : "s", point_metrics->sharding,
                         format_count(ctx, point_metrics->chip_count), best->generation,
                         format_dollars(ctx, point_metrics->service.price_per_hour_usd),
                         point_metrics->service.limiting_factor);
}

void put_capacity_plan(Context *ctx, json_t *report, const CapacityPlan *plan, StringList changes) {
    put_number(ctx, report, "request_rate", compute_arrival_rate(&plan->clients.load));
    put_trace_format(ctx, report, &plan->clients);
    put_number(ctx, report, "attainment", plan->attainment);
    put_string(ctx, report, "targets", plan->targets);
    put_string(ctx, report, "name", plan->name);
    put_string(ctx, report, "phase", phase_names[PHASE_SERVE]);
    put_string(ctx, report, "summary", summarize_capacity_plan(ctx, plan->rows.items));
    json_t *rows = put_array(ctx, report, "rows"), *results = put_array(ctx, report, "results");
    for (int i = 0; i < plan->rows.count; i++) {
        const CapacityRow *deployment = &plan->rows.items[i];
        json_t *row = put_object(ctx, rows, nullptr);
        put_string(ctx, row, "flags", deployment->flags);
        put_string(ctx, row, "generation", deployment->generation);
        put_point_result(ctx, row, deployment->result, false);
        put_string(ctx, row, "limit", deployment->result->metrics.service.limiting_factor);
        put_bool(ctx, row, "too_close_to_call", deployment->is_too_close_to_call);
    }
    for (int i = 0; i < plan->top_services.count; i++) {
        json_t *result = put_object(ctx, results, nullptr);
        put_service(ctx, result, &plan->top_services.items[i].service, changes);
        put_latency_curve(ctx, result, plan->top_services.items[i].curve);
    }
}
