// Files saved by each release still load completely. Expected values come from the files, not from the
// current model.
#include <string.h>

#include "base/text.h"
#include "commands/command.h"
#include "report/text/run.h"
#include "support/testing.h"

#define FIXTURES "tests/fixtures/"
#define SWEEP_LINE "sweep " FIXTURES "layer.hlo --vary on=v5e-4,v6e-4 --vary ici.link_bandwidth=1x,2x"

static const struct {
    const char *path, *command_line;
} fixtures[] = {
    {FIXTURES "run-1.0.json", "run " FIXTURES "layer.hlo --on v5e-4 --timeline --explain"},
    {FIXTURES "model-run-1.0.json", "run llama3-8b --layers 2 --on v6e-4 --tokens 1T --top 3"},
    {FIXTURES "sweep-1.0.json", SWEEP_LINE},
    {FIXTURES "run-1.1.json", "run " FIXTURES "layer.hlo --on v5e-4 --timeline --explain"},
    {FIXTURES "sweep-1.1.json", SWEEP_LINE},
    {FIXTURES "serve-1.1.json", "serve llama3-8b --layers 2 --on v6e-1 --request-rate 2 --num-prompts 6 "
                                "--random-output-len 4 --goodput ttft:100"},
    {FIXTURES "collective-1.1.json",
     "collective all-reduce --bytes 1MiB --on v5p:ring:3 --algorithm ring --timeline"},
    {FIXTURES "diff-1.1.json",
     "diff " FIXTURES "layer.hlo " FIXTURES "layer.hlo --on v5e-4 --b set=hbm.bandwidth=2x"},
};
enum { RUN, MODEL_RUN, SWEEP, RUN_1_1, SWEEP_1_1, SERVE_1_1, COLLECTIVE_1_1, DIFF_1_1 };

static json_t *load_fixture(Context *ctx, int fixture_index) {
    return parse_json(ctx, read_source(ctx, fixtures[fixture_index].path));
}

static const char *render_fixture(Context *ctx, int fixture_index, const char *format) {
    return run_command_output(ctx, format_string(ctx, "report %s", fixtures[fixture_index].path), nullptr,
                              format);
}

// Does not recurse into arrays, because an op's keys depend on the prediction.
static void assert_has_keys(const json_t *current, json_t *stored) {
    const char *key;
    json_t *stored_value;
    json_object_foreach(stored, key, stored_value) {
        const json_t *value = json_object_get(current, key);
        if (!value || (json_typeof(value) != json_typeof(stored_value) &&
                       !(json_is_boolean(value) && json_is_boolean(stored_value))))
            fail_test("the key '%s' is gone, or has another type", key);
        assert_has_keys(value, stored_value);
    }
}

// A later release may add columns after the old ones.
static void assert_has_table(Context *ctx, const char *table, const char *saved_path) {
    StringList stored = split_string(ctx, read_source(ctx, saved_path).data, '\n'),
               current = split_string(ctx, table, '\n');
    assert_int_equal(current.count, stored.count);
    for (int i = 0; i < stored.count; i++)
        if (!starts_with(current.items[i], stored.items[i]))
            fail_test("line %d was\n%s\nand is\n%s", i + 1, stored.items[i], current.items[i]);
}

TEST(saved_results_round_trip_and_their_keys_still_exist) {
    for (int i = 0; i < COUNT_OF(fixtures); i++) {
        assert_true(
            json_equal(run_command_json(ctx, format_string(ctx, "report %s", fixtures[i].path), nullptr),
                       load_fixture(ctx, i)));
        json_t *current = run_command_json(ctx, fixtures[i].command_line, nullptr);
        assert_has_keys(current, load_fixture(ctx, i));
        assert_has_keys(get_json(current, "rows.0"), get_json(load_fixture(ctx, i), "rows.0"));
    }
}

TEST(saved_run_renders_stored_metrics) {
    const json_t *run = load_fixture(ctx, RUN), *model = load_fixture(ctx, MODEL_RUN);
    const char *text = render_fixture(ctx, RUN, "text");
    assert_contains(text, format_seconds(ctx, get_number(run, "step_time_s")));
    assert_contains(text, format_seconds(ctx, get_number(run, "sensitivity.0.step_time_s")));
    assert_contains(text, format_bytes(ctx, get_number(run, "device.hbm_size_bytes")));
    assert_contains(text, format_si(ctx, get_number(run, "flops_per_s_per_chip"), "FLOP/s"));
    assert_contains(render_fixture(ctx, MODEL_RUN, "text"),
                    format_count(ctx, get_number(model, "workload.tokens_per_s_per_chip")));

    const char *const formats[] = {"csv", "html", "trace"};
    const json_t *ops = get_json(run, "ops");
    assert_true(json_array_size(ops) >= 3);
    for (int i = 0; i < COUNT_OF(formats); i++) {
        const char *output = render_fixture(ctx, RUN, formats[i]);
        for (size_t op = 0; op < json_array_size(ops); op++)
            assert_contains(output, get_string(json_array_get(ops, op), "name"));
    }
    assert_non_null(render_fixture(ctx, RUN, "xplane"));
}

TEST(saved_sweep_renders_stored_table) {
    assert_has_table(ctx, render_fixture(ctx, SWEEP, "csv"), FIXTURES "sweep-1.0.csv");
    assert_has_table(ctx, render_fixture(ctx, SWEEP_1_1, "csv"), FIXTURES "sweep-1.1.csv");
}

TEST(a_journal_of_another_release_is_recomputed) {
    const char *const journals[] = {FIXTURES "sweep-1.0.csv.partial", FIXTURES "sweep-1.1.csv.partial"};
    const char *table = get_scratch_path(ctx, "table.csv"),
               *expected = run_command_output(ctx, SWEEP_LINE, nullptr, "csv");
    for (int i = 0; i < COUNT_OF(journals); i++) {
        Source journal = read_source(ctx, journals[i]);
        write_file(ctx, format_string(ctx, "%s.partial", table), journal.data, journal.size);
        json_t *report = run_command_json(ctx, format_string(ctx, "%s --csv %s", SWEEP_LINE, table), nullptr);
        assert_near(get_number(report, "resumed"), 0, 0);
        assert_string_equal(read_source(ctx, table).data, expected);
    }
}

TEST(release_1_1_results_render_stored_metrics) {
    static const struct {
        int fixture_index;
        const char *key;
    } cases[] = {{RUN_1_1, "step_time_s"},
                 {SERVE_1_1, "ttft_s.mean"},
                 {COLLECTIVE_1_1, "collective.rows.0.time_s"},
                 {DIFF_1_1, "b.step_time_s"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        double time_s = get_number(load_fixture(ctx, cases[i].fixture_index), cases[i].key);
        assert_true(time_s > 0);
        assert_contains(render_fixture(ctx, cases[i].fixture_index, "text"), format_seconds(ctx, time_s));
    }
}

static void render_text(Context *ctx, void *report) {
    Buffer out = buffer_new(ctx);
    render_run_totals(&out, report);
}

TEST(missing_or_mistyped_required_number_is_rejected) {
    json_t *run = load_fixture(ctx, RUN);
    put_string(ctx, get_json(run, "utilization"), "hbm", "high");
    assert_contains(expect_failure(ctx, render_text, run), "'utilization.hbm' is not a number");
    json_object_del(get_json(run, "utilization"), "hbm");
    assert_contains(expect_failure(ctx, render_text, run), "'utilization.hbm' is missing");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saved_results_round_trip_and_their_keys_still_exist),
        cmocka_unit_test(saved_run_renders_stored_metrics),
        cmocka_unit_test(saved_sweep_renders_stored_table),
        cmocka_unit_test(a_journal_of_another_release_is_recomputed),
        cmocka_unit_test(release_1_1_results_render_stored_metrics),
        cmocka_unit_test(missing_or_mistyped_required_number_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
