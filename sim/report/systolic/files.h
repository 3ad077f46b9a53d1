// The files that `tpusim systolic` writes.
#pragma once

#include "base/json.h"

void render_systolic_page(Buffer *out, const json_t *report);
void render_systolic_csv(Buffer *out, const json_t *report);
void render_systolic_product(Buffer *out, const json_t *report);

// With SCALE-Sim's columns and punctuation, so that scripts written for it read them. What is not modelled is
// left empty.
void render_compute_report(Buffer *out, const json_t *report);
void render_access_report(Buffer *out, const json_t *report);
