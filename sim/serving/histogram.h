// A fixed-size histogram of latencies, for their mean and percentiles. Percentiles are accurate to 0.2%.
#pragma once

#include "base/context.h"

typedef struct {
    struct HistogramBin *bins;
    double count, sum;
    double last_s; // caches the last bin lookup, since a replica's ranks add equal samples
    int last_bin_index, min_bin_index;
} LatencyHistogram;

LatencyHistogram create_latency_histogram(Context *ctx);
void add_samples(LatencyHistogram *histogram, double seconds, double count);

typedef struct {
    double mean, median, p90, p99;
} Percentiles;

// Every field is 0 if there are no samples.
Percentiles compute_percentiles(const LatencyHistogram *histogram);
