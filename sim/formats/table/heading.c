// Splits a heading into name and unit, and normalizes unit symbols to those of parse_quantity().
#include "formats/table/csv_reader.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

static const char *copy_trimmed(Context *ctx, const char *text, size_t length) {
    return split_string(ctx, copy_string(ctx, text, length), '\n').items[0];
}

// The unit is in brackets, or else it follows the first word.
Heading parse_heading(Context *ctx, const char *text) {
    size_t name_length = strcspn(text, strpbrk(text, "([") ? "([" : " _-/\n");
    const char *unit = text + name_length;
    unit += strspn(unit, "([ _-/\n");
    if (!strncasecmp(unit, "in ", 3) || !strncasecmp(unit, "in_", 3))
        unit += 3;
    return (Heading){to_lowercase(ctx, copy_trimmed(ctx, text, name_length)),
                     copy_trimmed(ctx, unit, strcspn(unit, ")]"))};
}

// Gb/s and Gbps are bits, and GBps is bytes. Lower-case gbps is ambiguous, so it is returned unchanged and
// parse_unit_symbol() rejects it.
static const char *normalize_rate(Context *ctx, const char *symbol) {
    static const char *const suffixes[][2] = {
        {"b/s", "bit/s"}, {"bps", "bit/s"}, {"Bps", "B/s"}, {"B_s", "B/s"}, {"bits/s", "bit/s"}};
    for (int i = 0; i < COUNT_OF(suffixes) && isupper((unsigned char)*symbol); i++)
        if (ends_with(symbol, suffixes[i][0]))
            return format_string(ctx, "%.*s%s", (int)(strlen(symbol) - strlen(suffixes[i][0])), symbol,
                                 suffixes[i][1]);
    return symbol;
}

static const char *normalize_time(const char *symbol) {
    static const char *const aliases[][2] = {{"sec", "s"},           {"seconds", "s"}, {"msec", "ms"},
                                             {"milliseconds", "ms"}, {"usec", "us"},   {"microseconds", "us"},
                                             {"\u03bcs", "us"},      {"nsec", "ns"},   {"nanoseconds", "ns"}};
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (!strcasecmp(symbol, aliases[i][0]))
            return aliases[i][1];
    return symbol;
}

const char *parse_unit_symbol(Context *ctx, const char *symbol, Unit unit, double *scale) {
    if (unit == UNIT_BANDWIDTH)
        symbol = normalize_rate(ctx, symbol);
    if (unit == UNIT_SECONDS)
        symbol = normalize_time(symbol);
    if (unit == UNIT_BANDWIDTH && ends_with(to_lowercase(ctx, symbol), "bps"))
        return "bps could be bits or bytes; write B/s or bit/s";
    return parse_quantity(format_string(ctx, "1 %s", symbol), unit, scale);
}
