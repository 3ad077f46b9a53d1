// Operands of every float type are stored as f32, after rounding to that type's precision and range.
#include "systolic/matrix.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"

const char *const operand_type_names[] = {"bf16", "f8e4m3fn", "f8e5m2", "int8", nullptr};

static const struct {
    int fraction_bits, min_exponent; // of a normal number
    double max_value;
} formats[] = {
    [OPERAND_BF16] = {7, -126, 0x1.fep127},
    [OPERAND_F8E4M3] = {3, -6, 448},
    [OPERAND_F8E5M2] = {2, -14, 57344},
    [OPERAND_INT8] = {.max_value = INT8_MAX},
};

double get_max_operand(OperandType type) {
    return formats[type].max_value;
}

bool round_operand(OperandType type, double value, Word *word) {
    if (!isfinite(value))
        return false;
    if (type == OPERAND_INT8) {
        double integer = rint(value);
        if (integer < INT8_MIN || integer > INT8_MAX)
            return false;
        word->integer = (uint32_t)(int32_t)integer;
        return true;
    }
    // Scale so that one ULP of the type is 1, and round to an integer. All subnormals have the same ULP.
    int exponent = (int)max_int(ilogb(value), formats[type].min_exponent);
    int ulp_exponent = exponent - formats[type].fraction_bits;
    double rounded = ldexp(rint(ldexp(value, -ulp_exponent)), ulp_exponent);
    if (fabs(rounded) > formats[type].max_value)
        return false;
    word->real = (float)rounded;
    return true;
}

Matrix create_zero_matrix(Context *ctx, OperandType type, int64_t row_count, int64_t column_count) {
    if (saturating_multiply(row_count, column_count) > MAX_MATRIX_ELEMENTS)
        fail(ctx, "a %" PRId64 " x %" PRId64 " matrix is too large; the limit is %" PRId64 " elements",
             row_count, column_count, MAX_MATRIX_ELEMENTS);
    return (Matrix){.type = type,
                    .row_count = row_count,
                    .column_count = column_count,
                    .row_stride = column_count,
                    .column_stride = 1,
                    .words = NEW_ARRAY(ctx, Word, row_count * column_count)};
}

static double generate_random_value(OperandType type, bool single_digit, uint64_t *seed) {
    if (single_digit)
        return (double)draw_random_integer(seed, 1, 9);
    if (type == OPERAND_INT8)
        return (double)draw_random_integer(seed, INT8_MIN, INT8_MAX);
    return 2 * draw_random_fraction(seed) - 1;
}

Matrix create_random_matrix(Context *ctx, OperandType type, int64_t row_count, int64_t column_count,
                            bool single_digit, uint64_t *seed) {
    constexpr int POOL_SIZE = 4096; // rounding every element would cost as much as simulating the array
    Word pool[POOL_SIZE];
    for (int i = 0; i < POOL_SIZE; i++)
        round_operand(type, generate_random_value(type, single_digit, seed), &pool[i]);
    Matrix matrix = create_zero_matrix(ctx, type, row_count, column_count);
    uint64_t state = draw_random_bits(seed);
    for (int64_t i = 0; i < row_count * column_count; i++)
        matrix.words[i] = pool[draw_random_bits(&state) % POOL_SIZE];
    return matrix;
}
