// Internal interface of the MLIR bytecode reader.
#pragma once

#include "formats/mosaic/mlir.h"

// The unread bytes. Reading past `end` fails.
typedef struct {
    Context *ctx;
    const uint8_t *next, *end;
} ByteCursor;

uint8_t read_u8(ByteCursor *in);
ByteCursor read_byte_range(ByteCursor *in, uint64_t size);
uint64_t read_varint(ByteCursor *in);
int64_t read_signed_varint(ByteCursor *in);
uint64_t read_varint_with_flag(ByteCursor *in, bool *flag); // `flag` receives the lowest bit
int read_list_length(ByteCursor *in);                       // fails if it exceeds the unread bytes
int read_table_index(ByteCursor *in, int count);            // fails unless it is below `count`

// An attribute or a type. Entries are decoded lazily, so source locations are never decoded.
typedef struct {
    ByteCursor bytes;
    bool is_text;
    const void *decoded;
} MlirEntry;

typedef struct {
    Context *ctx;
    StringList strings;
    LIST(MlirEntry) attributes, types;
    int depth; // nesting depth of the entry being decoded
} MlirTables;

void read_entry_tables(MlirTables *tables, ByteCursor sizes, ByteCursor entries);

// Each reads a table index from `in`, and returns the entry at that index.
const char *read_string_reference(MlirTables *tables, ByteCursor *in);
const MlirType *read_type_reference(MlirTables *tables, ByteCursor *in);
const MlirAttribute *read_attribute_reference(MlirTables *tables, ByteCursor *in);
