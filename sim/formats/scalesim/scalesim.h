// Readers of SCALE-Sim's .cfg files and layer ("topology") files, which list convolutions or M, N, K GEMMs.
#pragma once

#include "base/file.h"
#include "base/list.h"

constexpr int MAX_LAYER_COUNT = 100000;

// A GEMM is the 1 x 1 convolution of an M x 1 image with K channels and N filters. Sizes include padding.
typedef struct {
    const char *name;
    int line;
    int64_t batch, height, width, channel_count;
    int64_t filter_height, filter_width, filter_count;
    int64_t row_stride, column_stride;
    int64_t group_count; // channel_count and filter_count are per group
} ScalesimLayer;

typedef LIST(ScalesimLayer) ScalesimLayerList;

// Returns at least one layer.
ScalesimLayerList read_layer_file(Context *ctx, Source source);

// Returns a convolution's output size along one axis. SCALE-Sim also counts a last window that extends past
// the input (`counts_partial_window`).
static inline int64_t compute_output_size(int64_t input, int64_t filter, int64_t stride,
                                          bool counts_partial_window) {
    return (input - filter + (counts_partial_window ? stride - 1 : 0)) / stride + 1;
}

// Examines only the start of `source`, and also returns true for a layer file with errors.
bool is_layer_file(Source source);

// Returns HLO text with one independent bf16 dot or convolution per layer, named after the layer.
const char *convert_layer_file_to_hlo(Context *ctx, Source source);

// SCALE-Sim's .cfg files, of version 2 or 3.
typedef struct {
    int row_count, column_count;
    const char *dataflow; // "ws", "os" or "is"
} ScalesimConfig;

// Warns about each setting that affects SCALE-Sim's results but is not modeled here.
ScalesimConfig read_scalesim_config(Context *ctx, Source source);
