// Reads MSCCL's XML: <algo> has a <gpu> per rank, which has <copy> elements and thread blocks (<tb>) of
// steps.
#include <expat.h>
#include <string.h>
#include <strings.h>

#include "base/map.h"
#include "base/units.h"
#include "formats/network/step_graph.h"

// The letters of a type are s(end), r(eceive), r(educe) and c(opy); "re" reduces without a message.
static const struct {
    const char *name;
    int flags;
} step_types[] = {{"s", STEP_READ_SOURCE | STEP_SEND},
                  {"r", STEP_RECV | STEP_WRITE},
                  {"rcs", STEP_RECV | STEP_WRITE | STEP_SEND},
                  {"rrs", STEP_RECV | STEP_READ_SOURCE | STEP_SEND},
                  {"rrc", STEP_RECV | STEP_READ_SOURCE | STEP_WRITE},
                  {"rrcs", STEP_RECV | STEP_READ_SOURCE | STEP_WRITE | STEP_SEND},
                  {"cpy", STEP_READ_SOURCE | STEP_WRITE},
                  {"re", STEP_READ_SOURCE | STEP_READ_DESTINATION | STEP_WRITE},
                  {"nop", 0}};

static const struct {
    const char *name;
    CollectiveKind kind;
} collectives[] = {{"allreduce", COLLECTIVE_ALL_REDUCE},
                   {"allgather", COLLECTIVE_ALL_GATHER},
                   {"reduce_scatter", COLLECTIVE_REDUCE_SCATTER},
                   {"reducescatter", COLLECTIVE_REDUCE_SCATTER},
                   {"alltoall", COLLECTIVE_ALL_TO_ALL}};

const char *get_msccl_step_type(int flags) {
    for (int i = 0; i < COUNT_OF(step_types); i++)
        if (step_types[i].flags == (flags & ~STEP_AVOID_TWIST))
            return step_types[i].name;
    return nullptr;
}

const char *get_msccl_collective_name(CollectiveKind kind) {
    for (int i = 0; i < COUNT_OF(collectives); i++)
        if (collectives[i].kind == kind)
            return collectives[i].name;
    return nullptr;
}

// A thread block runs its steps in order, and has at most one send peer and one receive peer.
typedef struct {
    int rank, id, channel;
    int send_peer, receive_peer;
    int first_step, step_count;
} ThreadBlock;

// The graph's step `step_index` depends on step `index_in_block` of thread block `block_id`.
typedef struct {
    int step_index, block_id, index_in_block;
} StepDependency;

typedef struct {
    Context *ctx;
    XML_Parser parser;
    StepGraph *graph;
    int depth, rank;
    const char *element, **attributes;
    bool is_in_copy;
    LIST(ThreadBlock) blocks;
    LIST(StepDependency) dependencies;
    bool *has_rank;
    int *last_copies; // by rank: its last <copy>, or NO_STEP
} MscclReader;

static Position get_position(const MscclReader *reader) {
    return (Position){reader->graph->file, (int)XML_GetCurrentLineNumber(reader->parser), 0};
}

static const char *get_attribute(const MscclReader *reader, const char *name, const char *fallback) {
    for (const char **pair = reader->attributes; *pair; pair += 2)
        if (!strcasecmp(pair[0], name))
            return pair[1];
    if (!fallback)
        fail_at(reader->ctx, get_position(reader), "<%s> has no %s", reader->element, name);
    return fallback;
}

static int parse_attribute(const MscclReader *reader, const char *name, const char *fallback, int min_value,
                           int max_value) {
    const char *text = get_attribute(reader, name, fallback);
    int64_t value;
    if (!parse_integer(text, &value) || value < min_value || value > max_value)
        fail_at(reader->ctx, get_position(reader), "%s=\"%.40s\": expected an integer from %d to %d", name,
                text, min_value, max_value);
    return (int)value;
}

static CollectiveKind parse_collective_kind(const MscclReader *reader) {
    const char *name = get_attribute(reader, "coll", nullptr);
    for (int i = 0; i < COUNT_OF(collectives); i++)
        if (!strcasecmp(name, collectives[i].name))
            return collectives[i].kind;
    fail_at(reader->ctx, get_position(reader),
            "coll=\"%.40s\": expected allreduce, allgather, reduce_scatter or alltoall", name);
}

static void read_algorithm(MscclReader *reader) {
    StepGraph *graph = reader->graph;
    graph->name = format_string(reader->ctx, "%.60s", get_attribute(reader, "name", "yours"));
    graph->kind = parse_collective_kind(reader);
    graph->rank_count = parse_attribute(reader, "ngpus", nullptr, 2, MAX_GRAPH_RANKS);
    graph->chunk_count = parse_attribute(reader, "nchunksperloop", nullptr, 1, MAX_GRAPH_CHUNKS);
    graph->channel_count = parse_attribute(reader, "nchannels", "1", 1, 1024);
    graph->is_in_place = parse_attribute(reader, "inplace", "0", 0, 1);
    graph->is_pipelined = !strcasecmp(get_attribute(reader, "proto", "Simple"), "Simple");
    if (graph->kind != COLLECTIVE_ALL_REDUCE && graph->chunk_count % graph->rank_count)
        fail_at(reader->ctx, get_position(reader), "%d chunks cannot be shared among %d ranks",
                graph->chunk_count, graph->rank_count);
    reader->has_rank = NEW_ARRAY(reader->ctx, bool, graph->rank_count);
    reader->last_copies = NEW_ARRAY(reader->ctx, int, graph->rank_count);
}

static void read_rank(MscclReader *reader) {
    reader->rank = parse_attribute(reader, "id", nullptr, 0, reader->graph->rank_count - 1);
    if (reader->has_rank[reader->rank])
        fail_at(reader->ctx, get_position(reader), "gpu %d appears twice", reader->rank);
    reader->has_rank[reader->rank] = true;
    reader->last_copies[reader->rank] = NO_STEP;
}

static void read_block(MscclReader *reader) {
    StepGraph *graph = reader->graph;
    ThreadBlock block = {.rank = reader->rank, .first_step = graph->steps.count};
    block.id = parse_attribute(reader, "id", nullptr, 0, MAX_GRAPH_STEPS);
    block.channel = parse_attribute(reader, "chan", "0", 0, 1023);
    block.send_peer = parse_attribute(reader, "send", "-1", NO_PEER, graph->rank_count - 1);
    block.receive_peer = parse_attribute(reader, "recv", "-1", NO_PEER, graph->rank_count - 1);
    if (block.send_peer == block.rank || block.receive_peer == block.rank)
        fail_at(reader->ctx, get_position(reader), "rank %d is its own peer", block.rank);
    PUSH(reader->ctx, &reader->blocks, block);
}

static int parse_step_flags(const MscclReader *reader) {
    const char *type = get_attribute(reader, "type", nullptr);
    for (int i = 0; i < COUNT_OF(step_types); i++)
        if (!strcasecmp(type, step_types[i].name))
            return step_types[i].flags;
    fail_at(reader->ctx, get_position(reader),
            "type=\"%.40s\": expected s, r, rcs, rrs, rrc, rrcs, cpy, re or nop", type);
}

static ChunkAddress parse_address(const MscclReader *reader, const char *buffer_key, const char *offset_key) {
    static const char *const names[CHUNK_BUFFER_COUNT] = {"i", "o", "s"};
    const char *name = get_attribute(reader, buffer_key, nullptr);
    for (int buffer = 0; buffer < CHUNK_BUFFER_COUNT; buffer++)
        if (!strcasecmp(name, names[buffer]))
            return (ChunkAddress){(unsigned)buffer,
                                  parse_attribute(reader, offset_key, nullptr, 0, MAX_GRAPH_CHUNKS)};
    fail_at(reader->ctx, get_position(reader), "%s=\"%.40s\": expected i, o or s", buffer_key, name);
}

static void check_bounds(const MscclReader *reader, int index, ChunkAddress address) {
    StepGraph *graph = reader->graph;
    int end = address.offset + graph->steps.items[index].chunk_count;
    if (address.buffer == BUFFER_SCRATCH && end > graph->scratch_chunk_count)
        graph->scratch_chunk_count = end;
    if (end > get_buffer_size(graph, address.buffer))
        fail(reader->ctx, "%s: %s reaches chunk %d of the %s, which has %d", graph->file,
             describe_step(reader->ctx, graph, index), end - 1,
             address.buffer == BUFFER_INPUT ? "input" : "output", get_buffer_size(graph, address.buffer));
}

// Returns the index of `step` in the graph.
static int append_step(MscclReader *reader, GraphStep step, int block_id, int index_in_block) {
    int index = add_graph_step(reader->ctx, reader->graph, step);
    PUSH(reader->ctx, &reader->graph->locations,
         (StepLocation){block_id, index_in_block, get_position(reader).line});
    if (step.flags & STEP_READ_SOURCE)
        check_bounds(reader, index, step.source);
    if (step.flags & STEP_WRITE)
        check_bounds(reader, index, step.destination);
    return index;
}

// TACCL writes a <copy> for each chunk that is in both the input and the output of a rank.
static void read_copy(MscclReader *reader) {
    ChunkAddress source = {BUFFER_INPUT, parse_attribute(reader, "i_off", nullptr, 0, MAX_GRAPH_CHUNKS)};
    ChunkAddress destination = {BUFFER_OUTPUT,
                                parse_attribute(reader, "o_off", nullptr, 0, MAX_GRAPH_CHUNKS)};
    GraphStep step = create_step(reader->rank, STEP_READ_SOURCE | STEP_WRITE, source, destination, 1);
    step.predecessors[PREDECESSOR_PREVIOUS] = reader->last_copies[reader->rank];
    reader->last_copies[reader->rank] = append_step(reader, step, -1, 0);
}

static void read_step(MscclReader *reader) {
    Context *ctx = reader->ctx;
    ThreadBlock *block = &reader->blocks.items[reader->blocks.count - 1];
    GraphStep step =
        create_step(block->rank, parse_step_flags(reader), (ChunkAddress){}, (ChunkAddress){}, 0);
    step.channel = (int16_t)block->channel;
    step.send_peer = (int16_t)block->send_peer;
    step.receive_peer = (int16_t)block->receive_peer;
    if (parse_attribute(reader, "s", nullptr, 0, MAX_GRAPH_STEPS) != block->step_count)
        fail_at(ctx, get_position(reader), "expected step %d: a block's steps count up from 0",
                block->step_count);
    if (((step.flags & STEP_SEND) && block->send_peer == NO_PEER) ||
        ((step.flags & STEP_RECV) && block->receive_peer == NO_PEER))
        fail_at(ctx, get_position(reader), "the step sends or receives, but its block has no peer for that");
    if (step.flags & STEP_READ_SOURCE)
        step.source = parse_address(reader, "srcbuf", "srcoff");
    if (step.flags & STEP_WRITE)
        step.destination = parse_address(reader, "dstbuf", "dstoff");
    if (step.flags)
        step.chunk_count = parse_attribute(reader, "cnt", "1", 1, MAX_GRAPH_CHUNKS);
    if (block->step_count)
        step.predecessors[PREDECESSOR_PREVIOUS] = reader->graph->steps.count - 1;
    StepDependency dependency = {.step_index = append_step(reader, step, block->id, block->step_count++)};
    dependency.block_id = parse_attribute(reader, "depid", "-1", -1, MAX_GRAPH_STEPS);
    dependency.index_in_block = parse_attribute(reader, "deps", "-1", -1, MAX_GRAPH_STEPS);
    if (dependency.block_id >= 0)
        PUSH(ctx, &reader->dependencies, dependency);
}

static void read_element(Context *ctx, void *argument) {
    static const struct {
        int depth;
        const char *name;
        void (*read)(MscclReader *);
    } elements[] = {{0, "algo", read_algorithm},
                    {1, "gpu", read_rank},
                    {2, "tb", read_block},
                    {2, "copy", read_copy},
                    {3, "step", read_step}};
    MscclReader *reader = argument;
    if (reader->graph->steps.count >= MAX_GRAPH_STEPS || reader->blocks.count >= MAX_GRAPH_STEPS)
        fail_at(ctx, get_position(reader), "there are more steps than the limit of %d", MAX_GRAPH_STEPS);
    for (int i = 0; i < COUNT_OF(elements) && !reader->is_in_copy; i++)
        if (elements[i].depth == reader->depth && !strcasecmp(reader->element, elements[i].name)) {
            reader->is_in_copy = elements[i].read == read_copy;
            elements[i].read(reader);
            return;
        }
    fail_at(ctx, get_position(reader),
            "<%.40s> is misplaced: <algo> contains <gpu>, <gpu> contains <tb> and <copy>, and <tb> contains "
            "<step>",
            reader->element);
}

// A failure must not longjmp over expat, so it is caught here and raised again once the parser has returned.
static void open_element(void *argument, const char *name, const char **attributes) {
    MscclReader *reader = argument;
    reader->element = name;
    reader->attributes = attributes;
    if (!context_try(reader->ctx, read_element, reader))
        XML_StopParser(reader->parser, XML_FALSE);
    reader->depth++;
}

static void close_element(void *argument, const char *) {
    MscclReader *reader = argument;
    reader->depth--;
    reader->is_in_copy = false;
}

static void release_parser(void *parser) {
    XML_ParserFree(parser);
}

// A rank's thread blocks start after its copies.
static void resolve_dependencies(Context *ctx, const MscclReader *reader) {
    const StepGraph *graph = reader->graph;
    GraphStep *steps = graph->steps.items;
    Map blocks = {}; // by rank and id, which are a block's first two fields
    for (int i = 0; i < reader->blocks.count; i++) {
        const ThreadBlock *block = &reader->blocks.items[i];
        if (map_add(ctx, &blocks, block, 2 * sizeof(int), block) != block)
            fail(ctx, "%s: rank %d has two blocks with the id %d", graph->file, block->rank, block->id);
        if (block->step_count)
            steps[block->first_step].predecessors[PREDECESSOR_PREVIOUS] = reader->last_copies[block->rank];
    }
    for (int i = 0; i < reader->dependencies.count; i++) {
        StepDependency dependency = reader->dependencies.items[i];
        int key[2] = {steps[dependency.step_index].rank, dependency.block_id};
        const ThreadBlock *block = map_get(&blocks, key, sizeof key);
        if (!block || dependency.index_in_block < 0 || dependency.index_in_block >= block->step_count)
            fail_at(ctx, (Position){graph->file, graph->locations.items[dependency.step_index].line, 0},
                    "rank %d has no step %d in a block %d to wait for", key[0], dependency.index_in_block,
                    dependency.block_id);
        steps[dependency.step_index].predecessors[PREDECESSOR_DEPENDENCY] =
            block->first_step + dependency.index_in_block;
    }
}

StepGraph *read_msccl(Context *ctx, Source source) {
    MscclReader reader = {.ctx = ctx, .parser = XML_ParserCreate(nullptr), .graph = NEW(ctx, StepGraph)};
    if (!reader.parser)
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    defer(ctx, release_parser, reader.parser);
    reader.graph->file = source.name;
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, open_element, close_element);
    if (XML_Parse(reader.parser, source.data, (int)source.size, XML_TRUE) != XML_STATUS_OK) {
        if (XML_GetErrorCode(reader.parser) == XML_ERROR_ABORTED)
            fail_as(ctx, get_context_failure(ctx), format_string(ctx, "%s", get_context_error(ctx)));
        fail_at(ctx, get_position(&reader), "not XML: %s", XML_ErrorString(XML_GetErrorCode(reader.parser)));
    }
    resolve_dependencies(ctx, &reader);
    match_messages(ctx, reader.graph);
    PUSH(ctx, &reader.graph->phase_ends, reader.graph->steps.count);
    return reader.graph;
}
