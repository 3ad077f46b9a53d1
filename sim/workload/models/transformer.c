// A decoder-only transformer, as MaxText builds one.
#include "base/arithmetic.h"
#include "workload/layers/layers.h"

// Inference needs the logits only of the last token of each sequence.
static Value *build_output_head(StepBuilder *step, Value *x) {
    const Model *model = step->model;
    if (model->phase == PHASE_PREFILL || model->phase == PHASE_SERVE) {
        int64_t row_count = model->phase == PHASE_SERVE ? model->logit_row_count : 1;
        x = emit_slice(x, 's', get_dim_size(x, 's') - row_count, row_count);
    }
    return build_vocab_logits(step, prepare_block_input(step, x, "final_norm", "final_norm"));
}

static Value *compute_logits(StepBuilder *step, Value *tokens) {
    return build_output_head(step, build_all_layers(step, embed_tokens(step, tokens)));
}

static NamedDims get_token_dims(const Model *model) {
    int64_t length =
        model->phase == PHASE_DECODE ? 1 : model->transformer.seq_len / model->mesh.size[MESH_CONTEXT];
    return DIMS("bs", get_device_batch(model), length);
}

static Value *build_language_loss(StepBuilder *step, void *unused) {
    (void)unused;
    Value *logits =
        compute_logits(step, declare_input(step, "tokens", TYPE_S32, get_token_dims(step->model)));
    step->graph->scope = "loss";
    Value *targets = declare_input(step, "targets", TYPE_S32, get_token_dims(step->model));
    return build_cross_entropy(step, logits, targets, TENSOR_AXES);
}

static Value *build_last_stage_loss(StepBuilder *step, Value *x, Value *targets) {
    Value *logits = build_output_head(step, x);
    step->graph->scope = "loss";
    return build_cross_entropy(step, logits, targets, TENSOR_AXES);
}

static void build_mpmd_training(StepBuilder *step) {
    const Model *model = step->model;
    int64_t stage_count = step->mesh->size[MESH_PIPELINE];
    int64_t replica_count = count_mesh_devices(step->mesh, BATCH_AXES) / stage_count;
    NamedDims tokens =
        resize_dim(get_token_dims(model), 'b', model->batch / replica_count / model->microbatch_count);
    int64_t features =
        ceil_div(model->transformer.d_model, count_mesh_devices(step->mesh, get_feature_axes(step)));
    StageFunctions functions = {.embed = embed_tokens,
                                .layer = build_transformer_layer,
                                .loss = build_last_stage_loss,
                                .tokens = tokens,
                                .activations = join_dims(tokens, DIMS("d", features))};
    finish_gradients(step, build_mpmd_pipeline(step, &functions));
}

static Value *build_greedy_sampling(StepBuilder *step, Value *logits) {
    step->graph->scope = "sampling";
    Value *is_max = emit_compare("EQ", logits, emit_pmax(step->mesh, TENSOR_AXES, emit_max(logits, "v")));
    Value *vocab_offset =
        emit_scale(emit_axis_index(step->graph, step->mesh, TENSOR_AXES), (double)get_dim_size(logits, 'v'));
    Value *token = emit_add(emit_iota(step->graph, logits->dims, 'v'), vocab_offset);
    return emit_pmax(step->mesh, TENSOR_AXES,
                     emit_max(emit_select(is_max, token, emit_scalar_like(token, 0)), "v"));
}

static double compute_forward_flops(const Model *model) {
    const Transformer *transformer = &model->transformer;
    bool is_decoding = model->phase == PHASE_DECODE;
    double tokens = is_decoding ? 1 : (double)transformer->seq_len;
    double predictions = model->phase == PHASE_TRAIN ? tokens : 1;
    double logits = 2 * (double)transformer->d_model * (double)transformer->vocab_size;
    return (double)model->batch *
           (tokens * compute_token_flops(transformer, is_decoding) + predictions * logits);
}

void build_transformer(StepBuilder *step) {
    step->forward_flops = compute_forward_flops(step->model);
    if (step->model->phase == PHASE_TRAIN) {
        if (step->model->schedule == SCHEDULE_CIRCULAR)
            compute_gradients(step, build_language_loss, nullptr);
        else
            build_mpmd_training(step);
        update_weights(step, OPTIMIZER_ADAMW);
        return;
    }
    Value *tokens = declare_input(step, "tokens", TYPE_S32, get_token_dims(step->model));
    add_graph_output(build_greedy_sampling(step, compute_logits(step, tokens)), nullptr);
}
