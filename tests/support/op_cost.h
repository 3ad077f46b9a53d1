// Estimates the cost of a small module's root, for the tests of sim/chip.
#pragma once

#include "chip/cost.h"

// `body` is the lines of the entry computation, and `callees` the computations before it.
OpCost estimate_root_cost(Context *ctx, const Chip *chip, const char *callees, const char *body);

// Returns the cost of an [m,k] by [k,n] dot with its operands in HBM. `attributes` may be "".
OpCost estimate_dot_cost(Context *ctx, const Chip *chip, const char *type, int64_t m, int64_t n, int64_t k,
                         const char *attributes);
