// Converts an execution's totals to a KernelReport: time, bottleneck and required VMEM.
#include "kernel/body/interpreter.h"

#include <math.h>

#include "base/units.h"
#include "formats/mosaic/config.h"
#include "kernel/body/interpreter_state.h"

static double sum_buffer_bytes(const InterpreterInputs *inputs) {
    const KernelProgram *kernel = inputs->kernel;
    double bytes = kernel->allocated_bytes;
    for (int i = 0; i < kernel->argument_buffer_count; i++) {
        const KernelBuffer *buffer = &kernel->buffers.items[i];
        const Shape *array = get_buffer_array(inputs->call, buffer);
        bool is_in_place = array && array->memory_space == SPACE_VMEM && !buffer->index_map;
        if (buffer->memory == MEMORY_VMEM && !is_in_place && (array || buffer->is_used))
            bytes += buffer->buffer_count *
                     count_tiled_bytes(buffer->type->element, buffer->type->rank, buffer->type->dims);
    }
    return bytes;
}

// Values that do not fit in registers spill to VMEM. Real kernels compile even if their buffers plus their
// largest value exceed the limit, so the estimate is the maximum of the two.
static double estimate_required_vmem(const InterpreterInputs *inputs) {
    return fmax(sum_buffer_bytes(inputs), inputs->kernel->max_live_value_bytes);
}

static void check_vmem(Context *ctx, const InterpreterInputs *inputs, KernelReport *report) {
    const Chip *chip = inputs->chip;
    double declared_limit = get_declared_vmem_limit(ctx, inputs->call->attributes->backend_config);
    report->vmem_bytes = estimate_required_vmem(inputs);
    report->vmem_limit_bytes = declared_limit > 0 ? fmin(declared_limit, chip->vmem_size)
                                                  : chip->vmem_size * chip->vmem_scoped_share;
    if (is_within_vmem_limit(report->vmem_bytes, report->vmem_limit_bytes))
        return;
    const char *advice = report->vmem_bytes > chip->vmem_size
                             ? format_string(ctx, "a core has only %s, so its blocks must shrink",
                                             format_bytes(ctx, chip->vmem_size))
                             : "shrink its blocks, or raise its vmem_limit_bytes";
    add_warning(ctx,
                "kernel %s would not compile: it needs %s of VMEM, and its limit is %s; %s. It is timed as "
                "if it fitted",
                report->name, format_bytes(ctx, report->vmem_bytes),
                format_bytes(ctx, report->vmem_limit_bytes), advice);
}

static Bound find_bound(KernelReport *report) {
    const struct {
        const char *name;
        Bound bound;
        double time_s;
    } causes[] = {
        {"overhead", BOUND_LATENCY, report->overhead_s + fmax(report->dma_stall_s - report->dma_s, 0)},
        {"MXU", BOUND_MXU, report->mxu_s},
        {"vector unit", BOUND_VPU, report->vector_s},
        {"HBM", BOUND_HBM, report->dma_s},
        {"links", BOUND_LATENCY, report->link_stall_s},
    };
    int longest = 0;
    for (int i = 1; i < COUNT_OF(causes); i++)
        longest = causes[i].time_s > causes[longest].time_s ? i : longest;
    report->bound = causes[longest].name;
    return causes[longest].bound;
}

// The engine times the sends on the links. If the core stalls for their whole duration, sets
// has_trailing_sends and returns the seconds to exclude from the kernel's cost; otherwise returns 0.
static double defer_send_time(const Chip *chip, KernelReport *report) {
    double busiest_s = 0;
    for (int i = 0; i < report->sends.count; i++)
        busiest_s = fmax(busiest_s, report->sends.items[i].bytes / compute_ici_payload_rate(chip));
    report->has_trailing_sends = report->link_stall_s >= busiest_s;
    return report->has_trailing_sends ? busiest_s : 0;
}

OpCost summarize_kernel(Context *ctx, const InterpreterInputs *inputs, const KernelExecution *execution,
                        KernelReport *report) {
    const Chip *chip = inputs->chip;
    const KernelTotals *totals = &execution->totals;
    report->time_s = chip->kernel_launch + fmax(totals->time_s, totals->hbm_s);
    report->step_count = totals->step_count;
    report->core_count = execution->core_count;
    report->mxu_s = totals->mxu_s;
    report->vector_s = totals->vector_s;
    report->dma_s = totals->hbm_s;
    report->dma_stall_s = totals->dma_stall_s;
    report->link_stall_s = totals->link_stall_s;
    report->overhead_s = chip->kernel_launch + totals->overhead_s;
    report->padding_fraction = totals->padded_flops > 0 ? 1 - totals->flops / totals->padded_flops : 0;
    check_vmem(ctx, inputs, report);
    double running_s =
        fmax(report->time_s - chip->kernel_launch - defer_send_time(chip, report), totals->hbm_s);
    bool is_on_one_core = execution->core_count < get_cores_per_device(chip);
    return (OpCost){
        .time_s = chip->kernel_launch + running_s,
        .startup_s = chip->kernel_launch,
        .mxu_s = fmin(totals->mxu_s, running_s),
        .vpu_s = fmin(totals->vector_s, running_s),
        .hbm_s = totals->hbm_s,
        .flops = totals->flops,
        .hbm_bytes = totals->hbm_bytes,
        .bound = find_bound(report),
        .note = format_string(ctx, "%s grid step%s%s", format_count(ctx, totals->step_count),
                              totals->step_count == 1 ? "" : "s", is_on_one_core ? "; on one core" : ""),
        .kernel = report,
    };
}
