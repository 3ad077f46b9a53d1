// tpusim serve: a language model under a load of requests.
#include "commands/run.h"
#include "report/page/page.h"
#include "report/text/text.h"
#include "study/service_metrics.h"

static const Option serve_options[] = {
    {"seed", "N", .help = "random seed (default 0)"},
    {"timeline", nullptr,
     .help = "keep in the JSON the curve of latency against throughput, which --html plots"},
    {},
};

static void execute_serve(Context *ctx, const Request *request, json_t *report) {
    Request with_input = *request;
    with_input.input = request->input ? request->input : get_string_option(request, "model", nullptr);
    const Workload *workload = load_workload(ctx, &with_input);
    const Machine *machine = build_requested_machine(ctx, request);
    RunConfig config = parse_serving_run_config(ctx, workload, request);
    Service service = prepare_service(ctx, workload, machine, &config);
    run_service(ctx, &service, request->progress);
    warn_if_not_steady(ctx, &service);
    put_service(ctx, report, &service, read_report_options(ctx, request).changes);
    if (needs_timeline(request))
        put_latency_curve(ctx, report, measure_latency_curve(ctx, &service));
}

const Command serve_command = {
    .name = "serve",
    .argument = "MODEL",
    .summary = "serve a language model under a load of requests, and give its throughput and latency",
    .example = "tpusim serve llama3-70b --on v6e-8 --request-rate 5 --random-output-len 256",
    .options = (const Option *const[]){machine_options, SERVING_OPTION_TABLES, MODEL_OPTION_TABLES,
                                       serve_options, nullptr},
    .execute = execute_serve,
    .render_text = render_service,
    .outputs =
        (const Output[]){
            {"csv", render_services_csv, "write the metrics as a row"},
            {"html", render_page,
             "write a page with latency against throughput, and queue and cache over time"},
            {0},
        },
};
