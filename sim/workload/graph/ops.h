// Array operations on a graph, each with its gradient. A `char` or `names` argument names dimensions.
#pragma once

#include "workload/graph/graph.h"

// Elementwise, in elementwise.c. Operands are broadcast to the dimensions that any of them has.
Value *emit_constant(Graph *graph, ElementType type, double number);
Value *emit_scalar_like(const Value *x, double number); // a scalar of the type of x
Value *emit_convert(Value *x, ElementType type);
Value *emit_unary(const char *opcode, Value *x);
Value *emit_binary(const char *opcode, Value *a, Value *b);
Value *emit_add(Value *a, Value *b);
Value *emit_subtract(Value *a, Value *b);
Value *emit_multiply(Value *a, Value *b);
Value *emit_scale(Value *x, double factor);
Value *emit_relu(Value *x);
Value *emit_compare(const char *direction, Value *a, Value *b);
Value *emit_select(Value *condition, Value *if_true, Value *if_false);
Value *emit_sum(Value *x, const char *names);
Value *emit_max(Value *x, const char *names); // passes no gradient
Value *emit_softmax(Value *x, char dim);

// Returns a mask that is true where the index along the one dimension of `classes` equals the label.
Value *emit_one_hot(Value *labels, NamedDims classes);

// Array creation and data movement, in data_movement.c.
Value *emit_zeros(Graph *graph, ElementType type, NamedDims dims);
Value *emit_uninitialized(Graph *graph, ElementType type, NamedDims dims);
Value *emit_iota(Graph *graph, NamedDims dims, char dim);
Value *rename_dims(Value *x, const char *names);
Value *emit_reshape(Value *x, NamedDims dims);
Value *emit_transpose(Value *x, const char *names);
Value *emit_broadcast(Value *x, NamedDims dims);
Value *emit_slice(Value *x, char dim, int64_t start, int64_t size);
Value *emit_pad(Value *x, char dim, int64_t low, int64_t high);
Value *emit_concatenate(Value *a, Value *b, char dim);
Value *emit_tuple_element(Value *tuple, int index, ElementType type, NamedDims dims);

// Return stack[index], and `stack` with that row replaced by `x`. Neither has a gradient.
Value *emit_row_read(Value *stack, Value *index);
Value *emit_row_write(Value *stack, Value *index, Value *x);

// `array` with `update` written at `starts`, which has one index or nullptr, for 0, for each dimension.
Value *emit_update_slice(Value *array, Value *update, Value *const *starts);

// Return table[indices], and `table` with `rows` added at `indices`. `attributes` is appended to the
// instruction.
Value *emit_gather(Value *table, Value *indices, const char *attributes);
Value *emit_scatter_add(Value *table, Value *indices, Value *rows, const char *attributes);

// Matmuls, in matmul.c. `names` are the result's dimensions, and the others are contracted.
Value *emit_einsum(Value *a, Value *b, const char *names);

typedef struct {
    ElementType precision; // bf16; or s8 or f8e4m3fn, to which operands and gradients are scaled
    Value *group_sizes;    // if set, the rows of x are sorted into groups, each with its own weights
} MatmulOptions;

Value *emit_matmul(Value *x, Value *weights, const char *names, MatmulOptions options);

// x times `factor`, rounded to an 8-bit type. The gradient passes straight through.
Value *emit_quantize(Value *x, Value *factor, ElementType type);

static inline int64_t get_dim_size(const Value *x, char dim) {
    int index = find_dim(x->dims, dim);
    return index < 0 ? 1 : x->dims.size[index];
}

// The pullback of an op that passes its gradient on as it is.
Value *pass_gradient(Value *result, int input_index, Value *gradient);
