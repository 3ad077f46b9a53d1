// The HLO verifier. Later passes index shapes and attributes without bounds checks. Dimensions are verified,
// but not element types, since compiled modules mix precisions.
#pragma once

#include "hlo/ir.h"

constexpr int MAX_TUPLE_DEPTH = 64;

// Also infers the shape of each instruction whose shape is nullptr.
void verify_module(Context *ctx, const Module *module);

// Returns an error message if the dimensions or layout of the array `shape` are invalid, otherwise nullptr.
const char *find_array_shape_error(const Shape *shape);
