// Bins are logarithmic, from a microsecond to half a year. A bin's value is the mean of its samples.
#include "serving/histogram.h"

#include <math.h>

constexpr int BINS_PER_OCTAVE = 384;
constexpr int OCTAVE_COUNT = 44;
constexpr int BIN_COUNT = BINS_PER_OCTAVE * OCTAVE_COUNT;
constexpr double MIN_LATENCY_S = 1e-6;

struct HistogramBin {
    double count, sum;
};

LatencyHistogram create_latency_histogram(Context *ctx) {
    return (LatencyHistogram){.bins = NEW_ARRAY(ctx, struct HistogramBin, BIN_COUNT),
                              .min_bin_index = BIN_COUNT - 1};
}

static int get_bin_index(double seconds) {
    double index = BINS_PER_OCTAVE * log2(fmax(seconds / MIN_LATENCY_S, 1));
    return (int)fmin(index, BIN_COUNT - 1);
}

void add_samples(LatencyHistogram *histogram, double seconds, double count) {
    if (count == 0)
        return;
    if (seconds != histogram->last_s) {
        histogram->last_s = seconds;
        histogram->last_bin_index = get_bin_index(seconds);
    }
    struct HistogramBin *bin = &histogram->bins[histogram->last_bin_index];
    if (histogram->last_bin_index < histogram->min_bin_index)
        histogram->min_bin_index = histogram->last_bin_index;
    bin->count += count;
    bin->sum += count * seconds;
    histogram->count += count;
    histogram->sum += count * seconds;
}

// Returns the order statistic with the zero-based `rank`.
static double get_sample_by_rank(const LatencyHistogram *histogram, double rank) {
    const struct HistogramBin *bin = histogram->bins + histogram->min_bin_index;
    double cumulative_count = bin->count;
    while (cumulative_count <= rank) {
        bin++;
        cumulative_count += bin->count;
    }
    return bin->sum / bin->count;
}

// Interpolates linearly between order statistics, as NumPy does for `vllm bench serve`.
static double compute_quantile(const LatencyHistogram *histogram, double fraction) {
    double rank = fraction * (histogram->count - 1);
    double below = get_sample_by_rank(histogram, floor(rank));
    double above = get_sample_by_rank(histogram, ceil(rank));
    return below + (rank - floor(rank)) * (above - below);
}

Percentiles compute_percentiles(const LatencyHistogram *histogram) {
    if (histogram->count == 0)
        return (Percentiles){0};
    return (Percentiles){.mean = histogram->sum / histogram->count,
                         .median = compute_quantile(histogram, 0.5),
                         .p90 = compute_quantile(histogram, 0.9),
                         .p99 = compute_quantile(histogram, 0.99)};
}
