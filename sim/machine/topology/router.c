// Start at route_line(). A ring or a send is routed one transfer at a time. A direct exchange has O(n^2)
// pairs, so all_pairs.c or graph_router.c computes its aggregate loads within each slice.
#include "machine/topology/router.h"

#include <math.h>

#include "machine/topology/graph_router.h"

static void add_detour_load(Router *router, const RouteLoads *detour, double bytes) {
    double hop_count = 0;
    for (int i = 0; i < detour->count; i++) {
        RouteLoad load = detour->items[i];
        PUSH(router->ctx, &router->loads, (RouteLoad){load.link, (float)(bytes * load.bytes)});
        hop_count += load.bytes;
    }
    router->detour_hops = fmax(router->detour_hops, hop_count - 1);
}

inline void add_link_load(Router *router, int link, double bytes) {
    const RouteLoads *detour = find_link_detour(router->fabric, link);
    if (detour)
        add_detour_load(router, detour, bytes);
    else
        PUSH(router->ctx, &router->loads, (RouteLoad){link, (float)bytes});
}

// Returns the number of hops.
static int route_in_slice(Router *router, int first_chip, int from, int to, double bytes) {
    const TorusNode *nodes = router->fabric->nodes;
    for (int port = 0; port < ICI_PORT_COUNT; port++)
        if (nodes[from].neighbor[port] == to) {
            add_link_load(router, get_chip_link(first_chip + from, port), bytes);
            return 1;
        }
    TorusPath paths[MAX_TORUS_PATHS];
    int count = find_shortest_paths(router->fabric, from, to, true, paths);
    int hop_count = count_path_hops(&paths[0]);
    for (int i = 0; i < count; i++) {
        int chip = from;
        for (int port = pop_next_hop(&paths[i]); port >= 0; port = pop_next_hop(&paths[i])) {
            add_link_load(router, get_chip_link(first_chip + chip, port), bytes / count);
            chip = nodes[chip].neighbor[port];
        }
    }
    return hop_count;
}

// Returns the wire latency in seconds.
static double route_transfer(Router *router, int from_device, int to_device, double bytes) {
    const Fabric *fabric = router->fabric;
    int from = get_device_chip(fabric, from_device), to = get_device_chip(fabric, to_device);
    int slice = get_device_slice(fabric, from_device), first = slice * fabric->chips_per_slice;
    if (from_device == to_device)
        return 0;
    if (from == to) {
        add_link_load(router, get_chip_link(from, LINK_FROM_CORE_0 + from_device % 2), bytes);
        return 0;
    }
    if (slice != get_device_slice(fabric, to_device)) {
        add_link_load(router, get_chip_link(from, LINK_DCN_OUT), bytes);
        add_link_load(router, get_chip_link(to, LINK_DCN_IN), bytes);
        return fabric->chip->dcn_latency;
    }
    if (fabric->graph_topology)
        return route_on_graph(router, from, to, bytes);
    return fabric->chip->ici_hop_latency * route_in_slice(router, first, from - first, to - first, bytes);
}

// Returns the mean latency of the ring's edges, since each chunk traverses all but one. On an axis without
// wraparound, the closing edge spans the whole axis and doubles the load on every link.
static double route_ring(Router *router, const int32_t *devices, int count, bool two_way) {
    double bytes =
        (count - 1.0) / count / (two_way ? 2 : 1); // each edge carries count - 1 of the count chunks
    double cycle_s = 0;
    for (int i = 0; i < count; i++) {
        int previous = i > 0 ? i - 1 : count - 1;
        cycle_s += route_transfer(router, devices[previous], devices[i], bytes);
        if (two_way)
            route_transfer(router, devices[i], devices[previous], bytes);
    }
    return cycle_s / count;
}

// Returns the number of leading `devices` (sorted by id) that are in the same slice.
static int count_slice_prefix(const Fabric *fabric, const int32_t *devices, int count) {
    int run_length = 1;
    while (run_length < count &&
           get_device_slice(fabric, devices[run_length]) == get_device_slice(fabric, devices[0]))
        run_length++;
    return run_length;
}

// Returns true if `devices`, all in one slice, include equally many devices of each of its chips.
static bool is_uniform_over_slice(const Fabric *fabric, const int32_t *devices, int count) {
    if (count != fabric->chips_per_slice)
        return count == fabric->chips_per_slice * fabric->chip->devices;
    for (int chip = 0; chip < count; chip++)
        if (get_device_node(fabric, devices[chip]) != &fabric->nodes[chip])
            return false;
    return true;
}

bool uses_twisted_links(const Fabric *fabric, ExchangePattern pattern, const int32_t *devices, int count) {
    if (!is_twisted(fabric))
        return false;
    if (pattern != PATTERN_DIRECT || count == 2)
        return true;
    for (int first = 0, run_length; first < count; first += run_length) {
        run_length = count_slice_prefix(fabric, devices + first, count - first);
        if (!is_uniform_over_slice(fabric, devices + first, run_length))
            return false;
    }
    return true;
}

static double route_all_pairs(Router *router, const int32_t *devices, int count, double bytes,
                              bool use_twist) {
    if (router->fabric->graph_topology)
        return route_all_pairs_on_graph(router, devices, count, bytes);
    int hop_count = use_twist ? route_all_pairs_by_symmetry(router, devices, count, bytes)
                              : route_all_pairs_by_axis(router, devices, count, bytes);
    return hop_count * router->fabric->chip->ici_hop_latency;
}

// Returns the latency of the longest route.
static double route_direct(Router *router, const int32_t *devices, int count) {
    const Fabric *fabric = router->fabric;
    bool use_twist = uses_twisted_links(fabric, PATTERN_DIRECT, devices, count);
    double chunk_fraction = 1.0 / count, wire_s = 0;
    for (int first = 0, run_length; first < count; first += run_length) {
        const int32_t *local = devices + first;
        run_length = count_slice_prefix(fabric, local, count - first);
        wire_s = fmax(wire_s, route_all_pairs(router, local, run_length, chunk_fraction, use_twist));
        if (run_length < count)
            wire_s = fmax(wire_s, fabric->chip->dcn_latency);
        for (int i = 0; i < run_length; i++) {
            int chip = get_device_chip(fabric, local[i]);
            if (i && chip == get_device_chip(fabric, local[i - 1])) {
                add_link_load(router, get_chip_link(chip, LINK_FROM_CORE_0), chunk_fraction);
                add_link_load(router, get_chip_link(chip, LINK_FROM_CORE_1), chunk_fraction);
            }
            if (run_length < count) {
                add_link_load(router, get_chip_link(chip, LINK_DCN_OUT),
                              chunk_fraction * (count - run_length));
                add_link_load(router, get_chip_link(chip, LINK_DCN_IN),
                              chunk_fraction * (count - run_length));
            }
        }
    }
    return wire_s;
}

double route_line(Router *router, ExchangePattern pattern, const int32_t *devices, int count) {
    if (router->loads.count > MAX_LINK_USES)
        fail(router->ctx, "the routes of one collective have more than the limit of %d hops in all",
             MAX_LINK_USES);
    router->detour_hops = 0;
    double wire_s;
    if (pattern == PATTERN_SEND)
        wire_s = route_transfer(router, devices[0], devices[1], 1);
    else if (pattern == PATTERN_DIRECT && count > 2) // two devices form a ring, which is cheaper to route
        wire_s = route_direct(router, devices, count);
    else
        wire_s = route_ring(router, devices, count, pattern == PATTERN_TWO_WAY_RING);
    double detour_s = router->detour_hops * router->fabric->chip->ici_hop_latency;
    return wire_s + (is_ring(pattern) ? detour_s / count : detour_s);
}
