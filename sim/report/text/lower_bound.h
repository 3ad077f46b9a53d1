// The wording of a run whose step time is a lower bound.
#pragma once

#include "base/json.h"

// "at least " if the report's step time is a lower bound, and otherwise "".
const char *get_time_qualifier(const json_t *report);

// One sentence for each cause, or none if the step time is an estimate.
StringList describe_lower_bound_causes(Context *ctx, const json_t *report);

// The qualified step time and its causes on one line, for metadata. "" if the step time is an estimate.
const char *describe_lower_bound(Context *ctx, const json_t *report);
