// Builds the folded machine: one core per class of devices, and one GroupClass per class of groups.
#include "engine/fold/fold.h"

#include <math.h>

constexpr int MAX_UNFOLDED_JITTER_DEVICES = 1024; // simulated individually
constexpr double MAX_FOLDED_JITTER = 0.1;

// Marks the communicators whose groups share links and fall into several classes, since those groups
// desynchronize. Returns true if it marked any.
static bool mark_link_contention(Context *ctx, const Executable *executable, Folding *folding) {
    bool has_changed = false;
    for (int c = 0; c < executable->communicators.count; c++)
        if (!folding->has_link_contention[c] && folding->communicators[c].group_class_count > 1 &&
            has_intergroup_link_sharing(ctx, executable, executable->communicators.items[c]))
            has_changed = folding->has_link_contention[c] = true;
    return has_changed;
}

static void find_stable_classes(Context *ctx, const Executable *executable, const double *slowdowns,
                                Folding *folding) {
    do
        find_classes(ctx, executable, slowdowns, folding);
    while (mark_link_contention(ctx, executable, folding));
}

static bool has_shared_links(Context *ctx, const Executable *executable, const Folding *folding) {
    for (int c = 0; c < executable->communicators.count; c++)
        if (folding->has_link_contention[c] ||
            has_intergroup_link_sharing(ctx, executable, executable->communicators.items[c]))
            return true;
    return false;
}

// If devices differ only by jitter, the slowest never waits and determines the step time, so one class with
// the maximum slowdown is exact. With other asymmetry or shared links that time is an upper bound, which is
// accepted only above MAX_UNFOLDED_JITTER_DEVICES. Returns true if `folding` is usable.
static bool try_fold_with_jitter(Context *ctx, const Executable *executable, const double *slowdowns,
                                 Folding *folding) {
    double jitter = get_network_jitter(executable->network);
    if (jitter == 0 || jitter > MAX_FOLDED_JITTER)
        return false;
    double *jitter_free_slowdowns = NEW_ARRAY(ctx, double, executable->device_count);
    for (int device = 0; device < executable->device_count; device++)
        jitter_free_slowdowns[device] =
            slowdowns[device] >= 1 && slowdowns[device] <= 1 + jitter ? 1 : slowdowns[device];
    find_stable_classes(ctx, executable, jitter_free_slowdowns, folding);
    if (folding->class_count <= (executable->is_straggler ? 2 : 1) &&
        !has_shared_links(ctx, executable, folding))
        return true;
    folding->overestimates_jitter = executable->device_count > MAX_UNFOLDED_JITTER_DEVICES &&
                                    folding->class_count < executable->device_count;
    return folding->overestimates_jitter;
}

// `last_group_class`, indexed by device class and role, is 1 + the last group class that the pair was added
// to.
static void add_participants(Context *ctx, const Folding *folding, const Communicator *communicator,
                             int class_index, int32_t *last_group_class) {
    FoldedCommunicator *folded = &folding->communicators[communicator->index];
    GroupClass *group_class = &folded->group_classes[class_index];
    const int32_t *members = get_group_members(communicator->groups, group_class->group);
    for (int rank = 0; rank < get_group_size(communicator->groups, group_class->group); rank++) {
        Participant participant = {folding->class_of[members[rank]], get_role(communicator, rank)};
        if (last_group_class[participant.class * MEMBER_ROLE_COUNT + participant.role] == class_index + 1)
            continue;
        last_group_class[participant.class * MEMBER_ROLE_COUNT + participant.role] = class_index + 1;
        PUSH(ctx, &group_class->participants, participant);
        group_class->slowdown = fmax(group_class->slowdown, folding->slowdown[participant.class]);
        folded->starts[participant.class]++;
    }
}

static void build_group_classes(Context *ctx, const Folding *folding, const Communicator *communicator) {
    FoldedCommunicator *folded = &folding->communicators[communicator->index];
    folded->group_classes = NEW_ARRAY(ctx, GroupClass, folded->group_class_count);
    folded->starts = NEW_ARRAY(ctx, int32_t, folding->class_count + 1);
    for (int group = communicator->groups->count - 1; group >= 0; group--) {
        folded->group_classes[folded->class_of_group[group]].group = group;
        folded->group_classes[folded->class_of_group[group]].size++;
    }
    int32_t *last_group_class = NEW_ARRAY(ctx, int32_t, folding->class_count *MEMBER_ROLE_COUNT);
    for (int group_class = 0; group_class < folded->group_class_count; group_class++)
        add_participants(ctx, folding, communicator, group_class, last_group_class);
    // Counting sort: `starts` holds counts, then end offsets, and finally start offsets.
    for (int class = 0; class < folding->class_count; ++class)
        folded->starts[class + 1] += folded->starts[class];
    folded->memberships = NEW_ARRAY(ctx, Membership, folded->starts[folding->class_count]);
    for (int group_class = 0; group_class < folded->group_class_count; group_class++)
        for (int participant = 0; participant < folded->group_classes[group_class].participants.count;
             participant++) {
            int class = folded->group_classes[group_class].participants.items[participant].class;
            folded->starts[class]--;
            folded->memberships[folded->starts[class]] = (Membership){group_class, participant};
        }
}

Folding fold_executable(Context *ctx, const Executable *executable, bool *has_link_contention,
                        bool disable_folding) {
    Folding folding = {.has_link_contention = has_link_contention};
    double *slowdowns = NEW_ARRAY(ctx, double, executable->device_count);
    for (int device = 0; device < executable->device_count; device++)
        slowdowns[device] = get_device_slowdown(executable->network, device);
    for (int c = 0; c < executable->communicators.count; c++)
        has_link_contention[c] |= disable_folding;
    if (disable_folding || !try_fold_with_jitter(ctx, executable, slowdowns, &folding))
        find_stable_classes(ctx, executable, disable_folding ? nullptr : slowdowns, &folding);

    folding.representative = NEW_ARRAY(ctx, int32_t, folding.class_count);
    folding.slowdown = NEW_ARRAY(ctx, double, folding.class_count);
    for (int device = executable->device_count - 1; device >= 0; device--) {
        int class = folding.class_of[device];
        folding.representative[class] = device;
        if (slowdowns[device] > folding.slowdown[class])
            folding.slowdown[class] = slowdowns[device];
    }
    for (int c = 0; c < executable->communicators.count; c++)
        build_group_classes(ctx, &folding, executable->communicators.items[c]);
    assign_links(ctx, executable, &folding);
    return folding;
}
