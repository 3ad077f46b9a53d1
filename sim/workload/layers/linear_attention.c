// Gated DeltaNet, as in Qwen3-Next. Each head has a state matrix, a by u, that maps keys to values. Each
// token decays the state and applies the delta rule. Dimensions: m chunk; i, j and w positions in a chunk.
#include "workload/layers/layers.h"

constexpr int CHUNK_SIZE = 64;

typedef struct {
    Value *q, *k;        // bhsa
    Value *v;            // bhsu
    Value *decay, *beta; // bhs
} DeltaNetInputs;

// A causal depthwise convolution over the sequence, followed by SiLU.
static Value *apply_causal_conv(StepBuilder *step, Value *x, const char *name, NamedDims channels) {
    int64_t kernel_size = step->model->transformer.linear.conv_kernel_size, length = get_dim_size(x, 's');
    Value *padded = emit_pad(x, 's', kernel_size - 1, 0);
    Value *sum = nullptr;
    for (int tap = 0; tap < kernel_size; tap++) {
        Value *weights =
            use_weight(step, format_string(step->graph->ctx, "%s_tap%d", name, tap), channels, TYPE_BF16);
        weights = emit_convert(weights, TYPE_BF16);
        Value *term = emit_multiply(emit_slice(padded, 's', tap, length), weights);
        sum = sum ? emit_add(sum, term) : term;
    }
    return apply_silu(sum);
}

static Value *build_convolved_heads(StepBuilder *step, Value *x, const char *name, NamedDims head_dims,
                                    LayerTensor tensor) {
    char names[] = {'b', 'h', 's', head_dims.names[1], '\0'};
    Value *y = apply_projection(step, x, "linear_attention", name,
                                join_dims(DIMS("d", get_dim_size(x, 'd')), head_dims), names);
    return apply_causal_conv(step, mark_checkpoint(step, tensor, y), name, head_dims);
}

// L2-normalizes each key head, and repeats it for the value heads that share it.
static Value *normalize_and_repeat_heads(Value *x, int64_t head_count) {
    Value *squares = emit_sum(emit_multiply(x, x), "a");
    x = emit_multiply(x, emit_unary("rsqrt", emit_add(squares, emit_scalar_like(squares, 1e-6))));
    int64_t repeat_count = ceil_div(head_count, get_dim_size(x, 'h'));
    NamedDims repeated = DIMS("bhrsa", get_dim_size(x, 'b'), get_dim_size(x, 'h'), repeat_count,
                              get_dim_size(x, 's'), get_dim_size(x, 'a'));
    x = emit_reshape(emit_broadcast(x, repeated),
                     resize_dim(x->dims, 'h', get_dim_size(x, 'h') * repeat_count));
    return emit_slice(x, 'h', 0, head_count);
}

static DeltaNetInputs build_delta_net_inputs(StepBuilder *step, Value *x) {
    const LinearAttention *linear = &step->model->transformer.linear;
    NamedDims keys = DIMS("ha", linear->key_head_count, linear->key_dim);
    NamedDims values = DIMS("hu", linear->head_count, linear->value_dim);
    NamedDims gates = DIMS("dh", get_dim_size(x, 'd'), linear->head_count);
    DeltaNetInputs inputs = {.v = build_convolved_heads(step, x, "value", values, TENSOR_VALUE)};
    inputs.q = normalize_and_repeat_heads(build_convolved_heads(step, x, "query", keys, TENSOR_QUERY),
                                          get_dim_size(inputs.v, 'h'));
    inputs.k = normalize_and_repeat_heads(build_convolved_heads(step, x, "key", keys, TENSOR_KEY),
                                          get_dim_size(inputs.v, 'h'));
    inputs.decay =
        emit_unary("logistic", apply_projection(step, x, "linear_attention", "decay", gates, "bhs"));
    inputs.beta =
        emit_unary("logistic", apply_projection(step, x, "linear_attention", "strength", gates, "bhs"));
    step->graph->scope = "layers/linear_attention";
    return inputs;
}

static Carry *declare_state_cache(StepBuilder *step, DeltaNetInputs inputs) {
    NamedDims dims = DIMS("bhau", get_dim_size(inputs.v, 'b'), get_dim_size(inputs.v, 'h'),
                          get_dim_size(inputs.k, 'a'), get_dim_size(inputs.v, 'u'));
    return declare_layer_cache(step, "linear_state", TYPE_F32, dims);
}

static Value *drop_sequence_dim(Value *x) {
    return emit_convert(emit_reshape(x, remove_dims(x->dims, "s")), TYPE_F32);
}

// Reads and writes the whole state S. After the decay, S += beta k (v - S'k)', and the output is S'q.
static Value *build_recurrent_delta_rule(StepBuilder *step, DeltaNetInputs inputs) {
    Carry *cache = declare_state_cache(step, inputs);
    Value *k = drop_sequence_dim(inputs.k);
    Value *v = drop_sequence_dim(inputs.v);
    Value *decay = drop_sequence_dim(inputs.decay);
    Value *state = emit_multiply(emit_row_read(cache->body_value, step->layer_index), decay);
    Value *error = emit_subtract(v, emit_sum(emit_multiply(state, k), "a"));
    error = emit_multiply(error, drop_sequence_dim(inputs.beta));
    state = emit_add(state, emit_multiply(emit_broadcast(k, state->dims), error));
    update_carry(cache, emit_row_write(cache->body_value, step->layer_index, state));
    Value *output = emit_sum(emit_multiply(state, drop_sequence_dim(inputs.q)), "a");
    return emit_reshape(emit_convert(output, TYPE_BF16), inputs.v->dims);
}

static Value *split_into_chunks(Value *x, int64_t chunk_count) {
    x = emit_pad(x, 's', 0, chunk_count * CHUNK_SIZE - get_dim_size(x, 's'));
    NamedDims chunked = DIMS("bhmi", get_dim_size(x, 'b'), get_dim_size(x, 'h'), chunk_count, CHUNK_SIZE);
    return emit_reshape(x, join_dims(chunked, remove_dims(x->dims, "s")));
}

// The chunkwise-parallel form: updates are solved together within a chunk, and the state carries them between
// chunks. As in real kernels, each chunk's state is stored. One matmul approximates the cost of the
// triangular inverse.
static Value *build_chunked_delta_rule(StepBuilder *step, DeltaNetInputs inputs) {
    int64_t length = get_dim_size(inputs.v, 's'), chunk_count = ceil_div(length, CHUNK_SIZE);
    Value *q = split_into_chunks(inputs.q, chunk_count);
    Value *k = split_into_chunks(inputs.k, chunk_count);
    Value *v = split_into_chunks(inputs.v, chunk_count);
    Value *decay = split_into_chunks(inputs.decay, chunk_count);
    Value *beta = split_into_chunks(inputs.beta, chunk_count);
    Value *other_k = rename_dims(k, "bhmja");
    Value *other_v = rename_dims(v, "bhmju");

    // The interactions between the updates within a chunk.
    Value *mixing = emit_multiply(emit_einsum(k, other_k, "bhmij"), beta);
    Value *left = rename_dims(mixing, "bhmiw");
    mixing = emit_einsum(left, rename_dims(mixing, "bhmwj"), "bhmij");
    Value *keys = emit_einsum(mixing, other_k, "bhmia");
    Value *values = emit_einsum(mixing, other_v, "bhmiu");

    // The per-chunk states, and the values' deltas from them.
    Value *states = emit_einsum(emit_multiply(k, decay), values, "bhmau");
    values = emit_subtract(values, emit_einsum(keys, states, "bhmiu"));

    // The output is intra-chunk attention plus the state's contribution for earlier chunks.
    Value *scores = emit_multiply(emit_einsum(q, other_k, "bhmij"), decay);
    Value *intra_chunk = emit_einsum(scores, rename_dims(values, "bhmju"), "bhmiu");
    Value *y = emit_add(intra_chunk, emit_einsum(q, states, "bhmiu"));
    if (step->model->phase == PHASE_PREFILL) {
        Carry *cache = declare_state_cache(step, inputs);
        Value *last =
            emit_reshape(emit_slice(states, 'm', chunk_count - 1, 1), remove_dims(states->dims, "m"));
        update_carry(cache,
                     emit_row_write(cache->body_value, step->layer_index, emit_convert(last, TYPE_F32)));
    }
    return emit_slice(emit_reshape(y, resize_dim(inputs.v->dims, 's', chunk_count * CHUNK_SIZE)), 's', 0,
                      length);
}

Value *build_linear_attention_block(StepBuilder *step, Value *x) {
    const Transformer *model = &step->model->transformer;
    NamedDims weights = DIMS("dhu", model->d_model, model->linear.head_count, model->linear.value_dim);
    DeltaNetInputs inputs = build_delta_net_inputs(step, x);
    Value *y = step->model->phase == PHASE_DECODE ? build_recurrent_delta_rule(step, inputs)
                                                  : build_chunked_delta_rule(step, inputs);
    y = mark_checkpoint(step, TENSOR_CONTEXT, y);
    y = apply_rms_norm(step, y, use_weight(step, "state_norm", DIMS("u", model->linear.value_dim), TYPE_BF16),
                       0);
    y = emit_multiply(y, apply_silu(apply_projection(step, x, "linear_attention", "gate", weights, "bhsu")));
    return apply_projection(step, y, "linear_attention", "out", weights, "bsd");
}
