// tpusim compare: one program or model on several slices.
#include "study/compare.h"
#include "base/text.h"
#include "commands/flags.h"
#include "commands/run.h"
#include "report/page/page.h"
#include "report/text/collective.h"
#include "report/text/text.h"
#include "study/collective.h"
#include "study/service_metrics.h"

constexpr int MAX_COMPARED_SLICES = 100;

static StringList parse_slice_names(Context *ctx, const Request *request) {
    StringList lists = get_option_values(ctx, request, "on"), names = {0};
    for (int i = 0; i < lists.count; i++) {
        StringList items = split_string(ctx, lists.items[i], ',');
        for (int j = 0; j < items.count; j++)
            if (*items.items[j])
                PUSH(ctx, &names, items.items[j]);
    }
    if (!names.count || names.count > MAX_COMPARED_SLICES)
        fail_usage(ctx, "name from 1 to %d slices, as --on v5e-64,v5p-128,v6e-64", MAX_COMPARED_SLICES);
    return names;
}

static SliceComparison prepare_comparison(Context *ctx, const Request *request) {
    StringList names = parse_slice_names(ctx, request);
    SliceComparison comparison = {.workload = load_workload(ctx, request), .progress = request->progress};
    if (!is_serving_request(request) && is_collective_input(ctx, request)) {
        comparison.kind = COMPARISON_OF_COLLECTIVES;
        comparison.config.machine = parse_machine_config(ctx, request);
        comparison.collective = parse_collective_study_config(ctx, request, &comparison.config.simulation);
    } else {
        comparison.config = parse_run_config(ctx, comparison.workload, request);
        comparison.kind = comparison.config.is_serving ? COMPARISON_OF_SERVICES : COMPARISON_OF_STEPS;
    }
    for (int i = 0; i < names.count; i++) {
        Request *slice_request = copy_request(ctx, request);
        add_request_option(ctx, slice_request, "on", names.items[i]);
        add_comparison_slice(ctx, &comparison, names.items[i], format_result_flags(ctx, slice_request));
    }
    return comparison;
}

static void execute_compare(Context *ctx, const Request *request, json_t *report) {
    Request *without_html = copy_request(ctx, request);
    remove_setting(&without_html->settings, "html"); // a comparison page has no timeline
    SliceComparison comparison = prepare_comparison(ctx, without_html);
    ComparisonWriter writer =
        begin_comparison_report(ctx, report, &comparison, read_report_options(ctx, without_html));
    run_comparison(ctx, &comparison, put_candidate, &writer);
    put_comparison_summary(ctx, report, &comparison);
}

static void render_text(Buffer *out, const json_t *report) {
    if (get_json(report, "results.0.collective"))
        render_collective_comparison(out, report);
    else
        (is_serving_report(report) ? render_service_comparison : render_comparison)(out, report);
}

static void render_csv(Buffer *out, const json_t *report) {
    if (get_json(report, "results.0.collective"))
        render_collective_comparison_csv(out, report);
    else
        (is_serving_report(report) ? render_services_csv : render_comparison_csv)(out, report);
}

const Command compare_command = {
    .name = "compare",
    .argument = "FILE|MODEL|COLLECTIVE",
    .summary = "compare a program or a model across several slices",
    .example = "tpusim compare llama3-8b --on v5e-64,v5p-128,v6e-64",
    .options = (const Option *const[]){SIMULATION_OPTION_TABLES, WORKLOAD_OPTION_TABLES,
                                       SERVING_OPTION_TABLES, COLLECTIVE_OPTION_TABLES, nullptr},
    .execute = execute_compare,
    .render_text = render_text,
    .outputs =
        (const Output[]){
            {"csv", render_csv, "write a row for each slice"},
            {"html", render_page, "write a page with the comparison"},
            {0},
        },
};
