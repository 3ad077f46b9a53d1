// A context owns the memory, the warnings and the error of one job.
//
// Code below the public API neither frees memory nor returns error codes. It allocates from the context, and
// calls fail(), which longjmps to the innermost context_try(). Other resources (a FILE, a JSON tree) are
// registered with defer() as soon as they exist. A context belongs to one thread: inside an OpenMP region,
// either use code that cannot allocate or fail, or give each thread its own context and context_try().
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

constexpr size_t MAX_CONTEXT_BYTES = (size_t)8 << 30;

typedef struct Context Context;

typedef enum : uint8_t {
    FAILURE_NONE,
    FAILURE_INPUT,
    FAILURE_USAGE,
    FAILURE_MEMORY,
    FAILURE_CANCELLED,
    FAILURE_INTERNAL,
    FAILURE_NEEDS_CAPTURE, // the input is valid, but XLA has to partition it first
} Failure;

// A line or column of 0 is unknown.
typedef struct {
    const char *file;
    int line, column;
} Position;

[[nodiscard]] Context *context_new(); // nullptr if out of memory
void context_free(Context *ctx);

// Runs `callback` in the C locale, and returns false if it failed. Calls may nest.
bool context_try(Context *ctx, void (*callback)(Context *, void *), void *argument);

// Runs `callback` in a child context, then discards its memory and warnings. A failure is rethrown in `ctx`.
void run_in_child_context(Context *ctx, void (*callback)(Context *, void *), void *argument);

// Returns a child context, with separate warnings and error state, that is freed with `ctx`.
Context *create_child_context(Context *ctx);

Failure get_context_failure(const Context *ctx);
const char *get_context_error(const Context *ctx);

[[noreturn]] void fail(Context *ctx, const char *format, ...) PRINTF_LIKE(2);
[[noreturn]] void fail_at(Context *ctx, Position position, const char *format, ...) PRINTF_LIKE(3);
[[noreturn]] void fail_usage(Context *ctx, const char *format, ...) PRINTF_LIKE(2);
[[noreturn]] void fail_as(Context *ctx, Failure failure, const char *message);

// Fails with FAILURE_INTERNAL, naming `condition` and its source line, if it is false. Always enabled. For
// invariants that no input can violate.
#define ASSERT(ctx, condition) ((condition) ? (void)0 : fail_assertion(ctx, #condition, __FILE__, __LINE__))
[[noreturn, gnu::cold]] void fail_assertion(Context *ctx, const char *condition, const char *file, int line);

// Warnings keep their order. Duplicates are dropped.
void add_warning(Context *ctx, const char *format, ...) PRINTF_LIKE(2);
int get_warning_count(const Context *ctx);
const char *get_warning(const Context *ctx, int index);

// Calls `release(resource)` when the context is freed, in reverse order of registration.
void defer(Context *ctx, void (*release)(void *), void *resource);

// Returns zeroed memory that lives as long as the context.
[[nodiscard]] void *allocate(Context *ctx, size_t count, size_t size) __attribute__((returns_nonnull));
#define NEW(ctx, Type) ((Type *)allocate(ctx, 1, sizeof(Type)))
#define NEW_ARRAY(ctx, Type, count) ((Type *)allocate(ctx, (size_t)(count), sizeof(Type)))

[[nodiscard]] void *copy_array(Context *ctx, const void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));
[[nodiscard]] char *copy_string(Context *ctx, const char *text, size_t length); // null-terminated
[[nodiscard]] char *format_string(Context *ctx, const char *format, ...) PRINTF_LIKE(2);
