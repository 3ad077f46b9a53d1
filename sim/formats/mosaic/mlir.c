// Lookups in MLIR dictionary attributes, which are short enough for linear search.
#include "formats/mosaic/mlir.h"

#include <string.h>

const MlirAttribute *find_mlir_attribute(const MlirAttribute *dictionary, const char *key) {
    for (int i = 0; dictionary && i < dictionary->keys.count; i++)
        if (!strcmp(dictionary->keys.items[i], key))
            return dictionary->items.items[i];
    return nullptr;
}

const char *get_mlir_string(const MlirAttribute *dictionary, const char *key) {
    const MlirAttribute *entry = find_mlir_attribute(dictionary, key);
    return entry ? entry->text : "";
}

int64_t get_mlir_integer(const MlirAttribute *dictionary, const char *key, int64_t fallback) {
    const MlirAttribute *entry = find_mlir_attribute(dictionary, key);
    return entry && entry->integers.count ? entry->integers.items[0] : fallback;
}

IntList get_mlir_integers(Context *ctx, const MlirAttribute *dictionary, const char *key) {
    const MlirAttribute *entry = find_mlir_attribute(dictionary, key);
    IntList integers = {0};
    if (!entry)
        return integers;
    if (entry->integers.count)
        return entry->integers;
    for (int i = 0; i < entry->items.count; i++)
        if (entry->items.items[i]->integers.count)
            PUSH(ctx, &integers, entry->items.items[i]->integers.items[0]);
    return integers;
}

bool is_in_name_list(const char *names, const char *name) {
    size_t length = strlen(name);
    if (!length)
        return false;
    for (const char *match = strstr(names, name); match; match = strstr(match + 1, name))
        if (match > names && match[-1] == ' ' && match[length] == ' ')
            return true;
    return false;
}
