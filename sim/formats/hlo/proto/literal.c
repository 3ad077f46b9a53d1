// The literal of a constant in an HLO protobuf.
#include "base/arithmetic.h"
#include "formats/hlo/proto/reader.h"
#include "hlo/scalar.h"

// The elements of a literal, in storage order.
typedef struct {
    const void *items;
    size_t count;
} StoredElements;

static StoredElements wrap_packed_elements(ProtobufCBinaryData bytes, size_t width) {
    return (StoredElements){bytes.data, bytes.len / width};
}

static StoredElements get_stored_elements(const Xla__Literal *literal, ElementType type) {
    const StoredElements by_type[TYPE_COUNT] = {
        [TYPE_PRED] = {literal->preds, literal->n_preds},
        [TYPE_S32] = {literal->s32s, literal->n_s32s},
        [TYPE_U32] = {literal->u32s, literal->n_u32s},
        [TYPE_S64] = {literal->s64s, literal->n_s64s},
        [TYPE_U64] = {literal->u64s, literal->n_u64s},
        [TYPE_F32] = {literal->f32s, literal->n_f32s},
        [TYPE_F64] = {literal->f64s, literal->n_f64s},
        [TYPE_S1] = wrap_packed_elements(literal->s1s, 1),
        [TYPE_U1] = wrap_packed_elements(literal->u1s, 1),
        [TYPE_S2] = wrap_packed_elements(literal->s2s, 1),
        [TYPE_U2] = wrap_packed_elements(literal->u2s, 1),
        [TYPE_S4] = wrap_packed_elements(literal->s4s, 1),
        [TYPE_U4] = wrap_packed_elements(literal->u4s, 1),
        [TYPE_S8] = wrap_packed_elements(literal->s8s, 1),
        [TYPE_U8] = wrap_packed_elements(literal->u8s, 1),
        [TYPE_S16] = wrap_packed_elements(literal->s16s, 2),
        [TYPE_U16] = wrap_packed_elements(literal->u16s, 2),
        [TYPE_F16] = wrap_packed_elements(literal->f16s, 2),
        [TYPE_BF16] = wrap_packed_elements(literal->bf16s, 2),
    };
    return by_type[type];
}

static unsigned read_u16(const uint8_t *bytes, size_t i) {
    return bytes[2 * i] | (unsigned)bytes[2 * i + 1] << 8;
}

static int64_t get_integer_element(const void *items, ElementType type, size_t i) {
    if (type == TYPE_PRED)
        return ((const protobuf_c_boolean *)items)[i] != 0;
    switch (element_types[type].bits) {
    case 64:
        return ((const int64_t *)items)[i];
    case 32:
        return wrap_integer(type, ((const int32_t *)items)[i]);
    case 16:
        return wrap_integer(type, read_u16(items, i));
    default:
        return wrap_integer(type, ((const uint8_t *)items)[i]);
    }
}

static double get_real_element(const void *items, ElementType type, size_t i) {
    switch (type) {
    case TYPE_F64:
        return ((const double *)items)[i];
    case TYPE_F32:
        return ((const float *)items)[i];
    case TYPE_F16:
        return decode_f16(read_u16(items, i));
    case TYPE_BF16:
        return decode_bf16(read_u16(items, i));
    case TYPE_U64:
        return (double)((const uint64_t *)items)[i];
    default:
        return (double)get_integer_element(items, type, i);
    }
}

// Reorders `stored` from the layout of `shape` to row-major order.
static IntList read_row_major_elements(Context *ctx, StoredElements stored, const Shape *shape) {
    int64_t strides[MAX_RANK] = {0};
    int64_t stride = 1;
    for (int i = 0; i < shape->rank; i++) {
        strides[get_minor_dimension(shape, i)] = stride;
        stride *= shape->dims[get_minor_dimension(shape, i)];
    }
    IntList elements = {0};
    RESERVE(ctx, &elements, (int64_t)stored.count);
    for (int64_t i = 0; i < (int64_t)stored.count; i++) {
        int64_t storage_index = 0, remaining_index = i;
        for (int d = shape->rank - 1; d >= 0; d--) {
            storage_index += remaining_index % shape->dims[d] * strides[d];
            remaining_index /= shape->dims[d];
        }
        PUSH(ctx, &elements, get_integer_element(stored.items, shape->type, (size_t)storage_index));
    }
    return elements;
}

void read_proto_literal(ProtoReader *r, const Xla__Literal *literal, const Shape *shape,
                        Attributes *attributes) {
    StoredElements stored = get_stored_elements(literal, shape->type);
    if (!stored.count)
        return;
    if (can_store_literal(shape) && (int64_t)stored.count == count_shape_elements(shape)) {
        const Shape *literal_shape = literal->shape.len ? read_proto_shape(r, literal->shape) : shape;
        attributes->elements = read_row_major_elements(
            r->ctx, stored, is_same_shape(literal_shape, shape) ? literal_shape : shape);
    }
    // A splat (all elements equal) also gets a scalar value.
    double first = get_real_element(stored.items, shape->type, 0);
    for (size_t i = 1; i < stored.count; i++)
        if (get_real_element(stored.items, shape->type, i) != first)
            return;
    attributes->has_value = true;
    attributes->value = first;
}
