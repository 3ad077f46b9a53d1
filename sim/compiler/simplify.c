// The first pass clones the module, so that later passes may modify it. It also inlines calls, simplifies and
// applies CSE.
#include "compiler/passes.h"

#include "compiler/equality.h"
#include "hlo/source_tables.h"

typedef struct {
    Computation *computation;
    bool has_side_effect;
} ClonedComputation;

typedef struct {
    ModuleRewriter *rewriter;
    const Module *source;
    ClonedComputation *shared_copies; // two per source computation: as a reducer, and as a loop's callee
    ComputationList computations;
    int64_t visited_count;
} Inliner;

// The computation under construction, with its CSE table.
typedef struct {
    Computation *computation;
    Map by_hash;
} CloneTarget;

static Computation *copy_computation(Inliner *inliner, const Computation *old, bool is_sequential);

static bool is_annotation(const Instruction *call) {
    static const char *const targets[] = {"Sharding",
                                          "xla.sdy.FuncResultSharding",
                                          "LayoutConstraint",
                                          "SPMDFullToShardShape",
                                          "SPMDShardToFullShape",
                                          "xla.sdy.GlobalToLocalShape",
                                          "xla.sdy.LocalToGlobalShape"};
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (is_custom_call(call, targets[i]))
            return true;
    return false;
}

static bool is_filled_with(const Instruction *instruction, double value) {
    if (instruction->opcode == OP_BROADCAST)
        instruction = get_operand(instruction, 0);
    return instruction->opcode == OP_CONSTANT && instruction->attributes->has_value &&
           instruction->attributes->value == value;
}

static bool is_identity_permutation(IntList dimensions) {
    for (int i = 0; i < dimensions.count; i++)
        if (dimensions.items[i] != i)
            return false;
    return true;
}

// Returns true for a copy that only marks a sharding annotation. A copy of a parameter is kept if it is the
// root or changes the layout.
static bool is_redundant_copy(const Instruction *copy, bool is_root) {
    const Shape *from = get_operand(copy, 0)->shape, *to = copy->shape;
    bool of_argument = get_operand(copy, 0)->opcode == OP_PARAMETER;
    return from->memory_space == to->memory_space &&
           !(of_argument && (is_root || !has_same_layout(from, to)));
}

// Returns the operand that `instruction` forwards unchanged, or nullptr.
static Instruction *find_forwarded_operand(const Instruction *instruction, bool is_root) {
    if (!instruction->operands.count)
        return nullptr;
    Instruction *first = get_operand(instruction, 0);
    if (instruction->opcode == OP_GET_TUPLE_ELEMENT)
        return first->opcode == OP_TUPLE ? get_operand(first, (int)instruction->number) : nullptr;
    if (!is_same_shape(first->shape, instruction->shape))
        return nullptr;
    switch (instruction->opcode) {
    case OP_COPY:
        return is_redundant_copy(instruction, is_root) ? first : nullptr;
    case OP_CONVERT:
    case OP_RESHAPE:
    case OP_SLICE:
    case OP_DYNAMIC_SLICE:
        return first->shape->memory_space == instruction->shape->memory_space ? first : nullptr;
    case OP_TRANSPOSE:
    case OP_BROADCAST:
        return is_identity_permutation(instruction->attributes->dimensions) ? first : nullptr;
    case OP_ADD:
    case OP_MULTIPLY: {
        double identity = instruction->opcode == OP_MULTIPLY;
        Instruction *second = get_operand(instruction, 1);
        if (is_filled_with(second, identity))
            return first;
        return is_filled_with(first, identity) ? second : nullptr;
    }
    case OP_CUSTOM_CALL:
        return is_annotation(instruction) ? first : nullptr;
    default:
        return nullptr;
    }
}

static void merge_transposes(Context *ctx, Instruction *outer) {
    const Instruction *inner = get_operand(outer, 0);
    IntList order = {0};
    for (int i = 0; i < outer->attributes->dimensions.count; i++)
        PUSH(ctx, &order, inner->attributes->dimensions.items[outer->attributes->dimensions.items[i]]);
    get_mutable_attributes(ctx, outer)->dimensions = order;
    outer->operands.items[0] = get_operand(inner, 0);
}

// A broadcast that only adds dimensions of size 1, and keeps the others in their order.
static bool is_degenerate_broadcast(const Instruction *instruction) {
    if (instruction->opcode != OP_BROADCAST)
        return false;
    IntList dimensions = instruction->attributes->dimensions;
    for (int i = 1; i < dimensions.count; i++)
        if (dimensions.items[i - 1] >= dimensions.items[i])
            return false;
    const Shape *from = get_operand(instruction, 0)->shape, *to = instruction->shape;
    return to->rank > from->rank && count_shape_elements(to) == count_shape_elements(from);
}

static bool is_degenerate_reduce(const Instruction *instruction) {
    return instruction->opcode == OP_REDUCE && instruction->operands.count == 2 &&
           count_shape_elements(instruction->shape) ==
               count_shape_elements(get_operand(instruction, 0)->shape);
}

static void simplify_in_place(Context *ctx, Instruction *instruction) {
    if (instruction->opcode == OP_TRANSPOSE && get_operand(instruction, 0)->opcode == OP_TRANSPOSE)
        merge_transposes(ctx, instruction);
    if (instruction->opcode == OP_CUSTOM_CALL && is_annotation(instruction) &&
        instruction->operands.count > 1 && instruction->operands.count == instruction->shape->element_count) {
        instruction->opcode = OP_TUPLE;
        instruction->attributes = &no_attributes;
    }
    if (is_degenerate_broadcast(instruction) || is_degenerate_reduce(instruction)) {
        instruction->opcode = OP_RESHAPE;
        instruction->attributes = &no_attributes;
        instruction->operands.count = 1;
        instruction->called.count = 0;
    }
    if (instruction->opcode == OP_RESHAPE && get_operand(instruction, 0)->opcode == OP_RESHAPE)
        instruction->operands.items[0] = get_operand(get_operand(instruction, 0), 0);
}

static Instruction *add_with_cse(Inliner *inliner, CloneTarget *target, Instruction *instruction) {
    Context *ctx = inliner->rewriter->ctx;
    if (is_cse_candidate(instruction)) {
        const uint64_t *hash = copy_array(ctx, &(uint64_t){hash_instruction(instruction)}, 1, sizeof *hash);
        Instruction *existing = map_add(ctx, &target->by_hash, hash, sizeof *hash, instruction);
        if (existing != instruction && is_identical_instruction(existing, instruction))
            return existing;
    }
    instruction->name = make_unique_name(inliner->rewriter, instruction->name);
    append_instruction(ctx, target->computation, instruction);
    return instruction;
}

static bool contains_side_effect(const Computation *computation) {
    for (int i = 0; i < computation->instructions.count; i++)
        if (has_side_effect(computation->instructions.items[i]))
            return true;
    return false;
}

// Later passes specialize a body for its caller, so each caller gets its own clone. A loop whose operand is
// another loop is never specialized.
static bool can_share_callees(const Instruction *caller) {
    if (caller->opcode == OP_WHILE)
        return get_operand(caller, 0)->opcode == OP_WHILE;
    return caller->opcode != OP_CONDITIONAL && caller->opcode != OP_FUSION &&
           caller->opcode != OP_ASYNC_START;
}

static void copy_callees(Inliner *inliner, Instruction *instruction) {
    bool is_control_flow_op = instruction->opcode == OP_WHILE || instruction->opcode == OP_CONDITIONAL;
    for (int i = 0; i < instruction->called.count; i++) {
        const Computation *old = instruction->called.items[i];
        ClonedComputation private_copy = {0},
                          *copy = can_share_callees(instruction)
                                      ? &inliner->shared_copies[2 * old->index + is_control_flow_op]
                                      : &private_copy;
        if (!copy->computation) {
            copy->computation = copy_computation(inliner, old, is_control_flow_op);
            copy->has_side_effect = is_control_flow_op && contains_side_effect(copy->computation);
        }
        instruction->called.items[i] = copy->computation;
        if (copy->has_side_effect)
            get_mutable_attributes(inliner->rewriter->ctx, instruction)->has_side_effect = true;
    }
}

// Another back end's fusions do not predict a TPU's, so they are inlined like calls.
static bool is_inlined(const Inliner *inliner, const Instruction *instruction) {
    return instruction->called.count &&
           (instruction->opcode == OP_CALL ||
            (instruction->opcode == OP_FUSION && inliner->source->stage == STAGE_OTHER_BACKEND));
}

// The stack trace of an op in a library's jitted function ends at that function.
static void copy_source_location(Instruction *instruction, const Instruction *call) {
    if (!call->source_file || !is_user_file(call->source_file) ||
        (instruction->source_file && is_user_file(instruction->source_file)))
        return;
    instruction->source_file = call->source_file;
    instruction->source_line = call->source_line;
}

// Clones the instructions of `old` into `target`, inlining `call` unless it is nullptr. Returns the cloned
// root.
static Instruction *copy_into(Inliner *inliner, CloneTarget *target, const Computation *old,
                              const Instruction *call) {
    Context *ctx = inliner->rewriter->ctx;
    inliner->visited_count += old->instructions.count;
    if (inliner->visited_count > MAX_EXPANDED_INSTRUCTIONS)
        fail_too_many_instructions(ctx, inliner->source);
    Instruction **copies = NEW_ARRAY(ctx, Instruction *, old->instructions.count);
    for (int i = 0; i < old->instructions.count; i++) {
        const Instruction *original = old->instructions.items[i];
        if (original->opcode == OP_PARAMETER && call) {
            copies[i] = get_operand(call, (int)original->number);
            continue;
        }
        Instruction *copy = copy_instruction(ctx, original);
        for (int k = 0; k < copy->operands.count; k++)
            copy->operands.items[k] = copies[get_operand(original, k)->index];
        if (call)
            copy_source_location(copy, call);
        if (is_inlined(inliner, copy)) {
            copies[i] = copy_into(inliner, target, copy->called.items[0], copy);
            continue;
        }
        simplify_in_place(ctx, copy);
        copies[i] = find_forwarded_operand(copy, original == inliner->source->entry->root);
        if (!copies[i])
            copies[i] = simplify_algebraically(inliner->rewriter, copy);
        if (copies[i])
            continue;
        copy_callees(inliner, copy);
        copies[i] = add_with_cse(inliner, target, copy);
    }
    for (int i = 0; !call && i < old->parameters.count; i++)
        PUSH(ctx, &target->computation->parameters, copies[old->parameters.items[i]->index]);
    return copies[old->root->index];
}

// Barriers stop CSE from merging a recomputation with the original, and are not needed after CSE.
static void drop_barriers(Context *ctx, Computation *computation) {
    Instruction **replacements = NEW_ARRAY(ctx, Instruction *, computation->instructions.count);
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *instruction = replacements[i] = computation->instructions.items[i];
        for (int k = 0; k < instruction->operands.count; k++)
            instruction->operands.items[k] = replacements[get_operand(instruction, k)->index];
        if (instruction->opcode == OP_OPT_BARRIER)
            replacements[i] = get_operand(instruction, 0);
        if (instruction->opcode == OP_GET_TUPLE_ELEMENT && get_operand(instruction, 0)->opcode == OP_TUPLE)
            replacements[i] = get_operand(get_operand(instruction, 0), (int)instruction->number);
    }
    computation->root = replacements[computation->root->index];
}

static Computation *copy_computation(Inliner *inliner, const Computation *old, bool is_sequential) {
    CloneTarget target = {
        create_computation(inliner->rewriter, make_unique_name(inliner->rewriter, old->name)), {0}};
    target.computation->thread = old->thread;
    map_reserve(inliner->rewriter->ctx, &target.by_hash, (size_t)old->instructions.count);
    RESERVE(inliner->rewriter->ctx, &target.computation->instructions, old->instructions.count);
    target.computation->root = copy_into(inliner, &target, old, nullptr);
    drop_barriers(inliner->rewriter->ctx, target.computation);
    eliminate_dead_code(inliner->rewriter->ctx, target.computation);
    if (is_sequential)
        PUSH(inliner->rewriter->ctx, &inliner->computations, target.computation);
    return target.computation;
}

ComputationList inline_and_simplify(ModuleRewriter *rewriter, const Module *source) {
    Inliner inliner = {rewriter,
                       source,
                       NEW_ARRAY(rewriter->ctx, ClonedComputation, 2 * (size_t)source->computations.count),
                       {0},
                       0};
    map_reserve(rewriter->ctx, &rewriter->names, 2 * (size_t)source->entry->instructions.count);
    rewriter->module->entry = copy_computation(&inliner, source->entry, true);
    return inliner.computations;
}
