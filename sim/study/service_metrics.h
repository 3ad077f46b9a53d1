// Runs a workload as a served model, and converts the result to the metrics that studies rank.
#pragma once

#include "serving/service.h"
#include "study/point_result.h"
#include "study/workload.h"

// Calls create_service() with the serving fields of `config`.
Service prepare_service(Context *ctx, const Workload *workload, const Machine *machine,
                        const RunConfig *config);

// Calls run_service_with_range() with the prediction interval that configs/ranges.csv gives for the model.
void run_service(Context *ctx, Service *service, Progress progress);

Metrics compute_service_metrics(Context *ctx, const Service *service);
