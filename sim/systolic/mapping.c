// Each tile is loaded, operands stream through it, the pipeline drains, and output-stationary sums are read
// out. Shadow (double-buffered) weights hide most of the load and drain cycles.
#include "systolic/mapping.h"

#include "base/arithmetic.h"

const char *const dataflow_names[] = {"ws", "os", "is", nullptr};

SystolicMapping map_gemm_to_array(const SystolicShape *shape, Dataflow dataflow, GemmSize size) {
    SystolicMapping mapping = {.shape = *shape, .dataflow = dataflow, .size = size};
    int64_t lane_count = shape->input_rows_per_cycle;
    if (dataflow == DATAFLOW_OS) { // a PE has one accumulator per input row of a cycle
        mapping.row_extent = size.m;
        mapping.column_extent = size.n;
        mapping.stream_extent = size.k;
        mapping.row_tile_count = ceil_div(size.m, shape->row_count * lane_count);
        mapping.stream_cycles = size.k;
        mapping.readout_cycles = shape->row_count;
    } else {
        mapping.row_extent = size.k;
        mapping.column_extent = dataflow == DATAFLOW_WS ? size.n : size.m;
        mapping.stream_extent = dataflow == DATAFLOW_WS ? size.m : size.n;
        mapping.row_tile_count = ceil_div(size.k, shape->row_count);
        mapping.load_cycles = ceil_div(shape->row_count, shape->weight_rows_per_cycle);
        mapping.stream_cycles = ceil_div(mapping.stream_extent, lane_count);
        mapping.is_load_overlapped = shape->has_shadow_weights;
    }
    mapping.column_tile_count = ceil_div(mapping.column_extent, shape->column_count);
    return mapping;
}

CycleBreakdown compute_cycle_breakdown(const SystolicMapping *mapping) {
    double tile_count = (double)mapping->row_tile_count * (double)mapping->column_tile_count;
    double drain_cycles =
        mapping->shape.row_count + mapping->shape.column_count - 2; // hops from corner to corner
    CycleBreakdown cycles = {
        .load = tile_count * (double)mapping->load_cycles,
        .stream = tile_count * (double)mapping->stream_cycles,
        .drain = tile_count * drain_cycles,
        .readout = tile_count * (double)mapping->readout_cycles,
    };
    if (mapping->is_load_overlapped) { // later loads are exposed only where they exceed the stream time
        int64_t exposed_load_cycles = max_int(0, mapping->load_cycles - mapping->stream_cycles);
        cycles.load = (double)mapping->load_cycles + (tile_count - 1) * (double)exposed_load_cycles;
        cycles.drain = drain_cycles;
    }
    return cycles;
}

double compute_systolic_cycles(const SystolicShape *shape, int64_t m, int64_t n, int64_t k) {
    SystolicMapping mapping = map_gemm_to_array(shape, DATAFLOW_WS, (GemmSize){m, n, k});
    return sum_cycles(compute_cycle_breakdown(&mapping));
}
