// Generates and simulates a program for each size and algorithm of one collective.
#include "study/collective.h"

#include <string.h>

#include "formats/program.h"
#include "network/routes.h"
#include "study/result/range.h"

// One size under one algorithm.
typedef struct {
    Context *study_ctx; // owns the row's strings and lists
    const CollectiveSpec *spec;
    const Machine *machine;
    SimulationConfig simulation;
    double bytes;
    bool is_traced;
    CollectiveRow row;
    const SimulationResult *result; // valid for the lifetime of the context that ran it
} CollectiveRun;

// Returns bus bandwidth / algorithm bandwidth, as nccl-tests defines it.
static double compute_bus_factor(CollectiveKind kind, double group_size) {
    if (kind == COLLECTIVE_PERMUTE || kind == COLLECTIVE_BROADCAST)
        return 1;
    return (kind == COLLECTIVE_ALL_REDUCE ? 2 : 1) * (group_size - 1) / group_size;
}

static const CommunicationOp *find_communication_op(Context *ctx, const Executable *executable) {
    for (int i = 0; i < executable->tasks.count; i++)
        if (executable->tasks.items[i].communication)
            return executable->tasks.items[i].communication;
    fail(ctx, "the collective moves no data");
}

static const char *describe_link(Context *ctx, const Fabric *fabric, int link) {
    const char *chip = format_chip_name(ctx, fabric, get_link_source(fabric, link));
    if (get_link_port(fabric, link) == PORT_ON_CHIP)
        return format_string(ctx, "between the devices of chip %s", chip);
    if (get_link_port(fabric, link) == PORT_DCN)
        return format_string(ctx, "the DCN %s chip %s", link % LINKS_PER_CHIP == LINK_DCN_OUT ? "from" : "to",
                             chip);
    return format_string(ctx, "%s to %s", chip, format_chip_name(ctx, fabric, get_link_target(fabric, link)));
}

static const char *copy_label(Context *ctx, const char *name) {
    return copy_string(ctx, name, strlen(name));
}

static LinkLoad find_busiest_link(Context *ctx, const Fabric *fabric, const double *bytes) {
    int busiest_index = -1;
    double max_s = 0;
    for (int link = 0; link < count_links(fabric); link++)
        if (compute_busy_time(fabric, bytes, link) > max_s * (1 + 1e-6)) // near-ties keep the first link
            max_s = compute_busy_time(fabric, bytes, busiest_index = link);
    return busiest_index < 0
               ? (LinkLoad){}
               : (LinkLoad){describe_link(ctx, fabric, busiest_index), bytes[busiest_index], max_s};
}

static void simulate_collective_size(Context *ctx, void *argument) {
    CollectiveRun *run = argument;
    const CollectiveSpec *spec = run->spec;
    const Module *module =
        parse_program_text(ctx, "collective", generate_collective_hlo(ctx, spec, run->bytes));
    const SimulationResult *result = run->result = simulate(ctx, module, run->machine, &run->simulation);
    const CommunicationOp *op = find_communication_op(ctx, result->executable);
    const GroupCost *slowest = &op->cost->variants[0];
    CollectiveLimits limits = compute_collective_limits(ctx, result->network, &op->collective);
    Range range = compute_step_time_range(result);
    CollectiveRow *row = &run->row;
    *row = (CollectiveRow){
        .bytes = op->collective.bytes,
        .algorithm = copy_label(run->study_ctx, slowest->algorithm),
        .time_s = result->timing.step_time_s,
        .time_low_s = range.low_s,
        .time_high_s = range.high_s,
        .lower_bound_s = limits.lower_bound_s,
        .busiest_link =
            find_busiest_link(run->study_ctx, get_network_fabric(result->network), limits.link_bytes),
    };
    row->algorithm_bandwidth =
        row->bytes * (spec->kind == COLLECTIVE_ALL_GATHER ? spec->group_size : 1) / row->time_s;
    row->bus_bandwidth = row->algorithm_bandwidth * compute_bus_factor(spec->kind, spec->group_size);
    for (int i = 0; i < slowest->phases.count; i++) {
        Phase phase = slowest->phases.items[i];
        phase.label = copy_label(run->study_ctx, phase.label);
        row->transfer_s += phase.transfer_s;
        PUSH(run->study_ctx, &row->phases, phase);
    }
    if (run->is_traced)
        row->trace = trace_collective(ctx, result->network, &op->collective,
                                      result->timing.reported_record->breakdown.overhead_s, row->time_s);
}

// Simulates `run` in a child context and discards its warnings. The context is kept if the row has a trace,
// which points into it.
static CollectiveRun run_alternative(Context *ctx, CollectiveRun run) {
    if (!run.is_traced) {
        run_in_child_context(ctx, simulate_collective_size, &run);
        return run;
    }
    Context *child_ctx = create_child_context(ctx);
    if (!context_try(child_ctx, simulate_collective_size, &run))
        fail_as(ctx, get_context_failure(child_ctx), get_context_error(child_ctx));
    return run;
}

static CollectiveRun select_algorithm(CollectiveRun run, const Algorithm *algorithm) {
    run.simulation.network.algorithm = algorithm;
    run.simulation.network.schedule_path = nullptr;
    return run;
}

// Adds a row for each algorithm, fastest first, and returns the run of the fastest.
static CollectiveRun rank_algorithms(Context *ctx, CollectiveStudy *study, CollectiveRun base,
                                     AlgorithmList candidates) {
    CollectiveRun *ranked = NEW_ARRAY(ctx, CollectiveRun, candidates.count);
    for (int i = 0; i < candidates.count; i++) {
        CollectiveRun run = run_alternative(ctx, select_algorithm(base, candidates.items[i]));
        int index = i;
        for (; index > 0 && ranked[index - 1].row.time_s > run.row.time_s; index--)
            ranked[index] = ranked[index - 1];
        ranked[index] = run;
    }
    for (int i = 0; i < candidates.count; i++)
        PUSH(ctx, &study->rows, ranked[i].row);
    return ranked[0];
}

// Adds the rows for one size, with the custom algorithm first. Returns the custom algorithm's run, or else
// the fastest.
static CollectiveRun add_size(Context *ctx, CollectiveStudy *study, CollectiveRun run,
                              AlgorithmList candidates) {
    if (!run.simulation.network.schedule_path)
        return rank_algorithms(ctx, study, run, candidates);
    PUSH(ctx, &study->rows, run_alternative(ctx, run).row);
    rank_algorithms(ctx, study, run, candidates);
    return run;
}

static void keep_largest_run(Context *ctx, CollectiveStudy *study, const CollectiveRun *run,
                             bool exports_schedule) {
    const PlacementConfig *placement = &run->simulation.placement;
    study->result = run->result;
    study->is_one_group = run->spec->device_count > 1 && !placement->mesh.count &&
                          !placement->devices.count && !placement->assignment_path;
    if (exports_schedule) {
        Buffer xml = buffer_new(ctx);
        write_schedule(&xml, run->result->network,
                       &find_communication_op(ctx, run->result->executable)->collective);
        study->schedule_xml = xml.data;
    }
}

CollectiveStudy run_collective_study(Context *ctx, const Machine *machine, const SimulationConfig *simulation,
                                     const CollectiveStudyConfig *config, Progress progress) {
    CollectiveStudy study = {
        .spec = resolve_collective(ctx, machine, &simulation->placement, &config->collective),
        .has_traces = config->has_traces};
    IntList sizes = config->sizes;
    CollectiveRun run = {ctx, &study.spec, machine, .simulation = *simulation};
    CollectiveRun last = select_algorithm(run, config->algorithms.items[0]);
    bool has_alternatives = config->algorithms.count > 1 || simulation->network.schedule_path;
    for (int i = 0; i < sizes.count - !has_alternatives; i++) {
        if (!report_progress(progress, i, sizes.count))
            fail_as(ctx, FAILURE_CANCELLED, "cancelled");
        run.bytes = (double)sizes.items[i];
        run.is_traced = config->has_traces && i == sizes.count - 1;
        last = add_size(ctx, &study, run, config->algorithms);
    }
    if (config->algorithms.count > 1) {
        run.is_traced = false;
        study.xla_algorithm = run_alternative(ctx, select_algorithm(run, nullptr)).row.algorithm;
    }
    last.bytes = (double)sizes.items[sizes.count - 1];
    last.is_traced = config->has_traces && !has_alternatives;
    simulate_collective_size(ctx, &last);
    if (!has_alternatives)
        PUSH(ctx, &study.rows, last.row);
    keep_largest_run(ctx, &study, &last, config->exports_schedule);
    return study;
}
