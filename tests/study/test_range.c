// Prediction intervals and statistical ties.
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "study/point_result.h"
#include "support/programs.h"

static const char mixed_program[] =
    "HloModule m\nENTRY e {\n a = bf16[8192,8192] parameter(0)\n b = f32[16384,16384] parameter(1)\n"
    "d = bf16[8192,8192] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
    "n = f32[16384,16384] negate(b)\n ROOT t = (bf16[8192,8192], f32[16384,16384]) tuple(d, n)\n}";

static double read_upper_residual(Context *ctx, const char *work_kind_name) {
    const char *row =
        strstr(read_source(ctx, "configs/ranges.csv").data, format_string(ctx, "\n%s,", work_kind_name));
    assert_non_null(row);
    return strtod(strchr(strchr(row, ',') + 1, ',') + 1, nullptr);
}

static double get_upper_log_width(const json_t *report) {
    return log(get_number(report, "step_time_range_s.1") / get_number(report, "step_time_s"));
}

TEST(range_weights_residuals_by_time_fraction) {
    const json_t *report = run_program(ctx, mixed_program, "--on v5e-1");
    double matmul_s = get_number(find_report_op(report, "d"), "total_s"),
           vector_s = get_number(find_report_op(report, "n"), "total_s");
    double expected = hypot(matmul_s * read_upper_residual(ctx, "plain matmuls"),
                            vector_s * read_upper_residual(ctx, "vector ops"));
    assert_near(get_upper_log_width(report), expected / (matmul_s + vector_s), 1e-6);
    assert_true(get_number(report, "step_time_range_s.0") < get_number(report, "step_time_s"));
    assert_string_equal(get_string(report, "least_sure_of"), "vector ops");
}

TEST(range_widens_for_modified_or_unvalidated_chip) {
    double baseline = get_upper_log_width(run_program(ctx, mixed_program, "--on v5e-1"));
    assert_near(get_upper_log_width(run_program(ctx, mixed_program, "--on v5e-1 --set ici.efficiency=0.5")),
                hypot(baseline, 0.1), 1e-6);
    assert_near(get_upper_log_width(run_program(ctx, mixed_program, "--on v5e-1 --set chip.validated=0")),
                hypot(2 * baseline, 0.1), 1e-6);
}

TEST(compare_reports_statistical_ties) {
    assert_contains(
        get_string(run_command_json(ctx, "compare --on v6e-1,v6e-4,v4-8", mixed_program), "summary"),
        "v6e-1 and v6e-4 are too close to call");
    assert_null(
        strstr(get_string(run_command_json(ctx, "compare --on tpu7x-8,v5e-1", mixed_program), "summary"),
               "too close"));
}

TEST(range_widens_for_extrapolated_op_times) {
    const char *format =
        "HloModule m\nENTRY e {\n b = f32[%d,16384] parameter(0)\n ROOT n = f32[%d,16384] negate(b)\n}";
    double base_width =
        get_upper_log_width(run_program(ctx, format_string(ctx, format, 16384, 16384), "--on v5e-1"));
    double huge_width =
        get_upper_log_width(run_program(ctx, format_string(ctx, format, 1 << 26, 1 << 26), "--on v5e-1"));
    double tenfold_width =
        get_upper_log_width(run_program(ctx, format_string(ctx, format, 10 << 26, 10 << 26), "--on v5e-1"));
    assert_near(tenfold_width - huge_width, base_width / 2, 1e-3);
}

TEST(sweep_marks_statistical_ties_with_fastest_point) {
    const json_t *rows = get_json(
        run_command_json(ctx, "sweep --on v5e-1 --vary core.clock=0.1x,0.99x,1x", mixed_program), "rows");
    assert_false(get_bool(rows, "0.too_close_to_call"));
    assert_true(get_bool(rows, "1.too_close_to_call"));
    assert_false(get_bool(rows, "2.too_close_to_call"));
    assert_true(get_number(rows, "1.step_time_low_s") < get_number(rows, "2.step_time_s"));
}

TEST(correlated_errors_cancel_in_ratio) {
    Metrics best = {.fits = true, .pareto_time_s = 10, .error = {"v5e", .by_kind = {[WORK_VECTOR] = 0.4}}};
    Metrics other = best;
    other.pareto_time_s = 11;
    assert_false(is_statistical_tie(&other, &best));
    other.error = (PredictionError){"v5e", .by_kind = {[WORK_CONVOLUTION] = 0.3}};
    assert_true(is_statistical_tie(&other, &best));
    assert_near(estimate_ratio_error(&other.error, &best.error), 0.5, 0.01); // independent: hypot(0.3, 0.4)
    other.error = (PredictionError){"v6e", .by_kind = {[WORK_VECTOR] = 0.4}};
    assert_true(is_statistical_tie(&other, &best));
    other.is_lower_bound = true;
    assert_false(is_statistical_tie(&other, &best));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(range_weights_residuals_by_time_fraction),
        cmocka_unit_test(range_widens_for_modified_or_unvalidated_chip),
        cmocka_unit_test(compare_reports_statistical_ties),
        cmocka_unit_test(range_widens_for_extrapolated_op_times),
        cmocka_unit_test(sweep_marks_statistical_ties_with_fastest_point),
        cmocka_unit_test(correlated_errors_cancel_in_ratio),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
