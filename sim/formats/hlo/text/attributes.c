// The attributes of an instruction in HLO text. Attributes that do not affect cost are skipped.
#include <stddef.h>
#include <string.h>

#include "base/arithmetic.h"
#include "formats/hlo/text/parser.h"

// Reads an attribute's value into `field`, which points into `parsed`.
typedef void ValueReader(Parser *p, ParsedInstruction *parsed, void *field);

#define DEFINE_READER(name)                                                                                  \
    static void name(Parser *p, [[maybe_unused]] ParsedInstruction *parsed, [[maybe_unused]] void *field)

DEFINE_READER(read_list) {
    *(IntList *)field = scan_integers(&p->scanner, '{', '}');
}

DEFINE_READER(read_singleton_list) {
    int64_t value = scan_integer(&p->scanner);
    *(IntList *)field = (IntList){copy_array(p->scanner.ctx, &value, 1, sizeof value), 1, 1};
}

// Reads the slice_sizes of a collective-permute, such as {{1,8},{2,8}}: one list per slice.
static void read_permuted_slices(Scanner *s, Attributes *attributes) {
    expect_char(s, '{');
    for (bool first = true; advance_to_next_item(s, '}', &first);) {
        IntList sizes = scan_integers(s, '{', '}');
        int64_t element_count = 1;
        for (int i = 0; i < sizes.count; i++)
            element_count = saturating_multiply(element_count, max_int(sizes.items[i], 0));
        PUSH(s->ctx, &attributes->slice_elements, element_count);
    }
}

DEFINE_READER(read_slice_sizes) {
    if (get_collective_opcode(parsed->instruction->opcode) == OP_COLLECTIVE_PERMUTE)
        read_permuted_slices(&p->scanner, &parsed->attributes);
    else
        read_list(p, parsed, field);
}

// Skips a shape and its values, as in s32[2]{0} {1, 2}. Some printers enclose both of a tuple literal in one
// pair of parentheses.
DEFINE_READER(skip_literal) {
    Scanner *s = &p->scanner;
    bool is_tuple = *skip_value(s).start == '(';
    if (!is_tuple || peek_char(s) == '(')
        skip_value(s);
}

DEFINE_READER(read_integer) {
    *(int64_t *)field = scan_integer(&p->scanner);
}

DEFINE_READER(read_bit_count) {
    *(int *)field = (int)(scan_integer(&p->scanner) & UINT8_MAX);
}

DEFINE_READER(read_number) {
    Instruction *instruction = parsed->instruction;
    int64_t number = scan_integer(&p->scanner);
    if (instruction->opcode == OP_GET_TUPLE_ELEMENT || instruction->opcode == OP_TOPK)
        instruction->number = number;
}

DEFINE_READER(read_boolean) {
    *(bool *)field = scan_boolean(&p->scanner);
}

DEFINE_READER(read_presence) {
    skip_value(&p->scanner);
    *(bool *)field = true;
}

// Reads a quoted string, or any other value verbatim.
DEFINE_READER(read_string) {
    Scanner *s = &p->scanner;
    *(const char **)field = peek_char(s) == '"' ? scan_string(s) : copy_string_view(s, skip_value(s));
}

DEFINE_READER(read_groups) {
    parsed->attributes.groups = parse_groups(p);
}

static void read_callee_at(Parser *p, Instruction *instruction, int callee_index) {
    Computation *callee = p->read_callee(p);
    // Callee 1 may precede callee 0 in the text; it fills both slots until callee 0 is read.
    while (callee && instruction->called.count <= callee_index)
        PUSH(p->scanner.ctx, &instruction->called, callee);
    if (callee)
        instruction->called.items[callee_index] = callee;
}

DEFINE_READER(read_first_callee) {
    read_callee_at(p, parsed->instruction, 0);
    parsed->has_first_callee = true;
}

DEFINE_READER(read_second_callee) {
    read_callee_at(p, parsed->instruction, 1);
}

DEFINE_READER(read_callees) {
    expect_char(&p->scanner, '{');
    for (bool first = true; advance_to_next_item(&p->scanner, '}', &first);)
        read_callee_at(p, parsed->instruction, parsed->instruction->called.count);
    parsed->has_first_callee = true;
}

DEFINE_READER(read_slice) {
    Scanner *s = &p->scanner;
    expect_char(s, '{');
    for (bool first = true; advance_to_next_item(s, '}', &first);) {
        SliceDimension range;
        expect_char(s, '[');
        range.start = scan_integer(s);
        expect_char(s, ':');
        range.limit = scan_integer(s);
        range.stride = consume_char(s, ':') ? scan_integer(s) : 1;
        expect_char(s, ']');
        PUSH(s->ctx, &parsed->attributes.slice, range);
    }
}

// Consumes `c` only if no whitespace precedes it, as in 1_2x0_3. After a space, an x starts the next
// instruction's name.
static bool consume_adjacent(Scanner *s, char c) {
    return *s->next == c && consume_char(s, c);
}

DEFINE_READER(read_padding) {
    Scanner *s = &p->scanner;
    do {
        PadDimension pad;
        pad.low = scan_integer(s);
        expect_char(s, '_');
        pad.high = scan_integer(s);
        pad.interior = consume_adjacent(s, '_') ? scan_integer(s) : 0;
        PUSH(s->ctx, &parsed->attributes.padding, pad);
    } while (consume_adjacent(s, 'x'));
}

static void read_window_field(Scanner *s, StringView key, WindowDimension *window) {
    int64_t value = scan_integer(s);
    if (view_equals(key, "size")) {
        window->size = value;
    } else if (view_equals(key, "stride")) {
        window->stride = value;
    } else if (view_equals(key, "lhs_dilate")) {
        window->lhs_dilate = value;
    } else if (view_equals(key, "rhs_dilate")) {
        window->rhs_dilate = value;
    } else if (view_equals(key, "rhs_reversal")) {
        window->reversed = value;
    } else if (view_equals(key, "pad")) {
        window->pad_low = value;
        expect_char(s, '_');
        window->pad_high = scan_integer(s);
    } else {
        s->next = key.start;
        fail_expected(s, "size, stride, pad, lhs_dilate, rhs_dilate or rhs_reversal");
    }
}

DEFINE_READER(read_window) {
    Scanner *s = &p->scanner;
    Attributes *attributes = &parsed->attributes;
    expect_char(s, '{');
    while (!consume_char(s, '}')) {
        StringView key = scan_name(s, "'}' to end the window");
        expect_char(s, '=');
        int count = 0, previous_count = attributes->window.count;
        do {
            if (count == attributes->window.count)
                PUSH(s->ctx, &attributes->window, (WindowDimension){1, 1, 0, 0, 1, 1, false});
            read_window_field(s, key, &attributes->window.items[count++]);
        } while (consume_adjacent(s, 'x'));
        if (previous_count && count != previous_count)
            fail_at_token(s, "each part of this window needs %d dimensions", previous_count);
    }
}

// Reads one operand's dim_labels, such as b01f. `first` and `second` receive the indices of the two `letters`
// ("bf").
static void read_labels(Scanner *s, const char *letters, int *first, int *second, IntList *spatial) {
    int64_t digit_offsets[10];
    int length = (int)strspn(s->next, "0123456789bfio"), spatial_rank = length - 2;
    const char *first_letter = memchr(s->next, letters[0], length),
               *second_letter = memchr(s->next, letters[1], length);
    bool is_valid = first_letter && second_letter && spatial_rank <= COUNT_OF(digit_offsets);
    for (int i = 0; is_valid && i < spatial_rank; i++) {
        const char *digit = memchr(s->next, '0' + i, length);
        is_valid = digit != nullptr;
        digit_offsets[i] = is_valid ? digit - s->next : 0;
    }
    if (!is_valid)
        fail_expected(s, "dim_labels such as b01f_01io->b01f");
    *first = (int)(first_letter - s->next);
    *second = (int)(second_letter - s->next);
    *spatial = (IntList){copy_array(s->ctx, digit_offsets, spatial_rank, sizeof *digit_offsets), spatial_rank,
                         spatial_rank};
    s->next += length;
}

DEFINE_READER(read_dim_labels) {
    Scanner *s = &p->scanner;
    ConvolutionDimensions *convolution = &parsed->convolution;
    if (parsed->instruction->opcode != OP_CONVOLUTION) {
        skip_value(s);
        return;
    }
    peek_char(s);
    read_labels(s, "bf", &convolution->input_batch, &convolution->input_feature, &convolution->input_spatial);
    expect_char(s, '_');
    read_labels(s, "io", &convolution->kernel_input, &convolution->kernel_output,
                &convolution->kernel_spatial);
    if (!consume_symbol(s, "->"))
        fail_expected(s, "'->'");
    read_labels(s, "bf", &convolution->output_batch, &convolution->output_feature,
                &convolution->output_spatial);
    parsed->attributes.convolution = convolution;
}

static void require_precision_passes(ParsedInstruction *parsed, int pass_count) {
    parsed->attributes.precision_passes = (int)max_int(parsed->attributes.precision_passes, pass_count);
}

DEFINE_READER(read_precision) {
    expect_char(&p->scanner, '{');
    for (bool first = true; advance_to_next_item(&p->scanner, '}', &first);)
        require_precision_passes(parsed, get_precision_passes(copy_string_view(
                                             &p->scanner, scan_name(&p->scanner, "a precision"))));
}

DEFINE_READER(read_algorithm) {
    const char *name = copy_string_view(&p->scanner, skip_value(&p->scanner));
    if (get_op_kind(parsed->instruction) == KIND_MATMUL)
        require_precision_passes(parsed, get_precision_passes(name));
    else
        parsed->attributes.variant = name;
}

DEFINE_READER(read_metadata) {
    parse_metadata(p, parsed->instruction);
}

DEFINE_READER(read_sharding) {
    parse_sharding(p);
}

static void read_encoding_field(Scanner *s, OperandEncoding *encoding) {
    StringView key = scan_name(s, "'}'");
    expect_char(s, '=');
    if (view_equals(key, "scale_idx")) {
        encoding->scale_operand = scan_integer(s);
    } else if (view_equals(key, "zero_idx")) {
        encoding->zero_point_operand = scan_integer(s);
    } else if (view_equals(key, "idx")) {
        encoding->indices_operand = scan_integer(s);
    } else if (view_equals(key, "dimension")) {
        encoding->sparse_dimension = scan_integer(s);
    } else if (view_equals(key, "sparsity")) {
        encoding->nonzero_count = scan_integer(s);
        expect_char(s, 'x');
        encoding->block_size = scan_integer(s);
    } else {
        skip_value(s);
    }
}

// Reads {lhs={scale_idx=2 strides=1x32} rhs={...}}, or the same with sparsity=2x4 dimension=1 idx=2.
DEFINE_READER(read_operand_encodings) {
    Scanner *s = &p->scanner;
    if (!parsed->attributes.encodings)
        parsed->attributes.encodings = parsed->encodings = NEW_ARRAY(s->ctx, OperandEncoding, 2);
    for (expect_char(s, '{'); !consume_char(s, '}'); consume_char(s, ',')) {
        bool is_rhs = consume_word(s, "rhs");
        if (!is_rhs && !consume_word(s, "lhs"))
            fail_expected(s, "lhs or rhs");
        expect_char(s, '=');
        for (expect_char(s, '{'); !consume_char(s, '}'); consume_char(s, ','))
            read_encoding_field(s, &parsed->encodings[is_rhs]);
    }
}

void parse_frontend_attributes(Parser *p, Attributes *attributes) {
    Scanner *s = &p->scanner;
    expect_char(s, '{');
    for (bool first = true; advance_to_next_item(s, '}', &first);) {
        FrontendAttribute attribute = {copy_string_view(s, scan_name(s, "the name of an attribute")),
                                       nullptr};
        expect_char(s, '=');
        read_string(p, nullptr, &attribute.value);
        record_frontend_attribute(p->builder, attribute);
        PUSH(s->ctx, &attributes->frontend, attribute);
    }
}

DEFINE_READER(read_frontend) {
    parse_frontend_attributes(p, &parsed->attributes);
}

typedef struct {
    const char *key;
    int length;
    ValueReader *read;
    size_t field_offset; // in ParsedInstruction; 0 if the rule does not modify Attributes
} AttributeRule;

#define RULE(key, reader, member) {key, sizeof key - 1, reader, offsetof(ParsedInstruction, member)}

// Searched linearly, so the most frequent keys come first.
static const AttributeRule rules[] = {
    RULE("metadata", read_metadata, instruction),
    RULE("dimensions", read_list, attributes.dimensions),
    RULE("calls", read_first_callee, instruction),
    RULE("kind", read_string, attributes.variant),
    RULE("sharding", read_sharding, instruction),
    RULE("to_apply", read_first_callee, instruction),
    RULE("index", read_number, instruction),
    RULE("lhs_contracting_dims", read_list, dot.lhs_contracting),
    RULE("rhs_contracting_dims", read_list, dot.rhs_contracting),
    RULE("backend_config", read_string, attributes.backend_config),
    RULE("frontend_attributes", read_frontend, attributes),
    RULE("slice", read_slice, attributes),
    RULE("custom_call_target", read_string, attributes.variant),
    RULE("channel_id", read_integer, attributes.channel),
    RULE("replica_groups", read_groups, attributes),
    RULE("source_target_pairs", read_groups, attributes),
    RULE("use_global_device_ids", read_boolean, uses_global_ids),
    RULE("lhs_batch_dims", read_list, dot.lhs_batch),
    RULE("rhs_batch_dims", read_list, dot.rhs_batch),
    RULE("lhs_ragged_dims", read_list, dot.lhs_ragged),
    RULE("rhs_group_dims", read_list, dot.rhs_group),
    RULE("operand_precision", read_precision, attributes),
    RULE("algorithm", read_algorithm, attributes),
    RULE("dynamic_slice_sizes", read_list, attributes.slice_sizes),
    RULE("iota_dimension", read_singleton_list, attributes.dimensions),
    RULE("direction", read_string, attributes.variant),
    RULE("padding", read_padding, attributes),
    RULE("window", read_window, attributes),
    RULE("dim_labels", read_dim_labels, attributes),
    RULE("feature_group_count", read_integer, convolution.feature_groups),
    RULE("batch_group_count", read_integer, convolution.batch_groups),
    RULE("body", read_first_callee, instruction),
    RULE("condition", read_second_callee, instruction),
    RULE("select", read_first_callee, instruction),
    RULE("scatter", read_second_callee, instruction),
    RULE("true_computation", read_first_callee, instruction),
    RULE("false_computation", read_second_callee, instruction),
    RULE("branch_computations", read_callees, instruction),
    RULE("called_computations", read_callees, instruction),
    RULE("slice_sizes", read_slice_sizes, attributes.slice_sizes),
    RULE("offset_dims", read_list, indexing.window_dims),
    RULE("update_window_dims", read_list, indexing.window_dims),
    RULE("collapsed_slice_dims", read_list, indexing.collapsed_dims),
    RULE("inserted_window_dims", read_list, indexing.collapsed_dims),
    RULE("start_index_map", read_list, indexing.index_map),
    RULE("scatter_dims_to_operand_dims", read_list, indexing.index_map),
    RULE("operand_batching_dims", read_list, indexing.operand_batching),
    RULE("input_batching_dims", read_list, indexing.operand_batching),
    RULE("start_indices_batching_dims", read_list, indexing.index_batching),
    RULE("scatter_indices_batching_dims", read_list, indexing.index_batching),
    RULE("index_vector_dim", read_integer, indexing.index_vector_dim),
    RULE("shifts", read_list, attributes.shifts),
    RULE("block_scaling_config", read_operand_encodings, attributes),
    RULE("sparsity_config", read_operand_encodings, attributes),
    RULE("has_dynamic_root", read_boolean, attributes.has_dynamic_root),
    RULE("literal", skip_literal, instruction),
    RULE("k", read_number, instruction),
    RULE("fft_type", read_string, attributes.variant),
    RULE("fft_length", read_list, attributes.slice_sizes),
    RULE("distribution", read_string, attributes.variant),
    RULE("exponent_bits", read_bit_count, attributes.exponent_bits),
    RULE("mantissa_bits", read_bit_count, attributes.mantissa_bits),
    RULE("async_execution_thread", read_string, attributes.thread),
    RULE("custom_call_has_side_effect", read_boolean, attributes.has_side_effect),
    RULE("is_host_transfer", read_boolean, attributes.host_transfer),
    RULE("is_stable", read_boolean, attributes.is_stable),
    RULE("cross_program_prefetch_index", read_presence, attributes.cross_program_prefetch),
};

static const AttributeRule *find_attribute_rule(StringView key) {
    for (const AttributeRule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (rule->length == key.length && rule->key[0] == key.start[0] &&
            !memcmp(rule->key, key.start, key.length))
            return rule;
    return nullptr;
}

void parse_attributes(Parser *p, ParsedInstruction *parsed) {
    Scanner *s = &p->scanner;
    while (consume_char(s, ',')) {
        const AttributeRule *rule = find_attribute_rule(scan_name(s, "the name of an attribute"));
        expect_char(s, '=');
        if (rule) {
            rule->read(p, parsed, (char *)parsed + rule->field_offset);
            parsed->attributes_end = rule->field_offset ? s->next : parsed->attributes_end;
        } else {
            skip_value(s);
        }
    }
    if (!parsed->has_first_callee)
        parsed->instruction->called.count = 0;
}
