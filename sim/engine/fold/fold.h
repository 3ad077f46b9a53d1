// Symmetry reduction: partitions devices, groups and links into equivalence classes, and one member of each
// class is simulated.
//
// A communicator has link contention if its groups share a link with traffic that is not synchronized with
// them. Its flows then use one shared resource per link class. Otherwise the groups run in lockstep, their
// mutual load is known statically, and each group class has private link resources.
#pragma once

#include "engine/executable/executable.h"
#include "engine/resource_request.h"

// The devices of one class that have one role in a group.
typedef struct {
    int class, role;
} Participant;

typedef struct {
    double seconds_per_byte; // per buffer byte, without contention from other flows
    const ResourceUsage *usages;
    int usage_count;
} GroupClassStage;

// An equivalence class of a communicator's groups.
typedef struct {
    int group, size; // first group of the class; number of groups
    LIST(Participant) participants;
    double slowdown;         // of its slowest chip
    GroupClassStage *stages; // by stage of the group's schedule
} GroupClass;

typedef struct {
    int group_class, participant;
} Membership;

typedef struct {
    int group_class_count;
    GroupClass *group_classes;
    int32_t *class_of_group;
    int32_t *starts; // class c has the memberships from starts[c] up to starts[c + 1]
    Membership *memberships;
} FoldedCommunicator;

typedef struct {
    int class_count;
    int32_t *class_of;       // by device
    int32_t *representative; // by class: its first device
    double *slowdown;        // by class
    FoldedCommunicator *communicators;
    bool *has_link_contention; // by communicator
    int link_class_count;
    int32_t *class_of_link;    // nullptr if no communicator has link contention
    int resource_count;        // the resources of each device class, then the links
    bool overestimates_jitter; // each class runs at its slowest device's speed
} Folding;

// Also sets `has_link_contention` for communicators whose inequivalent groups share links. With
// `disable_folding`, every class has one member.
Folding fold_executable(Context *ctx, const Executable *executable, bool *has_link_contention,
                        bool disable_folding);

// Returns true if the routes of `a` and `b` share a link.
bool has_common_link(const Executable *executable, const Communicator *a, const Communicator *b);

// Sets the device, link and group classes of `folding`, numbered in order of their first members. `slowdowns`
// is indexed by device; if it is nullptr, every class has one member.
void find_classes(Context *ctx, const Executable *executable, const double *slowdowns, Folding *folding);

// Verifies the classes that partition refinement found by hash, by comparing the keys themselves.
// Returns true if the devices of each class have the same slowdown and control flow, and as many memberships
// in each role of each class of groups; and the groups of each class have the same cost and as many members
// of each class in each role. The classes of links are not verified.
[[nodiscard]] bool is_partition_equitable(Context *ctx, const Executable *executable, const double *slowdowns,
                                          const Folding *folding);

// Returns true if two groups of `communicator` share a link.
bool has_intergroup_link_sharing(Context *ctx, const Executable *executable,
                                 const Communicator *communicator);

// Sets the `stages` of each group class, and `resource_count`.
void assign_links(Context *ctx, const Executable *executable, Folding *folding);
