// A growable string or byte buffer. Create one with `Buffer out = buffer_new(ctx);`.
#pragma once

#include <string.h>

#include "base/context.h"

typedef struct {
    Context *ctx;
    char *data; // always null-terminated
    size_t size, capacity;
    int line_width; // terminal width in columns for the text renderers, or 0 for no limit
} Buffer;

[[nodiscard]] Buffer buffer_new(Context *ctx);
void buffer_grow(Buffer *buffer, size_t size); // for buffer_reserve()

// Reserves `size` more bytes and returns their address. The caller adds the bytes written to buffer->size.
static inline char *buffer_reserve(Buffer *buffer, size_t size) {
    if (size > buffer->capacity - buffer->size)
        buffer_grow(buffer, size);
    return buffer->data + buffer->size;
}

static inline void buffer_write(Buffer *buffer, const void *bytes, size_t size) {
    char *destination = buffer_reserve(buffer, size);
    buffer->size += size;
    if (size)
        memcpy(destination, bytes, size);
    destination[size] = '\0';
}

static inline void buffer_put(Buffer *buffer, char c) {
    buffer_write(buffer, &c, 1);
}

static inline void buffer_puts(Buffer *buffer, const char *text) {
    buffer_write(buffer, text, strlen(text));
}

void buffer_put_integer(Buffer *buffer, int64_t value);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

// Base64 encoding and decoding (RFC 4648).

void write_base64(Buffer *out, const uint8_t *bytes, size_t size);

// Returns false if `text` is not base64. Skips backslashes, since JSON may escape a slash as \/.
[[nodiscard]] bool read_base64(Buffer *out, const char *text, size_t length);
