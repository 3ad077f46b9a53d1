// Start at find_routes(). It schedules each group, routes every dimension, sums the link loads of all groups
// by stage, and partitions the groups into variants with equal loads.
#include "network/routes.h"

#include <math.h>

#include "base/arithmetic.h"
#include "network/step_graph/steps.h"

constexpr int MAX_AXIS_LENGTH = 1024; // routing time is linear in the axis length

static GroupShape compute_pair_shape(const Fabric *fabric, const int32_t *pair) {
    GroupShape shape = {.devices_per_chip = 1, .chips_per_slice = 1, .slice_count = 1};
    if (get_device_chip(fabric, pair[0]) == get_device_chip(fabric, pair[1]))
        shape.devices_per_chip = 2;
    else if (get_device_slice(fabric, pair[0]) == get_device_slice(fabric, pair[1]))
        shape.chips_per_slice = 2;
    else
        shape.slice_count = 2;
    return shape;
}

// Groups of one shape share a schedule.
static void schedule_groups(Context *ctx, const Fabric *fabric, Routes *routes, const Groups *device_groups,
                            CollectiveKind kind, const Algorithm *requested, XlaConditions conditions) {
    int device_count = count_fabric_chips(fabric) * fabric->chip->devices;
    const Groups *sorted =
        kind == COLLECTIVE_PERMUTE ? device_groups : sort_groups_by_device(ctx, device_groups, device_count);
    Map schedules = {0};
    for (int i = 0; i < device_groups->count; i++) {
        const int32_t *ranked = get_group_members(device_groups, i), *by_id = get_group_members(sorted, i);
        GroupShape shape = kind == COLLECTIVE_PERMUTE
                               ? compute_pair_shape(fabric, ranked)
                               : compute_group_shape(fabric, by_id, ranked, get_group_size(device_groups, i));
        const Schedule *schedule = map_get(&schedules, &shape, sizeof shape);
        if (!schedule) {
            const Algorithm *algorithm = requested;
            if (!requested || !can_run_collective(requested, kind))
                algorithm = select_xla_algorithm(fabric->chip, kind, &shape, conditions);
            schedule = create_schedule(ctx, fabric, algorithm, kind, shape);
            map_put(ctx, &schedules, &schedule->shape, sizeof shape, schedule);
        }
        routes->groups[i] = (GroupRoutes){.schedule = schedule,
                                          .devices = schedule->is_rank_ordered ? ranked : by_id,
                                          .stages = NEW_ARRAY(ctx, StageLoad, schedule->stages.count)};
        routes->stage_count = (int)max_int(routes->stage_count, schedule->stages.count);
    }
}

// Routes every line of dimension `index`, and records the maximum wire latency in the stages that use it.
static void route_dimension(Router *router, GroupRoutes *group, int index, int32_t *line_devices) {
    const Schedule *schedule = group->schedule;
    const ScheduleDimension *dimension = &schedule->dimensions.items[index];
    if (dimension->pattern == PATTERN_CUSTOM) {
        route_step_graph(router, group);
        return;
    }
    double max_wire_s = 0;
    for (int line = 0, total_line_count = count_dimension_lines(schedule, dimension); line < total_line_count;
         line++) {
        for (int position = 0; position < dimension->size; position++)
            line_devices[position] = group->devices[get_line_member(dimension, line, position)];
        double wire_s = route_line(router, dimension->pattern, line_devices, dimension->size);
        max_wire_s = wire_s > max_wire_s ? wire_s : max_wire_s;
    }
    for (int stage = 0; stage < schedule->stages.count; stage++)
        for (int color = 0; color < schedule->color_count; color++)
            if (schedule->stages.items[stage].dimension[color] == index)
                group->stages[stage].wire_s[color] = (float)max_wire_s;
}

static void route_groups(Context *ctx, const Fabric *fabric, Routes *routes) {
    int64_t dimension_count = 0, max_group_size = 0;
    for (int i = 0; i < routes->group_count; i++) {
        const Schedule *schedule = routes->groups[i].schedule;
        routes->groups[i].first_dimension = (int)dimension_count;
        dimension_count += schedule->dimensions.count;
        max_group_size = max_int(max_group_size, count_group_members(&schedule->shape));
    }
    Router router = {.ctx = ctx, .fabric = fabric};
    int32_t *starts = NEW_ARRAY(ctx, int32_t, dimension_count + 1);
    int32_t *line = NEW_ARRAY(ctx, int32_t, max_group_size);
    for (int i = 0; i < routes->group_count; i++) {
        GroupRoutes *group = &routes->groups[i];
        for (int index = 0; index < group->schedule->dimensions.count; index++) {
            route_dimension(&router, group, index, line);
            starts[group->first_dimension + index + 1] = router.loads.count;
        }
        if (i == 0) // the other groups usually have as many loads
            RESERVE(ctx, &router.loads,
                    min_int((int64_t)router.loads.count * routes->group_count, MAX_LINK_USES));
    }
    routes->loads = router.loads.items;
    routes->load_starts = starts;
}

void add_stage_bytes(const Routes *routes, const GroupRoutes *group, int stage, double bytes,
                     double *link_bytes) {
    if (stage >= group->schedule->stages.count)
        return;
    for (int color = 0; color < group->schedule->color_count; color++) {
        double member_bytes = bytes * group->schedule->stages.items[stage].buffer_fraction[color];
        LoadRange range = get_stage_loads(routes, group, stage, color);
        for (const RouteLoad *load = range.first; load < range.end; load++)
            link_bytes[load->link] += member_bytes * load->bytes;
    }
}

void add_link_bytes(const Fabric *fabric, const Routes *routes, double bytes, double *link_bytes) {
    for (int link = 0; link < count_links(fabric); link++)
        link_bytes[link] += bytes * routes->link_bytes[link];
}

// Raises `busy_s` to the time of the busiest link of each kind that a group uses in a stage.
static void update_port_busy_times(Context *ctx, const Fabric *fabric, const Routes *routes,
                                   const GroupRoutes *group, int stage, const double *link_bytes,
                                   float *busy_s) {
    double max_bytes[LINKS_PER_CHIP] = {0}; // by link kind, scaled by each link's slowdown
    for (int color = 0; color < group->schedule->color_count; color++) {
        LoadRange range = get_stage_loads(routes, group, stage, color);
        for (const RouteLoad *load = range.first; load < range.end; load++) {
            double bytes = link_bytes[load->link] * get_link_slowdown(fabric, load->link);
            int kind = get_link_kind(fabric, load->link);
            if (bytes > max_bytes[kind])
                max_bytes[kind] = bytes;
        }
    }
    for (int kind = 0; kind < LINKS_PER_CHIP; kind++) {
        if (max_bytes[kind] == 0)
            continue;
        if (fabric->rate[kind] == 0)
            fail(ctx, "%s has no network between slices; give it one with --set dcn.bandwidth=6.25GB/s",
                 fabric->chip->generation);
        Port port = get_link_kind_port(kind);
        busy_s[port] = fmaxf(busy_s[port], (float)(max_bytes[kind] / fabric->rate[kind]));
    }
}

double get_bottleneck_time(const StageLoad *load) {
    double longest_s = 0;
    for (int port = 0; port < PORT_COUNT; port++)
        longest_s = fmax(longest_s, load->busy_s[port]);
    return longest_s;
}

double compute_stall_factor(const StageLoad *load) {
    return load->flows_s > 0 ? fmax(load->flows_s / get_bottleneck_time(load), 1) : 1;
}

double compute_busy_time(const Fabric *fabric, const double *link_bytes, int link) {
    return link_bytes[link] > 0 ? link_bytes[link] / get_link_rate(fabric, link) : 0;
}

BottleneckTimes compute_bottleneck_times(const Fabric *fabric, const double *bytes) {
    BottleneckTimes bottleneck = {0};
    for (int link = 0; link < count_links(fabric); link++) {
        double *max_s = get_link_port(fabric, link) == PORT_DCN ? &bottleneck.dcn_s : &bottleneck.ici_s;
        double busy_s = compute_busy_time(fabric, bytes, link);
        *max_s = busy_s > *max_s ? busy_s : *max_s;
    }
    return bottleneck;
}

// Assumes that the groups run their stages in lockstep. Where they may not, the engine simulates contention
// on each link.
static void accumulate_link_loads(Context *ctx, const Fabric *fabric, Routes *routes) {
    double *stage_bytes = fabric->scratch;
    int total_link_count = count_links(fabric);
    float *total = NEW_ARRAY(ctx, float, total_link_count);
    for (int stage = 0; stage < routes->stage_count; stage++) {
        for (int i = 0; i < routes->group_count; i++)
            add_stage_bytes(routes, &routes->groups[i], stage, 1, stage_bytes);
        for (int i = 0; i < routes->group_count; i++)
            if (stage < routes->groups[i].schedule->stages.count)
                update_port_busy_times(ctx, fabric, routes, &routes->groups[i], stage, stage_bytes,
                                       routes->groups[i].stages[stage].busy_s);
        for (int link = 0; link < total_link_count; link++) {
            total[link] += (float)stage_bytes[link];
            stage_bytes[link] = 0;
        }
    }
    routes->link_bytes = total;
}

static void clear_stage_bytes(const Routes *routes, const GroupRoutes *group, int stage, double *link_bytes) {
    for (int color = 0; color < group->schedule->color_count; color++) {
        LoadRange range = get_stage_loads(routes, group, stage, color);
        for (const RouteLoad *load = range.first; load < range.end; load++)
            link_bytes[load->link] = 0;
    }
}

static void compute_uncontended_times(Context *ctx, const Fabric *fabric, const Routes *routes,
                                      GroupRoutes *group) {
    double *stage_bytes = fabric->scratch;
    for (int stage = 0; stage < group->schedule->stages.count; stage++) {
        StageLoad uncontended = group->stages[stage];
        if (routes->group_count > 1) {
            uncontended = (StageLoad){0};
            add_stage_bytes(routes, group, stage, 1, stage_bytes);
            update_port_busy_times(ctx, fabric, routes, group, stage, stage_bytes, uncontended.busy_s);
            clear_stage_bytes(routes, group, stage, stage_bytes);
        }
        group->stages[stage].uncontended_s = (float)get_bottleneck_time(&uncontended);
    }
}

// Groups share a variant if they have the same schedule and bitwise equal loads.
static void find_variants(Context *ctx, Routes *routes) {
    Map by_schedule = {0};
    routes->variant_of_group = NEW_ARRAY(ctx, int32_t, routes->group_count);
    for (int i = 0; i < routes->group_count; i++) {
        const GroupRoutes *group = &routes->groups[i];
        Map *by_load = map_get(&by_schedule, &group->schedule, sizeof group->schedule);
        if (!by_load) {
            by_load = NEW(ctx, Map);
            map_put(ctx, &by_schedule, &group->schedule, sizeof group->schedule, by_load);
        }
        size_t size = (size_t)group->schedule->stages.count * sizeof(StageLoad);
        const int32_t *known = map_get(by_load, group->stages, size);
        routes->variant_of_group[i] = known ? *known : routes->variants.count;
        if (!known) {
            PUSH(ctx, &routes->variants, i);
            map_put(ctx, by_load, group->stages, size, &routes->variant_of_group[i]);
        }
    }
}

const Routes *find_routes(Context *ctx, const Fabric *fabric, const Groups *device_groups,
                          CollectiveKind kind, const Algorithm *algorithm, XlaConditions conditions) {
    for (int axis = 0; axis < MAX_AXES; axis++)
        if (fabric->size[axis] > MAX_AXIS_LENGTH && !fabric->graph_topology)
            fail(ctx, "collectives are routed on axes of up to %d chips, and this slice has one of %d",
                 MAX_AXIS_LENGTH, fabric->size[axis]);
    Routes *routes = NEW(ctx, Routes);
    routes->group_count = device_groups->count;
    routes->groups = NEW_ARRAY(ctx, GroupRoutes, device_groups->count);
    schedule_groups(ctx, fabric, routes, device_groups, kind, algorithm, conditions);
    route_groups(ctx, fabric, routes);
    accumulate_link_loads(ctx, fabric, routes);
    if (algorithm && algorithm->graph && algorithm->graph->traffic_bytes == 0)
        simulate_step_flows(ctx, fabric, routes);
    find_variants(ctx, routes);
    for (int i = 0; i < routes->variants.count; i++)
        compute_uncontended_times(ctx, fabric, routes, &routes->groups[routes->variants.items[i]]);
    return routes;
}
