// Copies a gather's table into VMEM where the gathers that read it save more time than the copy takes.
#include <math.h>

#include "chip/cost.h"
#include "chip/cost_analysis/algorithms.h"
#include "chip/tiles/stepped.h"
#include "compiler/memory_space_assignment/assignment.h"

// Of `gather` with a table of the shape `table_shape`, which says in which memory it is.
static double estimate_gather_time(ChipModel *model, const Instruction *gather, const Shape *table_shape) {
    Instruction table = *get_operand(gather, 0), candidate = *gather;
    table.shape = table_shape;
    Instruction *operands[] = {&table, get_operand(gather, 1)};
    candidate.operands.items = operands;
    return estimate_chip_op_cost(model, &candidate).time_s;
}

// A gather from VMEM takes one register of indices at a time, and double-buffers their rows in scoped VMEM.
static bool can_gather_from_vmem(const Chip *chip, const Instruction *user, const Instruction *table) {
    if (user->opcode != OP_GATHER || get_operand(user, 0) != table || is_sparsecore_op(chip, user))
        return false;
    double window_count = fmax(1, count_indices(user, get_operand(user, 1)->shape) / REGISTER_VALUES);
    return TILE_BUFFER_COUNT * (double)get_shape_bytes(user->shape) / window_count <=
           chip->vmem_size * chip->vmem_scoped_share;
}

static bool is_loop_invariant(const Computation *body, const Instruction *value) {
    value = strip_bitcasts(value);
    return value->opcode == OP_GET_TUPLE_ELEMENT && get_operand(value, 0)->opcode == OP_PARAMETER &&
           is_loop_invariant_element(body, value->number);
}

static void place_table(MemorySpaceAssignment *msa, const Instruction *table, InstructionList users,
                        int64_t trip_count, TableCopies *copies) {
    Context *ctx = msa->rewriter->ctx;
    const Chip *chip = msa->estimator->chip;
    Allocation *allocation = msa->buffers.values[table->index]->allocation;
    double table_bytes = (double)get_stored_bytes(table->shape);
    double bytes = table_bytes * get_cores_per_device(chip); // each core needs the whole table
    // An intermediate result is placed like any other, and the indices need capacity too.
    if (!allocation || !allocation->is_parameter || allocation->shape->memory_space != SPACE_HBM ||
        bytes >= msa->capacity)
        return;
    ChipModel *model = create_chip_model(ctx, chip, false, 1);
    const Shape *in_vmem = copy_shape_to_space(ctx, table->shape, SPACE_VMEM);
    InstructionList gathers = {};
    double saved_s = 0, copy_s = chip->dma_latency + compute_hbm_time(chip, table_bytes);
    for (int i = 0; i < users.count; i++) {
        Instruction *user = users.items[i];
        if (!can_gather_from_vmem(chip, user, table))
            continue;
        PUSH(ctx, &gathers, user);
        saved_s +=
            estimate_gather_time(model, user, table->shape) - estimate_gather_time(model, user, in_vmem);
    }
    if (!gathers.count)
        return;
    bool is_hoisted = trip_count > 1 && is_loop_invariant(msa->computation, table) &&
                      saved_s * (double)trip_count > copy_s &&
                      allocate_interval(msa, 0, msa->computation->instructions.count - 1, bytes);
    if (is_hoisted)
        allocation->shape = copy_shape_to_space(ctx, allocation->shape, SPACE_VMEM);
    else if (saved_s > copy_s &&
             allocate_interval(msa, gathers.items[0]->index, gathers.items[gathers.count - 1]->index, bytes))
        PUSH(ctx, copies, gathers);
}

TableCopies place_gather_tables(MemorySpaceAssignment *msa, int64_t trip_count) {
    Context *ctx = msa->rewriter->ctx;
    InstructionList instructions = msa->computation->instructions, *users = nullptr;
    bool *is_placed = nullptr;
    TableCopies copies = {};
    for (int i = 0; i < instructions.count && msa->space == SPACE_VMEM; i++) {
        if (instructions.items[i]->opcode != OP_GATHER)
            continue;
        if (!users) {
            users = find_users(ctx, msa->computation);
            is_placed = NEW_ARRAY(ctx, bool, instructions.count);
        }
        const Instruction *table = get_operand(instructions.items[i], 0);
        if (is_placed[table->index])
            continue;
        is_placed[table->index] = true;
        place_table(msa, table, users[table->index], trip_count, &copies);
    }
    return copies;
}

void add_table_copies(MemorySpaceAssignment *msa, TableCopies copies) {
    for (int i = 0; i < copies.count; i++) {
        InstructionList gathers = copies.items[i];
        Instruction *first = gathers.items[0];
        PUSH(msa->rewriter->ctx, &msa->starts[first->index],
             apply_prefetch(msa->rewriter, &(Prefetch){.fusion = first}, SPACE_VMEM));
        for (int k = 1; k < gathers.count; k++)
            gathers.items[k]->operands.items[0] = get_operand(first, 0);
    }
}
