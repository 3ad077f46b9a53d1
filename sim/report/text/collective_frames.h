// The animation frames of `tpusim collective --watch`.
#pragma once

#include "base/json.h"

// Adds `screens`, drawn from the traces of the report's first and last traced rows. Fails with the reason if
// either trace is unsupported.
void put_collective_frames(Context *ctx, json_t *report, int line_width);
