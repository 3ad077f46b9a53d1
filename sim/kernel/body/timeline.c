// Advances one core's timeline during interpretation: compute, DMAs and semaphore waits.
#include "kernel/body/timeline.h"

#include <math.h>

constexpr int MAX_PENDING_SIGNALS = 256; // per semaphore; further signals merge with the last

typedef struct {
    double amount, time_s;
    TileEventKind stall_kind;
} Signal;

typedef struct {
    SemaphoreId id;
    unsigned head, tail;
    Signal signals[MAX_PENDING_SIGNALS];
} Semaphore;

static void trace_basic_block(const CoreTimeline *timeline, CoreTime time) {
    double start_s = timeline->totals.time_s, end_s = start_s + time.time_s;
    int64_t step = (int64_t)timeline->totals.step_count;
    // The model does not order the units' work within a basic block.
    ComputeInterval interval = {time.time_s, .mxu_start_s = time.time_s - time.mxu_s, .mxu_s = time.mxu_s,
                                .first_vector_s = time.vector_s};
    if (time.mxu_s + time.vector_s > 0)
        trace_compute_interval(timeline->trace, step, start_s, end_s, interval);
    else
        trace_stall(timeline->trace, STALL_SCALAR, step, start_s, end_s);
}

void advance_compute_time(CoreTimeline *timeline, const BasicBlock *block) {
    KernelTotals *totals = &timeline->totals;
    if (timeline->trace)
        trace_basic_block(timeline, block->time);
    totals->time_s += block->time.time_s;
    if (block->time.mxu_s + block->time.vector_s > 0)
        totals->compute_s += block->time.time_s;
    else
        totals->overhead_s += block->time.time_s;
    totals->mxu_s += block->time.mxu_s;
    totals->vector_s += block->time.vector_s;
    totals->flops += block->work.flops;
    totals->padded_flops += block->work.padded_flops;
}

void advance_overhead_time(CoreTimeline *timeline, double cycles) {
    if (timeline->trace)
        trace_basic_block(timeline, (CoreTime){.time_s = cycles / timeline->chip->clock});
    timeline->totals.time_s += cycles / timeline->chip->clock;
    timeline->totals.overhead_s += cycles / timeline->chip->clock;
}

// Returns the DMA's completion time.
static double record_dma(CoreTimeline *timeline, TileEventKind kind, double start_s, double duration_s,
                         double bytes) {
    if (timeline->trace)
        timeline->last_dma =
            (TileEvent){kind, .start_s = start_s, .end_s = start_s + duration_s, .bytes = bytes};
    return start_s + duration_s;
}

void trace_last_dma(CoreTimeline *timeline, TracedBlock block, int steps_ahead) {
    timeline->last_dma.step = (int64_t)timeline->totals.step_count + steps_ahead;
    timeline->last_dma.block = block;
    trace_tile_event(timeline->trace, timeline->last_dma);
}

double start_local_dma(CoreTimeline *timeline, const Traffic *traffic, double bytes) {
    const Chip *chip = timeline->chip;
    double first_byte_s = timeline->totals.time_s +
                          (traffic->read_bytes > 0 ? chip->kernel_read_latency : chip->kernel_write_latency);
    if (traffic->read_bytes + traffic->written_bytes == 0)
        return record_dma(timeline, TILE_DMA_ON_CHIP, first_byte_s, bytes / REGISTER_BYTES / chip->clock,
                          bytes);
    double transfer_s = estimate_hbm_time(chip, traffic) / chip->hbm_vector_efficiency;
    timeline->totals.hbm_s += transfer_s;
    timeline->totals.hbm_bytes += traffic->read_bytes + traffic->written_bytes;
    timeline->hbm_free_s =
        record_dma(timeline, traffic->written_bytes > 0 ? TILE_DMA_OUT : TILE_DMA_IN,
                   fmax(timeline->hbm_free_s, first_byte_s), transfer_s * timeline->core_count,
                   traffic->read_bytes + traffic->written_bytes);
    return timeline->hbm_free_s;
}

double start_remote_dma(CoreTimeline *timeline, int64_t device, double bytes) {
    const Chip *chip = timeline->chip;
    int i = 0;
    while (i < timeline->target_count && timeline->targets[i].device != device)
        i++;
    if (i == MAX_REMOTE_TARGETS)
        fail(timeline->ctx, "it sends to more than %d devices", MAX_REMOTE_TARGETS);
    RemoteTarget *target = &timeline->targets[i];
    if (i == timeline->target_count) {
        *target = (RemoteTarget){.device = device};
        timeline->target_count++;
    }
    target->bytes += bytes;
    target->free_s = record_dma(timeline, TILE_DMA_REMOTE,
                                fmax(target->free_s, timeline->totals.time_s + chip->dma_latency),
                                bytes * timeline->core_count / compute_ici_payload_rate(chip), bytes);
    timeline->last_arrival_s = fmax(timeline->last_arrival_s, target->free_s + chip->ici_hop_latency);
    return target->free_s + chip->ici_hop_latency;
}

void wait_for_dma(CoreTimeline *timeline, double end_s, TileEventKind cause) {
    KernelTotals *totals = &timeline->totals;
    if (!(end_s > totals->time_s))
        return;
    // The epilogue's stall belongs to the last step, which step_count already includes.
    if (timeline->trace)
        trace_stall(timeline->trace, cause, (int64_t)totals->step_count - (cause == STALL_EPILOGUE),
                    totals->time_s, end_s);
    if (cause == STALL_LINK)
        totals->link_stall_s += end_s - totals->time_s;
    else
        totals->dma_stall_s += end_s - totals->time_s;
    totals->time_s = end_s;
}

void signal_semaphore(CoreTimeline *timeline, SemaphoreId id, double amount, double time_s,
                      TileEventKind stall_kind) {
    Semaphore *semaphore = map_get(&timeline->semaphores, &id, sizeof id);
    if (!semaphore) {
        semaphore = NEW(timeline->ctx, Semaphore);
        semaphore->id = id;
        map_put(timeline->ctx, &timeline->semaphores, &semaphore->id, sizeof id, semaphore);
    }
    if (semaphore->tail - semaphore->head == MAX_PENDING_SIGNALS)
        amount += semaphore->signals[--semaphore->tail % MAX_PENDING_SIGNALS].amount;
    semaphore->signals[semaphore->tail++ % MAX_PENDING_SIGNALS] = (Signal){amount, time_s, stall_kind};
}

void wait_for_semaphore(CoreTimeline *timeline, SemaphoreId id, double amount) {
    Semaphore *semaphore = map_get(&timeline->semaphores, &id, sizeof id);
    while (semaphore && amount > 0 && semaphore->head != semaphore->tail) {
        Signal *signal = &semaphore->signals[semaphore->head % MAX_PENDING_SIGNALS];
        wait_for_dma(timeline, signal->time_s, signal->stall_kind);
        double consumed = fmin(amount, signal->amount);
        amount -= consumed;
        signal->amount -= consumed;
        semaphore->head += signal->amount <= 0;
    }
    // The remaining amount is signaled by a device that indexes the semaphore by its own id.
    if (amount > 0)
        wait_for_dma(timeline, timeline->last_arrival_s, STALL_LINK);
}

void extrapolate_totals(CoreTimeline *timeline, const KernelTotals *before, double multiplier) {
    for (int i = 0; i < COUNT_OF(before->fields); i++)
        timeline->totals.fields[i] += multiplier * (timeline->totals.fields[i] - before->fields[i]);
}
