// DLRM (Naumov et al.), with the dense layers of its MLPerf form. Dimensions: b batch, t and u table, j
// lookup, w embedding features, i and o a dense layer's input and output.
//
// All tables are sharded by row over all devices. Ids, assumed uniform, go to the owning devices by
// all-to-all, and rows return the same way.
#include "base/arithmetic.h"
#include "workload/step_builder.h"

constexpr int DENSE_FEATURE_COUNT = 13;
constexpr char ON_SPARSECORE[] = ", frontend_attributes={_xla_compute_type=\"sparse\"}";

typedef struct {
    Value *table, *ids, *rows;
} TableLookup;

static Value *build_dense_layers(StepBuilder *step, Value *x, const char *name, const int64_t *widths,
                                 int count) {
    Context *ctx = step->graph->ctx;
    for (int i = 0; i < count; i++) {
        const char *layer = format_string(ctx, "%s%d", name, i + 1);
        step->graph->scope = layer;
        NamedDims dims = DIMS("io", get_dim_size(x, 'i'), widths[i]);
        step->forward_flops += 2 * (double)step->model->batch * (double)count_dims_elements(dims);
        x = emit_einsum(x, use_weight(step, layer, dims, TYPE_BF16), "bo");
        x = emit_add(x,
                     use_weight(step, format_string(ctx, "%s_bias", layer), DIMS("o", widths[i]), TYPE_BF16));
        bool is_logit = widths[i] == 1;
        x = rename_dims(is_logit ? x : emit_relu(x), "bi");
    }
    return x;
}

// Returns the sum-pooled embeddings of each sample and table: btw.
static Value *build_embedding_lookup(StepBuilder *step, TableLookup *lookup) {
    const EmbeddingTables *sizes = &step->model->embeddings;
    int64_t device_count = count_mesh_devices(step->mesh, ALL_AXES);
    step->graph->scope = "embedding";
    step->parameter_count += (double)sizes->table_count * (double)sizes->row_count * (double)sizes->width;
    NamedDims shard_dims =
        DIMS("vw", ceil_div(sizes->table_count * sizes->row_count, device_count), sizes->width);
    lookup->table =
        add_graph_parameter(step->graph, "tables", step->model->weight_type, shard_dims, ROLE_WEIGHTS);

    NamedDims id_dims = DIMS("btj", get_device_batch(step->model), sizes->table_count, sizes->lookup_count);
    int64_t count = count_dims_elements(id_dims);
    Value *ids = emit_reshape(declare_input(step, "ids", TYPE_S32, id_dims), DIMS("r", count));
    ids = emit_pad(ids, 'r', 0, round_up(count, device_count) - count);
    lookup->ids = emit_all_to_all(step->mesh, ALL_AXES, ids, 'r');
    lookup->rows = stop_gradient(emit_gather(lookup->table, lookup->ids, ON_SPARSECORE));
    lookup->rows->requires_gradient = true;
    Value *rows = emit_slice(emit_all_to_all(step->mesh, ALL_AXES, lookup->rows, 'r'), 'r', 0, count);
    rows = emit_reshape(rows, join_dims(id_dims, DIMS("w", sizes->width)));
    return emit_sum(emit_convert(rows, TYPE_BF16), "j");
}

static Value *build_click_probability(StepBuilder *step, TableLookup *lookup) {
    int64_t batch = get_device_batch(step->model), width = step->model->embeddings.width;
    const int64_t bottom[] = {512, 256, width}, top[] = {1024, 1024, 512, 256, 1};
    Value *embedded = build_embedding_lookup(step, lookup);
    Value *dense = declare_input(step, "dense_features", TYPE_BF16, DIMS("bi", batch, DENSE_FEATURE_COUNT));
    dense = build_dense_layers(step, dense, "bottom", bottom, COUNT_OF(bottom));

    step->graph->scope = "interaction";
    Value *vectors = emit_concatenate(emit_reshape(dense, DIMS("btw", batch, 1, width)), embedded, 't');
    int64_t pair_count = get_dim_size(vectors, 't') * get_dim_size(vectors, 't');
    step->forward_flops += 2 * (double)step->model->batch * (double)(pair_count * width);
    Value *products = emit_einsum(vectors, rename_dims(vectors, "buw"), "btu");
    Value *features = emit_concatenate(dense, emit_reshape(products, DIMS("bi", batch, pair_count)), 'i');
    Value *logit = build_dense_layers(step, features, "top", top, COUNT_OF(top));
    return emit_unary("logistic", emit_convert(logit, TYPE_F32));
}

static Value *build_click_loss(StepBuilder *step, void *lookup) {
    Value *click = build_click_probability(step, lookup);
    step->graph->scope = "loss";
    Value *no_click = emit_subtract(emit_scalar_like(click, 1), click);
    Value *likelihood = emit_select(declare_input(step, "clicked", TYPE_PRED, click->dims), click, no_click);
    return emit_scale(emit_sum(emit_unary("log", likelihood), "bi"), -1 / (double)step->model->batch);
}

void build_dlrm(StepBuilder *step) {
    TableLookup lookup = {0};
    if (step->model->phase == PHASE_FORWARD) {
        add_graph_output(build_click_probability(step, &lookup), nullptr);
        return;
    }
    compute_gradients(step, build_click_loss, &lookup);
    update_weights(step, OPTIMIZER_SGD);
    // Only the rows that were looked up change.
    const double learning_rate = 0.01;
    step->graph->scope = "embedding";
    Value *update = emit_scale(lookup.rows->gradient, -learning_rate);
    add_graph_output(emit_scatter_add(lookup.table, lookup.ids, update, ON_SPARSECORE), lookup.table);
}
