// Converts a group's link loads to time, and adds the endpoint costs.
#pragma once

#include "network/routes.h"

// Returns the size of the full buffer: the result of an all-gather, or else the operand.
double get_buffer_bytes(const Collective *collective);

// Returns the number of passes through the schedule's stages: 2 for an all-reduce or a broadcast, otherwise
// 1.
int count_passes(CollectiveKind kind);

// Returns true if compiler.offload=by-size leaves `collective` on the TensorCore because of its size.
bool is_below_offload_threshold(const Chip *chip, const Collective *collective);

GroupCost estimate_group_cost(Context *ctx, const Fabric *fabric, const Collective *collective,
                              const GroupRoutes *group);
