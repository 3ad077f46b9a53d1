// Progress reporting and cancellation for long jobs.
#pragma once

#include <stdint.h>

typedef struct {
    bool (*callback)(void *user_data, int64_t done, int64_t total); // may be nullptr; returns false to cancel
    void *user_data;
} Progress;

// Returns false if the job is cancelled. Call it only from the thread that started the job.
[[nodiscard]] static inline bool report_progress(Progress progress, int64_t done, int64_t total) {
    return !progress.callback || progress.callback(progress.user_data, done, total);
}
