// The reference for the flow model: messages split into packets, which queue for links and wait for buffers.
#pragma once

#include "event/queue.h"
#include "network/routes.h"

constexpr int MAX_PACKET_MODEL_CHIPS = 256;

typedef struct PacketNetwork PacketNetwork;

// `link_bytes` may be nullptr; otherwise what crosses each link is added to it.
PacketNetwork *create_packet_network(EventQueue *queue, const Fabric *fabric, double *link_bytes);

// One stage of one group, for a buffer of `bytes`.
typedef struct {
    const Routes *routes;
    int group, stage;
    double bytes;
} TransferRequest;

// Injects the packets of `request`. Schedules `arrived` when the last is delivered.
void send_packets(PacketNetwork *network, TransferRequest request, Event *arrived);
