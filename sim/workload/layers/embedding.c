// The input embedding and output projection of a text model. v is the vocabulary, sharded by tensor
// parallelism.
#include "workload/layers/layers.h"

static Value *use_vocab_weight(StepBuilder *step, const char *name) {
    const Transformer *model = &step->model->transformer;
    return use_weight(step, name, DIMS("vd", model->vocab_size, model->d_model), TYPE_BF16);
}

Value *embed_tokens(StepBuilder *step, Value *tokens) {
    step->graph->scope = "embedding";
    Value *table = use_vocab_weight(step, "embedding");
    if (count_mesh_devices(step->mesh, TENSOR_AXES) == 1)
        return emit_convert(emit_gather(table, tokens, ""), TYPE_BF16);
    // Each device looks up the tokens of its part of the vocabulary, and gives zeros for the others.
    Value *row_count = emit_scalar_like(tokens, (double)get_dim_size(table, 'v'));
    Value *embeddings =
        emit_convert(emit_gather(table, emit_binary("remainder", tokens, row_count), ""), TYPE_BF16);
    Value *owner = emit_binary("divide", tokens, row_count);
    Value *is_local = emit_compare("EQ", owner, emit_axis_index(step->graph, step->mesh, TENSOR_AXES));
    return reduce_block_output(step, emit_select(is_local, embeddings, emit_scalar_like(embeddings, 0)));
}

Value *build_vocab_logits(StepBuilder *step, Value *x) {
    step->graph->scope = "logits";
    const char *name = step->model->transformer.tied_embeddings ? "embedding" : "unembedding";
    return emit_einsum(x, use_vocab_weight(step, name), "bsv");
}
