// An interconnect as a graph of chips, switches and bidirectional edges, for any topology other than the
// built-in tori.
#pragma once

#include "machine/chip.h"

constexpr int MAX_GRAPH_NODES = 10000;
constexpr int MAX_GRAPH_EDGES = 1 << 17;
constexpr int MAX_GRID_AXES = 6;

typedef struct {
    int32_t from, to;
    double bandwidth, latency_s; // raw bandwidth, per direction
    int axis;                    // the grid axis along which `from` to `to` increases, or -1
} GraphEdge;

typedef struct {
    const char *name;      // for messages: the file, or "dragonfly:8x8"
    int chip_count;        // the first nodes; switches follow
    StringList node_names; // indexed by node
    LIST(GraphEdge) edges;
    // Collective algorithms treat the chips as a grid of these sizes, with axis 0 most minor.
    int axis_count, size[MAX_GRID_AXES];
    bool wraps[MAX_GRID_AXES];
    bool is_grid; // the edges are exactly those of a mesh or torus of that grid
} GraphTopology;

// Sets the axes, and `is_grid` if the edges form a mesh or torus. Fails if the chips are not connected.
void finalize_graph_topology(Context *ctx, GraphTopology *graph);

// Returns the index of the node called `name`, or -1. Ignores brackets, spaces and letter case.
int find_graph_node(Context *ctx, const GraphTopology *graph, const char *name);

// Returns a copy of `graph` without `dead_chips`. The remaining chips keep their names and order.
const GraphTopology *remove_dead_chips(Context *ctx, const GraphTopology *graph, StringList dead_chips);

const GraphTopology *scale_edge_bandwidths(Context *ctx, const GraphTopology *graph, double factor);

// Builds the topology of a `spec` such as "torus:4x4x4x4" or "dragonfly:8x8". Returns nullptr for an unknown
// prefix.
const GraphTopology *parse_topology_spec(Context *ctx, const Chip *chip, const char *spec);
const GraphTopology *create_boardfly(Context *ctx, const Chip *chip, int chip_count);

// Reads a custom topology from a CSV edge list with the columns from, to, bandwidth and latency.
// Bandwidth and latency default to those of the ICI links of `chip`.
const GraphTopology *read_edge_list(Context *ctx, Source source, const Chip *chip);
