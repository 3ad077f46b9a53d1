// Element types, shapes and layouts. Shapes are immutable, so instructions share them.
#pragma once

#include "base/list.h"

constexpr int MAX_RANK = 32;
// Readers reject larger arrays, so that products and sums of sizes cannot overflow.
constexpr int64_t MAX_ARRAY_BYTES = (int64_t)1 << 50;

// A vector register, and the default tile, is 8 x 128 words of 32 bits.
constexpr int SUBLANES = 8;
constexpr int LANES = 128;
constexpr int REGISTER_VALUES = SUBLANES * LANES;
constexpr int REGISTER_BYTES = 4 * REGISTER_VALUES;

// The values are those of XLA's PrimitiveType.
typedef enum : int {
    TYPE_INVALID,
    TYPE_PRED,
    TYPE_S8,
    TYPE_S16,
    TYPE_S32,
    TYPE_S64,
    TYPE_U8,
    TYPE_U16,
    TYPE_U32,
    TYPE_U64,
    TYPE_F16,
    TYPE_F32,
    TYPE_F64,
    TYPE_TUPLE,
    TYPE_OPAQUE,
    TYPE_C64,
    TYPE_BF16,
    TYPE_TOKEN,
    TYPE_C128,
    TYPE_F8E5M2,
    TYPE_F8E4M3FN,
    TYPE_S4,
    TYPE_U4,
    TYPE_F8E4M3B11FNUZ,
    TYPE_F8E5M2FNUZ,
    TYPE_F8E4M3FNUZ,
    TYPE_S2,
    TYPE_U2,
    TYPE_F8E4M3,
    TYPE_F8E3M4,
    TYPE_S1,
    TYPE_U1,
    TYPE_F4E2M1FN,
    TYPE_F8E8M0FNU,
    TYPE_BUFFER,
    TYPE_F6E3M2FN,
    TYPE_F6E2M3FN,
    TYPE_F8E5M3FNU,
    TYPE_COUNT
} ElementType;

typedef enum : int { NOT_A_NUMBER, NUMBER_BOOLEAN, NUMBER_INTEGER, NUMBER_FLOAT, NUMBER_COMPLEX } NumberKind;

typedef struct {
    const char *name;
    int bits;
    NumberKind kind;
} TypeInfo;

extern const TypeInfo element_types[TYPE_COUNT];
ElementType find_element_type(const char *name, size_t length); // TYPE_INVALID if there is none

// The n of a layout's S(n).
constexpr int SPACE_HBM = 0;
constexpr int SPACE_VMEM = 1;
constexpr int SPACE_FLAGS = 2;
constexpr int SPACE_CMEM = 3;
constexpr int SPACE_HOST = 5;

typedef struct Shape {
    ElementType type;
    int rank;
    const int64_t *dims;             // a dynamic dimension holds its bound
    const int8_t *minor_to_major;    // nullptr is row-major; read it with get_minor_dimension()
    int64_t tile_rows, tile_columns; // the first tile, T(rows,columns); T(n) is 1 by n; 0 if there is none
    int16_t memory_space;
    int16_t stored_bits; // the n of E(n) where it widens the elements; else 0
    int element_count;   // of a tuple
    const struct Shape *const *elements;
} Shape;

// Both copy their array argument.
const Shape *create_array_shape(Context *ctx, ElementType type, int rank, const int64_t *dims);
const Shape *create_tuple_shape(Context *ctx, int count, const Shape *const *elements);

// Returns `shape` with all of its arrays in `memory_space`.
const Shape *copy_shape_to_space(Context *ctx, const Shape *shape, int memory_space);

// Returns minor_to_major[i].
static inline int get_minor_dimension(const Shape *shape, int i) {
    return shape->minor_to_major ? shape->minor_to_major[i] : shape->rank - 1 - i;
}

typedef struct {
    int64_t rows, columns;
} Tile;

// Returns the bits that an element occupies in memory.
static inline int get_element_bits(const Shape *shape) {
    int type_bits = element_types[shape->type].bits;
    return shape->stored_bits > type_bits ? shape->stored_bits : type_bits;
}

// Returns the tile of the layout, or else the default tile that the TPU compiler would assign.
Tile get_shape_tile(const Shape *shape);

// These sum over the arrays of a tuple, and saturate at INT64_MAX.
int64_t count_shape_elements(const Shape *shape);
int64_t get_shape_bytes(const Shape *shape);                      // unpadded, with narrow types packed
int64_t get_stored_bytes(const Shape *shape);                     // widened, and padded to whole tiles
int64_t get_bytes_in_space(const Shape *shape, int memory_space); // stored bytes in that space

bool has_same_dimensions(const Shape *a, const Shape *b);
bool is_same_shape(const Shape *a, const Shape *b); // ignores layouts

// Returns dims[rank - 1 - i].
static inline double get_size_from_last(const Shape *shape, int i) {
    return (double)shape->dims[shape->rank - 1 - i];
}
