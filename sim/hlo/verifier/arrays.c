// Verifies ops on arrays. Result dimensions follow XLA's shape inference.
#include <string.h>

#include "base/arithmetic.h"
#include "hlo/verifier/verifier.h"

constexpr int64_t MAX_SPAN = (int64_t)1 << 60;

void append_size(const HloVerifier *verifier, Dims *dims, int64_t size) {
    if (dims->rank == MAX_RANK)
        reject_instruction(verifier, "has a result of more than the limit of %d dimensions", MAX_RANK);
    dims->sizes[dims->rank++] = size;
}

void append_unused_dims(const HloVerifier *verifier, Dims *dims, const Shape *shape, uint64_t used) {
    for (int i = 0; i < shape->rank; i++)
        if (!(used >> i & 1))
            append_size(verifier, dims, shape->dims[i]);
}

void require_entry_count(const HloVerifier *verifier, const char *attribute, int count, int expected) {
    if (count != expected)
        reject_instruction(verifier, "needs %d entries in %s, not %d", expected, attribute, count);
}

static void require_same_dimensions(const HloVerifier *verifier, const Shape *a, const Shape *b) {
    if (a != b && !has_same_dimensions(a, b))
        reject_instruction(verifier, "has operands of different dimensions: %s and %s",
                           describe_shape(verifier, a), describe_shape(verifier, b));
}

static bool is_listed(const char *word, const char *const *words) {
    while (word && *words && strcmp(word, *words) != 0)
        words++;
    return word && *words;
}

static void verify_elementwise(HloVerifier *verifier) {
    const Instruction *instruction = verifier->instruction;
    Opcode opcode = instruction->opcode;
    const Shape *reference = get_array_operand(verifier, opcode == OP_SELECT || opcode == OP_CLAMP);
    for (int i = 0; i < instruction->operands.count; i++) {
        const Shape *input = get_array_operand(verifier, i);
        if (input->rank || !(opcode == OP_CLAMP || (opcode == OP_SELECT && i == 0)))
            require_same_dimensions(verifier, reference, input);
    }
    require_callees(verifier, opcode == OP_MAP);
    if (opcode == OP_COMPARE &&
        !is_listed(instruction->attributes->variant,
                   (const char *const[]){"EQ", "NE", "LT", "LE", "GT", "GE", nullptr}))
        reject_instruction(verifier, "needs a direction: EQ, NE, LT, LE, GT or GE");
    ElementType type = opcode == OP_COMPARE || opcode == OP_IS_FINITE ? TYPE_PRED : reference->type;
    if (opcode == OP_CONVERT || opcode == OP_BITCAST_CONVERT || opcode == OP_STOCHASTIC_CONVERT)
        type = get_declared_array(verifier)->type;
    Dims dims = get_dims(reference);
    int operand_bits = element_types[reference->type].bits, result_bits = element_types[type].bits;
    if (opcode == OP_BITCAST_CONVERT && operand_bits > result_bits)
        append_size(verifier, &dims, operand_bits / result_bits);
    if (opcode == OP_BITCAST_CONVERT && operand_bits < result_bits && dims.rank)
        dims.rank--;
    expect_array(verifier, type, &dims);
}

static void verify_broadcast(HloVerifier *verifier) {
    const Shape *input = get_array_operand(verifier, 0), *result = get_declared_array(verifier);
    IntList broadcast_dims = verifier->instruction->attributes->dimensions;
    require_entry_count(verifier, "dimensions", broadcast_dims.count, input->rank);
    require_dimensions(verifier, "dimensions", broadcast_dims, result->rank, &(uint64_t){0});
    for (int i = 0; i < broadcast_dims.count; i++)
        if (input->dims[i] != result->dims[broadcast_dims.items[i]] && input->dims[i] != 1)
            reject_instruction(verifier, "cannot broadcast %s to %s along those dimensions",
                               describe_shape(verifier, input), describe_shape(verifier, result));
}

static void verify_reshape(HloVerifier *verifier) {
    const Shape *input = get_array_operand(verifier, 0), *result = get_declared_array(verifier);
    if (count_shape_elements(input) != count_shape_elements(result))
        reject_instruction(verifier, "changes the number of elements, from %s to %s",
                           describe_shape(verifier, input), describe_shape(verifier, result));
}

static void verify_concatenate(HloVerifier *verifier) {
    const Shape *first = get_array_operand(verifier, 0);
    int dimension = require_single_dimension(verifier, first->rank);
    Dims dims = get_dims(first);
    for (int i = 1; i < verifier->instruction->operands.count; i++) {
        const Shape *next = get_array_operand(verifier, i);
        for (int d = 0; d < first->rank; d++)
            if (next->rank != first->rank || (d != dimension && next->dims[d] != first->dims[d]))
                require_same_dimensions(verifier, first, next);
        dims.sizes[dimension] = saturating_add(dims.sizes[dimension], next->dims[dimension]);
    }
    expect_array(verifier, first->type, &dims);
}

static void verify_reordering(HloVerifier *verifier) {
    const Shape *input = get_array_operand(verifier, 0);
    IntList order = verifier->instruction->attributes->dimensions;
    Dims dims = get_dims(input);
    require_dimensions(verifier, "dimensions", order, input->rank, &(uint64_t){0});
    if (verifier->instruction->opcode == OP_TRANSPOSE) {
        require_entry_count(verifier, "dimensions", order.count, input->rank);
        for (int i = 0; i < input->rank; i++)
            dims.sizes[i] = input->dims[order.items[i]];
    }
    expect_array(verifier, input->type, &dims);
}

static void verify_slice(HloVerifier *verifier) {
    const Shape *input = get_array_operand(verifier, 0);
    Dims dims = get_dims(input);
    require_entry_count(verifier, "slice", verifier->instruction->attributes->slice.count, input->rank);
    for (int i = 0; i < input->rank; i++) {
        SliceDimension range = verifier->instruction->attributes->slice.items[i];
        if (range.start < 0 || range.limit < range.start || range.limit > input->dims[i] || range.stride < 1)
            reject_instruction(verifier, "has a slice range outside dimension %d of %s", i,
                               describe_shape(verifier, input));
        dims.sizes[i] = ceil_div(range.limit - range.start, range.stride);
    }
    expect_array(verifier, input->type, &dims);
}

static Dims verify_slice_sizes(const HloVerifier *verifier, const Shape *input, const char *attribute,
                               const int64_t *sizes, int count) {
    Dims dims = get_dims(input);
    require_entry_count(verifier, attribute, count, input->rank);
    for (int i = 0; i < count; i++) {
        if (sizes[i] < 0 || sizes[i] > input->dims[i])
            reject_instruction(verifier, "has %lld in %s, which does not fit %s", (long long)sizes[i],
                               attribute, describe_shape(verifier, input));
        dims.sizes[i] = sizes[i];
    }
    return dims;
}

static void verify_dynamic_slice(HloVerifier *verifier) {
    const Shape *input = get_array_operand(verifier, 0);
    IntList sizes = verifier->instruction->attributes->slice_sizes;
    Dims dims = verify_slice_sizes(verifier, input, "dynamic_slice_sizes", sizes.items, sizes.count);
    expect_array(verifier, input->type, &dims);
}

static void verify_dynamic_update_slice(HloVerifier *verifier) {
    const Shape *input = get_array_operand(verifier, 0), *update = get_array_operand(verifier, 1);
    verify_slice_sizes(verifier, input, "its update's dimensions", update->dims, update->rank);
    expect_shape(verifier, input);
}

static int64_t compute_padded_size(const HloVerifier *verifier, int64_t size, int64_t dilation, int64_t low,
                                   int64_t high) {
    int64_t dilated_extent = size && dilation > 0 ? saturating_multiply(size - 1, dilation) : -1;
    if (dilation < 1 || dilation > MAX_WINDOW_STEP || dilated_extent > MAX_SPAN || low < -MAX_ARRAY_BYTES ||
        low > MAX_ARRAY_BYTES || high < -MAX_ARRAY_BYTES || high > MAX_ARRAY_BYTES)
        reject_instruction(verifier, "has padding or dilation out of range");
    return dilated_extent + 1 + low + high;
}

static void verify_pad(HloVerifier *verifier) {
    const Shape *input = get_array_operand(verifier, 0);
    Dims dims = get_dims(input);
    require_entry_count(verifier, "padding", verifier->instruction->attributes->padding.count, input->rank);
    for (int i = 0; i < input->rank; i++) {
        PadDimension pad = verifier->instruction->attributes->padding.items[i];
        dims.sizes[i] = compute_padded_size(verifier, input->dims[i],
                                            min_int(pad.interior, MAX_WINDOW_STEP) + 1, pad.low, pad.high);
    }
    expect_array(verifier, input->type, &dims);
}

int64_t count_window_positions(const HloVerifier *verifier, int64_t size, WindowDimension window) {
    if (window.size < 1 || window.stride < 1 || window.stride > MAX_WINDOW_STEP)
        reject_instruction(verifier, "has a window whose size or stride is out of range");
    int64_t padded = compute_padded_size(verifier, size, window.lhs_dilate, window.pad_low, window.pad_high);
    int64_t span = compute_padded_size(verifier, window.size, window.rhs_dilate, 0, 0);
    return padded < span ? 0 : (padded - span) / window.stride + 1;
}

static Dims infer_window_dims(const HloVerifier *verifier, const Shape *input) {
    Dims dims = get_dims(input);
    require_entry_count(verifier, "window", verifier->instruction->attributes->window.count, input->rank);
    for (int i = 0; i < input->rank; i++)
        dims.sizes[i] = count_window_positions(verifier, input->dims[i],
                                               verifier->instruction->attributes->window.items[i]);
    return dims;
}

// Verifies the `count` inputs and the to_apply computation of a variadic op. Returns the first input's shape.
static const Shape *verify_variadic_inputs(const HloVerifier *verifier, int count) {
    const Shape *first = get_array_operand(verifier, 0);
    for (int i = 1; i < count; i++)
        require_same_dimensions(verifier, first, get_array_operand(verifier, i));
    if (verifier->instruction->called.count != 1)
        reject_instruction(verifier, "needs to_apply=, naming one computation");
    return first;
}

static void verify_reduction(HloVerifier *verifier) {
    int count = verifier->instruction->operands.count / 2;
    if (!count || verifier->instruction->operands.count % 2)
        reject_instruction(verifier, "needs arrays, and then an initial value for each");
    const Shape *input = verify_variadic_inputs(verifier, count);
    Dims dims = {0};
    uint64_t reduced = 0;
    require_dimensions(verifier, "dimensions", verifier->instruction->attributes->dimensions, input->rank,
                       &reduced);
    if (verifier->instruction->opcode == OP_REDUCE)
        append_unused_dims(verifier, &dims, input, reduced);
    else
        dims = infer_window_dims(verifier, input);
    expect_arrays(verifier, count, &dims);
}

static void verify_sort(HloVerifier *verifier) {
    Dims dims = get_dims(verify_variadic_inputs(verifier, verifier->instruction->operands.count));
    require_single_dimension(verifier, dims.rank);
    expect_arrays(verifier, verifier->instruction->operands.count, &dims);
}

static void verify_topk(HloVerifier *verifier) {
    const Shape *input = get_array_operand(verifier, 0);
    Dims dims = get_dims(input);
    if (!dims.rank || verifier->instruction->number < 0 ||
        verifier->instruction->number > dims.sizes[dims.rank - 1])
        reject_instruction(verifier, "needs a k that fits the last dimension of %s",
                           describe_shape(verifier, input));
    dims.sizes[dims.rank - 1] = verifier->instruction->number;
    const Shape *pair[] = {create_array_shape(verifier->ctx, input->type, dims.rank, dims.sizes),
                           create_array_shape(verifier->ctx, TYPE_S32, dims.rank, dims.sizes)};
    expect_shape(verifier, create_tuple_shape(verifier->ctx, 2, pair));
}

// Returns the dimensions of a gather's result or a scatter's updates, with 0 for window dimensions. Sets
// `*omitted_dims` to the bit set of the collapsed and batching dimensions of `input`.
static Dims infer_indexed_dims(const HloVerifier *verifier, const Shape *input, const Shape *indices,
                               uint64_t *omitted_dims) {
    const IndexingDimensions *numbers = verifier->instruction->attributes->indexing;
    if (numbers->index_vector_dim < 0 || numbers->index_vector_dim > indices->rank)
        reject_instruction(verifier, "has an index_vector_dim that %s does not have",
                           describe_shape(verifier, indices));
    require_dimensions(verifier, "its collapsed dimensions", numbers->collapsed_dims, input->rank,
                       omitted_dims);
    require_dimensions(verifier, "its batching dimensions", numbers->operand_batching, input->rank,
                       omitted_dims);
    require_dimensions(verifier, "its batching dimensions", numbers->index_batching, indices->rank,
                       &(uint64_t){0});
    require_dimensions(verifier, "its index map", numbers->index_map, input->rank, &(uint64_t){0});
    require_entry_count(verifier, "its window dimensions", numbers->window_dims.count,
                        input->rank - numbers->collapsed_dims.count - numbers->operand_batching.count);
    Dims batch = {0}, dims = {0};
    append_unused_dims(verifier, &batch, indices, (uint64_t)1 << numbers->index_vector_dim);
    int rank = batch.rank + numbers->window_dims.count;
    uint64_t in_window = 0;
    require_dimensions(verifier, "its window dimensions", numbers->window_dims, (int)min_int(rank, MAX_RANK),
                       &in_window);
    for (int i = 0, next = 0; i < rank; i++)
        append_size(verifier, &dims, in_window >> i & 1 ? 0 : batch.sizes[next++]);
    return dims;
}

static void verify_gather(HloVerifier *verifier) {
    const Attributes *attributes = verifier->instruction->attributes;
    const Shape *input = get_array_operand(verifier, 0);
    uint64_t omitted_dims = 0;
    Dims dims = infer_indexed_dims(verifier, input, get_array_operand(verifier, 1), &omitted_dims);
    Dims window = verify_slice_sizes(verifier, input, "slice_sizes", attributes->slice_sizes.items,
                                     attributes->slice_sizes.count);
    for (int i = 0, next = 0; i < input->rank; i++)
        if (!(omitted_dims >> i & 1))
            dims.sizes[attributes->indexing->window_dims.items[next++]] = window.sizes[i];
    expect_array(verifier, input->type, &dims);
}

static void verify_scatter(HloVerifier *verifier) {
    int count = verifier->instruction->operands.count / 2;
    if (!count || verifier->instruction->operands.count % 2 == 0)
        reject_instruction(verifier, "needs arrays, indices, and then updates for each array");
    const Shape *input = verify_variadic_inputs(verifier, count),
                *updates = get_array_operand(verifier, count + 1);
    Dims expected = infer_indexed_dims(verifier, input, get_array_operand(verifier, count), &(uint64_t){0});
    bool fits = expected.rank == updates->rank;
    for (int i = 0; fits && i < expected.rank; i++)
        fits = expected.sizes[i] == updates->dims[i] ||
               int_list_contains(verifier->instruction->attributes->indexing->window_dims, i);
    if (!fits)
        reject_instruction(verifier, "has updates, %s, that do not match its indices",
                           describe_shape(verifier, updates));
    Dims dims = get_dims(input);
    expect_arrays(verifier, count, &dims);
}

static void verify_select_and_scatter(HloVerifier *verifier) {
    const Shape *input = get_array_operand(verifier, 0);
    Dims dims = infer_window_dims(verifier, input);
    require_callees(verifier, 2);
    require_same_dimensions(verifier, get_array_operand(verifier, 1),
                            &(Shape){.type = input->type, .rank = dims.rank, .dims = dims.sizes});
    expect_shape(verifier, input);
}

static void verify_fft(HloVerifier *verifier) {
    const Attributes *attributes = verifier->instruction->attributes;
    IntList lengths = attributes->slice_sizes;
    bool valid =
        lengths.count >= 1 && lengths.count <= get_array_operand(verifier, 0)->rank &&
        get_declared_array(verifier)->rank == get_array_operand(verifier, 0)->rank &&
        is_listed(attributes->variant, (const char *const[]){"FFT", "IFFT", "RFFT", "IRFFT", nullptr});
    for (int i = 0; valid && i < lengths.count; i++)
        valid = lengths.items[i] >= 0 && lengths.items[i] <= MAX_ARRAY_BYTES;
    if (!valid)
        reject_instruction(verifier, "needs an fft_type, and an fft_length that fits its operand");
}

static void verify_matrix_op(HloVerifier *verifier) {
    int count = verifier->instruction->operands.count;
    for (int i = 0; i < count; i++)
        if (get_array_operand(verifier, i)->rank < 2)
            reject_instruction(verifier, "needs matrices");
    expect_shape(verifier, get_array_operand(verifier, count - 1));
}

static void verify_iota(HloVerifier *verifier) {
    require_single_dimension(verifier, get_declared_array(verifier)->rank);
}

bool verify_array_op(HloVerifier *verifier) {
    static void (*const handlers[OP_COUNT])(HloVerifier *) = {
        [OP_BROADCAST] = verify_broadcast,
        [OP_CONCATENATE] = verify_concatenate,
        [OP_RESHAPE] = verify_reshape,
        [OP_DYNAMIC_RESHAPE] = verify_reshape,
        [OP_DYNAMIC_SLICE] = verify_dynamic_slice,
        [OP_DYNAMIC_UPDATE_SLICE] = verify_dynamic_update_slice,
        [OP_IOTA] = verify_iota,
        [OP_PAD] = verify_pad,
        [OP_REVERSE] = verify_reordering,
        [OP_SHUFFLE] = verify_reordering,
        [OP_TRANSPOSE] = verify_reordering,
        [OP_SLICE] = verify_slice,
        [OP_DOT] = verify_dot,
        [OP_RAGGED_DOT] = verify_dot,
        [OP_SCALED_DOT] = verify_dot,
        [OP_CONVOLUTION] = verify_convolution,
        [OP_REDUCE] = verify_reduction,
        [OP_REDUCE_WINDOW] = verify_reduction,
        [OP_GATHER] = verify_gather,
        [OP_SCATTER] = verify_scatter,
        [OP_SELECT_AND_SCATTER] = verify_select_and_scatter,
        [OP_SORT] = verify_sort,
        [OP_TOPK] = verify_topk,
        [OP_FFT] = verify_fft,
        [OP_CHOLESKY] = verify_matrix_op,
        [OP_TRIANGULAR_SOLVE] = verify_matrix_op,
    };
    void (*handler)(HloVerifier *) = get_op_kind(verifier->instruction) == KIND_ELEMENTWISE
                                         ? verify_elementwise
                                         : handlers[verifier->instruction->opcode];
    if (handler)
        handler(verifier);
    return handler != nullptr;
}
