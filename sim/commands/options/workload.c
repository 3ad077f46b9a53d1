// Classifies a request's input as a program, a model or a collective, and assembles its RunConfig.
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "commands/options/options.h"

const Option token_budget_options[] = {
    {"tokens", "N", .help = "also report the days, dollars and energy for N tokens, such as 15T"},
    {},
};

static const Preset *require_preset(Context *ctx, const char *name) {
    const Preset *preset = find_preset(ctx, name);
    if (preset)
        return preset;
    StringList names = list_presets(ctx);
    const char *hint = suggest_name(ctx, name, names);
    if (!*hint)
        hint = format_string(ctx, "; the models are %s", join_strings(ctx, names, ", "));
    fail(ctx, "%s: there is no such file or model%s", name, hint);
}

const Preset *load_input_preset(Context *ctx, Request *request) {
    const char *input = request->input;
    if (!input)
        fail_usage(ctx, "name a file to read, - for standard input, or one of the models %s",
                   join_strings(ctx, list_presets(ctx), ", "));
    if (!request->data && is_directory(input)) {
        const char *config = format_string(ctx, "%s/config.json", input);
        return is_existing_path(config) ? read_preset(ctx, read_source(ctx, config))
                                        : find_preset(ctx, input);
    }
    bool is_bare_name = !request->data && strcmp(input, "-") != 0 && !strchr(input, '/');
    if (is_bare_name && !is_existing_path(input))
        return require_preset(ctx, input);
    Source source = read_request_input(ctx, request);
    request->input = source.name;
    request->data = source.data;
    request->data_size = source.size;
    return read_preset(ctx, source);
}

static void reject_options(Context *ctx, const Request *request, const Option *table, const char *reason) {
    const Option *option = find_specified_option(table, &request->settings);
    if (option)
        fail_usage(ctx, "--%s %s", option->name, reason);
}

// `preset` is nullptr unless the workload is a model.
static void reject_inapplicable_options(Context *ctx, const Preset *preset, const Request *request) {
    if (!has_option(request, "tokens") ||
        strcasecmp(get_string_option(request, "phase", "train"), "train") != 0)
        reject_options(ctx, request, failure_options, "is for training with --tokens");
    if (preset) {
        reject_options(ctx, request, program_options, "is for a file, not a model");
        if (!is_text_model(preset->family))
            reject_options(ctx, request, token_budget_options, "is for transformers");
        return;
    }
    const Option *const tables[] = {MODEL_OPTION_TABLES, token_budget_options};
    for (int i = 0; i < COUNT_OF(tables); i++)
        reject_options(ctx, request, tables[i], "is for a model; a file's program is already fixed");
}

const Workload *load_workload(Context *ctx, const Request *request) {
    Request input = *request;
    Workload *workload = NEW(ctx, Workload);
    if (is_collective_input(ctx, request)) {
        *workload = (Workload){.name = request->input, .source = {request->input, "", 0}};
        reject_inapplicable_options(ctx, nullptr, request);
        return workload;
    }
    reject_options(ctx, request, size_options, "is for a collective");
    reject_options(ctx, request, collective_options, "is for a collective");
    workload->preset = load_input_preset(ctx, &input);
    workload->source = (Source){input.input, input.data ? input.data : "", input.data_size};
    reject_inapplicable_options(ctx, workload->preset, request);
    if (workload->preset) {
        workload->name = workload->preset->name;
        return workload;
    }
    ProgramConfig config = parse_program_config(ctx, request);
    workload->module = input.data ? read_program_source(ctx, workload->source, &config)
                                  : read_program(ctx, input.input, &config);
    workload->name = workload->module->name;
    require_per_device(ctx, workload->module);
    return workload;
}

static RunConfig parse_common_options(Context *ctx, const Workload *workload, const Request *request) {
    reject_inapplicable_options(ctx, workload->preset, request);
    return (RunConfig){.machine = parse_machine_config(ctx, request),
                       .simulation = parse_simulation_config(ctx, request)};
}

RunConfig parse_step_run_config(Context *ctx, const Workload *workload, const Request *request) {
    RunConfig config = parse_common_options(ctx, workload, request);
    if (workload->preset) {
        config.model = parse_model_config(ctx, workload->preset, request);
        config.total_tokens = get_quantity_option(ctx, request, "tokens", UNIT_NONE, 0);
        if (config.total_tokens > 0)
            config.failures = parse_failure_config(ctx, request);
    } else if (!workload->module) {
        config.collective = parse_collective_config(ctx, request);
        IntList sizes = parse_collective_sizes(ctx, request);
        if (sizes.count > 1)
            fail_usage(ctx, "--bytes takes one size here; give several as --vary bytes=1MiB,1GiB");
        config.collective_bytes = (double)sizes.items[0];
    }
    return config;
}

RunConfig parse_serving_run_config(Context *ctx, const Workload *workload, const Request *request) {
    RunConfig config = parse_common_options(ctx, workload, request);
    request = translate_benchmark_flags(ctx, request);
    if (strcasecmp(get_string_option(request, "phase", "serve"), "serve") != 0 ||
        has_option(request, "tokens"))
        fail_usage(ctx, "--tokens, and any --phase but serve, do not go with a load of requests");
    // Serving estimates attention time outside the engine, so a chip's slowdown would not apply to it.
    if (has_option(request, "slow-chip") || has_option(request, "jitter"))
        fail_usage(ctx, "--slow-chip and --jitter are for one step, not for a load of requests");
    config.is_serving = true;
    config.load = parse_load_config(ctx, request);
    config.model = parse_served_model_config(ctx, workload->preset, request);
    config.deployment = parse_deployment_config(ctx, request);
    return config;
}

RunConfig parse_run_config(Context *ctx, const Workload *workload, const Request *request) {
    return (is_serving_request(request) ? parse_serving_run_config : parse_step_run_config)(ctx, workload,
                                                                                            request);
}
