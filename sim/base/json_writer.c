// Serializes a JSON tree. The output equals that of jansson's json_dumps(), which is slower than the
// simulation itself for a report of thousands of ops.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"

// 15 digits resolve a picosecond in 100 seconds, and print 0.1 as 0.1.
constexpr int SIGNIFICANT_DIGITS = 15;

// A positive number as digits[0].digits[1]... times ten to the `exponent`.
typedef struct {
    char digits[SIGNIFICANT_DIGITS + 1];
    int exponent;
} Decimal;

// Fast path. Powers of ten up to 1e22 are exact, so the scaled value is rounded only once, and rounds to the
// same integer as the exact product unless it is a tie. Returns false for a tie or a value out of range.
static bool round_by_scaling(double value, Decimal *decimal) {
    double scale = 1;
    for (decimal->exponent = SIGNIFICANT_DIGITS - 1; value * scale < 1e14 && scale < 1e22;
         decimal->exponent--)
        scale *= 10;
    double scaled = value * scale, rounded = rint(scaled);
    if (scaled < 1e14 || rounded >= 1e15 || fabs(scaled - rounded) == 0.5)
        return false;
    int64_t rest = (int64_t)rounded;
    for (int i = SIGNIFICANT_DIGITS - 1; i >= 0; i--, rest /= 10)
        decimal->digits[i] = (char)('0' + rest % 10);
    return true;
}

static Decimal round_to_decimal(double value) {
    Decimal decimal = {0};
    if (round_by_scaling(value, &decimal))
        return decimal;
    char printed[32]; // as 1.23456789012345e-07
    snprintf(printed, sizeof printed, "%.*e", SIGNIFICANT_DIGITS - 1, value);
    decimal.digits[0] = printed[0];
    memcpy(decimal.digits + 1, printed + 2, SIGNIFICANT_DIGITS - 1);
    decimal.exponent = (int)strtol(printed + SIGNIFICANT_DIGITS + 2, nullptr, 10);
    return decimal;
}

// Like printf's %g, but always with a decimal point or an exponent, and no padding in the exponent.
static void write_real(Buffer *out, double value) {
    if (signbit(value))
        buffer_put(out, '-');
    if (value == 0) {
        buffer_puts(out, "0.0");
        return;
    }
    Decimal decimal = round_to_decimal(fabs(value));
    size_t count = SIGNIFICANT_DIGITS;
    while (decimal.digits[count - 1] == '0')
        count--;
    if (decimal.exponent < -4 || decimal.exponent >= SIGNIFICANT_DIGITS) {
        buffer_put(out, decimal.digits[0]);
        if (count > 1)
            buffer_put(out, '.');
        buffer_write(out, decimal.digits + 1, count - 1);
        buffer_put(out, 'e');
        buffer_put_integer(out, decimal.exponent);
    } else if (decimal.exponent < 0) {
        buffer_write(out, "0.000", (size_t)(1 - decimal.exponent));
        buffer_write(out, decimal.digits, count);
    } else {
        size_t integer_digit_count = (size_t)decimal.exponent + 1;
        buffer_write(out, decimal.digits, integer_digit_count);
        buffer_put(out, '.');
        if (count > integer_digit_count)
            buffer_write(out, decimal.digits + integer_digit_count, count - integer_digit_count);
        else
            buffer_put(out, '0');
    }
}

static bool needs_escape(char c) {
    return (unsigned char)c < ' ' || c == '"' || c == '\\';
}

static void write_escape(Buffer *out, char c) {
    static const char escaped_characters[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *match = c ? strchr(escaped_characters, c) : nullptr;
    if (match)
        buffer_write(out, (const char[]){'\\', letters[match - escaped_characters]}, 2);
    else
        buffer_printf(out, "\\u%04X", (unsigned)c);
}

// `text` is null-terminated, and may also contain null bytes.
static void write_string(Buffer *out, const char *text, size_t size) {
    const char *end = text + size;
    buffer_put(out, '"');
    while (text < end) {
        size_t unescaped_length = 0;
        while (!needs_escape(text[unescaped_length]))
            unescaped_length++;
        buffer_write(out, text, unescaped_length);
        text += unescaped_length;
        if (text < end)
            write_escape(out, *text++);
    }
    buffer_put(out, '"');
}

static void start_line(Buffer *out, bool is_indented, int depth) {
    if (!is_indented)
        return;
    buffer_put(out, '\n');
    for (int i = 0; i < depth; i++)
        buffer_put(out, ' ');
}

static void write_value(Buffer *out, const json_t *value, bool is_indented, int depth);

static void write_array(Buffer *out, const json_t *array, bool is_indented, int depth) {
    size_t count = json_array_size(array);
    buffer_put(out, '[');
    for (size_t i = 0; i < count; i++) {
        if (i)
            buffer_put(out, ',');
        start_line(out, is_indented, depth + 1);
        write_value(out, json_array_get(array, i), is_indented, depth + 1);
    }
    if (count)
        start_line(out, is_indented, depth);
    buffer_put(out, ']');
}

static void write_object(Buffer *out, json_t *object, bool is_indented, int depth) {
    void *first = json_object_iter(object);
    buffer_put(out, '{');
    for (void *member = first; member; member = json_object_iter_next(object, member)) {
        if (member != first)
            buffer_put(out, ',');
        start_line(out, is_indented, depth + 1);
        write_string(out, json_object_iter_key(member), json_object_iter_key_len(member));
        buffer_put(out, ':');
        if (is_indented)
            buffer_put(out, ' ');
        write_value(out, json_object_iter_value(member), is_indented, depth + 1);
    }
    if (first)
        start_line(out, is_indented, depth);
    buffer_put(out, '}');
}

static void write_value(Buffer *out, const json_t *value, bool is_indented, int depth) {
    if (json_is_object(value))
        write_object(out, (json_t *)value, is_indented, depth);
    else if (json_is_array(value))
        write_array(out, value, is_indented, depth);
    else if (json_is_string(value))
        write_string(out, json_string_value(value), json_string_length(value));
    else if (json_is_integer(value))
        buffer_put_integer(out, json_integer_value(value));
    else if (json_is_real(value))
        write_real(out, json_real_value(value));
    else if (json_is_boolean(value))
        buffer_puts(out, json_is_true(value) ? "true" : "false");
    else
        buffer_puts(out, "null");
}

void write_json(Buffer *out, const json_t *root, size_t flags) {
    write_value(out, root, !(flags & JSON_COMPACT), 0);
}
