// The options of a serving engine and its replicas. User options override the defaults in configs/engines/.
#include <strings.h>

#include "base/text.h"
#include "commands/options/options.h"

typedef DeploymentConfig Config;

constexpr int MAX_SEQUENCES = 1 << 16;
constexpr int MAX_DRAFT_TOKENS = 64;
constexpr int MIN_BUCKET_GAP = 16;

const Option engine_options[] = {
    {"engine", "NAME",
     .help = "schedule as vllm (default) or sglang; its file in configs/engines has the defaults"},
    {"max-num-batched-tokens", "N", "maximum tokens per step; longer prompts are chunked",
     INTEGER_FIELD(scheduler.max_num_batched_tokens, 1, MAX_STEP_TOKENS)},
    {"max-num-seqs", "N", "maximum number of running requests",
     INTEGER_FIELD(scheduler.max_num_seqs, 1, MAX_SEQUENCES)},
    {"max-model-len", "N", "maximum tokens per request (default: the longest request in the load)",
     INTEGER_FIELD(scheduler.max_model_len, 2, INT32_MAX)},
    {"memory-utilization", "X", "fraction of HBM for the weights and the KV cache",
     NUMBER_FIELD(scheduler.memory_utilization, UNIT_NONE, 0.01, 1)},
    {"page-size", "N", "tokens per KV cache block", INTEGER_FIELD(scheduler.page_size, 1, 1 << 16)},
    {"bucket-padding-gap", "N", "a step's tokens are padded to powers of two, and beyond N to its multiples",
     INTEGER_FIELD(scheduler.bucket_gap, 0, MAX_STEP_TOKENS)},
    {"prefix-caching", "on|off", "reuse the KV cache of common prompt prefixes",
     ON_OFF_FIELD(scheduler.caches_prefixes)},
    {"async-scheduling", "on|off", "overlap the host's scheduling of a step with the previous step",
     ON_OFF_FIELD(scheduler.is_async)},
    {"num-speculative-tokens", "N", "draft tokens verified per step of speculative decoding",
     INTEGER_FIELD(scheduler.num_speculative_tokens, 0, MAX_DRAFT_TOKENS)},
    {"acceptance-rate", "X", "probability that a draft token is accepted",
     NUMBER_FIELD(scheduler.acceptance_rate, UNIT_NONE, 0, 1)},
    {"host-time", "TIME", "host time to schedule a step",
     NUMBER_FIELD(scheduler.host_s, UNIT_SECONDS, 0, 10)},
    {"step-overhead", "TIME", "time per step outside the model, for launches and sampling",
     NUMBER_FIELD(scheduler.step_overhead_s, UNIT_SECONDS, 0, 10)},
    {"sequence-overhead", "TIME", "time per sequence and layer to look up and write KV cache blocks",
     NUMBER_FIELD(scheduler.sequence_overhead_s, UNIT_SECONDS, 0, 1)},
    {"cache-read-efficiency", "X", "speed of the engine's decode attention, relative to the modeled kernel",
     NUMBER_FIELD(scheduler.cache_read_efficiency, UNIT_NONE, 0.01, 10)},
    {"prefill-efficiency", "X", "speed of the engine's prefill attention, relative to the modeled kernel",
     NUMBER_FIELD(scheduler.prefill_efficiency, UNIT_NONE, 0.01, 10)},
    {"output-reserve", "X",
     "fraction of future output tokens that must fit in the KV cache to admit a request",
     NUMBER_FIELD(scheduler.output_reserve_fraction, UNIT_NONE, 0, 1)},
    {},
};

static const Option engine_file_keys[] = {
    {"shared-request-limit", ON_OFF_FIELD(scheduler.is_max_num_seqs_per_replica)},
    {"pad-prompts-to-request-limit", ON_OFF_FIELD(scheduler.pads_prefill_to_max_num_seqs)},
    {"window-pool-ratio", NUMBER_FIELD(scheduler.window_pool_ratio, UNIT_NONE, 0, 1)},
    {"prompts-first", ON_OFF_FIELD(scheduler.prioritizes_prefill)},
    {"linear-prefix-caching", ON_OFF_FIELD(scheduler.caches_linear_prefixes)},
    {"smallest-bucket", INTEGER_FIELD(scheduler.min_bucket, 1, MAX_STEP_TOKENS)},
    {"smallest-prompt-bucket", INTEGER_FIELD(scheduler.min_prefill_bucket, 1, MAX_STEP_TOKENS)},
    {"fewest-rows", INTEGER_FIELD(scheduler.min_logit_rows, 1, MAX_SEQUENCES)},
    {"acceptance-spread", NUMBER_FIELD(scheduler.acceptance_rate_uncertainty, UNIT_NONE, 0, 1)},
    {},
};

const Option deployment_options[] = {
    {"replicas", "N",
     "copies of the model behind a router, on as many slices as they need (default: fill --on)",
     INTEGER_FIELD(replica_count, 1, MAX_REPLICAS)},
    {"router", "RULE", "least-load (default), which counts cached prefixes, or round-robin",
     CHOICE_FIELD(is_round_robin, NAMES("least-load", "round-robin"))},
    {"prefill-on", "SLICE",
     "disaggregate prefill onto separate replicas, which send the KV cache to the decode replicas",
     STRING_FIELD(prefill_slice_name)},
    {"prefill-replicas", "N", "number of prefill replicas (default: fill --prefill-on)",
     INTEGER_FIELD(prefill_replica_count, 1, MAX_REPLICAS)},
    {"draft-model", "NAME|FILE",
     .help = "draft model for speculative decoding (default: a lookup that takes no time)"},
    {},
};

bool is_serving_request(const Request *request) {
    const Option *const tables[] = {SERVING_OPTION_TABLES};
    for (int i = 0; i < COUNT_OF(tables); i++)
        if (find_specified_option(tables[i], &request->settings))
            return true;
    return !strcasecmp(get_string_option(request, "phase", ""), phase_names[PHASE_SERVE]);
}

ModelConfig parse_served_model_config(Context *ctx, const Preset *preset, const Request *request) {
    if (!preset || preset->family != FAMILY_TRANSFORMER)
        fail_usage(ctx, "only a language model can be served, by its name or as a config.json");
    Request *with_phase = copy_request(ctx, request);
    add_request_option(ctx, with_phase, "phase", phase_names[PHASE_SERVE]);
    return parse_model_config(ctx, preset, with_phase);
}

static void parse_engine_options(Context *ctx, const Request *request, DeploymentConfig *config) {
    SchedulerConfig *scheduler = &config->scheduler;
    scheduler->engine = to_lowercase(ctx, get_string_option(request, "engine", "vllm"));
    Settings *settings = read_builtin_settings(ctx, "engines", scheduler->engine, "");
    if (!settings)
        fail_usage(ctx, "--engine %s: expected %s", scheduler->engine,
                   join_strings(ctx, list_builtin_files(ctx, "engines"), " or "));
    append_settings(ctx, settings, &request->settings);
    parse_options(ctx, engine_file_keys, settings, config);
    parse_options(ctx, engine_options, settings, config);
    get_in_range(ctx, "bucket-padding-gap", scheduler->bucket_gap, 0, MIN_BUCKET_GAP, MAX_STEP_TOKENS);
    bool has_acceptance_rate = has_option(request, "acceptance-rate");
    if (!scheduler->num_speculative_tokens && (has_acceptance_rate || has_option(request, "draft-model")))
        fail_usage(ctx, "--acceptance-rate and --draft-model need --num-speculative-tokens");
    if (has_acceptance_rate)
        scheduler->acceptance_rate_uncertainty = 0;
}

DeploymentConfig parse_deployment_config(Context *ctx, const Request *request) {
    DeploymentConfig config = {.scheduler = DEFAULT_SCHEDULER_CONFIG};
    parse_engine_options(ctx, request, &config);
    parse_options(ctx, deployment_options, &request->settings, &config);
    if (config.prefill_replica_count && !config.prefill_slice_name)
        fail_usage(ctx, "--prefill-replicas needs --prefill-on");
    Request draft = {.input = get_string_option(request, "draft-model", nullptr)};
    if (draft.input) {
        ModelConfig model = parse_served_model_config(ctx, load_input_preset(ctx, &draft), &draft);
        config.draft_model = copy_array(ctx, &model, 1, sizeof model);
    }
    return config;
}
