// Loop-invariant code motion, on-chip loop state, rematerialization and collective matmuls.
#include "support/testing.h"

#include <string.h>

#include "support/programs.h"

#define SQUARE "bf16[2048,2048]"
#define DOT ", lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"

static const double matmul_flops = 2.0 * 2048 * 2048 * 2048;

TEST(loop_invariant_matmul_is_hoisted) {
    const char *text = build_loop_program(
        ctx, 1, 2048, 10, "square = " SQUARE " dot(w, w)" DOT "y = " SQUARE " dot(x, square)" DOT);
    assert_near(get_number(run_program(ctx, text, "--on v6e-1"), "flops"), 11 * matmul_flops, 0);
}

TEST(loop_variant_matmul_is_not_hoisted) {
    const char *text = build_loop_program(
        ctx, 1, 2048, 10, "mixed = " SQUARE " dot(x, w)" DOT "y = " SQUARE " dot(x, mixed)" DOT);
    assert_near(get_number(run_program(ctx, text, "--on v6e-1"), "flops"), 20 * matmul_flops, 0);
}

TEST(a_long_loop_keeps_its_weights_on_the_chip_if_they_fit) {
    const char *text = build_loop_program(ctx, 1, 2048, 1000, "y = " SQUARE " dot(x, w)" DOT);
    double weights = 2.0 * 2048 * 2048;
    assert_true(get_number(run_program(ctx, text, "--on v6e-1"), "hbm_bytes") < 10 * weights);
    assert_true(get_number(run_program(ctx, text, "--on v6e-1 --set vmem.size=8MiB"), "hbm_bytes") >
                1000 * weights);
}

// `early` is used first and last. In between, two more 1 GiB arrays are live, and the result.
static const char remat_program[] =
    "HloModule m\nENTRY e {\n x = bf16[262144,128] parameter(0)\n u = bf16[128,2048] parameter(1)\n w "
    "= " SQUARE " parameter(2)\n"
    "early = bf16[262144,2048] dot(x, u)" DOT "a = bf16[262144,2048] dot(early, w)" DOT
    "b = bf16[262144,2048] dot(a, w)" DOT "c = bf16[262144,2048] dot(b, w)" DOT "d = " SQUARE
    " dot(c, early), lhs_contracting_dims={0}, rhs_contracting_dims={0}\n}";

TEST(rematerialization_applies_only_if_program_then_fits) {
    const json_t *large_memory = run_program(ctx, remat_program, "--on v6e-1");
    const json_t *small_memory = run_program(ctx, remat_program, "--on v6e-1 --set hbm.size=2.5GiB");
    const json_t *insufficient_memory = run_program(ctx, remat_program, "--on v6e-1 --set hbm.size=1.5GiB");
    assert_near(get_number(large_memory, "hbm_peak_bytes"), 3 * 0x1p30, 0.05);
    assert_near(get_number(small_memory, "hbm_peak_bytes"), 2 * 0x1p30, 0.08);
    assert_near(get_number(small_memory, "flops") - get_number(large_memory, "flops"),
                2.0 * 262144 * 128 * 2048, 0);
    assert_contains(get_string(small_memory, "warnings.0"), "computed twice");
    assert_false(get_bool(insufficient_memory, "memory.fits"));
    assert_near(get_number(insufficient_memory, "flops"), get_number(large_memory, "flops"), 0);
}

// Each matmul overlaps its collective, which at best hides the shorter of the two.
TEST(a_collective_matmul_overlaps_without_changing_the_work) {
    const char *text =
        "HloModule m, num_partitions=4\nsum {\n a = bf16[] parameter(0)\n b = bf16[] parameter(1)\n ROOT c = "
        "bf16[] add(a, b)\n}\n"
        "ENTRY e {\n x = bf16[32768,2048] parameter(0)\n up = bf16[8192,8192] parameter(1)\n down = "
        "bf16[8192,8192] parameter(2)\n"
        "n = bf16[32768,2048] tanh(x)\n"
        "all = bf16[32768,8192] all-gather(n), dimensions={1}, replica_groups={{0,1,2,3}}, channel_id=1, "
        "use_global_device_ids=true\n"
        "h = bf16[32768,8192] dot(all, up)" DOT "y = bf16[32768,8192] dot(h, down)" DOT
        "ROOT s = bf16[32768,2048] reduce-scatter(y), dimensions={1}, replica_groups={{0,1,2,3}}, "
        "channel_id=2, use_global_device_ids=true, to_apply=sum\n}";
    const json_t *whole = run_program(ctx, text, "--on v5e-4 --set ici.link_bandwidth=0.25x");
    const json_t *decomposed = run_program(
        ctx, text, "--on v5e-4 --set ici.link_bandwidth=0.25x --set compiler.collective_matmul=8");
    assert_near(get_number(decomposed, "flops"), get_number(whole, "flops"), 0);
    assert_true(get_number(decomposed, "breakdown.communication_s") <
                get_number(whole, "breakdown.communication_s") * 0.8);
    assert_true(get_number(decomposed, "step_time_s") < get_number(whole, "step_time_s"));
}

TEST(recompiling_dumped_module_preserves_flops) {
    for (uint64_t seed = 0; seed < 10; seed++) {
        const char *text = generate_random_program(ctx, seed).text;
        const char *plan =
            run_command_output(ctx, "run --on v5e-16 --dump-plan /dev/null", text, "dump-plan");
        const json_t *first = run_program(ctx, text, "--on v5e-16"),
                     *again = run_program(ctx, plan, "--on v5e-16 --recompile");
        assert_near(get_number(again, "flops"), get_number(first, "flops"), 1e-9);
        assert_near(get_number(again, "step_time_s"), get_number(first, "step_time_s"), 0.35);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loop_invariant_matmul_is_hoisted),
        cmocka_unit_test(loop_variant_matmul_is_not_hoisted),
        cmocka_unit_test(a_long_loop_keeps_its_weights_on_the_chip_if_they_fit),
        cmocka_unit_test(rematerialization_applies_only_if_program_then_fits),
        cmocka_unit_test(a_collective_matmul_overlaps_without_changing_the_work),
        cmocka_unit_test(recompiling_dumped_module_preserves_flops),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
