// Slice shapes and names.
#pragma once

#include "machine/graph/graph_topology.h"

constexpr int MAX_AXES = 3;

typedef struct {
    const char *name;   // "v5p-128", or "v5p:4x4x12" for a shape that is not the default for its size
    int axis_count;     // 2 or 3
    int size[MAX_AXES]; // in chips; 1 for unused axes
    bool wraps[MAX_AXES];
    bool is_twisted;
    int chip_count, host_count, device_count;
    const GraphTopology
        *graph_topology; // nullptr for a built-in torus or mesh. If set, `size` only orders the chips.
} Slice;

typedef LIST(Slice) SliceList;

// `spec` follows the generation in a slice name: "-128", ":4x4x8:twisted", or "" for the smallest slice.
// `prefix` is the generation as the user wrote it.
Slice parse_slice_spec(Context *ctx, const Chip *chip, const char *prefix, const char *spec);

// Returns a slice of any `size`, with the generation's wraparound rules.
Slice create_slice_with_shape(Context *ctx, const Chip *chip, const int size[MAX_AXES]);

// Returns the untwisted Cloud TPU shapes with `chip_count` chips. The first is the default.
SliceList list_slices_with_chip_count(Context *ctx, const Chip *chip, int chip_count);

Slice create_graph_slice(Context *ctx, const Chip *chip, const GraphTopology *graph);

// Returns the slice's graph topology, or builds one from its torus, naming the chips by coordinates.
const GraphTopology *convert_slice_to_graph(Context *ctx, const Chip *chip, const Slice *slice);

// Returns the index of the chip adjacent to `coordinates` along `axis`, or -1 at the boundary of a mesh.
int find_torus_neighbor(const Slice *slice, const int32_t *coordinates, int axis, bool down);

// Returns true if the wraparound links of `axis` also shift by half the length of the longer axes.
bool is_axis_twisted(const Slice *slice, int axis);

bool can_twist_slice(const Chip *chip, const Slice *slice);
const char *format_slice_shape(Context *ctx, const Slice *slice); // "4x4x8"

// The classes of a device's links, for which concurrent collectives contend.
typedef enum {
    PORT_X_UP,
    PORT_X_DOWN,
    PORT_Y_UP,
    PORT_Y_DOWN,
    PORT_Z_UP,
    PORT_Z_DOWN,
    PORT_ON_CHIP, // between the two devices of a chip
    PORT_DCN,
    PORT_COUNT
} Port;
