// The report of `tpusim systolic`, for a terminal.
#pragma once

#include "base/json.h"

void render_systolic_text(Buffer *out, const json_t *report);

// "weight-stationary" for "ws".
const char *get_dataflow_title(const char *name);

// Formats a matrix element or register value to `digits` significant digits.
const char *format_value(Context *ctx, const json_t *value, int digits);

// Prints `cells`, which are in row-major order. Rows and columns are numbered if the matrix may exceed the
// line width.
void print_matrix(Buffer *out, StringList cells, int column_count);
