// Generated programs against formulas, and against what JAX emits for the same models.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "support/testing.h"

static json_t *run_model_command(Context *ctx, const char *flags) {
    return run_command_json(ctx, format_string(ctx, "model %s", flags), nullptr);
}

static json_t *get_program_counts(Context *ctx, const char *flags) {
    return get_json(run_command_json(ctx, "inspect -", get_string(run_model_command(ctx, flags), "hlo")),
                    "program");
}

static double get_matmul_flops(Context *ctx, const char *flags) {
    return get_number(get_program_counts(ctx, flags), "matmul_flops");
}

// The expected values sum the dots and convolutions in JAX 0.10's HLO for each model.
TEST(flops_are_those_that_jax_emits) {
    assert_near(get_matmul_flops(ctx, "llama3-8b --fsdp 64 --batch 64 --seq 4096 --attention plain"),
                261400299569152, 0);
    assert_near(get_matmul_flops(ctx, "resnet50 --batch 128"), 3613397090304, 0);
    assert_near(get_matmul_flops(ctx, "dlrm --data 16 --batch 16384"), 17469538304, 0);
}

TEST(presets_have_their_published_parameter_counts) {
    static const struct {
        const char *name;
        double parameters, tolerance;
    } published[] = {
        {"llama3-8b", 8030261248, 0},     {"llama3-70b", 70553706496, 0},  {"llama3-405b", 405853388800, 0},
        {"mixtral-8x7b", 46702792704, 0}, {"mixtral-8x22b", 141e9, 0.005}, {"resnet50", 25557032, 0},
        {"gpt3-175b", 174.6e9, 0.001},    {"palm-540b", 540.35e9, 0.0001},
    };
    for (int i = 0; i < COUNT_OF(published); i++)
        assert_near(get_number(run_model_command(ctx, published[i].name), "workload.parameters"),
                    published[i].parameters, published[i].tolerance);
}

typedef struct {
    int64_t layers, d_model, d_ff, heads, kv_heads, head_dim, vocab, seq, batch, mlp_matrix_count, experts,
        experts_per_token, device_count;
    const char *flags;
} RandomModel;

// Returns a random model with a sharding that divides every matmul evenly.
static RandomModel generate_random_model(Context *ctx, uint64_t *seed, bool is_training) {
    int64_t data = draw_random_integer(seed, 1, 3), fsdp = draw_random_integer(seed, 1, 4),
            tensor = draw_random_integer(seed, 1, 3);
    int64_t context = is_training ? draw_random_integer(seed, 1, 2) : 1,
            accumulation = is_training ? draw_random_integer(seed, 1, 2) : 1;
    int64_t expert_degree = draw_random_integer(seed, 1, 2);
    RandomModel m = {.layers = draw_random_integer(seed, 1, 9)};
    m.d_model = draw_random_integer(seed, 5, 90);
    m.d_ff = tensor * draw_random_integer(seed, 3, 40);
    m.kv_heads = tensor * draw_random_integer(seed, 1, 2);
    m.heads = m.kv_heads * draw_random_integer(seed, 1, 3);
    m.head_dim = 2 * draw_random_integer(seed, 1, 9);
    m.vocab = tensor * draw_random_integer(seed, 9, 99);
    m.seq = context * draw_random_integer(seed, 2, 30);
    m.mlp_matrix_count = draw_random_integer(seed, 2, 3);
    m.experts = expert_degree * draw_random_integer(seed, 1, 3);
    m.experts_per_token = draw_random_integer(seed, 1, m.experts);
    m.batch = data * fsdp * expert_degree * expert_degree * accumulation * draw_random_integer(seed, 1, 2);
    m.device_count = data * fsdp * tensor * context * expert_degree;
    const struct {
        const char *name;
        int64_t value;
    } flags[] = {{"layers", m.layers},
                 {"d-model", m.d_model},
                 {"d-ff", m.d_ff},
                 {"heads", m.heads},
                 {"kv-heads", m.kv_heads},
                 {"head-dim", m.head_dim},
                 {"vocab", m.vocab},
                 {"seq", m.seq},
                 {"batch", m.batch},
                 {"experts", m.experts},
                 {"experts-per-token", m.experts_per_token},
                 {"data", data},
                 {"fsdp", fsdp},
                 {"tensor", tensor},
                 {"expert-parallel", expert_degree},
                 {"context-parallel", context},
                 {"accumulate", accumulation}};
    Buffer text = buffer_new(ctx);
    buffer_printf(&text, "transformer --mlp %s", m.mlp_matrix_count == 3 ? "gated" : "plain");
    for (int i = 0; i < COUNT_OF(flags) - (is_training ? 0 : 2); i++)
        buffer_printf(&text, " --%s %" PRId64, flags[i].name, flags[i].value);
    m.flags = text.data;
    // Every device of the tensor axis routes all of its tokens.
    m.experts = m.experts > 1 ? m.experts * tensor : 0;
    return m;
}

// Multiply-adds of one token in one layer, attending to all positions.
static int64_t count_layer_macs(const RandomModel *m) {
    return 2 * m->d_model * m->head_dim * (m->heads + m->kv_heads) + 2 * m->seq * m->heads * m->head_dim +
           m->experts_per_token * m->mlp_matrix_count * m->d_model * m->d_ff + m->d_model * m->experts;
}

TEST(training_has_six_flops_per_forward_mac_for_any_sharding) {
    uint64_t seed = 1;
    for (int i = 0; i < 25; i++) {
        RandomModel m = generate_random_model(ctx, &seed, true);
        double flops =
            get_matmul_flops(ctx, format_string(ctx, "%s --attention plain --remat none", m.flags));
        assert_near(flops * m.device_count,
                    6.0 * m.batch * m.seq * (m.layers * count_layer_macs(&m) + m.d_model * m.vocab), 0);
    }
}

TEST(inference_has_two_flops_per_mac_and_one_logit_row) {
    uint64_t seed = 2;
    for (int i = 0; i < 15; i++) {
        RandomModel m = generate_random_model(ctx, &seed, false);
        double layers = (double)(m.layers * count_layer_macs(&m)), logits = (double)(m.d_model * m.vocab);
        assert_near(get_matmul_flops(ctx, format_string(ctx, "%s --phase decode", m.flags)) * m.device_count,
                    2.0 * m.batch * (layers + logits), 0);
        assert_near(
            get_matmul_flops(ctx, format_string(ctx, "%s --phase prefill --attention plain", m.flags)) *
                m.device_count,
            2.0 * m.batch * (m.seq * layers + logits), 0);
    }
}

#define SMALL                                                                                                \
    "transformer --layers 8 --d-model 256 --d-ff 1024 --heads 4 --head-dim 64 --vocab 512 --seq 128 "
constexpr int LAYERS = 8;
constexpr int WIDTH = 256;
constexpr int HIDDEN = 1024;
constexpr int VOCAB = 512;
constexpr int SEQ = 128;
constexpr int LAYER_WEIGHTS = 4 * WIDTH * WIDTH + 3 * WIDTH * HIDDEN;

TEST(remat_recomputes_only_unsaved_tensors) {
    static const struct {
        const char *flags;
        int weights; // multiplied again in the backward pass, which never needs the last matmul's output
    } policies[] = {
        {"--remat full", LAYER_WEIGHTS - WIDTH * HIDDEN},
        {"--keep mlpwi", 4 * WIDTH * WIDTH},
        {"--offload query_proj,key_proj --keep out_proj", WIDTH * WIDTH + 2 * WIDTH * HIDDEN},
        {"--remat minimal", 0},
    };
    double baseline_flops = get_matmul_flops(ctx, SMALL "--batch 1 --remat none");
    for (int i = 0; i < COUNT_OF(policies); i++)
        assert_near(get_matmul_flops(ctx, format_string(ctx, SMALL "--batch 1 %s", policies[i].flags)) -
                        baseline_flops,
                    2.0 * SEQ * LAYERS * policies[i].weights, 0);
}

TEST(fsdp_gathers_each_layer_twice_and_scatters_its_gradient_once) {
    json_t *collectives = get_json(get_program_counts(ctx, SMALL "--fsdp 8"), "collectives");
    double layers = 2.0 * LAYERS * LAYER_WEIGHTS, tables = 2.0 * 2 * VOCAB * WIDTH;
    assert_near(get_number(collectives, "all-gather.bytes"), (2 * layers + tables) / 8, 0);
    assert_near(get_number(collectives, "reduce-scatter.bytes"), layers + tables, 0);
}

TEST(circular_pipeline_flops_include_bubble) {
    // 8 microbatches of one sequence, 2 layers on each of 4 stages: 16 ticks, and 3 to fill the pipeline.
    json_t *counts = get_program_counts(ctx, SMALL "--pipeline 4 --microbatches 8 --batch 8 --remat none");
    assert_near(get_number(counts, "matmul_flops"), 6.0 * SEQ * (19.0 * LAYER_WEIGHTS + 2.0 * WIDTH * VOCAB),
                0);
    assert_near(get_number(counts, "collectives.collective-permute.count"), 2 * 19, 0);

    // With 2 layers per repeat there are 8 + 3 ticks, each twice as long.
    counts = get_program_counts(ctx, SMALL
                                "--pipeline 4 --microbatches 8 --batch 8 --remat none --stage-layers 2");
    assert_near(get_number(counts, "matmul_flops"), 6.0 * SEQ * (22.0 * LAYER_WEIGHTS + 2.0 * WIDTH * VOCAB),
                0);
    assert_near(get_number(counts, "collectives.collective-permute.count"), 2 * 11, 0);
}

TEST(expert_flops_scale_with_capacity) {
    // Each of 4 experts has 1.5 x (128 x 2 / 4) = 96 slots. Dispatch and combine are matmuls too.
    double slot_count = 4 * 96, dense = 4.0 * WIDTH * WIDTH + 4 * WIDTH;
    assert_near(get_matmul_flops(ctx, SMALL "--experts 4 --capacity-factor 1.5 --phase prefill"),
                2.0 * LAYERS * (SEQ * dense + slot_count * (3.0 * WIDTH * HIDDEN + 2.0 * SEQ * WIDTH)) +
                    2.0 * WIDTH * VOCAB,
                0);
}

TEST(hlo_size_is_independent_of_layer_and_device_counts) {
    double small = get_number(get_program_counts(ctx, SMALL "--data 2 --fsdp 2"), "instructions");
    assert_near(
        get_number(get_program_counts(ctx, SMALL "--data 64 --fsdp 256 --layers 1000"), "instructions"),
        small, 0);
}

static json_t *run_model(Context *ctx, const char *flags) {
    return run_command_json(ctx, format_string(ctx, "run %s", flags), nullptr);
}

TEST(memory_by_role_matches_formulas) {
    json_t *training = run_model(ctx, "llama3-8b --on v6e-16 --batch 32 --offload out_proj");
    json_t *memory = get_json(training, "workload.memory");
    assert_near(get_number(memory, "weights_bytes"), 4 * 8.03e9 / 16, 0.001);
    assert_near(get_number(memory, "optimizer_bytes"), 8 * 8.03e9 / 16, 0.001);
    assert_near(get_number(memory, "saved_activations_bytes"), 2.0 * 32 * 2 * 8192 * 4096, 0);
    assert_near(get_number(memory, "offloaded_bytes"), 2.0 * 32 * 2 * 8192 * 4096, 0);
    assert_true(get_number(memory, "working_bytes") > get_number(memory, "saved_activations_bytes"));

    // With 8 key heads on 16 devices, pairs of devices split the sequences.
    memory = get_json(run_model(ctx, "llama3-70b --phase decode --on v5e-16 --batch 8 --weight-dtype int8"),
                      "workload.memory");
    assert_near(get_number(memory, "kv_cache_bytes"), 2.0 * 2 * 80 * 8 * 8192 * 8 * 128 / 16, 0);
    assert_near(get_number(memory, "weights_bytes"), 70.55e9 / 16, 0.03);
}

TEST(rates_and_totals_derive_from_step_time) {
    json_t *report = run_model(
        ctx, SMALL "--on tpu7x-8 --batch 16 --tokens 1T --set chip.price=10 --set chip.busy_power=500 "
                   "--set chip.idle_power=500 --set core.clock=2.2GHz");
    double step = get_number(report, "step_time_s"), rate = 16.0 * SEQ / step, seconds = 1e12 / rate;
    double flops = 6.0 * 16 * SEQ * (LAYERS * (LAYER_WEIGHTS + SEQ * WIDTH) + WIDTH * VOCAB);
    assert_near(get_number(report, "workload.tokens_per_s_per_chip"), rate / 4, 1e-9);
    assert_near(get_number(report, "workload.mfu"), flops / step / (4 * 2307e12), 0.001);
    assert_near(get_number(report, "workload.total_time_s"), seconds, 1e-9);
    assert_near(get_number(report, "workload.total_cost_usd"), seconds / 3600 * 4 * 10, 1e-9);
    assert_near(get_number(report, "workload.total_energy_j"),
                seconds * 4 * 500 * get_number(report, "relative_area"), 1e-9);
}

// Compares the keys that a model's report and an HLO file's report share.
static void assert_model_matches_its_hlo(Context *ctx, const char *flags, const char *machine) {
    const char *hlo = get_string(run_model_command(ctx, format_string(ctx, "%s %s", flags, machine)), "hlo");
    json_t *piped = run_command_json(ctx, format_string(ctx, "run - %s", machine), hlo);
    json_t *direct = run_model(ctx, format_string(ctx, "%s %s", flags, machine));
    static const char *const keys[] = {"step_time_s", "placement", "memory", "ops"};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (!json_equal(get_json(piped, keys[i]), get_json(direct, keys[i])))
            fail_test("%s %s: %s differs", flags, machine, keys[i]);
}

TEST(model_result_matches_its_printed_hlo) {
    assert_model_matches_its_hlo(ctx, SMALL "--tensor 4", "--on v5e-16");
    assert_model_matches_its_hlo(ctx, SMALL "--fsdp 2 --context-parallel 4 --tensor 2",
                                 "--on v5p-64 --slices 2");
    assert_model_matches_its_hlo(ctx, SMALL "--pipeline 4 --tensor 2", "--on v6e-16 --slices 2");
    assert_model_matches_its_hlo(ctx, SMALL "--phase decode --tensor 2", "--on tpu7x-16");
    assert_model_matches_its_hlo(ctx, "dlrm", "--on v4-16 --slices 3");
    uint64_t seed = 3;
    for (int i = 0; i < 6; i++)
        assert_model_matches_its_hlo(ctx, generate_random_model(ctx, &seed, true).flags, "--on v5p:4x4x12");
}

static const char *format_module_with_attributes(Context *ctx, const char *attributes) {
    return format_string(ctx, "\nHloModule m, %s\nENTRY e {\n  ROOT x = f32[8] parameter(0)\n}\n",
                         attributes);
}

TEST(mesh_flag_overrides_declared_mesh) {
    const char *hlo = format_module_with_attributes(ctx, "frontend_attributes={tpusim_mesh=\"2,8\"}");
    assert_string_equal(get_string(run_command_json(ctx, "run - --on v5e-16", hlo), "placement.description"),
                        "mesh 2,8");
    assert_string_equal(
        get_string(run_command_json(ctx, "run - --on v5e-16 --mesh 4,4", hlo), "placement.description"),
        "mesh 4,4");
    const char *compiled = get_scratch_path(ctx, "compiled.hlo");
    run_command_json(ctx, format_string(ctx, "run - --on v5e-16 --dump-plan %s", compiled), hlo);
    assert_contains(read_source(ctx, compiled).data, "tpusim_mesh=\"2,8\"");

    hlo = format_module_with_attributes(ctx, "num_partitions=8, frontend_attributes={tpusim_mesh=\"2,8\"}");
    assert_contains(run_command_error(ctx, "run - --on v5e-16", hlo),
                    ":2:11: tpusim_mesh has 16 devices, but the module has 8");
    hlo = format_module_with_attributes(ctx, "frontend_attributes={tpusim_mesh=\"2,0\"}");
    assert_contains(run_command_error(ctx, "run - --on v5e-16", hlo), "tpusim_mesh must be sizes");
}

TEST(palm_throughput_matches_published_value) {
    json_t *report =
        run_model(ctx, "palm-540b --on v4:12x16x16 --slices 2 --data 2 --fsdp 256 --tensor 12 --batch 2048 "
                       "--attention plain --no-overlap");
    assert_near(get_number(report, "workload.tokens_per_s"), 238.3e3, 0.1);
}

TEST(every_variant_runs_without_unmodeled_ops) {
    StringList lines = split_string(ctx, read_source(ctx, "tests/workload/variants.txt").data, '\n');
    assert_true(lines.count > 20);
    for (int i = 0; i < lines.count; i++) {
        if (!*lines.items[i] || *lines.items[i] == '#')
            continue;
        const char *hlo = get_string(run_model_command(ctx, lines.items[i]), "hlo");
        json_t *report = run_command_json(ctx, "run - --on v5p:16x16x24", hlo);
        assert_true(get_number(report, "step_time_s") >= get_number(report, "flops") / 918e12);
        for (size_t w = 0; w < json_array_size(get_json(report, "warnings")); w++) {
            const char *warning = json_string_value(json_array_get(get_json(report, "warnings"), w));
            if (strstr(warning, "not modelled") || strstr(warning, "no model") || strstr(warning, "trip"))
                fail_test("%s: %s", lines.items[i], warning);
        }
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flops_are_those_that_jax_emits),
        cmocka_unit_test(presets_have_their_published_parameter_counts),
        cmocka_unit_test(training_has_six_flops_per_forward_mac_for_any_sharding),
        cmocka_unit_test(inference_has_two_flops_per_mac_and_one_logit_row),
        cmocka_unit_test(remat_recomputes_only_unsaved_tensors),
        cmocka_unit_test(fsdp_gathers_each_layer_twice_and_scatters_its_gradient_once),
        cmocka_unit_test(circular_pipeline_flops_include_bubble),
        cmocka_unit_test(expert_flops_scale_with_capacity),
        cmocka_unit_test(hlo_size_is_independent_of_layer_and_device_counts),
        cmocka_unit_test(memory_by_role_matches_formulas),
        cmocka_unit_test(rates_and_totals_derive_from_step_time),
        cmocka_unit_test(model_result_matches_its_printed_hlo),
        cmocka_unit_test(mesh_flag_overrides_declared_mesh),
        cmocka_unit_test(palm_throughput_matches_published_value),
        cmocka_unit_test(every_variant_runs_without_unmodeled_ops),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
