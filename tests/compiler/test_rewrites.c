// The rewrites that XLA makes before it fuses.
#include "support/testing.h"

#include <string.h>

#include "support/programs.h"

#define HEADER                                                                                               \
    "HloModule m, num_partitions=4\nsum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = "     \
    "f32[] add(a, b)\n}\n"
#define ALL ", channel_id=1, use_global_device_ids=true, replica_groups={{0,1,2,3}}, to_apply=sum\n"
#define DOT ", lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"

static int count_category(const json_t *report, const char *category) {
    int count = 0;
    for (size_t i = 0; i < json_array_size(get_json(report, "ops")); i++)
        count += !strcmp(get_string(json_array_get(get_json(report, "ops"), i), "category"), category);
    return count;
}

TEST(an_all_reduce_that_is_then_sliced_is_a_reduce_scatter) {
    json_t *report = run_program(
        ctx,
        HEADER
        "ENTRY e {\n x = f32[4096,1024] parameter(0)\n whole = f32[4096,1024] all-reduce(x)" ALL
        " id = u32[] partition-id()\n zero = u32[] constant(0)\n"
        " ROOT part = f32[1024,1024] dynamic-slice(whole, id, zero), dynamic_slice_sizes={1024,1024}\n}",
        "--on v5e-4");
    assert_int_equal(json_array_size(get_json(report, "ops")), 1);
    assert_string_equal(get_string(find_report_op(report, "whole"), "category"), "reduce-scatter");
    assert_int_equal(get_number(report, "program.collectives.all-reduce.count"), 1); // as written
}

TEST(a_slice_at_any_other_index_needs_the_whole_all_reduce) {
    json_t *report = run_program(
        ctx,
        HEADER "ENTRY e {\n x = f32[4096,1024] parameter(0)\n whole = f32[4096,1024] all-reduce(x)" ALL
               " at = u32[] parameter(1)\n ROOT part = f32[1024,1024] dynamic-slice(whole, at, at), "
               "dynamic_slice_sizes={1024,1024}\n}",
        "--on v5e-4");
    assert_string_equal(get_string(find_report_op(report, "whole"), "category"), "all-reduce");
}

TEST(dce_preserves_side_effects) {
    const char *text =
        "HloModule m\nlogs {\n x = bf16[512,512] parameter(0)\n d = bf16[512,512] dot(x, x)" DOT
        " ROOT k = f32[8] custom-call(d), custom_call_target=\"log\", custom_call_has_side_effect=true\n}\n"
        "ENTRY e {\n x = bf16[512,512] parameter(0)\n ROOT i = s32[] parameter(1)\n"
        " unused = f32[8] conditional(i, x), branch_computations={logs}\n}";
    assert_near(get_number(run_program(ctx, text, "--on v5e-1"), "flops"), 2.0 * 512 * 512 * 512, 0);
}

TEST(a_sum_of_all_reduces_is_one_all_reduce) {
    json_t *report =
        run_program(ctx,
                    HEADER "ENTRY e {\n x = f32[4096,1024] parameter(0)\n y = f32[4096,1024] parameter(1)\n"
                           " p = f32[4096,1024] all-reduce(x)" ALL " q = f32[4096,1024] all-reduce(y)" ALL
                           " ROOT r = f32[4096,1024] add(p, q)\n}",
                    "--on v5e-4");
    assert_int_equal(count_category(report, "all-reduce"), 1);
}

TEST(small_all_reduces_are_combined_unless_one_needs_the_other) {
    const char *format = HEADER
        "ENTRY e {\n x = f32[128] parameter(0)\n y = f32[128] parameter(1)\n p = f32[128] all-reduce(x)" ALL
        " q = f32[128] all-reduce(%s)" ALL " ROOT r = (f32[128], f32[128]) tuple(p, q)\n}";
    assert_int_equal(
        count_category(run_program(ctx, format_string(ctx, format, "y"), "--on v5e-4"), "all-reduce"), 1);
    assert_int_equal(
        count_category(run_program(ctx, format_string(ctx, format, "p"), "--on v5e-4"), "all-reduce"), 2);
}

TEST(cse_and_dce_respect_opt_barrier) {
    const char *format =
        "HloModule m\nsquare {\n m = bf16[512,512] parameter(0)\n ROOT d = bf16[512,512] dot(m, m)" DOT "}\n"
        "ENTRY e {\n x = bf16[512,512] parameter(0)\n same = bf16[512,512] %s(x)\n"
        " first = bf16[512,512] call(x), to_apply=square\n second = bf16[512,512] call(same), "
        "to_apply=square\n"
        " unused = bf16[512,512] dot(first, second)" DOT " ROOT r = bf16[512,512] subtract(first, second)\n}";
    double matmul_flops = 2.0 * 512 * 512 * 512;
    assert_near(get_number(run_program(ctx, format_string(ctx, format, "copy"), "--on v5e-1"), "flops"),
                matmul_flops, 0);
    assert_near(
        get_number(run_program(ctx, format_string(ctx, format, "opt-barrier"), "--on v5e-1"), "flops"),
        2 * matmul_flops, 0);
}

TEST(a_chain_of_elementwise_ops_reads_and_writes_hbm_once) {
    json_t *report = run_program(
        ctx,
        "HloModule m\nENTRY e {\n x = f32[8192,8192] parameter(0)\n a = f32[8192,8192] negate(x)\n"
        " b = f32[8192,8192] multiply(a, x)\n c = f32[8192,8192] add(b, a)\n ROOT d = f32[8192,8192] "
        "abs(c)\n}",
        "--on v5e-1");
    assert_near(get_number(report, "hbm_bytes"), 2.0 * 4 * 8192 * 8192, 0);
}

TEST(the_dumped_plan_runs_in_the_same_time) {
    for (uint64_t seed = 200; seed < 230; seed++) {
        json_t *report =
            run_program(ctx, generate_random_program(ctx, seed).text, "--on v5p-32 --mesh 4,4 --timeline");
        assert_near(simulate_step_time(ctx, get_string(report, "compiled_hlo"), "--on v5p-32 --mesh 4,4"),
                    get_number(report, "step_time_s"), 0.01);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_all_reduce_that_is_then_sliced_is_a_reduce_scatter),
        cmocka_unit_test(a_slice_at_any_other_index_needs_the_whole_all_reduce),
        cmocka_unit_test(dce_preserves_side_effects),
        cmocka_unit_test(a_sum_of_all_reduces_is_one_all_reduce),
        cmocka_unit_test(small_all_reduces_are_combined_unless_one_needs_the_other),
        cmocka_unit_test(cse_and_dce_respect_opt_barrier),
        cmocka_unit_test(a_chain_of_elementwise_ops_reads_and_writes_hbm_once),
        cmocka_unit_test(the_dumped_plan_runs_in_the_same_time),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
