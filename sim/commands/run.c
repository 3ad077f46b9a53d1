// tpusim run: times a program or a model on a slice.
#include "commands/run.h"

#include <limits.h>
#include <string.h>

#include "commands/flags.h"
#include "formats/program.h"
#include "report/csv.h"
#include "report/page/page.h"
#include "report/text/run.h"
#include "report/text/text.h"
#include "report/trace/trace.h"
#include "study/result/metrics.h"
#include "study/result/sensitivity.h"
#include "study/result/summary.h"
#include "study/workload.h"
#include "workload/collective.h"

const Option run_options[] = {
    {"top", "N",
     .help = "list only the N longest-running ops (the text shows 8, the JSON all); with a timeline or "
             "--csv, the JSON "
             "keeps all"},
    {"explain", nullptr,
     .help = "sensitivity analysis: the speedup from doubling the MXU, VPU, HBM bandwidth, VMEM, ICI or DCN"},
    {"threads", "N", .help = "maximum threads for --step (default: one per core); other modes use one"},
    {},
};

static const Option fit_options[] = {
    {"require-fit", nullptr, .help = "exit with 1 if the program does not fit in HBM, or a kernel in VMEM"},
    {},
};

// Returns the flags that modify the machine relative to its named configuration.
static StringList list_machine_changes(Context *ctx, const Request *request) {
    static const char *const names[] = {"config",      "set",           "dead-link", "slow-link",
                                        "slow-chip",   "dead-switch",   "dead-chip", "jitter",
                                        "kernel-cost", "operand-values"};
    StringList changes = {};
    for (int i = 0; i < request->settings.count; i++)
        for (int j = 0; j < COUNT_OF(names); j++)
            if (!strcmp(request->settings.items[i].name, names[j]))
                PUSH(ctx, &changes, format_setting_flag(ctx, request->settings.items[i]));
    return changes;
}

ReportOptions read_report_options(Context *ctx, const Request *request) {
    return (ReportOptions){.changes = list_machine_changes(ctx, request),
                           .top = (int)get_integer_option(ctx, request, "top", 0, 1, INT_MAX),
                           .has_timeline = needs_timeline(request),
                           .has_links = has_option(request, "links"),
                           .has_csv = has_option(request, "csv")};
}

void put_run(Context *ctx, json_t *report, const Request *request, const SimulationResult *result) {
    ReportOptions options = read_report_options(ctx, request);
    put_result(ctx, report, result, &options);
    put_run_options(ctx, report, list_result_flags(ctx, request));
    if (has_option(request, "explain"))
        put_sensitivity(ctx, report, analyze_sensitivity(ctx, result));
    if (has_option(request, "dump-plan") || has_option(request, "xplane") || has_option(request, "timeline"))
        put_compiled_hlo(ctx, report, result);
}

static void put_fit_gate(Context *ctx, json_t *report, const SimulationResult *result) {
    const Chip *chip = &result->machine->chip;
    bool fits = compute_summary_metrics(result).fits;
    if (fits && !can_compile_kernels(result)) {
        put_gate(ctx, report, false,
                 "the program would not compile (--require-fit): a kernel exceeds its VMEM limit");
        return;
    }
    put_gate(ctx, report, fits,
             format_string(ctx, "the program %s: it needs %s of HBM, and a device has %s",
                           fits ? "fits" : "does not fit (--require-fit)",
                           format_bytes(ctx, result->memory.peak_bytes),
                           format_bytes(ctx, get_device_hbm_size(chip))));
}

static void execute_run(Context *ctx, const Request *request, json_t *report) {
    if (is_collective_input(ctx, request))
        fail_usage(ctx, "to time a collective, use `tpusim collective %s`", request->input);
    // Validate the slice before a possibly long read, but report a missing input first.
    const Machine *machine = request->input ? build_requested_machine(ctx, request) : nullptr;
    const Workload *workload = load_workload(ctx, request);
    RunConfig config = parse_step_run_config(ctx, workload, request);
    Simulation simulation = simulate_workload(ctx, workload, machine, &config);
    put_run(ctx, report, request, simulation.result);
    WorkloadMetrics metrics = compute_workload_metrics(ctx, &simulation);
    put_simulated_workload(ctx, report, &simulation, &metrics);
    if (has_option(request, "require-fit"))
        put_fit_gate(ctx, report, simulation.result);
}

void render_run(Buffer *out, const json_t *report) {
    render_run_heading(out, report);
    render_run_totals(out, report);
    render_workload(out, report);
    render_run_details(out, report);
}

static void render_compiled_hlo(Buffer *out, const json_t *report) {
    buffer_puts(out, get_string(report, "compiled_hlo"));
}

const Output run_outputs[] = {
    {"csv", render_ops_csv, "write every op"},
    {"html", render_page, "write a page with the timeline, the roofline, memory and links"},
    {"trace", render_perfetto, "write a trace for Perfetto"},
    {"xplane", render_xplane, "write a profile for XProf"},
    {"dump-plan", render_compiled_hlo, "write the program as it was fused, laid out and scheduled, as HLO"},
    {0},
};

const Command run_command = {
    .name = "run",
    .argument = "FILE|MODEL",
    .summary = "time a program or a model on a slice, and say why it takes that long",
    .example = "tpusim run traces/llama8b_fsdp.hlo.gz --on v5p-128",
    .options = (const Option *const[]){SIMULATION_OPTION_TABLES, run_options, fit_options,
                                       WORKLOAD_OPTION_TABLES, nullptr},
    .execute = execute_run,
    .render_text = render_run,
    .outputs = run_outputs,
};
