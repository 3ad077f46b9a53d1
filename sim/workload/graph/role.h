// The role of an array of a generated program, for the memory breakdown.
#pragma once

typedef enum {
    ROLE_NONE,
    ROLE_WEIGHTS,
    ROLE_OPTIMIZER,
    ROLE_GRADIENTS,
    ROLE_SAVED,
    ROLE_OFFLOADED,
    ROLE_CACHE,
    ROLE_COUNT
} ArrayRole;
