// A user-defined graph topology, and collectives on it.
#include "fuzz/check_collectives.h"
#include "machine/graph/graph_topology.h"

static void check_input(Context *ctx, Source source) {
    Machine machine = *build_named_machine(ctx, "v5p-8");
    const GraphTopology *topology = read_edge_list(ctx, source, &machine.chip);
    machine.slice = create_graph_slice(ctx, &machine.chip, topology);
    check_collectives(ctx, &machine, &(NetworkConfig){});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
