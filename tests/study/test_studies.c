// compare, sweep and plan, checked against single runs and brute force.
#include <string.h>

#include "base/text.h"
#include "support/testing.h"
#include "tpusim.h"

#define SMALL_MODEL "transformer --layers 4 --d-model 1024 --heads 8 --vocab 4096 --seq 1024"

static const char matmul[] =
    "HloModule m\nENTRY e {\n a = bf16[2048,2048] parameter(0)\n b = bf16[2048,2048] parameter(1)\n"
    " ROOT c = bf16[2048,2048] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n}\n";

static double get_run_step_time(Context *ctx, const char *arguments, const char *content) {
    return get_number(run_command_json(ctx, format_string(ctx, "run %s", arguments), content), "step_time_s");
}

TEST(compare_matches_single_runs_and_labels_half_chip) {
    const char *line = "compare m.hlo --on v5p-8,tpu7x-8 --set chip.price=3.6";
    json_t *report = run_command_json(ctx, line, matmul);
    double first = get_run_step_time(ctx, "m.hlo --on v5p-8", matmul),
           second = get_run_step_time(ctx, "m.hlo --on tpu7x-8", matmul);
    assert_near(get_number(report, "results.1.speedup"), first / second, 1e-12);
    assert_near(get_number(report, "results.0.cost_per_step_usd"), first / 1000, 1e-12);
    assert_near(get_number(report, "results.1.cost_per_step_usd"), second / 1000 / 2, 1e-12);
    assert_near(get_number(report, "results.1.flops_per_s_per_chip"), 2 * 2.0 * 2048 * 2048 * 2048 / second,
                1e-12);
    assert_contains(run_command_output(ctx, line, matmul, "text"), "half a chip");
    assert_contains(run_command_output(ctx, line, matmul, "csv"), "\ntpu7x-8,1,0.5,");
}

TEST(compare_shards_a_model_for_each_slice_and_compares_throughput) {
    json_t *report = run_command_json(ctx, "compare " SMALL_MODEL " --on v5e-4,v5e-16", nullptr);
    assert_string_equal(get_string(report, "results.1.workload.sharding.description"), "fsdp 16");
    assert_near(get_number(report, "results.1.speedup"),
                4 * get_run_step_time(ctx, SMALL_MODEL " --on v5e-4", nullptr) /
                    get_run_step_time(ctx, SMALL_MODEL " --on v5e-16", nullptr),
                1e-12);
    assert_contains(run_command_error(ctx, "compare " SMALL_MODEL " --on v5e-16,v5e-4 --fsdp 16", nullptr),
                    "on v5e-4: ");
}

#define GRID_SWEEP                                                                                           \
    "sweep " SMALL_MODEL " --vary on=v5e-4,v6e-4 --vary tensor=1,3,4 --vary hbm.bandwidth=0.5x,1x"

TEST(sweep_rows_match_single_runs_and_include_errors) {
    json_t *rows = get_json(run_command_json(ctx, GRID_SWEEP, nullptr), "rows");
    assert_int_equal(json_array_size(rows), 12);
    assert_near(
        get_number(rows, "10.step_time_s"),
        get_run_step_time(ctx, SMALL_MODEL " --on v6e-4 --tensor 4 --set hbm.bandwidth=0.5x", nullptr), 0);
    assert_near(get_number(rows, "2.tensor"), 3, 0);
    assert_contains(get_string(rows, "2.error"), "does not divide");
    assert_false(get_bool(rows, "2.pareto"));
}

// Its points share the model's program, but chip.devices changes the sharding, and so the program too.
TEST(hardware_sweep_matches_single_runs_exactly) {
    const char *model = SMALL_MODEL " --on tpu7x:2x2x1 --heads 6 --kv-heads 1 --head-dim 128 --tensor 4";
    const char *varied = "--vary chip.devices=1,2 --vary hbm.bandwidth=0.5x,2x --vary vmem.size=0.1x,1x";
    json_t *rows =
        get_json(run_command_json(ctx, format_string(ctx, "sweep %s %s", model, varied), nullptr), "rows");
    assert_int_equal(json_array_size(rows), 8);
    for (int point = 0; point < 8; point++) {
        const json_t *row = json_array_get(rows, (size_t)point);
        const char *line =
            format_string(ctx, "run %s --set chip.devices=%d --set hbm.bandwidth=%s --set vmem.size=%s",
                          model, point < 4 ? 1 : 2, point % 4 < 2 ? "0.5x" : "2x", point % 2 ? "1x" : "0.1x");
        const json_t *single = run_command_json(ctx, line, nullptr);
        assert_near(get_number(row, "step_time_s"), get_number(single, "step_time_s"), 0);
        assert_contains(get_string(row, "warnings.0"), "pads the 6 heads");
        assert_true(json_equal(get_json(row, "warnings"), get_json(single, "warnings")));
    }
}

TEST(row_warnings_are_an_array) {
    json_t *rows = get_json(
        run_command_json(ctx, "sweep " SMALL_MODEL " --vary on=v5p-8,v4:4x4x8:twisted", nullptr), "rows");
    assert_true(json_is_array(get_json(rows, "0.warnings")));
    assert_contains(get_string(rows, "1.warnings.0"), "twist");
}

TEST(sweep_output_is_independent_of_thread_count) {
    assert_string_equal(run_command_output(ctx, GRID_SWEEP " --threads 1", nullptr, "json"),
                        run_command_output(ctx, GRID_SWEEP " --threads 5", nullptr, "json"));
}

TEST(pareto_front_matches_brute_force) {
    json_t *rows = get_json(run_command_json(ctx,
                                             "sweep " SMALL_MODEL
                                             " --phase decode --on v5e-1 --vary batch=1,8,64,8,4096 "
                                             "--vary chip.price=1,2 --vary weight-dtype=bf16,int8",
                                             nullptr),
                            "rows");
    int front_size = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        double time = get_number(row, "step_time_s"), cost = get_number(row, "cost_per_million_tokens_usd");
        bool is_dominated = !get_bool(row, "fits");
        for (size_t j = 0; j < json_array_size(rows); j++) {
            json_t *other = json_array_get(rows, j);
            double other_time = get_number(other, "step_time_s"),
                   other_cost = get_number(other, "cost_per_million_tokens_usd");
            is_dominated |= get_bool(other, "fits") && other_time <= time && other_cost <= cost &&
                            (other_time < time || other_cost < cost);
        }
        assert_int_equal(get_bool(row, "pareto"), !is_dominated);
        front_size += !is_dominated;
    }
    assert_in_range(front_size, 3, 8);
    assert_false(get_bool(rows, "19.fits"));
}

static bool stop_after_three(void *user_data, int64_t done, int64_t total) {
    (void)user_data, (void)total;
    return done < 3;
}

static void run_interrupted_sweep(const char *table) {
    tpusim_request *request = tpusim_request_new("sweep");
    tpusim_request_set_data(request, "m.hlo", matmul, strlen(matmul));
    tpusim_request_set(request, "on", "v5e-1");
    tpusim_request_set(request, "vary", "core.clock=1x,2x,3x,4x,5x");
    tpusim_request_set(request, "threads", "1");
    tpusim_request_set(request, "csv", table);
    tpusim_request_on_progress(request, stop_after_three, nullptr);
    tpusim_report *report;
    assert_int_equal(tpusim_execute(request, &report), TPUSIM_CANCELLED);
    assert_contains(tpusim_request_error(request), "3 of 5 points");
    tpusim_request_free(request);
}

#define CLOCK_SWEEP "sweep m.hlo --on v5e-1 --vary core.clock=1x,2x,3x,4x,5x"

TEST(interrupted_sweep_preserves_table_and_resumes_identically) {
    const char *table = get_scratch_path(ctx, "table.csv"),
               *journal = format_string(ctx, "%s.partial", table);
    write_file(ctx, table, "old", 3);
    run_interrupted_sweep(table);
    assert_string_equal(read_source(ctx, table).data, "old");
    Source kept = read_source(ctx, journal);
    write_file(ctx, journal, kept.data, kept.size - 20); // simulates a kill during a write

    assert_near(get_number(run_command_json(ctx, format_string(ctx, CLOCK_SWEEP " --csv %s", table), matmul),
                           "resumed"),
                2, 0);
    assert_string_equal(read_source(ctx, table).data, run_command_output(ctx, CLOCK_SWEEP, matmul, "csv"));
    assert_false(is_existing_path(journal));
}

TEST(rows_of_another_sweep_are_not_resumed) {
    const char *table = get_scratch_path(ctx, "table.csv");
    run_interrupted_sweep(table);
    assert_near(
        get_number(run_command_json(
                       ctx, format_string(ctx, CLOCK_SWEEP " --set vmem.size=2x --csv %s", table), matmul),
                   "resumed"),
        0, 0);
    run_interrupted_sweep(table);
    const char *edited = format_string(ctx, "%s\n", matmul);
    assert_near(get_number(run_command_json(ctx, format_string(ctx, CLOCK_SWEEP " --csv %s", table), edited),
                           "resumed"),
                0, 0);
}

TEST(invalid_grid_is_rejected_before_simulation) {
    static const char *const cases[][2] = {
        {"--on v5e-1", "say what to vary"},
        {"--vary batch=1,2", "name a slice"},
        {"--on v5e-1 --vary hbm.bandwith=1x", "hbm.bandwidth"},
        {"--on v5e-1 --vary bacth=1", "did you mean 'batch'"},
        {"--on v5e-1 --vary batch=1,,2", "value 2 is empty"},
        {"--on v5e-1 --vary batch=1 --vary batch=2", "twice"},
        {"--on v5e-1 --vary hbm.bandwidth=1x,zz", "--vary hbm.bandwidth=zz: expected a rate"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(
            run_command_error(ctx, format_string(ctx, "sweep " SMALL_MODEL " %s", cases[i][0]), nullptr),
            cases[i][1]);
}

TEST(a_sweep_with_no_result_fails_and_keeps_the_old_table) {
    const char *table = get_scratch_path(ctx, "table.csv"),
               *line = format_string(
                   ctx, "sweep " SMALL_MODEL " --on v5e-4 --vary context-parallel=3,5 --csv %s", table);
    write_file(ctx, table, "old", 3);
    assert_contains(run_command_error(ctx, line, nullptr), "every point failed; the first: ");
    assert_string_equal(read_source(ctx, table).data, "old");
    assert_false(is_existing_path(format_string(ctx, "%s.partial", table)));
    json_t *report = run_command_json(ctx, format_string(ctx, "%s --allow-all-failed", line), nullptr);
    assert_near(get_number(report, "rows.1.context_parallel"), 5, 0);
}

#define HBM_LIMITED SMALL_MODEL " --batch 32 --set hbm.size=0.6GB"

TEST(best_plan_fits_is_reproducible_and_matches_grid_search) {
    json_t *plans = get_json(run_command_json(ctx, "plan " HBM_LIMITED " --on v5e-4", nullptr), "rows");
    double best = get_number(plans, "0.step_time_s"), previous = 0;
    assert_true(get_bool(plans, "0.fits"));
    assert_near(
        get_run_step_time(ctx, format_string(ctx, HBM_LIMITED " %s", get_string(plans, "0.flags")), nullptr),
        best, 0);
    int unfit_count = 0;
    for (size_t i = 0; i < json_array_size(plans); i++) {
        json_t *plan = json_array_get(plans, i);
        if (!get_bool(plan, "fits")) {
            assert_contains(get_string(plan, "reason"), "of HBM");
            unfit_count++;
            continue;
        }
        assert_true(!unfit_count && get_number(plan, "hbm_peak_bytes") <= 0.6e9 &&
                    get_number(plan, "step_time_s") >= previous);
        previous = get_number(plan, "step_time_s");
    }
    assert_true(unfit_count > 0);

    json_t *grid = get_json(run_command_json(ctx,
                                             "sweep " HBM_LIMITED
                                             " --on v5e-4 --vary tensor=1,2,4 --vary remat=full,minimal,none "
                                             "--vary accumulate=1,4",
                                             nullptr),
                            "rows");
    for (size_t i = 0; i < json_array_size(grid); i++)
        assert_true(!get_bool(json_array_get(grid, i), "fits") ||
                    get_number(json_array_get(grid, i), "step_time_s") >= best);
}

TEST(plan_keeps_specified_flags_and_tries_other_shapes) {
    json_t *plans = get_json(
        run_command_json(ctx, "plan " SMALL_MODEL " --phase prefill --batch 128 --tensor 2 --on v5p-256",
                         nullptr),
        "rows");
    bool has_twisted = false;
    for (size_t i = 0; i < json_array_size(plans); i++) {
        assert_contains(get_string(json_array_get(plans, i), "sharding_description"), "tensor 2");
        has_twisted |= strstr(get_string(json_array_get(plans, i), "flags"), "twisted") != nullptr;
    }
    assert_true(has_twisted);
    assert_contains(run_command_output(ctx, "plan llama3-405b --on v5e-4", nullptr, "text"), "0 of");
    assert_contains(run_command_error(ctx, "plan m.hlo --on v5e-4", matmul), "needs a transformer");
}

TEST(reports_list_overrides_and_fixed_flags) {
    const char *changed = "With --set vmem.size=2x --dead-link 0,0:x\n";
    assert_contains(
        run_command_output(ctx, "run m.hlo --set vmem.size=2x --on v6e-8 --dead-link 0,0:x", matmul, "text"),
        changed);
    assert_contains(run_command_output(ctx, "compare m.hlo --set vmem.size=2x --on v6e-8 --dead-link 0,0:x",
                                       matmul, "text"),
                    changed);
    assert_null(strstr(run_command_output(ctx, "run m.hlo --on v6e-8", matmul, "text"), "With --"));
    assert_contains(run_command_output(ctx, CLOCK_SWEEP " --threads 1 --exact", matmul, "text"),
                    "With --on v5e-1 --exact\n");
}

TEST(sweep_reports_ineffective_axis) {
    const char *text = run_command_output(ctx, CLOCK_SWEEP " --vary dcn.bandwidth=1x,2x", matmul, "text");
    assert_contains(text, "dcn.bandwidth changes the time by under");
    assert_null(strstr(text, "core.clock changes"));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compare_matches_single_runs_and_labels_half_chip),
        cmocka_unit_test(compare_shards_a_model_for_each_slice_and_compares_throughput),
        cmocka_unit_test(sweep_rows_match_single_runs_and_include_errors),
        cmocka_unit_test(hardware_sweep_matches_single_runs_exactly),
        cmocka_unit_test(row_warnings_are_an_array),
        cmocka_unit_test(sweep_output_is_independent_of_thread_count),
        cmocka_unit_test(pareto_front_matches_brute_force),
        cmocka_unit_test(interrupted_sweep_preserves_table_and_resumes_identically),
        cmocka_unit_test(rows_of_another_sweep_are_not_resumed),
        cmocka_unit_test(invalid_grid_is_rejected_before_simulation),
        cmocka_unit_test(a_sweep_with_no_result_fails_and_keeps_the_old_table),
        cmocka_unit_test(best_plan_fits_is_reproducible_and_matches_grid_search),
        cmocka_unit_test(plan_keeps_specified_flags_and_tries_other_shapes),
        cmocka_unit_test(reports_list_overrides_and_fixed_flags),
        cmocka_unit_test(sweep_reports_ineffective_axis),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
