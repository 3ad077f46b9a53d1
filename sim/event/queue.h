// The event queue. Events run in time order, and simultaneous events in the order they were scheduled.
#pragma once

#include "base/list.h"
#include "event/time.h"

// Allocated by the caller. Its address must not change while it is pending.
typedef struct {
    void (*callback)(void *user_data);
    void *user_data;
    int heap_position; // 1-based; 0 unless the event is pending
} Event;

typedef struct {
    Time time;
    int64_t sequence_number;
    Event *event;
} QueuedEvent;

// Start with `EventQueue queue = {.ctx = ctx};`.
typedef struct {
    Context *ctx;
    Time now;
    int64_t scheduled_count; // source of sequence numbers
    LIST(QueuedEvent) heap;
} EventQueue;

// Schedules `event` at now + `delay`. A pending event is rescheduled.
void schedule_event(EventQueue *queue, Event *event, Time delay);

// Advances `now` to the earliest event and runs its callback. The queue must not be empty.
void run_next_event(EventQueue *queue);

// Runs events until the queue is empty.
void run_events(EventQueue *queue);

static inline bool is_pending(const Event *event) {
    return event->heap_position != 0;
}
