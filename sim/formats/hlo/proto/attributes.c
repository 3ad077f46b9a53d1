// The attributes of an instruction in an HLO protobuf.
#include <string.h>

#include "base/arithmetic.h"
#include "formats/hlo/proto/reader.h"
#include "hlo/replica_groups.h"

static const Groups *read_explicit_groups(ProtoReader *r, Xla__Ids *const *groups, size_t count) {
    IntList ids = {0}, sizes = {0};
    for (size_t group = 0; group < count; group++) {
        for (size_t i = 0; i < groups[group]->n_ids; i++)
            PUSH(r->ctx, &ids, groups[group]->ids[i]);
        PUSH(r->ctx, &sizes, (int64_t)groups[group]->n_ids);
    }
    return create_listed_groups(r->builder, r->position, ids, sizes);
}

static const Groups *expand_iota_list(ProtoReader *r, const void *message) {
    const Xla__IotaList *list = message;
    IntList ids = expand_iota_ids(r->builder, r->position, VIEW_REPEATED_INTS(list, reshape_dims),
                                  VIEW_REPEATED_INTS(list, transpose_perm));
    return split_ids_into_groups(r->builder, r->position, ids, list->groups, list->devices_per_group);
}

static const Groups *expand_device_list(ProtoReader *r, const void *message) {
    const Xla__DeviceList *list = message;
    return list->iota ? expand_iota_list(r, list->iota)
                      : read_explicit_groups(r, list->groups, list->n_groups);
}

static const Groups *expand_mesh_list(ProtoReader *r, const void *message) {
    const Xla__MeshList *list = message;
    const Xla__MeshList__Mesh *mesh = list->mesh;
    if (!mesh)
        fail_at(r->ctx, r->position, "replica groups name axes but no mesh");
    IntList sizes = {0};
    IntList ids = VIEW_REPEATED_INTS(mesh, device_ids);
    for (size_t i = 0; i < mesh->n_axes; i++)
        PUSH(r->ctx, &sizes, mesh->axes[i]->size);
    if (mesh->iota)
        ids = expand_iota_ids(r->builder, r->position, VIEW_REPEATED_INTS(mesh->iota, reshape_dims),
                              VIEW_REPEATED_INTS(mesh->iota, transpose_perm));
    SubAxisList group_axes = {0};
    for (size_t i = 0; i < list->n_axes; i++) {
        const Xla__MeshList__SubAxis *sub_axis = list->axes[i]->sub_axis;
        if (sub_axis)
            PUSH(r->ctx, &group_axes, (SubAxis){list->axes[i]->index, sub_axis->pre_size, sub_axis->size});
        else // the whole axis
            PUSH(r->ctx, &group_axes, (SubAxis){list->axes[i]->index, 0, 0});
    }
    return create_mesh_groups(r->builder, r->position, sizes, ids, group_axes);
}

static const Groups *read_pairs(ProtoReader *r, const Xla__Instruction *message) {
    IntList ids = {0};
    for (size_t i = 0; i < message->n_source_target_pairs; i++) {
        PUSH(r->ctx, &ids, message->source_target_pairs[i]->source);
        PUSH(r->ctx, &ids, message->source_target_pairs[i]->target);
    }
    return split_ids_into_groups(r->builder, r->position, ids, ids.count / 2, 2);
}

// Replica groups have several encodings. The compact encodings are cached by their serialized bytes, so that
// each is expanded once.
static const Groups *read_groups(ProtoReader *r, const Xla__Instruction *message) {
    const struct {
        ProtobufCBinaryData bytes;
        const ProtobufCMessageDescriptor *type;
        const Groups *(*expand)(ProtoReader *, const void *);
    } encodings[] = {
        {message->mesh_list, &xla__mesh_list__descriptor, expand_mesh_list},
        {message->iota_list, &xla__iota_list__descriptor, expand_iota_list},
        {message->device_list, &xla__device_list__descriptor, expand_device_list},
    };
    for (int i = 0; i < COUNT_OF(encodings); i++) {
        Source bytes = wrap_protobuf_bytes(r->position.file, encodings[i].bytes);
        if (!bytes.size)
            continue;
        const Groups *groups = map_get(&r->groups[i], bytes.data, bytes.size);
        if (!groups)
            groups = encodings[i].expand(r, decode_message(r->ctx, encodings[i].type, bytes));
        map_put(r->ctx, &r->groups[i], bytes.data, bytes.size, groups);
        return groups;
    }
    return message->n_source_target_pairs
               ? read_pairs(r, message)
               : read_explicit_groups(r, message->replica_groups, message->n_replica_groups);
}

static void read_ranges(ProtoReader *r, const Xla__Instruction *message, Attributes *attributes) {
    for (size_t i = 0; i < message->n_slice_dimensions; i++) {
        const Xla__SliceDimension *d = message->slice_dimensions[i];
        PUSH(r->ctx, &attributes->slice, (SliceDimension){d->start, d->limit, d->stride});
    }
    for (size_t i = 0; message->padding_config && i < message->padding_config->n_dimensions; i++) {
        const Xla__Padding__Dimension *d = message->padding_config->dimensions[i];
        PUSH(r->ctx, &attributes->padding, (PadDimension){d->low, d->high, d->interior});
    }
    for (size_t i = 0; message->window && i < message->window->n_dimensions; i++) {
        const Xla__Window__Dimension *d = message->window->dimensions[i];
        PUSH(r->ctx, &attributes->window,
             (WindowDimension){d->size, d->stride, d->padding_low, d->padding_high, d->base_dilation,
                               d->window_dilation, d->reversal});
    }
}

static const DotDimensions *read_dot(ProtoReader *r, const Xla__Instruction *message) {
    const Xla__RaggedDotNumbers *ragged = message->ragged_dot_numbers;
    const Xla__DotNumbers *numbers_proto = ragged ? ragged->dot : message->dot_numbers;
    DotDimensions *dot = NEW(r->ctx, DotDimensions);
    if (numbers_proto)
        *dot = (DotDimensions){.lhs_batch = VIEW_REPEATED_INTS(numbers_proto, lhs_batch),
                               .lhs_contracting = VIEW_REPEATED_INTS(numbers_proto, lhs_contracting),
                               .rhs_batch = VIEW_REPEATED_INTS(numbers_proto, rhs_batch),
                               .rhs_contracting = VIEW_REPEATED_INTS(numbers_proto, rhs_contracting)};
    if (ragged) {
        dot->lhs_ragged = VIEW_REPEATED_INTS(ragged, lhs_ragged);
        dot->rhs_group = VIEW_REPEATED_INTS(ragged, rhs_group);
    }
    return dot;
}

static const ConvolutionDimensions *read_convolution(ProtoReader *r, const Xla__Instruction *message) {
    const Xla__ConvolutionNumbers *numbers_proto = message->convolution_numbers;
    if (!numbers_proto)
        return nullptr;
    ConvolutionDimensions numbers = {
        .input_batch = numbers_proto->input_batch,
        .input_feature = numbers_proto->input_feature,
        .kernel_input = numbers_proto->kernel_input,
        .kernel_output = numbers_proto->kernel_output,
        .output_batch = numbers_proto->output_batch,
        .output_feature = numbers_proto->output_feature,
        .input_spatial = VIEW_REPEATED_INTS(numbers_proto, input_spatial),
        .kernel_spatial = VIEW_REPEATED_INTS(numbers_proto, kernel_spatial),
        .output_spatial = VIEW_REPEATED_INTS(numbers_proto, output_spatial),
        .feature_groups = max_int(message->feature_group_count, 1),
        .batch_groups = max_int(message->batch_group_count, 1),
    };
    return copy_array(r->ctx, &numbers, 1, sizeof numbers);
}

static const IndexingDimensions *read_indexing(ProtoReader *r, const Xla__IndexingNumbers *numbers_proto) {
    IndexingDimensions *indexing = NEW(r->ctx, IndexingDimensions);
    if (numbers_proto)
        *indexing = (IndexingDimensions){VIEW_REPEATED_INTS(numbers_proto, window_dims),
                                         VIEW_REPEATED_INTS(numbers_proto, collapsed_dims),
                                         VIEW_REPEATED_INTS(numbers_proto, index_map),
                                         VIEW_REPEATED_INTS(numbers_proto, operand_batching),
                                         VIEW_REPEATED_INTS(numbers_proto, index_batching),
                                         numbers_proto->index_vector_dim};
    return indexing;
}

// Returns the name of the enumerator `value`, given all names in numeric order; nullptr if it is out of
// range.
#define GET_ENUM_NAME(value, ...) get_enum_name(value, (const char *const[]){__VA_ARGS__, nullptr})

static const char *get_enum_name(int value, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (i == value)
            return names[i];
    return nullptr;
}

static int read_precision(const Xla__Precision *precision) {
    // Values of XLA's PrecisionConfig::Algorithm. `pass_counts` maps each to its number of bf16 MXU passes.
    constexpr int BF16_X3 = 7;
    constexpr int BF16_X6 = 8;
    constexpr int TF32 = 9;
    constexpr int TF32_X3 = 10;
    constexpr int F32 = 11;
    constexpr int BF16_X9 = 13;
    static const int pass_counts[] = {[BF16_X3] = 3, [BF16_X6] = 6, [TF32] = 3,
                                      [TF32_X3] = 3, [F32] = 6,     [BF16_X9] = 9};
    int pass_count = 0;
    if (precision->algorithm >= 0 && precision->algorithm < COUNT_OF(pass_counts))
        pass_count = pass_counts[precision->algorithm];
    for (size_t i = 0; i < precision->n_operand_precision; i++) {
        const char *name = GET_ENUM_NAME(precision->operand_precision[i], "default", "high", "highest");
        if (name)
            pass_count = (int)max_int(pass_count, get_precision_passes(name));
    }
    return pass_count;
}

// Returns the module's payload with index `id`. Instructions may share a payload, so the copy is cached.
static const char *get_shared_payload(ProtoReader *r, const int64_t *id, const char *instruction_name) {
    if ((uint64_t)*id >= r->message->n_payloads)
        fail_at(r->ctx, r->position, "'%.200s' refers to a payload that is missing", instruction_name);
    const char *text = map_get(&r->payloads, id, sizeof *id);
    if (!text) {
        ProtobufCBinaryData bytes = r->message->payloads[*id];
        text = copy_string(r->ctx, (const char *)bytes.data, bytes.len);
        map_put(r->ctx, &r->payloads, id, sizeof *id, text);
    }
    return text;
}

static const char *read_backend_config(ProtoReader *r, const Xla__Instruction *message) {
    const Xla__Payload *payload = message->backend_config_payload;
    if (payload && payload->source_case == XLA__PAYLOAD__SOURCE_ID)
        return get_shared_payload(r, &payload->id, message->name);
    ProtobufCBinaryData bytes = payload && payload->value.len ? payload->value : message->backend_config;
    return bytes.len ? copy_string(r->ctx, (const char *)bytes.data, bytes.len) : nullptr;
}

void read_proto_frontend_attributes(ProtoReader *r, const Xla__FrontendAttributes *message,
                                    Attributes *attributes) {
    for (size_t i = 0; message && i < message->n_entries; i++) {
        FrontendAttribute attribute = {message->entries[i]->key, message->entries[i]->value};
        record_frontend_attribute(r->builder, attribute);
        PUSH(r->ctx, &attributes->frontend, attribute);
    }
}

// Records the device count of a sharding, which has either `tile_counts` or the mesh in `named`.
static void record_sharding(ProtoReader *r, IntList tile_counts, const Xla__NamedSharding *named) {
    int64_t tile_count = 1, device_count = 1;
    for (int i = 0; i < tile_counts.count; i++)
        tile_count = saturating_multiply(tile_count, max_int(tile_counts.items[i], 1));
    for (size_t i = 0; named && named->mesh && i < named->mesh->n_axes; i++)
        device_count = saturating_multiply(device_count, max_int(named->mesh->axes[i]->size, 1));
    record_sharded_devices(r->builder, max_int(tile_count, device_count));
}

void read_proto_sharding(ProtoReader *r, const Xla__Sharding *message) {
    record_sharding(r, VIEW_REPEATED_INTS(message, tile_counts), message->named);
    for (size_t i = 0; i < message->n_tuple_shardings; i++) {
        const Xla__ShardingLeaf *element = message->tuple_shardings[i];
        record_sharding(r, VIEW_REPEATED_INTS(element, tile_counts), element->named);
    }
}

static OperandEncoding read_operand_encoding(const Xla__BlockScaling__Operand *scaling,
                                             const Xla__Sparsity__Operand *sparsity) {
    OperandEncoding encoding = {0};
    if (scaling) {
        encoding.scale_operand = scaling->scale;
        encoding.zero_point_operand = scaling->zero;
    }
    if (sparsity) {
        encoding.indices_operand = sparsity->indices;
        encoding.nonzero_count = sparsity->kept;
        encoding.block_size = sparsity->block_size;
        encoding.sparse_dimension = sparsity->dimension;
    }
    return encoding;
}

static const OperandEncoding *read_operand_encodings(ProtoReader *r, const Xla__Instruction *message) {
    Xla__BlockScaling scaling = message->block_scaling ? *message->block_scaling : (Xla__BlockScaling){0};
    Xla__Sparsity sparsity = message->sparsity ? *message->sparsity : (Xla__Sparsity){0};
    if (!scaling.lhs && !scaling.rhs && !sparsity.lhs && !sparsity.rhs)
        return nullptr;
    OperandEncoding encodings[] = {read_operand_encoding(scaling.lhs, sparsity.lhs),
                                   read_operand_encoding(scaling.rhs, sparsity.rhs)};
    return copy_array(r->ctx, encodings, 2, sizeof *encodings);
}

// Returns the element count of each slice of an in-place collective-permute. dynamic_slice_sizes concatenates
// the dimensions of all slices, each of which has the rank of the input.
static IntList read_permuted_slices(ProtoReader *r, const Xla__Instruction *message,
                                    const Instruction *permute) {
    IntList sizes = VIEW_REPEATED_INTS(message, dynamic_slice_sizes);
    IntList slices = {0};
    const Shape *input = permute->operands.count ? get_operand(permute, 0)->shape : nullptr;
    if (input && input->element_count)
        input = input->elements[0];
    for (int i = 0; input && input->rank && i < sizes.count; i++) {
        if (i % input->rank == 0)
            PUSH(r->ctx, &slices, 1);
        int64_t *element_count = &slices.items[slices.count - 1];
        *element_count = saturating_multiply(*element_count, max_int(sizes.items[i], 0));
    }
    return slices;
}

static const char *convert_empty_to_null(const char *text) {
    return *text ? text : nullptr;
}

static void read_opcode_attributes(ProtoReader *r, const Xla__Instruction *message, Instruction *instruction,
                                   Attributes *attributes) {
    switch (instruction->opcode) {
    case OP_PARAMETER:
        instruction->number = message->parameter_number;
        break;
    case OP_GET_TUPLE_ELEMENT:
        instruction->number = message->tuple_index;
        break;
    case OP_TOPK:
        instruction->number = message->k;
        break;
    case OP_WHILE:
        instruction->number = UNKNOWN_TRIP_COUNT;
        break;
    case OP_FUSION:
        attributes->variant = convert_empty_to_null(message->fusion_kind);
        break;
    case OP_COMPARE:
        attributes->variant = message->comparison_direction;
        break;
    case OP_CUSTOM_CALL:
        attributes->variant = message->custom_call_target;
        break;
    case OP_RNG:
        attributes->variant =
            GET_ENUM_NAME(message->distribution, "rng_invalid", "rng_uniform", "rng_normal");
        break;
    case OP_RNG_BIT_GENERATOR:
        attributes->variant =
            GET_ENUM_NAME(message->rng_algorithm, "rng_default", "rng_three_fry", "rng_philox");
        break;
    case OP_FFT:
        attributes->variant = GET_ENUM_NAME(message->fft_type, "FFT", "IFFT", "RFFT", "IRFFT");
        attributes->slice_sizes = VIEW_REPEATED_INTS(message, fft_length);
        break;
    case OP_DYNAMIC_SLICE:
        attributes->slice_sizes = VIEW_REPEATED_INTS(message, dynamic_slice_sizes);
        break;
    case OP_SHUFFLE:
        if (message->shuffle_mode && message->shuffle_mode->rotate)
            attributes->shifts = VIEW_REPEATED_INTS(message->shuffle_mode->rotate, ids);
        break;
    case OP_GATHER:
        attributes->slice_sizes = VIEW_REPEATED_INTS(message, gather_slice_sizes);
        attributes->indexing = read_indexing(r, message->gather_numbers);
        break;
    case OP_SCATTER:
        attributes->indexing = read_indexing(r, message->scatter_numbers);
        break;
    case OP_CONVOLUTION:
        attributes->convolution = read_convolution(r, message);
        break;
    default:
        if (get_op_kind(instruction) == KIND_MATMUL)
            attributes->dot = read_dot(r, message);
        if (get_collective_opcode(instruction->opcode))
            attributes->groups = read_groups(r, message);
        if (get_collective_opcode(instruction->opcode) == OP_COLLECTIVE_PERMUTE)
            attributes->slice_elements = read_permuted_slices(r, message, instruction);
    }
}

void read_proto_attributes(ProtoReader *r, const Xla__Instruction *message, Instruction *instruction) {
    const char *thread = convert_empty_to_null(message->async_execution_thread);
    Attributes attributes = {
        .dimensions = VIEW_REPEATED_INTS(message, dimensions),
        .precision_passes = message->precision_config ? read_precision(message->precision_config) : 0,
        .exponent_bits = message->exponent_bits & UINT8_MAX,
        .mantissa_bits = message->mantissa_bits & UINT8_MAX,
        .thread = thread && strcmp(thread, "main") != 0 ? thread : nullptr,
        .channel = message->channel_id,
        .has_side_effect = message->custom_call_has_side_effect,
        .encodings = read_operand_encodings(r, message),
        .has_dynamic_root = message->has_dynamic_root,
        .is_stable = message->is_stable,
        .host_transfer = message->is_host_transfer,
        .cross_program_prefetch = message->prefetch_case != XLA__INSTRUCTION__PREFETCH__NOT_SET,
        .backend_config = read_backend_config(r, message),
    };
    read_ranges(r, message, &attributes);
    read_opcode_attributes(r, message, instruction, &attributes);
    read_proto_frontend_attributes(r, message->frontend_attributes, &attributes);
    if (message->literal && instruction->opcode == OP_CONSTANT)
        read_proto_literal(r, message->literal, instruction->shape, &attributes);
    if (message->sharding)
        read_proto_sharding(r, message->sharding);
    set_attributes(r->builder, instruction, &attributes, message->use_global_device_ids);
}
