// User-specified array values, from --operand-values: NAME=1,2,3, NAME=sizes.npy or NAME=zipf:4096.
#pragma once

#include "base/list.h"

typedef enum {
    USER_VALUES_LIST,
    USER_VALUES_EVEN,
    USER_VALUES_ZIPF,
    USER_VALUES_UNIFORM,
    USER_VALUES_RANGE,
    USER_VALUES_KIND_COUNT
} UserValuesKind;

extern const char *const user_values_kind_names[]; // nullptr for USER_VALUES_LIST

constexpr int INSTRUCTION_RESULT = -1; // operand_index of the instruction's own value

typedef struct {
    const char *pattern; // of an instruction's name
    int operand_index;   // in that instruction, or INSTRUCTION_RESULT
    UserValuesKind kind;
    const double *list;
    int64_t count;
    double total, exponent; // of an even or Zipf split; total is 0 if omitted
    int64_t low, high;
} UserValues;

typedef LIST(UserValues) UserValuesList;

// Returns `count` values. `name` identifies the array in errors. `total` is the default sum of a split.
const double *expand_user_values(Context *ctx, const UserValues *user_values, const char *name, int64_t count,
                                 double total);
