// Prints an instruction's attributes.
#include "hlo/print/printer.h"

#include <jansson.h>

#include "base/arithmetic.h"

void print_quoted(Buffer *out, const char *text) {
    buffer_puts(out, "\"");
    for (const char *c = text; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            buffer_printf(out, "\\%03o", *c);
        else if (*c == '"' || *c == '\\')
            buffer_printf(out, "\\%c", *c);
        else
            buffer_write(out, c, 1);
    }
    buffer_puts(out, "\"");
}

static void print_list(Buffer *out, const char *key, IntList list) {
    buffer_printf(out, ", %s={", key);
    for (int i = 0; i < list.count; i++)
        buffer_printf(out, i ? ",%lld" : "%lld", (long long)list.items[i]);
    buffer_puts(out, "}");
}

static void print_nonempty_list(Buffer *out, const char *key, IntList list) {
    if (list.count)
        print_list(out, key, list);
}

constexpr int MAX_IOTA_AXES = 20;

// Finds the sizes and strides, minor to major, of the iota that gives `ids`. Returns the axis count, or 0 if
// there is no such iota.
static int find_iota(const int32_t *ids, int total, int *sizes, int *strides) {
    int axis_count = 0;
    if (ids[0])
        return 0;
    for (int block = 1; block < total; block *= sizes[axis_count++]) {
        int stride = ids[block], end = block;
        while (end < total && ids[end] == ids[end - block] + stride)
            end++;
        if (axis_count == MAX_IOTA_AXES || end < 2 * block || end % block || total % end)
            return 0;
        sizes[axis_count] = end / block;
        strides[axis_count] = stride;
    }
    return axis_count;
}

// Prints `groups` in iota form, or returns false. Each device occurs once, so the strides determine the
// transpose.
static bool print_iota_groups(Buffer *out, const Groups *groups, int device_count) {
    int total = groups->starts[groups->count], size = get_group_size(groups, 0);
    int sizes[MAX_IOTA_AXES], strides[MAX_IOTA_AXES], axis_order[MAX_IOTA_AXES] = {0},
                                                      ordered_sizes[MAX_IOTA_AXES] = {0};
    for (int group = 0; group < groups->count; group++)
        if (get_group_size(groups, group) != size)
            return false;
    int axis_count = total == device_count ? find_iota(groups->ids, total, sizes, strides) : 0;
    for (int axis = 0; axis < axis_count; axis++) {
        for (int other_axis = 0; other_axis < axis_count; other_axis++)
            axis_order[axis] += strides[other_axis] > strides[axis];
        ordered_sizes[axis_order[axis]] = sizes[axis];
    }
    if (!axis_count)
        return false;
    buffer_printf(out, "[%d,%d]<=", groups->count, size);
    for (int axis = 0; axis < axis_count; axis++)
        buffer_printf(out, axis ? ",%d" : "[%d", ordered_sizes[axis]);
    buffer_puts(out, "]");
    if (axis_count == 1)
        return true;
    for (int axis = axis_count - 1; axis >= 0; axis--)
        buffer_printf(out, axis == axis_count - 1 ? "T(%d" : ",%d", axis_order[axis]);
    buffer_puts(out, ")");
    return true;
}

// Prints the groups whose first id is a multiple of `divisor` and below `limit`, with each id divided by
// `divisor`.
static void print_listed_groups(Buffer *out, const Groups *groups, int divisor, int limit) {
    const char *separator = "";
    buffer_puts(out, "{");
    for (int group = 0; group < groups->count; group++) {
        const int32_t *members = get_group_members(groups, group);
        if (members[0] % divisor || members[0] >= limit)
            continue;
        for (int i = 0; i < get_group_size(groups, group); i++)
            buffer_printf(out, "%s%s%d", i ? "," : separator, i ? "" : "{", members[i] / divisor);
        buffer_puts(out, "}");
        separator = ",";
    }
    buffer_puts(out, "}");
}

static bool has_cross_replica_group(const Module *module, const Groups *groups) {
    for (int group = 0; group < groups->count; group++)
        for (int i = 1; i < get_group_size(groups, group); i++)
            if (get_group_members(groups, group)[i] / module->partitions !=
                get_group_members(groups, group)[0] / module->partitions)
                return true;
    return false;
}

// Prints device ids if the opcode allows it; otherwise replica ids without a channel, or partition ids with
// one.
static void print_groups(Buffer *out, const Module *module, const Instruction *instruction) {
    const Groups *groups = instruction->attributes->groups;
    Opcode kind = get_collective_opcode(instruction->opcode);
    bool has_flag = has_global_ids_flag(kind);
    bool uses_replica_ids = module->partitions == 1 || (!has_flag && has_cross_replica_group(module, groups));
    bool uses_device_ids = has_flag || module->partitions == 1 || module->replicas == 1;
    if (!uses_replica_ids)
        buffer_printf(out, ", channel_id=%lld", (long long)max_int(instruction->attributes->channel, 1));
    buffer_puts(out, kind == OP_COLLECTIVE_PERMUTE ? ", source_target_pairs=" : ", replica_groups=");
    if (kind == OP_COLLECTIVE_PERMUTE || !uses_device_ids || !groups->count ||
        !print_iota_groups(out, groups, get_module_device_count(module)))
        print_listed_groups(out, groups, uses_replica_ids ? module->partitions : 1,
                            uses_device_ids || uses_replica_ids ? MAX_DEVICES : module->partitions);
    if (has_flag && !uses_replica_ids)
        buffer_puts(out, ", use_global_device_ids=true");
}

static void print_window(Buffer *out, const Attributes *attributes) {
    enum { SIZE, STRIDE, PAD, LHS_DILATE, RHS_DILATE, REVERSAL, FIELDS };
    static const char *const keys[] = {"size",        " stride",     " pad",
                                       " lhs_dilate", " rhs_dilate", " rhs_reversal"};
    buffer_puts(out, ", window={");
    for (int field = SIZE; field < FIELDS; field++) {
        size_t start = out->size;
        bool is_default = field != SIZE;
        buffer_printf(out, "%s=", keys[field]);
        for (int i = 0; i < attributes->window.count; i++) {
            WindowDimension window = attributes->window.items[i];
            int64_t values[] = {window.size,       window.stride,     window.pad_low,
                                window.lhs_dilate, window.rhs_dilate, window.reversed};
            buffer_printf(out, i ? "x%lld" : "%lld", (long long)values[field]);
            if (field == PAD)
                buffer_printf(out, "_%lld", (long long)window.pad_high);
            is_default &=
                field == PAD ? !window.pad_low && !window.pad_high : values[field] == (field != REVERSAL);
        }
        if (is_default)
            out->data[out->size = start] = '\0';
    }
    buffer_puts(out, "}");
}

static void print_labels(Buffer *out, const char *prefix, const char *letters, int first, int second,
                         IntList spatial) {
    char labels[MAX_RANK + 1] = {0};
    labels[first] = letters[0];
    labels[second] = letters[1];
    for (int i = 0; i < spatial.count; i++)
        labels[spatial.items[i]] = (char)('0' + i);
    buffer_printf(out, "%s%s", prefix, labels);
}

static void print_convolution(Buffer *out, const ConvolutionDimensions *numbers) {
    print_labels(out, ", dim_labels=", "bf", numbers->input_batch, numbers->input_feature,
                 numbers->input_spatial);
    print_labels(out, "_", "io", numbers->kernel_input, numbers->kernel_output, numbers->kernel_spatial);
    print_labels(out, "->", "bf", numbers->output_batch, numbers->output_feature, numbers->output_spatial);
    if (numbers->feature_groups > 1)
        buffer_printf(out, ", feature_group_count=%lld", (long long)numbers->feature_groups);
    if (numbers->batch_groups > 1)
        buffer_printf(out, ", batch_group_count=%lld", (long long)numbers->batch_groups);
}

static void print_dot(Buffer *out, const DotDimensions *numbers) {
    print_nonempty_list(out, "lhs_batch_dims", numbers->lhs_batch);
    print_list(out, "lhs_contracting_dims", numbers->lhs_contracting);
    print_nonempty_list(out, "rhs_batch_dims", numbers->rhs_batch);
    print_list(out, "rhs_contracting_dims", numbers->rhs_contracting);
    print_nonempty_list(out, "lhs_ragged_dims", numbers->lhs_ragged);
    print_nonempty_list(out, "rhs_group_dims", numbers->rhs_group);
}

static void print_indexing(Buffer *out, const IndexingDimensions *numbers, bool is_gather) {
    print_list(out, is_gather ? "offset_dims" : "update_window_dims", numbers->window_dims);
    print_list(out, is_gather ? "collapsed_slice_dims" : "inserted_window_dims", numbers->collapsed_dims);
    print_list(out, is_gather ? "start_index_map" : "scatter_dims_to_operand_dims", numbers->index_map);
    print_nonempty_list(out, is_gather ? "operand_batching_dims" : "input_batching_dims",
                        numbers->operand_batching);
    print_nonempty_list(out, is_gather ? "start_indices_batching_dims" : "scatter_indices_batching_dims",
                        numbers->index_batching);
    buffer_printf(out, ", index_vector_dim=%lld", (long long)numbers->index_vector_dim);
}

static void print_ranges(Buffer *out, const Attributes *attributes) {
    buffer_puts(out, ", slice={");
    for (int i = 0; i < attributes->slice.count; i++) {
        SliceDimension range = attributes->slice.items[i];
        buffer_printf(out, "%s[%lld:%lld", i ? ", " : "", (long long)range.start, (long long)range.limit);
        buffer_printf(out, range.stride == 1 ? "]" : ":%lld]", (long long)range.stride);
    }
    buffer_puts(out, "}");
}

static void print_padding(Buffer *out, const Attributes *attributes) {
    for (int i = 0; i < attributes->padding.count; i++) {
        PadDimension pad = attributes->padding.items[i];
        buffer_printf(out, "%s%lld_%lld_%lld", i ? "x" : ", padding=", (long long)pad.low,
                      (long long)pad.high, (long long)pad.interior);
    }
}

static void print_encodings(Buffer *out, const OperandEncoding *encodings) {
    static const char *const sides[] = {"lhs", "rhs"};
    for (int side = 0; side < 2; side++) {
        OperandEncoding encoding = encodings[side];
        if (encoding.block_size)
            buffer_printf(out, ", sparsity_config={%s={sparsity=%lldx%lld dimension=%lld idx=%lld}}",
                          sides[side], (long long)encoding.nonzero_count, (long long)encoding.block_size,
                          (long long)encoding.sparse_dimension, (long long)encoding.indices_operand);
        if (encoding.scale_operand)
            buffer_printf(out, ", block_scaling_config={%s={scale_idx=%lld zero_idx=%lld}}", sides[side],
                          (long long)encoding.scale_operand, (long long)encoding.zero_point_operand);
    }
}

static void print_permuted_slices(Buffer *out, IntList elements) {
    for (int i = 0; i < elements.count; i++)
        buffer_printf(out, i ? ",{%lld}" : ", slice_sizes={{%lld}", (long long)elements.items[i]);
    buffer_puts(out, "}");
}

static void print_opcode_attributes(Buffer *out, const Instruction *instruction) {
    const Attributes *attributes = instruction->attributes;
    switch (instruction->opcode) {
    case OP_GET_TUPLE_ELEMENT:
    case OP_TOPK:
        buffer_printf(out, instruction->opcode == OP_TOPK ? ", k=%lld" : ", index=%lld",
                      (long long)instruction->number);
        break;
    case OP_IOTA:
        buffer_printf(out, ", iota_dimension=%lld",
                      attributes->dimensions.count ? (long long)attributes->dimensions.items[0] : 0);
        break;
    case OP_BROADCAST:
    case OP_REDUCE:
    case OP_REVERSE:
    case OP_TRANSPOSE:
        print_list(out, "dimensions", attributes->dimensions);
        break;
    case OP_SHUFFLE:
        print_list(out, "dimensions", attributes->dimensions);
        buffer_puts(out, ", mode=rotate");
        print_list(out, "shifts", attributes->shifts);
        break;
    case OP_SLICE:
        print_ranges(out, attributes);
        break;
    case OP_PAD:
        print_padding(out, attributes);
        break;
    case OP_DYNAMIC_SLICE:
        print_list(out, "dynamic_slice_sizes", attributes->slice_sizes);
        break;
    case OP_GATHER:
        print_list(out, "slice_sizes", attributes->slice_sizes);
        break;
    case OP_FFT:
        print_list(out, "fft_length", attributes->slice_sizes);
        break;
    case OP_REDUCE_PRECISION:
        buffer_printf(out, ", exponent_bits=%d, mantissa_bits=%d", attributes->exponent_bits,
                      attributes->mantissa_bits);
        break;
    case OP_CUSTOM_CALL:
        buffer_puts(out, ", custom_call_target=");
        print_quoted(out, attributes->variant ? attributes->variant : "");
        break;
    default:
        print_nonempty_list(out, "dimensions", attributes->dimensions);
    }
}

static void print_variant(Buffer *out, const Instruction *instruction) {
    static const char *const keys[OP_COUNT] = {
        [OP_FUSION] = "kind",      [OP_COMPARE] = "direction",           [OP_FFT] = "fft_type",
        [OP_RNG] = "distribution", [OP_RNG_BIT_GENERATOR] = "algorithm",
    };
    const char *variant = instruction->attributes->variant, *key = keys[instruction->opcode];
    if (!variant && instruction->opcode == OP_FUSION)
        variant = "kLoop";
    if (key && variant)
        buffer_printf(out, ", %s=%s", key, variant);
}

static void print_callees(Buffer *out, const Instruction *instruction) {
    Computation *const *called = instruction->called.items;
    Opcode opcode = instruction->opcode;
    if (opcode == OP_WHILE) {
        buffer_printf(out, ", condition=%%%s, body=%%%s", called[1]->name, called[0]->name);
    } else if (opcode == OP_SELECT_AND_SCATTER) {
        buffer_printf(out, ", select=%%%s, scatter=%%%s", called[0]->name, called[1]->name);
    } else if (opcode == OP_CONDITIONAL && instruction->called.count == 2 &&
               get_operand(instruction, 0)->shape->type == TYPE_PRED) {
        buffer_printf(out, ", true_computation=%%%s, false_computation=%%%s", called[0]->name,
                      called[1]->name);
    } else if (opcode == OP_CONDITIONAL || opcode == OP_CUSTOM_CALL || instruction->called.count > 1) {
        buffer_puts(out, opcode == OP_CONDITIONAL ? ", branch_computations={" : ", called_computations={");
        for (int i = 0; i < instruction->called.count; i++)
            buffer_printf(out, i ? ", %%%s" : "%%%s", called[i]->name);
        buffer_puts(out, "}");
    } else {
        buffer_printf(out,
                      opcode == OP_FUSION || opcode == OP_ASYNC_START ? ", calls=%%%s" : ", to_apply=%%%s",
                      called[0]->name);
    }
}

void print_op_attributes(Buffer *out, const Module *module, const Instruction *instruction) {
    const Attributes *attributes = instruction->attributes;
    if (attributes->groups && get_collective_opcode(instruction->opcode))
        print_groups(out, module, instruction);
    else if (attributes->channel)
        buffer_printf(out, ", channel_id=%lld", (long long)attributes->channel);
    if (attributes->window.count)
        print_window(out, attributes);
    if (attributes->convolution && instruction->opcode == OP_CONVOLUTION)
        print_convolution(out, attributes->convolution);
    if (attributes->dot)
        print_dot(out, attributes->dot);
    if (attributes->encodings)
        print_encodings(out, attributes->encodings);
    if (attributes->slice_elements.count)
        print_permuted_slices(out, attributes->slice_elements);
    if (attributes->has_dynamic_root)
        buffer_puts(out, ", has_dynamic_root=true");
    if (attributes->indexing)
        print_indexing(out, attributes->indexing, instruction->opcode == OP_GATHER);
    print_variant(out, instruction);
    print_opcode_attributes(out, instruction);
    if (attributes->precision_passes > 6)
        buffer_puts(out, ", algorithm=dot_bf16_bf16_f32_x9");
    else if (attributes->precision_passes > 3)
        buffer_puts(out, ", operand_precision={highest,highest}");
    else if (attributes->precision_passes > 1)
        buffer_puts(out, ", operand_precision={high,high}");
    if (attributes->is_stable)
        buffer_puts(out, ", is_stable=true");
    if (attributes->host_transfer)
        buffer_puts(out, ", is_host_transfer=true");
    if (attributes->has_side_effect && instruction->opcode == OP_CUSTOM_CALL)
        buffer_puts(out, ", custom_call_has_side_effect=true");
    if (attributes->cross_program_prefetch)
        buffer_puts(out, ", cross_program_prefetch_index=0");
    if (attributes->thread && instruction->opcode == OP_ASYNC_START) {
        buffer_puts(out, ", async_execution_thread=");
        print_quoted(out, attributes->thread);
    }
    if (instruction->called.count)
        print_callees(out, instruction);
    for (int i = 0; i < attributes->frontend.count; i++) {
        buffer_printf(out, "%s%s=", i ? "," : ", frontend_attributes={", attributes->frontend.items[i].key);
        print_quoted(out, attributes->frontend.items[i].value);
        buffer_puts(out, i == attributes->frontend.count - 1 ? "}" : "");
    }
}

static bool is_json_object(const char *text) {
    json_t *parsed = *text == '{' ? json_loads(text, JSON_DECODE_INT_AS_REAL, nullptr) : nullptr;
    bool valid = parsed != nullptr;
    json_decref(parsed);
    return valid;
}

static void print_backend_config(Buffer *out, const Instruction *instruction) {
    const Attributes *attributes = instruction->attributes;
    if (instruction->opcode == OP_WHILE) {
        if (instruction->number >= 0)
            buffer_printf(out, ", backend_config={\"known_trip_count\":{\"n\":\"%lld\"}}",
                          (long long)instruction->number);
    } else if (attributes->backend_config) {
        buffer_puts(out, ", backend_config=");
        (is_json_object(attributes->backend_config) ? buffer_puts : print_quoted)(out,
                                                                                  attributes->backend_config);
    } else if (attributes->has_declared_cost) {
        buffer_printf(out,
                      ", backend_config={\"cost_estimate\":{\"flops\":%.0f,\"transcendentals\":%.0f,"
                      "\"bytes_accessed\":%.0f",
                      attributes->declared_flops, attributes->declared_transcendentals,
                      attributes->declared_bytes);
        if (attributes->declared_category) {
            buffer_puts(out, ",\"category\":");
            print_quoted(out, attributes->declared_category);
        }
        buffer_puts(out, "}}");
    }
}

void print_annotations(Buffer *out, const Instruction *instruction) {
    if (instruction->op_name || instruction->source_file) {
        buffer_puts(out, ", metadata={");
        if (instruction->op_name) {
            buffer_puts(out, "op_name=");
            print_quoted(out, instruction->op_name);
        }
        if (instruction->source_file) {
            buffer_puts(out, instruction->op_name ? " source_file=" : "source_file=");
            print_quoted(out, instruction->source_file);
            buffer_printf(out, " source_line=%d", instruction->source_line);
        }
        buffer_puts(out, "}");
    }
    print_backend_config(out, instruction);
}
