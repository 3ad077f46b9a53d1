// A transformer's hyperparameters: a stack of layers, each an attention block and an MLP.
#pragma once

#include "base/optional.h"
#include "hlo/shape.h"

// Upper limits of flags: MAX_WIDTH for dimension sizes, MAX_COUNT for counts such as layers or heads.
constexpr int MAX_WIDTH = 1 << 24;
constexpr int MAX_COUNT = 1 << 14;

// The activations of a layer that a rematerialization policy can save, with MaxText's names.
typedef enum {
    TENSOR_LAYER_INPUT,
    TENSOR_QUERY,
    TENSOR_KEY,
    TENSOR_VALUE,
    TENSOR_CONTEXT,
    TENSOR_OUT,
    TENSOR_MLP_IN,
    TENSOR_MLP_OUT,
    TENSOR_OTHER, // saved only by --remat none
    TENSOR_COUNT
} LayerTensor;

typedef enum { REMAT_ACTION_RECOMPUTE, REMAT_ACTION_SAVE, REMAT_ACTION_OFFLOAD } RematAction;

typedef enum {
    ATTENTION_FULL,
    ATTENTION_SLIDING,
    ATTENTION_CHUNKED,
    ATTENTION_LINEAR,
    ATTENTION_KIND_COUNT
} AttentionKind;
typedef enum { BIASES_NONE, BIASES_QKV, BIASES_ALL } Biases;

// A group of identical layers. They run as one loop, regardless of their positions in the real model.
typedef struct {
    const char *name; // prefix of the weight names; empty if all layers are identical
    AttentionKind attention;
    bool has_experts;
    int64_t count;
} LayerKind;

// Multi-head latent attention (MLA): keys and values are projected from a low-rank latent, which is cached.
typedef struct {
    int64_t kv_rank; // 0 for a model without it
    int64_t q_rank;  // 0 if queries are projected directly
    int64_t rope_dim, value_dim;
    bool is_absorbed; // attends to the latent directly, with the up-projections absorbed
} LatentAttention;

// Gated DeltaNet, which has a state matrix per head instead of a KV cache.
typedef struct {
    int64_t head_count, key_head_count, key_dim, value_dim, conv_kernel_size;
} LinearAttention;

typedef struct {
    int64_t layer_count, d_model, d_ff, head_count, kv_head_count, head_dim, vocab_size, seq_len;
    LIST(LayerKind) kinds;                   // in ascending order of count
    int64_t expert_count, experts_per_token; // 1 and 1 for a dense model
    int64_t dense_d_ff;                      // of the layers without experts
    int64_t shared_d_ff;                     // summed over the shared experts
    double capacity_factor;                  // 0 for dropless routing
    double expert_imbalance;                 // maximum / mean expert rows per device
    int64_t window_size;                     // of sliding layers, or the chunk of chunked ones
    LatentAttention latent;
    LinearAttention linear;
    double rotary_fraction;    // of `head_dim`; 0 with learned positions
    int64_t learned_positions; // rows of the position embedding table
    Biases biases;
    bool has_gated_mlp, parallel_block, tied_embeddings, qk_norm, sandwich_norms, gated_attention,
        layer_norms;
    bool is_causal, uses_splash;
    RematAction remat_actions[TENSOR_COUNT];
    ElementType cache_type;
} Transformer;

typedef struct {
    Transformer base; // a size of 0 is derived, as are the fields that depend on those below
    bool has_plain_mlp, has_plain_attention;
    OptionalNumber rotary_fraction;
    OptionalInteger shared_experts; // if unset, 1 with a `shared_expert_width` and 0 without
    int64_t shared_expert_width;
    int64_t dense_layer_count, expert_period; // leading dense layers; then every Nth layer is MoE
    int64_t sliding_window, attention_chunk;
    int64_t full_attention_period;
    OptionalInteger full_attention_layers; // replaces the period
    OptionalInteger is_latent_absorbed;    // if unset, only when decoding
} TransformerConfig;

typedef enum : uint8_t { REMAT_FULL, REMAT_MINIMAL, REMAT_NONE } RematPolicy;

#define TENSOR_BIT(tensor) (1 << (tensor))

typedef struct {
    OptionalInteger policy;                           // a RematPolicy
    OptionalInteger saved_tensors, offloaded_tensors; // masks of TENSOR_BIT()
} RematConfig;

extern const char *const layer_tensor_names[], *const remat_policy_names[];

// In architecture.c. `is_decoding` selects the default for absorbed latent attention.
Transformer resolve_transformer(Context *ctx, const TransformerConfig *config, RematConfig remat,
                                bool is_decoding);

// The rest are in sizes.c.
int64_t count_attention_layers(const Transformer *model, AttentionKind attention);

// Elements cached per token in one layer; and bytes of state per sequence in one linear attention layer.
int64_t count_kv_elements(const Transformer *model);
double compute_linear_state_bytes(const Transformer *model);

// Summed over the full-attention layers, before sharding.
double compute_kv_bytes_per_token(const Transformer *model);

// Returns the forward FLOPs of one token in all layers, as MaxText counts them: active experts and attended
// keys only. Unless `is_last_token`, the key count is the mean over the sequence.
double compute_token_flops(const Transformer *model, bool is_last_token);

// Counts the parameters, such as biases, that the generated program omits because their time is negligible.
double count_omitted_parameters(const Transformer *model);

// Counts the parameters of the experts that a token is not routed to.
double count_inactive_parameters(const Transformer *model);
