// The stationary operand crosses the array's edge once; the others cross it once per tile that uses them.
#include "systolic/mapping.h"

// SCALE-Sim omits the output-stationary readout cycles, but counts an extra write per row and column of each
// tile. In the other dataflows, its utilization counts the skew across a tile's columns twice.
static void apply_scalesim_conventions(const SystolicMapping *mapping, SystolicCounts *counts) {
    double tile_count = (double)mapping->row_tile_count * (double)mapping->column_tile_count;
    counts->breakdown.readout = 0;
    counts->utilization_cycles = sum_cycles(counts->breakdown);
    counts->cycles = counts->utilization_cycles - 1; // SCALE-Sim reports the 0-based index of the last cycle
    if (mapping->dataflow == DATAFLOW_OS)
        counts->output_writes += tile_count * (mapping->shape.row_count + mapping->shape.column_count);
    else
        counts->utilization_cycles += tile_count * (mapping->shape.column_count - 1);
}

SystolicCounts compute_systolic_counts(const SystolicMapping *mapping, CycleBreakdown breakdown,
                                       bool matches_scalesim) {
    double m = (double)mapping->size.m, n = (double)mapping->size.n, k = (double)mapping->size.k;
    double row_tile_count = (double)mapping->row_tile_count,
           column_tile_count = (double)mapping->column_tile_count;
    double mapped_pe_count =
        row_tile_count * column_tile_count * mapping->shape.row_count * mapping->shape.column_count;
    SystolicCounts counts = {
        .cycles = sum_cycles(breakdown),
        .breakdown = breakdown,
        .macs = m * n * k,
        .input_reads = m * k,
        .weight_reads = k * n,
        .output_writes = m * n,
        .utilization_cycles = sum_cycles(breakdown),
    };
    if (mapping->dataflow == DATAFLOW_WS) {
        counts.input_reads *= column_tile_count;
        counts.output_writes *= row_tile_count;
    } else if (mapping->dataflow == DATAFLOW_IS) {
        counts.weight_reads *= column_tile_count;
        counts.output_writes *= row_tile_count;
    } else {
        counts.input_reads *= column_tile_count;
        counts.weight_reads *= row_tile_count;
        mapped_pe_count *=
            mapping->shape.input_rows_per_cycle; // a PE has one accumulator per input row of a cycle
    }
    counts.mapping_efficiency =
        (double)mapping->row_extent * (double)mapping->column_extent / mapped_pe_count;
    if (matches_scalesim)
        apply_scalesim_conventions(mapping, &counts);
    return counts;
}

void add_systolic_counts(SystolicCounts *total, const SystolicCounts *addend) {
    total->cycles += addend->cycles;
    total->breakdown.load += addend->breakdown.load;
    total->breakdown.stream += addend->breakdown.stream;
    total->breakdown.drain += addend->breakdown.drain;
    total->breakdown.readout += addend->breakdown.readout;
    total->macs += addend->macs;
    total->input_reads += addend->input_reads;
    total->weight_reads += addend->weight_reads;
    total->output_writes += addend->output_writes;
}
