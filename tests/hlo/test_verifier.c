// The verifier: inconsistent and deeply nested modules.
#include "support/testing.h"

#include <string.h>

#include "formats/program.h"
#include "support/modules.h"

static const char *get_parse_error(Context *ctx, const char *text) {
    return expect_read_failure(ctx, text, strlen(text));
}

TEST(invalid_instructions_are_rejected) {
    static const char *const cases[][2] = {
        {"f32[4,8] add(m)", "takes 2 operands, not 1"},
        {"f32[4,8] add(m, v)", "different dimensions: f32[4,8] and f32[8]"},
        {"f32[8,4] negate(m)", "declared as f32[8,4], but its operands and attributes give f32[4,8]"},
        {"f32[4,8] negate(t)", "needs an array"},
        {"pred[8] compare(v, v)", "needs a direction"},
        {"convert(v)", "needs an explicit shape"},
        {"dot(m, m), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
         "contracting dimensions that differ"},
        {"dot(m, m), lhs_contracting_dims={2}, rhs_contracting_dims={1}", "has 2 in lhs_contracting_dims"},
        {"dot(m, m), lhs_batch_dims={0}, lhs_contracting_dims={0}", "uses dimension 0 twice"},
        {"convolution(m, m)", "needs dim_labels"},
        {"convolution(m, m), dim_labels=bf_io->bf", "features or groups"},
        {"convolution(m, m), dim_labels=b0f_0io->b0f, window={size=1}", "dim_labels"},
        {"convolution(m, m), dim_labels=bf_oi->bf, feature_group_count=0", "features or groups"},
        {"f32[4,9] broadcast(v), dimensions={1}", "cannot broadcast"},
        {"f32[33] reshape(m)", "number of elements"},
        {"transpose(m), dimensions={0}", "needs 2 entries"},
        {"slice(v), slice={[2:9]}", "range"},
        {"slice(v), slice={[2:4:0]}", "range"},
        {"dynamic-slice(v, s), dynamic_slice_sizes={9}", "does not fit"},
        {"dynamic-update-slice(v, m, s)", "entries"},
        {"concatenate(m, v), dimensions={0}", "different dimensions"},
        {"pad(v, s), padding=-9_0", "negative"},
        {"pad(v, s), padding=0_9223372036854775807", "out of range"},
        {"reduce(m, s), dimensions={0}", "needs to_apply"},
        {"reduce(m), dimensions={0}, to_apply=sum", "initial value"},
        {"reduce-window(v, s), window={size=2 stride=0}, to_apply=sum", "out of range"},
        {"gather(m, v), offset_dims={5}, collapsed_slice_dims={0}, index_vector_dim=1", "has 5 in"},
        {"scatter(m, v, m), update_window_dims={1}, inserted_window_dims={0}, index_vector_dim=1, "
         "to_apply=sum",
         "do not match its indices"},
        {"topk(v), k=9", "needs a k"},
        {"f32[8] iota(), iota_dimension=1", "has 1 in"},
        {"get-tuple-element(t), index=2", "element 2"},
        {"f32[8] get-tuple-element(t)", "element -1"},
        {"call(v, v), to_apply=sum", "passes f32[8] as parameter 0 of 'sum', which takes f32[]"},
        {"call(s), to_apply=sum", "which takes 2"},
        {"f32[] fusion(s, s), kind=kLoop", "must name 1 computation"},
        {"while(s), condition=sum", "needs condition= and body="},
        {"conditional(s, s), branch_computations={sum, sum}", "must name 1 computation"},
        {"f32[8] custom-call(v)", "custom_call_target"},
        {"f32[8] all-gather(v), dimensions={0}, replica_groups={{0,1}}", "give f32[16]"},
        {"reduce-scatter(v), dimensions={0}, replica_groups={{0,1,2}}, to_apply=sum", "cannot split"},
        {"f32[8] copy-done(n)", "must wait for a copy-start"},
        {"f32[8] parameter(7)", "numbered 0 to 3"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *error =
            get_parse_error(ctx, format_string(ctx,
                                               SUM "ENTRY e { m = f32[4,8] parameter(0) v = f32[8] "
                                                   "parameter(1) s = f32[] parameter(2) t = tuple(m, v) "
                                                   "n = negate(v)\n  y = %s }",
                                               cases[i][0]));
        assert_contains(error, "test.hlo:3:3: ");
        assert_contains(error, cases[i][1]);
    }
}

TEST(ragged_dot_requires_a_group) {
    assert_contains(
        get_parse_error(ctx, "x = f32[4,8] parameter(0) w = f32[0,8,2] parameter(1) g = s32[0] parameter(2) "
                             "y = ragged-dot(x, w, g), lhs_contracting_dims={1}, rhs_contracting_dims={1}, "
                             "lhs_ragged_dims={0}, rhs_group_dims={0}"),
        "at least one group");
}

TEST(call_cycle_is_rejected) {
    assert_contains(
        get_parse_error(ctx, "f { x = f32[] call(), to_apply=g } g { y = f32[] call(), to_apply=f }"),
        "calling itself");
}

// Each of `depth` computations calls the next twice, and the last does 16 FLOPs.
static const char *build_call_chain(Context *ctx, int depth) {
    Buffer text = buffer_new(ctx);
    for (int i = 1; i < depth; i++)
        buffer_printf(
            &text,
            "%s c%d { x = f32[2,2] parameter(0) y = call(x), to_apply=c%d z = call(y), to_apply=c%d }\n",
            i == 1 ? "ENTRY" : "", i, i + 1, i + 1);
    buffer_printf(&text,
                  "c%d { x = f32[2,2] parameter(0) y = dot(x, x), lhs_contracting_dims={1}, "
                  "rhs_contracting_dims={0} }",
                  depth);
    return text.data;
}

TEST(exponential_call_tree_is_counted_up_to_max_depth) {
    json_t *report = run_command_json(ctx, "inspect", build_call_chain(ctx, MAX_CALL_DEPTH));
    assert_near(get_number(report, "program.matmul_flops"), 16 * 0x1p99, 1e-9);
    assert_contains(get_parse_error(ctx, build_call_chain(ctx, MAX_CALL_DEPTH + 1)),
                    "deeper than the limit of 100");
}

TEST(inferred_tuple_size_is_limited) {
    Buffer text = buffer_new(ctx);
    buffer_puts(&text, "t0 = f32[] parameter(0)\n");
    for (int i = 0; i < 60; i++)
        buffer_printf(&text, "t%d = tuple(t%d, t%d)\n", i + 1, i, i);
    assert_contains(get_parse_error(ctx, text.data), "larger or deeper than the limit");
}

TEST(donation_must_name_a_parameter) {
    assert_contains(
        get_parse_error(ctx, "HloModule m, buffer_donor={ (1, {}) } ENTRY e { x = f32[] parameter(0) }"),
        "donates parameter 1");
}

static bool is_tanh(const Instruction *instruction) {
    return instruction->opcode == OP_TANH;
}

TEST(wrapped_op_is_found_in_any_nested_call) {
    const Module *module =
        parse_program_text(ctx, "nested",
                           "HloModule nested\n"
                           "first { x = f32[8] parameter(0)\n ROOT wanted = f32[8] tanh(x) }\n"
                           "second { x = f32[8] parameter(0)\n ROOT n = f32[8] negate(x) }\n"
                           "both { x = f32[8] parameter(0)\n a = f32[8] call(x), to_apply=first\n"
                           "  ROOT b = f32[8] call(a), to_apply=second }\n"
                           "ENTRY main { x = f32[8] parameter(0)\n ROOT c = f32[8] call(x), to_apply=both }");
    const Instruction *found = find_wrapped_op(module->entry->root, is_tanh);
    assert_non_null(found);
    assert_string_equal(found->name, "wanted");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(invalid_instructions_are_rejected),
        cmocka_unit_test(ragged_dot_requires_a_group),
        cmocka_unit_test(call_cycle_is_rejected),
        cmocka_unit_test(exponential_call_tree_is_counted_up_to_max_depth),
        cmocka_unit_test(inferred_tuple_size_is_limited),
        cmocka_unit_test(donation_must_name_a_parameter),
        cmocka_unit_test(wrapped_op_is_found_in_any_nested_call),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
