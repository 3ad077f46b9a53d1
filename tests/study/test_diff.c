// `tpusim diff`. Expected values come from separate runs of the two sides, or from the edit that was made.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "support/testing.h"

typedef struct {
    const char *name, *scope;
    int line, width; // the dot is 1024 x 1024 by 1024 x `width`
} DotSpec;

// Writes a program of independent dots, which cannot be fused with each other, and returns its path.
static const char *write_dot_program(Context *ctx, const char *file, const DotSpec *dots) {
    Buffer text = buffer_new(ctx);
    StringList names = {0}, shapes = {0};
    buffer_puts(&text, "HloModule m\nENTRY main {\n");
    for (int i = 0; dots[i].name; i++) {
        DotSpec dot = dots[i];
        const char *shape = format_string(ctx, "bf16[1024,%d]", dot.width);
        buffer_printf(&text, "  x%d = bf16[1024,1024] parameter(%d)\n  w%d = %s parameter(%d)\n", i, 2 * i, i,
                      shape, 2 * i + 1);
        buffer_printf(&text,
                      "  %s = %s dot(x%d, w%d), lhs_contracting_dims={1}, rhs_contracting_dims={0}, "
                      "metadata={op_name=\"%s/dot_general\" source_file=\"model.py\" source_line=%d}\n",
                      dot.name, shape, i, i, dot.scope, dot.line);
        PUSH(ctx, &names, dot.name);
        PUSH(ctx, &shapes, shape);
    }
    buffer_printf(&text, "  ROOT all = (%s) tuple(%s)\n}\n", join_strings(ctx, shapes, ", "),
                  join_strings(ctx, names, ", "));
    return write_scratch_file(ctx, file, text.data);
}

static const DotSpec baseline_dots[] = {{"dot.1", "jit(f)/query", 10, 8192},
                                        {"dot.2", "jit(f)/mlp", 20, 8192},
                                        {"dot.3", "jit(f)/mlp", 21, 8192},
                                        {0}};

static json_t *run_baseline_diff(Context *ctx, const DotSpec *modified_dots) {
    const char *a = write_dot_program(ctx, "a.hlo", baseline_dots),
               *b = write_dot_program(ctx, "b.hlo", modified_dots);
    return run_command_json(ctx, format_string(ctx, "diff %s %s --on v5e-1", a, b), nullptr);
}

// Returns the only dot with `status`. Fails the test unless there is exactly one.
static const json_t *find_dot_with_status(const json_t *diff, const char *status) {
    const json_t *ops = get_json(diff, "ops"), *found = nullptr;
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *op = json_array_get(ops, i);
        if (strcmp(get_string(op, "status"), status) != 0 ||
            get_number(op, "flops_a") + get_number(op, "flops_b") == 0)
            continue;
        assert_null(found);
        found = op;
    }
    assert_non_null(found);
    return found;
}

TEST(renamed_and_moved_ops_are_unchanged) {
    const DotSpec renamed[] = {{"dot.7", "jit(g)/q", 15, 8192},
                               {"dot.1", "jit(g)/mlp", 25, 8192},
                               {"dot.2", "jit(g)/mlp", 26, 8192},
                               {0}};
    const json_t *diff = run_baseline_diff(ctx, renamed);
    assert_near(get_number(diff, "step_time_ratio"), 1, 0);
    assert_int_equal(json_array_size(get_json(diff, "ops")), 0);
    assert_true(get_number(diff, "by_status.unchanged.ops") >= 3);
}

TEST(identical_ops_are_matched_by_shifted_source_line) {
    const DotSpec inserted[] = {{"dot.1", "jit(f)/query", 14, 8192},
                                {"dot.2", "jit(f)/mlp", 22, 8192},
                                {"dot.3", "jit(f)/mlp", 24, 8192},
                                {"dot.4", "jit(f)/mlp", 25, 8192},
                                {0}};
    const json_t *added = find_dot_with_status(run_baseline_diff(ctx, inserted), "added");
    assert_string_equal(get_string(added, "source_b"), "model.py:22");

    const DotSpec deleted[] = {{"dot.1", "jit(f)/query", 9, 8192}, {"dot.2", "jit(f)/mlp", 20, 8192}, {0}};
    const json_t *removed = find_dot_with_status(run_baseline_diff(ctx, deleted), "removed");
    assert_string_equal(get_string(removed, "source_a"), "model.py:20");
}

TEST(resized_op_is_reported_with_both_shapes) {
    const DotSpec wider[] = {baseline_dots[0], {"dot.2", "jit(f)/mlp", 20, 16384}, baseline_dots[2], {0}};
    const json_t *changed = get_json(run_baseline_diff(ctx, wider), "ops.0");
    assert_string_equal(get_string(changed, "status"), "changed");
    assert_string_equal(get_string(changed, "how"), "bf16[1024,16384], not bf16[1024,8192]");
    assert_string_equal(get_string(changed, "source_a"), "model.py:20");
    assert_near(get_number(changed, "flops_b"), 2.0 * 1024 * 1024 * 16384, 0);
}

TEST(sides_match_single_runs_and_op_changes_sum_to_difference) {
    const char *const cases[][3] = {
        {"llama3-8b", "--layers 2 --on v5p-16", "remat minimal"},
        {"llama3-8b", "--layers 4 --on v6e-8", "tensor 4"},
        {"llama3-8b", "--layers 4 --on v6e-8 --pipeline 2", "microbatches 4"},
        {"traces/moe.hlo.gz", "--on v5e-16", "on v6e-16"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *input = cases[i][0], *shared = cases[i][1];
        StringList b_option = split_string(ctx, cases[i][2], ' ');
        const json_t *a = run_command_json(ctx, format_string(ctx, "run %s %s", input, shared), nullptr);
        const json_t *b =
            run_command_json(ctx, format_string(ctx, "run %s %s --%s", input, shared, cases[i][2]), nullptr);
        const json_t *diff = run_command_json(ctx,
                                              format_string(ctx, "diff %s %s %s --b %s=%s", input, input,
                                                            shared, b_option.items[0], b_option.items[1]),
                                              nullptr);
        double a_s = get_number(a, "step_time_s"), b_s = get_number(b, "step_time_s");
        assert_near(get_number(diff, "step_time_ratio"), b_s / a_s, 1e-9);
        assert_near(get_number(diff, "b.breakdown.memory_s"), get_number(b, "breakdown.memory_s"), 1e-9);
        assert_near(get_number(diff, "hbm_peak_change_bytes"),
                    get_number(b, "hbm_peak_bytes") - get_number(a, "hbm_peak_bytes"), 1e-6);
        const json_t *ops = get_json(diff, "ops");
        double explained_s = 0;
        for (size_t op = 0; op < json_array_size(ops); op++)
            explained_s += get_number(json_array_get(ops, op), "change_s");
        assert_near(explained_s, b_s - a_s, 0.01);
    }
}

TEST(other_hardware_retimes_ops_and_adds_none) {
    const char *line =
        "diff tests/fixtures/layer.hlo tests/fixtures/layer.hlo --on v5e-4 --b set=ici.link_bandwidth=0.5x";
    const json_t *diff = run_command_json(ctx, line, nullptr);
    assert_string_equal(get_string(diff, "ops.0.status"), "retimed");
    assert_contains(get_string(diff, "ops.0.category"), "all-reduce");
    assert_near(get_number(diff, "by_status.retimed.change_s"), get_number(diff, "step_time_change_s"), 1e-6);
}

TEST(program_inherits_slice_and_equals_saved_run) {
    const char *saved = write_scratch_file(
        ctx, "run.json", run_command_output(ctx, "run traces/moe.hlo.gz --on v5e-16", nullptr, "json"));
    const char *line = format_string(ctx, "diff %s traces/moe.hlo.gz --fail-above 0%%", saved);
    const json_t *diff = run_command_json(ctx, line, nullptr);
    assert_near(get_number(diff, "step_time_ratio"), 1, 0);
    assert_true(get_bool(diff, "gate.passed"));
    assert_int_equal(json_array_size(get_json(diff, "ops")), 0);
    assert_true(starts_with(run_command_output(ctx, line, nullptr, "csv"), "status,change_s,"));
}

TEST(release_1_0_result_is_compared_with_new_run) {
    const json_t *old = parse_json(ctx, read_source(ctx, "tests/fixtures/run-1.0.json"));
    const json_t *diff =
        run_command_json(ctx, "diff tests/fixtures/run-1.0.json tests/fixtures/layer.hlo", nullptr);
    assert_near(get_number(diff, "a.step_time_s"), get_number(old, "step_time_s"), 0);
    assert_string_equal(get_string(diff, "b.slice"), "v5e-4");
    assert_near(get_number(diff, "by_status.removed.ops"), 0, 0);
}

TEST(ops_omitted_from_saved_result_are_unknown) {
    const char *line = "diff tests/fixtures/model-run-1.0.json llama3-8b --layers 2";
    const json_t *diff = run_command_json(ctx, line, nullptr);
    assert_near(get_number(diff, "by_status.added.ops"), 0, 0);
    assert_true(get_number(diff, "by_status.unknown.ops") > 100);
    assert_contains(run_command_output(ctx, line, nullptr, "text"), "A lists only its longest-running ops");
}

static const char *write_saved_step(Context *ctx, const char *file, const char *seconds) {
    return write_scratch_file(
        ctx, file, format_string(ctx, "{\"format\": 1, \"command\": \"run\", \"step_time_s\": %s}", seconds));
}

TEST(gate_fails_only_above_threshold) {
    static const struct {
        const char *b_s, *limit;
        bool passes;
    } cases[] = {{"2.1", "5%", true}, {"2.1001", "5%", false}, {"2.2", "0.05", false}, {"1", "0", true}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *a = write_saved_step(ctx, "a.json", "2"),
                   *b = write_saved_step(ctx, "b.json", cases[i].b_s);
        const char *line = format_string(ctx, "diff %s %s --fail-above %s", a, b, cases[i].limit);
        assert_int_equal(get_bool(run_command_json(ctx, line, nullptr), "gate.passed"), cases[i].passes);
    }
}

TEST(invalid_arguments_are_reported) {
#define LAYER " tests/fixtures/layer.hlo"
    const char *copy = write_scratch_file(ctx, "b.hlo", read_source(ctx, "tests/fixtures/layer.hlo").data);
    const char *const cases[][2] = {
        {LAYER LAYER " --on v5e-4 --fail-above 5", "write a percentage"},
        {LAYER LAYER " --on v5e-4 --fail-above -5%", "--fail-above"},
        {LAYER " missing.hlo --on v5e-4", "B: "},
        {LAYER LAYER " --on v5e-4 --b rmeat=none", "did you mean '--remat'"},
        {LAYER LAYER " --on v5e-4 --b remat", "needs a value"},
        {LAYER " tests/fixtures/sweep-1.0.json", "a result of `sweep`"},
        {LAYER " tests/fixtures/run-1.0.json --b exact", "which is a saved result"},
        {format_string(ctx, LAYER " %s", write_saved_step(ctx, "empty.json", "0")),
         "no time in `step_time_s`"},
        {format_string(ctx, LAYER " %s --on v5e-4 --csv %s", copy, copy), "same file"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(run_command_error(ctx, format_string(ctx, "diff%s", cases[i][0]), nullptr),
                        cases[i][1]);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(renamed_and_moved_ops_are_unchanged),
        cmocka_unit_test(identical_ops_are_matched_by_shifted_source_line),
        cmocka_unit_test(resized_op_is_reported_with_both_shapes),
        cmocka_unit_test(sides_match_single_runs_and_op_changes_sum_to_difference),
        cmocka_unit_test(other_hardware_retimes_ops_and_adds_none),
        cmocka_unit_test(program_inherits_slice_and_equals_saved_run),
        cmocka_unit_test(release_1_0_result_is_compared_with_new_run),
        cmocka_unit_test(ops_omitted_from_saved_result_are_unknown),
        cmocka_unit_test(gate_fails_only_above_threshold),
        cmocka_unit_test(invalid_arguments_are_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
