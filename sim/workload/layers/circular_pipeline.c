// The forward and backward loops over a transformer's layers, as one SPMD program.
//
// With pipeline stages, it is MaxText's circular schedule: each microbatch passes through all stages once per
// repeat. A tick is one iteration of the pipeline loop, and the stage_count - 1 ticks that fill the pipeline
// are the bubble.
#include "workload/layers/stack.h"

static Value *emit_iteration_index(const LayerStack *stack, const Loop *loop) {
    return emit_forward_index(stack, loop->counter,
                              emit_scalar_like(loop->counter, (double)loop->trip_count));
}

// One tick of a stage. Stage s starts s ticks late, and begins its next repeat after all microbatches have
// passed.
static Value *build_stage_tick(LayerStack *stack, Value *x) {
    StepBuilder *step = stack->step;
    int64_t layers_per_repeat = step->model->layers_per_repeat;
    Value *tick = emit_iteration_index(stack, stack->loop);
    Value *local_tick = emit_subtract(tick, emit_axis_index(step->graph, step->mesh, AXIS(MESH_PIPELINE)));
    Value *repeat_index =
        emit_binary("divide", local_tick, emit_scalar_like(tick, (double)step->model->microbatch_count));
    if (layers_per_repeat == 1)
        return build_layer_pass(stack, x, tick, repeat_index);

    Value *first_row = emit_scale(tick, (double)layers_per_repeat);
    Value *first_layer = emit_scale(repeat_index, (double)layers_per_repeat);
    Loop *layers =
        begin_while(step->graph, stack->is_backward ? "stage_backward" : "stage_forward", layers_per_repeat);
    Carry *activations = add_loop_carry(layers, x);
    Value *layer = emit_iteration_index(stack, layers);
    Value *row = emit_add(first_row, layer);
    update_carry(activations,
                 build_layer_pass(stack, activations->body_value, row, emit_add(first_layer, layer)));
    end_while(layers);
    return get_final_carry(activations);
}

static void begin_tick_loop(LayerStack *stack) {
    int64_t tick_count =
        stack->stage_count > 1 ? stack->row_count / stack->step->model->layers_per_repeat : stack->row_count;
    stack->loop = begin_while(stack->step->graph, stack->is_backward ? "layers_backward" : "layers_forward",
                              tick_count);
}

static Value *build_layer_scan(LayerStack *stack, Value *x) {
    begin_tick_loop(stack);
    Carry *activations = add_loop_carry(stack->loop, x);
    Value *layer = emit_iteration_index(stack, stack->loop);
    update_carry(activations, build_layer_pass(stack, activations->body_value, layer, layer));
    end_while(stack->loop);
    return get_final_carry(activations);
}

static Value *emit_is_first_stage(const LayerStack *stack) {
    Value *stage = emit_axis_index(stack->step->graph, stack->step->mesh, AXIS(MESH_PIPELINE));
    return emit_compare("EQ", stage,
                        emit_scalar_like(stage, stack->is_backward ? (double)stack->stage_count - 1 : 0));
}

// Outside the pipeline, the stages split the batch like any other axis. Inside, microbatches wait in a queue
// at the first stage, and return to it from the last.
static Value *build_circular_pipeline(LayerStack *stack, Value *x) {
    const Mesh *mesh = stack->step->mesh;
    int64_t microbatch_count = stack->step->model->microbatch_count;
    x = emit_all_gather(mesh, AXIS(MESH_PIPELINE), x, 'b');
    NamedDims microbatch_dims = resize_dim(x->dims, 'b', get_dim_size(x, 'b') / microbatch_count);
    Value *microbatches = emit_reshape(x, join_dims(DIMS("M", microbatch_count), microbatch_dims));
    Value *zeros = emit_zeros(x->graph, x->type, microbatch_dims);

    begin_tick_loop(stack);
    Carry *queue = add_loop_carry(stack->loop, microbatches);
    Carry *received = add_loop_carry(stack->loop, zeros);
    Value *tick = stack->loop->counter;
    Value *queue_length = emit_scalar_like(tick, (double)microbatch_count);
    Value *head = emit_row_read(queue->body_value, emit_binary("remainder", tick, queue_length));
    Value *y = build_stage_tick(stack, emit_select(emit_is_first_stage(stack), head, received->body_value));
    y = emit_axis_shift(mesh, MESH_PIPELINE, y, stack->is_backward ? -1 : 1);
    update_carry(received, y);
    // While the pipeline fills, the output is written to a queue slot that has already been read.
    Value *fill_ticks = emit_scalar_like(tick, (double)stack->stage_count - 1);
    Value *output_index = emit_binary("remainder", emit_subtract(tick, fill_ticks), queue_length);
    Value *tail = emit_select(emit_compare("LT", tick, fill_ticks), tick, output_index);
    update_carry(queue, emit_row_write(queue->body_value, tail, y));
    end_while(stack->loop);

    y = emit_reshape(get_final_carry(queue), x->dims);
    Value *zero = emit_scalar_like(y, 0);
    return emit_reduce_scatter(mesh, AXIS(MESH_PIPELINE), emit_select(emit_is_first_stage(stack), y, zero),
                               'b');
}

static Value *build_layer_loop(LayerStack *stack, Value *x) {
    stack->step->graph->scope = "layers";
    return stop_gradient(stack->stage_count > 1 ? build_circular_pipeline(stack, x)
                                                : build_layer_scan(stack, x));
}

static Value *differentiate_layer_stack(Value *y, int input_index, Value *gradient) {
    (void)input_index;
    LayerStack *stack = y->saved;
    stack->is_backward = true;
    gradient = build_layer_loop(stack, gradient);
    collect_layer_gradients(stack);
    return gradient;
}

Value *build_layer_stack(StepBuilder *step, Value *x, const LayerKind *kind,
                         Value *layer(StepBuilder *, Value *)) {
    LayerStack *stack = NEW(step->graph->ctx, LayerStack);
    *stack =
        (LayerStack){.step = step, .layer = layer, .kind = kind, .stage_count = 1, .row_count = kind->count};
    if (kind == get_pipelined_kind(&step->model->transformer) && step->mesh->size[MESH_PIPELINE] > 1) {
        int64_t layers_per_repeat = step->model->layers_per_repeat;
        stack->stage_count = step->mesh->size[MESH_PIPELINE];
        int64_t repeat_count = kind->count / stack->stage_count / layers_per_repeat;
        int64_t tick_count = repeat_count * step->model->microbatch_count + stack->stage_count - 1;
        stack->row_count = tick_count * layers_per_repeat;
    }
    Value *y = build_layer_loop(stack, x);
    for (int i = 0; i < stack->caches.count; i++)
        add_graph_output(get_final_carry(stack->caches.items[i].carry), stack->caches.items[i].donor);
    return attach_pullback(y, differentiate_layer_stack, VALUES(x), stack);
}
