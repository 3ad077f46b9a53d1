// Integer arithmetic, 16-bit floats, and a seeded pseudorandom generator.
#pragma once

#include <stdckdint.h>
#include <stdint.h>

static inline int64_t min_int(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_int(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// Three-way comparison for qsort(): returns -1, 0 or 1 if `a` is less than, equal to or greater than `b`.
static inline int compare_numbers(double a, double b) {
    return (a > b) - (a < b);
}

// For a >= 0 and b > 0.
static inline int64_t ceil_div(int64_t a, int64_t b) {
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): callers validate b
    return a / b + (a % b != 0);
}

// These saturate at INT64_MAX. Operands must be >= 0.
static inline int64_t saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    return ckd_add(&sum, a, b) ? INT64_MAX : sum;
}

static inline int64_t saturating_multiply(int64_t a, int64_t b) {
    int64_t product;
    return ckd_mul(&product, a, b) ? INT64_MAX : product;
}

static inline int64_t round_up(int64_t value, int64_t multiple) {
    return saturating_multiply(ceil_div(value, multiple), multiple);
}

static inline double decode_f16(uint16_t bits) {
    union {
        uint16_t bits;
        _Float16 value;
    } number = {bits};
    return number.value;
}

// A bfloat16 is the upper half of a float.
static inline double decode_bf16(uint16_t bits) {
    union {
        uint32_t bits;
        float value;
    } number = {(uint32_t)bits << 16};
    return number.value;
}

// Steele, Lea and Flood's SplitMix64. Any value is a good seed.
static inline uint64_t draw_random_bits(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

// Returns an integer in [low, high].
static inline int64_t draw_random_integer(uint64_t *state, int64_t low, int64_t high) {
    return low + (int64_t)(draw_random_bits(state) % (uint64_t)(high - low + 1));
}

// Returns a number in [0, 1).
static inline double draw_random_fraction(uint64_t *state) {
    return (double)(draw_random_bits(state) >> 11) * 0x1p-53;
}

// Truncates `value`. Returns 0 if it is NaN or its magnitude is 2^62 or more.
static inline int64_t to_int64_or_zero(double value) {
    return value > -0x1p62 && value < 0x1p62 ? (int64_t)value : 0;
}
