// A program of one GEMM.
#pragma once

#include "hlo/shape.h"

extern const char *const gemm_precision_names[];

// An m x k input times k x n weights.
typedef struct {
    int64_t m, n, k;
    ElementType type; // of the operands
    int precision;    // an index into gemm_precision_names
} GemmConfig;

// Returns HLO text.
const char *generate_gemm_hlo(Context *ctx, const GemmConfig *config);
