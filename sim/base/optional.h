// Configuration values that may be unset. An integer for which 0 is invalid uses 0 for "unset" instead.
#pragma once

#include <inttypes.h>

#include "base/context.h"

typedef struct {
    bool is_set;
    int64_t value;
} OptionalInteger;

typedef struct {
    bool is_set;
    double value;
} OptionalNumber;

#define VALUE_OR(optional, fallback) ((optional).is_set ? (optional).value : (fallback))

static inline int64_t get_or_default(int64_t value, int64_t default_value) {
    return value ? value : default_value;
}

// Like get_or_default(), but fails, naming `option`, if `value` is set and outside [min, max].
static inline int64_t get_in_range(Context *ctx, const char *option, int64_t value, int64_t default_value,
                                   int64_t min, int64_t max) {
    if (value && (value < min || value > max))
        fail_usage(ctx, "--%s %" PRId64 ": expected a whole number from %" PRId64 " to %" PRId64, option,
                   value, min, max);
    return get_or_default(value, default_value);
}
