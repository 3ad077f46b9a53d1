// The file is a header and five sections: strings, op names, types and attributes (entries.c), their sizes,
// and the IR. Ops refer to the other sections by index, and are read by recursive descent.
#include "formats/mosaic/mlir.h"

#include <inttypes.h>
#include <string.h>

#include "formats/mosaic/reader.h"

constexpr int MAX_REGION_DEPTH = 200;
enum { SECTION_STRINGS, SECTION_NAMES, SECTION_ENTRIES, SECTION_ENTRY_SIZES, SECTION_IR, SECTION_COUNT };
constexpr int HAS_ATTRIBUTES = 1;
constexpr int HAS_RESULTS = 2;
constexpr int HAS_OPERANDS = 4;
constexpr int HAS_REGIONS = 16;

// The bytecode numbers SSA values by their index in the enclosing regions, so it reuses numbers. The reader
// assigns each value a module-wide id.
typedef struct {
    MlirTables tables;
    StringList op_names;
    MlirModule *module;
    IntList scope_values;    // the id of each value in scope, or -1 before its definition
    int first_visible_index; // the base of value numbers in an isolated region
    int next_value_index;    // in scope_values, of the next value to be defined
    int depth;
} IrReader;

static void read_header(ByteCursor *in) {
    if (memcmp(read_byte_range(in, 4).next, "ML\xefR", 4) != 0)
        fail(in->ctx, "it is not MLIR bytecode");
    uint64_t version = read_varint(in);
    if (version != 0)
        fail(in->ctx, "it is in version %" PRIu64 " of MLIR's bytecode, and only version 0 is known",
             version);
    while (read_u8(in)) // the name of the producer
        continue;
}

static void read_sections(ByteCursor in, ByteCursor sections[SECTION_COUNT]) {
    constexpr int IS_ALIGNED = 0x80;
    constexpr int PADDING = 0xcb;
    while (in.next < in.end) {
        uint8_t id = read_u8(&in);
        uint64_t size = read_varint(&in);
        if (id & IS_ALIGNED) {
            read_varint(&in);
            while (in.next < in.end && *in.next == PADDING)
                in.next++;
        }
        ByteCursor section = read_byte_range(&in, size);
        int section_index = id & ~IS_ALIGNED;
        if (section_index < SECTION_COUNT)
            sections[section_index] = section;
    }
    for (int i = 0; i < SECTION_COUNT; i++)
        if (!sections[i].next)
            fail(in.ctx, "a section is missing");
}

// The lengths are in reverse order, and include the null terminator.
static StringList read_strings(ByteCursor in) {
    int count = read_list_length(&in);
    StringList strings = {.items = NEW_ARRAY(in.ctx, const char *, count), .count = count, .capacity = count};
    for (int i = count - 1; i >= 0; i--) {
        int length = read_list_length(&in);
        in.end -= length;
        strings.items[i] = copy_string(in.ctx, (const char *)in.end, (size_t)length);
    }
    return strings;
}

// Mosaic serializes every op in the dialect stable_mosaic, under its fully qualified name.
static StringList read_op_names(MlirTables *tables, ByteCursor in) {
    constexpr int MAX_NAME_LENGTH = 100;
    StringList dialects = {0}, names = {0};
    for (int remaining_count = read_list_length(&in); remaining_count > 0; remaining_count--)
        PUSH(in.ctx, &dialects, read_string_reference(tables, &in));
    while (dialects.count && in.next < in.end) {
        const char *dialect = dialects.items[read_table_index(&in, dialects.count)];
        for (int remaining_count = read_list_length(&in); remaining_count > 0; remaining_count--) {
            const char *name = read_string_reference(tables, &in);
            if (!strcmp(dialect, "stable_mosaic"))
                PUSH(in.ctx, &names, format_string(in.ctx, "%.*s", MAX_NAME_LENGTH, name));
            else
                PUSH(in.ctx, &names,
                     format_string(in.ctx, "%.*s.%.*s", MAX_NAME_LENGTH, dialect, MAX_NAME_LENGTH, name));
        }
    }
    return names;
}

static int64_t register_value(IrReader *reader, const MlirType *type) {
    Context *ctx = reader->tables.ctx;
    if (reader->next_value_index >= reader->scope_values.count)
        fail(ctx, "a region has more values than it declares");
    int64_t value_id = reader->module->value_types.count;
    PUSH(ctx, &reader->module->value_types, type);
    reader->scope_values.items[reader->next_value_index] = value_id;
    reader->next_value_index++;
    return value_id;
}

static int64_t read_operand(IrReader *reader, ByteCursor *in) {
    int value_index = reader->first_visible_index +
                      read_table_index(in, reader->scope_values.count - reader->first_visible_index);
    if (reader->scope_values.items[value_index] < 0)
        fail(in->ctx, "a value is used before it is defined");
    return reader->scope_values.items[value_index];
}

static MlirRegion read_block(IrReader *reader, ByteCursor *in);

static MlirRegion read_region(IrReader *reader, ByteCursor *in, bool is_isolated) {
    int block_count = read_list_length(in);
    if (!block_count)
        return (MlirRegion){0};
    if (block_count > 1)
        fail(in->ctx, "a region has several blocks");
    reader->depth++;
    if (reader->depth > MAX_REGION_DEPTH)
        fail(in->ctx, "regions nest more than %d deep", MAX_REGION_DEPTH);
    int outer_count = reader->scope_values.count;
    int outer_next = reader->next_value_index;
    int outer_visible = reader->first_visible_index;
    int value_count = read_list_length(in);
    if (outer_count + value_count > (int64_t)MAX_MLIR_BYTES)
        fail(in->ctx, "it has too many values");
    for (int i = 0; i < value_count; i++)
        PUSH(in->ctx, &reader->scope_values, -1);
    reader->next_value_index = outer_count;
    reader->first_visible_index = is_isolated ? outer_count : outer_visible;

    MlirRegion region = read_block(reader, in);
    if (reader->next_value_index != reader->scope_values.count)
        fail(in->ctx, "a region has fewer values than it declares");
    reader->scope_values.count = outer_count;
    reader->next_value_index = outer_next;
    reader->first_visible_index = outer_visible;
    reader->depth--;
    return region;
}

static MlirOp read_op(IrReader *reader, ByteCursor *in) {
    Context *ctx = in->ctx;
    MlirOp op = {.name = reader->op_names.items[read_table_index(in, reader->op_names.count)]};
    uint8_t encoding_mask = read_u8(in);
    if (encoding_mask & ~(HAS_ATTRIBUTES | HAS_RESULTS | HAS_OPERANDS | HAS_REGIONS))
        fail(ctx, "an op has an unsupported encoding mask");
    read_varint(in); // its source location
    if (encoding_mask & HAS_ATTRIBUTES)
        op.attributes = read_attribute_reference(&reader->tables, in);

    // Result types precede the operands, but the results are defined last, so that no operand can refer to
    // them.
    int result_count = encoding_mask & HAS_RESULTS ? read_list_length(in) : 0;
    ByteCursor result_types = *in;
    for (int i = 0; i < result_count; i++)
        read_varint(in);
    int operand_count = encoding_mask & HAS_OPERANDS ? read_list_length(in) : 0;
    for (int i = 0; i < operand_count; i++)
        PUSH(ctx, &op.operands, read_operand(reader, in));

    if (encoding_mask & HAS_REGIONS) {
        bool is_isolated;
        uint64_t region_count = read_varint_with_flag(in, &is_isolated);
        for (uint64_t i = 0; i < region_count; i++)
            PUSH(ctx, &op.regions, read_region(reader, in, is_isolated));
    }
    for (int i = 0; i < result_count; i++)
        PUSH(ctx, &op.results, register_value(reader, read_type_reference(&reader->tables, &result_types)));
    return op;
}

static MlirRegion read_block(IrReader *reader, ByteCursor *in) {
    MlirRegion block = {0};
    bool has_arguments;
    uint64_t op_count = read_varint_with_flag(in, &has_arguments);
    int argument_count = has_arguments ? read_list_length(in) : 0;
    for (int i = 0; i < argument_count; i++) {
        PUSH(in->ctx, &block.arguments, register_value(reader, read_type_reference(&reader->tables, in)));
        read_varint(in); // its source location
    }
    for (uint64_t i = 0; i < op_count; i++)
        PUSH(in->ctx, &block.ops, read_op(reader, in));
    return block;
}

const MlirModule *read_mlir_bytecode(Context *ctx, const void *bytes, size_t size) {
    if (size > MAX_MLIR_BYTES)
        fail(ctx, "it is larger than the limit of %zu MiB", MAX_MLIR_BYTES >> 20);
    ByteCursor in = {.ctx = ctx, .next = bytes, .end = (const uint8_t *)bytes + size};
    ByteCursor sections[SECTION_COUNT] = {0};
    read_header(&in);
    read_sections(in, sections);

    IrReader reader = {.tables = {.ctx = ctx, .strings = read_strings(sections[SECTION_STRINGS])},
                       .module = NEW(ctx, MlirModule)};
    reader.op_names = read_op_names(&reader.tables, sections[SECTION_NAMES]);
    read_entry_tables(&reader.tables, sections[SECTION_ENTRY_SIZES], sections[SECTION_ENTRIES]);
    MlirRegion top = read_block(&reader, &sections[SECTION_IR]);
    if (top.ops.count != 1 || top.ops.items[0].regions.count != 1)
        fail(ctx, "it does not contain exactly one module");
    reader.module->root = &top.ops.items[0];
    return reader.module;
}
