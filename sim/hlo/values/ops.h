// Evaluates HLO ops on arrays of doubles. Each function returns false for an unsupported op or attribute.
#pragma once

#include "base/arithmetic.h"
#include "hlo/ir.h"

// `inputs` holds the elements of each operand. `out` receives those of the result.
bool compute_elementwise(const Instruction *op, const double *const *inputs, double *out);
bool compute_reduction(const Instruction *op, const double *const *inputs, double *out); // and reduce-window
bool compute_movement(const Instruction *op, const double *const *inputs, double *out);
bool compute_indexing(const Instruction *op, const double *const *inputs, double *out); // gather and scatter

// Applies the computation of a reduce or a scatter, if it is one op on its two parameters.
bool combine_values(const Computation *combiner, double a, double b, double *result);

// Advances `index` to the next element of `shape` in row-major order.
static inline void increment_index(const Shape *shape, int64_t *index) {
    for (int d = shape->rank - 1; d >= 0 && ++index[d] == shape->dims[d]; d--)
        index[d] = 0;
}

// Returns the row-major linear index of `index`, or -1 if it is out of bounds.
static inline int64_t get_linear_index(const Shape *shape, const int64_t *index) {
    int64_t linear_index = 0;
    for (int d = 0; d < shape->rank; d++) {
        if (index[d] < 0 || index[d] >= shape->dims[d])
            return -1;
        linear_index = linear_index * shape->dims[d] + index[d];
    }
    return linear_index;
}
