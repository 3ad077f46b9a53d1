// The tile-level trace of one op. A long op keeps only its first and last events; the totals cover all
// events.
#pragma once

#include "chip/cost.h"
#include "chip/mxu.h"

constexpr int MAX_TRACED_OPERANDS = 12;
constexpr int NO_OPERAND = -1;
constexpr int NO_BUFFER = -1;

typedef enum : int {
    TILE_DMA_IN,      // from HBM
    TILE_DMA_OUT,     // to HBM
    TILE_DMA_ON_CHIP, // between on-chip buffers
    TILE_DMA_REMOTE,  // to another device
    TILE_USE,         // the core reads or writes a block in VMEM
    TILE_MXU,         // within a TILE_COMPUTE
    TILE_VECTOR,      // within a TILE_COMPUTE
    // The core is always in exactly one of the following states.
    TILE_COMPUTE,
    STALL_STARTUP,
    STALL_PROLOGUE, // waiting for the first input blocks
    STALL_INPUT,    // waiting for a later input block
    STALL_OUTPUT,   // waiting for a free output buffer
    STALL_EPILOGUE, // waiting for the last output DMA
    STALL_VMEM,     // contention with DMAs for VMEM ports
    STALL_SCALAR,   // waiting for the scalar unit
    STALL_LINK,     // waiting for another device
    STALL_SLOWDOWN, // the op's time beyond its simulated events
    TILE_EVENT_KIND_COUNT
} TileEventKind;

extern const char *const tile_event_names[TILE_EVENT_KIND_COUNT];

// One of an operand's blocks, while it is in VMEM.
typedef struct {
    int operand;             // index in TileTrace.operands, or NO_OPERAND
    int64_t sequence_number; // selects the buffer modulo buffer_count; NO_BUFFER for manual DMAs
    int64_t row, column;
} TracedBlock;

typedef struct {
    TileEventKind kind;
    int64_t step;
    double start_s, end_s;
    double bytes; // to or from HBM, or sent
    TracedBlock block;
} TileEvent;

typedef struct {
    const char *name, *block_shape;
    const char *memory_name; // the memory that holds the whole array
    bool is_result;
    int buffer_count; // 0 if no pipeline copies its blocks
    double block_bytes;
    int64_t rows, columns; // of blocks
} TracedOperand;

// One uninterrupted interval of compute, without contention.
typedef struct {
    double duration_s;
    double mxu_start_s, mxu_s;
    double first_vector_s, last_vector_s; // at its start and at its end
} ComputeInterval;

typedef struct {
    Context *ctx;
    // The caller sets these before start_tile_trace().
    int64_t step_count;
    int core_count;      // running in parallel
    bool is_single_core; // the events cover only the slowest core
    LIST(TracedOperand) operands;
    GemmShape gemm; // a tile, or a kernel's longest matmul; batch is 0 if there is none
    MxuSchedule schedule;

    double time_s, startup_s, simulated_s; // the arguments of start_tile_trace()
    double total_s[TILE_EVENT_KIND_COUNT], total_bytes[TILE_EVENT_KIND_COUNT];
    LIST(TileEvent) events;
    double skipped_from_s, skipped_to_s; // the interval with dropped events; equal if none

    TileEvent open_stall; // the latest stall, which may still be extended
    TileEvent *tail_events;
    int64_t tail_event_count;
} TileTrace;

// Event times run from 0 to `simulated_s`. They are mapped linearly onto [startup_s, time_s], where `time_s`
// is the op's duration in the engine.
void start_tile_trace(TileTrace *trace, double startup_s, double simulated_s, double time_s);

void trace_tile_event(TileTrace *trace, TileEvent event);
void trace_stall(TileTrace *trace, TileEventKind cause, int64_t step, double start_s, double end_s);

// Records `interval` unscaled from `start_s`, and the remaining time until `end_s` as stalls.
void trace_compute_interval(TileTrace *trace, int64_t step, double start_s, double end_s,
                            ComputeInterval interval);

// Sorts `events` by start time.
void finish_tile_trace(TileTrace *trace);

// Fills `trace` with the tiles of a matmul, simulated as in cycle-level mode (--step).
// Requires cost->tiles. `time_s` is the op's duration. Returns false if there are too many steps to trace.
bool trace_matmul(TileTrace *trace, const OpCost *cost, double time_s);
