// A VMEM that cannot hold an op's smallest tile is an error, and one that barely can is slow.
#include "support/testing.h"

#include <math.h>
#include <string.h>

#include "base/file.h"

static const char *const negate_module =
    "HloModule m\nENTRY e {\n a = f32[8192,8192] parameter(0)\n ROOT b = f32[8192,8192] negate(a)\n}\n";

// On a 128x128 MXU: two buffers for each of three bf16 128x128 blocks, and an f32 accumulator, are 256 KiB.
TEST(matmul_requires_vmem_for_its_smallest_tile) {
    const char *error =
        run_command_error(ctx, "gemm 2048x1024x4096 --on v5e-1 --set vmem.size=255KiB", nullptr);
    assert_contains(error, "vmem.size = 255 KiB");
    assert_contains(error, "at least 256 KiB");
    json_t *report = run_command_json(ctx, "gemm 2048x1024x4096 --on v5e-1 --set vmem.size=256KiB", nullptr);
    assert_true(get_number(report, "step_time_s") > 0);
    assert_contains(
        run_command_error(ctx, "gemm 16384x16384x16384 --on v5p-8 --set mxu.rows=8192 --set mxu.columns=8192",
                          nullptr),
        "vmem.size");
}

TEST(vector_op_requires_vmem_for_its_registers) {
    assert_contains(run_command_error(ctx,
                                      "run m.hlo --on v5e-1 --set vmem.size=1MiB --set vpu.sublanes=1024",
                                      negate_module),
                    "at least 2.00 MiB");
}

TEST(vmem_size_limits_bytes_in_flight) {
    json_t *report = run_command_json(ctx, "run m.hlo --on v5e-1 --set vmem.size=64KiB --set dma.latency=1us",
                                      negate_module);
    double round_trips = 2.0 * 8192 * 8192 * 4 / 65536;
    assert_true(get_number(report, "step_time_s") >= round_trips * 1e-6);
}

TEST(sweep_reports_infeasible_point_as_failed_row) {
    const char *module =
        "HloModule m\nENTRY e {\n a = bf16[1024,1024] parameter(0)\n ROOT b = bf16[1024,1024] "
        "dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n}\n";
    json_t *report = run_command_json(ctx, "sweep m.hlo --on v6e-1 --vary vmem.size=128KiB,32MiB", module);
    assert_contains(get_string(report, "rows.0.error"), "vmem.size = 128 KiB");
    assert_true(get_number(report, "rows.1.step_time_s") > 0);
}

// The two calls differ only in the limit, which must therefore be in the key of the kernel's cached cost.
TEST(calls_of_one_kernel_keep_their_own_vmem_limits) {
    const char *config = strstr(read_source(ctx, "traces/pallas_matmul.hlo").data, "\"custom_call_config\"");
    int length = (int)strcspn(config, "\n");
    const char *call =
        "bf16[4096,4096] custom-call(a, a), custom_call_target=\"tpu_custom_call\", backend_config={";
    const char *limit = "\"scoped_memory_configs\": [{\"memory_space\": \"1\", \"size\": \"1048576\"}], ";
    const char *module = format_string(
        ctx,
        "HloModule m\nENTRY e {\n a = bf16[4096,4096] parameter(0)\n k.1 = %s%.*s\n k.2 = %s%s%.*s\n"
        " ROOT r = bf16[4096,4096] add(k.1, k.2)\n}\n",
        call, length, config, call, limit, length, config);
    json_t *report = run_command_json(ctx, "run m.hlo --on v6e-1", module);
    assert_int_equal(json_array_size(get_json(report, "kernels")), 2);
    assert_near(fmin(get_number(report, "kernels.0.vmem_limit_bytes"),
                     get_number(report, "kernels.1.vmem_limit_bytes")),
                1 << 20, 0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_requires_vmem_for_its_smallest_tile),
        cmocka_unit_test(vector_op_requires_vmem_for_its_registers),
        cmocka_unit_test(vmem_size_limits_bytes_in_flight),
        cmocka_unit_test(calls_of_one_kernel_keep_their_own_vmem_limits),
        cmocka_unit_test(sweep_reports_infeasible_point_as_failed_row),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
