// The options of `tpusim systolic` that define the array and the GEMMs.
#pragma once

#include "commands/request.h"
#include "study/systolic.h"

extern const Option systolic_job_options[];

SystolicJob parse_systolic_job(Context *ctx, const Request *request);
