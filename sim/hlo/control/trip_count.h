// Trip counts of while loops.
#pragma once

#include "hlo/ir.h"

constexpr int64_t MAX_TRIP_COUNT = (int64_t)1 << 53;

// Sets the trip count of each loop that has none: a constant if it is the same in every execution, or
// VARYING_TRIP_COUNT if it depends on the device, the caller or an outer loop's iteration.
void infer_trip_counts(Context *ctx, Module *module);

// Returns true if data may end `loop` before its trip count, which is then an upper bound, or if it has no
// bound.
bool has_early_exit(const Instruction *loop);

// Returns the number of iterations that `loop` is certain to execute.
int64_t get_min_trips(const Instruction *loop);

// Returns the iterations to simulate if no control-flow trace has `loop`: its trip count or bound, or else
// its minimum, at least 1.
int64_t get_timed_trips(const Instruction *loop);

// Sets the trip count of the loops called `name`, or of every data-dependent loop if `name` is nullptr.
// Returns the number of loops set.
int set_trip_counts(Context *ctx, Module *module, const char *name, int64_t trips);

// The frontend attribute that declares the minimum trip count of a loop with VARYING_TRIP_COUNT.
#define VARYING_MIN_TRIPS_ATTRIBUTE "fewest_trips"

// Returns the trip count if it is known, otherwise the declared minimum, otherwise 0.
int64_t get_declared_min_trips(const Instruction *loop);
