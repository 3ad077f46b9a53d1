// Despecialization: removes the layouts, prefetches, asynchronous collectives and schedule of a module
// compiled for a TPU, so that it can be recompiled. The first pass inlines its fusions.
#include "compiler/compile.h"
#include "compiler/rewriter.h"

static const Shape *clear_layout(Context *ctx, const Shape *shape) {
    if (shape->type != TYPE_TUPLE) {
        const Shape *result = create_array_shape(ctx, shape->type, shape->rank, shape->dims);
        return shape->memory_space == SPACE_HOST ? copy_shape_to_space(ctx, result, SPACE_HOST) : result;
    }
    const Shape **elements = NEW_ARRAY(ctx, const Shape *, shape->element_count);
    for (int i = 0; i < shape->element_count; i++)
        elements[i] = clear_layout(ctx, shape->elements[i]);
    return create_tuple_shape(ctx, shape->element_count, elements);
}

// Returns the dimensions of `shape` from the most major to the most minor.
static IntList get_major_to_minor(Context *ctx, const Shape *shape) {
    IntList order = {0};
    for (int i = shape->rank - 1; i >= 0; i--)
        PUSH(ctx, &order, get_minor_dimension(shape, i));
    return order;
}

static const Shape *make_physical_shape(Context *ctx, const Shape *shape) {
    int64_t dims[MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        dims[i] = shape->dims[get_minor_dimension(shape, shape->rank - 1 - i)];
    return create_array_shape(ctx, shape->type, shape->rank, dims);
}

// Replaces `bitcast` with the equivalent transpose, reshape and transpose.
static void decompose_bitcast(ModuleRewriter *rewriter, Instruction *bitcast, const Shape *from) {
    Context *ctx = rewriter->ctx;
    const Shape *to = bitcast->shape;
    if (from->type != to->type || from->type == TYPE_TUPLE ||
        count_shape_elements(from) != count_shape_elements(to))
        return;
    Instruction *value = create_instruction_from(rewriter, bitcast, ".stored", OP_TRANSPOSE,
                                                 make_physical_shape(ctx, from), 1, bitcast->operands.items);
    get_mutable_attributes(ctx, value)->dimensions = get_major_to_minor(ctx, from);
    bitcast->operands.items[0] = create_instruction_from(rewriter, bitcast, ".reshaped", OP_RESHAPE,
                                                         make_physical_shape(ctx, to), 1, &value);
    IntList order = get_major_to_minor(ctx, to), inverse = get_major_to_minor(ctx, to);
    for (int i = 0; i < order.count; i++)
        inverse.items[order.items[i]] = i;
    bitcast->opcode = OP_TRANSPOSE;
    get_mutable_attributes(ctx, bitcast)->dimensions = inverse;
}

// Turns `done` into the synchronous op, and its start into a dead tuple.
static void convert_to_sync(Instruction *done) {
    Instruction *start = get_operand(done, 0);
    if (get_op_kind(start) != KIND_START)
        return;
    if (start->opcode == OP_COPY_START || start->opcode == OP_ASYNC_START) {
        done->opcode = start->opcode == OP_COPY_START ? OP_COPY : OP_CALL;
        done->attributes = &no_attributes;
    } else {
        done->opcode = get_collective_opcode(start->opcode);
        done->attributes = start->attributes;
    }
    done->operands = start->operands;
    done->called = start->called;
    *start = (Instruction){start->name, OP_TUPLE, start->index, start->shape, .attributes = &no_attributes};
}

// XLA prefetches a large array as slices that ConcatBitcast joins. Returns that array, or nullptr.
static Instruction *find_sliced_prefetch_source(const Instruction *joined) {
    if (!is_custom_call(joined, "ConcatBitcast") || !joined->operands.count)
        return nullptr;
    const Instruction *part = get_operand(joined, 0);
    bool is_slice = part->opcode == OP_CALL && part->operands.count == 1;
    return is_slice && is_same_shape(get_operand(part, 0)->shape, joined->shape) ? get_operand(part, 0)
                                                                                 : nullptr;
}

static void reject_unsupported(Context *ctx, const Module *module, const Instruction *instruction) {
    if (instruction->opcode == OP_FUSION && !instruction->called.count)
        fail(ctx, "%s has no fusion bodies, so it cannot be compiled again", module->file);
    if (is_custom_call(instruction, "AsyncCollectiveStart") || instruction->opcode == OP_ASYNC_UPDATE)
        fail_at(ctx, get_instruction_position(module, instruction),
                "%s spreads a collective over several ops, which --recompile cannot undo", instruction->name);
}

// Puts each op just before its first user, as in a typical unscheduled module.
static void clear_schedule(Context *ctx, Computation *computation) {
    InstructionList anchors = {0};
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        bool is_anchor = instruction->opcode == OP_PARAMETER || has_side_effect(instruction);
        instruction->index = is_anchor ? anchors.count : -1;
        if (is_anchor)
            PUSH(ctx, &anchors, instruction);
    }
    computation->instructions = anchors;
    eliminate_dead_code(ctx, computation);
}

static void strip_computation(ModuleRewriter *rewriter, Computation *computation) {
    Context *ctx = rewriter->ctx;
    InstructionList instructions = computation->instructions;
    Instruction **replacement = NEW_ARRAY(ctx, Instruction *, instructions.count);
    for (int i = 0; i < instructions.count; i++) {
        Instruction *instruction = instructions.items[i];
        reject_unsupported(ctx, rewriter->module, instruction);
        if (instruction->opcode == OP_BITCAST)
            decompose_bitcast(rewriter, instruction, get_operand(instruction, 0)->shape);
        else if (get_op_kind(instruction) == KIND_DONE && get_operand(instruction, 0)->opcode != OP_SEND &&
                 get_operand(instruction, 0)->opcode != OP_RECV)
            convert_to_sync(instruction);
        replacement[i] = find_sliced_prefetch_source(instruction);
    }
    // The caller chose the layouts of the arguments, so those stay.
    for (int i = 0; i < instructions.count; i++)
        if (computation != rewriter->module->entry || instructions.items[i]->opcode != OP_PARAMETER)
            instructions.items[i]->shape = clear_layout(ctx, instructions.items[i]->shape);
    replace_uses(computation, replacement, instructions.count);
    clear_schedule(ctx, computation);
}

const Module *run_despecializer(Context *ctx, const Module *compiled) {
    ModuleRewriter rewriter = {.ctx = ctx, .module = copy_module(ctx, compiled)};
    for (int c = 0; c < rewriter.module->computations.count; c++)
        strip_computation(&rewriter, rewriter.module->computations.items[c]);
    rewriter.module->stage = STAGE_OTHER_BACKEND;
    return rewriter.module;
}
