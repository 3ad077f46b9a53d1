// The text is normalized once, and its separator and decimal mark are inferred from the entire file. libcsv
// then parses it a line at a time, so that each row has its line number.
#include "formats/table/csv_reader.h"

#include <csv.h>
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"

constexpr int MAX_NUMBER_LENGTH = 80;
constexpr unsigned char PARSER_OPTIONS = CSV_REPALL_NL | CSV_STRICT_FINI | CSV_EMPTY_IS_NULL;

typedef struct {
    const char *from;
    char to;
} Replacement;

// Maps line endings to '\n', and Unicode spaces and minus signs to ASCII.
static const Replacement *find_replacement(const char *text) {
    static const Replacement replacements[] = {
        {"\r\n", '\n'},        {"\r", '\n'}, {"\xc2\xa0", ' '}, // no-break space
        {"\xa0", ' '},                                          // the same in Windows-1252
        {"\xe2\x80\xaf", ' '},                                  // narrow no-break space
        {"\xe2\x80\x8b", ' '},                                  // zero-width space
        {"\xef\xbb\xbf", ' '},                                  // byte-order mark
        {"\xe2\x88\x92", '-'},                                  // minus sign
        {"\x1a", ' '},                                          // DOS's end of file
    };
    if (isprint((unsigned char)*text))
        return nullptr;
    for (int i = 0; i < COUNT_OF(replacements); i++)
        if (starts_with(text, replacements[i].from))
            return &replacements[i];
    return nullptr;
}

char *normalize_text(Context *ctx, Source source) {
    source = convert_to_utf8(ctx, source);
    if (memchr(source.data, 0, source.size))
        fail(ctx, "%s: not a text file; save it as CSV", source.name);
    warn_unless_utf8(ctx, source);
    char *text = copy_string(ctx, source.data, source.size);
    char *out = text;
    const char *in = text;
    while (*in) {
        const Replacement *replacement = find_replacement(in);
        if (replacement) {
            *out++ = replacement->to;
            in += strlen(replacement->from);
            continue;
        }
        // Copy an entire UTF-8 sequence, so that no continuation byte is replaced.
        int64_t length = max_int(get_utf8_sequence_length(in), 1);
        for (int i = 0; i < length; i++)
            *out++ = *in++;
    }
    *out = '\0';
    return text;
}

// Returns the candidate that appears on the most lines. A comma loses ties, since it may be a decimal comma.
static char find_separator(const char *text) {
    static const char candidates[] = ";|\t,";
    int line_counts[sizeof candidates] = {0};
    bool seen[sizeof candidates] = {false}; // on this line
    bool is_in_quotes = false;
    bool is_quoted_field = false; // the quote began a field, so it may span lines
    for (const char *c = text; *c; c++) {
        const char *found = is_in_quotes ? nullptr : strchr(candidates, *c);
        bool is_padding = *c == '\t' && c > text && strchr(",;", c[-1]);
        if (found && !is_padding && !seen[found - candidates]) {
            seen[found - candidates] = true;
            line_counts[found - candidates]++;
        }
        if (*c == '"' && !is_in_quotes && (c == text || c[-1] != '"'))
            is_quoted_field = c == text || strchr(";|\t,\n", c[-1]);
        if (*c == '"')
            is_in_quotes = !is_in_quotes;
        if (*c == '\n' && !(is_in_quotes && is_quoted_field)) {
            is_in_quotes = false;
            memset(seen, 0, sizeof seen);
        }
    }
    int best = 0;
    for (int i = 1; candidates[i]; i++)
        if (line_counts[i] > line_counts[best])
            best = i;
    return line_counts[best] ? candidates[best] : ' ';
}

// Returns true if `text` has a comma between digits that cannot be a thousands separator.
static bool has_decimal_comma(const char *text) {
    if (!*text)
        return false;
    for (const char *comma = strchr(text + 1, ','); comma; comma = strchr(comma + 1, ',')) {
        size_t digit_count = strspn(comma + 1, "0123456789");
        if (isdigit((unsigned char)comma[-1]) && digit_count && digit_count != 3)
            return true;
    }
    return false;
}

static void free_parser(void *parser) {
    csv_free(parser);
}

static struct csv_parser *create_parser(Context *ctx, char separator, size_t text_size) {
    struct csv_parser *parser = NEW(ctx, struct csv_parser);
    csv_init(parser, PARSER_OPTIONS);
    defer(ctx, free_parser, parser);
    csv_set_delim(parser, (unsigned char)separator);
    csv_set_blk_size(parser, text_size / 16 + 128); // libcsv grows its field buffer linearly, by this much
    return parser;
}

CsvReader open_csv_reader(Context *ctx, Source source) {
    CsvReader csv = {
        .ctx = ctx, .position = {.file = source.name}, .remaining_text = normalize_text(ctx, source)};
    if (starts_with(csv.remaining_text, "sep=") && csv.remaining_text[4] &&
        csv.remaining_text[5] == '\n') { // Excel's hint
        csv.separator = csv.remaining_text[4];
        csv.remaining_text += 6;
        csv.position.line = csv.read_line_count = 1;
    } else {
        csv.separator = find_separator(csv.remaining_text);
    }
    if (csv.separator != ',' && has_decimal_comma(csv.remaining_text))
        csv.comma_meaning = COMMA_DECIMAL;
    csv.parser = create_parser(ctx, csv.separator, source.size);
    return csv;
}

typedef struct {
    CsvReader *csv;
    char *output; // fields are written in place, over text that is already parsed
    bool is_complete;
} RowBuilder;

static void append_field(void *data, size_t size, void *argument) {
    RowBuilder *row = argument;
    if (!data && row->csv->separator == ' ') // consecutive blanks are one separator
        return;
    const char *text = data ? data : "";
    while (size && isblank((unsigned char)text[size - 1]))
        size--;
    char *field = memcpy(row->output, text, size);
    field[size] = '\0';
    row->output += size + 1;
    PUSH(row->csv->ctx, &row->csv->fields, field + strspn(field, " \t"));
}

static void complete_row([[maybe_unused]] int terminator, void *argument) {
    ((RowBuilder *)argument)->is_complete = true;
}

// A row that spans lines is parsed strictly, so that a stray quote cannot merge the rows after it.
static void parse_row(CsvReader *csv) {
    RowBuilder row = {.csv = csv, .output = csv->remaining_text};
    csv->position.line = csv->read_line_count + 1;
    csv_set_opts(csv->parser, PARSER_OPTIONS);
    bool is_valid = true;
    while (is_valid && !row.is_complete && *csv->remaining_text) {
        char *line = csv->remaining_text;
        size_t length = strcspn(line, "\n");
        length += line[length] == '\n';
        csv->remaining_text += length;
        csv->read_line_count++;
        is_valid = csv_parse(csv->parser, line, length, append_field, complete_row, &row) == length;
        csv_set_opts(csv->parser, PARSER_OPTIONS | CSV_STRICT);
    }
    if (is_valid && !row.is_complete)
        is_valid = !csv_fini(csv->parser, append_field, complete_row, &row);
    if (!is_valid && csv_error(csv->parser) != CSV_EPARSE)
        fail_as(csv->ctx, FAILURE_MEMORY, "out of memory");
    if (!is_valid)
        fail_at(csv->ctx, csv->position, "a quoted field has no closing quote before its separator");
}

bool read_csv_row(CsvReader *csv) {
    StringList *fields = &csv->fields;
    fields->count = 0;
    while (!fields->count && *csv->remaining_text) {
        parse_row(csv);
        while (fields->count && !*fields->items[fields->count - 1])
            fields->count--;
    }
    return fields->count > 0;
}

const char *get_csv_field(const CsvReader *csv, int index) {
    return index >= 0 && index < csv->fields.count ? csv->fields.items[index] : "";
}

static const char *skip_sign(const char *field) {
    return *field == '+' || *field == '-' ? field + 1 : field;
}

bool is_numeric_field(const char *field) {
    const char *first_digit = skip_sign(field);
    if (*first_digit == '.')
        first_digit++;
    return isdigit((unsigned char)*first_digit) &&
           strspn(first_digit, "0123456789.,' eE+-") == strlen(first_digit);
}

// Returns true if `mark` splits the leading digits of `field` into groups of three, as in "1,234,567".
static bool is_thousands_separator(const char *field, char mark) {
    field = skip_sign(field);
    size_t digit_count = strspn(field, "0123456789");
    if (digit_count < 1 || digit_count > 3 || *field == '0' || field[digit_count] != mark)
        return false;
    for (field += digit_count; *field == mark; field += 4)
        if (strspn(field + 1, "0123456789") != 3)
            return false;
    return true;
}

const char *parse_csv_number(const CsvReader *csv, const char *field, double *value) {
    if (!is_numeric_field(field) || strlen(field) >= MAX_NUMBER_LENGTH)
        return "is not a number";
    // The first mark among the digits either groups thousands or is the decimal point. "1,234" could be both.
    char mark = field[strcspn(field, ".,' ")];
    bool is_grouped = mark && is_thousands_separator(field, mark);
    bool is_only_mark = is_grouped && !strpbrk(strchr(field, mark) + 1, ".,eE");
    if (is_only_mark && mark == ',' && csv->comma_meaning == COMMA_UNKNOWN)
        return "could have a decimal comma or a thousands separator; write it without the comma";
    bool can_be_decimal_point = mark == '.' || (mark == ',' && csv->comma_meaning == COMMA_DECIMAL);
    if (can_be_decimal_point && (is_only_mark || strpbrk(field, "eE")))
        is_grouped = false;

    char normalized[MAX_NUMBER_LENGTH];
    char *out = normalized;
    for (const char *c = field; *c; c++)
        if (!is_grouped || *c != mark)
            *out++ = *c == ',' ? '.' : *c;
    *out = '\0';
    char *end;
    *value = strtod(normalized, &end);
    return *end || !isfinite(*value) ? "is not a number" : nullptr;
}

const char *quote_field(Context *ctx, const char *field) {
    return format_string(ctx, "'%s'", make_printable(ctx, format_string(ctx, "%.40s", field)));
}
