// Where the scheduler puts the starts and the dones of transfers.
#include "support/testing.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "support/programs.h"

#define GATHER ", dimensions={0}, channel_id=1, use_global_device_ids=true, replica_groups={{0,1,2,3}}\n"
#define DOT ", lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"

// Returns the time of a synchronous all-gather of bf16[4096,4096].
static double get_all_gather_time(Context *ctx) {
    return simulate_step_time(ctx,
                              "HloModule m, num_partitions=4\nENTRY e {\n s = bf16[1024,4096] parameter(0)\n"
                              " ROOT g = bf16[4096,4096] all-gather(s)" GATHER "}",
                              "--on v5e-4");
}

// Returns the time in collectives and their dones. The core time of a start does not depend on the schedule.
static double get_exposed_time(const json_t *report) {
    double total_s = 0;
    for (size_t i = 0; i < json_array_size(get_json(report, "ops")); i++) {
        const json_t *op = json_array_get(get_json(report, "ops"), i);
        if (starts_with(get_string(op, "category"), "all-") &&
            !ends_with(get_string(op, "category"), "-start"))
            total_s += get_number(op, "total_s");
    }
    return total_s;
}

TEST(all_gather_overlaps_preceding_matmul) {
    json_t *report = run_program(ctx,
                                 "HloModule m, num_partitions=4\nENTRY e {\n x = bf16[16384,4096] "
                                 "parameter(0)\n w = bf16[4096,4096] parameter(1)\n"
                                 " s = bf16[1024,4096] parameter(2)\n h = bf16[16384,4096] dot(x, w)" DOT
                                 " g = bf16[4096,4096] all-gather(s)" GATHER
                                 " ROOT y = bf16[16384,4096] dot(h, g)" DOT "}",
                                 "--on v5e-4");
    assert_true(get_exposed_time(report) < 0.01 * get_all_gather_time(ctx));
}

static double get_loop_exposed_time(Context *ctx, const char *gathered_from, int trip_count) {
    const char *body =
        format_string(ctx,
                      " s = bf16[1024,4096] slice(%s), slice={[0:1024], [0:4096]}\n g = bf16[4096,4096] "
                      "all-gather(s)" GATHER " y = bf16[4096,4096] dot(%s, g)" DOT,
                      gathered_from, gathered_from[0] == 'x' ? "w" : "x");
    return get_exposed_time(
        run_program(ctx, build_loop_program(ctx, 4, 4096, trip_count, body), "--on v5e-4"));
}

TEST(weights_are_gathered_an_iteration_ahead_and_activations_cannot_be) {
    constexpr int TRIP_COUNT = 40;
    double gather_s = get_all_gather_time(ctx), weights_s = get_loop_exposed_time(ctx, "w", TRIP_COUNT);
    assert_true(weights_s < 1.1 * gather_s); // at most the first is waited for
    assert_near(get_loop_exposed_time(ctx, "x", TRIP_COUNT), TRIP_COUNT * gather_s, 0.1);
}

TEST(host_offload_overlaps_compute_at_pcie_bandwidth) {
    json_t *report = run_program(ctx,
                                 "HloModule m\nENTRY e {\n x = bf16[8192,8192] parameter(0)\n"
                                 " saved = bf16[8192,8192] custom-call(x), "
                                 "custom_call_target=\"MoveToHost\"\n y = bf16[8192,8192] dot(x, x)" DOT
                                 " ROOT r = (bf16[8192,8192], bf16[8192,8192]) tuple(saved, y)\n}",
                                 "--on v5e-1");
    assert_near(get_number(report, "step_time_s"), 2.0 * 8192 * 8192 / 16e9, 0.15);
}

#define SHARD "bf16[1024,4096]{1,0:T(8,128)(2,1)}"
#define WHOLE "bf16[4096,4096]{1,0:T(8,128)(2,1)}"
#define STATE "(s32[], " SHARD ", " WHOLE ")"

// One collective in the fusions that XLA's async collective fusion makes of it. `work` is the instructions
// between its start and its done. They may call `middle`, which advances it, or `body`, which calls that.
static json_t *run_fused_gather(Context *ctx, const char *work) {
    const char *computations =
        "HloModule m, num_partitions=4, is_scheduled=true\n"
        "begin {\n s = " SHARD " parameter(0)\n g = " WHOLE " all-gather(s)" GATHER " ROOT c = " WHOLE
        " custom-call(g), custom_call_target=\"AsyncCollectiveStart\"\n}\n"
        "middle {\n s = " SHARD " parameter(0)\n x = " WHOLE " parameter(1)\n g = " WHOLE
        " all-gather(s)" GATHER " d = " WHOLE " dot(x, x)" DOT " ROOT t = (" WHOLE ", " WHOLE
        ") tuple(d, g)\n}\n"
        "end {\n s = " SHARD " parameter(0)\n g = " WHOLE " all-gather(s)" GATHER " ROOT c = " WHOLE
        " custom-call(g), custom_call_target=\"AsyncCollectiveDone\"\n}\n";
    const char *loop =
        "condition {\n p = " STATE " parameter(0)\n i = s32[] get-tuple-element(p), index=0\n"
        " n = s32[] constant(10)\n ROOT c = pred[] compare(i, n), direction=LT\n}\n"
        "body {\n p = " STATE " parameter(0)\n i = s32[] get-tuple-element(p), index=0\n"
        " s = " SHARD " get-tuple-element(p), index=1\n x = " WHOLE " get-tuple-element(p), index=2\n"
        " step = (" WHOLE ", " WHOLE ") fusion(s, x), kind=kOutput, calls=middle\n"
        " one = s32[] constant(1)\n j = s32[] add(i, one)\n ROOT t = " STATE " tuple(j, s, x)\n}\n";
    const char *text =
        format_string(ctx,
                      "%s%sENTRY e {\n s = " SHARD " parameter(0)\n x = " WHOLE " parameter(1)\n"
                      " start = " WHOLE " fusion(s), kind=kCustom, calls=begin\n%s"
                      " ROOT done = " WHOLE " fusion(s), kind=kCustom, calls=end\n}",
                      computations, strstr(work, "while") ? loop : "", work);
    return run_program(ctx, text, "--on v5e-4");
}

TEST(fused_collective_runs_once_and_overlaps_matmul) {
    json_t *report =
        run_fused_gather(ctx, " work = (" WHOLE ", " WHOLE ") fusion(s, x), kind=kOutput, calls=middle\n");
    assert_near(get_number(find_report_op(report, "start"), "background_s"), get_all_gather_time(ctx), 0.1);
    // As in profiles, the start blocks the core for one of the ring's three rounds, and a fully overlapped
    // done for none.
    assert_near(get_number(find_report_op(report, "start"), "time_s"), get_all_gather_time(ctx) / 3, 0.2);
    assert_true(get_number(find_report_op(report, "done"), "time_s") < 0.01 * get_all_gather_time(ctx));
    assert_near(get_number(report, "flops"), 2.0 * 4096 * 4096 * 4096, 0);
}

TEST(an_op_outside_the_chain_does_not_advance_a_fused_collective) {
    json_t *report = run_fused_gather(ctx, " work = " WHOLE " dot(x, x)" DOT);
    assert_near(get_number(find_report_op(report, "done"), "time_s"), get_all_gather_time(ctx) * 2 / 3, 0.2);
}

TEST(a_fused_collective_that_a_loop_continues_runs_once) {
    json_t *report =
        run_fused_gather(ctx, " zero = s32[] constant(0)\n initial = " STATE " tuple(zero, s, x)\n"
                              " loop = " STATE " while(initial), condition=condition, body=body\n");
    assert_near(get_number(report, "flops"), 10 * 2.0 * 4096 * 4096 * 4096, 1e-6);
    assert_true(get_number(report, "breakdown.communication_s") < get_all_gather_time(ctx));
}

TEST(a_fusion_overlaps_its_matmul_with_its_own_collective) {
    json_t *report = run_program(
        ctx,
        "HloModule m, num_partitions=4, is_scheduled=true\n"
        "both {\n s = " SHARD " parameter(0)\n x = " WHOLE " parameter(1)\n g = " WHOLE
        " all-gather(s)" GATHER " d = " WHOLE " dot(x, x)" DOT " ROOT t = (" WHOLE ", " WHOLE
        ") tuple(d, g)\n}\nENTRY e {\n s = " SHARD " parameter(0)\n x = " WHOLE
        " parameter(1)\n ROOT f = (" WHOLE ", " WHOLE ") fusion(s, x), kind=kCustom, calls=both\n}",
        "--on v5e-4");
    assert_true(get_number(report, "breakdown.communication_s") < 0.1 * get_all_gather_time(ctx));
    assert_true(get_number(report, "step_time_s") > get_all_gather_time(ctx));
}

// Eight gathers of 128 MiB could all start before one long matmul. Each is then read by a short matmul.
TEST(overlap_is_limited_by_free_hbm) {
    constexpr int GATHER_COUNT = 8;
    const char *text =
        "HloModule m, num_partitions=4\nENTRY e {\n x = bf16[8192,65536] parameter(0)\n"
        " long = bf16[8192,8192] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"
        " y0 = bf16[8,8192] slice(long), slice={[0:8], [0:8192]}\n";
    for (int i = 0; i < GATHER_COUNT; i++)
        text = format_string(
            ctx,
            "%s s%d = bf16[2048,8192] parameter(%d)\n g%d = bf16[8192,8192] all-gather(s%d)" GATHER
            " y%d = bf16[8,8192] dot(y%d, g%d)" DOT,
            text, i, i + 1, i, i, i + 1, i, i);
    text = format_string(ctx, "%s}", text);
    // The arguments take 1,280 MiB, so 1,800 MiB holds four more arrays of 128 MiB.
    json_t *large_memory = run_program(ctx, text, "--on v5p-8");
    json_t *small_memory = run_program(ctx, text, "--on v5p-8 --set hbm.size=1800MiB");
    assert_true(get_number(large_memory, "hbm_peak_bytes") > 1800.0 * (1 << 20));
    assert_true(get_number(small_memory, "hbm_peak_bytes") <= 1800.0 * (1 << 20));
    assert_true(get_number(small_memory, "step_time_s") > get_number(large_memory, "step_time_s"));
}

TEST(more_network_bandwidth_never_adds_one_percent) {
    static const char *const models[] = {"llama3-8b", "llama3-70b", "mixtral-8x7b", "qwen3-30b-a3b"};
    static const char *const slices[] = {"v4-64",  "v5e-256",   "v5p-256",
                                         "v6e-64", "tpu7x-128", "v6e-64 --slices 2"};
    static const char *const keys[] = {"ici.link_bandwidth", "dcn.bandwidth"};
    uint64_t seed = 23;
    for (int sample = 0; sample < 24; sample++) {
        const char *model = models[draw_random_integer(&seed, 0, COUNT_OF(models) - 1)];
        const char *slice = slices[sample % COUNT_OF(slices)];
        const char *key = keys[strstr(slice, "--slices") ? draw_random_integer(&seed, 0, 1) : 0];
        int sequence_length = 1024 << draw_random_integer(&seed, 0, 3);
        if (!strcmp(key, "dcn.bandwidth") && !strstr(model, "llama"))
            model =
                "llama3-70b"; // experts across slices are a known exception, which docs/compiler.md states
        double min_s = INFINITY;
        for (double factor = 0.25; factor <= 4; factor *= 2) {
            const char *line = format_string(ctx, "run %s --on %s --seq %d --set %s=%gx", model, slice,
                                             sequence_length, key, factor);
            double time_s = get_number(run_command_json(ctx, line, nullptr), "step_time_s");
            if (time_s > 1.01 * min_s)
                fail_test("%s takes %g s, and %g s with less bandwidth", line, time_s, min_s);
            min_s = fmin(min_s, time_s);
        }
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_gather_overlaps_preceding_matmul),
        cmocka_unit_test(weights_are_gathered_an_iteration_ahead_and_activations_cannot_be),
        cmocka_unit_test(host_offload_overlaps_compute_at_pcie_bandwidth),
        cmocka_unit_test(fused_collective_runs_once_and_overlaps_matmul),
        cmocka_unit_test(an_op_outside_the_chain_does_not_advance_a_fused_collective),
        cmocka_unit_test(a_fused_collective_that_a_loop_continues_runs_once),
        cmocka_unit_test(a_fusion_overlaps_its_matmul_with_its_own_collective),
        cmocka_unit_test(overlap_is_limited_by_free_hbm),
        cmocka_unit_test(more_network_bandwidth_never_adds_one_percent),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
