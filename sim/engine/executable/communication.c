// Assigns each collective its communicator, rendezvous key and cost.
#include <math.h>

#include "engine/executable/builder.h"
#include "engine/resource_request.h"

constexpr int NO_RENDEZVOUS_KEY = -1;

typedef struct {
    int32_t communicator, kind;
    int rendezvous_key;
} RendezvousKeyEntry;

static Communicator *get_communicator(ExecutableBuilder *builder, const Collective *collective) {
    const Routes *routes = get_collective_routes(builder->executable->network, collective);
    Communicator *communicator = map_get(&builder->communicators, &routes, sizeof routes);
    if (communicator)
        return communicator;
    communicator = NEW(builder->ctx, Communicator);
    *communicator = (Communicator){builder->executable->communicators.count, collective->groups, routes,
                                   .is_pairwise = collective->kind == COLLECTIVE_PERMUTE};
    map_put(builder->ctx, &builder->communicators, &communicator->routes, sizeof routes, communicator);
    PUSH(builder->ctx, &builder->executable->communicators, communicator);
    return communicator;
}

// Uses the healthy network: a faulty link would lower the collective's HBM rate, and so speed up the ops that
// overlap it.
static double compute_min_transfer_time(Network *network, const Collective *collective) {
    const CollectiveCost *healthy = estimate_collective_cost(get_healthy_network(network), collective);
    double min_s = INFINITY;
    for (int i = 0; i < healthy->variant_count; i++)
        min_s = fmin(min_s, compute_group_transfer_time(&healthy->variants[i]));
    return min_s;
}

CommunicationOp *create_communication_op(ExecutableBuilder *builder, Collective collective,
                                         int *rendezvous_key) {
    Executable *executable = builder->executable;
    const Communicator *communicator = get_communicator(builder, &collective);
    if (*rendezvous_key < 0) {
        *rendezvous_key = executable->rendezvous_keys.count;
        PUSH(builder->ctx, &executable->rendezvous_keys, communicator);
    }
    CommunicationOp *communication = NEW(builder->ctx, CommunicationOp);
    *communication =
        (CommunicationOp){.collective = collective,
                          .cost = estimate_collective_cost(executable->network, &collective),
                          .communicator = communicator,
                          .rendezvous_key = *rendezvous_key,
                          .has_role = {true, true},
                          .transfer_s = compute_min_transfer_time(executable->network, &collective)};
    return communication;
}

// Collectives of one kind over the same groups are matched in each device's program order.
const CommunicationOp *create_collective_op(ExecutableBuilder *builder, Collective collective) {
    RendezvousKeyEntry key = {get_communicator(builder, &collective)->index, collective.kind,
                              NO_RENDEZVOUS_KEY};
    RendezvousKeyEntry *entry =
        map_get(&builder->rendezvous_keys, &key, offsetof(RendezvousKeyEntry, rendezvous_key));
    if (!entry) {
        entry = copy_array(builder->ctx, &key, 1, sizeof key);
        map_put(builder->ctx, &builder->rendezvous_keys, entry, offsetof(RendezvousKeyEntry, rendezvous_key),
                entry);
    }
    return create_communication_op(builder, collective, &entry->rendezvous_key);
}
