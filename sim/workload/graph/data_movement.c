// Array creation and data movement ops.
#include <inttypes.h>
#include <string.h>

#include "workload/graph/ops.h"

Value *emit_zeros(Graph *graph, ElementType type, NamedDims dims) {
    return emit_broadcast(emit_constant(graph, type, 0), dims);
}

Value *emit_uninitialized(Graph *graph, ElementType type, NamedDims dims) {
    return emit_value(graph, "custom-call", type, dims, (ValueList){0},
                      ", custom_call_target=\"AllocateBuffer\"");
}

Value *emit_iota(Graph *graph, NamedDims dims, char dim) {
    return emit_value(graph, "iota", TYPE_S32, dims, (ValueList){0},
                      format_string(graph->ctx, ", iota_dimension=%d", find_dim(dims, dim)));
}

static Value *differentiate_reshape(Value *y, int input_index, Value *gradient) {
    return emit_reshape(gradient, y->inputs.items[input_index]->dims);
}

Value *emit_reshape(Value *x, NamedDims dims) {
    int rank = get_dims_rank(dims);
    bool is_same_shape =
        rank == get_dims_rank(x->dims) && !memcmp(dims.size, x->dims.size, rank * sizeof *dims.size);
    Value *y =
        is_same_shape ? stop_gradient(x) : emit_value(x->graph, "reshape", x->type, dims, VALUES(x), nullptr);
    y->dims = dims;
    return attach_pullback(y, differentiate_reshape, VALUES(x), nullptr);
}

Value *rename_dims(Value *x, const char *names) {
    NamedDims dims = x->dims;
    for (int i = 0; names[i]; i++)
        dims.names[i] = names[i];
    return emit_reshape(x, dims);
}

static const char *format_dimensions_attribute(Context *ctx, NamedDims dims, const char *names) {
    return format_string(ctx, ", dimensions=%s", format_dim_indices(ctx, dims, names));
}

static Value *differentiate_transpose(Value *y, int input_index, Value *gradient) {
    return emit_transpose(gradient, y->inputs.items[input_index]->dims.names);
}

Value *emit_transpose(Value *x, const char *names) {
    if (!strcmp(x->dims.names, names))
        return x;
    NamedDims dims = x->dims;
    for (int i = 0; names[i]; i++) {
        dims.names[i] = names[i];
        dims.size[i] = get_dim_size(x, names[i]);
    }
    Value *y = emit_value(x->graph, "transpose", x->type, dims, VALUES(x),
                          format_dimensions_attribute(x->graph->ctx, x->dims, names));
    return attach_pullback(y, differentiate_transpose, VALUES(x), nullptr);
}

static Value *differentiate_broadcast(Value *y, int input_index, Value *gradient) {
    return emit_sum(gradient, remove_dims(y->dims, y->inputs.items[input_index]->dims.names).names);
}

Value *emit_broadcast(Value *x, NamedDims dims) {
    NamedDims added = remove_dims(dims, x->dims.names);
    x = emit_transpose(x, remove_dims(dims, added.names).names);
    if (!get_dims_rank(added))
        return x;
    Value *y = emit_value(x->graph, "broadcast", x->type, dims, VALUES(x),
                          format_dimensions_attribute(x->graph->ctx, dims, x->dims.names));
    return attach_pullback(y, differentiate_broadcast, VALUES(x), nullptr);
}

// The offset of a slice along one dimension.
typedef struct {
    char dim;
    int64_t start;
} DimOffset;

static DimOffset *create_dim_offset(Context *ctx, char dim, int64_t start) {
    return copy_array(ctx, &(DimOffset){dim, start}, 1, sizeof(DimOffset));
}

static Value *differentiate_slice(Value *y, int input_index, Value *gradient) {
    const DimOffset *offset = y->saved;
    int64_t removed = get_dim_size(y->inputs.items[input_index], offset->dim) - get_dim_size(y, offset->dim);
    return emit_pad(gradient, offset->dim, offset->start, removed - offset->start);
}

Value *emit_slice(Value *x, char dim, int64_t start, int64_t size) {
    if (size == get_dim_size(x, dim))
        return x;
    NamedDims dims = resize_dim(x->dims, dim, size);
    Buffer ranges = buffer_new(x->graph->ctx);
    for (int i = 0; dims.names[i]; i++) {
        int64_t first = dims.names[i] == dim ? start : 0;
        buffer_printf(&ranges, "%s[%" PRId64 ":%" PRId64 "]", i ? ", " : ", slice={", first,
                      first + dims.size[i]);
    }
    buffer_puts(&ranges, "}");
    Value *y = emit_value(x->graph, "slice", x->type, dims, VALUES(x), ranges.data);
    return attach_pullback(y, differentiate_slice, VALUES(x), create_dim_offset(ranges.ctx, dim, start));
}

// The saved offset is that of the last input. The first input of a concatenation starts at 0.
static Value *differentiate_pad_or_concatenate(Value *y, int input_index, Value *gradient) {
    const DimOffset *offset = y->saved;
    bool is_last = input_index == y->inputs.count - 1;
    int64_t start = is_last ? offset->start : 0;
    return emit_slice(gradient, offset->dim, start, get_dim_size(y->inputs.items[input_index], offset->dim));
}

Value *emit_pad(Value *x, char dim, int64_t low, int64_t high) {
    if (!low && !high)
        return x;
    Buffer padding = buffer_new(x->graph->ctx);
    for (int i = 0; x->dims.names[i]; i++) {
        bool is_padded = x->dims.names[i] == dim;
        buffer_printf(&padding, "%s%" PRId64 "_%" PRId64, i ? "x" : ", padding=", is_padded ? low : 0,
                      is_padded ? high : 0);
    }
    NamedDims dims = resize_dim(x->dims, dim, low + get_dim_size(x, dim) + high);
    Value *y = emit_value(x->graph, "pad", x->type, dims, VALUES(x, emit_scalar_like(x, 0)), padding.data);
    return attach_pullback(y, differentiate_pad_or_concatenate, VALUES(x),
                           create_dim_offset(padding.ctx, dim, low));
}

Value *emit_concatenate(Value *a, Value *b, char dim) {
    Context *ctx = a->graph->ctx;
    NamedDims dims = resize_dim(a->dims, dim, get_dim_size(a, dim) + get_dim_size(b, dim));
    Value *y = emit_value(a->graph, "concatenate", a->type, dims, VALUES(a, b),
                          format_dimensions_attribute(ctx, dims, (char[]){dim, '\0'}));
    return attach_pullback(y, differentiate_pad_or_concatenate, VALUES(a, b),
                           create_dim_offset(ctx, dim, get_dim_size(a, dim)));
}

Value *emit_tuple_element(Value *tuple, int index, ElementType type, NamedDims dims) {
    return emit_value(tuple->graph, "get-tuple-element", type, dims, VALUES(tuple),
                      format_string(tuple->graph->ctx, ", index=%d", index));
}

// The operands of a dynamic slice or update: the arrays, and then an index for each dimension.
static ValueList append_start_indices(ValueList arrays, Value *const *starts) {
    Graph *graph = arrays.items[0]->graph;
    Value *zero = emit_constant(graph, TYPE_S32, 0);
    for (int i = 0; i < get_dims_rank(arrays.items[0]->dims); i++)
        PUSH(graph->ctx, &arrays, starts[i] ? starts[i] : zero);
    return arrays;
}

static NamedDims get_row_slice_dims(const Value *stack) {
    return resize_dim(stack->dims, stack->dims.names[0], 1);
}

static NamedDims get_row_dims(const Value *stack) {
    return remove_dims(stack->dims, (char[]){stack->dims.names[0], '\0'});
}

Value *emit_row_read(Value *stack, Value *index) {
    Context *ctx = stack->graph->ctx;
    Value *starts[MAX_NAMED_RANK] = {index};
    ValueList operands = append_start_indices(VALUES(stack), starts);
    const char *sizes =
        format_string(ctx, ", dynamic_slice_sizes=%s", format_dim_sizes(ctx, get_row_slice_dims(stack)));
    Value *row =
        emit_value(stack->graph, "dynamic-slice", stack->type, get_row_slice_dims(stack), operands, sizes);
    return emit_reshape(row, get_row_dims(stack));
}

Value *emit_update_slice(Value *array, Value *update, Value *const *starts) {
    Value *updated = emit_value(array->graph, "dynamic-update-slice", array->type, array->dims,
                                append_start_indices(VALUES(array, update), starts), nullptr);
    updated->on_host = array->on_host;
    return updated;
}

Value *emit_row_write(Value *stack, Value *index, Value *x) {
    Value *starts[MAX_NAMED_RANK] = {index};
    return emit_update_slice(stack, emit_reshape(x, get_row_slice_dims(stack)), starts);
}

static Value *differentiate_gather(Value *y, int input_index, Value *gradient) {
    Value *zeros = emit_zeros(y->graph, gradient->type, y->inputs.items[input_index]->dims);
    return emit_scatter_add(zeros, y->saved, gradient, "");
}

Value *emit_gather(Value *table, Value *indices, const char *attributes) {
    Context *ctx = table->graph->ctx;
    NamedDims row = get_row_dims(table), dims = join_dims(indices->dims, row);
    Value *y =
        emit_value(table->graph, "gather", table->type, dims, VALUES(table, indices),
                   format_string(ctx,
                                 ", offset_dims=%s, collapsed_slice_dims={0}, start_index_map={0}, "
                                 "index_vector_dim=%d, slice_sizes=%s%s",
                                 format_dim_indices(ctx, dims, row.names), get_dims_rank(indices->dims),
                                 format_dim_sizes(ctx, get_row_slice_dims(table)), attributes));
    return attach_pullback(y, differentiate_gather, VALUES(table), indices);
}

Value *emit_scatter_add(Value *table, Value *indices, Value *rows, const char *attributes) {
    Graph *graph = table->graph;
    return emit_value(graph, "scatter", table->type, table->dims, VALUES(table, indices, rows),
                      format_string(graph->ctx,
                                    ", update_window_dims=%s, inserted_window_dims={0}, "
                                    "scatter_dims_to_operand_dims={0}, index_vector_dim=%d%s%s",
                                    format_dim_indices(graph->ctx, rows->dims, get_row_dims(table).names),
                                    get_dims_rank(indices->dims), declare_reducer(graph, "add", table->type),
                                    attributes));
}
