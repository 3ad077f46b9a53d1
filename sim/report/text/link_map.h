// A grid of chips drawn in characters, with arrows on the links that are in use.
#pragma once

#include "base/json.h"

// `network` is the JSON network of a trace, and `is_used` is indexed by link id. Returns no lines if it is
// not a grid.
StringList draw_link_map(Context *ctx, const json_t *network, const bool *is_used);
