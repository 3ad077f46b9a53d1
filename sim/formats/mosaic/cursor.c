// Bounds-checked reads of the bytes and integers of MLIR bytecode.
#include "formats/mosaic/reader.h"

ByteCursor read_byte_range(ByteCursor *in, uint64_t size) {
    if (size > (uint64_t)(in->end - in->next))
        fail(in->ctx, "it is truncated");
    ByteCursor range = {.ctx = in->ctx, .next = in->next, .end = in->next + size};
    in->next = range.end;
    return range;
}

uint8_t read_u8(ByteCursor *in) {
    return *read_byte_range(in, 1).next;
}

// Decodes a PrefixVarInt. The trailing zeros of the first byte count the bytes that follow, and the bits
// above its lowest 1 are the value's low bits. A first byte of 0 is followed by all 8 bytes of the value.
uint64_t read_varint(ByteCursor *in) {
    uint8_t first = read_u8(in);
    int extra_byte_count = first ? __builtin_ctz(first) : 8;
    const uint8_t *bytes = read_byte_range(in, (uint64_t)extra_byte_count).next;
    uint64_t value = 0;
    for (int i = extra_byte_count - 1; i >= 0; i--)
        value = (value << 8) | bytes[i];
    if (!first)
        return value;
    return ((value << 8) | first) >> (extra_byte_count + 1);
}

uint64_t read_varint_with_flag(ByteCursor *in, bool *flag) {
    uint64_t encoded = read_varint(in);
    *flag = encoded & 1;
    return encoded >> 1;
}

// Zigzag encoding: 0, 1, 2, 3 decode to 0, -1, 1, -2.
int64_t read_signed_varint(ByteCursor *in) {
    uint64_t zigzag = read_varint(in);
    return (int64_t)((zigzag >> 1) ^ -(zigzag & 1));
}

int read_list_length(ByteCursor *in) {
    uint64_t count = read_varint(in);
    if (count > (uint64_t)(in->end - in->next))
        fail(in->ctx, "a list length exceeds the remaining bytes");
    return (int)count;
}

int read_table_index(ByteCursor *in, int count) {
    uint64_t index = read_varint(in);
    if (index >= (uint64_t)count)
        fail(in->ctx, "an index is past the end of its table");
    return (int)index;
}
