// The steppers against a naive GEMM, and the closed-form cycle count against the steppers.
#include "support/testing.h"

#include "systolic/mapping.h"
#include "systolic/simd_stepper.h"

typedef struct {
    SystolicMapping mapping;
    Matrix inputs, weights, expected;
} GemmCase;

// Sums each tile's range of K in order, and then adds the partial sums. Shares no arithmetic with the
// steppers.
static Word compute_reference_sum(const GemmCase *gemm, int64_t m, int64_t n) {
    int64_t depth = gemm->mapping.size.k;
    int64_t tile_depth = gemm->mapping.dataflow == DATAFLOW_OS ? depth : gemm->mapping.shape.row_count;
    float total = 0;
    int64_t integer_total = 0;
    for (int64_t first = 0; first < depth; first += tile_depth) {
        float partial_sum = 0;
        for (int64_t k = first; k < min_int(first + tile_depth, depth); k++) {
            Word a = *get_matrix_element(&gemm->inputs, m, k), b = *get_matrix_element(&gemm->weights, k, n);
            if (gemm->inputs.type == OPERAND_INT8)
                integer_total += (int64_t)(int32_t)a.integer * (int32_t)b.integer;
            else
                partial_sum += a.real * b.real;
        }
        total += partial_sum;
    }
    return gemm->inputs.type == OPERAND_INT8 ? (Word){.integer = (uint32_t)integer_total}
                                             : (Word){.real = total};
}

static GemmCase create_gemm_case(Context *ctx, SystolicShape shape, Dataflow dataflow, GemmSize size,
                                 uint64_t *seed) {
    OperandType type = (OperandType)draw_random_integer(seed, 0, OPERAND_TYPE_COUNT - 1);
    GemmCase gemm = {.mapping = map_gemm_to_array(&shape, dataflow, size)};
    gemm.inputs = create_random_matrix(ctx, type, size.m, size.k, false, seed);
    gemm.weights = create_random_matrix(ctx, type, size.k, size.n, false, seed);
    gemm.expected = create_zero_matrix(ctx, type, size.m, size.n);
    for (int64_t m = 0; m < size.m; m++)
        for (int64_t n = 0; n < size.n; n++)
            *get_matrix_element(&gemm.expected, m, n) = compute_reference_sum(&gemm, m, n);
    return gemm;
}

static SystolicShape generate_random_shape(uint64_t *seed, int max_dimension) {
    SystolicShape shape;
    shape.row_count = draw_random_integer(seed, 1, max_dimension);
    shape.column_count = draw_random_integer(seed, 1, max_dimension);
    shape.input_rows_per_cycle = draw_random_integer(seed, 1, 4);
    shape.weight_rows_per_cycle = draw_random_integer(seed, 1, 5);
    shape.has_shadow_weights = draw_random_integer(seed, 0, 1);
    return shape;
}

static GemmSize generate_random_size(uint64_t *seed, int max_dimension) {
    GemmSize size;
    size.m = draw_random_integer(seed, 1, max_dimension);
    size.n = draw_random_integer(seed, 1, max_dimension);
    size.k = draw_random_integer(seed, 1, max_dimension);
    return size;
}

static GemmOperands create_operands(Context *ctx, const GemmCase *gemm) {
    Matrix product =
        create_zero_matrix(ctx, gemm->expected.type, gemm->expected.row_count, gemm->expected.column_count);
    return arrange_operands(gemm->mapping.dataflow, gemm->inputs, gemm->weights, product);
}

static void check_result(const GemmCase *gemm, GemmOperands operands, CycleBreakdown actual) {
    CycleBreakdown expected = compute_cycle_breakdown(&gemm->mapping);
    assert_memory_equal(operands.product.words, gemm->expected.words,
                        gemm->expected.row_count * gemm->expected.column_count * sizeof(Word));
    assert_int_equal(actual.load, expected.load);
    assert_int_equal(actual.stream, expected.stream);
    assert_int_equal(actual.drain, expected.drain);
    assert_int_equal(actual.readout, expected.readout);
}

static void check_simd_stepper(Context *ctx, const GemmCase *gemm) {
    for (int i = 0; get_microtile_kernels(i); i++) {
        GemmOperands operands = create_operands(ctx, gemm);
        check_result(gemm, operands,
                     run_simd_stepper(ctx, &gemm->mapping, operands, get_microtile_kernels(i), 0));
    }
}

static void check_reference_stepper(Context *ctx, const GemmCase *gemm) {
    SystolicArray *array = create_systolic_array(ctx, &gemm->mapping, create_operands(ctx, gemm));
    while (step_systolic_array(array))
        continue;
    check_result(gemm, array->operands, array->sequencer.cycles);
    SystolicCounts counts =
        compute_systolic_counts(&gemm->mapping, compute_cycle_breakdown(&gemm->mapping), false);
    bool is_transposed = gemm->mapping.dataflow == DATAFLOW_IS;
    assert_int_equal(array->cycle, counts.cycles);
    assert_int_equal(is_transposed ? array->top_reads : array->left_reads, counts.input_reads);
    assert_int_equal(is_transposed ? array->left_reads : array->top_reads, counts.weight_reads);
    assert_int_equal(array->product_writes, counts.output_writes);
}

TEST(steppers_match_naive_gemm_and_closed_form_cycles) {
    uint64_t seed = 1;
    for (int i = 0; i < 300; i++) {
        SystolicShape shape = generate_random_shape(&seed, 9);
        GemmCase gemm = create_gemm_case(ctx, shape, (Dataflow)(i % DATAFLOW_COUNT),
                                         generate_random_size(&seed, 22), &seed);
        check_reference_stepper(ctx, &gemm);
        check_simd_stepper(ctx, &gemm);
    }
}

TEST(simd_stepper_is_correct_across_bursts_and_blocks) {
    static const GemmSize sizes[] = {{530, 35, 20}, {7, 1030, 40}, {33, 17, 530}, {257, 70, 257}};
    uint64_t seed = 2;
    for (int i = 0; i < COUNT_OF(sizes) * DATAFLOW_COUNT; i++) {
        GemmCase gemm = create_gemm_case(ctx, generate_random_shape(&seed, 300),
                                         (Dataflow)(i % DATAFLOW_COUNT), sizes[i / DATAFLOW_COUNT], &seed);
        check_simd_stepper(ctx, &gemm);
    }
}

TEST(simulated_cycles_match_closed_form_at_full_size) {
    uint64_t seed = 3;
    for (int i = 0; i < 200; i++) {
        SystolicShape shape = generate_random_shape(&seed, 256);
        shape.row_count += 32, shape.column_count += 32;
        GemmSize size = generate_random_size(&seed, i % 2 ? 1500 : 100);
        assert_int_equal(simulate_systolic_cycles(ctx, &shape, size, 0),
                         compute_systolic_cycles(&shape, size.m, size.n, size.k));
    }
}

TEST(shadow_weights_reach_the_peak_and_a_short_stream_waits_for_them) {
    SystolicShape v6e = {256, 256, 2, 2, true};
    assert_near(compute_systolic_cycles(&v6e, 8192, 8192, 8192), 8192.0 * 8192 * 8192 / (256 * 256 * 2),
                2e-4);
    assert_near(compute_systolic_cycles(&v6e, 8, 8192, 8192), 32 * 32 * 128,
                4e-3); // a 128-cycle load for each tile
}

static void step_oversized_gemm(Context *ctx, void *unused) {
    (void)unused;
    simulate_systolic_cycles(ctx, &(SystolicShape){128, 128, 1, 1, true},
                             (GemmSize){1 << 30, 1 << 30, 1 << 30}, 0);
}

TEST(excessive_cycle_count_is_rejected) {
    assert_contains(expect_failure(ctx, step_oversized_gemm, nullptr), "the limit is 4,000,000,000");
}

static double round_to_type(OperandType type, double value) {
    Word word;
    assert_true(round_operand(type, value, &word));
    return convert_word_to_double(type, word);
}

TEST(operands_round_to_nearest_even) {
    assert_true(round_to_type(OPERAND_BF16, 257) == 256 && round_to_type(OPERAND_BF16, 259) == 260);
    assert_true(round_to_type(OPERAND_BF16, 0.1) == 0.10009765625 && round_to_type(OPERAND_BF16, 0) == 0);
    assert_true(round_to_type(OPERAND_F8E4M3, 17) == 16 && round_to_type(OPERAND_F8E4M3, -464) == -448);
    assert_true(round_to_type(OPERAND_F8E4M3, 0.002) == 0x1p-9 &&
                round_to_type(OPERAND_F8E4M3, 0x1p-10) == 0);
    assert_true(round_to_type(OPERAND_F8E5M2, 9) == 8 && round_to_type(OPERAND_F8E5M2, 11) == 12);
    assert_true(round_to_type(OPERAND_INT8, -128) == -128 && round_to_type(OPERAND_INT8, 2.5) == 2);
    Word word;
    assert_false(round_operand(OPERAND_F8E4M3, 465, &word));
    assert_false(round_operand(OPERAND_INT8, 128, &word));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steppers_match_naive_gemm_and_closed_form_cycles),
        cmocka_unit_test(simd_stepper_is_correct_across_bursts_and_blocks),
        cmocka_unit_test(simulated_cycles_match_closed_form_at_full_size),
        cmocka_unit_test(shadow_weights_reach_the_peak_and_a_short_stream_waits_for_them),
        cmocka_unit_test(excessive_cycle_count_is_rejected),
        cmocka_unit_test(operands_round_to_nearest_even),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
