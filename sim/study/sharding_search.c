// The search has three rounds: all shardings with full rematerialization; remat policies and gradient
// accumulation for the top candidates; and other slice shapes for the best of those.
#include "study/sharding_search.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "study/result/metrics.h"

constexpr int TOP_CANDIDATE_COUNT = 6;
constexpr int SHAPE_CANDIDATE_COUNT = 3;
constexpr int MAX_SPLIT_FACTOR = 8;

// The settings of one candidate. 1 and nullptr keep the user's or the model's value.
typedef struct {
    int64_t data, pipeline, fsdp, context, tensor, expert;
    int64_t microbatch_count, stage_layers, accumulation;
    const RematConfig *remat;
    const char *slice_name;
} ShardingChoices;

typedef struct {
    ShardingChoices choices;
    const PointResult *result;
    int index; // creation order, for breaking ties
} ShardingCandidate;

typedef struct {
    const Workload *workload;
    RunConfig config; // the user's, with the batch fixed
    WorkerConfig workers;
    const Machine *machine;
    const Model *default_model; // with the default sharding of `run`
    LIST(ShardingCandidate) candidates;
    int evaluated_count;
} ShardingSearch;

static int64_t get_chosen_count(int64_t count) {
    return count > 1 ? count : 0;
}

// Returns the settings that `choices` overrides; the rest are unset.
static StepConfig get_chosen_step(const ShardingChoices *choices) {
    StepConfig step = {
        .degrees = {choices->data, choices->pipeline, choices->fsdp, choices->context, choices->tensor,
                    choices->expert},
        .accumulation_steps = get_chosen_count(choices->accumulation),
        .microbatch_count = get_chosen_count(choices->microbatch_count),
        .layers_per_repeat = get_chosen_count(choices->stage_layers),
        .remat = choices->remat ? *choices->remat : (RematConfig){},
    };
    for (int i = 0; i < DEGREE_COUNT; i++)
        step.degrees[i] = get_chosen_count(step.degrees[i]);
    return step;
}

static void add_candidate(Context *ctx, ShardingSearch *search, ShardingChoices choices) {
    ShardingCandidate candidate = {choices, nullptr, search->candidates.count};
    PUSH(ctx, &search->candidates, candidate);
}

static RunConfig apply_choices(RunConfig config, const ShardingChoices *choices) {
    StepConfig chosen = get_chosen_step(choices), *step = &config.model.step;
    for (int i = 0; i < DEGREE_COUNT; i++)
        step->degrees[i] = get_or_default(chosen.degrees[i], step->degrees[i]);
    step->accumulation_steps = get_or_default(chosen.accumulation_steps, step->accumulation_steps);
    step->microbatch_count = get_or_default(chosen.microbatch_count, step->microbatch_count);
    step->layers_per_repeat = get_or_default(chosen.layers_per_repeat, step->layers_per_repeat);
    if (choices->remat)
        step->remat = chosen.remat;
    if (choices->slice_name)
        config.machine.slice_name = choices->slice_name;
    return config;
}

static Metrics evaluate_candidate(Context *ctx, void *user_data, int point_index) {
    const ShardingSearch *search = user_data;
    RunConfig config = apply_choices(
        search->config, &search->candidates.items[search->evaluated_count + point_index].choices);
    const Machine *machine = build_machine(ctx, &config.machine);
    Simulation simulation = prepare_simulation(ctx, search->workload, machine, &config);
    const double *bytes = simulation.generated.role_bytes;
    double resident_bytes = bytes[ROLE_WEIGHTS] + bytes[ROLE_OPTIMIZER] + bytes[ROLE_CACHE];
    if (resident_bytes > get_device_hbm_size(&machine->chip)) // cannot fit, so skip the simulation
        return (Metrics){.hbm_peak_bytes = resident_bytes,
                         .sharding = describe_sharding(ctx, simulation.model)};
    run_simulation(ctx, &simulation, search->workload, machine);
    return compute_metrics(ctx, &simulation);
}

static const Metrics *get_candidate_metrics(const ShardingCandidate *candidate) {
    return &candidate->result->metrics;
}

static bool is_candidate_simulated(const ShardingCandidate *candidate) {
    return get_candidate_metrics(candidate)->is_simulated;
}

typedef enum {
    CANDIDATE_RANKABLE,
    CANDIDATE_UNRANKABLE,
    CANDIDATE_OUT_OF_MEMORY,
    CANDIDATE_FAILED
} CandidateStatus;

static CandidateStatus get_candidate_status(const ShardingCandidate *candidate) {
    if (candidate->result->error)
        return CANDIDATE_FAILED;
    if (is_rankable(get_candidate_metrics(candidate)))
        return CANDIDATE_RANKABLE;
    return get_candidate_metrics(candidate)->fits ? CANDIDATE_UNRANKABLE : CANDIDATE_OUT_OF_MEMORY;
}

static int compare_values_then_index(double x, double y, const ShardingCandidate *a,
                                     const ShardingCandidate *b) {
    return x != y ? compare_numbers(x, y) : a->index - b->index;
}

static int compare_by_step_time(const void *left, const void *right) {
    if (is_candidate_simulated(left) != is_candidate_simulated(right))
        return is_candidate_simulated(right) - is_candidate_simulated(left);
    return compare_values_then_index(get_candidate_metrics(left)->step_time_s,
                                     get_candidate_metrics(right)->step_time_s, left, right);
}

static int compare_by_rank(const void *left, const void *right) {
    if (get_candidate_status(left) != get_candidate_status(right))
        return (int)get_candidate_status(left) - (int)get_candidate_status(right);
    if (get_candidate_status(left) == CANDIDATE_RANKABLE)
        return compare_by_step_time(left, right);
    return compare_values_then_index(get_candidate_metrics(left)->hbm_peak_bytes,
                                     get_candidate_metrics(right)->hbm_peak_bytes, left, right);
}

static void evaluate_pending_candidates(Context *ctx, ShardingSearch *search) {
    int count = search->candidates.count - search->evaluated_count;
    const PointResult **results = NEW_ARRAY(ctx, const PointResult *, count);
    PointEvaluator evaluator = {search, evaluate_candidate, nullptr, search->evaluated_count,
                                search->candidates.count};
    if (!evaluate_points(ctx, search->workers, evaluator, results, count))
        fail_as(ctx, FAILURE_CANCELLED, "the search was stopped");
    for (int i = 0; i < count; i++)
        search->candidates.items[search->evaluated_count++].result = results[i];
    qsort(search->candidates.items, (size_t)search->evaluated_count, sizeof(ShardingCandidate),
          compare_by_rank);
}

// Returns the user's value of `degree`, or else the common divisors of `dimension` and the device count up to
// `max_degree`.
static IntList list_degree_values(Context *ctx, const ShardingSearch *search, ParallelismKind degree,
                                  int64_t dimension, int64_t max_degree) {
    IntList values = {0};
    int64_t user_degree = search->config.model.step.degrees[degree];
    if (user_degree)
        PUSH(ctx, &values, user_degree);
    for (int64_t value = 1; !user_degree && value <= min_int(dimension, max_degree); value++)
        if (dimension % value == 0 && count_machine_devices(search->machine) % value == 0)
            PUSH(ctx, &values, value);
    return values;
}

typedef struct {
    int64_t tensor, expert, context, pipeline;
} InnerDegrees;

// Returns the largest multiple of `stage_count`, up to MAX_SPLIT_FACTOR per stage, that divides
// `sequence_count`, or 0 if there is none.
static int64_t choose_microbatch_count(int64_t sequence_count, int64_t stage_count) {
    for (int64_t count = MAX_SPLIT_FACTOR * stage_count; count >= stage_count; count -= stage_count)
        if (sequence_count % count == 0)
            return count;
    return 0;
}

static void add_sharding(Context *ctx, ShardingSearch *search, InnerDegrees inner, int64_t data,
                         int64_t fsdp) {
    int64_t batch_divisor = data * fsdp * inner.expert * search->default_model->accumulation_steps;
    int64_t microbatch_count =
        choose_microbatch_count(search->default_model->batch / batch_divisor, inner.pipeline);
    if (search->default_model->batch % batch_divisor || !microbatch_count)
        return;
    ShardingChoices choices = {data,
                               inner.pipeline,
                               fsdp,
                               inner.context,
                               inner.tensor,
                               inner.expert,
                               .microbatch_count = 1,
                               .stage_layers = 1,
                               .accumulation = 1};
    if (inner.pipeline > 1 && !search->config.model.step.microbatch_count)
        choices.microbatch_count = microbatch_count;
    add_candidate(ctx, search, choices);

    // Across slices, fewer DCN transfers can outweigh a longer pipeline bubble.
    int64_t layers_per_stage =
        get_pipelined_kind(&search->default_model->transformer)->count / inner.pipeline;
    if (inner.pipeline == 1 || layers_per_stage == 1 || search->machine->slice_count == 1 ||
        search->default_model->schedule != SCHEDULE_CIRCULAR || search->config.model.step.layers_per_repeat)
        return;
    choices.stage_layers = layers_per_stage;
    add_candidate(ctx, search, choices);
}

// Splits the remaining devices between data parallelism and FSDP. Tries the SMALL_DATA_DEGREE_COUNT smallest
// data degrees and the largest.
static void add_data_fsdp_splits(Context *ctx, ShardingSearch *search, InnerDegrees inner) {
    constexpr int SMALL_DATA_DEGREE_COUNT = 3;
    int64_t device_count = count_machine_devices(search->machine),
            inner_device_count = inner.tensor * inner.expert * inner.context * inner.pipeline;
    if (device_count % inner_device_count)
        return;
    int64_t outer_device_count = device_count / inner_device_count,
            fsdp = search->config.model.step.degrees[DEGREE_FSDP];
    IntList data = list_degree_values(ctx, search, DEGREE_DATA, outer_device_count, outer_device_count);
    for (int i = 0, tried_count = 0; i < data.count; i++) {
        int64_t degree = data.items[i];
        if (outer_device_count % degree || (fsdp && fsdp != outer_device_count / degree))
            continue;
        bool does_fsdp_cross_slices = degree * inner.pipeline % search->machine->slice_count != 0;
        bool should_try = degree == 1; // if FSDP spans slices, it uses all remaining devices
        if (!does_fsdp_cross_slices)
            should_try = tried_count++ < SMALL_DATA_DEGREE_COUNT || degree == outer_device_count;
        if (should_try)
            add_sharding(ctx, search, inner, degree, outer_device_count / degree);
    }
}

static void add_shardings(Context *ctx, ShardingSearch *search) {
    constexpr int MAX_TENSOR_DEGREE = 64;
    constexpr int MIN_CONTEXT_SHARD_LENGTH = 2048;
    const Transformer *model = &search->default_model->transformer;
    ModelPhase phase = search->default_model->phase;
    int64_t tensor_dimension = model->kv_head_count > 1 ? model->head_count : model->d_ff;
    bool can_split_sequences = phase != PHASE_DECODE && !model->linear.head_count;
    int64_t max_context_degree =
        can_split_sequences ? max_int(model->seq_len / MIN_CONTEXT_SHARD_LENGTH, 1) : 1;
    int64_t max_stage_count =
        phase == PHASE_TRAIN ? max_int(MAX_SPLIT_FACTOR, search->machine->slice_count) : 1;
    IntList tensor = list_degree_values(ctx, search, DEGREE_TENSOR, tensor_dimension, MAX_TENSOR_DEGREE);
    IntList expert = list_degree_values(ctx, search, DEGREE_EXPERT, model->expert_count, model->expert_count);
    IntList context = list_degree_values(ctx, search, DEGREE_CONTEXT, model->seq_len, max_context_degree);
    IntList pipeline =
        list_degree_values(ctx, search, DEGREE_PIPELINE, get_pipelined_kind(model)->count, max_stage_count);
    // Pipelining is tried only with the minimum context parallelism.
    for (int t = 0; t < tensor.count; t++)
        for (int e = 0; e < expert.count; e++)
            for (int c = 0; c < context.count; c++)
                for (int p = 0; p < (c ? 1 : pipeline.count); p++)
                    add_data_fsdp_splits(ctx, search,
                                         (InnerDegrees){tensor.items[t], expert.items[e], context.items[c],
                                                        pipeline.items[p]});
}

// Returns the best-ranked candidates, followed by the fastest of the rest, which may fit with another remat
// policy.
static ShardingCandidate *select_top_candidates(Context *ctx, const ShardingSearch *search, int *count) {
    int best_count = (int)min_int(TOP_CANDIDATE_COUNT, search->evaluated_count);
    ShardingCandidate *all =
        copy_array(ctx, search->candidates.items, (size_t)search->evaluated_count, sizeof *all);
    qsort(all + best_count, (size_t)(search->evaluated_count - best_count), sizeof *all,
          compare_by_step_time);
    *count = (int)min_int(TOP_CANDIDATE_COUNT + TOP_CANDIDATE_COUNT / 2, search->evaluated_count);
    return all;
}

static void add_remat_policies(Context *ctx, ShardingSearch *search, const ShardingCandidate *base) {
    constexpr int INPUT = TENSOR_BIT(TENSOR_LAYER_INPUT);
    constexpr int CONTEXT = TENSOR_BIT(TENSOR_CONTEXT);
    constexpr int PROJECTIONS =
        TENSOR_BIT(TENSOR_QUERY) | TENSOR_BIT(TENSOR_KEY) | TENSOR_BIT(TENSOR_VALUE) | TENSOR_BIT(TENSOR_OUT);
    static const RematConfig policies[] = {
        {.offloaded_tensors = {true, INPUT}}, {.offloaded_tensors = {true, INPUT | PROJECTIONS}},
        {.saved_tensors = {true, CONTEXT}},   {.saved_tensors = {true, CONTEXT | PROJECTIONS}},
        {.policy = {true, REMAT_MINIMAL}},    {.policy = {true, REMAT_NONE}},
    };
    const StepConfig *user_step = &search->config.model.step;
    bool has_user_remat = user_step->remat.policy.is_set || user_step->remat.saved_tensors.is_set ||
                          user_step->remat.offloaded_tensors.is_set;
    ShardingChoices choices = base->choices;
    int max_accumulation = user_step->accumulation_steps || choices.pipeline > 1 ? 1 : MAX_SPLIT_FACTOR;
    int64_t sequence_count = search->default_model->batch / choices.data / choices.fsdp / choices.expert;
    for (int accumulation = 1; accumulation <= max_accumulation && sequence_count % accumulation == 0;
         accumulation *= 2) {
        choices.accumulation = accumulation;
        choices.remat = nullptr;
        if (accumulation > 1) // 1 would duplicate `base`
            add_candidate(ctx, search, choices);
        for (int i = 0; !has_user_remat && i < COUNT_OF(policies); i++) {
            choices.remat = &policies[i];
            add_candidate(ctx, search, choices);
        }
    }
}

static void add_slice_shapes(Context *ctx, ShardingSearch *search) {
    StringList shapes = list_equal_size_shapes(ctx, search->machine);
    const Slice *base_slice = &search->machine->slice;
    for (int i = 0; i < shapes.count; i++) {
        const Slice *slice = &build_machine_on(ctx, &search->config.machine, shapes.items[i])->slice;
        if (slice->is_twisted == base_slice->is_twisted &&
            !memcmp(slice->size, base_slice->size, sizeof slice->size))
            continue;
        for (int j = 0; j < min_int(SHAPE_CANDIDATE_COUNT, search->evaluated_count); j++) {
            ShardingCandidate candidate = search->candidates.items[j];
            candidate.choices.slice_name = shapes.items[i];
            if (get_candidate_status(&candidate) == CANDIDATE_RANKABLE)
                add_candidate(ctx, search, candidate.choices);
        }
    }
}

ShardingSearchResult search_shardings(Context *ctx, const Workload *workload, const RunConfig *config,
                                      WorkerConfig workers) {
    ShardingSearch search = {workload, *config, workers, .machine = build_machine(ctx, &config->machine)};
    search.default_model = build_model(ctx, &config->model, search.machine);
    search.config.model.step.batch = search.default_model->batch;
    search.config.simulation.records_timeline = false;
    add_shardings(ctx, &search);
    if (!search.candidates.count)
        fail(ctx, "no sharding of %s uses all %d devices with --batch %" PRId64, search.workload->name,
             count_machine_devices(search.machine), search.default_model->batch);
    evaluate_pending_candidates(ctx, &search);
    if (get_candidate_status(search.candidates.items) == CANDIDATE_FAILED)
        fail(ctx, "%s", search.candidates.items[0].result->error);

    int count;
    const ShardingCandidate *best = select_top_candidates(ctx, &search, &count);
    for (int i = 0; i < count && search.default_model->phase == PHASE_TRAIN; i++)
        if (is_candidate_simulated(&best[i]))
            add_remat_policies(ctx, &search, &best[i]);
    evaluate_pending_candidates(ctx, &search);
    if (!strchr(config->machine.slice_name, ':') && !search.machine->slice.graph_topology)
        add_slice_shapes(ctx, &search);
    evaluate_pending_candidates(ctx, &search);

    ShardingSearchResult result = {
        .name = search.workload->name, .model = search.default_model, .machine = search.machine};
    for (int i = 0;
         i < search.candidates.count && get_candidate_status(&search.candidates.items[i]) != CANDIDATE_FAILED;
         i++) {
        const ShardingCandidate *candidate = &search.candidates.items[i];
        PUSH(ctx, &result.rows,
             (ShardingRow){get_chosen_step(&candidate->choices), candidate->choices.slice_name,
                           .result = candidate->result});
    }
    const PointResult *fastest = search.candidates.items[0].result;
    for (int i = 0; i < fastest->warnings.count && fastest->metrics.fits; i++)
        add_warning(ctx, "%s", fastest->warnings.items[i]);
    return result;
}
