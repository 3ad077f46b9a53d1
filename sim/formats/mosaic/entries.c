// The tables of types and attributes. Entries of the builtin dialect start with a code; the others are text.
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "formats/mosaic/reader.h"
#include "hlo/scalar.h"

constexpr int MAX_ENTRY_DEPTH = 32;

// The builtin dialect's codes for types.
constexpr int CODE_INTEGER_TYPE = 0;
constexpr int CODE_INDEX = 1;
constexpr int CODE_BF16 = 3;
constexpr int CODE_F16 = 4;
constexpr int CODE_F32 = 5;
constexpr int CODE_F64 = 6;
constexpr int CODE_MEMREF = 10;
constexpr int CODE_MEMREF_IN_SPACE = 11;
constexpr int CODE_VECTOR = 19;
constexpr int CODE_FIRST_NARROW_FLOAT = 22;

// The builtin dialect's codes for attributes.
constexpr int CODE_ARRAY = 0;
constexpr int CODE_DICTIONARY = 1;
constexpr int CODE_STRING = 2;
constexpr int CODE_SYMBOL = 4;
constexpr int CODE_INTEGER = 8;
constexpr int CODE_DENSE_ARRAY = 17;

// Indexed by code - CODE_FIRST_NARROW_FLOAT. Older MLIR versions write these types as text.
static const ElementType narrow_floats[] = {
    TYPE_F8E5M2, TYPE_F8E4M3,   TYPE_F8E4M3FN, TYPE_F8E5M2FNUZ, TYPE_F8E4M3FNUZ, TYPE_F8E4M3B11FNUZ,
    TYPE_F8E3M4, TYPE_F4E2M1FN, TYPE_F6E2M3FN, TYPE_F6E3M2FN,   TYPE_F8E8M0FNU,
};

void read_entry_tables(MlirTables *tables, ByteCursor sizes, ByteCursor entries) {
    int attribute_count = read_list_length(&sizes);
    int type_count = read_list_length(&sizes);
    while (tables->attributes.count < attribute_count || tables->types.count < type_count) {
        read_varint(&sizes); // the dialect
        for (int remaining_count = read_list_length(&sizes); remaining_count > 0; remaining_count--) {
            bool is_binary;
            uint64_t size = read_varint_with_flag(&sizes, &is_binary);
            MlirEntry entry = {.bytes = read_byte_range(&entries, size), .is_text = !is_binary};
            if (tables->attributes.count < attribute_count)
                PUSH(tables->ctx, &tables->attributes, entry);
            else
                PUSH(tables->ctx, &tables->types, entry);
        }
    }
}

const char *read_string_reference(MlirTables *tables, ByteCursor *in) {
    return tables->strings.items[read_table_index(in, tables->strings.count)];
}

static const char *copy_bytes_as_string(Context *ctx, ByteCursor bytes) {
    return copy_string(ctx, (const char *)bytes.next, (size_t)(bytes.end - bytes.next));
}

static void enter_entry(MlirTables *tables) {
    tables->depth++;
    if (tables->depth > MAX_ENTRY_DEPTH)
        fail(tables->ctx, "types or attributes nest more than %d deep", MAX_ENTRY_DEPTH);
}

static MlirType make_scalar_type(ElementType element) {
    return (MlirType){.kind = element == TYPE_INVALID ? MLIR_OTHER_TYPE : MLIR_SCALAR, .element = element};
}

// MLIR's integers are signless; they map to signed element types.
static ElementType get_integer_type(uint64_t bits) {
    static const ElementType types_by_width[] = {TYPE_PRED, TYPE_S2,  TYPE_S4, TYPE_S8,
                                                 TYPE_S16,  TYPE_S32, TYPE_S64};
    for (int i = 0; i < COUNT_OF(types_by_width); i++)
        if (bits == UINT64_C(1) << i)
            return types_by_width[i];
    return TYPE_INVALID;
}

static MlirType read_shaped_type(MlirTables *tables, ByteCursor *in, MlirTypeKind kind) {
    int rank = read_table_index(in, MAX_RANK + 1);
    int64_t *dims = NEW_ARRAY(tables->ctx, int64_t, rank);
    int64_t element_count = 1;
    for (int i = 0; i < rank; i++) {
        dims[i] = read_signed_varint(in);
        if (dims[i] < 0 && (dims[i] != MLIR_DYNAMIC || kind != MLIR_MEMREF))
            fail(tables->ctx, "an array has a negative size");
        element_count = saturating_multiply(element_count, max_int(dims[i], 1));
    }
    if (element_count > MAX_ARRAY_BYTES / 8)
        fail(tables->ctx, "an array is too large");
    return (MlirType){
        .kind = kind, .rank = rank, .dims = dims, .element = read_type_reference(tables, in)->element};
}

static MlirType read_binary_type(MlirTables *tables, ByteCursor in) {
    uint64_t code = read_varint(&in);
    switch (code) {
    case CODE_INTEGER_TYPE: // (width << 2) | signedness
        return make_scalar_type(get_integer_type(read_varint(&in) >> 2));
    case CODE_INDEX:
        return make_scalar_type(TYPE_S64);
    case CODE_BF16:
        return make_scalar_type(TYPE_BF16);
    case CODE_F16:
        return make_scalar_type(TYPE_F16);
    case CODE_F32:
        return make_scalar_type(TYPE_F32);
    case CODE_F64:
        return make_scalar_type(TYPE_F64);
    case CODE_VECTOR:
        return read_shaped_type(tables, &in, MLIR_VECTOR);
    case CODE_MEMREF:
        return read_shaped_type(tables, &in, MLIR_MEMREF);
    case CODE_MEMREF_IN_SPACE: {
        const char *space = read_attribute_reference(tables, &in)->text;
        MlirType type = read_shaped_type(tables, &in, MLIR_MEMREF);
        type.space = space;
        return type;
    }
    default:
        code -= CODE_FIRST_NARROW_FLOAT;
        return make_scalar_type(code < COUNT_OF(narrow_floats) ? narrow_floats[code] : TYPE_INVALID);
    }
}

// A float type such as "f8E4M3FN" has the same name in HLO, in lower case.
static MlirType parse_text_type(Context *ctx, ByteCursor bytes) {
    const char *name = to_lowercase(ctx, copy_bytes_as_string(ctx, bytes));
    ElementType element = find_element_type(name, strlen(name));
    return make_scalar_type(element_types[element].kind == NUMBER_FLOAT ? element : TYPE_INVALID);
}

const MlirType *read_type_reference(MlirTables *tables, ByteCursor *in) {
    MlirEntry *entry = &tables->types.items[read_table_index(in, tables->types.count)];
    if (!entry->decoded) {
        enter_entry(tables);
        MlirType type = entry->is_text ? parse_text_type(tables->ctx, entry->bytes)
                                       : read_binary_type(tables, entry->bytes);
        if (!type.space)
            type.space = "";
        entry->decoded = copy_array(tables->ctx, &type, 1, sizeof type);
        tables->depth--;
    }
    return entry->decoded;
}

static void read_integer(MlirTables *tables, ByteCursor *in, MlirAttribute *attribute) {
    ElementType type = read_type_reference(tables, in)->element;
    TypeInfo info = element_types[type];
    if (info.kind != NUMBER_INTEGER && info.kind != NUMBER_BOOLEAN)
        return;
    int64_t value = info.bits <= 8 ? read_u8(in) : read_signed_varint(in);
    PUSH(tables->ctx, &attribute->integers, wrap_integer(type, value));
}

static void read_dense_array(MlirTables *tables, ByteCursor *in, MlirAttribute *attribute) {
    ElementType type = read_type_reference(tables, in)->element;
    int count = read_list_length(in);
    ByteCursor data = read_byte_range(in, read_varint(in));
    if (type != TYPE_S32 && type != TYPE_S64 && type != TYPE_PRED)
        return;
    int width = type == TYPE_PRED ? 1 : element_types[type].bits / 8;
    for (int i = 0; i < count; i++) {
        uint64_t bits = 0;
        for (int byte = 0; byte < width; byte++)
            bits |= (uint64_t)read_u8(&data) << (8 * byte);
        PUSH(tables->ctx, &attribute->integers, type == TYPE_S32 ? (int32_t)bits : (int64_t)bits);
    }
}

static void read_binary_attribute(MlirTables *tables, ByteCursor in, MlirAttribute *attribute) {
    uint64_t code = read_varint(&in);
    if (code == CODE_ARRAY || code == CODE_DICTIONARY) {
        for (int remaining_count = read_list_length(&in); remaining_count > 0; remaining_count--) {
            if (code == CODE_DICTIONARY)
                PUSH(tables->ctx, &attribute->keys, read_attribute_reference(tables, &in)->text);
            PUSH(tables->ctx, &attribute->items, read_attribute_reference(tables, &in));
        }
    } else if (code == CODE_STRING) {
        attribute->text = read_string_reference(tables, &in);
    } else if (code == CODE_SYMBOL) {
        attribute->text = read_attribute_reference(tables, &in)->text;
    } else if (code == CODE_INTEGER) {
        read_integer(tables, &in, attribute);
    } else if (code == CODE_DENSE_ARRAY) {
        read_dense_array(tables, &in, attribute);
    }
}

const MlirAttribute *read_attribute_reference(MlirTables *tables, ByteCursor *in) {
    MlirEntry *entry = &tables->attributes.items[read_table_index(in, tables->attributes.count)];
    if (!entry->decoded) {
        enter_entry(tables);
        MlirAttribute *attribute = NEW(tables->ctx, MlirAttribute);
        attribute->text = entry->is_text ? copy_bytes_as_string(tables->ctx, entry->bytes) : "";
        if (!entry->is_text)
            read_binary_attribute(tables, entry->bytes, attribute);
        entry->decoded = attribute;
        tables->depth--;
    }
    return entry->decoded;
}
