// The sizes and options of one matrix multiplication.
#include "base/text.h"
#include "commands/options/options.h"

typedef GemmConfig Config;

static void parse_gemm_type(Context *ctx, const Option *option, const char *text, void *field) {
    static const ElementType types[] = {TYPE_BF16, TYPE_F32, TYPE_F16, TYPE_F8E4M3FN, TYPE_S8, TYPE_S4};
    *(ElementType *)field = types[find_dtype(ctx, option->name, text, types, COUNT_OF(types))];
}

const Option gemm_options[] = {
    {"dtype", "TYPE", "operand type: bf16 (default), f32, f16, fp8, int8 or int4",
     PARSED_FIELD(type, parse_gemm_type)},
    {"precision", "LEVEL", "for f32: default, high or highest, which take 1, 3 and 6 bf16 passes",
     CHOICE_FIELD(precision, gemm_precision_names)},
    {},
};

constexpr int MAX_DIMENSION = 1 << 24;

[[noreturn]] static void fail_invalid_sizes(Context *ctx) {
    fail_usage(ctx,
               "give the product as MxNxK, such as 8x4096x1024 for an 8x1024 input times 1024x4096 weights, "
               "with each dimension from 1 to %d",
               MAX_DIMENSION);
}

static int64_t parse_dimension(Context *ctx, const char *text) {
    int64_t size;
    if (!parse_integer(text, &size) || size < 1 || size > MAX_DIMENSION)
        fail_invalid_sizes(ctx);
    return size;
}

GemmConfig parse_gemm_config(Context *ctx, const Request *request) {
    StringList sizes = split_string(ctx, to_lowercase(ctx, request->input ? request->input : ""), 'x');
    if (sizes.count != 3)
        fail_invalid_sizes(ctx);
    GemmConfig config = {.m = parse_dimension(ctx, sizes.items[0]),
                         .n = parse_dimension(ctx, sizes.items[1]),
                         .k = parse_dimension(ctx, sizes.items[2]),
                         .type = TYPE_BF16};
    parse_options(ctx, gemm_options, &request->settings, &config);
    return config;
}
