// Parses quantities such as 1.5TB/s, and formats them to three significant digits.
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/buffer.h"

typedef struct {
    Unit unit;
    const char *symbol;
    double scale;
} UnitSymbol;

static const UnitSymbol unit_symbols[] = {
    {UNIT_NONE, "%", 0.01},
    {UNIT_BYTES, "B", 1},
    {UNIT_BANDWIDTH, "B/s", 1},
    {UNIT_BANDWIDTH, "bit/s", 0.125},
    {UNIT_FREQUENCY, "Hz", 1},
    {UNIT_SECONDS, "s", 1},
    {UNIT_SECONDS, "ms", 1e-3},
    {UNIT_SECONDS, "us", 1e-6},
    {UNIT_SECONDS, "\u00b5s", 1e-6},
    {UNIT_SECONDS, "ns", 1e-9},
    {UNIT_SECONDS, "ps", 1e-12},
    {UNIT_SECONDS, "min", 60},
    {UNIT_SECONDS, "h", SECONDS_PER_HOUR},
    {UNIT_SECONDS, "d", SECONDS_PER_DAY},
};

static const char *const syntax_errors[] = {
    [UNIT_NONE] = "expected a number, such as 0.9 or 15T",
    [UNIT_BYTES] = "expected a size, such as 4096, 64MiB or 2GB",
    [UNIT_BANDWIDTH] = "expected a rate, such as 819GB/s or 200Gbit/s",
    [UNIT_FREQUENCY] = "expected a frequency, such as 940MHz or 2.2GHz",
    [UNIT_SECONDS] = "expected a time, such as 500ns, 3us, 1.5ms, 60s, 10min, 29h or 2d",
};

static double read_prefix(const char **text) {
    static const char prefixes[] = "kmgtpe";
    const char *found = **text ? strchr(prefixes, tolower((unsigned char)**text)) : nullptr;
    if (!found)
        return 1;
    bool binary = tolower((unsigned char)(*text)[1]) == 'i';
    *text += binary ? 2 : 1;
    return pow(binary ? 1024 : 1000, (double)(found - prefixes + 1));
}

// Units are case-insensitive. Returns an error message if case makes the unit ambiguous, otherwise nullptr.
static const char *find_case_ambiguity(const char *unit_text, const char *symbol, Unit unit) {
    if (unit == UNIT_BYTES && !strcmp(symbol, "b"))
        return "b could be bits or bytes; write B for bytes";
    if (unit == UNIT_BANDWIDTH && *symbol == 'b' && !strcasecmp(symbol, "b/s"))
        return "b/s could be bits or bytes; write B/s or bit/s";
    if (unit == UNIT_SECONDS && *unit_text == 'M' && !strcasecmp(unit_text, "ms"))
        return "M could be mega or milli; write ms for milliseconds";
    if (unit == UNIT_NONE && !strcmp(unit_text, "m"))
        return "m could be mega or milli; write M for millions";
    return nullptr;
}

const char *parse_quantity(const char *text, Unit unit, double *value) {
    char *end;
    double number = strtod(text, &end);
    if (end == text || !isfinite(number) || memchr(text, 'x', (size_t)(end - text)))
        return syntax_errors[unit];
    const char *unit_text = end + strspn(end, " \t"), *suffix = unit_text;
    if (*suffix == ',')
        return "write the number with a decimal point and no commas";
    double scale = unit == UNIT_SECONDS ? 1 : read_prefix(&suffix);
    const char *error = find_case_ambiguity(unit_text, suffix, unit);
    if (error)
        return error;
    bool is_recognized = !*suffix;
    for (int i = 0; i < COUNT_OF(unit_symbols) && !is_recognized; i++)
        if (unit_symbols[i].unit == unit && !strcasecmp(suffix, unit_symbols[i].symbol)) {
            scale *= unit_symbols[i].scale;
            is_recognized = true;
        }
    if (!is_recognized || !isfinite(number * scale))
        return syntax_errors[unit];
    *value = number * scale;
    return nullptr;
}

bool parse_integer(const char *text, int64_t *value) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && !errno;
}

static const char *format_scaled(Context *ctx, double value, double radix, const char *const *names,
                                 int count, const char *suffix) {
    int index = 0;
    for (; fabs(value) >= 999.5 && index + 1 < count; index++)
        value /= radix;
    int decimals = fabs(value) >= 9.995 ? 1 : 2; // 3 significant digits after rounding
    bool is_plain_count = !index && value == floor(value);
    if (fabs(value) >= 99.95 || is_plain_count)
        decimals = 0;
    return format_string(ctx, "%.*f%s%s%s", decimals, value, *names[index] || *suffix ? " " : "",
                         names[index], suffix);
}

const char *format_seconds(Context *ctx, double seconds) {
    static const char *const names[] = {"ns", "us", "ms", "s"};
    return seconds == 0 ? "0" : format_scaled(ctx, seconds * 1e9, 1000, names, COUNT_OF(names), "");
}

const char *format_bytes(Context *ctx, double bytes) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    return format_scaled(ctx, bytes, 1024, names, COUNT_OF(names), "");
}

const char *format_si(Context *ctx, double value, const char *suffix) {
    static const char *const names[] = {"", "k", "M", "G", "T", "P", "E", "Z", "Y"};
    return format_scaled(ctx, value, 1000, names, COUNT_OF(names), suffix);
}

const char *format_count(Context *ctx, double count) {
    const char *digits = format_string(ctx, "%.0f", fabs(count));
    Buffer out = buffer_new(ctx);
    buffer_puts(&out, count < 0 ? "-" : "");
    for (size_t i = 0, length = strlen(digits); i < length; i++)
        buffer_printf(&out, "%s%c", i && (length - i) % 3 == 0 ? "," : "", digits[i]);
    return out.data;
}

const char *format_percent(Context *ctx, double fraction) {
    return format_string(ctx, "%.1f%%", 100 * fraction);
}

const char *format_dollars(Context *ctx, double dollars) {
    if (dollars >= 1000)
        return format_string(ctx, "$%s", format_count(ctx, dollars));
    return format_string(ctx, dollars >= 1 ? "$%.2f" : "$%#.3g", dollars);
}

const char *format_rate(Context *ctx, double per_second) {
    return per_second >= 100 ? format_count(ctx, per_second) : format_string(ctx, "%#.3g", per_second);
}
