// Start at estimate_collective_cost(). A collective's groups are routed once, for one byte (routes.c), and
// those loads are then turned into time for each size (phases.c). Both results are cached here.
#include "network/network.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "machine/faults/faults.h"
#include "network/packet/queues.h"
#include "network/phases.h"
#include "network/routes.h"
#include "network/step_graph/steps.h"

struct Network {
    Context *ctx;
    const Machine *machine;
    const Placement *placement;
    const Fabric *fabric;
    const Algorithm *algorithm; // nullptr for XLA's choice
    const Algorithm *custom;    // from --schedule or --traffic, or nullptr
    bool uses_packets, has_warned;
    double jitter;
    Network *healthy; // itself, if no link is faulty
    const double *chip_slowdowns;
    bool is_custom_used;
    StringList other_collectives; // "all-gather among 8", of each that `custom` does not apply to
    Map route_cache;              // from a RouteCacheKey to its RouteCacheEntry
};

typedef struct {
    const Groups *groups;
    int32_t kind;                       // see get_routing_kind()
    int32_t is_below_offload_threshold; // wide, so that the key has no padding
} RouteCacheKey;

typedef struct {
    RouteCacheKey key;
    const Routes *routes;
    Map costs;    // from a CostKey to its CollectiveCost
    Map rankings; // see rank_groups()
} RouteCacheEntry;

typedef struct {
    double bytes;
    int32_t kind;
    bool operand_in_hbm, result_in_hbm, overlapped, on_sparsecore; // which leaves the key no padding
} CostKey;

static const Algorithm *read_custom_algorithm(Context *ctx, const NetworkConfig *config) {
    const char *schedule = config->schedule_path, *traffic = config->traffic_path;
    if (!schedule && !traffic)
        return nullptr;
    if (schedule && traffic)
        fail_usage(ctx, "give only one of --schedule and --traffic");
    StepGraph *graph;
    if (schedule) {
        graph = read_msccl(ctx, read_source(ctx, schedule));
        verify_step_graph(ctx, graph);
    } else {
        graph = read_traffic(ctx, read_source(ctx, traffic));
    }
    Algorithm *algorithm = NEW(ctx, Algorithm);
    *algorithm = (Algorithm){.name = graph->name, .is_single_ring = graph->is_pipelined, .graph = graph};
    for (int i = 0; i < ALGORITHM_COUNT; i++)
        if (!strcmp(algorithms[i].name, graph->name))
            algorithm->name = format_string(ctx, "%s, yours", graph->name);
    return algorithm;
}

static Network *create_healthy_network(const Network *network) {
    Network *healthy = copy_array(network->ctx, network, 1, sizeof *network);
    healthy->fabric = create_fabric(network->ctx, network->machine);
    healthy->healthy = healthy;
    healthy->has_warned = true;
    return healthy;
}

Network *create_network(Context *ctx, const Machine *machine, const Placement *placement,
                        const NetworkConfig *config) {
    Fabric *fabric = create_fabric(ctx, machine);
    apply_link_faults(ctx, fabric, &config->faults);
    Network *network = NEW(ctx, Network);
    *network = (Network){.ctx = ctx, .machine = machine, .placement = placement, .fabric = fabric};
    network->algorithm = config->algorithm;
    network->uses_packets = config->uses_packets;
    if (network->uses_packets && count_fabric_chips(fabric) > MAX_PACKET_MODEL_CHIPS)
        fail(ctx, "--network packet is for up to %d chips, and this machine has %d", MAX_PACKET_MODEL_CHIPS,
             count_fabric_chips(fabric));
    network->custom = read_custom_algorithm(ctx, config);
    network->chip_slowdowns = compute_chip_slowdowns(ctx, fabric, &config->faults);
    network->jitter = config->faults.jitter;
    network->healthy = fabric->is_faulty ? create_healthy_network(network) : network;
    return network;
}

Network *get_healthy_network(Network *network) {
    return network->healthy;
}

const Fabric *get_network_fabric(const Network *network) {
    return network->fabric;
}

bool uses_packet_model(const Network *network) {
    return network->uses_packets;
}

double get_network_jitter(const Network *network) {
    return network->jitter;
}

static bool uses_custom_algorithm(const Network *network, const Collective *collective) {
    if (!network->custom || !can_run_collective(network->custom, collective->kind))
        return false;
    for (int i = 0; i < collective->groups->count; i++)
        if (get_group_size(collective->groups, i) != network->custom->graph->rank_count)
            return false;
    return true;
}

static double sum_bottleneck_times(const Routes *routes) {
    double time_s = 0;
    if (!routes->group_count)
        return 0;
    const GroupRoutes *first = &routes->groups[0];
    for (int stage = 0; stage < first->schedule->stages.count; stage++)
        time_s += get_bottleneck_time(&first->stages[stage]);
    return time_s;
}

// Selects the algorithm for a graph topology, which XLA does not support: the fastest for a large buffer.
// Ties within 1% go to the later entry of `algorithms`, which has fewer steps.
static const Routes *select_best_routes(Context *ctx, const Fabric *fabric, const Groups *device_groups) {
    const Routes *best = nullptr;
    for (int i = ALGORITHM_COUNT - 1; i > ALGORITHM_RING; i--) {
        const Routes *routes =
            find_routes(ctx, fabric, device_groups, COLLECTIVE_ALL_REDUCE, &algorithms[i], (XlaConditions){});
        if (!best || sum_bottleneck_times(routes) < 0.99 * sum_bottleneck_times(best))
            best = routes;
    }
    return best;
}

// Returns the cache key for `kind`. Kinds with the same routes share a key, and the custom algorithm has its
// own.
static CollectiveKind get_routing_kind(CollectiveKind kind, bool is_custom) {
    if (is_custom)
        return COLLECTIVE_KIND_COUNT;
    return is_reduction_like(kind) ? COLLECTIVE_ALL_REDUCE : kind;
}

// Returns the device of each rank of a custom algorithm. Its author cannot know a mesh's device order, so
// ranks are in order of device id unless the user listed the devices.
static const Groups *get_ranked_devices(Context *ctx, const Network *network, const Groups *device_groups) {
    return network->placement->mesh.count ? sort_group_members(ctx, device_groups) : device_groups;
}

static RouteCacheEntry *get_route_cache_entry(Network *network, const Collective *collective) {
    Context *ctx = network->ctx;
    bool is_custom = uses_custom_algorithm(network, collective);
    RouteCacheKey key = {collective->groups, get_routing_kind(collective->kind, is_custom),
                         is_below_offload_threshold(network->fabric->chip, collective)};
    RouteCacheEntry *entry = map_get(&network->route_cache, &key, sizeof key);
    if (entry)
        return entry;
    const Groups *device_groups = map_group_ids(ctx, collective->groups, network->placement->device);
    if (is_custom)
        device_groups = get_ranked_devices(ctx, network, device_groups);
    XlaConditions conditions = {.fills_slice =
                                    network->placement->count % network->machine->slice.device_count == 0,
                                .is_below_offload_threshold = key.is_below_offload_threshold};
    entry = NEW(ctx, RouteCacheEntry);
    entry->key = key;
    const Algorithm *algorithm = is_custom ? network->custom : network->algorithm;
    const GraphTopology *graph_topology = network->fabric->graph_topology;
    if (!algorithm && graph_topology && !graph_topology->is_grid && is_reduction_like(collective->kind))
        entry->routes = select_best_routes(ctx, network->fabric, device_groups);
    else
        entry->routes =
            find_routes(ctx, network->fabric, device_groups, collective->kind, algorithm, conditions);
    map_put(ctx, &network->route_cache, &entry->key, sizeof key, entry);
    return entry;
}

const Routes *get_collective_routes(Network *network, const Collective *collective) {
    if (uses_custom_algorithm(network, collective)) {
        network->is_custom_used = true;
    } else if (network->custom && collective->groups->count) {
        const char *description =
            format_string(network->ctx, "%s among %d", get_collective_name(collective->kind),
                          get_group_size(collective->groups, 0));
        if (!string_list_contains(network->other_collectives, description))
            PUSH(network->ctx, &network->other_collectives, description);
    }
    return get_route_cache_entry(network, collective)->routes;
}

// Returns the aspects of a collective on ICI that no measurement covers.
static StringList list_unvalidated_parts(const Network *network, CollectiveKind kind,
                                         const GroupShape *shape) {
    Context *ctx = network->ctx;
    const Fabric *fabric = network->fabric;
    StringList parts = {0};
    if (fabric->is_faulty)
        PUSH(ctx, &parts, "faulty links");
    if (fabric->graph_topology)
        PUSH(ctx, &parts, "a network given as a graph");
    else if (network->algorithm || network->custom)
        PUSH(ctx, &parts, "an algorithm that XLA did not choose");
    if (is_twisted(fabric))
        PUSH(ctx, &parts, "a twisted torus, beyond its all-to-all speed-up");
    else if (fabric->wraps[0] && fabric->wraps[1] && fabric->wraps[2])
        PUSH(ctx, &parts, "a wrapped 3D torus");
    if (kind == COLLECTIVE_BROADCAST)
        PUSH(ctx, &parts, "a broadcast");
    if ((kind == COLLECTIVE_REDUCE_SCATTER || kind == COLLECTIVE_PERMUTE) &&
        network->machine->slice.host_count > 1)
        PUSH(ctx, &parts, format_string(ctx, "a %s beyond one host", get_collective_name(kind)));
    if (count_group_axes(shape) == 1 && fabric->chips_per_slice > 32 && !fabric->graph_topology)
        PUSH(ctx, &parts, "groups along one axis of a large slice");
    return parts;
}

// Returns whether the part on ICI is unvalidated. Warns once for ICI and once for DCN, so that a report stays
// short.
static bool warn_if_unvalidated(Network *network, CollectiveKind kind, const GroupShape *shape) {
    if (shape->slice_count > 1)
        add_warning(
            network->ctx,
            "DCN times are unvalidated: they rest on one rough measurement and on whole training steps");
    if (shape->chips_per_slice <= 1)
        return false;
    StringList parts = list_unvalidated_parts(network, kind, shape);
    if (parts.count && !network->has_warned)
        add_warning(network->ctx, "collective times are unvalidated here: no measurement covers %s",
                    join_strings(network->ctx, parts, "; or "));
    network->has_warned |= parts.count > 0;
    return parts.count > 0;
}

typedef struct {
    GroupCost cost;
    int variant;
} RankedCost;

static int compare_by_time_descending(const void *left, const void *right) {
    const RankedCost *a = left, *b = right;
    if (a->cost.time_s == b->cost.time_s)
        return a->variant - b->variant;
    return a->cost.time_s < b->cost.time_s ? 1 : -1;
}

// Returns each group's variant index after sorting, given each variant's `position`. Results are interned, so
// the engine can compare partitions by pointer.
static const int32_t *rank_groups(Context *ctx, RouteCacheEntry *entry, const int32_t *position) {
    const Routes *routes = entry->routes;
    size_t size = (size_t)routes->variants.count * sizeof *position;
    int32_t *positions = map_get(&entry->rankings, position, size);
    if (positions)
        return positions;
    positions = NEW_ARRAY(ctx, int32_t, routes->group_count);
    for (int group = 0; group < routes->group_count; group++)
        positions[group] = position[routes->variant_of_group[group]];
    map_put(ctx, &entry->rankings, position, size, positions);
    return positions;
}

static CollectiveCost *estimate_variant_costs(const Network *network, const Collective *collective,
                                              RouteCacheEntry *entry) {
    const Routes *routes = entry->routes;
    Context *ctx = network->ctx;
    const Fabric *fabric = network->fabric;
    int count = routes->variants.count;
    RankedCost *ranked = NEW_ARRAY(ctx, RankedCost, count);
    for (int i = 0; i < count; i++) {
        const GroupRoutes *group = &routes->groups[routes->variants.items[i]];
        ranked[i] = (RankedCost){estimate_group_cost(ctx, fabric, collective, group), i};
    }
    qsort(ranked, (size_t)count, sizeof *ranked, compare_by_time_descending);
    GroupCost *variants = NEW_ARRAY(ctx, GroupCost, count + 1); // without groups, one that takes no time
    int32_t *position = NEW_ARRAY(ctx, int32_t, count);
    variants[0].algorithm = algorithms[ALGORITHM_DIRECT].name;
    for (int i = 0; i < count; i++) {
        variants[i] = ranked[i].cost;
        position[ranked[i].variant] = i;
    }
    CollectiveCost *cost = NEW(ctx, CollectiveCost);
    cost->variant_count = count ? count : 1;
    cost->variants = variants;
    cost->variant_of_group = count > 1 ? rank_groups(ctx, entry, position) : nullptr;
    return cost;
}

const CollectiveCost *estimate_collective_cost(Network *network, const Collective *collective) {
    RouteCacheEntry *entry = get_route_cache_entry(network, collective);
    CostKey key = {.bytes = collective->bytes,
                   .kind = collective->kind,
                   .operand_in_hbm = collective->operand_in_hbm,
                   .result_in_hbm = collective->result_in_hbm,
                   .overlapped = collective->overlapped,
                   .on_sparsecore = collective->on_sparsecore};
    CollectiveCost *cost = map_get(&entry->costs, &key, sizeof key);
    if (cost)
        return cost;
    const Routes *routes = entry->routes;
    cost = estimate_variant_costs(network, collective, entry);
    for (int i = 0; i < routes->variants.count; i++)
        cost->is_unvalidated |= warn_if_unvalidated(
            network, collective->kind, &routes->groups[routes->variants.items[i]].schedule->shape);
    map_put(network->ctx, &entry->costs, copy_array(network->ctx, &key, 1, sizeof key), sizeof key, cost);
    return cost;
}

double get_device_slowdown(const Network *network, int program_device) {
    int chip = get_device_chip(network->fabric, network->placement->device[program_device]);
    return network->chip_slowdowns ? network->chip_slowdowns[chip] : 1;
}

CollectiveLimits compute_collective_limits(Context *ctx, Network *network, const Collective *collective) {
    const Routes *routes = get_route_cache_entry(network, collective)->routes;
    double *bytes = NEW_ARRAY(ctx, double, count_links(network->fabric));
    add_link_bytes(network->fabric, routes, count_passes(collective->kind) * get_buffer_bytes(collective),
                   bytes);
    return (CollectiveLimits){compute_collective_lower_bound(ctx, network->fabric, routes, collective->kind,
                                                             get_buffer_bytes(collective)),
                              bytes};
}

StringList list_algorithm_names(Context *ctx, CollectiveKind kind) {
    StringList names = {0};
    for (int i = 0; i < ALGORITHM_COUNT; i++)
        if (can_run_collective(&algorithms[i], kind))
            PUSH(ctx, &names, algorithms[i].name);
    return names;
}

void require_custom_algorithm_used(const Network *network) {
    if (!network->custom)
        return;
    Context *ctx = network->ctx;
    const StepGraph *graph = network->custom->graph;
    const char *scope = format_string(ctx, "%s is for %s among %d devices", graph->file,
                                      get_collective_name(graph->kind), graph->rank_count);
    const char *others = join_strings(ctx, network->other_collectives, " or ");
    if (!network->is_custom_used)
        fail(ctx, "%s, %s%s", scope, *others ? "not for " : "and the program has no collective", others);
    if (*others)
        add_warning(ctx, "%s, and does not apply to %s", scope, others);
}

void write_schedule(Buffer *out, Network *network, const Collective *collective) {
    constexpr int MAX_EXPORTED_RANKS = 256;
    Context *ctx = out->ctx;
    const GroupRoutes *group = get_route_cache_entry(network, collective)->routes->groups;
    const Algorithm *algorithm = group->schedule->algorithm;
    int size = count_group_members(&group->schedule->shape);
    if (!get_msccl_collective_name(collective->kind) || algorithm->graph || size > MAX_EXPORTED_RANKS ||
        (collective->kind == COLLECTIVE_ALL_TO_ALL && algorithm != &algorithms[ALGORITHM_DIRECT]))
        fail_usage(ctx,
                   "--export-schedule writes our all-reduce, all-gather, reduce-scatter or direct "
                   "all-to-all, for up to %d devices",
                   MAX_EXPORTED_RANKS);
    const Groups *device_groups = map_group_ids(ctx, collective->groups, network->placement->device);
    const int32_t *ranked = get_group_members(get_ranked_devices(ctx, network, device_groups), 0);
    int32_t *ranks = NEW_ARRAY(ctx, int32_t, size);
    for (int member = 0; member < size; member++)
        while (ranked[ranks[member]] != group->devices[member])
            ranks[member]++;
    write_msccl(out, lower_schedule(ctx, network->fabric, group, collective->kind, ranks));
}
