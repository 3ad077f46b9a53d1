// Integers are computed in 64 bits and floats in double precision, and then narrowed to the result's type.
#include "hlo/scalar.h"

#include <math.h>

ScalarOp get_scalar_op(const Instruction *elementwise) {
    return (ScalarOp){elementwise->opcode, get_operand(elementwise, 0)->shape->type, elementwise->shape->type,
                      elementwise->attributes->variant};
}

static bool is_signed(ElementType type) {
    return element_types[type].name[0] == 's';
}

static uint64_t get_low_bits(int bits, uint64_t value) {
    return bits >= 64 ? value : value & ((UINT64_C(1) << bits) - 1);
}

static int64_t sign_extend(int bits, uint64_t value) {
    uint64_t sign = bits > 0 ? UINT64_C(1) << (bits - 1) : 0;
    return (int64_t)((get_low_bits(bits, value) ^ sign) - sign);
}

int64_t wrap_integer(ElementType type, int64_t value) {
    if (type == TYPE_PRED)
        return value & 1;
    int bits = element_types[type].bits;
    return is_signed(type) ? sign_extend(bits, (uint64_t)value)
                           : (int64_t)get_low_bits(bits, (uint64_t)value);
}

static bool is_less(ElementType type, int64_t a, int64_t b) {
    return is_signed(type) ? a < b : (uint64_t)a < (uint64_t)b;
}

bool is_direction_satisfied(const char *direction, int ordering) {
    if (ordering == 0)
        return direction[0] == 'E' || (direction[0] != 'N' && direction[1] == 'E');
    return direction[0] == 'N' || direction[0] == (ordering < 0 ? 'L' : 'G');
}

// As in XLA, division by zero gives all ones, and overflow wraps around.
static uint64_t divide_integers(ElementType type, int64_t a, int64_t b) {
    if (b == 0)
        return UINT64_MAX;
    if (!is_signed(type))
        return (uint64_t)a / (uint64_t)b;
    return b == -1 ? -(uint64_t)a : (uint64_t)(a / b);
}

// A shift by `bits` or more gives 0, or the sign for an arithmetic shift.
static uint64_t shift_integer(Opcode opcode, int bits, uint64_t value, uint64_t count) {
    bool exceeds_width = count >= (uint64_t)bits;
    if (opcode == OP_SHIFT_RIGHT_ARITHMETIC)
        return (uint64_t)(sign_extend(bits, value) >> (exceeds_width ? 63 : count));
    if (exceeds_width)
        return 0;
    return opcode == OP_SHIFT_LEFT ? value << count : get_low_bits(bits, value) >> count;
}

bool evaluate_integer_op(const ScalarOp *op, int64_t a, int64_t b, int64_t c, int64_t *result) {
    ElementType type = op->type;
    uint64_t x = (uint64_t)a, y = (uint64_t)b, bits; // unsigned, for wraparound
    switch (op->opcode) {
    case OP_COMPARE:
        *result = is_direction_satisfied(op->direction, is_less(type, a, b) ? -1 : a != b);
        return true;
    case OP_SELECT:
        *result = a ? b : c;
        return true;
    case OP_CONVERT:
        bits = x;
        break;
    case OP_CLAMP:
        b = is_less(type, b, a) ? a : b;
        bits = (uint64_t)(is_less(type, c, b) ? c : b);
        break;
    case OP_NEGATE:
        bits = -x;
        break;
    case OP_NOT:
        bits = ~x;
        break;
    case OP_ABS:
        bits = is_less(type, a, 0) ? -x : x;
        break;
    case OP_SIGN:
        bits = is_less(type, a, 0) ? UINT64_MAX : a != 0;
        break;
    case OP_ADD:
        bits = x + y;
        break;
    case OP_SUBTRACT:
        bits = x - y;
        break;
    case OP_MULTIPLY:
        bits = x * y;
        break;
    case OP_DIVIDE:
        bits = divide_integers(type, a, b);
        break;
    case OP_REMAINDER:
        bits = x - divide_integers(type, a, b) * y;
        break;
    case OP_MINIMUM:
        bits = is_less(type, a, b) ? x : y;
        break;
    case OP_MAXIMUM:
        bits = is_less(type, a, b) ? y : x;
        break;
    case OP_AND:
        bits = x & y;
        break;
    case OP_OR:
        bits = x | y;
        break;
    case OP_XOR:
        bits = x ^ y;
        break;
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT_LOGICAL:
    case OP_SHIFT_RIGHT_ARITHMETIC:
        bits = shift_integer(op->opcode, element_types[type].bits, x, y);
        break;
    default:
        return false;
    }
    *result = wrap_integer(op->result_type, (int64_t)bits);
    return true;
}

static bool evaluate_float_op(const ScalarOp *op, double a, double b, double c, long double *result) {
    switch (op->opcode) {
        // clang-format off
    case OP_ADD:       *result = a + b; break;
    case OP_SUBTRACT:  *result = a - b; break;
    case OP_MULTIPLY:  *result = a * b; break;
    case OP_DIVIDE:    *result = a / b; break;
    case OP_MAXIMUM:   *result = fmax(a, b); break;
    case OP_MINIMUM:   *result = fmin(a, b); break;
    case OP_CLAMP:     *result = fmin(fmax(a, b), c); break;
    case OP_NEGATE:    *result = -a; break;
    case OP_POWER:     *result = pow(a, b); break;
    case OP_SQRT:      *result = sqrt(a); break;
    case OP_ABS:       *result = fabs(a); break;
    case OP_FLOOR:     *result = floor(a); break;
    case OP_CEIL:      *result = ceil(a); break;
    case OP_IS_FINITE: *result = isfinite(a); break;
    // clang-format on
    case OP_COMPARE:
        *result = isunordered(a, b) ? op->direction[0] == 'N'
                                    : is_direction_satisfied(op->direction, (a > b) - (a < b));
        break;
    default:
        return false;
    }
    return true;
}

// Returns 0 if `value` is outside the range of int64_t.
static int64_t truncate_to_integer(long double value) {
    return value >= -0x1p63L && value < 0x1p63L ? (int64_t)value : 0;
}

long double convert_scalar(ElementType type, long double value) {
    if (type == TYPE_PRED)
        return value != 0;
    if (is_integral_type(type))
        return wrap_integer(type, truncate_to_integer(value));
    if (type == TYPE_BF16 || type == TYPE_F16)
        return type == TYPE_BF16 ? (float)(__bf16)(float)value : (float)(_Float16)(float)value;
    return type == TYPE_F64 ? (double)value : (float)value;
}

bool evaluate_scalar_op(const ScalarOp *op, long double a, long double b, long double c,
                        long double *result) {
    int64_t integer;
    if (op->opcode == OP_CONVERT || op->opcode == OP_SELECT)
        *result = op->opcode == OP_CONVERT ? a : a != 0 ? b : c;
    else if (is_integral_type(op->type) &&
             evaluate_integer_op(op, truncate_to_integer(a), truncate_to_integer(b), truncate_to_integer(c),
                                 &integer))
        *result = integer;
    else if (is_integral_type(op->type) || !evaluate_float_op(op, (double)a, (double)b, (double)c, result))
        return false;
    *result = convert_scalar(op->result_type, *result);
    return true;
}
