// Control-flow traces, compared with the same arithmetic in C.
#include "support/testing.h"

#include <string.h>

#include "hlo/control/control_flow_trace.h"
#include "support/modules.h"

// `count` runs a loop whose trip count is its argument, which is passed in a nested tuple.
#define COUNTING                                                                                             \
    "below { s = (s32[], (s32[], f32[8])) parameter(0) i = get-tuple-element(s), index=0\n"                  \
    "  rest = get-tuple-element(s), index=1 n = get-tuple-element(rest), index=0\n"                          \
    "  ROOT p = compare(i, n), direction=LT }\n"                                                             \
    "lap { s = (s32[], (s32[], f32[8])) parameter(0) i = get-tuple-element(s), index=0\n"                    \
    "  rest = get-tuple-element(s), index=1 one = s32[] constant(1) j = add(i, one)\n"                       \
    "  ROOT t = tuple(j, rest) }\n"                                                                          \
    "count { n = s32[] parameter(0) x = f32[8] iota(), iota_dimension=0 zero = s32[] constant(0)\n"          \
    "  rest = tuple(n, x) s = tuple(zero, rest) inner = while(s), condition=below, body=lap\n"               \
    "  ROOT last = get-tuple-element(inner), index=0 }\n"

#define BRANCHES                                                                                             \
    "first { ROOT a = s32[] parameter(0) }\nsecond { ROOT a = s32[] parameter(0) }\n"                        \
    "third { ROOT a = s32[] parameter(0) }\n"

// Counts the executions in `trace` of `branch` of the conditional `name`, or the iterations of the loop
// `name` for branch 0.
static int64_t count_executions(const ControlFlowTrace *trace, const char *name, int branch) {
    int64_t execution_count = 0;
    for (int i = 0; trace && i < trace->count; i++) {
        const ControlDecision *decision = trace->decisions[i];
        assert_int_equal(decision->status, DECISION_KNOWN);
        for (const IterationRange *range = decision->ranges; range < decision->ranges + decision->count;
             range++) {
            bool is_match = !strcmp(decision->op->name, name) && range->branch == branch;
            execution_count +=
                range->repeat_count * (is_match + count_executions(range->trace, name, branch));
        }
    }
    return execution_count;
}

TEST(trip_count_propagates_through_calls_and_nested_tuples) {
    const Module *module = parse_test_module(
        ctx, COUNTING "ENTRY e { n = s32[] constant(17) ROOT r = s32[] call(n), to_apply=count }");
    assert_int_equal(find_named_instruction(module, "inner")->number, 17);
}

TEST(trip_count_is_evaluated_per_call_site) {
    const Module *module =
        parse_test_module(ctx, COUNTING "ENTRY e { n = s32[] constant(5) a = s32[] call(n), to_apply=count\n"
                                        "  m = multiply(a, n) ROOT b = s32[] call(m), to_apply=count }");
    assert_int_equal(find_named_instruction(module, "inner")->number, VARYING_TRIP_COUNT);
    assert_int_equal(count_executions(trace_control_flow(ctx, module)[0], "inner", 0), 5 + 25);
}

TEST(trip_count_is_looked_up_by_device_id) {
    static const int trips[] = {3, 0, 1000000, 3};
    const Module *module = parse_test_module(
        ctx, "HloModule m, num_partitions=4\n" COUNTING
             "ENTRY e { id = u32[] partition-id() table = s32[4] constant({3, 0, 1000000, 3})\n"
             "  one = s32[1] dynamic-slice(table, id), dynamic_slice_sizes={1} n = s32[] reshape(one)\n"
             "  ROOT r = s32[] call(n), to_apply=count }");
    const ControlFlowTrace *const *traces = trace_control_flow(ctx, module);
    for (int device = 0; device < 4; device++)
        assert_int_equal(count_executions(traces[device], "inner", 0), trips[device]);
    assert_ptr_equal(traces[0], traces[3]);
}

// Returns a loop whose body has the induction variable `i`, the device's `id`, and `lines`, which define
// `kept`.
static const char *build_outer_loop(Context *ctx, int replicas, int partitions, int64_t iteration_count,
                                    const char *lines) {
    return format_string(
        ctx,
        "HloModule m, replica_count=%d, num_partitions=%d\n" COUNTING BRANCHES
        "more { s = (s32[], s32[]) parameter(0) i = get-tuple-element(s), index=0 n = s32[] constant(%lld)\n"
        "  ROOT p = compare(i, n), direction=LT }\n"
        "body { s = (s32[], s32[]) parameter(0) i = get-tuple-element(s), index=0\n"
        "  p = u32[] partition-id() r = u32[] replica-id() size = u32[] constant(%d) o = multiply(r, size)\n"
        "  sum = add(o, p) id = s32[] convert(sum)\n%s\n"
        "  one = s32[] constant(1) j = add(i, one) ROOT t = tuple(j, kept) }\n"
        "ENTRY e { zero = s32[] constant(0) s = tuple(zero, zero)\n"
        "  ROOT outer = while(s), condition=more, body=body }",
        replicas, partitions, (long long)iteration_count, partitions, lines);
}

TEST(inner_bound_can_depend_on_outer_induction_variable) {
    const char *text = build_outer_loop(ctx, 1, 1, 40, "kept = s32[] call(i), to_apply=count");
    assert_int_equal(count_executions(trace_control_flow(ctx, parse_test_module(ctx, text))[0], "inner", 0),
                     40 * 39 / 2);
}

TEST(branches_depend_on_device_id_and_iteration) {
    for (uint64_t seed = 0; seed < 30; seed++) {
        uint64_t state = seed;
        int replicas = (int)draw_random_integer(&state, 1, 3),
            partitions = (int)draw_random_integer(&state, 1, 4);
        int iteration_count = (int)draw_random_integer(&state, 0, 20),
            factor = (int)draw_random_integer(&state, -2, 2);
        int modulus = (int)draw_random_integer(&state, 1, 5);
        const char *lines = format_string(
            ctx,
            "f = s32[] constant(%d) m = s32[] constant(%d) fi = multiply(f, i) a = add(fi, id)\n"
            "k = remainder(a, m) kept = conditional(k, i, i, i), branch_computations={first, second, third}",
            factor, modulus);
        const Module *module =
            parse_test_module(ctx, build_outer_loop(ctx, replicas, partitions, iteration_count, lines));
        const ControlFlowTrace *const *traces = trace_control_flow(ctx, module);
        for (int device = 0; device < replicas * partitions; device++) {
            int expected[3] = {0};
            for (int iteration = 0; iteration < iteration_count; iteration++) {
                int index = (factor * iteration + device) % modulus;
                expected[index < 0 || index > 2 ? 2 : index]++;
            }
            for (int branch = 0; branch < 3 && iteration_count; branch++)
                assert_int_equal(count_executions(traces[device], "kept", branch), expected[branch]);
        }
    }
}

TEST(identical_iterations_are_evaluated_symbolically) {
    const char *text = build_outer_loop(
        ctx, 1, 2, 1000000000, "kept = conditional(id, i, i, i), branch_computations={first, second, third}");
    assert_int_equal(count_executions(trace_control_flow(ctx, parse_test_module(ctx, text))[1], "kept", 1),
                     1000000000);
}

TEST(data_dependent_branch_is_undecided) {
    const Module *module =
        parse_test_module(ctx, BRANCHES "ENTRY e { k = s32[] parameter(0) ROOT c = conditional(k, k, k, k), "
                                        "branch_computations={first, second, third} }");
    const ControlDecision *decision = trace_control_flow(ctx, module)[0]->decisions[0];
    assert_int_equal(decision->status, DECISION_DATA_DEPENDENT);
    assert_int_equal(decision->count, 3);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trip_count_propagates_through_calls_and_nested_tuples),
        cmocka_unit_test(trip_count_is_evaluated_per_call_site),
        cmocka_unit_test(trip_count_is_looked_up_by_device_id),
        cmocka_unit_test(inner_bound_can_depend_on_outer_induction_variable),
        cmocka_unit_test(branches_depend_on_device_id_and_iteration),
        cmocka_unit_test(identical_iterations_are_evaluated_symbolically),
        cmocka_unit_test(data_dependent_branch_is_undecided),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
