// The configuration keys as a table, for reading and showing values by name.
#pragma once

#include "base/context.h"
#include "machine/chip.h"

typedef enum { VALUE_TYPE_QUANTITY, VALUE_TYPE_COUNT, VALUE_TYPE_TEXT, VALUE_TYPE_CHOICE } KeyValueType;

typedef struct {
    const char *name, *description;
    size_t offset; // in a Chip
    KeyValueType kind;
    Unit unit;
    double min_value, max_value;
    const char *choices; // of a choice: "never, auto"
} ChipKey;

extern const ChipKey chip_keys[CHIP_KEY_COUNT];

const ChipKey *find_chip_key(const char *name); // in any letter case; nullptr if there is none
const char *format_unknown_key_error(Context *ctx, const char *name);

// Returns a syntax error for `text` as a value of `key`, or nullptr. Does not check the range.
const char *check_key_syntax(const ChipKey *key, const char *text);

bool is_multiplier(const char *text); // true for a value such as "2x"

// Sets `key` from `text`, which must outlive `chip`. Returns an error message, or nullptr on success.
const char *assign_key(Context *ctx, Chip *chip, const ChipKey *key, const char *text);

// Returns an error message if the values of `chip` are inconsistent, or nullptr.
const char *check_chip_consistency(Context *ctx, const Chip *chip);

double get_key_number(const Chip *chip, const ChipKey *key);                      // not for text keys
const char *format_key_value(Context *ctx, const Chip *chip, const ChipKey *key); // in the syntax of --set

// Returns true, and warns, if `name` is a key of an earlier release that no longer has an effect.
bool is_retired_key(Context *ctx, const char *name);

// As assign_key(), for a user's override. Also scales the keys that depend on `key`, except those that the
// user has set to an absolute value.
const char *override_key(Context *ctx, Chip *chip, const ChipKey *key, const char *text, const char *origin);
