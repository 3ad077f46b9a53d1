// The machine's directed links, and shortest paths on a torus.
#pragma once

#include "base/map.h"
#include "machine/machine.h"
#include "machine/slice.h"

// The kinds of link of a chip: one per ICI port, numbered as in Port, followed by these.
constexpr int ICI_PORT_COUNT = PORT_ON_CHIP;
enum { LINK_FROM_CORE_0 = ICI_PORT_COUNT, LINK_FROM_CORE_1, LINK_DCN_OUT, LINK_DCN_IN, LINKS_PER_CHIP };

// Link l of chip c has the index c * LINKS_PER_CHIP + l. Chip indices are slice-major. A graph topology
// leaves the ICI ports unused and appends two links per edge: from `from` to `to`, then the reverse.
typedef struct {
    int32_t link;
    float bytes;
} RouteLoad;

typedef LIST(RouteLoad) RouteLoads;

typedef struct {
    int32_t coordinates[MAX_AXES];
    int32_t neighbor[ICI_PORT_COUNT]; // -1 at the boundary of a mesh
} TorusNode;

typedef struct Fabric {
    const Chip *chip;
    int chips_per_slice, slice_count;
    int size[MAX_AXES], stride[MAX_AXES];
    bool wraps[MAX_AXES];
    bool is_axis_twisted[MAX_AXES]; // wraparound links shift by half the longer axes
    const TorusNode *nodes;         // of one slice
    double rate[LINKS_PER_CHIP];    // payload bytes per second, by link kind
    // By link: the factor by which it is slower than `rate`, infinite if it is dead. nullptr if all are 1.
    float *slowdown;
    bool is_faulty;
    const GraphTopology *graph_topology;
    int first_edge_link;              // the index of the first link of a graph edge
    struct GraphRouter *graph_router; // only with a graph topology
    double *scratch;                  // by link, for adding up loads; all zeros between uses
    Map detours;                      // dead link index -> RouteLoads of its detour, per byte
} Fabric;

// A dimension-order path: signed hop counts along x, then y, then z.
typedef struct {
    int hops[MAX_AXES];
} TorusPath;

constexpr int MAX_TORUS_PATHS = 27;

Fabric *create_fabric(Context *ctx, const Machine *machine);
float *create_unit_slowdowns(Context *ctx, const Fabric *fabric); // 1 for each link

// Fills `paths` with every shortest path between two chips of a slice, and returns their count. Traffic is
// split evenly among them.
int find_shortest_paths(const Fabric *fabric, int from, int to, bool use_twist,
                        TorusPath paths[MAX_TORUS_PATHS]);

int count_path_hops(const TorusPath *path);

// Removes the next hop from `path` and returns its port, or -1 if `path` is empty.
int pop_next_hop(TorusPath *path);

// Return the source and target node (chip or switch) of an ICI link. The target is -1 if the link is absent.
int get_link_source(const Fabric *fabric, int link);
int get_link_target(const Fabric *fabric, int link);

// Returns a name such as "(0,3,1)", prefixed with the slice index if there are several slices.
const char *format_chip_name(Context *ctx, const Fabric *fabric, int chip);

// In all slices.
static inline int count_fabric_chips(const Fabric *fabric) {
    return fabric->slice_count * fabric->chips_per_slice;
}

static inline int count_fabric_devices(const Fabric *fabric) {
    return count_fabric_chips(fabric) * fabric->chip->devices;
}

// `kind` is an ICI port or one of the LINK_ kinds.
static inline int get_chip_link(int chip, int kind) {
    return chip * LINKS_PER_CHIP + kind;
}

static inline int get_axis_port(int axis, bool down) {
    return 2 * axis + (down ? 1 : 0);
}

// These two apply to the links of a graph edge, which have indices 2k and 2k + 1.
static inline bool is_reverse_link(int link) {
    return link % 2 == 1;
}

static inline int get_reverse_link(int link) {
    return link ^ 1;
}

// A chip has one or two devices, so a shift replaces the division.
static inline int get_device_chip(const Fabric *fabric, int device) {
    return device >> (fabric->chip->devices - 1);
}

static inline int get_device_slice(const Fabric *fabric, int device) {
    return fabric->slice_count == 1 ? 0 : get_device_chip(fabric, device) / fabric->chips_per_slice;
}

static inline const TorusNode *get_device_node(const Fabric *fabric, int device) {
    return &fabric->nodes[get_device_chip(fabric, device) -
                          get_device_slice(fabric, device) * fabric->chips_per_slice];
}

static inline int count_links(const Fabric *fabric) {
    return fabric->first_edge_link + (fabric->graph_topology ? 2 * fabric->graph_topology->edges.count : 0);
}

// Returns nullptr if `link` does not belong to a graph edge.
static inline const GraphEdge *get_link_edge(const Fabric *fabric, int link) {
    if (!fabric->graph_topology || link < fabric->first_edge_link)
        return nullptr;
    return &fabric->graph_topology->edges.items[(link - fabric->first_edge_link) / 2];
}

// Returns the ICI port or LINK_ kind of `link`. A graph link maps to the port of its axis.
static inline int get_link_kind(const Fabric *fabric, int link) {
    if (!fabric->graph_topology || link < fabric->first_edge_link)
        return (int)((uint32_t)link % LINKS_PER_CHIP);
    int axis = get_link_edge(fabric, link)->axis;
    return get_axis_port(axis < 0 ? 0 : axis % MAX_AXES, is_reverse_link(link));
}

static inline Port get_link_kind_port(int kind) {
    if (kind < ICI_PORT_COUNT)
        return (Port)kind;
    return kind < LINK_DCN_OUT ? PORT_ON_CHIP : PORT_DCN;
}

static inline Port get_link_port(const Fabric *fabric, int link) {
    return get_link_kind_port(get_link_kind(fabric, link));
}

static inline double get_link_slowdown(const Fabric *fabric, int link) {
    return fabric->slowdown ? fabric->slowdown[link] : 1;
}

static inline double get_link_rate(const Fabric *fabric, int link) {
    return fabric->rate[get_link_kind(fabric, link)] / get_link_slowdown(fabric, link);
}

// Returns nullptr unless `link` is dead.
static inline const RouteLoads *find_link_detour(const Fabric *fabric, int32_t link) {
    return get_link_slowdown(fabric, link) > 1 ? map_get(&fabric->detours, &link, sizeof link) : nullptr;
}

static inline bool is_twisted(const Fabric *fabric) {
    return fabric->is_axis_twisted[0] || fabric->is_axis_twisted[1] || fabric->is_axis_twisted[2];
}

// Computes the detour of every dead link of a torus. Fails if the dead links disconnect the network.
void find_detours(Context *ctx, Fabric *fabric);
