// Records buffer updates as runs of slots, and transfers with their routes.
#include "network/trace/trace_builder.h"

// Returns true if `later` is the element at `distance` in a run of slots that starts with `first`.
static bool is_run_continuation(PartialSum first, PartialSum later, int distance) {
    if (!first.term_count || !later.term_count)
        return first.term_count == later.term_count;
    return later.chunk == first.chunk + distance && later.term_count == first.term_count &&
           later.sum == first.sum;
}

void record_updates(TraceBuilder *builder, const PartialSum *buffers, BufferUpdates *updates) {
    int chunk_count = builder->trace->chunk_count;
    for (int device = 0; device < builder->device_count; device++) {
        const PartialSum *current = buffers + (int64_t)device * chunk_count;
        PartialSum *recorded = builder->recorded + (int64_t)device * chunk_count;
        BufferUpdate *run = nullptr; // the device's latest
        for (int slot = 0; slot < chunk_count; slot++) {
            if (is_run_continuation(recorded[slot], current[slot], 0))
                continue;
            recorded[slot] = current[slot];
            if (run && run->slot + run->count == slot &&
                is_run_continuation(run->first, current[slot], run->count)) {
                run->count++;
                continue;
            }
            PUSH(builder->ctx, updates, (BufferUpdate){device, slot, 1, current[slot]});
            run = &updates->items[updates->count - 1];
        }
    }
    builder->event_count += updates->count;
}

void get_link_nodes(const Fabric *fabric, int link, int *from, int *to) {
    int chip = get_link_source(fabric, link), dcn = count_fabric_chips(fabric);
    if (get_link_kind(fabric, link) == LINK_DCN_IN) {
        *from = dcn;
        *to = chip;
        return;
    }
    *from = chip;
    *to = get_link_kind(fabric, link) == LINK_DCN_OUT ? dcn : get_link_target(fabric, link);
}

static void add_hop(Context *ctx, TracedRoute *route, RouteHop hop) {
    for (int i = 0; i < route->hops.count; i++)
        if (route->hops.items[i].link == hop.link && route->hops.items[i].hop == hop.hop) {
            route->hops.items[i].fraction += hop.fraction;
            return;
        }
    PUSH(ctx, &route->hops, hop);
}

// The router lists the links of each path in the order that they are crossed, detours included.
static TracedRoute trace_route(const TraceBuilder *builder, int from, int to) {
    const Fabric *fabric = builder->fabric;
    TracedRoute route = {.from = from, .to = to};
    if (get_device_chip(fabric, from) == get_device_chip(fabric, to))
        return route;
    Router router = {.ctx = builder->ctx, .fabric = fabric};
    route_line(&router, PATTERN_SEND, (const int32_t[]){from, to}, 2);
    int hops_to[MAX_TRACED_DEVICES + MAX_TRACED_SWITCHES + 1] = {0};
    for (int i = 0; i < router.loads.count; i++) {
        RouteLoad use = router.loads.items[i];
        int source, target;
        get_link_nodes(fabric, use.link, &source, &target);
        add_hop(builder->ctx, &route, (RouteHop){use.link, hops_to[source], use.bytes});
        if (target != get_device_chip(fabric, from))
            hops_to[target] = hops_to[source] + 1;
    }
    return route;
}

void record_transfer(TraceBuilder *builder, TracedRound *round, int from, int to, PartialSum first,
                     double fraction) {
    CollectiveTrace *trace = builder->trace;
    int32_t *route_id = &builder->route_ids[from * builder->device_count + to];
    if (from == to)
        return;
    if (!*route_id) {
        TracedRoute route = trace_route(builder, from, to);
        PUSH(builder->ctx, &trace->routes, route);
        *route_id = trace->routes.count;
        builder->event_count += route.hops.count;
    }
    PUSH(builder->ctx, &round->transfers, (TracedTransfer){*route_id - 1, first, fraction * builder->bytes});
    builder->event_count++;
}
