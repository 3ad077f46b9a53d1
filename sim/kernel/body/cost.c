// Estimates a kernel's cost from its body: decodes, lowers and interprets it, and warns about assumptions.
// Results are cached, so equivalent calls are interpreted once.
#include "kernel/body/cost.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"
#include "formats/mosaic/config.h"
#include "kernel/analytical/call.h"
#include "kernel/body/interpreter.h"
#include "kernel/body/interpreter_state.h"
#include "kernel/body/trace.h"

constexpr double MAX_INTERPRETED_INSTRUCTIONS = 1e8; // per core; about 0.5 s of host time

typedef struct {
    KernelBodyCache *cache;
    const Instruction *call;
    AnalyticalModel analytical_model;
    EncodedBody body;
    const char *kernel_name;
    Buffer key; // cache key of the program, then extended for the cost
    const KernelProgram *kernel;
    OperandData *operands;
    const InterpreterInputs *inputs; // of the estimate, while its bounds are computed
    const KernelExecution *execution;
    OpCost cost;
    int result_index; // the `index` of evaluate_kernel_result()
    const double *result;
} BodyJob;

// Appends the address of the first equal array, so keys stay short. `bytes` must outlive the cache.
static void add_interned_to_key(BodyJob *job, const void *bytes, size_t size) {
    const void *interned =
        bytes ? map_add(job->cache->ctx, &job->cache->interned, bytes, size, bytes) : nullptr;
    buffer_write(&job->key, &interned, sizeof interned);
}

static void add_shape_to_key(BodyJob *job, const Shape *shape) {
    const int64_t header[] = {shape->type, shape->memory_space, shape->rank, shape->element_count};
    buffer_write(&job->key, header, sizeof header);
    buffer_write(&job->key, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    for (int i = 0; i < shape->element_count; i++)
        add_shape_to_key(job, shape->elements[i]);
}

static void cache_value(BodyJob *job, Map *map, const void *value) {
    Context *ctx = job->cache->ctx;
    map_put(ctx, map, copy_array(ctx, job->key.data, job->key.size, 1), job->key.size, value);
}

static void get_lowered_program(Context *ctx, void *argument) {
    BodyJob *job = argument;
    job->key = buffer_new(ctx);
    add_interned_to_key(job, job->body.text, job->body.length);
    add_shape_to_key(job, job->call->shape);
    for (int i = 0; i < job->call->operands.count; i++)
        add_shape_to_key(job, get_operand(job->call, i)->shape);
    job->kernel = map_get(&job->cache->programs, job->key.data, job->key.size);
    if (job->kernel)
        return;
    job->kernel = lower_kernel(ctx, job->cache->chip, read_encoded_body(ctx, job->body), job->call);
    cache_value(job, &job->cache->programs, job->kernel);
}

// Evaluates the integer operands. Operands in VMEM cannot affect control flow and are skipped.
static void resolve_operands(BodyJob *job) {
    const Instruction *call = job->call;
    bool *is_in_vmem = NEW_ARRAY(job->cache->ctx, bool, call->operands.count);
    for (int i = 0; i < job->kernel->buffers.count; i++)
        if (job->kernel->buffers.items[i].operand_index >= 0)
            is_in_vmem[job->kernel->buffers.items[i].operand_index] =
                job->kernel->buffers.items[i].memory == MEMORY_VMEM;
    job->operands = NEW_ARRAY(job->cache->ctx, OperandData, call->operands.count);
    for (int i = 0; i < call->operands.count; i++) {
        const Shape *shape = get_operand(call, i)->shape;
        if (!is_in_vmem[i] && (element_types[shape->type].kind == NUMBER_INTEGER || shape->type == TYPE_PRED))
            job->operands[i].values = get_operand_elements(job->cache->values, call, i);
        add_interned_to_key(job, job->operands[i].values,
                            (size_t)count_shape_elements(shape) * sizeof(double));
        // Equal values have different bounds if assumed than if user-specified.
        const double *skewed = job->operands[i].values
                                   ? find_alternative_values(job->cache->values, call, i, GROUPS_FIRST_ONLY)
                                   : nullptr;
        add_interned_to_key(job, skewed ? skewed : job->operands[i].values,
                            (size_t)count_shape_elements(shape) * sizeof(double));
    }
}

static const char *format_operand_hint(const BodyJob *job, int operand_index) {
    if (operand_index < 0)
        return "";
    return format_string(job->cache->ctx, "; give it with --operand-values '%s:%d=VALUES'", job->kernel_name,
                         operand_index);
}

static void warn_of_assumptions(const BodyJob *job, const KernelExecution *execution) {
    Context *ctx = job->cache->ctx;
    for (int i = 0; i < job->call->operands.count; i++) {
        const OperandData *data = &job->operands[i];
        if (data->is_assumed)
            add_warning(ctx,
                        "kernel %s reads lengths from data that the HLO does not contain, so each is assumed "
                        "to be %" PRId64 "%s",
                        job->kernel_name, data->first + data->step, format_operand_hint(job, i));
    }
    if (execution->length_dependence != NO_DEPENDENCE)
        add_warning(ctx,
                    "kernel %s has a loop or a DMA with a data-dependent length, so it is assumed to run "
                    "once, on its whole array%s",
                    job->kernel_name, format_operand_hint(job, execution->length_dependence));
    if (execution->branch_dependence != NO_DEPENDENCE)
        add_warning(
            ctx,
            "kernel %s branches on data that the HLO does not contain, so the longer branch is assumed%s",
            job->kernel_name, format_operand_hint(job, execution->branch_dependence));
    if (execution->is_extrapolated)
        add_warning(ctx,
                    "kernel %s exceeded the interpreter's limit of %.0g scalar instructions per core; the "
                    "time of its remaining iterations is extrapolated",
                    job->kernel_name, MAX_INTERPRETED_INSTRUCTIONS);
    if (job->kernel->unknown_ops.count)
        add_warning(ctx, "kernel %s has unknown ops, each timed as one ALU op: %s", job->kernel_name,
                    join_strings(ctx, job->kernel->unknown_ops, ", "));
}

// Interprets the body again for each distribution of the assumed group sizes that changes an operand.
static void add_group_size_bounds(const BodyJob *job, const InterpreterInputs *inputs,
                                  const KernelExecution *execution, CostBounds *bounds) {
    Context *ctx = job->cache->ctx;
    int operand_count = job->call->operands.count;
    const OperandData *previous = job->operands;
    for (int distribution = GROUPS_EVEN + 1; distribution < GROUP_DISTRIBUTION_COUNT; distribution++) {
        OperandData *operands = copy_array(ctx, job->operands, (size_t)operand_count, sizeof *operands);
        bool has_changed = false;
        for (int i = 0; i < operand_count; i++) {
            const double *values = operands[i].values
                                       ? find_alternative_values(job->cache->values, job->call, i,
                                                                 (GroupDistribution)distribution)
                                       : nullptr;
            if (!values)
                continue;
            size_t size = (size_t)count_shape_elements(get_operand(job->call, i)->shape) * sizeof *values;
            has_changed |= memcmp(values, previous[i].values, size) != 0;
            operands[i].values = values;
        }
        if (has_changed)
            add_alternative_bound(ctx, inputs, execution, operands, bounds);
        previous = operands;
    }
}

static void add_body_bounds(Context *ctx, void *argument) {
    BodyJob *job = argument;
    job->cost.bounds = compute_kernel_bounds(ctx, job->inputs, job->execution);
    add_group_size_bounds(job, job->inputs, job->execution, &job->cost.bounds);
}

// With --operand-values the body replaces the analytical model, so the bounds include the body's maximum
// time.
static void add_analytical_bounds(Context *ctx, void *argument) {
    BodyJob *job = argument;
    KernelExecution longest =
        interpret_with_assumed_lengths(ctx, job->inputs, job->operands, *job->execution);
    double ratio = get_kernel_time(job->inputs->chip, &longest) / job->cost.time_s;
    widen_cost_bounds(&job->cost.bounds, job->cost.bounds.assumption, fmax(ratio, 1));
}

// If interpretation with extreme data fails, keeps the estimate and uses the bounds of an unmeasured model.
static void try_add_bounds(BodyJob *job, const InterpreterInputs *inputs, const KernelExecution *execution,
                           void (*add_bounds)(Context *, void *)) {
    Context *ctx = job->cache->ctx;
    job->inputs = inputs;
    job->execution = execution;
    if (context_try(ctx, add_bounds, job))
        return;
    if (get_context_failure(ctx) != FAILURE_INPUT)
        fail_as(ctx, get_context_failure(ctx), format_string(ctx, "%s", get_context_error(ctx)));
    add_unmeasured_error(&job->cost.bounds, ASSUMPTION_UNMEASURED_MODEL);
}

static void interpret_body(Context *ctx, void *argument) {
    BodyJob *job = argument;
    InterpreterInputs inputs = {job->cache->chip, job->kernel, job->call, job->operands,
                                .instruction_budget = MAX_INTERPRETED_INSTRUCTIONS};
    KernelExecution execution = interpret_kernel(ctx, &inputs);
    int operand_index =
        execution.length_dependence >= 0 ? execution.length_dependence : execution.branch_dependence;
    if (operand_index >= 0 && job->analytical_model(ctx, inputs.chip, job->call, &job->cost)) {
        add_warning(ctx,
                    "kernel %s is timed by the analytical model for its name, since its control flow depends "
                    "on run-time data%s",
                    job->kernel_name, format_operand_hint(job, operand_index));
        try_add_bounds(job, &inputs, &execution, add_analytical_bounds);
        return;
    }
    execution = interpret_with_assumed_lengths(ctx, &inputs, job->operands, execution);
    KernelReport *report = NEW(ctx, KernelReport);
    report->name = job->kernel_name;
    if (job->kernel->is_remote)
        find_kernel_sends(ctx, inputs, job->cache->device_count, &execution, report);
    KernelReplay replay = {inputs, execution.totals.time_s, execution.instruction_count,
                           execution.slowest_core};
    replay.inputs.device = execution.device;
    report->replay = copy_array(ctx, &replay, 1, sizeof replay);
    warn_of_assumptions(job, &execution);
    job->cost = summarize_kernel(ctx, &inputs, &execution, report);
    try_add_bounds(job, &replay.inputs, &execution, add_body_bounds);
}

// Runs `work`. Converts FAILURE_INPUT to a warning and returns false; propagates any other failure.
static bool try_body_operation(BodyJob *job, void (*work)(Context *, void *)) {
    Context *ctx = job->cache->ctx;
    if (context_try(ctx, work, job))
        return true;
    const char *error = format_string(ctx, "%s", get_context_error(ctx));
    if (get_context_failure(ctx) != FAILURE_INPUT)
        fail_as(ctx, get_context_failure(ctx), error);
    add_warning(ctx, "the body of kernel %s cannot be interpreted, since %s; it is timed without it",
                job->kernel_name, error);
    return false;
}

bool estimate_body_cost(KernelBodyCache *cache, const Instruction *call, AnalyticalModel analytical_model,
                        OpCost *cost) {
    BodyJob job = {cache, call, analytical_model,
                   .body = find_encoded_body(call->attributes->backend_config)};
    if (!job.body.length)
        return false;
    job.kernel_name = get_kernel_name(cache->ctx, call);
    if (!try_body_operation(&job, get_lowered_program))
        return false;
    resolve_operands(&job);
    double vmem_limit = get_declared_vmem_limit(cache->ctx, call->attributes->backend_config);
    buffer_write(&job.key, &vmem_limit, sizeof vmem_limit);
    buffer_puts(&job.key, job.kernel_name);
    const OpCost *cached = map_get(&cache->costs, job.key.data, job.key.size);
    if (!cached && !try_body_operation(&job, interpret_body))
        return false;
    if (!cached)
        cache_value(&job, &cache->costs, copy_array(cache->ctx, &job.cost, 1, sizeof job.cost));
    *cost = cached ? *cached : job.cost;
    return true;
}

static void compute_result(Context *ctx, void *argument) {
    BodyJob *job = argument;
    get_lowered_program(ctx, job);
    const KernelBuffer *buffer = find_scalar_result(job->kernel, job->call, job->result_index);
    if (!buffer)
        return;
    resolve_operands(job);
    InterpreterInputs inputs = {job->cache->chip, job->kernel, job->call, job->operands,
                                .instruction_budget = MAX_INTERPRETED_INSTRUCTIONS};
    job->result = record_kernel_result(ctx, inputs, buffer);
}

const double *evaluate_kernel_result(void *user_data, const Instruction *call, int index) {
    constexpr int MAX_EVALUATION_DEPTH = 16;
    KernelBodyCache *cache = user_data;
    Context *ctx = cache->ctx;
    const intptr_t key[] = {(intptr_t)call, index};
    const double *const *cached = map_get(&cache->results, key, sizeof key);
    if (cached || cache->evaluation_depth == MAX_EVALUATION_DEPTH)
        return cached ? *cached : nullptr;
    BodyJob job = {cache, call, .body = find_encoded_body(call->attributes->backend_config),
                   .result_index = index};
    cache->evaluation_depth++;
    bool has_failed = job.body.length && !context_try(ctx, compute_result, &job);
    cache->evaluation_depth--;
    // An invalid body is reported when the kernel itself is timed.
    if (has_failed && get_context_failure(ctx) != FAILURE_INPUT)
        fail_as(ctx, get_context_failure(ctx), format_string(ctx, "%s", get_context_error(ctx)));
    map_put(ctx, &cache->results, copy_array(ctx, key, 1, sizeof key), sizeof key,
            copy_array(ctx, &job.result, 1, sizeof job.result));
    return job.result;
}
