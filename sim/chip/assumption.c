#include "chip/assumption.h"

#include <math.h>

// The same as for a kind of work that has no row in configs/ranges.csv.
constexpr double UNMEASURED_ERROR_FACTOR = 2;

const char *get_assumption_name(Assumption assumption) {
    static const char *const names[ASSUMPTION_COUNT] = {
        [ASSUMPTION_MASK] = "assumed attention masks",
        [ASSUMPTION_LENGTHS] = "assumed lengths in kernels",
        [ASSUMPTION_GROUP_SIZES] = "assumed group sizes",
        [ASSUMPTION_KERNEL_CONDITIONS] = "assumed conditions and indices in kernels",
        [ASSUMPTION_ALL_TO_ALL_SIZES] = "assumed sizes of ragged all-to-alls",
        [ASSUMPTION_KERNEL_EXTRAPOLATION] = "extrapolated kernels",
        [ASSUMPTION_UNKNOWN_KERNEL_OPS] = "unknown ops in kernels",
        [ASSUMPTION_UNMEASURED_MODEL] = "ops that no measurement has checked",
        [ASSUMPTION_IMPLICIT_WAIT] = "assumed waits for transfers in flight",
    };
    return names[assumption];
}

void widen_cost_bounds(CostBounds *bounds, Assumption assumption, double ratio) {
    if (!isfinite(ratio))
        return;
    if (fabs(ratio - 1) > fmaxf(bounds->decrease, bounds->increase))
        bounds->assumption = assumption;
    bounds->decrease = fmaxf(bounds->decrease, (float)(1 - ratio));
    bounds->increase = fmaxf(bounds->increase, (float)(ratio - 1));
}

void add_unmeasured_error(CostBounds *bounds, Assumption assumption) {
    widen_cost_bounds(bounds, assumption, 1 / UNMEASURED_ERROR_FACTOR);
    widen_cost_bounds(bounds, assumption, UNMEASURED_ERROR_FACTOR);
}
