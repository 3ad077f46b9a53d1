// Collective kinds, independent of the HLO opcode.
#pragma once

typedef enum : int {
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_TO_ALL,
    COLLECTIVE_PERMUTE, // also send and recv
    COLLECTIVE_BROADCAST,
    COLLECTIVE_KIND_COUNT
} CollectiveKind;

// Returns the HLO opcode name of `kind`.
static inline const char *get_collective_name(CollectiveKind kind) {
    static const char *const names[COLLECTIVE_KIND_COUNT] = {"all-reduce",         "all-gather",
                                                             "reduce-scatter",     "all-to-all",
                                                             "collective-permute", "collective-broadcast"};
    return names[kind];
}
