// Base64: each group of three bytes becomes four 6-bit digits.
#include "base/buffer.h"

void write_base64(Buffer *out, const uint8_t *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t offset = 0; offset < size; offset += 3) {
        size_t count = size - offset < 3 ? size - offset : 3;
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)bytes[offset + i] << (16 - 8 * i);
        char group[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= count; i++)
            group[i] = digits[bits >> (18 - 6 * i) & 63];
        buffer_write(out, group, sizeof group);
    }
}

static int decode_digit(char c) {
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    if (c == '+')
        return 62;
    return c == '/' ? 63 : -1;
}

bool read_base64(Buffer *out, const char *text, size_t length) {
    uint32_t pending = 0;
    int pending_bits = 0;
    for (size_t i = 0; i < length && text[i] != '='; i++) {
        if (text[i] == '\\')
            continue;
        int digit = decode_digit(text[i]);
        if (digit < 0)
            return false;
        pending = (pending << 6) | (uint32_t)digit;
        pending_bits += 6;
        if (pending_bits >= 8) {
            pending_bits -= 8;
            buffer_put(out, (char)(pending >> pending_bits));
        }
    }
    return true;
}
