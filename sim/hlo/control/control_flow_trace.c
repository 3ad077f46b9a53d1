// Abstract interpretation of the ops that determine control flow: integer scalars, and the tuples and calls
// that carry them. The first pass uses a symbolic device id, which is sufficient for most programs.
#include "hlo/control/evaluator.h"

#include <string.h>

#include "base/arithmetic.h"
#include "hlo/control/predicate.h"

// Evaluation budgets, in instructions and tuple elements.
constexpr int MAX_STEPS_PER_DEVICE = 12000000;
constexpr int MAX_TOTAL_STEPS = 200000000;

// Computations are not recursive, so each needs only one array of values.
typedef struct ComputationScratch {
    InstructionList relevant_ops;
    const AbstractValue **values; // by instruction index
} ComputationScratch;

static bool is_decision_op(const Instruction *op) {
    return op->opcode == OP_WHILE || op->opcode == OP_CONDITIONAL;
}

static ComputationScratch *get_scratch(ControlFlowEvaluator *evaluator, const Computation *computation) {
    ComputationScratch *scratch = &evaluator->scratch[computation->index];
    if (scratch->values)
        return scratch;
    scratch->values = NEW_ARRAY(evaluator->ctx, const AbstractValue *, computation->instructions.count);
    InstructionList ops = computation->instructions;
    bool *is_relevant = NEW_ARRAY(evaluator->ctx, bool, ops.count); // to a decision or the root
    is_relevant[computation->root->index] = true;
    for (int i = ops.count - 1; i >= 0; i--) {
        const Instruction *op = ops.items[i];
        is_relevant[i] = is_decision_op(op) || op->opcode == OP_CALL ||
                         (is_relevant[i] && can_affect_control_flow(op->shape));
        for (int k = 0; is_relevant[i] && k < op->operands.count; k++)
            is_relevant[get_operand(op, k)->index] = true;
    }
    for (int i = 0; i < ops.count; i++)
        if (is_relevant[i])
            PUSH(evaluator->ctx, &scratch->relevant_ops, ops.items[i]);
    return scratch;
}

const ControlFlowTrace *finish_trace(ControlFlowEvaluator *evaluator, int first) {
    int count = evaluator->decisions.count - first;
    evaluator->decisions.count = first;
    if (!count)
        return nullptr;
    const ControlDecision **decisions = evaluator->decisions.items + first;
    size_t size = (size_t)count * sizeof *decisions;
    ControlFlowTrace *trace = map_get(&evaluator->interned_traces, decisions, size);
    if (!trace) {
        trace = NEW(evaluator->ctx, ControlFlowTrace);
        *trace = (ControlFlowTrace){count, copy_array(evaluator->ctx, decisions, 1, size)};
        map_put(evaluator->ctx, &evaluator->interned_traces, trace->decisions, size, trace);
    }
    return trace;
}

void add_decision(ControlFlowEvaluator *evaluator, ControlDecision decision) {
    // The key is the decision followed by its ranges.
    size_t ranges_size = (size_t)decision.count * sizeof(IterationRange),
           size = sizeof decision + ranges_size;
    ControlDecision *key = allocate_value_memory(evaluator->arena, 1, size);
    *key = (ControlDecision){decision.op, decision.status, decision.count, nullptr, decision.min_trips};
    memcpy(key + 1, decision.ranges, ranges_size);
    ControlDecision *interned = map_get(&evaluator->interned_decisions, key, size);
    if (!interned) {
        key = copy_array(evaluator->ctx, key, 1, size);
        interned = copy_array(evaluator->ctx, &decision, 1, sizeof decision);
        interned->ranges = (const IterationRange *)(key + 1);
        map_put(evaluator->ctx, &evaluator->interned_decisions, key, size, interned);
    }
    PUSH(evaluator->ctx, &evaluator->decisions, interned);
}

// Returns the result of a conditional that gives `a` if the non-constant `selector` is true, otherwise `b`.
static const AbstractValue *merge_branches(ControlFlowEvaluator *evaluator, const Shape *shape,
                                           const AbstractValue *selector, const AbstractValue *a,
                                           const AbstractValue *b) {
    if (shape->type != TYPE_TUPLE)
        return select_value(evaluator->arena, shape->type, selector, a, b);
    if (a == b)
        return a;
    evaluator->remaining_steps -= shape->element_count;
    const AbstractValue **elements =
        allocate_value_memory(evaluator->arena, (size_t)shape->element_count, sizeof *elements);
    for (int i = 0; i < shape->element_count && evaluator->remaining_steps > 0; i++)
        elements[i] = merge_branches(evaluator, shape->elements[i], selector, get_abstract_element(a, i),
                                     get_abstract_element(b, i));
    return make_tuple_value(evaluator->arena, shape->element_count, elements);
}

// The predicate under which a conditional takes an earlier branch than the one being merged. JAX converts a
// pred to the index of one of two branches.
static const AbstractValue *get_earlier_branch_predicate(ValueArena *arena, const Instruction *conditional,
                                                         const AbstractValue *selector) {
    if (!get_dependences(selector))
        return nullptr;
    if (get_operand(conditional, 0)->shape->type == TYPE_PRED)
        return selector;
    bool is_predicate =
        selector->kind == VALUE_COMPARISON || selector->kind == VALUE_AND || selector->kind == VALUE_NOT;
    return is_predicate && conditional->called.count == 2 ? make_not(arena, selector)
                                                          : make_symbolic_value(arena, selector->dependences);
}

// A true pred selects the first branch. An index that is out of range selects the last.
static int select_known_branch(const Instruction *conditional, const AbstractValue *selector) {
    int last = conditional->called.count - 1;
    if (get_operand(conditional, 0)->shape->type == TYPE_PRED)
        return selector->number != 0 ? 0 : last;
    return selector->number >= 0 && selector->number < last ? (int)selector->number : last;
}

static const AbstractValue *evaluate_conditional(ControlFlowEvaluator *evaluator, const Instruction *op,
                                                 const AbstractValue *const *values) {
    const AbstractValue *selector = values[get_operand(op, 0)->index], *result = nullptr;
    int selected_branch = is_known_constant(selector) ? select_known_branch(op, selector) : -1;
    IterationRange *ranges =
        allocate_value_memory(evaluator->arena, (size_t)op->called.count, sizeof *ranges);
    ControlDecision decision = {op, DECISION_KNOWN, .ranges = ranges};
    if (selected_branch < 0) {
        decision.status = get_dependences(selector) ? DECISION_SYMBOLIC : DECISION_DATA_DEPENDENT;
        evaluator->unresolved |= get_dependences(selector);
        selector = get_earlier_branch_predicate(evaluator->arena, op, selector);
    }
    for (int branch = 0; branch < op->called.count; branch++) {
        if (selected_branch >= 0 && branch != selected_branch && !evaluator->visits_all_branches)
            continue;
        int first = evaluator->decisions.count;
        const AbstractValue *argument = values[get_operand(op, 1 + branch)->index];
        const AbstractValue *value = evaluate_computation(evaluator, op->called.items[branch], &argument);
        ranges[decision.count++] = (IterationRange){1, branch, finish_trace(evaluator, first)};
        if (selected_branch < 0)
            result = branch ? merge_branches(evaluator, op->shape, selector, result, value) : value;
        else if (branch == selected_branch)
            result = value;
    }
    add_decision(evaluator, decision);
    return result;
}

static const AbstractValue *evaluate_call(ControlFlowEvaluator *evaluator, const Instruction *op,
                                          const AbstractValue *const *values) {
    if (!op->called.count)
        return nullptr;
    const AbstractValue **arguments =
        allocate_value_memory(evaluator->arena, (size_t)op->operands.count, sizeof *arguments);
    for (int i = 0; i < op->operands.count; i++)
        arguments[i] = values[get_operand(op, i)->index];
    int first = evaluator->decisions.count;
    const AbstractValue *result = evaluate_computation(evaluator, op->called.items[0], arguments);
    if (op->opcode == OP_FUSION) // a fusion runs as one op, so it has no decisions
        evaluator->decisions.count = first;
    return result;
}

static const AbstractValue *evaluate_id(const ControlFlowEvaluator *evaluator, Opcode opcode) {
    const Module *module = evaluator->module;
    bool is_partition_id = opcode == OP_PARTITION_ID;
    if ((is_partition_id ? module->partitions : module->replicas) == 1)
        return make_constant_value(evaluator->arena, 0);
    if (evaluator->device < 0)
        return make_symbolic_value(evaluator->arena, DEPENDS_ON_DEVICE_ID);
    int partition = evaluator->device % module->partitions, replica = evaluator->device / module->partitions;
    return make_constant_value(evaluator->arena, is_partition_id ? partition : replica);
}

static const AbstractValue *evaluate_instruction(ControlFlowEvaluator *evaluator, const Instruction *op,
                                                 const AbstractValue *const *values,
                                                 const AbstractValue *const *arguments) {
    switch (op->opcode) {
    case OP_PARAMETER:
        if (arguments)
            return arguments[op->number];
        return op->attributes->has_value ? make_constant_value(evaluator->arena, op->attributes->value)
                                         : nullptr;
    case OP_PARTITION_ID:
    case OP_REPLICA_ID:
        evaluator->id_read_count++;
        return evaluate_id(evaluator, op->opcode);
    case OP_CALL:
    case OP_FUSION:
        return evaluate_call(evaluator, op, values);
    case OP_CONDITIONAL:
        return evaluate_conditional(evaluator, op, values);
    case OP_WHILE:
        return evaluate_loop_cached(evaluator, op, values[get_operand(op, 0)->index]);
    default:
        return evaluate_abstract_op(evaluator->arena, op, values);
    }
}

const AbstractValue *evaluate_computation(ControlFlowEvaluator *evaluator, const Computation *computation,
                                          const AbstractValue *const *arguments) {
    ComputationScratch *scratch = get_scratch(evaluator, computation);
    for (int i = 0; i < scratch->relevant_ops.count; i++) {
        const Instruction *op = scratch->relevant_ops.items[i];
        evaluator->remaining_steps -= 1 + op->operands.count;
        if (evaluator->remaining_steps < 0)
            return nullptr;
        scratch->values[op->index] = evaluate_instruction(evaluator, op, scratch->values, arguments);
    }
    return scratch->values[computation->root->index];
}

static void release_value_arena(void *arena) {
    arena_free(&((ValueArena *)arena)->memory);
}

static ControlFlowEvaluator create_evaluator(Context *ctx, const Module *module) {
    ValueArena *arena = NEW(ctx, ValueArena);
    arena->ctx = ctx;
    defer(ctx, release_value_arena, arena);
    return (ControlFlowEvaluator){ctx, module, arena,
                                  .scratch = NEW_ARRAY(ctx, ComputationScratch, module->computations.count),
                                  .key = buffer_new(ctx)};
}

static const ControlFlowTrace *evaluate_entry(ControlFlowEvaluator *evaluator, int device, int64_t steps) {
    evaluator->device = device;
    evaluator->remaining_steps = steps;
    evaluate_computation(evaluator, evaluator->module->entry, nullptr);
    release_value_arena(evaluator->arena);
    return finish_trace(evaluator, 0);
}

const ControlFlowTrace *trace_all_branches(Context *ctx, const Module *module) {
    ControlFlowEvaluator evaluator = create_evaluator(ctx, module);
    evaluator.visits_all_branches = true;
    return evaluate_entry(&evaluator, -1, MAX_STEPS_PER_DEVICE);
}

static bool has_variable_control_flow(const Module *module) {
    for (int c = 0; c < module->computations.count; c++) {
        InstructionList ops = module->computations.items[c]->instructions;
        for (int i = 0; i < ops.count; i++)
            if (ops.items[i]->opcode == OP_CONDITIONAL ||
                (ops.items[i]->opcode == OP_WHILE && ops.items[i]->number == VARYING_TRIP_COUNT))
                return true;
    }
    return false;
}

const ControlFlowTrace *const *trace_control_flow(Context *ctx, const Module *module) {
    int device_count = get_module_device_count(module);
    const ControlFlowTrace **traces = NEW_ARRAY(ctx, const ControlFlowTrace *, device_count);
    if (!has_variable_control_flow(module))
        return traces;
    ControlFlowEvaluator evaluator = create_evaluator(ctx, module);
    const ControlFlowTrace *common = evaluate_entry(&evaluator, -1, MAX_STEPS_PER_DEVICE);
    bool depends_on_device = evaluator.unresolved & DEPENDS_ON_DEVICE_ID;
    int64_t remaining_budget = MAX_TOTAL_STEPS;
    for (int device = 0; device < device_count; device++) {
        int64_t steps =
            min_int(MAX_STEPS_PER_DEVICE, max_int(remaining_budget, MAX_TOTAL_STEPS / device_count));
        traces[device] = depends_on_device ? evaluate_entry(&evaluator, device, steps) : common;
        remaining_budget -= steps - evaluator.remaining_steps;
    }
    return traces;
}
