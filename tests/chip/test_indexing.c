// Gathers and scatters, against published measurements and as properties.
#include "support/testing.h"

#include "support/programs.h"

static const char *const ROW_GATHER =
    "offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1";

static const char *format_row_gather(Context *ctx, const char *type, int table_rows, int width,
                                     int index_count) {
    return format_string(ctx,
                         "HloModule m\nENTRY main {\n table = %s[%d,%d] parameter(0)\n"
                         " indices = s32[%d,1] parameter(1)\n"
                         " ROOT rows = %s[%d,%d] gather(table, indices), %s, slice_sizes={1,%d}\n}",
                         type, table_rows, width, index_count, type, index_count, width, ROW_GATHER, width);
}

static double measure_row_time(Context *ctx, int table_rows, int index_count, const char *options) {
    return simulate_step_time(ctx, format_row_gather(ctx, "f32", table_rows, 128, index_count), options) /
           index_count;
}

// tpu-irregular-memory-study: on v6e a row takes 2 to 3 ns from a table of under 96 MiB, and 12 ns otherwise.
TEST(gather_reads_small_table_from_vmem) {
    assert_near(measure_row_time(ctx, 20000, 500000, "--on v6e-1"), 2.5e-9, 0.45);
    assert_near(measure_row_time(ctx, 400000, 500000, "--on v6e-1"), 12e-9, 0.15);
    assert_near(measure_row_time(ctx, 20000, 500000, "--on v6e-1 --set vmem.size=8MiB"), 12e-9, 0.15);
}

TEST(gather_of_few_rows_does_not_copy_table) {
    double copy_s = 150000.0 * 512 / 1638e9;
    assert_true(simulate_step_time(ctx, format_row_gather(ctx, "f32", 150000, 128, 64), "--on v6e-1") <
                copy_s / 4);
}

TEST(loop_invariant_table_stays_in_vmem) {
    const char *body = format_string(ctx,
                                     "column = bf16[128,1] slice(x), slice={[0:128], [0:1]}\n"
                                     "indices = s32[128,1] convert(column)\n"
                                     "rows = bf16[128,2048] gather(w, indices), %s, slice_sizes={1,2048}\n"
                                     "zero = s32[] constant(0)\n"
                                     "y = bf16[2048,2048] dynamic-update-slice(x, rows, zero, zero)",
                                     ROW_GATHER);
    json_t *gather =
        find_report_op(run_program(ctx, build_loop_program(ctx, 1, 2048, 1000, body), "--on v6e-1"), "rows");
    assert_non_null(gather);
    assert_near(json_number_value(json_object_get(gather, "hbm_bytes")), 0, 0);
}

// A profile of a sort on v6e: a histogram takes 26 ns for each index and array.
TEST(scatter_serializes_indices) {
    const char *histogram =
        "HloModule m\nsum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
        "ENTRY main {\n bins = f32[64] parameter(0)\n indices = s32[100000,1] parameter(1)\n"
        " weights = f32[100000] parameter(2)\n ROOT sums = f32[64] scatter(bins, indices, weights), "
        "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
        "index_vector_dim=1, to_apply=sum\n}";
    assert_near(simulate_step_time(ctx, histogram, "--on v6e-1"), 100000 * 26e-9, 0.25);
}

static int draw_below(uint64_t *state, int limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)limit);
}

TEST(gather_time_is_monotonic_in_sizes_and_resources) {
    static const char *const slices[] = {"v5e-1", "v5p-8", "v6e-1", "tpu7x-2"};
    static const char *const upgrades[] = {"vmem.size=256MiB", "hbm.bandwidth=9000GB/s", "core.clock=2.5GHz"};
    uint64_t state = 23;
    for (int trial = 0; trial < 60; trial++) {
        const char *type = draw_below(&state, 2) ? "f32" : "bf16";
        const char *options = format_string(ctx, "--on %s", slices[draw_below(&state, COUNT_OF(slices))]);
        int table_rows = 256 << draw_below(&state, 11), width = 128 << draw_below(&state, 6);
        int index_count = 16 << draw_below(&state, 13);
        const char *program = format_row_gather(ctx, type, table_rows, width, index_count);
        double time_s = simulate_step_time(ctx, program, options);
        const char *larger[] = {format_row_gather(ctx, type, table_rows * 5 / 4, width, index_count),
                                format_row_gather(ctx, type, table_rows, width + 128, index_count),
                                format_row_gather(ctx, type, table_rows, width, index_count * 5 / 4)};
        for (int i = 0; i < COUNT_OF(larger); i++)
            if (simulate_step_time(ctx, larger[i], options) < 0.95 * time_s)
                fail_test("%s: quicker than trial %d:\n%s", options, trial, larger[i]);
        for (int i = 0; i < COUNT_OF(upgrades); i++)
            if (simulate_step_time(ctx, program, format_string(ctx, "%s --set %s", options, upgrades[i])) >
                1.01 * time_s)
                fail_test("%s: slower with %s:\n%s", options, upgrades[i], program);
        assert_near(simulate_step_time(ctx, program, format_string(ctx, "%s --set mxu.count=1", options)),
                    time_s, 0);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gather_reads_small_table_from_vmem),
        cmocka_unit_test(gather_of_few_rows_does_not_copy_table),
        cmocka_unit_test(loop_invariant_table_stays_in_vmem),
        cmocka_unit_test(scatter_serializes_indices),
        cmocka_unit_test(gather_time_is_monotonic_in_sizes_and_resources),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
