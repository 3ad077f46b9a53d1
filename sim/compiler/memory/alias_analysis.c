// Alias analysis: maps each value to its buffers. Tuples, bitcasts and in-place updates alias their operands;
// any other result gets a new buffer.
#include "compiler/memory/alias_analysis.h"

#include "compiler/rewriter.h"

typedef struct {
    Context *ctx;
    Buffers buffers;
    const Instruction *current;
} AliasAnalysis;

static Aliases *create_alias_tuple(Context *ctx, int count) {
    Aliases *value = NEW(ctx, Aliases);
    *value = (Aliases){.count = count, .elements = NEW_ARRAY(ctx, const Aliases *, count)};
    return value;
}

static const Aliases *allocate_value(AliasAnalysis *analysis, const Shape *shape) {
    Aliases *value = create_alias_tuple(analysis->ctx, shape->element_count);
    for (int i = 0; i < shape->element_count; i++)
        value->elements[i] = allocate_value(analysis, shape->elements[i]);
    if (element_types[shape->type].kind == NOT_A_NUMBER)
        return value;
    int position = analysis->current->index;
    value->allocation = NEW(analysis->ctx, Allocation);
    *value->allocation = (Allocation){.definition = analysis->current,
                                      .shape = shape,
                                      .index = analysis->buffers.allocations.count,
                                      .first = position,
                                      .first_use = position,
                                      .last = position,
                                      .is_parameter = analysis->current->opcode == OP_PARAMETER};
    PUSH(analysis->ctx, &analysis->buffers.allocations, value->allocation);
    return value;
}

static const Aliases *get_operand_value(const AliasAnalysis *analysis, int index) {
    return analysis->buffers.values[get_operand(analysis->current, index)->index];
}

static const Aliases *get_element_or_allocate(AliasAnalysis *analysis, const Aliases *tuple, int64_t index) {
    return index < tuple->count ? tuple->elements[index] : allocate_value(analysis, analysis->current->shape);
}

static const Aliases *make_operand_aliases(AliasAnalysis *analysis) {
    Aliases *tuple = create_alias_tuple(analysis->ctx, analysis->current->operands.count);
    for (int i = 0; i < tuple->count; i++)
        tuple->elements[i] = get_operand_value(analysis, i);
    return tuple;
}

// Returns the number of the fusion parameter that `output` updates in place or forwards, or -1.
static int64_t find_aliased_parameter(const Instruction *output) {
    while (output->opcode == OP_BITCAST || output->opcode == OP_DYNAMIC_UPDATE_SLICE ||
           output->opcode == OP_SCATTER)
        output = get_operand(output, 0);
    return output->opcode == OP_PARAMETER ? output->number : -1;
}

static const Aliases *resolve_fusion_output(AliasAnalysis *analysis, const Instruction *output,
                                            const Shape *shape) {
    if (output->opcode == OP_TUPLE && output->operands.count == shape->element_count) {
        Aliases *tuple = create_alias_tuple(analysis->ctx, shape->element_count);
        for (int i = 0; i < tuple->count; i++)
            tuple->elements[i] = resolve_fusion_output(analysis, get_operand(output, i), shape->elements[i]);
        return tuple;
    }
    int64_t parameter = find_aliased_parameter(output);
    if (parameter < 0 || parameter >= analysis->current->operands.count ||
        get_operand(analysis->current, (int)parameter)->shape->memory_space != shape->memory_space)
        return allocate_value(analysis, shape);
    return get_operand_value(analysis, (int)parameter);
}

// A start's result holds the new buffer and its operands, which stay live until the done.
static const Aliases *resolve_start_value(AliasAnalysis *analysis) {
    const Instruction *start = analysis->current;
    if (!has_operands_in_shape(start))
        return allocate_value(analysis, start->shape);
    int operands_index = start->opcode == OP_COPY_START ? 1 : 0;
    Aliases *tuple = create_alias_tuple(analysis->ctx, start->shape->element_count);
    for (int i = 0; i < tuple->count; i++) {
        const Shape *shape = start->shape->elements[i];
        if (i == operands_index && (shape->type == TYPE_TUPLE || !start->operands.count))
            tuple->elements[i] = make_operand_aliases(analysis);
        else if (i == operands_index)
            tuple->elements[i] = get_operand_value(analysis, 0);
        else if (i == 1 && start->attributes->slice_elements.count)
            tuple->elements[i] = get_operand_value(analysis, 1);
        else if (i == 1 && start->opcode == OP_ASYNC_START)
            tuple->elements[i] = resolve_fusion_output(analysis, start->called.items[0]->root, shape);
        else
            tuple->elements[i] = allocate_value(analysis, shape);
    }
    return tuple;
}

// A loop changes its state in place, unless the buffer is shared with another element.
static const Aliases *resolve_loop_value(AliasAnalysis *analysis) {
    const Instruction *loop = analysis->current;
    const Aliases *initial = get_operand_value(analysis, 0);
    const Instruction *producer = get_operand(loop, 0);
    bool has_same_body = producer->opcode == OP_WHILE && producer->called.items[0] == loop->called.items[0];
    if (has_same_body || !initial->count || initial->count != loop->shape->element_count)
        return initial;
    Aliases *state = create_alias_tuple(analysis->ctx, initial->count);
    for (int i = 0; i < state->count; i++) {
        Allocation *allocation = initial->elements[i]->allocation;
        bool is_shared = allocation && allocation->last == loop->index &&
                         !is_loop_invariant_element(loop->called.items[0], i);
        state->elements[i] =
            is_shared ? allocate_value(analysis, loop->shape->elements[i]) : initial->elements[i];
        if (allocation)
            allocation->last = loop->index;
    }
    return state;
}

static bool is_alias_call(const Instruction *call) {
    return call->operands.count == 1 &&
           (is_custom_call(call, "AssumeGatherIndicesInBound") || is_custom_call(call, "Noop"));
}

static const Aliases *resolve_result_value(AliasAnalysis *analysis) {
    const Instruction *instruction = analysis->current;
    switch (instruction->opcode) {
    case OP_TUPLE:
        return make_operand_aliases(analysis);
    case OP_GET_TUPLE_ELEMENT:
        return get_element_or_allocate(analysis, get_operand_value(analysis, 0), instruction->number);
    case OP_BITCAST: // of a constant: a placeholder for a value that a profile omits
        return get_operand(instruction, 0)->opcode == OP_CONSTANT
                   ? allocate_value(analysis, instruction->shape)
                   : get_operand_value(analysis, 0);
    case OP_OPT_BARRIER:
    case OP_ADD_DEPENDENCY:
    case OP_DOMAIN:
    case OP_DYNAMIC_UPDATE_SLICE:
    case OP_ASYNC_UPDATE:
        return instruction->operands.count ? get_operand_value(analysis, 0)
                                           : allocate_value(analysis, instruction->shape);
    case OP_ALL_REDUCE_DONE:
        if (is_same_shape(instruction->shape, get_operand(instruction, 0)->shape))
            return get_operand_value(analysis, 0);
        return get_element_or_allocate(analysis, get_operand_value(analysis, 0), 1);
    case OP_COLLECTIVE_PERMUTE:
        return instruction->attributes->slice_elements.count ? get_operand_value(analysis, 1)
                                                             : allocate_value(analysis, instruction->shape);
    case OP_COPY_DONE:
        return get_element_or_allocate(analysis, get_operand_value(analysis, 0), 0);
    case OP_ALL_GATHER_DONE:
    case OP_COLLECTIVE_PERMUTE_DONE:
    case OP_ASYNC_DONE:
        return get_element_or_allocate(analysis, get_operand_value(analysis, 0), 1);
    case OP_WHILE:
        return resolve_loop_value(analysis);
    case OP_FUSION:
        if (instruction->called.count)
            return resolve_fusion_output(analysis, instruction->called.items[0]->root, instruction->shape);
        return allocate_value(analysis, instruction->shape);
    default:
        if (is_alias_call(instruction) ||
            (instruction->opcode == OP_SCATTER && instruction->operands.count == 3))
            return get_operand_value(analysis, 0);
        return get_op_kind(instruction) == KIND_START ? resolve_start_value(analysis)
                                                      : allocate_value(analysis, instruction->shape);
    }
}

static void mark_use(const Aliases *value, int position, bool is_live_out, bool is_passed_to_callee) {
    Allocation *allocation = value->allocation;
    if (allocation) {
        if (allocation->first_use == allocation->first)
            allocation->first_use = position;
        allocation->last = position;
        allocation->is_live_out |= is_live_out;
        allocation->is_passed_to_callee |= is_passed_to_callee;
    }
    for (int i = 0; i < value->count; i++)
        mark_use(value->elements[i], position, is_live_out, is_passed_to_callee);
}

// Consecutive loops may share one wide tuple. Only the first and the last affect its live ranges.
static bool is_inside_chain(const AliasAnalysis *analysis, const InstructionList *instructions,
                            int position) {
    const Instruction *loop = instructions->items[position];
    const Instruction *next =
        position + 1 < instructions->count ? instructions->items[position + 1] : nullptr;
    return loop->opcode == OP_WHILE && get_operand(loop, 0)->opcode == OP_WHILE &&
           analysis->buffers.values[position] == get_operand_value(analysis, 0) && next &&
           next->opcode == OP_WHILE && get_operand(next, 0) == loop;
}

Buffers find_buffers(Context *ctx, const Computation *computation) {
    InstructionList instructions = computation->instructions;
    AliasAnalysis analysis = {ctx, {.values = NEW_ARRAY(ctx, const Aliases *, instructions.count)}, nullptr};
    for (int i = 0; i < instructions.count; i++) {
        const Instruction *instruction = analysis.current = instructions.items[i];
        analysis.buffers.values[i] = resolve_result_value(&analysis);
        if (get_op_kind(instruction) == KIND_NOP || is_inside_chain(&analysis, &instructions, i))
            continue;
        bool is_caller = is_control_flow(instruction);
        for (int k = 0; k < instruction->operands.count; k++)
            mark_use(get_operand_value(&analysis, k), i, false, is_caller);
        if (is_caller)
            mark_use(analysis.buffers.values[i], i, false, true);
        // An all-reduce-start's result does not hold its operands, so extend their live ranges here.
        const Instruction *start =
            instruction->opcode == OP_ALL_REDUCE_DONE ? get_operand(instruction, 0) : nullptr;
        for (int k = 0; start && k < start->operands.count; k++)
            mark_use(analysis.buffers.values[get_operand(start, k)->index], i, false, false);
    }
    mark_use(analysis.buffers.values[computation->root->index], instructions.count - 1, true, false);
    return analysis.buffers;
}

bool can_overwrite_operand(const Instruction *instruction) {
    return instruction->opcode == OP_FUSION && !contains_matmul(instruction);
}

static const Shape *apply_allocation_spaces(Context *ctx, const Shape *shape, const Aliases *value) {
    if (value->allocation && shape->type != TYPE_TUPLE)
        return copy_shape_to_space(ctx, shape, value->allocation->shape->memory_space);
    const Shape **elements = nullptr;
    for (int i = 0; i < shape->element_count && i < value->count; i++) {
        const Shape *placed = apply_allocation_spaces(ctx, shape->elements[i], value->elements[i]);
        if (placed == shape->elements[i])
            continue;
        if (!elements)
            elements = copy_array(ctx, shape->elements, shape->element_count, sizeof *elements);
        elements[i] = placed;
    }
    return elements ? create_tuple_shape(ctx, shape->element_count, elements) : shape;
}

// Copies the memory spaces of the operands and result of `caller` to its callee's parameters and root.
static void copy_spaces_to_body(Context *ctx, const Instruction *caller) {
    Computation *body = caller->called.items[0];
    for (int i = 0; i < body->parameters.count && i < caller->operands.count; i++)
        if (is_same_shape(body->parameters.items[i]->shape, get_operand(caller, i)->shape))
            body->parameters.items[i]->shape = copy_shape_to_space(
                ctx, body->parameters.items[i]->shape, get_operand(caller, i)->shape->memory_space);
    const Shape *result = caller->shape;
    if (caller->opcode == OP_ASYNC_START && result->element_count > 1)
        result = result->elements[1];
    if (!is_same_shape(body->root->shape, result))
        return;
    body->root->shape = result;
    for (int i = 0; body->root->opcode == OP_TUPLE && i < body->root->operands.count; i++)
        get_operand(body->root, i)->shape = result->elements[i];
}

void apply_memory_spaces(Context *ctx, Computation *computation, const Buffers *buffers) {
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        const Instruction *producer = instruction->opcode == OP_WHILE ? get_operand(instruction, 0) : nullptr;
        if (producer && producer->opcode == OP_WHILE &&
            buffers->values[producer->index] == buffers->values[i])
            instruction->shape = producer->shape;
        else
            instruction->shape = apply_allocation_spaces(ctx, instruction->shape, buffers->values[i]);
        if ((instruction->opcode == OP_FUSION || instruction->opcode == OP_ASYNC_START) &&
            instruction->called.count)
            copy_spaces_to_body(ctx, instruction);
    }
}
