// Factorizations and triangular solves. XLA processes a diagonal block of up to 128 columns one column at a
// time, stalling on cross-lane reductions, and then updates the trailing matrix with matmuls.
#include <math.h>

#include "chip/cost_analysis/algorithms.h"
#include "chip/layout.h"

// The work on one column of a block.
typedef struct {
    const char *target;
    double wait_count;      // dependent cross-lane reductions
    double alu, cross_lane; // for each register of the block
} BlockAlgorithm;

enum { BLOCK_CHOLESKY, BLOCK_INVERT_LOWER, BLOCK_INVERT_UPPER, BLOCK_QR, BLOCK_COMPACT_WY };

// Counted from the v6e bundles for f32[64,64] in Junyi-99/hlo-visualizer: 64 columns of 8 registers.
static const BlockAlgorithm block_algorithms[] = {
    [BLOCK_CHOLESKY] = {"Cholesky", 2, 3.1, 0.69},
    [BLOCK_INVERT_LOWER] = {"InvertDiagBlocksLowerTriangular", 1, 1.6, 0.58},
    [BLOCK_INVERT_UPPER] = {"InvertDiagBlocksUpperTriangular", 1, 1.6, 0.58},
    [BLOCK_QR] = {"QrDecompositionBlock", 2, 26, 1.1},
    [BLOCK_COMPACT_WY] = {"CompactWyHelper", 1, 1.4, 0.56},
};

// The FLOP count is `flops` x rows x columns x min(rows, columns), as for a square matrix.
static const struct {
    const char *target;
    double flops;
    int panel, diagonal_block; // indices in block_algorithms; -1 for none
} factorizations[] = {
    {"Qr", 4.0 / 3, BLOCK_QR, BLOCK_COMPACT_WY},
    {"ProductOfElementaryHouseholderReflectors", 4.0 / 3, -1, BLOCK_COMPACT_WY},
    {"LuDecomposition", 2.0 / 3, BLOCK_QR, BLOCK_INVERT_LOWER}, // pivoting is timed as QR
};

void add_highest_precision_flops(const Chip *chip, ElementType type, double flops, OpResourceUsage *usage) {
    constexpr int HIGHEST_PRECISION_PASS_COUNT = 6;
    GemmShape gemm = {};
    ElementType operand_type = element_types[type].bits < 32 ? TYPE_F32 : type;
    set_gemm_types(chip, &gemm, operand_type, operand_type, HIGHEST_PRECISION_PASS_COUNT);
    usage->other_mxu_cycles += (double)gemm.pass_count * flops / get_device_peak_flops(chip) * chip->clock *
                               get_cores_per_device(chip);
}

// An emulated type repeats each arithmetic op, and each sum for every word of an element.
static void add_columns(const Chip *chip, const BlockAlgorithm *algorithm, const Shape *matrices,
                        double column_count, double row_count, RoleUsage *role_usage) {
    double registers = ceil(row_count / SUBLANES), word_count = ceil(get_element_bits(matrices) / 32.0);
    double emulation_factor = fmax(1, count_register_work(chip, OP_MULTIPLY, matrices->type).alu);
    VectorWork column = {.alu = registers * algorithm->alu * emulation_factor,
                         .cross_lane = registers * algorithm->cross_lane * word_count,
                         .stall_cycles = algorithm->wait_count * word_count * get_cross_lane_latency(chip)};
    add_vector_work(&role_usage->vector, &column, column_count);
}

typedef struct {
    const Shape *shape;  // nullptr if the op has no operand that holds matrices
    double rows, order;  // order is min(rows, columns)
    double column_count; // on the diagonals of all the matrices
} Matrices;

static Matrices get_matrices(const Instruction *op) {
    const Shape *shape = op->operands.count ? get_operand(op, 0)->shape : nullptr;
    if (!shape || shape->rank < 2 || !count_shape_elements(shape))
        return (Matrices){};
    double rows = (double)shape->dims[shape->rank - 2], columns = (double)shape->dims[shape->rank - 1];
    return (Matrices){shape, rows, fmin(rows, columns),
                      (double)count_shape_elements(shape) / fmax(rows, columns)};
}

static void add_diagonal_blocks(const Chip *chip, int algorithm, const Matrices *matrices,
                                RoleUsage *role_usage) {
    add_columns(chip, &block_algorithms[algorithm], matrices->shape, matrices->column_count,
                fmin(matrices->order, LANES), role_usage);
}

bool add_block_factorization_usage(const Chip *chip, const Instruction *call, RoleUsage *role_usage) {
    Matrices matrices = get_matrices(call);
    for (int i = 0; matrices.shape && i < COUNT_OF(block_algorithms); i++)
        if (is_custom_call(call, block_algorithms[i].target)) {
            add_columns(chip, &block_algorithms[i], matrices.shape, matrices.column_count, matrices.rows,
                        role_usage);
            return true;
        }
    return false;
}

void add_triangular_usage(const Chip *chip, const Instruction *op, RoleUsage *role_usage,
                          OpResourceUsage *usage) {
    Matrices matrices = get_matrices(op);
    if (!matrices.shape)
        return;
    add_highest_precision_flops(chip, matrices.shape->type,
                                matrices.order * (double)count_shape_elements(op->shape), usage);
    if (op->opcode == OP_CHOLESKY)
        add_diagonal_blocks(chip, BLOCK_CHOLESKY, &matrices, role_usage);
    // A Cholesky factorization of several blocks solves for the panel below each one.
    if (op->opcode != OP_CHOLESKY || matrices.order > LANES)
        add_diagonal_blocks(chip, BLOCK_INVERT_LOWER, &matrices, role_usage);
}

// Jacobi's method has no panels: each round of a sweep rotates all of the matrix and of its vectors.
static void add_jacobi_sweeps(const Chip *chip, const Matrices *matrices, RoleUsage *role_usage) {
    constexpr int SWEEP_COUNT = 10;
    static const BlockAlgorithm rotation = {.wait_count = 2, .alu = 9, .cross_lane = 2};
    add_columns(chip, &rotation, matrices->shape, SWEEP_COUNT * matrices->order,
                SUBLANES * count_array_registers(matrices->shape), role_usage);
}

bool add_factorization_usage(const Chip *chip, const Instruction *call, RoleUsage *role_usage,
                             OpResourceUsage *usage) {
    Matrices matrices = get_matrices(call);
    if (!matrices.shape)
        return false;
    if (is_custom_call(call, "Eigh")) {
        add_jacobi_sweeps(chip, &matrices, role_usage);
        return true;
    }
    for (int i = 0; i < COUNT_OF(factorizations); i++) {
        if (!is_custom_call(call, factorizations[i].target))
            continue;
        double flops =
            factorizations[i].flops * (double)count_shape_elements(matrices.shape) * matrices.order;
        add_highest_precision_flops(chip, matrices.shape->type, flops, usage);
        // Panels shrink toward the last column.
        if (factorizations[i].panel >= 0)
            add_columns(chip, &block_algorithms[factorizations[i].panel], matrices.shape,
                        matrices.column_count, matrices.rows - fmax(0, matrices.order - LANES) / 2,
                        role_usage);
        add_diagonal_blocks(chip, factorizations[i].diagonal_block, &matrices, role_usage);
        return true;
    }
    return false;
}
