// Shapes and layouts in HLO text.
#include <string.h>

#include "formats/hlo/text/parser.h"
#include "hlo/verifier/verify.h"

bool is_at_shape(Parser *p) {
    Scanner *s = &p->scanner;
    if (peek_char(s) == '(')
        return true;
    const char *start = s->next;
    StringView word = scan_word(s);
    bool found = word.length && (*s->next == '[' || (*s->next == '(' && view_equals(word, "b")));
    s->next = start;
    return found;
}

static void parse_first_tile(Scanner *s, Shape *shape) {
    expect_char(s, '(');
    shape->tile_columns = 1;
    for (bool first = true; advance_to_next_item(s, ')', &first);) {
        shape->tile_rows = shape->tile_columns;
        shape->tile_columns = consume_char(s, '*') ? 1 : scan_integer(s);
    }
}

static int16_t parse_layout_number(Scanner *s) {
    expect_char(s, '(');
    int64_t number = scan_integer(s);
    expect_char(s, ')');
    return (int16_t)(number & INT16_MAX);
}

static void parse_layout(Scanner *s, Shape *shape) {
    int8_t order[MAX_RANK];
    int count = 0;
    expect_char(s, '{');
    for (; peek_char(s) != ':' && peek_char(s) != '}'; count++) {
        if (count)
            expect_char(s, ',');
        int64_t dimension = scan_integer(s);
        if (count == shape->rank || dimension < 0 || dimension >= shape->rank)
            fail_at_token(s, "a layout must name each dimension once");
        order[count] = (int8_t)dimension;
    }
    if (count && count != shape->rank)
        fail_at_token(s, "a layout must name each dimension once");
    shape->minor_to_major = count ? copy_array(s->ctx, order, count, sizeof *order) : nullptr;
    for (consume_char(s, ':'); !consume_char(s, '}');) {
        StringView item =
            consume_char(s, '#') || consume_char(s, '*') ? (StringView){s->next - 1, 1} : scan_word(s);
        if (!item.length)
            fail_expected(s, "'}' to end the layout");
        if (view_equals(item, "T"))
            parse_first_tile(s, shape);
        if (view_equals(item, "S"))
            shape->memory_space = parse_layout_number(s);
        if (view_equals(item, "E"))
            shape->stored_bits = parse_layout_number(s);
        while (peek_char(s) == '(')
            skip_bracketed(s);
    }
}

static const Shape *parse_uncached_array(Scanner *s) {
    const char *start = s->next;
    StringView name = scan_word(s);
    Shape shape = {.type = find_element_type(name.start, (size_t)name.length)};
    if (!shape.type || shape.type == TYPE_TUPLE || shape.type == TYPE_BUFFER) {
        s->next = start;
        fail_expected(s, "an element type such as f32, bf16 or s32");
    }
    int64_t dims[MAX_RANK];
    expect_char(s, '[');
    for (bool first = true; advance_to_next_item(s, ']', &first);) {
        if (shape.rank == MAX_RANK)
            fail_at_token(s, "an array has more than the limit of %d dimensions", MAX_RANK);
        if (peek_char(s) == '?')
            fail_at_token(
                s, "a dimension of unbounded size cannot be timed; lower the program with fixed shapes");
        consume_symbol(s, "<=");
        dims[shape.rank++] = scan_integer(s);
    }
    shape.dims = copy_array(s->ctx, dims, shape.rank, sizeof *dims);
    // After a computation's signature, a brace opens its body and not a layout.
    const char *dims_end = s->next;
    if (consume_char(s, '{') && peek_char(s) && strchr("0123456789:}", *s->next)) {
        s->next = dims_end;
        parse_layout(s, &shape);
    } else {
        s->next = dims_end;
    }
    const char *error = find_array_shape_error(&shape);
    if (error) {
        s->next = start;
        fail_at_token(s, "%s", error);
    }
    return copy_array(s->ctx, &shape, 1, sizeof shape);
}

// Returns the end of the array shape at `c` if it is in XLA's printed form (no spaces); otherwise nullptr.
static const char *find_canonical_shape_end(const char *c) {
    while (*c > ' ' && *c != ']')
        c++;
    if (*c++ != ']')
        return nullptr;
    if (*c != '{')
        return c[0] == ' ' && c[1] == '{' ? nullptr : c;
    while (*c > ' ' && *c != '}')
        c++;
    return *c == '}' ? c + 1 : nullptr;
}

static const Shape *parse_array(Parser *p) {
    Scanner *s = &p->scanner;
    if (consume_string_view(s, p->last_shape_text))
        return p->last_shape;
    const char *start = s->next, *end = find_canonical_shape_end(start);
    const Shape *shape = end ? map_get(&p->shapes, start, (size_t)(end - start)) : nullptr;
    if (!shape) {
        shape = parse_uncached_array(s);
        if (!end || s->next != end)
            return shape;
        map_put(s->ctx, &p->shapes, start, (size_t)(end - start), shape);
    }
    s->next = end;
    if (end[-1] == '}') {
        p->last_shape_text = (StringView){start, (int)(end - start)};
        p->last_shape = shape;
    }
    return shape;
}

static const Shape *parse_nested_shape(Parser *p, int depth) {
    Scanner *s = &p->scanner;
    if (depth > MAX_TUPLE_DEPTH)
        fail_at_token(s, "tuples nest deeper than the limit of %d", MAX_TUPLE_DEPTH);
    if (peek_char(s) == 'b' && s->next[1] == '(') { // unwrap a buffer type to its array shape
        s->next += 2;
        const Shape *array = parse_nested_shape(p, depth + 1);
        expect_char(s, ')');
        return array;
    }
    if (!consume_char(s, '('))
        return parse_array(p);
    LIST(const Shape *) elements = {0};
    for (bool first = true; advance_to_next_item(s, ')', &first);) {
        const Shape *element = parse_nested_shape(p, depth + 1);
        PUSH(s->ctx, &elements, element);
    }
    Shape tuple = {.type = TYPE_TUPLE, .element_count = elements.count, .elements = elements.items};
    return copy_array(s->ctx, &tuple, 1, sizeof tuple);
}

const Shape *parse_shape(Parser *p) {
    return parse_nested_shape(p, 0);
}
