// Elementwise ops and reductions.
#include <math.h>
#include <string.h>

#include "workload/graph/ops.h"

Value *emit_constant(Graph *graph, ElementType type, double number) {
    Value *constant = emit_value(graph, "constant", type, SCALAR, (ValueList){0}, nullptr);
    constant->literal = format_string(graph->ctx, "%.10g", number);
    return constant;
}

Value *emit_scalar_like(const Value *x, double number) {
    return emit_constant(x->graph, x->type, number);
}

Value *pass_gradient(Value *result, int input_index, Value *gradient) {
    (void)result, (void)input_index;
    return gradient;
}

// The gradient of a quantized array is not quantized.
static Value *differentiate_convert(Value *result, int input_index, Value *gradient) {
    ElementType type = result->inputs.items[input_index]->type;
    return element_types[type].bits > 8 ? emit_convert(gradient, type) : gradient;
}

Value *emit_convert(Value *x, ElementType type) {
    if (x->type == type)
        return x;
    return attach_pullback(emit_value(x->graph, "convert", type, x->dims, VALUES(x), nullptr),
                           differentiate_convert, VALUES(x), nullptr);
}

static bool has_opcode(const Value *value, const char *opcode) {
    return !strcmp(value->opcode, opcode);
}

// Derivatives reuse the forward result `y` where possible.
static Value *differentiate_unary(Value *y, int input_index, Value *gradient) {
    Value *x = y->inputs.items[input_index];
    if (has_opcode(y, "negate"))
        return emit_unary("negate", gradient);
    if (has_opcode(y, "exponential"))
        return emit_multiply(gradient, y);
    if (has_opcode(y, "log"))
        return emit_binary("divide", gradient, x);
    if (has_opcode(y, "rsqrt"))
        return emit_multiply(gradient, emit_scale(emit_binary("divide", y, x), -0.5));
    if (has_opcode(y, "logistic"))
        return emit_multiply(gradient, emit_multiply(y, emit_subtract(emit_scalar_like(y, 1), y)));
    fail(y->graph->ctx, "the gradient of %s is not known", y->opcode);
}

Value *emit_unary(const char *opcode, Value *x) {
    return attach_pullback(emit_value(x->graph, opcode, x->type, x->dims, VALUES(x), nullptr),
                           differentiate_unary, VALUES(x), nullptr);
}

static Value *differentiate_binary(Value *y, int input_index, Value *gradient) {
    Value *operand = y->inputs.items[input_index], *other = y->inputs.items[1 - input_index];
    if (has_opcode(y, "add"))
        return gradient;
    bool is_second = input_index == 1;
    if (has_opcode(y, "subtract"))
        return is_second ? emit_unary("negate", gradient) : gradient;
    if (has_opcode(y, "multiply"))
        return emit_multiply(gradient, other);
    if (has_opcode(y, "divide") && is_second) // the derivative of a / b by b is -y / b
        return emit_unary("negate", emit_binary("divide", emit_multiply(gradient, y), operand));
    if (has_opcode(y, "divide"))
        return emit_binary("divide", gradient, other);
    if (has_opcode(y, "maximum")) {
        Value *is_max = emit_compare("GT", y, other);
        return emit_select(is_max, gradient, emit_scalar_like(gradient, 0));
    }
    fail(y->graph->ctx, "the gradient of %s is not known", y->opcode);
}

static NamedDims get_broadcast_dims(NamedDims a, NamedDims b) {
    return get_dims_rank(a) >= get_dims_rank(b) ? join_dims(a, b) : join_dims(b, a);
}

Value *emit_binary(const char *opcode, Value *a, Value *b) {
    NamedDims dims = get_broadcast_dims(a->dims, b->dims);
    a = emit_broadcast(a, dims);
    b = emit_broadcast(b, dims);
    return attach_pullback(emit_value(a->graph, opcode, a->type, dims, VALUES(a, b), nullptr),
                           differentiate_binary, VALUES(a, b), nullptr);
}

Value *emit_add(Value *a, Value *b) {
    return emit_binary("add", a, b);
}

Value *emit_subtract(Value *a, Value *b) {
    return emit_binary("subtract", a, b);
}

Value *emit_multiply(Value *a, Value *b) {
    return emit_binary("multiply", a, b);
}

Value *emit_scale(Value *x, double factor) {
    return emit_multiply(x, emit_scalar_like(x, factor));
}

Value *emit_relu(Value *x) {
    return emit_binary("maximum", x, emit_scalar_like(x, 0));
}

Value *emit_compare(const char *direction, Value *a, Value *b) {
    NamedDims dims = get_broadcast_dims(a->dims, b->dims);
    a = emit_broadcast(a, dims);
    b = emit_broadcast(b, dims);
    return emit_value(a->graph, "compare", TYPE_PRED, dims, VALUES(a, b),
                      format_string(a->graph->ctx, ", direction=%s", direction));
}

static Value *differentiate_select(Value *y, int input_index, Value *gradient) {
    Value *condition = y->saved;
    Value *zero = emit_scalar_like(gradient, 0);
    return input_index == 0 ? emit_select(condition, gradient, zero) : emit_select(condition, zero, gradient);
}

Value *emit_select(Value *condition, Value *if_true, Value *if_false) {
    NamedDims dims = get_broadcast_dims(get_broadcast_dims(if_true->dims, if_false->dims), condition->dims);
    condition = emit_broadcast(condition, dims);
    if_true = emit_broadcast(if_true, dims);
    if_false = emit_broadcast(if_false, dims);
    Value *y = emit_value(condition->graph, "select", if_true->type, dims,
                          VALUES(condition, if_true, if_false), nullptr);
    return attach_pullback(y, differentiate_select, VALUES(if_true, if_false), condition);
}

Value *emit_one_hot(Value *labels, NamedDims classes) {
    Value *positions = emit_iota(labels->graph, join_dims(labels->dims, classes), classes.names[0]);
    return emit_compare("EQ", positions, labels);
}

static Value *emit_reduce(const char *opcode, Value *x, const char *names, double identity) {
    Graph *graph = x->graph;
    const char *attributes =
        format_string(graph->ctx, ", dimensions=%s%s", format_dim_indices(graph->ctx, x->dims, names),
                      declare_reducer(graph, opcode, x->type));
    return emit_value(graph, "reduce", x->type, remove_dims(x->dims, names),
                      VALUES(x, emit_scalar_like(x, identity)), attributes);
}

static Value *differentiate_sum(Value *y, int input_index, Value *gradient) {
    return emit_broadcast(gradient, y->inputs.items[input_index]->dims);
}

Value *emit_sum(Value *x, const char *names) {
    if (!*names)
        return x;
    return attach_pullback(emit_reduce("add", x, names, 0), differentiate_sum, VALUES(x), nullptr);
}

Value *emit_max(Value *x, const char *names) {
    return emit_reduce("maximum", x, names, element_types[x->type].kind == NUMBER_FLOAT ? -INFINITY : 0);
}

static Value *differentiate_softmax(Value *y, int input_index, Value *gradient) {
    (void)input_index;
    const char *names = y->saved;
    Value *mean = emit_sum(emit_multiply(gradient, y), names);
    return emit_multiply(y, emit_subtract(gradient, mean));
}

Value *emit_softmax(Value *x, char dim) {
    char *names = copy_string(x->graph->ctx, &dim, 1);
    Value *exponentials = emit_unary("exponential", emit_subtract(x, emit_max(x, names)));
    Value *probabilities = emit_binary("divide", exponentials, emit_sum(exponentials, names));
    return attach_pullback(stop_gradient(probabilities), differentiate_softmax, VALUES(x), names);
}
