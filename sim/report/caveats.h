// The conditions that exclude a result from a ranking or fail a gate, formatted identically in every report.
#pragma once

#include "base/json.h"

// For example "does not fit; would not compile". "" if there is no caveat.
const char *describe_caveats(Context *ctx, bool fits, bool compiles, bool is_lower_bound);

// The same for a run's report, a row of a study or a side of a diff.
const char *describe_result_caveats(Context *ctx, const json_t *result);
