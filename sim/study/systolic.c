// Computes a layer's cycles in closed form, or with the control, SIMD or reference stepper.
#include "study/systolic.h"

#include <math.h>
#include <zlib.h>

#include "base/arithmetic.h"
#include "base/units.h"
#include "systolic/array.h"
#include "systolic/simd_stepper.h"

void make_operands(Context *ctx, const SystolicJob *job, int layer_index, Matrix *inputs, Matrix *weights) {
    GemmSize size = job->layers.items[layer_index].size;
    bool is_traceable = max_int(size.m, max_int(size.n, size.k)) <= MAX_TRACED_DIMENSION;
    uint64_t seed = job->seed + (uint64_t)layer_index;
    *inputs = job->inputs.words ? job->inputs
                                : create_random_matrix(ctx, job->type, size.m, size.k, is_traceable, &seed);
    *weights = job->weights.words ? job->weights
                                  : create_random_matrix(ctx, job->type, size.k, size.n, is_traceable, &seed);
}

// Each limit corresponds to tens of seconds on one core.
constexpr double MAX_SIMD_WORK = 1e12;
constexpr double MAX_REFERENCE_WORK = 4e9;
constexpr double MAX_REFERENCE_REGISTERS = 0x1p24;

const char *const systolic_method_names[] = {"formula", "control", "tuned", "reference", nullptr};

typedef struct {
    double cycles, simd_work; // of all layers
    double max_element_count; // of the largest matrix
} WorkEstimate;

static WorkEstimate estimate_work(const SystolicJob *job) {
    constexpr int MICROTILE_PADDING = 32;
    constexpr int FOLD_PADDING = 16;
    constexpr int LAYER_SETUP_WORK = 20000000; // in equivalent multiply-adds
    WorkEstimate work = {0};
    for (int i = 0; i < job->layers.count; i++) {
        SystolicMapping mapping = map_gemm_to_array(&job->array, job->dataflow, job->layers.items[i].size);
        double m = (double)mapping.size.m, n = (double)mapping.size.n, k = (double)mapping.size.k;
        double fold_count = job->dataflow == DATAFLOW_OS ? 1 : (double)mapping.row_tile_count;
        work.cycles += sum_cycles(compute_cycle_breakdown(&mapping));
        work.simd_work +=
            (m + MICROTILE_PADDING) * (n + MICROTILE_PADDING) * (k + FOLD_PADDING * fold_count) +
            LAYER_SETUP_WORK;
        work.max_element_count = fmax(work.max_element_count, fmax(m * n, fmax(m, n) * k));
    }
    return work;
}

// Returns a message if `work` exceeds the limits for computing values with `method`, or else nullptr.
static const char *check_stepper_limits(Context *ctx, const SystolicShape *array, WorkEstimate work,
                                        SystolicMethod method) {
    double register_count =
        (double)array->row_count * array->column_count *
        (double)(array->input_rows_per_cycle + min_int(array->weight_rows_per_cycle, array->row_count));
    if (work.max_element_count > (double)MAX_MATRIX_ELEMENTS)
        return format_string(ctx, "a matrix has %s elements, and the limit is %s",
                             format_count(ctx, work.max_element_count),
                             format_count(ctx, (double)MAX_MATRIX_ELEMENTS));
    if (work.simd_work > MAX_SIMD_WORK)
        return format_string(ctx, "the values take %.2g multiply-adds, and the limit is %.0e", work.simd_work,
                             MAX_SIMD_WORK);
    if (method == METHOD_REFERENCE &&
        (register_count > MAX_REFERENCE_REGISTERS || register_count * work.cycles > MAX_REFERENCE_WORK))
        return "the reference stepper would take too long; use --stepper tuned";
    return nullptr;
}

typedef struct {
    const SystolicJob *job;
    const SystolicMapping *mapping;
    int layer_index;
    SystolicMethod method;
    uint32_t checksum;
    Matrix product;
    CycleBreakdown cycles;
    bool has_overflow;
} LayerRun;

static CycleBreakdown step_reference(Context *ctx, const SystolicMapping *mapping, GemmOperands operands) {
    SystolicArray *array = create_systolic_array(ctx, mapping, operands);
    while (step_systolic_array(array))
        continue;
    return array->sequencer.cycles;
}

static void step_layer(Context *ctx, void *argument) {
    LayerRun *run = argument;
    const SystolicMapping *mapping = run->mapping;
    if (run->method == METHOD_CONTROL) {
        run->cycles = simulate_control_path(ctx, mapping);
        return;
    }
    Matrix inputs, weights,
        product = create_zero_matrix(ctx, run->job->type, mapping->size.m, mapping->size.n);
    make_operands(ctx, run->job, run->layer_index, &inputs, &weights);
    GemmOperands operands = arrange_operands(mapping->dataflow, inputs, weights, product);
    run->cycles = run->method == METHOD_SIMD
                      ? run_simd_stepper(ctx, mapping, operands, get_microtile_kernels(0), 0)
                      : step_reference(ctx, mapping, operands);
    size_t count = (size_t)(product.row_count * product.column_count);
    for (size_t i = 0; run->job->inputs.words && i < count; i++)
        run->has_overflow |= !isfinite(convert_word_to_double(product.type, product.words[i]));
    run->checksum = crc32_z(0, (const Bytef *)product.words, count * sizeof(Word));
    run->product = product;
}

SystolicMethod select_feasible_method(Context *ctx, const SystolicJob *job, SystolicMethod method,
                                      bool is_required) {
    WorkEstimate work = estimate_work(job);
    check_stepped_cycles(ctx, work.cycles);
    const char *reason =
        method == METHOD_CONTROL ? nullptr : check_stepper_limits(ctx, &job->array, work, method);
    if (reason && is_required)
        fail(ctx, "%s", reason);
    if (reason)
        add_warning(ctx, "only the array's control was stepped, without values: %s", reason);
    return reason ? METHOD_CONTROL : method;
}

LayerResult simulate_layer(Context *ctx, const SystolicJob *job, int layer_index, SystolicMethod method,
                           bool keeps_product) {
    SystolicMapping mapping =
        map_gemm_to_array(&job->array, job->dataflow, job->layers.items[layer_index].size);
    LayerRun run = {.job = job, .mapping = &mapping, .layer_index = layer_index, .method = method};
    if (method == METHOD_FORMULA)
        run.cycles = compute_cycle_breakdown(&mapping);
    else if (keeps_product)
        step_layer(ctx, &run);
    else
        run_in_child_context(ctx, step_layer, &run); // so that memory holds one layer's matrices at a time
    if (run.has_overflow)
        add_warning(ctx, "some sums overflowed f32");
    // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): no pointer to `mapping` is returned
    return (LayerResult){.fold_count = (double)mapping.row_tile_count * (double)mapping.column_tile_count,
                         .counts = compute_systolic_counts(&mapping, run.cycles, job->is_scalesim_compatible),
                         .checksum = run.checksum,
                         .product = keeps_product ? run.product : (Matrix){}};
}
