// Aligned tables for a terminal. Control characters in cells are escaped.
#pragma once

#include "base/buffer.h"
#include "base/list.h"

typedef struct {
    Context *ctx;
    const char *alignment; // 'l' or 'r' for each column
    StringList cells;
} Table;

Table create_table(Context *ctx, const char *alignment);
void add_table_row(Table *table, ...); // one string for each column
void add_table_cell(Table *table, const char *text);
void print_table(const Table *table, Buffer *out, int indent); // within the buffer's line_width

// Returns the width, at most `max_width`, that remains on a line whose other parts take `used_width` columns.
int get_remaining_width(const Buffer *out, int used_width, int max_width);
