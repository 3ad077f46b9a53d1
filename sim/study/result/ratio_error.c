// If a kind of work takes exp(e) times its prediction in both runs, the log of their ratio changes by e times
// the difference of the kind's time fractions. Errors of different kinds are independent, so these terms add
// in quadrature.
#include "study/result/ratio_error.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// No paired measurements exist to fit these, so they are assumptions.
constexpr double CORRELATION_ACROSS_GENERATIONS = 0.5; // same mechanisms, different constants
constexpr double CORRELATION_OF_TOTALS = 0.9;          // on one generation, when the kinds are unknown
constexpr double INDEPENDENT_ERROR = 0.02;             // from a different shape or schedule within a kind

PredictionError make_prediction_error(const char *generation, double low_s, double high_s,
                                      const double *by_kind) {
    PredictionError error = {.total = low_s > 0 && high_s > low_s ? log(high_s / low_s) / 2 : 0};
    snprintf(error.generation, sizeof error.generation, "%s", generation);
    if (by_kind)
        memcpy(error.by_kind, by_kind, sizeof error.by_kind);
    return error;
}

static bool has_work_errors(const PredictionError *error) {
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++)
        if (error->by_kind[kind] > 0)
            return true;
    return false;
}

static double compute_difference_variance(double a, double b, double correlation) {
    return (a - b) * (a - b) + 2 * (1 - correlation) * a * b;
}

double estimate_ratio_error(const PredictionError *a, const PredictionError *b) {
    bool same_generation = !strcmp(a->generation, b->generation);
    double variance = INDEPENDENT_ERROR * INDEPENDENT_ERROR;
    if (!has_work_errors(a) || !has_work_errors(b)) {
        double correlation = same_generation ? CORRELATION_OF_TOTALS : CORRELATION_ACROSS_GENERATIONS;
        return sqrt(variance + compute_difference_variance(a->total, b->total, correlation));
    }
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++)
        variance += compute_difference_variance(a->by_kind[kind], b->by_kind[kind],
                                                same_generation ? 1 : CORRELATION_ACROSS_GENERATIONS);
    return sqrt(variance);
}
