// The blocks that a transformer's layers are made of.
//
// Dimensions: b batch, s position, t a key's position, d features, h query head, g key and value head, k a
// head's features, f an MLP's features, e expert.
#pragma once

#include "workload/step_builder.h"

// In residual.c. One layer of the kind that `step` is building, and all of the model's layers.
Value *build_transformer_layer(StepBuilder *step, Value *x);
Value *build_all_layers(StepBuilder *step, Value *x);

// Normalizes the last dimension, sharded over `axes`, to unit root mean square, and multiplies by `scale`.
Value *apply_rms_norm(const StepBuilder *step, Value *x, Value *scale, AxisSet axes);

// Returns the residual stream `x`, normalized with the weight `name` and with its features all-gathered.
Value *prepare_block_input(StepBuilder *step, Value *x, const char *name, const char *scope);

// Reduces a block's `partial` sums over the tensor axes, to the sharding of the residual stream.
Value *reduce_block_output(const StepBuilder *step, Value *partial);

// x times the weight `name`, in the model's precision and under the scope "layers/BLOCK/NAME".
Value *apply_projection(StepBuilder *step, Value *x, const char *block, const char *name, NamedDims weight,
                        const char *names);

// In embedding.c. From tokens to the residual stream, and from unsharded features to this device's logits.
Value *embed_tokens(StepBuilder *step, Value *tokens);
Value *build_vocab_logits(StepBuilder *step, Value *x);

// Each block takes unsharded features, and returns partial sums for reduce_block_output().
Value *build_attention_block(StepBuilder *step, Value *x);        // attention.c
Value *build_latent_attention_block(StepBuilder *step, Value *x); // latent_attention.c
Value *build_linear_attention_block(StepBuilder *step, Value *x); // linear_attention.c
Value *build_feed_forward_block(StepBuilder *step, Value *x);     // feed_forward.c
Value *build_routed_experts(StepBuilder *step, Value *x);         // experts.c

// In feed_forward.c. `weights` is "df", or "edf" for experts; `prefix` is prepended to the weight names.
Value *build_mlp(StepBuilder *step, Value *x, const char *prefix, NamedDims weights, Value *group_sizes);
Value *apply_silu(Value *x);

// In rope.c. apply_rope() rotates the last `width` features of each head by the token's position.
Value *build_token_positions(StepBuilder *step, int64_t length);
Value *apply_rope(Value *x, Value *positions, int64_t width);

// In attention_core.c. Queries are bhsk, and keys and values bgtk.
typedef struct {
    Value *q, *k, *v;
    Value *positions; // of the queries
} AttentionInputs;

Value *attend_to_sequence(StepBuilder *step, AttentionInputs qkv); // self-attention over the whole sequence
Value *attend_to_cache(StepBuilder *step, AttentionInputs qkv);    // to the result of update_kv_cache()
Value *emit_attention_placeholder(AttentionInputs qkv); // has no FLOPs; sim/serving adds the attention time

// Writes this step's keys or values, bgsk, and returns all of the layer's. Decoding writes at `positions`.
Value *update_kv_cache(StepBuilder *step, const char *name, Value *x, Value *positions);
