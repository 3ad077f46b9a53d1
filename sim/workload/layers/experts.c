// A mixture of experts. Dimensions: j a token's top-k index, r row sent to an expert, c slot in an expert's
// capacity. Every expert gets the same number of tokens, unless --expert-imbalance is set.
#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "workload/layers/layers.h"

static Value *build_expert_mlp(StepBuilder *step, Value *rows, Value *group_sizes) {
    const Transformer *model = &step->model->transformer;
    rows = mark_checkpoint(step, TENSOR_OTHER, rows);
    return build_mlp(step, rows, "mlp", DIMS("edf", model->expert_count, model->d_model, model->d_ff),
                     group_sizes);
}

// Returns the indices that sort the last dimension of `keys`.
static Value *emit_argsort(Value *keys) {
    Graph *graph = keys->graph;
    int last = get_dims_rank(keys->dims) - 1;
    add_subcomputation(graph, "key_less {\n  a = s32[] parameter(0)\n  b = s32[] parameter(1)\n"
                              "  i = s32[] parameter(2)\n  j = s32[] parameter(3)\n"
                              "  ROOT less = pred[] compare(a, b), direction=LT\n}\n");
    Value *positions = emit_iota(graph, keys->dims, keys->dims.names[last]);
    const char *attributes =
        format_string(graph->ctx, ", dimensions={%d}, is_stable=true, to_apply=key_less", last);
    Value *sorted = emit_value(graph, "sort", TYPE_TUPLE, SCALAR, VALUES(keys, positions), attributes);
    const char *array = format_array_shape(graph->ctx, TYPE_S32, keys->dims);
    sorted->tuple_shape = format_string(graph->ctx, "(%s, %s)", array, array);
    return emit_tuple_element(sorted, 1, TYPE_S32, keys->dims);
}

typedef struct {
    Value *expert_ids;  // bsj: the experts of each token
    Value *expert_mask; // bsje: the same, one-hot
    Value *weights;     // bsj
} Routing;

static Routing build_router(StepBuilder *step, Value *x) {
    const Transformer *model = &step->model->transformer;
    Context *ctx = step->graph->ctx;
    step->graph->scope = "layers/mlp/router";
    Value *router = use_weight(step, "router", DIMS("dx", model->d_model, model->expert_count), TYPE_BF16);
    Value *logits = emit_convert(rename_dims(emit_einsum(x, router, "bsx"), "bse"), TYPE_F32);
    logits = mark_checkpoint(step, TENSOR_OTHER, logits);
    NamedDims dims = DIMS("bsj", get_dim_size(x, 'b'), get_dim_size(x, 's'), model->experts_per_token);
    Value *top = emit_value(step->graph, "topk", TYPE_TUPLE, SCALAR, VALUES(logits),
                            format_string(ctx, ", k=%" PRId64 ", largest=true", model->experts_per_token));
    top->tuple_shape = format_string(ctx, "(%s, %s)", format_array_shape(ctx, TYPE_F32, dims),
                                     format_array_shape(ctx, TYPE_S32, dims));
    Routing routing = {.expert_ids = emit_tuple_element(top, 1, TYPE_S32, dims)};
    routing.expert_mask = emit_one_hot(routing.expert_ids, DIMS("e", model->expert_count));
    Value *scores = emit_sum(emit_multiply(emit_convert(routing.expert_mask, TYPE_F32), logits), "e");
    routing.weights = emit_convert(emit_softmax(scores, 'j'), TYPE_BF16);
    step->graph->scope = "layers/mlp/dispatch";
    return routing;
}

// The gradient of a permutation is its inverse, which is far cheaper than the scatter of a general gather.
static Value *differentiate_permute(Value *y, int input_index, Value *gradient) {
    (void)input_index;
    return emit_gather(gradient, y->saved, "");
}

static Value *permute_rows(Value *rows, Value *order, Value *inverse) {
    return attach_pullback(emit_gather(rows, order, ""), differentiate_permute, VALUES(rows), inverse);
}

// Dropless routing: rows are sorted by expert, and multiplied with ragged dots.
static Value *build_dropless_experts(StepBuilder *step, Value *x, Routing routing) {
    const Mesh *mesh = step->mesh;
    AxisSet axis = AXIS(MESH_EXPERT);
    NamedDims expanded_dims = join_dims(routing.expert_ids->dims, x->dims);
    int64_t row_count = count_dims_elements(routing.expert_ids->dims);
    // The most loaded device sets the time, so every device is padded to its row count.
    int64_t max_row_count = (int64_t)ceil((double)row_count * step->model->transformer.expert_imbalance);
    int64_t padding = round_up(max_row_count, mesh->size[MESH_EXPERT]) - row_count;
    Value *keys = emit_pad(emit_reshape(routing.expert_ids, DIMS("r", row_count)), 'r', 0, padding);
    Value *order = emit_argsort(keys);
    Value *inverse = emit_argsort(order);
    Value *local_counts = emit_sum(emit_convert(routing.expert_mask, TYPE_S32), "bsj");
    Value *group_sizes = emit_reduce_scatter(mesh, axis, local_counts, 'e');
    Value *rows = emit_reshape(emit_broadcast(x, expanded_dims), DIMS("rd", row_count, get_dim_size(x, 'd')));
    rows = permute_rows(emit_pad(rows, 'r', 0, padding), order, inverse);
    rows = emit_all_to_all(mesh, axis, rows, 'r');

    // Received rows are ordered by sender, so a device with several experts sorts them again.
    Value *local_order = nullptr, *local_inverse = nullptr;
    if (mesh->size[MESH_EXPERT] > 1 && get_dim_size(group_sizes, 'e') > 1) {
        local_order = emit_argsort(emit_all_to_all(mesh, axis, emit_gather(keys, order, ""), 'r'));
        local_inverse = emit_argsort(local_order);
        rows = permute_rows(rows, local_order, local_inverse);
    }
    rows = build_expert_mlp(step, rows, group_sizes);
    step->graph->scope = "layers/mlp/combine";
    if (local_order)
        rows = permute_rows(rows, local_inverse, local_order);
    rows = permute_rows(emit_all_to_all(mesh, axis, rows, 'r'), inverse, order);
    rows = emit_slice(rows, 'r', 0, row_count);
    rows = mark_checkpoint(step, TENSOR_MLP_OUT, emit_reshape(rows, expanded_dims));
    return emit_sum(emit_multiply(rows, routing.weights), "j");
}

// Returns each token's slot in each expert's buffer (bse), or -1 if it is not routed to that expert. The slot
// is the assignment's rank when sorted by expert, minus the assignments to lower experts.
static Value *build_capacity_positions(Routing routing) {
    Value *expert_ids = routing.expert_ids;
    NamedDims flat = DIMS("br", get_dim_size(expert_ids, 'b'),
                          get_dim_size(expert_ids, 's') * get_dim_size(expert_ids, 'j'));
    Value *rank = emit_reshape(emit_argsort(emit_argsort(emit_reshape(expert_ids, flat))), expert_ids->dims);
    Value *is_lower_expert =
        emit_compare("LT", expert_ids, emit_iota(expert_ids->graph, routing.expert_mask->dims, 'e'));
    Value *positions = emit_subtract(rank, emit_sum(emit_convert(is_lower_expert, TYPE_S32), "sj"));
    Value *one = emit_scalar_like(positions, 1);
    positions = emit_transpose(emit_add(positions, one), "bsje");
    return emit_subtract(emit_sum(emit_multiply(emit_convert(routing.expert_mask, TYPE_S32), positions), "j"),
                         one);
}

// From all experts' rows of this device, erd, to the rows of this device's experts from all devices.
static Value *dispatch_rows(const Mesh *mesh, Value *rows) {
    int64_t device_count = mesh->size[MESH_EXPERT];
    int64_t expert_count = get_dim_size(rows, 'e'), row_count = get_dim_size(rows, 'r'),
            width = get_dim_size(rows, 'd');
    if (device_count == 1)
        return rows;
    rows = emit_reshape(rows, DIMS("perd", device_count, expert_count / device_count, row_count, width));
    rows = emit_transpose(emit_all_to_all(mesh, AXIS(MESH_EXPERT), rows, 'p'), "eprd");
    return emit_reshape(rows, DIMS("erd", expert_count / device_count, row_count * device_count, width));
}

static Value *combine_rows(const Mesh *mesh, Value *rows) {
    int64_t device_count = mesh->size[MESH_EXPERT];
    int64_t expert_count = get_dim_size(rows, 'e'), row_count = get_dim_size(rows, 'r'),
            width = get_dim_size(rows, 'd');
    if (device_count == 1)
        return rows;
    rows = emit_reshape(rows, DIMS("eprd", expert_count, device_count, row_count / device_count, width));
    rows = emit_transpose(emit_all_to_all(mesh, AXIS(MESH_EXPERT), rows, 'p'), "perd");
    return emit_reshape(rows, DIMS("erd", expert_count * device_count, row_count / device_count, width));
}

// Each expert has a fixed capacity per sequence. Dispatch and combine are matmuls with one-hot masks.
static Value *build_capacity_experts(StepBuilder *step, Value *x, Routing routing) {
    const Transformer *model = &step->model->transformer;
    int64_t mean_tokens_per_expert =
        ceil_div(get_dim_size(x, 's') * model->experts_per_token, model->expert_count);
    int64_t capacity = (int64_t)ceil((double)mean_tokens_per_expert * model->capacity_factor);
    Value *mask =
        emit_convert(emit_one_hot(build_capacity_positions(routing), DIMS("c", capacity)), TYPE_BF16);
    Value *dispatched = emit_einsum(mask, x, "ebcd");
    Value *rows = emit_reshape(
        dispatched, DIMS("erd", model->expert_count, get_dim_size(x, 'b') * capacity, get_dim_size(x, 'd')));
    rows = build_expert_mlp(step, dispatch_rows(step->mesh, rows), nullptr);
    step->graph->scope = "layers/mlp/combine";
    rows =
        mark_checkpoint(step, TENSOR_MLP_OUT, emit_reshape(combine_rows(step->mesh, rows), dispatched->dims));
    Value *weights =
        emit_sum(emit_multiply(emit_convert(routing.expert_mask, TYPE_BF16), routing.weights), "j");
    return emit_einsum(emit_multiply(mask, weights), rows, "bsd");
}

Value *build_routed_experts(StepBuilder *step, Value *x) {
    const Transformer *model = &step->model->transformer;
    Routing routing = build_router(step, x);
    return model->capacity_factor > 0 ? build_capacity_experts(step, x, routing)
                                      : build_dropless_experts(step, x, routing);
}
