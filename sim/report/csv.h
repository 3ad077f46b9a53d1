// Writes CSV for spreadsheets and pandas.
#pragma once

#include "base/json.h"

// Writes `value` as one field. Null or nullptr is empty; array items are joined with spaces, or with " | " if
// they are strings.
void write_csv_value(Buffer *out, const json_t *value);

// Writes an array of objects as a header and rows. The columns are the union of their keys, in order of first
// appearance.
void write_csv_table(Buffer *out, const json_t *rows);

void render_ops_csv(Buffer *out, const json_t *report);
void render_sweep_csv(Buffer *out, const json_t *report);
