// The report of `tpusim collective`, as text and as CSV.
#pragma once

#include "base/json.h"

// `collective` is the report's object of that name, and `row` one of its rows.
const char *format_row_size(Context *ctx, const json_t *collective, const json_t *row);

void render_collective(Buffer *out, const json_t *report);
void render_collective_csv(Buffer *out, const json_t *report);

// For any report with `links`.
void render_links_csv(Buffer *out, const json_t *report);

void render_collective_comparison(Buffer *out, const json_t *report);
void render_collective_comparison_csv(Buffer *out, const json_t *report);
