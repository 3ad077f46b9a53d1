// ResNet-50 v1.5 (He et al.), with batch statistics taken on each device. Dimensions: b batch, y and x
// position, c channel; of a kernel, i input and o output channel.
#include <inttypes.h>

#include "base/arithmetic.h"
#include "workload/step_builder.h"

constexpr int CLASS_COUNT = 1000;

// The same along y and x.
typedef struct {
    int64_t size, stride;
    int64_t low, high; // padding
    int64_t input_dilation, kernel_dilation;
    bool reversed;
} SquareWindow;

// SAME padding: the output size is ceil(input / stride).
static SquareWindow create_same_padding_window(int64_t input, int64_t size, int64_t stride) {
    int64_t output = ceil_div(input, stride);
    int64_t padding = max_int((output - 1) * stride + size - input, 0);
    return (SquareWindow){.size = size,
                          .stride = stride,
                          .low = padding / 2,
                          .high = padding - padding / 2,
                          .input_dilation = 1,
                          .kernel_dilation = 1};
}

static NamedDims get_strided_dims(NamedDims dims, int64_t stride) {
    int64_t side = ceil_div(dims.size[find_dim(dims, 'y')], stride);
    return resize_dim(resize_dim(dims, 'y', side), 'x', side);
}

static Value *emit_convolution(Value *a, Value *b, NamedDims dims, SquareWindow w, const char *labels) {
    const char *attributes = format_string(
        a->graph->ctx,
        ", window={size=%" PRId64 "x%" PRId64 " stride=%" PRId64 "x%" PRId64 " pad=%" PRId64 "_%" PRId64
        "x%" PRId64 "_%" PRId64 " lhs_dilate=%" PRId64 "x%" PRId64 " rhs_dilate=%" PRId64 "x%" PRId64
        "%s}, dim_labels=%s",
        w.size, w.size, w.stride, w.stride, w.low, w.high, w.low, w.high, w.input_dilation, w.input_dilation,
        w.kernel_dilation, w.kernel_dilation, w.reversed ? " rhs_reversal=1x1" : "", labels);
    return emit_value(a->graph, "convolution", TYPE_BF16, dims, VALUES(a, b), attributes);
}

// Both gradients are convolutions, as JAX emits them, with the output gradient dilated by the stride. It is
// convolved with the reversed kernel for the input's gradient, and with the input for the kernel's.
static Value *differentiate_convolution(Value *y, int input_index, Value *gradient) {
    Value *x = y->inputs.items[0], *kernel = y->inputs.items[1];
    const SquareWindow *w = y->saved;
    int64_t side = get_dim_size(x, 'y');
    int64_t dilated_size = (get_dim_size(y, 'y') - 1) * w->stride + 1;
    if (input_index == 0) {
        SquareWindow gradient_window = {.size = w->size,
                                        .stride = 1,
                                        .low = w->size - 1 - w->low,
                                        .high = side - dilated_size + w->low,
                                        .input_dilation = w->stride,
                                        .kernel_dilation = 1,
                                        .reversed = true};
        return emit_convolution(gradient, kernel, x->dims, gradient_window, "b01f_01oi->b01f");
    }
    SquareWindow gradient_window = {.size = get_dim_size(y, 'y'),
                                    .stride = 1,
                                    .low = w->low,
                                    .high = dilated_size + w->size - 1 - side - w->low,
                                    .input_dilation = 1,
                                    .kernel_dilation = w->stride};
    return emit_convolution(x, gradient, kernel->dims, gradient_window, "f01b_i01o->01bf");
}

static Value *apply_batch_norm(StepBuilder *step, Value *x) {
    Context *ctx = step->graph->ctx;
    const char *name = step->graph->scope;
    NamedDims channels = DIMS("c", get_dim_size(x, 'c'));
    Value *scale = use_weight(step, format_string(ctx, "%s_scale", name), channels, TYPE_BF16);
    Value *bias = use_weight(step, format_string(ctx, "%s_bias", name), channels, TYPE_BF16);
    if (step->model->phase == PHASE_TRAIN) {
        double inverse_count = (double)channels.size[0] / (double)count_dims_elements(x->dims);
        Value *x_f32 = emit_convert(x, TYPE_F32);
        Value *mean = emit_scale(emit_sum(x_f32, "byx"), inverse_count);
        Value *squares = emit_scale(emit_sum(emit_multiply(x_f32, x_f32), "byx"), inverse_count);
        Value *variance = emit_subtract(squares, emit_multiply(mean, mean));
        Value *factor = emit_unary("rsqrt", emit_add(variance, emit_scalar_like(variance, 1e-5)));
        x = emit_convert(emit_multiply(emit_subtract(x_f32, mean), factor), TYPE_BF16);
    }
    return emit_add(emit_multiply(x, scale), bias);
}

static Value *build_conv_batch_norm(StepBuilder *step, Value *x, const char *name, int64_t size,
                                    int64_t stride, int64_t channels) {
    step->graph->scope = name;
    NamedDims kernel_dims = DIMS("yxio", size, size, get_dim_size(x, 'c'), channels);
    Value *kernel = emit_convert(use_weight(step, name, kernel_dims, TYPE_BF16), TYPE_BF16);
    SquareWindow window = create_same_padding_window(get_dim_size(x, 'y'), size, stride);
    NamedDims dims = resize_dim(get_strided_dims(x->dims, stride), 'c', channels);
    Value *y = emit_convolution(x, kernel, dims, window, "b01f_01io->b01f");
    step->forward_flops +=
        2 * (double)step->model->batch *
        (double)(get_dim_size(y, 'y') * get_dim_size(y, 'x') * count_dims_elements(kernel_dims));
    attach_pullback(y, differentiate_convolution, VALUES(x, kernel),
                    copy_array(x->graph->ctx, &window, 1, sizeof window));
    return apply_batch_norm(step, y);
}

static Value *differentiate_max_pool(Value *y, int input_index, Value *gradient) {
    Value *x = y->inputs.items[input_index];
    add_subcomputation(x->graph, "at_least {\n  a = bf16[] parameter(0)\n  b = bf16[] parameter(1)\n"
                                 "  ROOT larger = pred[] compare(a, b), direction=GE\n}\n");
    declare_reducer(x->graph, "add", TYPE_BF16); // defines add_bf16
    return emit_value(
        x->graph, "select-and-scatter", TYPE_BF16, x->dims, VALUES(x, gradient, emit_scalar_like(x, 0)),
        format_string(x->graph->ctx, "%s, select=at_least, scatter=add_bf16", (char *)y->saved));
}

// The input follows a ReLU, so 0 is the identity of the maximum.
static Value *apply_max_pool(Value *x) {
    Graph *graph = x->graph;
    SquareWindow w = create_same_padding_window(get_dim_size(x, 'y'), 3, 2);
    char *window = format_string(graph->ctx,
                                 ", window={size=1x3x3x1 stride=1x2x2x1 pad=0_0x%" PRId64 "_%" PRId64
                                 "x%" PRId64 "_%" PRId64 "x0_0}",
                                 w.low, w.high, w.low, w.high);
    Value *y = emit_value(
        graph, "reduce-window", TYPE_BF16, get_strided_dims(x->dims, 2), VALUES(x, emit_scalar_like(x, 0)),
        format_string(graph->ctx, "%s%s", window, declare_reducer(graph, "maximum", TYPE_BF16)));
    return attach_pullback(y, differentiate_max_pool, VALUES(x), window);
}

static Value *build_bottleneck_block(StepBuilder *step, Value *x, int stage, int block) {
    Context *ctx = step->graph->ctx;
    const char *name = format_string(ctx, "stage%d_block%d", stage + 1, block + 1);
    int64_t width = 64 << stage;
    int64_t stride = stage > 0 && block == 0 ? 2 : 1; // each later stage begins by halving the image
    Value *y = emit_relu(build_conv_batch_norm(step, x, format_string(ctx, "%s_reduce", name), 1, 1, width));
    y = emit_relu(build_conv_batch_norm(step, y, format_string(ctx, "%s_spatial", name), 3, stride, width));
    y = build_conv_batch_norm(step, y, format_string(ctx, "%s_expand", name), 1, 1, 4 * width);
    if (block == 0)
        x = build_conv_batch_norm(step, x, format_string(ctx, "%s_shortcut", name), 1, stride, 4 * width);
    return emit_relu(emit_add(x, y));
}

static Value *build_resnet_logits(StepBuilder *step) {
    static const int blocks[] = {3, 4, 6, 3};
    int64_t side = step->model->image_size;
    Value *x =
        declare_input(step, "images", TYPE_BF16, DIMS("byxc", get_device_batch(step->model), side, side, 3));
    x = apply_max_pool(emit_relu(build_conv_batch_norm(step, x, "stem", 7, 2, 64)));
    for (int stage = 0; stage < COUNT_OF(blocks); stage++)
        for (int block = 0; block < blocks[stage]; block++)
            x = build_bottleneck_block(step, x, stage, block);
    step->graph->scope = "classifier";
    x = emit_scale(emit_sum(x, "yx"), 1 / (double)(get_dim_size(x, 'y') * get_dim_size(x, 'x')));
    NamedDims dims = DIMS("co", get_dim_size(x, 'c'), CLASS_COUNT);
    step->forward_flops += 2 * (double)step->model->batch * (double)count_dims_elements(dims);
    x = emit_einsum(x, use_weight(step, "classifier", dims, TYPE_BF16), "bo");
    return emit_add(x, use_weight(step, "classifier_bias", DIMS("o", CLASS_COUNT), TYPE_BF16));
}

static Value *build_classification_loss(StepBuilder *step, void *unused) {
    (void)unused;
    Value *logits = build_resnet_logits(step);
    step->graph->scope = "loss";
    Value *labels = declare_input(step, "labels", TYPE_S32, DIMS("b", get_dim_size(logits, 'b')));
    return build_cross_entropy(step, logits, labels, 0);
}

void build_resnet(StepBuilder *step) {
    if (step->model->phase == PHASE_FORWARD) {
        add_graph_output(build_resnet_logits(step), nullptr);
        return;
    }
    compute_gradients(step, build_classification_loss, nullptr);
    update_weights(step, OPTIMIZER_MOMENTUM);
}
