// Graph topologies, compared with textbook formulas and independently computed bounds.
#include <math.h>

#include "base/text.h"
#include "support/testing.h"

// With full link efficiency and the endpoint time subtracted, only link time remains.
#define IDEAL "--on v5p --set ici.efficiency=1 --set collective.mesh_efficiency=1"
constexpr double BYTES = 840.0 * 1024 * 1024; // every group of up to eight divides it
constexpr double RATE = 10e9;

static Buffer new_graph(Context *ctx) {
    Buffer graph = buffer_new(ctx);
    buffer_puts(&graph, "from,to,bandwidth,latency\n");
    return graph;
}

static const char *format_graph_command(Context *ctx, const char *graph, const char *options) {
    return format_string(ctx, "collective %s --bytes %.0f --graph %s", options, BYTES,
                         write_scratch_file(ctx, "graph.csv", graph));
}

static json_t *get_result_rows(Context *ctx, const char *command) {
    return get_json(run_command_json(ctx, command, nullptr), "collective.rows");
}

static double get_first_row_time(Context *ctx, const char *command) {
    return get_number(json_array_get(get_result_rows(ctx, command), 0), "time_s");
}

static double get_link_time(Context *ctx, const char *graph, const char *options) {
    json_t *row = json_array_get(
        get_result_rows(ctx, format_graph_command(ctx, graph, format_string(ctx, "%s " IDEAL, options))), 0);
    json_t *phases = get_json(row, "phases");
    double time_s = get_number(row, "transfer_s");
    for (size_t i = 0; i < json_array_size(phases); i++)
        time_s -= get_number(json_array_get(phases, i), "ends_s");
    return time_s;
}

TEST(a_ring_takes_the_textbook_time) {
    for (int chip_count = 3; chip_count <= 8; chip_count++) {
        Buffer ring = new_graph(ctx);
        for (int chip = 0; chip < chip_count; chip++)
            buffer_printf(&ring, "%d,%d,10GB/s,1us\n", chip, (chip + 1) % chip_count);
        double one_way = 2.0 * (chip_count - 1) / chip_count * BYTES / RATE;
        assert_near(get_link_time(ctx, ring.data, "all-reduce --algorithm ring"), one_way, 1e-3);
        assert_near(get_link_time(ctx, ring.data, "all-reduce --algorithm two-way-ring"), one_way / 2, 1e-3);
        // A chip's shards travel floor(n^2 / 4) hops in total, and it has two outgoing links.
        assert_near(get_link_time(ctx, ring.data, "all-to-all"),
                    floor(chip_count * chip_count / 4.0) / 2 * BYTES / chip_count / RATE, 1e-3);
    }
}

TEST(star_is_limited_by_injection_bandwidth) {
    for (int chip_count = 2; chip_count <= 8; chip_count++) {
        Buffer star = new_graph(ctx);
        for (int chip = 0; chip < chip_count; chip++)
            buffer_printf(&star, "%d,hub,10GB/s,1us\n", chip);
        double scatter = (chip_count - 1.0) / chip_count * BYTES / RATE;
        assert_near(get_link_time(ctx, star.data, "all-to-all"), scatter, 1e-3);
        assert_near(get_link_time(ctx, star.data, "reduce-scatter"), scatter, 1e-3);
        assert_near(get_link_time(ctx, star.data, "all-reduce"), 2 * scatter, 1e-3);
    }
}

TEST(fully_connected_graph_sends_one_shard_per_link) {
    for (int chip_count = 4; chip_count <= 8; chip_count++) {
        Buffer mesh = new_graph(ctx);
        for (int from = 0; from < chip_count; from++)
            for (int to = 0; to < from; to++)
                buffer_printf(&mesh, "%d,%d,10GB/s,1us\n", from, to);
        assert_near(get_link_time(ctx, mesh.data, "all-to-all"), BYTES / chip_count / RATE, 1e-3);
        assert_near(get_link_time(ctx, mesh.data, "all-reduce"), 2 * BYTES / chip_count / RATE, 1e-3);
    }
}

TEST(a_torus_given_as_a_graph_takes_the_built_in_torus_time) {
    static const char *const kinds[] = {"all-reduce", "reduce-scatter", "all-to-all", "permute"};
    Buffer torus = buffer_new(ctx);
    buffer_puts(&torus, "from,to\n");
    for (int chip = 0; chip < 128; chip++) {
        int x = chip % 4, y = chip / 4 % 4;
        buffer_printf(&torus, "%d,%d\n", chip, chip - x + (x + 1) % 4);
        buffer_printf(&torus, "%d,%d\n", chip, chip - 4 * y + 4 * ((y + 1) % 4));
        buffer_printf(&torus, "%d,%d\n", chip, (chip + 16) % 128);
    }
    for (int k = 0; k < COUNT_OF(kinds); k++) {
        const char *options = format_string(ctx, "%s --devices 0-127", kinds[k]);
        assert_near(get_first_row_time(ctx, format_graph_command(ctx, torus.data,
                                                                 format_string(ctx, "%s --on v5p", options))),
                    get_first_row_time(
                        ctx, format_string(ctx, "collective %s --bytes %.0f --on v5p:4x4x8", options, BYTES)),
                    0.02);
    }
}

constexpr int MAX_NODES = 10;

typedef struct {
    int chip_count, node_count; // switches follow the chips
    double rate[MAX_NODES][MAX_NODES];
    const char *text;
} RandomGraph;

static const char *format_node_name(Context *ctx, const RandomGraph *graph, int node) {
    return format_string(ctx, node < graph->chip_count ? "%d" : "switch%d", node);
}

// Returns a random spanning tree plus as many random edges again, and one more edge per switch so that its
// degree is at least 2.
static RandomGraph generate_random_graph(Context *ctx, uint64_t seed) {
    RandomGraph graph = {.chip_count = (int)draw_random_integer(&seed, 2, 8)};
    graph.node_count = graph.chip_count + (int)draw_random_integer(&seed, 0, 2);
    Buffer text = new_graph(ctx);
    for (int edge = 1; edge < 3 * graph.node_count - graph.chip_count; edge++) {
        int from = edge < graph.node_count ? edge : (int)draw_random_integer(&seed, 1, graph.node_count - 1);
        if (edge >= 2 * graph.node_count)
            from = graph.chip_count + edge - 2 * graph.node_count;
        int to = (int)draw_random_integer(&seed, 0, from - 1);
        double rate = 1e9 * (double)draw_random_integer(&seed, 1, 40);
        graph.rate[from][to] = graph.rate[to][from] += rate;
        buffer_printf(&text, "%s,%s,%.0fGB/s,1us\n", format_node_name(ctx, &graph, from),
                      format_node_name(ctx, &graph, to), rate / 1e9);
    }
    graph.text = text.data;
    return graph;
}

// Returns the maximum bound over all bipartitions of the nodes, which includes each chip's injection bound.
static double compute_cut_bound(const RandomGraph *graph, bool is_all_to_all) {
    double bound = 0;
    for (unsigned side = 1; side < 1U << graph->node_count; side++) {
        double inside = __builtin_popcount(side & ((1U << graph->chip_count) - 1)), rate = 0;
        if (inside == 0 || inside == graph->chip_count)
            continue;
        for (int from = 0; from < graph->node_count; from++)
            for (int to = 0; to < graph->node_count; to++)
                rate += !(side >> from & 1) && (side >> to & 1) ? graph->rate[from][to] : 0;
        double entering = is_all_to_all ? inside * (graph->chip_count - inside) / graph->chip_count : 1;
        bound = fmax(bound, entering * BYTES / rate);
    }
    return bound;
}

TEST(no_algorithm_is_below_the_cut_bound_on_random_graphs) {
    for (uint64_t seed = 0; seed < 60; seed++) {
        RandomGraph graph = generate_random_graph(ctx, seed);
        const char *options =
            seed % 2 ? "all-to-all --algorithm all " IDEAL : "all-reduce --algorithm all " IDEAL;
        json_t *fastest =
            json_array_get(get_result_rows(ctx, format_graph_command(ctx, graph.text, options)), 0);
        double time_s = get_number(fastest, "time_s");
        if (time_s < compute_cut_bound(&graph, seed % 2) || time_s < get_number(fastest, "lower_bound_s"))
            fail_test("seed %d: %s takes %g s on\n%s", (int)seed, get_string(fastest, "algorithm"), time_s,
                      graph.text);
    }
}

TEST(packets_agree_with_flows_on_named_networks) {
    static const char *const networks[] = {"ring:6", "full:5", "switch:6", "dragonfly:3x3", "torus:2x2x2x3"};
    for (int i = 0; i < COUNT_OF(networks); i++) {
        const char *command =
            format_string(ctx, "collective all-to-all --bytes 18MiB --on v5p:%s", networks[i]);
        assert_near(get_first_row_time(ctx, format_string(ctx, "%s --network packet", command)),
                    get_first_row_time(ctx, command), 0.05);
    }
}

TEST(dead_switch_moves_traffic_to_the_remaining_switch) {
    const char *graph = "from,to,bandwidth\n0,a,10GB/s\n1,a,10GB/s\n0,b,10GB/s\n1,b,10GB/s\n";
    assert_near(get_link_time(ctx, graph, "all-to-all"), BYTES / 4 / RATE, 1e-3);
    assert_near(get_link_time(ctx, graph, "all-to-all --dead-switch a"), BYTES / 2 / RATE, 1e-3);
    assert_true(
        get_first_row_time(ctx, "collective all-to-all --bytes 1GiB --on v4:4x4x8 --dead-switch z:1,2") >
        get_first_row_time(ctx, "collective all-to-all --bytes 1GiB --on v4:4x4x8"));
}

TEST(a_dead_chip_turns_a_ring_into_a_line) {
    const char *ring = "from,to,bandwidth\n0,1,10GB/s\n1,2,10GB/s\n2,3,10GB/s\n3,4,10GB/s\n4,0,10GB/s\n";
    // Two chips on each side of the bisection send a quarter of the buffer to each chip on the other side.
    assert_near(get_link_time(ctx, ring, "all-to-all --dead-chip 2"), BYTES / RATE, 1e-3);
}

TEST(invalid_graph_is_rejected_with_its_cause) {
    static const char *const cases[][3] = {
        {"from,to\n0,1\n2,3\n", "", "no route from chip 0 to chip 2"},
        {"from,to\n0,2\n", "", "no route from chip 0 to chip 1"},
        {"from,to\n0,1\n1,2\n", "--dead-chip 1", "no route from chip 0 to chip 2"},
        {"from,to\n0,1\n1,2\n", "--dead-link 1:2", "to chip 2"},
        {"from,to\n0,1\n1,1\n", "", "graph.csv:3: a link from '1' to itself"},
        {"from,to,bandwidth\n0,1,100\n", "", "graph.csv:2:"},
        {"from,to\n0,10000\n", "", "from 0 to 9999"},
        {"0,1\n", "", "expected the heading"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *options = format_string(ctx, "all-reduce --on v5p %s", cases[i][1]);
        assert_contains(run_command_error(ctx, format_graph_command(ctx, cases[i][0], options), nullptr),
                        cases[i][2]);
    }
}

TEST(switch_of_degree_one_is_rejected) {
    const char *command = format_graph_command(ctx, "from,to\n0,hub\n1,hub\n1,hubb\n", "all-reduce --on v5p");
    assert_contains(run_command_error(ctx, command, nullptr), "the switch 'hubb' has only one link");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ring_takes_the_textbook_time),
        cmocka_unit_test(star_is_limited_by_injection_bandwidth),
        cmocka_unit_test(fully_connected_graph_sends_one_shard_per_link),
        cmocka_unit_test(a_torus_given_as_a_graph_takes_the_built_in_torus_time),
        cmocka_unit_test(no_algorithm_is_below_the_cut_bound_on_random_graphs),
        cmocka_unit_test(packets_agree_with_flows_on_named_networks),
        cmocka_unit_test(dead_switch_moves_traffic_to_the_remaining_switch),
        cmocka_unit_test(a_dead_chip_turns_a_ring_into_a_line),
        cmocka_unit_test(invalid_graph_is_rejected_with_its_cause),
        cmocka_unit_test(switch_of_degree_one_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
