// The steps of a rank that have the same channel and peers form a thread block. Each rank has one more, the
// control block, which makes its copies and acts as the barrier between phases.
#include "base/map.h"
#include "network/step_graph/steps.h"

typedef struct {
    int rank, channel, send_peer, receive_peer;
} ThreadBlockKey;

typedef struct {
    ThreadBlockKey key;
    int id, step_count;
    int phase; // of its last step, or -1
    Buffer xml;
} ThreadBlock;

typedef struct {
    const ThreadBlock *block; // nullptr for no step
    int index;
} StepReference;

typedef LIST(ThreadBlock *) ThreadBlockList;

typedef struct {
    Context *ctx;
    const StepGraph *graph;
    Map blocks;                // by ThreadBlockKey
    ThreadBlockList *by_rank;  // the control block is first
    StepReference *references; // by step of the graph
} MscclWriter;

static ThreadBlock *get_thread_block(MscclWriter *writer, ThreadBlockKey key) {
    ThreadBlock *block = map_get(&writer->blocks, &key, sizeof key);
    if (block)
        return block;
    block = NEW(writer->ctx, ThreadBlock);
    *block = (ThreadBlock){key, writer->by_rank[key.rank].count, .phase = -1, .xml = buffer_new(writer->ctx)};
    PUSH(writer->ctx, &writer->by_rank[key.rank], block);
    map_put(writer->ctx, &writer->blocks, &block->key, sizeof key, block);
    return block;
}

static StepReference get_last_step(const ThreadBlock *block) {
    return (StepReference){block->step_count ? block : nullptr, block->step_count - 1};
}

static void write_step(ThreadBlock *block, const GraphStep *step, StepReference dependency) {
    static const char buffer_names[CHUNK_BUFFER_COUNT] = {'i', 'o', 's'};
    buffer_printf(&block->xml,
                  "      <step s=\"%d\" type=\"%s\" srcbuf=\"%c\" srcoff=\"%d\" dstbuf=\"%c\" dstoff=\"%d\" "
                  "cnt=\"%d\" depid=\"%d\" deps=\"%d\" hasdep=\"1\"/>\n",
                  block->step_count++, get_msccl_step_type(step->flags), buffer_names[step->source.buffer],
                  step->source.offset, buffer_names[step->destination.buffer], step->destination.offset,
                  step->chunk_count, dependency.block ? dependency.block->id : -1,
                  dependency.block ? dependency.index : -1);
}

// A block's first step in a phase waits for the control block. A step's previous one is in its own block.
static void add_step(MscclWriter *writer, int index, int phase) {
    const GraphStep *step = &writer->graph->steps.items[index];
    ThreadBlock *control = writer->by_rank[step->rank].items[0], *block = control;
    if (step->flags & (STEP_SEND | STEP_RECV))
        block = get_thread_block(
            writer, (ThreadBlockKey){step->rank, step->channel, step->send_peer, step->receive_peer});
    StepReference dependency = {};
    if (step->predecessors[PREDECESSOR_DEPENDENCY] != NO_STEP)
        dependency = writer->references[step->predecessors[PREDECESSOR_DEPENDENCY]];
    else if (block != control && block->phase < phase)
        dependency = get_last_step(control);
    block->phase = phase;
    write_step(block, step, dependency);
    writer->references[index] = get_last_step(block);
}

static void add_barrier(const ThreadBlockList *blocks, int phase) {
    GraphStep nop = {.source = {BUFFER_INPUT, -1}, .destination = {BUFFER_OUTPUT, -1}};
    for (int i = 1; i < blocks->count; i++)
        if (blocks->items[i]->phase == phase)
            write_step(blocks->items[0], &nop, get_last_step(blocks->items[i]));
}

// Emits the steps in order of depth, receives before sends. A receive's depth is that of its send plus 1.
static void add_phase(MscclWriter *writer, const int32_t *depths, int phase) {
    const StepGraph *graph = writer->graph;
    int bucket_count = 2 * graph->rank_count; // no path of a phase visits a rank twice
    IntList *buckets = NEW_ARRAY(writer->ctx, IntList, bucket_count);
    for (int64_t i = phase ? graph->phase_ends.items[phase - 1] : 0; i < graph->phase_ends.items[phase]; i++)
        PUSH(writer->ctx, &buckets[2 * depths[i] + !!(graph->steps.items[i].flags & STEP_SEND)], i);
    for (const IntList *bucket = buckets; bucket < buckets + bucket_count; bucket++)
        for (int i = 0; i < bucket->count; i++)
            add_step(writer, (int)bucket->items[i], phase);
    for (int rank = 0; rank < graph->rank_count; rank++)
        add_barrier(&writer->by_rank[rank], phase);
}

static void write_rank(Buffer *out, const MscclWriter *writer, int rank) {
    const StepGraph *graph = writer->graph;
    buffer_printf(out, "  <gpu id=\"%d\" i_chunks=\"%d\" o_chunks=\"%d\" s_chunks=\"%d\">\n", rank,
                  get_buffer_size(graph, BUFFER_INPUT),
                  graph->is_in_place ? 0 : get_buffer_size(graph, BUFFER_OUTPUT), graph->scratch_chunk_count);
    for (int i = 0; i < writer->by_rank[rank].count; i++) {
        const ThreadBlock *block = writer->by_rank[rank].items[i];
        buffer_printf(out, "    <tb id=\"%d\" send=\"%d\" recv=\"%d\" chan=\"%d\">\n%s    </tb>\n", i,
                      block->key.send_peer, block->key.receive_peer, block->key.channel, block->xml.data);
    }
    buffer_puts(out, "  </gpu>\n");
}

void write_msccl(Buffer *out, const StepGraph *graph) {
    Context *ctx = out->ctx;
    MscclWriter writer = {.ctx = ctx,
                          .graph = graph,
                          .by_rank = NEW_ARRAY(ctx, ThreadBlockList, graph->rank_count),
                          .references = NEW_ARRAY(ctx, StepReference, graph->steps.count)};
    for (int rank = 0; rank < graph->rank_count; rank++)
        get_thread_block(&writer, (ThreadBlockKey){rank, 0, NO_PEER, NO_PEER});
    const int32_t *depths = compute_step_depths(ctx, graph, sort_steps(ctx, graph, false));
    for (int phase = 0; phase < graph->phase_ends.count; phase++)
        add_phase(&writer, depths, phase);
    buffer_printf(out,
                  "<algo name=\"%s, exported\" proto=\"%s\" nchannels=\"%d\" nchunksperloop=\"%d\" "
                  "ngpus=\"%d\" coll=\"%s\" inplace=\"%d\">\n",
                  graph->name, graph->is_pipelined ? "Simple" : "LL", graph->channel_count,
                  graph->chunk_count, graph->rank_count, get_msccl_collective_name(graph->kind),
                  graph->is_in_place);
    for (int rank = 0; rank < graph->rank_count; rank++)
        write_rank(out, &writer, rank);
    buffer_puts(out, "</algo>\n");
}
