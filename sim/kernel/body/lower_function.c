// Lowers the kernel's function: its grid, and the mapping of its arguments to the call's operands and
// results.
#include <string.h>

#include "kernel/body/lowering.h"

// Counts only uses by live ops. For example, a store also loads the old value, which is usually dead.
static void count_uses(const MlirRegion *region, int *use_counts) {
    for (int i = region->ops.count - 1; i >= 0; i--) {
        const MlirOp *op = &region->ops.items[i];
        if (op->results.count == 1 && !op->regions.count && !use_counts[op->results.items[0]])
            continue;
        for (int k = 0; k < op->regions.count; k++)
            count_uses(&op->regions.items[k], use_counts);
        for (int k = 0; k < op->operands.count; k++)
            use_counts[op->operands.items[k]]++;
    }
}

static Lowering create_lowering(Context *ctx, const Chip *chip, const MlirModule *module) {
    int value_count = module->value_types.count, *use_counts = NEW_ARRAY(ctx, int, value_count);
    count_uses(&module->root->regions.items[0], use_counts);
    KernelProgram *kernel = NEW(ctx, KernelProgram);
    *kernel = (KernelProgram){.module = module, .initial_registers = NEW_ARRAY(ctx, int64_t, value_count)};
    Lowering lowering = {ctx,
                         chip,
                         kernel,
                         {ctx, chip, module, use_counts, NEW_ARRAY(ctx, VectorLayout, value_count)},
                         NEW_ARRAY(ctx, int64_t, value_count),
                         NEW_ARRAY(ctx, bool, value_count),
                         .is_read_only = NEW_ARRAY(ctx, bool, value_count),
                         .definitions = NEW_ARRAY(ctx, const KernelInstruction *, value_count),
                         .ready_times = NEW_ARRAY(ctx, ReadyTime, value_count)};
    for (int value = 0; value < value_count; value++) {
        lowering.canonical_values[value] = value;
        kernel->initial_registers[value] = UNKNOWN_DATA;
    }
    return lowering;
}

// Returns the function `name`, or the first function (the kernel) if `name` is nullptr.
static const MlirOp *find_function(const MlirModule *module, const char *name) {
    const MlirRegion *top = &module->root->regions.items[0];
    for (int i = 0; i < top->ops.count; i++) {
        const MlirOp *op = &top->ops.items[i];
        if (!strcmp(op->name, "func.func") && op->regions.count == 1 &&
            (!name || !strcmp(get_mlir_string(op->attributes, "sym_name"), name)))
            return op;
    }
    return nullptr;
}

// Returns the first core_parallel axis, or else the first parallel axis whose size is not 1, or -1.
static int find_parallel_axis(const MlirAttribute *semantics, IntList grid) {
    int found = -1;
    for (int axis = 0; semantics && axis < semantics->items.count && axis < grid.count; axis++) {
        const char *kind = semantics->items.items[axis]->text;
        if (strstr(kind, "core_parallel"))
            return axis;
        if (found < 0 && strstr(kind, "parallel") && grid.items[axis] != 1)
            found = axis;
    }
    return found;
}

static void read_window(Lowering *lowering, KernelBuffer *buffer, const MlirAttribute *window) {
    const MlirOp *map = find_function(lowering->kernel->module, get_mlir_string(window, "transform_indices"));
    buffer->is_pipelined = buffer->memory == MEMORY_VMEM || buffer->memory == MEMORY_SMEM;
    buffer->block_shape = get_mlir_integers(lowering->ctx, window, "window_bounds");
    if (!buffer->is_pipelined || !map || !buffer->block_shape.count)
        return;
    buffer->index_map = lower_region(lowering, &map->regions.items[0]);
    buffer->is_element_indexed = find_mlir_attribute(window, "window_kind");
    // A block that is the same at every step needs no second buffer.
    bool is_step_dependent = false;
    for (int i = 0; i < buffer->index_map->results.count; i++)
        is_step_dependent |= !lowering->is_constant[buffer->index_map->results.items[i]];
    buffer->buffer_count =
        is_step_dependent && !strstr(get_mlir_string(window, "pipeline_mode"), "synchronous") ? 2 : 1;
}

// The arguments of `function` are the grid indices, the call's operands and results, and then scratch
// buffers.
static void read_arguments(Lowering *lowering, const MlirOp *function, const Instruction *call) {
    KernelProgram *kernel = lowering->kernel;
    IntList arguments = function->regions.items[0].arguments;
    const MlirAttribute *windows = find_mlir_attribute(function->attributes, "window_params");
    int64_t prefetch_count = get_mlir_integer(function->attributes, "scalar_prefetch", 0);
    int first_operand = 0, result_count = call->shape->type == TYPE_TUPLE ? call->shape->element_count : 1;
    for (int axis = 0; axis < kernel->grid.count; axis++)
        first_operand += kernel->grid.items[axis] == MLIR_DYNAMIC;
    int input_count = call->operands.count - first_operand;
    if (input_count < 0 || prefetch_count < 0 || prefetch_count > input_count ||
        kernel->grid.count + input_count + result_count > arguments.count)
        fail(lowering->ctx, "its arguments are not those of the call");
    for (int i = 0; kernel->grid.count + i < arguments.count; i++) {
        KernelBuffer *buffer = add_buffer(lowering, arguments.items[kernel->grid.count + i]);
        buffer->operand_index = i < input_count ? first_operand + i : -1;
        buffer->result_index = i >= input_count && i < input_count + result_count ? i - input_count : -1;
        lowering->is_read_only[buffer->value] = i < prefetch_count;
        if (i < prefetch_count || i >= input_count + result_count)
            continue;
        bool has_window = windows && i - prefetch_count < windows->items.count;
        read_window(lowering, buffer, has_window ? windows->items.items[i - prefetch_count] : nullptr);
    }
}

const KernelProgram *lower_kernel(Context *ctx, const Chip *chip, const MlirModule *module,
                                  const Instruction *call) {
    const MlirOp *function = find_function(module, nullptr);
    if (!function)
        fail(ctx, "it has no function");
    const char *core = get_mlir_string(function->attributes, "tpu.core_type");
    if (*core && !strstr(core, "<tc>"))
        fail(ctx, "it is for a SparseCore");
    Lowering lowering = create_lowering(ctx, chip, module);
    KernelProgram *kernel = lowering.kernel;
    kernel->name = get_mlir_string(function->attributes, "sym_name");
    kernel->grid = get_mlir_integers(ctx, function->attributes, "iteration_bounds");
    if (kernel->grid.count > MAX_RANK)
        fail(ctx, "its grid has more than %d axes", MAX_RANK);
    kernel->parallel_axis =
        find_parallel_axis(find_mlir_attribute(function->attributes, "dimension_semantics"), kernel->grid);
    read_arguments(&lowering, function, call);
    kernel->argument_buffer_count = kernel->buffers.count;
    kernel->body = lower_region(&lowering, &function->regions.items[0]);
    return kernel;
}
