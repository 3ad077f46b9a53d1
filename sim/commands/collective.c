// tpusim collective: times one collective over a range of sizes.
#include "study/collective.h"
#include "commands/run.h"
#include "engine/simulate.h"
#include "report/page/page.h"
#include "report/text/collective.h"
#include "report/text/collective_frames.h"

static const Option watch_options[] = {
    {"watch", nullptr,
     .help = "animate it round by round in the terminal; --algorithm A,B shows two side by side"},
    {},
};

static void execute_collective(Context *ctx, const Request *request, json_t *report) {
    bool has_watch_flag = has_option(request, "watch");
    ReportOptions options = read_report_options(ctx, request);
    const Machine *machine = build_requested_machine(ctx, request);
    SimulationConfig simulation;
    CollectiveStudyConfig config = parse_collective_study_config(ctx, request, &simulation);
    config.has_traces = has_watch_flag || options.has_timeline;
    CollectiveStudy study = run_collective_study(ctx, machine, &simulation, &config, request->progress);
    put_collective_study(ctx, report, &study, &options);
    if (has_watch_flag)
        put_collective_frames(ctx, report, request->line_width);
}

static void render_schedule(Buffer *out, const json_t *report) {
    buffer_puts(out, get_string(report, "collective.schedule_xml"));
}

const Command collective_command = {
    .name = "collective",
    .argument = "KIND",
    .has_non_file_argument = true,
    .summary = "time an all-reduce or another collective, by size and by algorithm",
    .example = "tpusim collective all-reduce --bytes 1KiB..1GiB --on v5p-128",
    .options = (const Option *const[]){COLLECTIVE_OPTION_TABLES, watch_options, machine_options,
                                       placement_options, network_options, simulation_options, nullptr},
    .execute = execute_collective,
    .render_text = render_collective,
    .outputs =
        (const Output[]){
            {"csv", render_collective_csv, "write a row for each size and algorithm"},
            {"links", render_links_csv, "write the load on every link as CSV"},
            {"html", render_page, "write a page with an animation, bandwidth curves, phases and link loads"},
            {"export-schedule", render_schedule,
             "write the algorithm as MSCCL's XML, which --schedule reads"},
            {0},
        },
};
