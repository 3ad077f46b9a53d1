// Every message of a stage is split into the same number of packets. Where the flow model splits bytes among
// several routes, packets use those routes round-robin.
#include "network/packet/source.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "machine/topology/graph_router.h"
#include "network/phases.h"

// Packet size scales with message size, which bounds the packet count of a stage.
constexpr int MIN_PACKET_BYTES = 4096;
constexpr int PACKET_BUDGET = 1 << 17;
constexpr int MIN_PACKETS_PER_MESSAGE = 4;
constexpr int MAX_PACKETS_PER_MESSAGE = 1024;

typedef struct {
    Context *ctx;
    const Fabric *fabric;
    IntList links;       // of the current route
    Map queues;          // by VirtualChannelKey
    Map service_times;   // by link
    Map branch_counters; // a detour's first link out of a chip -> packets sent from that chip
} RouteBuilder;

// Returns the next link of `detour` from `chip`, round-robin, to match the flow model's even split.
static int select_detour_link(RouteBuilder *builder, const RouteLoads *detour, int chip) {
    const RouteLoad *first = detour->items, *end = first + detour->count;
    while (first->link / LINKS_PER_CHIP != chip)
        first++;
    int branch_count = 1;
    while (first + branch_count < end && first[branch_count].link / LINKS_PER_CHIP == chip)
        branch_count++;
    int *sent_count = map_get(&builder->branch_counters, &first, sizeof first);
    if (!sent_count) {
        sent_count = NEW(builder->ctx, int);
        map_put(builder->ctx, &builder->branch_counters, copy_array(builder->ctx, &first, 1, sizeof first),
                sizeof first, sent_count);
    }
    int branch = *sent_count % branch_count;
    (*sent_count)++;
    return first[branch].link;
}

static void add_hop(RouteBuilder *builder, int link) {
    const RouteLoads *detour = find_link_detour(builder->fabric, link);
    if (!detour) {
        PUSH(builder->ctx, &builder->links, link);
        return;
    }
    for (int chip = link / LINKS_PER_CHIP; chip != get_link_target(builder->fabric, link);) {
        int chosen = select_detour_link(builder, detour, chip);
        PUSH(builder->ctx, &builder->links, chosen);
        chip = get_link_target(builder->fabric, chosen);
    }
}

// Sets the builder's `links` to one shortest path. Consecutive values of `path_index` select paths
// round-robin.
static void find_links(RouteBuilder *builder, int from_device, int to_device, bool use_twist,
                       int path_index) {
    const Fabric *fabric = builder->fabric;
    int chip = get_device_chip(fabric, from_device), to = get_device_chip(fabric, to_device);
    builder->links.count = 0;
    if (chip == to) {
        add_hop(builder, get_chip_link(chip, LINK_FROM_CORE_0 + from_device % 2));
    } else if (get_device_slice(fabric, from_device) != get_device_slice(fabric, to_device)) {
        add_hop(builder, get_chip_link(chip, LINK_DCN_OUT));
        add_hop(builder, get_chip_link(to, LINK_DCN_IN));
    } else if (fabric->graph_topology) {
        append_graph_path(builder->ctx, fabric, chip, to, path_index, &builder->links);
    } else {
        TorusPath paths[MAX_TORUS_PATHS];
        int count = find_shortest_paths(fabric, chip % fabric->chips_per_slice, to % fabric->chips_per_slice,
                                        use_twist, paths);
        TorusPath path = paths[path_index % count];
        for (int port = pop_next_hop(&path); port >= 0; port = pop_next_hop(&path)) {
            add_hop(builder, get_chip_link(chip, port));
            chip = get_link_target(fabric, get_chip_link(chip, port));
        }
    }
}

static VirtualChannel *get_queue(RouteBuilder *builder, VirtualChannelKey key) {
    VirtualChannel *queue = map_get(&builder->queues, &key, sizeof key);
    if (queue)
        return queue;
    queue = NEW(builder->ctx, VirtualChannel);
    queue->key = key;
    map_put(builder->ctx, &builder->queues, &queue->key, sizeof key, queue);
    // A transfer's virtual channels on one link share one service time.
    queue->service_s = map_add(builder->ctx, &builder->service_times, &queue->key.link, sizeof key.link,
                               NEW(builder->ctx, double));
    return queue;
}

static VirtualChannel **collect_route_queues(RouteBuilder *builder) {
    const int64_t *links = builder->links.items;
    int hops = builder->links.count;
    VirtualChannel **route = NEW_ARRAY(builder->ctx, VirtualChannel *, hops + 1);
    for (int hop = 0; hop < hops; hop++) {
        VirtualChannelKey key = {.hop_count = hop,
                                 .previous_link = hop > 0 ? (int32_t)links[hop - 1] : -1,
                                 .link = (int32_t)links[hop],
                                 .next_link = hop + 1 < hops ? (int32_t)links[hop + 1] : -1};
        route[hop] = get_queue(builder, key);
    }
    return route;
}

// `bytes` is the size of the whole buffer.
static int count_packets_per_message(const StepGraph *graph, int message_count, int group_count,
                                     double bytes) {
    double max_bytes = 0;
    for (int step = 0; step < graph->steps.count; step++)
        if (graph->steps.items[step].flags & STEP_SEND)
            max_bytes = fmax(max_bytes, get_step_fraction(graph, step) * bytes);
    double budget = floor((double)PACKET_BUDGET / group_count / (message_count + 1));
    double count = fmin(fmax(budget, MIN_PACKETS_PER_MESSAGE), MAX_PACKETS_PER_MESSAGE);
    return (int)fmin(count, ceil(max_bytes / MIN_PACKET_BYTES));
}

static void route_packets(PacketSource *source, const Fabric *fabric, TransferRequest request, double bytes) {
    const StepGraph *graph = source->graph;
    const int32_t *devices = request.routes->groups[request.group].devices;
    RouteBuilder builder = {.ctx = source->ctx, .fabric = fabric};
    int message_count = 0;
    for (int step = 0; step < graph->steps.count; step++)
        message_count += (graph->steps.items[step].flags & STEP_SEND) != 0;
    int count = count_packets_per_message(graph, message_count, request.routes->group_count, bytes);
    source->message_count = message_count;
    source->packets_per_message = count;
    Packet *next = NEW_ARRAY(source->ctx, Packet, (int64_t)count * message_count);
    for (int sequence_number = 0; sequence_number < count; sequence_number++)
        for (int index = 0, message_id = request.group * message_count; index < graph->steps.count; index++) {
            const GraphStep *step = &graph->steps.items[index];
            if (!(step->flags & STEP_SEND))
                continue;
            // Messages start on different paths, so that their first packets do not all take the same one.
            int first_path =
                (int)(draw_random_bits(&(uint64_t){(uint64_t)message_id}) % MAX_PACKETS_PER_MESSAGE);
            message_id++;
            Packet *packet = next++;
            int from = devices[step->rank], to = devices[step->send_peer];
            if (from == to)
                continue;
            bool use_twist = is_twisted(fabric) && !(step->flags & STEP_AVOID_TWIST);
            find_links(&builder, from, to, use_twist, first_path + sequence_number);
            if (!sequence_number)
                source->messages[index] = packet;
            *packet = (Packet){.route = collect_route_queues(&builder),
                               .step = index,
                               .sequence_number = sequence_number,
                               .bytes = get_step_fraction(graph, index) * bytes / count};
            source->undelivered_count++;
        }
}

static void release_packet(PacketSource *source, Packet *packet) {
    packet->next = nullptr;
    *source->tail = packet;
    source->tail = &packet->next;
}

Packet *pop_released_packet(PacketSource *source) {
    Packet *packet = source->released;
    if (!packet)
        return nullptr;
    source->released = packet->next;
    if (!source->released)
        source->tail = &source->released;
    return packet;
}

// Starts the successors of `step` that have no other pending predecessor. One without packets completes at
// once.
static void complete_step(PacketSource *source, int step, int execution) {
    uint8_t *pending_counts = source->pending_counts + (int64_t)execution * source->graph->steps.count;
    int ready_count = 0;
    source->ready_steps[ready_count++] = step;
    while (ready_count) {
        int completed = source->ready_steps[--ready_count];
        for (int i = source->index.starts[completed]; i < source->index.starts[completed + 1]; i++) {
            int successor = source->index.successors[i];
            if (--pending_counts[successor])
                continue;
            if (source->messages[successor])
                release_packet(source, source->messages[successor] + execution * source->message_count);
            else
                source->ready_steps[ready_count++] = successor;
        }
    }
}

// Releasing one packet of a message at a time makes concurrent messages share their links round-robin.
void on_packet_injected(PacketSource *source, Packet *packet) {
    if (!source->is_streamed && packet->sequence_number + 1 < source->packets_per_message)
        release_packet(source, packet + source->message_count);
}

void on_packet_delivered(PacketSource *source, const Packet *packet) {
    source->undelivered_count--;
    if (source->is_streamed)
        complete_step(source, packet->step, packet->sequence_number);
    else if (++source->arrival_counts[packet->step] == source->packets_per_message)
        complete_step(source, packet->step, 0);
}

PacketSource *create_packet_source(Context *ctx, const Fabric *fabric, TransferRequest request) {
    const GroupRoutes *group = &request.routes->groups[request.group];
    const StepGraph *graph = lower_stage(ctx, fabric, group, request.stage);
    int step_count = graph->steps.count;
    PacketSource *source = NEW(ctx, PacketSource);
    *source = (PacketSource){.ctx = ctx,
                             .graph = graph,
                             .index = build_successor_index(ctx, graph),
                             .is_streamed = !graph->file,
                             .latency_scale = 1,
                             .messages = NEW_ARRAY(ctx, Packet *, step_count),
                             .ready_steps = NEW_ARRAY(ctx, int32_t, step_count),
                             .tail = &source->released};
    double bytes = request.bytes;
    if (!source->is_streamed) {
        // Each pass of a custom graph is the whole graph, scaled down. Its stalls are simulated here, so they
        // are removed from the request's bytes.
        source->latency_scale = 1.0 / count_passes(graph->kind);
        bytes *= source->latency_scale / compute_stall_factor(&group->stages[request.stage]);
        source->arrival_counts = NEW_ARRAY(ctx, int16_t, step_count);
    }
    route_packets(source, fabric, request, bytes);
    int execution_count = source->is_streamed ? source->packets_per_message : 1;
    source->pending_counts = NEW_ARRAY(ctx, uint8_t, (int64_t)execution_count *step_count);
    for (int execution = 0; execution < execution_count; execution++) {
        memcpy(source->pending_counts + (int64_t)execution * step_count, source->index.predecessor_counts,
               (size_t)step_count);
        for (int step = 0; step < step_count; step++) {
            if (source->index.predecessor_counts[step])
                continue;
            if (source->messages[step])
                release_packet(source, source->messages[step] + execution * source->message_count);
            else
                complete_step(source, step, execution);
        }
    }
    return source;
}
