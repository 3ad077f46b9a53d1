// Replica groups in HLO text: {{0,1},{2,3}}, or [2,2]<=[4], or mesh['x'=2,'y'=2] {'y'}.
#include <string.h>

#include "formats/hlo/text/parser.h"
#include "hlo/replica_groups.h"

static const Groups *parse_explicit_groups(Parser *p, Position position) {
    Scanner *s = &p->scanner;
    IntList ids = {0}, sizes = {0};
    expect_char(s, '{');
    for (bool first = true; advance_to_next_item(s, '}', &first);) {
        int previous_count = ids.count;
        expect_char(s, '{');
        for (bool first_id = true; advance_to_next_item(s, '}', &first_id);) {
            int64_t id = scan_integer(s);
            PUSH(s->ctx, &ids, id);
        }
        PUSH(s->ctx, &sizes, ids.count - previous_count);
    }
    return create_listed_groups(p->builder, position, ids, sizes);
}

static IntList parse_iota(Parser *p, Position position) {
    Scanner *s = &p->scanner;
    IntList dims = scan_integers(s, '[', ']'), order = {0};
    if (*s->next == 'T') {
        s->next++;
        order = scan_integers(s, '(', ')');
    }
    return expand_iota_ids(p->builder, position, dims, order);
}

static const Groups *parse_iota_groups(Parser *p, Position position) {
    Scanner *s = &p->scanner;
    IntList shape = scan_integers(s, '[', ']');
    if (shape.count != 2 || !consume_symbol(s, "<="))
        fail_at(s->ctx, position, "expected replica groups such as [2,4]<=[8]");
    return split_ids_into_groups(p->builder, position, parse_iota(p, position), shape.items[0],
                                 shape.items[1]);
}

static StringView parse_axis_name(Scanner *s) {
    if (!consume_char(s, '\''))
        return scan_name(s, "the name of a mesh axis");
    StringView name = {s->next, (int)strcspn(s->next, "'\n")};
    s->next += name.length;
    expect_char(s, '\'');
    return name;
}

static IntList parse_device_ids(Parser *p, Position position) {
    Scanner *s = &p->scanner;
    if (!consume_word(s, "device_ids"))
        fail_expected(s, "device_ids");
    expect_char(s, '=');
    const char *start = s->next;
    if (!consume_char(s, '(') || peek_char(s) != '[') {
        s->next = start;
        return scan_integers(s, '(', ')');
    }
    IntList ids = parse_iota(p, position);
    expect_char(s, ')');
    return ids;
}

static const Groups *parse_mesh_groups(Parser *p, Position position) {
    Scanner *s = &p->scanner;
    Map axes_by_name = {0};
    IntList sizes = {0}, device_ids = {0};
    expect_char(s, '[');
    for (bool first = true; advance_to_next_item(s, ']', &first);) {
        StringView name = parse_axis_name(s);
        map_put(s->ctx, &axes_by_name, name.start, name.length,
                copy_array(s->ctx, &sizes.count, 1, sizeof(int)));
        expect_char(s, '=');
        int64_t size = scan_integer(s);
        PUSH(s->ctx, &sizes, size);
    }
    if (consume_char(s, ','))
        device_ids = parse_device_ids(p, position);
    SubAxisList group_axes = {0};
    expect_char(s, '{');
    for (bool first = true; advance_to_next_item(s, '}', &first);) {
        StringView name = parse_axis_name(s);
        const int *axis = map_get(&axes_by_name, name.start, name.length);
        SubAxis sub_axis = {axis ? *axis : -1, 0, 0};
        if (consume_char(s, ':')) {
            expect_char(s, '(');
            sub_axis.pre_size = scan_integer(s);
            expect_char(s, ')');
            sub_axis.size = scan_integer(s);
        }
        PUSH(s->ctx, &group_axes, sub_axis);
    }
    return create_mesh_groups(p->builder, position, sizes, device_ids, group_axes);
}

static StringView skip_groups(Scanner *s) {
    const char *start = s->next;
    bool is_mesh = *start == 'm' || *start == '@';
    skip_value(s);
    if (is_mesh && consume_char(s, ','))
        skip_value(s);
    if (is_mesh && s->next[-1] != '}')
        skip_bracketed(s);
    return (StringView){start, (int)(s->next - start)};
}

const Groups *parse_groups(Parser *p) {
    Scanner *s = &p->scanner;
    Position position = get_token_position(s);
    StringView text = skip_groups(s);
    const Groups *groups = map_get(&p->groups, text.start, text.length);
    if (groups)
        return groups;
    s->next = text.start;
    if (consume_word(s, "mesh") || consume_symbol(s, "@mesh"))
        groups = parse_mesh_groups(p, position);
    else
        groups = peek_char(s) == '[' ? parse_iota_groups(p, position) : parse_explicit_groups(p, position);
    if (groups && s->next == text.start + text.length)
        map_put(s->ctx, &p->groups, text.start, text.length, groups);
    return groups;
}
