// Partition refinement by hashing (color refinement). A device's initial hash covers its slowdown and control
// flow, and a group's its cost. Each round mixes in the hashes of neighbors, until no class splits.
#include "engine/fold/fold.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/arithmetic.h"

// A long chain of permutes splits one class per round. A round costs about as much as one task on every
// device, so after as many rounds as there are tasks, simulating all devices is cheaper.
constexpr int MIN_REFINEMENT_ROUNDS = 4;
constexpr int MAX_REFINEMENT_ROUNDS = 64;

typedef uint64_t PartitionHash;

typedef struct {
    const Executable *executable;
    Folding *folding;
    PartitionHash *devices, *links;
    PartitionHash **groups; // by communicator
    int link_count;         // 0 unless a communicator has link contention
    int32_t *table;         // open-addressing table, twice the largest element count
} PartitionHashes;

static PartitionHash combine_hashes(PartitionHash hash, uint64_t value) {
    const uint64_t pair[] = {hash, value};
    return XXH3_64bits(pair, sizeof pair);
}

static uint64_t get_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Keeps 14 mantissa bits, because symmetric loads are summed in different orders. The factor moves round
// numbers away from the quantization boundaries.
static uint64_t quantize_load(double bytes) {
    return get_double_bits(bytes * 1.0123456789) >> (52 - 14);
}

static int assign_class_ids(const PartitionHash *hashes, int count, int32_t *table, int32_t *class_of) {
    size_t size = 2 * (size_t)count;
    int class_count = 0;
    memset(table, -1, size * sizeof *table);
    for (int i = 0; i < count; i++) {
        if (i && hashes[i] == hashes[i - 1]) {
            class_of[i] = class_of[i - 1];
            continue;
        }
        size_t slot = hashes[i] % size;
        while (table[slot] >= 0 && hashes[table[slot]] != hashes[i])
            slot = (slot + 1) % size;
        if (table[slot] < 0) {
            table[slot] = i;
            class_of[i] = class_count++;
        } else {
            class_of[i] = class_of[table[slot]];
        }
    }
    return class_count;
}

// Returns the total number of device classes and group classes.
static int64_t classify_devices_and_groups(const PartitionHashes *hashes) {
    Folding *folding = hashes->folding;
    folding->class_count =
        assign_class_ids(hashes->devices, hashes->executable->device_count, hashes->table, folding->class_of);
    int64_t total = folding->class_count;
    for (int c = 0; c < hashes->executable->communicators.count; c++) {
        FoldedCommunicator *folded = &folding->communicators[c];
        int group_count = hashes->executable->communicators.items[c]->groups->count;
        folded->group_class_count =
            assign_class_ids(hashes->groups[c], group_count, hashes->table, folded->class_of_group);
        total += folded->group_class_count;
    }
    return total;
}

static void initialize_hashes(const PartitionHashes *hashes, const double *slowdowns) {
    const Executable *executable = hashes->executable;
    for (int device = 0; device < executable->device_count; device++) {
        bool is_straggler = executable->is_straggler && executable->is_straggler[device];
        hashes->devices[device] = combine_hashes(get_double_bits(slowdowns[device]),
                                                 (uintptr_t)executable->traces[device] + is_straggler);
    }
    for (int c = 0; c < executable->communicators.count; c++) {
        const Routes *routes = executable->communicators.items[c]->routes;
        for (int group = 0; group < routes->group_count; group++)
            hashes->groups[c][group] = combine_hashes(c + 1, routes->variant_of_group[group]);
    }
    for (int link = 0; link < hashes->link_count; link++)
        hashes->links[link] = get_double_bits(get_link_rate(get_network_fabric(executable->network), link));
    for (int i = 0; i < executable->tasks.count; i++) {
        const CommunicationOp *communication = executable->tasks.items[i].communication;
        for (int group = 0; communication && communication->includes_group &&
                            group < communication->communicator->groups->count;
             group++) {
            PartitionHash *hash = &hashes->groups[communication->communicator->index][group];
            *hash = combine_hashes(*hash, communication->includes_group[group]);
        }
    }
}

static void hash_members_into_groups(const PartitionHashes *hashes, const Communicator *communicator) {
    for (int group = 0; group < communicator->groups->count; group++) {
        const int32_t *members = get_group_members(communicator->groups, group);
        PartitionHash sum = 0;
        for (int rank = 0; rank < get_group_size(communicator->groups, group); rank++)
            sum += combine_hashes(hashes->devices[members[rank]], get_role(communicator, rank));
        hashes->groups[communicator->index][group] =
            combine_hashes(hashes->groups[communicator->index][group], sum);
    }
}

static void hash_groups_into_members(const PartitionHashes *hashes, const Communicator *communicator) {
    for (int group = 0; group < communicator->groups->count; group++) {
        const int32_t *members = get_group_members(communicator->groups, group);
        PartitionHash group_hash = hashes->groups[communicator->index][group];
        PartitionHash by_role[MEMBER_ROLE_COUNT] = {combine_hashes(group_hash, ROLE_SENDER),
                                                    combine_hashes(group_hash, ROLE_RECEIVER)};
        for (int rank = 0; rank < get_group_size(communicator->groups, group); rank++)
            hashes->devices[members[rank]] += by_role[get_role(communicator, rank)];
    }
}

// Returns the weight of the edge between a group and a link of `dimension`: a hash of its load in each stage.
static uint64_t compute_link_weight(const Schedule *schedule, int dimension, float bytes) {
    uint64_t weight = 0;
    for (int index = 0; index < schedule->stages.count; index++) {
        const ScheduleStage *stage = &schedule->stages.items[index];
        for (int color = 0; color < schedule->color_count; color++)
            if (stage->dimension[color] == dimension)
                weight += combine_hashes(quantize_load(stage->buffer_fraction[color] * bytes), index) | 1;
    }
    return weight;
}

// Adds the weighted `group_hash` to the hashes of the links in `range` if `to_links`; otherwise the reverse.
static void hash_route(PartitionHash *links, PartitionHash *group_hash, LoadRange range,
                       const Schedule *schedule, int dimension, bool to_links) {
    float bytes = -1;
    uint64_t weight = 0;
    PartitionHash sum = 0;
    for (const RouteLoad *use = range.first; use < range.end; use++) {
        if (use->bytes != bytes) {
            bytes = use->bytes;
            weight = compute_link_weight(schedule, dimension, bytes);
        }
        if (to_links)
            links[use->link] += weight * *group_hash;
        else
            sum += weight * links[use->link];
    }
    *group_hash += sum;
}

static void hash_routes(const PartitionHashes *hashes, const Communicator *communicator, bool to_links) {
    const Routes *routes = communicator->routes;
    for (int index = 0; index < routes->group_count; index++) {
        const GroupRoutes *group = &routes->groups[index];
        for (int dimension = 0; dimension < group->schedule->dimensions.count; dimension++)
            hash_route(hashes->links, &hashes->groups[communicator->index][index],
                       get_dimension_loads(routes, group, dimension), group->schedule, dimension, to_links);
    }
}

static void run_refinement_round(const PartitionHashes *hashes) {
    const Executable *executable = hashes->executable;
    for (int c = 0; c < executable->communicators.count; c++) {
        hash_members_into_groups(hashes, executable->communicators.items[c]);
        if (hashes->folding->has_link_contention[c])
            hash_routes(hashes, executable->communicators.items[c], true);
    }
    for (int link = 0; link < hashes->link_count; link++) // rehash, because sums are linear
        hashes->links[link] = combine_hashes(hashes->links[link], 0);
    for (int c = 0; c < executable->communicators.count; c++) {
        if (hashes->folding->has_link_contention[c])
            hash_routes(hashes, executable->communicators.items[c], false);
        hash_groups_into_members(hashes, executable->communicators.items[c]);
    }
}

// Returns false if the partition does not converge. Link hashes depend only on group hashes, so they converge
// together.
static bool refine_partition(const PartitionHashes *hashes) {
    Folding *folding = hashes->folding;
    int64_t max_rounds =
        min_int(MIN_REFINEMENT_ROUNDS + hashes->executable->tasks.count, MAX_REFINEMENT_ROUNDS);
    int64_t class_count = classify_devices_and_groups(hashes);
    for (int round = 0; round < max_rounds && folding->class_count < hashes->executable->device_count;
         round++) {
        run_refinement_round(hashes);
        int64_t previous_count = class_count;
        class_count = classify_devices_and_groups(hashes);
        if (class_count == previous_count) {
            folding->link_class_count =
                assign_class_ids(hashes->links, hashes->link_count, hashes->table, folding->class_of_link);
            return true;
        }
    }
    return false;
}

static int assign_singleton_classes(int32_t *class_of, int count) {
    for (int i = 0; i < count; i++)
        class_of[i] = i;
    return count;
}

void find_classes(Context *ctx, const Executable *executable, const double *slowdowns, Folding *folding) {
    PartitionHashes hashes = {executable, folding, NEW_ARRAY(ctx, PartitionHash, executable->device_count),
                              .groups = NEW_ARRAY(ctx, PartitionHash *, executable->communicators.count)};
    int64_t max_count = executable->device_count;
    folding->class_of = NEW_ARRAY(ctx, int32_t, executable->device_count);
    folding->communicators = NEW_ARRAY(ctx, FoldedCommunicator, executable->communicators.count);
    for (int c = 0; c < executable->communicators.count; c++) {
        int group_count = executable->communicators.items[c]->groups->count;
        hashes.groups[c] = NEW_ARRAY(ctx, PartitionHash, group_count);
        folding->communicators[c].class_of_group = NEW_ARRAY(ctx, int32_t, group_count);
        if (folding->has_link_contention[c])
            hashes.link_count = count_links(get_network_fabric(executable->network));
        max_count = max_int(max_count, group_count);
    }
    hashes.links = NEW_ARRAY(ctx, PartitionHash, hashes.link_count);
    folding->class_of_link = hashes.link_count ? NEW_ARRAY(ctx, int32_t, hashes.link_count) : nullptr;
    if (slowdowns) {
        hashes.table = NEW_ARRAY(ctx, int32_t, 2 * max_int(max_count, hashes.link_count));
        initialize_hashes(&hashes, slowdowns);
        if (refine_partition(&hashes) && is_partition_equitable(ctx, executable, slowdowns, folding))
            return;
    }
    folding->class_count = assign_singleton_classes(folding->class_of, executable->device_count);
    folding->link_class_count = assign_singleton_classes(folding->class_of_link, hashes.link_count);
    for (int c = 0; c < executable->communicators.count; c++)
        folding->communicators[c].group_class_count = assign_singleton_classes(
            folding->communicators[c].class_of_group, executable->communicators.items[c]->groups->count);
}
