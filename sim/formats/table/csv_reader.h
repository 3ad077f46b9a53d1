// A CSV reader that accepts any common separator, line ending and encoding, and parsers for its fields.
#pragma once

#include "base/context.h"
#include "base/file.h"
#include "base/list.h"
#include "base/units.h"

constexpr int MAX_TITLE_ROWS = 20; // skipped while searching for the header

// The meaning of the comma in an ambiguous number such as 1,250.
typedef enum { COMMA_UNKNOWN, COMMA_DECIMAL, COMMA_THOUSANDS } CommaMeaning;

typedef struct {
    Context *ctx;
    Position position; // of the current row's first line
    StringList fields; // of the current row: unquoted, trimmed, without trailing empty fields
    char separator;    // ' ' means any run of blanks
    CommaMeaning comma_meaning;
    char *remaining_text; // the text after the current row
    int read_line_count;
    struct csv_parser *parser;
} CsvReader;

// Returns a UTF-8 copy of `source`, with LF line endings and ASCII spaces and minus signs. Fails for a binary
// file.
char *normalize_text(Context *ctx, Source source);

CsvReader open_csv_reader(Context *ctx, Source source);

// Reads the next non-empty row, or returns false at the end. csv->fields is reused, but its strings stay
// valid.
bool read_csv_row(CsvReader *csv);

// Returns a field of the current row, or "" if `index` is out of range.
const char *get_csv_field(const CsvReader *csv, int index);

// Parses a finite decimal number, accepting a decimal comma or thousands separators where unambiguous.
// Returns nullptr, or an error predicate such as "is not a number".
const char *parse_csv_number(const CsvReader *csv, const char *field, double *value);

// Returns true if `field` has the syntax of a number, even if it is ambiguous.
bool is_numeric_field(const char *field);

// Returns the first 40 bytes of `field`, quoted and made printable for an error message.
const char *quote_field(Context *ctx, const char *field);

// Column headings that carry a unit: "Bandwidth (GB/s)", "latency [us]", "latency_us".
typedef struct {
    const char *name; // in lower case
    const char *unit; // as written; "" if there is none
} Heading;

Heading parse_heading(Context *ctx, const char *text);

// Sets `scale` to the value of `symbol` in the base unit of `unit`. Returns nullptr, or the error message.
const char *parse_unit_symbol(Context *ctx, const char *symbol, Unit unit, double *scale);

// Dates with a time of day, as logs and spreadsheets write them.
typedef struct {
    double seconds; // since 1970, in UTC if the text has a UTC offset
    // "UTC" if an offset was applied; otherwise the zone's name, or "". Only equal zones are comparable.
    const char *zone;
} Timestamp;

// Parses "2023-11-16 18:15:46.68", "2023-11-16T18:15:46-08:00" or "11/16/2023 6:15:46 PM". Returns false for
// other text, and for a date whose day and month could be swapped. `zone` may point into `text`.
[[nodiscard]] bool parse_timestamp(const char *text, Timestamp *timestamp);
