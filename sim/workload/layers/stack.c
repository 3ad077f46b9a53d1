// A transformer layer's forward and backward pass, as lax.scan and jax.checkpoint generate them.
//
// The forward pass writes each checkpointed tensor into a stack. The backward pass rebuilds the layer with
// those tensors restored, and differentiates it. Unused recomputation is dead code, and is not printed.
#include "workload/layers/stack.h"

static Value *emit_host_buffer(Graph *graph, ElementType type, NamedDims dims) {
    Value *array = emit_uninitialized(graph, type, dims);
    array->on_host = true;
    return array;
}

static void save_checkpoint(LayerStack *stack, LayerTensor tensor, RematAction action, Value *x) {
    bool offloads = action == REMAT_ACTION_OFFLOAD;
    NamedDims dims = join_dims(DIMS("L", stack->row_count), x->dims);
    Value *empty =
        emit_before_loop(stack->loop, offloads ? emit_host_buffer : emit_uninitialized, x->type, dims);
    empty->role = offloads ? ROLE_OFFLOADED : ROLE_SAVED;
    empty->name = format_string(x->graph->ctx, "saved_%s",
                                tensor == TENSOR_OTHER ? "activation" : layer_tensor_names[tensor]);
    Variable *saved = create_variable(empty);
    write_variable(saved, emit_row_write(read_variable(saved), stack->row_index, x));
    PUSH(x->graph->ctx, &stack->saved, saved);
}

static Value *restore_checkpoint(LayerStack *stack) {
    Variable *saved = stack->saved.items[stack->next_saved_index++];
    return stop_gradient(emit_row_read(read_variable(saved), stack->row_index));
}

Value *mark_checkpoint(StepBuilder *step, LayerTensor tensor, Value *x) {
    RematAction action = step->model->transformer.remat_actions[tensor];
    if (step->model->phase != PHASE_TRAIN || !step->stack || action == REMAT_ACTION_RECOMPUTE)
        return x;
    if (step->stack->is_backward)
        return attach_pullback(restore_checkpoint(step->stack), pass_gradient, VALUES(x), nullptr);
    save_checkpoint(step->stack, tensor, action, x);
    return x;
}

Carry *declare_layer_cache(StepBuilder *step, const char *name, ElementType type, NamedDims row) {
    LayerStack *stack = step->stack;
    NamedDims dims = join_dims(DIMS("L", stack->row_count), row);
    bool is_parameter = step->model->phase == PHASE_DECODE;
    Value *initial = is_parameter ? add_graph_parameter(step->graph, name, type, dims, ROLE_CACHE)
                                  : emit_before_loop(stack->loop, emit_uninitialized, type, dims);
    initial->role = ROLE_CACHE;
    initial->name = name;
    LayerCache cache = {.carry = add_loop_carry(stack->loop, initial),
                        .donor = is_parameter ? initial : nullptr};
    PUSH(step->graph->ctx, &stack->caches, cache);
    return cache.carry;
}

static Value *build_layer_forward(LayerStack *stack, Value *x) {
    return stack->layer(stack->step, mark_checkpoint(stack->step, TENSOR_LAYER_INPUT, x));
}

// Returns the stacked gradients of `weight`, with the current layer's row written.
static Variable *store_layer_gradient(const LayerStack *stack, const Weight *weight) {
    const StepBuilder *step = stack->step;
    // In a pipeline each microbatch adds to the layer's gradient.
    bool accumulates = stack->stage_count > 1;
    Value *initial = emit_before_loop(stack->loop, accumulates ? emit_zeros : emit_uninitialized,
                                      weight->stored->type, weight->stored->dims);
    initial->role = ROLE_GRADIENTS;
    initial->name = format_string(step->graph->ctx, "%s_gradient", weight->name);
    Variable *gradients = create_variable(initial);
    Value *rows = read_variable(gradients);
    Value *row = emit_convert(weight->gradient_source->gradient, rows->type);
    if (accumulates)
        row = emit_add(emit_row_read(rows, step->layer_index), row);
    write_variable(gradients, emit_row_write(rows, step->layer_index, row));
    return gradients;
}

static Value *build_layer_backward(LayerStack *stack, Value *gradient) {
    StepBuilder *step = stack->step;
    step->graph->pass = "recompute";
    Value *x = restore_checkpoint(stack);
    x->requires_gradient = true;
    run_backpropagation(stack->layer(step, x), gradient);
    step->graph->scope = "layers";
    stack->gradients = NEW_ARRAY(step->graph->ctx, Variable *, step->weights.count);
    stack->gradient_count = step->weights.count;
    for (int i = 0; i < step->weights.count; i++)
        if (step->weights.items[i]->stack == stack)
            stack->gradients[i] = store_layer_gradient(stack, step->weights.items[i]);
    return x->gradient;
}

Value *build_layer_pass(LayerStack *stack, Value *x, Value *row_index, Value *layer_index) {
    StepBuilder *step = stack->step;
    stack->row_index = row_index;
    step->layer_index = layer_index;
    step->stack = stack;
    step->kind = stack->kind;
    x = stack->is_backward ? build_layer_backward(stack, x) : build_layer_forward(stack, x);
    step->stack = nullptr;
    step->graph->scope = "layers";
    return x;
}

Value *emit_forward_index(const LayerStack *stack, Value *counter, Value *trip_count) {
    if (!stack->is_backward)
        return counter;
    Value *last = emit_subtract(trip_count, emit_scalar_like(counter, 1));
    return emit_subtract(last, counter);
}

void collect_layer_gradients(LayerStack *stack) {
    for (int i = 0; i < stack->gradient_count; i++)
        if (stack->gradients[i])
            stack->step->weights.items[i]->gradient = read_variable(stack->gradients[i]);
}
