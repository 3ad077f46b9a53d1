// A placement is either a device list, which is only validated, or a mesh, which mesh.c lays out on one slice
// and which is repeated on the others. Start at place_from_config().
#include "machine/placement/placement.h"

#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "machine/placement/mesh.h"
#include "machine/topology_proto.h"

// Infers a size of -1 in `sizes`. If `sizes` covers one slice, prepends the slice count as the outermost
// axis.
static IntList resolve_mesh(Context *ctx, const Machine *machine, IntList sizes, int device_count) {
    IntList mesh = {0};
    PUSH(ctx, &mesh, machine->slice_count);
    int64_t product = 1;
    int inferred_axis = 0; // the index in `mesh` of a size of -1, if there is one
    for (int i = 0; i < sizes.count; i++) {
        if (sizes.items[i] == -1)
            inferred_axis = mesh.count;
        product = saturating_multiply(product, max_int(sizes.items[i], 1));
        PUSH(ctx, &mesh, sizes.items[i]);
    }
    if (inferred_axis && device_count % product == 0) {
        mesh.items[inferred_axis] = device_count / product;
        product = device_count;
    }
    if (product == device_count) // the mesh covers all slices, so drop the slice axis
        return (IntList){.items = mesh.items + 1, .count = mesh.count - 1, .capacity = mesh.count - 1};
    bool is_for_one_slice = !inferred_axis && product == machine->slice.device_count;
    if (!is_for_one_slice || device_count != count_machine_devices(machine))
        fail(ctx, "--mesh %s does not multiply to the program's %d device%s", join_integers(ctx, sizes, ","),
             device_count, device_count == 1 ? "" : "s");
    return mesh;
}

static const Placement *place_device_list(Context *ctx, const Machine *machine, IntList ids, int device_count,
                                          const char *list_name) {
    if (ids.count != device_count)
        fail(ctx, "%s names %d devices, but the program has %d", list_name, ids.count, device_count);
    int32_t *device = NEW_ARRAY(ctx, int32_t, device_count);
    bool *is_used = NEW_ARRAY(ctx, bool, count_machine_devices(machine));
    for (int i = 0; i < device_count; i++) {
        int64_t id = ids.items[i];
        if (id < 0 || id >= count_machine_devices(machine))
            fail(ctx, "%s names device %" PRId64 ", but the ids on %s end at %d", list_name, id,
                 machine->slice.name, count_machine_devices(machine) - 1);
        if (is_used[id])
            fail(ctx, "%s names device %" PRId64 " twice", list_name, id);
        is_used[id] = true;
        device[i] = (int32_t)id;
    }
    Placement *placement = NEW(ctx, Placement);
    placement->count = device_count;
    placement->device = device;
    placement->description = format_string(ctx, "devices as %s lists them", list_name);
    return placement;
}

// Returns the innermost `devices` elements of `mesh`, since device ids are slice-major. Where an axis size
// does not divide the remaining count, the remainder becomes one axis.
static IntList get_per_slice_mesh(Context *ctx, IntList mesh, int devices) {
    IntList inner = mesh;
    inner.items = copy_array(ctx, mesh.items, (size_t)mesh.count, sizeof *mesh.items);
    inner.capacity = mesh.count;
    int64_t remaining = devices;
    for (int axis = mesh.count - 1; axis >= 0; axis--) {
        inner.items[axis] = remaining % mesh.items[axis] ? remaining : mesh.items[axis];
        remaining /= inner.items[axis];
    }
    return inner;
}

static const Placement *place_mesh(Context *ctx, const Machine *machine, const PlacementConfig *config,
                                   IntList mesh, int device_count, const char *source) {
    const Slice *slice = &machine->slice;
    int per_slice = (int)max_int(min_int(device_count, slice->device_count), 1);
    int slice_count = (int)ceil_div(device_count, per_slice);
    IntList inner = get_per_slice_mesh(ctx, mesh, per_slice);
    DeviceMesh device_mesh =
        create_device_mesh(ctx, &machine->chip, slice, inner, config->has_contiguous_submeshes);
    if (device_mesh.splits_axes)
        add_warning(ctx, "JAX rejects mesh %s on %s, so it is placed as allow_split_physical_axes=True would",
                    join_integers(ctx, inner, ","), format_slice_shape(ctx, slice));
    if (slice_count < machine->slice_count)
        add_warning(ctx, "the program's %d devices use only %d of the %d slices", device_count, slice_count,
                    machine->slice_count);

    int32_t *device = NEW_ARRAY(ctx, int32_t, device_count);
    int full_slice_device_count = device_count - device_count % per_slice;
    for (int i = 0; i < full_slice_device_count; i++) {
        int local_index = i % per_slice;
        device[i] = i - local_index + device_mesh.device[local_index];
    }
    for (int i = full_slice_device_count; i < device_count; i++)
        device[i] = i;

    const char *text = format_string(ctx, "mesh %s%s", join_integers(ctx, mesh, ","), source);
    if (slice_count > 1)
        text = format_string(ctx, "%s, as %s in each of %d slices", text, join_integers(ctx, inner, ","),
                             slice_count);
    if (device_count < count_machine_devices(machine))
        text = format_string(ctx, "%s, on the first %d devices", text, device_count);

    Placement *placement = NEW(ctx, Placement);
    *placement = (Placement){.count = device_count, .device = device, .mesh = mesh};
    placement->description = device_count > 1 ? text : "one device";
    return placement;
}

int count_placed_devices(Context *ctx, const Machine *machine, const PlacementConfig *config) {
    if (config->devices.count)
        return config->devices.count;
    if (config->assignment_path)
        return read_device_assignment(ctx, read_source(ctx, config->assignment_path)).count;
    if (!config->mesh.count || int_list_contains(config->mesh, -1))
        return count_machine_devices(machine);
    int64_t count = 1;
    for (int i = 0; i < config->mesh.count; i++)
        count = saturating_multiply(count, config->mesh.items[i]);
    if (count > MAX_DEVICES)
        fail_usage(ctx, "--mesh has more devices than the limit of %d", MAX_DEVICES);
    return count == machine->slice.device_count ? count_machine_devices(machine) : (int)count;
}

static void require_enough_devices(Context *ctx, const Machine *machine, int device_count) {
    if (device_count <= count_machine_devices(machine))
        return;
    const char *name = machine->slice.name;
    if (machine->slice_count > 1)
        name = format_string(ctx, "%d x %s", machine->slice_count, name);
    int required_slice_count = (int)ceil_div(device_count, machine->slice.device_count);
    fail(ctx, "the program needs %d devices, but %s has %d; name a larger slice, or add --slices %d",
         device_count, name, count_machine_devices(machine), required_slice_count);
}

// Returns nullptr if `config` is empty.
static const Placement *place_from_config(Context *ctx, const Machine *machine, const PlacementConfig *config,
                                          int device_count) {
    const char *assignment = config->assignment_path;
    if ((config->mesh.count > 0) + (config->devices.count > 0) + (assignment != nullptr) > 1)
        fail_usage(ctx, "give only one of --mesh, --devices and --device-assignment");
    require_enough_devices(ctx, machine, device_count);
    if (config->devices.count)
        return place_device_list(ctx, machine, config->devices, device_count, "--devices");
    if (assignment)
        return place_device_list(ctx, machine, read_device_assignment(ctx, read_source(ctx, assignment)),
                                 device_count, assignment);
    if (config->mesh.count)
        return place_mesh(ctx, machine, config, resolve_mesh(ctx, machine, config->mesh, device_count),
                          device_count, "");
    return nullptr;
}

const Placement *place_program(Context *ctx, const Machine *machine, const PlacementConfig *config,
                               int device_count, const Groups *const *groups, int group_count) {
    const Placement *configured = place_from_config(ctx, machine, config, device_count);
    if (configured)
        return configured;
    return place_mesh(ctx, machine, config, recover_mesh(ctx, device_count, groups, group_count),
                      device_count, ", recovered from the replica groups");
}

const Placement *place_declared_mesh(Context *ctx, const Machine *machine, const PlacementConfig *config,
                                     int device_count, IntList mesh) {
    const Placement *configured = place_from_config(ctx, machine, config, device_count);
    if (configured)
        return configured;
    if (mesh.count >= MAX_MESH_AXES)
        fail(ctx, "the program's mesh has more than %d axes", MAX_MESH_AXES - 1);
    return place_mesh(ctx, machine, config, mesh, device_count, "");
}
