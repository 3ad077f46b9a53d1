// Formats the `slice` object of a report.
#pragma once

#include "base/json.h"
#include "machine/slice.h"

// "torus", "twisted torus", "wraps on y" or "no wraparound", for the `slice` object of a report.
const char *describe_slice_topology(Context *ctx, const json_t *slice);

// Returns, for example, "4x4, torus". For a graph topology whose name includes its shape, returns only the
// link count.
const char *describe_shape_and_topology(Context *ctx, const json_t *slice);
