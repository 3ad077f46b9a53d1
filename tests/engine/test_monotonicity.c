// Seeded properties over models, ops and generations: more of an on-chip resource is never slower, a larger
// matmul is never faster, and the keys of unused units change nothing.
#include "base/text.h"
#include "support/testing.h"

constexpr double MAX_SLOWDOWN = 1.01;
constexpr double MIN_TIME_RATIO = 0.95;

#define CHOOSE(state, items) ((items)[draw_random_integer(state, 0, COUNT_OF(items) - 1)])

// Each row has increasing amounts of one resource.
static const struct {
    const char *key, *values[3];
} resources[] = {
    {"hbm.bandwidth", {"1.3x", "2x", "3x"}},   {"hbm.size", {"1.5x", "2x", "4x"}},
    {"mxu.count", {"2x", "3x", "4x"}},         {"vpu.alus", {"2x", "3x", "4x"}},
    {"xlu.count", {"2x", "3x", "4x"}},         {"vmem.size", {"1.3x", "2x", "3x"}},
    {"vmem.bandwidth", {"1.3x", "2x", "3x"}},  {"core.clock", {"1.1x", "1.5x", "2x"}},
    {"dma.latency", {"0.8x", "0.5x", "0.2x"}}, {"core.op_cycles", {"0.8x", "0.5x", "0.2x"}},
};

// Collectives that are offloaded to SparseCores are a known exception, which docs/compiler.md states.
static const char *const slices[] = {
    "v3-8", "v4-8", "v5e-4", "v5p-16", "v6e-1", "v6e-8", "tpu7x-8 --set compiler.offload=never"};

static double get_step_time(Context *ctx, const char *command, const char *content, const char *setting) {
    const char *line = setting ? format_string(ctx, "%s --set %s", command, setting) : command;
    return get_number(run_command_json(ctx, line, content), "step_time_s");
}

static void assert_never_slower(Context *ctx, const char *command, const char *content, int resource) {
    double previous_s = get_step_time(ctx, command, content, nullptr);
    for (int i = 0; i < COUNT_OF(resources[resource].values); i++) {
        const char *setting =
            format_string(ctx, "%s=%s", resources[resource].key, resources[resource].values[i]);
        double time_s = get_step_time(ctx, command, content, setting);
        if (time_s > MAX_SLOWDOWN * previous_s)
            fail_test("%s --set %s takes %g times as long as with the previous value", command, setting,
                      time_s / previous_s);
        previous_s = time_s;
    }
}

static const char *make_model_command(Context *ctx, uint64_t *state) {
    static const char *const models[] = {
        "llama3-8b --layers 3", "qwen3-30b-a3b --layers 2",
        "transformer --layers 2 --d-model 1024 --heads 8 --d-ff 4096 --vocab 8192"};
    static const char *const phases[] = {"train", "prefill", "decode"};
    const char *model = CHOOSE(state, models), *slice = CHOOSE(state, slices), *phase = CHOOSE(state, phases);
    int batch_size = 8 << draw_random_integer(state, 0, 2),
        sequence_length = 256 << draw_random_integer(state, 0, 2);
    return format_string(ctx, "run %s --on %s --phase %s --batch %d --seq %d", model, slice, phase,
                         batch_size, sequence_length);
}

// Log-uniform up to 16,384. Half of the sizes are powers of two, where one more element needs another tile.
static int draw_size(uint64_t *state) {
    int size = 1 << draw_random_integer(state, 0, 13);
    return draw_random_integer(state, 0, 1) ? size : size + (int)draw_random_integer(state, 0, size);
}

static const char *make_gemm_command(Context *ctx, const int sizes[3], const char *slice) {
    return format_string(ctx, "gemm %dx%dx%d --on %s", sizes[0], sizes[1], sizes[2], slice);
}

TEST(more_of_a_resource_never_slows_a_model) {
    uint64_t state = 1;
    for (int trial = 0; trial < 80; trial++)
        assert_never_slower(ctx, make_model_command(ctx, &state), nullptr, trial % COUNT_OF(resources));
}

TEST(more_of_a_resource_never_slows_a_gemm) {
    uint64_t state = 2;
    for (int trial = 0; trial < 200; trial++) {
        int sizes[3];
        for (int i = 0; i < COUNT_OF(sizes); i++)
            sizes[i] = draw_size(&state);
        assert_never_slower(ctx, make_gemm_command(ctx, sizes, CHOOSE(&state, slices)), nullptr,
                            trial % COUNT_OF(resources));
    }
}

TEST(more_of_a_resource_never_slows_a_feed_forward_block) {
    uint64_t state = 3;
    for (int trial = 0; trial < 100; trial++) {
        int row_count = draw_size(&state), width = 128 << draw_random_integer(&state, 0, 5);
        const char *activations = format_string(ctx, "bf16[%d,%d]", row_count, width);
        const char *weights = format_string(ctx, "bf16[%d,%d]", width, width);
        const char *dimensions = "lhs_contracting_dims={1}, rhs_contracting_dims={0}";
        const char *text = format_string(
            ctx,
            "HloModule m\nENTRY e {\n x = %s parameter(0)\n u = %s parameter(1)\n"
            " v = %s parameter(2)\n h = %s dot(x, u), %s\n t = %s tanh(h)\n"
            " ROOT y = %s dot(t, v), %s\n}",
            activations, weights, weights, activations, dimensions, activations, activations, dimensions);
        assert_never_slower(ctx, format_string(ctx, "run --on %s", CHOOSE(&state, slices)), text,
                            trial % COUNT_OF(resources));
    }
}

// Cross-program prefetch is off, because its size limit is a measured discontinuity: see test_prefetch.c.
TEST(a_larger_gemm_is_never_faster) {
    uint64_t state = 4;
    for (int trial = 0; trial < 400; trial++) {
        const char *slice = CHOOSE(&state, slices);
        int sizes[3];
        for (int i = 0; i < COUNT_OF(sizes); i++)
            sizes[i] = draw_size(&state);
        sizes[2] = sizes[2] > 1 ? sizes[2] : 2; // XLA rewrites K=1 to an elementwise multiply
        const char *smaller = make_gemm_command(ctx, sizes, slice);
        int *size = &CHOOSE(&state, sizes);
        *size += trial % 2 ? 1 : (int)draw_random_integer(&state, 1, *size);
        const char *larger = make_gemm_command(ctx, sizes, slice);
        double ratio = get_step_time(ctx, larger, nullptr, "vmem.prefetch_limit=0") /
                       get_step_time(ctx, smaller, nullptr, "vmem.prefetch_limit=0");
        if (ratio < MIN_TIME_RATIO)
            fail_test("%s takes %g times as long as %s", larger, ratio, smaller);
    }
}

static void assert_same_time(Context *ctx, const char *command, const char *content, const char *setting) {
    if (get_step_time(ctx, command, content, setting) != get_step_time(ctx, command, content, nullptr))
        fail_test("%s changes the time of %s", setting, command);
}

TEST(a_key_of_an_unused_unit_changes_nothing) {
    static const char *const unused_by_models[] = {"pcie.bandwidth=2x", "pcie.latency=2x", "vpu.f16_ops=2x",
                                                   "mxu.int4_speedup=8"};
    static const char *const unused_by_gemms[] = {"ici.link_bandwidth=2x", "kernel.launch=2x",
                                                  "sparsecore.startup=2x", "vmem.row_cycles=2x",
                                                  "vpu.transcendental_cycles=2x"};
    static const char *const unused_by_vector_ops[] = {"mxu.count=2x", "mxu.weight_rows_per_cycle=2x",
                                                       "mxu.pop_overhead=0", "vmem.matmul_window=2x"};
    uint64_t state = 5;
    for (int trial = 0; trial < 20; trial++) {
        const char *model = make_model_command(ctx, &state), *slice = CHOOSE(&state, slices);
        assert_same_time(ctx, model, nullptr, unused_by_models[trial % COUNT_OF(unused_by_models)]);
        int sizes[3];
        for (int i = 0; i < COUNT_OF(sizes); i++)
            sizes[i] = draw_size(&state);
        assert_same_time(ctx, make_gemm_command(ctx, sizes, slice), nullptr,
                         unused_by_gemms[trial % COUNT_OF(unused_by_gemms)]);
        const char *shape = format_string(ctx, "f32[%d,%d]", sizes[0], sizes[1]);
        const char *text = format_string(
            ctx, "HloModule m\nENTRY e {\n x = %s parameter(0)\n ROOT y = %s tanh(x)\n}", shape, shape);
        assert_same_time(ctx, format_string(ctx, "run --on %s", slice), text,
                         unused_by_vector_ops[trial % COUNT_OF(unused_by_vector_ops)]);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_of_a_resource_never_slows_a_model),
        cmocka_unit_test(more_of_a_resource_never_slows_a_gemm),
        cmocka_unit_test(more_of_a_resource_never_slows_a_feed_forward_block),
        cmocka_unit_test(a_larger_gemm_is_never_faster),
        cmocka_unit_test(a_key_of_an_unused_unit_changes_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
