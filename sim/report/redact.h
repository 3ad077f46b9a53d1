// Pages, traces and profiles are shared, so they name files without their directories.
#pragma once

#include "base/json.h"

// A copy of `report` in which each path is reduced to its last component. It is freed with the context, and
// shares the values that hold no path.
const json_t *strip_directories(Context *ctx, const json_t *report);
