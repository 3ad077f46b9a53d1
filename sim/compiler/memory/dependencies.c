// Builds the graph that the memory scheduler orders.
#include "compiler/memory/dependencies.h"

#include "compiler/rewriter.h"

typedef struct {
    Context *ctx;
    DependencyGraph graph;
    Buffers buffers;
    int *ordered_reader_count; // by allocation: how many of its readers already precede an overwrite
} GraphBuilder;

static void add_dependency(GraphBuilder *builder, int before, int after) {
    PUSH(builder->ctx, &builder->graph.nodes[before].successors, after);
    PUSH(builder->ctx, &builder->graph.nodes[after].predecessors, before);
}

static void add_reads(GraphBuilder *builder, const Aliases *value, int reader) {
    for (int i = 0; i < value->count; i++)
        add_reads(builder, value->elements[i], reader);
    if (!value->allocation)
        return;
    Temporary *temporary = &builder->graph.temporaries[value->allocation->index];
    if (temporary->readers.count && temporary->readers.items[temporary->readers.count - 1] == reader)
        return;
    PUSH(builder->ctx, &temporary->readers, reader);
    if (temporary->bytes)
        PUSH(builder->ctx, &builder->graph.nodes[reader].inputs, value->allocation->index);
}

static void order_readers_before(GraphBuilder *builder, const Allocation *allocation, int writer) {
    IntList readers = builder->graph.temporaries[allocation->index].readers;
    int *next = &builder->ordered_reader_count[allocation->index];
    for (; *next < readers.count && readers.items[*next] < writer; ++*next)
        add_dependency(builder, (int)readers.items[*next], writer);
}

// A result that an earlier instruction allocated is updated in place.
static void order_in_place_updates(GraphBuilder *builder, const Aliases *result, int writer) {
    for (int i = 0; i < result->count; i++)
        order_in_place_updates(builder, result->elements[i], writer);
    if (result->allocation && result->allocation->first < writer)
        order_readers_before(builder, result->allocation, writer);
}

// An element of a loop's next state reuses the buffer of the same element of its present state.
static void order_state_updates(GraphBuilder *builder, const Aliases *state, const Aliases *next_state) {
    for (int i = 0; i < state->count && i < next_state->count; i++)
        order_state_updates(builder, state->elements[i], next_state->elements[i]);
    if (state->allocation && next_state->allocation && !next_state->allocation->is_parameter)
        order_readers_before(builder, state->allocation, next_state->allocation->first);
}

// Scalars count as 0 bytes, so that they never delay an instruction that frees an array.
static int64_t get_temporary_bytes(const Allocation *allocation) {
    bool is_temporary = !allocation->is_parameter && !allocation->is_live_out &&
                        allocation->definition->opcode != OP_CONSTANT;
    return is_temporary && allocation->shape->rank ? get_bytes_in_space(allocation->shape, SPACE_HBM) : 0;
}

// Consecutive loops can share one wide tuple. Visiting it for each of them would take quadratic time.
static bool is_chained_loop(const Instruction *instruction) {
    return instruction->opcode == OP_WHILE && get_operand(instruction, 0)->opcode == OP_WHILE;
}

DependencyGraph build_dependency_graph(Context *ctx, const Computation *computation) {
    InstructionList instructions = computation->instructions;
    Buffers buffers = find_buffers(ctx, computation);
    DependencyGraph graph = {instructions.count, buffers.allocations.count,
                             NEW_ARRAY(ctx, DependencyNode, instructions.count),
                             NEW_ARRAY(ctx, Temporary, buffers.allocations.count)};
    GraphBuilder builder = {ctx, graph, buffers, NEW_ARRAY(ctx, int, buffers.allocations.count)};
    for (int i = 0; i < graph.temporary_count; i++)
        graph.temporaries[i].bytes = get_temporary_bytes(buffers.allocations.items[i]);
    for (int i = 0, last_side_effect = -1; i < instructions.count; i++) {
        const Instruction *instruction = instructions.items[i];
        bool accesses_memory = get_op_kind(instruction) != KIND_NOP && !is_chained_loop(instruction);
        for (int k = 0; k < instruction->operands.count; k++) {
            add_dependency(&builder, get_operand(instruction, k)->index, i);
            if (accesses_memory)
                add_reads(&builder, buffers.values[get_operand(instruction, k)->index], i);
        }
        if (accesses_memory)
            order_in_place_updates(&builder, buffers.values[i], i);
        if (!has_side_effect(instruction))
            continue;
        if (last_side_effect >= 0)
            add_dependency(&builder, last_side_effect, i);
        last_side_effect = i;
    }
    if (computation->parameters.count == 1)
        order_state_updates(&builder, buffers.values[computation->parameters.items[0]->index],
                            buffers.values[computation->root->index]);
    for (int i = 0; i < graph.temporary_count; i++) {
        DependencyNode *definition = &graph.nodes[buffers.allocations.items[i]->first];
        definition->defined_bytes += graph.temporaries[i].bytes;
        definition->unread_bytes += graph.temporaries[i].readers.count ? 0 : graph.temporaries[i].bytes;
    }
    return graph;
}
