// protobuf-c, decoding into context memory.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/file.h"

// Fails unless `bytes` is a valid message of `type`.
void *decode_message(Context *ctx, const ProtobufCMessageDescriptor *type, Source bytes);

static inline Source wrap_protobuf_bytes(const char *file, ProtobufCBinaryData bytes) {
    return (Source){file, bytes.len ? (const char *)bytes.data : "", bytes.len};
}

// Returns the first payload byte of field 1 if `bytes` starts with that length-delimited field; otherwise -1.
int peek_first_payload_byte(Source bytes);
