// Text and CSV renderers of the reports of `diff`, `inspect`, `list`, `show`, `compare`, `sweep`, `plan`,
// `validate` and `serve`, and of the sections that reports share.
#pragma once

#include "base/buffer.h"
#include "base/json.h"

// The report of `diff`, on one screen.
void render_diff(Buffer *out, const json_t *report);

// Text reports of `inspect`, `list` and `show`.
void render_inspection(Buffer *out, const json_t *report);
void render_generations(Buffer *out, const json_t *report);
void render_machine(Buffer *out, const json_t *report);

// Text reports of `compare`, `sweep` and `plan`.
void render_comparison(Buffer *out, const json_t *report);
void render_comparison_csv(Buffer *out, const json_t *report);
void render_sweep(Buffer *out, const json_t *report);
void render_sharding_plan(Buffer *out, const json_t *report);

// The report of `validate`, as text and as CSV.
void render_validation(Buffer *out, const json_t *report);
void render_validation_csv(Buffer *out, const json_t *report);

// Writes the calibrated values as a configuration file.
void render_calibration(Buffer *out, const json_t *report);

// Prints the model section from the `workload` of a run's report, if it has one.
void render_workload(Buffer *out, const json_t *report);

// Prints the most frequent row warnings, excluding those that the report itself has. `noun` names a row.
void render_row_warnings(Buffer *out, const json_t *report, const char *noun);

bool is_serving_report(const json_t *report);

// Text reports of `serve`, and of serving comparisons and capacity plans.
void render_service(Buffer *out, const json_t *report);
void render_service_comparison(Buffer *out, const json_t *report);
void render_capacity_plan(Buffer *out, const json_t *report);

// A row for the report's own service, or for each of its results.
void render_services_csv(Buffer *out, const json_t *report);
