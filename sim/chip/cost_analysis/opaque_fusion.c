// Fusions without a body. A profile gives their operands, results, FLOPs and bytes, from which the matmul is
// inferred.
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "chip/cost_analysis/algorithms.h"
#include "chip/cost_analysis/usage.h"
#include "chip/layout.h"

// Limits the exhaustive search over subsets of an array's dimensions.
constexpr int MAX_SEARCHED_RANK = 6;

static int64_t compute_subset_size(const Shape *shape, unsigned subset) {
    int64_t size = 1;
    for (int i = 0; i < shape->rank; i++)
        size *= subset >> i & 1 ? shape->dims[i] : 1;
    return size;
}

typedef struct {
    GemmShape gemm;
    int weights_index; // operand index; -1 if none matches
    double flops;
} InferredGemm;

// Searches for an operand and a subset of its dimensions (K) that explain at least 80% of the declared FLOPs.
static void infer_gemm_for_result(const Instruction *fusion, const Shape *result, InferredGemm *best) {
    for (int i = 0; i < result->element_count; i++)
        infer_gemm_for_result(fusion, result->elements[i], best);
    int64_t output_elements = result->type == TYPE_TUPLE ? 0 : count_shape_elements(result);
    double declared = fusion->attributes->declared_flops;
    for (int i = 0; i < fusion->operands.count && output_elements > 1; i++) {
        const Shape *weights = get_operand(fusion, i)->shape;
        if (weights->rank < 2 || weights->rank > MAX_SEARCHED_RANK || !count_shape_elements(weights))
            continue;
        for (unsigned subset = 1; subset < 1U << weights->rank; subset++) {
            int64_t k = compute_subset_size(weights, subset), n = count_shape_elements(weights) / k;
            double flops = 2 * (double)output_elements * (double)k;
            bool is_better = flops > best->flops || (flops == best->flops && best->gemm.n == 1);
            if (output_elements % n == 0 && flops <= declared && flops > 0.8 * declared && is_better)
                *best = (InferredGemm){{.batch = 1, .m = output_elements / n, .n = n, .k = k}, i, flops};
        }
    }
}

static InferredGemm infer_gemm(const Chip *chip, const Instruction *fusion) {
    constexpr int MAX_SEARCHED_OPERANDS = 256;
    InferredGemm inferred = {.weights_index = -1};
    if (fusion->operands.count <= MAX_SEARCHED_OPERANDS)
        infer_gemm_for_result(fusion, fusion->shape, &inferred);
    ElementType type = TYPE_BF16;
    if (inferred.weights_index >= 0) {
        type = get_operand(fusion, inferred.weights_index)->shape->type;
    } else { // a convolution, a batched or a reduced matmul: assume an MXU-aligned cubic GEMM
        inferred.flops = fusion->attributes->declared_flops;
        int64_t cube_root = max_int(1, (int64_t)fmin(cbrt(inferred.flops / 2), 1e9));
        int64_t n = round_up(cube_root, chip->mxu_columns), k = round_up(cube_root, chip->mxu_rows);
        double m = ceil(inferred.flops / 2 / (double)n / (double)k);
        inferred.gemm = (GemmShape){.batch = 1, .m = (int64_t)fmin(m, 1e12), .n = n, .k = k};
    }
    set_gemm_types(chip, &inferred.gemm, type == TYPE_F16 ? type : TYPE_BF16, type, 0);
    return inferred;
}

static OperandRole infer_operand_role(const Instruction *fusion, const InferredGemm *inferred, int index) {
    if (inferred->weights_index < 0)
        return ROLE_EPILOGUE;
    if (index == inferred->weights_index)
        return ROLE_RHS;
    // The input of a gated activation is two concatenated halves.
    double size = (double)count_shape_elements(get_operand(fusion, index)->shape);
    double input_elements = (double)inferred->gemm.m * (double)inferred->gemm.k;
    return size == input_elements || size == 2 * input_elements ? ROLE_LHS : ROLE_EPILOGUE;
}

static double sum_clamped_bytes(const Shape *shape, double limit) {
    double bytes = shape->type == TYPE_TUPLE ? 0 : fmin(limit, (double)get_shape_bytes(shape));
    for (int i = 0; i < shape->element_count; i++)
        bytes += sum_clamped_bytes(shape->elements[i], limit);
    return bytes;
}

static double sum_clamped_op_bytes(const Instruction *op, double limit) {
    double bytes = sum_clamped_bytes(op->shape, limit);
    for (int i = 0; i < op->operands.count; i++)
        bytes += sum_clamped_bytes(get_operand(op, i)->shape, limit);
    return bytes;
}

// If the arrays total more than the declared bytes, the largest are sliced or updated in place. Bisects for
// the per-array byte limit at which the total equals the declared bytes.
static double find_accessed_bytes_limit(const Instruction *op) {
    constexpr int BISECTION_STEP_COUNT = 40;
    double declared = op->attributes->has_declared_cost ? op->attributes->declared_bytes : 0;
    if (declared <= 0 || sum_clamped_op_bytes(op, INFINITY) <= declared)
        return INFINITY;
    double low = 0, high = declared;
    for (int i = 0; i < BISECTION_STEP_COUNT; i++) {
        double middle = (low + high) / 2;
        if (sum_clamped_op_bytes(op, middle) > declared)
            high = middle;
        else
            low = middle;
    }
    return high;
}

static double get_accessed_fraction(const Shape *array, double limit) {
    return fmin(1, limit / fmax(1, (double)get_shape_bytes(array)));
}

static void add_results(const Chip *chip, RoleUsage *role_usage, const Shape *shape, double limit,
                        bool is_computed) {
    for (int i = 0; i < shape->element_count; i++)
        add_results(chip, role_usage, shape->elements[i], limit, is_computed);
    if (shape->type != TYPE_TUPLE)
        add_output(chip, role_usage, shape, get_accessed_fraction(shape, limit), is_computed);
}

// A custom fusion of a table and a list of indices is a gather, or with updates a scatter.
static void add_indexing(const Chip *chip, const Instruction *fusion, OpResourceUsage *usage) {
    const Shape *indices = nullptr, *data = nullptr;
    for (int i = 0; i < fusion->operands.count; i++) {
        const Shape *shape = get_operand(fusion, i)->shape;
        if (shape->type == TYPE_S32 && shape->rank == 1 && shape->memory_space <= SPACE_VMEM && i <= 1)
            indices = shape;
        else if (shape->rank > 0 && (!data || count_shape_elements(shape) > count_shape_elements(data)))
            data = shape;
    }
    if (!indices || !data || fusion->shape->rank < 1)
        return;
    bool is_gather = fusion->shape->dims[0] == indices->dims[0];
    double index_count = (double)indices->dims[0];
    if (is_gather)
        add_row_transfers(chip, data, fusion->shape, index_count, &usage->roles[ROLE_EPILOGUE], usage);
    else
        add_row_updates(chip, fusion->shape, data, index_count, &usage->roles[ROLE_EPILOGUE], usage);
}

static bool is_category(const Instruction *op, const char *category) {
    return op->attributes->declared_category && !strcmp(op->attributes->declared_category, category);
}

// A fusion with no FLOPs whose result and operand have different tilings is a relayout.
static void add_relayout(const Instruction *fusion, RoleUsage *role_usage) {
    if (fusion->operands.count != 1 || fusion->shape->rank < 2 || get_operand(fusion, 0)->shape->rank < 2)
        return;
    const Shape *from = get_operand(fusion, 0)->shape, *to = fusion->shape;
    if (get_shape_tile(from).rows != get_shape_tile(to).rows &&
        count_shape_elements(from) == count_shape_elements(to))
        role_usage->vector.shuffles += fmax(count_array_registers(from), count_array_registers(to));
}

// `flops` counts elements, so register padding increases the ALU op count.
static void add_arithmetic(const Instruction *op, double flops, double lhs_elements, OpResourceUsage *usage) {
    const Shape *result = find_largest_array(op->shape);
    double register_capacity = REGISTER_VALUES,
           input_elements = (double)usage->gemm.m * (double)usage->gemm.k;
    double elements_per_register =
        result->rank < 2
            ? register_capacity
            : fmax(1, (double)count_shape_elements(result) / fmax(1, count_array_registers(result)));
    VectorWork *vector = &usage->roles[lhs_elements > input_elements ? ROLE_LHS : ROLE_EPILOGUE].vector;
    vector->alu += flops / elements_per_register;
    vector->transcendental += op->attributes->declared_transcendentals / register_capacity;
}

// FLOP counts leave out the sigmoid of a gated activation.
static void add_gated_activation(const Instruction *op, const InferredGemm *inferred,
                                 OpResourceUsage *usage) {
    const VectorWork sigmoid = {.alu = 6, .transcendental = 2};
    double input_elements = (double)inferred->gemm.m * (double)inferred->gemm.k;
    for (int i = 0; i < op->operands.count; i++)
        if (infer_operand_role(op, inferred, i) == ROLE_LHS &&
            (double)count_shape_elements(get_operand(op, i)->shape) > input_elements)
            add_vector_work(&usage->roles[ROLE_LHS].vector, &sigmoid, input_elements / REGISTER_VALUES);
}

OpResourceUsage infer_declared_usage(ChipModel *model, const Instruction *op) {
    const double min_matmul_intensity = 30; // FLOP/B; above that of any elementwise fusion
    const Chip *chip = model->chip;
    double flops = op->attributes->declared_flops;
    InferredGemm inferred = {.weights_index = -1};
    bool is_declared_matmul = flops > 0 && is_category(op, "convolution fusion");
    if (is_declared_matmul || flops > min_matmul_intensity * sum_clamped_op_bytes(op, INFINITY))
        inferred = infer_gemm(chip, op);
    OpResourceUsage usage = {.gemm = inferred.gemm, .flops = inferred.flops};

    double limit = find_accessed_bytes_limit(op), lhs_elements = 0;
    for (int i = 0; i < op->operands.count; i++) {
        const Shape *shape = get_operand(op, i)->shape;
        OperandRole role = infer_operand_role(op, &inferred, i);
        if (role == ROLE_RHS && !needs_conversion(chip, shape->type))
            add_read(&usage.roles[role].traffic, shape, get_accessed_fraction(shape, limit));
        else
            add_input(chip, &usage.roles[role], shape, get_accessed_fraction(shape, limit), flops > 0);
        lhs_elements += role == ROLE_LHS ? (double)count_shape_elements(shape) : 0;
    }
    add_results(chip, &usage.roles[ROLE_EPILOGUE], op->shape, limit, flops > 0);
    add_arithmetic(op, flops - inferred.flops, lhs_elements, &usage);
    add_gated_activation(op, &inferred, &usage);
    if (is_category(op, "custom fusion"))
        add_indexing(chip, op, &usage);
    else if (flops == 0)
        add_relayout(op, &usage.roles[ROLE_EPILOGUE]);
    return usage;
}
