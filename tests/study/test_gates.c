// Gates, rankings, options inherited from a baseline, and redaction of shareable outputs.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "report/json/writers.h"
#include "report/redact.h"
#include "support/testing.h"

#define MODEL "transformer --layers 2 --d-model 512 --heads 4 --vocab 1024 --seq 256"
#define KERNEL "traces/pallas_matmul.hlo"

static const char elementwise[] = "x = bf16[4096,4096] parameter(0)\ny = tanh(x)\n";

// A saved run of `step_time_s` seconds. `overrides` is a JSON object.
static const char *save_run(Context *ctx, const char *name, double step_time_s, const char *overrides) {
    json_t *run = run_command_json(ctx, "run m.hlo --on v5e-1", elementwise);
    put_number(ctx, run, "step_time_s", step_time_s);
    json_object_update(run, parse_json(ctx, (Source){name, overrides, strlen(overrides)}));
    Buffer text = buffer_new(ctx);
    write_json(&text, run, JSON_COMPACT);
    return write_scratch_file(ctx, name, text.data);
}

TEST(a_gate_passes_only_what_is_known_to_be_within_its_limit) {
    const char *lower_bound = "{\"step_time_is_lower_bound\": true}";
    const struct {
        const char *a, *b;
        double b_time_s; // A takes 2 s
        bool passes;
        const char *reason;
    } cases[] = {
        {"{}", "{\"memory\": {\"fits\": false}}", 1, false, "does not fit"},
        {"{}", "{\"kernels\": [{\"vmem_bytes\": 104, \"vmem_limit_bytes\": 100}]}", 1, false,
         "would not compile"},
        {"{}", "{\"kernels\": [{\"vmem_bytes\": 102, \"vmem_limit_bytes\": 100}]}", 1, true, "no slower"},
        {"{}", lower_bound, 1, false, "lower bound"},
        {lower_bound, lower_bound, 2, false, "lower bound"},
        {lower_bound, "{}", 1, true, "at least"},
        {lower_bound, "{}", 3, false, "up to 50"},
        {"{\"hbm_peak_bytes\": 1000}", "{\"hbm_peak_bytes\": 1100}", 2, true, "peak HBM"},
        {"{\"hbm_peak_bytes\": 1000}", "{\"hbm_peak_bytes\": 1101}", 2, false, "peak HBM"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *line = format_string(ctx, "diff %s %s --fail-above 5%% --fail-memory-above 10%%",
                                         save_run(ctx, "a.json", 2, cases[i].a),
                                         save_run(ctx, "b.json", cases[i].b_time_s, cases[i].b));
        const json_t *report = run_command_json(ctx, line, nullptr);
        assert_int_equal(get_bool(report, "gate.passed"), cases[i].passes);
        assert_contains(get_string(report, "gate.reason"), cases[i].reason);
    }
}

static double get_step_time(Context *ctx, const char *line) {
    return get_number(run_command_json(ctx, line, nullptr), "step_time_s");
}

TEST(a_program_inherits_the_options_of_a_saved_baseline) {
#define RUN "run " MODEL " --on v5e-4 --remat none --tensor 2 --set hbm.bandwidth=2x"
    const char *saved =
        write_scratch_file(ctx, "a.json", run_command_output(ctx, RUN " --batch 6", nullptr, "json"));
    const char *const cases[][2] = {{"", RUN " --batch 6"},
                                    {"--set hbm.bandwidth=2x", RUN " --batch 6"},
                                    {"--set core.clock=2x", RUN " --batch 6 --set core.clock=2x"},
                                    {"--batch 12", RUN " --batch 12"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const json_t *diff =
            run_command_json(ctx, format_string(ctx, "diff %s transformer %s", saved, cases[i][0]), nullptr);
        assert_near(get_number(diff, "b.step_time_s"), get_step_time(ctx, cases[i][1]), 1e-12);
    }
    const json_t *diff = run_command_json(ctx, format_string(ctx, "diff %s " KERNEL, saved), nullptr);
    assert_near(get_number(diff, "b.step_time_s"),
                get_step_time(ctx, "run " KERNEL " --on v5e-4 --set hbm.bandwidth=2x"), 1e-12);
}

TEST(workload_and_changes_are_inherited_from_baseline_without_options) {
    json_t *run =
        run_command_json(ctx, "run " MODEL " --on v5e-4 --batch 6 --tensor 2 --set core.clock=2x", nullptr);
    json_object_del(run, "options");
    Buffer text = buffer_new(ctx);
    write_json(&text, run, JSON_COMPACT);
    const char *line = format_string(ctx, "diff %s " MODEL, write_scratch_file(ctx, "a.json", text.data));
    assert_near(get_number(run_command_json(ctx, line, nullptr), "step_time_ratio"), 1, 0);
}

TEST(kernel_over_vmem_limit_is_not_ranked) {
    const char *line = "sweep " KERNEL " --on v6e-1 --vary vmem.size=2MiB,128MiB --front area";
    const json_t *sweep = run_command_json(ctx, line, nullptr);
    assert_true(json_is_false(get_json(sweep, "rows.0.compiles")));
    assert_false(get_bool(sweep, "rows.0.pareto"));
    assert_true(get_bool(sweep, "rows.1.pareto"));
    assert_contains(run_command_output(ctx, line, nullptr, "text"), "would not compile");
    line = "compare " KERNEL " --on v5e-1,v6e-1 --set vmem.size=2MiB";
    assert_contains(get_string(run_command_json(ctx, line, nullptr), "summary"),
                    "None of these can be ranked");
}

TEST(a_lower_bound_is_not_on_the_pareto_front) {
    json_t *sweep = run_command_json(ctx, "sweep m.hlo --on v5e-1 --vary hbm.bandwidth=0.5x,1x", elementwise);
    assert_false(get_bool(sweep, "rows.0.pareto"));
    put_bool(ctx, get_json(sweep, "rows.1"), "step_time_is_lower_bound", true);
    rank_saved_rows(ctx, sweep);
    assert_true(get_bool(sweep, "rows.0.pareto"));
    assert_false(get_bool(sweep, "rows.1.pareto"));
}

static const char *pick_option(unsigned *seed, const char *first, const char *second) {
    return rand_r(seed) % 2 ? first : second;
}

TEST(the_flags_of_a_row_reproduce_it) {
    const char *const studies[][2] = {
        {"plan transformer --on v5e-4", "rows"},
        {"sweep transformer --on v5e-4 --vary core.clock=1x,2x --vary tensor=1,2", "rows"},
        {"compare transformer --on v5e-4,v6e-4", "results"}};
    unsigned seed = 21;
    for (int iteration = 0; iteration < 9; iteration++) {
        const char *const *study = studies[iteration % COUNT_OF(studies)];
        const char *line =
            format_string(ctx, "%s --layers 2 --d-model 512 --heads 4 --vocab 1024 --seq 256", study[0]);
        line = format_string(ctx, "%s %s", line, pick_option(&seed, "--batch 8", "--dtype int8"));
        line = format_string(ctx, "%s %s", line,
                             pick_option(&seed, "--phase prefill", "--set hbm.bandwidth=0.5x"));
        const json_t *rows = get_json(run_command_json(ctx, line, nullptr), study[1]);
        const json_t *row = json_array_get(rows, (size_t)rand_r(&seed) % json_array_size(rows));
        assert_near(get_step_time(ctx, format_string(ctx, "run transformer %s", get_string(row, "flags"))),
                    get_number(row, "step_time_s"), 1e-12);
    }
}

TEST(large_single_parameter_change_is_significant) {
    const char *line = "diff traces/moe.hlo.gz traces/moe.hlo.gz --on v5e-16 --b set=hbm.bandwidth=%s";
    const json_t *diff = run_command_json(ctx, format_string(ctx, line, "0.5x"), nullptr);
    assert_false(get_bool(diff, "too_close_to_call"));
    assert_true(get_number(diff, "step_time_ratio_range.0") > 1);
    assert_true(
        get_bool(run_command_json(ctx, format_string(ctx, line, "0.99x"), nullptr), "too_close_to_call"));
}

TEST(varied_value_may_contain_commas) {
    const char *const cases[][3] = {{"dead-link=0,0,0:x,1,0,0:y", "rows.1.dead_link", "1,0,0:y"},
                                    {"slow-chip=0,0,0=2,1,0,0=3", "rows.1.slow_chip", "1,0,0=3"},
                                    {"dead-switch=x:0,1,y:2,3", "rows.1.dead_switch", "y:2,3"},
                                    {"dead-chip=1,1,0", "rows.0.dead_chip", "1,1,0"},
                                    {"devices=0,1;2,3", "rows.1.devices", "2,3"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *line =
            format_string(ctx, "sweep m.hlo --on v5p-128 --allow-all-failed --vary %s", cases[i][0]);
        assert_string_equal(get_string(run_command_json(ctx, line, elementwise), cases[i][1]), cases[i][2]);
    }
}

TEST(an_option_file_may_be_a_pipe) {
    const char config[] = "[config]\nbase = v6e\n[hbm]\nbandwidth = 0.25x\n";
    const char *const cases[][2] = {{"sweep " KERNEL " --vary core.clock=1x,2x,3x,4x", "rows.3.step_time_s"},
                                    {"diff " KERNEL " " KERNEL, "b.step_time_s"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int pipe_fds[2];
        assert_int_equal(pipe(pipe_fds), 0);
        assert_int_equal(write(pipe_fds[1], config, strlen(config)), strlen(config));
        close(pipe_fds[1]);
        const char *line = format_string(ctx, "%s --on v6e-1 --config", cases[i][0]);
        const json_t *actual =
            run_command_json(ctx, format_string(ctx, "%s /dev/fd/%d", line, pipe_fds[0]), nullptr);
        close(pipe_fds[0]);
        const json_t *expected = run_command_json(
            ctx, format_string(ctx, "%s %s", line, write_scratch_file(ctx, "c.ini", config)), nullptr);
        assert_near(get_number(actual, cases[i][1]), get_number(expected, cases[i][1]), 0);
    }
}

TEST(redaction_removes_directories_and_keeps_scopes_and_units) {
    const char *const cases[][3] = {
        {"source", "/home/a b/model.py:12", "model.py:12"},
        {"flags", "--config private/chip --set hbm.bandwidth=1.5TB/s",
         "--config chip --set hbm.bandwidth=1.5TB/s"},
        {"flags", "--graph '/home/My Big Project/g.csv' --on v5p", "--graph 'g.csv' --on v5p"},
        {"warning", "private/a.hlo:3: at 9 GB/s (/home/x/f.py:1) and/or more",
         "a.hlo:3: at 9 GB/s (f.py:1) and/or more"},
        {"text", "f(/*index=5*/x), op_name=\"a/b.c\" source_file=\"my dir/m.py\"",
         "f(/*index=5*/x), op_name=\"a/b.c\" source_file=\"m.py\""},
        {"compiled_hlo", "FileNames\n1 \"/home/x/m.py\"", "FileNames\n1 \"m.py\""},
        {"scope", "jit(f)/Block.apply", "jit(f)/Block.apply"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        json_t *report = create_json_document(ctx);
        put_string(ctx, report, cases[i][0], cases[i][1]);
        assert_string_equal(get_string(strip_directories(ctx, report), cases[i][0]), cases[i][2]);
        assert_string_equal(get_string(report, cases[i][0]), cases[i][1]);
    }
}

TEST(shareable_outputs_contain_no_directory) {
    const char *program =
        "HloModule m\nENTRY e {\n x = f32[512,512] parameter(0)\n ROOT y = f32[512,512] tanh(x), "
        "metadata={op_name=\"f/tanh\" source_file=\"/home/secret/m.py\" source_line=3}\n}\n";
    const char *const formats[] = {"html", "trace"};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        const char *output = run_command_output(ctx, "run m.hlo --on v5e-1 --timeline", program, formats[i]);
        assert_contains(output, "m.py");
        assert_null(strstr(output, "/home/secret"));
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gate_passes_only_what_is_known_to_be_within_its_limit),
        cmocka_unit_test(a_program_inherits_the_options_of_a_saved_baseline),
        cmocka_unit_test(workload_and_changes_are_inherited_from_baseline_without_options),
        cmocka_unit_test(kernel_over_vmem_limit_is_not_ranked),
        cmocka_unit_test(a_lower_bound_is_not_on_the_pareto_front),
        cmocka_unit_test(the_flags_of_a_row_reproduce_it),
        cmocka_unit_test(large_single_parameter_change_is_significant),
        cmocka_unit_test(varied_value_may_contain_commas),
        cmocka_unit_test(an_option_file_may_be_a_pipe),
        cmocka_unit_test(redaction_removes_directories_and_keeps_scopes_and_units),
        cmocka_unit_test(shareable_outputs_contain_no_directory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
