// An indexed binary min-heap: each event stores its position, so that it can be rescheduled.
#include "event/queue.h"

#include "base/arithmetic.h"

// Branchless, since the order of two children is unpredictable.
static bool is_earlier(const QueuedEvent *a, const QueuedEvent *b) {
    return (a->time < b->time) | ((a->time == b->time) & (a->sequence_number < b->sequence_number));
}

static void store_entry(EventQueue *queue, int index, QueuedEvent entry) {
    queue->heap.items[index] = entry;
    entry.event->heap_position = index + 1;
}

// Inserts `entry` at the vacant `index`, as in bottom-up heapsort: the vacancy moves down to a leaf, then
// `entry` sifts up. Most entries belong near the leaves.
static inline void insert_at_vacancy(EventQueue *queue, int index, QueuedEvent entry) {
    const QueuedEvent *heap = queue->heap.items;
    int count = queue->heap.count;
    for (int child = 2 * index + 1; child < count; child = 2 * index + 1) {
        child += child + 1 < count && is_earlier(&heap[child + 1], &heap[child]);
        store_entry(queue, index, heap[child]);
        index = child;
    }
    while (index > 0 && is_earlier(&entry, &heap[(index - 1) / 2])) {
        int parent = (index - 1) / 2;
        store_entry(queue, index, heap[parent]);
        index = parent;
    }
    store_entry(queue, index, entry);
}

void schedule_event(EventQueue *queue, Event *event, Time delay) {
    ASSERT(queue->ctx, delay >= 0);
    QueuedEvent entry = {
        .time = saturating_add(queue->now, delay), .sequence_number = queue->scheduled_count, .event = event};
    queue->scheduled_count++;
    if (!is_pending(event)) {
        PUSH(queue->ctx, &queue->heap, entry);
        event->heap_position = queue->heap.count;
    }
    insert_at_vacancy(queue, event->heap_position - 1, entry);
}

void run_next_event(EventQueue *queue) {
    ASSERT(queue->ctx, queue->heap.count > 0);
    QueuedEvent first = queue->heap.items[0];
    ASSERT(queue->ctx, first.time >= queue->now);
    ASSERT(queue->ctx, first.event->heap_position == 1); // the event was not overwritten while pending
    QueuedEvent last = queue->heap.items[--queue->heap.count];
    if (queue->heap.count)
        insert_at_vacancy(queue, 0, last);
    first.event->heap_position = 0;
    queue->now = first.time;
    first.event->callback(first.event->user_data);
}

void run_events(EventQueue *queue) {
    while (queue->heap.count)
        run_next_event(queue);
}
