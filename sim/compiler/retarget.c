// Fits a module that was compiled for one TPU into the on-chip memory of another.
#include "compiler/passes.h"

#include "base/units.h"
#include "chip/cost.h"
#include "chip/cost_analysis/prefetched.h"
#include "compiler/memory/alias_analysis.h"

static bool is_on_chip(const Shape *shape) {
    return shape->memory_space == SPACE_VMEM || shape->memory_space == SPACE_CMEM;
}

// A buffer that no op here computes is allocated at its first use, since a profile does not show when it
// arrived.
static int get_allocation_start(const Allocation *allocation) {
    return get_op_kind(allocation->definition) == KIND_NOP ? allocation->first_use : allocation->first;
}

// Scans the schedule, and moves the buffers that exceed `capacity` or whose memory space `chip` lacks.
// Returns the number moved, and adds the bytes moved to HBM to `*evicted_bytes`.
static int fit_buffers(Context *ctx, const Chip *chip, const Computation *computation, const Buffers *buffers,
                       double capacity, double *evicted_bytes) {
    int length = computation->instructions.count, changed_count = 0;
    typedef LIST(Allocation *) AllocationList;
    AllocationList *starting_at = NEW_ARRAY(ctx, AllocationList, length);
    double *freed = NEW_ARRAY(ctx, double, length), used = 0;
    for (int i = 0; i < buffers->allocations.count; i++)
        if (is_on_chip(buffers->allocations.items[i]->shape))
            PUSH(ctx, &starting_at[get_allocation_start(buffers->allocations.items[i])],
                 buffers->allocations.items[i]);
    for (int position = 0; position < length; position++) {
        used -= freed[position]; // a result may reuse the memory of an operand that dies here
        for (int i = 0; i < starting_at[position].count; i++) {
            Allocation *allocation = starting_at[position].items[i];
            double bytes = (double)get_stored_bytes(allocation->shape);
            int space = chip->cmem_size > 0 ? allocation->shape->memory_space : SPACE_VMEM;
            if (used + bytes > capacity)
                space = SPACE_HBM;
            changed_count += space != allocation->shape->memory_space;
            allocation->shape = copy_shape_to_space(ctx, allocation->shape, space);
            *evicted_bytes += space == SPACE_HBM ? bytes : 0;
            if (space != SPACE_HBM && allocation->last > position) {
                used += bytes;
                freed[allocation->last] += bytes;
            }
        }
    }
    return changed_count;
}

static bool uses_on_chip_memory(const Instruction *instruction) {
    return get_bytes_in_space(instruction->shape, SPACE_VMEM) ||
           get_bytes_in_space(instruction->shape, SPACE_CMEM);
}

static bool is_whole_prefetch(const Instruction *start) {
    if (get_frontend_attribute(start,
                               LOW_PRIORITY)) // a partial prefetch, whose bytes no fusion would read instead
        return false;
    bool wraps_slice = start->opcode == OP_ASYNC_START && start->called.items[0]->root->opcode == OP_SLICE;
    return start->operands.count == 1 && (start->opcode == OP_COPY_START || wraps_slice);
}

// Applies the new memory spaces, and turns each prefetch whose destination is now in HBM into bitcasts.
static void apply_evictions(Context *ctx, Computation *computation, const Buffers *buffers) {
    InstructionList instructions = computation->instructions;
    bool *was_on_chip = NEW_ARRAY(ctx, bool, instructions.count);
    for (int i = 0; i < instructions.count; i++)
        was_on_chip[i] =
            is_whole_prefetch(instructions.items[i]) && uses_on_chip_memory(instructions.items[i]);
    apply_memory_spaces(ctx, computation, buffers);
    for (int i = 0; i < instructions.count; i++) {
        Instruction *done = instructions.items[i],
                    *start = get_op_kind(done) == KIND_DONE ? get_operand(done, 0) : nullptr;
        if (!start || !was_on_chip[start->index] || uses_on_chip_memory(start))
            continue;
        start->opcode = done->opcode = OP_BITCAST;
        start->attributes = done->attributes = &no_attributes;
        start->called.count = done->called.count = 0;
        start->shape = get_operand(start, 0)->shape;
    }
}

// Returns, by computation, whether it is the entry or is reached through control flow only.
static bool *find_sequential_computations(Context *ctx, const Module *module) {
    bool *is_sequential = NEW_ARRAY(ctx, bool, module->computations.count);
    is_sequential[module->entry->index] = true;
    for (int c = module->computations.count - 1; c >= 0; c--)
        for (int i = 0; is_sequential[c] && i < module->computations.items[c]->instructions.count; i++) {
            const Instruction *caller = module->computations.items[c]->instructions.items[i];
            for (int k = 0; is_control_flow(caller) && k < caller->called.count; k++)
                is_sequential[caller->called.items[k]->index] = true;
        }
    return is_sequential;
}

static bool fits_unchanged(Context *ctx, const Module *module, const Chip *chip, const bool *is_sequential) {
    double capacity = chip->vmem_size * get_cores_per_device(chip) + chip->cmem_size, evicted_bytes = 0;
    for (int c = 0; c < module->computations.count; c++) {
        if (!is_sequential[c])
            continue;
        Buffers buffers = find_buffers(ctx, module->computations.items[c]);
        if (fit_buffers(ctx, chip, module->computations.items[c], &buffers, capacity, &evicted_bytes))
            return false;
    }
    return true;
}

const Module *retarget_module(Context *ctx, const Module *module, const Chip *chip) {
    const bool *is_sequential = find_sequential_computations(ctx, module);
    if (fits_unchanged(ctx, module, chip, is_sequential))
        return module;
    Module *copy = copy_module(ctx, module);
    double evicted_bytes = 0;
    for (int c = 0; c < module->computations.count; c++) {
        Computation *computation = copy->computations.items[c];
        if (!is_sequential[c])
            continue;
        Buffers buffers = find_buffers(ctx, computation);
        if (fit_buffers(ctx, chip, computation, &buffers, get_resident_vmem_bytes(chip) + chip->cmem_size,
                        &evicted_bytes))
            apply_evictions(ctx, computation, &buffers);
    }
    if (evicted_bytes > 0)
        add_warning(ctx,
                    "the module was compiled for more VMEM than this %s has, so buffers of %s in all fall "
                    "back to HBM",
                    chip->generation, format_bytes(ctx, evicted_bytes));
    return copy;
}
