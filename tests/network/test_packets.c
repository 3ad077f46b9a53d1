// The packet model, compared with the flow model.
#include "support/testing.h"

#include <math.h>

#include "network/packet/queues.h"
#include "network/step_graph/steps.h"
#include "support/networks.h"

typedef struct {
    EventQueue *queue;
    double *finish_s;
    Event arrived;
} Arrival;

static void on_arrival(void *user_data) {
    Arrival *arrival = user_data;
    *arrival->finish_s = to_seconds(arrival->queue->now);
}

// Runs `stage` of all groups concurrently.
static void run_packets(Context *ctx, const Fabric *fabric, const Routes *routes, int stage, double bytes,
                        double *finish_s, double *link_bytes) {
    EventQueue queue = {.ctx = ctx};
    PacketNetwork *network = create_packet_network(&queue, fabric, link_bytes);
    for (int group = 0; group < routes->group_count; group++) {
        Arrival *arrival = NEW(ctx, Arrival);
        *arrival = (Arrival){&queue, &finish_s[group], {.callback = on_arrival, .user_data = arrival}};
        if (stage < routes->groups[group].schedule->stages.count)
            send_packets(network, (TransferRequest){routes, group, stage, bytes}, &arrival->arrived);
    }
    run_events(&queue);
}

static double find_maximum(const double *values, int count) {
    double maximum = 0;
    for (int i = 0; i < count; i++)
        maximum = fmax(maximum, values[i]);
    return maximum;
}

static double compute_flow_time(const Routes *routes, int stage, double bytes) {
    double maximum = 0;
    for (const GroupRoutes *group = routes->groups; group < routes->groups + routes->group_count; group++)
        for (int port = 0; port < PORT_COUNT && stage < group->schedule->stages.count; port++)
            maximum = fmax(maximum, bytes * group->stages[stage].busy_s[port]);
    return maximum;
}

// The packets are routed one by one, so they also check the sums by axis and by symmetry, link by link.
static void compare_with_flows(Context *ctx, const NetworkCase *test) {
    const Routes *routes = find_case_routes(ctx, test);
    int links = count_links(test->fabric);
    double bytes = 0x1p36, flows_s = 0, packets_s = 0;
    double *flow_bytes = NEW_ARRAY(ctx, double, links), *packet_bytes = NEW_ARRAY(ctx, double, links);
    for (int stage = 0; stage < routes->stage_count; stage++) {
        double *finish_s = NEW_ARRAY(ctx, double, routes->group_count);
        run_packets(ctx, test->fabric, routes, stage, bytes, finish_s, packet_bytes);
        packets_s += find_maximum(finish_s, routes->group_count);
        flows_s += compute_flow_time(routes, stage, bytes);
    }
    if (fabs(packets_s - flows_s) > 0.05 * flows_s)
        fail_test("%s: packets take %g s and flows %g s", test->description, packets_s, flows_s);
    add_link_bytes(test->fabric, routes, bytes, flow_bytes);
    double tolerance = 0.05 * find_maximum(flow_bytes, links);
    for (int link = 0; link < links; link++)
        if (fabs(packet_bytes[link] - flow_bytes[link]) > tolerance ||
            (packet_bytes[link] > 0 && flow_bytes[link] == 0))
            fail_test("%s: link %d carries %g bytes of packets and %g of flows", test->description, link,
                      packet_bytes[link], flow_bytes[link]);
}

TEST(flows_agree_with_packets_when_bandwidth_is_the_limit) {
    for (uint64_t seed = 0; seed < 24; seed++) {
        NetworkCase test = create_random_network_case(ctx, seed);
        compare_with_flows(ctx, &test);
    }
}

// The engine never lets packets finish before flows would, so this calls the packet model directly.
static void compare_custom_graph_with_flows(Context *ctx, NetworkCase test, const StepGraph *graph) {
    test.algorithm = &(Algorithm){.name = graph->name, .graph = graph};
    const Routes *routes = find_case_routes(ctx, &test);
    double bytes = 0x1p36 * compute_stall_factor(routes->groups->stages), packets_s = 0;
    double *link_bytes = NEW_ARRAY(ctx, double, count_links(test.fabric));
    run_packets(ctx, test.fabric, routes, 0, bytes, &packets_s, link_bytes);
    double flows_s = compute_flow_time(routes, 0, bytes);
    if (fabs(packets_s - flows_s) > 0.05 * flows_s)
        fail_test("%s, %s: packets take %g s and flows %g s", test.description, graph->name, packets_s,
                  flows_s);
    for (int link = 0; link < count_links(test.fabric); link++)
        assert_near(link_bytes[link], 0x1p36 * routes->link_bytes[link], 0.05);
}

TEST(custom_graphs_take_the_time_of_their_flows) {
    static const char *const machines[] = {"on=v5e:2x4", "on=v5p:2x2x2 slow-link=0,0,0:x=3",
                                           "on=v5e:2x4 dead-link=0,1:y"};
    static const CollectiveKind kinds[] = {COLLECTIVE_ALL_REDUCE, COLLECTIVE_ALL_GATHER,
                                           COLLECTIVE_REDUCE_SCATTER};
    for (int machine = 0; machine < COUNT_OF(machines); machine++)
        for (int algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++) {
            CollectiveKind kind = kinds[(machine + algorithm) % COUNT_OF(kinds)];
            NetworkCase test = create_network_case(ctx, machines[machine], kind, 0);
            test.algorithm = &algorithms[algorithm];
            Buffer xml = buffer_new(ctx);
            write_msccl(
                &xml, lower_schedule(ctx, test.fabric, find_case_routes(ctx, &test)->groups, kind, nullptr));
            Source source = read_source(ctx, write_scratch_file(ctx, "exported.xml", xml.data));
            compare_custom_graph_with_flows(ctx, test, read_msccl(ctx, source));
        }
    Source matrix =
        read_source(ctx, write_scratch_file(ctx, "traffic.csv", "0,5,0,9\n1,0,0,7\n0,2,0,4\n3,0,0,0\n"));
    compare_custom_graph_with_flows(ctx, create_network_case(ctx, "on=v5e:2x2", COLLECTIVE_ALL_TO_ALL, 0),
                                    read_traffic(ctx, matrix));
}

TEST(a_twisted_all_to_all_agrees_with_packets) {
    NetworkCase test = create_network_case(ctx, "on=v4:4x4x8:twisted", COLLECTIVE_ALL_TO_ALL, 0);
    compare_with_flows(ctx, &test);
}

TEST(one_packet_is_stored_and_forwarded_at_each_hop) {
    NetworkCase test = create_network_case(ctx, "on=v5e:4x4 set=ici.efficiency=1 set=ici.hop_latency=1us",
                                           COLLECTIVE_PERMUTE, 0);
    test.collective.groups = create_uniform_groups(ctx, (const int32_t[]){0, 15}, 1, 2);
    double finish_s = 0;
    run_packets(ctx, test.fabric, find_case_routes(ctx, &test), 0, 1000, &finish_s, nullptr);
    assert_near(finish_s, 6 * (1e-6 + 1000 / 50e9), 1e-6);
}

// Back-pressure keeps the first flow to a tenth of the links that they share, and the second takes the rest.
TEST(slow_link_causes_backpressure) {
    NetworkCase test = create_network_case(ctx, "on=v5e:4x4 slow-link=2,0:y=10", COLLECTIVE_PERMUTE, 0);
    test.collective.groups = create_uniform_groups(ctx, (const int32_t[]){0, 6, 0, 3}, 2, 2);
    double finish_s[2] = {0};
    run_packets(ctx, test.fabric, find_case_routes(ctx, &test), 0, 1e9, finish_s, nullptr);
    assert_near(finish_s[0], 10 * 1e9 / test.fabric->rate[0], 0.01);
    assert_near(finish_s[1], 1e9 / (0.9 * test.fabric->rate[0]), 0.1); // allows for buffered packets
}

static void estimate_large_slice(Context *ctx, void *unused) {
    (void)unused;
    NetworkCase test = create_network_case(ctx, "on=v5p-1024 network=packet", COLLECTIVE_ALL_REDUCE, 1e6);
    estimate_case_cost(ctx, &test);
}

TEST(large_machine_is_rejected) {
    assert_contains(expect_failure(ctx, estimate_large_slice, nullptr), "up to 256 chips");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flows_agree_with_packets_when_bandwidth_is_the_limit),
        cmocka_unit_test(custom_graphs_take_the_time_of_their_flows),
        cmocka_unit_test(a_twisted_all_to_all_agrees_with_packets),
        cmocka_unit_test(one_packet_is_stored_and_forwarded_at_each_hop),
        cmocka_unit_test(slow_link_causes_backpressure),
        cmocka_unit_test(large_machine_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
