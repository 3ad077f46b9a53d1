// The `workload` object: a model, its sharding, and its rates and memory when it is timed.
#include <math.h>

#include "report/json/writers.h"
#include "study/result/summary.h"

void put_sharding(Context *ctx, json_t *object, const Model *model) {
    static const char *const keys[] = {"data",   "pipeline",       "fsdp", "context_parallel",
                                       "tensor", "expert_parallel"};
    IntList degrees = list_parallelism_degrees(ctx, model);
    for (int i = 0; i < COUNT_OF(keys); i++)
        put_count(ctx, object, keys[i], (double)degrees.items[i]);
    put_count(ctx, object, "microbatches", (double)model->microbatch_count);
    put_count(ctx, object, "stage_layers", (double)model->layers_per_repeat);
    put_string(ctx, object, "pipeline_schedule", schedule_names[model->schedule]);
    json_t *layers = put_array(ctx, object, "layers_per_stage");
    for (int stage = 0; stage < model->layers_per_stage.count; stage++)
        put_count(ctx, layers, nullptr, (double)model->layers_per_stage.items[stage]);
    put_count(ctx, object, "accumulate", (double)model->accumulation_steps);
}

static json_t *put_model_properties(Context *ctx, json_t *report, const Model *model,
                                    const GeneratedProgram *generated) {
    json_t *workload = put_object(ctx, report, "workload");
    put_string(ctx, workload, "model", model->name);
    put_string(ctx, workload, "phase", phase_names[model->phase]);
    put_count(ctx, workload, "parameters", generated->parameter_count);
    put_count(ctx, workload, "active_parameters",
              generated->parameter_count - count_inactive_parameters(&model->transformer));
    put_count(ctx, workload, "kv_bytes_per_token",
              model->family == FAMILY_TRANSFORMER ? compute_kv_bytes_per_token(&model->transformer) : 0);
    put_number(ctx, workload, "model_flops", generated->model_flops);
    put_count(ctx, workload, "batch", (double)model->batch);
    if (is_text_model(model->family)) {
        put_count(ctx, workload, "seq", (double)model->transformer.seq_len);
        put_count(ctx, workload, "tokens_per_step", count_items_per_step(model));
    }
    json_t *sharding = put_object(ctx, workload, "sharding");
    put_string(ctx, sharding, "description", describe_sharding(ctx, model));
    put_sharding(ctx, sharding, model);
    return workload;
}

void put_generated_model(Context *ctx, json_t *report, const Model *model,
                         const GeneratedProgram *generated) {
    put_model_properties(ctx, report, model, generated);
    put_string(ctx, report, "hlo", generated->hlo);
}

// Gradients and saved activations peak at different times, so their sum need not equal the working memory.
static void put_memory(Context *ctx, json_t *memory, const Simulation *simulation) {
    const double *bytes = simulation->generated.role_bytes;
    double persistent_bytes = bytes[ROLE_WEIGHTS] + bytes[ROLE_OPTIMIZER] + bytes[ROLE_CACHE];
    put_count(ctx, memory, "weights_bytes", bytes[ROLE_WEIGHTS]);
    put_count(ctx, memory, "optimizer_bytes", bytes[ROLE_OPTIMIZER]);
    put_count(ctx, memory, "kv_cache_bytes", bytes[ROLE_CACHE]);
    put_count(ctx, memory, "working_bytes",
              fmax(simulation->result->memory.peak_bytes - persistent_bytes, 0));
    put_count(ctx, memory, "gradients_bytes", bytes[ROLE_GRADIENTS]);
    put_count(ctx, memory, "saved_activations_bytes", bytes[ROLE_SAVED]);
    put_count(ctx, memory, "offloaded_bytes", bytes[ROLE_OFFLOADED]);
}

static void put_goodput(Context *ctx, json_t *workload, const WorkloadMetrics *metrics) {
    const Goodput *run = &metrics->goodput;
    put_number(ctx, workload, "goodput", run->goodput);
    put_number(ctx, workload, "checkpoint_every_s", run->checkpoint_interval_s);
    put_number(ctx, workload, "mtbf_s", run->mtbf_s);
    put_number(ctx, workload, "elapsed_time_s", run->elapsed_s);
    put_bounds(ctx, workload, "elapsed_time_range_s", metrics->elapsed_time_low_s,
               metrics->elapsed_time_high_s);
    if (run->pod_utilization > 0)
        put_number(ctx, workload, "pod_share", run->pod_utilization);
}

void put_simulated_workload(Context *ctx, json_t *report, const Simulation *simulation,
                            const WorkloadMetrics *metrics) {
    if (!simulation->model)
        return;
    json_t *workload = put_model_properties(ctx, report, simulation->model, &simulation->generated);
    put_rates(ctx, workload, &metrics->throughput);
    if (metrics->throughput.total_tokens > 0)
        put_bounds(ctx, workload, "total_time_range_s", metrics->total_time_low_s,
                   metrics->total_time_high_s);
    if (metrics->throughput.total_tokens > 0 && simulation->model->phase == PHASE_TRAIN)
        put_goodput(ctx, workload, metrics);
    if (simulation->model->phase == PHASE_PREFILL)
        put_number(ctx, workload, "time_to_first_token_s", simulation->result->timing.step_time_s);
    if (simulation->model->phase == PHASE_DECODE)
        put_number(ctx, workload, "time_per_token_s", simulation->result->timing.step_time_s);
    if (!compute_summary_metrics(simulation->result).fits && simulation->model->family == FAMILY_TRANSFORMER)
        add_warning(ctx, "`tpusim plan` searches for a sharding and rematerialisation that fit");
    put_memory(ctx, put_object(ctx, workload, "memory"), simulation);
}
