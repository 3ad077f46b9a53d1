// Derived keys, which scale when their source key is overridden.
#include "support/testing.h"

#include "machine/config/keys.h"
#include "machine/machine.h"

#define FULL_CONFIG_PATH "tests/fixtures/whole-chip-1.0.ini"

static Chip load_overridden_chip(Context *ctx, const char *generation, const char *key, const char *value) {
    Chip chip = load_chip(ctx, generation);
    set_chip_key(ctx, &chip, key, value);
    return chip;
}

static double get_step_time(Context *ctx, const char *command) {
    return get_number(run_command_json(ctx, command, nullptr), "step_time_s");
}

// Fails if any time constant does not scale with the overridden rates.
TEST(scaling_all_rates_scales_collective_time) {
    static const char faster[] =
        " --set core.clock=4x --set sparsecore.clock=4x --set hbm.bandwidth=4x --set ici.link_bandwidth=4x"
        " --set ici.on_chip_bandwidth=4x --set ici.hop_latency=0.25x";
    static const char *const kinds[] = {"all-reduce", "all-gather", "reduce-scatter", "all-to-all",
                                        "permute"};
    static const char *const slices[] = {"v2-32", "v4:4x4x4", "v5e-16", "v5p-32", "v6e-32", "tpu7x-32"};
    for (int k = 0; k < COUNT_OF(kinds); k++)
        for (int s = 0; s < COUNT_OF(slices); s++)
            for (int power = 12; power <= 28; power += 8) {
                const char *command =
                    format_string(ctx, "collective %s --on %s --bytes %d", kinds[k], slices[s], 1 << power);
                assert_near(get_step_time(ctx, command) /
                                get_step_time(ctx, format_string(ctx, "%s%s", command, faster)),
                            4, 1e-4);
            }
}

TEST(startup_scales_with_clock_and_staging_with_hbm_bandwidth) {
    Chip baseline = load_chip(ctx, "v4"), fast = load_overridden_chip(ctx, "v4", "core.clock", "3GHz");
    assert_near(fast.kernel_startup * 3e9, baseline.kernel_startup * baseline.clock, 1e-12);
    assert_near(fast.dma_issue * 3e9, baseline.dma_issue * baseline.clock, 1e-12);
    assert_near(fast.ici_hop_latency, baseline.ici_hop_latency, 0);
    assert_contains(fast.origin[KEY_kernel_startup], "scaled with core.clock");
    Chip split = load_overridden_chip(ctx, "v4", "chip.devices", "2");
    assert_near(split.collective_staging_bandwidth, baseline.collective_staging_bandwidth / 2, 1e-12);
    assert_near(split.collective_core_bandwidth, baseline.collective_core_bandwidth / 2, 1e-12);
}

TEST(absolute_value_is_fixed_and_multiplier_scales_in_either_order) {
    static const char staging[] = "collective.staging_bandwidth";
    double baseline = load_chip(ctx, "v6e").collective_staging_bandwidth;
    static const char *const values[] = {"500GB/s", "3x"};
    const double expected[] = {500e9, 6 * baseline};
    for (int i = 0; i < COUNT_OF(values); i++) {
        Chip first = load_overridden_chip(ctx, "v6e", staging, values[i]),
             last = load_overridden_chip(ctx, "v6e", "hbm.bandwidth", "2x");
        set_chip_key(ctx, &first, "hbm.bandwidth", "2x");
        set_chip_key(ctx, &last, staging, values[i]);
        assert_near(first.collective_staging_bandwidth, expected[i], 1e-12);
        assert_near(last.collective_staging_bandwidth, expected[i], 1e-12);
    }
}

TEST(a_file_changes_its_base_as_set_does) {
    bool has_custom_name;
    Chip large_memory_chip =
        read_chip_config(ctx, read_source(ctx, "tests/fixtures/chip-1.0.ini"), nullptr, &has_custom_name);
    assert_near(large_memory_chip.collective_shuffle_bandwidth,
                load_chip(ctx, "v6e").collective_shuffle_bandwidth * 3200 / 1638, 1e-12);
}

// The file sets all of TPU7x's keys, so on a v4 base nearly every key changes, and none may scale another.
TEST(a_whole_chip_of_release_1_0_keeps_every_value) {
    bool has_custom_name;
    Chip chip = read_chip_config(ctx, read_source(ctx, FULL_CONFIG_PATH), "v4", &has_custom_name);
    assert_near(chip.program_overhead, 0.506e-6, 1e-12);
    assert_near(chip.collective_startup, 7.16e-6, 1e-12);
    assert_near(chip.collective_staging_bandwidth, 11100e9, 1e-12);
    assert_near(chip.collective_core_bandwidth, 3890e9, 1e-12);
    assert_near(chip.collective_offload_step, 6.27e-6, 1e-12);
    // Release 1.0 gave these times.
    assert_near(get_step_time(
                    ctx, "collective all-reduce --bytes 1000KiB --on tpu7x:8x8x8 --config " FULL_CONFIG_PATH),
                36e-6, 0.02);
    assert_near(
        get_step_time(ctx, "collective all-reduce --bytes 1MiB --on tpu7x:8x8x8 --config " FULL_CONFIG_PATH),
        303e-6, 0.02);
}

static const char *get_algorithm(Context *ctx, const char *options) {
    json_t *report =
        run_command_json(ctx, format_string(ctx, "collective all-reduce --on %s", options), nullptr);
    return get_string(json_array_get(get_json(report, "collective.rows"), 0), "algorithm");
}

TEST(an_offload_size_means_what_it_did_in_release_1_0) {
    static const char offloaded[] = "multi-color on SparseCores", on_tensorcore[] = "multi-color";
    assert_string_equal(get_algorithm(ctx, "v5p-128 --bytes 8KiB --set collective.offload_bytes=8KiB"),
                        offloaded);
    assert_string_equal(get_algorithm(ctx, "v5p-128 --bytes 4KiB --set collective.offload_bytes=8KiB"),
                        on_tensorcore);
    assert_string_equal(get_algorithm(ctx, "tpu7x-128 --bytes 1GiB"), offloaded);
    assert_string_equal(get_algorithm(ctx, "tpu7x-128 --bytes 1GiB --set collective.offload_bytes=0"),
                        on_tensorcore);
    assert_string_equal(
        get_algorithm(
            ctx, "tpu7x-128 --bytes 4KiB --set compiler.offload=Always --set collective.offload_bytes=0"),
        offloaded);
}

TEST(invalid_choice_is_rejected_with_the_valid_choices) {
    assert_contains(run_command_error(ctx, "show tpu7x --set compiler.offload=al", nullptr),
                    "expected one of never, auto, by-size, always");
    assert_non_null(check_key_syntax(&chip_keys[KEY_offload_policy], "2x"));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scaling_all_rates_scales_collective_time),
        cmocka_unit_test(startup_scales_with_clock_and_staging_with_hbm_bandwidth),
        cmocka_unit_test(absolute_value_is_fixed_and_multiplier_scales_in_either_order),
        cmocka_unit_test(a_file_changes_its_base_as_set_does),
        cmocka_unit_test(a_whole_chip_of_release_1_0_keeps_every_value),
        cmocka_unit_test(an_offload_size_means_what_it_did_in_release_1_0),
        cmocka_unit_test(invalid_choice_is_rejected_with_the_valid_choices),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
