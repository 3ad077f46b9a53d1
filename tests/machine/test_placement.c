// Placing a program's devices on a slice.
#include "support/testing.h"

#include <string.h>

#include "base/text.h"
#include "commands/options/options.h"
#include "machine/placement/mesh.h"
#include "machine/placement/placement.h"

typedef struct {
    const char *options; // "on=v4-8 mesh=4"
    int device_count;
    const Placement *placement;
} PlacementCase;

static void run_placement(Context *ctx, void *argument) {
    PlacementCase *test = argument;
    Request request = {0};
    StringList options = split_string(ctx, test->options, ' ');
    for (int i = 0; i < options.count; i++) {
        StringList sides = split_string(ctx, options.items[i], '=');
        add_request_option(ctx, &request, sides.items[0], sides.items[sides.count - 1]);
    }
    PlacementConfig config = parse_simulation_config(ctx, &request).placement;
    test->placement =
        place_program(ctx, build_requested_machine(ctx, &request), &config, test->device_count, nullptr, 0);
}

static const char *format_placement(Context *ctx, const char *options, int device_count) {
    PlacementCase test = {options, device_count, nullptr};
    run_placement(ctx, &test);
    Buffer out = buffer_new(ctx);
    for (int i = 0; i < device_count; i++)
        buffer_printf(&out, "%s%d", i ? " " : "", test.placement->device[i]);
    return out.data;
}

static const char *get_placement_error(Context *ctx, const char *options, int device_count) {
    return expect_failure(ctx, run_placement, &(PlacementCase){options, device_count, nullptr});
}

TEST(small_meshes_are_as_seen_on_a_real_v4) {
    assert_string_equal(format_placement(ctx, "on=v4-8 mesh=4", 4), "0 2 1 3");
    assert_string_equal(format_placement(ctx, "on=v4-16 mesh=(8,)", 8), "0 4 2 6 1 5 3 7");
}

static void check_against_jax(Context *ctx, void *argument) {
    const json_t *reference = argument, *expected = get_json(reference, "xyz_core");
    const Machine *machine = build_named_machine(
        ctx, format_string(ctx, "%s:%.0fx%.0fx%.0f", get_string(reference, "generation"),
                           get_number(reference, "chips.0"), get_number(reference, "chips.1"),
                           get_number(reference, "chips.2")));
    IntList mesh = {0};
    for (size_t i = 0; i < json_array_size(get_json(reference, "mesh_shape")); i++)
        PUSH(ctx, &mesh, json_integer_value(json_array_get(get_json(reference, "mesh_shape"), i)));
    DeviceMesh device_mesh = create_device_mesh(ctx, &machine->chip, &machine->slice, mesh,
                                                get_bool(reference, "options.contiguous_submeshes"));
    assert_int_equal(device_mesh.splits_axes,
                     !expected || get_bool(reference, "options.allow_split_physical_axes"));
    const int *size = machine->slice.size;
    for (size_t i = 0; i < json_array_size(expected); i++) {
        const json_t *coordinates = json_array_get(expected, i);
        double chip = get_number(coordinates, "0") +
                      size[0] * (get_number(coordinates, "1") + size[1] * get_number(coordinates, "2"));
        assert_int_equal(device_mesh.device[i],
                         (int)(get_number(coordinates, "3") + machine->chip.devices * chip));
    }
}

TEST(meshes_are_placed_as_jax_places_them) {
    json_t *cases = get_json(
        parse_json(ctx, read_source(ctx, get_shared_path(ctx, "reference/device-meshes.json"))), "cases");
    assert_true(json_array_size(cases) > 30);
    for (size_t i = 0; i < json_array_size(cases); i++)
        check_against_jax(ctx, json_array_get(cases, i));
}

TEST(mesh_that_jax_rejects_is_split_with_a_warning) {
    assert_contains(format_placement(ctx, "on=v5e-256 mesh=64,4", 256), "0 1 2 3 16 17 18 19 32");
    assert_contains(get_warning(ctx, 0), "allow_split_physical_axes");
}

TEST(device_ids_are_slice_major) {
    const char *const meshes[] = {"2,4", "8", "4", "-1,4"};
    for (int i = 0; i < COUNT_OF(meshes); i++)
        assert_string_equal(
            format_placement(ctx, format_string(ctx, "on=v4-8 slices=2 mesh=%s", meshes[i]), 8),
            "0 2 1 3 4 6 5 7");
    assert_string_equal(format_placement(ctx, "on=v4-8 slices=2", 6), "0 2 1 3 4 5");
}

TEST(any_mesh_takes_each_of_the_first_devices_once) {
    const char *const generations[] = {"v3", "v4", "v5e", "v5p", "tpu7x"};
    uint64_t seed = 1;
    for (int iteration = 0; iteration < 300; iteration++) {
        int side[7];
        for (int i = 0; i < COUNT_OF(side); i++)
            side[i] = (int)draw_random_integer(&seed, 1, i < 3 ? 6 : 8);
        int device_count = side[3] * side[4] * side[5], chips = side[0] * side[1] * side[2];
        PlacementCase test = {format_string(ctx, "on=%s:%dx%dx%d slices=%d mesh=%dx%dx%d",
                                            generations[iteration % 5], side[0], side[1], side[2],
                                            (int)ceil_div(device_count, chips), side[3], side[4], side[5]),
                              device_count, nullptr};
        run_placement(ctx, &test);
        bool *is_used = NEW_ARRAY(ctx, bool, device_count);
        for (int i = 0; i < device_count; i++) {
            assert_in_range(test.placement->device[i], 0, device_count - 1);
            assert_false(is_used[test.placement->device[i]]);
            is_used[test.placement->device[i]] = true;
        }
    }
}

// Devices are in one group if they differ only along the axes in `set`.
static const Groups *create_axis_groups(Context *ctx, IntList mesh, int device_count, unsigned set) {
    int size = 1;
    for (int axis = 0; axis < mesh.count; axis++)
        size *= set >> axis & 1 ? (int)mesh.items[axis] : 1;
    int32_t *ids = NEW_ARRAY(ctx, int32_t, device_count);
    for (int id = 0; id < device_count; id++) {
        int64_t indices[2] = {0, 0}, stride = device_count;
        for (int axis = 0; axis < mesh.count; axis++) {
            stride /= mesh.items[axis];
            indices[set >> axis & 1] =
                indices[set >> axis & 1] * mesh.items[axis] + id / stride % mesh.items[axis];
        }
        ids[indices[0] * size + indices[1]] = id;
    }
    return create_uniform_groups(ctx, ids, device_count / size, size);
}

TEST(a_mesh_is_recovered_from_groups_along_its_axes) {
    uint64_t seed = 2;
    for (int iteration = 0; iteration < 200; iteration++) {
        IntList mesh = {0};
        int device_count = 1;
        for (int axis = 0; axis <= iteration % 4; axis++) {
            PUSH(ctx, &mesh, draw_random_integer(&seed, 2, 6));
            device_count *= (int)mesh.items[axis];
        }
        // Groups along alternating axes are enough to reveal all boundaries.
        const Groups *groups[] = {
            create_axis_groups(ctx, mesh, device_count, (unsigned)draw_random_integer(&seed, 0, 15)),
            create_axis_groups(ctx, mesh, device_count, iteration & 4 ? 0x5 : 0xa)};
        IntList found = recover_mesh(ctx, device_count, groups, COUNT_OF(groups));
        assert_int_equal(found.count, mesh.count);
        assert_memory_equal(found.items, mesh.items, (size_t)mesh.count * sizeof *mesh.items);
    }
}

TEST(groups_that_fit_no_mesh_are_ignored) {
    const int32_t pairs[] = {0, 1, 2, 3, 4, 5}, triples[] = {0, 1, 2, 3, 4, 5}, odd[] = {0, 5, 1, 4, 2, 3};
    const Groups *groups[] = {create_uniform_groups(ctx, odd, 3, 2), create_uniform_groups(ctx, pairs, 3, 2),
                              create_uniform_groups(ctx, triples, 2, 3)};
    IntList found = recover_mesh(ctx, 6, groups, COUNT_OF(groups));
    assert_int_equal(found.count, 2);
    assert_int_equal(found.items[1], 2);
}

TEST(devices_can_be_listed) {
    assert_string_equal(format_placement(ctx, "on=v5e-16 devices=5,0-2", 4), "5 0 1 2");
    // Two replicas of two computations: computation 0 on devices 3 and 1, computation 1 on 2 and 0.
    uint8_t proto[] = {0x08, 2, 0x10, 2, 0x1a, 4, 0x0a, 2, 3, 1, 0x1a, 4, 0x0a, 2, 2, 0};
    const char *path = get_scratch_path(ctx, "assignment.pb");
    const char *options = format_string(ctx, "on=v4-8 device-assignment=%s", path);
    write_file(ctx, path, proto, sizeof proto);
    assert_string_equal(format_placement(ctx, options, 4), "3 2 1 0");
    write_file(ctx, path, proto, sizeof proto - 6);
    assert_contains(get_placement_error(ctx, options, 4), "computation_count is 2, but 1 are listed");
}

TEST(device_count_is_derived_from_placement_options) {
    const char *const cases[][2] = {
        {"mesh", "2"}, {"devices", "0,4-5"}, {"mesh", "2,2"}, {"mesh", "-1,2"}, {"other", ""}};
    const int expected[] = {2, 3, 8, 8, 8};
    Machine machine = *build_named_machine(ctx, "v4-8");
    machine.slice_count = 2;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Request request = {0};
        add_request_option(ctx, &request, cases[i][0], cases[i][1]);
        PlacementConfig config = parse_simulation_config(ctx, &request).placement;
        assert_int_equal(count_placed_devices(ctx, &machine, &config), expected[i]);
    }
}

TEST(invalid_placements_are_rejected_with_their_cause) {
    assert_contains(get_placement_error(ctx, "on=v4-8", 8), "needs 8 devices, but v4-8 has 4");
    assert_contains(get_placement_error(ctx, "on=v4-8 mesh=2,3", 4), "does not multiply");
    assert_contains(get_placement_error(ctx, "on=v4-8 mesh=-1,3", 4), "does not multiply");
    assert_contains(get_placement_error(ctx, "on=v4-8 mesh=-1,-1", 4), "one may be -1");
    assert_contains(get_placement_error(ctx, "on=v4-8 devices=0,0", 2), "twice");
    assert_contains(get_placement_error(ctx, "on=v4-8 devices=0,4", 2), "end at 3");
    assert_contains(get_placement_error(ctx, "on=v4-8 devices=0,1,2", 2), "names 3 devices");
    assert_contains(get_placement_error(ctx, "on=v4-8 devices=0-9999999999", 2), "limit");
    assert_contains(get_placement_error(ctx, "on=v4-8 devices=0,1 mesh=2", 2), "only one of");
}

// The orders are from create_device_mesh of JAX 0.12.2.
TEST(a_tpu7x_mesh_gives_its_last_axis_the_two_cores_of_a_chip) {
    assert_contains(format_placement(ctx, "on=tpu7x:4x4x2 mesh=4,8,2", 64),
                    "0 1 32 33 2 3 34 35 4 5 36 37 6 7 38 39 8 9");
    assert_contains(format_placement(ctx, "on=tpu7x:4x4x2 mesh=8,8", 64),
                    "0 1 2 3 4 5 6 7 32 33 34 35 36 37 38 39 8 9");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_meshes_are_as_seen_on_a_real_v4),
        cmocka_unit_test(meshes_are_placed_as_jax_places_them),
        cmocka_unit_test(mesh_that_jax_rejects_is_split_with_a_warning),
        cmocka_unit_test(device_ids_are_slice_major),
        cmocka_unit_test(any_mesh_takes_each_of_the_first_devices_once),
        cmocka_unit_test(a_mesh_is_recovered_from_groups_along_its_axes),
        cmocka_unit_test(groups_that_fit_no_mesh_are_ignored),
        cmocka_unit_test(devices_can_be_listed),
        cmocka_unit_test(device_count_is_derived_from_placement_options),
        cmocka_unit_test(invalid_placements_are_rejected_with_their_cause),
        cmocka_unit_test(a_tpu7x_mesh_gives_its_last_axis_the_two_cores_of_a_chip),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
