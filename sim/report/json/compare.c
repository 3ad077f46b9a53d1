// The report of `compare`: a result for each slice, and a summary that names the fastest and the cheapest.

#include "report/json/writers.h"

static const char *summarize_steps(Context *ctx, Candidates candidates) {
    Ranking ranking = rank_candidates(ctx, candidates);
    int fitting_count = 0;
    for (int i = 0; i < candidates.count; i++)
        fitting_count += candidates.items[i].metrics.fits;
    if (!fitting_count)
        return "It fits in the HBM of none of these.";
    if (!ranking.fastest)
        return "None of these can be ranked: where it fits, it would not compile or its time is only a lower "
               "bound.";
    const char *fastest = ranking.fastest->machine->slice.name, *price_clause = "", *close_sentence = "";
    if (ranking.cheapest == ranking.fastest)
        price_clause = " and the cheapest";
    else if (ranking.cheapest)
        price_clause = format_string(ctx, ", and %s the cheapest", ranking.cheapest->machine->slice.name);
    if (*ranking.statistical_ties)
        close_sentence =
            format_string(ctx, " %s and %s are too close to call.", fastest, ranking.statistical_ties);
    const char *qualifier = ranking.ranked_count < candidates.count ? "Of those where it fits, " : "";
    if (ranking.ranked_count < fitting_count)
        qualifier = "Of those where it fits, compiles and has an estimate, ";
    return format_string(ctx, "%s%s is the fastest%s.%s", qualifier, fastest, price_clause, close_sentence);
}

static const char *summarize_services(Context *ctx, Candidates candidates) {
    Ranking ranking = rank_candidates(ctx, candidates);
    if (!ranking.fastest || !ranking.cheapest)
        return "None of these can serve it.";
    bool meets_targets = false; // without latency targets, attainment is 1
    for (int i = 0; i < candidates.count; i++)
        meets_targets |= candidates.items[i].metrics.service.attainment >= DEFAULT_ATTAINMENT;
    return format_string(ctx, "%s%s has the lowest latency%s, and %s the lowest cost per token.",
                         meets_targets ? "" : "None of these serves 90% of requests within the targets. ",
                         ranking.fastest->machine->slice.name,
                         *ranking.statistical_ties
                             ? format_string(ctx, " (too close to call: %s)", ranking.statistical_ties)
                             : "",
                         ranking.cheapest->machine->slice.name);
}

ComparisonWriter begin_comparison_report(Context *ctx, json_t *report, const SliceComparison *comparison,
                                         ReportOptions options) {
    put_string(ctx, report, "name", comparison->workload->name);
    if (comparison->kind == COMPARISON_OF_SERVICES)
        put_string(ctx, report, "phase", phase_names[PHASE_SERVE]);
    if (comparison->kind == COMPARISON_OF_STEPS)
        put_string(ctx, report, "baseline", comparison->candidates.items[0].machine->slice.name);
    return (ComparisonWriter){comparison, options, put_array(ctx, report, "results")};
}

void put_candidate(Context *ctx, void *observer, const Candidate *candidate,
                   const CandidateDetails *details) {
    const ComparisonWriter *writer = observer;
    const SliceComparison *comparison = writer->comparison;
    const Machine *machine = candidate->machine;
    json_t *result = put_object(ctx, writer->results, nullptr);
    if (candidate->error) {
        put_slice(ctx, put_object(ctx, result, "slice"), &machine->chip, &machine->slice);
        put_string(ctx, result, "error", candidate->error);
    } else if (comparison->kind == COMPARISON_OF_COLLECTIVES) {
        put_collective_study(ctx, result, &details->collective, &writer->options);
    } else if (comparison->kind == COMPARISON_OF_SERVICES) {
        put_service(ctx, result, &details->service, writer->options.changes);
        put_latency_curve(ctx, result, details->curve);
    } else {
        put_result(ctx, result, details->simulation.result, &writer->options);
        put_simulated_workload(ctx, result, &details->simulation, &details->workload_metrics);
        put_number(ctx, result, "price_per_chip_hour_usd", machine->chip.price_per_hour);
    }
    if (!candidate->error)
        put_warnings(ctx, result);
    put_string(ctx, result, "flags", candidate->flags);
    if (comparison->kind == COMPARISON_OF_STEPS)
        put_number(ctx, result, "speedup",
                   candidate->throughput / comparison->candidates.items[0].throughput);
}

void put_comparison_summary(Context *ctx, json_t *report, const SliceComparison *comparison) {
    if (comparison->kind == COMPARISON_OF_STEPS)
        put_string(ctx, report, "summary", summarize_steps(ctx, comparison->candidates));
    if (comparison->kind == COMPARISON_OF_SERVICES)
        put_string(ctx, report, "summary", summarize_services(ctx, comparison->candidates));
}
