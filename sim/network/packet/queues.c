// A store-and-forward network with virtual channels and start-time fair queuing. Each link sends one packet
// at a time (try_to_send). On arrival, a packet joins its next channel or releases its successors
// (on_packet_arrival).
#include "network/packet/queues.h"

#include <math.h>

#include "network/packet/source.h"

constexpr int QUEUE_SLOT_COUNT = 32; // in addition to the upstream link's bandwidth-delay product

typedef struct {
    PacketNetwork *network;
    Event arbitration;              // calls try_to_send(); pending while the link is busy
    LIST(VirtualChannel *) waiting; // its queues that hold packets
    double virtual_time_s;          // the start tag of the last packet sent
} LinkState;

// A transfer in flight. Its packets are allocated from `memory`, which is freed when it completes.
typedef struct InFlightTransfer {
    PacketNetwork *network;
    Context *memory;
    TransferRequest request;
    PacketSource *source;
    Event *arrived;
    struct InFlightTransfer *next_free;
} InFlightTransfer;

struct PacketNetwork {
    EventQueue *queue;
    const Fabric *fabric;
    LinkState *links;
    double *link_bytes;
    int64_t sent_packet_count;
    InFlightTransfer *free_transfers;
};

static double get_link_latency(const Fabric *fabric, int link) {
    if (get_link_edge(fabric, link))
        return get_link_edge(fabric, link)->latency_s;
    Port port = get_link_port(fabric, link);
    if (port == PORT_DCN) // a route has two such links, out and in
        return fabric->chip->dcn_latency / 2;
    return port == PORT_ON_CHIP ? 0 : fabric->chip->ici_hop_latency;
}

// Back-pressure: a packet may cross a link only when there is a slot for it on the other side.
static bool can_cross_link(const Fabric *fabric, const Packet *packet, int link) {
    const VirtualChannel *next = packet->route[1];
    if (!next)
        return true;
    double in_flight = get_link_latency(fabric, link) * get_link_rate(fabric, link) / packet->bytes;
    return next->used_slot_count < QUEUE_SLOT_COUNT + in_flight;
}

static void request_arbitration(LinkState *link) {
    if (!is_pending(&link->arbitration))
        schedule_event(link->network->queue, &link->arbitration, 0);
}

// Returns the start tag of `queue`. An idle transfer accumulates no credit.
static double get_service_time(const LinkState *link, const VirtualChannel *queue) {
    return fmax(*queue->service_s, link->virtual_time_s);
}

static bool has_priority(const LinkState *link, const VirtualChannel *a, const VirtualChannel *b) {
    double service = get_service_time(link, a) - get_service_time(link, b);
    return service != 0 ? service < 0 : a->head->age < b->head->age;
}

static void on_packet_arrival(void *user_data);
static void enqueue_released(InFlightTransfer *transfer);

// Returns the index in `waiting` of the unblocked channel with the lowest start tag, then the oldest packet;
// or -1.
static int choose_queue(const LinkState *link, int link_index) {
    int chosen = -1;
    for (int i = 0; i < link->waiting.count; i++) {
        const VirtualChannel *queue = link->waiting.items[i];
        bool is_ahead = chosen < 0 || has_priority(link, queue, link->waiting.items[chosen]);
        if (is_ahead && can_cross_link(link->network->fabric, queue->head, link_index))
            chosen = i;
    }
    return chosen;
}

// Releases the slot of `packet` in `queue` and reserves one in its next channel. The first channel of a route
// is the sender's memory, which is unbounded.
static void move_slot(PacketNetwork *network, VirtualChannel *queue, Packet *packet) {
    if (queue->key.hop_count) {
        if (queue->used_slot_count >= QUEUE_SLOT_COUNT)
            request_arbitration(&network->links[queue->key.previous_link]);
        queue->used_slot_count--;
    }
    packet->route++;
    if (*packet->route)
        (*packet->route)->used_slot_count++;
}

static void try_to_send(void *user_data) {
    LinkState *link = user_data;
    PacketNetwork *network = link->network;
    int link_index = (int)(link - network->links);
    int chosen = choose_queue(link, link_index);
    if (chosen < 0)
        return;
    VirtualChannel *queue = link->waiting.items[chosen];
    Packet *packet = queue->head;
    queue->head = packet->next;
    if (!queue->head)
        link->waiting.items[chosen] = link->waiting.items[--link->waiting.count];
    move_slot(network, queue, packet);

    double sending_s = packet->bytes / get_link_rate(network->fabric, link_index);
    double latency_s =
        get_link_latency(network->fabric, link_index) * packet->transfer->source->latency_scale;
    link->virtual_time_s = get_service_time(link, queue);
    *queue->service_s = link->virtual_time_s + sending_s;
    packet->arrival = (Event){.callback = on_packet_arrival, .user_data = packet};
    schedule_event(network->queue, &packet->arrival, to_time(sending_s + latency_s));
    schedule_event(network->queue, &link->arbitration, to_time(sending_s));
    if (network->link_bytes)
        network->link_bytes[link_index] += packet->bytes;
    if (!queue->key.hop_count) {
        on_packet_injected(packet->transfer->source, packet);
        enqueue_released(packet->transfer);
    }
}

static void enqueue_packet(InFlightTransfer *transfer, Packet *packet) {
    PacketNetwork *network = transfer->network;
    VirtualChannel *queue = *packet->route;
    LinkState *link = &network->links[queue->key.link];
    if (!queue->key.hop_count)
        packet->age = network->sent_packet_count++;
    packet->transfer = transfer;
    packet->next = nullptr;
    if (queue->head) {
        queue->tail->next = packet;
    } else {
        queue->head = packet;
        PUSH(network->queue->ctx, &link->waiting, queue);
    }
    queue->tail = packet;
    request_arbitration(link);
}

static void enqueue_released(InFlightTransfer *transfer) {
    for (Packet *packet; (packet = pop_released_packet(transfer->source));)
        enqueue_packet(transfer, packet);
}

static void free_packets(void *user_data) {
    InFlightTransfer *transfer = user_data;
    context_free(transfer->memory);
    transfer->memory = nullptr;
}

static void end_transfer(InFlightTransfer *transfer) {
    schedule_event(transfer->network->queue, transfer->arrived, 0);
    free_packets(transfer);
    transfer->next_free = transfer->network->free_transfers;
    transfer->network->free_transfers = transfer;
}

static void on_packet_arrival(void *user_data) {
    Packet *packet = user_data;
    InFlightTransfer *transfer = packet->transfer;
    if (*packet->route) {
        enqueue_packet(transfer, packet);
        return;
    }
    on_packet_delivered(transfer->source, packet);
    enqueue_released(transfer);
    if (!transfer->source->undelivered_count)
        end_transfer(transfer);
}

static InFlightTransfer *allocate_transfer(PacketNetwork *network) {
    InFlightTransfer *transfer = network->free_transfers;
    if (transfer) {
        network->free_transfers = transfer->next_free;
        return transfer;
    }
    transfer = NEW(network->queue->ctx, InFlightTransfer);
    defer(network->queue->ctx, free_packets, transfer);
    return transfer;
}

static void create_packets(Context *memory, void *argument) {
    InFlightTransfer *transfer = argument;
    transfer->source = create_packet_source(memory, transfer->network->fabric, transfer->request);
}

void send_packets(PacketNetwork *network, TransferRequest request, Event *arrived) {
    InFlightTransfer *transfer = allocate_transfer(network);
    *transfer = (InFlightTransfer){
        .network = network, .memory = context_new(), .request = request, .arrived = arrived};
    if (!transfer->memory || !context_try(transfer->memory, create_packets, transfer))
        fail_as(network->queue->ctx, FAILURE_MEMORY, "out of memory for packets");
    enqueue_released(transfer);
    if (!transfer->source->undelivered_count)
        end_transfer(transfer);
}

PacketNetwork *create_packet_network(EventQueue *queue, const Fabric *fabric, double *link_bytes) {
    PacketNetwork *network = NEW(queue->ctx, PacketNetwork);
    *network = (PacketNetwork){.queue = queue,
                               .fabric = fabric,
                               .links = NEW_ARRAY(queue->ctx, LinkState, count_links(fabric)),
                               .link_bytes = link_bytes};
    for (LinkState *link = network->links; link < network->links + count_links(fabric); link++)
        *link = (LinkState){.network = network, .arbitration = {.callback = try_to_send, .user_data = link}};
    return network;
}
