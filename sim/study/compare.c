// Evaluates one workload on each slice, and finds the fastest and the cheapest.
#include "study/compare.h"

#include <string.h>

#include "base/text.h"

typedef struct {
    Context *comparison_ctx; // outlives the candidate's context
    const SliceComparison *comparison;
    Candidate *candidate;
    CandidateObserver *observe;
    void *observer;
    CandidateDetails details;
} CandidateEvaluation;

static void evaluate_workload(Context *ctx, void *argument) {
    CandidateEvaluation *evaluation = argument;
    Candidate *candidate = evaluation->candidate;
    CandidateDetails *details = &evaluation->details;
    const Workload *workload = evaluation->comparison->workload;
    const RunConfig *config = &evaluation->comparison->config;
    if (evaluation->comparison->kind == COMPARISON_OF_SERVICES) {
        details->service = prepare_service(ctx, workload, candidate->machine, config);
        run_service(ctx, &details->service, evaluation->comparison->progress);
        warn_if_not_steady(ctx, &details->service);
        details->curve = measure_latency_curve(ctx, &details->service);
        candidate->metrics = compute_service_metrics(ctx, &details->service);
        set_service_error(&candidate->metrics, &candidate->machine->chip);
        return;
    }
    details->simulation = simulate_workload(ctx, workload, candidate->machine, config);
    details->workload_metrics = compute_workload_metrics(ctx, &details->simulation);
    candidate->throughput = compute_throughput(&details->simulation);
    candidate->metrics = compute_metrics(ctx, &details->simulation);
    candidate->metrics.pareto_time_s = 1 / candidate->throughput;
}

static void evaluate_candidate(Context *ctx, void *argument) {
    CandidateEvaluation *evaluation = argument;
    Candidate *candidate = evaluation->candidate;
    Context *comparison_ctx = evaluation->comparison_ctx;
    const SliceComparison *comparison = evaluation->comparison;
    ComparisonKind kind = comparison->kind;
    if (kind == COMPARISON_OF_COLLECTIVES) {
        evaluation->details.collective =
            run_collective_study(ctx, candidate->machine, &comparison->config.simulation,
                                 &comparison->collective, comparison->progress);
    } else if (!context_try(ctx, evaluate_workload, evaluation)) {
        if (kind != COMPARISON_OF_SERVICES || get_context_failure(ctx) != FAILURE_INPUT)
            fail_as(ctx, get_context_failure(ctx),
                    format_string(ctx, "on %s: %s", candidate->machine->slice.name, get_context_error(ctx)));
        candidate->error = format_string(comparison_ctx, "%s", get_context_error(ctx));
    }
    evaluation->observe(ctx, evaluation->observer, candidate, &evaluation->details);
    for (int i = 0; !candidate->error && i < get_warning_count(ctx); i++)
        PUSH(comparison_ctx, &candidate->warnings, format_string(comparison_ctx, "%s", get_warning(ctx, i)));
}

// A warning that only some candidates have is prefixed with their slices.
static void gather_warnings(Context *ctx, Candidates candidates) {
    for (int i = 0; i < candidates.count; i++)
        for (int w = 0; w < candidates.items[i].warnings.count; w++) {
            const char *warning = candidates.items[i].warnings.items[w];
            StringList names = {};
            for (int j = 0; j < candidates.count; j++)
                if (string_list_contains(candidates.items[j].warnings, warning))
                    PUSH(ctx, &names, candidates.items[j].machine->slice.name);
            if (names.count < candidates.count)
                warning = format_string(ctx, "%s: %s", join_strings(ctx, names, ", "), warning);
            add_warning(ctx, "%s", warning);
        }
}

Ranking rank_candidates(Context *ctx, Candidates candidates) {
    Ranking ranking = {};
    for (int i = 0; i < candidates.count; i++) {
        const Candidate *candidate = &candidates.items[i];
        const Metrics *metrics = &candidate->metrics;
        if (!is_rankable(metrics))
            continue;
        ranking.ranked_count++;
        if (!ranking.fastest || metrics->pareto_time_s < ranking.fastest->metrics.pareto_time_s)
            ranking.fastest = candidate;
        bool has_price = metrics->pareto_cost_usd > 0 || metrics->is_serving;
        if (has_price &&
            (!ranking.cheapest || metrics->pareto_cost_usd < ranking.cheapest->metrics.pareto_cost_usd))
            ranking.cheapest = candidate;
    }
    StringList names = {};
    for (int i = 0; ranking.fastest && i < candidates.count; i++)
        if (is_statistical_tie(&candidates.items[i].metrics, &ranking.fastest->metrics))
            PUSH(ctx, &names, candidates.items[i].machine->slice.name);
    ranking.statistical_ties = join_strings(ctx, names, ", ");
    return ranking;
}

void add_comparison_slice(Context *ctx, SliceComparison *comparison, const char *slice_name,
                          const char *flags) {
    const Machine *machine = build_machine_on(ctx, &comparison->config.machine, slice_name);
    PUSH(ctx, &comparison->candidates, (Candidate){machine, .flags = flags});
}

void run_comparison(Context *ctx, SliceComparison *comparison, CandidateObserver *observe, void *observer) {
    for (int i = 0; i < comparison->candidates.count; i++)
        run_in_child_context(ctx, evaluate_candidate,
                             &(CandidateEvaluation){ctx, comparison, &comparison->candidates.items[i],
                                                    observe, .observer = observer});
    gather_warnings(ctx, comparison->candidates);
}
