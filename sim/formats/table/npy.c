// A .npy file is a magic string, two bytes of version, the length of a header, and the header: a Python
// dictionary that describes the elements after it.
#include "formats/table/matrix_file.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "formats/table/csv_reader.h"

static const char npy_magic[] = "\x93NUMPY";
constexpr int MAGIC_SIZE = sizeof npy_magic - 1;
constexpr int VERSION_SIZE = 2;

typedef struct {
    char kind; // NumPy's: 'f', 'i', 'u' or 'b'
    int size;
    bool is_big_endian, is_column_major;
    int64_t row_count, column_count;
} NpyLayout;

bool is_npy(Source source) {
    return source.size > MAGIC_SIZE && !memcmp(source.data, npy_magic, MAGIC_SIZE);
}

static uint64_t read_unsigned(const char *bytes, int size, bool is_big_endian) {
    uint64_t bits = 0;
    for (int i = 0; i < size; i++) {
        unsigned char byte = bytes[is_big_endian ? i : size - 1 - i];
        bits = (bits << 8) | byte;
    }
    return bits;
}

static double decode_float(uint64_t bits, int size) {
    if (size == sizeof(double)) {
        double f64;
        memcpy(&f64, &bits, sizeof f64);
        return f64;
    }
    if (size == sizeof(float)) {
        uint32_t low_bits = (uint32_t)bits;
        float f32;
        memcpy(&f32, &low_bits, sizeof f32);
        return f32;
    }
    return decode_f16((uint16_t)bits);
}

static double decode_element(const NpyLayout *layout, const char *bytes) {
    uint64_t bits = read_unsigned(bytes, layout->size, layout->is_big_endian);
    if (layout->kind == 'f')
        return decode_float(bits, layout->size);
    if (layout->kind != 'i')
        return (double)bits;
    uint64_t sign_bit = (uint64_t)1 << (8 * layout->size - 1);
    uint64_t sign_extended = (bits ^ sign_bit) - sign_bit;
    return (double)(int64_t)sign_extended;
}

// Returns a pointer to the value of `key` in `header`, after any opening quote or parenthesis.
static const char *find_header_value(Context *ctx, const char *file, const char *header, const char *key) {
    const char *found = strstr(header, key);
    if (!found)
        fail(ctx, "%s: the .npy header has no '%s'", file, key);
    found += strlen(key);
    return found + strspn(found, "'\": (");
}

// A type such as <f4 is a byte order, a kind and a size. A quote follows it.
static bool is_readable_type(const char *type) {
    if (strlen(type) < 4 || !strchr("<>|=", type[0]) || !strchr("'\"", type[3]))
        return false;
    const char kind_and_size[] = {' ', type[1], type[2], ' ', '\0'};
    return strstr(" f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 b1 ", kind_and_size) != nullptr;
}

// The first dimension gives the rows, and the product of the others gives the columns.
static void read_dimensions(Context *ctx, const char *file, const char *shape, bool allows_any_rank,
                            NpyLayout *layout) {
    layout->row_count = 1;
    layout->column_count = 1;
    int rank = 0;
    const char *rest = shape;
    while (isdigit((unsigned char)*rest)) {
        char *end;
        int64_t size = strtoll(rest, &end, 10);
        if (rank == 0)
            layout->row_count = size;
        else
            layout->column_count = saturating_multiply(layout->column_count, size);
        rank++;
        rest = end + strspn(end, "L, "); // Python 2 wrote 3L
    }
    bool is_allowed = rank == 2 || (allows_any_rank && (rank < 2 || !layout->is_column_major));
    if (!is_allowed || layout->row_count < 1 || layout->column_count < 1 || *rest != ')') {
        const char *advice = allows_any_rank ? "save an array that is not empty, in C order"
                                             : "a matrix has two dimensions, and neither is 0";
        fail(ctx, "%s: the shape is %s; %s", file,
             quote_field(ctx, copy_string(ctx, shape, strcspn(shape, ")"))), advice);
    }
    if (saturating_multiply(layout->row_count, layout->column_count) > MAX_MATRIX_FILE_ELEMENTS)
        fail(ctx, "%s: more than %" PRId64 " numbers", file, MAX_MATRIX_FILE_ELEMENTS);
}

static NpyLayout read_layout(Context *ctx, const char *file, const char *header, bool allows_any_rank) {
    const char *type = find_header_value(ctx, file, header, "descr");
    const char *shape = find_header_value(ctx, file, header, "shape");
    if (!is_readable_type(type))
        fail(ctx, "%s: elements of type %s cannot be read; save them with .astype('float32')", file,
             quote_field(ctx, copy_string(ctx, type, strcspn(type, "'\""))));
    NpyLayout layout = {.kind = type[1], .size = type[2] - '0', .is_big_endian = type[0] == '>'};
    layout.is_column_major = starts_with(find_header_value(ctx, file, header, "fortran_order"), "True");
    read_dimensions(ctx, file, shape, allows_any_rank, &layout);
    return layout;
}

DenseMatrix read_npy(Context *ctx, Source source, bool allows_any_rank) {
    int major_version = (unsigned char)source.data[MAGIC_SIZE];
    int length_size = major_version == 1 ? 2 : 4;
    size_t length_offset = MAGIC_SIZE + VERSION_SIZE;
    size_t header_offset = length_offset + length_size;
    size_t data_offset = header_offset;
    if (source.size >= header_offset)
        data_offset += read_unsigned(source.data + length_offset, length_size, false);
    if (source.size < data_offset)
        fail(ctx, "%s: the .npy file ends within its header", source.name);
    const char *header = copy_string(ctx, source.data + header_offset, data_offset - header_offset);
    NpyLayout layout = read_layout(ctx, source.name, header, allows_any_rank);

    int64_t count = layout.row_count * layout.column_count;
    if (source.size - data_offset < (size_t)count * layout.size)
        fail(ctx, "%s: the .npy file ends after %zu of its %" PRId64 " numbers", source.name,
             (source.size - data_offset) / layout.size, count);
    DenseMatrix matrix = {.row_count = layout.row_count,
                          .column_count = layout.column_count,
                          .values = NEW_ARRAY(ctx, double, count)};
    for (int64_t i = 0; i < count; i++) {
        int64_t row_major_index = i;
        if (layout.is_column_major)
            row_major_index = (i % layout.row_count) * layout.column_count + i / layout.row_count;
        matrix.values[row_major_index] = decode_element(&layout, source.data + data_offset + i * layout.size);
    }
    return matrix;
}

// Version 1.0, padded with spaces so that the elements are aligned.
void write_npy_header(Buffer *out, const char *type, int64_t row_count, int64_t column_count) {
    constexpr int DATA_OFFSET = 128;
    constexpr int LENGTH_SIZE = 2;
    constexpr int TEXT_SIZE = DATA_OFFSET - MAGIC_SIZE - VERSION_SIZE - LENGTH_SIZE;
    static const char version[VERSION_SIZE] = {1, 0};
    static const char length[LENGTH_SIZE] = {TEXT_SIZE, 0};
    const char *text = format_string(
        out->ctx, "{'descr': '%s', 'fortran_order': False, 'shape': (%" PRId64 ", %" PRId64 "), }", type,
        row_count, column_count);
    buffer_write(out, npy_magic, MAGIC_SIZE);
    buffer_write(out, version, sizeof version);
    buffer_write(out, length, sizeof length);
    buffer_printf(out, "%-*s\n", TEXT_SIZE - 1, text);
}
