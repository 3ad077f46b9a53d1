// Reports the wait-for chain when the event queue is empty and a core is still blocked.
#include "base/buffer.h"
#include "engine/run/state.h"

constexpr int MAX_REPORTED_CHAIN_LENGTH = 6;

static const Core *get_core(const Engine *engine, int device) {
    return &engine->cores[engine->folding.class_of[device]];
}

// Appends the state of `device` to `message`. Returns the device that it waits for, or -1.
static int describe_wait(const Engine *engine, int device, Buffer *message) {
    const Core *core = get_core(engine, device);
    if (core->is_finished) {
        buffer_puts(message, "has finished");
        return -1;
    }
    buffer_printf(message, "waits in %s for ", core->task->instruction->name);
    int missing_device =
        core->awaited_transfer ? find_missing_participant(engine, core->awaited_transfer, device) : -1;
    if (missing_device < 0)
        buffer_puts(message, "one of its earlier transfers to end");
    else
        buffer_printf(message, "device %d", missing_device);
    return missing_device;
}

static bool has_assumed_control_flow(const Engine *engine) {
    for (int task = 0; task < engine->executable->tasks.count; task++)
        if (engine->control_flow[task].has_shorter_path)
            return true;
    return false;
}

void fail_if_deadlocked(const Engine *engine) {
    const Core *blocked = engine->cores;
    while (blocked < engine->cores + engine->folding.class_count && blocked->is_finished)
        blocked++;
    if (blocked == engine->cores + engine->folding.class_count)
        return;
    Buffer message = buffer_new(engine->ctx);
    int first = engine->folding.representative[blocked->class];
    buffer_printf(&message, "device %d ", first);
    int device = describe_wait(engine, first, &message);
    for (int chain_length = 1; device >= 0 && device != first && chain_length < MAX_REPORTED_CHAIN_LENGTH;
         chain_length++) {
        buffer_puts(&message, ", which ");
        device = describe_wait(engine, device, &message);
    }
    if (device >= 0 && device != first)
        buffer_puts(&message, ", and so on");
    if (has_assumed_control_flow(engine))
        buffer_puts(&message, "; that may be because a branch or a trip count was assumed");
    fail_at(engine->ctx, get_instruction_position(engine->executable->module, blocked->task->instruction),
            "the program cannot finish: %s", message.data);
}
