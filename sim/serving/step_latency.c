// On a cache miss, the program for that size is generated, compiled and simulated as in `run`. Attention is
// estimated separately, by the paged attention kernel's model.
#include "serving/step_latency.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "chip/hbm.h"
#include "formats/program.h"

typedef struct {
    int64_t token_count, logit_row_count;
} ProgramSize;

typedef struct {
    ProgramSize size;
    double time_s;
    StepLatencyCache *latencies;
} TimedProgram;

static Model resize_model(const StepLatencyCache *latencies, int64_t token_count, int64_t logit_row_count) {
    Model model = latencies->model;
    model.transformer.seq_len = token_count;
    model.logit_row_count = min_int(logit_row_count, token_count);
    return model;
}

static void simulate_step_program(Context *ctx, void *argument) {
    TimedProgram *program = argument;
    const StepLatencyCache *latencies = program->latencies;
    Model model = resize_model(latencies, program->size.token_count, program->size.logit_row_count);
    const Module *module = parse_program_text(ctx, model.name, generate_model(ctx, &model).hlo);
    program->time_s = simulate(ctx, module, latencies->machine, &latencies->simulation)->timing.step_time_s;
}

double get_program_time(StepLatencyCache *latencies, int64_t token_count, int64_t logit_row_count) {
    TimedProgram requested = {.size = {token_count, logit_row_count}, .latencies = latencies};
    TimedProgram *cached = map_get(&latencies->programs, &requested.size, sizeof requested.size);
    if (!cached) {
        run_in_child_context(latencies->ctx, simulate_step_program, &requested);
        cached = copy_array(latencies->ctx, &requested, 1, sizeof requested);
        map_put(latencies->ctx, &latencies->programs, &cached->size, sizeof cached->size, cached);
    }
    return cached->time_s;
}

// KV heads are replicated if there are more devices than heads. The head dimension is padded to a multiple of
// LANES, unless it is 64.
static PagedAttention describe_device_attention(const Model *model) {
    const Transformer *transformer = &model->transformer;
    int64_t tensor = count_mesh_devices(&model->mesh, TENSOR_AXES);
    bool is_latent = transformer->latent.kv_rank > 0;
    int64_t width = is_latent ? count_kv_elements(transformer) : transformer->head_dim;
    PagedAttention layer = {
        .type = TYPE_BF16, .is_ragged = true, .sequence_count = 1, .query_block = DEFAULT_QUERY_BLOCK};
    layer.head_count = (double)ceil_div(transformer->head_count, tensor);
    layer.kv_head_count = is_latent ? 1 : (double)ceil_div(transformer->kv_head_count, tensor);
    layer.head_dim = (double)(width == 64 ? width : round_up(width, LANES));
    double array_count = is_latent ? 1 : 2; // one latent, or keys and values
    layer.token_bytes =
        array_count * layer.kv_head_count * layer.head_dim * element_types[transformer->cache_type].bits / 8;
    return layer;
}

StepLatencyCache *create_step_latency_cache(Context *ctx, const Model *model, const Machine *machine,
                                            const SchedulerConfig *scheduler,
                                            const SimulationConfig *simulation) {
    StepLatencyCache *latencies = NEW(ctx, StepLatencyCache);
    *latencies = (StepLatencyCache){
        .ctx = ctx, .machine = machine, .simulation = *simulation, .scheduler = scheduler, .model = *model};
    latencies->simulation.records_timeline = false;
    latencies->layer = describe_device_attention(model);
    Model min_model = resize_model(latencies, 1, 1);
    latencies->generated = generate_model(ctx, &min_model);

    const Transformer *transformer = &model->transformer;
    double linear_layer_count = (double)count_attention_layers(transformer, ATTENTION_LINEAR);
    latencies->token_bytes =
        ((double)transformer->layer_count - linear_layer_count) * latencies->layer.token_bytes;
    latencies->state_bytes = linear_layer_count * compute_linear_state_bytes(transformer) /
                             (double)count_mesh_devices(&model->mesh, TENSOR_AXES);
    double paging_s = (double)transformer->layer_count * scheduler->sequence_overhead_s;
    double state_s =
        2 * latencies->state_bytes / get_device_hbm_bandwidth(&machine->chip); // one read and one write
    latencies->per_sequence_s = paging_s + state_s;
    return latencies;
}

static double sum_layer_attention_time(const StepLatencyCache *latencies, int64_t query_count,
                                       int64_t context_length) {
    const Transformer *transformer = &latencies->model.transformer;
    // After the first chunk, a query of a chunked layer attends to half a chunk on average.
    double window = (double)transformer->window_size;
    double mean_chunk_context = context_length > transformer->window_size ? window / 2 : window;
    const double windows[] = {
        [ATTENTION_FULL] = INFINITY, [ATTENTION_SLIDING] = window, [ATTENTION_CHUNKED] = mean_chunk_context};
    PagedAttention layer = latencies->layer;
    layer.token_count = (double)query_count;
    layer.context_length = (double)context_length;
    layer.query_bytes = 2 * layer.token_count * layer.head_count * layer.head_dim; // of bf16
    double time_s = 0;
    for (int kind = 0; kind < COUNT_OF(windows); kind++) {
        int64_t layer_count = count_attention_layers(transformer, kind);
        if (!layer_count)
            continue;
        layer.window = fmax(windows[kind], 1);
        OpCost cost = estimate_paged_attention_cost(&latencies->machine->chip, &layer);
        time_s += (double)layer_count * (cost.time_s - cost.startup_s); // the program includes the startup
    }
    return time_s;
}

double compute_attention_time(StepLatencyCache *latencies, int64_t query_count, int64_t context_length) {
    const SchedulerConfig *scheduler = latencies->scheduler;
    if (query_count > 1) {
        bool is_prefill =
            query_count > scheduler->num_speculative_tokens + 1; // otherwise, speculative verification
        double efficiency = is_prefill ? scheduler->prefill_efficiency : scheduler->cache_read_efficiency;
        return latencies->per_sequence_s +
               sum_layer_attention_time(latencies, query_count, context_length) / efficiency;
    }
    int64_t bucket_index = ceil_div(context_length, CONTEXT_BUCKET_SIZE);
    while (latencies->decode_attention_s.count <= bucket_index)
        PUSH(latencies->ctx, &latencies->decode_attention_s, 0);
    double *cached = &latencies->decode_attention_s.items[bucket_index];
    if (*cached == 0)
        *cached = latencies->per_sequence_s +
                  sum_layer_attention_time(latencies, 1, bucket_index * CONTEXT_BUCKET_SIZE) /
                      scheduler->cache_read_efficiency;
    return *cached;
}
