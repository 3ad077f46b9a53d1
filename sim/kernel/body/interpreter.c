// Partitions the grid across a device's cores, interprets each partition, and sums the results.
#include "kernel/body/interpreter.h"

#include <string.h>

#include "base/arithmetic.h"
#include "kernel/body/interpreter_state.h"

constexpr double MAX_TOTAL = 1e24; // of seconds, bytes or FLOPs

typedef struct {
    const InterpreterInputs *inputs;
    KernelExecution execution;
    int traced_core;
    TileTrace *trace;
    double *result; // receives the elements of the recorded buffer
    bool has_result;
} InterpreterJob;

static Interpreter *create_interpreter(Context *ctx, InterpreterJob *job) {
    const KernelProgram *kernel = job->inputs->kernel;
    int value_count = kernel->module->value_types.count;
    Interpreter *interpreter = NEW(ctx, Interpreter);
    *interpreter = (Interpreter){
        ctx,
        job->inputs,
        &job->execution,
        {.ctx = ctx, .chip = job->inputs->chip, .trace = job->trace},
        .registers = copy_array(ctx, kernel->initial_registers, (size_t)value_count, sizeof(int64_t)),
        .views = NEW_ARRAY(ctx, View *, value_count),
        .is_branch_taken = NEW_ARRAY(ctx, bool, value_count),
        .buffers = NEW_ARRAY(ctx, BufferState, kernel->buffers.count),
        .remaining_instructions = job->inputs->instruction_budget};
    initialize_buffers(interpreter);
    // Dynamic grid sizes are the call's first operands.
    for (int axis = 0, size_operand = 0; axis < kernel->grid.count; axis++) {
        int64_t size = kernel->grid.items[axis];
        if (size == MLIR_DYNAMIC && count_shape_elements(get_operand(job->inputs->call, size_operand)->shape))
            size = resolve_length(interpreter, read_operand_element(interpreter, size_operand++, 0), 1);
        interpreter->grid[axis] = max_int(size, 0);
    }
    return interpreter;
}

static void add_targets(KernelExecution *execution, const CoreTimeline *timeline) {
    for (int i = 0; i < timeline->target_count; i++) {
        int k = 0;
        while (k < execution->target_count && execution->targets[k].device != timeline->targets[i].device)
            k++;
        if (k == MAX_REMOTE_TARGETS)
            fail(timeline->ctx, "it sends to more than %d devices", MAX_REMOTE_TARGETS);
        if (k == execution->target_count)
            execution->target_count++;
        execution->targets[k].device = timeline->targets[i].device;
        execution->targets[k].bytes += timeline->targets[i].bytes;
    }
}

static void add_core(KernelExecution *execution, const Interpreter *interpreter) {
    KernelTotals sum = execution->totals, core = interpreter->timeline.totals;
    execution->totals = core.time_s > sum.time_s ? core : sum;
    execution->totals.hbm_s = sum.hbm_s + core.hbm_s;
    execution->totals.hbm_bytes = sum.hbm_bytes + core.hbm_bytes;
    execution->totals.flops = sum.flops + core.flops;
    execution->totals.padded_flops = sum.padded_flops + core.padded_flops;
    execution->totals.step_count = sum.step_count + core.step_count;
    execution->instruction_count +=
        interpreter->inputs->instruction_budget - interpreter->remaining_instructions;
    execution->is_extrapolated |= interpreter->remaining_instructions < 0;
    add_targets(execution, &interpreter->timeline);
}

static const Interpreter *interpret_core(Context *ctx, InterpreterJob *job, int core) {
    int axis = job->inputs->kernel->parallel_axis;
    Interpreter *interpreter = create_interpreter(ctx, job);
    int64_t size = axis < 0 ? 1 : interpreter->grid[axis];
    job->execution.core_count =
        (int)min_int(max_int(size, 1), (int64_t)get_cores_per_device(job->inputs->chip));
    interpreter->timeline.core_count = job->execution.core_count;
    int64_t size_per_core = ceil_div(size, job->execution.core_count),
            first = min_int(saturating_multiply(core, size_per_core), size);
    execute_grid(interpreter, first, first + min_int(size_per_core, size - first));
    return interpreter;
}

static void interpret_cores(Context *ctx, void *argument) {
    InterpreterJob *job = argument;
    for (int core = 0; core < job->execution.core_count; core++) {
        const Interpreter *interpreter = interpret_core(ctx, job, core);
        if (interpreter->timeline.totals.time_s > job->execution.totals.time_s)
            job->execution.slowest_core = core;
        add_core(&job->execution, interpreter);
    }
}

static void interpret_traced_core(Context *ctx, void *argument) {
    InterpreterJob *job = argument;
    interpret_core(ctx, job, job->traced_core);
}

const KernelBuffer *find_scalar_result(const KernelProgram *kernel, const Instruction *call, int index) {
    const KernelBuffer *result = nullptr;
    for (int i = 0; i < kernel->argument_buffer_count; i++)
        result = kernel->buffers.items[i].result_index == index ? &kernel->buffers.items[i] : result;
    if (!result || (result->memory != MEMORY_SMEM && result->memory != MEMORY_HBM) || kernel->is_remote)
        return nullptr;
    return count_shape_elements(get_buffer_array(call, result)) <= MAX_TRACKED_ELEMENTS ? result : nullptr;
}

static void record_result(Context *ctx, void *argument) {
    InterpreterJob *job = argument;
    const KernelBuffer *buffer = job->inputs->recorded_buffer;
    Interpreter *interpreter = create_interpreter(ctx, job);
    int axis = job->inputs->kernel->parallel_axis;
    interpreter->timeline.core_count = 1;
    execute_grid(interpreter, 0, axis < 0 ? 1 : interpreter->grid[axis]);
    const BufferState *state = &interpreter->buffers[buffer - job->inputs->kernel->buffers.items];
    if (!state->elements ||
        state->count != count_shape_elements(get_buffer_array(job->inputs->call, buffer)) ||
        interpreter->remaining_instructions < 0 || job->execution.length_dependence != NO_DEPENDENCE ||
        job->execution.branch_dependence != NO_DEPENDENCE)
        return;
    job->has_result = true;
    for (int64_t i = 0; i < state->count; i++)
        job->result[i] = (double)(is_unknown(state->elements[i]) ? UNKNOWN_DATA : state->elements[i]);
}

const double *record_kernel_result(Context *ctx, InterpreterInputs inputs, const KernelBuffer *buffer) {
    inputs.recorded_buffer = buffer;
    InterpreterJob job = {
        &inputs, .execution = {.branch_dependence = NO_DEPENDENCE, .length_dependence = NO_DEPENDENCE},
        .result = NEW_ARRAY(ctx, double, count_shape_elements(get_buffer_array(inputs.call, buffer)) + 1)};
    run_in_child_context(ctx, record_result, &job);
    return job.has_result ? job.result : nullptr;
}

void trace_core(Context *ctx, const InterpreterInputs *inputs, int core, TileTrace *trace) {
    run_in_child_context(ctx, interpret_traced_core,
                         &(InterpreterJob){inputs, .traced_core = core, .trace = trace});
}

KernelExecution interpret_kernel(Context *ctx, const InterpreterInputs *inputs) {
    InterpreterJob job = {inputs, .execution = {.core_count = 1,
                                                .device = inputs->device,
                                                .branch_dependence = NO_DEPENDENCE,
                                                .length_dependence = NO_DEPENDENCE}};
    run_in_child_context(ctx, interpret_cores, &job);
    for (int i = 0; i < COUNT_OF(job.execution.totals.fields); i++)
        if (!(job.execution.totals.fields[i] < MAX_TOTAL))
            fail(ctx, "its time, bytes or FLOPs exceed %g", MAX_TOTAL);
    return job.execution;
}
