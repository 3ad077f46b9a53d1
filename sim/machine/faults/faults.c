// A link fault is a slowdown of both directions of an edge, infinite if the edge is dead. On a torus, routes
// are unchanged except for detours around dead links. On a graph topology they are recomputed.
#include "machine/faults/faults.h"

#include <math.h>

#include "base/text.h"
#include "machine/faults/fault_spec.h"
#include "machine/topology/fabric.h"
#include "machine/topology/graph_router.h"

constexpr int MAX_DEAD_LINKS = 1024;

// Returns the link in the opposite direction of the same edge.
static int get_torus_reverse_link(const Fabric *fabric, int link) {
    int port = link % LINKS_PER_CHIP;
    bool down = port % 2 == 1;
    return get_chip_link(get_link_target(fabric, link), get_axis_port(port / 2, !down));
}

static void set_torus_edge_slowdown(Fabric *fabric, int link, double factor) {
    fabric->slowdown[link] = fabric->slowdown[get_torus_reverse_link(fabric, link)] = (float)factor;
}

// `text` names every edge between two nodes ("0:1"), or the edge from a chip along an axis ("0:x").
static void apply_graph_edge_slowdown(const FaultSpec *fault, Fabric *fabric, const char *text,
                                      double factor) {
    StringList endpoints = split_string(fault->ctx, to_lowercase(fault->ctx, text), ':');
    if (endpoints.count != 2)
        reject_fault(fault, "expected the two endpoints of a link");
    int axis = parse_axis_letter(endpoints.items[1]);
    bool is_axis = axis >= 0 && find_graph_node(fault->ctx, fabric->graph_topology, endpoints.items[1]) < 0;
    int from = parse_fault_node(fault, endpoints.items[0]);
    int to = is_axis ? -1 : parse_fault_node(fault, endpoints.items[1]);
    bool found = false;
    for (int link = fabric->first_edge_link; link < count_links(fabric); link++) {
        bool is_match = is_axis ? !is_reverse_link(link) && get_link_edge(fabric, link)->axis == axis
                                : get_link_target(fabric, link) == to;
        if (get_link_source(fabric, link) == from && is_match) {
            fabric->slowdown[link] *= (float)factor;
            fabric->slowdown[get_reverse_link(link)] = fabric->slowdown[link];
            found = true;
        }
    }
    if (!found)
        reject_fault(fault, "there is no such link");
}

static void apply_edge_slowdown(const FaultSpec *fault, Fabric *fabric, const char *text, double factor) {
    if (fabric->graph_topology)
        apply_graph_edge_slowdown(fault, fabric, text, factor);
    else
        set_torus_edge_slowdown(fabric, parse_fault_link(fault, text), factor);
}

// An optical switch carries, for every cube, the two links along one axis at one position on the opposite
// faces.
static void mark_optical_switch_failed(const FaultSpec *fault, Fabric *fabric) {
    int side = fabric->chip->cube_side;
    StringList parts = split_string(fault->ctx, to_lowercase(fault->ctx, fault->text), ':');
    StringList face_coordinates = split_string(fault->ctx, parts.items[parts.count - 1], ',');
    if (!side || fabric->size[0] % side || fabric->size[1] % side || fabric->size[2] % side)
        fail_usage(fault->ctx, "--dead-switch: this slice is not made of cubes that optical switches join");
    int axis = parse_axis_letter(parts.items[0]);
    if (parts.count != 2 || axis < 0 || face_coordinates.count != 2)
        reject_fault(fault, "a switch is an axis, and the other two coordinates within a cube");
    int cube_coordinates[MAX_AXES]; // within a cube, of each chip whose link along `axis` fails
    int parsed_count = 0;
    for (int other = 0; other < MAX_AXES; other++)
        if (other == axis)
            cube_coordinates[other] = side - 1;
        else
            cube_coordinates[other] = parse_fault_index(fault, face_coordinates.items[parsed_count++], side,
                                                        "a coordinate within a cube");
    for (int chip = 0; chip < fabric->chips_per_slice; chip++) {
        const int32_t *coordinates = fabric->nodes[chip].coordinates;
        int link = get_chip_link(chip, get_axis_port(axis, false));
        if (coordinates[0] % side == cube_coordinates[0] && coordinates[1] % side == cube_coordinates[1] &&
            coordinates[2] % side == cube_coordinates[2] && get_link_target(fabric, link) >= 0)
            set_torus_edge_slowdown(fabric, link, INFINITY);
    }
}

static void mark_graph_switch_failed(const FaultSpec *fault, Fabric *fabric) {
    int node = parse_fault_node(fault, fault->text);
    if (node < fabric->chips_per_slice)
        reject_fault(fault, "that is a chip, for --dead-chip");
    for (int link = fabric->first_edge_link; link < count_links(fabric); link++)
        if (get_link_source(fabric, link) == node)
            fabric->slowdown[link] = fabric->slowdown[get_reverse_link(link)] = INFINITY;
}

void apply_link_faults(Context *ctx, Fabric *fabric, const FaultConfig *config) {
    StringList slow = config->slow_links, dead = config->dead_links, switches = config->dead_switches;
    fabric->is_faulty = slow.count || dead.count || switches.count;
    if (!fabric->is_faulty)
        return;
    if (dead.count > MAX_DEAD_LINKS)
        fail_usage(ctx, "--dead-link: %d links are more than the limit of %d", dead.count, MAX_DEAD_LINKS);
    bool is_graph = fabric->graph_topology;
    if (!is_graph)
        fabric->slowdown = create_unit_slowdowns(ctx, fabric);
    for (int i = 0; i < slow.count; i++) {
        FaultSpec fault = {ctx, fabric, "slow-link", is_graph ? "0:1=2" : "0,1,0:x=2", slow.items[i]};
        const char *link;
        double factor = parse_fault_factor(&fault, &link);
        apply_edge_slowdown(&fault, fabric, link, factor);
    }
    for (int i = 0; i < dead.count; i++) {
        FaultSpec fault = {ctx, fabric, "dead-link", is_graph ? "0:1" : "0,1,0:x", dead.items[i]};
        apply_edge_slowdown(&fault, fabric, fault.text, INFINITY);
    }
    for (int i = 0; i < switches.count; i++) {
        FaultSpec fault = {ctx, fabric, "dead-switch", is_graph ? "spine1" : "x:1,2", switches.items[i]};
        if (is_graph)
            mark_graph_switch_failed(&fault, fabric);
        else
            mark_optical_switch_failed(&fault, fabric);
    }
    if (is_graph)
        fabric->graph_router = create_graph_router(ctx, fabric);
    else
        find_detours(ctx, fabric);
    if (slow.count)
        add_warning(ctx,
                    "routes do not avoid a slow link, so one that is slow enough costs more than a dead one");
}
