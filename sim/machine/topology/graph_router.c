// A breadth-first search from the target gives each node's distance. The flows of all sources are then
// propagated together in order of decreasing distance, so an all-to-all needs one search per target.
#include "machine/topology/graph_router.h"

#include <math.h>

typedef struct {
    int32_t link, node; // `node` is the target of `link`
    int32_t axis;       // lower axes are routed first; 0 unless the graph is a healthy grid
    float rate, latency_s;
} OutEdge;

// The arrays indexed by node are all zeros between searches.
struct GraphRouter {
    OutEdge *out_edges; // of node n: from starts[n] to starts[n + 1]
    int32_t *starts;
    int32_t *distance; // by node: hops to the target, plus 1
    double *flow;      // by node: the bytes that have yet to leave it
    double *wire_s;    // by node: the maximum latency of those bytes so far
    int32_t *reached;  // nearest first
    int reached_count;
    const OutEdge **next_hops;
};

// Searches breadth-first from `target` until `source_count` nodes with flow have been reached.
static void search_from(GraphRouter *search, int target, int source_count) {
    search->reached[0] = target;
    search->reached_count = 1;
    search->distance[target] = 1;
    for (int i = 0; i < search->reached_count && source_count > 0; i++) {
        int node = search->reached[i];
        for (int k = search->starts[node]; k < search->starts[node + 1]; k++) {
            int next = search->out_edges[k].node;
            if (search->distance[next])
                continue;
            search->distance[next] = search->distance[node] + 1;
            search->reached[search->reached_count++] = next;
            if (search->flow[next] > 0)
                source_count--;
        }
    }
}

static void reset_search(GraphRouter *search) {
    for (int i = 0; i < search->reached_count; i++) {
        int node = search->reached[i];
        search->flow[node] = 0;
        search->wire_s[node] = 0;
        search->distance[node] = 0;
    }
}

// Fills `next_hops` with the out-edges of `node` that reduce the distance, on the lowest such axis. Returns
// their count.
static int find_next_hops(GraphRouter *search, int node) {
    int count = 0;
    for (int k = search->starts[node]; k < search->starts[node + 1]; k++) {
        const OutEdge *out_edge = &search->out_edges[k];
        if (search->distance[out_edge->node] != search->distance[node] - 1)
            continue;
        if (count && out_edge->axis > search->next_hops[0]->axis)
            continue;
        if (count && out_edge->axis < search->next_hops[0]->axis)
            count = 0;
        search->next_hops[count++] = out_edge;
    }
    return count;
}

// Splits the flow of `node` among its next hops by bandwidth, and adds the loads to the fabric's `scratch`.
static void forward_flow(Router *router, int node) {
    GraphRouter *search = router->fabric->graph_router;
    double *loads = router->fabric->scratch;
    int count = find_next_hops(search, node);
    double rate = 0;
    for (int k = 0; k < count; k++)
        rate += search->next_hops[k]->rate;
    for (int k = 0; k < count; k++) {
        const OutEdge *out_edge = search->next_hops[k];
        double bytes = search->flow[node] * out_edge->rate / rate;
        double wire_s = search->wire_s[node] + out_edge->latency_s;
        if (loads[out_edge->link] == 0)
            PUSH(router->ctx, &router->loads, (RouteLoad){out_edge->link, 0});
        loads[out_edge->link] += bytes;
        search->flow[out_edge->node] += bytes;
        search->wire_s[out_edge->node] =
            wire_s > search->wire_s[out_edge->node] ? wire_s : search->wire_s[out_edge->node];
    }
}

// Propagates all flow to `target`, farthest node first. Returns the maximum wire latency.
static double route_to_target(Router *router, int target, int source_count) {
    GraphRouter *search = router->fabric->graph_router;
    search_from(search, target, source_count);
    for (int i = search->reached_count - 1; i > 0; i--)
        if (search->flow[search->reached[i]] > 0)
            forward_flow(router, search->reached[i]);
    double wire_s = search->wire_s[target];
    reset_search(search);
    return wire_s;
}

static void collect_loads(Router *router, int first_load) {
    for (int i = first_load; i < router->loads.count; i++) {
        RouteLoad *load = &router->loads.items[i];
        load->bytes = (float)router->fabric->scratch[load->link];
        router->fabric->scratch[load->link] = 0;
    }
}

double route_on_graph(Router *router, int from_chip, int to_chip, double bytes) {
    int first_load = router->loads.count;
    router->fabric->graph_router->flow[from_chip] = bytes;
    double wire_s = route_to_target(router, to_chip, 1);
    collect_loads(router, first_load);
    return wire_s;
}

double route_all_pairs_on_graph(Router *router, const int32_t *devices, int count, double bytes) {
    const Fabric *fabric = router->fabric;
    int first_load = router->loads.count;
    double wire_s = 0;
    int to = 0;
    while (to < count) {
        int target = get_device_chip(fabric, devices[to]), source_count = 0;
        int target_device_count =
            to + 1 < count && get_device_chip(fabric, devices[to + 1]) == target ? 2 : 1;
        for (int from = 0; from < count; from++) {
            int chip = get_device_chip(fabric, devices[from]);
            if (chip != target && fabric->graph_router->flow[chip] == 0)
                source_count++;
            fabric->graph_router->flow[chip] += target_device_count * bytes;
        }
        wire_s = fmax(wire_s, route_to_target(router, target, source_count));
        to += target_device_count;
    }
    collect_loads(router, first_load);
    return wire_s;
}

void append_graph_path(Context *ctx, const Fabric *fabric, int from_chip, int to_chip, int path_index,
                       IntList *links) {
    GraphRouter *search = fabric->graph_router;
    search->flow[from_chip] = 1;
    search_from(search, to_chip, 1);
    for (int node = from_chip; node != to_chip;) {
        int count = find_next_hops(search, node);
        if (!count)
            break;
        const OutEdge *out_edge = search->next_hops[path_index % count];
        PUSH(ctx, links, out_edge->link);
        node = out_edge->node;
        path_index /= count; // a mixed-radix number, with one digit per hop
    }
    reset_search(search);
}

static void build_adjacency_lists(GraphRouter *search, const Fabric *fabric) {
    for (int link = fabric->first_edge_link; link < count_links(fabric); link++)
        if (get_link_rate(fabric, link) > 0)
            search->starts[get_link_source(fabric, link)]++;
    for (int node = 0; node < fabric->graph_topology->node_names.count;
         node++) // prefix sums; decremented to the starts below
        search->starts[node + 1] += search->starts[node];
    bool is_dimension_ordered = fabric->graph_topology->is_grid && !fabric->is_faulty;
    for (int link = count_links(fabric) - 1; link >= fabric->first_edge_link; link--) {
        const GraphEdge *edge = get_link_edge(fabric, link);
        if (get_link_rate(fabric, link) == 0)
            continue;
        int index = --search->starts[get_link_source(fabric, link)];
        search->out_edges[index] = (OutEdge){.link = link,
                                             .node = get_link_target(fabric, link),
                                             .axis = is_dimension_ordered ? edge->axis : 0,
                                             .rate = (float)get_link_rate(fabric, link),
                                             .latency_s = (float)edge->latency_s};
    }
}

GraphRouter *create_graph_router(Context *ctx, const Fabric *fabric) {
    int node_count = fabric->graph_topology->node_names.count,
        directed_edge_count = 2 * fabric->graph_topology->edges.count;
    GraphRouter *search = NEW(ctx, GraphRouter);
    *search = (GraphRouter){.out_edges = NEW_ARRAY(ctx, OutEdge, directed_edge_count),
                            .starts = NEW_ARRAY(ctx, int32_t, node_count + 1),
                            .distance = NEW_ARRAY(ctx, int32_t, node_count),
                            .flow = NEW_ARRAY(ctx, double, node_count),
                            .wire_s = NEW_ARRAY(ctx, double, node_count),
                            .reached = NEW_ARRAY(ctx, int32_t, node_count),
                            .next_hops = NEW_ARRAY(ctx, const OutEdge *, directed_edge_count)};
    build_adjacency_lists(search, fabric);
    search_from(search, 0, 1); // no node has flow, so this visits every reachable node
    for (int chip = 0; chip < fabric->chips_per_slice; chip++)
        if (!search->distance[chip])
            fail(ctx, "the dead links cut the network: no route is left from chip %s to chip %s",
                 format_chip_name(ctx, fabric, 0), format_chip_name(ctx, fabric, chip));
    reset_search(search);
    return search;
}
