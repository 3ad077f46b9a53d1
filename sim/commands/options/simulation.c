// The options for the cost models and the engine.
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "commands/options/options.h"
#include "kernel/analytical/call.h"

typedef SimulationConfig Config;

constexpr int MAX_THREADS = 1024;

// A term with no name is a time.
static void parse_cost_term(Context *ctx, const char *option, const char *text, CostOverride *cost) {
    const struct {
        const char *name;
        Unit unit;
        double max_value, *value;
    } terms[] = {{"time", UNIT_SECONDS, 1e4, &cost->time_s},
                 {"flops", UNIT_NONE, 1e19, &cost->flops},
                 {"bytes", UNIT_BYTES, 1e16, &cost->bytes},
                 {"transcendentals", UNIT_NONE, 1e16, &cost->transcendentals}};
    StringList parts = split_string(ctx, text, ':');
    const char *name = parts.count == 1 ? "time" : parts.items[0];
    const char *value = parts.items[parts.count - 1];
    for (int i = 0; i < COUNT_OF(terms) && parts.count <= 2; i++) {
        if (strcasecmp(name, terms[i].name) != 0)
            continue;
        const char *error = parse_quantity(value, terms[i].unit, terms[i].value);
        if (!error && terms[i].unit == UNIT_SECONDS && !strpbrk(value, "sS"))
            error = "give the time a unit, as in 250us";
        if (!error && (*terms[i].value < 0 || *terms[i].value > terms[i].max_value))
            error = format_string(ctx, "%s must be from 0 to %g", terms[i].name, terms[i].max_value);
        if (error)
            fail_usage(ctx, "--kernel-cost %s: %s", option, error);
        if (terms[i].unit == UNIT_SECONDS)
            cost->has_time = true;
        return;
    }
    fail_usage(ctx, "--kernel-cost %s: expected time, flops, bytes or transcendentals, as in flops:2T",
               option);
}

static void parse_kernel_cost(Context *ctx, const Option *, const char *text, void *field) {
    StringList parts = split_string(ctx, text, '=');
    if (parts.count != 2 || !*parts.items[0])
        fail_usage(ctx, "--kernel-cost %s: expected NAME=250us or NAME=flops:2T,bytes:1GiB", text);
    CostOverride cost = {.pattern = strip_percent_prefix(parts.items[0])};
    StringList terms = split_string(ctx, parts.items[1], ',');
    for (int i = 0; i < terms.count; i++)
        parse_cost_term(ctx, text, terms.items[i], &cost);
    PUSH(ctx, (CostOverrideList *)field, cost);
}

const Option cost_model_options[] = {
    {"step", nullptr,
     "cycle-level mode: simulate each op's tiles and the MXU's processing elements instead of using formulas",
     SWITCH_FIELD(cost_model.is_stepped)},
    {"kernel-cost", "NAME=COST",
     "set a kernel's cost: 'my_kernel*=250us' or 'my_kernel*=flops:2T,bytes:1GiB'; may repeat",
     PARSED_FIELD(cost_model.kernel_costs, parse_kernel_cost)},
    {"operand-values", "NAME=VALUES|FILE",
     "set a kernel's run-time data: 'lengths=5,900,64', 'my_kernel:0=table.npy' or 'groups=zipf'; may "
     "repeat",
     PARSED_FIELD(cost_model.operand_values, parse_operand_values)},
    {},
};

const Option simulation_options[] = {
    {"exact", nullptr,
     "simulate every device, link and loop iteration, without symmetry reduction or fast-forwarding; results "
     "agree to 1%",
     SWITCH_FIELD(is_exact)},
    {"no-overlap", nullptr, "do not overlap collectives with compute, in HLO that is not yet scheduled",
     SWITCH_FIELD(disables_overlap)},
    {"recompile", nullptr,
     "discard the fusions, layouts and schedule of a module compiled for a TPU, and recompile it",
     SWITCH_FIELD(recompiles)},
    {"timeline", nullptr, .help = "keep the timeline and the link loads in the JSON"},
    {},
};

const Option thread_options[] = {
    {"threads", "N", "threads to use (default: one for each core)",
     INTEGER_FIELD(cost_model.thread_count, 1, MAX_THREADS)},
    {},
};

WorkerConfig parse_worker_config(Context *ctx, const Request *request) {
    return (WorkerConfig){(int)get_integer_option(ctx, request, "threads", 0, 1, MAX_THREADS),
                          .progress = request->progress};
}

bool needs_timeline(const Request *request) {
    return has_option(request, "timeline") || has_option(request, "html") || has_option(request, "trace") ||
           has_option(request, "xplane");
}

SimulationConfig parse_simulation_config(Context *ctx, const Request *request) {
    SimulationConfig config = {.records_timeline = needs_timeline(request)};
    parse_options(ctx, placement_options, &request->settings, &config.placement);
    parse_options(ctx, network_options, &request->settings, &config.network);
    parse_options(ctx, cost_model_options, &request->settings, &config);
    parse_options(ctx, simulation_options, &request->settings, &config);
    parse_options(ctx, thread_options, &request->settings, &config);
    return config;
}
