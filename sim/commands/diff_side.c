// Loads a saved result, or simulates a program, as one side of a diff.
#include "commands/diff_side.h"

#include <string.h>

#include "base/text.h"
#include "commands/flags.h"
#include "commands/run.h"
#include "report/saved.h"

static StringList remove_slice_flags(Context *ctx, StringList flags) {
    StringList kept = {};
    for (int i = 0; i < flags.count; i++)
        if (!starts_with(flags.items[i], "--on ") && !starts_with(flags.items[i], "--slices "))
            PUSH(ctx, &kept, flags.items[i]);
    return kept;
}

// A cheap filter that avoids parsing other JSON inputs, such as a config.json or a profile's trace.
static bool has_saved_result_keys(Context *ctx, Source source) {
    const char *text = convert_to_utf8(ctx, source).data;
    return text[strspn(text, " \t\r\n")] == '{' && strstr(text, "\"command\"") && strstr(text, "\"format\"");
}

DiffSide *load_saved_side(Context *ctx, Request *request) {
    const char *input = request->input;
    bool is_file = is_existing_path(input) && !is_directory(input);
    if (!request->data && !is_file && strcmp(input, "-") != 0)
        return nullptr;
    Source source = read_request_input(ctx, request);
    request->input = source.name;
    request->data = source.data;
    request->data_size = source.size;
    const json_t *saved = has_saved_result_keys(ctx, source) ? parse_json(ctx, source) : nullptr;
    if (!is_saved_result(saved))
        return nullptr;
    require_known_format(ctx, source.name, saved);
    const char *command = get_string(saved, "command");
    if (strcmp(command, "run") != 0 && strcmp(command, "gemm") != 0)
        fail(ctx, "%s: a result of `%s`, but diff takes those of `run` and `gemm`", source.name, command);
    DiffSide *side = read_diff_side(ctx, source.name, saved);
    side->is_saved = true;
    side->saved = saved;
    side->flags = get_json(saved, "options") ? remove_slice_flags(ctx, get_strings(ctx, saved, "options"))
                                             : side->changes;
    return side;
}

typedef struct {
    const Request *request;
    json_t *report;
} SideRun;

static void write_side_report(Context *ctx, void *argument) {
    const SideRun *side_run = argument;
    const Request *request = side_run->request;
    if (is_collective_input(ctx, request))
        fail_usage(ctx, "to compare collectives, use `tpusim compare %s`", request->input);
    const Workload *workload = load_workload(ctx, request);
    const Machine *machine = build_requested_machine(ctx, request);
    RunConfig config = parse_step_run_config(ctx, workload, request);
    Simulation simulation = simulate_workload(ctx, workload, machine, &config);
    ReportOptions options = read_report_options(ctx, request);
    put_result(ctx, side_run->report, simulation.result, &options);
    put_warnings(ctx, side_run->report);
}

DiffSide *simulate_diff_side(Context *ctx, const Request *request) {
    SideRun side_run = {request, create_report(ctx, "run")};
    run_in_child_context(ctx, write_side_report, &side_run);
    DiffSide *side = read_diff_side(ctx, request->input, side_run.report);
    side->flags = remove_slice_flags(ctx, list_result_flags(ctx, request));
    return side;
}
