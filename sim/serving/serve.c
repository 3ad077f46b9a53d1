// The load generator's side of a simulation: arrivals, the concurrency limit, and latency measurement.
#include <math.h>

#include "base/arithmetic.h"
#include "serving/cluster.h"

static void update_in_flight_count(Cluster *cluster, int delta) {
    cluster->metrics->request_seconds +=
        cluster->in_flight_count * to_seconds(cluster->queue.now - cluster->in_flight_change_time);
    cluster->in_flight_change_time = cluster->queue.now;
    cluster->in_flight_count += delta;
}

// A sequence whose `request` is nullptr was rejected as too long.
static void send_requests(Cluster *cluster) {
    Fleet *fleet = cluster->prefill.replica_count ? &cluster->prefill : &cluster->main;
    while (cluster->sent_count < cluster->arrived_count &&
           cluster->in_flight_count < cluster->generator->concurrency) {
        Sequence *sequence = &cluster->sequences[cluster->sent_count++];
        if (!sequence->request)
            continue;
        update_in_flight_count(cluster, 1);
        sequence->send_time = cluster->queue.now;
        submit_sequence(route_request(cluster, fleet, sequence->request), sequence);
    }
}

static void report_finished_requests(const Cluster *cluster) {
    int64_t done_count = (int64_t)(cluster->metrics->completed_count + cluster->metrics->rejected_count);
    if (!report_progress(cluster->progress, done_count, cluster->generator->load.requests.count))
        fail_as(cluster->ctx, FAILURE_CANCELLED, "stopped");
}

void finish_request(Cluster *cluster, const Sequence *sequence) {
    const InferenceRequest *request = sequence->request;
    const LatencyTargets *targets = &cluster->generator->targets;
    ServingMetrics *metrics = cluster->metrics;
    double ttft_s = to_seconds(sequence->first_token_time - sequence->send_time);
    double e2el_s = to_seconds(sequence->last_token_time - sequence->send_time);
    double tpot_s = request->output_length > 1 ? (e2el_s - ttft_s) / (request->output_length - 1) : 0;
    add_samples(&cluster->ttft, ttft_s, 1);
    add_samples(&cluster->e2el, e2el_s, 1);
    if (request->output_length > 1)
        add_samples(&cluster->tpot, tpot_s, 1);
    if (ttft_s > targets->ttft_s)
        metrics->ttft_miss_count++;
    if (tpot_s > targets->tpot_s)
        metrics->tpot_miss_count++;
    if (e2el_s > targets->e2el_s)
        metrics->e2el_miss_count++;
    if (ttft_s <= targets->ttft_s && tpot_s <= targets->tpot_s && e2el_s <= targets->e2el_s) {
        metrics->slo_met_count++;
        metrics->slo_met_by_batch[(sequence - cluster->sequences) * ATTAINMENT_BATCH_COUNT /
                                  cluster->generator->load.requests.count]++;
    }
    metrics->completed_count++;
    metrics->input_tokens += request->input_length;
    metrics->output_tokens += sequence->num_output_tokens;
    update_in_flight_count(cluster, -1);
    send_requests(cluster);
    report_finished_requests(cluster);
}

// Adds the request counts of `fleet` to `snapshot`, and sets its `cache_usage`.
static void add_fleet_to_snapshot(const Fleet *fleet, ServingSnapshot *snapshot) {
    double page_count = 0, available_page_count = 0;
    for (const Replica *replica = fleet->replicas; replica < fleet->replicas + fleet->replica_count;
         replica++)
        for (const RankScheduler *rank = replica->ranks; rank < replica->ranks + fleet->ranks_per_replica;
             rank++) {
            snapshot->waiting_count += rank->waiting.count;
            snapshot->running_count += rank->running.count;
            page_count += (double)replica->pool->page_count;
            available_page_count += (double)count_available_pages(&rank->cache);
        }
    snapshot->cache_usage = page_count > 0 ? 1 - available_page_count / page_count : 0;
}

static ServingSnapshot create_snapshot(const Cluster *cluster) {
    ServingSnapshot snapshot = {.time_s = to_seconds(cluster->queue.now)};
    add_fleet_to_snapshot(&cluster->prefill, &snapshot);
    add_fleet_to_snapshot(&cluster->main, &snapshot);
    return snapshot;
}

// When the array is full, it is downsampled by 2 and the snapshot interval grows to match.
void take_snapshot(Cluster *cluster) {
    ServingMetrics *metrics = cluster->metrics;
    if (cluster->queue.now < cluster->next_snapshot_time)
        return;
    if (metrics->snapshot_count == MAX_SERVING_SNAPSHOTS) {
        metrics->snapshot_count /= 2;
        for (size_t i = 0; i < MAX_SERVING_SNAPSHOTS / 2; i++)
            metrics->snapshots[i] = metrics->snapshots[2 * i];
        cluster->snapshot_interval = cluster->queue.now / metrics->snapshot_count;
    }
    ServingSnapshot snapshot = create_snapshot(cluster);
    metrics->snapshots[metrics->snapshot_count++] = snapshot;
    metrics->peak_cache_usage = fmax(metrics->peak_cache_usage, snapshot.cache_usage);
    metrics->peak_running_count = fmax(metrics->peak_running_count, snapshot.running_count);
    cluster->next_snapshot_time = saturating_add(cluster->queue.now, max_int(cluster->snapshot_interval, 1));
    report_finished_requests(cluster);
}

static Time get_next_arrival_time(const Cluster *cluster) {
    return to_time(cluster->generator->load.requests.items[cluster->arrived_count].arrival_s);
}

static void on_arrival(void *user_data) {
    Cluster *cluster = user_data;
    int count = cluster->generator->load.requests.count;
    Time now = cluster->queue.now;
    while (cluster->arrived_count < count && get_next_arrival_time(cluster) <= now)
        cluster->arrived_count++;
    send_requests(cluster);
    if (cluster->arrived_count < count)
        schedule_event(&cluster->queue, &cluster->arrival_event, get_next_arrival_time(cluster) - now);
}

// All ranks of a fleet are identical, so only the first is checked. An empty fleet rejects nothing.
static bool does_fleet_reject(const Fleet *fleet, const InferenceRequest *request) {
    return fleet->replica_count && !can_fit_request(&fleet->replicas[0].ranks[0], request);
}

static void create_sequences(Cluster *cluster) {
    const RequestLoad *load = &cluster->generator->load;
    cluster->sequences = NEW_ARRAY(cluster->ctx, Sequence, load->requests.count);
    for (int i = 0; i < load->requests.count; i++) {
        const InferenceRequest *request = &load->requests.items[i];
        if (does_fleet_reject(&cluster->main, request) || does_fleet_reject(&cluster->prefill, request))
            cluster->metrics->rejected_count++;
        else
            cluster->sequences[i].request = request;
    }
}

static void accumulate_fleet_counters(const Fleet *fleet, ServingMetrics *metrics) {
    for (const Replica *replica = fleet->replicas; replica < fleet->replicas + fleet->replica_count;
         replica++)
        for (const RankScheduler *rank = replica->ranks; rank < replica->ranks + fleet->ranks_per_replica;
             rank++) {
            metrics->preemption_count += (double)rank->preemption_count;
            metrics->preempted_tokens += (double)rank->preempted_token_count;
            metrics->prefix_hit_tokens += (double)rank->prefix_hit_token_count;
            metrics->final_used_page_count +=
                (double)(replica->pool->page_count - count_available_pages(&rank->cache));
        }
}

// A wait is negligible if it is at most a tenth of the time that the final queue took to drain.
static BusyPeriod find_last_busy_period(const Cluster *cluster) {
    const RequestLoad *load = &cluster->generator->load;
    int count = load->requests.count;
    double drained_s = 0;
    for (int i = 0; i < count; i++)
        drained_s = fmax(drained_s, to_seconds(cluster->sequences[i].admit_time));
    double max_negligible_wait_s = fmax(drained_s - load->requests.items[count - 1].arrival_s, 0) / 10;
    BusyPeriod period = {};
    for (int i = count - 1; i >= 0; i--) {
        const Sequence *sequence = &cluster->sequences[i];
        if (!sequence->request)
            continue;
        period = (BusyPeriod){drained_s - to_seconds(sequence->admit_time), count - 1 - i};
        if (to_seconds(sequence->admit_time) - sequence->request->arrival_s <= max_negligible_wait_s)
            break;
    }
    return period;
}

static void finalize_serving_metrics(const Cluster *cluster) {
    ServingMetrics *metrics = cluster->metrics;
    metrics->last_busy_period = find_last_busy_period(cluster);
    metrics->duration_s = to_seconds(cluster->queue.now);
    metrics->ttft_s = compute_percentiles(&cluster->ttft);
    metrics->tpot_s = compute_percentiles(&cluster->tpot);
    metrics->itl_s = compute_percentiles(&cluster->itl);
    metrics->e2el_s = compute_percentiles(&cluster->e2el);
    accumulate_fleet_counters(&cluster->main, metrics);
    accumulate_fleet_counters(&cluster->prefill, metrics);
}

const ServingMetrics *simulate_serving(Context *ctx, const Deployment *deployment,
                                       const LoadGenerator *generator, double slowdown_factor,
                                       Progress progress) {
    Cluster *cluster = NEW(ctx, Cluster);
    *cluster = (Cluster){.ctx = ctx,
                         .deployment = deployment,
                         .generator = generator,
                         .slowdown_factor = slowdown_factor,
                         .progress = progress,
                         .metrics = NEW(ctx, ServingMetrics),
                         .queue = {.ctx = ctx},
                         .random_state = ~generator->seed,
                         .arrival_event = {.callback = on_arrival, .user_data = cluster}};
    cluster->ttft = create_latency_histogram(ctx);
    cluster->tpot = create_latency_histogram(ctx);
    cluster->itl = create_latency_histogram(ctx);
    cluster->e2el = create_latency_histogram(ctx);
    init_fleet(cluster, &cluster->main, &deployment->main);
    init_fleet(cluster, &cluster->prefill, &deployment->prefill);
    create_sequences(cluster);
    schedule_event(&cluster->queue, &cluster->arrival_event, 0);
    run_events(&cluster->queue);
    if (cluster->queue.now == MAX_TIME)
        fail(ctx, "serving these requests takes more than 106 days, which is the limit");
    finalize_serving_metrics(cluster);
    return cluster->metrics;
}
