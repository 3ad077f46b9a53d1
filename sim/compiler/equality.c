// Instruction hashing and equality, for common subexpression elimination (CSE).
#include "compiler/equality.h"

#include <string.h>

#include "base/map.h"

bool is_cse_candidate(const Instruction *instruction) {
    switch (instruction->opcode) {
    case OP_CONSTANT:
        return instruction->attributes->has_value || instruction->attributes->elements.count;
    case OP_GET_TUPLE_ELEMENT:
    case OP_PARTITION_ID:
    case OP_REPLICA_ID:
    case OP_DOT:
    case OP_REDUCE:
    case OP_ALL_GATHER:
        return true;
    case OP_MAP:
    case OP_SHUFFLE:
    case OP_REDUCE_PRECISION:
        return false;
    default:
        return get_op_kind(instruction) == KIND_ELEMENTWISE || get_op_kind(instruction) == KIND_MOVEMENT;
    }
}

static uint64_t hash_items(uint64_t hash, const void *items, int count, size_t size) {
    return count ? extend_hash(hash, items, (size_t)count * size) : hash;
}

uint64_t hash_instruction(const Instruction *instruction) {
    const Attributes *attributes = instruction->attributes;
    uint64_t hash = ((uint64_t)instruction->number * OP_COUNT + instruction->opcode) * TYPE_COUNT +
                    instruction->shape->type;
    hash = hash_items(hash, instruction->operands.items, instruction->operands.count, sizeof(Instruction *));
    hash = hash_items(hash, instruction->shape->dims, instruction->shape->rank, sizeof(int64_t));
    hash = hash_items(hash, attributes->slice.items, attributes->slice.count, sizeof(SliceDimension));
    hash = hash_items(hash, attributes->elements.items, attributes->elements.count, sizeof(int64_t));
    return hash_items(hash, &attributes->value, attributes->has_value, sizeof(double));
}

#define SAME_LIST(a, b)                                                                                      \
    ((a).count == (b).count &&                                                                               \
     (!(a).count || !memcmp((a).items, (b).items, (size_t)(a).count * sizeof *(a).items)))

static bool is_same_dot(const DotDimensions *a, const DotDimensions *b) {
    return a == b ||
           (a && b && SAME_LIST(a->lhs_batch, b->lhs_batch) && SAME_LIST(a->rhs_batch, b->rhs_batch) &&
            SAME_LIST(a->lhs_contracting, b->lhs_contracting) &&
            SAME_LIST(a->rhs_contracting, b->rhs_contracting));
}

static bool are_same_attributes(const Attributes *a, const Attributes *b) {
    bool is_same_variant =
        a->variant == b->variant || (a->variant && b->variant && !strcmp(a->variant, b->variant));
    return is_same_variant && a->value == b->value && SAME_LIST(a->elements, b->elements) &&
           a->groups == b->groups && a->precision_passes == b->precision_passes &&
           SAME_LIST(a->dimensions, b->dimensions) && SAME_LIST(a->slice, b->slice) &&
           SAME_LIST(a->padding, b->padding) && is_same_dot(a->dot, b->dot);
}

bool has_same_reducer(const Instruction *a, const Instruction *b) {
    if (a->called.count != 1 || b->called.count != 1)
        return !a->called.count && !b->called.count;
    const Computation *first = a->called.items[0], *second = b->called.items[0];
    return first == second || (first->instructions.count == 3 && second->instructions.count == 3 &&
                               first->root->opcode == second->root->opcode &&
                               first->root->shape->type == second->root->shape->type);
}

bool is_identical_instruction(const Instruction *a, const Instruction *b) {
    return a->opcode == b->opcode && a->number == b->number && SAME_LIST(a->operands, b->operands) &&
           is_same_shape(a->shape, b->shape) && a->shape->memory_space == b->shape->memory_space &&
           are_same_attributes(a->attributes, b->attributes) && has_same_reducer(a, b);
}

bool has_same_layout(const Shape *a, const Shape *b) {
    for (int i = 0; i < a->rank; i++)
        if (get_minor_dimension(a, i) != get_minor_dimension(b, i))
            return false;
    return true;
}
