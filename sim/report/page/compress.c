// Deflates a report and writes it as base64.
#include "report/page/page.h"

#include <zlib.h>

#include "base/buffer.h"

constexpr int COMPRESSION_LEVEL = 3; // higher levels take twice as long for 10% smaller output

void write_compressed(Buffer *out, const Buffer *text) {
    uLongf size = compressBound(text->size);
    uint8_t *bytes = NEW_ARRAY(out->ctx, uint8_t, size);
    if (compress2(bytes, &size, (const Bytef *)text->data, text->size, COMPRESSION_LEVEL) != Z_OK)
        fail_as(out->ctx, FAILURE_MEMORY, "out of memory");
    write_base64(out, bytes, size);
}
