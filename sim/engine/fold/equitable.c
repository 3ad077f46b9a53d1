// Compares each device and each group with the first of its class, in time linear in the memberships.
#include "engine/fold/fold.h"

typedef struct {
    const Folding *folding;
    int32_t *first_device;                    // by class
    int32_t *membership_counts;               // by device and role, in the current class of groups
    int32_t *total_membership_counts;         // by device
    int32_t *member_counts, *expected_counts; // by class and role, in one group and in the first of its class
} PartitionVerifier;

// Adds `delta` to `counts` for each member of `group`, by role and by class, or by device if `class_of` is
// nullptr.
static void count_members(const Communicator *communicator, int group, const int32_t *class_of,
                          int32_t *counts, int delta) {
    const int32_t *members = get_group_members(communicator->groups, group);
    for (int rank = 0, size = get_group_size(communicator->groups, group); rank < size; rank++)
        counts[(class_of ? class_of[members[rank]] : members[rank]) * MEMBER_ROLE_COUNT +
               get_role(communicator, rank)] += delta;
}

static bool verify_group(const PartitionVerifier *verifier, const Communicator *communicator, int group,
                         int first_group) {
    const int32_t *class_of = verifier->folding->class_of,
                  *members = get_group_members(communicator->groups, group);
    int size = get_group_size(communicator->groups, group);
    bool is_equal =
        size == get_group_size(communicator->groups, first_group) &&
        communicator->routes->variant_of_group[group] == communicator->routes->variant_of_group[first_group];
    count_members(communicator, group, class_of, verifier->member_counts, 1);
    for (int rank = 0; rank < size; rank++) {
        int device = members[rank], class = class_of[device], role = get_role(communicator, rank);
        is_equal &= verifier->member_counts[class * MEMBER_ROLE_COUNT + role] ==
                    verifier->expected_counts[class * MEMBER_ROLE_COUNT + role];
        is_equal &= verifier->membership_counts[device * MEMBER_ROLE_COUNT + role] ==
                    verifier->membership_counts[verifier->first_device[class] * MEMBER_ROLE_COUNT + role];
        verifier->total_membership_counts[device]++;
    }
    count_members(communicator, group, class_of, verifier->member_counts, -1);
    return is_equal;
}

// The common case, which needs no counting: one class of devices, each in one of a set of identical groups.
static bool is_uniform(const Executable *executable, const Folding *folding,
                       const Communicator *communicator) {
    const Groups *groups = communicator->groups;
    const int32_t *variants = communicator->routes->variant_of_group;
    bool is_equal = folding->class_count == 1 &&
                    folding->communicators[communicator->index].group_class_count == 1 &&
                    !communicator->is_pairwise && groups->starts[groups->count] == executable->device_count;
    for (int group = 1; is_equal && group < groups->count; group++)
        is_equal =
            get_group_size(groups, group) == get_group_size(groups, 0) && variants[group] == variants[0];
    return is_equal;
}

static bool verify_communicator(Context *ctx, const PartitionVerifier *verifier,
                                const Communicator *communicator) {
    const FoldedCommunicator *folded = &verifier->folding->communicators[communicator->index];
    // Each class of groups as a linked list of indices, from 1; 0 ends it.
    int32_t *heads = NEW_ARRAY(ctx, int32_t, folded->group_class_count),
            *next = NEW_ARRAY(ctx, int32_t, communicator->groups->count);
    for (int group = communicator->groups->count - 1; group >= 0; group--) {
        next[group] = heads[folded->class_of_group[group]];
        heads[folded->class_of_group[group]] = group + 1;
    }
    bool is_equal = true;
    for (int group_class = 0; group_class < folded->group_class_count; group_class++) {
        int first = heads[group_class] - 1;
        count_members(communicator, first, verifier->folding->class_of, verifier->expected_counts, 1);
        for (int group = first; group >= 0; group = next[group] - 1)
            count_members(communicator, group, nullptr, verifier->membership_counts, 1);
        for (int group = first; group >= 0; group = next[group] - 1)
            is_equal &= verify_group(verifier, communicator, group, first);
        for (int group = first; group >= 0; group = next[group] - 1)
            count_members(communicator, group, nullptr, verifier->membership_counts, -1);
        count_members(communicator, first, verifier->folding->class_of, verifier->expected_counts, -1);
    }
    return is_equal;
}

// A send or a recv that includes one group of a class must include all of them.
static bool verify_coverage(Context *ctx, const CommunicationOp *communication,
                            const FoldedCommunicator *folded) {
    bool *is_covered = NEW_ARRAY(ctx, bool, folded->group_class_count), is_equal = true;
    for (int group = 0; group < communication->communicator->groups->count; group++)
        is_covered[folded->class_of_group[group]] |= communication->includes_group[group];
    for (int group = 0; group < communication->communicator->groups->count; group++)
        is_equal &= is_covered[folded->class_of_group[group]] == communication->includes_group[group];
    return is_equal;
}

bool is_partition_equitable(Context *ctx, const Executable *executable, const double *slowdowns,
                            const Folding *folding) {
    PartitionVerifier verifier = {
        .folding = folding,
        .first_device = NEW_ARRAY(ctx, int32_t, folding->class_count),
        .membership_counts = NEW_ARRAY(ctx, int32_t, MEMBER_ROLE_COUNT * executable->device_count),
        .total_membership_counts = NEW_ARRAY(ctx, int32_t, executable->device_count),
        .member_counts = NEW_ARRAY(ctx, int32_t, MEMBER_ROLE_COUNT * folding->class_count),
        .expected_counts = NEW_ARRAY(ctx, int32_t, MEMBER_ROLE_COUNT * folding->class_count),
    };
    for (int device = executable->device_count - 1; device >= 0; device--)
        verifier.first_device[folding->class_of[device]] = device;
    bool is_equal = true;
    for (int i = 0; i < executable->communicators.count; i++)
        is_equal &= is_uniform(executable, folding, executable->communicators.items[i]) ||
                    verify_communicator(ctx, &verifier, executable->communicators.items[i]);
    for (int i = 0; i < executable->tasks.count; i++) {
        const CommunicationOp *communication = executable->tasks.items[i].communication;
        if (communication && communication->includes_group)
            is_equal &= verify_coverage(ctx, communication,
                                        &folding->communicators[communication->communicator->index]);
    }
    for (int device = 0; device < executable->device_count; device++) {
        int first = verifier.first_device[folding->class_of[device]];
        is_equal &= slowdowns[device] == slowdowns[first] &&
                    executable->traces[device] == executable->traces[first] &&
                    (!executable->is_straggler ||
                     executable->is_straggler[device] == executable->is_straggler[first]) &&
                    verifier.total_membership_counts[device] == verifier.total_membership_counts[first];
    }
    return is_equal;
}
