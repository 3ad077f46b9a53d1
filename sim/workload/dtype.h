// Element type names in options: common names (int8, fp8) and HLO's names (s8, f8e4m3fn).
#pragma once

#include "hlo/shape.h"

typedef struct {
    const char *name;
    ElementType type;
} DtypeAlias;

constexpr int DTYPE_ALIAS_COUNT = 12;
extern const DtypeAlias dtype_aliases[DTYPE_ALIAS_COUNT];

const char *get_dtype_alias(ElementType type); // nullptr for a type that no option takes
