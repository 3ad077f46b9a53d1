// The report of a run, on one screen.
#pragma once

#include "base/json.h"

// Prints `flags` on one line, or nothing if it is empty.
void render_flags(Buffer *out, const json_t *flags);

// Prints the slice and placement. Other commands' reports start with this heading too.
void render_run_heading(Buffer *out, const json_t *report);

// The totals are the step time, its breakdown and utilization; the details are the op, kernel and sensitivity
// tables.
void render_run_totals(Buffer *out, const json_t *report);
void render_run_details(Buffer *out, const json_t *report);

// Returns the trailing components of `op_name` that fit in `width` columns.
const char *shorten_op_name(Context *ctx, const char *op_name, int width);

// Returns a suffix such as " (3.90 to 4.90)" for "4.30 s", or "" if `high_s` is 0, as in results of release
// 1.0.
const char *format_time_bounds(Context *ctx, double time_s, double low_s, double high_s);
const char *format_step_time_range(Context *ctx, const json_t *report); // of a run, or of a study's row
