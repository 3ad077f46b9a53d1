// Demand-driven evaluation: only the transitive operands of the requested value are visited.
#include "hlo/values/constant_evaluator.h"

#include "base/map.h"
#include "hlo/values/ops.h"

constexpr int WHOLE_VALUE = -1;
constexpr int MAX_DEPTH = 1000;
constexpr int MAX_OPERAND_COUNT = 64;
constexpr double ELEMENT_BUDGET = 5e6; // per query

// One invocation of a computation.
typedef struct Activation {
    const Instruction *caller;  // nullptr for the entry
    struct Activation *outer;   // the caller's activation
    int callee_index;           // in caller->called
    const double *const *state; // loop state by tuple element, or nullptr outside a loop
    Map results;                // CachedValue, by instruction and element
    Map calls;                  // Activation, by caller
} Activation;

typedef struct {
    const Instruction *instruction;
    int64_t element; // tuple index, or WHOLE_VALUE
    const double *values;
} CachedValue;

struct ConstantEvaluator {
    Context *ctx;
    const Module *module;
    ValueSources sources;
    Activation **first_activations; // by computation
    double budget;
    int depth;
};

static const double *evaluate_cached(ConstantEvaluator *evaluator, Activation *activation,
                                     const Instruction *instruction, int64_t element);

static Activation *get_callee_activation(ConstantEvaluator *evaluator, Activation *outer,
                                         const Instruction *caller) {
    Activation *activation = map_get(&outer->calls, &caller, sizeof caller);
    if (!activation) {
        activation = copy_array(evaluator->ctx, &(Activation){caller, .outer = outer}, 1, sizeof *activation);
        map_put(evaluator->ctx, &outer->calls, &activation->caller, sizeof caller, activation);
    }
    return activation;
}

static bool is_invariant_element(const Computation *body, int64_t element) {
    return element != WHOLE_VALUE && is_loop_invariant_element(body, element);
}

static const double *evaluate_parameter(ConstantEvaluator *evaluator, Activation *activation,
                                        const Instruction *parameter, int64_t element) {
    const Instruction *caller = activation->caller;
    if (activation->state)
        return element == WHOLE_VALUE ? nullptr : activation->state[element];
    if (!caller || parameter->number >= caller->operands.count)
        return nullptr;
    if (caller->opcode == OP_CONDITIONAL) // operand 0 selects the branch, and operand 1 + i is branch i's
        return 1 + activation->callee_index < caller->operands.count
                   ? evaluate_cached(evaluator, activation->outer,
                                     get_operand(caller, 1 + activation->callee_index), element)
                   : nullptr;
    if (caller->opcode == OP_WHILE && !is_invariant_element(caller->called.items[0], element))
        return nullptr;
    return evaluate_cached(evaluator, activation->outer, get_operand(caller, (int)parameter->number),
                           element);
}

static const double *evaluate_while(ConstantEvaluator *evaluator, Activation *outer, const Instruction *loop,
                                    int64_t element) {
    constexpr int MAX_ITERATION_COUNT = 256;
    constexpr int MAX_STATE_ELEMENTS = 32;
    const Computation *body = loop->called.items[0], *condition = loop->called.items[1];
    if (is_invariant_element(body, element))
        return evaluate_cached(evaluator, outer, get_operand(loop, 0), element);
    int element_count = loop->shape->element_count;
    if (element == WHOLE_VALUE || element_count > MAX_STATE_ELEMENTS)
        return nullptr;
    const double **state = NEW_ARRAY(evaluator->ctx, const double *, element_count);
    for (int i = 0; i < element_count; i++)
        state[i] = evaluate_cached(evaluator, outer, get_operand(loop, 0), i);
    for (int iteration = 0; iteration <= MAX_ITERATION_COUNT && state[element]; iteration++) {
        const double *predicate =
            evaluate_cached(evaluator, &(Activation){.state = state}, condition->root, WHOLE_VALUE);
        if (!predicate || predicate[0] == 0)
            return predicate ? state[element] : nullptr;
        Activation activation = {.state = state};
        state = NEW_ARRAY(evaluator->ctx, const double *, element_count);
        for (int i = 0; i < element_count; i++)
            state[i] = evaluate_cached(evaluator, &activation, body->root, i);
    }
    return nullptr;
}

int select_branch(const Instruction *conditional, double selector) {
    if (get_operand(conditional, 0)->shape->type == TYPE_PRED)
        return selector == 0;
    return selector >= 0 && selector < conditional->called.count ? (int)selector
                                                                 : conditional->called.count - 1;
}

static const double *evaluate_conditional(ConstantEvaluator *evaluator, Activation *outer,
                                          const Instruction *conditional, int64_t element) {
    const double *selector = evaluate_cached(evaluator, outer, get_operand(conditional, 0), WHOLE_VALUE);
    if (!selector)
        return nullptr;
    // The selector has one value in `outer`, so the activation serves only this branch.
    Activation *activation = get_callee_activation(evaluator, outer, conditional);
    activation->callee_index = select_branch(conditional, selector[0]);
    return evaluate_cached(evaluator, activation, conditional->called.items[activation->callee_index]->root,
                           element);
}

static bool fill_constant(const Instruction *constant, double *out) {
    const Attributes *attributes = constant->attributes;
    int64_t count = count_shape_elements(constant->shape);
    if (attributes->elements.count != count && !attributes->has_value)
        return false;
    for (int64_t i = 0; i < count; i++)
        out[i] =
            attributes->elements.count == count ? (double)attributes->elements.items[i] : attributes->value;
    return true;
}

static const double *evaluate_array_op(ConstantEvaluator *evaluator, Activation *activation,
                                       const Instruction *op) {
    const double *inputs[MAX_OPERAND_COUNT];
    if (op->operands.count > MAX_OPERAND_COUNT)
        return nullptr;
    for (int i = 0; i < op->operands.count; i++) {
        inputs[i] = evaluate_cached(evaluator, activation, get_operand(op, i), WHOLE_VALUE);
        if (!inputs[i])
            return nullptr;
    }
    evaluator->budget -= (double)count_shape_elements(op->shape);
    double *out = NEW_ARRAY(evaluator->ctx, double, count_shape_elements(op->shape) + 1);
    bool is_supported;
    if (op->opcode == OP_CONSTANT)
        is_supported = fill_constant(op, out);
    else if (op->opcode == OP_GATHER || op->opcode == OP_SCATTER)
        is_supported = compute_indexing(op, inputs, out);
    else if (get_op_kind(op) == KIND_ELEMENTWISE)
        is_supported = compute_elementwise(op, inputs, out);
    else if (get_op_kind(op) == KIND_REDUCTION)
        is_supported = compute_reduction(op, inputs, out);
    else
        is_supported = get_op_kind(op) == KIND_MOVEMENT && compute_movement(op, inputs, out);
    return is_supported ? out : nullptr;
}

static bool is_identity_op(const Instruction *op) {
    bool is_candidate = op->opcode == OP_COPY || op->opcode == OP_RESHAPE || op->opcode == OP_BITCAST ||
                        op->opcode == OP_OPT_BARRIER || is_custom_call(op, "Sharding") ||
                        is_custom_call(op, "LayoutConstraint");
    if (!is_candidate || op->operands.count != 1)
        return false;
    const Shape *from = get_operand(op, 0)->shape;
    return op->shape->type == TYPE_TUPLE ? is_same_shape(op->shape, from)
                                         : from->type == op->shape->type &&
                                               count_shape_elements(from) == count_shape_elements(op->shape);
}

static const double *evaluate_instruction(ConstantEvaluator *evaluator, Activation *activation,
                                          const Instruction *op, int64_t element) {
    if (is_identity_op(op))
        return evaluate_cached(evaluator, activation, get_operand(op, 0), element);
    switch (op->opcode) {
    case OP_PARAMETER:
        return evaluate_parameter(evaluator, activation, op, element);
    case OP_TUPLE:
        return evaluate_cached(evaluator, activation, get_operand(op, (int)element), WHOLE_VALUE);
    case OP_GET_TUPLE_ELEMENT:
        return element == WHOLE_VALUE ? evaluate_cached(evaluator, activation, get_operand(op, 0), op->number)
                                      : nullptr;
    case OP_COPY_DONE:
        return get_operand(op, 0)->opcode == OP_COPY_START &&
                       is_same_shape(op->shape, get_operand(get_operand(op, 0), 0)->shape)
                   ? evaluate_cached(evaluator, activation, get_operand(get_operand(op, 0), 0), element)
                   : nullptr;
    case OP_CALL:
    case OP_FUSION:
        return op->called.count ? evaluate_cached(evaluator, get_callee_activation(evaluator, activation, op),
                                                  op->called.items[0]->root, element)
                                : nullptr;
    case OP_WHILE:
        return evaluate_while(evaluator, activation, op, element);
    case OP_CONDITIONAL:
        return evaluate_conditional(evaluator, activation, op, element);
    default:
        return element == WHOLE_VALUE ? evaluate_array_op(evaluator, activation, op) : nullptr;
    }
}

static bool is_small_array(const Instruction *instruction, int64_t element) {
    const Shape *shape = instruction->shape;
    if (element != WHOLE_VALUE && (element < 0 || element >= shape->element_count))
        return false;
    shape = element == WHOLE_VALUE ? shape : shape->elements[element];
    return element_types[shape->type].kind != NOT_A_NUMBER &&
           element_types[shape->type].kind != NUMBER_COMPLEX &&
           count_shape_elements(shape) <= MAX_LITERAL_ELEMENTS;
}

static const double *evaluate_cached(ConstantEvaluator *evaluator, Activation *activation,
                                     const Instruction *instruction, int64_t element) {
    CachedValue entry = {instruction, element, nullptr};
    const CachedValue *cached = map_get(&activation->results, &entry, offsetof(CachedValue, values));
    if (cached)
        return cached->values;
    if (!is_small_array(instruction, element) || evaluator->depth == MAX_DEPTH || --evaluator->budget < 0)
        return nullptr;
    ValueSources sources = evaluator->sources;
    evaluator->depth++;
    entry.values = element == WHOLE_VALUE ? sources.get_user_values(sources.user_data, instruction) : nullptr;
    if (!entry.values)
        entry.values = evaluate_instruction(evaluator, activation, instruction, element);
    if (!entry.values && element == WHOLE_VALUE)
        entry.values = sources.get_assumed_values(sources.user_data, instruction);
    evaluator->depth--;
    CachedValue *stored = copy_array(evaluator->ctx, &entry, 1, sizeof entry);
    map_put(evaluator->ctx, &activation->results, stored, offsetof(CachedValue, values), stored);
    return entry.values;
}

// Callers follow their callees, so in reverse order each computation has an activation before it is visited.
ConstantEvaluator *create_constant_evaluator(Context *ctx, const Module *module, ValueSources sources) {
    ConstantEvaluator *evaluator = NEW(ctx, ConstantEvaluator);
    *evaluator = (ConstantEvaluator){
        ctx, module, sources, .first_activations = NEW_ARRAY(ctx, Activation *, module->computations.count)};
    evaluator->first_activations[module->entry->index] = NEW(ctx, Activation);
    for (int c = module->computations.count - 1; c >= 0; c--) {
        InstructionList instructions = module->computations.items[c]->instructions;
        for (int i = 0; evaluator->first_activations[c] && i < instructions.count; i++)
            for (int k = 0; k < instructions.items[i]->called.count; k++) {
                Activation **activation =
                    &evaluator->first_activations[instructions.items[i]->called.items[k]->index];
                if (!*activation)
                    *activation =
                        copy_array(ctx,
                                   &(Activation){instructions.items[i],
                                                 .outer = evaluator->first_activations[c], .callee_index = k},
                                   1, sizeof **activation);
            }
    }
    return evaluator;
}

const double *find_operand_values(ConstantEvaluator *evaluator, const Instruction *user, int index) {
    for (int c = 0; c < evaluator->module->computations.count; c++) {
        InstructionList instructions = evaluator->module->computations.items[c]->instructions;
        if (evaluator->first_activations[c] && user->index < instructions.count &&
            instructions.items[user->index] == user) {
            evaluator->budget = ELEMENT_BUDGET;
            return evaluate_cached(evaluator, evaluator->first_activations[c], get_operand(user, index),
                                   WHOLE_VALUE);
        }
    }
    return nullptr;
}
