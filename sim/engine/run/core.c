// Executes each kind of task on a core. Every task ends with an event, so there is no recursion.
#include "base/arithmetic.h"
#include "engine/run/state.h"

// DMA queue capacity: a further start stalls the core until a transfer completes.
constexpr int MAX_IN_FLIGHT = 64;

void schedule_wakeup(Core *core, Time duration, void (*callback)(void *core)) {
    core->wakeup.callback = callback;
    schedule_event(&core->engine->queue, &core->wakeup, duration);
}

static void end_task(void *user_data) {
    Core *core = user_data;
    Time duration = core->engine->queue.now - core->start_time;
    record_task(core, core->task, (TaskTotals){.count = 1, .core_s = to_seconds(duration)});
    record_span(core, core->task, STREAM_CORE, core->start_time, duration, 0);
    run_next_task(core);
}

// Returns the core time of the current start or wait task. A core-driven collective is charged at its start.
// A wait also includes the rounds of a fused collective that no op advanced.
static Time compute_core_overhead(const Core *core) {
    const Task *task = core->task;
    if (task->kind != TASK_START && task->kind != TASK_WAIT)
        return 0;
    Time core_time = 0;
    if (task->kind == TASK_WAIT)
        core_time = max_int(to_time(task->cost.time_s) - (core->engine->queue.now - core->start_time), 0);
    else if (task->communication)
        core_time = to_time(compute_collective_core_time(core, task->communication) * core->slowdown);
    return saturating_add(core->engine->executable->issue_time, core_time);
}

// Ends the current task after `transfer` has completed and the core overhead has elapsed.
static void wait_for_transfer(Core *core, Transfer *transfer) {
    core->awaited_transfer = transfer && transfer->pending_operation_count ? transfer : nullptr;
    if (core->awaited_transfer)
        return;
    if (transfer)
        release_transfer(transfer);
    schedule_wakeup(core, compute_core_overhead(core), end_task);
}

static void execute_start_task(void *user_data) {
    Core *core = user_data;
    core->is_stalled = core->dma_queue_depth >= MAX_IN_FLIGHT && !is_on_channel(core->task);
    if (core->is_stalled)
        return;
    Transfer *transfer = begin_transfer(core, core->task);
    TransferSlot *slot = &core->slots[core->task->slot];
    if (slot->first)
        slot->last->next = transfer;
    else
        slot->first = transfer;
    slot->last = transfer;
    schedule_wakeup(core, compute_core_overhead(core), end_task);
}

// Returns nullptr if the start was in a branch that the core did not take.
static Transfer *dequeue_transfer(TransferSlot *slot) {
    Transfer *oldest = slot->first;
    slot->first = oldest ? oldest->next : nullptr;
    return oldest;
}

void on_transfer_completed(Transfer *transfer) {
    Core *core = transfer->core;
    if (core->awaited_transfer == transfer) {
        wait_for_transfer(core, transfer);
    } else if (core->is_stalled) {
        core->is_stalled = false;
        schedule_wakeup(core, 0, execute_start_task);
    }
}

void run_next_task(void *user_data) {
    Core *core = user_data;
    const Task *task = core->task = advance_to_next_task(core);
    if (!task)
        return;
    core->start_time = core->engine->queue.now;
    if (task->kind == TASK_START)
        execute_start_task(core);
    else if (task->kind == TASK_WAIT)
        wait_for_transfer(core, dequeue_transfer(&core->slots[task->slot]));
    else if (task->kind == TASK_COMPUTE && !core->in_flight_count) // no contention is possible
        schedule_wakeup(core, to_time(task->cost.time_s * core->slowdown_factor), end_task);
    else
        wait_for_transfer(core, begin_transfer(core, task));
}

void start_core(Core *core) {
    core->wakeup.user_data = core;
    core->slots = NEW_ARRAY(core->engine->ctx, TransferSlot, core->engine->executable->slot_count);
    enter_program(core);
    schedule_wakeup(core, core->engine->executable->overhead, run_next_task);
}
