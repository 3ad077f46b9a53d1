// Exports a report's timeline in the formats of a real TPU profile. Each function fails unless the report has
// a timeline.
#pragma once

#include "base/json.h"

// Writes Chrome trace JSON (trace.json), which Perfetto opens.
void render_perfetto(Buffer *out, const json_t *report);

// Writes an XSpace (.xplane.pb), which XProf opens.
void render_xplane(Buffer *out, const json_t *report);
