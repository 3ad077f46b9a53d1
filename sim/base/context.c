// A job's memory, deferred releases and warnings, and failure handling by longjmp to context_try().
#include "base/context.h"

#include <locale.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/job.h"
#include "base/list.h"
#include "base/map.h"

constexpr int MESSAGE_SIZE = 2048;
constexpr int MAX_WARNINGS = 200;

typedef struct Deferred {
    struct Deferred *next;
    void (*release)(void *);
    void *resource;
} Deferred;

struct Context {
    Arena arena;
    Deferred *deferred;
    jmp_buf *on_failure;
    Failure failure;
    char error[MESSAGE_SIZE];
    LIST(const char *) warnings;
    Map warning_set;
    Context *root; // the job's first context; the cache fields below are used only in the root
    pthread_mutex_t cache_lock;
    Context *cache_ctx; // nullptr until the cache is used
    Map cache;
};

Context *context_new() {
    Context *ctx = calloc(1, sizeof(Context));
    if (ctx) {
        ctx->root = ctx;
        pthread_mutex_init(&ctx->cache_lock, nullptr);
    }
    return ctx;
}

Context *context_new_child(Context *parent) {
    Context *child = context_new();
    if (child)
        child->root = parent->root;
    return child;
}

void context_free(Context *ctx) {
    if (!ctx)
        return;
    for (Deferred *deferred = ctx->deferred, *next; deferred; deferred = next) {
        next = deferred->next;
        deferred->release(deferred->resource);
        free(deferred);
    }
    context_free(ctx->cache_ctx);
    pthread_mutex_destroy(&ctx->cache_lock);
    arena_free(&ctx->arena);
    free(ctx);
}

static void run_guarded(Context *ctx, void (*callback)(Context *, void *), void *argument) {
    jmp_buf jump_buffer, *outer = ctx->on_failure;
    ctx->on_failure = &jump_buffer;
    if (!setjmp(jump_buffer)) {
        callback(ctx, argument);
        ctx->failure = FAILURE_NONE;
    }
    ctx->on_failure = outer;
}

bool context_try(Context *ctx, void (*callback)(Context *, void *), void *argument) {
    // Numbers use a decimal point, regardless of the host program's locale.
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t previous = uselocale(c_locale);
    run_guarded(ctx, callback, argument);
    uselocale(previous);
    if (c_locale)
        freelocale(c_locale);
    return ctx->failure == FAILURE_NONE;
}

void run_in_child_context(Context *ctx, void (*callback)(Context *, void *), void *argument) {
    Context *child = context_new_child(ctx);
    if (!child)
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    context_try(child, callback, argument);
    Failure failure = child->failure;
    if (failure != FAILURE_NONE)
        memcpy(ctx->error, child->error, MESSAGE_SIZE);
    context_free(child);
    if (failure != FAILURE_NONE)
        fail_as(ctx, failure, ctx->error);
}

static void release_child_context(void *child) {
    context_free(child);
}

Context *create_child_context(Context *ctx) {
    Context *child = context_new_child(ctx);
    if (!child)
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    defer(ctx, release_child_context, child);
    return child;
}

typedef struct {
    CacheCallback *callback;
    Map *cache;
    void *argument;
} CacheCall;

static void invoke_cache_callback(Context *cache_ctx, void *argument) {
    const CacheCall *call = argument;
    call->callback(cache_ctx, call->cache, call->argument);
}

void run_with_job_cache(Context *ctx, CacheCallback *callback, void *argument) {
    Context *root = ctx->root;
    Failure failure = FAILURE_MEMORY;
    char message[MESSAGE_SIZE] = "out of memory";
    pthread_mutex_lock(&root->cache_lock);
    if (!root->cache_ctx)
        root->cache_ctx = context_new();
    if (root->cache_ctx) {
        context_try(root->cache_ctx, invoke_cache_callback, &(CacheCall){callback, &root->cache, argument});
        failure = root->cache_ctx->failure;
        memcpy(message, root->cache_ctx->error, MESSAGE_SIZE);
    }
    pthread_mutex_unlock(&root->cache_lock);
    if (failure != FAILURE_NONE)
        fail_as(ctx, failure, message);
}

Failure get_context_failure(const Context *ctx) {
    return ctx->failure;
}

const char *get_context_error(const Context *ctx) {
    return ctx->failure == FAILURE_NONE ? "" : ctx->error;
}

void fail_as(Context *ctx, Failure failure, const char *message) {
    size_t length = strnlen(message, MESSAGE_SIZE - 1);
    memmove(ctx->error, message, length);
    ctx->error[length] = '\0';
    // Messages quote the input, so replace control characters that a terminal would interpret.
    for (char *c = ctx->error; *c; c++)
        if (((unsigned char)*c < ' ' && *c != '\n') || *c == 0x7f)
            *c = '?';
    ctx->failure = failure;
    longjmp(*ctx->on_failure, 1);
}

#define FORMAT_INTO(message, size, format)                                                                   \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        vsnprintf(message, size, format, arguments);                                                         \
        va_end(arguments);                                                                                   \
    } while (0)

void fail(Context *ctx, const char *format, ...) {
    char message[MESSAGE_SIZE];
    FORMAT_INTO(message, sizeof message, format);
    fail_as(ctx, FAILURE_INPUT, message);
}

void fail_usage(Context *ctx, const char *format, ...) {
    char message[MESSAGE_SIZE];
    FORMAT_INTO(message, sizeof message, format);
    fail_as(ctx, FAILURE_USAGE, message);
}

void fail_at(Context *ctx, Position position, const char *format, ...) {
    char cause[MESSAGE_SIZE];
    FORMAT_INTO(cause, sizeof cause, format);
    const char *file = position.file ? position.file : "input";
    if (position.line && position.column)
        fail(ctx, "%s:%d:%d: %s", file, position.line, position.column, cause);
    if (position.line)
        fail(ctx, "%s:%d: %s", file, position.line, cause);
    fail(ctx, "%s: %s", file, cause);
}

void fail_assertion(Context *ctx, const char *condition, const char *file, int line) {
    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message, "internal error: %s:%d: assertion '%s' failed; please report this bug",
             file, line, condition);
    fail_as(ctx, FAILURE_INTERNAL, message);
}

void add_warning(Context *ctx, const char *format, ...) {
    char message[MESSAGE_SIZE];
    FORMAT_INTO(message, sizeof message, format);
    if (ctx->warnings.count > MAX_WARNINGS || map_get(&ctx->warning_set, message, strlen(message)))
        return;
    if (ctx->warnings.count == MAX_WARNINGS)
        snprintf(message, sizeof message, "there are more than %d warnings; the rest are omitted",
                 MAX_WARNINGS);
    char *copy = copy_string(ctx, message, strlen(message));
    map_put(ctx, &ctx->warning_set, copy, strlen(copy), copy);
    PUSH(ctx, &ctx->warnings, copy);
}

int get_warning_count(const Context *ctx) {
    return ctx->warnings.count;
}

const char *get_warning(const Context *ctx, int index) {
    return ctx->warnings.items[index];
}

void defer(Context *ctx, void (*release)(void *), void *resource) {
    Deferred *deferred = malloc(sizeof *deferred);
    if (!deferred) {
        release(resource);
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    }
    *deferred = (Deferred){ctx->deferred, release, resource};
    ctx->deferred = deferred;
}

void *allocate(Context *ctx, size_t count, size_t size) {
    size_t bytes;
    if (ckd_mul(&bytes, count, size) || bytes > MAX_CONTEXT_BYTES ||
        bytes + ctx->arena.total_size > MAX_CONTEXT_BYTES)
        fail_as(ctx, FAILURE_MEMORY, "this job needs more than the limit of 8 GiB of memory");
    void *memory = arena_allocate(&ctx->arena, bytes);
    if (!memory)
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    return memory;
}

void *copy_array(Context *ctx, const void *items, size_t count, size_t size) {
    void *copy = allocate(ctx, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *copy_string(Context *ctx, const char *text, size_t length) {
    char *copy = allocate(ctx, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *format_string(Context *ctx, const char *format, ...) {
    char stack_buffer[256];
    va_list first_pass_arguments;
    va_start(first_pass_arguments, format);
    size_t length = (size_t)vsnprintf(stack_buffer, sizeof stack_buffer, format, first_pass_arguments);
    va_end(first_pass_arguments);
    if (length < sizeof stack_buffer)
        return copy_string(ctx, stack_buffer, length);
    char *text = allocate(ctx, length + 1, 1);
    FORMAT_INTO(text, length + 1, format);
    return text;
}
