// Devices with different control flow, and transfers that contend for links.
#include "support/testing.h"

#include <string.h>

#include "support/programs.h"

#define ARRAY "f32[4096,4096]"
constexpr double BYTES = 4096.0 * 4096 * 4;
// Links with a known bandwidth and no endpoint overhead.
#define IDEAL_LINKS                                                                                          \
    "--on v5e-16 --devices 0-15 --set ici.link_bandwidth=1GB/s --set ici.efficiency=1 "                      \
    "--set collective.staging_bandwidth=1000TB/s"

static const char *make_module(Context *ctx, const char *callees, const char *entry) {
    return format_string(ctx,
                         "HloModule m, num_partitions=16\n%sENTRY e {\n x = " ARRAY
                         " parameter(0)\n t = token[] after-all()\n id = u32[] partition-id()\n%s}",
                         callees, entry);
}

static const char *make_two_permutes(Context *ctx, const char *first, const char *second) {
    return make_module(
        ctx, "",
        format_string(ctx,
                      " a = collective-permute-start(x), channel_id=1, source_target_pairs={%s}\n b = "
                      "collective-permute-start(x), channel_id=2, source_target_pairs={%s}\n c = "
                      "collective-permute-done(a)\n d = collective-permute-done(b)\n ROOT r = tuple(c, d)\n",
                      first, second));
}

static const char *format_send(Context *ctx, const char *name, const char *pairs) {
    return format_string(ctx,
                         " %s = (" ARRAY ", u32[], token[]) send(x, t), channel_id=1, "
                         "frontend_attributes={_xla_send_recv_source_target_pairs={%s}}\n",
                         name, pairs);
}

static const char *format_recv(Context *ctx, const char *name, const char *pairs) {
    return format_string(ctx,
                         " %s = (" ARRAY ", u32[], token[]) recv(t), channel_id=1, "
                         "frontend_attributes={_xla_send_recv_source_target_pairs={%s}}\n",
                         name, pairs);
}

#define SENT " sent = token[] send-done(s), channel_id=1\n"
#define RECEIVED " received = (" ARRAY ", token[]) recv-done(r), channel_id=1\n"
#define RESULT " ROOT y = " ARRAY " get-tuple-element(received), index=0\n"

// Chips 0 to 3 are a line, so 0 to 3 and 1 to 2 have only their middle link in common.
TEST(transfers_from_different_devices_contend_for_link) {
    assert_near(simulate_step_time(ctx, make_two_permutes(ctx, "{0,3}", "{1,2}"), IDEAL_LINKS),
                2 * BYTES / 1e9, 0.01);
    assert_near(simulate_step_time(ctx, make_two_permutes(ctx, "{0,3}", "{2,1}"), IDEAL_LINKS), BYTES / 1e9,
                0.01);
    assert_near(simulate_step_time(ctx, make_two_permutes(ctx, "{0,3}", "{5,6}"), IDEAL_LINKS), BYTES / 1e9,
                0.01);
    assert_near(
        simulate_step_time(ctx, make_two_permutes(ctx, "{0,3}", "{1,2}"), IDEAL_LINKS " --network packet"),
        2 * BYTES / 1e9, 0.01);
    assert_near(get_number(run_program(ctx, make_two_permutes(ctx, "{0,3}", "{1,2}"), IDEAL_LINKS),
                           "utilization.ici"),
                1, 0.01);
}

TEST(send_matches_recv) {
    const char *ring = "{0,1},{1,0}";
    const char *text = make_module(ctx, "",
                                   format_string(ctx, "%s%s" RECEIVED SENT RESULT,
                                                 format_recv(ctx, "r", ring), format_send(ctx, "s", ring)));
    assert_near(simulate_step_time(ctx, text, IDEAL_LINKS), BYTES / 1e9, 0.01);
}

// Each device forwards what it received, so the hops are serialized.
TEST(send_chain_time_is_proportional_to_hop_count) {
    const char *chain = "{0,1},{1,2},{2,3}";
    const char *text = make_module(ctx, "",
                                   format_string(ctx, "%s" RECEIVED "%s" SENT RESULT,
                                                 format_recv(ctx, "r", chain), format_send(ctx, "s", chain)));
    assert_near(simulate_step_time(ctx, text, IDEAL_LINKS), 3 * BYTES / 1e9, 0.01);
}

TEST(deadlock_error_reports_wait_chain) {
    const char *ring = "{4,5},{5,6},{6,4}";
    const char *text = make_module(ctx, "",
                                   format_string(ctx, "%s" RECEIVED "%s" SENT RESULT,
                                                 format_recv(ctx, "r", ring), format_send(ctx, "s", ring)));
    assert_contains(run_command_error(ctx, "run --on v5e-16", text),
                    "test.hlo:7:2: the program cannot finish: device 4 waits in received for device 6, which "
                    "waits in received for device 5, which waits in received for device 4");
}

TEST(a_collective_that_one_member_skips_is_a_deadlock) {
    const char *text = make_module(
        ctx,
        "join { a = " ARRAY " parameter(0)\n ROOT swap = all-to-all(a), dimensions={0}, channel_id=1, "
        "replica_groups=[1,16]<=[16] }\nskip { ROOT a = " ARRAY " parameter(0) }\n",
        " nine = u32[] constant(9)\n p = compare(id, nine), direction=NE\n ROOT y = "
        "conditional(p, x, x), true_computation=join, false_computation=skip\n");
    assert_contains(run_command_error(ctx, "run --on v5e-16", text),
                    "device 0 waits in swap for device 9, which has finished");
}

// Device d runs d iterations: the maximum is 15 and the mean is 7.5.
TEST(each_device_has_its_own_trip_count) {
    const char *callees =
        "more { s = (u32[], " ARRAY ") parameter(0)\n i = get-tuple-element(s), index=0\n z = u32[] "
        "constant(0)\n ROOT m = compare(i, z), direction=GT }\n"
        "lap { s = (u32[], " ARRAY
        ") parameter(0)\n i = get-tuple-element(s), index=0\n a = get-tuple-element(s), index=1\n one = "
        "u32[] constant(1)\n j = subtract(i, one)\n"
        " product = dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n ROOT r = tuple(j, "
        "product) }\n";
    json_t *report =
        run_program(ctx,
                    make_module(ctx, callees,
                                " first = tuple(id, x)\n ROOT w = while(first), condition=more, body=lap\n"),
                    "--on v5e-16 --timeline");
    assert_int_equal(get_number(find_report_op(report, "product"), "count"), 15);
    assert_near(get_number(report, "flops"), 7.5 * 2 * 4096 * 4096 * 4096, 1e-9);
    assert_int_equal(json_array_size(get_json(report, "timeline.devices")), 16);
    assert_null(
        strstr(run_command_output(
                   ctx, "run --on v5e-16",
                   make_module(ctx, callees,
                               " first = tuple(id, x)\n ROOT w = while(first), condition=more, body=lap\n"),
                   "text"),
               "trip count"));
}

TEST(send_matches_recv_in_other_branch) {
    const char *start = "{ x = " ARRAY " parameter(0)\n t = token[] after-all()\n";
    const char *callees =
        format_string(ctx, "sender %s%s" SENT " ROOT y = negate(x) }\nreceiver %s%s" RECEIVED RESULT "}\n",
                      start, format_send(ctx, "s", "{0,1}"), start, format_recv(ctx, "r", "{0,1}"));
    const char *text = make_module(
        ctx, callees,
        " zero = u32[] constant(0)\n p = compare(id, zero), direction=EQ\n ROOT y = conditional(p, "
        "x, x), true_computation=sender, false_computation=receiver\n");
    assert_near(simulate_step_time(ctx, text, IDEAL_LINKS), BYTES / 1e9, 0.01);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transfers_from_different_devices_contend_for_link),
        cmocka_unit_test(send_matches_recv),
        cmocka_unit_test(send_chain_time_is_proportional_to_hop_count),
        cmocka_unit_test(deadlock_error_reports_wait_chain),
        cmocka_unit_test(a_collective_that_one_member_skips_is_a_deadlock),
        cmocka_unit_test(each_device_has_its_own_trip_count),
        cmocka_unit_test(send_matches_recv_in_other_branch),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
