// Every instruction set uses an unfused multiply and add, so all results are bit-identical.
#include "systolic/microtile.h"

#define UNROLLED _Pragma("GCC unroll 8")

// The load of the streamed operands straddles cache lines, and GCC would repeat it for each use.
#if defined __x86_64__ && !defined __clang__
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)0
#endif

#define NAME "portable"
#define NAMED(name) portable_##name
#define TARGET
#define ROWS 3
#define LANES 4
#include "systolic/microtile_kernels.inc"

#ifdef __x86_64__
#define NAME "avx2"
#define NAMED(name) avx2_##name
#define TARGET __attribute__((target("avx2")))
#define ROWS 3
#define LANES 8
#include "systolic/microtile_kernels.inc" // NOLINT(readability-duplicate-include)

#define NAME "avx512"
#define NAMED(name) avx512_##name
#define TARGET __attribute__((target("avx512f")))
#define ROWS MAX_MICROTILE_ROWS
#define LANES MAX_MICROTILE_LANES
#include "systolic/microtile_kernels.inc" // NOLINT(readability-duplicate-include)
#endif

const MicrotileKernels *get_microtile_kernels(int index) {
    const MicrotileKernels *supported[3];
    int count = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        supported[count++] = &avx512_kernels;
    if (__builtin_cpu_supports("avx2"))
        supported[count++] = &avx2_kernels;
#endif
    supported[count++] = &portable_kernels;
    return index < count ? supported[index] : nullptr;
}
