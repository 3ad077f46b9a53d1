// Values, gradients and loops. Each loop lists its values in creation order, which autodiff traverses in
// reverse. An HLO loop body can read only its state, so an outer value is captured at its first use.
#include "workload/graph/graph.h"

#include <string.h>

#include "base/units.h"

Graph *create_graph(Context *ctx) {
    Graph *graph = NEW(ctx, Graph);
    Loop *entry = NEW(ctx, Loop);
    *graph = (Graph){.ctx = ctx, .entry = entry, .current = entry, .pass = "forward", .scope = ""};
    return graph;
}

static Value *create_value(Graph *graph, Loop *loop, const char *opcode, ElementType type, NamedDims dims) {
    Context *ctx = graph->ctx;
    if (count_dims_elements(dims) > MAX_ARRAY_BYTES / 4)
        fail(ctx, "the model needs an array of %s on one device, and the limit is %s; shard it further",
             format_array_shape(ctx, type, dims), format_si(ctx, (double)MAX_ARRAY_BYTES / 4, " elements"));
    Value *value = NEW(ctx, Value);
    *value = (Value){.graph = graph,
                     .loop = loop,
                     .id = ++graph->last_id,
                     .type = type,
                     .dims = dims,
                     .opcode = opcode,
                     .name = opcode,
                     .pass = graph->pass,
                     .scope = graph->scope};
    PUSH(ctx, &loop->values, value);
    return value;
}

Value *add_graph_parameter(Graph *graph, const char *name, ElementType type, NamedDims dims, ArrayRole role) {
    Value *parameter = create_value(graph, graph->entry, "parameter", type, dims);
    parameter->name = name;
    parameter->role = role;
    parameter->literal = format_string(graph->ctx, "%d", graph->parameters.count);
    PUSH(graph->ctx, &graph->parameters, parameter);
    return parameter;
}

static Value *read_carry(Loop *reader, Carry *carry) {
    const Value *initial = carry->initial;
    Value *read = create_value(initial->graph, reader, "get-tuple-element", initial->type, initial->dims);
    read->on_host = initial->on_host;
    read->carry = carry;
    return read;
}

static Carry *create_carry(Loop *loop, Value *initial) {
    Carry *carry = NEW(initial->graph->ctx, Carry);
    carry->initial = initial;
    carry->body_value = read_carry(loop, carry);
    PUSH(initial->graph->ctx, &loop->carries, carry);
    return carry;
}

static Value *resolve_alias(Value *value) {
    return value->alias_target ? value->alias_target : value;
}

// Returns the instruction for `value` in the body of `loop`, capturing it as a carry if necessary.
static Value *capture_value(Loop *loop, Value *value) {
    value = resolve_alias(value);
    if (value->loop == loop || !loop->parent)
        return value;
    Value *parent_value = capture_value(loop->parent, value);
    for (int i = 0; i < loop->carries.count; i++) {
        const Carry *carry = loop->carries.items[i];
        if (carry->initial == parent_value && !carry->next)
            return carry->body_value;
    }
    return create_carry(loop, parent_value)->body_value;
}

void add_graph_output(Value *value, Value *donor) {
    Graph *graph = value->graph;
    PUSH(graph->ctx, &graph->outputs, (GraphOutput){capture_value(graph->entry, value), donor});
}

void add_side_effect_root(Value *value) {
    PUSH(value->graph->ctx, &value->graph->side_effect_roots, value);
}

static ValueList copy_values(Context *ctx, ValueList values) {
    Value **items = copy_array(ctx, values.items, values.count, sizeof(Value *));
    return (ValueList){.items = items, .count = values.count, .capacity = values.count};
}

Value *emit_value(Graph *graph, const char *opcode, ElementType type, NamedDims dims, ValueList operands,
                  const char *attributes) {
    operands = copy_values(graph->ctx, operands);
    for (int i = 0; i < operands.count; i++)
        operands.items[i] = capture_value(graph->current, operands.items[i]);
    Value *value = create_value(graph, graph->current, opcode, type, dims);
    value->operands = operands;
    value->attributes = attributes;
    return value;
}

Value *stop_gradient(Value *value) {
    Value *view = create_value(value->graph, value->graph->current, nullptr, value->type, value->dims);
    view->alias_target = resolve_alias(value);
    view->on_host = value->on_host;
    return view;
}

Value *attach_pullback(Value *result, Pullback *pullback, ValueList inputs, void *saved) {
    result->inputs = copy_values(result->graph->ctx, inputs);
    result->pullback = pullback;
    result->saved = saved;
    for (int i = 0; i < inputs.count; i++)
        result->requires_gradient |= inputs.items[i]->requires_gradient;
    return result;
}

void run_backpropagation(Value *result, Value *gradient) {
    Graph *graph = result->graph;
    const Loop *loop = graph->current;
    result->gradient = gradient;
    for (int i = loop->values.count - 1; i >= 0; i--) {
        Value *value = loop->values.items[i];
        if (!value->gradient)
            continue;
        for (int j = 0; j < value->inputs.count; j++) {
            Value *input = value->inputs.items[j];
            if (!input->requires_gradient)
                continue;
            graph->pass = "backward";
            graph->scope = value->scope;
            Value *contribution = value->pullback(value, j, value->gradient);
            if (input->gradient) // it has other uses
                contribution = emit_value(graph, "add", contribution->type, contribution->dims,
                                          VALUES(input->gradient, contribution), nullptr);
            input->gradient = contribution;
        }
    }
}

void add_subcomputation(Graph *graph, const char *computation) {
    for (int i = 0; i < graph->subcomputations.count; i++)
        if (!strcmp(graph->subcomputations.items[i], computation))
            return;
    PUSH(graph->ctx, &graph->subcomputations, computation);
}

const char *declare_reducer(Graph *graph, const char *opcode, ElementType type) {
    const char *scalar = element_types[type].name;
    add_subcomputation(graph, format_string(graph->ctx,
                                            "%s_%s {\n  a = %s[] parameter(0)\n  b = %s[] parameter(1)\n"
                                            "  ROOT result = %s[] %s(a, b)\n}\n",
                                            opcode, scalar, scalar, scalar, scalar, opcode));
    return format_string(graph->ctx, ", to_apply=%s_%s", opcode, scalar);
}

static Value *emit_index_constant(Graph *graph, const char *literal) {
    Value *constant = create_value(graph, graph->current, "constant", TYPE_S32, SCALAR);
    constant->literal = literal;
    return constant;
}

Loop *begin_while(Graph *graph, const char *name, int64_t trip_count) {
    Value *zero = emit_index_constant(graph, "0");
    Loop *loop = NEW(graph->ctx, Loop);
    *loop = (Loop){.parent = graph->current, .name = name, .trip_count = trip_count};
    graph->current = loop;
    Carry *counter = add_loop_carry(loop, zero);
    loop->counter = counter->body_value;
    Value *one = emit_index_constant(graph, "1");
    update_carry(counter, emit_value(graph, "add", TYPE_S32, SCALAR, VALUES(loop->counter, one), nullptr));
    return loop;
}

Loop *begin_dynamic_while(const char *name, Value *trip_count, int64_t min_trip_count) {
    Loop *loop = begin_while(trip_count->graph, name, min_trip_count);
    loop->dynamic_trip_count = capture_value(loop, trip_count)->carry;
    return loop;
}

Carry *add_loop_carry(Loop *loop, Value *initial) {
    Carry *carry = create_carry(loop, capture_value(loop->parent, initial));
    carry->next = carry->body_value;
    carry->body_value->dims = initial->dims;
    return carry;
}

void update_carry(Carry *carry, Value *next) {
    carry->next = capture_value(carry->body_value->loop, next);
}

void end_while(Loop *loop) {
    Graph *graph = loop->counter->graph;
    graph->current = loop->parent;
    loop->instruction = create_value(graph, loop->parent, "while", TYPE_TUPLE, SCALAR);
    loop->instruction->name = loop->name;
    loop->instruction->body = loop;
    PUSH(graph->ctx, &graph->loops, loop);
}

Value *get_final_carry(Carry *carry) {
    Loop *loop = carry->body_value->loop;
    Value *result = read_carry(loop->parent, carry);
    result->dims = carry->body_value->dims;
    PUSH(result->graph->ctx, &result->operands, loop->instruction);
    return result;
}

Value *emit_before_loop(Loop *loop, Value *make(Graph *, ElementType, NamedDims), ElementType type,
                        NamedDims dims) {
    Graph *graph = loop->counter->graph;
    Loop *current = graph->current;
    graph->current = loop->parent;
    Value *value = make(graph, type, dims);
    graph->current = current;
    return value;
}
