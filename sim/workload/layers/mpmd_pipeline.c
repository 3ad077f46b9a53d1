// An MPMD pipeline, whose stages have different control flow: GPipe, or one forward, one backward (1F1B).
//
// Each stage has consecutive layers. The first also has the embedding, and the last the output layer and the
// loss. In each tick a stage runs one microbatch forward, if any is left, and after its warmup one backward.
// The warmup is all microbatches for GPipe, and the number of later stages for 1F1B. Activations and
// gradients move by send and recv.
//
// Conditional work is a predicated loop, with a trip count of 0 or 1, which updates its state in place.
#include <string.h>

#include "base/arithmetic.h"
#include "base/map.h"
#include "workload/layers/stack.h"

typedef struct {
    StepBuilder *step;
    const StageFunctions *functions;
    LayerStack stack;
    int64_t stage_count, max_layer_count, min_layer_count;
    int64_t slot_count;         // microbatches whose checkpoints a stage holds at once
    Value *stage, *layer_count; // this device's
    Value *tokens, *targets;
    Variable *activations, *gradient; // of the current forward and backward microbatches
    Variable *outputs;                // of the last stage's layers, by slot, until the loss reads them
    Variable *loss;
    Variable *order_token;   // a token, which keeps sends and recvs in order
    Map non_layer_gradients; // by weight name
} MpmdPipeline;

static Loop *begin_predicated_loop(const char *name, Value *condition) {
    return begin_dynamic_while(name, emit_convert(condition, TYPE_S32), 0);
}

static Value *emit_is_stage(const MpmdPipeline *pipeline, int64_t stage) {
    return emit_compare("EQ", pipeline->stage, emit_scalar_like(pipeline->stage, (double)stage));
}

constexpr int FORWARD = 1;
constexpr int BACKWARD = -1;

// The transfer of one array to the next or previous stage.
typedef struct {
    Variable *data;
    int direction; // FORWARD or BACKWARD
    Value *is_enabled;
} StageTransfer;

static const char *get_channel_attribute(const StageTransfer *transfer) {
    return transfer->direction == FORWARD ? ", channel_id=1" : ", channel_id=2";
}

static Value *start_transfer(const MpmdPipeline *pipeline, const StageTransfer *transfer, bool sends) {
    Graph *graph = pipeline->step->graph;
    Context *ctx = graph->ctx;
    Value *data = read_variable(transfer->data);
    Value *order_token = read_variable(pipeline->order_token);
    const char *pairs =
        format_source_target_pairs(ctx, pipeline->step->mesh, MESH_PIPELINE, transfer->direction, false);
    const char *attributes =
        format_string(ctx, "%s, frontend_attributes={_xla_send_recv_source_target_pairs=%s}",
                      get_channel_attribute(transfer), pairs);
    Value *start = sends
                       ? emit_value(graph, "send", TYPE_TUPLE, SCALAR, VALUES(data, order_token), attributes)
                       : emit_value(graph, "recv", TYPE_TUPLE, SCALAR, VALUES(order_token), attributes);
    start->tuple_shape =
        format_string(ctx, "(%s, u32[], token[])", format_array_shape(ctx, data->type, data->dims));
    return start;
}

// Either `out` or `in` may be nullptr.
static void emit_transfers(MpmdPipeline *pipeline, const char *name, const StageTransfer *out,
                           const StageTransfer *in, Value *condition) {
    Graph *graph = pipeline->step->graph;
    Loop *guard = begin_predicated_loop(name, condition);
    Value *recv = in ? start_transfer(pipeline, in, false) : nullptr;
    Value *order_token = nullptr;
    if (out) {
        Value *send = start_transfer(pipeline, out, true);
        order_token =
            emit_value(graph, "send-done", TYPE_TOKEN, SCALAR, VALUES(send), get_channel_attribute(out));
    }
    if (in) {
        const Value *old = read_variable(in->data);
        Value *done =
            emit_value(graph, "recv-done", TYPE_TUPLE, SCALAR, VALUES(recv), get_channel_attribute(in));
        done->tuple_shape =
            format_string(graph->ctx, "(%s, token[])", format_array_shape(graph->ctx, old->type, old->dims));
        write_variable(in->data, emit_tuple_element(done, 0, old->type, old->dims));
        if (!out)
            order_token = emit_tuple_element(done, 1, TYPE_TOKEN, SCALAR);
    }
    write_variable(pipeline->order_token, order_token);
    end_while(guard);
}

// A send and a recv that are both enabled must be in flight together, or neighboring stages would deadlock.
static void emit_neighbor_send_recv(MpmdPipeline *pipeline, StageTransfer out, StageTransfer in) {
    Graph *graph = pipeline->step->graph;
    graph->scope = "pipeline";
    int64_t end_stage = out.direction == FORWARD ? pipeline->stage_count - 1 : 0;
    Value *has_neighbor = emit_unary("not", emit_is_stage(pipeline, end_stage));
    Value *sends = emit_binary("and", has_neighbor, out.is_enabled);
    Value *receives = emit_binary("and", has_neighbor, in.is_enabled);
    Value *both = emit_binary("and", sends, receives);
    Value *not_both = emit_unary("not", both);
    emit_transfers(pipeline, "send_and_receive", &out, &in, both);
    emit_transfers(pipeline, "send", &out, nullptr, emit_binary("and", sends, not_both));
    emit_transfers(pipeline, "receive", nullptr, &in, emit_binary("and", receives, not_both));
}

static Value *emit_slot_index(const MpmdPipeline *pipeline, Value *microbatch) {
    return emit_binary("remainder", microbatch, emit_scalar_like(microbatch, (double)pipeline->slot_count));
}

static void build_stage_layers(MpmdPipeline *pipeline, Variable *x, Value *microbatch) {
    LayerStack *stack = &pipeline->stack;
    const char *name = stack->is_backward ? "stage_backward" : "stage_forward";
    Value *first_row = emit_scale(emit_slot_index(pipeline, microbatch), (double)pipeline->max_layer_count);
    Loop *loop = pipeline->min_layer_count == pipeline->max_layer_count
                     ? begin_while(pipeline->step->graph, name, pipeline->max_layer_count)
                     : begin_dynamic_while(name, pipeline->layer_count, pipeline->min_layer_count);
    Value *layer = emit_forward_index(stack, loop->counter, pipeline->layer_count);
    Value *row = emit_add(first_row, layer);
    Value *input = stop_gradient(read_variable(x));
    write_variable(x, stop_gradient(build_layer_pass(stack, input, row, layer)));
    end_while(loop);
}

static void build_stage_forward(MpmdPipeline *pipeline, Value *microbatch) {
    StepBuilder *step = pipeline->step;
    step->graph->pass = "forward";
    Loop *first = begin_predicated_loop("first_stage_forward", emit_is_stage(pipeline, 0));
    write_variable(pipeline->activations,
                   pipeline->functions->embed(step, emit_row_read(pipeline->tokens, microbatch)));
    end_while(first);
    build_stage_layers(pipeline, pipeline->activations, microbatch);
    Value *slot = emit_slot_index(pipeline, microbatch);
    Loop *last =
        begin_predicated_loop("last_stage_forward", emit_is_stage(pipeline, pipeline->stage_count - 1));
    Value *outputs = read_variable(pipeline->outputs);
    write_variable(pipeline->outputs, emit_row_write(outputs, slot, read_variable(pipeline->activations)));
    end_while(last);
}

// Adds to the gradients of the weights that the current loop has used.
static void accumulate_non_layer_gradients(MpmdPipeline *pipeline) {
    StepBuilder *step = pipeline->step;
    for (int i = 0; i < step->weights.count; i++) {
        Weight *weight = step->weights.items[i];
        if (weight->gradient_source->loop != step->graph->current)
            continue;
        Variable *sum = map_get(&pipeline->non_layer_gradients, weight->name, strlen(weight->name));
        if (!sum) {
            Value *zeros = emit_before_loop(pipeline->stack.loop, emit_zeros, weight->stored->type,
                                            weight->stored->dims);
            zeros->role = ROLE_GRADIENTS;
            zeros->name = format_string(step->graph->ctx, "%s_gradient", weight->name);
            sum = create_variable(zeros);
            map_put(step->graph->ctx, &pipeline->non_layer_gradients, weight->name, strlen(weight->name),
                    sum);
        }
        Value *term = emit_convert(weight->gradient_source->gradient, TYPE_F32);
        write_variable(sum, emit_add(read_variable(sum), term));
    }
}

static void build_stage_backward(MpmdPipeline *pipeline, Value *microbatch) {
    StepBuilder *step = pipeline->step;
    Value *slot = emit_slot_index(pipeline, microbatch);
    Loop *last =
        begin_predicated_loop("last_stage_backward", emit_is_stage(pipeline, pipeline->stage_count - 1));
    Value *x = stop_gradient(emit_row_read(read_variable(pipeline->outputs), slot));
    x->requires_gradient = true;
    Value *loss = pipeline->functions->loss(step, x, emit_row_read(pipeline->targets, microbatch));
    run_backpropagation(loss, emit_scalar_like(loss, 1));
    write_variable(pipeline->loss, emit_add(read_variable(pipeline->loss), loss));
    write_variable(pipeline->gradient, x->gradient);
    accumulate_non_layer_gradients(pipeline);
    end_while(last);

    pipeline->stack.is_backward = true;
    build_stage_layers(pipeline, pipeline->gradient, microbatch);

    Loop *first = begin_predicated_loop("first_stage_backward", emit_is_stage(pipeline, 0));
    Value *embedded = pipeline->functions->embed(step, emit_row_read(pipeline->tokens, microbatch));
    run_backpropagation(embedded, read_variable(pipeline->gradient));
    accumulate_non_layer_gradients(pipeline);
    end_while(first);
}

// Threads `order_token` through the current loop, which orders the loop between the transfers around it.
static void add_order_dependency(MpmdPipeline *pipeline) {
    read_variable(pipeline->order_token);
}

static void build_tick(MpmdPipeline *pipeline, Value *tick, Value *warmup_count) {
    Value *microbatches = emit_scalar_like(tick, (double)pipeline->step->model->microbatch_count);
    Value *backward_microbatch = emit_subtract(tick, warmup_count);
    Value *zero = emit_scalar_like(tick, 0);
    Value *has_forward = emit_compare("LT", tick, microbatches);
    Value *is_past_warmup = emit_compare("GE", backward_microbatch, zero);
    Value *has_backward =
        emit_binary("and", is_past_warmup, emit_compare("LT", backward_microbatch, microbatches));
    Value *had_backward = emit_compare("GT", backward_microbatch, zero);

    emit_neighbor_send_recv(pipeline, (StageTransfer){pipeline->gradient, BACKWARD, had_backward},
                            (StageTransfer){pipeline->activations, FORWARD, has_forward});
    Loop *forward = begin_predicated_loop("forward", has_forward);
    build_stage_forward(pipeline, tick);
    add_order_dependency(pipeline);
    end_while(forward);
    emit_neighbor_send_recv(pipeline, (StageTransfer){pipeline->activations, FORWARD, has_forward},
                            (StageTransfer){pipeline->gradient, BACKWARD, has_backward});
    Loop *backward = begin_predicated_loop("backward", has_backward);
    build_stage_backward(pipeline, backward_microbatch);
    add_order_dependency(pipeline);
    end_while(backward);
}

// Selects this device's layer count by stage index, with one select per change in the count.
static void select_local_layer_count(MpmdPipeline *pipeline) {
    IntList layers = pipeline->step->model->layers_per_stage;
    pipeline->max_layer_count = pipeline->min_layer_count = layers.items[0];
    pipeline->layer_count = emit_scalar_like(pipeline->stage, (double)layers.items[0]);
    for (int stage = 1; stage < layers.count; stage++) {
        pipeline->max_layer_count = max_int(pipeline->max_layer_count, layers.items[stage]);
        pipeline->min_layer_count = min_int(pipeline->min_layer_count, layers.items[stage]);
        if (layers.items[stage] == layers.items[stage - 1])
            continue;
        Value *is_later = emit_compare("GE", pipeline->stage, emit_scalar_like(pipeline->stage, stage));
        pipeline->layer_count = emit_select(
            is_later, emit_scalar_like(pipeline->stage, (double)layers.items[stage]), pipeline->layer_count);
    }
}

// Returns the number of forward microbatches that a stage runs before its first backward microbatch.
static Value *emit_warmup_count(const MpmdPipeline *pipeline) {
    const Model *model = pipeline->step->model;
    Value *microbatch_count = emit_scalar_like(pipeline->stage, (double)model->microbatch_count);
    if (model->schedule == SCHEDULE_GPIPE)
        return microbatch_count;
    Value *later_stages =
        emit_subtract(emit_scalar_like(microbatch_count, (double)pipeline->stage_count - 1), pipeline->stage);
    return emit_binary("minimum", later_stages, microbatch_count);
}

static void init_pipeline_state(MpmdPipeline *pipeline) {
    Graph *graph = pipeline->step->graph;
    const StageFunctions *functions = pipeline->functions;
    NamedDims all_tokens = join_dims(DIMS("M", pipeline->step->model->microbatch_count), functions->tokens);
    pipeline->tokens = declare_input(pipeline->step, "tokens", TYPE_S32, all_tokens);
    pipeline->targets = declare_input(pipeline->step, "targets", TYPE_S32, all_tokens);
    pipeline->activations = create_variable(emit_uninitialized(graph, TYPE_BF16, functions->activations));
    pipeline->gradient = create_variable(emit_uninitialized(graph, TYPE_BF16, functions->activations));
    pipeline->outputs = create_variable(emit_uninitialized(
        graph, TYPE_BF16, join_dims(DIMS("M", pipeline->slot_count), functions->activations)));
    pipeline->loss = create_variable(emit_constant(graph, TYPE_F32, 0));
    pipeline->order_token =
        create_variable(emit_value(graph, "after-all", TYPE_TOKEN, SCALAR, (ValueList){0}, nullptr));
}

static void collect_gradients(MpmdPipeline *pipeline) {
    StepBuilder *step = pipeline->step;
    collect_layer_gradients(&pipeline->stack);
    for (int i = 0; i < step->weights.count; i++) {
        Weight *weight = step->weights.items[i];
        if (weight->stack)
            continue;
        weight->gradient =
            read_variable(map_get(&pipeline->non_layer_gradients, weight->name, strlen(weight->name)));
        bool is_tied_embedding =
            step->model->transformer.tied_embeddings && get_dims_rank(weight->stored->dims) > 1;
        if (is_tied_embedding)
            weight->gradient = emit_psum(step->mesh, AXIS(MESH_PIPELINE), weight->gradient);
    }
}

Value *build_mpmd_pipeline(StepBuilder *step, const StageFunctions *functions) {
    const Model *model = step->model;
    MpmdPipeline pipeline = {
        .step = step, .functions = functions, .stage_count = step->mesh->size[MESH_PIPELINE]};
    pipeline.slot_count = model->schedule == SCHEDULE_GPIPE
                              ? model->microbatch_count
                              : min_int(model->microbatch_count, pipeline.stage_count);
    step->graph->scope = "pipeline";
    pipeline.stage = emit_axis_index(step->graph, step->mesh, AXIS(MESH_PIPELINE));
    select_local_layer_count(&pipeline);
    init_pipeline_state(&pipeline);

    Value *warmup_count = emit_warmup_count(&pipeline);
    // After the warmup, one tick per backward microbatch, and one more to send the last gradient.
    Value *tick_count =
        emit_add(warmup_count, emit_scalar_like(warmup_count, (double)model->microbatch_count + 1));
    Loop *ticks = begin_dynamic_while("ticks", tick_count, 0);
    pipeline.stack = (LayerStack){.step = step,
                                  .layer = functions->layer,
                                  .kind = get_pipelined_kind(&model->transformer),
                                  .stage_count = pipeline.stage_count,
                                  .row_count = pipeline.slot_count * pipeline.max_layer_count,
                                  .loop = ticks};
    build_tick(&pipeline, ticks->counter, warmup_count);
    end_while(ticks);
    add_side_effect_root(read_variable(pipeline.order_token));
    collect_gradients(&pipeline);
    return read_variable(pipeline.loss);
}
