// The number formats of the processing elements, and matrices of them.
#pragma once

#include "base/context.h"

constexpr int64_t MAX_MATRIX_ELEMENTS = (int64_t)1 << 27;

// Sums are int32 for int8 operands, and f32 otherwise.
typedef enum { OPERAND_BF16, OPERAND_F8E4M3, OPERAND_F8E5M2, OPERAND_INT8, OPERAND_TYPE_COUNT } OperandType;

extern const char *const operand_type_names[OPERAND_TYPE_COUNT + 1]; // ends with nullptr

// A register. An operand is widened to the accumulator's type, which is exact.
typedef union {
    float real;
    uint32_t integer; // two's complement; unsigned, so that sums wrap as the hardware's do
} Word;

typedef struct {
    OperandType type;
    int64_t row_count, column_count;
    int64_t row_stride, column_stride;
    Word *words;
} Matrix;

static inline Word add_words(OperandType type, Word a, Word b) {
    return type == OPERAND_INT8 ? (Word){.integer = a.integer + b.integer} : (Word){.real = a.real + b.real};
}

// The product of two operands fits a sum's precision, so only the addition rounds.
static inline Word multiply_add(OperandType type, Word sum, Word a, Word b) {
    Word product =
        type == OPERAND_INT8 ? (Word){.integer = a.integer * b.integer} : (Word){.real = a.real * b.real};
    return add_words(type, sum, product);
}

static inline double convert_word_to_double(OperandType type, Word word) {
    return type == OPERAND_INT8 ? (double)(int32_t)word.integer : (double)word.real;
}

// Rounds `value` to `type`, to nearest with ties to even. Returns false if `value` is outside the type's
// range.
bool round_operand(OperandType type, double value, Word *word);
double get_max_operand(OperandType type);

static inline bool is_in_matrix(const Matrix *matrix, int64_t row, int64_t column) {
    return row < matrix->row_count && column < matrix->column_count;
}

static inline Word *get_matrix_element(const Matrix *matrix, int64_t row, int64_t column) {
    return &matrix->words[row * matrix->row_stride + column * matrix->column_stride];
}

// Returns a view that aliases the words of `matrix`.
static inline Matrix transpose_matrix(Matrix matrix) {
    Matrix transpose = matrix;
    transpose.row_count = matrix.column_count;
    transpose.column_count = matrix.row_count;
    transpose.row_stride = matrix.column_stride;
    transpose.column_stride = matrix.row_stride;
    return transpose;
}

Matrix create_zero_matrix(Context *ctx, OperandType type, int64_t row_count, int64_t column_count);

// The elements use the full precision of `type`, or are integers from 1 to 9 if `single_digit`.
Matrix create_random_matrix(Context *ctx, OperandType type, int64_t row_count, int64_t column_count,
                            bool single_digit, uint64_t *seed);
