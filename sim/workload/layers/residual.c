// The residual stream, and how a layer's blocks read it and add to it.
#include "workload/layers/layers.h"

Value *apply_rms_norm(const StepBuilder *step, Value *x, Value *scale, AxisSet axes) {
    const char *last_dim = x->dims.names + get_dims_rank(x->dims) - 1;
    Value *x_f32 = emit_convert(x, TYPE_F32);
    Value *squares = emit_psum(step->mesh, axes, emit_sum(emit_multiply(x_f32, x_f32), last_dim));
    double width = (double)get_dim_size(x, *last_dim) * (double)count_mesh_devices(step->mesh, axes);
    Value *mean = emit_scale(mark_replicated(step->mesh, axes, squares), 1 / width);
    Value *normalized =
        emit_multiply(x_f32, emit_unary("rsqrt", emit_add(mean, emit_scalar_like(mean, 1e-5))));
    normalized = emit_convert(normalized, x->type);
    return emit_multiply(normalized, rename_dims(scale, last_dim));
}

Value *prepare_block_input(StepBuilder *step, Value *x, const char *name, const char *scope) {
    int64_t width = step->model->transformer.d_model;
    step->graph->scope = scope;
    x = apply_rms_norm(step, x, use_weight(step, name, DIMS("n", width), TYPE_BF16), get_feature_axes(step));
    x = mark_checkpoint(step, TENSOR_OTHER, x);
    return emit_slice(emit_all_gather(step->mesh, get_feature_axes(step), x, 'd'), 'd', 0, width);
}

Value *reduce_block_output(const StepBuilder *step, Value *partial) {
    return get_feature_axes(step) ? emit_reduce_scatter(step->mesh, TENSOR_AXES, partial, 'd')
                                  : emit_psum(step->mesh, TENSOR_AXES, partial);
}

Value *apply_projection(StepBuilder *step, Value *x, const char *block, const char *name, NamedDims weight,
                        const char *names) {
    ElementType precision = step->model->precision;
    step->graph->scope = format_string(step->graph->ctx, "layers/%s/%s", block, name);
    return emit_matmul(x, use_weight(step, name, weight, precision), names,
                       (MatmulOptions){.precision = precision});
}

static Value *build_token_mixer(StepBuilder *step, Value *x) {
    if (step->kind->attention == ATTENTION_LINEAR)
        return build_linear_attention_block(step, x);
    return step->model->transformer.latent.kv_rank ? build_latent_attention_block(step, x)
                                                   : build_attention_block(step, x);
}

static Value *add_residual(StepBuilder *step, Value *x, Value *partial, LayerTensor tensor,
                           const char *norm) {
    const Transformer *model = &step->model->transformer;
    Value *y = mark_checkpoint(step, tensor, reduce_block_output(step, partial));
    if (model->sandwich_norms) {
        Value *scale = use_weight(step, norm, DIMS("n", model->d_model), TYPE_BF16);
        y = apply_rms_norm(step, y, scale, get_feature_axes(step));
    }
    return emit_add(x, y);
}

static Value *build_serial_layer(StepBuilder *step, Value *x) {
    Value *attention_output =
        build_token_mixer(step, prepare_block_input(step, x, "attention_norm", "layers/attention_norm"));
    x = add_residual(step, x, attention_output, TENSOR_OUT, "after_attention_norm");
    Value *mlp_output =
        build_feed_forward_block(step, prepare_block_input(step, x, "mlp_norm", "layers/mlp_norm"));
    return add_residual(step, x, mlp_output, TENSOR_MLP_OUT, "after_mlp_norm");
}

// As in PaLM: both blocks read one input, and one collective reduces the sum of their outputs.
static Value *build_parallel_layer(StepBuilder *step, Value *x) {
    Value *input = prepare_block_input(step, x, "norm", "layers/norm");
    Value *attention_output = build_token_mixer(step, input);
    return emit_add(
        x, reduce_block_output(step, emit_add(attention_output, build_feed_forward_block(step, input))));
}

Value *build_transformer_layer(StepBuilder *step, Value *x) {
    return step->model->transformer.parallel_block ? build_parallel_layer(step, x)
                                                   : build_serial_layer(step, x);
}

Value *build_all_layers(StepBuilder *step, Value *x) {
    const Transformer *model = &step->model->transformer;
    for (int i = 0; i < model->kinds.count; i++)
        x = build_layer_stack(step, x, &model->kinds.items[i], build_transformer_layer);
    return x;
}
