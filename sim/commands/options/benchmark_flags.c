// The remaining flags of `vllm bench serve` and `vllm serve`, so that their command lines can be pasted. Each
// is an alias, is validated, or cannot affect the result. A flag that could, such as --ramp-up-strategy, is
// not declared and is therefore rejected.
#include <string.h>

#include "base/text.h"
#include "commands/options/options.h"

constexpr char NO_EFFECT[] = "has no effect";

const Option benchmark_options[] = {
    {"input-len", "N", .help = "the same as --random-input-len"},
    {"output-len", "N", .help = "the same as --random-output-len"},
    {"block-size", "N", .help = "the same as --page-size"},
    {"gpu-memory-utilization", "X", .help = "the same as --memory-utilization"},
    {"tensor-parallel-size", "N", .help = "the same as --tensor"},
    {"enable-prefix-caching", nullptr, .help = "the same as --prefix-caching on"},
    {"no-enable-prefix-caching", nullptr, .help = "the same as --prefix-caching off"},
    {"dataset-name", "NAME", .help = "random, or with --dataset-path burstgpt or timed_trace"},
    {"model", "NAME", .help = "the model to serve if there is no positional argument"},
    {"backend", "NAME", .help = "any text generation backend"},
    {"endpoint", "URL", .help = "any text generation endpoint"},
    {"ignore-eos", nullptr, .help = "outputs always have their full length"},
    {"save-result", nullptr, .help = "writes no file; use --json or --csv"},
    {"save-detailed", nullptr, .help = NO_EFFECT},
    {"append-result", nullptr, .help = NO_EFFECT},
    {"result-dir", "TEXT", .help = NO_EFFECT},
    {"result-filename", "TEXT", .help = NO_EFFECT},
    {"label", "TEXT", .help = NO_EFFECT},
    {"metadata", "KEY=VALUE", .help = NO_EFFECT},
    {"percentile-metrics", "TEXT", .help = NO_EFFECT},
    {"metric-percentiles", "TEXT", .help = NO_EFFECT},
    {"base-url", "URL", .help = NO_EFFECT},
    {"host", "NAME", .help = NO_EFFECT},
    {"port", "N", .help = NO_EFFECT},
    {"served-model-name", "NAME", .help = NO_EFFECT},
    {"tokenizer", "NAME", .help = NO_EFFECT},
    {"tokenizer-mode", "NAME", .help = NO_EFFECT},
    {"trust-remote-code", nullptr, .help = NO_EFFECT},
    {"disable-tqdm", nullptr, .help = NO_EFFECT},
    {"num-warmups", "N", .help = NO_EFFECT},
    {"ready-check-timeout-sec", "N", .help = NO_EFFECT},
    {"temperature", "X", .help = NO_EFFECT},
    {"top-p", "X", .help = NO_EFFECT},
    {"top-k", "N", .help = NO_EFFECT},
    {},
};

static Setting resolve_alias(Setting setting) {
    static const struct {
        const char *alias, *name, *value;
    } aliases[] = {
        {"input-len", "random-input-len", nullptr},
        {"output-len", "random-output-len", nullptr},
        {"block-size", "page-size", nullptr},
        {"gpu-memory-utilization", "memory-utilization", nullptr},
        {"tensor-parallel-size", "tensor", nullptr},
        {"enable-prefix-caching", "prefix-caching", "on"},
        {"no-enable-prefix-caching", "prefix-caching", "off"},
    };
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (!strcmp(setting.name, aliases[i].alias))
            return (Setting){aliases[i].name, aliases[i].value ? aliases[i].value : setting.value};
    return setting;
}

static void check_dataset_name(Context *ctx, const Request *request) {
    const char *name = get_string_option(request, "dataset-name", nullptr);
    if (!name)
        return;
    bool is_trace = !strcmp(name, "burstgpt") || !strcmp(name, "timed_trace");
    if (!is_trace && strcmp(name, "random") != 0)
        fail_usage(ctx,
                   "--dataset-name %s: its lengths need a tokenizer; give them with --dataset-name random, "
                   "--input-len and --output-len, or as a trace with --dataset-path",
                   name);
    if (is_trace != has_option(request, "dataset-path"))
        fail_usage(ctx, "--dataset-name %s %s --dataset-path", name, is_trace ? "needs" : "does not go with");
}

const Request *translate_benchmark_flags(Context *ctx, const Request *request) {
    static const char *const backends[] = {"vllm", "openai", "openai-chat", "sglang", nullptr};
    check_dataset_name(ctx, request);
    get_choice_option(ctx, request, "backend", backends, 0);
    const char *endpoint = get_string_option(request, "endpoint", "/v1/completions");
    if (!ends_with(endpoint, "completions") && !ends_with(endpoint, "generate"))
        fail_usage(ctx, "--endpoint %s: only text generation is simulated, as at /v1/completions", endpoint);
    if (has_option(request, "save-result"))
        add_warning(ctx, "--save-result writes no file; use --json or --csv");
    Request *translated = copy_request(ctx, request);
    for (int i = 0; i < translated->settings.count; i++)
        translated->settings.items[i] = resolve_alias(translated->settings.items[i]);
    return translated;
}
