// Lookups and updates on the SparseCore.
#include "support/testing.h"

#include "support/op_cost.h"

static const char *const sparse_attribute = ", frontend_attributes={_xla_compute_type=\"sparse\"}";
static const double lookup_bytes = 65536.0 * 128 * 4, index_bytes = 65536.0 * 4;

static const char *format_gather(Context *ctx, const char *attributes) {
    return format_string(
        ctx,
        "table = f32[1000000,128] parameter(0)\n ids = s32[65536,1] parameter(1)\n"
        "ROOT rows = f32[65536,128] gather(table, ids), offset_dims={1}, collapsed_slice_dims={0}, "
        "start_index_map={0}, index_vector_dim=1, slice_sizes={1,128}%s",
        attributes);
}

TEST(marked_gather_runs_on_sparsecores_if_present) {
    Chip v5p = load_chip(ctx, "v5p"), v5e = load_chip(ctx, "v5e");
    OpCost baseline = estimate_root_cost(ctx, &v5p, "", format_gather(ctx, sparse_attribute));
    assert_int_equal(baseline.bound, BOUND_SPARSECORE);
    assert_near(baseline.hbm_bytes, 2 * lookup_bytes + index_bytes, 0);
    assert_true(estimate_root_cost(ctx, &v5p, "", format_gather(ctx, "")).sparsecore_s == 0);
    assert_true(estimate_root_cost(ctx, &v5e, "", format_gather(ctx, sparse_attribute)).sparsecore_s == 0);

    set_chip_key(ctx, &v5p, "sparsecore.count", "2");
    assert_near(estimate_root_cost(ctx, &v5p, "", format_gather(ctx, sparse_attribute)).sparsecore_s,
                2 * baseline.sparsecore_s, 1e-12);
}

TEST(execution_thread_selects_sparsecore) {
    Chip chip = load_chip(ctx, "v6e");
    const char *callee =
        format_string(ctx, "lookup {\n%s\n}, execution_thread=\"sparsecore\"", format_gather(ctx, ""));
    OpCost cost = estimate_root_cost(
        ctx, &chip, callee,
        "t = f32[1000000,128] parameter(0)\n i = s32[65536,1] parameter(1)\n"
        "ROOT start = ((f32[1000000,128], s32[65536,1]), f32[65536,128]) async-start(t, i), "
        "async_execution_thread=\"sparsecore\", calls=lookup");
    assert_near(cost.time_s, estimate_root_cost(ctx, &chip, "", format_gather(ctx, sparse_attribute)).time_s,
                0);
}

TEST(a_scatter_reads_and_writes_each_row) {
    Chip chip = load_chip(ctx, "v4");
    OpCost cost = estimate_root_cost(
        ctx, &chip, "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}",
        format_string(
            ctx,
            "table = f32[1000000,128] parameter(0)\n ids = s32[65536] parameter(1)\n"
            "updates = f32[65536,128] parameter(2)\n ROOT r = f32[1000000,128] scatter(table, ids, updates), "
            "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
            "index_vector_dim=1, to_apply=sum%s",
            sparse_attribute));
    assert_near(cost.hbm_bytes, 3 * lookup_bytes + index_bytes, 0);
}

TEST(embedding_call_transfers_only_indexed_rows) {
    const char *body =
        "starts = s32[16] parameter(0)\n ids = s32[65536] parameter(1)\n samples = s32[65536] parameter(2)\n"
        "gains = f32[65536] parameter(3)\n table = f32[1000000,128] parameter(4)\n"
        "ROOT r = f32[1024,128] custom-call(starts, ids, samples, gains, table), "
        "custom_call_target=\"SparseDenseMatmulOp\"";
    Chip v5p = load_chip(ctx, "v5p");
    OpCost cost = estimate_root_cost(ctx, &v5p, "", body);
    assert_near(cost.hbm_bytes, lookup_bytes + 3 * index_bytes + 1024 * 128 * 4, 1e-4);
    assert_true(cost.sparsecore_s > 0);
    assert_int_equal(get_warning_count(ctx), 0);
    const char *module = format_string(ctx, "HloModule m\nENTRY e {\n%s\n}\n", body);
    assert_contains(run_command_error(ctx, "run m.hlo --on v5e-1", module), "sparsecore.count = 0");
    assert_contains(run_command_error(ctx, "run m.hlo --on v6e-1 --set sparsecore.count=0", module),
                    "sparsecore.count = 0");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marked_gather_runs_on_sparsecores_if_present),
        cmocka_unit_test(execution_thread_selects_sparsecore),
        cmocka_unit_test(a_scatter_reads_and_writes_each_row),
        cmocka_unit_test(embedding_call_transfers_only_indexed_rows),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
