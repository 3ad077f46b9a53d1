// Simulated time. It is an integer, so that runs are deterministic.
#pragma once

#include <stdint.h>

typedef int64_t Time; // picoseconds; sums saturate at MAX_TIME, which is 106 days
constexpr int64_t MAX_TIME = INT64_MAX;

static inline Time round_to_time(double picoseconds) {
    if (picoseconds <= 0)
        return 0;
    return picoseconds < 0x1p63 ? (Time)(picoseconds + 0.5) : MAX_TIME;
}

static inline Time to_time(double seconds) {
    return round_to_time(seconds * 1e12);
}

static inline double to_seconds(Time time) {
    return (double)time / 1e12;
}
