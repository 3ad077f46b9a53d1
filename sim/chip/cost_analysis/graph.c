// Inlines an op's fusions into a graph, then propagates backward from the results the fraction of each node
// that is used.
#include "chip/cost_analysis/graph.h"

#include <math.h>

#include "chip/layout.h"
#include "chip/mxu.h"
#include "hlo/counts.h"

// Nested fusions may share bodies, so inlining can grow the graph exponentially.
constexpr int MAX_GRAPH_SIZE = 1 << 20;

constexpr double LIVE_UNREAD_FRACTION = 1e-12; // 0 would mark the node as dead

static int add_node(Context *ctx, OpGraph *graph, const Instruction *instruction, int first_edge,
                    bool is_input) {
    PUSH(ctx, &graph->nodes,
         (OpNode){.instruction = instruction, .first_edge = first_edge, .is_input = is_input});
    return graph->nodes.count - 1;
}

static bool is_produced_by(const OpNode *node, Opcode opcode) {
    return !node->is_input && node->instruction->opcode == opcode;
}

// Returns the index of the node for `instruction`, whose operand edges start at `first_edge`.
static int add_instruction(Context *ctx, OpGraph *graph, const Instruction *instruction, int first_edge) {
    if (graph->nodes.count + graph->edges.count > MAX_GRAPH_SIZE)
        fail(ctx, "the fusion that contains %s has more than %d instructions and operands", instruction->name,
             MAX_GRAPH_SIZE);
    if (instruction->opcode == OP_GET_TUPLE_ELEMENT) {
        const OpNode *tuple = &graph->nodes.items[graph->edges.items[first_edge]];
        if (is_produced_by(tuple, OP_TUPLE))
            return (int)graph->edges.items[tuple->first_edge + instruction->number];
        if (tuple->is_input)
            return add_node(ctx, graph, instruction, first_edge, true);
    }
    bool is_inlined = instruction->opcode == OP_FUSION || instruction->opcode == OP_CALL;
    if (!is_inlined || !instruction->called.count)
        return add_node(ctx, graph, instruction, first_edge, false);

    const Computation *body = instruction->called.items[0];
    int frame = graph->frames.count;
    for (int i = 0; i < body->instructions.count; i++) {
        const Instruction *inner = body->instructions.items[i];
        int inner_edge = graph->edges.count;
        for (int j = 0; j < inner->operands.count; j++)
            PUSH(ctx, &graph->edges, graph->frames.items[frame + get_operand(inner, j)->index]);
        int64_t node = inner->opcode == OP_PARAMETER ? graph->edges.items[first_edge + inner->number]
                                                     : add_instruction(ctx, graph, inner, inner_edge);
        PUSH(ctx, &graph->frames, node);
    }
    graph->frames.count = frame;
    return (int)graph->frames.items[frame + body->root->index];
}

static bool is_communication_node(const OpNode *node) {
    const Instruction *instruction = node->instruction;
    OpKind kind = get_op_kind(instruction);
    return !node->is_input && (kind == KIND_COLLECTIVE || kind == KIND_START || kind == KIND_DONE ||
                               is_custom_call(instruction, "AsyncCollectiveStart") ||
                               is_custom_call(instruction, "AsyncCollectiveDone"));
}

static void add_results(Context *ctx, OpGraph *graph, OpNode *node, const Shape *shape) {
    if (is_produced_by(node, OP_TUPLE) && shape->element_count == node->instruction->operands.count) {
        for (int i = 0; i < shape->element_count; i++)
            add_results(ctx, graph, get_node_operand(graph, node, i), shape->elements[i]);
        return;
    }
    const OpNode *producer = node;
    while (is_produced_by(producer, OP_BITCAST) || is_produced_by(producer, OP_GET_TUPLE_ELEMENT))
        producer = get_node_operand(graph, producer, 0);
    bool passes_through = node->is_input && node->instruction->shape->memory_space == shape->memory_space;
    if (passes_through || is_communication_node(producer))
        return;
    PUSH(ctx, &graph->results, (OpGraphOutput){(int)(node - graph->nodes.items), shape});
    node->fraction = 1;
    node->role = ROLE_EPILOGUE;
}

static void mark_used(OpNode *node, double fraction, OperandRole role) {
    if (node->fraction == 0 || role < node->role)
        node->role = role;
    node->fraction = fmin(1, node->fraction + fraction);
}

// Returns the expected fraction of nonempty groups if rows are assigned uniformly at random. The weights of
// an empty group are not read.
static double estimate_nonempty_group_fraction(const Instruction *ragged) {
    const DotDimensions *dot = ragged->attributes->dot;
    if (!dot->rhs_group.count || !dot->lhs_ragged.count)
        return 1;
    double rows = (double)get_operand(ragged, 0)->shape->dims[dot->lhs_ragged.items[0]];
    double groups = fmax(1, (double)get_operand(ragged, 1)->shape->dims[dot->rhs_group.items[0]]);
    return 1 - pow(1 - 1 / groups, rows);
}

// Returns the fraction of operand `index` that is read to compute all of `user`.
static double compute_operand_fraction(const OpGraph *graph, const OpNode *user, int index) {
    const Instruction *instruction = user->instruction;
    if (index > 0)
        return index == 1 && instruction->opcode == OP_RAGGED_DOT
                   ? estimate_nonempty_group_fraction(instruction)
                   : 1;
    OpNode *source = get_node_operand(graph, user, 0);
    const Shape *array = get_operand(instruction, 0)->shape;
    switch (instruction->opcode) {
    case OP_SLICE:
    case OP_DYNAMIC_SLICE: {
        SliceRegion region = compute_slice_region(array, instruction->shape);
        source->run_count += region.run_count;
        return region.fraction;
    }
    case OP_GATHER:
        return fmin(1, (double)count_shape_elements(instruction->shape) /
                           fmax(1, (double)count_shape_elements(array)));
    case OP_DYNAMIC_UPDATE_SLICE: // in place, unless the fusion produces the array
    case OP_SCATTER:
        while (is_produced_by(source, OP_BITCAST))
            source = get_node_operand(graph, source, 0);
        return source->is_input || is_produced_by(source, instruction->opcode) ? LIVE_UNREAD_FRACTION : 1;
    default:
        return 1;
    }
}

// Scales, zero points and sparsity indices have the role of the matrix that they describe.
static OperandRole get_operand_role(const Instruction *matmul, int index) {
    for (int role = ROLE_LHS; role <= ROLE_RHS; role++) {
        OperandEncoding coding = get_operand_encoding(matmul, role);
        bool is_metadata = index == coding.scale_operand || index == coding.zero_point_operand ||
                           index == coding.indices_operand;
        if (index == role || (index > 1 && is_metadata))
            return (OperandRole)role;
    }
    return ROLE_EPILOGUE;
}

static void mark_operands(OpGraph *graph, int index) {
    const OpNode *user = &graph->nodes.items[index];
    const Instruction *instruction = user->instruction;
    OpKind kind = get_op_kind(instruction);
    bool is_data_movement = kind == KIND_MOVEMENT || kind == KIND_NOP || instruction->opcode == OP_GATHER;
    bool is_update = instruction->opcode == OP_DYNAMIC_UPDATE_SLICE || instruction->opcode == OP_SCATTER;
    for (int i = 0; i < instruction->operands.count; i++) {
        OpNode *source = get_node_operand(graph, user, i);
        double fraction =
            (is_update && i > 0 ? 1 : user->fraction) * compute_operand_fraction(graph, user, i);
        mark_used(source, fraction,
                  index == graph->matmul_index ? get_operand_role(instruction, i) : user->role);
        bool feeds_mxu = kind == KIND_MATMUL && !(i < 2 && needs_decoding(instruction, i));
        source->has_arithmetic_user |= is_data_movement ? user->has_arithmetic_user : !feeds_mxu;
    }
}

static int find_largest_matmul(const OpGraph *graph) {
    int largest = -1;
    double max_flops = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        const OpNode *node = &graph->nodes.items[i];
        if (node->is_input || get_op_kind(node->instruction) != KIND_MATMUL)
            continue;
        double flops = count_useful_matmul_flops(node->instruction);
        if (flops > max_flops) {
            max_flops = flops;
            largest = i;
        }
    }
    return largest;
}

void build_op_graph(Context *ctx, OpGraph *graph, const Instruction *op) {
    graph->nodes.count = graph->edges.count = graph->results.count = graph->frames.count = 0;
    for (int i = 0; i < op->operands.count; i++) {
        bool is_duplicate = i > 0 && get_operand(op, i) == get_operand(op, i - 1);
        int node = is_duplicate ? graph->nodes.count - 1 : add_node(ctx, graph, get_operand(op, i), 0, true);
        PUSH(ctx, &graph->edges, node);
    }
    int root = add_instruction(ctx, graph, op, 0);
    add_results(ctx, graph, &graph->nodes.items[root], op->shape);
    graph->matmul_index = find_largest_matmul(graph);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        OpNode *node = &graph->nodes.items[i];
        if (is_communication_node(node))
            node->fraction = 0;
        if (!node->is_input && node->fraction > 0)
            mark_operands(graph, i);
    }
}

int count_dynamic_hbm_directions(const OpGraph *graph) {
    bool reads = false, writes = false;
    for (int i = 0; i < graph->nodes.count; i++) {
        const OpNode *node = &graph->nodes.items[i];
        bool is_read = is_produced_by(node, OP_DYNAMIC_SLICE),
             is_write = is_produced_by(node, OP_DYNAMIC_UPDATE_SLICE);
        if (!is_read && !is_write)
            continue;
        const OpNode *array = get_node_operand(graph, node, 0);
        while (is_produced_by(array, OP_BITCAST))
            array = get_node_operand(graph, array, 0);
        bool is_in_hbm = array->is_input && array->instruction->shape->memory_space == SPACE_HBM;
        reads |= is_read && is_in_hbm;
        writes |= is_write && is_in_hbm;
    }
    return reads + writes;
}
