// The instructions for which no estimate exists, and which make the step time a lower bound.
#pragma once

#include "engine/engine.h"

// A new kind also needs a row in report/json/uncertainty.c.
typedef enum : uint8_t {
    LOWER_BOUND_UNBOUNDED_LOOP,      // timed at its minimum trip count, or as one iteration
    LOWER_BOUND_UNKNOWN_CUSTOM_CALL, // timed by the bytes of its operands and results
    LOWER_BOUND_UNMODELED_OP,        // likewise
    LOWER_BOUND_UNBOUNDED_KERNEL,    // has a loop that nothing bounds, or an unknown MXU op
    LOWER_BOUND_KIND_COUNT,
} LowerBoundKind;

typedef struct {
    LowerBoundKind kind;
    const Instruction *instruction; // its source_file and source_line are the user's source line
    double iteration_time_s;        // of a loop: the time of one more iteration; otherwise 0
} LowerBoundCause;

typedef LIST(LowerBoundCause) LowerBoundCauses;

// Empty if the step time is an estimate. Instructions that no device executes are omitted.
LowerBoundCauses find_lower_bound_causes(Context *ctx, const Executable *executable, const Timing *timing);
