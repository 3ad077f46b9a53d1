// Predictions compared with a profile.
#include <math.h>
#include <string.h>

#include "support/testing.h"

// Two ops, of 100 and 300 us, in a trace as XProf exports it.
static const char *const trace =
    "{\"traceEvents\":["
    "{\"ph\":\"M\",\"pid\":3,\"name\":\"process_name\",\"args\":{\"name\":\"/device:TPU:0\"}},"
    "{\"ph\":\"M\",\"pid\":3,\"tid\":2,\"name\":\"thread_name\",\"args\":{\"name\":\"XLA Modules\"}},"
    "{\"ph\":\"M\",\"pid\":3,\"tid\":3,\"name\":\"thread_name\",\"args\":{\"name\":\"XLA Ops\"}},"
    "{\"ph\":\"X\",\"pid\":3,\"tid\":2,\"ts\":0,\"dur\":400,\"name\":\"jit_f(1)\"},"
    "{\"ph\":\"X\",\"pid\":3,\"tid\":3,\"ts\":0,\"dur\":100,\"name\":\"first\",\"args\":{\"hlo_category\":"
    "\"a\","
    "\"long_name\":\"%first = f32[4096,8192]{1,0:T(8,128)} negate(f32[4096,8192]{1,0:T(8,128)} %x)\"}},"
    "{\"ph\":\"X\",\"pid\":3,\"tid\":3,\"ts\":100,\"dur\":300,\"name\":\"second\",\"args\":{\"hlo_category\":"
    "\"a\","
    "\"long_name\":\"%second = f32[4096,8192]{1,0:T(8,128)} abs(f32[4096,8192]{1,0:T(8,128)} %first)\"}}]}";

// Each op then moves 256 MiB in 250 us.
static const char *const ideal_chip_command =
    "validate --on v6e-1 --set hbm.bandwidth=1073.741824GB/s --set hbm.efficiency=1 "
    "--set hbm.vector_efficiency=1 --set dma.latency=0 --set vpu.alus=1000 "
    "--set core.clock=1000GHz";

TEST(op_error_sums_absolute_errors) {
    json_t *report = run_command_json(ctx, ideal_chip_command, trace);
    assert_near(get_number(report, "measured_step_time_s"), 400e-6, 1e-6);
    assert_near(get_number(report, "step_error"), 0.25, 0.01);
    assert_near(get_number(report, "op_error"), (150.0 + 50) / 400, 0.01);
    assert_string_equal(get_string(report, "ops.0.name"), "first");
    assert_near(get_number(report, "ops.0.relative_error"), 1.5, 0.01);
    assert_near(get_number(report, "categories.0.ops"), 2, 0);
    assert_contains(run_command_output(ctx, ideal_chip_command, trace, "text"), "+25.0%");
    assert_contains(run_command_output(ctx, ideal_chip_command, trace, "csv"), "second,a,1,");
}

TEST(validate_prediction_matches_run) {
    json_t *validated = run_command_json(ctx, "validate --on v5p-8", trace);
    assert_near(get_number(validated, "ops.0.predicted_s"),
                get_number(run_command_json(ctx, "run --on v5p-8", trace), "ops.0.time_s"), 1e-9);
}

TEST(a_trace_needs_a_slice_and_plain_hlo_has_no_times) {
    assert_contains(run_command_error(ctx, "validate", trace), "--on");
    assert_contains(run_command_error(ctx, "validate --on v6e-1",
                                      "HloModule m\nENTRY e {\n ROOT a = f32[] constant(0)\n}"),
                    "profile");
}

TEST(generation_is_read_from_real_profile) {
    const char *path = get_shared_path(ctx, "profiles/v6e-cnn-train/real_profile.xplane.pb.gz");
    json_t *report = run_command_json(ctx, format_string(ctx, "validate %s", path), nullptr);
    assert_string_equal(get_string(report, "slice.generation"), "v6e");
    assert_near(get_number(report, "measured_step_time_s"), 20.68e-3, 0.01);
    assert_true(fabs(get_number(report, "step_error")) < 0.1);
}

// Both ops of this trace take 300 us, which is what a v6e whose vector ops reach 55% of HBM's peak would
// need.
TEST(a_calibrated_configuration_predicts_the_profile) {
    char *slow = copy_string(ctx, trace, strlen(trace));
    strstr(slow, "\"dur\":100")[strlen("\"dur\":")] = '3';
    strstr(slow, "\"ts\":100")[strlen("\"ts\":")] = '3';
    strstr(slow, "\"dur\":400")[strlen("\"dur\":")] = '6';
    const char *path = get_scratch_path(ctx, "mine.ini");
    const char *config = run_command_output(
        ctx, format_string(ctx, "validate --on v6e-1 --calibrate %s", path), slow, "calibrate");
    write_file(ctx, path, config, strlen(config));
    assert_null(strstr(config, "[ici]"));
    assert_true(get_number(run_command_json(ctx, "validate --on v6e-1", slow), "op_error") > 0.2);
    assert_true(
        get_number(run_command_json(ctx, format_string(ctx, "validate --on v6e-1 --config %s", path), slow),
                   "op_error") < 0.02);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(op_error_sums_absolute_errors),
        cmocka_unit_test(validate_prediction_matches_run),
        cmocka_unit_test(a_trace_needs_a_slice_and_plain_hlo_has_no_times),
        cmocka_unit_test(generation_is_read_from_real_profile),
        cmocka_unit_test(a_calibrated_configuration_predicts_the_profile),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
