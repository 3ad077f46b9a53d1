// A binary heap in an array.
#include "base/list.h"

void heap_push(Context *ctx, Heap *heap, int64_t value) {
    PUSH(ctx, heap, value);
    int index = heap->count - 1;
    for (; index && heap->items[(index - 1) / 2] < value; index = (index - 1) / 2)
        heap->items[index] = heap->items[(index - 1) / 2];
    heap->items[index] = value;
}

int64_t heap_pop(Heap *heap) {
    int64_t top = heap->items[0], last = heap->items[--heap->count];
    int index = 0;
    for (int child; (child = 2 * index + 1) < heap->count; index = child) {
        child += child + 1 < heap->count && heap->items[child + 1] > heap->items[child];
        if (heap->items[child] <= last)
            break;
        heap->items[index] = heap->items[child];
    }
    heap->items[index] = last;
    return top;
}
