// Small programs with analytically known times.
#include "support/testing.h"

#include <math.h>

#include "support/programs.h"

#define DOT " y = bf16[2048,2048] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
#define SUM "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n"

TEST(fast_forwarded_loop_time_is_linear_in_trip_count) {
    const char *body = " y = bf16[8,8] negate(x)";
    double one = simulate_step_time(ctx, build_loop_program(ctx, 1, 8, 2, body), "--on v5e-1") -
                 simulate_step_time(ctx, build_loop_program(ctx, 1, 8, 1, body), "--on v5e-1");
    assert_near(simulate_step_time(ctx, build_loop_program(ctx, 1, 8, 1000000000000, body), "--on v5e-1"),
                1e12 * one, 1e-6);
    assert_contains(
        run_command_error(ctx, "run --on v5e-1 --exact", build_loop_program(ctx, 1, 8, 1000000000000, body)),
        "leave out --exact");
    assert_contains(
        run_command_error(ctx, "run --on v5e-1", build_loop_program(ctx, 1, 2048, 1000000000000, DOT)),
        "106 days");
}

TEST(slow_chip_splits_only_its_own_group_class) {
    const char *text = build_loop_program(
        ctx, 256, 2048, 10,
        " p = bf16[2048,2048] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
        " y = bf16[2048,2048] all-reduce(p), channel_id=1, use_global_device_ids=true, "
        "replica_groups=[16,16]<=[256], to_apply=sum");
    const char *machine = "--on v5e-256 --set collective.staging_bandwidth=100GB/s --algorithm two-way-ring";
    json_t *healthy = run_program(ctx, text, machine),
           *slowed = run_program(ctx, text, format_string(ctx, "%s --slow-chip 3,3=2", machine));
    assert_int_equal(get_number(healthy, "placement.device_classes"), 1);
    assert_int_equal(get_number(slowed, "placement.device_classes"), 3); // itself, its group and the rest
    double busy_s = get_number(healthy, "step_time_s") - get_number(healthy, "breakdown.communication_s");
    double endpoint_s = 10 * 2 * 2048 * 2048 * 2 / 100e9; // the copies at each end of both passes
    assert_near(get_number(slowed, "step_time_s") - get_number(healthy, "step_time_s"), busy_s + endpoint_s,
                0.01);
}

static const char *make_overlap_program(Context *ctx, const char *work, bool overlapped) {
    const char *done = " done = f32[4096,4096] all-reduce-done(start)\n";
    return format_string(ctx,
                         "HloModule m, replica_count=4\n" SUM
                         "ENTRY e {\n g = f32[4096,4096] parameter(0)\n x = bf16[8192,8192] parameter(1)\n"
                         " start = f32[4096,4096] all-reduce-start(g), replica_groups={}, to_apply=sum\n%s "
                         "work = bf16[8192,8192] %s\n%s"
                         " ROOT r = (f32[4096,4096], bf16[8192,8192]) tuple(done, work)\n}",
                         overlapped ? "" : done, work, overlapped ? done : "");
}

TEST(async_collective_overlaps_matmul) {
    const char *dot = "dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}";
    json_t *serial = run_program(ctx, make_overlap_program(ctx, dot, false), "--on v5e-4");
    json_t *overlapped = run_program(ctx, make_overlap_program(ctx, dot, true), "--on v5e-4");
    double collective_s = get_number(serial, "breakdown.communication_s");
    assert_true(get_number(find_report_op(overlapped, "done"), "time_s") < 0.01 * collective_s);
    // The core itself drives the first of the ring's six steps.
    assert_near(get_number(serial, "step_time_s") - get_number(overlapped, "step_time_s"),
                collective_s * 5 / 6, 0.3);
}

TEST(collective_contends_for_hbm_with_overlapped_op) {
    const char *options = "--on v5e-4 --set hbm.bandwidth=100GB/s";
    double isolated_s = get_number(
        find_report_op(run_program(ctx, make_overlap_program(ctx, "negate(x)", false), options), "work"),
        "time_s");
    double shared = get_number(
        find_report_op(run_program(ctx, make_overlap_program(ctx, "negate(x)", true), options), "work"),
        "time_s");
    assert_true(shared > 1.1 * isolated_s && shared <= 2.01 * isolated_s);
}

TEST(slices_wait_for_straggler) {
    const char *text = build_loop_program(
        ctx, 8, 2048, 2,
        " p = bf16[2048,2048] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
        " y = bf16[2048,2048] all-reduce(p), channel_id=1, use_global_device_ids=true, "
        "replica_groups=[1,8]<=[8], to_apply=sum");
    json_t *report = run_program(ctx, text, "--on v5p-8 --slices 2 --set dcn.slice_spread=0.1");
    double busy_s = get_number(report, "breakdown.compute_s") + get_number(report, "breakdown.memory_s");
    assert_near(get_number(report, "slice_wait_s"), 0.1 * busy_s / sqrt(M_PI),
                1e-3); // the larger of two normal values
    assert_near(get_number(run_program(ctx, text, "--on v5p-16"), "slice_wait_s"), 0, 0);
}

TEST(assumptions_produce_warnings) {
    const char *text =
        "HloModule m\nsmall {\n ROOT a = f32[1024,1024] parameter(0)\n}\n"
        "large {\n b = f32[1024,1024] parameter(0)\n ROOT c = f32[1024,1024] exponential(b)\n}\n"
        "ENTRY e {\n p = pred[] parameter(0)\n x = f32[1024,1024] parameter(1)\n"
        " ROOT choice = f32[1024,1024] conditional(p, x, x), true_computation=small, "
        "false_computation=large\n}";
    json_t *report = run_program(ctx, text, "--on v5e-1");
    assert_non_null(find_report_op(report, "c"));
    assert_contains(get_string(report, "warnings.0"), "choice is timed as its slowest branch, large");
    assert_contains(run_command_output(ctx, "run --on v3-8", text, "text"), "warning: v3 is not validated");
}

#define HOST_COPY(n)                                                                                         \
    " s" #n " = (f32[4096,4096]{1,0:T(8,128)S(5)}, f32[4096,4096]{1,0:T(8,128)}, u32[]) copy-start(x)\n"
#define HOST_COPY_DONE(n) " d" #n " = f32[4096,4096]{1,0:T(8,128)S(5)} copy-done(s" #n ")\n"

TEST(host_copies_are_serialized) {
    json_t *report = run_program(ctx,
                                 "HloModule m, is_scheduled=true\nENTRY e {\n x = "
                                 "f32[4096,4096]{1,0:T(8,128)} parameter(0)\n" HOST_COPY(1) HOST_COPY(2)
                                     HOST_COPY_DONE(1) HOST_COPY_DONE(2) " ROOT r = tuple(d1, d2)\n}",
                                 "--on v5e-1");
    assert_near(get_number(find_report_op(report, "s2"), "background_s"),
                2 * get_number(find_report_op(report, "s1"), "background_s"), 0.05);
}

// The module size is O(LOOP_COUNT + WIDTH), and the simulation cost must be too: their product exceeds every
// limit.
TEST(a_chain_of_loops_over_a_wide_tuple_shares_one_body) {
    constexpr int WIDTH = 3000;
    constexpr int LOOP_COUNT = 3000;
    Buffer state = buffer_new(ctx), body = buffer_new(ctx), results = buffer_new(ctx),
           loops = buffer_new(ctx);
    for (int i = 0; i < WIDTH; i++) {
        buffer_printf(&state, "%sf32[8]", i ? ", " : "");
        buffer_printf(&body, "g%d = get-tuple-element(p), index=%d\nn%d = negate(g%d)\n", i, i, i, i);
        buffer_printf(&results, "%s%c%d", i ? ", " : "", i ? 'g' : 'n', i);
    }
    for (int i = 0; i < LOOP_COUNT; i++)
        buffer_printf(&loops, "w%d = while(w%d), condition=c, body=b\n", i + 1, i);
    const char *text = format_string(
        ctx,
        "HloModule m\nc { p = (%s) parameter(0)\nROOT t = pred[] constant(true) }\nb { p = (%s) "
        "parameter(0)\n%sROOT r = tuple(%s) }\nENTRY e { w0 = (%s) parameter(0)\n%s}",
        state.data, state.data, body.data, results.data, state.data, loops.data);
    json_t *report = run_program(ctx, text, "--on v5e-1 --trip-count 5");
    double negations = 0;
    for (size_t i = 0; i < json_array_size(get_json(report, "ops")); i++) {
        const json_t *op = json_array_get(get_json(report, "ops"), i);
        negations += get_string(op, "name")[0] == 'n' ? get_number(op, "count") : 0;
    }
    assert_near(negations, 5 * LOOP_COUNT, 0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fast_forwarded_loop_time_is_linear_in_trip_count),
        cmocka_unit_test(slow_chip_splits_only_its_own_group_class),
        cmocka_unit_test(async_collective_overlaps_matmul),
        cmocka_unit_test(collective_contends_for_hbm_with_overlapped_op),
        cmocka_unit_test(slices_wait_for_straggler),
        cmocka_unit_test(assumptions_produce_warnings),
        cmocka_unit_test(host_copies_are_serialized),
        cmocka_unit_test(a_chain_of_loops_over_a_wide_tuple_shares_one_body),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
