// Runs the phases of memory space assignment, and allocates loop state on chip.
#include "compiler/memory_space_assignment/assignment.h"

#include "chip/cost.h"
#include "chip/cost_analysis/prefetched.h"
#include "hlo/control/trip_count.h"
#include "hlo/counts.h"

bool allocate_interval(MemorySpaceAssignment *msa, int first, int last, double bytes) {
    for (int position = first; position <= last; position++)
        if (msa->occupied[position] + bytes > msa->capacity)
            return false;
    for (int position = first; position <= last; position++)
        msa->occupied[position] += bytes;
    return true;
}

bool is_movable(const Allocation *allocation) {
    const Instruction *definition = allocation->definition;
    return !allocation->is_passed_to_callee && allocation->shape->memory_space == SPACE_HBM &&
           definition->opcode != OP_CUSTOM_CALL && get_op_kind(definition) != KIND_NOP;
}

// Allocates loop-variant state on chip for the whole loop, up to the loop state fraction of the capacity.
static void allocate_loop_state(MemorySpaceAssignment *msa) {
    const Computation *body = msa->computation;
    if (body == msa->rewriter->module->entry || body->parameters.count != 1 ||
        !is_same_shape(body->parameters.items[0]->shape, body->root->shape))
        return;
    const Aliases *state = msa->buffers.values[body->parameters.items[0]->index],
                  *next = msa->buffers.values[body->root->index];
    double budget_bytes = msa->capacity * msa->estimator->chip->loop_state_share;
    for (int i = 0; i < state->count && i < next->count; i++) {
        Allocation *before = state->elements[i]->allocation, *after = next->elements[i]->allocation;
        if (!before || !after || before->is_passed_to_callee || after->is_parameter || !after->shape->rank ||
            !is_movable(after))
            continue;
        double bytes = (double)get_stored_bytes(after->shape);
        if (bytes > budget_bytes || !allocate_interval(msa, 0, body->instructions.count - 1, bytes))
            continue;
        budget_bytes -= bytes;
        before->shape = copy_shape_to_space(msa->rewriter->ctx, before->shape, msa->space);
        after->shape = copy_shape_to_space(msa->rewriter->ctx, after->shape, msa->space);
    }
}

static bool is_read_whole_by_fusions(const Instruction *value, InstructionList users) {
    bool is_read = false;
    for (int u = 0; u < users.count; u++) {
        Instruction *user = users.items[u];
        for (int k = 0; k < user->operands.count && user->opcode != OP_TUPLE; k++) {
            if (get_operand(user, k) != value)
                continue;
            Prefetch prefetch = is_fusion_with_body(user) ? plan_prefetch(user, k) : (Prefetch){0};
            if (prefetch.bytes <= 0 || prefetch.slice)
                return false;
            is_read = true;
        }
    }
    return is_read;
}

// Allocates on chip the loop invariants that every iteration reads in full, such as a recurrent layer's
// weights.
static void allocate_loop_invariants(MemorySpaceAssignment *msa) {
    const Computation *body = msa->computation;
    InstructionList *users = find_users(msa->rewriter->ctx, body);
    InstructionList elements = users[body->parameters.items[0]->index];
    double budget_bytes = msa->capacity * msa->estimator->chip->loop_state_share;
    for (int i = 0; i < elements.count; i++) {
        const Instruction *element = elements.items[i];
        Allocation *allocation = msa->buffers.values[element->index]->allocation;
        if (element->opcode != OP_GET_TUPLE_ELEMENT || !allocation ||
            !is_loop_invariant_element(body, element->number) ||
            !is_read_whole_by_fusions(element, users[element->index]))
            continue;
        double bytes = (double)get_stored_bytes(allocation->shape);
        if (bytes > budget_bytes || !allocate_interval(msa, 0, body->instructions.count - 1, bytes))
            continue;
        budget_bytes -= bytes;
        allocation->shape = copy_shape_to_space(msa->rewriter->ctx, allocation->shape, msa->space);
    }
}

const Instruction *find_fused_matmul(const Instruction *fusion) {
    if (!is_fusion_with_body(fusion))
        return nullptr;
    InstructionList body = fusion->called.items[0]->instructions;
    for (int i = 0; i < body.count; i++)
        if (get_op_kind(body.items[i]) == KIND_MATMUL && count_useful_matmul_flops(body.items[i]) > 0)
            return body.items[i];
    return nullptr;
}

void assign_memory_spaces(ModuleRewriter *rewriter, LatencyEstimator *estimator, Computation *computation,
                          const Instruction *loop, double pinned_bytes) {
    const Chip *chip = estimator->chip;
    bool in_cmem = uses_cmem(chip);
    MemorySpaceAssignment msa = {
        .rewriter = rewriter,
        .estimator = estimator,
        .computation = computation,
        .buffers = find_buffers(rewriter->ctx, computation),
        .space = in_cmem ? SPACE_CMEM : SPACE_VMEM,
        .capacity = in_cmem ? chip->cmem_size / chip->devices : get_resident_vmem_bytes(chip) - pinned_bytes,
        .max_live_range = chip->residency_max_ops,
        .occupied = NEW_ARRAY(rewriter->ctx, double, computation->instructions.count),
        .starts = NEW_ARRAY(rewriter->ctx, InstructionList, computation->instructions.count),
    };
    Prefetch cross_program_prefetch = choose_cross_program_prefetch(&msa);
    allocate_loop_state(&msa);
    if (loop && pinned_bytes > 0)
        mark_resident_weights(&msa, loop);
    // In such a loop, the one copy of an invariant operand is too short to count.
    bool is_long_loop = loop && get_declared_min_trips(loop) >= chip->residency_min_iterations;
    if (is_long_loop)
        allocate_loop_invariants(&msa);
    TableCopies table_copies = place_gather_tables(&msa, is_long_loop ? get_declared_min_trips(loop) : 1);
    allocate_intermediates(&msa);
    apply_memory_spaces(rewriter->ctx, computation, &msa.buffers);
    if (cross_program_prefetch.fusion)
        add_cross_program_prefetch(&msa, &cross_program_prefetch);
    else
        prefetch_shared_parameters(&msa);
    add_table_copies(&msa, table_copies);
    add_prefetches(&msa, loop);
}
