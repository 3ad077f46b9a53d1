// Each chip's jitter is drawn once, from the seed. --slow-chip then replaces that of the chips it names.
#include "machine/faults/faults.h"

#include "base/arithmetic.h"
#include "machine/faults/fault_spec.h"

const double *compute_chip_slowdowns(Context *ctx, const Fabric *fabric, const FaultConfig *config) {
    StringList slow_chips = config->slow_chips;
    double jitter = config->jitter;
    uint64_t seed = (uint64_t)VALUE_OR(config->seed, 1);
    if (!slow_chips.count && jitter == 0)
        return nullptr;
    add_warning(ctx, "slow chips are unvalidated: no measurement covers them");
    int chip_count = count_fabric_chips(fabric);
    double *slowdowns = NEW_ARRAY(ctx, double, chip_count);
    for (int chip = 0; chip < chip_count; chip++)
        slowdowns[chip] = 1 + jitter * draw_random_fraction(&seed);
    for (int i = 0; i < slow_chips.count; i++) {
        FaultSpec fault = {ctx, fabric, "slow-chip", fabric->graph_topology ? "3=1.5" : "0,1,0=1.5",
                           slow_chips.items[i]};
        const char *chip;
        double factor = parse_fault_factor(&fault, &chip);
        slowdowns[parse_fault_chip(&fault, chip)] = factor;
    }
    return slowdowns;
}
