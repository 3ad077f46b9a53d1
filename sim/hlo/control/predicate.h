// Predicates over induction variables and run-time data, in three-valued logic. nullptr is data-dependent.
#pragma once

#include "hlo/control/abstract_value.h"

// Each returns a constant if the known operands determine the result, as false does for `and`.
const AbstractValue *make_not(ValueArena *arena, const AbstractValue *predicate);
const AbstractValue *make_and(ValueArena *arena, const AbstractValue *left, const AbstractValue *right);
const AbstractValue *make_or(ValueArena *arena, const AbstractValue *left, const AbstractValue *right);
const AbstractValue *make_select(ValueArena *arena, const AbstractValue *predicate,
                                 const AbstractValue *on_true, const AbstractValue *on_false);

// Returns true if `predicate` is `condition` or one of its conjuncts. Data-dependent terms at the same
// position are assumed to be equal.
bool is_implied_by(const AbstractValue *predicate, const AbstractValue *condition);

// The trip counts that a loop's condition allows. `max` is INFINITY if the loop has no bound.
typedef struct {
    long double min, max;
} TripRange;

// `iteration_bit` is the loop's bit in DependenceMask. Returns false if `condition` has no closed form,
// because a variable in it is not an affine recurrence or depends on another loop or on the device id.
[[nodiscard]] bool solve_trip_range(const AbstractValue *condition, DependenceMask iteration_bit,
                                    TripRange *range);
