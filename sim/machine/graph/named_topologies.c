// The named topologies. A chip's total link bandwidth is divided evenly among its edges, so every topology
// has the same injection bandwidth.
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "machine/graph/graph_topology.h"

typedef struct {
    Context *ctx;
    GraphTopology *graph;
    int32_t *degree; // by chip
} TopologyBuilder;

static TopologyBuilder begin_topology(Context *ctx, const char *name, int64_t chip_count) {
    if (chip_count >= MAX_GRAPH_NODES)
        fail_usage(ctx, "%s: a network that is not a built-in torus has fewer than %d chips", name,
                   MAX_GRAPH_NODES);
    TopologyBuilder builder = {.ctx = ctx, .graph = NEW(ctx, GraphTopology)};
    builder.degree = NEW_ARRAY(ctx, int32_t, chip_count + 1); // the last is for a switch
    *builder.graph = (GraphTopology){.name = name, .chip_count = (int)chip_count};
    for (int chip = 0; chip < chip_count; chip++)
        PUSH(ctx, &builder.graph->node_names, format_string(ctx, "%d", chip));
    return builder;
}

static void add_edge(TopologyBuilder *builder, int from, int to) {
    if (builder->graph->edges.count == MAX_GRAPH_EDGES)
        fail_usage(builder->ctx, "%s has more links than the limit of %d", builder->graph->name,
                   MAX_GRAPH_EDGES);
    PUSH(builder->ctx, &builder->graph->edges, (GraphEdge){.from = from, .to = to});
    builder->degree[from]++;
    builder->degree[to]++;
}

// Sets each edge's bandwidth to the chip's total divided by max(`port_count`, maximum chip degree).
static GraphTopology *finish_topology(TopologyBuilder *builder, const Chip *chip, int64_t port_count) {
    GraphTopology *graph = builder->graph;
    for (int i = 0; i < graph->chip_count; i++)
        port_count = max_int(port_count, builder->degree[i]);
    for (int i = 0; i < graph->edges.count; i++) {
        GraphEdge *edge = &graph->edges.items[i];
        edge->bandwidth = compute_edge_bandwidth(chip, (int)port_count);
        edge->latency_s = chip->ici_hop_latency;
    }
    finalize_graph_topology(builder->ctx, graph);
    return graph;
}

static void add_grid_edges(TopologyBuilder *builder, IntList sizes, bool wraps) {
    int stride = 1;
    for (int axis = 0; axis < sizes.count; axis++) {
        int size = (int)sizes.items[axis];
        for (int chip = 0; chip < builder->graph->chip_count; chip++) {
            int coordinate = chip / stride % size;
            if (coordinate < size - 1)
                add_edge(builder, chip, chip + stride);
            else if (wraps && size > 2)
                add_edge(builder, chip, chip - (size - 1) * stride);
        }
        stride *= size;
    }
}

static void add_clique(TopologyBuilder *builder, int first, int count) {
    for (int from = first; from < first + count; from++)
        for (int to = from + 1; to < first + count; to++)
            add_edge(builder, from, to);
}

static int find_min_degree_chip(const TopologyBuilder *builder, int first, int count) {
    int best = first;
    for (int chip = first + 1; chip < first + count; chip++)
        if (builder->degree[chip] < builder->degree[best])
            best = chip;
    return best;
}

// Adds `edges_per_pair` edges between every pair of `count` consecutive sets of `size` chips, starting at
// chip `first`.
static void connect_chip_sets(TopologyBuilder *builder, int first, int count, int size,
                              int64_t edges_per_pair) {
    for (int64_t round = 0; round < edges_per_pair && count > 1; round++)
        for (int from = first; from < first + count * size; from += size)
            for (int to = from + size; to < first + count * size; to += size)
                add_edge(builder, find_min_degree_chip(builder, from, size),
                         find_min_degree_chip(builder, to, size));
}

// Arranges the chips in two axes for collective algorithms: within a group, and across groups.
static GraphTopology *set_group_axes(GraphTopology *graph, int group_size) {
    if (graph->axis_count == 1 && group_size > 1 && group_size < graph->chip_count) {
        graph->axis_count = 2;
        graph->size[0] = group_size;
        graph->size[1] = graph->chip_count / group_size;
        graph->wraps[0] = graph->is_grid = false;
    }
    return graph;
}

// Kim et al., ISCA 2008. In a balanced dragonfly, each chip has `size` / 2 global edges.
static const GraphTopology *create_dragonfly(TopologyBuilder *builder, const Chip *chip, int size,
                                             int group_count) {
    for (int group = 0; group < group_count; group++)
        add_clique(builder, group * size, size);
    int64_t global_edges_per_group = (int64_t)size * size / 2;
    int64_t other_group_count = max_int(group_count - 1, 1);
    connect_chip_sets(builder, 0, group_count, size, max_int(global_edges_per_group / other_group_count, 1));
    return set_group_axes(finish_topology(builder, chip, 1), size);
}

// Boards are rings of four chips, eight boards are a group, and optical switches join the groups. Google has
// published no more than that, and that a board has five links for other groups.
const GraphTopology *create_boardfly(Context *ctx, const Chip *chip, int chip_count) {
    constexpr int CHIPS_PER_BOARD = 4;
    constexpr int CHIPS_PER_GROUP = 8 * CHIPS_PER_BOARD;
    constexpr int GLOBAL_LINKS_PER_GROUP = 8 * 5;
    static const int ring[CHIPS_PER_BOARD] = {0, 1, 3, 2};
    int unit = chip_count > CHIPS_PER_GROUP ? CHIPS_PER_GROUP : CHIPS_PER_BOARD;
    if (chip_count > 1 && chip_count % unit)
        fail_usage(ctx, "a boardfly has boards of %d chips, and above that whole groups of %d",
                   CHIPS_PER_BOARD, CHIPS_PER_GROUP);
    TopologyBuilder builder = begin_topology(ctx, format_string(ctx, "boardfly:%d", chip_count), chip_count);
    for (int board = 0; board + CHIPS_PER_BOARD <= chip_count; board += CHIPS_PER_BOARD)
        for (int index = 0; index < CHIPS_PER_BOARD; index++)
            add_edge(&builder, board + ring[index], board + ring[(index + 1) % CHIPS_PER_BOARD]);
    int boards_per_group = (int)min_int(chip_count, CHIPS_PER_GROUP) / CHIPS_PER_BOARD;
    for (int first = 0; first < chip_count; first += CHIPS_PER_GROUP)
        connect_chip_sets(&builder, first, boards_per_group, CHIPS_PER_BOARD, 1);
    int group_count = chip_count / CHIPS_PER_GROUP;
    int64_t other_group_count = max_int(group_count - 1, 1);
    connect_chip_sets(&builder, 0, group_count, CHIPS_PER_GROUP,
                      max_int(GLOBAL_LINKS_PER_GROUP / other_group_count, 1));
    return set_group_axes(finish_topology(&builder, chip, (int64_t)chip->ici_links), unit);
}

static IntList parse_axis_sizes(Context *ctx, const char *spec, const char *text, int min_count,
                                int max_count, const char *example) {
    StringList items = split_string(ctx, text, 'x');
    IntList sizes = {0};
    for (int i = 0; i < items.count; i++) {
        int64_t size;
        if (items.count < min_count || items.count > max_count || !parse_integer(items.items[i], &size) ||
            size < 1)
            fail_usage(ctx, "%s: expected sizes such as %s", spec, example);
        PUSH(ctx, &sizes, size);
    }
    return sizes;
}

const GraphTopology *parse_topology_spec(Context *ctx, const Chip *chip, const char *spec) {
    enum { TORUS, MESH, RING, FULL, SWITCH, DRAGONFLY, BOARDFLY, KIND_TOTAL };
    static const struct {
        const char *prefix, *example;
        int min_count, max_count;
    } kinds[KIND_TOTAL] = {{"torus:", "4x4x4x4, with up to six axes", 1, MAX_GRID_AXES},
                           {"mesh:", "4x4x4x4, with up to six axes", 1, MAX_GRID_AXES},
                           {"ring:", "16", 1, 1},
                           {"full:", "8", 1, 1},
                           {"switch:", "64", 1, 1},
                           {"dragonfly:", "8x16, for 16 groups of 8 chips", 2, 2},
                           {"boardfly:", "128", 1, 1}};
    int kind = 0;
    while (kind < KIND_TOTAL && !starts_with(spec, kinds[kind].prefix))
        kind++;
    if (kind == KIND_TOTAL)
        return nullptr;
    IntList sizes = parse_axis_sizes(ctx, spec, spec + strlen(kinds[kind].prefix), kinds[kind].min_count,
                                     kinds[kind].max_count, kinds[kind].example);
    int64_t chip_count = 1;
    for (int i = 0; i < sizes.count; i++)
        chip_count = saturating_multiply(chip_count, sizes.items[i]);
    TopologyBuilder builder = begin_topology(ctx, spec, chip_count);
    switch (kind) {
    case BOARDFLY:
        return create_boardfly(ctx, chip, (int)chip_count);
    case DRAGONFLY:
        return create_dragonfly(&builder, chip, (int)sizes.items[0], (int)sizes.items[1]);
    case FULL:
        add_clique(&builder, 0, (int)chip_count);
        return finish_topology(&builder, chip, 1);
    case SWITCH:
        PUSH(ctx, &builder.graph->node_names, "switch");
        for (int i = 0; i < chip_count; i++)
            add_edge(&builder, i, (int)chip_count);
        return finish_topology(&builder, chip, 1);
    default:
        add_grid_edges(&builder, sizes, kind != MESH);
        return finish_topology(&builder, chip, 2 * (int64_t)sizes.count);
    }
}
