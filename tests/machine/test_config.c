// The built-in chips, and users' files and overrides.
#include "support/testing.h"

#include <string.h>

#include "base/text.h"
#include "machine/config/keys.h"
#include "machine/machine.h"

static double get_shown_value(Context *ctx, const char *arguments, const char *key) {
    const json_t *values =
        get_json(run_command_json(ctx, format_string(ctx, "show %s", arguments), nullptr), "config");
    for (size_t i = 0; i < json_array_size(values); i++)
        if (!strcmp(get_string(json_array_get(values, i), "key"), key))
            return get_number(json_array_get(values, i), "value");
    fail_test("show has no %s", key);
}

static const char *format_config_arguments(Context *ctx, const char *slice, const char *text) {
    return format_string(ctx, "%s --config %s", slice, write_scratch_file(ctx, "chip.ini", text));
}

static const char *get_show_error(Context *ctx, const char *arguments) {
    return run_command_error(ctx, format_string(ctx, "show %s", arguments), nullptr);
}

TEST(clocks_and_arrays_give_the_published_peaks) {
    const struct {
        const char *generation;
        double flops;
    } published[] = {{"v2", 46e12},   {"v3", 123e12},  {"v4", 275e12},    {"v5e", 197e12},
                     {"v5p", 459e12}, {"v6e", 918e12}, {"tpu7x", 2307e12}};
    StringList names = list_generations(ctx);
    assert_true(names.count >= COUNT_OF(published));
    for (int i = 0; i < COUNT_OF(published); i++) {
        assert_string_equal(names.items[i], published[i].generation);
        Chip chip = load_chip(ctx, published[i].generation);
        if (!strcmp(chip.generation, "tpu7x")) {
            assert_near(chip.clock, 1.9e9, 1e-12);
            set_chip_key(ctx, &chip, "core.clock", "2.2GHz");
        }
        assert_near(compute_chip_peak_flops(&chip), published[i].flops, 0.003);
    }
    assert_near(get_number(run_command_json(ctx, "show v4-8192", nullptr), "total.peak_flops_per_s"), 1.1e18,
                0.03);
}

TEST(every_generation_gives_every_key_a_basis_and_a_source) {
    StringList names = list_generations(ctx);
    for (int i = 0; i < names.count; i++) {
        Chip chip = load_chip(ctx, names.items[i]);
        assert_null(check_chip_consistency(ctx, &chip));
        for (int key = 0; key < CHIP_KEY_COUNT; key++) {
            StringList parts = split_string(ctx, chip.origin[key] ? chip.origin[key] : "", ':');
            const char *basis = format_string(ctx, " %s ", parts.items[0]);
            if (parts.count < 2 || !*parts.items[1] || !strstr(" published derived fitted estimated ", basis))
                fail_test("%s: %s needs a value, a basis and a source", chip.generation, chip_keys[key].name);
        }
    }
}

TEST(a_shown_value_can_be_set_again) {
    Chip chip = load_chip(ctx, "v5p"), other = load_chip(ctx, "v2");
    for (int i = 0; i < CHIP_KEY_COUNT; i++) {
        set_chip_key(ctx, &other, chip_keys[i].name, format_key_value(ctx, &chip, &chip_keys[i]));
        if (chip_keys[i].kind != VALUE_TYPE_TEXT)
            assert_near(get_key_number(&other, &chip_keys[i]), get_key_number(&chip, &chip_keys[i]), 1e-6);
    }
}

TEST(overrides_accept_units_and_multipliers_in_order) {
    assert_near(get_shown_value(ctx, "v6e --set hbm.bandwidth=2TB/s", "hbm.bandwidth"), 2e12, 0);
    assert_near(get_shown_value(ctx, "v6e --set VMEM.size=2x", "vmem.size"), 256 << 20, 0);
    assert_near(get_shown_value(ctx, "v6e --set core.clock=1GHz --set core.clock=1.5x", "core.clock"), 1.5e9,
                0);
    assert_near(get_number(run_command_json(ctx, "show v5e-16 --set chip.cores=2", nullptr), "slice.chips"),
                16, 0);
}

TEST(invalid_overrides_are_rejected_with_their_cause) {
    assert_contains(get_show_error(ctx, "v6e --set hbm.bandwith=1TB/s"), "did you mean 'hbm.bandwidth'");
    assert_contains(get_show_error(ctx, "v6e --set core.clock=2.2"), "2.2Hz is below the limit of 1MHz");
    assert_contains(get_show_error(ctx, "v6e --set core.clock=2GB"), "frequency");
    assert_contains(get_show_error(ctx, "v6e --set mxu.count=1.25x"), "whole number");
    assert_contains(get_show_error(ctx, "v6e --set core.clock"), "KEY=VALUE");
    assert_contains(get_show_error(ctx, "v6e --set chip.devices=2"), "multiple of chip.devices");
    assert_contains(get_show_error(ctx, "v6e --set slice.mesh_order=spiral"), "expected tray");
}

TEST(a_configuration_of_release_1_0_is_still_read) {
    const char *arguments = "roomy-16 --config tests/fixtures/chip-1.0.ini";
    assert_near(get_shown_value(ctx, arguments, "vmem.size"), 256 << 20, 0);
    assert_near(get_shown_value(ctx, arguments, "hbm.bandwidth"), 3.2e12, 1e-15);
    assert_true(get_shown_value(ctx, arguments, "chip.validated") == 0);
    json_t *report = run_command_json(ctx, format_string(ctx, "show %s", arguments), nullptr);
    assert_near(get_number(report, "chip_peak_flops_per_s"), 2 * 918e12, 0.003);
    assert_string_equal(get_string(report, "slice.shape"), "4x4");

    report = run_command_json(ctx, "show v6e-16 --config tests/fixtures/chip-1.0.ini", nullptr);
    assert_near(get_number(report, "chip_peak_flops_per_s"), 918e12, 0.003);
    assert_contains(get_string(report, "warnings.0"), "slices named roomy");
}

TEST(configuration_syntax_variants_are_equivalent) {
    const char *const variants[] = {
        "[core]\nclock = 2GHz\n",
        "[core]\nclock =\u00a02\u00a0GHz\n",
        "\xef\xbb\xbf[Core]\r\n\r\nCLOCK=2 ghz\r\n",
        "[mxu]\r\tcount = 2\r\t[ core ]\r\tclock: 2GHz ; faster",
        "core.clock = \"2000MHz\" # faster\n",
        "base = v5e\n[core]\nclock = 2e9 | estimated: see #4; or not\n",
    };
    for (int i = 0; i < COUNT_OF(variants); i++)
        assert_near(get_shown_value(ctx, format_config_arguments(ctx, "v5e-4", variants[i]), "core.clock"),
                    2e9, 0);
}

TEST(configuration_error_has_a_line_number) {
    const char *const cases[][2] = {
        {"[core]\n\nclok = 2GHz\n", "chip.ini:3: unknown key 'core.clok'; did you mean 'core.clock'"},
        {"[core]\nclock = 2,2GHz\n",
         "chip.ini:2: core.clock = 2,2GHz: write the number with a decimal point"},
        {"[core]\nclock = 1GHz\nclock = 2GHz\n", "chip.ini:3: core.clock was already set on line 2"},
        {"[core\nclock = 1GHz\n", "chip.ini:1: expected '[section]'"},
        {"[config]\nformat = 2\n", "chip.ini:2: format 2 is for a newer tpusim"},
        {"[config]\nbase = v5pp\n", "did you mean 'v5p'"},
        {"[config]\nbase = v4\n", "describes v4, but the slice is of v5e"},
        {"[config]\nname = mine\n", "which generation it starts from"},
        {"[config]\nbase = v5e\nname = v4\n", "chip.ini:3: 'v4' is a built-in name"},
        {"[chip]\ndevices = 2\n", "multiple of chip.devices"},
        {"# nothing\n", "sets nothing"},
        {format_string(ctx, "\n[core]\nclock = %0300d\n", 1), "chip.ini:3: a name and its value must fit"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(get_show_error(ctx, format_config_arguments(ctx, "v5e-4", cases[i][0])), cases[i][1]);
}

TEST(a_configuration_of_release_1_1_is_still_read) {
    const char *arguments = "tall-8 --config tests/fixtures/chip-1.1.ini";
    assert_near(get_shown_value(ctx, arguments, "vpu.sublanes"), 16, 0);
    assert_near(get_shown_value(ctx, arguments, "vmem.working_size"), 96 << 20, 0);
    assert_near(get_shown_value(ctx, arguments, "mxu.fp4_speedup"), 4, 0);
    assert_near(get_shown_value(ctx, arguments, "ici.links"), 8, 0);
    assert_near(get_shown_value(ctx, arguments, "hbm.bandwidth"),
                1.5 * get_shown_value(ctx, "tpu7x-8", "hbm.bandwidth"), 1e-9);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clocks_and_arrays_give_the_published_peaks),
        cmocka_unit_test(every_generation_gives_every_key_a_basis_and_a_source),
        cmocka_unit_test(a_shown_value_can_be_set_again),
        cmocka_unit_test(overrides_accept_units_and_multipliers_in_order),
        cmocka_unit_test(invalid_overrides_are_rejected_with_their_cause),
        cmocka_unit_test(a_configuration_of_release_1_0_is_still_read),
        cmocka_unit_test(configuration_syntax_variants_are_equivalent),
        cmocka_unit_test(configuration_error_has_a_line_number),
        cmocka_unit_test(a_configuration_of_release_1_1_is_still_read),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
