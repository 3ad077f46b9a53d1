// Serving, against queueing theory and conservation laws.
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "support/testing.h"

#define SMALL_MODEL "transformer --layers 4 --d-model 1024 --heads 8 --on v5e-1"
// 16 KiB per token, and a KV cache of about 12,000 tokens.
#define SMALL_KV_CACHE SMALL_MODEL " --set hbm.size=512MiB --memory-utilization 0.86"

static json_t *run_serve(Context *ctx, const char *flags) {
    return run_command_json(ctx, format_string(ctx, "serve %s", flags), nullptr);
}

static json_t *run_serve_with(Context *ctx, const char *flags, const char *extra_flags) {
    return run_serve(ctx, format_string(ctx, "%s %s", flags, extra_flags));
}

// The queue length is read from the snapshots, which are independent of the latency measurements.
TEST(littles_law_holds) {
    json_t *report =
        run_serve(ctx, SMALL_MODEL " --request-rate 60 --num-prompts 3000 --random-range-ratio 0.5");
    double expected = get_number(report, "requests_per_s") * get_number(report, "e2el_s.mean"),
           queue_length_sum = 0;
    const json_t *history = get_json(report, "history");
    for (size_t i = 0; i < json_array_size(history); i++)
        queue_length_sum += get_number(json_array_get(history, i), "waiting") +
                            get_number(json_array_get(history, i), "running");
    assert_near(get_number(report, "mean_open_requests"), expected, 1e-6);
    assert_near(queue_length_sum / (double)json_array_size(history), expected, 0.05);
}

// The Pollaczek-Khinchine formula: the mean wait is rho / (2 (1 - rho)) service times.
TEST(serial_server_matches_m_d_1_queue) {
    const char *flags = SMALL_MODEL " --max-num-seqs 1 --random-output-len 1 --async-scheduling off";
    double service_s = get_number(run_serve_with(ctx, flags, "--num-prompts 1"), "e2el_s.mean");
    const double utilizations[] = {0.3, 0.6, 0.8};
    for (int i = 0; i < COUNT_OF(utilizations); i++) {
        json_t *report = run_serve_with(
            ctx, flags,
            format_string(ctx, "--num-prompts 100000 --request-rate %.9g", utilizations[i] / service_s));
        assert_near(get_number(report, "e2el_s.mean") / service_s - 1,
                    utilizations[i] / (2 * (1 - utilizations[i])), 0.05);
        assert_false(get_bool(report, "overloaded"));
    }
}

TEST(tokens_and_pages_are_conserved) {
    static const char *const extras[] = {"",
                                         "--random-prefix-len 300",
                                         "--num-speculative-tokens 3",
                                         "--prefill-on v5e-1",
                                         "--replicas 3 --random-prefix-len 40",
                                         "--async-scheduling off --page-size 7"};
    uint64_t state = 5;
    double preempted_tokens = 0, prefix_hit_tokens = 0, rejected_draft_tokens = 0;
    for (int i = 0; i < 24; i++) {
        json_t *report = run_serve(
            ctx,
            format_string(
                ctx,
                SMALL_KV_CACHE
                " --num-prompts 120 --random-range-ratio 0.9 --random-input-len 300 --random-output-len 400 "
                "--output-reserve 0.1 --engine %s --max-num-batched-tokens %d --seed %d %s",
                i / 6 % 2 ? "sglang" : "vllm", (int)draw_random_integer(&state, 20, 600), i,
                extras[i % COUNT_OF(extras)]));
        const json_t *tokens = get_json(report, "tokens");
        assert_near(get_number(report, "completed"), 120, 0);
        // The last output token is never an input to the model.
        assert_near(get_number(tokens, "computed") + get_number(tokens, "reused"),
                    get_number(tokens, "input") + get_number(tokens, "output") - 120 +
                        get_number(tokens, "lost") + get_number(tokens, "wrong_drafts"),
                    0);
        assert_near(get_number(report, "cache.pages_held_at_end"), 0, 0);
        assert_true(get_number(report, "cache.peak_share") <= 1);
        preempted_tokens += get_number(tokens, "lost");
        prefix_hit_tokens += get_number(tokens, "reused");
        rejected_draft_tokens += get_number(tokens, "wrong_drafts");
    }
    assert_true(preempted_tokens > 0 && prefix_hit_tokens > 0 && rejected_draft_tokens > 0);
}

TEST(prefill_is_chunked_and_padded) {
    json_t *report = run_serve(
        ctx, SMALL_MODEL
        " --num-prompts 1 --random-input-len 1100 --random-output-len 3 --max-num-batched-tokens 512");
    assert_near(get_number(report, "steps.count"), 3 + 2, 0);
    assert_near(get_number(report, "tokens.padding"), (128 - 76) + 2 * (16 - 1), 0);
}

TEST(host_time_overlaps_only_with_async_scheduling) {
    const char *flags = SMALL_MODEL " --num-prompts 1";
    double device_s = get_number(run_serve_with(ctx, flags, "--host-time 0"), "tpot_s.mean");
    assert_near(get_number(run_serve_with(ctx, flags, "--host-time 20ms"), "tpot_s.mean"), 0.02, 1e-6);
    assert_near(
        get_number(run_serve_with(ctx, flags, "--host-time 20ms --async-scheduling off"), "tpot_s.mean"),
        0.02 + device_s, 1e-6);
}

TEST(long_context_itl_matches_decode_step_time) {
    json_t *serve_report = run_serve(
        ctx, "llama3-8b --on v5p:1x1x1 --num-prompts 16 --random-input-len 8000 --random-output-len 384");
    json_t *step =
        run_command_json(ctx, "run llama3-8b --on v5p:1x1x1 --phase decode --batch 16 --seq 8192", nullptr);
    assert_near(get_number(serve_report, "itl_s.median"), get_number(step, "step_time_s"), 0.2);
}

TEST(a_shared_prefix_is_computed_once) {
    const char *flags =
        SMALL_MODEL " --num-prompts 10 --max-concurrency 1 --random-prefix-len 1000 --page-size 64";
    assert_near(get_number(run_serve(ctx, flags), "tokens.reused"), 9 * 960, 0);
    assert_near(get_number(run_serve_with(ctx, flags, "--prefix-caching off"), "tokens.reused"), 0, 0);
}

TEST(speculative_tokens_per_step_match_geometric_sum) {
    json_t *report = run_serve(
        ctx, SMALL_MODEL
        " --num-prompts 1 --random-output-len 30000 --num-speculative-tokens 4 --acceptance-rate 0.6");
    assert_near(30000 / get_number(report, "steps.count"), (1 - pow(0.6, 5)) / (1 - 0.6), 0.02);
}

TEST(throughput_and_slice_count_scale_with_replicas) {
    const char *flags = "llama3-8b --on v6e-4 --tensor 2 --num-prompts 2400 --random-output-len 16";
    json_t *one = run_serve_with(ctx, flags, "--replicas 1"),
           *three = run_serve_with(ctx, flags, "--replicas 3");
    assert_near(get_number(three, "requests_per_s"), 3 * get_number(one, "requests_per_s"), 0.02);
    assert_near(get_number(three, "slice.slices"), 2, 0);
    assert_near(get_number(run_serve(ctx, flags), "replicas"), 2, 0);
}

TEST(disaggregated_prefill_transfers_kv_at_dcn_bandwidth) {
    json_t *report =
        run_serve(ctx, SMALL_MODEL " --prefill-on v5e-1 --num-prompts 1 --random-output-len 2 --set "
                                   "dcn.bandwidth=10MB/s --set dcn.efficiency=1");
    double bytes = 1024.0 * 4 * 2 * 1024 * 2;
    assert_near(get_number(report, "cache.transfer_bytes"), bytes, 0);
    assert_near(get_number(report, "tpot_s.mean"), bytes / 1e7, 0.01);
}

TEST(overload_and_invalid_loads_are_reported) {
    json_t *report = run_serve(ctx, SMALL_MODEL " --request-rate 5000");
    assert_true(get_bool(report, "overloaded"));
    assert_contains(get_string(report, "summary"), "Overloaded");
    report =
        run_serve(ctx, SMALL_KV_CACHE " --random-input-len 12000 --random-range-ratio 0.9 --num-prompts 40");
    assert_true(get_number(report, "rejected") > 0);
    assert_near(get_number(report, "rejected") + get_number(report, "completed"), 40, 0);
    static const char *const cases[][2] = {
        {"serve " SMALL_KV_CACHE " --random-input-len 100000", "longer than the KV cache's capacity"},
        {"serve " SMALL_MODEL " --max-model-len 100", "longer than --max-model-len"},
        {"serve llama3-70b --on v5e-4", "the weights do not fit"},
        {"serve resnet50 --on v5e-4", "only a language model"},
        {"serve " SMALL_MODEL " --batch 4", "--batch does not apply"},
        {"serve " SMALL_MODEL " --engine tgi", "sglang or vllm"},
        {"serve " SMALL_MODEL " --goodput ttft=5", "as ttft:500"},
        {"serve " SMALL_MODEL " --request-rate 0", "--request-rate 0"},
        {"serve " SMALL_MODEL " --request-rate 0.00001", "more than 90 days"},
        {"run " SMALL_MODEL " --phase serve", "tpusim serve"},
        {"compare " SMALL_MODEL " --request-rate 1 --slow-chip 0,0=2", "not for a load of requests"},
        {"plan llama3-8b --phase serve", "--request-rate"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(run_command_error(ctx, cases[i][0], nullptr), cases[i][1]);
}

TEST(plan_finds_min_replica_count) {
    const char *load = "llama3-8b --goodput ttft:300,tpot:15";
    json_t *plan = run_command_json(
        ctx, format_string(ctx, "plan %s --request-rate 100 --on v6e-1,v6e-4", load), nullptr);
    const json_t *best = get_json(plan, "rows.0");
    double replicas = get_number(best, "replicas");
    assert_true(replicas > 1 &&
                get_number(best, "price_per_hour_usd") <= get_number(plan, "rows.1.price_per_hour_usd"));
    json_t *planned_report = run_serve(ctx, format_string(ctx, "%s --request-rate 100 --num-prompts 5000 %s",
                                                          load, get_string(best, "flags")));
    assert_true(get_number(planned_report, "goodput.attainment") >= 0.9);
    json_t *undersized_report = run_serve(
        ctx,
        format_string(ctx, "%s --request-rate 100 --num-prompts 5000 %s --replicas %.0f --router round-robin",
                      load, get_string(best, "flags"), replicas - 1));
    assert_true(get_number(undersized_report, "goodput.attainment") < 0.9);
    plan = run_command_json(ctx, "plan llama3-8b --request-rate 1 --goodput tpot:1 --on v6e-1", nullptr);
    assert_contains(get_string(plan, "rows.0.error"), "the target for tpot");
}

TEST(compare_and_sweep_match_serve) {
    double expected = get_number(run_serve(ctx, "llama3-8b --on v6e-4 --request-rate 9"), "tpot_s.median");
    json_t *comparison = run_command_json(
        ctx, "compare llama3-8b --on v2-8,v6e-4 --request-rate 9 --memory-utilization 0.92 --tensor 1",
        nullptr);
    assert_contains(get_string(comparison, "results.0.error"), "do not fit");
    comparison = run_command_json(ctx, "compare llama3-8b --on v5e-4,v6e-4 --request-rate 9", nullptr);
    assert_near(get_number(comparison, "results.1.tpot_s.median"), expected, 0);
    json_t *sweep = run_command_json(ctx, "sweep llama3-8b --on v6e-4 --vary request-rate=3,9", nullptr);
    assert_near(get_number(sweep, "rows.1.tpot_median_s"), expected, 0);
}

TEST(run_too_short_for_steady_state_warns) {
    const char *load = SMALL_MODEL " --request-rate 20 --random-output-len 1000";
    json_t *short_run = run_serve_with(ctx, load, "--num-prompts 100"),
           *long_run = run_serve_with(ctx, load, "--num-prompts 2000");
    assert_true(100.0 / 20 < 10 * get_number(short_run, "e2el_s.mean"));
    assert_contains(get_string(short_run, "warnings.0"), "steady-state latency may be much higher");
    assert_int_equal(json_array_size(get_json(long_run, "warnings")), 0);
}

TEST(plan_includes_custom_chip_by_default) {
    const char *chip =
        write_scratch_file(ctx, "cheap.ini", "[config]\nbase = v5e\nname = cheap\n[chip]\nprice = 0.01\n");
    json_t *plan = run_command_json(ctx,
                                    format_string(ctx,
                                                  "plan transformer --layers 2 --d-model 1024 --heads 8 "
                                                  "--request-rate 1 --num-prompts 20 --config %s",
                                                  chip),
                                    nullptr);
    assert_string_equal(get_string(plan, "rows.0.generation"), "cheap");
}

TEST(compare_reports_when_no_slice_meets_targets) {
    const char *line = "compare " SMALL_MODEL ",v6e-1 --request-rate 1 --num-prompts 20 --goodput tpot:%s";
    assert_contains(get_string(run_command_json(ctx, format_string(ctx, line, "1us"), nullptr), "summary"),
                    "None of these");
    assert_null(strstr(get_string(run_command_json(ctx, format_string(ctx, line, "1s"), nullptr), "summary"),
                       "None"));
}

// A serial server's capacity is the inverse of its service time.
TEST(overload_is_a_mean_rate_above_capacity) {
    const char *flags = SMALL_MODEL " --max-num-seqs 1 --random-output-len 1 --async-scheduling off";
    double service_s = get_number(run_serve_with(ctx, flags, "--num-prompts 1"), "e2el_s.mean");
    for (int seed = 0; seed < 6; seed++) {
        const char *options = "--request-rate %.9g --burstiness %g --seed %d";
        assert_true(
            get_bool(run_serve_with(ctx, flags, format_string(ctx, options, 1.02 / service_s, 1.0, seed)),
                     "overloaded"));
        assert_false(
            get_bool(run_serve_with(ctx, flags, format_string(ctx, options, 0.8 / service_s, 0.01, seed)),
                     "overloaded"));
    }
    Buffer trace = buffer_new(ctx); // half of the requests arrive in a final burst
    buffer_puts(&trace, "arrived_at,num_prefill_tokens,num_decode_tokens\n");
    for (int i = 0; i < 400; i++)
        buffer_printf(&trace, "%.6f,1024,1\n", min_int(i, 200) * 4 * service_s);
    json_t *report = run_serve(
        ctx, format_string(ctx, SMALL_MODEL " --max-num-seqs 1 --async-scheduling off --dataset-path %s",
                           write_scratch_file(ctx, "burst.csv", trace.data)));
    assert_false(get_bool(report, "overloaded"));
}

// The smaller slice is cheaper per token, but is overloaded.
TEST(overloaded_deployment_is_not_ranked_best) {
    json_t *report = run_command_json(ctx, "compare llama3-8b --on v6e-1,v6e-8 --request-rate 25", nullptr);
    assert_true(get_bool(report, "results.0.overloaded"));
    assert_true(get_number(report, "results.0.cost_per_million_tokens_usd") <
                get_number(report, "results.1.cost_per_million_tokens_usd"));
    assert_contains(get_string(report, "summary"), "v6e-8 the lowest cost per token");
}

TEST(the_default_load_is_long_enough_for_a_steady_state) {
    json_t *report = run_serve(ctx, SMALL_MODEL " --request-rate 300 --replicas 16 --random-output-len 500");
    assert_true(1000.0 / 300 < 10 * get_number(report, "e2el_s.mean"));
    assert_true(get_number(report, "load.prompts") / 300 >= 10 * get_number(report, "e2el_s.mean"));
}

TEST(a_plan_meets_random_targets_in_a_long_run) {
    uint64_t state = 21;
    for (int i = 0; i < 4; i++) {
        int rate = (int)draw_random_integer(&state, 100, 1500),
            ttft_ms = (int)draw_random_integer(&state, 30, 2000);
        const char *load =
            format_string(ctx,
                          "transformer --layers 4 --d-model 2048 --heads 16 --random-output-len 32 "
                          "--random-range-ratio 0.5 --request-rate %d --goodput ttft:%d,tpot:%d",
                          rate, ttft_ms, (int)draw_random_integer(&state, 5, 30));
        json_t *plan = run_command_json(ctx, format_string(ctx, "plan %s --on v5e-1", load), nullptr);
        json_t *report = run_serve(ctx, format_string(ctx, "%s %s --num-prompts 60000 --seed 9", load,
                                                      get_string(plan, "rows.0.flags")));
        assert_true(get_number(report, "goodput.attainment") >= 0.9);
        assert_false(get_bool(report, "overloaded"));
    }
}

TEST(padding_stops_at_the_token_budget_and_starts_at_sglangs_request_limit) {
    const char *flags = SMALL_MODEL " --num-prompts 1 --random-output-len 1";
    assert_near(get_number(run_serve_with(ctx, flags, "--input-len 1100 --max-num-batched-tokens 1280"),
                           "tokens.padding"),
                1280 - 1100, 0);
    assert_near(get_number(run_serve_with(ctx, flags, "--input-len 10 --engine sglang --max-num-seqs 128"),
                           "tokens.padding"),
                128 - 10, 0);
}

TEST(sglangs_default_request_limit_fits_the_page_table) {
    json_t *report = run_serve(
        ctx, SMALL_MODEL " --engine sglang --page-size 16 --max-model-len 4096 --input-len 8 --output-len 8");
    double peak_running = 0;
    for (size_t i = 0; i < json_array_size(get_json(report, "history")); i++)
        peak_running =
            fmax(peak_running, get_number(json_array_get(get_json(report, "history"), i), "running"));
    assert_near(peak_running, 131072.0 / (4096.0 / 16), 0);
}

TEST(sglang_token_budget_is_per_rank) {
    json_t *report = run_serve(
        ctx, "transformer --layers 2 --d-model 1024 --heads 8 --experts 4 --on v5e-4 --expert-parallel 4 "
             "--engine sglang --num-prompts 4 --input-len 4096 --output-len 1");
    assert_near(get_number(report, "steps.count"), 1, 0);
}

// Half of the layers of gpt-oss have a window.
TEST(sglang_keeps_sliding_layers_in_a_smaller_pool) {
    const char *flags =
        "gpt-oss-20b --on v6e-4 --num-prompts 1 --output-len 1 --memory-utilization 0.9 --page-size 16";
    assert_near(get_number(run_serve_with(ctx, flags, "--engine sglang"), "cache.tokens"),
                get_number(run_serve(ctx, flags), "cache.tokens") / (0.5 + 0.5 * 0.8), 0.001);
}

TEST(vllm_reuses_prefixes_with_linear_attention) {
    json_t *report =
        run_serve(ctx, "qwen3-next-80b-a3b --layers 4 --on v6e-1 --num-prompts 3 --max-concurrency 1 "
                       "--random-prefix-len 512 --input-len 8 --output-len 1");
    assert_near(get_number(report, "tokens.reused"), 2 * 512, 0);
}

TEST(vllm_flags_are_aliased_or_rejected) {
    json_t *expected = run_serve(
        ctx, SMALL_MODEL " --num-prompts 9 --random-input-len 70 --random-output-len 5 --page-size 32");
    json_t *report = run_serve(
        ctx, SMALL_MODEL " --num-prompts 9 --input-len 70 --output-len 5 --block-size 32 --backend vllm "
                         "--dataset-name random --ignore-eos --port 8000 --bucket-padding-gap 0");
    assert_near(get_number(report, "duration_s"), get_number(expected, "duration_s"), 0);
    assert_near(get_number(report, "cache.page_tokens"), 32, 0);
    report = run_serve(ctx, SMALL_MODEL " --num-prompts 9 --random-range-ratio {\"input\":0.5,\"output\":0}");
    assert_near(get_number(report, "tokens.output"), 9 * 128, 0);
    assert_true(get_number(report, "tokens.input") != 9 * 1024);
    report = run_serve(ctx, SMALL_MODEL " --num-prompts 200 --request-rate 2 --burstiness inf");
    assert_near(get_number(report, "ttft_s.p99"), get_number(report, "ttft_s.median"), 0.005); // none overlap
    assert_contains(run_command_error(ctx, "serve " SMALL_MODEL " --dataset-name sharegpt", nullptr),
                    "--dataset-name sharegpt");
    assert_contains(run_command_error(ctx, "serve " SMALL_MODEL " --endpoint /v1/embeddings", nullptr),
                    "only text generation");
}

TEST(the_range_covers_an_unknown_acceptance_rate) {
    const char *flags = SMALL_MODEL " --num-prompts 4 --output-len 2000 --num-speculative-tokens 4";
    assert_true(get_number(run_serve(ctx, flags), "tpot_s.mean_range.1") >=
                get_number(run_serve_with(ctx, flags, "--acceptance-rate 0.5"), "tpot_s.mean"));
}

TEST(capacity_plan_text_has_a_table_row_for_the_deployment) {
    const char *text = run_command_output(ctx, "plan " SMALL_MODEL " --request-rate 2 --random-output-len 16",
                                          nullptr, "text");
    assert_contains(text, "ttft P99");
    assert_contains(text, "--replicas 1\n");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(littles_law_holds),
        cmocka_unit_test(serial_server_matches_m_d_1_queue),
        cmocka_unit_test(tokens_and_pages_are_conserved),
        cmocka_unit_test(prefill_is_chunked_and_padded),
        cmocka_unit_test(host_time_overlaps_only_with_async_scheduling),
        cmocka_unit_test(long_context_itl_matches_decode_step_time),
        cmocka_unit_test(a_shared_prefix_is_computed_once),
        cmocka_unit_test(speculative_tokens_per_step_match_geometric_sum),
        cmocka_unit_test(throughput_and_slice_count_scale_with_replicas),
        cmocka_unit_test(disaggregated_prefill_transfers_kv_at_dcn_bandwidth),
        cmocka_unit_test(overload_and_invalid_loads_are_reported),
        cmocka_unit_test(plan_finds_min_replica_count),
        cmocka_unit_test(compare_and_sweep_match_serve),
        cmocka_unit_test(run_too_short_for_steady_state_warns),
        cmocka_unit_test(plan_includes_custom_chip_by_default),
        cmocka_unit_test(compare_reports_when_no_slice_meets_targets),
        cmocka_unit_test(overload_is_a_mean_rate_above_capacity),
        cmocka_unit_test(overloaded_deployment_is_not_ranked_best),
        cmocka_unit_test(the_default_load_is_long_enough_for_a_steady_state),
        cmocka_unit_test(a_plan_meets_random_targets_in_a_long_run),
        cmocka_unit_test(padding_stops_at_the_token_budget_and_starts_at_sglangs_request_limit),
        cmocka_unit_test(sglangs_default_request_limit_fits_the_page_table),
        cmocka_unit_test(sglang_token_budget_is_per_rank),
        cmocka_unit_test(sglang_keeps_sliding_layers_in_a_smaller_pool),
        cmocka_unit_test(vllm_reuses_prefixes_with_linear_attention),
        cmocka_unit_test(vllm_flags_are_aliased_or_rejected),
        cmocka_unit_test(the_range_covers_an_unknown_acceptance_rate),
        cmocka_unit_test(capacity_plan_text_has_a_table_row_for_the_deployment),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
