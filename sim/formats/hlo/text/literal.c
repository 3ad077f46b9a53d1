// The literal of a constant in HLO text.
#include <stdlib.h>
#include <string.h>

#include "formats/hlo/text/parser.h"
#include "hlo/scalar.h"

static const char *skip_punctuation(const char *c) {
    for (;;) {
        c += strspn(c, "{}, \t\r\n");
        const char *comment_end = c[0] == '/' && c[1] == '*' ? strstr(c + 2, "*/") : nullptr;
        if (!comment_end)
            return c;
        c = comment_end + 2;
    }
}

// Parses the element at `c` into `value` and, if `is_integer`, into `integer`. Returns the end of the
// element, or `c` if there is none.
static const char *read_element(const char *c, bool is_integer, double *value, int64_t *integer) {
    if (!strncmp(c, "true", 4) || !strncmp(c, "false", 5)) {
        *integer = *c == 't';
        *value = (double)*integer;
        return c + (*integer ? 4 : 5);
    }
    char *end;
    *value = strtod(c, &end);
    *integer = is_integer ? (int64_t)strtoull(c, nullptr, 10) : 0;
    return end;
}

void parse_literal(Scanner *s, ParsedInstruction *parsed) {
    if (peek_char(s) != '(')
        fail_expected(s, "'('");
    const Shape *shape = parsed->instruction->shape;
    bool is_integer = shape && can_store_literal(shape), all_equal = true;
    StringView text = skip_bracketed(s);
    const char *c = skip_punctuation(text.start + 1), *end = text.start + text.length - 1;
    IntList elements = {0};
    double first = 0;
    int count = 0;
    for (; c < end; count++) {
        double value;
        int64_t integer;
        const char *element_end = read_element(c, is_integer, &value, &integer);
        first = count ? first : value;
        all_equal &= !count || value == first;
        if (element_end == c || (!all_equal && !is_integer))
            return;
        if (is_integer && count < MAX_LITERAL_ELEMENTS)
            PUSH(s->ctx, &elements, wrap_integer(shape->type, integer));
        c = skip_punctuation(element_end);
    }
    parsed->attributes_start = text.start;
    parsed->attributes_end = s->next;
    parsed->attributes.has_value = count && all_equal;
    parsed->attributes.value = all_equal ? first : 0;
    if (is_integer && count == count_shape_elements(shape))
        parsed->attributes.elements = elements;
}
