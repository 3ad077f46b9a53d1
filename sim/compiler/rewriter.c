// Creates, clones and names instructions, and eliminates dead code.
#include "compiler/rewriter.h"

#include <string.h>

// Values of `index` for an instruction or a computation that is in no list.
constexpr int NO_INDEX = -1;
constexpr int MARKED_LIVE = -2;
constexpr int MARKED_PENDING = -3;

void fail_too_many_instructions(Context *ctx, const Module *module) {
    fail(ctx, "%s: with its calls expanded, the program has more than the limit of %d instructions",
         module->file, MAX_EXPANDED_INSTRUCTIONS);
}

// Appends ".c" and a new number. Formats the digits directly, because printf would dominate a pass's time.
const char *make_numbered_name(ModuleRewriter *rewriter, const char *name) {
    int64_t number = ++rewriter->next_suffix;
    char suffix[24], *first = suffix + sizeof suffix - 1;
    for (*first = '\0'; number; number /= 10)
        *--first = (char)('0' + number % 10);
    *--first = 'c';
    *--first = '.';
    return append_suffix(rewriter->ctx, name, first);
}

const char *make_unique_name(ModuleRewriter *rewriter, const char *name) {
    size_t previous_count = rewriter->names.count;
    for (const char *candidate = name;; candidate = make_numbered_name(rewriter, name)) {
        map_add(rewriter->ctx, &rewriter->names, candidate, strlen(candidate), candidate);
        if (rewriter->names.count > previous_count)
            return candidate;
    }
}

const char *append_suffix(Context *ctx, const char *name, const char *suffix) {
    size_t length = strlen(name), suffix_size = strlen(suffix) + 1;
    char *joined = allocate(ctx, length + suffix_size, 1);
    memcpy(stpcpy(joined, name), suffix, suffix_size);
    return joined;
}

Instruction *create_instruction_from(ModuleRewriter *rewriter, const Instruction *origin, const char *suffix,
                                     Opcode opcode, const Shape *shape, int count,
                                     Instruction *const *operands) {
    const char *name = *suffix
                           ? make_unique_name(rewriter, append_suffix(rewriter->ctx, origin->name, suffix))
                           : origin->name;
    Instruction *created = create_instruction(rewriter->ctx, name, opcode, shape, count, operands);
    created->index = NO_INDEX;
    created->op_name = origin->op_name;
    created->source_file = origin->source_file;
    created->source_line = origin->source_line;
    created->line = origin->line;
    created->column = origin->column;
    return created;
}

Instruction *create_tuple_from(ModuleRewriter *rewriter, const Instruction *origin,
                               InstructionList elements) {
    const Shape **shapes = NEW_ARRAY(rewriter->ctx, const Shape *, elements.count);
    for (int i = 0; i < elements.count; i++)
        shapes[i] = elements.items[i]->shape;
    return create_instruction_from(rewriter, origin, ".tuple", OP_TUPLE,
                                   create_tuple_shape(rewriter->ctx, elements.count, shapes), elements.count,
                                   elements.items);
}

Instruction *create_get_tuple_element(ModuleRewriter *rewriter, Instruction *tuple, int index) {
    Instruction *element = create_instruction_from(rewriter, tuple, "", OP_GET_TUPLE_ELEMENT,
                                                   tuple->shape->elements[index], 1, &tuple);
    element->name = make_numbered_name(rewriter, tuple->name);
    element->number = index;
    return element;
}

Instruction *create_allocate_buffer(ModuleRewriter *rewriter, const Instruction *origin, const Shape *shape) {
    static const Attributes allocation = {.variant = "AllocateBuffer"};
    Instruction *buffer =
        create_instruction_from(rewriter, origin, ".buffer", OP_CUSTOM_CALL, shape, 0, nullptr);
    buffer->attributes = &allocation;
    return buffer;
}

Instruction *copy_instruction(Context *ctx, const Instruction *instruction) {
    Instruction *copy = NEW(ctx, Instruction);
    *copy = *instruction;
    copy->index = NO_INDEX;
    copy->origin = instruction->origin ? instruction->origin : instruction;
    copy->operands.items = copy_array(ctx, copy->operands.items, copy->operands.count, sizeof(Instruction *));
    copy->operands.capacity = copy->operands.count;
    if (copy->called.count)
        copy->called.items = copy_array(ctx, copy->called.items, copy->called.count, sizeof(Computation *));
    copy->called.capacity = copy->called.count;
    return copy;
}

Attributes *get_mutable_attributes(Context *ctx, Instruction *instruction) {
    Attributes *attributes = copy_array(ctx, instruction->attributes, 1, sizeof *attributes);
    instruction->attributes = attributes;
    return attributes;
}

Computation *create_computation(ModuleRewriter *rewriter, const char *name) {
    Computation *computation = NEW(rewriter->ctx, Computation);
    *computation = (Computation){.name = name, .index = NO_INDEX};
    return computation;
}

Instruction *append_parameter(ModuleRewriter *rewriter, Computation *computation, const Instruction *value) {
    // Names must be unique only within a computation, so the parameter reuses the value's name.
    Instruction *parameter =
        create_instruction(rewriter->ctx, value->name, OP_PARAMETER, value->shape, 0, nullptr);
    parameter->number = computation->parameters.count;
    PUSH(rewriter->ctx, &computation->parameters, parameter);
    append_instruction(rewriter->ctx, computation, parameter);
    return parameter;
}

static Computation *copy_computation(Context *ctx, const Computation *old, Computation *const *callees) {
    int count = old->instructions.count;
    Instruction **copies = NEW_ARRAY(ctx, Instruction *, count);
    for (int i = 0; i < count; i++) {
        Instruction *copy = copies[i] = copy_instruction(ctx, old->instructions.items[i]);
        copy->index = i;
        for (int k = 0; k < copy->operands.count; k++)
            copy->operands.items[k] = copies[get_operand(copy, k)->index];
        for (int k = 0; k < copy->called.count; k++)
            copy->called.items[k] = callees[copy->called.items[k]->index];
    }
    Computation *created = NEW(ctx, Computation);
    *created = (Computation){old->name,  old->index, {copies, count, count}, {0}, copies[old->root->index],
                             old->thread};
    for (int i = 0; i < old->parameters.count; i++)
        PUSH(ctx, &created->parameters, copies[old->parameters.items[i]->index]);
    return created;
}

Instruction *convert_to_async(ModuleRewriter *rewriter, Instruction *transfer) {
    Context *ctx = rewriter->ctx;
    int count = transfer->operands.count;
    Computation *body = create_computation(rewriter, make_numbered_name(rewriter, transfer->name));
    const Shape **inputs = NEW_ARRAY(ctx, const Shape *, count);
    body->root = copy_instruction(ctx, transfer);
    for (int k = 0; k < count; k++) {
        inputs[k] = get_operand(transfer, k)->shape;
        body->root->operands.items[k] = append_parameter(rewriter, body, get_operand(transfer, k));
        body->parameters.items[k]->name = format_string(ctx, "%s.in%d", transfer->name, k);
    }
    append_instruction(ctx, body, body->root);
    const Shape *parts[] = {create_tuple_shape(ctx, count, inputs), transfer->shape};
    Instruction *start =
        create_instruction_from(rewriter, transfer, ".start", OP_ASYNC_START,
                                create_tuple_shape(ctx, 2, parts), count, transfer->operands.items);
    PUSH(ctx, &start->called, body);
    transfer->opcode = OP_ASYNC_DONE;
    transfer->attributes = &no_attributes;
    transfer->called.count = transfer->operands.count = 0;
    PUSH(ctx, &transfer->operands, start);
    return start;
}

Module *copy_module(Context *ctx, const Module *module) {
    int count = module->computations.count;
    Computation **copies = NEW_ARRAY(ctx, Computation *, count);
    for (int c = 0; c < count; c++)
        copies[c] = copy_computation(ctx, module->computations.items[c], copies);
    Module *copy = copy_array(ctx, module, 1, sizeof *copy);
    copy->computations = (ComputationList){copies, count, count};
    copy->entry = copies[module->entry->index];
    return copy;
}

static void collect_post_order(ModuleRewriter *rewriter, Computation *computation) {
    if (computation->index != NO_INDEX)
        return;
    for (int i = 0; i < computation->instructions.count; i++)
        for (int k = 0; k < computation->instructions.items[i]->called.count; k++)
            collect_post_order(rewriter, computation->instructions.items[i]->called.items[k]);
    computation->index = rewriter->module->computations.count;
    PUSH(rewriter->ctx, &rewriter->module->computations, computation);
}

void collect_computations(ModuleRewriter *rewriter) {
    rewriter->module->computations = (ComputationList){0};
    collect_post_order(rewriter, rewriter->module->entry);
}

void reset_computation_list(ModuleRewriter *rewriter) {
    for (int i = 0; i < rewriter->module->computations.count; i++)
        rewriter->module->computations.items[i]->index = NO_INDEX;
    rewriter->module->computations = (ComputationList){};
}

InstructionList *find_users(Context *ctx, const Computation *computation) {
    InstructionList instructions = computation->instructions;
    InstructionList *users = NEW_ARRAY(ctx, InstructionList, instructions.count);
    size_t edge_count = 0;
    for (int i = 0; i < instructions.count; i++)
        for (int k = 0; k < instructions.items[i]->operands.count; k++, edge_count++)
            users[get_operand(instructions.items[i], k)->index].capacity++;
    Instruction **storage = NEW_ARRAY(ctx, Instruction *, edge_count);
    for (int i = 0; i < instructions.count; i++) {
        users[i].items = storage;
        storage += users[i].capacity;
    }
    for (int i = 0; i < instructions.count; i++)
        for (int k = 0; k < instructions.items[i]->operands.count; k++) {
            InstructionList *list = &users[get_operand(instructions.items[i], k)->index];
            if (!list->count || list->items[list->count - 1] != instructions.items[i])
                list->items[list->count++] = instructions.items[i];
        }
    return users;
}

void replace_uses(Computation *computation, Instruction *const *replacement, int count) {
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *user = computation->instructions.items[i];
        for (int k = 0; k < user->operands.count; k++) {
            int index = get_operand(user, k)->index;
            if (index >= 0 && index < count && replacement[index])
                user->operands.items[k] = replacement[index];
        }
    }
    int root = computation->root->index;
    if (root >= 0 && root < count && replacement[root])
        computation->root = replacement[root];
}

// Marks `first` and its transitive operands as live; those in `unswept` become MARKED_PENDING instead.
// Returns the number marked live.
static int mark_live_from(Context *ctx, Instruction *first, InstructionList unswept, InstructionList *stack) {
    int marked_count = 0;
    first->index = MARKED_LIVE;
    PUSH(ctx, stack, first);
    for (; stack->count; marked_count++) {
        const Instruction *user = stack->items[--stack->count];
        for (int k = 0; k < user->operands.count; k++) {
            Instruction *input = get_operand(user, k);
            if (input->index >= 0 && input->index < unswept.count && unswept.items[input->index] == input) {
                input->index = MARKED_PENDING;
            } else if (input->index >= NO_INDEX) {
                input->index = MARKED_LIVE;
                PUSH(ctx, stack, input);
            }
        }
    }
    return marked_count;
}

// Sweeps backwards, which has better locality than a search from the root. Returns the live instruction
// count.
static int mark_live_instructions(Context *ctx, Computation *computation) {
    InstructionList stack = {0}, unswept = computation->instructions;
    int live_count = mark_live_from(ctx, computation->root, unswept, &stack);
    while (unswept.count) {
        Instruction *last = unswept.items[--unswept.count];
        if (last->index == MARKED_LIVE)
            continue;
        if (last->index == MARKED_PENDING || last->opcode == OP_PARAMETER || has_side_effect(last))
            live_count += mark_live_from(ctx, last, unswept, &stack);
    }
    return live_count;
}

void eliminate_dead_code(Context *ctx, Computation *computation) {
    typedef struct {
        Instruction *instruction;
        int next_operand;
    } Visit;
    LIST(Visit) stack = {0};
    InstructionList old = computation->instructions;
    int live_count = mark_live_instructions(ctx, computation);
    computation->instructions = (InstructionList){0};
    RESERVE(ctx, &computation->instructions, live_count);
    for (int i = 0; i <= old.count; i++) {
        PUSH(ctx, &stack, (Visit){i < old.count ? old.items[i] : computation->root, 0});
        while (stack.count) {
            Visit *visit = &stack.items[stack.count - 1];
            bool is_pending = visit->instruction->index == MARKED_LIVE;
            if (is_pending && visit->next_operand < visit->instruction->operands.count) {
                Instruction *next = get_operand(visit->instruction, visit->next_operand++);
                if (next->index == MARKED_LIVE)
                    PUSH(ctx, &stack, (Visit){next, 0});
                continue;
            }
            if (is_pending)
                append_instruction(ctx, computation, visit->instruction);
            stack.count--;
        }
    }
}

bool has_side_effect(const Instruction *instruction) {
    Opcode opcode = instruction->opcode;
    return instruction->attributes->has_side_effect || opcode == OP_INFEED || opcode == OP_OUTFEED ||
           get_op_kind(instruction) == KIND_START || get_op_kind(instruction) == KIND_DONE ||
           (opcode == OP_CUSTOM_CALL && !count_shape_elements(instruction->shape));
}

bool is_nop(const Instruction *instruction) {
    return get_op_kind(instruction) == KIND_NOP || is_custom_call(instruction, "AllocateBuffer");
}

bool is_host_copy(const Instruction *instruction) {
    if (get_op_kind(instruction) != KIND_MOVEMENT)
        return false;
    return instruction->shape->memory_space == SPACE_HOST ||
           (instruction->operands.count && get_operand(instruction, 0)->shape->memory_space == SPACE_HOST);
}

bool contains_matmul(const Instruction *instruction) {
    const char *variant = instruction->attributes->variant;
    return get_op_kind(instruction) == KIND_MATMUL ||
           (instruction->opcode == OP_FUSION && variant && !strcmp(variant, "kOutput"));
}

bool is_unfused_reshape(const Instruction *instruction) {
    const char *variant = instruction->attributes->variant;
    return instruction->opcode == OP_RESHAPE && variant && !strcmp(variant, UNFUSED);
}
