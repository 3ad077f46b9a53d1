// Buffer growth and formatted output.
#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

Buffer buffer_new(Context *ctx) {
    constexpr int INITIAL_CAPACITY = 63;
    return (Buffer){.ctx = ctx, .data = allocate(ctx, INITIAL_CAPACITY + 1, 1), .capacity = INITIAL_CAPACITY};
}

void buffer_grow(Buffer *buffer, size_t size) {
    size_t capacity = buffer->size + (size > buffer->capacity ? size : buffer->capacity);
    buffer->data = memcpy(allocate(buffer->ctx, capacity + 1, 1), buffer->data, buffer->size);
    buffer->capacity = capacity;
}

void buffer_put_integer(Buffer *buffer, int64_t value) {
    char digits[20], *end = digits + sizeof digits, *first = end;
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        *--first = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude);
    if (value < 0)
        *--first = '-';
    buffer_write(buffer, first, (size_t)(end - first));
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    for (;;) {
        size_t available = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(buffer->data + buffer->size, available + 1, format, arguments);
        va_end(arguments);
        if (length < 0)
            fail(buffer->ctx, "a formatted string is too long");
        if ((size_t)length <= available) {
            buffer->size += (size_t)length;
            return;
        }
        buffer_reserve(buffer, (size_t)length);
    }
}
