// Prediction intervals, from the residuals of each kind of work in configs/ranges.csv.
#pragma once

#include "engine/simulate.h"
#include "study/result/assumed_time.h"
#include "study/result/work_kinds.h"

typedef struct {
    double low_s, high_s; // 90% prediction interval
    const char *largest_uncertainty;
    AssumedTimeBounds assumed;
    double time_fractions[WORK_KIND_COUNT];
    double errors[WORK_KIND_COUNT]; // each kind's part of the range's half-width, as the logarithm of a ratio
    double op_time_s[WORK_KIND_COUNT]; // time-weighted geometric mean of the op times
} Range;

Range compute_step_time_range(const SimulationResult *result);

// Returns the interval of a serving step as factors on its time. `work_kind_name` is a row of
// configs/ranges.csv.
Range compute_serving_range_factors(const Chip *chip, const char *work_kind_name);
