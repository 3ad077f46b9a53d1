// What an op's cost assumes, and how much the cost changes if the assumption is wrong.
#pragma once

#include <stdint.h>

typedef enum : uint8_t {
    ASSUMPTION_MASK,
    ASSUMPTION_LENGTHS,
    ASSUMPTION_GROUP_SIZES,
    ASSUMPTION_KERNEL_CONDITIONS,
    ASSUMPTION_ALL_TO_ALL_SIZES,
    ASSUMPTION_KERNEL_EXTRAPOLATION,
    ASSUMPTION_UNKNOWN_KERNEL_OPS,
    ASSUMPTION_UNMEASURED_MODEL,
    ASSUMPTION_IMPLICIT_WAIT,
    ASSUMPTION_COUNT,
} Assumption;

// An op takes from (1 - decrease) to (1 + increase) times its estimate. All zero if nothing is assumed.
typedef struct {
    float decrease, increase;
    Assumption assumption; // the assumption that widens the bounds most
    bool is_unbounded;     // no upper bound exists, so the estimate is a lower bound
} CostBounds;

// A plural noun phrase, for the report.
const char *get_assumption_name(Assumption assumption);

// Widens `bounds` to include `ratio`: the op's time if `assumption` is wrong, divided by its estimate.
void widen_cost_bounds(CostBounds *bounds, Assumption assumption, double ratio);

// Widens `bounds` to a factor of two each way, for an assumption from which no bound can be derived.
void add_unmeasured_error(CostBounds *bounds, Assumption assumption);
