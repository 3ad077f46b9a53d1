// Builds a Model from its config, for a machine.
#include "workload/model.h"

#include <inttypes.h>

const char *const phase_names[] = {"train", "prefill", "decode", "forward", "serve", nullptr};
const char *const family_names[] = {"transformer", "bert", "vit", "flux", "resnet", "dlrm", nullptr};

const ModelConfig DEFAULT_MODEL_CONFIG = {
    .transformer.base = {.vocab_size = 32768,
                         .seq_len = 2048,
                         .expert_count = 1,
                         .expert_imbalance = 1,
                         .cache_type = TYPE_BF16},
    .embeddings = {.table_count = 26, .row_count = 1 << 22, .width = 128, .lookup_count = 4},
    .image_size = 224,
    .class_count = 1000,
    .text_tokens = 512,
    .text_width = 4096,
    .precision = TYPE_BF16,
    .weight_type = TYPE_F32,
    .expert_type = TYPE_F32,
};

static void resolve_patches(Context *ctx, const ModelConfig *config, Model *model) {
    model->patch_size = get_in_range(ctx, "patch-size", config->patch_size, 16, 1, model->image_size);
    model->class_count = config->class_count;
    model->text_tokens = config->text_tokens;
    model->text_width = config->text_width;
    model->joint_layer_count = config->joint_layer_count;
    if (model->joint_layer_count >= model->transformer.layer_count)
        fail_usage(ctx, "--joint-layers %" PRId64 " leaves none of the %" PRId64 " layers",
                   model->joint_layer_count, model->transformer.layer_count);
    int64_t patches_per_side = model->image_size / model->patch_size;
    // The patches follow the class token in ViT, and the prompt in FLUX.
    int64_t prefix_token_count = model->family == FAMILY_VIT ? 1 : model->text_tokens;
    model->transformer.seq_len = patches_per_side * patches_per_side + prefix_token_count;
}

const Model *build_model(Context *ctx, const ModelConfig *config, const Machine *machine) {
    bool is_training = config->phase == PHASE_TRAIN;
    StepConfig step = resolve_run_settings(&config->file, &config->step, machine, is_training,
                                           config->phase == PHASE_DECODE);
    if (is_training && config->file.training_warning)
        add_warning(ctx, "%s", config->file.training_warning);
    Model *model = NEW(ctx, Model);
    *model = (Model){.name = config->name,
                     .family = config->family,
                     .phase = config->phase,
                     .embeddings = config->embeddings,
                     .image_size = config->image_size,
                     .precision = config->precision,
                     .weight_type = config->weight_type,
                     .expert_type = config->expert_type,
                     .accumulation_steps = get_or_default(step.accumulation_steps, 1),
                     .schedule = config->schedule,
                     .layers_per_stage = config->layers_per_stage};
    if (has_attention_layers(model->family)) {
        model->transformer =
            resolve_transformer(ctx, &config->transformer, step.remat, uses_kv_cache(model->phase));
        model->transformer.is_causal = model->family == FAMILY_TRANSFORMER;
    }
    if (model->family == FAMILY_VIT || model->family == FAMILY_FLUX)
        resolve_patches(ctx, config, model);
    shard_model(ctx, model, &step, machine);
    return model;
}
