// Weights that stay in VMEM from one run of a program to the next, on a chip with more than programs need.
#include <math.h>
#include <stdlib.h>

#include "chip/cost.h"
#include "compiler/memory_space_assignment/assignment.h"

// The "weights" frontend attribute marks a parameter that is constant across runs.
static bool is_weight(const Instruction *parameter) {
    return get_frontend_attribute(parameter, "weights") && parameter->shape->type != TYPE_TUPLE;
}

static int compare_by_size_descending(const void *left, const void *right) {
    const Instruction *a = *(Instruction *const *)left, *b = *(Instruction *const *)right;
    int64_t first = get_stored_bytes(a->shape), second = get_stored_bytes(b->shape);
    if (first != second)
        return first > second ? -1 : 1;
    return (int)(a->number - b->number);
}

// The most bytes of intermediate results, of up to `size_limit` each, that are live at once in the
// computation or in one that it calls. `visited` holds the computations already counted.
static double find_peak_intermediate_bytes(Context *ctx, Computation *const *computation, double size_limit,
                                           Map *visited) {
    if (map_get(visited, computation, sizeof *computation))
        return 0;
    map_put(ctx, visited, computation, sizeof *computation, *computation);
    InstructionList instructions = (*computation)->instructions;
    Buffers buffers = find_buffers(ctx, *computation);
    double *changes = NEW_ARRAY(ctx, double, instructions.count + 1), live_bytes = 0, peak_bytes = 0;
    for (int i = 0; i < buffers.allocations.count; i++) {
        const Allocation *allocation = buffers.allocations.items[i];
        double bytes = (double)get_stored_bytes(allocation->shape);
        if (allocation->is_parameter || allocation->is_live_out || !is_movable(allocation) ||
            bytes > size_limit)
            continue;
        changes[allocation->first] += bytes;
        changes[allocation->last + 1] -= bytes;
    }
    for (int i = 0; i < instructions.count; i++) {
        const Instruction *instruction = instructions.items[i];
        live_bytes += changes[i];
        peak_bytes = fmax(peak_bytes, live_bytes);
        for (int k = 0; is_control_flow(instruction) && k < instruction->called.count; k++)
            peak_bytes = fmax(peak_bytes, find_peak_intermediate_bytes(ctx, &instruction->called.items[k],
                                                                       size_limit, visited));
    }
    return peak_bytes;
}

double allocate_resident_weights(ModuleRewriter *rewriter, const Chip *chip) {
    // Activations and prefetches keep the capacity that they would have in a VMEM of the working size.
    double spare_fraction = 1 - chip->vmem_working_size / chip->vmem_size;
    double budget_bytes = spare_fraction * get_resident_vmem_bytes(chip), pinned_bytes = 0;
    InstructionList parameters = rewriter->module->entry->parameters;
    if (budget_bytes <= 0 || !parameters.count)
        return 0;
    // An intermediate result saves a write and a read at each use of its VMEM, and a weight one read a step.
    double capacity = get_resident_vmem_bytes(chip);
    budget_bytes =
        fmin(budget_bytes, capacity - find_peak_intermediate_bytes(rewriter->ctx, &rewriter->module->entry,
                                                                   capacity, &(Map){}));
    Instruction **sorted =
        copy_array(rewriter->ctx, parameters.items, (size_t)parameters.count, sizeof(Instruction *));
    qsort(sorted, (size_t)parameters.count, sizeof(Instruction *), compare_by_size_descending);
    for (int i = 0; i < parameters.count; i++) {
        double bytes = (double)get_stored_bytes(sorted[i]->shape);
        if (!is_weight(sorted[i]) || pinned_bytes + bytes > budget_bytes)
            continue;
        pinned_bytes += bytes;
        sorted[i]->shape = copy_shape_to_space(rewriter->ctx, sorted[i]->shape, SPACE_VMEM);
    }
    return pinned_bytes;
}

static bool is_pinned_weight(const Instruction *value) {
    value = strip_bitcasts(value);
    return value->opcode == OP_PARAMETER && is_weight(value) && value->shape->memory_space == SPACE_VMEM;
}

void mark_resident_weights(MemorySpaceAssignment *msa, const Instruction *loop) {
    const Computation *body = msa->computation;
    const Instruction *initial = get_operand(loop, 0);
    const Aliases *state = msa->buffers.values[body->parameters.items[0]->index];
    for (int i = 0; initial->opcode == OP_TUPLE && i < initial->operands.count && i < state->count; i++) {
        Allocation *allocation = state->elements[i]->allocation;
        if (allocation && is_pinned_weight(get_operand(initial, i)) && is_loop_invariant_element(body, i))
            allocation->shape = copy_shape_to_space(msa->rewriter->ctx, allocation->shape, SPACE_VMEM);
    }
}
