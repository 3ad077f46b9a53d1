// Weight storage, and the ops before a weight is used: slice the layer's row, convert it, and all-gather the
// shards. Start at use_weight().
#include <string.h>

#include "base/arithmetic.h"
#include "workload/layers/stack.h"

// Returns the axes over which the weight dimension `name` stays partitioned during computation.
static AxisSet get_partition_axes(const StepBuilder *step, char name) {
    switch (name) {
    case 'h': // query heads
    case 'f': // the MLP's width
    case 'v': // vocabulary
        return TENSOR_AXES;
    case 'g': // key and value heads
        return AXIS(MESH_KV_HEADS);
    case 'e':
        return AXIS(MESH_EXPERT);
    case 'n': // a norm's scale
        return get_feature_axes(step);
    default:
        return 0;
    }
}

typedef struct {
    NamedDims compute_dims, stored_dims;
    char gather_dim;      // the dimension that is sharded in storage
    AxisSet gather_axes;  // the axes that shard `gather_dim`
    AxisSet replica_axes; // along which devices store the same shard
} WeightSharding;

static bool is_expert_weight(NamedDims global_dims) {
    return global_dims.names[0] == 'e';
}

static WeightSharding shard_weight(const StepBuilder *step, NamedDims global_dims) {
    int row_dim_index = is_expert_weight(global_dims) ? 1 : 0;
    WeightSharding sharding = {.compute_dims = global_dims, .gather_dim = global_dims.names[row_dim_index]};
    // In an MPMD pipeline, no weight is replicated across stages.
    bool is_mpmd = step->model->schedule != SCHEDULE_CIRCULAR;
    bool is_pipelined = step->stack && step->stack->stage_count > 1;
    AxisSet partition_axes = is_mpmd || is_pipelined ? AXIS(MESH_PIPELINE) : 0;
    for (int i = 0; global_dims.names[i]; i++) {
        AxisSet axes = get_partition_axes(step, global_dims.names[i]);
        sharding.compute_dims.size[i] = ceil_div(global_dims.size[i], count_mesh_devices(step->mesh, axes));
        partition_axes |= axes;
    }
    // As in MaxText, training also shards a matrix over the context and expert axes.
    AxisSet storage_axes = AXIS(MESH_FSDP);
    if (step->model->phase == PHASE_TRAIN)
        storage_axes |= AXIS(MESH_CONTEXT) | AXIS(MESH_EXPERT);
    sharding.gather_axes = get_dims_rank(global_dims) > 1 ? storage_axes & ~partition_axes : 0;
    sharding.replica_axes = ALL_AXES & ~partition_axes & ~sharding.gather_axes;
    int64_t shard_rows = ceil_div(sharding.compute_dims.size[row_dim_index],
                                  count_mesh_devices(step->mesh, sharding.gather_axes));
    sharding.stored_dims = resize_dim(sharding.compute_dims, sharding.gather_dim, shard_rows);
    return sharding;
}

// As XLA's memory profile of MaxText shows, stacked matrices are converted to bf16 once, before the loop over
// layers, and that copy is live until the backward pass ends.
static Value *emit_compute_copy(Value *stack) {
    Graph *graph = stack->graph;
    Loop *current = graph->current;
    graph->current = graph->entry;
    Value *copy = stop_gradient(emit_convert(stack, TYPE_BF16));
    graph->current = current;
    return copy;
}

// For inference, vectors are never quantized, and matrices outside the layers are never 4-bit.
static ElementType get_stored_type(const StepBuilder *step, NamedDims global_dims) {
    const Model *model = step->model;
    bool is_unquantized =
        get_dims_rank(global_dims) == 1 || (!step->stack && element_types[model->weight_type].bits < 8);
    if (is_unquantized && model->phase != PHASE_TRAIN)
        return TYPE_BF16;
    return is_expert_weight(global_dims) ? model->expert_type : model->weight_type;
}

// 4-bit weights have an 8-bit scale per block. The scales count toward memory, but are never read.
static void declare_scales(Graph *graph, const Value *weights) {
    constexpr int SCALE_BLOCK_SIZE = 32;
    if (element_types[weights->type].bits < 8)
        add_graph_parameter(graph, format_string(graph->ctx, "%s_scales", weights->name), TYPE_U8,
                            DIMS("r", ceil_div(count_dims_elements(weights->dims), SCALE_BLOCK_SIZE)),
                            ROLE_WEIGHTS);
}

static Weight *find_or_declare_weight(StepBuilder *step, const char *name, NamedDims global_dims,
                                      NamedDims stored) {
    Context *ctx = step->graph->ctx;
    const LayerStack *stack = step->stack;
    if (stack)
        name = format_string(ctx, "%s%s", stack->kind->name, name);
    for (int i = 0; i < step->weights.count; i++)
        if (!strcmp(step->weights.items[i]->name, name))
            return step->weights.items[i];
    if (stack) {
        int64_t local_layer_count =
            stack->stage_count > 1 ? get_max_stage_layers(step->model) : stack->kind->count;
        stored = join_dims(DIMS("L", local_layer_count), stored);
    }
    Weight *weight = NEW(ctx, Weight);
    weight->name = name;
    weight->stack = stack;
    weight->stored =
        add_graph_parameter(step->graph, name, get_stored_type(step, global_dims), stored, ROLE_WEIGHTS);
    if (step->model->phase != PHASE_TRAIN)
        weight->stored->attributes = ", frontend_attributes={weights=\"true\"}";
    declare_scales(step->graph, weight->stored);
    bool is_copied = stack && step->model->phase == PHASE_TRAIN && get_dims_rank(global_dims) > 1;
    weight->compute_copy = is_copied ? emit_compute_copy(weight->stored) : weight->stored;
    PUSH(ctx, &step->weights, weight);
    step->parameter_count +=
        (double)count_dims_elements(global_dims) * (double)(stack ? stack->kind->count : 1);
    return weight;
}

// Converts `shard` to the type that is all-gathered. The scale constants are placeholders.
static Value *convert_shard(const StepBuilder *step, Value *shard, ElementType precision) {
    if (element_types[shard->type].bits < 8)
        return emit_convert(emit_scale(emit_convert(shard, TYPE_BF16), 0.5), precision);
    // int8 training computes scales from whole rows, so it quantizes only after the all-gather.
    bool has_fixed_scale = precision != TYPE_S8 || step->model->phase != PHASE_TRAIN;
    if (precision == TYPE_BF16 || shard->type == precision || !has_fixed_scale)
        return shard;
    Value *shard_bf16 = emit_convert(shard, TYPE_BF16);
    return emit_quantize(shard_bf16, emit_scalar_like(shard_bf16, 64), precision);
}

Value *use_weight(StepBuilder *step, const char *name, NamedDims global_dims, ElementType precision) {
    WeightSharding sharding = shard_weight(step, global_dims);
    Weight *weight = find_or_declare_weight(step, name, global_dims, sharding.stored_dims);
    if (weight->gathered && weight->gradient_source->loop == step->graph->current)
        return weight->gathered;
    Value *x = stop_gradient(weight->stack ? emit_row_read(weight->compute_copy, step->layer_index)
                                           : weight->stored);
    weight->gradient_source = x;
    if (step->model->phase == PHASE_TRAIN) {
        x->requires_gradient = true;
        AxisSet deferred_axes = should_defer_gradient_reduction(step->model) ? AXIS(MESH_DATA) : 0;
        x = mark_replicated(step->mesh, sharding.replica_axes & ~deferred_axes, emit_convert(x, TYPE_BF16));
    }
    x = emit_all_gather(step->mesh, sharding.gather_axes, convert_shard(step, x, precision),
                        sharding.gather_dim);
    int64_t row_count = sharding.compute_dims.size[find_dim(global_dims, sharding.gather_dim)];
    weight->gathered = emit_slice(x, sharding.gather_dim, 0, row_count); // without the shards' padding
    return weight->gathered;
}
