// Internal interface of the verifier.
#pragma once

#include "hlo/ir.h"

// Limit on strides, dilations and padding, so that arithmetic on them cannot overflow.
constexpr int64_t MAX_WINDOW_STEP = (int64_t)INT32_MAX;

typedef struct {
    Context *ctx;
    const Module *module;
    Instruction *instruction;
    int64_t inferred_element_count; // of inferred tuple shapes; limited to MAX_INFERRED_ELEMENTS
} HloVerifier;

typedef struct {
    int rank;
    int64_t sizes[MAX_RANK];
} Dims;

[[noreturn]] void reject_instruction(const HloVerifier *verifier, const char *format, ...) PRINTF_LIKE(2);
const char *describe_shape(const HloVerifier *verifier, const Shape *shape);

void require_operands(const HloVerifier *verifier, int min_count);
void require_callees(const HloVerifier *verifier, int count);
const Shape *get_array_operand(const HloVerifier *verifier, int index);
const Shape *get_declared_array(const HloVerifier *verifier); // for ops whose shape cannot be inferred

Dims get_dims(const Shape *shape);
bool are_shapes_compatible(const Shape *a, const Shape *b); // ignores element types
const Shape *create_inferred_array(const HloVerifier *verifier, ElementType type, const Dims *dims);
const Shape *create_operand_tuple_shape(const HloVerifier *verifier);
const Shape *require_tuple_element(const HloVerifier *verifier, const Shape *tuple, int64_t index);
// Returns shapes[0] if `count` is 1 and `declared` is not a tuple; otherwise a tuple of `shapes`.
const Shape *pack_result_shapes(const HloVerifier *verifier, const Shape *declared, int count,
                                const Shape *const *shapes);

// Each verifies the declared result shape against the expected shape, or sets it if it was omitted.
void expect_shape(HloVerifier *verifier, const Shape *expected);
void expect_array(HloVerifier *verifier, ElementType type, const Dims *dims);
// Expects an array of `dims` for each of the first `count` operands, in a tuple if there are several.
void expect_arrays(HloVerifier *verifier, int count, const Dims *dims);

// Requires that `list` holds distinct dimensions below `rank` that are not in the bit set `*used`, and adds
// them to `*used`.
void require_dimensions(const HloVerifier *verifier, const char *attribute, IntList list, int rank,
                        uint64_t *used);
int require_single_dimension(const HloVerifier *verifier, int rank);
void require_entry_count(const HloVerifier *verifier, const char *attribute, int count, int expected);

void append_size(const HloVerifier *verifier, Dims *dims, int64_t size);
void append_unused_dims(const HloVerifier *verifier, Dims *dims, const Shape *shape,
                        uint64_t used); // `used` is a bit set
int64_t count_window_positions(const HloVerifier *verifier, int64_t size, WindowDimension window);

// Verifies an op that computes on arrays. Returns false for any other op.
bool verify_array_op(HloVerifier *verifier);

void verify_collective(HloVerifier *verifier); // or its start
void verify_done(HloVerifier *verifier);
void verify_dot(HloVerifier *verifier);
void verify_convolution(HloVerifier *verifier);
