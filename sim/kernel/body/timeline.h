// One TensorCore's timeline in a kernel. The core executes in order, and DMAs are asynchronous, with one FIFO
// queue for HBM and one per remote device. Semaphores signal their completion.
#pragma once

#include "base/map.h"
#include "chip/hbm.h"
#include "chip/tiles/trace.h"
#include "kernel/body/program.h"

constexpr int MAX_REMOTE_TARGETS = 256;

// Every field is additive, so a partial execution can be extrapolated.
typedef union {
    struct {
        double time_s;
        double mxu_s, vector_s, hbm_s;                           // busy times
        double compute_s, dma_stall_s, link_stall_s, overhead_s; // sum to time_s
        double hbm_bytes, flops, padded_flops, step_count;
    };
    double fields[12];
} KernelTotals;

static_assert(sizeof(KernelTotals) == sizeof((KernelTotals){0}.fields), "`all` is every sum");

// The DMA queue to one remote device.
typedef struct {
    int64_t device;
    double bytes;
    double free_s; // when the link becomes idle
} RemoteTarget;

typedef struct {
    Context *ctx;
    const Chip *chip;
    int core_count; // that share HBM and the links
    KernelTotals totals;
    double hbm_free_s;
    Map semaphores;
    int target_count;
    RemoteTarget targets[MAX_REMOTE_TARGETS]; // in the order of their first use
    double last_arrival_s;                    // from another device
    TileTrace *trace;                         // or nullptr
    TileEvent last_dma;                       // for trace_last_dma()
} CoreTimeline;

typedef struct {
    int64_t buffer, offset;
} SemaphoreId;

void advance_compute_time(CoreTimeline *timeline, const BasicBlock *block);
void advance_overhead_time(CoreTimeline *timeline, double cycles);

// Each returns the DMA's completion time. By symmetry, a device is assumed to receive what it sends.
double start_local_dma(CoreTimeline *timeline, const Traffic *traffic, double bytes);
double start_remote_dma(CoreTimeline *timeline, int64_t device, double bytes);

// Traces the last DMA started, which transfers `block` for the current step plus `steps_ahead`.
void trace_last_dma(CoreTimeline *timeline, TracedBlock block, int steps_ahead);

void wait_for_dma(CoreTimeline *timeline, double end_s, TileEventKind cause);

// Adds `amount` at `time_s`. A wait for this signal is traced as `stall_kind`.
void signal_semaphore(CoreTimeline *timeline, SemaphoreId id, double amount, double time_s,
                      TileEventKind stall_kind);
void wait_for_semaphore(CoreTimeline *timeline, SemaphoreId id, double amount);

// Adds `multiplier` times the increase of each total since `before`.
void extrapolate_totals(CoreTimeline *timeline, const KernelTotals *before, double multiplier);
