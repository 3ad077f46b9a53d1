// A custom graph is timed in two parts. Its latency is that of the critical path of messages. Its transfer
// time comes from simulating every message as a flow, with no latency.
#include <math.h>

#include "event/max_min_solver.h"
#include "network/phases.h"
#include "network/step_graph/steps.h"

// The route of one byte from one device to another.
typedef struct {
    int32_t devices[2];
    double wire_s, bottleneck_s;
    RouteLoads loads;            // each link once
    const ResourceUsage *usages; // the same, for a flow
} PairRoute;

typedef struct {
    Router router;
    Map cache;
} PairRoutes;

// Returns the loads of `router` summed by link, and clears them.
static RouteLoads merge_loads(Context *ctx, Router *router) {
    double *bytes = router->fabric->scratch;
    const RouteLoad *end = router->loads.items + router->loads.count;
    RouteLoads merged = {0};
    for (const RouteLoad *load = router->loads.items; load < end; load++)
        bytes[load->link] += load->bytes;
    for (const RouteLoad *load = router->loads.items; load < end; load++) {
        if (bytes[load->link] > 0)
            PUSH(ctx, &merged, (RouteLoad){load->link, (float)bytes[load->link]});
        bytes[load->link] = 0;
    }
    router->loads.count = 0;
    return merged;
}

static const PairRoute *get_step_route(PairRoutes *routes, const GroupRoutes *group, int step) {
    Context *ctx = routes->router.ctx;
    const Fabric *fabric = routes->router.fabric;
    const GraphStep *send = &group->schedule->algorithm->graph->steps.items[step];
    int32_t devices[2] = {group->devices[send->rank], group->devices[send->send_peer]};
    PairRoute *route = map_get(&routes->cache, devices, sizeof devices);
    if (route)
        return route;
    route = copy_array(ctx, &(PairRoute){.devices = {devices[0], devices[1]}}, 1, sizeof *route);
    route->wire_s = route_line(&routes->router, PATTERN_SEND, devices, 2);
    route->loads = merge_loads(ctx, &routes->router);
    ResourceUsage *usages = NEW_ARRAY(ctx, ResourceUsage, route->loads.count);
    for (int i = 0; i < route->loads.count; i++) {
        RouteLoad load = route->loads.items[i];
        route->bottleneck_s = fmax(route->bottleneck_s, load.bytes / get_link_rate(fabric, load.link));
    }
    for (int i = 0; i < route->loads.count; i++) {
        RouteLoad load = route->loads.items[i];
        double time_fraction = load.bytes / get_link_rate(fabric, load.link) / route->bottleneck_s;
        usages[i] = (ResourceUsage){load.link, (float)time_fraction, 1};
    }
    route->usages = usages;
    map_put(ctx, &routes->cache, route->devices, sizeof devices, route);
    return route;
}

static double compute_chain_latency(const Chip *chip, const MessageChain *chain) {
    return (chain->forwarded_count + chain->handshake_count) * chip->collective_step +
           chain->forwarded_wire_s + 2 * chain->handshake_wire_s +
           chain->issued_count * chip->collective_message;
}

// Appends `send` to `chain`. A step with a receive peer forwards data, as in a ring. Any other message needs
// a handshake, and is issued after the messages that its rank has already sent at the same depth.
static MessageChain extend_chain(Context *ctx, MessageChain chain, const GraphStep *send, double wire_s,
                                 Map *issued) {
    if (send->receive_peer != NO_PEER) {
        chain.forwarded_count++;
        chain.forwarded_wire_s += (float)wire_s;
        return chain;
    }
    int depth = (int)(chain.forwarded_count + chain.handshake_count);
    int key[3] = {send->rank, send->channel, depth};
    float *count = map_add(ctx, issued, copy_array(ctx, key, 1, sizeof key), sizeof key, NEW(ctx, float));
    chain.handshake_count++;
    chain.handshake_wire_s += (float)wire_s;
    (*count)++;
    chain.issued_count += *count;
    return chain;
}

static MessageChain select_longer_chain(const Chip *chip, MessageChain a, MessageChain b) {
    return compute_chain_latency(chip, &b) > compute_chain_latency(chip, &a) ? b : a;
}

void route_step_graph(Router *router, GroupRoutes *group) {
    Context *ctx = router->ctx;
    const Fabric *fabric = router->fabric;
    const StepGraph *graph = group->schedule->algorithm->graph;
    PairRoutes routes = {.router = {.ctx = ctx, .fabric = fabric}};
    const int32_t *order = sort_steps(ctx, graph, false);
    // By step: the longest chain before it can begin, and before its message has arrived.
    MessageChain *start_chains = NEW_ARRAY(ctx, MessageChain, graph->steps.count);
    MessageChain *arrival_chains = NEW_ARRAY(ctx, MessageChain, graph->steps.count);
    MessageChain *longest = &group->stages[0].chain;
    double *bytes = NEW_ARRAY(ctx, double, count_links(fabric));
    Map issued = {0};
    for (int i = 0; i < graph->steps.count; i++) {
        int step = order[i];
        const int32_t *predecessors = graph->steps.items[step].predecessors;
        for (int k = 0; k < PREDECESSOR_COUNT; k++) {
            if (predecessors[k] == NO_STEP)
                continue;
            MessageChain before =
                k == PREDECESSOR_SENDER ? arrival_chains[predecessors[k]] : start_chains[predecessors[k]];
            start_chains[step] = select_longer_chain(fabric->chip, start_chains[step], before);
        }
        if (!(graph->steps.items[step].flags & STEP_SEND))
            continue;
        const PairRoute *route = get_step_route(&routes, group, step);
        arrival_chains[step] =
            extend_chain(ctx, start_chains[step], &graph->steps.items[step], route->wire_s, &issued);
        *longest = select_longer_chain(fabric->chip, *longest, arrival_chains[step]);
        for (int k = 0; k < route->loads.count; k++)
            bytes[route->loads.items[k].link] += get_step_fraction(graph, step) * route->loads.items[k].bytes;
    }
    for (int link = 0; link < count_links(fabric); link++)
        if (bytes[link] > 0)
            add_link_load(router, link, bytes[link] / count_passes(graph->kind));
}

// The simulated buffer size. Times scale with it, so it need only keep them well above a picosecond.
constexpr double SIMULATED_BYTES = 1e9;

typedef struct {
    EventQueue queue;
    MaxMinSolver *solver;
    PairRoutes routes;
} FlowSimulationState;

typedef struct StepState {
    FlowSimulationState *simulation;
    GroupRoutes *group;
    const SuccessorIndex *successor_index;
    int index, pending_count;
    Event end;
    Flow flow;
} StepState;

static void begin_step(StepState *state) {
    const StepGraph *graph = state->group->schedule->algorithm->graph;
    if (!(graph->steps.items[state->index].flags & STEP_SEND)) {
        schedule_event(&state->simulation->queue, &state->end, 0);
        return;
    }
    const PairRoute *route = get_step_route(&state->simulation->routes, state->group, state->index);
    state->flow =
        (Flow){route->usages, route->loads.count, .on_finished = state->end.callback, .user_data = state};
    start_flow(state->simulation->solver, &state->flow,
               to_time(SIMULATED_BYTES * get_step_fraction(graph, state->index) * route->bottleneck_s));
}

static void end_step(void *user_data) {
    StepState *state = user_data;
    StepState *steps = state - state->index; // of its group
    const SuccessorIndex *index = state->successor_index;
    int pass_count = count_passes(state->group->schedule->algorithm->graph->kind);
    state->group->stages[0].flows_s =
        (float)(to_seconds(state->simulation->queue.now) / SIMULATED_BYTES / pass_count);
    for (int i = index->starts[state->index]; i < index->starts[state->index + 1]; i++) {
        StepState *successor = &steps[index->successors[i]];
        successor->pending_count--;
        if (!successor->pending_count)
            begin_step(successor);
    }
}

typedef struct {
    const Fabric *fabric;
    Routes *routes;
} FlowSimulationArguments;

static void simulate_steps(Context *ctx, void *argument) {
    const FlowSimulationArguments *arguments = argument;
    FlowSimulationState simulation = {.queue = {.ctx = ctx},
                                      .routes = {.router = {.ctx = ctx, .fabric = arguments->fabric}}};
    simulation.solver = create_max_min_solver(&simulation.queue, count_links(arguments->fabric));
    SuccessorIndex index = {};
    for (int i = 0; i < arguments->routes->group_count; i++) {
        GroupRoutes *group = &arguments->routes->groups[i];
        const StepGraph *graph = group->schedule->algorithm->graph;
        if (!graph)
            continue;
        if (!index.starts) // every group has the same graph
            index = build_successor_index(ctx, graph);
        StepState *steps = NEW_ARRAY(ctx, StepState, graph->steps.count);
        for (int step = 0; step < graph->steps.count; step++) {
            steps[step] = (StepState){.simulation = &simulation,
                                      .group = group,
                                      .successor_index = &index,
                                      .index = step,
                                      .pending_count = index.predecessor_counts[step],
                                      .end = {.callback = end_step, .user_data = &steps[step]}};
            if (!steps[step].pending_count)
                begin_step(&steps[step]);
        }
    }
    run_events(&simulation.queue);
}

void simulate_step_flows(Context *ctx, const Fabric *fabric, Routes *routes) {
    run_in_child_context(ctx, simulate_steps, &(FlowSimulationArguments){fabric, routes});
}
