// The closed-form cycle count of a GEMM on a systolic array of processing elements (PEs). The cycle-level
// steppers give the same count.
#pragma once

#include "base/context.h"

typedef struct {
    int row_count, column_count; // a weight tile is row_count of K by column_count of N
    int input_rows_per_cycle;    // of the M x K input
    int weight_rows_per_cycle;   // of the K x N weights
    bool has_shadow_weights;     // the next tile loads while inputs stream through the current tile
} SystolicShape;

// Weight-stationary, output-stationary or input-stationary.
typedef enum { DATAFLOW_WS, DATAFLOW_OS, DATAFLOW_IS, DATAFLOW_COUNT } Dataflow;

extern const char *const dataflow_names[DATAFLOW_COUNT + 1]; // ends with nullptr

// An M x K input times K x N weights. Sizes are at least 1.
typedef struct {
    int64_t m, n, k;
} GemmSize;

// The mapping of a GEMM to the array. The GEMM is split into array-sized tiles (SCALE-Sim's "folds").
typedef struct {
    SystolicShape shape;
    Dataflow dataflow;
    GemmSize size;
    int64_t row_extent, column_extent, stream_extent; // M, N and K, in the dataflow's order
    int64_t row_tile_count, column_tile_count;
    int64_t load_cycles, stream_cycles, readout_cycles; // per tile
    bool is_load_overlapped;                            // a tile loads while the previous tile streams
} SystolicMapping;

// Cycle counts, by the activity at the array's edge.
typedef struct {
    double load;    // waiting for a tile to load
    double stream;  // streaming operands in
    double drain;   // waiting for the last operands to cross the array
    double readout; // shifting out output-stationary sums
} CycleBreakdown;

static inline double sum_cycles(CycleBreakdown cycles) {
    return cycles.load + cycles.stream + cycles.drain + cycles.readout;
}

SystolicMapping map_gemm_to_array(const SystolicShape *shape, Dataflow dataflow, GemmSize size);
CycleBreakdown compute_cycle_breakdown(const SystolicMapping *mapping);

// Returns the weight-stationary cycles of an M x K by K x N GEMM, from the first weight in to the last sum
// out.
double compute_systolic_cycles(const SystolicShape *shape, int64_t m, int64_t n, int64_t k);

// The access counts and utilization of a GEMM on the array, optionally by SCALE-Sim's conventions.
typedef struct {
    double cycles;
    CycleBreakdown breakdown;
    double macs;                                     // useful multiply-adds
    double input_reads, weight_reads, output_writes; // elements that cross the array's edge
    double mapping_efficiency;                       // fraction of PEs that are not padding
    double utilization_cycles;                       // denominator of SCALE-Sim's "Compute Util"
} SystolicCounts;

SystolicCounts compute_systolic_counts(const SystolicMapping *mapping, CycleBreakdown breakdown,
                                       bool matches_scalesim);

// Adds the cycles, multiply-adds and accesses of `addend` to `total`.
void add_systolic_counts(SystolicCounts *total, const SystolicCounts *addend);
