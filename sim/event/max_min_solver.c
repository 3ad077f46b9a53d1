// Max-min fairness by progressive filling. Rates change only when a flow starts or ends on a contended
// resource (demand above capacity), and are recomputed for the connected component of flows that share
// contended resources. A level rises from 0; each flow takes that much of its dominant resource, and is
// frozen when it reaches its full rate or one of its resources saturates.
#include "event/max_min_solver.h"

#include <math.h>

#include "base/arithmetic.h"

constexpr double LOAD_TOLERANCE = 1e-5; // fractions are floats, so their sums are inexact

// The solver rounds once per filling pass, so a load can exceed the capacity by a few times LOAD_TOLERANCE.
constexpr double MAX_RESOURCE_LOAD = 1.01;

// On a saturated resource, a low-priority flow gets 1 / LOW_PRIORITY_WEIGHT of another flow's allocation. Its
// rate is therefore never 0, and its end time is finite.
constexpr double LOW_PRIORITY_WEIGHT = 1024;

// Solving at every flow's end takes quadratic time. In a component with more than QUANTIZATION_USAGE_COUNT
// usages, end times are therefore rounded up to one of END_TIME_QUANTA times between now and the last end.
constexpr int QUANTIZATION_USAGE_COUNT = 4096;
constexpr int END_TIME_QUANTA = 64;

typedef struct {
    Flow *flow;
    const ResourceUsage *usage;
} ResourceUser;

typedef struct {
    LIST(ResourceUser) users;
    double demand; // of its users at their full rates
    // Temporary state of the solver.
    double remaining_capacity; // after the frozen flows
    double unfrozen_load;      // load of the unfrozen flows at level 1
    bool is_bottleneck;
    int64_t epoch, verified_epoch;
} Resource;

typedef LIST(Flow *) FlowList;

struct MaxMinSolver {
    EventQueue *queue;
    Resource *resources;
    Event solve_event;        // runs after simultaneous events, to batch their changes
    LIST(Resource *) changed; // since the last solution, and contended before or after the change
    int64_t epoch;
    int resource_count, active_flow_count;
    FlowList flows; // of the component being solved
    LIST(Resource *) contended;
};

static Resource *get_resource(const Flow *flow, const ResourceUsage *usage) {
    return &flow->solver->resources[flow->first_resource + usage->resource];
}

static double get_usage_load(const Flow *flow, const ResourceUsage *usage) {
    return (1 - flow->idle_fraction) * usage->fraction * usage->multiplicity;
}

static bool is_contended(const Resource *resource) {
    return resource->demand > 1 + LOAD_TOLERANCE;
}

static void add_to_component(MaxMinSolver *solver, Flow *flow) {
    if (flow->epoch == solver->epoch)
        return;
    flow->epoch = solver->epoch;
    PUSH(solver->queue->ctx, &solver->flows, flow);
}

// Collects the flows connected to `first` by contended resources, and sets their weights. Returns their total
// usage count.
static int64_t collect_component(MaxMinSolver *solver, Flow *first) {
    int64_t usage_count = 0;
    solver->flows.count = 0;
    solver->contended.count = 0;
    add_to_component(solver, first);
    for (int i = 0; i < solver->flows.count; i++) {
        Flow *flow = solver->flows.items[i];
        usage_count += flow->usage_count;
        flow->weight = 0;
        for (const ResourceUsage *usage = flow->usages; usage < flow->usages + flow->usage_count; usage++) {
            Resource *resource = get_resource(flow, usage);
            if (!is_contended(resource))
                continue;
            double fraction = (1 - flow->idle_fraction) * usage->fraction *
                              (flow->is_low_priority ? LOW_PRIORITY_WEIGHT : 1);
            if (fraction > flow->weight)
                flow->weight = fraction;
            if (resource->epoch == solver->epoch)
                continue;
            resource->epoch = solver->epoch;
            PUSH(solver->queue->ctx, &solver->contended, resource);
            for (int k = 0; k < resource->users.count; k++)
                add_to_component(solver, resource->users.items[k].flow);
        }
    }
    return usage_count;
}

// A frozen flow has weight 0, and its `level` is its rate.
static bool is_frozen(const Flow *flow) {
    return flow->weight == 0;
}

static void sum_resource_load(Resource *resource) {
    resource->remaining_capacity = 1;
    resource->unfrozen_load = 0;
    for (int i = 0; i < resource->users.count; i++) {
        const ResourceUser *user = &resource->users.items[i];
        if (is_frozen(user->flow))
            resource->remaining_capacity -= user->flow->level * get_usage_load(user->flow, user->usage);
        else
            resource->unfrozen_load += get_usage_load(user->flow, user->usage) / user->flow->weight;
    }
}

// Returns the level at which the unfrozen flows saturate `resource`.
static double compute_saturation_level(const Resource *resource) {
    return fmax(resource->remaining_capacity, LOAD_TOLERANCE) / resource->unfrozen_load;
}

// Limits the level of each unfrozen user of `resource` to its saturation level.
static void clamp_user_levels(const Resource *resource) {
    double saturation_level = compute_saturation_level(resource);
    for (int i = 0; i < resource->users.count; i++) {
        Flow *flow = resource->users.items[i].flow;
        if (!is_frozen(flow) && saturation_level < flow->level)
            flow->level = saturation_level;
    }
}

// Returns true if no unfrozen user of `resource` is limited by another constraint before `resource`
// saturates.
static bool is_saturated_first(const Resource *resource) {
    double saturation_level = compute_saturation_level(resource);
    for (int i = 0; i < resource->users.count; i++) {
        const Flow *flow = resource->users.items[i].flow;
        if (!is_frozen(flow) && flow->level < saturation_level * (1 - LOAD_TOLERANCE))
            return false;
    }
    return true;
}

static void freeze_flow(Flow *flow) {
    if (is_frozen(flow))
        return;
    flow->level /= flow->weight;
    flow->weight = 0;
}

// Gives each unfrozen flow the highest level that its resources allow, and removes resources without unfrozen
// flows from `contended`.
static void find_levels(MaxMinSolver *solver) {
    FlowList flows = solver->flows;
    for (int i = 0; i < flows.count; i++)
        if (!is_frozen(flows.items[i]))
            flows.items[i]->level = flows.items[i]->weight; // its full rate

    int unfrozen_count = 0;
    for (int i = 0; i < solver->contended.count; i++) {
        Resource *resource = solver->contended.items[i];
        sum_resource_load(resource);
        if (resource->unfrozen_load > 0) {
            clamp_user_levels(resource);
            solver->contended.items[unfrozen_count++] = resource;
        }
    }
    solver->contended.count = unfrozen_count;
}

// All bottlenecks are found before any flow is frozen, since freezing changes a flow's level.
static void freeze_bottlenecked_flows(MaxMinSolver *solver) {
    for (int i = 0; i < solver->contended.count; i++) {
        Resource *resource = solver->contended.items[i];
        resource->is_bottleneck = is_saturated_first(resource);
    }
    for (int i = 0; i < solver->contended.count; i++) {
        const Resource *resource = solver->contended.items[i];
        if (!resource->is_bottleneck)
            continue;
        for (int k = 0; k < resource->users.count; k++)
            freeze_flow(resource->users.items[k].flow);
    }
}

// Freezes every flow whose limit is final, which includes the flow with the lowest level. Returns true if an
// unfrozen flow remains.
static bool run_filling_pass(MaxMinSolver *solver) {
    find_levels(solver);
    freeze_bottlenecked_flows(solver);
    bool has_unfrozen_flow = false;
    for (int i = 0; i < solver->flows.count; i++) {
        Flow *flow = solver->flows.items[i];
        bool has_full_rate = flow->level == flow->weight;
        if (has_full_rate)
            freeze_flow(flow);
        if (!is_frozen(flow))
            has_unfrozen_flow = true;
    }
    return has_unfrozen_flow;
}

static void set_rate(Flow *flow, Time now, double rate) {
    if (now > flow->update_time) {
        flow->remaining = fmax(0, flow->remaining - flow->rate * (double)(now - flow->update_time));
        flow->update_time = now;
    }
    flow->rate = rate;
}

// Returns picoseconds from `now` to the flow's end. `update_time` is later than `now` for a postponed flow.
static double get_time_to_end(const Flow *flow, Time now) {
    return (double)(flow->update_time - now) + flow->remaining / flow->rate;
}

static void solve_component(MaxMinSolver *solver, Flow *first) {
    bool is_large = collect_component(solver, first) > QUANTIZATION_USAGE_COUNT;
    bool has_unfrozen_flow = !is_frozen(first);
    if (!has_unfrozen_flow) // none of its resources is contended
        first->level = 1;
    while (has_unfrozen_flow)
        has_unfrozen_flow = run_filling_pass(solver);

    Time now = solver->queue->now;
    double last_end = 0;
    for (int i = 0; i < solver->flows.count; i++) {
        Flow *flow = solver->flows.items[i];
        ASSERT(solver->queue->ctx, flow->level > 0 && flow->level <= 1 + LOAD_TOLERANCE);
        set_rate(flow, now, flow->level);
        last_end = fmax(last_end, get_time_to_end(flow, now));
    }
    for (int i = 0; i < solver->flows.count; i++) {
        Flow *flow = solver->flows.items[i];
        double end = get_time_to_end(flow, now);
        if (is_large && end > 0)
            end = ceil(end / last_end * END_TIME_QUANTA) / END_TIME_QUANTA * last_end;
        schedule_event(solver->queue, &flow->end_event, round_to_time(end));
    }
}

static double compute_load(const Resource *resource) {
    double load = 0;
    for (const ResourceUser *user = resource->users.items;
         user < resource->users.items + resource->users.count; user++)
        load += user->flow->rate * get_usage_load(user->flow, user->usage);
    return load;
}

static void solve_changed_resources(void *user_data) {
    MaxMinSolver *solver = user_data;
    solver->epoch++;
    for (int i = 0; i < solver->changed.count; i++) {
        Resource *resource = solver->changed.items[i];
        for (int k = 0; k < resource->users.count; k++)
            if (resource->users.items[k].flow->epoch != solver->epoch)
                solve_component(solver, resource->users.items[k].flow);
        if (resource->verified_epoch != solver->epoch && resource->users.count)
            ASSERT(solver->queue->ctx, compute_load(resource) <= MAX_RESOURCE_LOAD);
        resource->verified_epoch = solver->epoch;
    }
    solver->changed.count = 0;
}

static void mark_resource_changed(MaxMinSolver *solver, Resource *resource) {
    PUSH(solver->queue->ctx, &solver->changed, resource);
    if (!is_pending(&solver->solve_event))
        schedule_event(solver->queue, &solver->solve_event, 0);
}

static void remove_user(Resource *resource, const Flow *flow) {
    int index = 0;
    while (resource->users.items[index].flow != flow)
        index++;
    resource->users.count--;
    resource->users.items[index] = resource->users.items[resource->users.count];
}

static void end_flow(void *user_data) {
    Flow *flow = user_data;
    const EventQueue *queue = flow->solver->queue;
    // The end time was rounded from a double to a picosecond.
    ASSERT(queue->ctx,
           get_time_to_end(flow, queue->now) <= 1 + 1e-12 * (double)queue->now || queue->now == MAX_TIME);
    flow->solver->active_flow_count--;
    for (const ResourceUsage *usage = flow->usages; usage < flow->usages + flow->usage_count; usage++) {
        Resource *resource = get_resource(flow, usage);
        remove_user(resource, flow);
        if (!resource->users.count) {
            resource->demand = 0; // reset, so that rounding errors do not accumulate
            continue;
        }
        if (is_contended(resource))
            mark_resource_changed(flow->solver, resource);
        resource->demand -= get_usage_load(flow, usage);
    }
    flow->on_finished(flow->user_data);
}

MaxMinSolver *create_max_min_solver(EventQueue *queue, int resource_count) {
    MaxMinSolver *solver = NEW(queue->ctx, MaxMinSolver);
    solver->queue = queue;
    solver->resource_count = resource_count;
    solver->resources = NEW_ARRAY(queue->ctx, Resource, resource_count);
    solver->solve_event = (Event){.callback = solve_changed_resources, .user_data = solver};
    return solver;
}

int get_active_flow_count(const MaxMinSolver *solver) {
    return solver->active_flow_count;
}

void start_flow(MaxMinSolver *solver, Flow *flow, Time duration) {
    flow->solver = solver;
    solver->active_flow_count++;
    flow->end_event = (Event){.callback = end_flow, .user_data = flow};
    flow->update_time = solver->queue->now;
    flow->remaining = (double)duration;
    flow->rate = 1;
    schedule_event(solver->queue, &flow->end_event, duration);
    for (const ResourceUsage *usage = flow->usages; usage < flow->usages + flow->usage_count; usage++) {
        ASSERT(solver->queue->ctx, flow->first_resource + usage->resource < solver->resource_count);
        Resource *resource = get_resource(flow, usage);
        PUSH(solver->queue->ctx, &resource->users, (ResourceUser){flow, usage});
        resource->demand += get_usage_load(flow, usage);
        if (is_contended(resource))
            mark_resource_changed(solver, resource);
    }
}
