// Transfers, and their operations on one device's HBM, PCIe and SparseCores.
#include "base/arithmetic.h"
#include "chip/cost_analysis/prefetched.h"
#include "engine/run/state.h"

static void end_transfer(Transfer *transfer) {
    Core *core = transfer->core;
    const Task *task = transfer->task;
    core->in_flight_count--;
    core->dma_queue_depth -= !is_on_channel(task);
    ASSERT(core->engine->ctx, core->dma_queue_depth >= 0 && core->dma_queue_depth <= core->in_flight_count);
    if (task->kind != TASK_COMPUTE) {
        Time duration = core->engine->queue.now - transfer->issue_time;
        record_task(core, task, (TaskTotals){.background_s = to_seconds(duration)});
        // A recv is posted long before data moves, so only the sender's stream shows the transfer.
        if (duration && (!task->communication || task->communication->has_role[ROLE_SENDER]))
            record_span(core, task, task->stream, transfer->issue_time, duration, 0);
    }
    on_transfer_completed(transfer);
}

static void decrement_pending_operations(Transfer *transfer) {
    if (!--transfer->pending_operation_count)
        end_transfer(transfer);
}

void complete_operation_part(LocalOperation *operation) {
    Engine *engine = operation->transfer->core->engine;
    ASSERT(engine->ctx,
           operation->pending_part_count > 0 && operation->transfer->pending_operation_count > 0);
    if (--operation->pending_part_count)
        return;
    operation->next = engine->free_operations;
    engine->free_operations = operation;
    decrement_pending_operations(operation->transfer);
}

static void end_flow(void *user_data);

static void begin_flow(LocalOperation *operation) {
    const Core *core = operation->transfer->core;
    operation->flow = (Flow){operation->request.usages, operation->request.usage_count,
                             core->class * DEVICE_RESOURCE_COUNT, end_flow, .user_data = operation};
    const Task *task = operation->transfer->task;
    operation->flow.is_low_priority =
        task->kind == TASK_START && get_frontend_attribute(task->instruction, LOW_PRIORITY);
    start_flow(core->engine->solver, &operation->flow, operation->request.duration);
}

static void dispatch_serial_queue(Core *core) {
    unsigned occupied = 0;
    for (LocalOperation *operation = core->serial_queue; operation; operation = operation->next_queued) {
        if (operation->is_queued && !(operation->request.serial_resource_mask & occupied)) {
            operation->is_queued = false;
            begin_flow(operation);
        }
        occupied |= operation->request.serial_resource_mask;
    }
}

// Returns the pointer to `operation` in the core's serial queue; for nullptr, the tail pointer.
static LocalOperation **find_queue_slot(Core *core, const LocalOperation *operation) {
    LocalOperation **slot = &core->serial_queue;
    while (*slot != operation)
        slot = &(*slot)->next_queued;
    return slot;
}

static void end_flow(void *user_data) {
    LocalOperation *operation = user_data;
    if (operation->request.serial_resource_mask) {
        *find_queue_slot(operation->transfer->core, operation) = operation->next_queued;
        dispatch_serial_queue(operation->transfer->core);
    }
    complete_operation_part(operation);
}

static void end_latency(void *user_data) {
    LocalOperation *operation = user_data;
    operation->is_queued = operation->request.serial_resource_mask != 0;
    if (operation->is_queued)
        dispatch_serial_queue(operation->transfer->core);
    else
        begin_flow(operation);
}

void start_local_operation(LocalOperation *operation, ResourceRequest request) {
    Core *core = operation->transfer->core;
    operation->request = request;
    operation->next_queued = nullptr;
    operation->is_queued = false;
    if (request.serial_resource_mask)
        *find_queue_slot(core, nullptr) = operation;
    operation->latency = (Event){.callback = end_latency, .user_data = operation};
    schedule_event(&core->engine->queue, &operation->latency, request.latency);
}

LocalOperation *add_local_operation(Transfer *transfer, int part_count) {
    Engine *engine = transfer->core->engine;
    LocalOperation *operation =
        engine->free_operations ? engine->free_operations : NEW(engine->ctx, LocalOperation);
    engine->free_operations = operation->next;
    operation->transfer = transfer;
    operation->pending_part_count = part_count;
    transfer->pending_operation_count++;
    return operation;
}

Transfer *begin_transfer(Core *core, const Task *task) {
    Engine *engine = core->engine;
    Transfer *transfer = engine->free_transfers ? engine->free_transfers : NEW(engine->ctx, Transfer);
    engine->free_transfers = transfer->next;
    // The initial count of 1 prevents completion until all operations are added. On a device that does not
    // participate, the transfer completes immediately.
    *transfer = (Transfer){core, task, engine->queue.now, .pending_operation_count = 1};
    core->in_flight_count++;
    core->dma_queue_depth += !is_on_channel(task);
    if (task->communication) {
        join_all_rendezvous(transfer);
    } else {
        ResourceRequest request =
            make_op_request(&task->cost, task->kind == TASK_COMPUTE ? core->slowdown_factor : core->slowdown);
        if (task->kind == TASK_START)
            request.latency = saturating_add(request.latency, engine->executable->issue_time);
        start_local_operation(add_local_operation(transfer, 1), request);
    }
    decrement_pending_operations(transfer);
    return transfer;
}

void release_transfer(Transfer *transfer) {
    Engine *engine = transfer->core->engine;
    ASSERT(engine->ctx, transfer->pending_operation_count == 0);
    transfer->next = engine->free_transfers;
    engine->free_transfers = transfer;
}
