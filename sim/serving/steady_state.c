// A queue keeps growing if requests arrive faster, on average, than they are served while there is a queue.
// Comparing those two rates ignores bursts, which lengthen a queue without changing either.
#include "serving/steady_state.h"

#include <math.h>

constexpr int GROWTH_FACTOR = 3; // of the request count per extension

// Returns the squared coefficient of variation of the input or output lengths, whichever is greater.
static double compute_length_variation(const RequestLoad *load) {
    double sums[2] = {}, squares[2] = {};
    for (int i = 0; i < load->requests.count; i++) {
        const double lengths[] = {load->requests.items[i].input_length,
                                  load->requests.items[i].output_length};
        for (int j = 0; j < COUNT_OF(lengths); j++) {
            sums[j] += lengths[j];
            squares[j] += lengths[j] * lengths[j];
        }
    }
    return fmax(
        load->requests.count * fmax(squares[0] / sums[0] / sums[0], squares[1] / sums[1] / sums[1]) - 1, 0);
}

// The requests that would have arrived in the last busy period at the mean rate, less those admitted in it.
static double compute_deficit(const Service *service) {
    BusyPeriod period = service->metrics->last_busy_period;
    return compute_arrival_rate(&service->generator.load) * period.duration_s - period.request_count;
}

// A stable queue's deficit can reach one batch of running requests, plus the sampling error of the request
// lengths.
static bool has_growing_queue(const Service *service) {
    constexpr int STANDARD_ERRORS = 3;
    const RequestLoad *load = &service->generator.load;
    double count = service->metrics->last_busy_period.request_count;
    double variance = count * (1 - count / load->requests.count) * compute_length_variation(load);
    return isfinite(compute_arrival_rate(load)) && count > 0 &&
           compute_deficit(service) >
               service->metrics->peak_running_count + 1 + STANDARD_ERRORS * sqrt(variance);
}

void run_load_once(Context *ctx, Service *service, Progress progress) {
    service->metrics = simulate_serving(ctx, &service->deployment, &service->generator, 1, progress);
    BusyPeriod period = service->metrics->last_busy_period;
    service->saturated_rate = has_growing_queue(service) ? period.request_count / period.duration_s : 0;
}

static double count_steady_state_requests(const Service *service) {
    return MIN_RUN_LIFETIMES * service->metrics->e2el_s.mean * compute_arrival_rate(&service->generator.load);
}

bool is_run_too_short(const Service *service) {
    return isfinite(compute_arrival_rate(&service->generator.load)) &&
           service->generator.load.requests.count < count_steady_state_requests(service);
}

// Returns true if the last busy period is a large fraction of the run and its deficit is positive but
// inconclusive.
static bool is_queue_growth_undecided(const Service *service) {
    constexpr double MIN_BUSY_FRACTION = 0.05;
    return compute_deficit(service) > 0 && service->metrics->last_busy_period.request_count >
                                               MIN_BUSY_FRACTION * service->generator.load.requests.count;
}

// A full KV cache causes preemptions, so a rare burst can cause congestion collapse.
static bool has_collapse_risk(const Service *service) {
    constexpr int MIN_REQUESTS = 20000;
    return service->metrics->preemption_count > 0 && service->generator.load.requests.count < MIN_REQUESTS;
}

double get_max_run_requests(const RandomLoadConfig *config) {
    constexpr double MAX_REQUESTS = 500000;
    constexpr double MAX_OUTPUT_TOKENS = 1e8;
    constexpr double MAX_DURATION_S = 30.0 * SECONDS_PER_DAY;
    return ceil(fmin(fmin(MAX_REQUESTS, MAX_OUTPUT_TOKENS / config->output_tokens),
                     MAX_DURATION_S * config->request_rate));
}

// Returns false, and changes nothing, if the run cannot be made longer.
static bool extend_run(Context *ctx, Service *service, double count, Progress progress) {
    constexpr double GRANULARITY = 1000;
    LoadGenerator *generator = &service->generator;
    count = fmin(ceil(count / GRANULARITY) * GRANULARITY, get_max_run_requests(&generator->random));
    if (count <= generator->load.requests.count)
        return false;
    generator->load = generate_random_load(ctx, &generator->random, (int)count, generator->seed);
    run_load_once(ctx, service, progress);
    return true;
}

void run_to_steady_state(Context *ctx, Service *service, Progress progress) {
    constexpr double LATENCY_MARGIN = 1.3; // fast warm-up requests weigh less in a longer run
    run_load_once(ctx, service, progress);
    if (service->generator.trace.name || isinf(service->generator.random.request_rate))
        return;
    Service longer = *service;
    while (!is_overloaded(&longer) &&
           (is_run_too_short(&longer) || is_queue_growth_undecided(&longer) || has_collapse_risk(&longer))) {
        double count = is_run_too_short(&longer) ? LATENCY_MARGIN * count_steady_state_requests(&longer)
                                                 : GROWTH_FACTOR * longer.generator.load.requests.count;
        if (!extend_run(ctx, &longer, count, progress))
            break;
    }
    if (service->generator.has_default_count)
        *service = longer;
    service->saturated_rate = longer.saturated_rate;
}

typedef struct {
    double mean, standard_error;
} AttainmentEstimate;

// The method of batch means. The warm-up and drain batches are excluded.
static AttainmentEstimate estimate_attainment(const Service *service, double required) {
    constexpr int EDGE_BATCH_COUNT = 2;
    constexpr int INNER_BATCH_COUNT = ATTAINMENT_BATCH_COUNT - 2 * EDGE_BATCH_COUNT;
    double count = service->generator.load.requests.count, sum = 0, squares = 0;
    for (int i = EDGE_BATCH_COUNT; i < EDGE_BATCH_COUNT + INNER_BATCH_COUNT; i++) {
        double size =
            ceil((i + 1) * count / ATTAINMENT_BATCH_COUNT) - ceil(i * count / ATTAINMENT_BATCH_COUNT);
        double fraction = size > 0 ? service->metrics->slo_met_by_batch[i] / size : 1;
        sum += fraction;
        squares += fraction * fraction;
    }
    double variance = (squares - sum * sum / INNER_BATCH_COUNT) / (INNER_BATCH_COUNT - 1) / INNER_BATCH_COUNT;
    double binomial_variance = required * (1 - required) / count;
    return (AttainmentEstimate){sum / INNER_BATCH_COUNT, sqrt(fmax(variance, binomial_variance))};
}

bool has_wide_margin(const Service *service, double attainment) {
    constexpr double MAX_ERROR_BUDGET_FRACTION = 0.05;
    double miss_fraction = 1 - service->metrics->slo_met_count / service->generator.load.requests.count;
    return miss_fraction <= MAX_ERROR_BUDGET_FRACTION * (1 - attainment);
}

bool verify_attainment(Context *ctx, Service *service, double attainment, double utilization) {
    constexpr double STANDARD_ERRORS = 3;
    constexpr double MAX_REQUESTS = 20000; // after which an undecided run is not lengthened
    constexpr double RELAXATION_TIMES = 10;
    constexpr double STEADY_STATE_RUNS = 8;
    // Near saturation a queue's length stays correlated over this many requests.
    double relaxation =
        fmax(1 / service->generator.random.burstiness, 1) / pow(fmax(1 - utilization, 0.02), 2);
    extend_run(ctx, service, fmin(RELAXATION_TIMES * relaxation, 2 * MAX_REQUESTS), (Progress){});
    // Latency and batch size reinforce each other, so misses are correlated over many request lifetimes.
    if (!has_wide_margin(service, attainment) && !is_overloaded(service))
        extend_run(ctx, service,
                   fmin(STEADY_STATE_RUNS * count_steady_state_requests(service), 3 * MAX_REQUESTS),
                   (Progress){});
    while (!is_overloaded(service)) {
        AttainmentEstimate estimate = estimate_attainment(service, attainment);
        double count = service->generator.load.requests.count;
        if (estimate.mean - STANDARD_ERRORS * estimate.standard_error >= attainment)
            return true;
        if (estimate.mean + estimate.standard_error < attainment || count >= MAX_REQUESTS ||
            !extend_run(ctx, service, GROWTH_FACTOR * count, (Progress){}))
            break;
    }
    return false;
}
