// Parsing and formatting of quantities with units.
#pragma once

#include "base/context.h"

constexpr int SECONDS_PER_HOUR = 3600;
constexpr int SECONDS_PER_DAY = 86400;

// Values are in base units: bytes, bytes per second, hertz, seconds.
typedef enum { UNIT_NONE, UNIT_BYTES, UNIT_BANDWIDTH, UNIT_FREQUENCY, UNIT_SECONDS } Unit;

// Parses "1.5", "15T", "32GiB", "1638 GB/s", "496Gbit/s", "2.2GHz" or "3us". K, M and G are powers of ten;
// Ki, Mi and Gi are powers of two. Returns nullptr on success, otherwise an error message.
[[nodiscard]] const char *parse_quantity(const char *text, Unit unit, double *value);

// Parses a decimal integer. Returns false on overflow or trailing characters.
[[nodiscard]] bool parse_integer(const char *text, int64_t *value);

// These format to three or four significant digits.
const char *format_seconds(Context *ctx, double seconds);              // "20.7 ms"
const char *format_bytes(Context *ctx, double bytes);                  // "1.50 GiB"
const char *format_si(Context *ctx, double value, const char *suffix); // "459 TFLOP/s"
const char *format_count(Context *ctx, double count);                  // "9,216"
const char *format_percent(Context *ctx, double fraction);             // "53.1%"
const char *format_dollars(Context *ctx, double dollars);              // "$0.0123", "$4.56", "$1,234,567"
const char *format_rate(Context *ctx, double per_second);              // "12.3", "45,678"
