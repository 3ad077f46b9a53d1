// The public C API, called as a user's program would call it.
#include "support/testing.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "support/programs.h"
#include "tpusim.h"

TEST(report_values_are_read_by_path) {
    tpusim_request *request = tpusim_request_new("gemm");
    tpusim_request_set_input(request, "128x256x512");
    tpusim_request_set(request, "on", "v4-8");
    tpusim_report *report;
    assert_int_equal(tpusim_execute(request, &report), TPUSIM_OK);
    tpusim_request_free(request);
    assert_near(tpusim_report_number(report, "program.matmul_flops"), 2.0 * 128 * 256 * 512, 0);
    assert_near(tpusim_report_number(report, "memory.fits"), 1, 0);
    assert_string_equal(tpusim_report_string(report, "slice.generation"), "v4");
    assert_int_equal(tpusim_report_length(report, "slice.wraps"), 3);
    assert_true(isnan(tpusim_report_number(report, "ops.99.time_s")));
    const char *text, *cached;
    tpusim_report_render(report, "json", &text, nullptr);
    tpusim_report_render(report, "json", &cached, nullptr);
    assert_ptr_equal(text, cached); // the rendering is cached
    assert_int_equal(tpusim_report_render(report, "pdf", &text, nullptr), TPUSIM_BAD_USAGE);
    assert_contains(tpusim_report_error(report), "cannot be rendered as pdf");
    tpusim_report_free(report);
}

TEST(keys_can_be_listed_and_may_contain_dots) {
    tpusim_request *request = tpusim_request_new("sweep");
    tpusim_request_set_input(request, "resnet50");
    tpusim_request_set(request, "on", "v5e-1");
    tpusim_request_set(request, "vary", "mxu.count=2");
    tpusim_report *report;
    assert_int_equal(tpusim_execute(request, &report), TPUSIM_OK);
    tpusim_request_free(request);
    assert_near(tpusim_report_number(report, "rows.0.mxu.count"), 2, 0);
    assert_true(isnan(tpusim_report_number(report, "rows.0.mxu.rows")));
    assert_string_equal(tpusim_report_key(report, "rows.0", 0), "mxu.count");
    assert_string_equal(tpusim_report_key(report, "", 1), "command");
    assert_null(tpusim_report_key(report, "", 99));
    assert_null(tpusim_report_key(report, "rows", 0));
    tpusim_report_free(report);
}

TEST(option_descriptions_mark_repeatable_options) {
    StringList repeating = {0};
    tpusim_description option;
    for (size_t i = 0; tpusim_describe_option("sweep", i, &option); i++)
        if (option.repeats)
            PUSH(ctx, &repeating, option.name);
    assert_string_equal(join_strings(ctx, repeating, " "),
                        "vary set config dead-chip dead-link dead-switch slow-link slow-chip kernel-cost "
                        "operand-values trip-count goodput metadata");
}

TEST(null_report_acts_as_empty) {
    tpusim_request *request = tpusim_request_new("run");
    tpusim_report *report;
    assert_int_equal(tpusim_execute(request, &report), TPUSIM_BAD_USAGE);
    tpusim_request_free(request);
    assert_true(isnan(tpusim_report_number(report, "step_time_s")));
    assert_null(tpusim_report_string(report, "name"));
    assert_int_equal(tpusim_report_length(report, "ops"), 0);
    assert_null(tpusim_report_key(report, "", 0));
    const char *text = "stale";
    size_t size = 5;
    assert_int_equal(tpusim_report_render(report, "text", &text, &size), TPUSIM_BAD_USAGE);
    assert_true(!text && !size);
    assert_contains(tpusim_report_error(report), "no report");
}

TEST(first_request_error_is_sticky) {
    tpusim_request *request = tpusim_request_new("run");
    assert_int_equal(tpusim_request_set(request, "exakt", nullptr), TPUSIM_BAD_USAGE);
    assert_int_equal(tpusim_request_set(request, "on", "v4-8"), TPUSIM_BAD_USAGE);
    tpusim_report *report;
    assert_int_equal(tpusim_execute(request, &report), TPUSIM_BAD_USAGE);
    assert_null(report);
    assert_contains(tpusim_request_error(request), "did you mean '--exact'?");
    tpusim_request_free(request);
}

TEST(option_names_are_unique_per_command) {
    tpusim_description command, option, earlier;
    for (size_t c = 0; tpusim_describe_command(c, &command); c++)
        for (size_t i = 0; tpusim_describe_option(command.name, i, &option); i++)
            for (size_t j = 0; j < i && tpusim_describe_option(command.name, j, &earlier); j++)
                if (!strcmp(option.name, earlier.name))
                    fail_test("%s has --%s twice", command.name, option.name);
}

// Returns the run's JSON, which the caller frees, or nullptr. Does not assert, since cmocka is not
// thread-safe.
static char *run_to_json(const char *program) {
    tpusim_request *request = tpusim_request_new("run");
    tpusim_request_set_data(request, "program", program, strlen(program));
    tpusim_request_set(request, "on", "v5e-16");
    tpusim_request_set(request, "set", "core.clock=1.25GHz");
    tpusim_report *report;
    const char *text = nullptr;
    if (tpusim_execute(request, &report) == TPUSIM_OK)
        tpusim_report_render(report, "json", &text, nullptr);
    char *copy = text ? strdup(text) : nullptr;
    tpusim_report_free(report);
    tpusim_request_free(request);
    return copy;
}

static void assert_same_and_free(char *a, char *b) {
    assert_non_null(a);
    assert_string_equal(a, b);
    free(a);
    free(b);
}

TEST(parallel_requests_match_serial_results) {
    constexpr int PROGRAM_COUNT = 16;
    const char *programs[PROGRAM_COUNT];
    char *parallel_results[PROGRAM_COUNT];
    for (int i = 0; i < PROGRAM_COUNT; i++)
        programs[i] = generate_random_program(ctx, i).text;
#pragma omp parallel for num_threads(4)
    for (int i = 0; i < PROGRAM_COUNT; i++)
        parallel_results[i] = run_to_json(programs[i]);
    for (int i = 0; i < PROGRAM_COUNT; i++)
        assert_same_and_free(parallel_results[i], run_to_json(programs[i]));
}

TEST(result_is_independent_of_locale) {
    const char *program = generate_random_program(ctx, 3).text;
    if (!setlocale(LC_ALL, "de_DE.UTF-8"))
        skip(); // .ci/run builds that locale
    char *with_locale = run_to_json(program);
    setlocale(LC_ALL, "C");
    assert_same_and_free(with_locale, run_to_json(program));
}

TEST(saved_result_renders_like_original_run) {
    const char *program = generate_random_program(ctx, 5).text,
               *saved = run_command_output(ctx, "run --on v6e-16", program, "json");
    assert_string_equal(run_command_output(ctx, "report", saved, "text"),
                        run_command_output(ctx, "run --on v6e-16", program, "text"));
    assert_string_equal(run_command_output(ctx, "report", saved, "json"), saved);
    assert_contains(run_command_error(ctx, "report", "{\"format\": 2, \"command\": \"run\"}"),
                    "saved by a newer tpusim");
    assert_contains(run_command_error(ctx, "report", "[1, 2]"), "not a result");
    assert_string_equal(
        get_string(run_command_json(ctx, "report", "{\"format\": 1.0, \"command\": \"run\"}"), "command"),
        "run");
}

TEST(modified_chip_is_not_reported_as_validated) {
    const char *baseline =
        get_string(run_command_json(ctx, "gemm 8x8x8 --on v6e-1 --explain", nullptr), "validation");
    assert_string_equal(
        get_string(run_command_json(ctx, "gemm 8x8x8 --on v6e-1 --set mxu.rows=512", nullptr), "validation"),
        format_string(ctx, "%s, before your changes", baseline));
}

TEST(sensitivity_ranks_bottleneck_first) {
    json_t *compute_bound =
        run_command_json(ctx, "gemm 8192x8192x8192 --on v5e-1 --set hbm.bandwidth=4x --explain", nullptr);
    json_t *memory_bound = run_command_json(ctx, "gemm 1x16384x16384 --on v5e-1 --explain", nullptr);
    assert_string_equal(get_string(compute_bound, "sensitivity.0.resource"), "MXU");
    assert_string_equal(get_string(memory_bound, "sensitivity.0.resource"), "HBM");
    assert_near(get_number(compute_bound, "sensitivity.0.speedup"), 2, 0.1);
    assert_near(get_number(memory_bound, "sensitivity.0.speedup"), 2, 0.1);
    assert_near(get_number(memory_bound, "sensitivity.5.speedup"), 1, 0.01);
}

TEST(sensitivity_doubles_link_bandwidth_of_graph_topology) {
    const char *run = "run llama3-8b --layers 2 --seq 128 --batch 16 --on v5p:ring:16";
    json_t *report = run_command_json(ctx, format_string(ctx, "%s --explain", run), nullptr);
    json_t *doubled =
        run_command_json(ctx, format_string(ctx, "%s --set ici.link_bandwidth=2x", run), nullptr);
    assert_string_equal(get_string(report, "sensitivity.0.resource"), "ICI");
    assert_near(get_number(report, "sensitivity.0.step_time_s"), get_number(doubled, "step_time_s"), 1e-9);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(report_values_are_read_by_path),
        cmocka_unit_test(keys_can_be_listed_and_may_contain_dots),
        cmocka_unit_test(option_descriptions_mark_repeatable_options),
        cmocka_unit_test(null_report_acts_as_empty),
        cmocka_unit_test(first_request_error_is_sticky),
        cmocka_unit_test(option_names_are_unique_per_command),
        cmocka_unit_test(parallel_requests_match_serial_results),
        cmocka_unit_test(result_is_independent_of_locale),
        cmocka_unit_test(saved_result_renders_like_original_run),
        cmocka_unit_test(modified_chip_is_not_reported_as_validated),
        cmocka_unit_test(sensitivity_ranks_bottleneck_first),
        cmocka_unit_test(sensitivity_doubles_link_bandwidth_of_graph_topology),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
