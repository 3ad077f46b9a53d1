// Splits the messages of a StepGraph into packets, routes them, and releases them as their steps become
// ready.
#pragma once

#include "network/packet/queues.h"
#include "network/step_graph/steps.h"

// Identifies a virtual channel by its position on a route, which limits head-of-line blocking to packets on
// the same links. A packet only waits for a channel with a higher `hop_count`, so the network is
// deadlock-free.
typedef struct {
    int32_t hop_count, previous_link, link, next_link; // -1 before the first link and after the last
} VirtualChannelKey;

typedef struct Packet Packet;

typedef struct {
    VirtualChannelKey key;
    double *service_s; // link time that its transfer has received; see try_to_send()
    Packet *head, *tail;
    int used_slot_count; // including those reserved for packets in flight
} VirtualChannel;

struct Packet {
    Packet *next;           // in its queue, or in the list of released packets
    VirtualChannel **route; // the remaining hops, terminated by nullptr
    int32_t step, sequence_number;
    int64_t age; // injection order; lower is older
    double bytes;
    struct InFlightTransfer *transfer;
    Event arrival; // at the far end of a link
};

// A built-in algorithm streams: the graph is executed once for each sequence number, so packet k of a message
// waits only for packet k of the message that it forwards. In a custom graph, a step waits for whole
// messages.
typedef struct {
    Context *ctx;
    const StepGraph *graph;
    SuccessorIndex index;
    int message_count, packets_per_message;
    bool is_streamed;
    double latency_scale;     // the factor on the latency of each link
    Packet **messages;        // by step: its first packet, or nullptr. The others are `message_count` apart.
    uint8_t *pending_counts;  // by execution and step: predecessors that have not completed
    int16_t *arrival_counts;  // by step, if it is not streamed
    int32_t *ready_steps;     // a stack, with capacity for all steps
    Packet *released, **tail; // the packets that may enter the network, linked by `next`
    int64_t undelivered_count;
} PacketSource;

// Creates the packets of `request`, and releases those without predecessors in order of sequence number.
PacketSource *create_packet_source(Context *ctx, const Fabric *fabric, TransferRequest request);

// Each may release further packets.
void on_packet_injected(PacketSource *source, Packet *packet);
void on_packet_delivered(PacketSource *source, const Packet *packet);

// Removes and returns the first released packet, or nullptr.
Packet *pop_released_packet(PacketSource *source);
