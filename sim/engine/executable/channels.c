// Matches sends with the recvs of their channel, per source-target pair. An op may list only its own pairs,
// so a channel's communicator has the union. JAX puts a send and its recv on different channels, so all one-
// sided channels form one ChannelGroup and are matched by their pairs alone.
#include "engine/executable/builder.h"

// Channels whose sends and recvs match each other.
typedef struct {
    InstructionList endpoints;
    bool has_role[MEMBER_ROLE_COUNT];
    const Groups *pairs;
    Map pair_indices; // maps (source, target) to an index in `pairs`
    int rendezvous_key;
} ChannelGroup;

typedef struct {
    int64_t id;
    const Instruction *first[MEMBER_ROLE_COUNT];
    int slot[MEMBER_ROLE_COUNT];
    ChannelGroup *group;
} Channel;

static bool is_channel_endpoint(const Instruction *instruction) {
    return (instruction->opcode == OP_SEND || instruction->opcode == OP_RECV) &&
           instruction->attributes->groups && !instruction->attributes->host_transfer;
}

static int get_endpoint_role(const Instruction *endpoint) {
    return endpoint->opcode == OP_SEND || endpoint->opcode == OP_SEND_DONE ? ROLE_SENDER : ROLE_RECEIVER;
}

static Channel *get_channel(const ExecutableBuilder *builder, const Instruction *endpoint) {
    return map_get(&builder->channels, &endpoint->attributes->channel, sizeof(int64_t));
}

static void register_endpoint(ExecutableBuilder *builder, const Instruction *endpoint) {
    Channel *channel = get_channel(builder, endpoint);
    if (!channel) {
        channel = NEW(builder->ctx, Channel);
        channel->id = endpoint->attributes->channel;
        map_put(builder->ctx, &builder->channels, &channel->id, sizeof channel->id, channel);
    }
    int role = get_endpoint_role(endpoint);
    if (channel->first[role])
        return;
    channel->first[role] = endpoint;
    channel->slot[role] = builder->executable->slot_count++;
}

static ChannelGroup *create_channel_group(Context *ctx) {
    return copy_array(ctx, &(ChannelGroup){.rendezvous_key = -1}, 1, sizeof(ChannelGroup));
}

// Returns each device's hop count from the head of its chain of sends. All devices of a ring get 0.
static const int32_t *compute_pipeline_stages(Context *ctx, const Groups *pairs, int device_count) {
    int32_t *stage = NEW_ARRAY(ctx, int32_t, device_count),
            *next = NEW_ARRAY(ctx, int32_t, device_count); // 1-based
    bool *receives = NEW_ARRAY(ctx, bool, device_count);
    for (int pair = 0; pair < pairs->count; pair++) {
        next[get_group_members(pairs, pair)[0]] = get_group_members(pairs, pair)[1] + 1;
        receives[get_group_members(pairs, pair)[1]] = true;
    }
    for (int first = 0; first < device_count; first++)
        for (int device = first; !receives[first] && next[device] && !stage[next[device] - 1];
             device = next[device] - 1)
            stage[next[device] - 1] = stage[device] + 1;
    return stage;
}

void find_channels(ExecutableBuilder *builder) {
    const Module *module = builder->executable->module;
    InstructionList endpoints = {0};
    for (int c = 0; c < module->computations.count; c++) {
        InstructionList instructions = module->computations.items[c]->instructions;
        for (int i = 0; i < instructions.count; i++)
            if (is_channel_endpoint(instructions.items[i])) {
                register_endpoint(builder, instructions.items[i]);
                PUSH(builder->ctx, &endpoints, instructions.items[i]);
            }
    }
    if (endpoints.count)
        builder->executable->pipeline_stage_by_device = compute_pipeline_stages(
            builder->ctx, endpoints.items[0]->attributes->groups, builder->executable->device_count);
    ChannelGroup *one_sided = create_channel_group(builder->ctx);
    for (int i = 0; i < endpoints.count; i++) {
        Channel *channel = get_channel(builder, endpoints.items[i]);
        bool has_both_endpoints = channel->first[ROLE_SENDER] && channel->first[ROLE_RECEIVER];
        if (!channel->group)
            channel->group = has_both_endpoints ? create_channel_group(builder->ctx) : one_sided;
        channel->group->has_role[get_endpoint_role(endpoints.items[i])] = true;
        PUSH(builder->ctx, &channel->group->endpoints, endpoints.items[i]);
    }
}

const Instruction *find_channel_endpoint(const ExecutableBuilder *builder, const Instruction *instruction) {
    if (instruction->opcode != OP_SEND_DONE && instruction->opcode != OP_RECV_DONE)
        return is_channel_endpoint(instruction) ? instruction : nullptr;
    const Instruction *start = find_async_start(instruction);
    if (start)
        return is_channel_endpoint(start) ? start : nullptr;
    const Channel *channel = get_channel(builder, instruction);
    return channel && !instruction->attributes->host_transfer ? channel->first[get_endpoint_role(instruction)]
                                                              : nullptr;
}

static void merge_pairs(Context *ctx, ChannelGroup *group) {
    group->pairs = group->endpoints.items[0]->attributes->groups;
    bool are_identical = true;
    for (int i = 1; i < group->endpoints.count; i++)
        are_identical &= group->endpoints.items[i]->attributes->groups == group->pairs;
    if (are_identical)
        return;
    LIST(int32_t) ids = {0};
    for (int i = 0; i < group->endpoints.count; i++) {
        const Groups *pairs = group->endpoints.items[i]->attributes->groups;
        for (int k = 0; k < pairs->count; k++) {
            const int32_t *pair = get_group_members(pairs, k);
            if (map_get(&group->pair_indices, pair, 2 * sizeof *pair))
                continue;
            int pair_index = ids.count / 2;
            map_put(ctx, &group->pair_indices, pair, 2 * sizeof *pair,
                    copy_array(ctx, &pair_index, 1, sizeof pair_index));
            PUSH(ctx, &ids, pair[0]);
            PUSH(ctx, &ids, pair[1]);
        }
    }
    group->pairs = create_uniform_groups(ctx, ids.items, ids.count / 2, 2);
}

static const bool *compute_pair_mask(Context *ctx, const ChannelGroup *group, const Groups *op_pairs) {
    if (op_pairs->count == group->pairs->count)
        return nullptr;
    bool *includes_group = NEW_ARRAY(ctx, bool, group->pairs->count);
    for (int k = 0; k < op_pairs->count; k++)
        includes_group[*(const int *)map_get(&group->pair_indices, get_group_members(op_pairs, k),
                                             2 * sizeof(int32_t))] = true;
    return includes_group;
}

const CommunicationOp *create_channel_op(ExecutableBuilder *builder, const Instruction *endpoint, int *slot) {
    const Channel *channel = get_channel(builder, endpoint);
    ChannelGroup *group = channel->group;
    int role = get_endpoint_role(endpoint), other_role = MEMBER_ROLE_COUNT - 1 - role;
    *slot = channel->slot[role];
    Collective collective = describe_collective(endpoint);
    collective.overlapped = true;
    if (!group->has_role[other_role]) {
        add_warning(builder->ctx, "%s has no %s, so it is timed as a permute", endpoint->name,
                    role == ROLE_SENDER ? "recv" : "send");
        return create_collective_op(builder, collective);
    }
    if (!group->pairs)
        merge_pairs(builder->ctx, group);
    collective.groups = group->pairs;
    CommunicationOp *communication = create_communication_op(builder, collective, &group->rendezvous_key);
    communication->has_role[other_role] = false;
    communication->includes_group = compute_pair_mask(builder->ctx, group, endpoint->attributes->groups);
    return communication;
}
