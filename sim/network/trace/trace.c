// Traces a collective, and distributes its simulated time among its rounds.
#include "network/trace/trace.h"

#include <math.h>

#include "base/units.h"
#include "network/phases.h"
#include "network/trace/trace_builder.h"

const char *check_traceable(Context *ctx, const Network *network) {
    const Fabric *fabric = get_network_fabric(network);
    const GraphTopology *graph_topology = fabric->graph_topology;
    if (count_fabric_devices(fabric) > MAX_TRACED_DEVICES)
        return format_string(ctx,
                             "the machine has %s devices, and at most %d can be drawn; "
                             "try --on v5p:4x4x4, v6e-16 or v5p:ring:4",
                             format_count(ctx, count_fabric_devices(fabric)), MAX_TRACED_DEVICES);
    if (graph_topology &&
        (graph_topology->node_names.count - graph_topology->chip_count > MAX_TRACED_SWITCHES ||
         graph_topology->edges.count > MAX_TRACED_EDGES))
        return format_string(ctx,
                             "at most %d switches and %d links can be drawn; "
                             "give --graph a part of this network",
                             MAX_TRACED_SWITCHES, MAX_TRACED_EDGES);
    return nullptr;
}

// Returns the busy time of the most loaded link in `round`.
static double compute_link_time(const TraceBuilder *builder, const TracedRound *round) {
    const Fabric *fabric = builder->fabric;
    double *bytes = NEW_ARRAY(builder->ctx, double, count_links(fabric)), longest_s = 0;
    for (const TracedTransfer *transfer = round->transfers.items;
         transfer < round->transfers.items + round->transfers.count; transfer++) {
        const TracedRoute *route = &builder->trace->routes.items[transfer->route];
        if (!route->hops.count)
            longest_s = fmax(longest_s, transfer->bytes / fabric->rate[LINK_FROM_CORE_0]);
        for (const RouteHop *hop = route->hops.items; hop < route->hops.items + route->hops.count; hop++) {
            bytes[hop->link] += transfer->bytes * hop->fraction;
            longest_s = fmax(longest_s, bytes[hop->link] / get_link_rate(fabric, hop->link));
        }
    }
    return longest_s;
}

// Divides the latency of `phase` evenly among `rounds`, and its transfer time in proportion to their
// bottleneck link times. Returns the end time of the last round.
static double assign_phase_times(const TraceBuilder *builder, TracedRound *rounds, int count, Phase phase,
                                 double now_s) {
    double *link_times_s = NEW_ARRAY(builder->ctx, double, count), total_s = 0;
    for (int i = 0; i < count; i++) {
        link_times_s[i] = compute_link_time(builder, &rounds[i]);
        total_s += link_times_s[i];
    }
    for (int i = 0; i < count; i++) {
        double fraction = total_s > 0 ? link_times_s[i] / total_s : 1.0 / count;
        rounds[i].start_s = now_s;
        now_s += phase.latency_s / count + phase.transfer_s * fraction;
        rounds[i].end_s = now_s;
    }
    return now_s;
}

// Returns the sum of all phases, since the rounds of a custom algorithm do not map to single phases.
static Phase sum_phases(const GroupCost *cost) {
    Phase total = {0};
    for (int i = 0; i < cost->phases.count; i++) {
        total.latency_s += cost->phases.items[i].latency_s;
        total.transfer_s += cost->phases.items[i].transfer_s;
    }
    return total;
}

// With slow chips or packets the engine's time differs from the sum of the phases, which are then all scaled.
static void assign_round_times(const TraceBuilder *builder, bool is_custom, double launch_s, double time_s) {
    TracedRound *rounds = builder->trace->rounds.items;
    int count = builder->trace->rounds.count;
    double scale = builder->cost->time_s > 0 ? (time_s - launch_s) / builder->cost->time_s : 0;
    double now_s = rounds[0].end_s = launch_s;
    for (int first = 1, end = 1; first < count; first = end) {
        while (end < count && rounds[end].phase == rounds[first].phase)
            end++;
        Phase phase =
            is_custom ? sum_phases(builder->cost) : builder->cost->phases.items[rounds[first].phase];
        phase.latency_s *= scale;
        phase.transfer_s *= scale;
        now_s = assign_phase_times(builder, rounds + first, end - first, phase, now_s);
    }
}

const CollectiveTrace *trace_collective(Context *ctx, Network *network, const Collective *collective,
                                        double launch_s, double time_s) {
    CollectiveTrace *trace = NEW(ctx, CollectiveTrace);
    trace->unsupported_reason = check_traceable(ctx, network);
    if (trace->unsupported_reason)
        return trace;
    int device_count = count_fabric_devices(get_network_fabric(network));
    TraceBuilder builder = {.ctx = ctx,
                            .fabric = get_network_fabric(network),
                            .routes = get_collective_routes(network, collective),
                            .cost = &estimate_collective_cost(network, collective)->variants[0],
                            .kind = collective->kind,
                            .bytes = get_buffer_bytes(collective),
                            .device_count = device_count,
                            .trace = trace,
                            .route_ids = NEW_ARRAY(ctx, int32_t, device_count *device_count)};
    bool is_summed = is_reduction_like(builder.kind) && builder.kind != COLLECTIVE_ALL_GATHER;
    trace->final_term_count = is_summed ? get_group_size(collective->groups, 0) : 1;
    PUSH(ctx, &trace->rounds, (TracedRound){.label = "launch", .phase = -1});
    record_rounds(&builder);
    if (builder.event_count > MAX_TRACED_EVENTS)
        trace->unsupported_reason = format_string(
            ctx, "it has more than %d messages, hops and sums; try fewer devices", MAX_TRACED_EVENTS);
    if (!trace->unsupported_reason)
        assign_round_times(&builder, builder.routes->groups[0].schedule->algorithm->graph != nullptr,
                           launch_s, time_s);
    return trace;
}
