// Shape construction, comparison, and byte sizes with and without tile padding.
#include "hlo/shape.h"

#include <string.h>

#include "base/arithmetic.h"

const TypeInfo element_types[TYPE_COUNT] = {
    [TYPE_INVALID] = {"invalid", 0, NOT_A_NUMBER},
    [TYPE_BF16] = {"bf16", 16, NUMBER_FLOAT},
    [TYPE_F32] = {"f32", 32, NUMBER_FLOAT},
    [TYPE_S32] = {"s32", 32, NUMBER_INTEGER},
    [TYPE_PRED] = {"pred", 8, NUMBER_BOOLEAN},
    [TYPE_S8] = {"s8", 8, NUMBER_INTEGER},
    [TYPE_S16] = {"s16", 16, NUMBER_INTEGER},
    [TYPE_S64] = {"s64", 64, NUMBER_INTEGER},
    [TYPE_U8] = {"u8", 8, NUMBER_INTEGER},
    [TYPE_U16] = {"u16", 16, NUMBER_INTEGER},
    [TYPE_U32] = {"u32", 32, NUMBER_INTEGER},
    [TYPE_U64] = {"u64", 64, NUMBER_INTEGER},
    [TYPE_F16] = {"f16", 16, NUMBER_FLOAT},
    [TYPE_F64] = {"f64", 64, NUMBER_FLOAT},
    [TYPE_TUPLE] = {"tuple", 0, NOT_A_NUMBER},
    [TYPE_OPAQUE] = {"opaque", 0, NOT_A_NUMBER},
    [TYPE_C64] = {"c64", 64, NUMBER_COMPLEX},
    [TYPE_TOKEN] = {"token", 0, NOT_A_NUMBER},
    [TYPE_C128] = {"c128", 128, NUMBER_COMPLEX},
    [TYPE_F8E5M2] = {"f8e5m2", 8, NUMBER_FLOAT},
    [TYPE_F8E4M3FN] = {"f8e4m3fn", 8, NUMBER_FLOAT},
    [TYPE_S4] = {"s4", 4, NUMBER_INTEGER},
    [TYPE_U4] = {"u4", 4, NUMBER_INTEGER},
    [TYPE_F8E4M3B11FNUZ] = {"f8e4m3b11fnuz", 8, NUMBER_FLOAT},
    [TYPE_F8E5M2FNUZ] = {"f8e5m2fnuz", 8, NUMBER_FLOAT},
    [TYPE_F8E4M3FNUZ] = {"f8e4m3fnuz", 8, NUMBER_FLOAT},
    [TYPE_S2] = {"s2", 2, NUMBER_INTEGER},
    [TYPE_U2] = {"u2", 2, NUMBER_INTEGER},
    [TYPE_F8E4M3] = {"f8e4m3", 8, NUMBER_FLOAT},
    [TYPE_F8E3M4] = {"f8e3m4", 8, NUMBER_FLOAT},
    [TYPE_S1] = {"s1", 1, NUMBER_INTEGER},
    [TYPE_U1] = {"u1", 1, NUMBER_INTEGER},
    [TYPE_F4E2M1FN] = {"f4e2m1fn", 4, NUMBER_FLOAT},
    [TYPE_F8E8M0FNU] = {"f8e8m0fnu", 8, NUMBER_FLOAT},
    [TYPE_BUFFER] = {"buffer", 0, NOT_A_NUMBER},
    [TYPE_F6E3M2FN] = {"f6e3m2fn", 6, NUMBER_FLOAT},
    [TYPE_F6E2M3FN] = {"f6e2m3fn", 6, NUMBER_FLOAT},
    [TYPE_F8E5M3FNU] = {"f8e5m3fnu", 8, NUMBER_FLOAT},
};

constexpr int WORD_BITS = 32;

ElementType find_element_type(const char *name, size_t length) {
    for (int type = TYPE_INVALID + 1; type < TYPE_COUNT; type++)
        if (strlen(element_types[type].name) == length && !memcmp(element_types[type].name, name, length))
            return type;
    return TYPE_INVALID;
}

const Shape *create_array_shape(Context *ctx, ElementType type, int rank, const int64_t *dims) {
    Shape *shape = NEW(ctx, Shape);
    *shape = (Shape){.type = type, .rank = rank, .dims = copy_array(ctx, dims, rank, sizeof *dims)};
    return shape;
}

const Shape *create_tuple_shape(Context *ctx, int count, const Shape *const *elements) {
    Shape *shape = NEW(ctx, Shape);
    *shape = (Shape){.type = TYPE_TUPLE,
                     .element_count = count,
                     .elements = copy_array(ctx, elements, count, sizeof *elements)};
    return shape;
}

const Shape *copy_shape_to_space(Context *ctx, const Shape *shape, int memory_space) {
    if (shape->type != TYPE_TUPLE && shape->memory_space == memory_space)
        return shape;
    Shape *copy = copy_array(ctx, shape, 1, sizeof *shape);
    const Shape **elements = NEW_ARRAY(ctx, const Shape *, shape->element_count);
    for (int i = 0; i < shape->element_count; i++)
        elements[i] = copy_shape_to_space(ctx, shape->elements[i], memory_space);
    copy->elements = elements;
    copy->memory_space = (int16_t)(shape->type == TYPE_TUPLE ? SPACE_HBM : memory_space);
    return copy;
}

Tile get_shape_tile(const Shape *shape) {
    if (shape->tile_columns)
        return (Tile){shape->tile_rows, shape->tile_columns};
    // Sub-word types pack adjacent rows into one word, so a tile has at least that many rows.
    int bits = get_element_bits(shape);
    int64_t rows = bits && bits < WORD_BITS ? min_int(WORD_BITS / bits, SUBLANES) : 1;
    if (shape->rank < 2)
        return (Tile){1, rows * LANES};
    while (rows < SUBLANES && rows < shape->dims[get_minor_dimension(shape, 1)])
        rows *= 2;
    return (Tile){rows, LANES};
}

static int64_t convert_elements_to_bytes(int64_t elements, int bits_per_element) {
    int64_t bits = saturating_multiply(elements, bits_per_element);
    return bits == INT64_MAX ? bits : ceil_div(bits, 8);
}

int64_t count_shape_elements(const Shape *shape) {
    int64_t count = element_types[shape->type].kind != NOT_A_NUMBER;
    for (int i = 0; i < shape->rank; i++)
        count = saturating_multiply(count, shape->dims[i]);
    for (int i = 0; i < shape->element_count; i++)
        count = saturating_add(count, count_shape_elements(shape->elements[i]));
    return count;
}

int64_t get_shape_bytes(const Shape *shape) {
    if (shape->type != TYPE_TUPLE)
        return convert_elements_to_bytes(count_shape_elements(shape), element_types[shape->type].bits);
    int64_t bytes = 0;
    for (int i = 0; i < shape->element_count; i++)
        bytes = saturating_add(bytes, get_shape_bytes(shape->elements[i]));
    return bytes;
}

static int64_t compute_padded_bytes(const Shape *shape) {
    Tile tile = get_shape_tile(shape);
    int64_t elements = shape->rank < 1 ? tile.columns : 1;
    for (int i = 0; i < shape->rank; i++) {
        int64_t size = shape->dims[get_minor_dimension(shape, i)];
        if (i < 2) // only the two innermost dimensions are tiled
            size = round_up(size, i == 0 ? tile.columns : tile.rows);
        elements = saturating_multiply(elements, size);
    }
    return convert_elements_to_bytes(elements, get_element_bits(shape));
}

constexpr int ANY_SPACE = -1;

int64_t get_bytes_in_space(const Shape *shape, int memory_space) {
    if (shape->type != TYPE_TUPLE)
        return memory_space == ANY_SPACE || shape->memory_space == memory_space ? compute_padded_bytes(shape)
                                                                                : 0;
    int64_t bytes = 0;
    for (int i = 0; i < shape->element_count; i++)
        bytes = saturating_add(bytes, get_bytes_in_space(shape->elements[i], memory_space));
    return bytes;
}

int64_t get_stored_bytes(const Shape *shape) {
    return get_bytes_in_space(shape, ANY_SPACE);
}

bool has_same_dimensions(const Shape *a, const Shape *b) {
    return a->rank == b->rank && (!a->rank || !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims));
}

bool is_same_shape(const Shape *a, const Shape *b) {
    if (a == b)
        return true;
    if (a->type != b->type || a->element_count != b->element_count || !has_same_dimensions(a, b))
        return false;
    for (int i = 0; i < a->element_count; i++)
        if (!is_same_shape(a->elements[i], b->elements[i]))
            return false;
    return true;
}
