// tpusim report: renders a result that was saved with --json.
#include "commands/catalog.h"
#include "report/json/writers.h"

static const Option report_options[] = {
    {"rank", nullptr,
     .help =
         "recompute a sweep's Pareto front and statistical ties, after merging the rows of several sweeps"},
    {},
};

static void execute_report(Context *ctx, const Request *request, json_t *report) {
    Source source = read_request_input(ctx, request);
    json_t *saved = parse_json(ctx, source);
    const Command *command = find_command(get_string(saved, "command"));
    if (!command || command == &report_command || !is_saved_result(saved))
        fail(ctx, "%s: not a result that tpusim saved with --json", source.name);
    require_known_format(ctx, source.name, saved);
    if (has_option(request, "rank") && command != &sweep_command)
        fail_usage(ctx, "--rank is for the result of a sweep, and %s is one of %s", source.name,
                   command->name);
    if (has_option(request, "rank"))
        rank_saved_rows(ctx, saved);
    if (json_object_update(report, saved))
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
}

// The report keeps the name of the command that produced it, which selects the renderers.
const Command report_command = {
    .name = "report",
    .argument = "RESULT.json",
    .summary = "render a result that was saved with --json",
    .example = "tpusim report result.json --html result.html",
    .options = (const Option *const[]){report_options, nullptr},
    .execute = execute_report,
    .outputs =
        (const Output[]){
            {"csv", nullptr, "write the result's table"},
            {"html", nullptr, "write the result's page"},
            {"trace", nullptr, "write a Perfetto trace, if the result has a timeline"},
            {"xplane", nullptr, "write an XProf profile, if the result has a timeline"},
            {0},
        },
};
