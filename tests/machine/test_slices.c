// The names, shapes and wraparound of slices.
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "machine/machine.h"

static const char *format_wraparound(Context *ctx, const Slice *slice) {
    char *text = NEW_ARRAY(ctx, char, MAX_AXES + 1);
    for (int axis = 0; axis < slice->axis_count; axis++)
        text[axis] = slice->wraps[axis] ? 'Y' : 'N';
    return text;
}

static const char *describe_slice(Context *ctx, const char *name) {
    const Slice *slice = &build_named_machine(ctx, name)->slice;
    return format_string(ctx, "%s %s %d %d%s", format_slice_shape(ctx, slice), format_wraparound(ctx, slice),
                         slice->device_count, slice->host_count, slice->is_twisted ? " twisted" : "");
}

TEST(names_give_shape_wraparound_devices_and_hosts) {
    const char *const cases[][2] = {
        {"v2-8", "2x2 NN 8 1"},
        {"v3-32", "4x4 NN 32 4"},
        {"v4-64", "2x4x4 NNN 32 8"},
        {"v4-8192", "16x16x16 YYY 4096 1024"},
        {"v5litepod-8", "2x4 NN 8 1"},
        {"V5E-128", "8x16 NY 128 32"},
        {"v5p-128", "4x4x4 YYY 64 16"},
        {"v6e", "1x1 NN 1 1"},
        {"tpu7x-128", "4x4x4 YYY 128 16"},
        {"v5p-4x4x8", "4x4x8 YYY 128 32"},
        {"v5:2x2x1", "2x2x1 NNN 4 1"},
        {"tpu-v6e-16", "4x4 NN 16 4"},
        {"v4:4x4x8:twisted", "4x4x8 YYY 128 32 twisted"},
        {"v4-512:twisted", "4x8x8 YYY 256 64 twisted"},
        {"v5p:3x5x7", "3x5x7 NNN 105 42"},
        {"v5e:2x8:torus", "2x8 NY 16 4"},
        {"v5p:4x4x4:mesh", "4x4x4 NNN 64 16"},
        {"v6e:1024x1024", "1024x1024 YY 1048576 262144"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(describe_slice(ctx, cases[i][0]), cases[i][1]);
}

TEST(slice_name_round_trips) {
    const char *const names[] = {"v5p:4x4x4", "v5p:4x4x16", "v4-256:twisted", "v5litepod-16",
                                 "v6e:4x4:torus"};
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(describe_slice(ctx, build_named_machine(ctx, names[i])->slice.name),
                            describe_slice(ctx, names[i]));
    assert_string_equal(
        join_strings(ctx, list_equal_size_shapes(ctx, build_named_machine(ctx, "v4-512")), " "),
        "v4:4x8x8 v4:4x8x8:twisted v4:4x4x16");
}

TEST(rules_reproduce_every_cloud_slice) {
    enum { GENERATION, NAME, SHAPE, CHIPS, HOSTS, CHIPS_PER_HOST, WRAPS, TWISTABLE, DEFAULT };
    StringList lines =
        split_string(ctx, read_source(ctx, get_shared_path(ctx, "reference/slices.csv")).data, '\n');
    assert_true(lines.count > 800);
    for (int i = 1; i < lines.count && *lines.items[i]; i++) {
        const char **fields = split_string(ctx, lines.items[i], ',').items;
        bool is_default = !strcmp(fields[DEFAULT], "yes");
        const char *shaped = format_string(ctx, "%s:%s", fields[GENERATION], fields[SHAPE]);
        const Machine *machine = build_named_machine(ctx, is_default ? fields[NAME] : shaped);
        assert_string_equal(machine->chip.generation, fields[GENERATION]);
        assert_string_equal(format_slice_shape(ctx, &machine->slice), fields[SHAPE]);
        assert_int_equal(machine->slice.chip_count, strtol(fields[CHIPS], nullptr, 10));
        assert_int_equal(machine->slice.host_count, strtol(fields[HOSTS], nullptr, 10));
        assert_string_equal(format_wraparound(ctx, &machine->slice), fields[WRAPS]);
        assert_int_equal(can_twist_slice(&machine->chip, &machine->slice), !strcmp(fields[TWISTABLE], "yes"));
        assert_contains(join_strings(ctx, list_equal_size_shapes(ctx, machine), " "), shaped);
    }
    assert_int_equal(get_warning_count(ctx), 0);
}

TEST(invalid_slice_names_get_suggestions) {
    const char *const cases[][2] = {
        {"v5litpod-16", "did you mean 'v5litepod'"},
        {"v5p-100", "did you mean 'v5p-64' or 'v5p-128'"},
        {"v5p-7", "did you mean 'v5p-8'"},
        {"v5e-512", "--slices"},
        {"v4:4x4x8:twistd", "did you mean 'twisted'"},
        {"v4:4x4x4:twisted", "can be twisted"},
        {"v4:4x0x4", "expected a slice"},
        {"v4:4x4x4x4", "expected a slice"},
        {"v4-", "expected a slice"},
        {"v4:1024x1024x2", "limit"},
        {"v4:9999999999x9999999999x9999999999", "limit"},
        {"v4-8192 --slices 257", "from 1 to 256"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(run_command_error(ctx, format_string(ctx, "show %s", cases[i][0]), nullptr),
                        cases[i][1]);
}

static const char *format_topology_command(Context *ctx, const char *slice, const uint8_t *bytes,
                                           size_t size) {
    const char *path = get_scratch_path(ctx, "topology.pb");
    write_file(ctx, path, bytes, size);
    return format_string(ctx, "show %s --topology %s", slice, path);
}

TEST(a_topology_proto_gives_the_shape) {
    // mesh_shape [2, 1, 2, 1], two tasks of two devices, and their coordinates
    uint8_t proto[] = {0x0a, 4, 2, 1, 2, 1, 0x10, 2, 0x18, 2, 0x22, 16, 0, 0,
                       0,    0, 1, 0, 0, 0, 0,    0, 1,    0, 1,    0,  1, 0};
    json_t *report = run_command_json(ctx, format_topology_command(ctx, "v4", proto, sizeof proto), nullptr);
    assert_string_equal(get_string(report, "slice.shape"), "2x1x2");
    assert_near(get_number(report, "slice.hosts"), 2, 0);

    assert_contains(
        run_command_error(ctx, format_topology_command(ctx, "v4-8", proto, sizeof proto), nullptr),
        "is 2x2x1");
    assert_contains(run_command_error(ctx, format_topology_command(ctx, "v4", proto, 20), nullptr),
                    "not a binary TopologyProto");
    proto[sizeof proto - 4] = 0;
    assert_contains(run_command_error(ctx, format_topology_command(ctx, "v4", proto, sizeof proto), nullptr),
                    "an earlier one");
    proto[sizeof proto - 4] = 2;
    assert_contains(run_command_error(ctx, format_topology_command(ctx, "v4", proto, sizeof proto), nullptr),
                    "outside");

    const uint8_t older[] = {0x0a, 3, 4, 4, 2};
    report = run_command_json(ctx, format_topology_command(ctx, "v3", older, sizeof older), nullptr);
    assert_string_equal(get_string(report, "slice.name"), "v3-32");
}

TEST(list_shows_generations_and_their_slices) {
    assert_contains(run_command_output(ctx, "list", nullptr, "text"), "ct5lp-hightpu-8t");
    json_t *report = run_command_json(ctx, "list v5e", nullptr);
    assert_int_equal(json_array_size(get_json(report, "slices")), 8);
    assert_string_equal(get_string(report, "slices.7.name"), "v5litepod-256");
    assert_contains(run_command_output(ctx, "list v5p-1024", nullptr, "text"), "v5p:4x4x32");
    assert_contains(run_command_output(ctx, "show v6e-128", nullptr, "text"), "wraps on y");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_give_shape_wraparound_devices_and_hosts),
        cmocka_unit_test(slice_name_round_trips),
        cmocka_unit_test(rules_reproduce_every_cloud_slice),
        cmocka_unit_test(invalid_slice_names_get_suggestions),
        cmocka_unit_test(a_topology_proto_gives_the_shape),
        cmocka_unit_test(list_shows_generations_and_their_slices),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
