// Formats a slice's shape and topology.
#include "report/slice.h"

#include "base/text.h"

const char *describe_slice_topology(Context *ctx, const json_t *slice) {
    static const char *const names[MAX_AXES] = {"x", "y", "z"};
    const json_t *wraps = get_json(slice, "wraps");
    if (get_json(slice, "cables"))
        return format_string(ctx, "%.0f links", get_number(slice, "cables"));
    StringList wrapped = {0};
    for (size_t axis = 0; axis < MAX_AXES; axis++)
        if (json_is_true(json_array_get(wraps, axis)))
            PUSH(ctx, &wrapped, names[axis]);
    if (!wrapped.count)
        return "no wraparound";
    if ((size_t)wrapped.count == json_array_size(wraps))
        return get_bool(slice, "twisted") ? "twisted torus" : "torus";
    return format_string(ctx, "wraps on %s", join_strings(ctx, wrapped, " and "));
}

const char *describe_shape_and_topology(Context *ctx, const json_t *slice) {
    const char *shape = get_string(slice, "shape"), *topology = describe_slice_topology(ctx, slice);
    bool is_in_name = get_json(slice, "cables") && ends_with(get_string(slice, "name"), shape);
    return is_in_name ? topology : format_string(ctx, "%s, %s", shape, topology);
}
