// The MLP of a layer: dense, or routed experts plus any shared experts.
#include "workload/layers/layers.h"

Value *apply_silu(Value *x) {
    return emit_multiply(x, emit_unary("logistic", x));
}

typedef struct {
    const char *prefix;
    NamedDims weights;
    Value *group_sizes;
} Mlp;

static Value *apply_matrix(StepBuilder *step, const Mlp *block, Value *x, const char *matrix,
                           const char *names) {
    const char *name = format_string(step->graph->ctx, "%s_%s", block->prefix, matrix);
    ElementType precision = step->model->precision;
    step->graph->scope = format_string(step->graph->ctx, "layers/mlp/%s", name);
    return emit_matmul(x, use_weight(step, name, block->weights, precision), names,
                       (MatmulOptions){precision, block->group_sizes});
}

// The features are the last dimension of x.
Value *build_mlp(StepBuilder *step, Value *x, const char *prefix, NamedDims weights, Value *group_sizes) {
    Mlp block = {prefix, weights, group_sizes};
    NamedDims hidden = join_dims(remove_dims(x->dims, "d"), DIMS("f", 0));
    Value *up = mark_checkpoint(step, TENSOR_MLP_IN, apply_matrix(step, &block, x, "up", hidden.names));
    Value *activation;
    if (step->model->transformer.has_gated_mlp) {
        Value *gate =
            mark_checkpoint(step, TENSOR_MLP_IN, apply_matrix(step, &block, x, "gate", hidden.names));
        activation = emit_multiply(apply_silu(gate), up);
    } else {
        activation = emit_relu(up);
    }
    return apply_matrix(step, &block, mark_checkpoint(step, TENSOR_OTHER, activation), "down", x->dims.names);
}

Value *build_feed_forward_block(StepBuilder *step, Value *x) {
    const Transformer *model = &step->model->transformer;
    if (!step->kind->has_experts)
        return build_mlp(step, x, "mlp", DIMS("df", model->d_model, model->dense_d_ff), nullptr);
    Value *routed = build_routed_experts(step, x);
    if (!model->shared_d_ff)
        return routed;
    return emit_add(routed,
                    build_mlp(step, x, "shared", DIMS("df", model->d_model, model->shared_d_ff), nullptr));
}
