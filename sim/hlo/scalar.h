// The scalar evaluator: elementwise ops as XLA defines them, for control flow, constants and kernels.
#pragma once

#include "hlo/ir.h"

typedef struct {
    Opcode opcode;
    ElementType type, result_type; // `type` is that of the first operand
    const char *direction;         // of a compare: "EQ", "NE", "LT", "LE", "GT" or "GE"
} ScalarOp;

ScalarOp get_scalar_op(const Instruction *elementwise);

// Ignores the operands that the op does not have. Returns false for an unsupported opcode.
// A long double holds every value of every type; a u64 is held as the s64 with the same bits.
[[nodiscard]] bool evaluate_scalar_op(const ScalarOp *op, long double a, long double b, long double c,
                                      long double *result);

// Like evaluate_scalar_op(), for integer or pred operands and result.
[[nodiscard]] bool evaluate_integer_op(const ScalarOp *op, int64_t a, int64_t b, int64_t c, int64_t *result);

// Returns `value` converted to `type`, as HLO's convert does.
long double convert_scalar(ElementType type, long double value);

// Returns `value` truncated to the width of an integer or pred `type`, sign-extended if `type` is signed.
int64_t wrap_integer(ElementType type, int64_t value);

// `ordering` is negative, zero or positive as the left operand is less than, equal to or above the right.
bool is_direction_satisfied(const char *direction, int ordering);

static inline bool is_integral_type(ElementType type) {
    return type == TYPE_PRED || element_types[type].kind == NUMBER_INTEGER;
}
