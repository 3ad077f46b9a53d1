// Matches the ops of two runs, tolerating changed names and shifted source lines.
#pragma once

#include "study/diff/side.h"

// `a` or `b` is nullptr for an unmatched op.
typedef struct {
    const DiffOp *a, *b;
} OpPair;

typedef LIST(OpPair) OpPairs;

// Every op of either side is in exactly one pair.
OpPairs match_ops(Context *ctx, const DiffSide *a, const DiffSide *b);
