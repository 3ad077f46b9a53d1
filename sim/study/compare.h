// One program, model, collective or load of requests on several slices.
#pragma once

#include "study/collective.h"
#include "study/result/metrics.h"
#include "study/service_metrics.h"

typedef enum : uint8_t {
    COMPARISON_OF_STEPS,
    COMPARISON_OF_SERVICES,
    COMPARISON_OF_COLLECTIVES
} ComparisonKind;

typedef struct {
    const Machine *machine;
    const char *flags; // command-line flags that reproduce the result
    const char
        *error; // why the slice cannot serve the load, or nullptr; any other failure ends the comparison
    StringList warnings;
    Metrics metrics;   // its strings are freed with the evaluation's context
    double throughput; // in tokens, samples or steps per second
} Candidate;
typedef LIST(Candidate) Candidates;

typedef struct {
    const Workload *workload;
    ComparisonKind kind;
    RunConfig config;                 // each candidate replaces its slice
    CollectiveStudyConfig collective; // for COMPARISON_OF_COLLECTIVES
    Progress progress;
    Candidates candidates; // the first is the baseline
} SliceComparison;

// The members for the comparison's kind are set, unless the candidate has an error.
typedef struct {
    Simulation simulation;
    WorkloadMetrics workload_metrics;
    Service service;
    LatencyCurve curve;
    CollectiveStudy collective;
} CandidateDetails;

// `details` is valid only during the call, so that memory holds one simulation at a time.
typedef void CandidateObserver(Context *ctx, void *observer, const Candidate *candidate,
                               const CandidateDetails *details);

void add_comparison_slice(Context *ctx, SliceComparison *comparison, const char *slice_name,
                          const char *flags);
void run_comparison(Context *ctx, SliceComparison *comparison, CandidateObserver *observe, void *observer);

typedef struct {
    const Candidate *fastest, *cheapest; // nullptr if no candidate qualifies
    int ranked_count;
    const char *statistical_ties; // slices statistically tied with the fastest; "" if none
} Ranking;

Ranking rank_candidates(Context *ctx, Candidates candidates);
