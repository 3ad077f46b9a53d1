// Prints the peak f32 multiply-adds of one core per second of CPU time.
// Build with -O2 -march=native -ffp-contract=fast.
#include <stdio.h>
#include <time.h>

#if defined __AVX512F__
constexpr int SIMD_WIDTH = 16;
#elif defined __AVX__
constexpr int SIMD_WIDTH = 8;
#else
constexpr int SIMD_WIDTH = 4;
#endif
constexpr int ACCUMULATOR_COUNT = 12;
constexpr int ITERATION_COUNT = 100000000; // enough independent accumulators to hide the FMA latency

typedef float Vector __attribute__((vector_size(4 * SIMD_WIDTH)));

int main(int argc, char **argv) {
    (void)argv;
    Vector accumulators[ACCUMULATOR_COUNT], half = (Vector){0} + 0.5F * (float)argc;
    for (int i = 0; i < ACCUMULATOR_COUNT; i++)
        accumulators[i] = half * (float)i;
    clock_t start = clock();
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
#pragma GCC unroll 12
        for (int i = 0; i < ACCUMULATOR_COUNT; i++)
            accumulators[i] = accumulators[i] * half + half;
    }
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    float total = 0; // printed, so that the loop is not dead code
    for (int i = 0; i < ACCUMULATOR_COUNT * SIMD_WIDTH; i++)
        total += accumulators[i / SIMD_WIDTH][i % SIMD_WIDTH];
    printf("%g %g\n", (double)ITERATION_COUNT * ACCUMULATOR_COUNT * SIMD_WIDTH / seconds, total);
}
