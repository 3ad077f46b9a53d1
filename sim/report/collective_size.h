// Formats a collective's size as the full array and, if it is sharded, its shard. An all-gather and its
// inverse reduce-scatter therefore show the same size, although their operands differ.
#pragma once

#include "network/network.h"

// "512 MiB (64 x 8.00 MiB)", or for a kind without shards "512 MiB".
const char *format_collective_size(Context *ctx, CollectiveKind kind, double operand_bytes,
                                   double member_count);

// "all-gather of 512 MiB (64 x 8.00 MiB), multi-color"
const char *format_collective_note(Context *ctx, const Collective *collective, const char *algorithm);
