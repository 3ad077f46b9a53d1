// Converts the ids of replica groups to global device ids. In HLO they are replica, partition or device ids,
// depending on channel_id and use_global_device_ids (XLA's CollectiveOpGroupMode).
#include "hlo/replica_groups.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"

typedef enum { REPLICA_IDS, PARTITION_IDS, REPLICAS_WITH_ALL_PARTITIONS, DEVICE_IDS } IdMode;

// Collectives with equal keys are resolved once. The struct has no padding, so its bytes can be a map key.
typedef struct {
    const Groups *declared;
    int32_t mode;
    int8_t has_pairs;
    int8_t is_partial;  // the groups need not include every device
    int16_t may_repeat; // an in-place permute may send to several targets
} ReplicaGroupKey;

typedef struct {
    ReplicaGroupKey group_key;
    const Instruction *first_user;
    int id_count;         // the largest id, plus one
    int64_t implied_size; // group size inferred from shapes, if no groups are declared
    const Groups *resolved;
} Resolution;

static IdMode get_id_mode(const UnresolvedCollective *collective) {
    Opcode kind = get_collective_opcode(collective->instruction->opcode);
    if (collective->uses_global_ids)
        return DEVICE_IDS;
    if (!collective->attributes->channel)
        return REPLICA_IDS;
    return has_global_ids_flag(kind) ? REPLICAS_WITH_ALL_PARTITIONS : PARTITION_IDS;
}

// Parses the source-target pairs of a send or recv, such as "{{0,1},{1,2}}". Returns nullptr if it has none.
static const Groups *parse_send_recv_pairs(ModuleBuilder *builder, const Instruction *instruction) {
    const char *text = get_frontend_attribute(instruction, "_xla_send_recv_source_target_pairs");
    IntList ids = {0};
    while (text && (text = strpbrk(text, "0123456789"))) {
        char *end;
        int64_t id = strtoll(text, &end, 10);
        PUSH(builder->ctx, &ids, id);
        text = end;
    }
    Position position = get_instruction_position(builder->module, instruction);
    return ids.count ? split_ids_into_groups(builder, position, ids, ids.count / 2, 2) : nullptr;
}

static ReplicaGroupKey make_group_key(ModuleBuilder *builder, const UnresolvedCollective *collective) {
    Opcode kind = get_collective_opcode(collective->instruction->opcode);
    bool has_pairs = !kind || kind == OP_COLLECTIVE_PERMUTE;
    bool has_root = kind == OP_COLLECTIVE_BROADCAST || kind == OP_COLLECTIVE_REDUCE;
    return (ReplicaGroupKey){kind ? collective->attributes->groups
                                  : parse_send_recv_pairs(builder, collective->instruction),
                             get_id_mode(collective), has_pairs, has_pairs || has_root,
                             has_pairs && collective->attributes->slice_elements.count};
}

static int count_required_ids(const Groups *groups) {
    int id_count = 1;
    for (int i = 0; groups && i < groups->starts[groups->count]; i++)
        id_count = (int)max_int(id_count, groups->ids[i] + 1);
    return id_count;
}

// Returns the size ratio of the first result and operand of an all-gather, or its inverse for a
// reduce-scatter; otherwise 1. `instruction` is not verified yet.
static int64_t infer_group_size(const Instruction *instruction) {
    Opcode kind = get_collective_opcode(instruction->opcode);
    if ((kind != OP_ALL_GATHER && kind != OP_REDUCE_SCATTER) || !instruction->operands.count)
        return 1;
    const Shape *input = get_operand(instruction, 0)->shape, *result = instruction->shape;
    if (!input || !result)
        return 1;
    if (get_op_kind(instruction) == KIND_START && has_operands_in_shape(instruction))
        result = result->elements[1];
    if (result->element_count)
        result = result->elements[0];
    int64_t operand_elements = count_shape_elements(input), result_elements = count_shape_elements(result);
    return kind == OP_ALL_GATHER ? result_elements / max_int(operand_elements, 1)
                                 : operand_elements / max_int(result_elements, 1);
}

// Lowered and handwritten HLO declare no device counts, so infer them from shardings, groups and shapes.
static void infer_device_counts(ModuleBuilder *builder, Resolution *const *resolutions, int count) {
    Module *module = builder->module;
    int64_t id_count = 1, replicas = module->replicas, partitions = module->partitions;
    bool uses_partition_ids = false;
    for (int i = 0; i < count; i++) {
        id_count = max_int(id_count, max_int(resolutions[i]->id_count, resolutions[i]->implied_size));
        uses_partition_ids |= resolutions[i]->group_key.mode != REPLICA_IDS;
    }
    if (!partitions && builder->sharded_device_count > 1)
        partitions = builder->sharded_device_count;
    if (!partitions && uses_partition_ids)
        partitions = ceil_div(id_count, max_int(replicas, 1));
    if (!replicas && partitions <= 1)
        replicas = id_count;
    replicas = max_int(replicas, 1);
    partitions = max_int(partitions, 1);
    if (saturating_multiply(replicas, partitions) > MAX_DEVICES)
        fail_at(builder->ctx, (Position){module->file, 0, 0},
                "the program has more than the limit of %d devices", MAX_DEVICES);
    module->replicas = (int)replicas;
    module->partitions = (int)partitions;
}

static int count_available_ids(const Module *module, IdMode mode) {
    if (mode == DEVICE_IDS)
        return get_module_device_count(module);
    return mode == PARTITION_IDS ? module->partitions : module->replicas;
}

// If the module has only replicas or only partitions, ids that XLA would reject as out of range are device
// ids.
static IdMode infer_id_mode(const Module *module, const Resolution *resolution) {
    IdMode mode = resolution->group_key.mode;
    bool has_one_id_kind = module->replicas == 1 || module->partitions == 1;
    bool fits = resolution->group_key.declared && resolution->id_count <= count_available_ids(module, mode);
    return has_one_id_kind && !fits ? DEVICE_IDS : mode;
}

static const Groups *create_all_ids_group(Context *ctx, int count) {
    int32_t *ids = NEW_ARRAY(ctx, int32_t, count);
    for (int i = 0; i < count; i++)
        ids[i] = i;
    return create_uniform_groups(ctx, ids, 1, count);
}

static void check_ids(ModuleBuilder *builder, const Resolution *resolution, const Groups *groups,
                      int available) {
    Position position = get_instruction_position(builder->module, resolution->first_user);
    const char *name = resolution->first_user->name;
    if (resolution->id_count > available)
        fail_at(builder->ctx, position, "'%s' names id %d, but the module's ids end at %d", name,
                resolution->id_count - 1, available - 1);
    bool has_pairs = resolution->group_key.has_pairs;
    for (int group = 0; has_pairs && group < groups->count; group++)
        if (get_group_size(groups, group) != 2)
            fail_at(builder->ctx, position, "'%s' needs pairs of a source and a target", name);
    int total = groups->starts[groups->count];
    uint8_t *seen = NEW_ARRAY(builder->ctx, uint8_t, available);
    for (int i = 0; i < total; i++) {
        int role = has_pairs ? 1 << i % 2 : 1;
        if (seen[groups->ids[i]] & role && !resolution->group_key.may_repeat)
            fail_at(builder->ctx, position, "'%s' names id %d twice", name, groups->ids[i]);
        seen[groups->ids[i]] |= role;
    }
    if (!resolution->group_key.is_partial && total != available)
        fail_at(builder->ctx, position, "the replica groups of '%s' hold %d of the module's %d ids", name,
                total, available);
}

static const Groups *convert_to_device_ids(Context *ctx, const Module *module, const Groups *groups,
                                           IdMode mode) {
    int partitions = module->partitions;
    int copy_count = 1;
    if (mode == REPLICA_IDS)
        copy_count = partitions;
    else if (mode == PARTITION_IDS)
        copy_count = module->replicas;
    int devices_per_id = mode == REPLICAS_WITH_ALL_PARTITIONS ? partitions : 1;
    int id_stride = mode == PARTITION_IDS || mode == DEVICE_IDS ? 1 : partitions;
    int copy_stride = mode == PARTITION_IDS ? partitions : 1;
    if (copy_count == 1 && devices_per_id == 1 && id_stride == 1)
        return groups;
    int32_t *starts = NEW_ARRAY(ctx, int32_t, groups->count *copy_count + 1);
    int32_t *ids = NEW_ARRAY(ctx, int32_t, groups->starts[groups->count] * copy_count * devices_per_id);
    int count = 0, filled_count = 0;
    for (int copy = 0; copy < copy_count; copy++)
        for (int group = 0; group < groups->count; group++) {
            for (int i = 0; i < get_group_size(groups, group) * devices_per_id; i++)
                ids[filled_count++] = get_group_members(groups, group)[i / devices_per_id] * id_stride +
                                      i % devices_per_id + copy * copy_stride;
            starts[++count] = filled_count;
        }
    return copy_array(ctx, &(Groups){count, starts, ids}, 1, sizeof(Groups));
}

static const Groups *intern_groups(Context *ctx, Map *intern_table, const Groups *groups) {
    size_t starts = (size_t)groups->count + 1, ids = (size_t)groups->starts[groups->count];
    int32_t *key = NEW_ARRAY(ctx, int32_t, 1 + starts + ids);
    key[0] = groups->count;
    memcpy(key + 1, groups->starts, starts * sizeof *key);
    memcpy(key + 1 + starts, groups->ids, ids * sizeof *key);
    size_t size = (1 + starts + ids) * sizeof *key;
    if (!map_get(intern_table, key, size))
        map_put(ctx, intern_table, key, size, groups);
    return map_get(intern_table, key, size);
}

static const Groups *resolve_group_ids(ModuleBuilder *builder, const Resolution *resolution) {
    Context *ctx = builder->ctx;
    const Module *module = builder->module;
    const Groups *groups = resolution->group_key.declared;
    if (!groups && resolution->group_key.has_pairs)
        return create_uniform_groups(ctx, NEW(ctx, int32_t), 0, 2);
    reserve_group_ids(builder, get_instruction_position(module, resolution->first_user),
                      get_module_device_count(module));
    IdMode mode = infer_id_mode(module, resolution);
    int available = count_available_ids(module, mode);
    groups = groups ? groups : create_all_ids_group(ctx, available);
    check_ids(builder, resolution, groups, available);
    return convert_to_device_ids(ctx, module, groups, mode);
}

void resolve_groups(ModuleBuilder *builder) {
    Context *ctx = builder->ctx;
    Map by_key = {0}, by_content = {0};
    LIST(Resolution *) distinct = {0};
    Resolution **by_collective = NEW_ARRAY(ctx, Resolution *, builder->collectives.count);
    for (int i = 0; i < builder->collectives.count; i++) {
        const UnresolvedCollective *collective = &builder->collectives.items[i];
        ReplicaGroupKey group_key = make_group_key(builder, collective);
        Resolution *resolution = map_get(&by_key, &group_key, sizeof group_key);
        if (!resolution) {
            resolution = NEW(ctx, Resolution);
            *resolution = (Resolution){group_key, collective->instruction,
                                       count_required_ids(group_key.declared), 1, nullptr};
            map_put(ctx, &by_key, &resolution->group_key, sizeof group_key, resolution);
            PUSH(ctx, &distinct, resolution);
        }
        if (!group_key.declared)
            resolution->implied_size =
                max_int(resolution->implied_size, infer_group_size(collective->instruction));
        by_collective[i] = resolution;
    }
    infer_device_counts(builder, distinct.items, distinct.count);
    for (int i = 0; i < distinct.count; i++)
        distinct.items[i]->resolved =
            intern_groups(ctx, &by_content, resolve_group_ids(builder, distinct.items[i]));
    for (int i = 0; i < builder->collectives.count; i++)
        builder->collectives.items[i].attributes->groups = by_collective[i]->resolved;
}
