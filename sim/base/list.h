// Dynamic arrays and a heap, in context memory. A zero-initialized list is empty.
#pragma once

#include <stdlib.h>

#include "base/context.h"

#define LIST(Type)                                                                                           \
    struct {                                                                                                 \
        Type *items;                                                                                         \
        int count, capacity;                                                                                 \
    }

typedef LIST(int64_t) IntList;
typedef LIST(const char *) StringList;

// Grows the list's capacity to at least the given number of items, to avoid repeated reallocation.
#define RESERVE(ctx, list, min_capacity)                                                                     \
    ((list)->items = list_reserve(ctx, (list)->items, (list)->count, &(list)->capacity, min_capacity,        \
                                  sizeof *(list)->items))

// The arguments after `list` are one value, possibly a compound literal. Evaluating it must not modify
// `list`.
#define PUSH(ctx, list, ...)                                                                                 \
    do {                                                                                                     \
        if ((list)->count >= (list)->capacity)                                                               \
            RESERVE(ctx, list, (list)->count < 2 ? 4 : 2 * (int64_t)(list)->count);                          \
        (list)->items[(list)->count] = (__VA_ARGS__);                                                        \
        (list)->count++;                                                                                     \
    } while (0)

// The `items` of an empty list may be nullptr, which qsort() does not accept.
#define SORT(list, compare)                                                                                  \
    do {                                                                                                     \
        if ((list)->count)                                                                                   \
            qsort((list)->items, (size_t)(list)->count, sizeof *(list)->items, compare);                     \
    } while (0)

[[nodiscard]] void *list_reserve(Context *ctx, const void *items, int count, int *capacity,
                                 int64_t min_capacity, size_t item_size) __attribute__((returns_nonnull));

bool int_list_contains(IntList list, int64_t value);
bool string_list_contains(StringList list, const char *text);

// A max-heap of integers. A zero-initialized heap is empty.
typedef IntList Heap;

void heap_push(Context *ctx, Heap *heap, int64_t value);
int64_t heap_pop(Heap *heap);

static inline int64_t heap_peek(const Heap *heap) {
    return heap->items[0];
}
