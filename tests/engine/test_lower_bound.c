// What a run reports of control flow that depends on data, and of ops without an estimate.
#include "support/testing.h"

#define ARRAY "bf16[2048,2048]"
#define SQUARE "dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"

// `exit_test` combines `below`, which holds for 50 iterations, with `data`.
static const char *write_loop(Context *ctx, const char *exit_test) {
    return format_string(
        ctx,
        "body { s = (s32[], " ARRAY ", pred[]) parameter(0) i = get-tuple-element(s), index=0\n"
        "  x = get-tuple-element(s), index=1 one = s32[] constant(1) j = add(i, one) y = " ARRAY " " SQUARE
        "\n"
        "  c = bf16[1,1] slice(y), slice={[0:1], [0:1]} r = bf16[] reshape(c) data = pred[] is-finite(r)\n"
        "  ROOT t = tuple(j, y, data) }\n"
        "condition { s = (s32[], " ARRAY ", pred[]) parameter(0) i = get-tuple-element(s), index=0\n"
        "  data = get-tuple-element(s), index=2 n = s32[] constant(50) below = compare(i, n), direction=LT\n"
        "  ROOT p = %s }\n"
        "ENTRY e { x = " ARRAY " parameter(0) zero = s32[] constant(0) yes = pred[] constant(true)\n"
        "  s = tuple(zero, x, yes) ROOT loop = while(s), condition=condition, body=body,\n"
        "  metadata={source_file=\"decode.py\" source_line=12} }",
        exit_test);
}

static double get_time_at_trip_count(Context *ctx, const char *text, int trip_count) {
    json_t *report =
        run_command_json(ctx, format_string(ctx, "run --on v6e-1 --trip-count %d", trip_count), text);
    assert_true(json_is_false(get_json(report, "step_time_is_lower_bound")));
    return get_number(report, "step_time_s");
}

TEST(a_bounded_loop_runs_to_its_bound_and_its_range_reaches_the_earliest_exit) {
    const char *text = write_loop(ctx, "and(below, data)");
    json_t *report = run_command_json(ctx, "run --on v6e-1", text);
    assert_false(get_bool(report, "step_time_is_lower_bound"));
    assert_near(get_number(report, "flops"), 50 * 2.0 * 2048 * 2048 * 2048, 1e-9);
    assert_near(get_number(report, "step_time_s"), get_time_at_trip_count(ctx, text, 50), 1e-9);
    assert_true(get_number(report, "step_time_range_s.0") <= get_time_at_trip_count(ctx, text, 1));
    assert_true(get_number(report, "step_time_range_s.0") > get_time_at_trip_count(ctx, text, 0));
    json_t *user_specified = run_command_json(ctx, "run --on v6e-1 --trip-count 50", text);
    assert_true(get_number(user_specified, "step_time_range_s.0") > get_time_at_trip_count(ctx, text, 25));
    assert_contains(run_command_output(ctx, "inspect", text, "text"), "1 to 50");
}

TEST(every_output_marks_an_unbounded_loop_as_a_lower_bound) {
    const char *text = write_loop(ctx, "copy(data)");
    json_t *report = run_command_json(ctx, "run --on v6e-1", text);
    assert_true(get_bool(report, "step_time_is_lower_bound"));
    assert_string_equal(get_string(report, "lower_bound_causes.0.source"), "decode.py:12");
    assert_near(get_number(report, "lower_bound_causes.0.iteration_time_s"),
                get_time_at_trip_count(ctx, text, 11) - get_time_at_trip_count(ctx, text, 10), 0.1);
    static const char *const formats[] = {"text", "trace", "csv"};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        const char *output = run_command_output(ctx, "run --on v6e-1 --timeline", text, formats[i]);
        assert_contains(output, "at least ");
        assert_contains(output, "decode.py:12");
    }
}

static const char *write_conditional(Context *ctx, const char *selector, const char *other_branch) {
    return format_string(ctx,
                         "large { x = " ARRAY " parameter(0) y = " ARRAY " " SQUARE "\n"
                         "  ROOT z = " ARRAY
                         " dot(y, y), lhs_contracting_dims={1}, rhs_contracting_dims={0} }\n"
                         "other { x = " ARRAY " parameter(0) ROOT mystery = " ARRAY " %s }\n"
                         "ENTRY e { x = " ARRAY " parameter(0) p = pred[] %s\n"
                         "  ROOT c = conditional(p, x, x), true_computation=large, false_computation=other }",
                         other_branch, selector);
}

TEST(the_range_of_a_conditional_reaches_its_fastest_branch) {
    json_t *report =
        run_command_json(ctx, "run --on v6e-1", write_conditional(ctx, "parameter(1)", "negate(x)"));
    json_t *fastest =
        run_command_json(ctx, "run --on v6e-1", write_conditional(ctx, "constant(false)", "negate(x)"));
    assert_true(get_number(report, "step_time_s") > 2 * get_number(fastest, "step_time_s"));
    assert_true(get_number(report, "step_time_range_s.0") <= get_number(fastest, "step_time_s"));
}

static bool is_lower_bound(Context *ctx, const char *flags, const char *selector, const char *op) {
    json_t *report = run_command_json(ctx, format_string(ctx, "run --on v6e-1 %s", flags),
                                      write_conditional(ctx, selector, op));
    return get_bool(report, "step_time_is_lower_bound");
}

TEST(reachable_unmodeled_op_gives_lower_bound) {
    const char *unknown = "custom-call(x), custom_call_target=\"my_solver\"";
    assert_true(is_lower_bound(ctx, "", "constant(false)", unknown));
    assert_true(is_lower_bound(ctx, "", "parameter(1)", unknown));
    assert_true(
        is_lower_bound(ctx, "", "constant(false)", "custom-call(x), custom_call_target=\"tpu_custom_call\""));
    assert_true(is_lower_bound(ctx, "", "constant(false)", "future-opcode(x)"));
    assert_false(is_lower_bound(ctx, "", "constant(true)", unknown));
    assert_false(is_lower_bound(ctx, "--kernel-cost mystery=1ms", "constant(false)", unknown));
    assert_false(
        is_lower_bound(ctx, "", "constant(false)", "custom-call(x), custom_call_target=\"Sharding\""));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bounded_loop_runs_to_its_bound_and_its_range_reaches_the_earliest_exit),
        cmocka_unit_test(every_output_marks_an_unbounded_loop_as_a_lower_bound),
        cmocka_unit_test(the_range_of_a_conditional_reaches_its_fastest_branch),
        cmocka_unit_test(reachable_unmodeled_op_gives_lower_bound),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
