// Kernels that JAX lowered are tested in tests/python/test_kernels.py. These need no JAX.
#include "support/testing.h"

#include <string.h>

#include "base/file.h"
#include "formats/mosaic/mlir.h"
#include "formats/program.h"
#include "kernel/body/interpreter.h"
#include "kernel/body/view.h"

// The product of two 4096 x 4096 matrices in blocks of 512.
static KernelExecution interpret_matmul_on(Context *ctx, const Chip *chip, double instruction_budget) {
    Source seed = read_source(ctx, "tests/fuzz/seeds/kernel_body/matmul");
    size_t text_size = strlen(seed.data) + 1;
    const Instruction *call = parse_program_text(ctx, seed.name, seed.data)->entry->root;
    const KernelProgram *kernel =
        lower_kernel(ctx, chip, read_mlir_bytecode(ctx, seed.data + text_size, seed.size - text_size), call);
    return interpret_kernel(ctx, &(InterpreterInputs){chip, kernel, call, NEW_ARRAY(ctx, OperandData, 2),
                                                      .instruction_budget = instruction_budget});
}

static KernelExecution interpret_matmul(Context *ctx, const char *generation, double instruction_budget) {
    Chip chip = load_chip(ctx, generation);
    return interpret_matmul_on(ctx, &chip, instruction_budget);
}

TEST(interpreter_totals_cover_all_steps_and_time) {
    static const char *const generations[] = {"v2", "v3", "v4", "v5e", "v5p", "v6e", "tpu7x"};
    for (int i = 0; i < COUNT_OF(generations); i++) {
        KernelTotals totals = interpret_matmul(ctx, generations[i], 1e6).totals;
        assert_near(totals.step_count, 8 * 8 * 8, 0);
        assert_near(totals.flops, 2.0 * 4096 * 4096 * 4096, 0);
        assert_near(totals.hbm_bytes, (8 + 8 + 1) * 2.0 * 4096 * 4096, 0);
        assert_near(totals.compute_s + totals.dma_stall_s + totals.overhead_s, totals.time_s, 1e-9);
    }
}

TEST(extrapolated_execution_matches_full_execution) {
    KernelExecution full = interpret_matmul(ctx, "v5e", 1e6),
                    extrapolated = interpret_matmul(ctx, "v5e", full.instruction_count / 4);
    assert_true(extrapolated.is_extrapolated && !full.is_extrapolated);
    assert_near(extrapolated.totals.flops, full.totals.flops, 1e-9);
    assert_near(extrapolated.totals.time_s, full.totals.time_s, 0.02);
}

TEST(kernel_time_is_monotonic_in_resources) {
    static const char *const generations[] = {"v2", "v3", "v4", "v5e", "v5p", "v6e", "tpu7x"};
    constexpr int RESOURCE_COUNT = 6;
    uint64_t seed = 23;
    for (int trial = 0; trial < 30; trial++) {
        Chip chip = load_chip(ctx, generations[draw_random_integer(&seed, 0, COUNT_OF(generations) - 1)]);
        int *counts[RESOURCE_COUNT - 1] = {&chip.mxu_count, &chip.mxu_weight_rows, &chip.mxu_input_rows,
                                           &chip.vpu_alus, &chip.xlu_count};
        double previous_s = interpret_matmul_on(ctx, &chip, 1e6).totals.time_s;
        for (int step = 0; step < 4; step++) {
            int64_t resource = draw_random_integer(&seed, 0, RESOURCE_COUNT - 1);
            if (resource < COUNT_OF(counts))
                *counts[resource] *= 2;
            else
                chip.hbm_bandwidth *= 1.5;
            double time_s = interpret_matmul_on(ctx, &chip, 1e6).totals.time_s;
            assert_true(time_s <= 1.01 * previous_s);
            previous_s = time_s;
        }
    }
}

TEST(a_kernel_does_not_depend_on_units_that_it_does_not_use) {
    Chip chip = load_chip(ctx, "v6e");
    double expected_s = interpret_matmul_on(ctx, &chip, 1e6).totals.time_s;
    chip.kernel_cross_lane_latency_cycles *= 10;
    chip.xlu_cycles *= 10;
    chip.vpu_transcendental_cycles *= 10;
    assert_near(interpret_matmul_on(ctx, &chip, 1e6).totals.time_s, expected_s, 0);
}

TEST(slice_has_one_run_per_tile_row) {
    View view = make_full_view(0, TYPE_BF16, 3, (int64_t[]){4, 64, 1024});
    slice_view(&view, 0, 3, 1);
    slice_view(&view, 1, 16, 32);
    assert_near(count_view_runs(&view), 1, 0);
    slice_view(&view, 2, 256, 128);
    view = reshape_view(&view, &(MlirType){MLIR_MEMREF, TYPE_BF16, 2, (int64_t[]){MLIR_DYNAMIC, 128}, ""});
    assert_near(count_view_runs(&view), 32.0 / 8, 0);
    assert_near(count_view_bytes(&view), 32 * 128 * 2, 0);
    assert_int_equal(view.offset, (3 * 64 + 16) * 1024 + 256);
    assert_false(view.is_out_of_bounds);
    slice_view(&view, 0, 30, 8);
    assert_true(view.is_out_of_bounds);
}

TEST(semaphore_wait_ends_when_amount_is_signaled) {
    Chip chip = load_chip(ctx, "v6e");
    CoreTimeline timeline = {ctx, &chip, .core_count = 1};
    SemaphoreId semaphore = {0, 0};
    double bytes = 1e6,
           transfer_s = bytes / (chip.hbm_bandwidth * chip.hbm_efficiency * chip.hbm_vector_efficiency);
    for (int i = 0; i < 3; i++)
        signal_semaphore(&timeline, semaphore, bytes,
                         start_local_dma(&timeline, &(Traffic){.read_bytes = bytes}, bytes), STALL_INPUT);
    wait_for_semaphore(&timeline, (SemaphoreId){0, 1}, bytes);
    assert_near(timeline.totals.time_s, 0, 0);
    wait_for_semaphore(&timeline, semaphore, 1.5 * bytes);
    assert_near(timeline.totals.time_s, chip.kernel_read_latency + 2 * transfer_s, 1e-9);
    wait_for_semaphore(&timeline, semaphore, 1.5 * bytes);
    assert_near(timeline.totals.dma_stall_s, chip.kernel_read_latency + 3 * transfer_s, 1e-9);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interpreter_totals_cover_all_steps_and_time),
        cmocka_unit_test(extrapolated_execution_matches_full_execution),
        cmocka_unit_test(kernel_time_is_monotonic_in_resources),
        cmocka_unit_test(a_kernel_does_not_depend_on_units_that_it_does_not_use),
        cmocka_unit_test(slice_has_one_run_per_tile_row),
        cmocka_unit_test(semaphore_wait_ends_when_amount_is_signaled),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
