// Derives the sizes that a transformer's config leaves unset, and validates them.
#include "workload/architecture.h"

#include <inttypes.h>

#include "base/arithmetic.h"

const char *const layer_tensor_names[] = {"decoder_layer_input",
                                          "query_proj",
                                          "key_proj",
                                          "value_proj",
                                          "context",
                                          "out_proj",
                                          "mlpwi",
                                          "mlpwo",
                                          nullptr};

const char *const remat_policy_names[] = {"full", "minimal", "none", nullptr};

static void resolve_rematerialization(RematConfig config, RematAction *actions) {
    int64_t policy = VALUE_OR(config.policy, REMAT_FULL);
    for (int i = 0; i < TENSOR_COUNT; i++) {
        bool is_matmul_output = i != TENSOR_CONTEXT && i != TENSOR_OTHER;
        bool is_saved = i == TENSOR_LAYER_INPUT || policy == REMAT_NONE ||
                        (policy == REMAT_MINIMAL && is_matmul_output) ||
                        (config.saved_tensors.value & TENSOR_BIT(i));
        actions[i] = is_saved ? REMAT_ACTION_SAVE : REMAT_ACTION_RECOMPUTE;
        if (config.offloaded_tensors.value & TENSOR_BIT(i))
            actions[i] = REMAT_ACTION_OFFLOAD;
    }
}

static void resolve_heads(Context *ctx, Transformer *model) {
    bool has_head_dim = model->head_dim;
    model->head_dim =
        get_or_default(model->head_dim, model->head_count ? model->d_model / model->head_count : 128);
    if (model->head_dim < 2 || model->head_dim % 2)
        fail_usage(ctx, "--head-dim is %" PRId64 ", but rotary positions need an even number",
                   model->head_dim);
    if (model->head_count && model->d_model % model->head_count && !has_head_dim)
        add_warning(ctx,
                    "%" PRId64
                    " heads do not divide --d-model, so the head dimension is assumed to be %" PRId64
                    "; give --head-dim",
                    model->head_count, model->head_dim);
    model->head_count = get_or_default(model->head_count, ceil_div(model->d_model, model->head_dim));
    model->kv_head_count = get_or_default(model->kv_head_count, model->head_count);
    if (model->head_count % model->kv_head_count)
        fail_usage(ctx, "--kv-heads %" PRId64 " does not divide the %" PRId64 " query heads",
                   model->kv_head_count, model->head_count);
}

static void resolve_experts(Context *ctx, const TransformerConfig *config, Transformer *model) {
    model->experts_per_token = get_in_range(ctx, "experts-per-token", model->experts_per_token,
                                            model->expert_count > 1 ? 2 : 1, 1, model->expert_count);
    if (model->capacity_factor > (double)model->expert_count)
        fail_usage(ctx, "--capacity-factor %g is more than --experts, which is %" PRId64,
                   model->capacity_factor, model->expert_count);
    if (model->expert_count == 1) {
        model->dense_d_ff = model->d_ff;
        return;
    }
    model->dense_d_ff = get_or_default(model->dense_d_ff, 4 * model->d_model);
    int64_t shared_experts = VALUE_OR(config->shared_experts, config->shared_expert_width ? 1 : 0);
    model->shared_d_ff = shared_experts * get_or_default(config->shared_expert_width, model->d_ff);
}

static void resolve_latent_attention(Transformer *model, bool is_absorbed) {
    LatentAttention *latent = &model->latent;
    latent->rope_dim = get_or_default(latent->rope_dim, 64);
    latent->rope_dim -= latent->rope_dim % 2; // features rotate in pairs
    latent->value_dim = get_or_default(latent->value_dim, model->head_dim);
    latent->is_absorbed = is_absorbed;
    model->kv_head_count = 1; // all heads share the cached latent
}

static void resolve_linear_attention(Context *ctx, LinearAttention *linear) {
    linear->key_head_count = get_or_default(linear->key_head_count, linear->head_count);
    linear->key_dim = get_or_default(linear->key_dim, 128);
    linear->value_dim = get_or_default(linear->value_dim, 128);
    linear->conv_kernel_size = get_or_default(linear->conv_kernel_size, 4);
    if (linear->head_count % linear->key_head_count)
        fail_usage(ctx, "--linear-key-heads %" PRId64 " does not divide the %" PRId64 " value heads",
                   linear->key_head_count, linear->head_count);
}

// Returns the attention kind of the layers without full attention.
static AttentionKind select_other_attention(Context *ctx, const TransformerConfig *config) {
    bool is_linear = config->base.linear.head_count > 0;
    if ((config->sliding_window > 0) + (config->attention_chunk > 0) + is_linear > 1)
        fail_usage(
            ctx, "give only one of --sliding-window, --attention-chunk and --linear-heads; 0 turns one off");
    if (config->sliding_window)
        return ATTENTION_SLIDING;
    if (config->attention_chunk)
        return ATTENTION_CHUNKED;
    return is_linear ? ATTENTION_LINEAR : ATTENTION_FULL;
}

// Keeps `model->kinds` sorted by count.
static void insert_layer_kind(Context *ctx, Transformer *model, LayerKind kind) {
    PUSH(ctx, &model->kinds, kind);
    LayerKind *kinds = model->kinds.items;
    for (int i = model->kinds.count - 1; i > 0 && kinds[i - 1].count > kind.count; i--) {
        kinds[i] = kinds[i - 1];
        kinds[i - 1] = kind;
    }
}

static void build_layer_kinds(Context *ctx, const TransformerConfig *config, Transformer *model) {
    static const char *const names[ATTENTION_KIND_COUNT] = {"full", "sliding", "chunked", "linear"};
    AttentionKind other = select_other_attention(ctx, config);
    int64_t leading_full_count = VALUE_OR(config->full_attention_layers, -1),
            leading_dense_count = config->dense_layer_count;
    int64_t full_period = get_or_default(config->full_attention_period, INT64_MAX);
    int64_t expert_period = get_or_default(config->expert_period, 1);
    int64_t counts[ATTENTION_KIND_COUNT][2] = {{0}}; // without experts, and with them
    for (int64_t layer = 0; layer < model->layer_count; layer++) {
        bool is_full = leading_full_count >= 0 ? layer < leading_full_count : (layer + 1) % full_period == 0;
        bool has_experts =
            model->expert_count > 1 && layer >= leading_dense_count && (layer + 1) % expert_period == 0;
        counts[is_full ? ATTENTION_FULL : other][has_experts]++;
    }
    for (int attention = 0; attention < ATTENTION_KIND_COUNT; attention++)
        for (int has_experts = 0; has_experts < 2; has_experts++) {
            int64_t count = counts[attention][has_experts];
            if (!count)
                continue;
            LayerKind kind = {.name = "",
                              .attention = (AttentionKind)attention,
                              .has_experts = has_experts,
                              .count = count};
            if (count < model->layer_count)
                kind.name = format_string(ctx, "%s_%s_", names[attention], has_experts ? "moe" : "dense");
            insert_layer_kind(ctx, model, kind);
        }
}

Transformer resolve_transformer(Context *ctx, const TransformerConfig *config, RematConfig remat,
                                bool is_decoding) {
    Transformer model = config->base;
    if (!model.layer_count || !model.d_model)
        fail_usage(ctx, "--%s is needed", model.layer_count ? "d-model" : "layers");
    model.d_ff = get_or_default(model.d_ff, 4 * model.d_model);
    model.has_gated_mlp = !config->has_plain_mlp;
    model.uses_splash = !config->has_plain_attention;
    model.window_size = max_int(config->sliding_window, config->attention_chunk);
    model.rotary_fraction = VALUE_OR(config->rotary_fraction, model.learned_positions ? 0 : 1);
    if (model.rotary_fraction > 1)
        fail_usage(ctx, "--rotary-share %g: expected a fraction, from 0 to 1", model.rotary_fraction);
    resolve_heads(ctx, &model);
    if (model.latent.kv_rank)
        resolve_latent_attention(&model, VALUE_OR(config->is_latent_absorbed, is_decoding));
    resolve_experts(ctx, config, &model);
    if (model.linear.head_count)
        resolve_linear_attention(ctx, &model.linear);
    build_layer_kinds(ctx, config, &model);
    resolve_rematerialization(remat, model.remat_actions);
    return model;
}
