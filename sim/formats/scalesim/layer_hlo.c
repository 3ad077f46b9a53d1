// Converts a layer file to HLO, so that it can be simulated on a TPU generation.
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"
#include "base/map.h"
#include "formats/scalesim/scalesim.h"

// The result has no '.', so it cannot collide with the names that are formed by adding a suffix.
static char *make_hlo_identifier(Context *ctx, const char *name) {
    char *sanitized = format_string(ctx, "%s%.100s", isalpha((unsigned char)*name) ? "" : "layer_", name);
    for (char *c = sanitized; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-')
            *c = '_';
    return sanitized;
}

// Many files express a GEMM as a filter of height 1 that is as wide as its input.
static bool is_gemm(const ScalesimLayer *layer) {
    bool spans_full_rows =
        layer->filter_width == layer->width || (layer->filter_width == 1 && layer->column_stride == 1);
    return layer->group_count == 1 && layer->filter_height == 1 && layer->row_stride == 1 && spans_full_rows;
}

typedef struct {
    const char *input, *weights, *output; // shapes
    const char *opcode, *attributes;
} LayerOp;

static const char *format_matrix_shape(Context *ctx, int64_t row_count, int64_t column_count) {
    return format_string(ctx, "bf16[%" PRId64 ",%" PRId64 "]", row_count, column_count);
}

static const char *format_image_shape(Context *ctx, int64_t a, int64_t b, int64_t c, int64_t d) {
    return format_string(ctx, "bf16[%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]", a, b, c, d);
}

static LayerOp lower_layer(Context *ctx, const ScalesimLayer *layer) {
    int64_t height = compute_output_size(layer->height, layer->filter_height, layer->row_stride, false);
    int64_t width = compute_output_size(layer->width, layer->filter_width, layer->column_stride, false);
    if (is_gemm(layer)) {
        int64_t m = layer->batch * height * width;
        int64_t k = layer->filter_width * layer->channel_count;
        return (LayerOp){
            .input = format_matrix_shape(ctx, m, k),
            .weights = format_matrix_shape(ctx, k, layer->filter_count),
            .output = format_matrix_shape(ctx, m, layer->filter_count),
            .opcode = "dot",
            .attributes = "lhs_contracting_dims={1}, rhs_contracting_dims={0}",
        };
    }
    int64_t channel_count = layer->channel_count * layer->group_count;
    int64_t filter_count = layer->filter_count * layer->group_count;
    const char *attributes = format_string(ctx,
                                           "window={size=%" PRId64 "x%" PRId64 " stride=%" PRId64 "x%" PRId64
                                           "}, dim_labels=b01f_01io->b01f, feature_group_count=%" PRId64,
                                           layer->filter_height, layer->filter_width, layer->row_stride,
                                           layer->column_stride, layer->group_count);
    return (LayerOp){
        .input = format_image_shape(ctx, layer->batch, layer->height, layer->width, channel_count),
        .weights = format_image_shape(ctx, layer->filter_height, layer->filter_width, layer->channel_count,
                                      filter_count),
        .output = format_image_shape(ctx, layer->batch, height, width, filter_count),
        .opcode = "convolution",
        .attributes = attributes,
    };
}

const char *convert_layer_file_to_hlo(Context *ctx, Source source) {
    ScalesimLayerList layers = read_layer_file(ctx, source);
    Buffer text = buffer_new(ctx), shapes = buffer_new(ctx), names = buffer_new(ctx);
    Map used_names = {0};
    const char *slash = strrchr(source.name, '/');
    const char *file = slash ? slash + 1 : source.name;
    buffer_printf(&text, "HloModule %s\n\nENTRY %%layers.main {\n",
                  make_hlo_identifier(ctx, copy_string(ctx, file, strcspn(file, "."))));
    for (int i = 0; i < layers.count; i++) {
        const char *name = make_hlo_identifier(ctx, layers.items[i].name);
        if (map_get(&used_names, name, strlen(name)))
            name = format_string(ctx, "%s.%d", name, i);
        map_put(ctx, &used_names, name, strlen(name), name);
        LayerOp op = lower_layer(ctx, &layers.items[i]);
        buffer_printf(&text, "  %%%s.input = %s parameter(%d)\n", name, op.input, 2 * i);
        buffer_printf(&text, "  %%%s.weights = %s parameter(%d)\n", name, op.weights, 2 * i + 1);
        buffer_printf(&text, "  %%%s = %s %s(%%%s.input, %%%s.weights), %s, metadata={op_name=\"%s\"}\n",
                      name, op.output, op.opcode, name, name, op.attributes, name);
        buffer_printf(&shapes, "%s%s", i ? ", " : "", op.output);
        buffer_printf(&names, "%s%%%s", i ? ", " : "", name);
    }
    buffer_printf(&text, "  ROOT %%layers.outputs = (%s) tuple(%s)\n}\n", shapes.data, names.data);
    return text.data;
}
