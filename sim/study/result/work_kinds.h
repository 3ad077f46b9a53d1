// The kinds of work in a step. Each has its own prediction error.
#pragma once

#include "engine/executable/executable.h"

// A fusion that contains several kinds takes the one listed last.
typedef enum {
    WORK_VECTOR,
    WORK_COMPUTE_BOUND_VECTOR,
    WORK_SMALL,
    WORK_RELAYOUT,
    WORK_PREFETCH,
    WORK_PLAIN_MATMUL,
    WORK_CONVERTING_MATMUL,
    WORK_FUSED_MATMUL,
    WORK_BATCHED_MATMUL,
    WORK_SMALL_MATMUL,
    WORK_VECTOR_MATMUL,
    WORK_CONVOLUTION,
    WORK_RAGGED,
    WORK_GATHER,
    WORK_IRREGULAR,
    WORK_ANALYTICAL_KERNEL,
    WORK_INTERPRETED_KERNEL,
    WORK_VECTOR_KERNEL,
    WORK_SPARSECORE,
    WORK_HOST,
    WORK_ICI,
    WORK_DCN,
    WORK_KIND_COUNT
} WorkKind;

extern const char *const work_kind_names[WORK_KIND_COUNT];

WorkKind classify_task(const Task *task);
