// A timestamp is a date, a time of day and a time zone. Each parser returns the remaining text, or nullptr.
#include "formats/table/csv_reader.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/units.h"

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " ");
}

// Every format that matches must give the same date.
static const char *parse_date(const char *text, struct tm *date) {
    static const char *const formats[] = {"%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y",
                                          "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"};
    const char *end = nullptr;
    for (int i = 0; i < COUNT_OF(formats); i++) {
        struct tm candidate = {};
        const char *rest = strptime(text, formats[i], &candidate);
        if (!rest || candidate.tm_year < 0 || (*rest != ' ' && *rest != 'T'))
            continue;
        if (end && candidate.tm_mon != date->tm_mon)
            return nullptr;
        *date = candidate;
        end = rest + 1;
    }
    return end;
}

static const char *parse_time_of_day(const char *text, double *seconds) {
    struct tm clock = {};
    const char *rest = strptime(text, "%H:%M:%S", &clock);
    if (!rest)
        return nullptr;
    double fraction = 0;
    if (*rest == '.' || *rest == ',')
        for (double weight = 0.1; isdigit((unsigned char)*++rest); weight /= 10)
            fraction += weight * (*rest - '0');
    rest = skip_spaces(rest);
    bool is_pm = !strncasecmp(rest, "PM", 2) || !strncasecmp(rest, "p.m.", 4);
    if (is_pm || !strncasecmp(rest, "AM", 2) || !strncasecmp(rest, "a.m.", 4)) {
        if (clock.tm_hour < 1 || clock.tm_hour > 12)
            return nullptr;
        clock.tm_hour = clock.tm_hour % 12 + (is_pm ? 12 : 0);
        rest += rest[1] == '.' ? 4 : 2;
    }
    *seconds = clock.tm_hour * SECONDS_PER_HOUR + clock.tm_min * 60 + clock.tm_sec + fraction;
    return skip_spaces(rest);
}

static bool apply_time_zone(const char *text, Timestamp *timestamp) {
    bool has_utc_name = !strncasecmp(text, "UTC", 3) || !strncasecmp(text, "GMT", 3);
    const char *offset = has_utc_name ? skip_spaces(text + 3) : text;
    struct tm parsed = {};
    const char *rest = has_utc_name && !*offset ? offset : strptime(offset, "%z", &parsed);
    timestamp->zone = rest ? "UTC" : text;
    timestamp->seconds -= (double)parsed.tm_gmtoff;
    for (rest = skip_spaces(rest ? rest : text); isalpha((unsigned char)*rest);)
        rest++;
    return !*rest;
}

bool parse_timestamp(const char *text, Timestamp *timestamp) {
    struct tm date = {};
    const char *rest = parse_date(text, &date);
    rest = rest ? parse_time_of_day(rest, &timestamp->seconds) : nullptr;
    if (!rest)
        return false;
    int day = date.tm_mday;
    timestamp->seconds += (double)timegm(&date);
    return date.tm_mday == day && apply_time_zone(rest, timestamp); // timegm() normalizes February 30
}
