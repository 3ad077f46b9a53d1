// The first alias of a type is the name that is printed.
#include "workload/dtype.h"

const DtypeAlias dtype_aliases[DTYPE_ALIAS_COUNT] = {
    {"bf16", TYPE_BF16},         {"f32", TYPE_F32},       {"f16", TYPE_F16},      {"fp8", TYPE_F8E4M3FN},
    {"f8e4m3fn", TYPE_F8E4M3FN}, {"f8e5m2", TYPE_F8E5M2}, {"int8", TYPE_S8},      {"s8", TYPE_S8},
    {"int4", TYPE_S4},           {"s4", TYPE_S4},         {"fp4", TYPE_F4E2M1FN}, {"f4e2m1fn", TYPE_F4E2M1FN},
};

const char *get_dtype_alias(ElementType type) {
    for (int i = 0; i < COUNT_OF(dtype_aliases); i++)
        if (dtype_aliases[i].type == type)
            return dtype_aliases[i].name;
    return nullptr;
}
