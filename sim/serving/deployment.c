// Sizes a replica pool from the model's sharding: devices per replica, replicas per slice, and the KV cache
// pages that fit in HBM after the weights. Start at create_deployment().
#include "serving/deployment.h"

#include <math.h>

#include "base/arithmetic.h"

Model build_replica_model(Context *ctx, const ModelConfig *config, const Machine *slice) {
    Model model = *build_model(ctx, config, slice);
    model.mesh.size[MESH_DATA] = 1;
    model.batch = count_mesh_devices(&model.mesh, BATCH_AXES);
    return model;
}

// The draft model has the target model's tensor-parallel degree, and runs on every rank.
static StepLatencyCache *create_draft_latencies(Context *ctx, const ReplicaPool *pool,
                                                const ModelConfig *draft_model) {
    if (!draft_model)
        return nullptr;
    ModelConfig config = *draft_model;
    config.step.degrees[DEGREE_TENSOR] = pool->device_count / pool->rank_count;
    Model model = build_replica_model(ctx, &config, pool->machine);
    return create_step_latency_cache(ctx, &model, pool->machine, pool->latencies->scheduler,
                                     &pool->latencies->simulation);
}

// Returns the factor by which a separate KV pool for sliding-window layers multiplies the token capacity.
// That pool stores only each request's window, and whichever pool fills first sets the capacity.
static double compute_window_pool_gain(const Transformer *model, const SchedulerConfig *scheduler,
                                       int64_t max_request_tokens) {
    double sliding_layer_count = (double)count_attention_layers(model, ATTENTION_SLIDING);
    double full_layer_count =
        (double)(model->layer_count - count_attention_layers(model, ATTENTION_LINEAR)) - sliding_layer_count;
    double ratio = scheduler->window_pool_ratio;
    if (ratio == 0 || sliding_layer_count == 0 || full_layer_count == 0)
        return 1;
    double window_fraction = fmin((double)model->window_size / (double)max_request_tokens, 1);
    return (full_layer_count + sliding_layer_count) / (full_layer_count + ratio * sliding_layer_count) *
           fmin(ratio / window_fraction, 1);
}

// As in vLLM, the only memory reserved for activations is the HBM outside `memory_utilization`.
static void compute_kv_cache_size(ReplicaPool *pool, const SchedulerConfig *scheduler,
                                  int64_t max_request_tokens) {
    const Chip *chip = &pool->machine->chip;
    const StepLatencyCache *models[] = {pool->latencies, pool->draft_latencies};
    double token_bytes = 0, state_bytes = 0;
    for (int i = 0; i < COUNT_OF(models) && models[i]; i++) {
        pool->weight_bytes += models[i]->generated.role_bytes[ROLE_WEIGHTS];
        token_bytes += models[i]->token_bytes /
                       compute_window_pool_gain(&models[i]->model.transformer, scheduler, max_request_tokens);
        state_bytes += models[i]->state_bytes;
    }
    double cache_bytes = get_device_hbm_size(chip) * scheduler->memory_utilization - pool->weight_bytes;
    pool->page_bytes = fmax(token_bytes, 1) * (double)scheduler->page_size;
    pool->page_count = max_int(to_int64_or_zero(cache_bytes / pool->page_bytes), 0);
    pool->state_page_count = to_int64_or_zero(ceil(state_bytes / pool->page_bytes));
}

static ReplicaPool create_pool(Context *ctx, const Machine *machine, const ServingConfig *config,
                               int64_t max_request_tokens) {
    Machine *slice = copy_array(ctx, machine, 1, sizeof *machine);
    slice->slice_count = 1;
    Model model = build_replica_model(ctx, config->model, slice);
    SchedulerConfig *scheduler = NEW(ctx, SchedulerConfig); // limits differ between pools
    *scheduler =
        resolve_scheduler_config(config->deployment->scheduler, &model.transformer, max_request_tokens);
    ReplicaPool pool = {.machine = slice,
                        .latencies =
                            create_step_latency_cache(ctx, &model, slice, scheduler, config->simulation)};
    pool.rank_count = (int)count_mesh_devices(&model.mesh, BATCH_AXES);
    pool.device_count = pool.rank_count * (int)count_mesh_devices(&model.mesh, TENSOR_AXES);
    pool.replicas_per_slice = slice->slice.device_count / pool.device_count;
    pool.draft_latencies = create_draft_latencies(ctx, &pool, config->deployment->draft_model);
    compute_kv_cache_size(&pool, scheduler, max_request_tokens);
    resolve_max_num_seqs(scheduler,
                         saturating_multiply(pool.page_count, scheduler->page_size * pool.rank_count),
                         pool.rank_count);
    return pool;
}

static int count_replicas(Context *ctx, const char *flag, int requested_count, int64_t max_count) {
    if (max_count > MAX_REPLICAS && !requested_count)
        fail_usage(ctx, "the machine fits more than the limit of %d replicas; give --%s", MAX_REPLICAS, flag);
    return (int)get_or_default(requested_count, max_count);
}

Deployment create_deployment(Context *ctx, const Machine *machine, const ServingConfig *config,
                             int64_t max_request_tokens) {
    const DeploymentConfig *deployment = config->deployment;
    ReplicaPool main_pool = create_pool(ctx, machine, config, max_request_tokens), prefill_pool = {};
    main_pool.replica_count = count_replicas(ctx, "replicas", deployment->replica_count,
                                             (int64_t)main_pool.replicas_per_slice * machine->slice_count);
    if (deployment->prefill_slice_name) {
        const Machine *prefill_machine =
            build_machine_on(ctx, config->machine, deployment->prefill_slice_name);
        prefill_pool = create_pool(ctx, prefill_machine, config, max_request_tokens);
        prefill_pool.replica_count = count_replicas(
            ctx, "prefill-replicas", deployment->prefill_replica_count, prefill_pool.replicas_per_slice);
        if (fmin(machine->chip.dcn_bandwidth, prefill_machine->chip.dcn_bandwidth) == 0)
            fail_usage(ctx, "--prefill-on needs a DCN, but dcn.bandwidth is 0");
    }
    return (Deployment){main_pool.latencies->scheduler, main_pool, prefill_pool,
                        .is_round_robin = deployment->is_round_robin};
}

int count_pool_slices(const ReplicaPool *pool) {
    return (int)ceil_div(pool->replica_count, pool->replicas_per_slice);
}

static double count_pool_chips(const ReplicaPool *pool) {
    return pool->replica_count
               ? (double)pool->replica_count * pool->device_count / pool->machine->chip.devices
               : 0;
}

double count_deployment_chips(const Deployment *deployment) {
    return count_pool_chips(&deployment->main) + count_pool_chips(&deployment->prefill);
}

static double compute_pool_price(const ReplicaPool *pool) {
    return pool->replica_count ? count_pool_chips(pool) * pool->machine->chip.price_per_hour : 0;
}

double compute_deployment_price(const Deployment *deployment) {
    return compute_pool_price(&deployment->main) + compute_pool_price(&deployment->prefill);
}
