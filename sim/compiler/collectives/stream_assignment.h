// The instructions that can run asynchronously, and the streams that serialize them.
#pragma once

#include "compiler/latency_estimator.h"

constexpr int MAX_ASYNC_STREAMS = 16;
constexpr int NO_STREAM = -1;

// By instruction index.
typedef struct {
    int *stream;    // NO_STREAM for a synchronous op
    double *time_s; // roofline estimate
    int stream_count;
} StreamAssignment;

StreamAssignment assign_streams(LatencyEstimator *estimator, const Computation *computation);
