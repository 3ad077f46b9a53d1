// Trip counts, FLOP counts and byte counts of modules.
#include "support/testing.h"

#include "hlo/counts.h"
#include "support/modules.h"

// The counter runs from `start` by `step`, and `limit` is in the loop state. The arithmetic is inside
// fusions.
static const char *build_counted_loop(Context *ctx, const char *start, int64_t step, const char *direction,
                                      int64_t limit) {
    return format_string(
        ctx,
        "next { i = s64[] parameter(0) step = s64[] constant(%lld) ROOT j = add(step, i) }\n"
        "test { n = s64[] parameter(1) i = s64[] parameter(0) ROOT p = compare(i, n), direction=%s }\n"
        "body { s = (s64[], s64[]) parameter(0) i = get-tuple-element(s), index=0 c = copy(i)\n"
        "  n = get-tuple-element(s), index=1 j = fusion(c), kind=kLoop, calls=next ROOT t = tuple(j, n) }\n"
        "go_on { s = (s64[], s64[]) parameter(0) i = get-tuple-element(s), index=0\n"
        "  n = get-tuple-element(s), index=1 ROOT p = fusion(i, n), kind=kLoop, calls=test }\n"
        "ENTRY e { i = s64[] %s n = s64[] constant(%lld) s = tuple(i, n)\n"
        "  ROOT loop = while(s), condition=go_on, body=body }",
        (long long)step, direction, start, (long long)limit);
}

TEST(trip_count_matches_reference_loop) {
    static const char *const directions[] = {"LT", "LE", "GT", "GE", "NE", "EQ"};
    uint64_t seed = 2;
    for (int trial = 0; trial < 600; trial++) {
        int64_t start = draw_random_integer(&seed, -9, 9), step = draw_random_integer(&seed, -3, 3);
        int64_t limit = draw_random_integer(&seed, -9, 9), trips = 0;
        for (int64_t i = start; trips < 100; trips++, i += step)
            if (!(bool[]){(i < limit), i <= limit, (i > limit), i >= limit, i != limit,
                          i == limit}[trial % 6])
                break;
        const char *first = format_string(ctx, "constant(%lld)", (long long)start);
        const Module *module =
            parse_test_module(ctx, build_counted_loop(ctx, first, step, directions[trial % 6], limit));
        assert_int_equal(module->entry->root->number, trips == 100 ? UNKNOWN_TRIP_COUNT : trips);
    }
}

TEST(large_trip_count_is_computed_in_closed_form) {
    json_t *report =
        run_command_json(ctx, "inspect", build_counted_loop(ctx, "constant(0)", 1, "LT", 1000000000000));
    assert_near(get_number(report, "loops.0.trips"), 1e12, 0);
}

TEST(trip_count_option_sets_unknown_or_named_loops) {
    const char *unknown = build_counted_loop(ctx, "parameter(0)", 1, "LT", 5),
               *known = build_counted_loop(ctx, "constant(0)", 1, "LT", 5);
    json_t *report = run_command_json(ctx, "inspect", unknown);
    assert_near(get_number(report, "program.unknown_trip_loops"), 1, 0);
    assert_contains(get_string(report, "warnings.0"), "--trip-count");
    assert_near(get_number(run_command_json(ctx, "inspect --trip-count 7", unknown), "loops.0.trips"), 7, 0);
    assert_near(get_number(run_command_json(ctx, "inspect --trip-count 7", known), "loops.0.trips"), 5, 0);
    assert_near(get_number(run_command_json(ctx, "inspect --trip-count loop=7", known), "loops.0.trips"), 7,
                0);
    assert_contains(run_command_error(ctx, "inspect --trip-count other=7", known), "no loop called 'other'");
    assert_contains(run_command_error(ctx, "inspect --trip-count many", known), "N or LOOP=N");
}

TEST(totals_include_trips_calls_and_max_flops_branch) {
    json_t *report = run_command_json(ctx, "inspect tests/fuzz/seeds/hlo_text/loop.hlo", nullptr);
    assert_near(get_number(report, "program.matmul_flops"), 5 * 2 * (2 * 8 * 8 * 8), 0);
    assert_near(get_number(report, "program.collectives.all-gather.count"), 5, 0);
    assert_near(get_number(report, "program.collectives.all-gather.bytes"), 5 * 8 * 8 * 4, 0);
    assert_near(get_number(report, "program.gathered_bytes"), 5 * 16 * 8 * 4, 0);
    assert_near(get_number(report, "program.collectives.reduce-scatter.bytes"), 5 * 16 * 8 * 4, 0);
    assert_contains(run_command_output(ctx, "inspect tests/fuzz/seeds/hlo_text/loop.hlo", nullptr, "text"),
                    "layers");
}

TEST(useful_flops_exclude_padding_and_dilation) {
    uint64_t seed = 3;
    for (int trial = 0; trial < 400; trial++) {
        int inputs = draw_random_integer(&seed, 1, 12), size = draw_random_integer(&seed, 1, 7);
        int stride = draw_random_integer(&seed, 1, 6), spacing = draw_random_integer(&seed, 1, 6);
        int dilation = draw_random_integer(&seed, 1, 4);
        int low = draw_random_integer(&seed, -2, 9), high = draw_random_integer(&seed, -2, 9);
        const Instruction *convolution =
            parse_test_module(ctx,
                              format_string(ctx,
                                            "x = f32[2,%d,3] parameter(0) w = f32[%d,3,5] parameter(1) y = "
                                            "convolution(x, w), dim_labels=b0f_0io->b0f, window={size=%d "
                                            "stride=%d pad=%d_%d lhs_dilate=%d rhs_dilate=%d}",
                                            inputs, size, size, stride, low, high, spacing, dilation))
                ->entry->root;
        int last = (inputs - 1) * spacing, tap_count = 0, useful = 0;
        for (int first = -low; first + (size - 1) * dilation <= last + high; first += stride)
            for (int tap = 0, position = first; tap < size; tap++, tap_count++, position += dilation)
                useful += position >= 0 && position <= last && position % spacing == 0;
        assert_near(count_matmul_flops(convolution), 2 * 2 * 3 * 5 * tap_count, 0);
        assert_near(count_useful_matmul_flops(convolution), 2 * 2 * 3 * 5 * useful, 0);
    }
}

TEST(ragged_dot_uses_each_row_once) {
    const Module *module = read_test_module(ctx, "tests/fuzz/seeds/hlo_text/arrays.hlo");
    assert_near(count_matmul_flops(find_named_instruction(module, "ragged")), 2 * 8 * 16 * 4, 0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trip_count_matches_reference_loop),
        cmocka_unit_test(large_trip_count_is_computed_in_closed_form),
        cmocka_unit_test(trip_count_option_sets_unknown_or_named_loops),
        cmocka_unit_test(totals_include_trips_calls_and_max_flops_branch),
        cmocka_unit_test(useful_flops_exclude_padding_and_dilation),
        cmocka_unit_test(ragged_dot_uses_each_row_once),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
