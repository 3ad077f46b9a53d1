// Prints a graph as HLO text, without its dead values. Dead code elimination makes rematerialization
// recompute and save only what the backward pass reads.
#include <inttypes.h>
#include <string.h>

#include "hlo/control/trip_count.h"
#include "hlo/mesh_attribute.h"
#include "workload/graph/graph.h"

static void write_numbers(Buffer *out, const char *open, const int64_t *numbers, int count,
                          const char *close) {
    buffer_puts(out, open);
    for (int i = 0; i < count; i++) {
        if (i)
            buffer_put(out, ',');
        buffer_put_integer(out, numbers[i]);
    }
    buffer_puts(out, close);
}

static void write_array(Buffer *out, ElementType type, NamedDims dims) {
    buffer_puts(out, element_types[type].name);
    write_numbers(out, "[", dims.size, get_dims_rank(dims), "]");
}

const char *format_array_shape(Context *ctx, ElementType type, NamedDims dims) {
    Buffer out = buffer_new(ctx);
    write_array(&out, type, dims);
    return out.data;
}

const char *format_dim_sizes(Context *ctx, NamedDims dims) {
    Buffer out = buffer_new(ctx);
    write_numbers(&out, "{", dims.size, get_dims_rank(dims), "}");
    return out.data;
}

const char *format_dim_indices(Context *ctx, NamedDims dims, const char *names) {
    NamedDims positions = SCALAR;
    for (int i = 0; names[i]; i++) {
        positions.names[i] = names[i];
        positions.size[i] = find_dim(dims, names[i]);
    }
    return format_dim_sizes(ctx, positions);
}

static void enqueue_live_value(ValueList *worklist, Value *value) {
    if (!value || value->is_live)
        return;
    value->is_live = true;
    PUSH(value->graph->ctx, worklist, value);
}

static void mark_live(Graph *graph) {
    ValueList worklist = {0};
    for (int i = 0; i < graph->parameters.count; i++)
        enqueue_live_value(&worklist, graph->parameters.items[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        enqueue_live_value(&worklist, graph->outputs.items[i].value);
    for (int i = 0; i < graph->side_effect_roots.count; i++)
        enqueue_live_value(&worklist, graph->side_effect_roots.items[i]);
    while (worklist.count) {
        const Value *value = worklist.items[--worklist.count];
        for (int i = 0; i < value->operands.count; i++)
            enqueue_live_value(&worklist, value->operands.items[i]);
        if (value->body)
            enqueue_live_value(&worklist, value->body->counter);
        if (value->body && value->body->dynamic_trip_count)
            enqueue_live_value(&worklist, value->body->dynamic_trip_count->body_value);
        if (value->carry) {
            value->carry->is_live = true;
            enqueue_live_value(&worklist, value->carry->initial);
            enqueue_live_value(&worklist, value->carry->next);
        }
    }
}

static void write_name(Buffer *out, const Value *value) {
    buffer_puts(out, value->name);
    buffer_puts(out, ".");
    buffer_put_integer(out, value->id);
}

static void write_shape(Buffer *out, const Value *value) {
    if (value->tuple_shape) {
        buffer_puts(out, value->tuple_shape);
        return;
    }
    write_array(out, value->type, value->dims);
    if (!value->on_host)
        return;
    int64_t order[MAX_NAMED_RANK];
    int rank = get_dims_rank(value->dims);
    for (int i = 0; i < rank; i++)
        order[i] = rank - 1 - i;
    write_numbers(out, "{", order, rank, ":S(5)}");
}

static void write_value_list(Buffer *out, ValueList values, void write(Buffer *, const Value *)) {
    buffer_puts(out, "(");
    for (int i = 0; i < values.count; i++) {
        buffer_puts(out, i ? ", " : "");
        write(out, values.items[i]);
    }
    buffer_puts(out, ")");
}

static void write_tuple(Buffer *out, const char *name, ValueList elements) {
    buffer_printf(out, "  %s = ", name);
    write_value_list(out, elements, write_shape);
    buffer_puts(out, " tuple");
    write_value_list(out, elements, write_name);
    buffer_puts(out, "\n");
}

// Returns the live carries' initial values if `is_initial`, and otherwise their next values. Sets each
// `tuple_index`.
static ValueList collect_loop_state(Context *ctx, const Loop *loop, bool is_initial) {
    ValueList state = {0};
    for (int i = 0; i < loop->carries.count; i++) {
        Carry *carry = loop->carries.items[i];
        carry->tuple_index = state.count;
        if (!carry->is_live)
            continue;
        if (is_initial)
            PUSH(ctx, &state, carry->initial);
        else
            PUSH(ctx, &state, carry->next ? carry->next : carry->body_value);
    }
    return state;
}

// Avoids printf, since it runs for nearly every instruction.
static void write_metadata(Buffer *out, const Value *value) {
    buffer_puts(out, ", metadata={op_name=\"");
    buffer_puts(out, value->pass);
    buffer_put(out, '/');
    buffer_puts(out, value->scope);
    if (*value->scope)
        buffer_put(out, '/');
    buffer_puts(out, value->opcode);
    buffer_puts(out, "\"}");
}

static void write_instruction(Buffer *out, const Value *value) {
    int id = value->id;
    if (value->body)
        write_tuple(out, format_string(out->ctx, "start.%d", id),
                    collect_loop_state(out->ctx, value->body, true));
    buffer_puts(out, "  ");
    write_name(out, value);
    buffer_puts(out, " = ");
    write_shape(out, value);
    buffer_puts(out, " ");
    buffer_puts(out, value->opcode);
    if (value->body)
        buffer_printf(out, "(start.%d), condition=condition.%d, body=body.%d", id, id, id);
    else if (value->literal)
        buffer_printf(out, "(%s)", value->literal);
    else if (value->carry && !value->operands.count)
        buffer_printf(out, "(state.%d)", value->loop->instruction->id);
    else
        write_value_list(out, value->operands, write_name);
    if (value->body && value->body->dynamic_trip_count && value->body->trip_count)
        buffer_printf(out, ", frontend_attributes={" VARYING_MIN_TRIPS_ATTRIBUTE "=\"%" PRId64 "\"}",
                      value->body->trip_count);
    if (value->carry)
        buffer_printf(out, ", index=%d", value->carry->tuple_index);
    buffer_puts(out, value->attributes ? value->attributes : "");
    if (!value->carry && !value->literal)
        write_metadata(out, value);
    buffer_puts(out, "\n");
}

static void write_instructions(Buffer *out, const Loop *loop, double *role_bytes) {
    for (int i = 0; i < loop->values.count; i++) {
        const Value *value = loop->values.items[i];
        if (!value->is_live)
            continue;
        write_instruction(out, value);
        role_bytes[value->role] +=
            (double)count_dims_elements(value->dims) * element_types[value->type].bits / 8;
    }
}

static void write_loop(Buffer *out, const Loop *loop, double *role_bytes) {
    ValueList next = collect_loop_state(out->ctx, loop, false);
    Buffer shape = buffer_new(out->ctx);
    write_value_list(&shape, next, write_shape);
    loop->instruction->tuple_shape = shape.data;
    int id = loop->instruction->id;
    buffer_printf(out, "\nbody.%d {\n  state.%d = %s parameter(0)\n", id, id, shape.data);
    write_instructions(out, loop, role_bytes);
    write_tuple(out, format_string(out->ctx, "ROOT next.%d", id), next);
    buffer_printf(out, "}\n\ncondition.%d {\n  tested.%d = %s parameter(0)\n", id, id, shape.data);
    buffer_printf(out, "  count.%d = s32[] get-tuple-element(tested.%d), index=0\n", id, id);
    if (loop->dynamic_trip_count)
        buffer_printf(out, "  trips.%d = s32[] get-tuple-element(tested.%d), index=%d\n", id, id,
                      loop->dynamic_trip_count->tuple_index);
    else
        buffer_printf(out, "  trips.%d = s32[] constant(%" PRId64 ")\n", id, loop->trip_count);
    buffer_printf(out, "  ROOT more.%d = pred[] compare(count.%d, trips.%d), direction=LT\n}\n", id, id, id);
}

static void write_donations(Buffer *out, const Graph *graph) {
    int written_count = 0;
    for (int i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i].donor)
            buffer_printf(out, "%s{%d}: (%s, {}, may-alias)",
                          written_count++ ? ", " : ", input_output_alias={ ", i,
                          graph->outputs.items[i].donor->literal);
    buffer_puts(out, written_count ? " }" : "");
}

const char *print_graph_hlo(Graph *graph, const char *name, IntList mesh, double role_bytes[ROLE_COUNT]) {
    constexpr int ESTIMATED_LINE_BYTES = 128;
    mark_live(graph);
    Buffer out = buffer_new(graph->ctx);
    buffer_reserve(&out, (size_t)graph->last_id * ESTIMATED_LINE_BYTES);
    buffer_printf(&out, "HloModule %s", name);
    write_donations(&out, graph);
    int64_t partition_count = 1;
    for (int i = 0; i < mesh.count; i++)
        partition_count *= mesh.items[i];
    buffer_printf(&out, ", num_partitions=%" PRId64, partition_count);
    print_mesh_attribute(&out, mesh);
    buffer_puts(&out, "\n");
    for (int i = 0; i < graph->subcomputations.count; i++)
        buffer_printf(&out, "\n%s", graph->subcomputations.items[i]);
    for (int i = 0; i < graph->loops.count; i++)
        if (graph->loops.items[i]->instruction->is_live)
            write_loop(&out, graph->loops.items[i], role_bytes);
    buffer_puts(&out, "\nENTRY main {\n");
    write_instructions(&out, graph->entry, role_bytes);
    ValueList outputs = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        PUSH(graph->ctx, &outputs, graph->outputs.items[i].value);
    write_tuple(&out, "ROOT outputs", outputs);
    buffer_puts(&out, "}\n");
    return out.data;
}
