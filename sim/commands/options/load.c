// The options of `vllm bench serve` that describe a load of requests.
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"
#include "base/text.h"
#include "commands/options/options.h"

typedef LoadConfig Config;

constexpr int MAX_LENGTH = MAX_REQUEST_TOKENS / 4;
constexpr double MAX_RANGE_RATIO = 0.999;

static void parse_number_or_infinity(Context *ctx, const Option *option, const char *text, void *field) {
    if (!strcasecmp(text, "inf") || !strcasecmp(text, "infinity"))
        *(double *)field = INFINITY;
    else
        parse_number_option(ctx, option, text, field);
}

#define NUMBER_OR_INFINITY_FIELD(member, min, max)                                                           \
    PARSED_FIELD(member, parse_number_or_infinity), .number = {UNIT_NONE, min, max}

// `key` selects from the option's JSON form.
static double parse_range_ratio(Context *ctx, const char *name, const char *text, const char *key) {
    double ratio;
    if (!strchr(text, '{')) {
        parse_number_option(ctx, &(Option){name, .number = {UNIT_NONE, 0, MAX_RANGE_RATIO}}, text, &ratio);
        return ratio;
    }
    json_t *ratios = json_loads(text, 0, nullptr);
    const json_t *value = json_object_get(ratios, key);
    ratio = json_is_number(value) && json_object_size(ratios) == 2 ? json_number_value(value) : -1;
    json_decref(ratios);
    if (ratio < 0 || ratio > MAX_RANGE_RATIO)
        fail_usage(ctx, "--%s %s: expected {\"input\": X, \"output\": Y}, each from 0 to %g", name, text,
                   MAX_RANGE_RATIO);
    return ratio;
}

static void parse_range_ratios(Context *ctx, const Option *option, const char *text, void *field) {
    RandomLoadConfig *random = field;
    random->input_range_ratio = parse_range_ratio(ctx, option->name, text, "input");
    random->output_range_ratio = parse_range_ratio(ctx, option->name, text, "output");
}

static double *find_target(LatencyTargets *targets, const char *name) {
    if (!strcmp(name, "ttft"))
        return &targets->ttft_s;
    if (!strcmp(name, "tpot"))
        return &targets->tpot_s;
    if (!strcmp(name, "e2el"))
        return &targets->e2el_s;
    return nullptr;
}

static void parse_target(Context *ctx, const char *text, LatencyTargets *targets) {
    StringList parts = split_string(ctx, to_lowercase(ctx, text), ':');
    double *limit = find_target(targets, parts.items[0]);
    const char *time = parts.items[parts.count - 1];
    if (!ends_with(time, "s")) // a bare number is milliseconds, as in vLLM
        time = format_string(ctx, "%sms", time);
    if (!limit || parts.count != 2 || parse_quantity(time, UNIT_SECONDS, limit) || *limit <= 0)
        fail_usage(ctx, "--goodput %s: expected ttft, tpot or e2el, a colon and milliseconds, as ttft:500",
                   text);
}

static void parse_targets(Context *ctx, const Option *, const char *text, void *field) {
    StringList targets = split_string(ctx, text, ',');
    for (int i = 0; i < targets.count; i++) {
        bool has_multiple_targets = strchr(targets.items[i], ':') != strrchr(targets.items[i], ':');
        StringList words = split_string(ctx, targets.items[i], has_multiple_targets ? ' ' : ',');
        for (int j = 0; j < words.count; j++)
            if (*words.items[j] || !has_multiple_targets)
                parse_target(ctx, words.items[j], field);
    }
}

const Option load_options[] = {
    {"num-prompts", "N",
     "requests to send (default: all of a trace, or 1000, or more if a rate needs them to reach a steady "
     "state)",
     INTEGER_FIELD(prompt_count, 1, MAX_REQUEST_COUNT)},
    {"random-input-len", "N", "input tokens per request (default 1024)",
     INTEGER_FIELD(random.input_tokens, 1, MAX_LENGTH)},
    {"random-output-len", "N", "output tokens per request (default 128)",
     INTEGER_FIELD(random.output_tokens, 1, MAX_LENGTH)},
    {"random-range-ratio", "X",
     "sample lengths uniformly within this fraction (default 0), or {\"input\": X, \"output\": Y}",
     PARSED_FIELD(random, parse_range_ratios)},
    {"random-prefix-len", "N", "tokens of a prefix shared by all prompts (default 0)",
     INTEGER_FIELD(random.prefix_tokens, 0, MAX_LENGTH)},
    {"dataset-path", "FILE", "a request trace, instead of random requests", STRING_FIELD(trace_path)},
    {"trace-time-unit", "s|ms|us|ns",
     "unit of the trace's timestamps (default: from its column names or format)",
     CHOICE_FIELD(trace.time_unit, NAMES("s", "ms", "us", "ns"))},
    {"trace-block-size", "N", "tokens for each of the trace's hash_ids (default: from its lengths)",
     INTEGER_FIELD(trace.block_size, 1, MAX_REQUEST_TOKENS)},
    {"request-rate", "N", "requests per second (default: inf, which is all at once, or a trace's timestamps)",
     NUMBER_OR_INFINITY_FIELD(random.request_rate, 1e-6, 1e9)},
    {"burstiness", "X",
     "gamma shape of inter-arrival times: 1 is Poisson (default), less is burstier, inf is constant",
     NUMBER_OR_INFINITY_FIELD(random.burstiness, 0.01, 1e6)},
    {"max-concurrency", "N", "maximum number of requests in flight",
     INTEGER_FIELD(concurrency, 1, MAX_REQUEST_COUNT)},
    {"goodput", "KIND:MS,...", "latency targets for a request, such as ttft:500,tpot:50,e2el:20s" MAY_REPEAT,
     PARSED_FIELD(targets, parse_targets)},
    {},
};

LoadConfig parse_load_config(Context *ctx, const Request *request) {
    LoadConfig config = DEFAULT_LOAD_CONFIG;
    parse_options(ctx, load_options, &request->settings, &config);
    config.seed = (uint64_t)get_integer_option(ctx, request, "seed", 0, 0, INT64_MAX);
    config.trace.has_time_unit = has_option(request, "trace-time-unit");
    config.has_request_rate = has_option(request, "request-rate");
    config.has_burstiness = has_option(request, "burstiness");
    for (const Option *option = load_options; option->name; option++)
        if (starts_with(option->name, config.trace_path ? "random-" : "trace-") &&
            has_option(request, option->name))
            fail_usage(ctx, "--%s %s", option->name,
                       config.trace_path ? "is for random requests; a trace has its own"
                                         : "needs --dataset-path");
    return config;
}
