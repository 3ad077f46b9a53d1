// Dots that strength reduction moves to the vector unit.
#include "support/testing.h"

#include "support/programs.h"

static double get_entry_time(Context *ctx, const char *lines) {
    return simulate_step_time(
        ctx,
        format_string(ctx,
                      "HloModule m\nsum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = "
                      "f32[] add(a, b) }\nENTRY e {\n%s\n}",
                      lines),
        "--on v5e-1");
}

TEST(a_dot_without_free_dimensions_costs_a_multiply_and_a_sum) {
    double summed = get_entry_time(
        ctx, "a = f32[64,2048,512] parameter(0)\n b = f32[64,2048,512] parameter(1)\n z = f32[] constant(0)\n"
             "m = f32[64,2048,512] multiply(a, b)\n ROOT r = f32[64,2048] reduce(m, z), dimensions={2}, "
             "to_apply=sum");
    assert_near(
        get_entry_time(
            ctx,
            "a = f32[64,2048,512] parameter(0)\n b = f32[64,2048,512] parameter(1)\n ROOT d = f32[64,2048] "
            "dot(a, b), "
            "lhs_batch_dims={0,1}, rhs_batch_dims={0,1}, lhs_contracting_dims={2}, rhs_contracting_dims={2}"),
        summed, 1e-9);
    assert_near(
        get_entry_time(
            ctx,
            "a = f32[64,2048,512] parameter(0)\n b = f32[1,64,2048,512] parameter(1)\n ROOT d = "
            "f32[64,2048,1] dot(a, b), "
            "lhs_batch_dims={0,1}, rhs_batch_dims={1,2}, lhs_contracting_dims={2}, rhs_contracting_dims={3}"),
        summed, 0.1);
}

TEST(a_dot_that_contracts_nothing_costs_a_multiply) {
    const char *operands = "a = f32[4096,128] parameter(0)\n b = f32[4096,256] parameter(1)\n";
    assert_near(
        get_entry_time(
            ctx, format_string(
                     ctx, "%s ROOT d = f32[4096,128,256] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0}",
                     operands)),
        get_entry_time(ctx, format_string(ctx,
                                          "%s c = f32[4096,128,256] broadcast(a), dimensions={0,1}\n d = "
                                          "f32[4096,128,256] broadcast(b), dimensions={0,2}\n"
                                          "ROOT m = f32[4096,128,256] multiply(c, d)",
                                          operands)),
        1e-9);
}

TEST(consecutive_transposes_are_merged) {
    const char *operand = "a = f32[256,384,512] parameter(0)\n";
    assert_near(
        get_entry_time(
            ctx,
            format_string(ctx,
                          "%s b = f32[512,256,384] transpose(a), dimensions={2,0,1}\n c = f32[256,384,512] "
                          "transpose(b), dimensions={1,2,0}\n"
                          "ROOT s = f32[256,384,512] custom-call(c), custom_call_target=\"tpu_custom_call\"",
                          operand)),
        get_entry_time(
            ctx,
            format_string(
                ctx, "%s ROOT s = f32[256,384,512] custom-call(a), custom_call_target=\"tpu_custom_call\"",
                operand)),
        1e-9);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dot_without_free_dimensions_costs_a_multiply_and_a_sum),
        cmocka_unit_test(a_dot_that_contracts_nothing_costs_a_multiply),
        cmocka_unit_test(consecutive_transposes_are_merged),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
