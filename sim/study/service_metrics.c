// Connects sim/serving to the configs, prediction intervals and metrics of studies.
#include "study/service_metrics.h"

#include <math.h>

#include "study/result/range.h"
#include "study/result/summary.h"

Service prepare_service(Context *ctx, const Workload *workload, const Machine *machine,
                        const RunConfig *config) {
    ServingConfig serving = {&config->deployment, &config->model, &config->machine, &config->simulation};
    return create_service(ctx, workload->name, machine, &serving, &config->load);
}

// All but three of the measurements are of dense models with standard attention, on one replica.
static const char *get_serving_work_kind(const Deployment *deployment) {
    const Transformer *model = &deployment->main.latencies->model.transformer;
    bool is_dense_gqa = model->expert_count == 1 && !model->latent.kv_rank && !model->linear.head_count;
    return is_dense_gqa ? "serving" : "serving experts, or latent or linear attention";
}

void run_service(Context *ctx, Service *service, Progress progress) {
    service->work_kind = get_serving_work_kind(&service->deployment);
    Range factors =
        compute_serving_range_factors(&service->deployment.main.machine->chip, service->work_kind);
    run_service_with_range(ctx, service, factors.low_s, factors.high_s, progress);
}

Metrics compute_service_metrics(Context *ctx, const Service *service) {
    const ServingMetrics *serving = service->metrics;
    double price = compute_deployment_price(&service->deployment),
           rate = serving->output_tokens / serving->duration_s;
    add_generation_warning(ctx, &service->deployment.main.machine->chip);
    return (Metrics){
        .is_serving = true,
        .is_simulated = true,
        .fits = true,
        .service = {.replica_count = service->deployment.main.replica_count,
                    .price_per_hour_usd = price,
                    .requests_per_s = serving->completed_count / serving->duration_s,
                    .output_tokens_per_s = rate,
                    .cost_per_million_usd = price / SECONDS_PER_HOUR / rate * 1e6,
                    .ttft_median_s = serving->ttft_s.median,
                    .ttft_p99_s = serving->ttft_s.p99,
                    .tpot_median_s = serving->tpot_s.median,
                    .tpot_p99_s = serving->tpot_s.p99,
                    .is_overloaded = is_overloaded(service),
                    .attainment = serving->slo_met_count / service->generator.load.requests.count},
        .step_time_s = serving->e2el_s.median,
        .step_time_low_s = fmin(service->optimistic->e2el_s.median, serving->e2el_s.median),
        .step_time_high_s = fmax(service->pessimistic->e2el_s.median, serving->e2el_s.median),
        .chip_count = count_deployment_chips(&service->deployment),
        .sharding = describe_sharding(ctx, &service->deployment.main.latencies->model),
        .pareto_time_s = serving->e2el_s.median,
        .pareto_cost_usd = price / SECONDS_PER_HOUR / rate,
    };
}
