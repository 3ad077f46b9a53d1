// String searches for a kernel's name and block sizes in its instruction name, op_name, frontend attributes
// and serialized body.
#include "kernel/analytical/call.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

const char *match_kernel_name(const Instruction *call, const char *substring) {
    const char *found = strstr(call->name, substring);
    if (!found && call->op_name)
        for (const char *next = strstr(call->op_name, substring); next; next = strstr(next + 1, substring))
            found = next;
    return found ? found + strlen(substring) : nullptr;
}

// The body is base64, so `substring` is encoded at each of the three possible alignments.
bool has_symbol_in_body(Context *ctx, const Instruction *call, const char *substring) {
    const char *config = call->attributes->backend_config;
    bool is_unnamed = starts_with(call->name, "pallas_call") || starts_with(call->name, "custom-call");
    if (!config || !is_unnamed)
        return false;
    for (int offset = 0; offset < 3; offset++) {
        size_t aligned_length = strlen(substring + offset) / 3 * 3;
        Buffer encoded = buffer_new(ctx);
        write_base64(&encoded, (const uint8_t *)substring + offset, aligned_length);
        if (strstr(config, encoded.data))
            return true;
    }
    return false;
}

const char *get_kernel_name(Context *ctx, const Instruction *call) {
    size_t length = strcspn(call->name, ".");
    return copy_string(ctx, call->name, length ? length : strlen(call->name));
}

// Returns the integer that follows `key` and any punctuation in `string`, or 0.
static double parse_parameter(const char *string, const char *key) {
    const double max_value = 1 << 30;
    if (!string)
        return 0;
    for (const char *position = strstr(string, key); position; position = strstr(position + 1, key)) {
        const char *value = position + strlen(key);
        value += strspn(value, "\\\": =_");
        bool ends_longer_word = position > string && isalpha((unsigned char)position[-1]);
        if (ends_longer_word || !isdigit((unsigned char)*value))
            continue;
        double number = (double)strtoll(value, nullptr, 10);
        return number < max_value ? number : max_value;
    }
    return 0;
}

double get_kernel_parameter(const Instruction *call, const char *key, double fallback) {
    const char *sources[] = {get_frontend_attribute(call, "kernel_metadata"), call->name, call->op_name};
    const char *attribute = get_frontend_attribute(call, key);
    long long declared = attribute ? strtoll(attribute, nullptr, 10) : 0;
    if (declared > 0)
        return (double)declared;
    for (int i = 0; i < COUNT_OF(sources); i++) {
        double value = parse_parameter(sources[i], key);
        if (value > 0)
            return value;
    }
    return fallback;
}

// Narrow integers are quantized data, except in Splash attention, where they are mask tables.
static bool is_data_type(const Instruction *call, ElementType type) {
    if (element_types[type].kind == NUMBER_FLOAT)
        return true;
    bool is_narrow_integer = element_types[type].kind == NUMBER_INTEGER && element_types[type].bits <= 8;
    return is_narrow_integer && !match_kernel_name(call, "splash_m");
}

const Shape *find_data_operand(const Instruction *call, int n, int min_rank) {
    int found = 0;
    for (int i = 0; i < call->operands.count; i++) {
        const Shape *shape = get_operand(call, i)->shape;
        if (!is_data_type(call, shape->type) || shape->rank < min_rank || count_shape_elements(shape) <= 0)
            continue;
        if (found == n)
            return shape;
        found++;
    }
    return nullptr;
}

bool matches_name_pattern(Context *ctx, const char *pattern, const Instruction *instruction) {
    // A parameter's op_name is the name of the function's argument; other ops share their op_name.
    bool has_unique_op_name = instruction->opcode == OP_CUSTOM_CALL || instruction->opcode == OP_PARAMETER;
    const char *names[] = {instruction->name, get_kernel_name(ctx, instruction),
                           has_unique_op_name ? instruction->op_name : nullptr,
                           instruction->opcode == OP_CUSTOM_CALL ? instruction->attributes->variant
                                                                 : nullptr};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (names[i] && (!strcmp(pattern, names[i]) || !fnmatch(pattern, names[i], 0)))
            return true;
    return false;
}
