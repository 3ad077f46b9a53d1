// Evaluates ops on abstract values: induction variables, device ids and small integer tables.
#include "hlo/control/abstract_value.h"

#include <math.h>

#include "base/arithmetic.h"
#include "hlo/control/predicate.h"
#include "hlo/scalar.h"

void *allocate_value_memory(ValueArena *arena, size_t count, size_t size) {
    void *memory = arena_allocate(&arena->memory, count * size + alignof(AbstractValue));
    if (!memory)
        fail_as(arena->ctx, FAILURE_MEMORY, "out of memory");
    size_t misalignment = (uintptr_t)memory % alignof(AbstractValue);
    return (char *)memory + (misalignment ? alignof(AbstractValue) - misalignment : 0);
}

AbstractValue *create_abstract_value(ValueArena *arena, AbstractValue value) {
    AbstractValue *copy = allocate_value_memory(arena, 1, sizeof value);
    *copy = value;
    return copy;
}

const AbstractValue *make_constant_value(ValueArena *arena, long double number) {
    return create_abstract_value(arena, (AbstractValue){VALUE_CONSTANT, .number = number});
}

const AbstractValue *make_symbolic_value(ValueArena *arena, DependenceMask dependences) {
    return create_abstract_value(arena, (AbstractValue){VALUE_SYMBOLIC, .dependences = dependences});
}

const AbstractValue *make_tuple_value(ValueArena *arena, int count, const AbstractValue *const *elements) {
    return create_abstract_value(arena, (AbstractValue){VALUE_TUPLE, count, .elements = elements});
}

const AbstractValue **make_value_pair(ValueArena *arena, const AbstractValue *first,
                                      const AbstractValue *second) {
    const AbstractValue **pair = allocate_value_memory(arena, 2, sizeof *pair);
    pair[0] = first;
    pair[1] = second;
    return pair;
}

bool can_affect_control_flow(const Shape *shape) {
    if (shape->type == TYPE_TUPLE || is_integral_type(shape->type))
        return true;
    return shape->rank <= 1 && element_types[shape->type].kind == NUMBER_FLOAT;
}

static int64_t to_int64(const AbstractValue *value) {
    return fabsl(value->number) < 0x1p63L ? (int64_t)value->number : INT64_MIN;
}

static const AbstractValue *evaluate_constant(ValueArena *arena, const Instruction *constant) {
    const Attributes *attributes = constant->attributes;
    ElementType type = constant->shape->type;
    if (attributes->has_value && isfinite(attributes->value))
        return make_constant_value(arena, is_integral_type(type) ? attributes->value
                                                                 : convert_scalar(type, attributes->value));
    if (!attributes->elements.count)
        return nullptr;
    return create_abstract_value(arena, (AbstractValue){VALUE_TABLE, .instruction = constant});
}

// Returns the element of a constant or iota at the row-major `linear_index`.
static int64_t get_table_element(const Instruction *table, int64_t linear_index) {
    if (table->opcode == OP_CONSTANT)
        return table->attributes->elements.items[linear_index];
    int64_t iota_dimension = table->attributes->dimensions.items[0];
    for (int axis = table->shape->rank - 1; axis > iota_dimension; axis--)
        linear_index /= table->shape->dims[axis];
    return linear_index % table->shape->dims[iota_dimension];
}

// Evaluates a slice or dynamic-slice of one element of a table.
static const AbstractValue *evaluate_table_lookup(ValueArena *arena, const Instruction *op,
                                                  const AbstractValue *const *values) {
    const Shape *shape = get_operand(op, 0)->shape;
    bool is_dynamic = op->opcode == OP_DYNAMIC_SLICE;
    if (count_shape_elements(op->shape) != 1 || (is_dynamic && op->operands.count != 1 + shape->rank))
        return nullptr;
    int64_t linear_index = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        const AbstractValue *index = is_dynamic ? values[get_operand(op, 1 + axis)->index] : nullptr;
        if (is_dynamic && !is_known_constant(index))
            return nullptr;
        int64_t start = is_dynamic ? to_int64(index) : op->attributes->slice.items[axis].start;
        linear_index = linear_index * shape->dims[axis] + min_int(max_int(start, 0), shape->dims[axis] - 1);
    }
    const Instruction *table = values[get_operand(op, 0)->index]->instruction;
    if (linear_index >= count_shape_elements(table->shape))
        return nullptr;
    return make_constant_value(arena, wrap_integer(op->shape->type, get_table_element(table, linear_index)));
}

static bool is_constant_or_affine(const AbstractValue *value) {
    return value->kind == VALUE_CONSTANT || value->kind == VALUE_AFFINE;
}

static const AbstractValue *compare_affine(ValueArena *arena, const Instruction *compare,
                                           const AbstractValue *a, const AbstractValue *b) {
    if (is_known_constant(a) && is_known_constant(b))
        return make_constant_value(arena,
                                   is_direction_satisfied(compare->attributes->variant,
                                                          (a->number > b->number) - (a->number < b->number)));
    return create_abstract_value(arena, (AbstractValue){VALUE_COMPARISON, 2, a->dependences | b->dependences,
                                                        .instruction = compare,
                                                        .elements = make_value_pair(arena, a, b)});
}

// Evaluates `op` when an operand depends on the device id or a loop iteration (`dependences`). Add, subtract
// and compare keep the affine form base + offset, from which trip counts are computed.
static const AbstractValue *evaluate_symbolic_op(ValueArena *arena, const Instruction *op,
                                                 const AbstractValue *const *values,
                                                 DependenceMask dependences) {
    if (op->operands.count != 2)
        return make_symbolic_value(arena, dependences);
    const AbstractValue *a = values[get_operand(op, 0)->index], *b = values[get_operand(op, 1)->index];
    if (op->opcode == OP_COMPARE && is_constant_or_affine(a) && is_constant_or_affine(b))
        return compare_affine(arena, op, a, b);
    const AbstractValue *counter = is_known_constant(a) ? b : a, *other = is_known_constant(a) ? a : b;
    bool is_add = op->opcode == OP_ADD, is_subtract = op->opcode == OP_SUBTRACT && counter == a;
    if (counter->kind != VALUE_AFFINE || !is_known_constant(other) || !(is_add || is_subtract))
        return make_symbolic_value(arena, dependences);
    AbstractValue *sum = create_abstract_value(arena, *counter);
    sum->number += is_add ? other->number : -other->number;
    return sum;
}

// Evaluates an elementwise op whose operands are all constant.
static const AbstractValue *evaluate_elementwise(ValueArena *arena, const Instruction *op,
                                                 const AbstractValue *const *values) {
    long double inputs[3] = {}, result;
    for (int i = 0; i < op->operands.count && i < COUNT_OF(inputs); i++)
        inputs[i] = values[get_operand(op, i)->index]->number;
    ScalarOp scalar_op = get_scalar_op(op);
    return evaluate_scalar_op(&scalar_op, inputs[0], inputs[1], inputs[2], &result)
               ? make_constant_value(arena, result)
               : nullptr;
}

// Evaluates an op whose result is data-dependent if any operand is.
static const AbstractValue *evaluate_strict_op(ValueArena *arena, const Instruction *op,
                                               const AbstractValue *const *values) {
    DependenceMask dependences = 0;
    bool are_all_constant = true;
    for (int i = 0; i < op->operands.count; i++) {
        const AbstractValue *value = values[get_operand(op, i)->index];
        if (!value)
            return nullptr;
        dependences |= value->dependences;
        are_all_constant &= is_known_constant(value);
    }
    if (dependences)
        return evaluate_symbolic_op(arena, op, values, dependences);
    if (get_op_kind(op) == KIND_ELEMENTWISE)
        return are_all_constant && op->operands.count ? evaluate_elementwise(arena, op, values) : nullptr;
    const AbstractValue *source = values[get_operand(op, 0)->index];
    return source->kind == VALUE_TABLE ? evaluate_table_lookup(arena, op, values) : source;
}

static long double get_upper_bound(const AbstractValue *value) {
    return value && (value->kind == VALUE_CONSTANT || value->kind == VALUE_UPPER_BOUND) ? value->number
                                                                                        : INFINITY;
}

// Returns the upper bound of a minimum, maximum or clamp of data, as in `fori_loop(0, minimum(length, 256),
// ...)`.
static const AbstractValue *find_upper_bound(ValueArena *arena, const Instruction *op,
                                             const AbstractValue *const *values) {
    DependenceMask dependences = 0;
    for (int i = 0; i < op->operands.count; i++)
        dependences |= get_dependences(values[get_operand(op, i)->index]);
    if (dependences)
        return make_symbolic_value(arena, dependences);
    long double a = get_upper_bound(values[get_operand(op, 0)->index]),
                b = get_upper_bound(values[get_operand(op, 1)->index]);
    long double bound = op->opcode == OP_MINIMUM ? fminl(a, b) : fmaxl(a, b);
    if (op->opcode == OP_CLAMP)
        bound = fminl(bound, get_upper_bound(values[get_operand(op, 2)->index]));
    return isfinite(bound) ? create_abstract_value(arena, (AbstractValue){VALUE_UPPER_BOUND, .number = bound})
                           : nullptr;
}

// An inequality with a VALUE_UPPER_BOUND operand is decided once the other operand exceeds the bound.
static const AbstractValue *evaluate_compare(ValueArena *arena, const Instruction *op,
                                             const AbstractValue *const *values) {
    const AbstractValue *a = values[get_operand(op, 0)->index], *b = values[get_operand(op, 1)->index];
    char direction = op->attributes->variant[0];
    if (!a || !b || (a->kind != VALUE_UPPER_BOUND && b->kind != VALUE_UPPER_BOUND))
        return evaluate_strict_op(arena, op, values);
    bool is_left_bounded = a->kind == VALUE_UPPER_BOUND;
    if (!is_constant_or_affine(is_left_bounded ? b : a) || (direction != 'L' && direction != 'G'))
        return evaluate_strict_op(arena, op, values);
    const AbstractValue *bound = make_constant_value(arena, (is_left_bounded ? a : b)->number);
    const AbstractValue *at_bound =
        compare_affine(arena, op, is_left_bounded ? bound : a, is_left_bounded ? b : bound);
    return is_left_bounded == (direction == 'L') ? make_or(arena, at_bound, nullptr)
                                                 : make_and(arena, at_bound, nullptr);
}

static bool is_affine_or_jump(const AbstractValue *value) {
    return value && (value->kind == VALUE_AFFINE || value->kind == VALUE_JUMP);
}

const AbstractValue *select_value(ValueArena *arena, ElementType type, const AbstractValue *predicate,
                                  const AbstractValue *on_true, const AbstractValue *on_false) {
    if (is_known_constant(predicate))
        return predicate->number != 0 ? on_true : on_false;
    if (on_true == on_false ||
        (is_known_constant(on_true) && is_known_constant(on_false) && on_true->number == on_false->number))
        return on_true;
    // A batched loop freezes the state of the elements whose condition is false. The others determine its
    // trip count.
    if (is_implied_by(predicate, arena->loop_condition))
        return on_true;
    if (is_implied_by(make_not(arena, predicate), arena->loop_condition))
        return on_false;
    if (type == TYPE_PRED)
        return make_select(arena, predicate, on_true, on_false);
    if (!on_true || !on_false)
        return nullptr;
    const AbstractValue *counter = is_known_constant(on_true) ? on_false : on_true,
                        *other = is_known_constant(on_true) ? on_true : on_false;
    if (!predicate && is_affine_or_jump(counter) && is_known_constant(other))
        return create_abstract_value(arena,
                                     (AbstractValue){VALUE_JUMP, 1, counter->dependences, other->number,
                                                     .elements = make_value_pair(arena, counter, nullptr)});
    // One of two affine values may prove to be loop-invariant, and so be constant in the next pass.
    bool may_become_known = predicate || (is_affine_or_jump(counter) && is_affine_or_jump(other));
    return may_become_known ? make_symbolic_value(arena, get_dependences(predicate) | on_true->dependences |
                                                             on_false->dependences)
                            : nullptr;
}

// Evaluates an `any` or `all` reduction of preds whose known terms are the same for every element.
static const AbstractValue *reduce_predicates(ValueArena *arena, const Instruction *op,
                                              const AbstractValue *const *values) {
    if (op->shape->type != TYPE_PRED || !count_shape_elements(get_operand(op, 0)->shape))
        return nullptr;
    const AbstractValue *element = values[get_operand(op, 0)->index],
                        *initial = values[get_operand(op, 1)->index];
    Opcode combiner = op->called.items[0]->root->opcode;
    for (int i = 0; i < op->attributes->window.count; i++) { // a window of padding alone has no element
        WindowDimension window = op->attributes->window.items[i];
        if (max_int(window.pad_low, window.pad_high) >= window.size || window.lhs_dilate > 1 ||
            window.rhs_dilate > 1)
            return nullptr;
    }
    if (combiner == OP_OR || combiner == OP_MAXIMUM)
        return make_or(arena, element, initial);
    return combiner == OP_AND || combiner == OP_MINIMUM ? make_and(arena, element, initial) : nullptr;
}

// Evaluates logical ops, which may be decided although an operand is data-dependent. A comparison with a
// constant is a negation or the identity.
static const AbstractValue *evaluate_logic(ValueArena *arena, const Instruction *op,
                                           const AbstractValue *const *values) {
    const AbstractValue *a = values[get_operand(op, 0)->index],
                        *b = values[get_operand(op, op->operands.count - 1)->index];
    if (op->opcode == OP_AND || op->opcode == OP_OR)
        return op->opcode == OP_AND ? make_and(arena, a, b) : make_or(arena, a, b);
    if (op->opcode == OP_NOT)
        return make_not(arena, a);
    char direction = op->opcode == OP_XOR ? 'N' : op->attributes->variant[0];
    if ((direction != 'E' && direction != 'N') || is_known_constant(a) == is_known_constant(b))
        return evaluate_strict_op(arena, op, values);
    const AbstractValue *number = is_known_constant(a) ? a : b, *predicate = is_known_constant(a) ? b : a;
    return (number->number != 0) == (direction == 'E') ? predicate : make_not(arena, predicate);
}

static const AbstractValue *evaluate_tuple(ValueArena *arena, const Instruction *op,
                                           const AbstractValue *const *values) {
    bool has_known_operand = false;
    for (int i = 0; i < op->operands.count && !has_known_operand; i++)
        has_known_operand = values[get_operand(op, i)->index] != nullptr;
    if (!has_known_operand)
        return nullptr;
    const AbstractValue **elements =
        allocate_value_memory(arena, (size_t)op->operands.count, sizeof *elements);
    for (int i = 0; i < op->operands.count; i++)
        elements[i] = values[get_operand(op, i)->index];
    return make_tuple_value(arena, op->operands.count, elements);
}

// Returns true if `convert` preserves the small integers of an induction variable or a table.
static bool is_widening_integer_convert(const Instruction *convert) {
    return is_integral_type(get_operand(convert, 0)->shape->type) &&
           element_types[convert->shape->type].bits >= 32;
}

const AbstractValue *evaluate_abstract_op(ValueArena *arena, const Instruction *op,
                                          const AbstractValue *const *values) {
    const AbstractValue *first = op->operands.count ? values[get_operand(op, 0)->index] : nullptr;
    switch (op->opcode) {
    case OP_CONSTANT:
        return evaluate_constant(arena, op);
    case OP_IOTA:
        return create_abstract_value(arena, (AbstractValue){VALUE_TABLE, .instruction = op});
    case OP_TUPLE:
        return evaluate_tuple(arena, op, values);
    case OP_GET_TUPLE_ELEMENT:
        return get_abstract_element(first, op->number);
    case OP_COPY:
    case OP_COPY_START:
    case OP_COPY_DONE:
    case OP_RESHAPE:
    case OP_OPT_BARRIER:
    case OP_ADD_DEPENDENCY:
    case OP_DOMAIN:
        return first;
    case OP_BITCAST: // may transpose a table of rank 2 or more
    case OP_BROADCAST: {
        bool keeps_order = op->opcode == OP_BITCAST && get_operand(op, 0)->shape->rank <= 1;
        return first && first->kind == VALUE_TABLE && !keeps_order ? nullptr : first;
    }
    case OP_SLICE:
    case OP_DYNAMIC_SLICE:
        return evaluate_strict_op(arena, op, values);
    case OP_SELECT:
        return select_value(arena, op->shape->type, first, values[get_operand(op, 1)->index],
                            values[get_operand(op, 2)->index]);
    case OP_REDUCE:
    case OP_REDUCE_WINDOW:
        return reduce_predicates(arena, op, values);
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT:
    case OP_COMPARE:
        if (get_operand(op, 0)->shape->type == TYPE_PRED)
            return evaluate_logic(arena, op, values);
        return op->opcode == OP_COMPARE ? evaluate_compare(arena, op, values)
                                        : evaluate_strict_op(arena, op, values);
    case OP_MINIMUM:
    case OP_MAXIMUM:
    case OP_CLAMP: {
        const AbstractValue *result = evaluate_strict_op(arena, op, values);
        return result ? result : find_upper_bound(arena, op, values);
    }
    case OP_CONVERT:
        if (first && !is_known_constant(first) &&
            (is_widening_integer_convert(op) || op->shape->type == get_operand(op, 0)->shape->type))
            return first;
        break;
    default:
        break;
    }
    return get_op_kind(op) == KIND_ELEMENTWISE ? evaluate_strict_op(arena, op, values) : nullptr;
}
