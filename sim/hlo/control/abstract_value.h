// Abstract values: the static information about an instruction's result. nullptr is a data-dependent value.
#pragma once

#include "base/arena.h"
#include "hlo/ir.h"

// The unknowns that a value depends on: one bit for the device id, and one per enclosing loop's iteration.
typedef uint64_t DependenceMask;
constexpr int DEPENDS_ON_DEVICE_ID = 1;
constexpr int MAX_SYMBOLIC_LOOP_DEPTH = 62;

typedef enum : uint8_t {
    VALUE_CONSTANT,    // a scalar or a splat
    VALUE_TABLE,       // an integer constant or an iota, given by `instruction`
    VALUE_TUPLE,       // of `count` `elements`
    VALUE_UPPER_BOUND, // data-dependent, but at most `number`
    VALUE_AFFINE,      // `base` + `number`, where `base` is a symbol for a leaf of a loop's state
    VALUE_JUMP,        // a data-dependent choice of elements[0] (affine or a jump) or `number`
    VALUE_COMPARISON,  // `instruction` compares two `elements`, each constant or affine
    VALUE_AND,         // of two `elements`, with `count` terms in all; see predicate.h
    VALUE_NOT,         // of elements[0], likewise
    VALUE_SYMBOLIC,    // unknown until its `dependences` are resolved
} AbstractValueKind;

// A symbol is an affine value that is its own base. Its elements are its initial value and its next value.
constexpr int SYMBOL_INITIAL = 0;
constexpr int SYMBOL_NEXT = 1;

typedef struct AbstractValue AbstractValue;
struct AbstractValue {
    AbstractValueKind kind;
    int count;
    DependenceMask dependences;
    long double number; // holds any 64-bit integer
    const Instruction *instruction;
    const AbstractValue *base;
    const AbstractValue *const *elements;
};

// Abstract values are numerous and short-lived, so they have an arena that is reset between devices.
typedef struct {
    Context *ctx;
    Arena memory;
    const AbstractValue *loop_condition; // of the loop whose body is being evaluated symbolically, or nullptr
} ValueArena;

void *allocate_value_memory(ValueArena *arena, size_t count, size_t size);
AbstractValue *create_abstract_value(ValueArena *arena, AbstractValue value);
const AbstractValue *make_constant_value(ValueArena *arena, long double number);
const AbstractValue *make_symbolic_value(ValueArena *arena, DependenceMask dependences);
const AbstractValue *make_tuple_value(ValueArena *arena, int count,
                                      const AbstractValue *const *elements); // no copy

const AbstractValue **make_value_pair(ValueArena *arena, const AbstractValue *first,
                                      const AbstractValue *second);

static inline DependenceMask get_dependences(const AbstractValue *value) {
    return value ? value->dependences : 0;
}

static inline bool is_offset_from(const AbstractValue *value, const AbstractValue *symbol) {
    return value && value->kind == VALUE_AFFINE && value->base == symbol;
}

static inline bool is_known_constant(const AbstractValue *value) {
    return value && value->kind == VALUE_CONSTANT;
}

static inline const AbstractValue *get_abstract_element(const AbstractValue *tuple, int64_t index) {
    return tuple && tuple->kind == VALUE_TUPLE && index < tuple->count ? tuple->elements[index] : nullptr;
}

// Returns true if a value of `shape` can determine a trip count or a branch.
bool can_affect_control_flow(const Shape *shape);

// Returns the result of a select, or of a two-branch conditional, for an array of element type `type`.
const AbstractValue *select_value(ValueArena *arena, ElementType type, const AbstractValue *predicate,
                                  const AbstractValue *on_true, const AbstractValue *on_false);

// Evaluates an op that is not control flow. `values` is indexed by instruction index in its computation.
const AbstractValue *evaluate_abstract_op(ValueArena *arena, const Instruction *op,
                                          const AbstractValue *const *values);
