// Host offloading. JAX marks where a value moves between HBM and host memory, and XLA infers which buffers
// are on the host. Here, arrays that data movement or control flow connects form a class (by union-find), and
// a class has one memory space. Each annotation between two memory spaces then becomes a copy.
#include "compiler/passes.h"

#include <string.h>

// An array, or a tuple of values.
typedef struct Value {
    struct Value *parent;    // nullptr for the representative of a class, which holds the next three flags
    bool is_on_host;         // a shape or an annotation says so
    bool is_moved_to_device; // it is the operand of a move to the device
    bool is_device_operand;  // an op on the device computes with it
    int element_count;
    struct Value **elements;
} Value;

typedef struct {
    ModuleRewriter *rewriter;
    Map values; // from an instruction's address to its Value
} Offloader;

typedef enum : uint8_t { MOVE_NONE, MOVE_TO_HOST, MOVE_TO_DEVICE } MoveDirection;

// The frontend attribute that holds a JAX memory kind, on an annotation or on an entry parameter.
constexpr char BUFFER_PLACEMENT[] = "_xla_buffer_placement";

static bool is_host_memory_kind(const char *memory_kind) {
    return memory_kind && strstr(memory_kind, "host");
}

static MoveDirection get_move_direction(const Instruction *call) {
    if (call->opcode != OP_CUSTOM_CALL || call->operands.count != 1 || call->shape->type == TYPE_TUPLE ||
        !is_same_shape(call->shape, get_operand(call, 0)->shape))
        return MOVE_NONE;
    const char *memory_kind = get_frontend_attribute(call, BUFFER_PLACEMENT);
    if (memory_kind && is_custom_call(call, "annotate_device_placement"))
        return is_host_memory_kind(memory_kind) ? MOVE_TO_HOST : MOVE_TO_DEVICE;
    if (is_custom_call(call, "MoveToHost"))
        return MOVE_TO_HOST;
    return is_custom_call(call, "MoveToDevice") ? MOVE_TO_DEVICE : MOVE_NONE;
}

// An initial value that can be created in any memory space. Common subexpression elimination shares one among
// unrelated buffers, so it does not join the classes of its users.
static bool is_initializer(const Instruction *instruction) {
    return (instruction->opcode == OP_BROADCAST && !get_operand(instruction, 0)->shape->rank) ||
           instruction->opcode == OP_CONSTANT || is_custom_call(instruction, "AllocateBuffer");
}

static bool is_slice(const Instruction *instruction) {
    return instruction->opcode == OP_SLICE || instruction->opcode == OP_DYNAMIC_SLICE;
}

static bool is_reshape(const Instruction *instruction) {
    return instruction->opcode == OP_RESHAPE || instruction->opcode == OP_BITCAST;
}

static Value *create_value(Context *ctx, const Shape *shape) {
    Value *value = NEW(ctx, Value);
    *value = (Value){.is_on_host = shape->memory_space == SPACE_HOST,
                     .element_count = shape->element_count,
                     .elements = NEW_ARRAY(ctx, Value *, shape->element_count)};
    for (int i = 0; i < shape->element_count; i++)
        value->elements[i] = create_value(ctx, shape->elements[i]);
    return value;
}

static Value *get_value(Offloader *offloader, const Instruction *instruction) {
    Context *ctx = offloader->rewriter->ctx;
    uintptr_t key = (uintptr_t)instruction;
    Value *value = map_get(&offloader->values, &key, sizeof key);
    if (!value) {
        value = create_value(ctx, instruction->shape);
        map_put(ctx, &offloader->values, copy_array(ctx, &key, 1, sizeof key), sizeof key, value);
    }
    return value;
}

static Value *find_class(Value *value) {
    for (; value->parent; value = value->parent)
        if (value->parent->parent)
            value->parent = value->parent->parent;
    return value;
}

static void merge_classes(Value *first, Value *second) {
    for (int i = 0; i < first->element_count && i < second->element_count; i++)
        merge_classes(first->elements[i], second->elements[i]);
    first = find_class(first);
    second = find_class(second);
    if (first == second)
        return;
    second->parent = first;
    first->is_on_host |= second->is_on_host;
    first->is_moved_to_device |= second->is_moved_to_device;
    first->is_device_operand |= second->is_device_operand;
}

static void merge_with(Offloader *offloader, Value *value, const Instruction *instruction) {
    if (!is_initializer(instruction))
        merge_classes(value, get_value(offloader, instruction));
}

static void merge_control_flow(Offloader *offloader, const Instruction *caller, Value *result) {
    bool is_loop = caller->opcode == OP_WHILE;
    if (is_loop)
        merge_with(offloader, result, get_operand(caller, 0));
    for (int i = 0; i < caller->called.count; i++) {
        const Computation *callee = caller->called.items[i];
        merge_with(offloader, get_value(offloader, callee->parameters.items[0]),
                   get_operand(caller, is_loop ? 0 : 1 + i));
        if (!is_loop || i == 0)
            merge_with(offloader, result, callee->root);
    }
}

static void classify_instruction(Offloader *offloader, const Instruction *instruction) {
    Value *result = get_value(offloader, instruction);
    MoveDirection direction = get_move_direction(instruction);
    Opcode opcode = instruction->opcode;
    if (direction == MOVE_TO_HOST) {
        find_class(result)->is_on_host = true;
    } else if (direction == MOVE_TO_DEVICE) {
        find_class(get_value(offloader, get_operand(instruction, 0)))->is_moved_to_device = true;
    } else if (opcode == OP_TUPLE) {
        for (int i = 0; i < instruction->operands.count; i++)
            merge_with(offloader, result->elements[i], get_operand(instruction, i));
    } else if (opcode == OP_GET_TUPLE_ELEMENT) {
        merge_classes(result,
                      get_value(offloader, get_operand(instruction, 0))->elements[instruction->number]);
    } else if (opcode == OP_WHILE || opcode == OP_CONDITIONAL) {
        merge_control_flow(offloader, instruction, result);
    } else if (opcode == OP_DYNAMIC_UPDATE_SLICE) {
        merge_with(offloader, result, get_operand(instruction, 0));
        if (get_operand(instruction, 1)->shape->memory_space == instruction->shape->memory_space)
            merge_with(offloader, result, get_operand(instruction, 1));
    } else if (is_slice(instruction) || is_reshape(instruction)) {
        if (get_operand(instruction, 0)->shape->memory_space == instruction->shape->memory_space)
            merge_with(offloader, result, get_operand(instruction, 0));
    } else {
        for (int i = 0; i < instruction->operands.count; i++)
            find_class(get_value(offloader, get_operand(instruction, i)))->is_device_operand = true;
    }
}

static void infer_argument_placement(Value *value) {
    for (int i = 0; i < value->element_count; i++)
        infer_argument_placement(value->elements[i]);
    Value *class = find_class(value);
    class->is_on_host |= class->is_moved_to_device && !class->is_device_operand;
}

// HLO that was converted from StableHLO has lost its arguments' memory kinds. Without one, an argument that
// is used only after a move to the device is on the host.
static void place_arguments(Offloader *offloader) {
    InstructionList parameters = offloader->rewriter->module->entry->parameters;
    for (int i = 0; i < parameters.count; i++) {
        const char *memory_kind = get_frontend_attribute(parameters.items[i], BUFFER_PLACEMENT);
        Value *value = get_value(offloader, parameters.items[i]);
        if (memory_kind)
            find_class(value)->is_on_host |= is_host_memory_kind(memory_kind);
        else
            infer_argument_placement(value);
    }
}

static const Shape *place_shape(Context *ctx, const Shape *shape, Value *value) {
    if (shape->type != TYPE_TUPLE)
        return find_class(value)->is_on_host ? copy_shape_to_space(ctx, shape, SPACE_HOST) : shape;
    const Shape **elements = NEW_ARRAY(ctx, const Shape *, shape->element_count);
    for (int i = 0; i < shape->element_count; i++)
        elements[i] = place_shape(ctx, shape->elements[i], value->elements[i]);
    return create_tuple_shape(ctx, shape->element_count, elements);
}

// Whether `value` is used, through any reshapes, only as the update of a dynamic-update-slice (for
// MOVE_TO_HOST) or only by moves to the device (for MOVE_TO_DEVICE).
static bool is_only_transferred(const InstructionList *users, const Instruction *value,
                                MoveDirection direction) {
    InstructionList value_users = users[value->index];
    for (int i = 0; i < value_users.count; i++) {
        const Instruction *user = value_users.items[i];
        bool is_transfer = direction == MOVE_TO_HOST
                               ? user->opcode == OP_DYNAMIC_UPDATE_SLICE && get_operand(user, 0) != value
                               : get_move_direction(user) == MOVE_TO_DEVICE;
        if (!is_transfer && !(is_reshape(user) && is_only_transferred(users, user, direction)))
            return false;
    }
    return value_users.count > 0;
}

// A slice of a host buffer is read or updated by one DMA, so the slice itself is never on the host.
static bool is_device_side_of_transfer(const InstructionList *users, const Instruction *instruction) {
    if (is_reshape(instruction))
        return get_operand(instruction, 0)->shape->memory_space != SPACE_HOST;
    if (is_slice(instruction))
        return is_only_transferred(users, instruction, MOVE_TO_DEVICE);
    return get_move_direction(instruction) == MOVE_TO_HOST &&
           is_only_transferred(users, instruction, MOVE_TO_HOST);
}

// Replaces the initializer of a host buffer by an allocation on the host.
static void allocate_on_host(ModuleRewriter *rewriter, Instruction *user, int operand_index,
                             const Shape *shape) {
    const Instruction *initializer = get_operand(user, operand_index);
    if (shape->memory_space == SPACE_HOST && is_initializer(initializer))
        user->operands.items[operand_index] = create_allocate_buffer(rewriter, initializer, shape);
}

static void place_instructions(Offloader *offloader, Computation *computation) {
    ModuleRewriter *rewriter = offloader->rewriter;
    const InstructionList *users = find_users(rewriter->ctx, computation);
    int instruction_count = computation->instructions.count;
    Instruction **replacements = NEW_ARRAY(rewriter->ctx, Instruction *, instruction_count);
    for (int i = 0; i < instruction_count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        if (!is_device_side_of_transfer(users, instruction))
            instruction->shape =
                place_shape(rewriter->ctx, instruction->shape, get_value(offloader, instruction));
        const Shape *shape = instruction->shape;
        for (int k = 0; instruction->opcode == OP_TUPLE && k < instruction->operands.count; k++)
            allocate_on_host(rewriter, instruction, k, shape->elements[k]);
        bool is_loop_state = users[i].count == 1 && users[i].items[0]->opcode == OP_TUPLE &&
                             users[i].items[0] != computation->root;
        if (instruction->opcode == OP_DYNAMIC_UPDATE_SLICE ||
            (is_loop_state && get_move_direction(instruction)))
            allocate_on_host(rewriter, instruction, 0, shape);
        if (is_reshape(instruction) && shape->memory_space == SPACE_HOST)
            instruction->opcode = OP_BITCAST;
        if (!get_move_direction(instruction))
            continue;
        instruction->opcode = OP_COPY;
        instruction->attributes = &no_attributes;
        Instruction *source = get_operand(instruction, 0);
        if (source->shape->memory_space == shape->memory_space)
            replacements[i] =
                source->index >= 0 && replacements[source->index] ? replacements[source->index] : source;
    }
    replace_uses(computation, replacements, instruction_count);
    eliminate_dead_code(rewriter->ctx, computation);
}

static bool has_placement_annotation(ComputationList computations) {
    for (int c = 0; c < computations.count; c++)
        for (int i = 0; i < computations.items[c]->instructions.count; i++) {
            const Instruction *instruction = computations.items[c]->instructions.items[i];
            if (get_move_direction(instruction) || get_frontend_attribute(instruction, BUFFER_PLACEMENT))
                return true;
        }
    return false;
}

void offload_to_host(ModuleRewriter *rewriter, ComputationList computations) {
    if (!has_placement_annotation(computations))
        return;
    Offloader offloader = {.rewriter = rewriter};
    for (int c = 0; c < computations.count; c++)
        for (int i = 0; i < computations.items[c]->instructions.count; i++)
            classify_instruction(&offloader, computations.items[c]->instructions.items[i]);
    place_arguments(&offloader);
    for (int c = 0; c < computations.count; c++)
        place_instructions(&offloader, computations.items[c]);
}
