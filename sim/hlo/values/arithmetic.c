// Elementwise ops and reductions.
#include "hlo/scalar.h"
#include "hlo/values/ops.h"

static bool evaluate_element(const ScalarOp *op, double a, double b, double c, double *result) {
    long double value;
    if (!evaluate_scalar_op(op, a, b, c, &value))
        return false;
    *result = (double)value;
    return true;
}

// A scalar operand, such as a bound of clamp, is broadcast.
static double get_operand_element(const Instruction *op, const double *const *inputs, int index,
                                  int64_t linear_index) {
    return index < op->operands.count ? inputs[index][get_operand(op, index)->shape->rank ? linear_index : 0]
                                      : 0;
}

bool compute_elementwise(const Instruction *op, const double *const *inputs, double *out) {
    if (!op->operands.count)
        return false;
    int64_t count = count_shape_elements(op->shape);
    for (int k = 0; k < op->operands.count; k++)
        if (get_operand(op, k)->shape->rank && count_shape_elements(get_operand(op, k)->shape) != count)
            return false;
    ScalarOp scalar_op = get_scalar_op(op);
    for (int64_t i = 0; i < count; i++)
        if (!evaluate_element(&scalar_op, get_operand_element(op, inputs, 0, i),
                              get_operand_element(op, inputs, 1, i), get_operand_element(op, inputs, 2, i),
                              &out[i]))
            return false;
    return true;
}

bool combine_values(const Computation *combiner, double a, double b, double *result) {
    const Instruction *root = combiner->root;
    if (root->opcode == OP_PARAMETER) { // a scatter that overwrites
        *result = root->number ? b : a;
        return true;
    }
    if (root->operands.count != 2 || get_operand(root, 0)->opcode != OP_PARAMETER ||
        get_operand(root, 1)->opcode != OP_PARAMETER)
        return false;
    ScalarOp scalar_op = get_scalar_op(root);
    return evaluate_element(&scalar_op, a, b, 0, result);
}

static bool compute_reduce(const Instruction *op, const double *const *inputs, double *out) {
    const Shape *input = get_operand(op, 0)->shape;
    for (int64_t i = 0; i < count_shape_elements(op->shape); i++)
        out[i] = inputs[1][0];
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0, count = count_shape_elements(input); i < count; i++, increment_index(input, index)) {
        int64_t linear_index = 0;
        for (int d = 0; d < input->rank; d++)
            if (!int_list_contains(op->attributes->dimensions, d))
                linear_index = linear_index * input->dims[d] + index[d];
        if (!combine_values(op->called.items[0], out[linear_index], inputs[0][i], &out[linear_index]))
            return false;
    }
    return true;
}

// Supports only a prefix scan, forward or reversed along one dimension, which is how JAX lowers cumsum.
static bool compute_prefix_scan(const Instruction *op, const double *const *inputs, double *out) {
    const Shape *shape = op->shape;
    int64_t count = count_shape_elements(shape), stride = 1, length = 1, size = 1;
    bool is_reversed = false;
    if (!has_same_dimensions(shape, get_operand(op, 0)->shape) || op->attributes->window.count != shape->rank)
        return false;
    for (int d = shape->rank - 1; d >= 0; size *= shape->dims[d--]) {
        WindowDimension window = op->attributes->window.items[d];
        if (window.size == 1)
            continue;
        if (length > 1 || window.size != shape->dims[d] || (window.pad_low && window.pad_high))
            return false;
        stride = size;
        length = window.size;
        is_reversed = window.pad_high > 0;
    }
    for (int64_t step = 0; step < count; step++) {
        int64_t i = is_reversed ? count - 1 - step : step;
        bool is_first = step / stride % length == 0;
        double accumulator = is_first ? inputs[1][0] : out[is_reversed ? i + stride : i - stride];
        if (!combine_values(op->called.items[0], accumulator, inputs[0][i], &out[i]))
            return false;
    }
    return true;
}

bool compute_reduction(const Instruction *op, const double *const *inputs, double *out) {
    if (op->operands.count != 2 || op->called.count != 1 || get_operand(op, 1)->shape->rank)
        return false;
    return op->opcode == OP_REDUCE ? compute_reduce(op, inputs, out)
                                   : op->opcode == OP_REDUCE_WINDOW && compute_prefix_scan(op, inputs, out);
}
