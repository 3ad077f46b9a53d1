// Arrays in host memory, transfers to and from the host, and what capture records about arguments.
#include "support/programs.h"
#include "support/testing.h"

constexpr double PCIE_BYTES_PER_S = 16e9; // of v5e
constexpr double ARRAY_BYTES = 256 << 20;

#define ARRAY "f32[8192,8192]"
#define STACK "f32[32,8192,8192]"
#define STATE "(s32[], " ARRAY ", " STACK ")"

// Each of 32 iterations saves its array in a stack. `target` is the custom call that the array passes first.
static json_t *run_stacking_loop(Context *ctx, const char *target) {
    const char *text = format_string(
        ctx,
        "body {\n s = " STATE " parameter(0)\n i = get-tuple-element(s), index=0\n"
        " x = get-tuple-element(s), index=1\n stack = get-tuple-element(s), index=2\n"
        " saved = " ARRAY " custom-call(x), custom_call_target=\"%s\"\n"
        " row = f32[1,8192,8192] reshape(saved)\n zero = s32[] constant(0)\n one = s32[] constant(1)\n"
        " updated = dynamic-update-slice(stack, row, i, zero, zero)\n"
        " next = add(i, one)\n y = tanh(x)\n ROOT t = tuple(next, y, updated)\n}\n"
        "condition {\n s = " STATE " parameter(0)\n i = get-tuple-element(s), index=0\n"
        " n = s32[] constant(32)\n ROOT more = pred[] compare(i, n), direction=LT\n}\n"
        "ENTRY e {\n x = " ARRAY " parameter(0)\n zero = s32[] constant(0)\n fill = f32[] constant(0)\n"
        " stack = " STACK " broadcast(fill), dimensions={}\n t = tuple(zero, x, stack)\n"
        " ROOT loop = " STATE " while(t), body=body, condition=condition\n}",
        target);
    return run_program(ctx, text, "--on v5e-1");
}

TEST(a_stack_of_offloaded_arrays_is_in_host_memory) {
    json_t *offloaded = run_stacking_loop(ctx, "MoveToHost");
    assert_true(get_number(offloaded, "hbm_peak_bytes") <= 4 * ARRAY_BYTES);
    assert_near(get_number(offloaded, "step_time_s"), 32 * ARRAY_BYTES / PCIE_BYTES_PER_S, 0.2);
    assert_true(get_number(run_stacking_loop(ctx, "MoveToDevice"), "hbm_peak_bytes") >= 32 * ARRAY_BYTES);
}

TEST(an_argument_that_is_only_moved_to_the_device_is_on_the_host) {
    json_t *report = run_program(ctx,
                                 "stack = " STACK " parameter(0)\n"
                                 "row = f32[1,8192,8192] slice(stack), slice={[3:4],[0:8192],[0:8192]}\n"
                                 "x = " ARRAY " reshape(row)\n"
                                 "y = " ARRAY " custom-call(x), custom_call_target=\"MoveToDevice\"\n",
                                 "--on v5e-1");
    assert_near(get_number(report, "hbm_peak_bytes"), ARRAY_BYTES, 0.01);
    assert_near(get_number(report, "step_time_s"), ARRAY_BYTES / PCIE_BYTES_PER_S, 0.15);
}

TEST(every_host_transfer_takes_pcie_time) {
    static const char *const round_trips[] = {
        "y = " ARRAY " custom-call(x), custom_call_target=\"xla_ffi_python_cpu_callback\"\n",
        "y = " ARRAY " custom-call(x), custom_call_target=\"xla_python_gpu_callback\"\n",
        "out = token[] outfeed(x, t)\n in = (" ARRAY ", token[]) infeed(out)\n",
        ("s = (" ARRAY ", u32[], token[]) send(x, t), channel_id=1, is_host_transfer=true\n"
         "sent = token[] send-done(s), channel_id=1, is_host_transfer=true\n"
         "r = (" ARRAY ", u32[], token[]) recv(sent), channel_id=2, is_host_transfer=true\n"
         "y = (" ARRAY ", token[]) recv-done(r), channel_id=2, is_host_transfer=true\n"),
    };
    for (int i = 0; i < COUNT_OF(round_trips); i++) {
        const char *text =
            format_string(ctx, "x = " ARRAY " parameter(0)\n t = token[] after-all()\n%s", round_trips[i]);
        assert_near(simulate_step_time(ctx, text, "--on v5e-1"), 2 * ARRAY_BYTES / PCIE_BYTES_PER_S, 0.15);
    }
}

TEST(computation_on_the_host_makes_the_time_a_lower_bound) {
    static const struct {
        const char *op;
        bool is_lower_bound;
    } cases[] = {
        {"y = tanh(x), frontend_attributes={_xla_compute_type=\"host\"}\n z = add(y, x)", true},
        {"y = " ARRAY " custom-call(x), custom_call_target=\"xla_ffi_python_cpu_callback\"", true},
        {"y = () custom-call(x), custom_call_target=\"xla_ffi_python_cpu_callback\"", false},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = format_string(ctx, "x = " ARRAY " parameter(0)\n%s\n", cases[i].op);
        json_t *report = run_program(ctx, text, "--on v5e-1");
        assert_int_equal(json_is_true(get_json(report, "step_time_is_lower_bound")), cases[i].is_lower_bound);
    }
}

TEST(the_recorded_value_of_an_argument_sets_a_trip_count) {
    json_t *report = run_command_json(
        ctx, "inspect",
        "body {\n n = s32[] parameter(0)\n one = s32[] constant(1)\n ROOT next = subtract(n, one)\n}\n"
        "condition {\n n = s32[] parameter(0)\n zero = s32[] constant(0)\n"
        " ROOT more = pred[] compare(n, zero), direction=GT\n}\n"
        "ENTRY e {\n n = s32[] parameter(0), frontend_attributes={tpusim_value=\"37.0\"}\n"
        " ROOT loop = s32[] while(n), body=body, condition=condition\n}");
    assert_near(get_number(report, "loops.0.trips"), 37, 0);
}

TEST(bf16_that_a_cpu_compiler_widened_is_narrowed_again) {
#define OPERANDS "a = bf16[4096,4096] parameter(0)\n b = bf16[4096,4096] parameter(1)\n"
#define CONTRACTING ", lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
#define GATHERING ", dimensions={0}, replica_groups={{0,1,2,3}}\n"
    const char *for_cpu =
        "HloModule m, is_scheduled=true\nENTRY e {\n" OPERANDS " wide_a = f32[4096,4096] convert(a)\n"
        " wide_b = f32[4096,4096] convert(b)\n all = all-gather(wide_a)" GATHERING
        " product = dot(all, wide_b)" CONTRACTING
        " ROOT y = bf16[16384,4096] convert(product), metadata={op_name=\"y\"}\n}";
    const char *original = OPERANDS "all = all-gather(a)" GATHERING "y = dot(all, b)" CONTRACTING;
    assert_near(simulate_step_time(ctx, for_cpu, "--on v5e-4"),
                simulate_step_time(ctx, original, "--on v5e-4"), 0.05);
}

TEST(an_async_update_may_supply_the_operands_of_its_start) {
#define MODULE_FORMAT                                                                                        \
    "wrapped {\n a = " ARRAY " parameter(0)\n ROOT b = tanh(a)\n}\nENTRY e {\n x = " ARRAY                   \
    " parameter(0)\n%s ROOT y = " ARRAY " async-done(bound)\n}"
    const char *early = " bound = ((" ARRAY "), " ARRAY ") async-start(x), calls=wrapped\n";
    const char *late = " start = ((), (), s32[]) async-start(), calls=wrapped\n"
                       " bound = ((" ARRAY "), " ARRAY ") async-update(start, x)\n";
    assert_near(simulate_step_time(ctx, format_string(ctx, MODULE_FORMAT, late), "--on v5e-1"),
                simulate_step_time(ctx, format_string(ctx, MODULE_FORMAT, early), "--on v5e-1"), 1e-9);
}

TEST(a_random_bit_generator_may_return_only_its_bits) {
    const char *text = "state = u64[2] parameter(0)\n"
                       "bits = u32[8192,8192] rng-bit-generator(state), algorithm=rng_default\n";
    assert_true(simulate_step_time(ctx, text, "--on v5e-1") > ARRAY_BYTES / 819e9);
}

TEST(a_scheduled_module_without_an_entry_is_truncated) {
    const char *text = "HloModule m, is_scheduled=true\nfused {\n a = f32[8] parameter(0)\n b = tanh(a)\n}\n";
    assert_contains(run_command_error(ctx, "inspect", text), "no ENTRY");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_of_offloaded_arrays_is_in_host_memory),
        cmocka_unit_test(an_argument_that_is_only_moved_to_the_device_is_on_the_host),
        cmocka_unit_test(every_host_transfer_takes_pcie_time),
        cmocka_unit_test(computation_on_the_host_makes_the_time_a_lower_bound),
        cmocka_unit_test(the_recorded_value_of_an_argument_sets_a_trip_count),
        cmocka_unit_test(bf16_that_a_cpu_compiler_widened_is_narrowed_again),
        cmocka_unit_test(an_async_update_may_supply_the_operands_of_its_start),
        cmocka_unit_test(a_random_bit_generator_may_return_only_its_bits),
        cmocka_unit_test(a_scheduled_module_without_an_entry_is_truncated),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
