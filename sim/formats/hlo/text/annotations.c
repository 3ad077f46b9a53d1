// Parses an instruction's annotations: metadata and sharding.
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "formats/hlo/text/parser.h"

static void parse_uncached_metadata(Parser *p, Instruction *instruction) {
    Scanner *s = &p->scanner;
    expect_char(s, '{');
    for (; !consume_char(s, '}'); consume_char(s, ',')) {
        StringView key = scan_name(s, "'}' to end the metadata");
        expect_char(s, '=');
        if (view_equals(key, "op_name"))
            instruction->op_name = scan_string(s);
        else if (view_equals(key, "stack_frame_id"))
            set_source_location(&p->tables, scan_integer(s), instruction);
        else if (view_equals(key, "source_file"))
            instruction->source_file = scan_string(s);
        else if (view_equals(key, "source_line"))
            instruction->source_line = (int)(scan_integer(s) & INT32_MAX);
        else
            skip_value(s);
    }
}

static const ParsedMetadata *find_metadata(Parser *p) {
    Scanner *s = &p->scanner;
    StringView text = skip_bracketed(s);
    const ParsedMetadata *metadata = map_get(&p->metadata, text.start, text.length);
    if (!metadata) {
        Instruction scratch_instruction = {0};
        s->next = text.start;
        parse_uncached_metadata(p, &scratch_instruction);
        ParsedMetadata entry = {text, scratch_instruction.op_name, scratch_instruction.source_file,
                                scratch_instruction.source_line};
        metadata = copy_array(s->ctx, &entry, 1, sizeof entry);
        map_put(s->ctx, &p->metadata, text.start, text.length, metadata);
    }
    return metadata;
}

void parse_metadata(Parser *p, Instruction *instruction) {
    if (!consume_string_view(&p->scanner, p->last_metadata.text))
        p->last_metadata = *find_metadata(p);
    instruction->op_name = p->last_metadata.op_name;
    instruction->source_file = p->last_metadata.source_file;
    instruction->source_line = p->last_metadata.source_line;
}

// Records only the device count of each devices=[4,2] or mesh['x'=4,'y'=2].
void parse_sharding(Parser *p) {
    Scanner *s = &p->scanner;
    StringView text = skip_bracketed(s);
    const char *end = s->next;
    for (const char *c = text.start; (c = memchr(c, '[', (size_t)(end - c))); c++) {
        // A maximal_mesh[device_id=3] is one device.
        bool is_mesh = c > text.start && c[-1] == 'h' && !starts_with(c, "[device_id="),
             is_tiled = c > text.start && c[-1] == '=';
        int64_t device_count = 1;
        for (s->next = c; (is_mesh || is_tiled) && s->next < end && *s->next != ']';) {
            char previous_char = *s->next++;
            if ((previous_char == '=' || is_tiled) && *s->next >= '0' && *s->next <= '9')
                device_count = saturating_multiply(device_count, scan_integer(s));
        }
        record_sharded_devices(p->builder, device_count);
        c = s->next < end ? s->next : end - 1;
    }
    s->next = end;
}
