// The options for a transformer's dimensions and architecture.
#include <math.h>

#include "commands/options/options.h"

typedef TransformerConfig Config;

const Option architecture_options[] = {
    {"layers", "N", "transformer layers", INTEGER_FIELD(base.layer_count, 1, MAX_COUNT)},
    {"d-model", "N", "width of the residual stream", INTEGER_FIELD(base.d_model, 1, MAX_WIDTH)},
    {"d-ff", "N", "width of the MLP, or of one expert (default 4 x d-model)",
     INTEGER_FIELD(base.d_ff, 1, MAX_WIDTH)},
    {"heads", "N", "query heads (default d-model / head-dim)", INTEGER_FIELD(base.head_count, 1, MAX_COUNT)},
    {"kv-heads", "N", "key and value heads (default: as --heads)",
     INTEGER_FIELD(base.kv_head_count, 1, MAX_COUNT)},
    {"head-dim", "N", "width of a head (default d-model / heads, or 128)",
     INTEGER_FIELD(base.head_dim, 2, MAX_COUNT)},
    {"vocab", "N", "vocabulary (default 32768)", INTEGER_FIELD(base.vocab_size, 1, MAX_WIDTH)},
    {"mlp", "KIND", "gated (default), with three matrices, or plain, with two",
     CHOICE_FIELD(has_plain_mlp, NAMES("gated", "plain"))},
    {"block", "KIND", "serial (default), or parallel attention and MLP",
     CHOICE_FIELD(base.parallel_block, NAMES("serial", "parallel"))},
    {"embeddings", "KIND", "separate (default), or tied to the output layer",
     CHOICE_FIELD(base.tied_embeddings, NAMES("separate", "tied"))},
    {"qk-norm", "on|off", "normalize queries and keys (default off)", ON_OFF_FIELD(base.qk_norm)},
    {"sandwich-norms", "on|off", "also normalize each block's output, as Gemma does (default off)",
     ON_OFF_FIELD(base.sandwich_norms)},
    {"attention-gate", "on|off", "gate attention's output by a second query projection (default off)",
     ON_OFF_FIELD(base.gated_attention)},
    {"norm", "KIND", "rms (default), or layer, which has a bias",
     CHOICE_FIELD(base.layer_norms, NAMES("rms", "layer"))},
    {"biases", "KIND", "none (default), qkv or all", CHOICE_FIELD(base.biases, NAMES("none", "qkv", "all"))},
    {"rotary-share", "X", "fraction of the head dimension that RoPE rotates (default 1)",
     NUMBER_FIELD(rotary_fraction, UNIT_NONE, 0, INFINITY)},
    {"learned-positions", "N", "rows of a learned position embedding, which replaces RoPE",
     INTEGER_FIELD(base.learned_positions, 0, MAX_WIDTH)},
    {"experts", "N", "experts in each layer", INTEGER_FIELD(base.expert_count, 1, MAX_COUNT)},
    {"experts-per-token", "N", "experts that each token is routed to (default 2)",
     INTEGER_FIELD(base.experts_per_token, 1, MAX_COUNT)},
    {"shared-experts", "N", "additional experts that process every token",
     INTEGER_FIELD(shared_experts, 0, MAX_COUNT)},
    {"shared-d-ff", "N", "width of a shared expert (default: as --d-ff)",
     INTEGER_FIELD(shared_expert_width, 1, MAX_WIDTH)},
    {"dense-layers", "N", "leading layers with a dense MLP instead of experts",
     INTEGER_FIELD(dense_layer_count, 0, MAX_COUNT)},
    {"experts-every", "N", "only every Nth layer has experts (default 1)",
     INTEGER_FIELD(expert_period, 1, MAX_COUNT)},
    {"dense-d-ff", "N", "width of the MLP in layers without experts (default 4 x d-model)",
     INTEGER_FIELD(base.dense_d_ff, 1, MAX_WIDTH)},
    {"capacity-factor", "X", "fix each expert's capacity at X times a uniform load (default: dropless)",
     NUMBER_FIELD(base.capacity_factor, UNIT_NONE, 0, INFINITY)},
    {"expert-imbalance", "X", "the busiest device of --expert-parallel gets X times the mean token count",
     NUMBER_FIELD(base.expert_imbalance, UNIT_NONE, 0, INFINITY)},
    {"sliding-window", "N", "attention window in tokens, for layers without full attention",
     INTEGER_FIELD(sliding_window, 0, INT32_MAX)},
    {"attention-chunk", "N", "those layers instead attend within aligned chunks of N tokens",
     INTEGER_FIELD(attention_chunk, 0, INT32_MAX)},
    {"linear-heads", "N", "those layers instead use linear attention (gated delta net) with N value heads",
     INTEGER_FIELD(base.linear.head_count, 0, MAX_COUNT)},
    {"linear-key-heads", "N", "key heads of linear attention (default: as --linear-heads)",
     INTEGER_FIELD(base.linear.key_head_count, 1, MAX_COUNT)},
    {"linear-key-dim", "N", "key dimension of linear attention (default 128)",
     INTEGER_FIELD(base.linear.key_dim, 1, MAX_COUNT)},
    {"linear-value-dim", "N", "value dimension of linear attention (default 128)",
     INTEGER_FIELD(base.linear.value_dim, 1, MAX_COUNT)},
    {"linear-taps", "N", "convolution kernel size of linear attention (default 4)",
     INTEGER_FIELD(base.linear.conv_kernel_size, 2, 16)},
    {"full-attention-every", "N",
     "with local or linear attention, every Nth layer has full attention (default: none)",
     INTEGER_FIELD(full_attention_period, 1, MAX_COUNT)},
    {"full-attention-layers", "N", "alternatively, the number of layers with full attention",
     INTEGER_FIELD(full_attention_layers, 0, MAX_COUNT)},
    {"kv-rank", "N", "latent attention: rank of the key and value compression",
     INTEGER_FIELD(base.latent.kv_rank, 0, MAX_WIDTH)},
    {"q-rank", "N", "rank of the query compression (default: no compression)",
     INTEGER_FIELD(base.latent.q_rank, 0, MAX_WIDTH)},
    {"rope-dim", "N", "width of the rotary key that all heads share, added to --head-dim (default 64)",
     INTEGER_FIELD(base.latent.rope_dim, 2, MAX_COUNT)},
    {"value-dim", "N", "width of a value head (default: as --head-dim)",
     INTEGER_FIELD(base.latent.value_dim, 1, MAX_COUNT)},
    {"latent-form", "KIND", "expanded or absorbed (default: absorbed for decoding and serving)",
     CHOICE_FIELD(is_latent_absorbed, NAMES("expanded", "absorbed"))},
    {},
};

static void reject_dependent_options(Context *ctx, const Settings *settings, const char *required,
                                     const char *const *names) {
    for (; *names; names++)
        if (has_setting(settings, *names))
            fail_usage(ctx, "--%s needs a model with --%s", *names, required);
}

void parse_architecture_options(Context *ctx, const Settings *settings, TransformerConfig *config) {
    parse_options(ctx, architecture_options, settings, config);
    if (!config->base.latent.kv_rank)
        reject_dependent_options(ctx, settings, "kv-rank",
                                 NAMES("q-rank", "rope-dim", "value-dim", "latent-form"));
    if (config->base.expert_count == 1)
        reject_dependent_options(
            ctx, settings, "experts",
            NAMES("shared-experts", "shared-d-ff", "dense-layers", "experts-every", "dense-d-ff"));
    if (!config->base.linear.head_count)
        reject_dependent_options(
            ctx, settings, "linear-heads",
            NAMES("linear-key-heads", "linear-key-dim", "linear-value-dim", "linear-taps"));
}
