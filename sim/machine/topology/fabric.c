// Builds the links of a machine. Shortest paths on a torus are computed from coordinates; graph_router.c
// searches for those of a graph topology.
#include "machine/topology/fabric.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "machine/topology/graph_router.h"

static const TorusNode *create_torus_nodes(Context *ctx, const Fabric *fabric, const Slice *slice) {
    TorusNode *nodes = NEW_ARRAY(ctx, TorusNode, fabric->chips_per_slice);
    for (int chip = 0; chip < fabric->chips_per_slice; chip++) {
        for (int axis = 0; axis < MAX_AXES; axis++)
            nodes[chip].coordinates[axis] = chip / fabric->stride[axis] % fabric->size[axis];
        for (int port = 0; port < ICI_PORT_COUNT; port++)
            nodes[chip].neighbor[port] =
                find_torus_neighbor(slice, nodes[chip].coordinates, port / 2, port % 2);
    }
    return nodes;
}

// Stores each edge's bandwidth as a slowdown relative to the ICI payload rate.
static void set_edge_slowdowns(Context *ctx, Fabric *fabric) {
    const Chip *chip = fabric->chip;
    fabric->slowdown = create_unit_slowdowns(ctx, fabric);
    for (int link = fabric->first_edge_link; link < count_links(fabric); link++) {
        double rate = get_link_edge(fabric, link)->bandwidth * chip->ici_efficiency;
        fabric->slowdown[link] = (float)(compute_ici_payload_rate(chip) / rate);
    }
}

float *create_unit_slowdowns(Context *ctx, const Fabric *fabric) {
    float *slowdowns = NEW_ARRAY(ctx, float, count_links(fabric));
    for (int link = 0; link < count_links(fabric); link++)
        slowdowns[link] = 1;
    return slowdowns;
}

Fabric *create_fabric(Context *ctx, const Machine *machine) {
    const Slice *slice = &machine->slice;
    const Chip *chip = &machine->chip;
    Fabric *fabric = NEW(ctx, Fabric);
    *fabric =
        (Fabric){.chip = chip, .chips_per_slice = slice->chip_count, .slice_count = machine->slice_count};
    fabric->graph_topology = slice->graph_topology;
    fabric->first_edge_link = count_fabric_chips(fabric) * LINKS_PER_CHIP;
    int stride = 1;
    for (int axis = 0; axis < MAX_AXES; axis++) {
        fabric->size[axis] = slice->size[axis];
        fabric->stride[axis] = stride;
        fabric->wraps[axis] = slice->wraps[axis] && slice->size[axis] > 2;
        fabric->is_axis_twisted[axis] = is_axis_twisted(slice, axis);
        stride *= slice->size[axis];
    }
    fabric->nodes = create_torus_nodes(ctx, fabric, slice);
    for (int port = 0; port < ICI_PORT_COUNT; port++)
        fabric->rate[port] = compute_ici_payload_rate(chip);
    fabric->rate[LINK_FROM_CORE_0] = fabric->rate[LINK_FROM_CORE_1] = chip->on_chip_bandwidth;
    fabric->rate[LINK_DCN_OUT] = fabric->rate[LINK_DCN_IN] =
        fmin(chip->dcn_bandwidth * chip->dcn_efficiency, chip->pcie_bandwidth);
    fabric->scratch = NEW_ARRAY(ctx, double, count_links(fabric));
    if (fabric->graph_topology) {
        set_edge_slowdowns(ctx, fabric);
        fabric->graph_router = create_graph_router(ctx, fabric);
    }
    return fabric;
}

// Extends each of `paths` by `offset` along `axis` in the shorter direction, or in both on a tie. `ring_size`
// is the length of the axis if it wraps, or 0. Returns the new path count.
static int extend_paths(TorusPath *paths, int count, int axis, int offset, int ring_size) {
    if (ring_size && 2 * abs(offset) > ring_size)
        offset += offset > 0 ? -ring_size : ring_size;
    for (int i = 0; i < count; i++)
        paths[i].hops[axis] = offset;
    if (!ring_size || 2 * abs(offset) != ring_size)
        return count;
    for (int i = 0; i < count; i++) {
        paths[count + i] = paths[i];
        paths[count + i].hops[axis] = -offset;
    }
    return 2 * count;
}

// Finds the shortest paths that cross the wraparound link of each twisted axis crossings[axis] times (-1, 0
// or 1).
static int find_paths_with_crossings(const Fabric *fabric, const TorusNode *from, const TorusNode *to,
                                     const int *crossings, TorusPath *paths) {
    bool is_shifted =
        (crossings[0] + crossings[1] + crossings[2]) % 2; // each crossing shifts by half the longer axes
    int count = 1;
    paths[0] = (TorusPath){0};
    for (int axis = 0; axis < MAX_AXES; axis++) {
        int size = fabric->size[axis], offset = to->coordinates[axis] - from->coordinates[axis];
        int ring_size = 0;
        if (fabric->is_axis_twisted[axis]) {
            offset += crossings[axis] * size;
        } else {
            ring_size = fabric->wraps[axis] ? size : 0;
            if (is_shifted)
                offset = (offset + size / 2) % size;
        }
        count = extend_paths(paths, count, axis, offset, ring_size);
    }
    return count;
}

static bool are_crossings_valid(const Fabric *fabric, const int *crossings) {
    for (int axis = 0; axis < MAX_AXES; axis++)
        if (crossings[axis] && !fabric->is_axis_twisted[axis])
            return false;
    return true;
}

int count_path_hops(const TorusPath *path) {
    return abs(path->hops[0]) + abs(path->hops[1]) + abs(path->hops[2]);
}

int find_shortest_paths(const Fabric *fabric, int from, int to, bool use_twist,
                        TorusPath paths[MAX_TORUS_PATHS]) {
    const TorusNode *source = &fabric->nodes[from], *target = &fabric->nodes[to];
    if (!use_twist || !is_twisted(fabric))
        return find_paths_with_crossings(fabric, source, target, (const int[MAX_AXES]){0}, paths);
    int count = 0, min_length = INT_MAX;
    for (int code = 0; code < 3 * 3 * 3; code++) { // every choice of -1, 0 or 1 for each axis
        int crossings[MAX_AXES] = {code % 3 - 1, code / 3 % 3 - 1, code / 9 - 1};
        if (!are_crossings_valid(fabric, crossings))
            continue;
        TorusPath found[1 << MAX_AXES];
        int found_count = find_paths_with_crossings(fabric, source, target, crossings, found);
        int length = count_path_hops(&found[0]);
        if (length < min_length) {
            min_length = length;
            count = 0;
        }
        for (int i = 0; i < found_count && length == min_length; i++)
            paths[count++] = found[i];
    }
    return count;
}

int pop_next_hop(TorusPath *path) {
    for (int axis = 0; axis < MAX_AXES; axis++) {
        if (!path->hops[axis])
            continue;
        bool down = path->hops[axis] < 0;
        path->hops[axis] += down ? 1 : -1;
        return get_axis_port(axis, down);
    }
    return -1;
}

int get_link_source(const Fabric *fabric, int link) {
    const GraphEdge *edge = get_link_edge(fabric, link);
    if (!edge)
        return link / LINKS_PER_CHIP;
    return is_reverse_link(link) ? edge->to : edge->from;
}

int get_link_target(const Fabric *fabric, int link) {
    if (fabric->graph_topology)
        return get_link_edge(fabric, link) ? get_link_source(fabric, get_reverse_link(link)) : -1;
    int chip = link / LINKS_PER_CHIP, local = chip % fabric->chips_per_slice;
    int next = fabric->nodes[local].neighbor[link % LINKS_PER_CHIP];
    return next < 0 ? -1 : chip - local + next;
}

const char *format_chip_name(Context *ctx, const Fabric *fabric, int chip) {
    if (fabric->graph_topology)
        return fabric->graph_topology->node_names.items[chip];
    const int32_t *coordinates = fabric->nodes[chip % fabric->chips_per_slice].coordinates;
    const char *slice =
        fabric->slice_count > 1 ? format_string(ctx, "%d/", chip / fabric->chips_per_slice) : "";
    const char *z = fabric->size[2] > 1 ? format_string(ctx, ",%d", coordinates[2]) : "";
    return format_string(ctx, "%s(%d,%d%s)", slice, coordinates[0], coordinates[1], z);
}
