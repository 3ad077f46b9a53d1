// A table wider than the line keeps every cell. Its last column is wrapped or, if it holds remarks, printed
// under each row. Columns that still do not fit continue in another band with the same rows.
#include "report/text/table.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "report/text/wrap.h"

constexpr int COLUMN_GAP = 2;
constexpr int MIN_WRAPPED_WIDTH = 24;
constexpr int REMARK_INDENT = 4;

Table create_table(Context *ctx, const char *alignment) {
    return (Table){.ctx = ctx, .alignment = alignment};
}

void add_table_cell(Table *table, const char *text) {
    PUSH(table->ctx, &table->cells, make_printable(table->ctx, text));
}

void add_table_row(Table *table, ...) {
    va_list cells;
    va_start(cells, table);
    for (size_t i = 0; table->alignment[i]; i++)
        add_table_cell(table, va_arg(cells, const char *));
    va_end(cells);
}

typedef struct {
    int column, width;
} ColumnSlot;

// Columns that are printed side by side.
typedef struct {
    LIST(ColumnSlot) slots;
    int repeated_count; // leading slots repeated from an earlier band
    int used_width;     // including a gap after each slot
    bool has_remarks;   // remarks are printed under each row
} Band;

typedef struct {
    const Table *table;
    int column_count, row_count;
    int *widths; // of each column's widest cell
    int indent, available_width;
} TableLayout;

static const char *get_cell(const TableLayout *layout, int row, int column) {
    int index = row * layout->column_count + column;
    return index < layout->table->cells.count ? layout->table->cells.items[index] : "";
}

static bool is_text_column(const TableLayout *layout, int column) {
    return layout->table->alignment[column] == 'l';
}

static void add_slot(const TableLayout *layout, Band *band, int column, int width) {
    PUSH(layout->table->ctx, &band->slots, (ColumnSlot){column, width});
    band->used_width += width + COLUMN_GAP;
}

// Starts a band with the leading text columns that fit in half of the line. Column 0 is always included.
static Band create_next_band(const TableLayout *layout, int next_column) {
    Band band = {0};
    int half_width = layout->available_width / 2;
    for (int column = 0; column < next_column; column++) {
        int width = layout->widths[column];
        if (column > 0 && (!is_text_column(layout, column) || band.used_width + width > half_width))
            break;
        add_slot(layout, &band, column, width < half_width ? width : half_width);
        band.repeated_count++;
    }
    return band;
}

static void print_line(const TableLayout *layout, const Band *band, const StringList *cells, int line,
                       Buffer *out) {
    int pending_spaces = layout->indent; // spaces are written only before text, to avoid trailing whitespace
    for (int i = 0; i < band->slots.count; i++) {
        ColumnSlot slot = band->slots.items[i];
        const char *text = line < cells[i].count ? cells[i].items[line] : "";
        int padding = slot.width - get_display_width(text);
        pending_spaces += is_text_column(layout, slot.column) ? 0 : padding;
        if (*text) {
            buffer_printf(out, "%*s%s", pending_spaces, "", text);
            pending_spaces = 0;
        }
        pending_spaces += COLUMN_GAP + (is_text_column(layout, slot.column) ? padding : 0);
    }
    buffer_puts(out, "\n");
}

static void print_remark(const TableLayout *layout, int row, Buffer *out) {
    const char *remark = get_cell(layout, row, layout->column_count - 1);
    int remark_indent = (int)strspn(remark, " ");
    int indent = REMARK_INDENT + remark_indent;
    int width = layout->available_width - indent;
    StringList lines = wrap_line(out->ctx, remark + remark_indent, width, width);
    for (int i = 0; *remark && i < lines.count; i++)
        buffer_printf(out, "%*s%s\n", layout->indent + indent, "", lines.items[i]);
}

static void print_band(const TableLayout *layout, const Band *band, Buffer *out) {
    bool is_whole_table = band->slots.count == layout->column_count && !band->repeated_count;
    StringList *cells = NEW_ARRAY(out->ctx, StringList, band->slots.count);
    for (int row = 0; row < layout->row_count; row++) {
        int height = 0;
        bool has_content = is_whole_table;
        for (int i = 0; i < band->slots.count; i++) {
            ColumnSlot slot = band->slots.items[i];
            const char *cell = get_cell(layout, row, slot.column);
            cells[i] = wrap_line(out->ctx, cell, slot.width, slot.width);
            height = cells[i].count > height ? cells[i].count : height;
            has_content |= *cell && (i >= band->repeated_count || band->has_remarks);
        }
        for (int line = 0; has_content && line < height; line++)
            print_line(layout, band, cells, line, out);
        if (band->has_remarks)
            print_remark(layout, row, out);
    }
}

// Adds `column` to `band`. Returns false if it does not fit.
static bool try_add_column(const TableLayout *layout, Band *band, int column) {
    int width = layout->widths[column], remaining_width = layout->available_width - band->used_width;
    bool is_last_text = column == layout->column_count - 1 && is_text_column(layout, column);
    bool is_first_of_band = band->slots.count == band->repeated_count;
    bool is_remark = is_last_text && !is_first_of_band && !*get_cell(layout, 0, column);
    if (width <= remaining_width || width == 0)
        add_slot(layout, band, column, width);
    else if (is_remark && (remaining_width < width * 2 / 3 || remaining_width < MIN_WRAPPED_WIDTH))
        band->has_remarks = true;
    else if (is_first_of_band || (is_last_text && remaining_width >= MIN_WRAPPED_WIDTH))
        add_slot(layout, band, column, remaining_width);
    else
        return false;
    return true;
}

void print_table(const Table *table, Buffer *out, int indent) {
    int column_count = (int)strlen(table->alignment);
    TableLayout layout = {
        .table = table,
        .column_count = column_count,
        .row_count = (table->cells.count + column_count - 1) / column_count,
        .widths = NEW_ARRAY(table->ctx, int, column_count),
        .indent = indent,
        .available_width = out->line_width ? out->line_width - indent : INT_MAX,
    };
    for (int i = 0; i < table->cells.count; i++) {
        int width = get_display_width(table->cells.items[i]);
        if (width > layout.widths[i % column_count])
            layout.widths[i % column_count] = width;
    }
    Band band = {0};
    for (int column = 0; column < column_count; column++) {
        if (try_add_column(&layout, &band, column))
            continue;
        print_band(&layout, &band, out);
        buffer_puts(out, "\n");
        band = create_next_band(&layout, column);
        try_add_column(&layout, &band, column);
    }
    print_band(&layout, &band, out);
}

int get_remaining_width(const Buffer *out, int used_width, int max_width) {
    constexpr int MIN_WIDTH = 12;
    int remaining_width = out->line_width - used_width;
    if (!out->line_width || remaining_width >= max_width)
        return max_width;
    return remaining_width > MIN_WIDTH ? remaining_width : MIN_WIDTH;
}
