// Tables and JSON Lines share their column names, which identify the format. The time unit and the block size
// are resolved once all requests are read. Start at read_request_trace().
#include "formats/table/request_trace.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/table/csv_reader.h"

enum : uint8_t { TIME, INPUT, OUTPUT, HASH_IDS, CHAT_ID, TRACE_COLUMN_COUNT };
enum : uint8_t { AZURE, BURSTGPT, MOONCAKE, VIDUR, SPLITWISE, BAILIAN, GENERIC, TRACE_FORMAT_COUNT };
constexpr int MOONCAKE_BLOCK_SIZE = 512;
constexpr int BAILIAN_BLOCK_SIZE = 16;

const char *const trace_time_unit_names[] = {"seconds",     "milliseconds", "microseconds",
                                             "nanoseconds", "dates",        "none"};

// Column names are in lower case, and have only letters.
static const struct {
    const char *name, *columns[TRACE_COLUMN_COUNT];
} formats[TRACE_FORMAT_COUNT] = {
    [AZURE] = {"Azure", {"timestamp", "contexttokens", "generatedtokens"}},
    [BURSTGPT] = {"BurstGPT", {"timestamp", "requesttokens", "responsetokens"}},
    [MOONCAKE] = {"Mooncake", {"timestamp", "inputlength", "outputlength", "hashids"}},
    [VIDUR] = {"Vidur", {"arrivedat", "numprefilltokens", "numdecodetokens"}},
    [SPLITWISE] = {"Splitwise", {"arrivaltimestamp", "promptsize", "tokensize"}},
    [BAILIAN] = {"Qwen-Bailian", {[CHAT_ID] = "chatid"}},
    [GENERIC] = {"generic", {"time"}},
};

typedef struct {
    RequestLoad load; // with times in the file's unit
    RequestTraceOptions options;
    int empty_request_count; // requests skipped for having no tokens
    int format;
    int indices[TRACE_COLUMN_COUNT]; // of each column among the headings, or -1
    bool heading_has_unit;
    TraceTimeUnit heading_unit;
    const char *zone; // of the first row's date; nullptr if times are numbers
    int row_count;
    json_t *json_owner; // frees each parsed line when the next replaces it, or when reading fails
} RequestTraceReader;

static void add_request(Context *ctx, RequestTraceReader *reader, Position position, const double *values,
                        IntList hash_ids) {
    for (int column = INPUT; column <= OUTPUT; column++) {
        double tokens = values[column];
        bool is_count = tokens >= 0 && tokens <= MAX_REQUEST_TOKENS && tokens == floor(tokens);
        if (!is_count)
            fail_at(ctx, position, "%g is not a count of tokens from 0 to %s", tokens,
                    format_count(ctx, MAX_REQUEST_TOKENS));
    }
    if (values[INPUT] == 0 || values[OUTPUT] == 0) {
        reader->empty_request_count++;
        return;
    }
    if (reader->load.requests.count == MAX_REQUEST_COUNT)
        fail_at(ctx, position, "the limit is %s requests; --num-prompts takes the first ones",
                format_count(ctx, MAX_REQUEST_COUNT));
    InferenceRequest request = {.arrival_s = values[TIME],
                                .input_length = (int)values[INPUT],
                                .output_length = (int)values[OUTPUT],
                                .hash_ids = hash_ids};
    PUSH(ctx, &reader->load.requests, request);
}

// Returns the letters of `heading` in lower case. A final word "s" becomes "sec", to distinguish "Timestamp
// (s)" from "timestamps".
static const char *extract_letters(Context *ctx, const char *heading) {
    char *letters = to_lowercase(ctx, heading);
    const char *last_s = strrchr(letters, 's');
    if (last_s && last_s > letters && strchr(" _-([/", last_s[-1]) && !isalpha((unsigned char)last_s[1]))
        letters = format_string(ctx, "%sec", letters);
    char *end = letters;
    for (const char *c = letters; *c; c++)
        if (starts_with(c, "µ") || starts_with(c, "μ"))
            *end++ = 'u';
        else if (isalpha((unsigned char)*c))
            *end++ = *c;
    *end = '\0';
    return letters;
}

// `suffix` follows the name of the time column, as "ms" does in "timestamp_ms" and "Time (in ms)".
static bool parse_time_suffix(const char *suffix, RequestTraceReader *reader) {
    static const char *const aliases[][5] = {{"sec", "secs", "second", "seconds", "s"},
                                             {"ms", "msec", "millis", "millisecond", "milliseconds"},
                                             {"us", "usec", "micros", "microsecond", "microseconds"},
                                             {"ns", "nsec", "nanos", "nanosecond", "nanoseconds"}};
    suffix += starts_with(suffix, "in") ? 2 : 0;
    for (int unit = 0; unit < COUNT_OF(aliases); unit++)
        for (int i = 0; i < COUNT_OF(aliases[unit]); i++)
            if (!strcmp(suffix, aliases[unit][i])) {
                reader->heading_has_unit = true;
                reader->heading_unit = (TraceTimeUnit)unit;
                return true;
            }
    return !strcmp(suffix, "utc");
}

static bool matches_column(const char *heading, const char *name, int column, RequestTraceReader *reader) {
    if (!name || !starts_with(heading, name))
        return false;
    const char *suffix = heading + strlen(name);
    if (!*suffix)
        return true;
    if (column != TIME)
        return !strcmp(suffix, "tokens");
    bool is_plural = !strcmp(heading, "timestamps") || !strcmp(heading, "times"); // not a unit
    return is_plural || parse_time_suffix(suffix, reader);
}

// Sets the column's index, and returns the first format with that heading, or -1.
static int find_column(RequestTraceReader *reader, StringList headings, int column) {
    for (int format = 0; format < TRACE_FORMAT_COUNT; format++)
        for (int index = 0; index < headings.count; index++) {
            const char *heading = headings.items[index];
            bool is_arrival = format == GENERIC && column == TIME &&
                              (matches_column(heading, "arrival", TIME, reader) ||
                               matches_column(heading, "arrivaltime", TIME, reader));
            if (is_arrival || matches_column(heading, formats[format].columns[column], column, reader)) {
                reader->indices[column] = index;
                return format;
            }
        }
    reader->indices[column] = -1;
    return -1;
}

// Returns the first required column that is missing from `headings`, or -1. Only Vidur's traces may omit
// times.
static int identify_format(Context *ctx, RequestTraceReader *reader, StringList headings) {
    StringList names = {};
    for (int i = 0; i < headings.count; i++)
        PUSH(ctx, &names, extract_letters(ctx, headings.items[i]));
    reader->heading_has_unit = false;
    int matches[TRACE_COLUMN_COUNT];
    for (int column = 0; column < TRACE_COLUMN_COUNT; column++)
        matches[column] = find_column(reader, names, column);
    reader->format = matches[INPUT];
    if (reader->format == MOONCAKE && matches[CHAT_ID] >= 0)
        reader->format = BAILIAN;
    else if (reader->format == MOONCAKE && matches[TIME] != AZURE) // not "timestamp"
        reader->format = matches[TIME] == GENERIC ? GENERIC : matches[TIME];
    bool needs_times = matches[INPUT] != VIDUR;
    for (int i = 0; i < names.count; i++) // a time column with an unknown unit is an error
        needs_times |= starts_with(names.items[i], "arriv") || starts_with(names.items[i], "time");
    for (int column = needs_times ? TIME : INPUT; column <= OUTPUT; column++)
        if (matches[column] < 0)
            return column;
    return -1;
}

// jansson rejects integers beyond int64_t, so integers of 19 digits or more are quoted as strings.
static Buffer quote_long_integers(Context *ctx, Source text) {
    constexpr size_t MAX_DIGITS = 18;
    Buffer quoted = buffer_new(ctx);
    bool is_in_string = false;
    for (const char *c = text.data; c < text.data + text.size;) {
        size_t length = is_in_string ? 0 : strspn(c, "0123456789+-.eE");
        bool is_long = length > MAX_DIGITS && strspn(c + 1, "0123456789") == length - 1;
        if (!length) {
            is_in_string ^= *c == '"';
            length = *c == '\\' && c[1] ? 2 : 1;
        }
        buffer_printf(&quoted, is_long ? "\"%.*s\"" : "%.*s", (int)length, c);
        c += length;
    }
    return quoted;
}

static json_t *parse_json_value(Context *ctx, RequestTraceReader *reader, Source text, Position position) {
    json_error_t error;
    json_t *value = json_loadb(text.data, text.size, 0, &error);
    if (!value && json_error_code(&error) == json_error_numeric_overflow)
        value = json_loads(quote_long_integers(ctx, text).data, 0, &error);
    if (!value || json_object_set_new(reader->json_owner, "line", value))
        fail_at(ctx, position, "%s", value ? "out of memory" : error.text);
    return value;
}

// An id that does not fit int64_t is represented by a hash of its text.
static IntList read_hash_ids(Context *ctx, const json_t *ids, Position position) {
    if (ids && !json_is_array(ids) && !json_is_null(ids))
        fail_at(ctx, position, "expected a list as hash_ids");
    IntList hash_ids = {};
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        int64_t number =
            json_is_integer(id) ? json_integer_value(id) : to_int64_or_zero(json_number_value(id));
        if (json_is_string(id)) {
            if (!parse_integer(json_string_value(id), &number))
                number = (int64_t)hash_bytes(json_string_value(id), json_string_length(id));
        } else if (!json_is_number(id) || (double)number != json_number_value(id)) {
            fail_at(ctx, position, "expected integers in hash_ids");
        }
        PUSH(ctx, &hash_ids, number);
    }
    return hash_ids;
}

// `zone` is nullptr for a time that is a number.
static void check_time_zone(Context *ctx, RequestTraceReader *reader, const char *zone, Position position) {
    if (reader->row_count++ == 0)
        reader->zone = zone ? format_string(ctx, "%s", zone) : nullptr;
    if (!zone != !reader->zone)
        fail_at(ctx, position, "the times mix dates and numbers");
    if (zone && strcmp(zone, reader->zone) != 0)
        fail_at(ctx, position, "the time zone changes from %s to %s; give every time a UTC offset, as -08:00",
                quote_field(ctx, reader->zone), quote_field(ctx, zone));
}

static double read_field(const CsvReader *csv, RequestTraceReader *reader, int column) {
    int index = reader->indices[column];
    if (index < 0)
        return 0;
    if (index >= csv->fields.count)
        fail_at(csv->ctx, csv->position, "the row has %d fields, and needs %d", csv->fields.count, index + 1);
    const char *field = csv->fields.items[index];
    Timestamp date;
    if (column == TIME && parse_timestamp(field, &date)) {
        check_time_zone(csv->ctx, reader, date.zone, csv->position);
        return date.seconds;
    }
    double value;
    const char *error = parse_csv_number(csv, field, &value);
    if (error)
        fail_at(csv->ctx, csv->position, "%s %s%s", quote_field(csv->ctx, field), error,
                column == TIME ? "; a time is a number, or a date with the year first and with seconds, such "
                                 "as 2023-11-16 18:15:46.68"
                               : "");
    if (column == TIME)
        check_time_zone(csv->ctx, reader, nullptr, csv->position);
    return value;
}

static void read_table(Context *ctx, Source source, RequestTraceReader *reader) {
    CsvReader csv = open_csv_reader(ctx, source);
    for (int row = 0; !read_csv_row(&csv) || identify_format(ctx, reader, csv.fields) >= 0; row++)
        if (row == MAX_TITLE_ROWS)
            fail_at(ctx, (Position){source.name, 1, 0},
                    "expected the columns of a trace from Azure (TIMESTAMP, ContextTokens, GeneratedTokens), "
                    "BurstGPT, Mooncake, Qwen-Bailian, Vidur or Splitwise; a time's unit is s, ms, us or ns");
    while (reader->load.requests.count < reader->options.max_requests && read_csv_row(&csv)) {
        if (starts_with(to_lowercase(ctx, get_csv_field(&csv, 0)), "total"))
            fail_at(ctx, csv.position, "a row of totals is not a request; delete it");
        double values[OUTPUT + 1];
        for (int column = TIME; column <= OUTPUT; column++)
            values[column] = read_field(&csv, reader, column);
        const char *list = get_csv_field(&csv, reader->indices[HASH_IDS]);
        Source text = {source.name, list, strlen(list)};
        const json_t *ids = *list ? parse_json_value(ctx, reader, text, csv.position) : nullptr;
        add_request(ctx, reader, csv.position, values, read_hash_ids(ctx, ids, csv.position));
    }
}

// The keys of the first line are the headings.
static StringList read_json_keys(Context *ctx, RequestTraceReader *reader, json_t *request,
                                 Position position) {
    static const char *const default_keys[] = {"timestamp", "input_length", "output_length"};
    StringList keys = {};
    for (void *entry = json_object_iter(request); entry; entry = json_object_iter_next(request, entry))
        PUSH(ctx, &keys, format_string(ctx, "%s", json_object_iter_key(entry)));
    int missing_column = identify_format(ctx, reader, keys);
    if (missing_column >= 0)
        fail_at(ctx, position, "expected a number as %s", default_keys[missing_column]);
    return keys;
}

static double read_json_field(Context *ctx, RequestTraceReader *reader, const json_t *request,
                              const char *key, bool is_time, Position position) {
    const json_t *value = json_object_get(request, key);
    const char *text = json_string_value(value);
    Timestamp time = {.seconds = json_number_value(value)};
    bool is_date = is_time && text && parse_timestamp(text, &time);
    if (!is_date &&
        (text ? parse_quantity(text, UNIT_NONE, &time.seconds) != nullptr : !json_is_number(value)))
        fail_at(ctx, position, "expected a number as %s", make_printable(ctx, key));
    if (is_time)
        check_time_zone(ctx, reader, is_date ? time.zone : nullptr, position);
    return time.seconds;
}

static void read_json_line(Context *ctx, RequestTraceReader *reader, StringList *keys, Source line,
                           Position position) {
    json_t *request = parse_json_value(ctx, reader, line, position);
    if (!keys->count)
        *keys = read_json_keys(ctx, reader, request, position);
    const int *indices = reader->indices;
    double values[OUTPUT + 1] = {};
    for (int column = indices[TIME] < 0 ? INPUT : TIME; column <= OUTPUT; column++)
        values[column] =
            read_json_field(ctx, reader, request, keys->items[indices[column]], column == TIME, position);
    const char *ids_key = indices[HASH_IDS] < 0 ? "hash_ids" : keys->items[indices[HASH_IDS]];
    add_request(ctx, reader, position, values,
                read_hash_ids(ctx, json_object_get(request, ids_key), position));
}

static void read_json_lines(Context *ctx, Source text, RequestTraceReader *reader) {
    StringList keys = {};
    Position position = {text.name, 1, 0};
    for (const char *line = text.data; *line && reader->load.requests.count < reader->options.max_requests;
         position.line++) {
        size_t length = strcspn(line, "\r\n");
        if (strspn(line, " \t") < length)
            read_json_line(ctx, reader, &keys, (Source){text.name, line, length}, position);
        line += length;
        if (starts_with(line, "\r\n"))
            line += 2;
        else if (*line)
            line++;
    }
}

// Returns true if at least 90% of the requests with hash ids have one id per `block_size` tokens, with or
// without a last partial block.
static bool matches_block_size(const RequestLoad *load, int block_size) {
    int64_t with_ids_count = 0, matching_count = 0;
    for (int i = 0; i < load->requests.count; i++) {
        const InferenceRequest *request = &load->requests.items[i];
        int count = request->hash_ids.count;
        with_ids_count += count > 0;
        matching_count += count > 0 && (count == ceil_div(request->input_length, block_size) ||
                                        count == request->input_length / block_size);
    }
    return 10 * matching_count >= 9 * with_ids_count;
}

// Returns 0 if no request has hash ids.
static int resolve_block_size(Context *ctx, const RequestTraceReader *reader, const char *file) {
    const RequestLoad *load = &reader->load;
    const InferenceRequest *longest = load->requests.items;
    for (int i = 0; i < load->requests.count; i++)
        if (load->requests.items[i].hash_ids.count > longest->hash_ids.count)
            longest = &load->requests.items[i];
    if (!longest->hash_ids.count)
        return 0;
    if (reader->options.block_size)
        return reader->options.block_size;
    double ratio = fmax((double)longest->input_length / longest->hash_ids.count, 1);
    const int candidates[] = {reader->format == BAILIAN ? BAILIAN_BLOCK_SIZE : MOONCAKE_BLOCK_SIZE,
                              (int)exp2(ceil(log2(ratio))), (int)exp2(floor(log2(ratio))), (int)ceil(ratio)};
    for (int i = 0; i < COUNT_OF(candidates); i++)
        if (matches_block_size(load, candidates[i]))
            return candidates[i];
    fail(ctx,
         "%s: input_length and the number of hash_ids imply no single block size; give --trace-block-size",
         file);
}

// Other traces use Mooncake's keys with seconds, so milliseconds are inferred only if the values match
// Mooncake's.
static TraceTimeUnit infer_time_unit(Context *ctx, const RequestTraceReader *reader, const char *file) {
    constexpr double UNIX_TIME_2001_S = 1e9;
    const RequestLoad *load = &reader->load;
    double earliest = INFINITY, latest = -INFINITY;
    bool has_fractions = false;
    for (int i = 0; i < load->requests.count; i++) {
        double time = load->requests.items[i].arrival_s;
        earliest = fmin(earliest, time);
        latest = fmax(latest, time);
        has_fractions |= time != floor(time);
    }
    for (int unit = TRACE_TIME_SECONDS; unit <= TRACE_TIME_NANOSECONDS; unit++) {
        double relative_unix_time = earliest / pow(1000, unit) / UNIX_TIME_2001_S;
        if (relative_unix_time >= 1 && relative_unix_time < 4) // a Unix time of this century
            return (TraceTimeUnit)unit;
    }
    if (reader->format != MOONCAKE && reader->format != GENERIC)
        return TRACE_TIME_SECONDS;
    bool has_mooncake_values = !load->block_size || load->block_size == MOONCAKE_BLOCK_SIZE;
    if (reader->format == MOONCAKE && has_mooncake_values && !has_fractions)
        return TRACE_TIME_MILLISECONDS;
    bool has_bailian_values = load->block_size == BAILIAN_BLOCK_SIZE;
    if (earliest == latest || (has_fractions && (reader->format == GENERIC || has_bailian_values)))
        return TRACE_TIME_SECONDS;
    fail(ctx,
         "%s: the times, from %.15g to %.15g, could be seconds or milliseconds; give --trace-time-unit s or "
         "ms",
         file, earliest, latest);
}

static TraceTimeUnit resolve_time_unit(Context *ctx, const RequestTraceReader *reader, const char *file) {
    bool is_numeric = reader->indices[TIME] >= 0 && !reader->zone;
    if (!is_numeric && reader->options.has_time_unit)
        fail_usage(ctx, "--trace-time-unit is for times that are numbers, and %s has none", file);
    if (!is_numeric)
        return reader->zone ? TRACE_TIME_DATES : TRACE_TIME_ABSENT;
    if (reader->options.has_time_unit)
        return reader->options.time_unit;
    return reader->heading_has_unit ? reader->heading_unit : infer_time_unit(ctx, reader, file);
}

static int compare_by_arrival_time(const void *left, const void *right) {
    const InferenceRequest *a = left, *b = right;
    if (a->arrival_s < b->arrival_s)
        return -1;
    return a->arrival_s > b->arrival_s ? 1 : 0;
}

// Sorts by arrival time, and converts to seconds since the first arrival. Sorted input is not passed to
// qsort, so simultaneous requests keep their order.
static void normalize_arrival_times(RequestLoad *load, double units_per_second) {
    InferenceRequest *requests = load->requests.items;
    for (int i = 1; i < load->requests.count; i++)
        if (requests[i].arrival_s < requests[i - 1].arrival_s) {
            qsort(requests, (size_t)load->requests.count, sizeof *requests, compare_by_arrival_time);
            break;
        }
    double first = requests[0].arrival_s;
    for (int i = 0; i < load->requests.count; i++)
        requests[i].arrival_s = (requests[i].arrival_s - first) / units_per_second;
}

RequestTrace read_request_trace(Context *ctx, Source source, RequestTraceOptions options) {
    RequestTraceReader reader = {.options = options, .json_owner = create_json_document(ctx)};
    Source text = convert_to_utf8(ctx, source);
    const char *start = text.data + strspn(text.data, " \t\r\n");
    if (*start != '{' && strstr(start, "\"input_length\":"))
        fail_at(ctx, (Position){source.name, 1, 0},
                "expected JSON Lines: one object on each line, and nothing else");
    if (*start == '{')
        read_json_lines(ctx, text, &reader);
    else
        read_table(ctx, source, &reader);
    if (!reader.load.requests.count)
        fail(ctx, "%s: there is no request with both input and output tokens", source.name);
    if (reader.empty_request_count)
        add_warning(ctx, "%s: requests without input or output tokens are left out: %s", source.name,
                    format_count(ctx, reader.empty_request_count));
    reader.load.block_size = resolve_block_size(ctx, &reader, source.name);
    TraceTimeUnit unit = resolve_time_unit(ctx, &reader, source.name);
    normalize_arrival_times(&reader.load, unit <= TRACE_TIME_NANOSECONDS ? pow(1000, unit) : 1);
    return (RequestTrace){reader.load, {formats[reader.format].name, unit, reader.load.block_size > 0}};
}
