// Formats the caveats of a result.
#include "report/caveats.h"

#include "base/text.h"

const char *describe_caveats(Context *ctx, bool fits, bool compiles, bool is_lower_bound) {
    StringList caveats = {};
    if (!fits)
        PUSH(ctx, &caveats, "does not fit");
    if (!compiles)
        PUSH(ctx, &caveats, "would not compile");
    if (is_lower_bound)
        PUSH(ctx, &caveats, "has only a lower bound");
    return join_strings(ctx, caveats, "; ");
}

const char *describe_result_caveats(Context *ctx, const json_t *result) {
    return describe_caveats(ctx, get_bool(result, "fits") || get_bool(result, "memory.fits"),
                            !json_is_false(get_json(result, "compiles")),
                            get_bool(result, "step_time_is_lower_bound"));
}
