// protobuf-c allocates from the context and never frees, so a message has the lifetime of the context.
#include "formats/protobuf/decode.h"

static void *allocate_from_context(void *ctx, size_t size) {
    return allocate(ctx, size, 1);
}

static void skip_free(void *ctx, void *memory) {
    (void)ctx;
    (void)memory;
}

void *decode_message(Context *ctx, const ProtobufCMessageDescriptor *type, Source bytes) {
    ProtobufCAllocator allocator = {.alloc = allocate_from_context, .free = skip_free, .allocator_data = ctx};
    void *message = protobuf_c_message_unpack(type, &allocator, bytes.size, (const uint8_t *)bytes.data);
    if (!message)
        fail(ctx, "%s: the protobuf is truncated or damaged (not a valid %s)", bytes.name, type->short_name);
    return message;
}

int peek_first_payload_byte(Source bytes) {
    constexpr int FIELD_1_WITH_LENGTH = 0x0a;
    constexpr int MAX_VARINT_BYTES = 5;
    constexpr int CONTINUATION_BIT = 0x80;
    if (!bytes.size || bytes.data[0] != FIELD_1_WITH_LENGTH)
        return -1;
    // The field's length comes next, as a varint.
    for (size_t i = 1; i <= MAX_VARINT_BYTES && i + 1 < bytes.size; i++)
        if (!(bytes.data[i] & CONTINUATION_BIT))
            return (unsigned char)bytes.data[i + 1];
    return -1;
}
