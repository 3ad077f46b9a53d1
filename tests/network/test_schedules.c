// Lowers each algorithm to a step graph, and verifies that on values.
#include "support/testing.h"

#include "network/step_graph/steps.h"
#include "support/networks.h"

static const StepGraph *lower_first_group(Context *ctx, const NetworkCase *test, CollectiveKind kind) {
    return lower_schedule(ctx, test->fabric, find_case_routes(ctx, test)->groups, kind, nullptr);
}

// The verifier fails the test if a result is wrong in either of two opposite orders of the steps.
TEST(every_lowered_schedule_computes_its_collective) {
    static const CollectiveKind reductions[] = {COLLECTIVE_ALL_REDUCE, COLLECTIVE_ALL_GATHER,
                                                COLLECTIVE_REDUCE_SCATTER};
    for (uint64_t seed = 0; seed < 300; seed++) {
        NetworkCase test = create_random_network_case(ctx, seed);
        CollectiveKind kind = test.collective.kind;
        if (kind != COLLECTIVE_PERMUTE)
            verify_step_graph(
                ctx, lower_first_group(ctx, &test, is_reduction_like(kind) ? reductions[seed % 3] : kind));
    }
    NetworkCase twisted = create_network_case(ctx, "on=v4:4x8x8:twisted", COLLECTIVE_ALL_REDUCE, 0);
    verify_step_graph(ctx, lower_first_group(ctx, &twisted, COLLECTIVE_ALL_REDUCE));
}

static void verify_graph(Context *ctx, void *graph) {
    verify_step_graph(ctx, graph);
}

TEST(verifier_rejects_a_lowered_graph_with_one_reduction_removed) {
    NetworkCase test = create_network_case(ctx, "on=v5p:2x2x4", COLLECTIVE_ALL_REDUCE, 0);
    for (uint64_t seed = 0; seed < 20; seed++) {
        StepGraph graph = *lower_first_group(ctx, &test, COLLECTIVE_ALL_REDUCE);
        uint64_t state = seed;
        GraphStep *step;
        do
            step = &graph.steps.items[draw_random_integer(&state, 0, graph.steps.count - 1)];
        while (step->flags != (STEP_RECV | STEP_READ_SOURCE | STEP_WRITE));
        step->flags = STEP_RECV | STEP_WRITE;
        assert_contains(expect_failure(ctx, verify_graph, &graph), "computes a wrong all-reduce");
    }
}

// Each member of a reduce-scatter sends all but its own shard, under any algorithm.
TEST(reduce_scatter_members_send_all_but_one_shard) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        NetworkCase test = create_random_network_case(ctx, seed);
        if (!is_reduction_like(test.collective.kind))
            continue;
        const StepGraph *graph = lower_first_group(ctx, &test, COLLECTIVE_REDUCE_SCATTER);
        double *sent = NEW_ARRAY(ctx, double, graph->rank_count);
        for (int i = 0; i < graph->steps.count; i++)
            if (graph->steps.items[i].flags & STEP_SEND)
                sent[graph->steps.items[i].rank] += get_step_fraction(graph, i);
        for (int rank = 0; rank < graph->rank_count; rank++)
            assert_near(1 - sent[rank], 1.0 / graph->rank_count, 1e-9);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_lowered_schedule_computes_its_collective),
        cmocka_unit_test(verifier_rejects_a_lowered_graph_with_one_reduction_removed),
        cmocka_unit_test(reduce_scatter_members_send_all_but_one_shard),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
