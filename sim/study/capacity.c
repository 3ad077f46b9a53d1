// Evaluates each generation's slices in order of size, until larger slices stop lowering the price.
#include "study/capacity.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "serving/replica_search.h"
#include "study/result/range.h"

constexpr char DEFAULT_GENERATIONS[] = "v5e,v5p,v6e,tpu7x";
constexpr int MAX_CHIPS_PER_REPLICA = 256;
constexpr int MAX_TENSOR_DEGREE_WITH_EXPERTS = 8;
constexpr int MAX_SIZES_PAST_BEST = 2;

// One entry of --on: a slice, or a generation with its slices.
typedef struct {
    const char *name;
    LIST(const Machine *) machines; // smallest first
    double min_price;
    int best_size_index; // index in `machines` of the slice with `min_price`
} SliceFamily;

typedef struct {
    SliceFamily *family;
    const Machine *machine;
    int size_index;
    int64_t tensor_degree, expert_degree; // 0 if user-specified
    int index;
    const PointResult *result;
} DeploymentCandidate;

typedef struct {
    const Workload *workload;
    RunConfig config;
    double attainment;
    WorkerConfig workers;
    int64_t head_count, expert_count;
    LIST(SliceFamily) families;
    LIST(DeploymentCandidate) candidates;
    int evaluated_count;
} CapacitySearch;

static SliceFamily create_slice_family(Context *ctx, const MachineConfig *config, const char *name) {
    SliceFamily family = {name, .min_price = INFINITY};
    const Machine *named_machine = build_machine_on(ctx, config, name);
    bool is_generation = !strcmp(to_lowercase(ctx, name), to_lowercase(ctx, named_machine->chip.generation));
    for (int chips = 1; is_generation && chips <= MAX_CHIPS_PER_REPLICA; chips *= 2) {
        SliceList slices = list_slices_with_chip_count(ctx, &named_machine->chip, chips);
        if (slices.count)
            PUSH(ctx, &family.machines, build_machine_on(ctx, config, slices.items[0].name));
    }
    if (!family.machines.count)
        PUSH(ctx, &family.machines, named_machine);
    return family;
}

// Only the smallest slice may have several replicas, since a partition of a larger slice is no better than a
// smaller slice.
static void add_deployment_candidates(Context *ctx, CapacitySearch *search, SliceFamily *family,
                                      int size_index) {
    const Machine *machine = family->machines.items[size_index];
    const int64_t *user_degrees = search->config.model.step.degrees;
    if (user_degrees[DEGREE_TENSOR] || user_degrees[DEGREE_EXPERT] || user_degrees[DEGREE_FSDP]) {
        PUSH(ctx, &search->candidates,
             (DeploymentCandidate){family, machine, size_index, .index = search->candidates.count});
        return;
    }
    for (int64_t device_count = size_index ? machine->slice.device_count : 1;
         device_count <= machine->slice.device_count; device_count *= 2)
        for (int64_t tensor_degree = 1; tensor_degree <= device_count; tensor_degree *= 2) {
            int64_t expert_degree = device_count / tensor_degree;
            bool is_valid = expert_degree == 1 || (tensor_degree <= MAX_TENSOR_DEGREE_WITH_EXPERTS &&
                                                   search->expert_count % expert_degree == 0);
            if (is_valid && search->head_count % tensor_degree == 0)
                PUSH(ctx, &search->candidates,
                     (DeploymentCandidate){family, machine, size_index, tensor_degree, expert_degree,
                                           .index = search->candidates.count});
        }
}

static Service prepare_one_replica(Context *ctx, const CapacitySearch *search,
                                   const DeploymentCandidate *candidate) {
    RunConfig *config = copy_array(ctx, &search->config, 1, sizeof *config);
    config->deployment.replica_count = 1;
    config->machine.slice_name = candidate->machine->slice.name;
    if (candidate->tensor_degree)
        config->model.step.degrees[DEGREE_TENSOR] = candidate->tensor_degree;
    if (candidate->expert_degree > 1)
        config->model.step.degrees[DEGREE_EXPERT] = candidate->expert_degree;
    return prepare_service(ctx, search->workload, build_machine(ctx, &config->machine), config);
}

// Slices are rented whole.
static Metrics evaluate_deployment(Context *ctx, void *study, int point_index) {
    const CapacitySearch *search = study;
    const DeploymentCandidate *candidate = &search->candidates.items[search->evaluated_count + point_index];
    Service one_replica = prepare_one_replica(ctx, search, candidate);
    double best_price = INFINITY; // of earlier rounds, so that the result does not depend on the threads
    for (int i = 0; i < search->families.count; i++)
        best_price = fmin(best_price, search->families.items[i].min_price);
    ReplicaSizing sizing = find_min_replica_count(ctx, &one_replica, search->attainment, best_price);
    run_service(ctx, &sizing.service, (Progress){});
    Metrics metrics = compute_service_metrics(ctx, &sizing.service);
    ServiceMetrics *service = &metrics.service;
    metrics.chip_count =
        (double)ceil_div(sizing.replica_count, sizing.service.deployment.main.replicas_per_slice) *
        candidate->machine->slice.chip_count;
    service->replica_count = sizing.replica_count;
    service->limiting_factor = sizing.bottleneck;
    service->price_per_hour_usd = metrics.chip_count * candidate->machine->chip.price_per_hour;
    service->requests_per_s = sizing.request_rate;
    service->output_tokens_per_s = service->requests_per_s * sizing.service.metrics->output_tokens /
                                   sizing.service.metrics->completed_count;
    service->cost_per_million_usd =
        service->price_per_hour_usd / SECONDS_PER_HOUR / service->output_tokens_per_s * 1e6;
    return metrics;
}

static double get_candidate_price(const DeploymentCandidate *candidate) {
    return candidate->result->error ? INFINITY : candidate->result->metrics.service.price_per_hour_usd;
}

static void evaluate_pending_candidates(Context *ctx, CapacitySearch *search) {
    int count = search->candidates.count - search->evaluated_count;
    const PointResult **results = NEW_ARRAY(ctx, const PointResult *, count);
    PointEvaluator points = {search, evaluate_deployment, .previous_count = search->evaluated_count,
                             .total_count = search->candidates.count};
    if (!evaluate_points(ctx, search->workers, points, results, count))
        fail_as(ctx, FAILURE_CANCELLED, "stopped");
    for (int i = 0; i < count; i++) {
        DeploymentCandidate *candidate = &search->candidates.items[search->evaluated_count++];
        candidate->result = results[i];
        if (get_candidate_price(candidate) < candidate->family->min_price) {
            candidate->family->min_price = get_candidate_price(candidate);
            candidate->family->best_size_index = candidate->size_index;
        }
    }
}

static bool try_next_size(Context *ctx, CapacitySearch *search, int size_index) {
    bool has_more = false;
    for (int i = 0; i < search->families.count; i++) {
        SliceFamily *family = &search->families.items[i];
        const Machine *machine =
            size_index < family->machines.count ? family->machines.items[size_index] : nullptr;
        bool can_improve =
            isinf(family->min_price) || size_index <= family->best_size_index + MAX_SIZES_PAST_BEST;
        if (machine && can_improve &&
            machine->slice.chip_count * machine->chip.price_per_hour < family->min_price) {
            add_deployment_candidates(ctx, search, family, size_index);
            has_more = true;
        }
    }
    evaluate_pending_candidates(ctx, search);
    return has_more;
}

static int compare_by_price_then_latency(const void *left, const void *right) {
    const DeploymentCandidate *a = left, *b = right;
    double first = get_candidate_price(a), second = get_candidate_price(b);
    if (first == second) {
        first = a->result->metrics.step_time_s;
        second = b->result->metrics.step_time_s;
    }
    return first != second ? compare_numbers(first, second) : a->index - b->index;
}

// Returns the default generations and the user's custom chips.
static StringList list_default_families(Context *ctx, const MachineConfig *machine) {
    StringList names = split_string(ctx, DEFAULT_GENERATIONS, ','),
               custom_names = list_custom_generations(ctx, machine);
    for (int i = 0; i < custom_names.count; i++)
        if (!string_list_contains(names, custom_names.items[i]))
            PUSH(ctx, &names, custom_names.items[i]);
    return names;
}

// Slice-independent errors are raised here, and not once per candidate.
static void start_search(Context *ctx, CapacitySearch *search, StringList names, CapacityPlan *plan) {
    MachineConfig *machine = &search->config.machine;
    names = names.count ? names : list_default_families(ctx, machine);
    machine->other_slice_names = names; // so that no chip's config file is reported as unused
    plan->clients = create_load_generator(ctx, &search->config.load);
    if (isinf(compute_arrival_rate(&plan->clients.load)))
        fail_usage(ctx, "give the requests per second, such as --request-rate 50");
    for (int i = 0; i < names.count; i++)
        PUSH(ctx, &search->families, create_slice_family(ctx, machine, names.items[i]));
    Model model = build_replica_model(ctx, &search->config.model, nullptr);
    search->head_count = model.transformer.head_count;
    search->expert_count = model.transformer.expert_count;
}

// The replica count scales with the step time, so a ratio of prices is as uncertain as a ratio of step times.
static bool is_price_too_close_to_call(const DeploymentCandidate *candidate,
                                       const DeploymentCandidate *best) {
    PredictionError errors[2];
    for (int i = 0; i < COUNT_OF(errors); i++) {
        const Chip *chip = &(i ? best : candidate)->machine->chip;
        Range factors = compute_serving_range_factors(chip, "serving");
        errors[i] = make_prediction_error(chip->generation, factors.low_s, factors.high_s, nullptr);
    }
    return candidate != best && !candidate->result->error &&
           log(get_candidate_price(candidate) / get_candidate_price(best)) <=
               estimate_ratio_error(&errors[0], &errors[1]);
}

CapacityPlan search_capacity(Context *ctx, const Workload *workload, const RunConfig *config,
                             CapacityConfig capacity, WorkerConfig workers) {
    CapacityPlan plan = {.attainment = capacity.attainment};
    CapacitySearch search = {workload, *config, capacity.attainment, .workers = workers};
    start_search(ctx, &search, capacity.slice_names, &plan);
    for (int size_index = 0; try_next_size(ctx, &search, size_index);)
        size_index++;
    if (!search.candidates.count)
        fail(ctx, "the %d heads of %s cannot be split over these slices; give --tensor",
             (int)search.head_count, search.workload->name);
    SORT(&search.candidates, compare_by_price_then_latency);
    plan.name = search.workload->name;
    bool *has_top_service = NEW_ARRAY(ctx, bool, search.families.count);
    for (int i = 0; i < search.candidates.count; i++) {
        const DeploymentCandidate *candidate = &search.candidates.items[i];
        PUSH(ctx, &plan.rows,
             (CapacityRow){candidate->machine->slice.name, candidate->machine->chip.generation,
                           candidate->tensor_degree, candidate->expert_degree, candidate->result,
                           .is_too_close_to_call =
                               is_price_too_close_to_call(candidate, search.candidates.items)});
        bool *is_listed = &has_top_service[candidate->family - search.families.items];
        if (candidate->result->error || *is_listed)
            continue;
        *is_listed = true;
        Service one_replica = prepare_one_replica(ctx, &search, candidate);
        Service service =
            run_one_replica(ctx, &one_replica, (int)candidate->result->metrics.service.replica_count);
        run_service(ctx, &service, (Progress){});
        PUSH(ctx, &plan.top_services, (TopService){service, measure_latency_curve(ctx, &service)});
    }
    return plan;
}
