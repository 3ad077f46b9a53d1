// Matmuls: dense, ragged (grouped by expert), and quantized to 8 bits.
#include <string.h>

#include "hlo/ir.h"
#include "workload/graph/ops.h"

static NamedDims keep_dims(NamedDims dims, const char *names) {
    return remove_dims(dims, remove_dims(dims, names).names);
}

// XLA's order of a dot's result dimensions: batch, then lhs free, then rhs free.
static NamedDims infer_dot_dims(const Value *a, const Value *b, const char *names) {
    NamedDims left = keep_dims(a->dims, names), right = keep_dims(b->dims, names);
    NamedDims batch = keep_dims(left, right.names);
    return join_dims(join_dims(batch, left), right);
}

// Names a matmul after its scope, since matmuls dominate reports.
static Value *name_by_scope(Value *value) {
    if (!*value->scope)
        return value;
    const char *slash = strrchr(value->scope, '/');
    const char *last_part = slash ? slash + 1 : value->scope;
    value->name = format_string(value->graph->ctx, "%s_%s", last_part, value->pass);
    return value;
}

static const char *format_dot_dims(const Value *a, const Value *b, const char *kind, NamedDims dims) {
    Context *ctx = a->graph->ctx;
    if (!get_dims_rank(dims))
        return "";
    return format_string(ctx, ", lhs_%s_dims=%s, rhs_%s_dims=%s", kind,
                         format_dim_indices(ctx, a->dims, dims.names), kind,
                         format_dim_indices(ctx, b->dims, dims.names));
}

static Value *emit_dot(Value *a, Value *b, const char *names, ElementType type) {
    if (!strcmp(infer_dot_dims(b, a, names).names, names)) { // swapping them saves a transpose
        Value *first = b;
        b = a;
        a = first;
    }
    NamedDims shared = keep_dims(a->dims, b->dims.names);
    const char *attributes =
        format_string(a->graph->ctx, "%s%s", format_dot_dims(a, b, "batch", keep_dims(shared, names)),
                      format_dot_dims(a, b, "contracting", remove_dims(shared, names)));
    return name_by_scope(
        emit_value(a->graph, "dot", type, infer_dot_dims(a, b, names), VALUES(a, b), attributes));
}

// The first dimension of `a` is ragged. Either `b` or the result has one matrix per group.
static Value *emit_ragged_dot(Value *a, Value *b, const char *names, ElementType type, Value *group_sizes) {
    bool grouped_result = names[0] == group_sizes->dims.names[0];
    if (grouped_result && find_dim(a->dims, names[1]) < 0)
        return emit_ragged_dot(b, a, names, type, group_sizes);
    NamedDims dims = infer_dot_dims(a, b, names);
    if (grouped_result)
        dims = join_dims(group_sizes->dims, dims);
    NamedDims contracted = remove_dims(keep_dims(a->dims, b->dims.names), names);
    const char *attributes = format_string(
        a->graph->ctx, "%s, lhs_ragged_dims={0}%s, frontend_attributes={" RAGGED_TILING "=\"tuned\"}",
        format_dot_dims(a, b, "contracting", contracted), grouped_result ? "" : ", rhs_group_dims={0}");
    return name_by_scope(
        emit_value(a->graph, "ragged-dot", type, dims, VALUES(a, b, group_sizes), attributes));
}

static double get_max_representable(ElementType type) {
    return type == TYPE_S8 ? 127 : 448; // of f8e4m3fn
}

Value *emit_quantize(Value *x, Value *factor, ElementType type) {
    Value *scaled = emit_multiply(x, factor);
    if (type == TYPE_S8)
        scaled = emit_unary("round-nearest-even", scaled);
    return attach_pullback(stop_gradient(emit_convert(scaled, type)), pass_gradient, VALUES(x), nullptr);
}

// A matmul operand, converted to the matmul's precision.
typedef struct {
    Value *value;
    Value *factor; // the quantization scale, or nullptr
} ScaledOperand;

// Absmax quantization along the dimensions `names`.
static ScaledOperand quantize_operand(Value *x, ElementType precision, const char *names) {
    if (x->type == precision || precision == TYPE_BF16)
        return (ScaledOperand){emit_convert(x, precision), nullptr};
    Value *max_abs = emit_max(emit_unary("abs", x), names);
    Value *factor = emit_binary("divide", emit_scalar_like(x, get_max_representable(precision)), max_abs);
    return (ScaledOperand){emit_quantize(x, factor, precision), factor};
}

// Emits the dot, and divides its result by the operands' scales.
static Value *emit_scaled_dot(ScaledOperand a, ScaledOperand b, const char *names, MatmulOptions options) {
    ElementType accumulator_type = options.precision == TYPE_S8 ? TYPE_S32 : TYPE_BF16;
    Value *y = options.group_sizes
                   ? emit_ragged_dot(a.value, b.value, names, accumulator_type, options.group_sizes)
                   : emit_dot(a.value, b.value, names, accumulator_type);
    y = emit_convert(y, TYPE_BF16);
    if (a.factor && b.factor && !get_dims_rank(a.factor->dims)) // two scalars take one division
        return emit_transpose(emit_binary("divide", y, emit_multiply(a.factor, b.factor)), names);
    if (a.factor)
        y = emit_binary("divide", y, a.factor);
    if (b.factor)
        y = emit_binary("divide", y, b.factor);
    return emit_transpose(y, names);
}

typedef struct {
    MatmulOptions options;
    ScaledOperand per_tensor_scaled[3]; // the two operands and the gradient, with per-tensor scaling
} MatmulState;

constexpr int GRADIENT_INDEX = 2;

// fp8 has per-tensor scales. int8, as in AQT, has a scale per row along the contraction, so the two matmuls
// of the backward pass quantize their operands again.
static ScaledOperand get_scaled_operand(MatmulState *matmul, int operand_index, Value *x,
                                        const char *result_names) {
    ElementType precision = matmul->options.precision;
    if (precision == TYPE_S8)
        return quantize_operand(x, precision, remove_dims(x->dims, result_names).names);
    if (!matmul->per_tensor_scaled[operand_index].value)
        matmul->per_tensor_scaled[operand_index] = quantize_operand(x, precision, x->dims.names);
    return matmul->per_tensor_scaled[operand_index];
}

static Value *differentiate_matmul(Value *y, int input_index, Value *gradient) {
    MatmulState *matmul = y->saved;
    const char *names = y->inputs.items[input_index]->dims.names;
    int other_index = 1 - input_index;
    ScaledOperand first = get_scaled_operand(matmul, GRADIENT_INDEX, gradient, names);
    ScaledOperand second = get_scaled_operand(matmul, other_index, y->inputs.items[other_index], names);
    return emit_scaled_dot(first, second, names, matmul->options);
}

Value *emit_matmul(Value *x, Value *weights, const char *names, MatmulOptions options) {
    MatmulState *matmul = NEW(x->graph->ctx, MatmulState);
    matmul->options = options;
    ScaledOperand first = get_scaled_operand(matmul, 0, x, names);
    ScaledOperand second = get_scaled_operand(matmul, 1, weights, names);
    Value *y = emit_scaled_dot(first, second, names, options);
    return attach_pullback(stop_gradient(y), differentiate_matmul, VALUES(x, weights), matmul);
}

Value *emit_einsum(Value *a, Value *b, const char *names) {
    return emit_matmul(a, b, names, (MatmulOptions){.precision = TYPE_BF16});
}
