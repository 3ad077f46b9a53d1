// List growth and linear search.
#include "base/list.h"

#include <limits.h>
#include <string.h>

void *list_reserve(Context *ctx, const void *items, int count, int *capacity, int64_t min_capacity,
                   size_t item_size) {
    if (items && (min_capacity <= *capacity || min_capacity <= count))
        return (void *)items;
    if (min_capacity > INT_MAX)
        fail(ctx, "a list exceeds the limit of %d items", INT_MAX / 2);
    void *grown = allocate(ctx, (size_t)min_capacity, item_size);
    *capacity = (int)min_capacity;
    return items ? memcpy(grown, items, (size_t)count * item_size) : grown;
}

bool int_list_contains(IntList list, int64_t value) {
    for (int i = 0; i < list.count; i++)
        if (list.items[i] == value)
            return true;
    return false;
}

bool string_list_contains(StringList list, const char *text) {
    for (int i = 0; i < list.count; i++)
        if (!strcmp(list.items[i], text))
            return true;
    return false;
}
