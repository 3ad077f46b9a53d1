// The options that map a program's devices to the machine's.
#include <string.h>

#include "base/text.h"
#include "commands/options/options.h"
#include "machine/placement/mesh.h"

typedef PlacementConfig Config;

// Splits a list such as "64,4", "(64, 4)" or "[64, 4]". `other_separator` is equivalent to a comma.
static StringList split_list(Context *ctx, const char *text, char other_separator) {
    char *copy = copy_string(ctx, text, strlen(text));
    for (char *c = copy; *c; c++)
        if (strchr("()[]", *c))
            *c = ' ';
        else if (*c == other_separator)
            *c = ',';
    StringList items = split_string(ctx, copy, ',');
    bool has_trailing_comma = items.count > 1 && !*items.items[items.count - 1];
    if (has_trailing_comma)
        items.count--;
    return items;
}

static void parse_mesh(Context *ctx, const Option *, const char *text, void *field) {
    StringList items = split_list(ctx, text, 'x');
    if (items.count >= MAX_MESH_AXES)
        fail_usage(ctx, "--mesh has more than %d axes", MAX_MESH_AXES - 1);
    IntList mesh = {};
    for (int i = 0; i < items.count; i++) {
        int64_t size;
        if (!parse_integer(items.items[i], &size) ||
            (size < 1 && (size != -1 || int_list_contains(mesh, -1))))
            fail_usage(ctx, "--mesh %s: expected sizes such as 64,4, of which one may be -1", text);
        PUSH(ctx, &mesh, size);
    }
    *(IntList *)field = mesh;
}

static void parse_devices(Context *ctx, const Option *, const char *text, void *field) {
    StringList items = split_list(ctx, text, ',');
    IntList ids = {0};
    for (int i = 0; i < items.count; i++) {
        StringList bounds = split_string(ctx, items.items[i], '-');
        int64_t first, last;
        if (bounds.count > 2 || !parse_integer(bounds.items[0], &first) ||
            !parse_integer(bounds.items[bounds.count - 1], &last) || last < first)
            fail_usage(ctx, "--devices: expected ids or ranges such as 0,1,4-7, not '%s'", items.items[i]);
        if (last - first >= MAX_DEVICES - ids.count)
            fail_usage(ctx, "--devices names more devices than the limit of %d", MAX_DEVICES);
        for (int64_t offset = 0; offset <= last - first; offset++)
            PUSH(ctx, &ids, first + offset);
    }
    *(IntList *)field = ids;
}

const Option placement_options[] = {
    {"mesh", "64,4", "place partitions as JAX's create_device_mesh would; one size may be -1",
     PARSED_FIELD(mesh, parse_mesh)},
    {"contiguous-submeshes", nullptr, "with --mesh, keep each host's devices together, as JAX's option does",
     SWITCH_FIELD(has_contiguous_submeshes)},
    {"devices", "0,1,4-7", "each partition's device: id = core + C*(x + X*(y + Y*z))",
     PARSED_FIELD(devices, parse_devices)},
    {"device-assignment", "FILE", "each partition's device, from an XLA DeviceAssignmentProto",
     STRING_FIELD(assignment_path)},
    {},
};
