// tpusim plan: the best way to run a model on a number of chips, or to serve a rate of requests.
#include "base/text.h"
#include "commands/flags.h"
#include "commands/run.h"
#include "report/csv.h"
#include "report/page/page.h"
#include "report/text/text.h"
#include "study/capacity.h"
#include "study/sharding_search.h"

typedef CapacityConfig Config;

static const Option capacity_options[] = {
    {"attainment", "X", "for serving: the fraction of requests that must meet --goodput (default 0.9)",
     NUMBER_FIELD(attainment, UNIT_NONE, 0.01, 1)},
    {},
};

static void render_csv(Buffer *out, const json_t *report) {
    write_csv_table(out, get_json(report, "rows"));
}

static void add_count_flag(Context *ctx, Request *request, const char *name, int64_t count) {
    if (count)
        add_request_option(ctx, request, name, format_string(ctx, "%" PRId64, count));
}

static void add_tensors_flag(Context *ctx, Request *request, const char *name, OptionalInteger mask) {
    StringList names = {};
    for (int i = 0; layer_tensor_names[i]; i++)
        if (mask.value & TENSOR_BIT(i))
            PUSH(ctx, &names, layer_tensor_names[i]);
    if (mask.is_set)
        add_request_option(ctx, request, name, join_strings(ctx, names, ","));
}

// Returns the flags with which `run` reproduces `row`.
static const char *format_sharding_flags(Context *ctx, const Request *user_request, int64_t batch,
                                         const ShardingRow *row) {
    Request *request = copy_request(ctx, user_request);
    const StepConfig *step = &row->step;
    add_count_flag(ctx, request, "batch", batch);
    if (row->slice_name)
        add_request_option(ctx, request, "on", row->slice_name);
    for (int i = 0; i < DEGREE_COUNT; i++)
        add_count_flag(ctx, request, degree_names[i], step->degrees[i]);
    add_count_flag(ctx, request, "microbatches", step->microbatch_count);
    add_count_flag(ctx, request, "stage-layers", step->layers_per_repeat);
    if (step->remat.policy.is_set)
        add_request_option(ctx, request, "remat", remat_policy_names[step->remat.policy.value]);
    add_tensors_flag(ctx, request, "keep", step->remat.saved_tensors);
    add_tensors_flag(ctx, request, "offload", step->remat.offloaded_tensors);
    add_count_flag(ctx, request, "accumulate", step->accumulation_steps);
    return format_result_flags(ctx, request);
}

static void plan_sharding(Context *ctx, const Request *request, json_t *report) {
    const Workload *workload = load_workload(ctx, request);
    if (!workload->preset || workload->preset->family != FAMILY_TRANSFORMER)
        fail_usage(ctx,
                   "plan needs a transformer, by name or as a config.json; %s has only one way to be sharded",
                   workload->name);
    RunConfig config = parse_step_run_config(ctx, workload, request);
    ShardingSearchResult search_result =
        search_shardings(ctx, workload, &config, parse_worker_config(ctx, request));
    for (int i = 0; i < search_result.rows.count; i++)
        search_result.rows.items[i].flags =
            format_sharding_flags(ctx, request, search_result.model->batch, &search_result.rows.items[i]);
    put_sharding_plan(ctx, report, &search_result);
}

// Returns the flags with which `serve` reproduces `row`.
static const char *format_deployment_flags(Context *ctx, const Request *user_request,
                                           const CapacityRow *row) {
    Request *request = copy_request(ctx, user_request);
    add_request_option(ctx, request, "on", row->slice_name);
    add_count_flag(ctx, request, "tensor", row->tensor_degree);
    add_count_flag(ctx, request, "expert-parallel", row->expert_degree > 1 ? row->expert_degree : 0);
    add_count_flag(ctx, request, "replicas",
                   row->result->error ? 0 : (int64_t)row->result->metrics.service.replica_count);
    return format_result_flags(ctx, request);
}

static void plan_capacity(Context *ctx, const Request *user_request, json_t *report) {
    const Request *request = translate_benchmark_flags(ctx, user_request);
    for (const char *const *name = NAMES("replicas", "slices", "max-concurrency", "prefill-on"); *name;
         name++)
        if (has_option(request, *name))
            fail_usage(ctx, "--%s is for `tpusim serve`; a plan counts whole replicas for a rate", *name);
    const Workload *workload = load_workload(ctx, request);
    RunConfig config = parse_serving_run_config(ctx, workload, request);
    CapacityConfig capacity = {.attainment = DEFAULT_ATTAINMENT};
    parse_options(ctx, capacity_options, &request->settings, &capacity);
    if (config.machine.slice_name)
        capacity.slice_names = split_string(ctx, config.machine.slice_name, ',');
    CapacityPlan search_result =
        search_capacity(ctx, workload, &config, capacity, parse_worker_config(ctx, request));
    search_result.targets = join_strings(ctx, get_option_values(ctx, request, "goodput"), ",");
    for (int i = 0; i < search_result.rows.count; i++)
        search_result.rows.items[i].flags =
            format_deployment_flags(ctx, request, &search_result.rows.items[i]);
    put_capacity_plan(ctx, report, &search_result, read_report_options(ctx, request).changes);
}

static void execute_plan(Context *ctx, const Request *request, json_t *report) {
    bool is_serving = is_serving_request(request) || has_option(request, "attainment");
    (is_serving ? plan_capacity : plan_sharding)(ctx, request, report);
}

static void render_text(Buffer *out, const json_t *report) {
    (is_serving_report(report) ? render_capacity_plan : render_sharding_plan)(out, report);
}

const Command plan_command = {
    .name = "plan",
    .argument = "MODEL",
    .summary = "find the fastest way to shard a model, or the cheapest way to serve a load",
    .example = "tpusim plan llama3-70b --on v5p-512 --batch 512",
    .options = (const Option *const[]){machine_options, MODEL_OPTION_TABLES, token_budget_options,
                                       failure_options, network_options, cost_model_options,
                                       SERVING_OPTION_TABLES, capacity_options, thread_options, nullptr},
    .execute = execute_plan,
    .render_text = render_text,
    .outputs =
        (const Output[]){
            {"csv", render_csv, "write a row for each plan that was tried"},
            {"html", render_page, "write a page with the plans"},
            {0},
        },
};
