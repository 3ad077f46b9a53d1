// Closed-form sizes of a transformer: KV cache bytes, FLOPs and parameter counts.
#include <math.h>

#include "workload/architecture.h"

int64_t count_attention_layers(const Transformer *model, AttentionKind attention) {
    int64_t count = 0;
    for (int i = 0; i < model->kinds.count; i++)
        if (model->kinds.items[i].attention == attention)
            count += model->kinds.items[i].count;
    return count;
}

int64_t count_kv_elements(const Transformer *model) {
    const LatentAttention *latent = &model->latent;
    return latent->kv_rank ? latent->kv_rank + latent->rope_dim : 2 * model->kv_head_count * model->head_dim;
}

// Returns the total width of the queries, keys and values.
static double count_linear_channels(const LinearAttention *linear) {
    return (double)(2 * linear->key_head_count * linear->key_dim + linear->head_count * linear->value_dim);
}

// A matrix in f32 for each head, and the convolution's last inputs in bf16.
double compute_linear_state_bytes(const Transformer *model) {
    const LinearAttention *linear = &model->linear;
    double state_elements = (double)(linear->head_count * linear->key_dim * linear->value_dim);
    double conv_state_elements = (double)(linear->conv_kernel_size - 1) * count_linear_channels(linear);
    return 4 * state_elements + 2 * conv_state_elements;
}

double compute_kv_bytes_per_token(const Transformer *model) {
    return (double)count_attention_layers(model, ATTENTION_FULL) * (double)count_kv_elements(model) *
           element_types[model->cache_type].bits / 8;
}

// A causal mask leaves half of a sequence or chunk. A sliding window is full except for the first `span`
// tokens, which attend to half of it on average.
static double count_attended_keys(const Transformer *model, AttentionKind attention, bool is_last_token) {
    double seq = (double)model->seq_len;
    double span = attention == ATTENTION_FULL ? seq : fmin(seq, (double)model->window_size);
    if (is_last_token || !model->is_causal)
        return span;
    return attention == ATTENTION_SLIDING ? span - span * span / (2 * seq) : span / 2;
}

// The *_macs functions count one token's multiply-accumulates in one layer: one per weight, and per key one
// head dimension for the score and another for the weighted sum.
static double count_latent_macs(const Transformer *model, double key_count) {
    const LatentAttention *latent = &model->latent;
    double width = (double)model->d_model, heads = (double)model->head_count, rank = (double)latent->kv_rank;
    double query = (double)(model->head_dim + latent->rope_dim), value = (double)latent->value_dim;
    double queries =
        latent->q_rank ? (double)latent->q_rank * (width + heads * query) : width * heads * query;
    double keys_and_values =
        width * (double)count_kv_elements(model) + rank * heads * ((double)model->head_dim + value);
    double macs_per_key = latent->is_absorbed ? 2 * rank + (double)latent->rope_dim : query + value;
    double output = heads * value * width;
    return queries + keys_and_values + output + key_count * heads * macs_per_key;
}

static double count_linear_macs(const Transformer *model) {
    const LinearAttention *linear = &model->linear;
    double values = (double)(linear->head_count * linear->value_dim);
    double gate_and_output = 2 * values;
    double decay_and_beta = 2 * (double)linear->head_count;
    double projections =
        (double)model->d_model * (count_linear_channels(linear) + gate_and_output + decay_and_beta);
    double state = values * (double)linear->key_dim;
    return projections + 3 * state; // state read by the key, delta update, and read by the query
}

static double count_attention_macs(const Transformer *model, AttentionKind attention, bool is_last_token) {
    if (attention == ATTENTION_LINEAR)
        return count_linear_macs(model);
    double key_count = count_attended_keys(model, attention, is_last_token);
    if (model->latent.kv_rank)
        return count_latent_macs(model, key_count);
    double queries = (double)(model->head_count * model->head_dim);
    int query_sized_matrix_count = model->gated_attention ? 3 : 2; // the queries, the output and any gate
    double projections =
        (double)model->d_model * (query_sized_matrix_count * queries + (double)count_kv_elements(model));
    return projections + 2 * key_count * queries;
}

static double count_mlp_macs(const Transformer *model, double d_ff) {
    int matrix_count = model->has_gated_mlp ? 3 : 2;
    return matrix_count * (double)model->d_model * d_ff;
}

double compute_token_flops(const Transformer *model, bool is_last_token) {
    double active_d_ff = (double)(model->d_ff * model->experts_per_token + model->shared_d_ff);
    double router = (double)(model->d_model * model->expert_count);
    double with_experts = count_mlp_macs(model, active_d_ff) + router;
    double mac_count = 0;
    for (int i = 0; i < model->kinds.count; i++) {
        const LayerKind *kind = &model->kinds.items[i];
        double mlp = kind->has_experts ? with_experts : count_mlp_macs(model, (double)model->dense_d_ff);
        mac_count +=
            (double)kind->count * (count_attention_macs(model, kind->attention, is_last_token) + mlp);
    }
    return 2 * mac_count;
}

static double count_mlp_biases(const Transformer *model, int64_t d_ff) {
    if (model->biases != BIASES_ALL)
        return 0;
    int input_matrices = model->has_gated_mlp ? 2 : 1;
    return (double)(input_matrices * d_ff + model->d_model);
}

static double count_attention_biases(const Transformer *model, AttentionKind attention) {
    if (attention == ATTENTION_LINEAR) // a decay and its bias for each head
        return 2 * (double)model->linear.head_count;
    if (model->biases == BIASES_NONE)
        return 0;
    double qkv = (double)(model->head_count * model->head_dim + count_kv_elements(model));
    return model->biases == BIASES_ALL ? qkv + (double)model->d_model : qkv;
}

double count_omitted_parameters(const Transformer *model) {
    double norm_bias = model->layer_norms ? (double)model->d_model : 0;
    int norms_per_layer = model->parallel_block ? 1 : 2;
    double positions = (double)model->learned_positions * (double)model->d_model;
    double count = norm_bias + positions; // outside the layers
    for (int i = 0; i < model->kinds.count; i++) {
        const LayerKind *kind = &model->kinds.items[i];
        double mlp = kind->has_experts ? (double)model->expert_count * count_mlp_biases(model, model->d_ff)
                                       : count_mlp_biases(model, model->dense_d_ff);
        double layer = count_attention_biases(model, kind->attention) + mlp + norms_per_layer * norm_bias;
        count += (double)kind->count * layer;
    }
    return count;
}

double count_inactive_parameters(const Transformer *model) {
    double expert = count_mlp_macs(model, (double)model->d_ff) + count_mlp_biases(model, model->d_ff);
    double inactive_expert_count = (double)(model->expert_count - model->experts_per_token);
    double count = 0;
    for (int i = 0; i < model->kinds.count; i++)
        if (model->kinds.items[i].has_experts)
            count += (double)model->kinds.items[i].count * inactive_expert_count * expert;
    return count;
}
