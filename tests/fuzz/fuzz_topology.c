// A TopologyProto.
#include "fuzz/try_reader.h"
#include "machine/topology_proto.h"

static void check_input(Context *ctx, Source source) {
    TopologyProto topology = read_topology_proto(ctx, source);
    Chip chip = load_chip(ctx, "v4");
    create_slice_with_shape(ctx, &chip, topology.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
