// A comparison of affine recurrences changes its value only where they cross, so a loop's condition is
// evaluated at those iterations only, regardless of the trip count.
#include "hlo/control/predicate.h"

#include <math.h>

#include "hlo/control/trip_count.h"
#include "hlo/scalar.h"

constexpr int MAX_PREDICATE_TERMS = 256;
// Up to this trip count, a loop with a fractional step is evaluated iteratively, to reproduce rounding
// errors.
constexpr int MAX_ROUNDED_TRIPS = 4096;

static int count_terms(const AbstractValue *predicate) {
    return predicate && (predicate->kind == VALUE_AND || predicate->kind == VALUE_NOT) ? predicate->count : 1;
}

static const AbstractValue *make_connective(ValueArena *arena, AbstractValueKind kind,
                                            const AbstractValue *left, const AbstractValue *right) {
    DependenceMask dependences = get_dependences(left) | get_dependences(right);
    int term_count = count_terms(left) + count_terms(right);
    if (!dependences)
        return nullptr;
    if (term_count > MAX_PREDICATE_TERMS)
        return make_symbolic_value(arena, dependences);
    return create_abstract_value(arena, (AbstractValue){kind, term_count, dependences,
                                                        .elements = make_value_pair(arena, left, right)});
}

const AbstractValue *make_not(ValueArena *arena, const AbstractValue *predicate) {
    if (is_known_constant(predicate))
        return make_constant_value(arena, predicate->number == 0);
    if (predicate && predicate->kind == VALUE_NOT)
        return predicate->elements[0];
    return make_connective(arena, VALUE_NOT, predicate, nullptr);
}

const AbstractValue *make_and(ValueArena *arena, const AbstractValue *left, const AbstractValue *right) {
    if (is_known_constant(left))
        return left->number != 0 ? right : left;
    if (is_known_constant(right))
        return right->number != 0 ? left : right;
    return make_connective(arena, VALUE_AND, left, right);
}

const AbstractValue *make_or(ValueArena *arena, const AbstractValue *left, const AbstractValue *right) {
    return make_not(arena, make_and(arena, make_not(arena, left), make_not(arena, right)));
}

// The last term decides the result if both values agree, whatever the predicate is.
const AbstractValue *make_select(ValueArena *arena, const AbstractValue *predicate,
                                 const AbstractValue *on_true, const AbstractValue *on_false) {
    const AbstractValue *selected = make_or(arena, make_and(arena, predicate, on_true),
                                            make_and(arena, make_not(arena, predicate), on_false));
    return make_or(arena, selected, make_and(arena, on_true, on_false));
}

static bool is_same_term(const AbstractValue *a, const AbstractValue *b) {
    if (a == b || !a || !b || a->kind != b->kind)
        return a == b;
    if (a->kind == VALUE_CONSTANT || a->kind == VALUE_AFFINE)
        return a->base == b->base && a->number == b->number;
    if (a->kind == VALUE_COMPARISON)
        for (int ordering = -1; ordering <= 1; ordering++)
            if (is_direction_satisfied(a->instruction->attributes->variant, ordering) !=
                is_direction_satisfied(b->instruction->attributes->variant, ordering))
                return false;
    return (a->kind == VALUE_COMPARISON || a->kind == VALUE_AND || a->kind == VALUE_NOT) &&
           is_same_term(a->elements[0], b->elements[0]) && is_same_term(a->elements[1], b->elements[1]);
}

bool is_implied_by(const AbstractValue *predicate, const AbstractValue *condition) {
    if (!predicate || !condition)
        return false;
    return is_same_term(predicate, condition) ||
           (condition->kind == VALUE_AND && (is_implied_by(predicate, condition->elements[0]) ||
                                             is_implied_by(predicate, condition->elements[1])));
}

// In this order, `and` is the minimum and `not` the negation.
typedef enum : int8_t { TRUTH_FALSE = -1, TRUTH_UNKNOWN, TRUTH_TRUE } Truth;

typedef struct {
    const AbstractValue *condition;
    DependenceMask iteration_bit;
    const AbstractValue
        *jumped_symbol; // if set, it has the value `jump_target`, and other counters are unknown
    long double jump_target;
    bool is_inside_flag; // the next value of a pred in the loop state is being evaluated
    bool lacks_closed_form, has_fractional_step, may_jump_to_exit;
    long double stable_iteration_count; // from the evaluated iteration until a term may change
} TripCountSolver;

// `start` is NAN if the value depends on data.
typedef struct {
    long double start, step;
} AffineRecurrence;

static Truth evaluate_predicate(TripCountSolver *solver, const AbstractValue *predicate,
                                long double iteration);

// Whether the loop ends when the body sets `symbol` to `target`, as `i = where(done, n, i + 1)` does.
static bool is_exit_value(TripCountSolver *solver, const AbstractValue *symbol, long double target) {
    TripCountSolver jumped = {solver->condition, solver->iteration_bit, symbol, .jump_target = target};
    return evaluate_predicate(&jumped, solver->condition, 1) == TRUTH_FALSE;
}

static AffineRecurrence find_recurrence(TripCountSolver *solver, const AbstractValue *value,
                                        long double iteration) {
    if (is_known_constant(value))
        return (AffineRecurrence){value->number, 0};
    const AbstractValue *symbol = value->base, *initial = symbol->elements[SYMBOL_INITIAL],
                        *next = symbol->elements[SYMBOL_NEXT];
    if (symbol == solver->jumped_symbol)
        return (AffineRecurrence){solver->jump_target + value->number, 0};
    if (value->dependences != solver->iteration_bit || !is_known_constant(initial)) {
        solver->lacks_closed_form = true;
        return (AffineRecurrence){NAN, 0};
    }
    // A data-dependent variable is still known in the first iteration.
    AffineRecurrence unknown = {iteration == 0 ? initial->number + value->number : NAN, 0};
    if (iteration == 0)
        solver->stable_iteration_count = 1;
    for (; next && next->kind == VALUE_JUMP; next = next->elements[0]) {
        if (solver->jumped_symbol || !is_exit_value(solver, symbol, next->number))
            return unknown;
        solver->may_jump_to_exit = true;
    }
    if (!next || !is_offset_from(next, symbol)) {
        solver->lacks_closed_form |= next != nullptr;
        return unknown;
    }
    solver->has_fractional_step |= next->number != floorl(next->number);
    return solver->jumped_symbol && next->number != 0
               ? unknown
               : (AffineRecurrence){initial->number + value->number, next->number};
}

static Truth evaluate_comparison(TripCountSolver *solver, const AbstractValue *comparison,
                                 long double iteration) {
    AffineRecurrence left = find_recurrence(solver, comparison->elements[0], iteration),
                     right = find_recurrence(solver, comparison->elements[1], iteration);
    long double step = left.step - right.step, difference = left.start - right.start + iteration * step;
    if (isnan(difference))
        return TRUTH_UNKNOWN;
    if (step != 0 && difference * step <= 0)
        solver->stable_iteration_count =
            fminl(solver->stable_iteration_count, fmaxl(ceill(-difference / step), 1));
    bool is_satisfied = is_direction_satisfied(comparison->instruction->attributes->variant,
                                               (difference > 0) - (difference < 0));
    return is_satisfied ? TRUTH_TRUE : TRUTH_FALSE;
}

// A pred in the loop state has the value that the previous iteration computed. Any flag that this value reads
// is treated as unknown.
static Truth evaluate_flag(TripCountSolver *solver, const AbstractValue *flag, long double iteration) {
    const AbstractValue *initial = flag->base->elements[SYMBOL_INITIAL],
                        *next = flag->base->elements[SYMBOL_NEXT];
    if (flag->dependences != solver->iteration_bit || flag->number != 0) {
        solver->lacks_closed_form = true;
        return TRUTH_UNKNOWN;
    }
    if (next == flag)
        return evaluate_predicate(solver, initial, 0);
    if (solver->is_inside_flag || solver->jumped_symbol)
        return TRUTH_UNKNOWN;
    if (iteration == 0) {
        solver->stable_iteration_count = 1;
        return evaluate_predicate(solver, initial, 0);
    }
    solver->is_inside_flag = true;
    Truth truth = evaluate_predicate(solver, next, iteration - 1);
    solver->is_inside_flag = false;
    return truth;
}

static Truth evaluate_predicate(TripCountSolver *solver, const AbstractValue *predicate,
                                long double iteration) {
    if (!predicate)
        return TRUTH_UNKNOWN;
    switch (predicate->kind) {
    case VALUE_CONSTANT:
        return predicate->number != 0 ? TRUTH_TRUE : TRUTH_FALSE;
    case VALUE_COMPARISON:
        return evaluate_comparison(solver, predicate, iteration);
    case VALUE_AFFINE:
        return evaluate_flag(solver, predicate, iteration);
    case VALUE_NOT:
        return -evaluate_predicate(solver, predicate->elements[0], iteration);
    case VALUE_AND: {
        Truth left = evaluate_predicate(solver, predicate->elements[0], iteration),
              right = evaluate_predicate(solver, predicate->elements[1], iteration);
        return left < right ? left : right;
    }
    default:
        solver->lacks_closed_form |= predicate->dependences != 0;
        return TRUTH_UNKNOWN;
    }
}

bool solve_trip_range(const AbstractValue *condition, DependenceMask iteration_bit, TripRange *range) {
    TripCountSolver solver = {condition, .iteration_bit = iteration_bit};
    *range = (TripRange){INFINITY, INFINITY};
    long double iteration = 0;
    while (iteration <= MAX_TRIP_COUNT) {
        solver.stable_iteration_count = INFINITY;
        Truth truth = evaluate_predicate(&solver, condition, iteration);
        if (truth != TRUTH_TRUE)
            range->min = fminl(range->min, iteration);
        if (truth == TRUTH_FALSE) {
            range->max = iteration;
            break;
        }
        iteration += solver.stable_iteration_count;
    }
    if (solver.may_jump_to_exit || isinf(range->min))
        range->min = fminl(range->min, 1);
    if (solver.has_fractional_step && range->max <= MAX_ROUNDED_TRIPS) {
        range->max = INFINITY;
        return false;
    }
    return !solver.lacks_closed_form;
}
