// tpusim sweep: a program or a model on a grid of settings.
#include <string.h>

#include "commands/files.h"
#include "commands/flags.h"
#include "commands/sweep_resume.h"
#include "report/csv.h"
#include "report/json/writers.h"
#include "report/page/page.h"
#include "report/text/text.h"
#include "study/sweep/sweep.h"

static const Option sweep_options[] = {
    {"vary", "NAME=V1,V2",
     .help = "values of a configuration key or an option, such as on or batch; V1;V2 if they contain "
             "commas" MAY_REPEAT},
    {"front", "KIND", .help = "the Pareto objective besides time: cost (default), energy or area"},
    {"allow-all-failed", nullptr,
     .help = "give the rows even if every point fails, as for one part of a larger sweep"},
    {},
};

static const Option *const sweepable_options[] = {
    machine_options,       placement_options,        network_options,
    cost_model_options,    MODEL_OPTION_TABLES,      failure_options,
    SERVING_OPTION_TABLES, COLLECTIVE_OPTION_TABLES, nullptr};

static void add_files(Context *ctx, const Request *request, RequestFiles *files) {
    StringList inputs = list_varied_input_paths(ctx, request, sweepable_options);
    for (int i = 0; i < inputs.count; i++)
        add_input_file(ctx, files, "--vary's", inputs.items[i]);
    const char *journal = get_sweep_journal_path(ctx, request);
    if (journal)
        add_output_file(ctx, files, "the sweep's journal", journal);
}

[[noreturn]] static void fail_interrupted_sweep(Context *ctx, const Sweep *sweep, const Journal *journal) {
    if (journal && journal->error)
        fail_system(ctx, journal->path, "write", journal->error);
    int finished_count = 0;
    for (int point_index = 0; point_index < sweep->grid.point_count; point_index++)
        finished_count += sweep->results[point_index] != nullptr;
    fail_as(ctx, FAILURE_CANCELLED,
            format_string(ctx, "stopped after %d of %d points; %s", finished_count, sweep->grid.point_count,
                          journal
                              ? format_string(ctx, "they are in %s, and the same command resumes from there",
                                              journal->path)
                              : "with --csv FILE, an interrupted sweep can be resumed"));
}

static void require_successful_point(Context *ctx, const Sweep *sweep, const Journal *journal) {
    for (int point_index = 0; point_index < sweep->grid.point_count; point_index++)
        if (!sweep->results[point_index]->error)
            return;
    if (journal && !json_object_size(journal->rows))
        remove(journal->path);
    fail(ctx, "every point failed; the first: %s", sweep->results[0]->error);
}

static SweepPoint configure_point(Context *ctx, const Sweep *sweep, int point_index) {
    Request *request = copy_request(ctx, sweep->user_data);
    bool varies_chip = false;
    for (int i = 0; i < sweep->grid.axes.count; i++) {
        const SweepAxis *axis = &sweep->grid.axes.items[i];
        const char *value = get_axis_value(axis, point_index);
        varies_chip |= !strcmp(axis->name, "config");
        if (strchr(axis->name, '.'))
            add_request_option(ctx, request, "set", format_string(ctx, "%s=%s", axis->name, value));
        else
            add_request_option(ctx, request, axis->name, value);
    }
    if (varies_chip) {
        MachineConfig machine = parse_machine_config(ctx, request);
        add_request_option(ctx, request, "on", format_custom_chip_slice_name(ctx, &machine));
    }
    return (SweepPoint){parse_run_config(ctx, sweep->workload, request), format_result_flags(ctx, request)};
}

static void build_shared_module(Context *ctx, void *argument) {
    Sweep *sweep = argument;
    RunConfig config = parse_step_run_config(ctx, sweep->workload, sweep->user_data);
    sweep->workload = cache_workload_model(ctx, sweep->workload, &config);
}

static Sweep prepare_sweep(Context *ctx, const Request *request) {
    Sweep sweep = {.configure_point = configure_point, .user_data = request};
    sweep.objective = get_choice_option(ctx, request, "front", objective_names, OBJECTIVE_COST);
    sweep.grid = parse_sweep_grid(ctx, request, sweepable_options);
    sweep.workload = load_workload(ctx, request);
    sweep.workers = parse_worker_config(ctx, request);
    sweep.results = NEW_ARRAY(ctx, const PointResult *, sweep.grid.point_count);
    if (sweep.workload->preset && has_only_hardware_axes(&sweep.grid) && !is_serving_request(request))
        context_try(create_child_context(ctx), build_shared_module,
                    &sweep); // each point repeats any warning or error
    return sweep;
}

static void execute_sweep(Context *ctx, const Request *request, json_t *report) {
    Sweep sweep = prepare_sweep(ctx, request);
    const SweepCheckpoint *checkpoint = resume_sweep(ctx, request, &sweep);
    if (!run_sweep(ctx, &sweep))
        fail_interrupted_sweep(ctx, &sweep, checkpoint->journal);
    if (!has_option(request, "allow-all-failed"))
        require_successful_point(ctx, &sweep, checkpoint->journal);
    StringList fixed_flags = {};
    for (int i = 0; i < request->settings.count; i++)
        if (find_result_option(request->settings.items[i].name))
            PUSH(ctx, &fixed_flags, format_setting_flag(ctx, request->settings.items[i]));
    put_sweep(ctx, report, &sweep, fixed_flags, checkpoint->resumed_count);
    // The caller also writes the CSV, but it must be on disk before the journal is removed.
    const char *journal = get_sweep_journal_path(ctx, request);
    if (!journal)
        return;
    Buffer table = buffer_new(ctx);
    render_sweep_csv(&table, report);
    write_file(ctx, get_string_option(request, "csv", nullptr), table.data, table.size);
    remove(journal);
}

const Command sweep_command = {
    .name = "sweep",
    .argument = "FILE|MODEL|COLLECTIVE",
    .summary = "run a grid of hardware values, slices or model flags, and find the Pareto front",
    .example = "tpusim sweep llama3-70b --on v5p-512 --vary hbm.bandwidth=1x,2x --vary tensor=1,4",
    .options = (const Option *const[]){sweep_options, thread_options, SIMULATION_OPTION_TABLES,
                                       WORKLOAD_OPTION_TABLES, SERVING_OPTION_TABLES,
                                       COLLECTIVE_OPTION_TABLES, nullptr},
    .execute = execute_sweep,
    .add_files = add_files,
    .render_text = render_sweep,
    .outputs =
        (const Output[]){
            {"csv", render_sweep_csv,
             "write a row for each point; an interrupted sweep resumes from FILE.partial"},
            {"html", render_page, "write a page with plots of the points"},
            {0},
        },
};
