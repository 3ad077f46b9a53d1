// Peak HBM, and what the compiler keeps on the chip.
#include "support/testing.h"

#include "support/programs.h"

constexpr double GIB = 1073741824.0;
#define BIG "bf16[16384,32768]" // 1 GiB
#define SQUARE "bf16[32768,32768]"
#define DOT ", lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"

static double get_peak_gib(Context *ctx, const char *text) {
    return get_number(run_program(ctx, text, "--on v5e-1"), "hbm_peak_bytes") / GIB;
}

TEST(a_buffer_is_freed_after_its_last_use) {
    // The arguments take 3 GiB and the result 1 GiB throughout, and two other products are alive at once.
    assert_near(get_peak_gib(ctx, "HloModule m\nENTRY e {\n x = " BIG " parameter(0)\n w = " SQUARE
                                  " parameter(1)\n a = " BIG " dot(x, w)" DOT " b = " BIG " dot(a, w)" DOT
                                  " c = " BIG " dot(b, w)" DOT " ROOT d = " BIG " dot(c, w)" DOT "}"),
                6, 0);
}

TEST(donated_argument_aliases_result) {
    const char *format =
        "HloModule m%s\nENTRY e {\n x = " BIG " parameter(0)\n ROOT y = " BIG " negate(x)\n}";
    assert_near(get_peak_gib(ctx, format_string(ctx, format, "")), 2, 0);
    assert_near(
        get_peak_gib(ctx, format_string(ctx, format, ", input_output_alias={ {}: (0, {}, may-alias) }")), 1,
        0);
}

TEST(an_update_in_place_needs_no_second_array) {
    assert_near(
        get_peak_gib(ctx,
                     "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\nENTRY e {\n cache = " BIG
                     " parameter(0)\n"
                     " row = bf16[8,32768] parameter(1)\n at = s32[] parameter(2)\n ROOT y = " BIG
                     " dynamic-update-slice(cache, row, at, at)\n}"),
        1, 0.001);
}

TEST(a_loop_needs_its_state_and_one_iterations_temporaries) {
    // Two arguments, the copy of one that the loop changes, and t.
    const char *body = " t = " SQUARE " dot(x, w)" DOT " y = " SQUARE " dot(t, w)" DOT;
    assert_near(get_peak_gib(ctx, build_loop_program(ctx, 1, 32768, 100, body)), 8, 0.001);
}

TEST(the_peak_is_close_to_what_xla_allocated) {
    const char *path =
        get_shared_path(ctx, "profiles/v6e-cnn-train/hlo/train_step.312_15545438734835972065.hlo_proto.pb");
    double allocated =
        6401173632; // the HBM allocations in that file's buffer assignment, which tpusim does not read
    assert_near(get_number(run_command_json(ctx, format_string(ctx, "run %s --on v6e-1", path), nullptr),
                           "hbm_peak_bytes"),
                allocated, 0.03);
}

TEST(an_argument_that_was_not_donated_is_copied_before_it_is_changed) {
    json_t *report = run_program(
        ctx,
        "HloModule m\nENTRY e {\n cache = " BIG " parameter(0)\n row = bf16[8,32768] parameter(1)\n"
        " at = s32[] parameter(2)\n ROOT y = " BIG " dynamic-update-slice(cache, row, at, at)\n}",
        "--on v5e-1");
    assert_near(get_number(report, "hbm_peak_bytes"), 2 * GIB, 0.001);
    assert_near(get_number(report, "hbm_bytes"), 2 * GIB, 0.001);
}

TEST(peak_includes_tile_padding) {
    const char *text =
        "HloModule m, is_scheduled=true\nENTRY e {\n ROOT x = f32[12,320]{1,0:T(8,128)} parameter(0)\n}";
    assert_near(get_peak_gib(ctx, text) * GIB, 16 * 384 * 4, 0);
}

TEST(oversized_program_warns_and_is_timed) {
    const char *text = "HloModule m\nENTRY e {\n huge = f32[65536,65536] parameter(0)\n ROOT y = "
                       "f32[65536,65536] negate(huge)\n}";
    json_t *report = run_program(ctx, text, "--on v5e-1");
    assert_false(get_bool(report, "memory.fits"));
    assert_string_equal(get_string(report, "memory.largest.0.name"), "huge");
    assert_contains(get_string(report, "warnings.0"), "does not fit on v5e: it needs 32.0 GiB");
    assert_true(get_number(report, "step_time_s") > 32 * GIB / 819e9);
}

TEST(buffers_exceeding_vmem_fall_back_to_hbm) {
#define HBM_ARRAY "f32[4096,2048]{1,0:T(8,128)}"
#define VMEM_ARRAY "f32[4096,2048]{1,0:T(8,128)S(1)}" // 32 MiB
    const char *text = "HloModule m, is_scheduled=true\nENTRY e {\n x = " HBM_ARRAY
                       " parameter(0)\n start = (" VMEM_ARRAY ", " HBM_ARRAY ", u32[]{:S(2)}) copy-start(x)\n"
                       " near = " VMEM_ARRAY " copy-done(start)\n a = " VMEM_ARRAY
                       " negate(near)\n ROOT b = " HBM_ARRAY " abs(a)\n}";
    double array = 4.0 * 4096 * 2048;
    json_t *large_memory = run_program(ctx, text, "--on v6e-1"),
           *small_memory = run_program(ctx, text, "--on v6e-1 --set vmem.size=16MiB");
    assert_near(get_number(large_memory, "hbm_bytes"), 2 * array, 0);
    assert_int_equal(json_array_size(get_json(large_memory, "warnings")), 0);
    assert_near(get_number(small_memory, "hbm_bytes"), 4 * array, 0);
    assert_contains(get_string(small_memory, "warnings.0"), "64.0 MiB in all fall back to HBM");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_is_freed_after_its_last_use),
        cmocka_unit_test(donated_argument_aliases_result),
        cmocka_unit_test(an_update_in_place_needs_no_second_array),
        cmocka_unit_test(a_loop_needs_its_state_and_one_iterations_temporaries),
        cmocka_unit_test(the_peak_is_close_to_what_xla_allocated),
        cmocka_unit_test(an_argument_that_was_not_donated_is_copied_before_it_is_changed),
        cmocka_unit_test(peak_includes_tile_padding),
        cmocka_unit_test(oversized_program_warns_and_is_timed),
        cmocka_unit_test(buffers_exceeding_vmem_fall_back_to_hbm),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
