// The kernels for one instruction set. microtile.c defines NAMED, TARGET, ROWS and LANES, and includes this
// file.

typedef float NAMED(Vector) __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t NAMED(Integers) __attribute__((vector_size(4 * LANES)));
#define Vector NAMED(Vector)
#define Integers NAMED(Integers)
#define INLINE TARGET static inline __attribute__((always_inline))

INLINE Vector NAMED(add)(bool is_integer, Vector a, Vector b) {
    if (is_integer)
        return (Vector)((Integers)a + (Integers)b);
    return a + b;
}

INLINE Vector NAMED(multiply)(bool is_integer, Vector a, Vector b) {
    if (is_integer)
        return (Vector)((Integers)a * (Integers)b);
    return a * b;
}

// `vertical` moves down: partial sums if weights are stationary, and weights if sums are stationary.
INLINE void NAMED(step)(bool is_integer, bool is_output_stationary, Word *stationary_words, const Word *left,
                        int64_t left_stride, Word *boundary_words, int64_t cycle_count) {
    Vector *saved = (Vector *)stationary_words, *boundary = (Vector *)boundary_words;
    Vector stationary[ROWS][MICROTILE_VECTOR_COUNT], vertical[ROWS][MICROTILE_VECTOR_COUNT];
    UNROLLED for (int row = 0; row < ROWS; row++) UNROLLED for (int v = 0; v < MICROTILE_VECTOR_COUNT; v++) {
        stationary[row][v] = saved[row * MICROTILE_VECTOR_COUNT + v];
        vertical[row][v] = (Vector){0};
    }
    for (int64_t cycle = 0; cycle < cycle_count; cycle++) {
        UNROLLED for (int row = ROWS - 1; row >= 0; row--) {
            Vector streamed = *(const Vector *)(left + row * left_stride + row - cycle);
            KEEP_IN_REGISTER(streamed);
            UNROLLED for (int v = 0; v < MICROTILE_VECTOR_COUNT; v++) {
                Vector above = row > 0 ? vertical[row - 1][v] : boundary[cycle * MICROTILE_VECTOR_COUNT + v];
                if (is_output_stationary) {
                    vertical[row][v] = above;
                    stationary[row][v] = NAMED(add)(is_integer, stationary[row][v],
                                                    NAMED(multiply)(is_integer, streamed, above));
                } else {
                    vertical[row][v] = NAMED(add)(is_integer, above,
                                                  NAMED(multiply)(is_integer, streamed, stationary[row][v]));
                }
            }
        }
        UNROLLED for (int v = 0; !is_output_stationary && v < MICROTILE_VECTOR_COUNT; v++)
            boundary[(cycle - (ROWS - 1)) * MICROTILE_VECTOR_COUNT + v] = vertical[ROWS - 1][v];
    }
    UNROLLED for (int row = 0; is_output_stationary && row < ROWS; row++)
        UNROLLED for (int v = 0; v < MICROTILE_VECTOR_COUNT; v++) saved[row * MICROTILE_VECTOR_COUNT + v] = stationary[row][v];
}

#define DEFINE_KERNELS(kind, is_integer)                                                                     \
    TARGET static void NAMED(kind##_operands)(Word * stationary, const Word *left, int64_t stride,           \
                                              Word *boundary, int64_t cycle_count) {                         \
        NAMED(step)(is_integer, false, stationary, left, stride, boundary, cycle_count);                     \
    }                                                                                                        \
    TARGET static void NAMED(kind##_sums)(Word * stationary, const Word *left, int64_t stride,               \
                                          Word *boundary, int64_t cycle_count) {                             \
        NAMED(step)(is_integer, true, stationary, left, stride, boundary, cycle_count);                      \
    }                                                                                                        \
    TARGET static void NAMED(kind##_add)(Word * totals, const Word *boundary, int64_t cycle_count) {         \
        for (int64_t i = 0; i < cycle_count * MICROTILE_VECTOR_COUNT; i++)                                            \
            ((Vector *)totals)[i] =                                                                          \
                NAMED(add)(is_integer, ((Vector *)totals)[i], ((const Vector *)boundary)[i]);                \
    }

DEFINE_KERNELS(float, false)
DEFINE_KERNELS(integer, true)

static const MicrotileKernels NAMED(kernels) = {
    .name = NAME,
    .row_count = ROWS,
    .lane_count = LANES,
    .operand_stationary = {NAMED(float_operands), NAMED(integer_operands)},
    .output_stationary = {NAMED(float_sums), NAMED(integer_sums)},
    .add = {NAMED(float_add), NAMED(integer_add)},
};

#undef DEFINE_KERNELS
#undef INLINE
#undef Integers
#undef Vector
#undef LANES
#undef ROWS
#undef TARGET
#undef NAMED
#undef NAME
