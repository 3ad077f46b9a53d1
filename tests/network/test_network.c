// Collective times, compared with their closed forms.
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>

#include "network/phases.h"
#include "network/routes.h"
#include "report/json/writers.h"
#include "support/networks.h"

// Links of 100 GB/s, and no endpoint cost.
#define IDEAL                                                                                                \
    " set=ici.link_bandwidth=100GB/s set=ici.efficiency=1 set=collective.mesh_efficiency=1 "                 \
    "set=hbm.bandwidth=1e18 "                                                                                \
    "set=collective.staging_bandwidth=1e18 set=collective.shuffle_bandwidth=1e18 "                           \
    "set=collective.core_bandwidth=1e18"

// Returns the collective's time divided by the time to send the buffer over one link.
static double compute_normalized_time(Context *ctx, const char *options, CollectiveKind kind) {
    NetworkCase test = create_network_case(ctx, options, kind, 1e13);
    return estimate_case_cost(ctx, &test)->time_s / (get_buffer_bytes(&test.collective) / 100e9);
}

TEST(rings_take_their_textbook_times) {
    assert_near(compute_normalized_time(ctx, "on=v5e:1x16" IDEAL, COLLECTIVE_ALL_GATHER), 15.0 / 16 / 2,
                1e-4);
    assert_near(compute_normalized_time(ctx, "on=v5e:1x8" IDEAL, COLLECTIVE_ALL_GATHER), 7.0 / 8, 1e-4);
    assert_near(compute_normalized_time(ctx, "on=v5p:4x4x4" IDEAL, COLLECTIVE_REDUCE_SCATTER), 63.0 / 64 / 6,
                1e-4);
    assert_near(compute_normalized_time(ctx, "on=v6e:16x16" IDEAL, COLLECTIVE_ALL_REDUCE),
                2 * 255.0 / 256 / 4, 1e-4);
    assert_near(compute_normalized_time(ctx, "on=v6e:4x8 algorithm=ring" IDEAL, COLLECTIVE_ALL_REDUCE),
                2 * 31.0 / 32, 1e-4);
    assert_near(
        compute_normalized_time(ctx, "on=v4:2x4x4 algorithm=two-way-ring" IDEAL, COLLECTIVE_ALL_REDUCE),
        31.0 / 32, 1e-4);
}

TEST(all_to_all_is_bisection_bound) {
    assert_near(compute_normalized_time(ctx, "on=v6e:4x8" IDEAL, COLLECTIVE_ALL_TO_ALL), 8.0 / 4, 1e-4);
    assert_near(compute_normalized_time(ctx, "on=v4:4x4x16" IDEAL, COLLECTIVE_ALL_TO_ALL), 16.0 / 8, 1e-4);
}

static double compute_twist_speedup(Context *ctx, const char *shape, CollectiveKind kind) {
    NetworkCase untwisted = create_network_case(ctx, format_string(ctx, "on=v4:%s", shape), kind, 0x1p30);
    NetworkCase twisted =
        create_network_case(ctx, format_string(ctx, "on=v4:%s:twisted", shape), kind, 0x1p30);
    return estimate_case_cost(ctx, &untwisted)->time_s / estimate_case_cost(ctx, &twisted)->time_s;
}

// Jouppi et al., ISCA 2023, measured these on v4.
TEST(twisting_speeds_an_all_to_all_as_measured) {
    assert_near(compute_twist_speedup(ctx, "4x4x8", COLLECTIVE_ALL_TO_ALL), 1.63, 0.1);
    assert_near(compute_twist_speedup(ctx, "4x8x8", COLLECTIVE_ALL_TO_ALL), 1.31, 0.1);
    assert_near(compute_twist_speedup(ctx, "8x8x16", COLLECTIVE_ALL_REDUCE), 1, 0.1);
}

TEST(a_program_on_part_of_its_slice_gets_one_ring) {
    NetworkCase test = create_network_case(ctx, "on=v6e:16x16", COLLECTIVE_ALL_REDUCE, 0x1p18);
    const GroupCost *full = estimate_case_cost(ctx, &test);
    test.collective.groups = create_uniform_groups(ctx, test.collective.groups->ids, 1, 64);
    const GroupCost *quarter = estimate_case_cost(ctx, &test);
    assert_string_equal(full->algorithm, "multi-color");
    assert_string_equal(quarter->algorithm, "two-way-ring");
    assert_near(full->time_s, 38e-6, 0.2); // as measured
    assert_near(quarter->time_s, 96e-6, 0.2);
}

TEST(overlapping_routes_contend_for_links) {
    NetworkCase test = create_network_case(ctx, "on=v5e:1x4" IDEAL, COLLECTIVE_ALL_REDUCE, 100e9);
    test.collective.groups = create_uniform_groups(ctx, (const int32_t[]){0, 1, 2, 3}, 2, 2);
    assert_near(estimate_case_cost(ctx, &test)->time_s, 1, 1e-4);
    test.collective.groups = create_uniform_groups(ctx, (const int32_t[]){0, 2, 1, 3}, 2, 2);
    assert_near(estimate_case_cost(ctx, &test)->time_s, 2, 1e-4);
}

TEST(only_a_shard_crosses_between_slices) {
    NetworkCase test =
        create_network_case(ctx, "on=v5p:4x4x4 slices=2 set=dcn.efficiency=1", COLLECTIVE_ALL_REDUCE, 64e9);
    const GroupCost *cost = estimate_case_cost(ctx, &test);
    assert_int_equal(cost->phases.count, 8);
    assert_string_equal(cost->phases.items[3].label, "reduce-scatter on DCN");
    assert_near(cost->phases.items[3].port_busy_s[PORT_DCN], 0.5e9 / 6.25e9, 1e-6);
    assert_near(cost->phases.items[3].pcie_busy_s, 0.5e9 / test.machine->chip.pcie_bandwidth, 1e-6);
    assert_contains(get_warning(ctx, 0), "unvalidated");
}

TEST(only_offloaded_collectives_use_no_tensorcore_time) {
    NetworkCase ironwood = create_network_case(ctx, "on=tpu7x:4x4x4", COLLECTIVE_REDUCE_SCATTER, 1e8);
    NetworkCase v5p = create_network_case(ctx, "on=v5p:4x4x4", COLLECTIVE_REDUCE_SCATTER, 1e8);
    ironwood.collective.overlapped = v5p.collective.overlapped = true;
    ironwood.collective.on_sparsecore = true;
    assert_true(estimate_case_cost(ctx, &ironwood)->core_s == 0);
    assert_string_equal(estimate_case_cost(ctx, &ironwood)->phases.items[0].label,
                        "reduce-scatter on the chip");
    assert_true(estimate_case_cost(ctx, &v5p)->core_s > 0 &&
                estimate_case_cost(ctx, &v5p)->core_s < estimate_case_cost(ctx, &v5p)->time_s);
}

// Of an all-gather's 15 steps round a ring of 16, the core waits for the first.
TEST(a_tensorcore_blocks_for_the_first_step) {
    NetworkCase test = create_network_case(ctx, "on=v6e:1x16", COLLECTIVE_ALL_GATHER, 1e9);
    test.collective.overlapped = true;
    assert_near(estimate_case_cost(ctx, &test)->core_s / estimate_case_cost(ctx, &test)->time_s, 1.0 / 15,
                0.01);
    test.collective.on_sparsecore = true;
    assert_true(estimate_case_cost(ctx, &test)->core_s == 0);
}

TEST(time_is_at_least_the_injection_and_bisection_bounds) {
    int tight_count = 0;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        NetworkCase test = create_random_network_case(ctx, seed);
        Network *network = create_case_network(ctx, &test);
        const GroupCost *cost = estimate_collective_cost(network, &test.collective)->variants;
        CollectiveLimits limits = compute_collective_limits(ctx, network, &test.collective);
        double bound_s = limits.lower_bound_s, links_s = 0, max_link_busy_s = 0;
        for (int link = 0; link < count_links(get_network_fabric(network)); link++)
            max_link_busy_s = fmax(max_link_busy_s,
                                   compute_busy_time(get_network_fabric(network), limits.link_bytes, link));
        for (const Phase *phase = cost->phases.items; phase < cost->phases.items + cost->phases.count;
             phase++) {
            double bottleneck_s = 0;
            for (int port = 0; port < PORT_COUNT; port++)
                bottleneck_s = fmax(bottleneck_s, phase->port_busy_s[port]);
            assert_true(fmax(bottleneck_s, fmax(phase->hbm_busy_s, phase->pcie_busy_s)) <=
                        phase->transfer_s * (1 + 1e-9));
            links_s += bottleneck_s;
        }
        // Groups of different variants are not in lockstep, which only the engine models.
        bool is_lockstep = estimate_collective_cost(network, &test.collective)->variant_count == 1;
        if (cost->time_s < bound_s || (is_lockstep && cost->time_s < 0.99999 * max_link_busy_s))
            fail_test("%s: %g s beats the bound of %g s", test.description, cost->time_s, bound_s);
        tight_count += bound_s > 0.99 * links_s;
    }
    assert_true(tight_count > 100); // the bound must often be tight
}

TEST(more_bandwidth_is_never_slower) {
    static const char *const rates[] = {"ici.link_bandwidth", "hbm.bandwidth", "dcn.bandwidth",
                                        "pcie.bandwidth", "ici.on_chip_bandwidth"};
    for (uint64_t seed = 0; seed < 400; seed++) {
        NetworkCase test = create_random_network_case(ctx, seed);
        test.collective.bytes = ldexp(1, (int)(10 + seed % 21));
        double before_s = estimate_case_cost(ctx, &test)->time_s;
        Machine faster = *test.machine;
        set_chip_key(ctx, &faster.chip, rates[seed % COUNT_OF(rates)], "1.5x");
        test.machine = &faster;
        if (estimate_case_cost(ctx, &test)->time_s > before_s * (1 + 1e-6))
            fail_test("%s: more %s is slower", test.description, rates[seed % COUNT_OF(rates)]);
    }
}

// The total link load is the sum over pairs of bytes times hop distance.
TEST(the_links_of_an_all_to_all_carry_its_bytes_times_their_distance) {
    NetworkCase test = create_network_case(ctx, "on=v5e:4x16", COLLECTIVE_ALL_TO_ALL, 64e6);
    double *bytes = NEW_ARRAY(ctx, double, count_links(test.fabric));
    add_link_bytes(test.fabric, find_case_routes(ctx, &test), 3 * 64e6, bytes);
    json_t *report = create_json_document(ctx), *link;
    put_links(ctx, report, test.fabric, bytes);
    double carried = 0, expected = 0;
    size_t index;
    json_array_foreach(get_json(report, "links"), index, link) carried += get_number(link, "bytes");
    for (int pair = 0; pair < 64 * 64; pair++) {
        int a = pair / 64, b = pair % 64, along_y = abs(a / 4 - b / 4);
        expected += 3e6 * (double)(abs(a % 4 - b % 4) + min_int(along_y, 16 - along_y));
    }
    assert_int_equal(index, 2 * (3 * 16 + 4 * 16));
    assert_near(carried, expected, 1e-6);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rings_take_their_textbook_times),
        cmocka_unit_test(all_to_all_is_bisection_bound),
        cmocka_unit_test(twisting_speeds_an_all_to_all_as_measured),
        cmocka_unit_test(a_program_on_part_of_its_slice_gets_one_ring),
        cmocka_unit_test(overlapping_routes_contend_for_links),
        cmocka_unit_test(only_a_shard_crosses_between_slices),
        cmocka_unit_test(only_offloaded_collectives_use_no_tensorcore_time),
        cmocka_unit_test(a_tensorcore_blocks_for_the_first_step),
        cmocka_unit_test(time_is_at_least_the_injection_and_bisection_bounds),
        cmocka_unit_test(more_bandwidth_is_never_slower),
        cmocka_unit_test(the_links_of_an_all_to_all_carry_its_bytes_times_their_distance),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
