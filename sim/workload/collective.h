// A program of one collective, as HLO text.
#pragma once

#include "network/network.h"

typedef struct {
    CollectiveKind kind;
    IntList axes;          // of the mesh, along which each group runs; empty for one group of all devices
    OptionalInteger shift; // of a permute, in ranks; 1 if unset
} CollectiveConfig;

typedef struct {
    CollectiveKind kind;
    int device_count, group_size;
    const char *groups; // the replica_groups or source_target_pairs attribute
} CollectiveSpec;

CollectiveSpec resolve_collective(Context *ctx, const Machine *machine, const PlacementConfig *placement,
                                  const CollectiveConfig *config);

// Each device's operand is `bytes`, rounded up to whole bf16 elements, and to a multiple of the group size if
// the collective splits it.
const char *generate_collective_hlo(Context *ctx, const CollectiveSpec *spec, double bytes);
