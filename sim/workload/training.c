// The loss, the backward pass and the optimizer.
#include "workload/step_builder.h"

typedef struct {
    Value *log_sum_exp, *labels;
    double sample_count;
} CrossEntropy;

static NamedDims get_class_dims(const Value *logits, const Value *labels) {
    return remove_dims(logits->dims, labels->dims.names);
}

// The gradient is softmax(logits) - one_hot(labels). The softmax is recomputed, as it is in XLA.
static Value *differentiate_cross_entropy(Value *loss, int input_index, Value *gradient) {
    const CrossEntropy *saved = loss->saved;
    Value *logits = loss->inputs.items[input_index];
    Value *softmax =
        emit_unary("exponential", emit_subtract(emit_convert(logits, TYPE_F32), saved->log_sum_exp));
    Value *one_hot =
        emit_convert(emit_one_hot(saved->labels, get_class_dims(logits, saved->labels)), TYPE_F32);
    Value *scale = emit_scale(gradient, 1 / saved->sample_count);
    return emit_convert(emit_multiply(emit_subtract(softmax, one_hot), scale), logits->type);
}

// A sample's loss is log(sum(exp(logits))) - logits[label]. The maximum logit is subtracted first, so that
// exp() cannot overflow.
Value *build_cross_entropy(StepBuilder *step, Value *logits, Value *labels, AxisSet class_axes) {
    const Mesh *mesh = step->mesh;
    NamedDims classes = get_class_dims(logits, labels);
    Value *first_class = emit_scale(emit_axis_index(step->graph, mesh, class_axes), (double)classes.size[0]);
    CrossEntropy *saved = NEW(step->graph->ctx, CrossEntropy);
    saved->labels = emit_subtract(labels, first_class);
    saved->sample_count = (double)count_dims_elements(labels->dims) *
                          (double)count_mesh_devices(mesh, ~class_axes) *
                          (double)step->model->accumulation_steps;

    Value *max_logit = emit_convert(emit_pmax(mesh, class_axes, emit_max(logits, classes.names)), TYPE_F32);
    Value *logits_f32 = emit_convert(logits, TYPE_F32);
    Value *zero = emit_scalar_like(logits_f32, 0);
    Value *sum = emit_sum(emit_unary("exponential", emit_subtract(logits_f32, max_logit)), classes.names);
    Value *label_logit =
        emit_sum(emit_select(emit_one_hot(saved->labels, classes), logits_f32, zero), classes.names);
    saved->log_sum_exp = emit_add(emit_unary("log", emit_psum(mesh, class_axes, sum)), max_logit);
    Value *losses = emit_subtract(saved->log_sum_exp, emit_psum(mesh, class_axes, label_logit));
    Value *mean = emit_scale(emit_sum(losses, labels->dims.names), 1 / saved->sample_count);
    return attach_pullback(stop_gradient(mean), differentiate_cross_entropy, VALUES(logits), saved);
}

static Value *build_backward_pass(StepBuilder *step, Value *loss) {
    run_backpropagation(loss, emit_scalar_like(loss, 1));
    for (int i = 0; i < step->weights.count; i++) {
        Weight *weight = step->weights.items[i];
        if (!weight->stack) {
            weight->gradient = weight->gradient_source->gradient;
            weight->gradient->role = ROLE_GRADIENTS;
        }
    }
    return loss;
}

static Carry *add_accumulator(Loop *loop, Value *term, ArrayRole role) {
    Value *zeros = emit_before_loop(loop, emit_zeros, term->type, term->dims);
    zeros->role = role;
    Carry *sum = add_loop_carry(loop, zeros);
    update_carry(sum, emit_add(sum->body_value, term));
    return sum;
}

static Value *build_accumulation_loop(StepBuilder *step, Value *loss(StepBuilder *, void *), void *argument) {
    Loop *loop = begin_while(step->graph, "accumulation", step->model->accumulation_steps);
    step->accumulation_index = loop->counter;
    Value *term = build_backward_pass(step, loss(step, argument));
    step->graph->scope = "accumulation";
    Carry *total_loss = add_accumulator(loop, term, ROLE_NONE);
    Carry **sums = NEW_ARRAY(step->graph->ctx, Carry *, step->weights.count);
    for (int i = 0; i < step->weights.count; i++)
        sums[i] = add_accumulator(loop, step->weights.items[i]->gradient, ROLE_GRADIENTS);
    end_while(loop);
    for (int i = 0; i < step->weights.count; i++)
        step->weights.items[i]->gradient = get_final_carry(sums[i]);
    return get_final_carry(total_loss);
}

void compute_gradients(StepBuilder *step, Value *loss(StepBuilder *, void *), void *argument) {
    if (step->model->accumulation_steps > 1)
        finish_gradients(step, build_accumulation_loop(step, loss, argument));
    else
        finish_gradients(step, build_backward_pass(step, loss(step, argument)));
}

void finish_gradients(StepBuilder *step, Value *loss) {
    step->graph->scope = "loss";
    add_graph_output(emit_psum(step->mesh, ALL_AXES & ~TENSOR_AXES, loss), nullptr);
    step->graph->scope = "gradients";
    if (!should_defer_gradient_reduction(step->model))
        return;
    for (int i = 0; i < step->weights.count; i++) {
        Weight *weight = step->weights.items[i];
        Value *sum = emit_psum(step->mesh, AXIS(MESH_DATA), emit_convert(weight->gradient, TYPE_BF16));
        weight->gradient = emit_convert(sum, TYPE_F32);
    }
}

// Returns the factor that clips the gradients to a global norm of 1.
static Value *build_clipping_factor(StepBuilder *step) {
    Value *squares = emit_constant(step->graph, TYPE_F32, 0);
    for (int i = 0; i < step->weights.count; i++) {
        Value *gradient = step->weights.items[i]->gradient;
        squares = emit_add(squares, emit_sum(emit_multiply(gradient, gradient), gradient->dims.names));
    }
    squares = emit_psum(step->mesh, ALL_AXES & ~AXIS(MESH_DATA), squares);
    return emit_unary("rsqrt", emit_binary("maximum", squares, emit_scalar_like(squares, 1)));
}

static Value *build_moving_average(const Weight *weight, const char *name, double decay, Value *x) {
    Graph *graph = x->graph;
    Value *state = add_graph_parameter(graph, format_string(graph->ctx, "%s_%s", weight->name, name),
                                       TYPE_F32, weight->stored->dims, ROLE_OPTIMIZER);
    Value *old = emit_scale(state, decay);
    Value *average = emit_add(old, emit_scale(x, 1 - decay));
    add_graph_output(average, state);
    return average;
}

// mu / (sqrt(nu) + epsilon), plus weight decay. The constants are MaxText's, and do not affect timing.
static Value *build_adamw_update(const Weight *weight, Value *gradient) {
    const double beta1 = 0.9, beta2 = 0.95, epsilon = 1e-8, weight_decay = 0.1;
    Value *mean = build_moving_average(weight, "mu", beta1, gradient);
    Value *root =
        emit_unary("sqrt", build_moving_average(weight, "nu", beta2, emit_multiply(gradient, gradient)));
    Value *direction = emit_binary("divide", mean, emit_add(root, emit_scalar_like(root, epsilon)));
    return emit_add(direction, emit_scale(weight->stored, weight_decay));
}

void update_weights(StepBuilder *step, Optimizer optimizer) {
    Graph *graph = step->graph;
    graph->pass = "optimizer";
    graph->scope = "clipping";
    Value *rate = add_graph_parameter(graph, "learning_rate", TYPE_F32, SCALAR, ROLE_NONE);
    Value *clipping = optimizer == OPTIMIZER_ADAMW ? build_clipping_factor(step) : nullptr;
    for (int i = 0; i < step->weights.count; i++) {
        const Weight *weight = step->weights.items[i];
        graph->scope = weight->name;
        Value *direction = weight->gradient;
        if (optimizer == OPTIMIZER_ADAMW)
            direction = build_adamw_update(weight, emit_multiply(direction, clipping));
        else if (optimizer == OPTIMIZER_MOMENTUM)
            direction = build_moving_average(weight, "momentum", 0.9, direction);
        add_graph_output(emit_subtract(weight->stored, emit_multiply(direction, rate)), weight->stored);
    }
}
