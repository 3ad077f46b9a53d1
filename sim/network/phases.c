// Start at estimate_group_cost(). Each stage of a pass becomes a phase, whose time is the latency of its
// steps plus the busy time of its bottleneck link. Endpoint copies, reductions and HBM traffic can lengthen
// the phases.
#include "network/phases.h"

#include <math.h>

#include "chip/hbm.h"
#include "formats/network/step_graph.h"

// One run through a group's stages: a reduce-scatter, an all-gather, an all-to-all or a permute.
typedef struct {
    const Fabric *fabric;
    const Chip *chip;
    const Collective *collective;
    const GroupRoutes *group;
    CollectiveKind kind;
    double bytes;
    bool is_offloaded;
} CollectivePass;

double get_buffer_bytes(const Collective *collective) {
    bool is_gather = collective->kind == COLLECTIVE_ALL_GATHER && collective->groups->count;
    return collective->bytes * (is_gather ? get_group_size(collective->groups, 0) : 1);
}

int count_passes(CollectiveKind kind) {
    return kind == COLLECTIVE_ALL_REDUCE || kind == COLLECTIVE_BROADCAST ? 2 : 1;
}

bool is_below_offload_threshold(const Chip *chip, const Collective *collective) {
    return chip->offload_policy == OFFLOAD_BY_SIZE && is_reduction_like(collective->kind) &&
           !collective->on_sparsecore && !collective->overlapped &&
           get_buffer_bytes(collective) < chip->collective_offload_bytes;
}

// Returns true if the compiled program or compiler.offload assigns `collective` to the SparseCores.
static bool is_offloaded(const Chip *chip, const Collective *collective, const GroupShape *shape) {
    if (collective->on_sparsecore)
        return true;
    if (!is_reduction_like(collective->kind))
        return false;
    if (chip->offload_policy != OFFLOAD_BY_SIZE)
        return chip->offload_policy == OFFLOAD_ALWAYS;
    return collective->overlapped ||
           (shape->chips_per_slice > 1 && !is_below_offload_threshold(chip, collective));
}

// The latency of a stage is the mean over its colors, since each color proceeds to its next dimension
// independently and all colors traverse the same dimensions.
typedef struct {
    double core_s; // of the core that drives the steps
    double wire_s;
    double data_s; // the part of wire_s that is for data, excluding handshakes
} StageLatency;

// Returns a custom algorithm's critical path latency per pass, with the message costs of the built-in
// algorithms.
static StageLatency compute_graph_latency(const CollectivePass *pass, double step_s, int traversal_count) {
    const MessageChain *chain = &pass->group->stages[0].chain;
    double pass_count = count_passes(pass->collective->kind);
    double core_s = ((double)traversal_count * chain->forwarded_count + chain->handshake_count) * step_s +
                    chain->issued_count * pass->chip->collective_message;
    // A handshake message has two wire latencies: the receiver's ready signal, then the data.
    double wire_s = (double)traversal_count * chain->forwarded_wire_s + 2 * chain->handshake_wire_s;
    double data_s = chain->forwarded_wire_s + chain->handshake_wire_s;
    return (StageLatency){
        .core_s = core_s / pass_count, .wire_s = wire_s / pass_count, .data_s = data_s / pass_count};
}

// The fixed cost of one step.
static double get_step_overhead(const CollectivePass *pass) {
    if (pass->is_offloaded)
        return pass->chip->collective_offload_step;
    bool is_single_ring = pass->group->schedule->algorithm->is_single_ring;
    return is_single_ring ? pass->chip->collective_ring_step : pass->chip->collective_step;
}

// `wire_s` is that of one step.
static StageLatency compute_line_latency(const CollectivePass *pass, const ScheduleDimension *dimension,
                                         double wire_s, int traversal_count) {
    double peer_count = dimension->size - 1;
    if (dimension->pattern == PATTERN_SEND)
        return (StageLatency){.wire_s = wire_s, .data_s = wire_s};
    if (dimension->pattern == PATTERN_DIRECT) // each member first waits for its targets' ready signals
        return (StageLatency){.core_s = get_step_overhead(pass) + peer_count * pass->chip->collective_message,
                              .wire_s = 2 * wire_s,
                              .data_s = wire_s};
    double steps = traversal_count * peer_count; // of a ring
    return (StageLatency){
        .core_s = steps * get_step_overhead(pass), .wire_s = steps * wire_s, .data_s = peer_count * wire_s};
}

static StageLatency compute_stage_latency(const CollectivePass *pass, int stage) {
    const Schedule *schedule = pass->group->schedule;
    // A small all-gather is measured to take as long as an all-reduce, which is modeled as a second ring
    // traversal.
    int traversal_count = count_passes(pass->collective->kind) == 1 && !pass->is_offloaded ? 2 : 1;
    if (schedule->algorithm->graph)
        return compute_graph_latency(pass, get_step_overhead(pass), traversal_count);
    StageLatency mean = {0};
    for (int color = 0; color < schedule->color_count; color++) {
        const ScheduleDimension *dimension = get_stage_dimension(schedule, stage, color);
        StageLatency steps =
            compute_line_latency(pass, dimension, pass->group->stages[stage].wire_s[color], traversal_count);
        mean.core_s += steps.core_s / schedule->color_count;
        mean.data_s += steps.data_s / schedule->color_count;
        mean.wire_s += steps.wire_s / schedule->color_count;
    }
    return mean;
}

static bool is_mesh(const Fabric *fabric) {
    return !fabric->wraps[0] && !fabric->wraps[1] && !fabric->wraps[2] &&
           (!fabric->graph_topology || fabric->graph_topology->is_grid);
}

// Returns the DCN slowdown relative to two slices, which grows by dcn.congestion per doubling of the slice
// count.
static double compute_dcn_congestion(const CollectivePass *pass) {
    double doublings = fmax(0, log2(pass->group->schedule->shape.slice_count) - 1);
    return 1 + pass->chip->dcn_congestion * doublings;
}

// With no wraparound, reductions that a TensorCore drives are measured to run below the links' rate.
static double get_ici_efficiency(const CollectivePass *pass) {
    bool is_tensorcore_reduction = is_reduction_like(pass->kind) && !pass->is_offloaded;
    return is_tensorcore_reduction && is_mesh(pass->fabric) ? pass->chip->collective_mesh_efficiency : 1;
}

// Returns the phase for `stage`, with step overheads but without endpoint time.
static Phase compute_link_phase(const CollectivePass *pass, int stage) {
    const Chip *chip = pass->chip;
    const Schedule *schedule = pass->group->schedule;
    ExchangePattern pattern = get_stage_dimension(schedule, stage, 0)->pattern;
    double congestion = compute_dcn_congestion(pass);
    StageLatency steps = compute_stage_latency(pass, stage);
    const StageLoad *load = &pass->group->stages[stage];
    Phase phase = {.stage = stage, .latency_s = steps.core_s + steps.wire_s, .wire_s = steps.data_s};
    for (int port = 0; port < PORT_COUNT; port++) {
        double busy_s = pass->bytes * load->busy_s[port];
        phase.port_busy_s[port] = busy_s * (port == PORT_DCN ? congestion : 1);
        double efficiency = port < ICI_PORT_COUNT ? get_ici_efficiency(pass) : 1;
        phase.transfer_s = fmax(phase.transfer_s, phase.port_busy_s[port] / efficiency);
    }
    phase.transfer_s *= compute_stall_factor(load);
    double dcn_bytes = phase.port_busy_s[PORT_DCN] / congestion * pass->fabric->rate[LINK_DCN_OUT];
    phase.pcie_busy_s = dcn_bytes / chip->pcie_bandwidth;
    phase.link_bytes = phase.transfer_s > 0 ? phase.transfer_s / get_bottleneck_time(load) : 0;
    phase.uncontended_s = phase.link_bytes * load->uncontended_s;
    // A single ring keeps collective.ring_depth chunks in flight, so the transfer time of all but one hides
    // latency.
    if (schedule->algorithm->is_single_ring && (is_ring(pattern) || load->chain.forwarded_count > 0)) {
        double hidden_s = phase.transfer_s * (1 - 1 / chip->collective_ring_depth);
        phase.latency_s = fmax(0, phase.latency_s - hidden_s);
    }
    return phase;
}

// Returns the time of the endpoint copies and reductions that do not overlap the transfers. Splitting the
// buffer into colors and concatenating them needs a second copy.
static double compute_staging_time(const CollectivePass *pass) {
    if (pass->is_offloaded)
        return 0;
    if (pass->kind == COLLECTIVE_ALL_TO_ALL)
        return pass->bytes / pass->chip->collective_shuffle_bandwidth;
    const Schedule *schedule = pass->group->schedule;
    int color_count =
        schedule->algorithm->graph ? schedule->algorithm->graph->channel_count : schedule->color_count;
    int copy_count = color_count > 1 ? 2 : 1;
    return copy_count * pass->bytes / pass->chip->collective_staging_bandwidth;
}

// A gather reads back what it forwards. Partial sums stay on the chip, as does the shard between the two
// passes of an all-reduce.
static double compute_hbm_bytes(const CollectivePass *pass) {
    const Collective *collective = pass->collective;
    double shard = pass->bytes / count_group_members(&pass->group->schedule->shape);
    double stored_shard = count_passes(collective->kind) == 1 ? shard : 0;
    double operand_bytes = pass->bytes, result_bytes = pass->bytes;
    if (pass->kind == COLLECTIVE_REDUCE_SCATTER)
        result_bytes = stored_shard;
    if (pass->kind == COLLECTIVE_ALL_GATHER) {
        operand_bytes = stored_shard;
        result_bytes = 2 * (pass->bytes - shard);
    }
    return (collective->operand_in_hbm ? operand_bytes : 0) + (collective->result_in_hbm ? result_bytes : 0);
}

// Distributes the endpoint time over the pipelined `phases` in proportion to their link times. Other groups
// can use the links during a group's endpoint time. If the endpoints are the bottleneck, their slack hides
// latency.
static void add_endpoint_time(const CollectivePass *pass, Phase *phases, int count) {
    const Chip *chip = pass->chip;
    double links_s = 0, uncontended_s = 0, latency_s = 0;
    for (int i = 0; i < count; i++) {
        links_s += phases[i].transfer_s;
        uncontended_s += phases[i].uncontended_s;
        latency_s += phases[i].latency_s;
    }
    double hbm_s = compute_hbm_bytes(pass) / get_device_hbm_bandwidth(chip);
    double staged_s = uncontended_s + compute_staging_time(pass);
    double core_s = pass->bytes / chip->collective_core_bandwidth;
    double total_s = fmax(staged_s, fmax(hbm_s, core_s)); // of the pass, without the other groups
    double slack_s = fmax(0, total_s - fmax(staged_s, links_s));
    for (Phase *phase = phases; phase < phases + count; phase++) {
        double fraction = links_s > 0 ? phase->transfer_s / links_s : 1.0 / count;
        double contended_s = phase->transfer_s; // on the links, with the other groups
        phase->uncontended_endpoint_s = fraction * (total_s - uncontended_s);
        phase->transfer_s = fmax(contended_s, phase->uncontended_s + phase->uncontended_endpoint_s);
        phase->endpoint_s = phase->transfer_s - contended_s;
        phase->hbm_busy_s = fmin(fraction * hbm_s, phase->transfer_s);
        if (latency_s > 0)
            phase->latency_s *= fmax(0, 1 - slack_s / latency_s);
    }
}

// Returns the transfer time of one ring step of `stage`, or 0 if it has no rings.
static double compute_ring_step_time(const Schedule *schedule, int stage, const Phase *phase) {
    int steps = 0;
    for (int color = 0; color < schedule->color_count; color++) {
        const ScheduleDimension *dimension = get_stage_dimension(schedule, stage, color);
        if (is_ring(dimension->pattern) && dimension->size - 1 > steps)
            steps = dimension->size - 1;
    }
    return steps ? phase->transfer_s / steps : 0;
}

// Returns the time for which an async collective's start op blocks the core. Profiles show that it lasts up
// to the first step; later steps overlap other ops, after which the done op takes 0 to 2 us.
static double compute_first_step_time(const Schedule *schedule, CollectiveKind kind, const GroupCost *cost) {
    int stage = kind == COLLECTIVE_ALL_GATHER ? schedule->stages.count - 1 : 0;
    return compute_ring_step_time(schedule, stage, cost->phases.items);
}

static void add_pass(Context *ctx, const CollectivePass *pass, GroupCost *cost) {
    const Schedule *schedule = pass->group->schedule;
    int count = schedule->stages.count;
    for (int i = 0; i < count; i++) {
        int stage = pass->kind == COLLECTIVE_ALL_GATHER ? count - 1 - i : i;
        Phase phase = compute_link_phase(pass, stage);
        phase.label = format_string(ctx, "%s on %s", get_collective_name(pass->kind),
                                    schedule->stages.items[stage].dimension_names);
        PUSH(ctx, &cost->phases, phase);
        cost->core_s += compute_stage_latency(pass, stage).core_s;
    }
    add_endpoint_time(pass, cost->phases.items + cost->phases.count - count, count);
    cost->hbm_bytes += compute_hbm_bytes(pass);
    // When the collective is overlapped, DMAs do the copies, but the core must still reduce or shuffle.
    if (pass->kind == COLLECTIVE_REDUCE_SCATTER || pass->kind == COLLECTIVE_ALL_TO_ALL)
        cost->core_s += compute_staging_time(pass);
}

GroupCost estimate_group_cost(Context *ctx, const Fabric *fabric, const Collective *collective,
                              const GroupRoutes *group) {
    const Schedule *schedule = group->schedule;
    GroupCost cost = {.algorithm = schedule->algorithm->name};
    if (schedule->stages.count < 1)
        return cost;
    const Chip *chip = fabric->chip;
    CollectivePass pass = {.fabric = fabric,
                           .chip = chip,
                           .collective = collective,
                           .group = group,
                           .kind = collective->kind,
                           .bytes = get_buffer_bytes(collective),
                           .is_offloaded = is_offloaded(chip, collective, &schedule->shape)};
    if (count_passes(collective->kind) == 2) {
        pass.kind = COLLECTIVE_REDUCE_SCATTER;
        add_pass(ctx, &pass, &cost);
        pass.kind = COLLECTIVE_ALL_GATHER;
    }
    add_pass(ctx, &pass, &cost);
    if (!pass.is_offloaded) // measurements do not separate a SparseCore's startup from its steps
        cost.phases.items[0].latency_s +=
            pass.kind == COLLECTIVE_PERMUTE ? chip->collective_permute_startup : chip->collective_startup;
    for (int i = 0; i < cost.phases.count; i++)
        cost.time_s += cost.phases.items[i].latency_s + cost.phases.items[i].transfer_s;
    if (pass.is_offloaded)
        cost.algorithm =
            format_string(ctx, "%s on %s", cost.algorithm,
                          chip->has_collective_engine ? "the collectives engine" : "SparseCores");
    cost.core_s = fmin(cost.core_s + compute_first_step_time(schedule, collective->kind, &cost), cost.time_s);
    if (pass.is_offloaded || !collective->overlapped)
        cost.core_s = 0;
    return cost;
}
