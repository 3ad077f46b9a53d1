// BERT and ViT: encoders with bidirectional attention. p is a patch's pixels, and o the output of BERT's
// head.
#include "workload/layers/layers.h"

constexpr int COLOR_CHANNEL_COUNT = 3;
constexpr int TOKEN_TYPE_COUNT = 2;

static NamedDims get_token_dims(const Model *model) {
    return DIMS("bs", get_device_batch(model), model->transformer.seq_len);
}

// Returns the logits of every token, from BERT's masked language model head.
static Value *build_bert_logits(StepBuilder *step) {
    int64_t width = step->model->transformer.d_model;
    Value *tokens = declare_input(step, "tokens", TYPE_S32, get_token_dims(step->model));
    Value *x = build_all_layers(step, embed_tokens(step, tokens));
    x = prepare_block_input(step, x, "final_norm", "final_norm");
    step->graph->scope = "head";
    Value *head = use_weight(step, "head", DIMS("do", width, width), TYPE_BF16);
    x = rename_dims(emit_relu(emit_einsum(x, head, "bso")), "bsd");
    Value *scale = use_weight(step, "head_norm", DIMS("d", width), TYPE_BF16);
    return build_vocab_logits(step, apply_rms_norm(step, x, scale, 0));
}

static int64_t count_patch_elements(const Model *model) {
    return model->patch_size * model->patch_size * COLOR_CHANNEL_COUNT;
}

// Returns the logits of ViT's class token.
static Value *build_vit_logits(StepBuilder *step) {
    const Model *model = step->model;
    int64_t width = model->transformer.d_model;
    step->graph->scope = "patches";
    NamedDims dims =
        DIMS("bsp", get_device_batch(model), model->transformer.seq_len - 1, count_patch_elements(model));
    Value *patches = declare_input(step, "images", TYPE_BF16, dims);
    Value *projection =
        use_weight(step, "patches", DIMS("pn", count_patch_elements(model), width), TYPE_BF16);
    Value *x = emit_einsum(patches, projection, "bsn");
    x = build_all_layers(step, emit_pad(rename_dims(x, "bsd"), 's', 1, 0));
    x = prepare_block_input(step, emit_slice(x, 's', 0, 1), "final_norm", "final_norm");
    step->graph->scope = "classifier";
    Value *classifier = use_weight(step, "classifier", DIMS("vd", model->class_count, width), TYPE_BF16);
    return emit_einsum(x, classifier, "bsv");
}

static Value *build_encoder_logits(StepBuilder *step) {
    return step->model->family == FAMILY_BERT ? build_bert_logits(step) : build_vit_logits(step);
}

static Value *build_encoder_loss(StepBuilder *step, void *unused) {
    (void)unused;
    Value *logits = build_encoder_logits(step);
    step->graph->scope = "loss";
    Value *targets = declare_input(step, "targets", TYPE_S32, remove_dims(logits->dims, "v"));
    return build_cross_entropy(step, logits, targets, TENSOR_AXES);
}

// Sets `forward_flops`, and counts the biases and small tables that the program omits.
static void count_flops_and_extra_parameters(StepBuilder *step) {
    const Model *model = step->model;
    double width = (double)model->transformer.d_model, tokens = (double)model->transformer.seq_len;
    double mac_count; // of one sample
    if (model->family == FAMILY_BERT) {
        double vocab = (double)model->transformer.vocab_size;
        mac_count = tokens * width * (width + vocab);
        // The token type embeddings, and the biases of the head, of its norm and of the logits.
        step->parameter_count += (TOKEN_TYPE_COUNT + 2) * width + vocab;
    } else {
        double patches = tokens - 1, classes = (double)model->class_count;
        mac_count = width * (patches * (double)count_patch_elements(model) + classes);
        // The table of positions, the class token, and the biases of the patches and of the classifier.
        step->parameter_count += (tokens + 2) * width + classes;
    }
    step->forward_flops =
        (double)model->batch * (tokens * compute_token_flops(&model->transformer, false) + 2 * mac_count);
}

void build_encoder(StepBuilder *step) {
    count_flops_and_extra_parameters(step);
    if (step->model->phase == PHASE_FORWARD) {
        add_graph_output(build_encoder_logits(step), nullptr);
        return;
    }
    compute_gradients(step, build_encoder_loss, nullptr);
    update_weights(step, OPTIMIZER_ADAMW);
}
