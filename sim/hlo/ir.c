// Instruction construction, and queries that several passes share.
#include "hlo/ir.h"

#include <string.h>

const Attributes no_attributes = {0};

Instruction *create_instruction(Context *ctx, const char *name, Opcode opcode, const Shape *shape, int count,
                                Instruction *const *operands) {
    Instruction *instruction = NEW(ctx, Instruction);
    *instruction = (Instruction){
        .name = name,
        .opcode = opcode,
        .shape = shape,
        .operands = {copy_array(ctx, operands, count, sizeof *operands), count, count},
        .attributes = &no_attributes,
    };
    return instruction;
}

Opcode get_collective_opcode(Opcode opcode) {
    switch (opcode) {
    case OP_ALL_REDUCE_START:
        return OP_ALL_REDUCE;
    case OP_ALL_GATHER_START:
        return OP_ALL_GATHER;
    case OP_COLLECTIVE_PERMUTE_START:
        return OP_COLLECTIVE_PERMUTE;
    default:
        return opcodes[opcode].kind == KIND_COLLECTIVE ? opcode : OP_UNKNOWN;
    }
}

bool has_global_ids_flag(Opcode collective) {
    return collective == OP_ALL_REDUCE || collective == OP_ALL_GATHER || collective == OP_REDUCE_SCATTER ||
           collective == OP_COLLECTIVE_REDUCE;
}

bool has_operands_in_shape(const Instruction *start) {
    if (start->opcode == OP_RECV || start->shape->element_count < 2)
        return false;
    return start->opcode != OP_ALL_REDUCE_START || start->shape->elements[0]->type == TYPE_TUPLE;
}

OperandEncoding get_operand_encoding(const Instruction *matmul, int operand_index) {
    // A scaled-dot always has both scale operands; a scalar means no scale.
    if (matmul->opcode == OP_SCALED_DOT)
        return (OperandEncoding){
            .scale_operand = get_operand(matmul, 2 + operand_index)->shape->rank ? 2 + operand_index : 0};
    return matmul->attributes->encodings ? matmul->attributes->encodings[operand_index]
                                         : (OperandEncoding){0};
}

bool can_store_literal(const Shape *shape) {
    NumberKind kind = element_types[shape->type].kind;
    return (kind == NUMBER_INTEGER || kind == NUMBER_BOOLEAN) && shape->rank &&
           count_shape_elements(shape) <= MAX_LITERAL_ELEMENTS;
}

const char *get_opcode_name(const Instruction *instruction) {
    return instruction->unknown_opcode ? instruction->unknown_opcode : opcodes[instruction->opcode].name;
}

bool is_custom_call(const Instruction *instruction, const char *target) {
    const char *variant = instruction->opcode == OP_CUSTOM_CALL ? instruction->attributes->variant : nullptr;
    return variant && !strcmp(variant, target);
}

const char *get_frontend_attribute(const Instruction *instruction, const char *key) {
    const Attributes *attributes = instruction->attributes;
    for (int i = 0; i < attributes->frontend.count; i++)
        if (!strcmp(attributes->frontend.items[i].key, key))
            return attributes->frontend.items[i].value;
    return nullptr;
}

Position get_instruction_position(const Module *module, const Instruction *instruction) {
    return (Position){module->file, instruction->line, instruction->column};
}

bool is_loop_invariant_element(const Computation *body, int64_t index) {
    if (body->root->opcode != OP_TUPLE || index >= body->root->operands.count)
        return body->root->opcode == OP_PARAMETER;
    const Instruction *next = get_operand(body->root, (int)index);
    return next->opcode == OP_GET_TUPLE_ELEMENT && next->number == index &&
           get_operand(next, 0)->opcode == OP_PARAMETER;
}

static bool is_wrapper(const Instruction *instruction) {
    Opcode opcode = instruction->opcode;
    return (opcode == OP_FUSION || opcode == OP_ASYNC_START || opcode == OP_CALL) &&
           instruction->called.count;
}

// Nested fusions may share bodies, so a search without a limit could take exponential time.
static const Instruction *search_body(const Instruction *wrapper, bool (*matches)(const Instruction *),
                                      int *remaining_visits) {
    InstructionList body = wrapper->called.items[0]->instructions;
    *remaining_visits -= body.count;
    for (int i = 0; i < body.count; i++)
        if (matches(body.items[i]))
            return body.items[i];
    const Instruction *found = nullptr;
    for (int i = 0; i < body.count && !found && *remaining_visits > 0; i++)
        if (is_wrapper(body.items[i]))
            found = search_body(body.items[i], matches, remaining_visits);
    return found;
}

const Instruction *find_wrapped_op(const Instruction *instruction, bool (*matches)(const Instruction *)) {
    int remaining_visits = 1 << 16;
    if (matches(instruction))
        return instruction;
    return is_wrapper(instruction) ? search_body(instruction, matches, &remaining_visits) : nullptr;
}

void append_instruction(Context *ctx, Computation *computation, Instruction *instruction) {
    instruction->index = computation->instructions.count;
    PUSH(ctx, &computation->instructions, instruction);
}
