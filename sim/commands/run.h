// What `run` shares with the commands that build a program and then report on it as `run` does.
#pragma once

#include "commands/command.h"
#include "engine/simulate.h"
#include "report/json/writers.h"

extern const Option run_options[]; // --top, --explain
extern const Output run_outputs[];

// Writes `result` to `report`, with the extra data that the request's options and outputs need.
void put_run(Context *ctx, json_t *report, const Request *request, const SimulationResult *result);
void render_run(Buffer *out, const json_t *report);

ReportOptions read_report_options(Context *ctx, const Request *request);
