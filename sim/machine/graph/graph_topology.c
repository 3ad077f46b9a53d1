// Operations on a GraphTopology: the connectivity check, mesh and torus detection, and removal of dead chips.
#include "machine/graph/graph_topology.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/map.h"
#include "base/text.h"

// Union-find with path halving.
static int find_set_root(int32_t *parent, int node) {
    while (parent[node] != node) {
        parent[node] = parent[parent[node]];
        node = parent[node];
    }
    return node;
}

static void require_connected(Context *ctx, const GraphTopology *graph) {
    int32_t *parent = NEW_ARRAY(ctx, int32_t, graph->node_names.count);
    for (int node = 0; node < graph->node_names.count; node++)
        parent[node] = node;
    for (int i = 0; i < graph->edges.count; i++) {
        int from = find_set_root(parent, graph->edges.items[i].from);
        int to = find_set_root(parent, graph->edges.items[i].to);
        parent[from] = to;
    }
    for (int chip = 1; chip < graph->chip_count; chip++)
        if (find_set_root(parent, chip) != find_set_root(parent, 0))
            fail(ctx, "%s: the network is cut: there is no route from chip %s to chip %s", graph->name,
                 graph->node_names.items[0], graph->node_names.items[chip]);
}

static bool are_adjacent(const Map *pairs, int lower, int higher) {
    int32_t pair[2] = {lower, higher};
    return map_get(pairs, pair, sizeof pair);
}

static Map build_adjacency_set(Context *ctx, const GraphTopology *graph) {
    Map pairs = {0};
    int32_t (*endpoints)[2] = allocate(ctx, (size_t)graph->edges.count, sizeof *endpoints);
    for (int i = 0; i < graph->edges.count; i++) {
        const GraphEdge *edge = &graph->edges.items[i];
        endpoints[i][0] = (int32_t)min_int(edge->from, edge->to);
        endpoints[i][1] = (int32_t)max_int(edge->from, edge->to);
        map_put(ctx, &pairs, endpoints[i], sizeof endpoints[i], edge);
    }
    return pairs;
}

// Returns true if the graph contains a mesh. The size of each axis is the length of the constant-stride path
// from chip 0; every parallel path must exist too.
static bool detect_grid(GraphTopology *graph, const Map *pairs) {
    int stride = 1;
    for (graph->axis_count = 0; stride < graph->chip_count && graph->axis_count < MAX_GRID_AXES;
         graph->axis_count++) {
        int size = 1;
        while (size * stride < graph->chip_count && are_adjacent(pairs, (size - 1) * stride, size * stride))
            size++;
        if (size == 1 || graph->chip_count % (size * stride))
            return false;
        for (int chip = 0; chip < graph->chip_count; chip++) {
            bool is_last = chip / stride % size == size - 1;
            if (!is_last && !are_adjacent(pairs, chip, chip + stride))
                return false;
        }
        graph->size[graph->axis_count] = size;
        graph->wraps[graph->axis_count] = size > 2 && are_adjacent(pairs, 0, (size - 1) * stride);
        stride *= size;
    }
    return stride == graph->chip_count;
}

// Returns the grid axis of `edge`, or -1 if it has none. Orients a grid edge in the positive direction.
static int assign_edge_axis(const GraphTopology *graph, GraphEdge *edge) {
    int lower = (int)min_int(edge->from, edge->to);
    int higher = (int)max_int(edge->from, edge->to);
    if (higher >= graph->chip_count) // a switch
        return -1;
    int stride = 1;
    for (int axis = 0; axis < graph->axis_count; axis++) {
        int last = graph->size[axis] - 1;
        int coordinate = lower / stride % graph->size[axis];
        bool is_neighbor = higher - lower == stride && coordinate < last;
        bool wraps = higher - lower == last * stride && coordinate == 0;
        if (is_neighbor || wraps) {
            edge->from = is_neighbor ? lower : higher;
            edge->to = is_neighbor ? higher : lower;
            return axis;
        }
        stride *= graph->size[axis];
    }
    return -1;
}

static void set_single_axis(GraphTopology *graph) {
    graph->axis_count = 1;
    graph->size[0] = graph->chip_count;
    graph->is_grid = false;
    memset(graph->wraps, 0, sizeof graph->wraps);
}

void finalize_graph_topology(Context *ctx, GraphTopology *graph) {
    require_connected(ctx, graph);
    Map pairs = build_adjacency_set(ctx, graph);
    graph->is_grid = detect_grid(graph, &pairs);
    if (!graph->is_grid || !graph->axis_count)
        set_single_axis(graph);
    for (int i = 0; i < graph->edges.count; i++) {
        GraphEdge *edge = &graph->edges.items[i];
        edge->axis = assign_edge_axis(graph, edge);
        if (edge->axis < 0)
            graph->is_grid = false;
    }
}

static const char *normalize_node_name(Context *ctx, const char *name) {
    char *normalized = to_lowercase(ctx, name);
    char *end = normalized;
    for (const char *c = normalized; *c; c++)
        if (!strchr("()[] ", *c))
            *end++ = *c;
    *end = '\0';
    return normalized;
}

int find_graph_node(Context *ctx, const GraphTopology *graph, const char *name) {
    name = normalize_node_name(ctx, name);
    for (int node = 0; node < graph->node_names.count; node++)
        if (!strcmp(normalize_node_name(ctx, graph->node_names.items[node]), name))
            return node;
    return -1;
}

const GraphTopology *remove_dead_chips(Context *ctx, const GraphTopology *graph, StringList dead_chips) {
    constexpr int DEAD = -1;
    constexpr int MAX_DEAD_CHIPS = 256;
    if (dead_chips.count > MAX_DEAD_CHIPS)
        fail_usage(ctx, "--dead-chip: %d chips are more than the limit of %d", dead_chips.count,
                   MAX_DEAD_CHIPS);
    int32_t *new_index = NEW_ARRAY(ctx, int32_t, graph->node_names.count); // by old node index
    for (int i = 0; i < dead_chips.count; i++) {
        int chip = find_graph_node(ctx, graph, dead_chips.items[i]);
        if (chip < 0 || chip >= graph->chip_count)
            fail_usage(ctx, "--dead-chip %s: the chips are %s to %s", dead_chips.items[i],
                       graph->node_names.items[0], graph->node_names.items[graph->chip_count - 1]);
        new_index[chip] = DEAD;
    }
    GraphTopology *remaining = NEW(ctx, GraphTopology);
    remaining->name = format_string(ctx, "%s less %d chip%s", graph->name, dead_chips.count,
                                    dead_chips.count == 1 ? "" : "s");
    for (int node = 0; node < graph->node_names.count; node++)
        if (new_index[node] != DEAD) {
            new_index[node] = remaining->node_names.count;
            if (node < graph->chip_count)
                remaining->chip_count++;
            PUSH(ctx, &remaining->node_names, graph->node_names.items[node]);
        }
    if (!remaining->chip_count)
        fail_usage(ctx, "--dead-chip leaves no chip of %s", graph->name);
    for (int i = 0; i < graph->edges.count; i++) {
        GraphEdge edge = graph->edges.items[i];
        edge.from = new_index[edge.from];
        edge.to = new_index[edge.to];
        if (edge.from != DEAD && edge.to != DEAD)
            PUSH(ctx, &remaining->edges, edge);
    }
    require_connected(ctx, remaining);
    set_single_axis(remaining);
    return remaining;
}

const GraphTopology *scale_edge_bandwidths(Context *ctx, const GraphTopology *graph, double factor) {
    GraphTopology *scaled = copy_array(ctx, graph, 1, sizeof *graph);
    scaled->edges.items = copy_array(ctx, graph->edges.items, (size_t)graph->edges.count, sizeof(GraphEdge));
    scaled->edges.capacity = scaled->edges.count;
    for (int i = 0; i < scaled->edges.count; i++)
        scaled->edges.items[i].bandwidth *= factor;
    return scaled;
}
