// Common test support: cmocka, a context per test, and commands run through the public API.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail // cmocka's macro would hide the library's function; tests use fail_test()

#include "base/arithmetic.h"
#include "base/json.h"
#include "base/output.h"

#define fail_test(...)                                                                                       \
    do {                                                                                                     \
        print_error(__VA_ARGS__);                                                                            \
        print_error("\n");                                                                                   \
        _fail(__FILE__, __LINE__);                                                                           \
        __builtin_unreachable();                                                                             \
    } while (0)

// Defines a cmocka test whose body has a fresh `ctx`. A failure in the library fails the test.
#define TEST(name)                                                                                           \
    static void name##_body(Context *, void *);                                                              \
    static void name(void **) {                                                                              \
        run_test_body(name##_body);                                                                          \
    }                                                                                                        \
    static void name##_body([[maybe_unused]] Context *ctx, void *)

void run_test_body(void (*body)(Context *, void *));

// `tolerance` is relative to `expected`.
#define assert_near(actual, expected, tolerance) check_near(actual, expected, tolerance, __FILE__, __LINE__)
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
void check_near(double actual, double expected, double tolerance, const char *file, int line);
void check_contains(const char *text, const char *substring, const char *file, int line);

// Returns the error message of `callback`. The test fails if it succeeds.
const char *expect_failure(Context *ctx, void (*callback)(Context *, void *), void *argument);

// `line` is a command line without "tpusim", split at spaces: "run --on v6e-1 --exact". `content`, unless
// nullptr, is the content of the input file.
json_t *run_command_json(Context *ctx, const char *line, const char *content);
const char *run_command_output(Context *ctx, const char *line, const char *content, const char *format);
const char *run_command_with_width(Context *ctx, const char *line, int columns, const char *format);
const char *run_command_error(Context *ctx, const char *line, const char *content);

// Returns the path of a reference data file under $TPUSIM_SHARED. Skips the test if it is absent.
const char *get_shared_path(Context *ctx, const char *relative);

// These return a path in a temporary directory that is removed when the test ends.
const char *get_scratch_path(Context *ctx, const char *name);
const char *write_scratch_file(Context *ctx, const char *name, const char *content);
