// Multi-head latent attention, as in DeepSeek-V2. Keys and values are projected from a low-rank latent, c,
// and all heads share one rotary key. Only those two are cached. q is the queries' latent.
#include "workload/layers/layers.h"

static Value *build_down_projection(StepBuilder *step, Value *x, const char *name, NamedDims weight,
                                    const char *names) {
    Value *latent_vector = apply_projection(step, x, "attention", name, weight, names);
    const char *norm = format_string(step->graph->ctx, "%s_norm", name);
    return apply_rms_norm(step, latent_vector, use_weight(step, norm, DIMS("k", weight.size[1]), TYPE_BF16),
                          0);
}

static Value *build_queries(StepBuilder *step, Value *x, Value *positions) {
    const Transformer *model = &step->model->transformer;
    const LatentAttention *latent = &model->latent;
    NamedDims source = DIMS("d", model->d_model);
    if (latent->q_rank) {
        x = build_down_projection(step, x, "query_down", DIMS("dq", model->d_model, latent->q_rank), "bsq");
        source = DIMS("q", latent->q_rank);
    }
    NamedDims head_dims = DIMS("hk", model->head_count, model->head_dim + latent->rope_dim);
    Value *q = apply_projection(step, x, "attention", "query", join_dims(source, head_dims), "bhsk");
    return mark_checkpoint(step, TENSOR_QUERY, apply_rope(q, positions, latent->rope_dim));
}

// Returns the latent concatenated with the rotary key, as one KV head.
static Value *compress_kv(StepBuilder *step, Value *x, Value *positions) {
    const Transformer *model = &step->model->transformer;
    const LatentAttention *latent = &model->latent;
    Value *latent_vector =
        build_down_projection(step, x, "key_value_down", DIMS("dc", model->d_model, latent->kv_rank), "bsc");
    Value *rotary = apply_projection(step, x, "attention", "rotary_key",
                                     DIMS("dk", model->d_model, latent->rope_dim), "bsk");
    rotary = apply_rope(rotary, positions, latent->rope_dim);
    Value *compressed = emit_concatenate(rename_dims(latent_vector, "bsk"), rotary, 'k');
    return emit_reshape(
        compressed, DIMS("bgsk", get_dim_size(x, 'b'), 1, get_dim_size(x, 's'), count_kv_elements(model)));
}

static NamedDims get_key_weight_dims(const Transformer *model) {
    return DIMS("chk", model->latent.kv_rank, model->head_count, model->head_dim);
}

static NamedDims get_value_weight_dims(const Transformer *model) {
    return DIMS("chk", model->latent.kv_rank, model->head_count, model->latent.value_dim);
}

static Value *build_attention_core(StepBuilder *step, AttentionInputs qkv) {
    step->graph->scope = "layers/attention";
    if (step->model->phase == PHASE_SERVE)
        return emit_attention_placeholder(qkv);
    return step->model->phase == PHASE_DECODE ? attend_to_cache(step, qkv) : attend_to_sequence(step, qkv);
}

// Materializes every head's keys and values, which is cheaper when there are many queries.
static Value *attend_expanded(StepBuilder *step, Value *q, Value *compressed, Value *positions) {
    const Transformer *model = &step->model->transformer;
    const LatentAttention *latent = &model->latent;
    int64_t key_count = compressed->dims.size[2]; // named s when fresh, and t from the cache
    Value *flat = emit_reshape(
        compressed, DIMS("bsc", get_dim_size(compressed, 'b'), key_count, count_kv_elements(model)));
    Value *latent_vector = emit_slice(flat, 'c', 0, latent->kv_rank);
    Value *rotary = emit_slice(flat, 'c', latent->kv_rank, latent->rope_dim);
    rotary = emit_convert(rename_dims(rotary, "bsk"), TYPE_BF16);
    Value *k = apply_projection(step, latent_vector, "attention", "key", get_key_weight_dims(model), "bhsk");
    rotary = emit_broadcast(rotary, resize_dim(k->dims, 'k', latent->rope_dim));
    k = rename_dims(mark_checkpoint(step, TENSOR_KEY, emit_concatenate(k, rotary, 'k')), "bgtk");
    Value *v =
        apply_projection(step, latent_vector, "attention", "value", get_value_weight_dims(model), "bhsk");
    v = mark_checkpoint(step, TENSOR_VALUE, v);
    return build_attention_core(step, (AttentionInputs){q, k, rename_dims(v, "bgtk"), positions});
}

// Absorbs the key up-projection into the queries and the value up-projection into the output, so that
// attention reads the cached latent directly.
static Value *attend_absorbed(StepBuilder *step, Value *q, Value *compressed, Value *positions) {
    const Transformer *model = &step->model->transformer;
    Value *unrotated = emit_slice(q, 'k', 0, model->head_dim);
    Value *absorbed_q = rename_dims(
        apply_projection(step, unrotated, "attention", "key", get_key_weight_dims(model), "bhsc"), "bhsk");
    q = emit_concatenate(absorbed_q, emit_slice(q, 'k', model->head_dim, model->latent.rope_dim), 'k');
    Value *latent_vector = emit_slice(compressed, 'k', 0, model->latent.kv_rank);
    Value *context = build_attention_core(
        step, (AttentionInputs){.q = q, .k = compressed, .v = latent_vector, .positions = positions});
    return apply_projection(step, rename_dims(context, "bhsc"), "attention", "value",
                            get_value_weight_dims(model), "bhsk");
}

Value *build_latent_attention_block(StepBuilder *step, Value *x) {
    const Transformer *model = &step->model->transformer;
    ModelPhase phase = step->model->phase;
    Value *positions = build_token_positions(step, get_dim_size(x, 's'));
    Value *q = build_queries(step, x, positions);
    Value *compressed = compress_kv(step, x, positions);
    if (phase == PHASE_PREFILL || phase == PHASE_DECODE) {
        Value *cached = update_kv_cache(step, "latent_cache", compressed, positions);
        if (phase == PHASE_DECODE)
            compressed = cached;
    }
    Value *context = model->latent.is_absorbed ? attend_absorbed(step, q, compressed, positions)
                                               : attend_expanded(step, q, compressed, positions);
    return apply_projection(step, context, "attention", "out",
                            DIMS("dhk", model->d_model, model->head_count, model->latent.value_dim), "bsd");
}
