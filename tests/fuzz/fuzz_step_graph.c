// A custom collective, as MSCCL XML or a traffic matrix, which is read, verified and simulated.
#include "formats/network/step_graph.h"
#include "fuzz/try_reader.h"
#include "machine/topology/fabric.h"
#include "network/routes.h"
#include "network/step_graph/steps.h"

constexpr int MAX_RANKS = 16;

static void check_input(Context *ctx, Source source) {
    bool is_xml = source.data[0] == '<';
    StepGraph *graph = is_xml ? read_msccl(ctx, source) : read_traffic(ctx, source);
    if (is_xml)
        verify_step_graph(ctx, graph);
    if (graph->rank_count > MAX_RANKS)
        return;
    static const int32_t devices[MAX_RANKS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Fabric *fabric = create_fabric(ctx, build_named_machine(ctx, "v6e-16"));
    Algorithm algorithm = {graph->name, nullptr, graph->is_pipelined, graph};
    find_routes(ctx, fabric, create_uniform_groups(ctx, devices, 1, graph->rank_count), graph->kind,
                &algorithm, (XlaConditions){});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
