// Aggregates a run: each device's time breakdown, FLOPs and bytes, and the load on each link.
#include "engine/engine.h"

#include <math.h>

#include "network/phases.h"

static Bound get_bound(const Task *task) {
    return task->stream == STREAM_HOST ? BOUND_PCIE : task->cost.bound;
}

const char *get_task_bound_name(const Task *task) {
    static const char *const names[] = {
        [BOUND_LATENCY] = "latency", [BOUND_MXU] = "mxu",   [BOUND_VPU] = "vpu",
        [BOUND_HBM] = "hbm",         [BOUND_PCIE] = "pcie", [BOUND_SPARSECORE] = "sparsecore",
    };
    if (task->communication)
        return task->stream == STREAM_DCN ? "dcn" : "ici";
    return names[get_bound(task)];
}

static bool is_communication_start(const Task *task) {
    return task->communication && task->kind != TASK_WAIT;
}

// A send reads, and its recv writes.
static double get_member_fraction(const CommunicationOp *communication) {
    return communication->has_role[ROLE_SENDER] && communication->has_role[ROLE_RECEIVER] ? 1 : 0.5;
}

double get_task_hbm_bytes(const Task *task) {
    if (!is_communication_start(task))
        return task->cost.hbm_bytes;
    return get_member_fraction(task->communication) * task->communication->cost->variants[0].hbm_bytes;
}

static double compute_task_hbm_time(const Task *task) {
    double busy_s = task->cost.hbm_s;
    const GroupCost *slowest =
        is_communication_start(task) ? &task->communication->cost->variants[0] : nullptr;
    for (int i = 0; slowest && i < slowest->phases.count; i++)
        busy_s += get_member_fraction(task->communication) * slowest->phases.items[i].hbm_busy_s;
    return busy_s;
}

static double *select_breakdown_field(Breakdown *breakdown, const Task *task) {
    Bound bound = get_bound(task);
    if (task->communication)
        return &breakdown->communication_s;
    if (bound == BOUND_LATENCY || task->kind == TASK_START)
        return &breakdown->overhead_s;
    return bound == BOUND_HBM || bound == BOUND_PCIE ? &breakdown->memory_s : &breakdown->compute_s;
}

static void accumulate_record(Timing *timing, const Executable *executable, DeviceRecord *record) {
    record->breakdown = (Breakdown){.overhead_s = to_seconds(executable->overhead),
                                    .communication_s = timing->step_time_s - to_seconds(record->end)};
    for (int i = 0; i < executable->tasks.count; i++) {
        const Task *task = &executable->tasks.items[i];
        *select_breakdown_field(&record->breakdown, task) += record->tasks[i].core_s;
        double execution_count = record->tasks[i].count * record->device_count / executable->device_count;
        add_op_activity(&timing->activity, get_network_fabric(executable->network)->chip, task->instruction,
                        &task->cost, execution_count);
        timing->flops += execution_count * task->cost.flops;
        timing->hbm_bytes += execution_count * get_task_hbm_bytes(task);
        timing->mxu_s += execution_count * task->cost.mxu_s;
        timing->vpu_s += execution_count * task->cost.vpu_s;
        timing->hbm_s += execution_count * compute_task_hbm_time(task);
    }
}

static double get_record_busy_time(const DeviceRecord *record) {
    return record->breakdown.compute_s + record->breakdown.memory_s + record->breakdown.overhead_s;
}

// The straggler slice is arbitrary, so one of its devices is reported only if that has a slow chip.
static void choose_reported_record(Timing *timing, const Executable *executable) {
    const DeviceRecord *busiest[2] = {nullptr, nullptr}; // of the other slices, and of the slowest
    for (int i = 0; i < timing->records.count; i++) {
        const DeviceRecord *record = timing->records.items[i], **best = &busiest[record->is_straggler];
        if (!*best || get_record_busy_time(record) > get_record_busy_time(*best))
            *best = record;
    }
    const DeviceRecord *ordinary = busiest[0], *straggler = busiest[1];
    timing->reported_record = ordinary ? ordinary : straggler;
    if (!ordinary || !straggler)
        return;
    double max_ordinary_slowdown =
        get_device_slowdown(executable->network, ordinary->device) + get_network_jitter(executable->network);
    if (get_device_slowdown(executable->network, straggler->device) > max_ordinary_slowdown)
        timing->reported_record = straggler;
    else
        timing->straggler_wait_s =
            fmin(fmax(get_record_busy_time(straggler) - get_record_busy_time(ordinary), 0),
                 ordinary->breakdown.communication_s);
}

// Adds to `by_group` the buffer bytes that each group moves in `task`, by its first member's execution count.
static void add_group_bytes(const Timing *timing, const CommunicationOp *communication, int task,
                            double *by_group) {
    const Groups *groups = communication->communicator->groups;
    double bytes =
        count_passes(communication->collective.kind) * get_buffer_bytes(&communication->collective);
    for (int group = 0; group < groups->count; group++)
        if (is_group_included(communication, group))
            by_group[group] +=
                bytes * timing->record_by_device[get_group_members(groups, group)[0]]->tasks[task].count;
}

static void add_communicator_bytes(const Fabric *fabric, const Routes *routes, const double *by_group,
                                   double *link_bytes) {
    bool all_equal = true;
    for (int group = 1; group < routes->group_count; group++)
        all_equal &= by_group[group] == by_group[0];
    if (all_equal && routes->group_count) {
        add_link_bytes(fabric, routes, by_group[0], link_bytes);
        return;
    }
    for (int group = 0; group < routes->group_count; group++)
        for (int stage = 0; stage < routes->stage_count; stage++)
            add_stage_bytes(routes, &routes->groups[group], stage, by_group[group], link_bytes);
}

static void accumulate_link_loads(Context *ctx, Timing *timing, const Executable *executable) {
    const Fabric *fabric = get_network_fabric(executable->network);
    double **by_group = NEW_ARRAY(ctx, double *, executable->communicators.count);
    for (int c = 0; c < executable->communicators.count; c++)
        by_group[c] = NEW_ARRAY(ctx, double, executable->communicators.items[c]->groups->count);
    for (int i = 0; i < executable->tasks.count; i++) {
        const Task *task = &executable->tasks.items[i];
        if (is_communication_start(task) && task->communication->has_role[ROLE_SENDER])
            add_group_bytes(timing, task->communication, i,
                            by_group[task->communication->communicator->index]);
    }
    double *link_bytes = NEW_ARRAY(ctx, double, count_links(fabric));
    for (int c = 0; c < executable->communicators.count; c++)
        add_communicator_bytes(fabric, executable->communicators.items[c]->routes, by_group[c], link_bytes);
    BottleneckTimes busiest = compute_bottleneck_times(fabric, link_bytes);
    for (int link = 0; link < count_links(fabric); link++)
        timing->activity.link_bytes += link_bytes[link] / executable->device_count;
    timing->link_bytes = link_bytes;
    timing->ici_s = busiest.ici_s;
    timing->dcn_s = busiest.dcn_s;
}

void compute_totals(Context *ctx, Timing *timing, const Executable *executable) {
    for (int i = 0; i < timing->records.count; i++)
        accumulate_record(timing, executable, timing->records.items[i]);
    timing->activity.hbm_bytes = timing->hbm_bytes;
    choose_reported_record(timing, executable);
    if (executable->communicators.count)
        accumulate_link_loads(ctx, timing, executable);
}
