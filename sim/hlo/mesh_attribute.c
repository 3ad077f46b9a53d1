// Reads and prints the tpusim_mesh attribute.
#include "hlo/mesh_attribute.h"

#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "base/units.h"

#define MESH_ATTRIBUTE "tpusim_mesh"

static void read_sizes(Context *ctx, Module *module, const char *text, Position position) {
    StringList sizes = split_string(ctx, text, ',');
    int64_t device_count = 1;
    module->mesh = (IntList){0};
    for (int i = 0; i < sizes.count; i++) {
        int64_t size;
        if (!parse_integer(sizes.items[i], &size) || size < 1)
            fail_at(ctx, position, MESH_ATTRIBUTE " must be sizes such as \"64,4\"");
        PUSH(ctx, &module->mesh, size);
        device_count = saturating_multiply(device_count, size);
    }
    if (device_count > MAX_DEVICES)
        fail_at(ctx, position, MESH_ATTRIBUTE " has more devices than the limit of %d", MAX_DEVICES);
    if (!module->replicas && !module->partitions)
        module->partitions = (int)device_count;
    int64_t module_device_count = max_int(module->replicas, 1) * max_int(module->partitions, 1);
    if (device_count != module_device_count)
        fail_at(ctx, position, MESH_ATTRIBUTE " has %" PRId64 " devices, but the module has %" PRId64,
                device_count, module_device_count);
}

void read_mesh_attribute(Context *ctx, Module *module, const Attributes *header, Position position) {
    for (int i = 0; i < header->frontend.count; i++)
        if (!strcmp(header->frontend.items[i].key, MESH_ATTRIBUTE))
            read_sizes(ctx, module, header->frontend.items[i].value, position);
}

void print_mesh_attribute(Buffer *out, IntList mesh) {
    for (int i = 0; i < mesh.count; i++)
        buffer_printf(out, "%s%" PRId64, i ? "," : ", frontend_attributes={" MESH_ATTRIBUTE "=\"",
                      mesh.items[i]);
    buffer_puts(out, mesh.count ? "\"}" : "");
}
