// Lowers a Schedule to a StepGraph. A color is a channel. In each stage, every line of every color is one
// exchange, whose pattern determines the messages.
#include "network/step_graph/steps.h"

typedef struct {
    Context *ctx;
    const Fabric *fabric;
    const GroupRoutes *group;
    const Schedule *schedule;
    const int32_t *ranks; // by member, or nullptr
    StepGraph *graph;
    ChunkBuffer work_buffer; // that reductions and gathers update
} ScheduleLowering;

// The members of a line hold the same block of the buffer, which has one segment per member.
typedef struct {
    const int32_t *members;
    int size, block_offset, segment_size;
    bool is_gather;
    GraphStep send; // the fields that all its sends share
} LineExchange;

static int16_t get_rank(const ScheduleLowering *lowering, int member) {
    return (int16_t)(lowering->ranks ? lowering->ranks[member] : member);
}

static int count_directions(ExchangePattern pattern) {
    return pattern == PATTERN_TWO_WAY_RING ? 2 : 1;
}

// Uses the fewest chunks with which every message carries whole chunks.
static ScheduleLowering begin_lowering(Context *ctx, const Fabric *fabric, const GroupRoutes *group,
                                       CollectiveKind kind, const int32_t *ranks) {
    const Schedule *schedule = group->schedule;
    int size = count_group_members(&schedule->shape), chunk_count = schedule->color_count * size;
    for (int i = 0; i < schedule->dimensions.count; i++)
        if (schedule->dimensions.items[i].pattern == PATTERN_TWO_WAY_RING)
            chunk_count = 2 * schedule->color_count * size;
    bool is_sharded = kind == COLLECTIVE_ALL_GATHER || kind == COLLECTIVE_REDUCE_SCATTER;
    StepGraph *graph = NEW(ctx, StepGraph);
    *graph = (StepGraph){.name = schedule->algorithm->name,
                         .kind = kind,
                         .rank_count = size,
                         .channel_count = schedule->color_count,
                         .chunk_count = kind == COLLECTIVE_PERMUTE ? 1 : chunk_count,
                         .scratch_chunk_count = is_sharded ? chunk_count : 0,
                         .is_in_place = !is_sharded && kind != COLLECTIVE_ALL_TO_ALL,
                         .is_pipelined = schedule->algorithm->is_single_ring};
    if (kind == COLLECTIVE_ALL_TO_ALL && schedule->stages.count > 1)
        graph->scratch_chunk_count = (schedule->stages.count - 1) * chunk_count;
    return (ScheduleLowering){
        ctx, fabric, group, schedule, ranks, graph, is_sharded ? BUFFER_SCRATCH : BUFFER_INPUT};
}

static void end_phase(const ScheduleLowering *lowering) {
    PUSH(lowering->ctx, &lowering->graph->phase_ends, lowering->graph->steps.count);
}

// Returns, by member, the offset of its block of `color` after `stage_count` stages of a reduce-scatter.
static const int32_t *compute_block_offsets(const ScheduleLowering *lowering, int stage_count, int color) {
    const Schedule *schedule = lowering->schedule;
    int32_t *offsets = NEW_ARRAY(lowering->ctx, int32_t, lowering->graph->rank_count);
    int block_size = lowering->graph->chunk_count / schedule->color_count;
    for (int member = 0; member < lowering->graph->rank_count; member++)
        offsets[member] = color * block_size;
    for (int stage = 0; stage < stage_count; stage++) {
        const ScheduleDimension *dimension = get_stage_dimension(schedule, stage, color);
        block_size /= dimension->size;
        for (int line = 0; line < count_dimension_lines(schedule, dimension); line++)
            for (int position = 0; position < dimension->size; position++)
                offsets[get_line_member(dimension, line, position)] += position * block_size;
    }
    return offsets;
}

// `from` and `to` are positions in the line, and `offset` is within its block.
static GraphStep create_send(const ScheduleLowering *lowering, const LineExchange *line, int from, int to,
                             int offset) {
    GraphStep send = line->send;
    send.rank = get_rank(lowering, line->members[from]);
    send.send_peer = get_rank(lowering, line->members[to]);
    send.source = send.destination = (ChunkAddress){lowering->work_buffer, line->block_offset + offset};
    return send;
}

// Each segment traverses the ring once. It ends at its owner or, in a gather, starts there.
static void lower_ring(const ScheduleLowering *lowering, const LineExchange *line, int direction_count) {
    StepGraph *graph = lowering->graph;
    int size = line->size, chunk_count = line->segment_size / direction_count;
    for (int user_data = 0; user_data < size; user_data++)
        for (int direction = 0; direction < direction_count; direction++) {
            int shift = direction ? size - 1 : 1; // modulo the size, that is one position back
            int from = line->is_gather ? user_data : (user_data + shift) % size, receive = NO_STEP;
            for (int hop = 0; hop < size - 1; hop++) {
                int to = (from + shift) % size;
                GraphStep send = create_send(lowering, line, from, to,
                                             user_data * line->segment_size + direction * chunk_count);
                send.chunk_count = chunk_count;
                send.receive_peer = get_rank(lowering, line->members[(from + size - shift) % size]);
                send.predecessors[PREDECESSOR_PREVIOUS] = receive;
                receive =
                    add_message_steps(lowering->ctx, graph, send, line->is_gather ? 0 : STEP_READ_SOURCE);
                graph->steps.items[receive].send_peer =
                    get_rank(lowering, line->members[(to + shift) % size]);
                from = to;
            }
        }
}

// The reductions into one segment are serialized.
static void lower_direct(const ScheduleLowering *lowering, const LineExchange *line) {
    for (int distance = 1; distance < line->size; distance++)
        for (int from = 0; from < line->size; from++) {
            int to = (from + distance) % line->size, user_data = line->is_gather ? from : to;
            GraphStep send = create_send(lowering, line, from, to, user_data * line->segment_size);
            int receive = add_message_steps(lowering->ctx, lowering->graph, send,
                                            line->is_gather ? 0 : STEP_READ_SOURCE);
            // At the previous distance, `to` received from the next position. A message is two steps.
            int earlier = receive - 2 * (line->size + from - (from + 1) % line->size);
            if (!line->is_gather && distance > 1)
                lowering->graph->steps.items[receive].predecessors[PREDECESSOR_DEPENDENCY] = earlier;
        }
}

// Returns the address in the buffer that an all-to-all has after `stage_count` stages.
static ChunkAddress get_all_to_all_address(const ScheduleLowering *lowering, int stage_count, int offset) {
    if (stage_count == 0 || stage_count == lowering->schedule->stages.count)
        return (ChunkAddress){stage_count ? BUFFER_OUTPUT : BUFFER_INPUT, offset};
    return (ChunkAddress){BUFFER_SCRATCH, (stage_count - 1) * lowering->graph->chunk_count + offset};
}

// A buffer has a chunk for each member and color. A stage moves the chunks indexed by the receiver's position
// along its dimension to those indexed by the sender's, so that finally each holds what its member sent.
static void lower_all_to_all(const ScheduleLowering *lowering, const LineExchange *line, int stage) {
    int color_count = lowering->schedule->color_count, color = line->send.channel;
    const ScheduleDimension *dimension = get_stage_dimension(lowering->schedule, stage, color);
    for (int distance = 0; distance < line->size; distance++)
        for (int from = 0; from < line->size; from++) {
            int to = (from + distance) % line->size;
            GraphStep step = create_send(lowering, line, from, to, 0);
            step.source = get_all_to_all_address(
                lowering, stage, get_rank(lowering, get_line_member(dimension, 0, to)) * color_count + color);
            step.destination = get_all_to_all_address(
                lowering, stage + 1,
                get_rank(lowering, get_line_member(dimension, 0, from)) * color_count + color);
            if (distance) {
                add_message_steps(lowering->ctx, lowering->graph, step, 0);
                continue;
            }
            step.flags = STEP_READ_SOURCE | STEP_WRITE;
            step.send_peer = NO_PEER;
            add_graph_step(lowering->ctx, lowering->graph, step);
        }
}

static void lower_color(const ScheduleLowering *lowering, int stage, int color, bool is_gather) {
    Context *ctx = lowering->ctx;
    StepGraph *graph = lowering->graph;
    const Schedule *schedule = lowering->schedule;
    const ScheduleDimension *dimension = get_stage_dimension(schedule, stage, color);
    const int32_t *offsets = compute_block_offsets(lowering, stage, color);
    int size = dimension->size, block_size = graph->chunk_count / schedule->color_count;
    for (int earlier = 0; earlier < stage && schedule->is_reducing; earlier++)
        block_size /= get_stage_dimension(schedule, earlier, color)->size;
    int32_t *members = NEW_ARRAY(ctx, int32_t, size), *devices = NEW_ARRAY(ctx, int32_t, size);
    LineExchange exchange = {.members = members, .size = size, .is_gather = is_gather};
    exchange.segment_size = dimension->pattern == PATTERN_SEND ? block_size : block_size / size;
    exchange.send = create_step(0, 0, (ChunkAddress){}, (ChunkAddress){}, exchange.segment_size);
    exchange.send.channel = (int16_t)color;
    if (graph->kind == COLLECTIVE_ALL_TO_ALL && exchange.segment_size > 1) {
        int stride = dimension->stride;
        PUSH(ctx, &graph->layouts,
             (StridedLayout){stride, schedule->color_count, size * stride * schedule->color_count});
        exchange.send.layout = (uint8_t)graph->layouts.count;
    }
    for (int line = 0; line < count_dimension_lines(schedule, dimension); line++) {
        for (int position = 0; position < size; position++) {
            members[position] = get_line_member(dimension, line, position);
            devices[position] = lowering->group->devices[members[position]];
        }
        bool uses_twist = uses_twisted_links(lowering->fabric, dimension->pattern, devices, size);
        exchange.send.flags = STEP_READ_SOURCE | STEP_SEND | (uses_twist ? 0 : STEP_AVOID_TWIST);
        exchange.block_offset = offsets[members[0]];
        if (dimension->pattern == PATTERN_SEND)
            add_message_steps(ctx, graph, create_send(lowering, &exchange, 0, 1, 0), 0);
        else if (graph->kind == COLLECTIVE_ALL_TO_ALL)
            lower_all_to_all(lowering, &exchange, stage);
        else if (dimension->pattern == PATTERN_DIRECT)
            lower_direct(lowering, &exchange);
        else
            lower_ring(lowering, &exchange, count_directions(dimension->pattern));
    }
}

static void add_stage_phase(const ScheduleLowering *lowering, int stage, bool is_gather) {
    StepGraph *graph = lowering->graph;
    int64_t capacity = graph->steps.count;
    for (int color = 0; color < lowering->schedule->color_count; color++) {
        const ScheduleDimension *dimension = get_stage_dimension(lowering->schedule, stage, color);
        capacity += 2 * (int64_t)graph->rank_count * dimension->size * count_directions(dimension->pattern);
    }
    if (!graph->steps.count) // a single stage is then allocated once
        RESERVE(lowering->ctx, &graph->steps, capacity);
    for (int color = 0; color < lowering->schedule->color_count; color++)
        lower_color(lowering, stage, color, is_gather);
    end_phase(lowering);
}

// The collective's buffers are in order of rank, and the stages need them by color and by member.
static void compute_scratch_offsets(const ScheduleLowering *lowering) {
    StepGraph *graph = lowering->graph;
    int shard_size = get_shard_size(graph), segment_size = shard_size / graph->channel_count;
    int32_t *scratch_offsets = NEW_ARRAY(lowering->ctx, int32_t, graph->chunk_count);
    for (int color = 0; color < graph->channel_count; color++) {
        const int32_t *offsets = compute_block_offsets(lowering, lowering->schedule->stages.count, color);
        for (int member = 0; member < graph->rank_count; member++)
            for (int i = 0; i < segment_size; i++)
                scratch_offsets[get_rank(lowering, member) * shard_size + color * segment_size + i] =
                    offsets[member] + i;
    }
    graph->scratch_offsets = scratch_offsets;
}

// Copies the input to the scratch buffer, or the scratch buffer to the output.
static void add_copy_phase(const ScheduleLowering *lowering, ChunkBuffer buffer) {
    StepGraph *graph = lowering->graph;
    int size = get_buffer_size(graph, buffer), segment_size = get_shard_size(graph) / graph->channel_count;
    for (int rank = 0; rank < graph->rank_count; rank++)
        for (int offset = 0; offset < size; offset += segment_size) {
            int chunk = size < graph->chunk_count ? rank * size + offset : offset;
            ChunkAddress outer = {buffer, offset}, inner = {BUFFER_SCRATCH, graph->scratch_offsets[chunk]};
            bool is_input = buffer == BUFFER_INPUT;
            add_graph_step(lowering->ctx, graph,
                           create_step(rank, STEP_READ_SOURCE | STEP_WRITE, is_input ? outer : inner,
                                       is_input ? inner : outer, segment_size));
        }
    end_phase(lowering);
}

const StepGraph *lower_schedule(Context *ctx, const Fabric *fabric, const GroupRoutes *group,
                                CollectiveKind kind, const int32_t *ranks) {
    if (group->schedule->algorithm->graph)
        return group->schedule->algorithm->graph;
    ScheduleLowering lowering = begin_lowering(ctx, fabric, group, kind, ranks);
    int stage_count = group->schedule->stages.count;
    if (!stage_count) // a group of one device
        lowering.graph->is_in_place = true;
    if (lowering.work_buffer == BUFFER_SCRATCH) {
        compute_scratch_offsets(&lowering);
        add_copy_phase(&lowering, BUFFER_INPUT);
    }
    for (int stage = 0; stage < stage_count && kind != COLLECTIVE_ALL_GATHER; stage++)
        add_stage_phase(&lowering, stage, false);
    bool has_gather = is_reduction_like(kind) && kind != COLLECTIVE_REDUCE_SCATTER;
    for (int stage = stage_count - 1; stage >= 0 && has_gather; stage--)
        add_stage_phase(&lowering, stage, true);
    if (lowering.work_buffer == BUFFER_SCRATCH)
        add_copy_phase(&lowering, BUFFER_OUTPUT);
    return lowering.graph;
}

const StepGraph *lower_stage(Context *ctx, const Fabric *fabric, const GroupRoutes *group, int stage) {
    const Schedule *schedule = group->schedule;
    if (schedule->algorithm->graph)
        return schedule->algorithm->graph;
    CollectiveKind kind = schedule->is_reducing ? COLLECTIVE_ALL_REDUCE : COLLECTIVE_ALL_TO_ALL;
    if (get_stage_dimension(schedule, stage, 0)->pattern == PATTERN_SEND)
        kind = COLLECTIVE_PERMUTE;
    ScheduleLowering lowering = begin_lowering(ctx, fabric, group, kind, nullptr);
    add_stage_phase(&lowering, stage, false);
    return lowering.graph;
}
