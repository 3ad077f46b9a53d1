// Each journal line holds the hash of a point's inputs, a checksum of its row, and the row as JSON. A
// truncated line fails the checksum and is skipped.
#include "report/json/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "report/json/writers.h"

typedef struct {
    char digits[17];
} HexString;

static HexString format_hex(uint64_t number) {
    HexString result;
    snprintf(result.digits, sizeof result.digits, "%016" PRIx64, number);
    return result;
}

constexpr int ROW_START = 2 * sizeof(HexString);

json_t *read_journal(Context *ctx, Source source) {
    json_t *rows = create_json_document(ctx);
    for (const char *line = source.data, *end = line + source.size, *next; line < end; line = next + 1) {
        next = memchr(line, '\n', (size_t)(end - line));
        next = next ? next : end;
        size_t length = (size_t)(next - line) - (next > line && next[-1] == '\r');
        if (length <= ROW_START)
            continue;
        const char *text = line + ROW_START;
        HexString checksum = format_hex(hash_bytes(text, length - ROW_START));
        if (memcmp(line + sizeof(HexString), checksum.digits, sizeof(HexString) - 1) != 0)
            continue;
        json_t *row = json_loadb(text, length - ROW_START, 0, nullptr);
        if (json_is_object(row))
            json_object_setn(rows, line, sizeof(HexString) - 1, row);
        json_decref(row);
    }
    return rows;
}

// Returns true if `source` is empty, has a valid row, or starts with a truncated row.
static bool is_journal(Source source, const json_t *rows) {
    const char *first = source.data + strspn(source.data, "\r\n");
    size_t digit_count = strspn(first, "0123456789abcdef");
    bool starts_row = digit_count == sizeof(HexString) - 1 && first[digit_count] == ' ';
    bool is_truncated_in_hash = first > source.data && first + digit_count == source.data + source.size;
    return !source.size || json_object_size(rows) || starts_row || is_truncated_in_hash;
}

Journal *open_journal(Context *ctx, const char *path) {
    Journal *journal = NEW(ctx, Journal);
    journal->path = path;
    Source source = is_existing_path(path) ? read_source(ctx, path) : (Source){path, "", 0};
    journal->rows = read_journal(ctx, source);
    if (!is_journal(source, journal->rows))
        fail(ctx, "%s is not a sweep's journal, and this sweep would overwrite it; move it, or change --csv",
             path);
    journal->file = open_file(ctx, path, "ae");
    fputc('\n', journal->file); // terminates a truncated last line
    return journal;
}

const PointResult *find_journal_result(Context *ctx, const Journal *journal, uint64_t point_hash) {
    const json_t *row = json_object_get(journal->rows, format_hex(point_hash).digits);
    return row ? read_point_result(ctx, row) : nullptr;
}

bool append_to_journal(Context *ctx, Journal *journal, uint64_t point_hash, const PointResult *result) {
    json_t *row = create_json_document(ctx);
    put_point_result(ctx, row, result, true);
    char *text = json_dumps(row, JSON_COMPACT);
    if (!text) {
        journal->error = ENOMEM;
        return false;
    }
    HexString checksum = format_hex(hash_bytes(text, strlen(text)));
    if (fprintf(journal->file, "%s %s %s\n", format_hex(point_hash).digits, checksum.digits, text) < 0 ||
        fflush(journal->file))
        journal->error = errno;
    free(text);
    return !journal->error;
}
