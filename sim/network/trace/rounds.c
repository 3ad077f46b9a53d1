// Interprets each group's StepGraph, and divides it into rounds. A message is sent in the round after the
// last message that it depends on, and all groups begin a phase together.
//
// A graph may move chunks about its buffers, so the trace follows the live range of each value instead: a
// device shows the most complete sum of a chunk that it will still use, wherever it stores it.
#include <string.h>

#include "base/arithmetic.h"
#include "network/step_graph/interpreter.h"
#include "network/step_graph/steps.h"
#include "network/trace/trace_builder.h"

constexpr int MAX_INTERPRETED_CHUNKS = 1 << 20; // in all the steps of all groups, and in all their buffers

// A value is live after round counts `start` through `end`.
typedef struct {
    PartialSum sum;
    int device, slot, start, end;
} LiveValue;

typedef struct {
    int from, to;
    PartialSum first;
    double fraction;
} RoundMessage;

typedef struct {
    int phase;
    LIST(RoundMessage) messages;
} RoundMessages;

typedef struct {
    const GroupRoutes *routes;
    const StepGraph *graph;
    const int32_t *order, *depths;
} TracedGroup;

typedef struct {
    TraceBuilder *builder;
    LIST(RoundMessages) rounds;
    IntList phase_starts;   // by phase of the graphs: its first round
    LIST(LiveValue) values; // the first is the empty value of unwritten memory
    // Of the group that is being interpreted:
    const TracedGroup *group;
    int32_t *value_indices; // by chunk of the interpreter's memory
    int ranks_by_number[MAX_TRACED_DEVICES + 1];
} LivenessAnalysis;

// Returns the position of a rank in its group by device id, from 1.
static int get_rank_number(const TracedGroup *group, int rank) {
    int number = 1;
    for (int other = 0; other < group->graph->rank_count; other++)
        number += group->routes->devices[other] < group->routes->devices[rank];
    return number;
}

// A broadcast is a sum of the first device's buffer and zeros. The groups of a permute are only pairs.
static uint64_t get_input_number(void *user_data, int rank, int) {
    const TracedGroup *group = ((const LivenessAnalysis *)user_data)->group;
    if (group->graph->kind == COLLECTIVE_PERMUTE)
        return (uint64_t)group->routes->devices[rank] + 1;
    int number = get_rank_number(group, rank);
    return group->graph->kind == COLLECTIVE_BROADCAST && number > 1 ? 0 : (uint64_t)number;
}

// `address` is where the interpreter stores or reads `state`.
static LiveValue create_value(const LivenessAnalysis *analysis, ChunkState state, int rank, int64_t address,
                              int round) {
    const StepGraph *graph = analysis->group->graph;
    LiveValue value = {.device = analysis->group->routes->devices[rank], .start = round, .end = round - 1};
    if (!state.term_count)
        return value;
    int chunk = state.input_chunk, shard_size = get_shard_size(graph);
    // Outside reductions, a chunk has one term, which identifies the rank that it came from.
    int origin = analysis->ranks_by_number[state.value <= MAX_TRACED_DEVICES ? state.value : 0];
    if (graph->kind == COLLECTIVE_ALL_GATHER)
        chunk += origin * shard_size;
    value.slot = chunk = graph->scratch_offsets ? graph->scratch_offsets[chunk] : chunk;
    value.sum = (PartialSum){chunk, state.term_count, (int)state.value};
    // A chunk of a custom all-to-all that has been sent is shown where the output will have it.
    if (graph->kind == COLLECTIVE_ALL_TO_ALL && !graph->file)
        value.slot = (int)(address % graph->chunk_count);
    else if (graph->kind == COLLECTIVE_ALL_TO_ALL && round > 0)
        value.slot = origin * shard_size + chunk % shard_size;
    return value;
}

static void extend_live_range(const LivenessAnalysis *analysis, int64_t address, int end) {
    LiveValue *value = &analysis->values.items[analysis->value_indices[address]];
    value->end = (int)max_int(value->end, end);
}

static void on_chunk_operation(void *user_data, const ChunkOperation *operation) {
    LivenessAnalysis *analysis = user_data;
    Context *ctx = analysis->builder->ctx;
    const TracedGroup *group = analysis->group;
    const GraphStep *step = &group->graph->steps.items[operation->step];
    int phase = 0;
    while (operation->step >= group->graph->phase_ends.items[phase])
        phase++;
    int round = (int)analysis->phase_starts.items[phase] + group->depths[operation->step];
    bool is_send = step->flags & STEP_SEND, is_write = step->flags & STEP_WRITE;
    LiveValue value = create_value(analysis, operation->result, step->rank,
                                   is_write ? operation->destination : operation->source, round);
    value.end += is_send;
    if (step->flags & STEP_READ_SOURCE)
        extend_live_range(analysis, operation->source, value.end);
    if (step->flags & STEP_READ_DESTINATION)
        extend_live_range(analysis, operation->destination, value.end);
    if (is_write)
        analysis->value_indices[operation->destination] = analysis->values.count;
    PUSH(ctx, &analysis->values, value);
    if (is_send && operation->index == 0)
        PUSH(ctx, &analysis->rounds.items[round].messages,
             (RoundMessage){value.device, group->routes->devices[step->send_peer], value.sum,
                            get_step_fraction(group->graph, operation->step)});
}

static void analyze_group(LivenessAnalysis *analysis, const TracedGroup *group) {
    Context *ctx = analysis->builder->ctx;
    const StepGraph *graph = group->graph;
    analysis->group = group;
    analysis->value_indices = NEW_ARRAY(ctx, int32_t, get_memory_size(graph));
    for (int rank = 0; rank < graph->rank_count; rank++) {
        analysis->ranks_by_number[get_rank_number(group, rank)] = rank;
        ChunkState input = {.value = get_input_number(analysis, rank, 0), .term_count = 1};
        for (int chunk = 0; chunk < get_buffer_size(graph, BUFFER_INPUT); chunk++) {
            int64_t address = locate_chunk(graph, rank, BUFFER_INPUT, chunk);
            input.input_chunk = chunk;
            analysis->value_indices[address] = analysis->values.count;
            PUSH(ctx, &analysis->values, create_value(analysis, input, rank, address, 0));
        }
    }
    StepInterpreter interpreter = {ctx, graph, .observer = on_chunk_operation, .user_data = analysis};
    interpret_steps(&interpreter, group->order, get_input_number);
    for (int rank = 0; rank < graph->rank_count; rank++)
        for (int chunk = 0; chunk < get_buffer_size(graph, BUFFER_OUTPUT); chunk++)
            extend_live_range(analysis, locate_chunk(graph, rank, BUFFER_OUTPUT, chunk),
                              analysis->rounds.count);
}

// A phase has as many rounds as its deepest step in any group. One that only copies has none.
static void assign_rounds(LivenessAnalysis *analysis, const TracedGroup *groups) {
    Context *ctx = analysis->builder->ctx;
    int cost_phase = 0;
    for (int phase = 0; phase < groups->graph->phase_ends.count; phase++) {
        int round_count = 0;
        for (const TracedGroup *group = groups; group < groups + analysis->builder->routes->group_count;
             group++) {
            const int64_t *phase_ends = group->graph->phase_ends.items;
            for (int64_t step = phase ? phase_ends[phase - 1] : 0; step < phase_ends[phase]; step++)
                round_count = (int)max_int(round_count, group->depths[step]);
        }
        PUSH(ctx, &analysis->phase_starts, analysis->rounds.count);
        for (int i = 0; i < round_count; i++)
            PUSH(ctx, &analysis->rounds, (RoundMessages){.phase = cost_phase});
        cost_phase += round_count > 0;
    }
}

// Fills `buffers` with the values that are live when `round_count` rounds are over. Of two with equally many
// terms, a received one hides an input.
static void collect_live_values(const LivenessAnalysis *analysis, int round_count, PartialSum *buffers) {
    int chunk_count = analysis->builder->trace->chunk_count;
    memset(buffers, 0, (size_t)analysis->builder->device_count * (size_t)chunk_count * sizeof *buffers);
    const LiveValue *end = analysis->values.items + analysis->values.count;
    for (const LiveValue *value = analysis->values.items; value < end; value++) {
        if (round_count < value->start || round_count > value->end)
            continue;
        PartialSum *shown = &buffers[value->device * chunk_count + value->slot];
        if (value->sum.term_count + (value->start > 0) > shown->term_count)
            *shown = value->sum;
    }
}

// Returns the groups with their graphs, or nullptr if those differ in their phases or chunks.
static const TracedGroup *lower_groups(const TraceBuilder *builder) {
    Context *ctx = builder->ctx;
    TracedGroup *groups = NEW_ARRAY(ctx, TracedGroup, builder->routes->group_count);
    for (int i = 0; i < builder->routes->group_count; i++) {
        const GroupRoutes *routes = &builder->routes->groups[i];
        const StepGraph *graph = lower_schedule(ctx, builder->fabric, routes, builder->kind, nullptr);
        if (i && graph == groups->graph) {
            groups[i] = (TracedGroup){routes, graph, groups->order, groups->depths};
            continue;
        }
        const int32_t *order = sort_steps(ctx, graph, false);
        groups[i] = (TracedGroup){routes, graph, order, compute_step_depths(ctx, graph, order)};
        if (graph->phase_ends.count != groups->graph->phase_ends.count ||
            graph->chunk_count != groups->graph->chunk_count)
            return nullptr;
    }
    return groups;
}

static bool is_over_limits(const LivenessAnalysis *analysis, const StepGraph *graph) {
    int64_t moved_count = 0;
    for (int i = 0; i < graph->steps.count; i++)
        moved_count += graph->steps.items[i].chunk_count;
    return graph->chunk_count > MAX_TRACED_CHUNKS || analysis->rounds.count > MAX_TRACED_ROUNDS ||
           moved_count * analysis->builder->routes->group_count > MAX_INTERPRETED_CHUNKS ||
           (int64_t)graph->scratch_chunk_count * analysis->builder->device_count > MAX_INTERPRETED_CHUNKS;
}

void record_rounds(TraceBuilder *builder) {
    Context *ctx = builder->ctx;
    CollectiveTrace *trace = builder->trace;
    const TracedGroup *groups = lower_groups(builder);
    if (!groups) {
        trace->unsupported_reason = "its groups have different shapes, so they take different steps; "
                                    "choose one of them with --devices";
        return;
    }
    LivenessAnalysis analysis = {.builder = builder};
    assign_rounds(&analysis, groups);
    if (is_over_limits(&analysis, groups->graph)) {
        trace->unsupported_reason = format_string(
            ctx, "the schedule has more than %d chunks in a buffer, %d steps, or %d chunks moved in all",
            MAX_TRACED_CHUNKS, MAX_TRACED_ROUNDS, MAX_INTERPRETED_CHUNKS);
        return;
    }
    PUSH(ctx, &analysis.values, (LiveValue){});
    for (int i = 0; i < builder->routes->group_count; i++)
        analyze_group(&analysis, &groups[i]);

    trace->chunk_count = groups->graph->chunk_count;
    PartialSum *buffers = NEW_ARRAY(ctx, PartialSum, builder->device_count * trace->chunk_count);
    builder->recorded = NEW_ARRAY(ctx, PartialSum, builder->device_count * trace->chunk_count);
    collect_live_values(&analysis, 0, buffers);
    record_updates(builder, buffers, &trace->inputs);
    for (int i = 0; i < analysis.rounds.count && builder->event_count <= MAX_TRACED_EVENTS; i++) {
        const RoundMessages *planned = &analysis.rounds.items[i];
        TracedRound round = {.label = groups->graph->file ? get_collective_name(builder->kind)
                                                          : builder->cost->phases.items[planned->phase].label,
                             .phase = planned->phase};
        for (int k = 0; k < planned->messages.count; k++) {
            RoundMessage message = planned->messages.items[k];
            record_transfer(builder, &round, message.from, message.to, message.first, message.fraction);
        }
        collect_live_values(&analysis, i + 1, buffers);
        record_updates(builder, buffers, &round.updates);
        PUSH(ctx, &trace->rounds, round);
    }
}
