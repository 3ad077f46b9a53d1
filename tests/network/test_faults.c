// Dead and slow links and chips.
#include "support/testing.h"

#include "support/networks.h"

static double get_port_busy_time(const GroupCost *cost, Port port) {
    return cost->phases.items[0].port_busy_s[port];
}

static const CollectiveCost *gather_along_x(Context *ctx, const char *options) {
    NetworkCase test = create_network_case(ctx, options, COLLECTIVE_ALL_GATHER, 1e9);
    test.collective.groups = create_uniform_groups(ctx, test.collective.groups->ids, 16, 4);
    return estimate_collective_cost(create_case_network(ctx, &test), &test.collective);
}

TEST(dead_link_spreads_its_load_over_four_adjacent_rings) {
    const CollectiveCost *healthy = gather_along_x(ctx, "on=v5p:4x4x4");
    NetworkCase test = create_network_case(ctx, "on=v5p:8x8x8 dead-link=0,1,1:x", COLLECTIVE_ALL_GATHER, 1e9);
    test.collective.groups = create_uniform_groups(ctx, test.collective.groups->ids, 64, 8);
    const CollectiveCost *cost = estimate_collective_cost(create_case_network(ctx, &test), &test.collective);
    assert_int_equal(healthy->variant_count, 1);
    assert_int_equal(cost->variant_count, 3); // the ring itself, its neighbors, and the rest
    assert_near(get_port_busy_time(&cost->variants[0], PORT_X_UP),
                1.25 * get_port_busy_time(&cost->variants[2], PORT_X_UP), 1e-6);
    assert_int_equal(cost->variant_of_group[1 + 8], 0);
    assert_int_equal(cost->variant_of_group[2 + 8], 1);
    assert_int_equal(cost->variant_of_group[3 + 8], 2);
}

TEST(a_slow_link_slows_only_its_own_ring) {
    const CollectiveCost *cost = gather_along_x(ctx, "on=v5p:4x4x4 slow-link=(3,1,0):X=4");
    assert_int_equal(cost->variant_count, 2);
    assert_near(get_port_busy_time(&cost->variants[0], PORT_X_DOWN),
                4 * get_port_busy_time(&cost->variants[1], PORT_X_DOWN), 1e-6);
    for (int group = 0; group < 16; group++)
        assert_int_equal(cost->variant_of_group[group], group != 1);
}

static double compute_slowdown(Context *ctx, const char *options, int device) {
    NetworkCase test = create_network_case(ctx, options, COLLECTIVE_ALL_REDUCE, 0);
    return get_device_slowdown(create_case_network(ctx, &test), device);
}

TEST(a_slow_chip_slows_both_its_devices) {
    for (int device = 0; device < 16; device++)
        assert_near(compute_slowdown(ctx, "on=tpu7x:2x2x1 slices=2 slow-chip=1/0,1=1.5", device),
                    device / 2 == 6 ? 1.5 : 1, 0);
}

TEST(jitter_is_determined_by_seed) {
    double first = compute_slowdown(ctx, "on=v5e-16 jitter=5% seed=1", 3);
    assert_true(first > 1 && first < 1.05);
    assert_near(compute_slowdown(ctx, "on=v5e-16 jitter=0.05 seed=1", 3), first, 0);
    assert_true(compute_slowdown(ctx, "on=v5e-16 jitter=5% seed=2", 3) != first);
}

static void build_and_estimate(Context *ctx, void *options) {
    NetworkCase test = create_network_case(ctx, options, COLLECTIVE_ALL_REDUCE, 1e6);
    estimate_case_cost(ctx, &test);
}

TEST(invalid_faults_are_rejected_with_their_cause) {
    assert_contains(expect_failure(ctx, build_and_estimate, "on=v5e-16 dead-link=0,0:x dead-link=0,0:y"),
                    "cut the network");
    assert_contains(expect_failure(ctx, build_and_estimate, "on=v5e-16 dead-link=3,0:x"), "no wraparound");
    assert_contains(expect_failure(ctx, build_and_estimate, "on=v5e-16 dead-link=0,4:x"),
                    "y must be from 0 to 3");
    assert_contains(expect_failure(ctx, build_and_estimate, "on=v5e-16 dead-link=0,0"), "axis");
    assert_contains(expect_failure(ctx, build_and_estimate, "on=v5p-128 slow-chip=0,0=2"), "3 coordinates");
    assert_contains(expect_failure(ctx, build_and_estimate, "on=v5e-16 slow-link=0,0:x=0.5"),
                    "how many times slower");
    assert_contains(expect_failure(ctx, build_and_estimate, "on=v5e-16 jitter=5"), "from 0 to 1");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dead_link_spreads_its_load_over_four_adjacent_rings),
        cmocka_unit_test(a_slow_link_slows_only_its_own_ring),
        cmocka_unit_test(a_slow_chip_slows_both_its_devices),
        cmocka_unit_test(jitter_is_determined_by_seed),
        cmocka_unit_test(invalid_faults_are_rejected_with_their_cause),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
