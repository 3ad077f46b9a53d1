// Cut bounds. For each of several partitions of the machine, every part's ingress links must carry the bytes
// that it requires, and all links between parts together must carry the total crossing bytes.
#include "network/routes.h"

#include <math.h>

#include "formats/network/step_graph.h"

// The granularity of a partition: devices, chips, slices, or halves of slices.
typedef enum {
    PART_DEVICE,
    PART_CHIP,
    PART_SLICE,
    PART_HALF_X,
    PART_HALF_Y,
    PART_HALF_Z,
    PARTITION_KIND_COUNT
} PartitionKind;

typedef struct {
    const Fabric *fabric;
    PartitionKind partition;
    int32_t *part;          // by device
    double *ingress_rate;   // by part, in bytes per second
    double *required_bytes; // by part, per byte of the buffer
    int32_t *member_counts; // by part, for the current group
} Cut;

static int get_device_part(const Cut *cut, int device) {
    const Fabric *fabric = cut->fabric;
    if (cut->partition == PART_DEVICE)
        return device;
    if (cut->partition == PART_CHIP)
        return get_device_chip(fabric, device);
    if (cut->partition == PART_SLICE)
        return get_device_slice(fabric, device);
    int axis = (int)cut->partition - PART_HALF_X;
    int half = 2 * get_device_node(fabric, device)->coordinates[axis] >= fabric->size[axis] ? 1 : 0;
    return 2 * get_device_slice(fabric, device) + half;
}

// Returns the part of the first device of `chip`.
static int get_chip_part(const Cut *cut, int chip) {
    return cut->part[chip * cut->fabric->chip->devices];
}

// A switch is outside every part.
static void add_graph_ingress(const Cut *cut) {
    const Fabric *fabric = cut->fabric;
    for (int link = fabric->first_edge_link; link < count_links(fabric); link++) {
        int from = get_link_source(fabric, link), to = get_link_target(fabric, link);
        if (to >= fabric->chips_per_slice)
            continue;
        bool from_switch = from >= fabric->chips_per_slice;
        if (from_switch || get_chip_part(cut, from) != get_chip_part(cut, to))
            cut->ingress_rate[get_chip_part(cut, to)] += get_link_rate(fabric, link);
    }
}

// Edges are symmetric, so a chip's egress bandwidth equals its ingress bandwidth.
static void add_torus_ingress(const Cut *cut, int chip) {
    int part = get_chip_part(cut, chip);
    for (int port = 0; port < ICI_PORT_COUNT; port++) {
        int link = get_chip_link(chip, port);
        int other = get_link_target(cut->fabric, link);
        if (other >= 0 && get_chip_part(cut, other) != part)
            cut->ingress_rate[part] += get_link_rate(cut->fabric, link);
    }
}

static void compute_ingress_rates(const Cut *cut) {
    const Fabric *fabric = cut->fabric;
    add_graph_ingress(cut);
    for (int chip = 0; chip < count_fabric_chips(fabric); chip++) {
        int part = get_chip_part(cut, chip);
        if (fabric->slice_count > 1)
            cut->ingress_rate[part] += fabric->rate[LINK_DCN_IN];
        if (!fabric->graph_topology)
            add_torus_ingress(cut, chip);
        if (cut->partition ==
            PART_DEVICE) { // either device may use all of the chip's links, and the on-chip link
            cut->ingress_rate[part] += fabric->rate[LINK_FROM_CORE_0];
            cut->ingress_rate[part + 1] = cut->ingress_rate[part];
        }
    }
}

// Returns the fraction of the buffer that must enter a part with `inside_count` of a group's `size` members.
// Reductions can be done outside the part. `has_first` is true if the part has the source or root.
static double compute_ingress_fraction(CollectiveKind kind, double inside_count, double size,
                                       bool has_first) {
    switch (kind) {
    case COLLECTIVE_ALL_GATHER:
        return (size - inside_count) / size;
    case COLLECTIVE_REDUCE_SCATTER:
        return inside_count / size;
    case COLLECTIVE_ALL_TO_ALL:
        return inside_count * (size - inside_count) / size;
    case COLLECTIVE_ALL_REDUCE:
        return 1;
    default:
        return has_first ? 0 : 1;
    }
}

static void add_traffic_demand(const Cut *cut, const GroupRoutes *group, const StepGraph *graph) {
    for (int i = 0; i < graph->steps.count; i++) {
        const GraphStep *step = &graph->steps.items[i];
        if (!(step->flags & STEP_SEND))
            continue;
        int part = cut->part[group->devices[step->send_peer]];
        if (part != cut->part[group->devices[step->rank]])
            cut->required_bytes[part] += get_step_fraction(graph, i);
    }
}

// Returns how many times each element must cross between parts: `part_count` - 1 for a reduce-scatter, and
// twice that for an all-reduce. Other kinds have no bound beyond their ingress.
static double compute_crossing_fraction(CollectiveKind kind, int part_count) {
    if (part_count < 2)
        return 0;
    if (kind == COLLECTIVE_ALL_REDUCE)
        return 2.0 * (part_count - 1);
    return kind == COLLECTIVE_REDUCE_SCATTER ? part_count - 1 : 0;
}

// Adds one group's `required_bytes`, and returns the fraction of the buffer that must cross between parts.
static double add_group_demand(const Cut *cut, const GroupRoutes *group, CollectiveKind kind) {
    const StepGraph *graph = group->schedule->algorithm->graph;
    if (graph && graph->traffic_bytes > 0) {
        add_traffic_demand(cut, group, graph);
        return 0;
    }
    int size = count_group_members(&group->schedule->shape), part_count = 0;
    for (int i = 0; i < size; i++) {
        int part = cut->part[group->devices[i]];
        if (!cut->member_counts[part])
            part_count++;
        cut->member_counts[part]++;
    }
    for (int i = 0; i < size; i++) {
        int part = cut->part[group->devices[i]];
        if (cut->member_counts[part] && part_count > 1)
            cut->required_bytes[part] +=
                compute_ingress_fraction(kind, cut->member_counts[part], size, i == 0);
        cut->member_counts[part] = 0; // count each part once
    }
    return compute_crossing_fraction(kind, part_count);
}

// Returns the bound in seconds per buffer byte, and resets the sums in `cut` to zero.
static double compute_cut_bound(const Cut *cut, int part_count, const Routes *routes, CollectiveKind kind) {
    for (int device = 0; device < count_fabric_chips(cut->fabric) * cut->fabric->chip->devices; device++)
        cut->part[device] = get_device_part(cut, device);
    compute_ingress_rates(cut);
    double bound = 0, crossing = 0, ingress_rate = 0;
    for (int i = 0; i < routes->group_count; i++)
        crossing += add_group_demand(cut, &routes->groups[i], kind);
    for (int part = 0; part < part_count; part++) {
        if (cut->required_bytes[part] > 0)
            bound = fmax(bound, cut->required_bytes[part] / cut->ingress_rate[part]);
        ingress_rate += cut->ingress_rate[part];
        cut->required_bytes[part] = cut->ingress_rate[part] = 0;
    }
    return crossing > 0 ? fmax(bound, crossing / ingress_rate) : bound;
}

double compute_collective_lower_bound(Context *ctx, const Fabric *fabric, const Routes *routes,
                                      CollectiveKind kind, double buffer_bytes) {
    int max_part_count = 2 * count_fabric_chips(fabric);
    Cut cut = {.fabric = fabric,
               .part = NEW_ARRAY(ctx, int32_t, max_part_count),
               .ingress_rate = NEW_ARRAY(ctx, double, max_part_count),
               .required_bytes = NEW_ARRAY(ctx, double, max_part_count),
               .member_counts = NEW_ARRAY(ctx, int32_t, max_part_count)};
    PartitionKind finest = fabric->chip->devices > 1 ? PART_DEVICE : PART_CHIP;
    double bound = 0;
    for (cut.partition = finest; cut.partition < PARTITION_KIND_COUNT; cut.partition++)
        bound = fmax(bound, compute_cut_bound(&cut, max_part_count, routes, kind));
    return bound * buffer_bytes;
}
