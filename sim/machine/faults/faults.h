// Fault injection: dead and slow links, and slow chips.
#pragma once

#include "machine/faults/config.h"
#include "machine/topology/fabric.h"

// Applies dead links, slow links and dead switches, and finds the detours. Fails if the dead links cut the
// network.
void apply_link_faults(Context *ctx, Fabric *fabric, const FaultConfig *config);

// Returns each chip's compute slowdown factor from --slow-chip and --jitter, or nullptr if neither is set.
const double *compute_chip_slowdowns(Context *ctx, const Fabric *fabric, const FaultConfig *config);
