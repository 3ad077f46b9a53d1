// Grouped-query attention, over the whole sequence or a window of it.
#include <math.h>

#include "workload/layers/layers.h"

// The result has heads before positions, the layout of the kernel and the KV cache.
static Value *build_head_projection(StepBuilder *step, Value *x, const char *name, NamedDims head_dims) {
    const Transformer *model = &step->model->transformer;
    NamedDims dims = join_dims(join_dims(DIMS("d", model->d_model), head_dims), DIMS("k", model->head_dim));
    return apply_projection(step, x, "attention", name, dims, *head_dims.names == 'h' ? "bhsk" : "bgsk");
}

static Value *apply_qk_norm_and_rope(StepBuilder *step, Value *x, const char *norm, Value *positions) {
    const Transformer *model = &step->model->transformer;
    if (model->qk_norm)
        x = apply_rms_norm(step, x, use_weight(step, norm, DIMS("k", model->head_dim), TYPE_BF16), 0);
    return apply_rope(x, positions, (int64_t)(model->rotary_fraction * (double)model->head_dim));
}

static Value *build_attention_core(StepBuilder *step, AttentionInputs qkv) {
    ModelPhase phase = step->model->phase;
    if (phase == PHASE_SERVE)
        return emit_attention_placeholder(qkv);
    AttentionInputs cached = qkv;
    if (phase == PHASE_PREFILL || phase == PHASE_DECODE) {
        cached.k = update_kv_cache(step, "key_cache", qkv.k, qkv.positions);
        cached.v = update_kv_cache(step, "value_cache", qkv.v, qkv.positions);
    }
    return phase == PHASE_DECODE ? attend_to_cache(step, cached) : attend_to_sequence(step, qkv);
}

Value *build_attention_block(StepBuilder *step, Value *x) {
    const Transformer *model = &step->model->transformer;
    NamedDims query_heads = DIMS("h", model->head_count), key_heads = DIMS("g", model->kv_head_count);
    Value *positions = build_token_positions(step, get_dim_size(x, 's'));
    Value *q = apply_qk_norm_and_rope(step, build_head_projection(step, x, "query", query_heads),
                                      "query_norm", positions);
    q = mark_checkpoint(step, TENSOR_QUERY, emit_scale(q, 1 / sqrt((double)model->head_dim)));
    Value *k =
        apply_qk_norm_and_rope(step, build_head_projection(step, x, "key", key_heads), "key_norm", positions);
    k = mark_checkpoint(step, TENSOR_KEY, k);
    Value *v = mark_checkpoint(step, TENSOR_VALUE, build_head_projection(step, x, "value", key_heads));

    step->graph->scope = "layers/attention";
    Value *context = build_attention_core(step, (AttentionInputs){q, k, v, positions});
    if (model->gated_attention) {
        Value *gate =
            mark_checkpoint(step, TENSOR_QUERY, build_head_projection(step, x, "gate", query_heads));
        context = emit_multiply(context, emit_unary("logistic", gate));
    }
    return apply_projection(step, context, "attention", "out",
                            DIMS("dhk", model->d_model, model->head_count, model->head_dim), "bsd");
}
