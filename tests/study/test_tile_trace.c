// Tile-level traces of matmuls and kernels, checked against pipeline invariants.
#include "support/testing.h"

#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "base/file.h"
#include "support/programs.h"

constexpr double TOLERANCE_S = 2e-12; // the engine counts picoseconds

static const char *const slices[] = {"v2-8", "v3-8", "v4-8", "v5e-1", "v5p-8", "v6e-1", "tpu7x-8"};
static const char *const core_kinds[] = {"work",  "startup", "fill",   "input", "output",
                                         "drain", "vmem",    "scalar", "link",  "slowed"};

static bool is_kind(const json_t *event, const char *kind) {
    return strcmp(get_string(event, "kind"), kind) == 0;
}

static bool is_core_event(const json_t *event) {
    for (int i = 0; i < COUNT_OF(core_kinds); i++)
        if (is_kind(event, core_kinds[i]))
            return true;
    return false;
}

static double get_event_total(const json_t *trace, const char *kind, const char *key) {
    size_t index;
    json_t *total;
    json_array_foreach(get_json(trace, "totals"), index, total) {
        if (is_kind(total, kind))
            return get_number(total, key);
    }
    return 0;
}

static const json_t *get_first_trace(const json_t *report) {
    const json_t *trace = json_array_get(get_json(report, "inside.drawn"), 0);
    assert_non_null(trace);
    return trace;
}

static bool is_in_gap(const json_t *trace, double from_s, double to_s) {
    return get_json(trace, "skipped") && from_s > get_number(trace, "skipped.start_s") - TOLERANCE_S &&
           to_s < get_number(trace, "skipped.end_s") + TOLERANCE_S;
}

// Core events are disjoint and cover the op from its start to its reported end.
static void check_duration(const json_t *report, const json_t *trace) {
    double time_s = get_number(find_report_op(report, get_string(trace, "op")), "time_s");
    double total_s = 0, previous_end_s = 0;
    for (int i = 0; i < COUNT_OF(core_kinds); i++)
        total_s += get_event_total(trace, core_kinds[i], "time_s");
    assert_near(total_s, time_s, 1e-4);
    assert_near(get_number(trace, "time_s"), time_s, 1e-9);
    size_t index;
    json_t *event;
    json_array_foreach(get_json(trace, "events"), index, event) {
        double start_s = get_number(event, "start_s"), end_s = get_number(event, "end_s");
        assert_true(start_s >= 0 && start_s <= end_s && end_s < time_s + TOLERANCE_S);
        if (!is_core_event(event))
            continue;
        assert_true(start_s > previous_end_s - TOLERANCE_S);
        assert_true(start_s < previous_end_s + TOLERANCE_S || is_in_gap(trace, previous_end_s, start_s));
        previous_end_s = end_s;
    }
    assert_near(previous_end_s, time_s, 1e-4);
}

// Checks the order of two events of one operand. Returns whether both refer to the same block.
static bool check_copy_use_order(const json_t *copy, const json_t *use, int buffer_count) {
    int copied_block = (int)get_number(copy, "block"), used_block = (int)get_number(use, "block");
    bool is_before = get_number(copy, "end_s") < get_number(use, "start_s") + TOLERANCE_S;
    bool is_after = get_number(copy, "start_s") > get_number(use, "end_s") - TOLERANCE_S;
    if (copied_block == used_block) {
        assert_true(is_kind(copy, "in") ? is_before : is_after);
        assert_near(get_number(copy, "row"), get_number(use, "row"), 0);
        assert_near(get_number(copy, "column"), get_number(use, "column"), 0);
    }
    if (copied_block >= used_block + buffer_count)
        assert_true(is_after);
    if (copied_block <= used_block - buffer_count)
        assert_true(is_before);
    return copied_block == used_block;
}

// Checks that no block is used before its load, after its store, or while its buffer holds another block.
// Returns the number of uses matched with a copy.
static int check_buffers(const json_t *trace) {
    const json_t *events = get_json(trace, "events");
    int matched_count = 0;
    for (size_t u = 0; u < json_array_size(events); u++) {
        const json_t *use = json_array_get(events, u);
        if (!is_kind(use, "use"))
            continue;
        double operand = get_number(use, "operand");
        int buffer_count =
            (int)get_number(json_array_get(get_json(trace, "operands"), (size_t)operand), "buffers");
        assert_in_range(buffer_count, 0, 2);
        size_t index;
        json_t *copy;
        json_array_foreach(events, index, copy) {
            if (!is_kind(copy, "use") && get_json(copy, "block") && get_number(copy, "operand") == operand)
                matched_count += check_copy_use_order(copy, use, buffer_count);
        }
    }
    return matched_count;
}

static void check_work(const json_t *report, const json_t *trace, const int sizes[3]) {
    static const char *const keys[] = {"cells.m", "cells.n", "cells.k"};
    double tile_count = 1, tile_flops = 2;
    for (int d = 0; d < 3; d++) {
        tile_count *= ceil(sizes[d] / get_number(trace, keys[d]));
        tile_flops *= get_number(trace, keys[d]);
    }
    double iteration_count = get_number(trace, "steps"), core_count = get_number(trace, "cores");
    assert_near(iteration_count, ceil(tile_count / core_count), 0);
    double flops = 2.0 * sizes[0] * sizes[1] * sizes[2];
    assert_true(iteration_count * core_count * tile_flops >= flops);
    // The trace is scaled to the closed-form time, which is within 5% of the event simulation's.
    assert_true(1.05 * get_event_total(trace, "mxu", "time_s") >=
                flops / get_number(report, "device.peak_flops_per_s"));
    double bytes = get_event_total(trace, "in", "bytes") + get_event_total(trace, "out", "bytes");
    assert_near(bytes, get_number(find_report_op(report, get_string(trace, "op")), "hbm_bytes"), 1e-4);
    assert_true(bytes <= get_number(trace, "time_s") * get_number(report, "device.hbm_bandwidth"));
}

TEST(random_matmuls_satisfy_pipeline_invariants) {
    uint64_t seed = 17;
    int matched_count = 0;
    for (int i = 0; i < 70; i++) {
        int sizes[3];
        for (int d = 0; d < 3; d++)
            sizes[d] =
                (int)exp2(d ? 7 + 7.5 * draw_random_fraction(&seed) : 3 + 11 * draw_random_fraction(&seed));
        const char *line = format_string(ctx, "gemm %dx%dx%d --on %s --timeline", sizes[0], sizes[1],
                                         sizes[2], slices[i % COUNT_OF(slices)]);
        const json_t *report = run_command_json(ctx, line, nullptr), *trace = get_first_trace(report);
        check_duration(report, trace);
        check_work(report, trace, sizes);
        matched_count += check_buffers(trace);
    }
    assert_true(matched_count > 500);
}

TEST(a_large_matmul_reads_each_operand_once_for_each_tile_of_the_other) {
    const json_t *trace =
        get_first_trace(run_command_json(ctx, "gemm 8192x8192x8192 --on v6e-1 --timeline", nullptr));
    double matrix_bytes = 2.0 * 8192 * 8192;
    double read_count = 8192 / get_number(trace, "cells.n") + 8192 / get_number(trace, "cells.m");
    assert_true(get_number(trace, "cells.k") < 8192); // so no block is reused by the next tile
    assert_near(get_event_total(trace, "in", "bytes"), read_count * matrix_bytes, 1e-9);
    assert_near(get_event_total(trace, "out", "bytes"), matrix_bytes, 1e-9);
    double busy_s = get_event_total(trace, "in", "time_s") + get_event_total(trace, "mxu", "time_s");
    assert_true(busy_s > 1.5 * get_number(trace, "time_s"));
}

TEST(memory_bound_matmul_waits_for_dma_unless_hbm_is_fast) {
    const char *line = "gemm 64x8192x8192 --on v5e-1 --timeline";
    const json_t *baseline = get_first_trace(run_command_json(ctx, line, nullptr));
    assert_true(get_event_total(baseline, "input", "time_s") > get_number(baseline, "time_s") / 2);
    const json_t *fast = get_first_trace(
        run_command_json(ctx, format_string(ctx, "%s --set hbm.bandwidth=8x", line), nullptr));
    assert_near(get_event_total(fast, "input", "time_s"), 0, 0);
}

TEST(cycle_level_trace_is_not_rescaled) {
    for (int i = 0; i < COUNT_OF(slices); i++) {
        const char *line =
            format_string(ctx, "gemm 64x8192x4096 --on %s --timeline --step --threads 1", slices[i]);
        const json_t *trace = get_first_trace(run_command_json(ctx, line, nullptr));
        assert_near(get_number(trace, "events_s"), get_number(trace, "time_s"), 1e-4);
    }
}

TEST(trace_durations_match_reported_op_times) {
    int checked_count = 0;
    for (uint64_t seed = 0; seed < 12; seed++) {
        const char *options = seed % 2 ? "--on v5e-16 --timeline" : "--on v4-32 --timeline";
        const json_t *report = run_program(ctx, generate_random_program(ctx, seed).text, options);
        size_t index;
        json_t *trace;
        json_array_foreach(get_json(report, "inside.drawn"), index, trace) {
            check_duration(report, trace);
            check_buffers(trace);
            checked_count++;
        }
    }
    assert_true(checked_count >= 12);
}

// A seed of the fuzzer is a module that ends with the kernel's call, a NUL, and the kernel's body.
static const json_t *run_kernel(Context *ctx, const char *name, const char *slice) {
    Source seed = read_source(ctx, format_string(ctx, "tests/fuzz/seeds/kernel_body/%s", name));
    size_t body_offset = strlen(seed.data) + 1;
    Buffer program = buffer_new(ctx);
    buffer_write(&program, seed.data, (size_t)(strstr(seed.data, "\n}") - seed.data));
    buffer_puts(&program, ", backend_config={\"custom_call_config\": {\"body\": \"");
    write_base64(&program, (const uint8_t *)seed.data + body_offset, seed.size - body_offset);
    buffer_puts(&program, "\"}}\n}\n");
    return run_program(ctx, program.data, format_string(ctx, "--on %s --timeline", slice));
}

TEST(kernels_satisfy_pipeline_invariants) {
    static const char *const names[] = {"matmul", "masked", "chosen", "pages", "exchange"};
    int matched_count = 0;
    for (int k = 0; k < COUNT_OF(names); k++) {
        for (int i = 0; i < COUNT_OF(slices); i++) {
            const json_t *report = run_kernel(ctx, names[k], slices[i]), *trace = get_first_trace(report);
            assert_true(is_kind(trace, "kernel"));
            check_duration(report, trace);
            matched_count += check_buffers(trace);
        }
    }
    assert_true(matched_count > 200);
}

// The product of two 4096 x 4096 matrices in blocks of 512.
TEST(a_kernel_copies_a_block_only_when_its_index_changes) {
    const json_t *trace = get_first_trace(run_kernel(ctx, "matmul", "v6e-1"));
    double block_bytes = 2.0 * 512 * 512;
    assert_near(get_number(trace, "steps"), 8 * 8 * 8, 0);
    assert_near(get_event_total(trace, "in", "bytes"), 2 * 8 * 8 * 8 * block_bytes, 0);
    assert_near(get_event_total(trace, "out", "bytes"), 8 * 8 * block_bytes, 0);
    assert_near(get_number(trace, "cells.m") * get_number(trace, "cells.n") * get_number(trace, "cells.k"),
                512.0 * 512 * 512, 0);
}

TEST(tracing_needs_timeline_and_preserves_step_time) {
    const json_t *plain = run_command_json(ctx, "run traces/pallas_matmul.hlo --on v5p-8", nullptr);
    const json_t *trace =
        run_command_json(ctx, "run traces/pallas_matmul.hlo --on v5p-8 --timeline", nullptr);
    assert_null(get_json(plain, "inside"));
    assert_true(get_bool(get_first_trace(trace), "is_of_one_core"));
    assert_near(get_number(trace, "step_time_s"), get_number(plain, "step_time_s"), 0);
}

TEST(matmul_over_tile_limit_is_listed_without_trace) {
    const json_t *report = run_command_json(ctx, "gemm 131072x131072x131072 --on v5e-1 --timeline", nullptr);
    assert_int_equal(json_array_size(get_json(report, "inside.drawn")), 0);
    assert_int_equal(json_array_size(get_json(report, "inside.too_long")), 1);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_matmuls_satisfy_pipeline_invariants),
        cmocka_unit_test(a_large_matmul_reads_each_operand_once_for_each_tile_of_the_other),
        cmocka_unit_test(memory_bound_matmul_waits_for_dma_unless_hbm_is_fast),
        cmocka_unit_test(cycle_level_trace_is_not_rescaled),
        cmocka_unit_test(trace_durations_match_reported_op_times),
        cmocka_unit_test(kernels_satisfy_pipeline_invariants),
        cmocka_unit_test(a_kernel_copies_a_block_only_when_its_index_changes),
        cmocka_unit_test(tracing_needs_timeline_and_preserves_step_time),
        cmocka_unit_test(matmul_over_tile_limit_is_listed_without_trace),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
