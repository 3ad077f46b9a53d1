// Builds the steps of a StepGraph, and pairs the sends and receives of an MSCCL file.
#include "formats/network/step_graph.h"

#include "base/map.h"

GraphStep create_step(int rank, int flags, ChunkAddress source, ChunkAddress destination, int chunk_count) {
    return (GraphStep){.predecessors = {NO_STEP, NO_STEP, NO_STEP},
                       .source = source,
                       .destination = destination,
                       .chunk_count = chunk_count,
                       .rank = (int16_t)rank,
                       .send_peer = NO_PEER,
                       .receive_peer = NO_PEER,
                       .flags = (uint8_t)flags};
}

int add_graph_step(Context *ctx, StepGraph *graph, GraphStep step) {
    PUSH(ctx, &graph->steps, step);
    return graph->steps.count - 1;
}

int add_message_steps(Context *ctx, StepGraph *graph, GraphStep send, int receive_flags) {
    // A reducing receive reads the chunks that it then overwrites.
    GraphStep receive = create_step(send.send_peer, STEP_RECV | STEP_WRITE | receive_flags, send.source,
                                    send.destination, send.chunk_count);
    receive.channel = send.channel;
    receive.layout = send.layout;
    receive.receive_peer = send.rank;
    receive.predecessors[PREDECESSOR_SENDER] = add_graph_step(ctx, graph, send);
    return add_graph_step(ctx, graph, receive);
}

const char *describe_step(Context *ctx, const StepGraph *graph, int step) {
    int rank = graph->steps.items[step].rank;
    if (!graph->locations.count)
        return format_string(ctx, "step %d on rank %d", step, rank);
    StepLocation location = graph->locations.items[step];
    if (location.thread_block < 0)
        return format_string(ctx, "<copy> on rank %d (line %d)", rank, location.line);
    return format_string(ctx, "step %d of block %d on rank %d (line %d)", location.index,
                         location.thread_block, rank, location.line);
}

// Messages on a connection arrive in the order in which they were sent.
typedef struct {
    int key[3]; // sending rank, receiving rank, channel
    IntList sends;
    int receive_count;
    const StepLocation *endpoints[2]; // a step of the thread block that sends, and of the one that receives
} Connection;

static Connection *get_connection(Context *ctx, const StepGraph *graph, Map *connections, int index,
                                  bool is_receive) {
    const GraphStep *step = &graph->steps.items[index];
    Connection empty = {.key = {is_receive ? step->receive_peer : step->rank,
                                is_receive ? step->rank : step->send_peer, step->channel}};
    Connection *connection = map_get(connections, empty.key, sizeof empty.key);
    if (!connection) {
        connection = copy_array(ctx, &empty, 1, sizeof empty);
        map_put(ctx, connections, connection->key, sizeof empty.key, connection);
    }
    const StepLocation *location = &graph->locations.items[index], *other = connection->endpoints[is_receive];
    if (other && other->thread_block != location->thread_block)
        fail(ctx,
             "%s: blocks %d and %d of rank %d share a peer and a channel, so their messages have no order",
             graph->file, other->thread_block, location->thread_block, step->rank);
    connection->endpoints[is_receive] = location;
    return connection;
}

void match_messages(Context *ctx, StepGraph *graph) {
    Map connections = {};
    GraphStep *steps = graph->steps.items;
    bool *is_received = NEW_ARRAY(ctx, bool, graph->steps.count);
    for (int step = 0; step < graph->steps.count; step++)
        if (steps[step].flags & STEP_SEND) {
            Connection *connection = get_connection(ctx, graph, &connections, step, false);
            PUSH(ctx, &connection->sends, step);
        }
    for (int step = 0; step < graph->steps.count; step++) {
        if (!(steps[step].flags & STEP_RECV))
            continue;
        Connection *connection = get_connection(ctx, graph, &connections, step, true);
        if (connection->receive_count == connection->sends.count)
            fail(ctx, "%s: deadlock: %s waits for a message that rank %d never sends", graph->file,
                 describe_step(ctx, graph, step), steps[step].receive_peer);
        int sender = (int)connection->sends.items[connection->receive_count++];
        steps[step].predecessors[PREDECESSOR_SENDER] = sender;
        is_received[sender] = true;
        if (steps[sender].chunk_count != steps[step].chunk_count)
            fail(ctx, "%s: %s sends %d chunks, but %s receives %d", graph->file,
                 describe_step(ctx, graph, sender), steps[sender].chunk_count,
                 describe_step(ctx, graph, step), steps[step].chunk_count);
    }
    for (int step = 0; step < graph->steps.count; step++)
        if ((steps[step].flags & STEP_SEND) && !is_received[step])
            fail(ctx, "%s: %s sends a message that rank %d never receives", graph->file,
                 describe_step(ctx, graph, step), steps[step].send_peer);
}
