// One pass of FLUX's diffusion transformer, over text tokens followed by image tokens. In the joint layers
// the two streams have separate weights and interact only in attention. A conditioning vector scales, shifts
// and gates every block. Dimensions: c the conditioning vector, p an input's features.
#include "workload/layers/layers.h"

constexpr int LATENT_WIDTH = 64;
constexpr int TIME_EMBEDDING_WIDTH = 256;
constexpr int POOLED_TEXT_WIDTH = 768;

// The tokens that share weights: the text's, the image's, or all.
typedef struct {
    const char *name;
    int64_t start, length;
} TokenSpan;

static const char *format_weight_name(const StepBuilder *step, TokenSpan stream, const char *name) {
    return format_string(step->graph->ctx, "%s%s", stream.name, name);
}

static Value *apply_stream_projection(StepBuilder *step, TokenSpan stream, Value *x, const char *name,
                                      NamedDims weight, const char *names) {
    return apply_projection(step, x, "block", format_weight_name(step, stream, name), weight, names);
}

// A scale, a shift and a gate for one block.
typedef struct {
    Value *scale, *shift, *gate;
} Modulation;

static Value *build_modulation_vector(StepBuilder *step, Value *condition, TokenSpan stream,
                                      const char *block, const char *component) {
    int64_t width = step->model->transformer.d_model;
    const char *name = format_string(step->graph->ctx, "%s_%s", block, component);
    return rename_dims(apply_stream_projection(step, stream, condition, name, DIMS("cn", width, width), "bn"),
                       "bd");
}

// Only the last use of the conditioning vector contributes to its gradient, since the layer loops propagate
// none.
static Modulation build_modulation(StepBuilder *step, TokenSpan stream, const char *block) {
    Value *condition = stop_gradient(step->layer_argument);
    Modulation result = {.scale = build_modulation_vector(step, condition, stream, block, "scale")};
    result.shift = build_modulation_vector(step, condition, stream, block, "shift");
    result.gate = build_modulation_vector(step, condition, stream, block, "gate");
    return result;
}

static Value *apply_modulation(StepBuilder *step, Value *x, Modulation modulation) {
    Value *ones = emit_broadcast(emit_scalar_like(x, 1), DIMS("d", get_dim_size(x, 'd')));
    x = emit_add(emit_multiply(apply_rms_norm(step, x, ones, get_feature_axes(step)), modulation.scale),
                 modulation.shift);
    x = emit_all_gather(step->mesh, get_feature_axes(step), mark_checkpoint(step, TENSOR_OTHER, x), 'd');
    return emit_slice(x, 'd', 0, step->model->transformer.d_model);
}

static NamedDims get_head_weight_dims(const Transformer *model) {
    return DIMS("dhk", model->d_model, model->head_count, model->head_dim);
}

static AttentionInputs build_qkv(StepBuilder *step, TokenSpan stream, Value *x) {
    const Transformer *model = &step->model->transformer;
    static const char *const names[] = {"query", "key", "value"};
    enum { QUERY, KEY, VALUE };
    Value *parts[COUNT_OF(names)];
    for (int i = QUERY; i <= VALUE; i++) {
        Value *part = apply_stream_projection(step, stream, x, names[i], get_head_weight_dims(model), "bhsk");
        if (i != VALUE) {
            const char *norm = format_string(step->graph->ctx, "%s%s_norm", stream.name, names[i]);
            part =
                apply_rms_norm(step, part, use_weight(step, norm, DIMS("k", model->head_dim), TYPE_BF16), 0);
        }
        parts[i] = mark_checkpoint(step, (LayerTensor)(TENSOR_QUERY + i), part);
    }
    return (AttentionInputs){.q = parts[QUERY], .k = parts[KEY], .v = parts[VALUE]};
}

static Value *build_attention_core(StepBuilder *step, AttentionInputs qkv) {
    step->graph->scope = "layers/attention";
    qkv.positions = build_token_positions(step, get_dim_size(qkv.q, 's'));
    qkv.q = apply_rope(qkv.q, qkv.positions, get_dim_size(qkv.q, 'k'));
    qkv.k = apply_rope(qkv.k, qkv.positions, get_dim_size(qkv.k, 'k'));
    return attend_to_sequence(step, qkv);
}

static Value *build_attention_output(StepBuilder *step, TokenSpan stream, Value *context) {
    context = emit_slice(context, 's', stream.start, stream.length);
    return apply_stream_projection(step, stream, context, "out",
                                   get_head_weight_dims(&step->model->transformer), "bsd");
}

static Value *build_stream_mlp(StepBuilder *step, TokenSpan stream, Value *x) {
    const Transformer *model = &step->model->transformer;
    return build_mlp(step, x, format_weight_name(step, stream, "mlp"),
                     DIMS("df", model->d_model, model->d_ff), nullptr);
}

static Value *add_gated_residual(StepBuilder *step, Value *x, Value *partial, Modulation modulation) {
    return emit_add(x, emit_multiply(mark_checkpoint(step, TENSOR_OUT, reduce_block_output(step, partial)),
                                     modulation.gate));
}

static Value *build_joint_layer(StepBuilder *step, Value *x) {
    int64_t text = step->model->text_tokens;
    TokenSpan streams[] = {{"text_", 0, text}, {"image_", text, get_dim_size(x, 's') - text}};
    Value *residuals[2];
    Modulation attention_modulation[2];
    AttentionInputs qkv[2];
    for (int i = 0; i < 2; i++) {
        residuals[i] = emit_slice(x, 's', streams[i].start, streams[i].length);
        attention_modulation[i] = build_modulation(step, streams[i], "attention");
        qkv[i] = build_qkv(step, streams[i], apply_modulation(step, residuals[i], attention_modulation[i]));
    }
    AttentionInputs joint_qkv = {.q = emit_concatenate(qkv[0].q, qkv[1].q, 's')};
    joint_qkv.k = emit_concatenate(qkv[0].k, qkv[1].k, 's');
    joint_qkv.v = emit_concatenate(qkv[0].v, qkv[1].v, 's');
    Value *context = build_attention_core(step, joint_qkv);
    for (int i = 0; i < 2; i++) {
        residuals[i] = add_gated_residual(
            step, residuals[i], build_attention_output(step, streams[i], context), attention_modulation[i]);
        Modulation mlp_modulation = build_modulation(step, streams[i], "mlp");
        Value *mlp_output =
            build_stream_mlp(step, streams[i], apply_modulation(step, residuals[i], mlp_modulation));
        residuals[i] = add_gated_residual(step, residuals[i], mlp_output, mlp_modulation);
    }
    return emit_concatenate(residuals[0], residuals[1], 's');
}

// Attention and the MLP read one input, and their outputs are added.
static Value *build_single_layer(StepBuilder *step, Value *x) {
    TokenSpan all = {"", 0, get_dim_size(x, 's')};
    Modulation modulation = build_modulation(step, all, "block");
    Value *input = apply_modulation(step, x, modulation);
    Value *attended =
        build_attention_output(step, all, build_attention_core(step, build_qkv(step, all, input)));
    return add_gated_residual(step, x, emit_add(attended, build_stream_mlp(step, all, input)), modulation);
}

static Value *embed_input(StepBuilder *step, const char *name, int64_t token_count, int64_t input_width) {
    step->graph->scope = name;
    Value *x = declare_input(step, name, TYPE_BF16,
                             DIMS("bsp", get_device_batch(step->model), token_count, input_width));
    const char *weights_name = format_string(step->graph->ctx, "%s_weights", name);
    Value *weights =
        use_weight(step, weights_name, DIMS("pn", input_width, step->model->transformer.d_model), TYPE_BF16);
    return rename_dims(emit_einsum(x, weights, "bsn"), "bsd");
}

// The diffusion timestep, the guidance scale and the pooled text embedding each pass through a small MLP.
static Value *build_conditioning(StepBuilder *step) {
    static const struct {
        const char *name, *output_name;
        int64_t input_width;
    } parts[] = {{"time", "time_out", TIME_EMBEDDING_WIDTH},
                 {"guidance", "guidance_out", TIME_EMBEDDING_WIDTH},
                 {"pooled", "pooled_out", POOLED_TEXT_WIDTH}};
    int64_t width = step->model->transformer.d_model;
    Value *sum = nullptr;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        Value *hidden =
            rename_dims(apply_silu(embed_input(step, parts[i].name, 1, parts[i].input_width)), "bsn");
        Value *weights = use_weight(step, parts[i].output_name, DIMS("cn", width, width), TYPE_BF16);
        Value *part = emit_einsum(hidden, weights, "bsc");
        sum = sum ? emit_add(sum, part) : part;
    }
    return apply_silu(emit_psum(step->mesh, TENSOR_AXES, emit_reshape(sum, remove_dims(sum->dims, "s"))));
}

static Value *predict_noise(StepBuilder *step) {
    const Model *model = step->model;
    int64_t patches = model->transformer.seq_len - model->text_tokens;
    Value *condition = build_conditioning(step);
    step->layer_argument = condition;
    Value *text = embed_input(step, "text", model->text_tokens, model->text_width);
    Value *x = emit_concatenate(text, embed_input(step, "image", patches, LATENT_WIDTH), 's');
    LayerKind *joint = NEW(step->graph->ctx, LayerKind), *single = NEW(step->graph->ctx, LayerKind);
    *joint = (LayerKind){.name = "joint_", .count = model->joint_layer_count};
    *single =
        (LayerKind){.name = "single_", .count = model->transformer.layer_count - model->joint_layer_count};
    if (joint->count)
        x = build_layer_stack(step, x, joint, build_joint_layer);
    x = build_layer_stack(step, x, single, build_single_layer);

    x = emit_slice(x, 's', model->text_tokens, patches);
    TokenSpan unnamed = {.name = ""};
    Modulation last = {.scale = build_modulation_vector(step, condition, unnamed, "last", "scale")};
    last.shift = build_modulation_vector(step, condition, unnamed, "last", "shift");
    x = apply_modulation(step, x, last);
    step->graph->scope = "noise";
    Value *weights =
        use_weight(step, "noise", DIMS("dp", model->transformer.d_model, LATENT_WIDTH), TYPE_BF16);
    return emit_einsum(x, weights, "bsp");
}

static Value *build_squared_error(StepBuilder *step, void *unused) {
    (void)unused;
    Value *noise = emit_convert(predict_noise(step), TYPE_F32);
    step->graph->scope = "loss";
    Value *error = emit_subtract(noise, declare_input(step, "targets", TYPE_F32, noise->dims));
    return emit_sum(emit_multiply(error, error), "bsp");
}

void build_flux(StepBuilder *step) {
    const Model *model = step->model;
    step->forward_flops = (double)model->batch * (double)model->transformer.seq_len *
                          compute_token_flops(&model->transformer, false);
    if (model->phase == PHASE_FORWARD) {
        add_graph_output(predict_noise(step), nullptr);
        return;
    }
    compute_gradients(step, build_squared_error, nullptr);
    update_weights(step, OPTIMIZER_ADAMW);
}
