// Evaluates a loop. It first evaluates one symbolic iteration, with a symbol for each known leaf of the
// state. If the condition compares induction variables, the trip count has a closed form. Iterations are
// evaluated individually only if the trip count or an inner decision still depends on the iteration.
#include "hlo/control/evaluator.h"

#include <math.h>

#include "base/arithmetic.h"
#include "hlo/control/predicate.h"
#include "hlo/control/trip_count.h"

constexpr int MAX_SYMBOLIC_PASSES = 3;
constexpr int MAX_ANALYSIS_ITERATIONS = 1 << 16;
// Programs write the largest s32 as the bound of a loop that has none.
constexpr int64_t PLACEHOLDER_BOUND = INT32_MAX - 1;

// One evaluation of a loop's condition and body that represents every iteration.
typedef struct {
    const Instruction *loop;
    DependenceMask iteration_bit; // 0 beyond MAX_SYMBOLIC_LOOP_DEPTH
    const AbstractValue *initial, *state, *condition, *next;
    const ControlFlowTrace *trace;
    DependenceMask unresolved; // dependences of the inner decisions left undecided
    int64_t steps;
} SymbolicIteration;

typedef struct {
    DecisionStatus status;
    int64_t trips; // the exact count, or the upper bound
    int64_t min_trips;
    DependenceMask dependences; // if the status is DECISION_SYMBOLIC
} TripCount;

// Computes one leaf of a new state from that leaf of the initial state, the symbolic state and the body's
// result.
typedef const AbstractValue *LeafRule(ControlFlowEvaluator *evaluator, const AbstractValue *initial,
                                      const AbstractValue *state, const AbstractValue *next, void *argument);

static const AbstractValue *map_leaves(ControlFlowEvaluator *evaluator, const AbstractValue *initial,
                                       const AbstractValue *state, const AbstractValue *next, LeafRule *rule,
                                       void *argument) {
    if (!initial || --evaluator->remaining_steps < 0)
        return nullptr;
    if (initial->kind != VALUE_TUPLE)
        return rule(evaluator, initial, state, next, argument);
    const AbstractValue **elements =
        allocate_value_memory(evaluator->arena, (size_t)initial->count, sizeof *elements);
    for (int i = 0; i < initial->count; i++)
        elements[i] = map_leaves(evaluator, initial->elements[i], get_abstract_element(state, i),
                                 get_abstract_element(next, i), rule, argument);
    return make_tuple_value(evaluator->arena, initial->count, elements);
}

static const AbstractValue *create_symbol(ControlFlowEvaluator *evaluator, const AbstractValue *initial,
                                          const AbstractValue *state, const AbstractValue *next,
                                          void *iteration) {
    (void)state, (void)next;
    const AbstractValue **initial_and_next = make_value_pair(evaluator->arena, initial, nullptr);
    DependenceMask dependences = initial->dependences | ((const SymbolicIteration *)iteration)->iteration_bit;
    AbstractValue *symbol = create_abstract_value(
        evaluator->arena, (AbstractValue){VALUE_AFFINE, 2, dependences, .elements = initial_and_next});
    symbol->base = symbol;
    return symbol;
}

// Records the next value of the symbol `state`. Returns the leaf for the next pass: `initial` if it is
// loop-invariant, nullptr if it is data-dependent, otherwise `state`. Sets `*changed` in the first two cases.
static const AbstractValue *refine_leaf(ControlFlowEvaluator *evaluator, const AbstractValue *initial,
                                        const AbstractValue *state, const AbstractValue *next,
                                        void *changed) {
    (void)evaluator;
    if (!state || state == initial)
        return state;
    ((const AbstractValue **)state->elements)[SYMBOL_NEXT] = next;
    bool unchanged = is_offset_from(next, state) && next->number == 0;
    *(bool *)changed |= unchanged || !next;
    if (!next)
        return nullptr;
    return unchanged ? initial : state;
}

static void evaluate_symbolic_iteration(ControlFlowEvaluator *evaluator, SymbolicIteration *iteration) {
    int first = evaluator->decisions.count;
    int64_t steps_before = evaluator->remaining_steps;
    evaluator->unresolved = 0;
    iteration->condition =
        evaluate_computation(evaluator, iteration->loop->called.items[1], &iteration->state);
    const AbstractValue *outer_condition = evaluator->arena->loop_condition;
    evaluator->arena->loop_condition = iteration->condition;
    iteration->next = evaluate_computation(evaluator, iteration->loop->called.items[0], &iteration->state);
    evaluator->arena->loop_condition = outer_condition;
    iteration->trace = finish_trace(evaluator, first);
    iteration->unresolved = evaluator->unresolved;
    iteration->steps = steps_before - evaluator->remaining_steps;
}

static TripCount classify_trips(TripRange range) {
    if (range.min == range.max)
        return (TripCount){DECISION_KNOWN, .trips = (int64_t)range.max};
    if (range.max < PLACEHOLDER_BOUND)
        return (TripCount){DECISION_BOUNDED, (int64_t)range.max, .min_trips = (int64_t)range.min};
    return (TripCount){DECISION_DATA_DEPENDENT, .min_trips = (int64_t)range.min};
}

static bool has_trips(TripCount count) {
    return count.status == DECISION_KNOWN || count.status == DECISION_BOUNDED;
}

static TripCount count_trips(const SymbolicIteration *iteration) {
    const Instruction *loop = iteration->loop;
    TripRange range;
    if (loop->number >= 0)
        return (TripCount){has_early_exit(loop) ? DECISION_BOUNDED : DECISION_KNOWN, loop->number,
                           .min_trips = get_min_trips(loop)};
    if (solve_trip_range(iteration->condition, iteration->iteration_bit, &range))
        return classify_trips(range);
    // A term without a closed form can only lower the bound that the other terms give.
    return (TripCount){DECISION_SYMBOLIC, .trips = range.max < PLACEHOLDER_BOUND ? (int64_t)range.max : 0,
                       .dependences = iteration->condition->dependences};
}

// Repeats the symbolic iteration with the loop invariants found so far, while that may resolve more
// decisions.
static TripCount analyze_loop(ControlFlowEvaluator *evaluator, SymbolicIteration *iteration) {
    iteration->state = iteration->iteration_bit ? map_leaves(evaluator, iteration->initial, nullptr, nullptr,
                                                             create_symbol, iteration)
                                                : nullptr;
    TripCount count = {.status = DECISION_SYMBOLIC};
    for (int pass = 1;; pass++) {
        evaluate_symbolic_iteration(evaluator, iteration);
        bool changed = false;
        const AbstractValue *refined = map_leaves(evaluator, iteration->initial, iteration->state,
                                                  iteration->next, refine_leaf, &changed);
        if (!has_trips(count))
            count = count_trips(iteration);
        if (!changed || pass == MAX_SYMBOLIC_PASSES ||
            !((iteration->unresolved | count.dependences) & iteration->iteration_bit))
            return count;
        iteration->state = refined;
    }
}

// Returns a leaf of the state after the last iteration.
static const AbstractValue *compute_final_leaf(ControlFlowEvaluator *evaluator, const AbstractValue *initial,
                                               const AbstractValue *state, const AbstractValue *next,
                                               void *argument) {
    const TripCount *count = argument;
    bool is_induction_variable = is_offset_from(next, state);
    if (state == initial || (is_induction_variable && next->number == 0))
        return initial;
    if (!next || count->status == DECISION_DATA_DEPENDENT)
        return nullptr;
    if (count->status == DECISION_BOUNDED) {
        if (!is_induction_variable || !is_known_constant(initial) || next->number < 0)
            return nullptr;
        return create_abstract_value(
            evaluator->arena,
            (AbstractValue){VALUE_UPPER_BOUND, .number = initial->number + next->number * count->trips});
    }
    if (count->dependences | initial->dependences)
        return make_symbolic_value(evaluator->arena, count->dependences | initial->dependences);
    if (is_induction_variable && is_known_constant(initial))
        return make_constant_value(evaluator->arena, initial->number + next->number * count->trips);
    return is_known_constant(next) ? next : nullptr;
}

typedef LIST(IterationRange) IterationRangeList;

static void append_iteration(ControlFlowEvaluator *evaluator, IterationRangeList *ranges,
                             const ControlFlowTrace *trace) {
    if (ranges->count && ranges->items[ranges->count - 1].trace == trace) {
        ranges->items[ranges->count - 1].repeat_count++;
        return;
    }
    if (ranges->count == ranges->capacity) {
        ranges->capacity = 2 * ranges->capacity + 2;
        IterationRange *larger =
            allocate_value_memory(evaluator->arena, (size_t)ranges->capacity, sizeof *larger);
        for (int i = 0; i < ranges->count; i++)
            larger[i] = ranges->items[i];
        ranges->items = larger;
    }
    ranges->items[ranges->count++] = (IterationRange){1, 0, trace};
}

static bool is_same_state(const AbstractValue *a, const AbstractValue *b) {
    if (a == b || !a || !b || a->kind != b->kind)
        return a == b;
    for (int i = 0; a->kind == VALUE_TUPLE && i < a->count; i++)
        if (!is_same_state(a->elements[i], b->elements[i]))
            return false;
    return a->kind == VALUE_TUPLE || (is_known_constant(a) && a->number == b->number);
}

// Adds the loop's decision and stores its result in `*state`. Returns false if there are too many iterations,
// or if the trip count has another dependence. A data-dependent condition is assumed to be true.
static bool evaluate_each_iteration(ControlFlowEvaluator *evaluator, const SymbolicIteration *symbolic,
                                    TripCount count, const AbstractValue **state) {
    // Half of the step budget is reserved, so that one long loop cannot leave the rest of the program
    // unevaluated.
    int64_t max_iterations = evaluator->remaining_steps / 2 / (symbolic->steps + 1);
    if (evaluator->visits_all_branches && max_iterations > MAX_ANALYSIS_ITERATIONS)
        max_iterations = MAX_ANALYSIS_ITERATIONS;
    bool is_counting = !has_trips(count);
    if (!is_counting && count.trips > max_iterations)
        return false;
    IterationRangeList ranges = {0};
    int64_t iteration = 0;
    for (; (is_counting && !count.trips) || iteration < count.trips + is_counting; iteration++) {
        int first = evaluator->decisions.count;
        const AbstractValue *previous = *state,
                            *condition =
                                evaluate_computation(evaluator, symbolic->loop->called.items[1], state);
        if (is_counting && condition && (!is_known_constant(condition) || condition->number == 0)) {
            evaluator->decisions.count = first;
            evaluator->unresolved |= condition->dependences;
            if (!is_known_constant(condition))
                return false;
            break;
        }
        if (count.status == DECISION_SYMBOLIC && !condition) {
            count.status = DECISION_BOUNDED;
            count.min_trips = iteration;
        }
        *state = evaluate_computation(evaluator, symbolic->loop->called.items[0], state);
        append_iteration(evaluator, &ranges, finish_trace(evaluator, first));
        bool is_infinite =
            is_counting && (is_same_state(previous, *state) || (count.trips && iteration == count.trips));
        if (iteration >= max_iterations || evaluator->remaining_steps < 0 || is_infinite)
            return false;
    }
    if (!ranges.count) {
        append_iteration(evaluator, &ranges, symbolic->trace);
        ranges.items[0].repeat_count = 0;
    }
    count.trips = iteration;
    count.dependences = 0;
    if (count.status == DECISION_BOUNDED)
        *state = map_leaves(evaluator, symbolic->initial, symbolic->state, symbolic->next, compute_final_leaf,
                            &count);
    else
        count.status = DECISION_KNOWN;
    add_decision(evaluator, (ControlDecision){symbolic->loop, count.status, ranges.count, ranges.items,
                                              count.min_trips});
    return true;
}

static const AbstractValue *evaluate_iterations(ControlFlowEvaluator *evaluator,
                                                SymbolicIteration *iteration) {
    TripCount count = analyze_loop(evaluator, iteration);
    DependenceMask unresolved =
        count.dependences | (evaluator->visits_all_branches ? 0 : iteration->unresolved);
    evaluator->unresolved = 0;
    const AbstractValue *state = iteration->initial;
    if (unresolved && unresolved == iteration->iteration_bit && count.status != DECISION_DATA_DEPENDENT &&
        evaluate_each_iteration(evaluator, iteration, count, &state))
        return state;

    count.dependences = count.status == DECISION_SYMBOLIC
                            ? (count.dependences | evaluator->unresolved) & ~iteration->iteration_bit
                            : 0;
    evaluator->unresolved |= (count.dependences | iteration->unresolved) & ~iteration->iteration_bit;
    if (count.status == DECISION_SYMBOLIC && !count.dependences)
        count.status = count.trips ? DECISION_BOUNDED : DECISION_DATA_DEPENDENT;
    IterationRange range = {has_trips(count) ? count.trips : max_int(count.min_trips, 1), 0,
                            iteration->trace};
    add_decision(evaluator, (ControlDecision){iteration->loop, count.status, 1, &range, count.min_trips});
    if (range.repeat_count == 0)
        return iteration->initial;
    return map_leaves(evaluator, iteration->initial, iteration->state, iteration->next, compute_final_leaf,
                      &count);
}

const AbstractValue *evaluate_loop(ControlFlowEvaluator *evaluator, const Instruction *loop,
                                   const AbstractValue *initial) {
    DependenceMask outer_unresolved = evaluator->unresolved;
    int depth = ++evaluator->loop_depth;
    SymbolicIteration iteration = {
        loop, depth <= MAX_SYMBOLIC_LOOP_DEPTH ? (DependenceMask)DEPENDS_ON_DEVICE_ID << depth : 0,
        .initial = initial};
    const AbstractValue *result = evaluate_iterations(evaluator, &iteration);
    evaluator->loop_depth--;
    evaluator->unresolved |= outer_unresolved;
    return result;
}
