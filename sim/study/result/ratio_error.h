// The uncertainty of the ratio of two predicted times. The errors that both share cancel.
#pragma once

#include "study/result/work_kinds.h"

constexpr int GENERATION_NAME_SIZE = 32;

// Errors are half-widths of a prediction interval, as natural logarithms of a time ratio. Contains no
// pointers.
typedef struct {
    char generation[GENERATION_NAME_SIZE];
    double total;                    // 0 if the result has no range
    double by_kind[WORK_KIND_COUNT]; // all 0 for a served load, or a result of release 1.1 or earlier
} PredictionError;

// `by_kind` may be nullptr.
PredictionError make_prediction_error(const char *generation, double low_s, double high_s,
                                      const double *by_kind);

// Returns e such that the true ratio of the two times is likely within a factor of exp(e) of the predicted
// ratio.
double estimate_ratio_error(const PredictionError *a, const PredictionError *b);
