// Trip counts of loops whose conditions depend on data, against the same loops executed in C.
#include "support/testing.h"

#include "hlo/control/trip_count.h"
#include "support/modules.h"

// The state is a counter `i` of `type`, a flag `done`, a bound `n` and a data-dependent pred `data`.
// `condition` defines the root, and `body` defines `next_i` and `next_done`. `batch_size` is "" for scalars.
typedef struct {
    const char *type, *batch_size, *start, *bound, *condition, *body;
} LoopText;

static const Instruction *read_loop(Context *ctx, LoopText loop) {
    const char *type = loop.type ? loop.type : "s32", *batch_size = loop.batch_size ? loop.batch_size : "";
    const char *counter = format_string(ctx, "%s[%s]", type, batch_size);
    const char *state = format_string(
        ctx,
        "s = (%s, pred[%s], %s, pred[%s]) parameter(0) i = get-tuple-element(s), index=0\n"
        "done = get-tuple-element(s), index=1 n = get-tuple-element(s), index=2\n"
        "data = get-tuple-element(s), index=3 no = pred[] constant(false) unit = %s[] constant(1)\n"
        "one = %s broadcast(unit), dimensions={} below = compare(i, n), direction=LT\n",
        counter, batch_size, counter, batch_size, type, counter);
    const char *text = format_string(
        ctx,
        "any { a = pred[] parameter(0) b = pred[] parameter(1) ROOT c = or(a, b) }\n"
        "both { a = pred[] parameter(0) b = pred[] parameter(1) ROOT c = and(a, b) }\n"
        "condition { %s %s }\n"
        "body { %s %s\n flipped = not(data) ROOT t = tuple(next_i, next_done, n, flipped) }\n"
        "ENTRY e { data = pred[%s] parameter(0) i0 = %s[] constant(%s) n0 = %s[] constant(%s)\n"
        "no = pred[] constant(false) done = pred[%s] broadcast(no), dimensions={}\n"
        "i = %s broadcast(i0), dimensions={} n = %s broadcast(n0), dimensions={} s = tuple(i, "
        "done, n, data)\n"
        "ROOT loop = while(s), condition=condition, body=body }",
        state, loop.condition, state, loop.body, batch_size, type, loop.start ? loop.start : "0", type,
        loop.bound ? loop.bound : "37", batch_size, counter, counter);
    return parse_test_module(ctx, text)->entry->root;
}

#define assert_trip_range(min, max, ...)                                                                     \
    do {                                                                                                     \
        const Instruction *loop = read_loop(ctx, (LoopText){__VA_ARGS__});                                   \
        assert_int_equal(loop->number, max);                                                                 \
        assert_int_equal(get_min_trips(loop), min);                                                          \
    } while (0)

#define INCREMENT "next_i = add(i, one) next_done = or(done, data)"
#define BELOW_AND_NOT_DONE "running = not(done) ROOT p = and(below, running)"

TEST(equivalent_conditions_have_the_same_bound) {
    static const char *const conditions[] = {
        BELOW_AND_NOT_DONE,
        "past = compare(i, n), direction=GE stop = or(done, past) ROOT p = not(stop)",
        "ROOT p = select(done, no, below)",
        "running = compare(done, no), direction=EQ ROOT p = select(below, running, no)",
        "differs = compare(n, i), direction=NE running = not(done) ROOT p = and(running, differs)",
        "j = add(i, one) fits = compare(j, n), direction=LE running = not(done) ROOT p = and(running, fits)",
        "running = not(done) ROOT p = pred[] fusion(below, running), kind=kLoop, calls=both",
    };
    for (int k = 0; k < COUNT_OF(conditions); k++) {
        assert_trip_range(1, 37, .condition = conditions[k], .body = INCREMENT);
        assert_trip_range(1, 1000000000, .bound = "1000000000", .condition = conditions[k],
                          .body = INCREMENT);
    }
}

TEST(the_body_may_compute_the_exit) {
    assert_trip_range(
        1, 500000, .bound = "500000", .condition = "ROOT p = not(done)",
        .body = "next_i = add(i, one) last = compare(next_i, n), direction=GE next_done = or(last, data)");
    assert_trip_range(1, 37, .condition = "ROOT p = copy(below)",
                      .body = "j = add(i, one) next_i = select(data, n, j) next_done = copy(done)");
}

TEST(a_batched_loop_runs_to_the_bound_of_its_elements) {
    assert_trip_range(
        0, 37, .batch_size = "4",
        .condition =
            "active = and(below, data) ROOT p = pred[] reduce(active, no), dimensions={0}, to_apply=any",
        .body =
            "active = and(below, data) j = add(i, one) next_i = select(active, j, i) next_done = copy(done)");
}

TEST(minimum_with_data_gives_upper_bound) {
    assert_trip_range(0, 37,
                      .condition = "x = s32[] rng(one, n), distribution=rng_uniform m = minimum(x, n)\n"
                                   "ROOT p = compare(i, m), direction=LT",
                      .body = INCREMENT);
}

TEST(data_dependent_counter_gives_no_bound) {
    assert_trip_range(
        1, UNKNOWN_TRIP_COUNT, .condition = "ROOT p = copy(below)",
        .body =
            "j = add(i, one) zero = s32[] constant(0) next_i = select(data, zero, j) next_done = copy(done)");
    assert_int_equal(
        read_loop(ctx,
                  (LoopText){.condition = "ROOT p = copy(below)",
                             .body = "j = add(i, one) next_i = select(data, j, i) next_done = copy(done)"})
            ->number,
        UNKNOWN_TRIP_COUNT);
    assert_trip_range(37, UNKNOWN_TRIP_COUNT, .condition = "ROOT p = or(below, data)", .body = INCREMENT);
    assert_trip_range(1, UNKNOWN_TRIP_COUNT, .bound = "2147483647", .condition = BELOW_AND_NOT_DONE,
                      .body = INCREMENT);
}

TEST(counters_multiply_shift_and_round_as_in_c) {
    uint64_t seed = 21;
    for (int trial = 0; trial < 60; trial++) {
        int start = (int)draw_random_integer(&seed, 1, 9), bound = (int)draw_random_integer(&seed, 10, 300),
            expected = 0;
        static const char *const updates[] = {
            "k = s32[] constant(3) next_i = multiply(i, k)", "next_i = shift-left(i, one)",
            "k = f32[] constant(0.75) next_i = divide(i, k)", "k = f32[] constant(0.1) next_i = add(i, k)"};
        int form = trial % COUNT_OF(updates);
        for (float i = (float)start; i < (float)bound; expected++)
            i = (float[]){i * 3, i * 2, i / 0.75F, i + 0.1F}[form];
        LoopText text = {form < 2 ? "s32" : "f32",
                         "",
                         format_string(ctx, "%d", start),
                         format_string(ctx, "%d", bound),
                         BELOW_AND_NOT_DONE,
                         format_string(ctx, "%s next_done = copy(data)", updates[form])};
        assert_int_equal(read_loop(ctx, text)->number, expected);
        assert_true(has_early_exit(read_loop(ctx, text)));
        text.condition = "ROOT p = copy(below)";
        assert_int_equal(read_loop(ctx, text)->number, expected);
        assert_false(has_early_exit(read_loop(ctx, text)));
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equivalent_conditions_have_the_same_bound),
        cmocka_unit_test(the_body_may_compute_the_exit),
        cmocka_unit_test(a_batched_loop_runs_to_the_bound_of_its_elements),
        cmocka_unit_test(minimum_with_data_gives_upper_bound),
        cmocka_unit_test(data_dependent_counter_gives_no_bound),
        cmocka_unit_test(counters_multiply_shift_and_round_as_in_c),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
