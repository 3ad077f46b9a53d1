// The constant evaluator.
#include "support/testing.h"

#include "hlo/values/constant_evaluator.h"
#include "support/modules.h"

static const double *get_no_values(void *user_data, const Instruction *instruction) {
    (void)user_data, (void)instruction;
    return nullptr;
}

static const char callees[] =
    "add { a = s32[] parameter(0) b = s32[] parameter(1) ROOT c = s32[] add(a, b) }\n"
    "twice { x = s32[4] parameter(0) ROOT y = s32[4] add(x, x) }\n"
    "below { s = (s32[], s32[4]) parameter(0) i = s32[] get-tuple-element(s), index=0\n"
    "  n = s32[] constant(3) ROOT go = pred[] compare(i, n), direction=LT }\n"
    "lap { s = (s32[], s32[4]) parameter(0) i = s32[] get-tuple-element(s), index=0 one = s32[] constant(1)\n"
    "  v = s32[4] get-tuple-element(s), index=1 j = s32[] add(i, one) w = s32[4] add(v, v)\n"
    "  ROOT t = (s32[], s32[4]) tuple(j, w) }\n";

// Returns the elements of `r`, which `lines` define from v = {3, -1, 4, 2}, the parameter `p`, z = 0 and one
// = 1.
static const char *evaluate_to_string(Context *ctx, const char *lines) {
    const Module *module = parse_test_module(
        ctx, format_string(
                 ctx,
                 "HloModule m\n%sENTRY e {\n v = s32[4] constant({3, -1, 4, 2})\n p = s32[4] parameter(0)\n"
                 "z = s32[] constant(0)\n one = s32[] constant(1)\n%s\n"
                 "ROOT k = s32[] custom-call(r), custom_call_target=\"k\"\n}",
                 callees, lines));
    ConstantEvaluator *evaluator =
        create_constant_evaluator(ctx, module, (ValueSources){get_no_values, get_no_values, nullptr});
    const double *values = find_operand_values(evaluator, module->entry->root, 0);
    Buffer text = buffer_new(ctx);
    for (int64_t i = 0; values && i < count_shape_elements(get_operand(module->entry->root, 0)->shape); i++)
        buffer_printf(&text, "%s%g", i ? " " : "", values[i]);
    return values ? text.data : "data";
}

TEST(constant_arrays_follow_xla_semantics) {
    static const char *const cases[][2] = {
        {"r = s32[4] multiply(v, v)", "9 1 16 4"},
        {"i = s32[4] iota(), iota_dimension=0\n r = s32[4] divide(v, i)", "-1 -1 2 0"},
        {"i = s32[4] iota(), iota_dimension=0\n c = pred[4] compare(v, i), direction=GT\n r = s32[4] "
         "select(c, v, i)",
         "3 1 4 3"},
        {"f = f32[4] convert(v)\n h = f32[] constant(0.5)\n b = f32[4] broadcast(h), dimensions={}\n g = "
         "f32[4] multiply(f, b)\n r = s32[4] convert(g)",
         "1 0 2 1"},
        {"r = s32[] reduce(v, one), dimensions={0}, to_apply=add", "9"},
        {"r = s32[4] reduce-window(v, z), window={size=4 pad=3_0}, to_apply=add", "3 2 6 8"},
        {"r = s32[2] slice(v), slice={[1:4:2]}", "-1 2"},
        {"r = s32[7] pad(v, z), padding=1_-1_1", "0 3 0 -1 0 4 0"},
        {"r = s32[4] reverse(v), dimensions={0}", "2 4 -1 3"},
        {"m = s32[2,2] reshape(v)\n r = s32[2,2] transpose(m), dimensions={1,0}", "3 4 -1 2"},
        {"m = s32[2,2] reshape(v)\n r = s32[2,4] concatenate(m, m), dimensions={1}", "3 -1 3 -1 4 2 4 2"},
        {"n = s32[] constant(9)\n r = s32[2] dynamic-slice(v, n), dynamic_slice_sizes={2}", "4 2"},
        {"u = s32[2] constant({7, 8})\n r = s32[4] dynamic-update-slice(v, u, one)", "3 7 8 2"},
        {"r = s32[4] gather(v, v), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, "
         "index_vector_dim=1, slice_sizes={1}",
         "2 3 2 4"},
        {"r = s32[4] scatter(v, v, v), update_window_dims={}, inserted_window_dims={0}, "
         "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add",
         "3 -1 6 5"},
        {"c = s32[4] call(v), to_apply=twice\n r = s32[4] call(c), to_apply=twice", "12 -4 16 8"},
        {"t = (s32[], s32[4]) tuple(z, v)\n w = (s32[], s32[4]) while(t), condition=below, body=lap\n r = "
         "s32[4] get-tuple-element(w), index=1",
         "24 -8 32 16"},
        {"r = s32[4] add(v, p)", "data"},
        {"t = (s32[4], s32[4]) tuple(p, v)\n r = s32[4] get-tuple-element(t), index=1", "3 -1 4 2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(evaluate_to_string(ctx, cases[i][0]), cases[i][1]);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constant_arrays_follow_xla_semantics),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
