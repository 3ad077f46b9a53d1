// Byte mutations seldom leave HLO valid, and so seldom reach the compiler. Half of the mutations therefore
// replace one token by another of its kind: a number, an opcode, an element type or a name.
#include "fuzz/read_program.h"

#include <ctype.h>
#include <string.h>

#include "base/arithmetic.h"
#include "hlo/opcode.h"
#include "hlo/shape.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return run_program_if(true, data, size);
}

typedef struct {
    size_t start, end;
} TokenRange;

static bool is_name_character(int c) {
    return isalnum(c) || c == '-' || c == '.';
}

static TokenRange pick_random_token(const uint8_t *data, size_t size, uint64_t *seed) {
    size_t offset = draw_random_bits(seed) % size;
    bool is_number = isdigit(data[offset]);
    TokenRange token = {offset, offset};
    while (token.start &&
           (is_number ? isdigit(data[token.start - 1]) : is_name_character(data[token.start - 1])))
        token.start--;
    while (token.end < size && (is_number ? isdigit(data[token.end]) : is_name_character(data[token.end])))
        token.end++;
    return token;
}

// Returns nullptr if `token` is a name.
static const char *pick_same_kind_token(const uint8_t *data, size_t size, TokenRange token, uint64_t *seed) {
    static const char *const numbers[] = {"0", "0", "1",   "1",    "2",     "3",          "4",
                                          "5", "8", "129", "4096", "65537", "2147483647", "1099511627776"};
    int next = token.end < size ? data[token.end] : 0;
    if (token.start < token.end && isdigit(data[token.start]))
        return numbers[draw_random_bits(seed) % COUNT_OF(numbers)];
    if (next == '(')
        return opcodes[draw_random_bits(seed) % OP_COUNT].name;
    return next == '[' ? element_types[draw_random_bits(seed) % TYPE_COUNT].name : nullptr;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    uint64_t state = seed;
    if (!size || draw_random_bits(&state) % 2)
        return LLVMFuzzerMutate(data, size, capacity);
    TokenRange token = pick_random_token(data, size, &state), other = pick_random_token(data, size, &state);
    char name[32] = {0};
    memcpy(name, data + other.start, (size_t)min_int((int64_t)(other.end - other.start), sizeof name - 1));
    const char *same_kind = pick_same_kind_token(data, size, token, &state),
               *replacement = same_kind ? same_kind : name;
    size_t length = strlen(replacement), new_size = size - (token.end - token.start) + length;
    if (new_size > capacity)
        return size;
    memmove(data + token.start + length, data + token.end, size - token.end);
    for (size_t i = 0; i < length; i++)
        data[token.start + i] = (uint8_t)replacement[i];
    return new_size;
}
