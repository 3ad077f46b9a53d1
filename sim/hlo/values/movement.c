// Data movement ops. Shapes are verified, but indices are data, so every access is bounds-checked.
#include <string.h>

#include "base/arithmetic.h"
#include "hlo/values/ops.h"

static int64_t clamp_start_index(double start, int64_t dimension_size, int64_t slice_size) {
    return max_int(0, min_int(to_int64_or_zero(start), dimension_size - slice_size));
}

// Maps the result's `index` to `source_index` in operand 0, which is out of bounds for padding. Returns false
// for an unsupported op.
static bool find_source(const Instruction *op, const double *const *inputs, const int64_t *index,
                        int64_t *source_index) {
    const Attributes *attributes = op->attributes;
    const Shape *source = get_operand(op, 0)->shape;
    for (int d = 0; d < source->rank; d++)
        switch (op->opcode) {
        case OP_BROADCAST:
            source_index[d] = source->dims[d] == 1 ? 0 : index[attributes->dimensions.items[d]];
            break;
        case OP_TRANSPOSE:
            source_index[attributes->dimensions.items[d]] = index[d];
            break;
        case OP_REVERSE:
            source_index[d] =
                int_list_contains(attributes->dimensions, d) ? source->dims[d] - 1 - index[d] : index[d];
            break;
        case OP_SLICE:
            source_index[d] = attributes->slice.items[d].start + index[d] * attributes->slice.items[d].stride;
            break;
        case OP_DYNAMIC_SLICE:
            if (op->operands.count != 1 + source->rank)
                return false;
            source_index[d] =
                index[d] + clamp_start_index(inputs[1 + d][0], source->dims[d], op->shape->dims[d]);
            break;
        case OP_PAD: {
            int64_t offset = index[d] - attributes->padding.items[d].low,
                    step = attributes->padding.items[d].interior + 1;
            source_index[d] = offset % step ? -1 : offset / step;
            break;
        }
        default:
            return false;
        }
    return true;
}

// Copies `values`, of shape `update`, into `out` at the start indices `starts`.
static void copy_into_slice(const Shape *destination, double *out, const Shape *update, const double *values,
                            const int64_t *starts) {
    int64_t index[MAX_RANK] = {0}, destination_index[MAX_RANK] = {0};
    for (int64_t i = 0, count = count_shape_elements(update); i < count;
         i++, increment_index(update, index)) {
        for (int d = 0; d < destination->rank; d++)
            destination_index[d] = index[d] + starts[d];
        int64_t linear_index = get_linear_index(destination, destination_index);
        if (linear_index >= 0)
            out[linear_index] = values[i];
    }
}

static bool compute_update(const Instruction *op, const double *const *inputs, double *out) {
    const Shape *update = get_operand(op, 1)->shape;
    int64_t starts[MAX_RANK] = {0};
    if (op->operands.count != 2 + op->shape->rank)
        return false;
    for (int d = 0; d < op->shape->rank; d++)
        starts[d] = clamp_start_index(inputs[2 + d][0], op->shape->dims[d], update->dims[d]);
    memcpy(out, inputs[0], (size_t)count_shape_elements(op->shape) * sizeof *out);
    copy_into_slice(op->shape, out, update, inputs[1], starts);
    return true;
}

static bool compute_concatenation(const Instruction *op, const double *const *inputs, double *out) {
    int64_t starts[MAX_RANK] = {0}, dimension = op->attributes->dimensions.items[0];
    for (int k = 0; k < op->operands.count; k++) {
        copy_into_slice(op->shape, out, get_operand(op, k)->shape, inputs[k], starts);
        starts[dimension] += get_operand(op, k)->shape->dims[dimension];
    }
    return true;
}

bool compute_movement(const Instruction *op, const double *const *inputs, double *out) {
    if (op->opcode == OP_CONCATENATE)
        return compute_concatenation(op, inputs, out);
    if (op->opcode == OP_DYNAMIC_UPDATE_SLICE)
        return compute_update(op, inputs, out);
    int64_t index[MAX_RANK] = {0}, source_index[MAX_RANK] = {0};
    for (int64_t i = 0, count = count_shape_elements(op->shape); i < count;
         i++, increment_index(op->shape, index)) {
        if (op->opcode == OP_IOTA) {
            out[i] = (double)index[op->attributes->dimensions.items[0]];
            continue;
        }
        if (!op->operands.count || !find_source(op, inputs, index, source_index))
            return false;
        int64_t linear_index = get_linear_index(get_operand(op, 0)->shape, source_index);
        if (linear_index < 0 && op->opcode != OP_PAD)
            return false;
        out[i] = linear_index < 0 ? inputs[1][0] : inputs[0][linear_index];
    }
    return true;
}

// A gather or scatter. `table` is its operand 0, and `gathered` is a gather's result or a scatter's updates.
typedef struct {
    const IndexingDimensions *dimensions;
    const Shape *table, *indices, *gathered;
    const double *index_values;
    const int64_t *slice_sizes; // clamps a gather's starts; nullptr for a scatter
} IndexingOp;

// Returns the linear index in the table of the element at `index`, or -1 if it is out of bounds.
static int64_t find_table_index(const IndexingOp *indexing, const int64_t *index) {
    const IndexingDimensions *dimensions = indexing->dimensions;
    int64_t indices_index[MAX_RANK + 2] = {0}, table_index[MAX_RANK] = {0},
                                     vector_dim = dimensions->index_vector_dim;
    for (int d = 0, next = 0; d < indexing->gathered->rank; d++)
        if (!int_list_contains(dimensions->window_dims, d)) {
            next += next == vector_dim;
            indices_index[next++] = index[d];
        }
    for (int k = 0; k < dimensions->index_map.count; k++) {
        int64_t d = dimensions->index_map.items[k];
        indices_index[vector_dim] = k;
        int64_t linear_index = get_linear_index(indexing->indices, indices_index);
        double start = linear_index < 0 ? -1 : indexing->index_values[linear_index];
        table_index[d] = indexing->slice_sizes
                             ? clamp_start_index(start, indexing->table->dims[d], indexing->slice_sizes[d])
                             : to_int64_or_zero(start);
    }
    for (int d = 0, next = 0; d < indexing->table->rank && next < dimensions->window_dims.count; d++)
        if (!int_list_contains(dimensions->collapsed_dims, d))
            table_index[d] += index[dimensions->window_dims.items[next++]];
    return get_linear_index(indexing->table, table_index);
}

static bool are_all_below(IntList dimensions, int rank) {
    for (int i = 0; i < dimensions.count; i++)
        if (dimensions.items[i] < 0 || dimensions.items[i] >= rank)
            return false;
    return true;
}

bool compute_indexing(const Instruction *op, const double *const *inputs, double *out) {
    bool is_gather = op->opcode == OP_GATHER;
    const IndexingDimensions *dimensions = op->attributes->indexing;
    if (!dimensions || dimensions->operand_batching.count || op->operands.count != (is_gather ? 2 : 3))
        return false;
    IndexingOp indexing = {dimensions,
                           get_operand(op, 0)->shape,
                           get_operand(op, 1)->shape,
                           is_gather ? op->shape : get_operand(op, 2)->shape,
                           inputs[1],
                           is_gather ? op->attributes->slice_sizes.items : nullptr};
    if (!are_all_below(dimensions->index_map, indexing.table->rank) ||
        !are_all_below(dimensions->window_dims, indexing.gathered->rank) ||
        dimensions->index_vector_dim < 0 || dimensions->index_vector_dim > indexing.indices->rank)
        return false;
    if (!is_gather)
        memcpy(out, inputs[0], (size_t)count_shape_elements(op->shape) * sizeof *out);
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0, count = count_shape_elements(indexing.gathered); i < count;
         i++, increment_index(indexing.gathered, index)) {
        int64_t linear_index = find_table_index(&indexing, index);
        if (is_gather)
            out[i] = linear_index < 0 ? 0 : inputs[0][linear_index];
        else if (linear_index >= 0 &&
                 !combine_values(op->called.items[0], out[linear_index], inputs[2][i], &out[linear_index]))
            return false;
    }
    return true;
}
