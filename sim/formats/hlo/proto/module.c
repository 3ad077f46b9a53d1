// The structure of an HLO protobuf: shapes, ids, computations and the schedule.
#include "formats/hlo/import.h"

#include <string.h>

#include "formats/hlo/proto/reader.h"
#include "hlo/mesh_attribute.h"
#include "hlo/verifier/verify.h"

static void read_layout(ProtoReader *r, const Xla__Layout *layout, Shape *shape) {
    if (layout->n_minor_to_major) {
        if (layout->n_minor_to_major != (size_t)shape->rank)
            fail_at(r->ctx, r->position, "a layout must name each dimension once");
        int8_t *order = NEW_ARRAY(r->ctx, int8_t, shape->rank);
        for (int i = 0; i < shape->rank; i++) {
            int64_t dimension = layout->minor_to_major[i];
            bool is_in_range = dimension >= 0 && dimension < MAX_RANK;
            order[i] = (int8_t)(is_in_range ? dimension : -1); // array shape validation rejects -1
        }
        shape->minor_to_major = order;
    }
    // Only the last two sizes of the first tile are kept.
    IntList tile = layout->n_tiles ? VIEW_REPEATED_INTS(layout->tiles[0], ids) : (IntList){0};
    for (int i = 0; i < tile.count; i++) {
        shape->tile_rows = i ? shape->tile_columns : 1;
        shape->tile_columns = tile.items[i] == INT64_MIN ? 1 : tile.items[i]; // printed as * in HLO text
    }
    shape->memory_space = (int16_t)(layout->memory_space & INT16_MAX);
    shape->stored_bits = (int16_t)(layout->element_size_in_bits & INT16_MAX);
}

static const Shape *read_array_shape(ProtoReader *r, const Xla__Shape *message) {
    if (message->element_type <= TYPE_INVALID || message->element_type >= TYPE_COUNT)
        fail_at(r->ctx, r->position, "a shape has the unknown element type %d", message->element_type);
    if (message->n_dimensions > MAX_RANK)
        fail_at(r->ctx, r->position, "an array has more than the limit of %d dimensions", MAX_RANK);
    Shape shape = {
        .type = message->element_type, .rank = (int)message->n_dimensions, .dims = message->dimensions};
    if (message->layout)
        read_layout(r, message->layout, &shape);
    const char *error = find_array_shape_error(&shape);
    if (error)
        fail_at(r->ctx, r->position, "%s", error);
    return copy_array(r->ctx, &shape, 1, sizeof shape);
}

// Shapes are cached by their serialized bytes. A nested tuple bypasses the cache, so that `depth` is checked.
static const Shape *read_shape(ProtoReader *r, ProtobufCBinaryData bytes, int depth) {
    Source source = wrap_protobuf_bytes(r->position.file, bytes);
    const Shape *shape = map_get(&r->shapes, source.data, source.size);
    if (shape && (shape->type != TYPE_TUPLE || !depth))
        return shape;
    if (depth > MAX_TUPLE_DEPTH)
        fail_at(r->ctx, r->position, "tuples nest deeper than the limit of %d", MAX_TUPLE_DEPTH);
    const Xla__Shape *message = decode_message(r->ctx, &xla__shape__descriptor, source);
    if (message->element_type == TYPE_BUFFER &&
        message->n_tuple_shapes == 1) // unwrap a buffer type to its array shape
        return read_shape(r, message->tuple_shapes[0], depth + 1);
    if (message->element_type == TYPE_TUPLE) {
        const Shape **elements = NEW_ARRAY(r->ctx, const Shape *, message->n_tuple_shapes);
        for (size_t i = 0; i < message->n_tuple_shapes; i++)
            elements[i] = read_shape(r, message->tuple_shapes[i], depth + 1);
        shape = create_tuple_shape(r->ctx, (int)message->n_tuple_shapes, elements);
    } else {
        shape = read_array_shape(r, message);
    }
    map_put(r->ctx, &r->shapes, source.data, source.size, shape);
    return shape;
}

const Shape *read_proto_shape(ProtoReader *r, ProtobufCBinaryData bytes) {
    return read_shape(r, bytes, 0);
}

// Replaces the characters that HLO text does not allow in a name by '_'. Returns `fallback` if `name` is
// empty.
static const char *sanitize_name(ProtoReader *r, const char *name, const char *fallback) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    if (!*name)
        return fallback;
    if (strspn(name, allowed) == strlen(name))
        return name;
    char *sanitized = copy_string(r->ctx, name, strlen(name));
    for (char *c = sanitized; *c; c++)
        if (!strchr(allowed, *c))
            *c = '_';
    return sanitized;
}

static void *find_by_id(ProtoReader *r, const Map *map, const int64_t *id, const char *referrer_name,
                        const char *expected_kind) {
    void *found = map_get(map, id, sizeof *id);
    if (!found)
        fail_at(r->ctx, r->position, "'%.200s' refers to id %lld, which is not %s", referrer_name,
                (long long)*id, expected_kind);
    return found;
}

static void add_by_id(ProtoReader *r, Map *map, const int64_t *id, const void *item, const char *name) {
    size_t previous_count = map->count;
    map_put(r->ctx, map, id, sizeof *id, item);
    if (map->count == previous_count)
        fail_at(r->ctx, r->position, "'%.200s' has id %lld, which is already in use", name, (long long)*id);
}

static Instruction *read_instruction(ProtoReader *r, const Xla__Instruction *message,
                                     const Map *instructions_by_id) {
    const char *name = sanitize_name(r, message->name, "unnamed");
    Opcode opcode = lookup_cached_opcode(r->builder, message->opcode, strlen(message->opcode));
    Instruction *instruction =
        create_instruction(r->ctx, name, opcode, read_proto_shape(r, message->shape), 0, nullptr);
    if (!instruction->opcode)
        instruction->unknown_opcode = sanitize_name(r, message->opcode, "unknown");
    for (size_t i = 0; i < message->n_operand_ids; i++)
        PUSH(r->ctx, &instruction->operands,
             find_by_id(r, instructions_by_id, &message->operand_ids[i], instruction->name,
                        "an earlier instruction"));
    // Older XLA versions repeat the async-start's called computation on async-update and async-done.
    bool is_update_or_done = instruction->opcode == OP_ASYNC_DONE || instruction->opcode == OP_ASYNC_UPDATE;
    for (size_t i = 0; i < message->n_called_computation_ids && !is_update_or_done; i++)
        PUSH(r->ctx, &instruction->called,
             find_by_id(r, &r->computations, &message->called_computation_ids[i], instruction->name,
                        "a computation"));
    if (message->metadata) {
        instruction->op_name = *message->metadata->op_name ? message->metadata->op_name : nullptr;
        set_source_location(&r->tables, message->metadata->stack_frame_id, instruction);
        if (*message->metadata->source_file) {
            instruction->source_file = message->metadata->source_file;
            instruction->source_line = message->metadata->source_line & INT32_MAX;
        }
    }
    read_proto_attributes(r, message, instruction);
    return instruction;
}

// `sequence` is the computation's schedule, or nullptr to keep the serialized order.
static void read_computation(ProtoReader *r, const Xla__Computation *message, const Xla__Ids *sequence,
                             Computation *computation) {
    Map messages = {0}, instructions = {0};
    if (sequence) {
        for (size_t i = 0; i < message->n_instructions; i++)
            add_by_id(r, &messages, &message->instructions[i]->id, message->instructions[i],
                      computation->name);
        if (sequence->n_ids != message->n_instructions)
            fail_at(r->ctx, r->position, "the schedule of '%.200s' does not list every instruction",
                    computation->name);
    }
    for (size_t i = 0; i < message->n_instructions; i++) {
        const Xla__Instruction *next = sequence ? find_by_id(r, &messages, &sequence->ids[i],
                                                             computation->name, "one of its instructions")
                                                : message->instructions[i];
        Instruction *instruction = read_instruction(r, next, &instructions);
        add_by_id(r, &instructions, &next->id, instruction, instruction->name);
        append_instruction(r->ctx, computation, instruction);
    }
    computation->root =
        find_by_id(r, &instructions, &message->root_id, computation->name, "one of its instructions");
    if (*message->execution_thread && strcmp(message->execution_thread, "main") != 0)
        computation->thread = message->execution_thread;
}

static void read_source_tables(ProtoReader *r, const Xla__StackFrameIndex *index) {
    r->tables.files = (StringList){(const char **)index->file_names, (int)index->n_file_names, 0};
    for (size_t i = 0; i < index->n_file_locations; i++)
        PUSH(r->ctx, &r->tables.locations,
             (FileLocation){index->file_locations[i]->file_name_id, index->file_locations[i]->line});
    for (size_t i = 0; i < index->n_stack_frames; i++)
        add_stack_frame(r->ctx, &r->tables, index->stack_frames[i]->file_location_id,
                        index->stack_frames[i]->parent_frame_id);
}

static void add_donation(ProtoReader *r, int64_t parameter, IntList index) {
    PUSH(r->ctx, &r->builder->module->donations, (Donation){parameter, index.count ? index.items[0] : -1});
}

static void read_header(ProtoReader *r) {
    const Xla__Module *message = r->message;
    Module *module = r->builder->module;
    module->name = sanitize_name(r, message->name, module->name);
    r->builder->is_scheduled = message->schedule != nullptr;
    if (message->device_assignment) {
        module->replicas = message->device_assignment->replica_count & INT32_MAX;
        module->partitions = message->device_assignment->computation_count & INT32_MAX;
    }
    if (message->stack_frame_index)
        read_source_tables(r, message->stack_frame_index);
    for (size_t i = 0; message->input_output_alias && i < message->input_output_alias->n_entries; i++) {
        const Xla__Aliases__Entry *alias = message->input_output_alias->entries[i];
        add_donation(r, alias->parameter, VIEW_REPEATED_INTS(alias, index));
    }
    for (size_t i = 0; message->buffer_donor && i < message->buffer_donor->n_entries; i++) {
        const Xla__Donors__Entry *donor = message->buffer_donor->entries[i];
        add_donation(r, donor->parameter, VIEW_REPEATED_INTS(donor, index));
    }
    for (size_t i = 0; i < message->n_spmd_parameters_shardings; i++)
        read_proto_sharding(r, message->spmd_parameters_shardings[i]);
    Attributes header = {0};
    read_proto_frontend_attributes(r, message->frontend_attributes, &header);
    read_mesh_attribute(r->ctx, module, &header, (Position){module->file, 0, 0});
}

// Strips HloProto and HloSnapshot wrappers. Field 1 of a module is its name; field 1 of a wrapper is a nested
// message, which starts with the same tag.
static Source unwrap_module_proto(Context *ctx, Source source) {
    for (int depth = 0; depth < 2 && peek_first_payload_byte(source) == source.data[0]; depth++) {
        const Xla__Wrapper *wrapper = decode_message(ctx, &xla__wrapper__descriptor, source);
        source = wrap_protobuf_bytes(source.name, wrapper->content);
    }
    return source;
}

Module *read_hlo_proto(Context *ctx, Source source) {
    ModuleBuilder builder = create_module_builder(ctx, source.name);
    const Xla__Module *message =
        decode_message(ctx, &xla__module__descriptor, unwrap_module_proto(ctx, source));
    ProtoReader reader = {
        .ctx = ctx, .builder = &builder, .message = message, .position = {source.name, 0, 0}};
    if (!message->n_computations)
        fail_at(ctx, reader.position, "this protobuf contains no HLO computations");
    read_header(&reader);
    Map sequences = {0};
    for (size_t i = 0; message->schedule && i < message->schedule->n_sequences; i++) {
        const Xla__Schedule__Entry *entry = message->schedule->sequences[i];
        map_put(ctx, &sequences, &entry->computation_id, sizeof(int64_t), entry->sequence);
    }
    // Register all computation ids first, since a caller may precede its callee.
    for (size_t i = 0; i < message->n_computations; i++) {
        Computation *computation =
            add_computation(&builder, sanitize_name(&reader, message->computations[i]->name, "unnamed"));
        add_by_id(&reader, &reader.computations, &message->computations[i]->id, computation,
                  computation->name);
    }
    for (size_t i = 0; i < message->n_computations; i++)
        read_computation(&reader, message->computations[i],
                         map_get(&sequences, &message->computations[i]->id, sizeof(int64_t)),
                         builder.module->computations.items[i]);
    builder.module->entry = find_by_id(&reader, &reader.computations, &message->entry_computation_id,
                                       "the entry", "a computation");
    return finish_module(&builder);
}
