// Writes a fabric's nodes, and its links with their loads.
#include "report/json/writers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "network/routes.h"

static void put_link_load(Context *ctx, json_t *entry, const Fabric *fabric, const double *bytes, int link) {
    put_count(ctx, entry, "bytes", round(bytes[link]));
    put_number(ctx, entry, "busy_s", compute_busy_time(fabric, bytes, link));
}

static void put_coordinates(Context *ctx, json_t *entry, const char *key, const int32_t *coordinates) {
    json_t *list = put_array(ctx, entry, key);
    for (int axis = 0; axis < MAX_AXES; axis++)
        put_count(ctx, list, nullptr, coordinates[axis]);
}

// Returns false if the chips of the machine do not lie on one grid of up to three axes.
static bool find_coordinates(Context *ctx, const Fabric *fabric, int chip, int32_t *coordinates) {
    const GraphTopology *graph = fabric->graph_topology;
    if (fabric->slice_count > 1)
        return false;
    if (!graph) {
        memcpy(coordinates, fabric->nodes[chip].coordinates, MAX_AXES * sizeof *coordinates);
        return true;
    }
    const char *name = graph->node_names.items[chip];
    if (*name == '(' && ends_with(name, ")")) { // a torus with dead chips keeps its names
        StringList parts = split_string(ctx, copy_string(ctx, name + 1, strlen(name) - 2), ',');
        for (int axis = 0; axis < parts.count && axis < MAX_AXES; axis++)
            coordinates[axis] = (int32_t)strtol(parts.items[axis], nullptr, 10);
        return true;
    }
    if (!graph->is_grid || graph->axis_count > MAX_AXES)
        return false;
    for (int axis = 0; axis < graph->axis_count; chip /= graph->size[axis++])
        coordinates[axis] = chip % graph->size[axis];
    return true;
}

static json_t *put_node(Context *ctx, json_t *nodes, const char *name, bool is_switch) {
    json_t *node = put_object(ctx, nodes, nullptr);
    put_string(ctx, node, "name", name);
    put_bool(ctx, node, "is_switch", is_switch);
    return node;
}

void put_nodes(Context *ctx, json_t *nodes, const Fabric *fabric) {
    const GraphTopology *graph = fabric->graph_topology;
    int chip_count = count_fabric_chips(fabric);
    int chips_per_group = graph && graph->axis_count > 1 ? graph->size[0] : fabric->chips_per_slice;
    for (int chip = 0; chip < chip_count; chip++) {
        json_t *node = put_node(ctx, nodes, format_chip_name(ctx, fabric, chip), false);
        int32_t coordinates[MAX_AXES] = {0};
        int group = chip / chips_per_group;
        if (find_coordinates(ctx, fabric, chip, coordinates))
            put_coordinates(ctx, node, "at", coordinates);
        else
            put_count(ctx, node, "group", group);
    }
    for (int node = chip_count; graph && node < graph->node_names.count; node++)
        put_node(ctx, nodes, graph->node_names.items[node], true);
    if (fabric->slice_count > 1)
        put_node(ctx, nodes, "DCN", true);
}

const char *describe_link_state(const Fabric *fabric, int link) {
    const GraphEdge *edge = get_link_edge(fabric, link);
    double nominal_rate =
        edge ? edge->bandwidth * fabric->chip->ici_efficiency : fabric->rate[get_link_kind(fabric, link)];
    if (isinf(get_link_slowdown(fabric, link)))
        return "dead";
    return get_link_rate(fabric, link) < nominal_rate * (1 - 1e-6)
               ? "slow"
               : "ok"; // a slowdown is stored in single precision
}

static void put_graph_links(Context *ctx, json_t *edges, const Fabric *fabric, const double *bytes) {
    for (int link = fabric->first_edge_link; link < count_links(fabric); link++) {
        json_t *entry = put_object(ctx, edges, nullptr);
        put_string(ctx, entry, "from", format_chip_name(ctx, fabric, get_link_source(fabric, link)));
        put_string(ctx, entry, "to", format_chip_name(ctx, fabric, get_link_target(fabric, link)));
        put_string(ctx, entry, "state", describe_link_state(fabric, link));
        put_link_load(ctx, entry, fabric, bytes, link);
    }
}

void put_links(Context *ctx, json_t *report, const Fabric *fabric, const double *bytes) {
    if (fabric->graph_topology) {
        put_nodes(ctx, put_array(ctx, report, "nodes"), fabric);
        put_graph_links(ctx, put_array(ctx, report, "cables"), fabric, bytes);
        return;
    }
    json_t *links = put_array(ctx, report, "links");
    for (int link = 0; link < fabric->chips_per_slice * LINKS_PER_CHIP; link++) {
        if (get_link_port(fabric, link) >= PORT_ON_CHIP || get_link_target(fabric, link) < 0)
            continue;
        const int32_t *from = fabric->nodes[link / LINKS_PER_CHIP].coordinates,
                      *to = fabric->nodes[get_link_target(fabric, link)].coordinates;
        int axis = link % LINKS_PER_CHIP / 2;
        json_t *entry = put_object(ctx, links, nullptr);
        put_coordinates(ctx, entry, "from", from);
        put_coordinates(ctx, entry, "to", to);
        put_string(ctx, entry, "axis", (const char[]){"xyz"[axis], 0});
        put_bool(ctx, entry, "wraps", abs(to[axis] - from[axis]) > 1);
        put_string(ctx, entry, "state", describe_link_state(fabric, link));
        put_link_load(ctx, entry, fabric, bytes, link);
    }
}
