// The core of attention, from queries, keys and values to their weighted sum. r is a query head within its
// group.
#include <inttypes.h>
#include <math.h>

#include "workload/layers/layers.h"

static NamedDims get_attention_result_dims(AttentionInputs qkv) {
    return resize_dim(qkv.q->dims, 'k', get_dim_size(qkv.v, 'k'));
}

static Value *build_plain_attention(StepBuilder *step, AttentionInputs qkv) {
    Value *q = qkv.q, *k = qkv.k;
    int64_t group_count = get_dim_size(k, 'g');
    Value *grouped =
        emit_reshape(q, DIMS("bgrsk", get_dim_size(q, 'b'), group_count, get_dim_size(q, 'h') / group_count,
                             get_dim_size(q, 's'), get_dim_size(q, 'k')));
    Value *scores =
        emit_convert(mark_checkpoint(step, TENSOR_OTHER, emit_einsum(grouped, k, "bgrst")), TYPE_F32);
    if (step->model->transformer.is_causal) {
        Value *key_positions = emit_iota(q->graph, DIMS("t", get_dim_size(k, 't')), 't');
        Value *visible = emit_compare("GE", qkv.positions, key_positions);
        scores = emit_select(visible, scores, emit_scalar_like(scores, -1e30));
    }
    Value *weights = mark_checkpoint(step, TENSOR_OTHER, emit_convert(emit_softmax(scores, 't'), TYPE_BF16));
    Value *context = emit_einsum(weights, qkv.v, "bgrsk");
    return mark_checkpoint(step, TENSOR_CONTEXT, emit_reshape(context, get_attention_result_dims(qkv)));
}

static double compute_value_bytes(const Value *array) {
    return (double)count_dims_elements(array->dims) * element_types[array->type].bits / 8;
}

// Emits a Pallas kernel call with a cost estimate. `results` gives the shapes of its outputs.
static Value *emit_kernel_call(const char *name, ValueList operands, ValueList results, double flops,
                               double score_count, const char *extra_attributes) {
    Graph *graph = operands.items[0]->graph;
    Context *ctx = graph->ctx;
    double bytes = 0;
    for (int i = 0; i < operands.count; i++)
        bytes += compute_value_bytes(operands.items[i]);
    Buffer shape = buffer_new(ctx);
    for (int i = 0; i < results.count; i++) {
        const Value *result = results.items[i];
        bytes += compute_value_bytes(result);
        buffer_printf(&shape, "%s%s", i ? ", " : "(", format_array_shape(ctx, result->type, result->dims));
    }
    buffer_puts(&shape, ")");
    Value *call = emit_value(
        graph, "custom-call", TYPE_TUPLE, SCALAR, operands,
        format_string(ctx,
                      ", custom_call_target=\"tpu_custom_call\"%s, backend_config={\"custom_call_config\":{"
                      "\"cost_estimate\":{\"flops\":%.0f,\"transcendentals\":%.0f,\"bytes_accessed\":%.0f}}}",
                      extra_attributes, flops, score_count, bytes));
    call->name = name;
    call->tuple_shape = shape.data;
    return call;
}

// Forward: the scores and their weighted sum. Backward: the scores again, and the gradients of the values,
// the softmax's weights, the queries and the keys.
constexpr int FORWARD_MATMUL_COUNT = 2;
constexpr int BACKWARD_MATMUL_COUNT = 5;

typedef struct {
    bool is_causal;
    int64_t window; // 0 for none
    Value *output, *log_sum_exp;
    Value *backward_call; // one call gives all three gradients
} SplashState;

// Emits a Splash kernel with `matmul_count` matmuls over the unmasked scores. Its first operands are q and k.
static Value *emit_splash_call(const SplashState *splash, const char *name, ValueList operands,
                               ValueList results, int matmul_count) {
    Value *q = operands.items[0];
    double key_count = (double)get_dim_size(operands.items[1], 't') / (splash->is_causal ? 2 : 1);
    if (splash->window) {
        key_count = fmin(key_count, (double)splash->window);
        name = format_string(q->graph->ctx, "%s_window_%" PRId64, name, splash->window);
    }
    double score_count = (double)count_dims_elements(remove_dims(q->dims, "k")) * key_count;
    double flops = 2 * matmul_count * score_count * (double)get_dim_size(q, 'k');
    const char *mask = splash->is_causal ? "" : ", frontend_attributes={mask=\"full\"}";
    return emit_kernel_call(name, operands, results, flops, score_count, mask);
}

static Value *differentiate_splash(Value *y, int input_index, Value *gradient) {
    SplashState *splash = y->saved;
    Value *const *qkv = y->inputs.items;
    if (!splash->backward_call) {
        Value *gradient_f32 = emit_convert(gradient, TYPE_F32);
        Value *row_sums = emit_sum(emit_multiply(gradient_f32, emit_convert(splash->output, TYPE_F32)), "k");
        ValueList operands = VALUES(qkv[0], qkv[1], qkv[2], splash->log_sum_exp, gradient, row_sums);
        splash->backward_call =
            emit_splash_call(splash, "splash_mha_dkv", operands, y->inputs, BACKWARD_MATMUL_COUNT);
    }
    return emit_tuple_element(splash->backward_call, input_index, qkv[input_index]->type,
                              qkv[input_index]->dims);
}

// Causal chunked attention has as many scores as a sliding window of half the chunk size.
static int64_t get_effective_window(const StepBuilder *step) {
    const Transformer *model = &step->model->transformer;
    if (step->kind->attention == ATTENTION_FULL || model->window_size >= model->seq_len)
        return 0;
    return step->kind->attention == ATTENTION_CHUNKED ? ceil_div(model->window_size, 2) : model->window_size;
}

static Value *build_splash_attention(StepBuilder *step, AttentionInputs qkv) {
    Value output = {.type = qkv.q->type, .dims = get_attention_result_dims(qkv)};
    Value log_sum_exp = {.type = TYPE_F32, .dims = remove_dims(output.dims, "k")};
    SplashState *splash = NEW(step->graph->ctx, SplashState);
    *splash =
        (SplashState){.is_causal = step->model->transformer.is_causal, .window = get_effective_window(step)};
    ValueList operands = VALUES(qkv.q, qkv.k, qkv.v);
    Value *call = emit_splash_call(splash, "splash_mha_fwd", operands, VALUES(&output, &log_sum_exp),
                                   FORWARD_MATMUL_COUNT);
    splash->output =
        mark_checkpoint(step, TENSOR_CONTEXT, emit_tuple_element(call, 0, output.type, output.dims));
    splash->log_sum_exp = mark_checkpoint(step, TENSOR_CONTEXT,
                                          emit_tuple_element(call, 1, log_sum_exp.type, log_sum_exp.dims));
    return attach_pullback(stop_gradient(splash->output), differentiate_splash, operands, splash);
}

Value *attend_to_sequence(StepBuilder *step, AttentionInputs qkv) {
    qkv.k = emit_all_gather(step->mesh, AXIS(MESH_CONTEXT), rename_dims(qkv.k, "bgtk"), 't');
    qkv.v = emit_all_gather(step->mesh, AXIS(MESH_CONTEXT), rename_dims(qkv.v, "bgtk"), 't');
    return step->model->transformer.uses_splash ? build_splash_attention(step, qkv)
                                                : build_plain_attention(step, qkv);
}

Value *emit_attention_placeholder(AttentionInputs qkv) {
    Value output = {.type = qkv.q->type, .dims = get_attention_result_dims(qkv)};
    Value *call =
        emit_kernel_call("served_attention", VALUES(qkv.q, qkv.k, qkv.v), VALUES(&output), 0, 0, "");
    return emit_tuple_element(call, 0, output.type, output.dims);
}

// Devices that would replicate a KV head's cache shard it by batch instead, as in Pope et al.
static AxisSet get_cache_batch_axes(const StepBuilder *step) {
    const LatentAttention *latent = &step->model->transformer.latent;
    if (latent->kv_rank && !latent->is_absorbed) // each device expands the whole cache for its own heads
        return 0;
    bool batch_divides = get_device_batch(step->model) % step->mesh->size[MESH_KV_REPLICAS] == 0;
    return batch_divides ? AXIS(MESH_KV_REPLICAS) : 0;
}

Value *update_kv_cache(StepBuilder *step, const char *name, Value *x, Value *positions) {
    const Transformer *model = &step->model->transformer;
    int64_t shard_count = count_mesh_devices(step->mesh, get_cache_batch_axes(step));
    if (shard_count > 1) {
        NamedDims shard_dims = resize_dim(x->dims, 'b', get_dim_size(x, 'b') / shard_count);
        Value *shards = emit_reshape(x, join_dims(DIMS("p", shard_count), shard_dims));
        x = emit_row_read(shards, emit_axis_index(step->graph, step->mesh, AXIS(MESH_KV_REPLICAS)));
    }
    if (model->cache_type != TYPE_BF16)
        x = emit_quantize(x, emit_scalar_like(x, 16), model->cache_type);
    int64_t length = step->kind->attention == ATTENTION_FULL ? model->seq_len
                                                             : min_int(model->seq_len, model->window_size);
    Value *position = nullptr;
    if (step->model->phase == PHASE_DECODE) {
        position = emit_reshape(positions, SCALAR);
    } else { // a prefill keeps the last tokens that fit
        length = min_int(length, get_dim_size(x, 's'));
        x = emit_slice(x, 's', get_dim_size(x, 's') - length, length);
    }
    Carry *cache = declare_layer_cache(step, name, model->cache_type, resize_dim(x->dims, 's', length));
    Value *starts[MAX_NAMED_RANK] = {step->layer_index, nullptr, nullptr, position}; // along L, b, g and s
    Value *written =
        emit_update_slice(cache->body_value, emit_reshape(x, join_dims(DIMS("L", 1), x->dims)), starts);
    update_carry(cache, written);
    return rename_dims(emit_row_read(written, step->layer_index), "bgtk");
}

// An all-to-all from head sharding to the batch sharding of the KV cache.
static Value *shard_by_batch(const StepBuilder *step, Value *x, int64_t shard_count) {
    int64_t batch = get_dim_size(x, 'b'), head_count = get_dim_size(x, 'h'), width = get_dim_size(x, 'k');
    x = emit_reshape(x, DIMS("pbhk", shard_count, batch / shard_count, head_count, width));
    x = emit_transpose(emit_all_to_all(step->mesh, AXIS(MESH_KV_REPLICAS), x, 'p'), "bphk");
    return emit_reshape(x, DIMS("bhsk", batch / shard_count, head_count * shard_count, 1, width));
}

static Value *shard_by_head(const StepBuilder *step, Value *x, int64_t shard_count) {
    int64_t batch = get_dim_size(x, 'b'), head_count = get_dim_size(x, 'h'), width = get_dim_size(x, 'k');
    x = emit_reshape(x, DIMS("bphk", batch, shard_count, head_count / shard_count, width));
    x = emit_transpose(emit_all_to_all(step->mesh, AXIS(MESH_KV_REPLICAS), x, 'p'), "pbhk");
    return emit_reshape(x, DIMS("bhsk", batch * shard_count, head_count / shard_count, 1, width));
}

Value *attend_to_cache(StepBuilder *step, AttentionInputs qkv) {
    int64_t shard_count = count_mesh_devices(step->mesh, get_cache_batch_axes(step));
    if (shard_count == 1)
        return build_plain_attention(step, qkv);
    qkv.q = shard_by_batch(step, qkv.q, shard_count);
    return shard_by_head(step, build_plain_attention(step, qkv), shard_count);
}
