// Interprets a kernel on each device to find the targets of its remote DMAs, and converts them to permutes.
#include "kernel/body/interpreter.h"

#include <math.h>

constexpr double MAX_INSTRUCTIONS_ALL_DEVICES = 5e7;
constexpr int SETUP_INSTRUCTION_COUNT = 2000; // as slow as creating an interpreter

typedef struct {
    LIST(int32_t) ids;
    double bytes;
} Permute;

// Adds the pair (`device`, its n-th target + `shift`) to permutes[n], for each n.
static void add_device(Context *ctx, Permute *permutes, const KernelExecution *execution, int32_t device,
                       int64_t shift, int device_count) {
    for (int i = 0, n = 0; i < execution->target_count; i++) {
        const RemoteTarget *target = &execution->targets[i];
        if (target->bytes == 0 || target->device < 0 || target->device >= device_count)
            continue;
        PUSH(ctx, &permutes[n].ids, device);
        PUSH(ctx, &permutes[n].ids, (int32_t)((target->device + shift) % device_count));
        permutes[n].bytes = fmax(permutes[n].bytes, target->bytes);
        n++;
    }
}

void find_kernel_sends(Context *ctx, InterpreterInputs inputs, int device_count, KernelExecution *execution,
                       KernelReport *report) {
    Permute *permutes = NEW_ARRAY(ctx, Permute, MAX_REMOTE_TARGETS);
    bool interprets_all_devices = (execution->instruction_count + SETUP_INSTRUCTION_COUNT) * device_count <=
                                  MAX_INSTRUCTIONS_ALL_DEVICES;
    if (!interprets_all_devices)
        add_warning(ctx,
                    "kernel %s is too long to interpret on every device; each is assumed to send to the same "
                    "device id offsets as device 0",
                    report->name);
    for (int device = 0; device < device_count; device++) {
        inputs.device = device;
        KernelExecution device_execution =
            interprets_all_devices && device > 0 ? interpret_kernel(ctx, &inputs) : *execution;
        add_device(ctx, permutes, &device_execution, device, interprets_all_devices ? 0 : device,
                   device_count);
        if (device_execution.totals.time_s > execution->totals.time_s)
            *execution = device_execution;
    }
    for (int n = 0; n < MAX_REMOTE_TARGETS && permutes[n].ids.count; n++)
        PUSH(ctx, &report->sends,
             (KernelSend){create_uniform_groups(ctx, permutes[n].ids.items, permutes[n].ids.count / 2, 2),
                          permutes[n].bytes});
}
