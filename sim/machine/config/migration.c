// Release 1.0 wrote kernel.weight_load into every configuration that it saved.
#include "machine/config/keys.h"

#include <strings.h>

bool is_retired_key(Context *ctx, const char *name) {
    if (strcasecmp(name, "kernel.weight_load") != 0)
        return false;
    add_warning(ctx, "kernel.weight_load has no effect: kernels load weights at mxu.weight_rows_per_cycle");
    return true;
}
