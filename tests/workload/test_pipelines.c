// Pipeline bubbles against the formulas of the GPipe and Megatron-LM papers.
#include "support/testing.h"

// Layer time dominates the embeddings, the optimizer and the transfers, as the formulas assume.
#define MODEL                                                                                                \
    "run transformer --d-model 4096 --seq 8192 --vocab 128 --on v5p-8 --pipeline 4 --set "                   \
    "ici.link_bandwidth=1000x "

static json_t *run_pipelined_model(Context *ctx, int layer_count, int microbatch_count,
                                   const char *extra_flags) {
    return run_command_json(ctx,
                            format_string(ctx, MODEL "--layers %d --microbatches %d --batch %d %s",
                                          layer_count, microbatch_count, 4 * microbatch_count, extra_flags),
                            nullptr);
}

static double get_bubble_fraction(const json_t *report) {
    return get_number(report, "breakdown.communication_s") / get_number(report, "step_time_s");
}

TEST(bubble_fraction_matches_gpipe_formula) {
    static const int microbatches[] = {1, 2, 4, 9, 32};
    for (int i = 0; i < COUNT_OF(microbatches); i++) {
        double bubble = 3.0 / (microbatches[i] + 3);
        assert_near(
            get_bubble_fraction(run_pipelined_model(ctx, 8, microbatches[i], "--pipeline-schedule gpipe")),
            bubble, 0.03);
        assert_near(
            get_bubble_fraction(run_pipelined_model(ctx, 8, microbatches[i], "--pipeline-schedule 1f1b")),
            bubble, 0.03);
    }
}

// With v repeats the bubble is (stages - 1) / v microbatches long, and stages compute on padding during it.
TEST(circular_schedule_shortens_bubble) {
    double gpipe_s = get_number(run_pipelined_model(ctx, 16, 8, "--pipeline-schedule gpipe"), "step_time_s");
    assert_near(get_number(run_pipelined_model(ctx, 16, 8, ""), "step_time_s") / gpipe_s,
                (8 + 3.0 / 4) / (8 + 3), 0.03);
}

// The first microbatch traverses every layer, and each later microbatch adds the time of the longest stage.
TEST(longest_stage_determines_step_time) {
    double even_s = get_number(run_pipelined_model(ctx, 12, 6, "--pipeline-schedule gpipe"), "step_time_s");
    json_t *uneven = run_pipelined_model(ctx, 12, 6, "--pipeline-schedule gpipe --layers-per-stage 2,5,4,1");
    assert_near(get_number(uneven, "step_time_s") / even_s, (12 + 5 * 5.0) / (12 + 5 * 3), 0.02);
    assert_int_equal(get_number(uneven, "placement.parts"), 4);
}

TEST(schedule_1f1b_saves_one_microbatch_per_stage) {
    const char *key = "workload.memory.saved_activations_bytes";
    json_t *gpipe = run_pipelined_model(ctx, 8, 12, "--pipeline-schedule gpipe"),
           *one_f_one_b = run_pipelined_model(ctx, 8, 12, "--pipeline-schedule 1f1b");
    double microbatch_bytes = 2 * 4.0 * 8192 * 4096 * 2; // the inputs of a stage's two layers
    assert_near(get_number(gpipe, key), 12 * microbatch_bytes, 0);
    assert_near(get_number(one_f_one_b, key), 4 * microbatch_bytes, 0);
    assert_near(get_number(one_f_one_b, "flops"), get_number(gpipe, "flops"), 1e-9);
}

TEST(stage_flops_sum_to_model_flops) {
    const char *model = "run llama3-8b --layers 6 --batch 16 --on v5p-16 --tensor 2";
    double unpipelined_flops = get_number(run_command_json(ctx, model, nullptr), "flops");
    const char *line = format_string(ctx, "%s --pipeline 4 --pipeline-schedule 1f1b --timeline", model);
    json_t *pipelined = run_command_json(ctx, line, nullptr);
    assert_near(get_number(pipelined, "flops"), unpipelined_flops, 1e-6);
    assert_int_equal(json_array_size(get_json(pipelined, "timeline.devices")), 4);
    assert_near(
        get_number(run_command_json(ctx, format_string(ctx, "%s --exact", line), nullptr), "step_time_s"),
        get_number(pipelined, "step_time_s"), 0.01);
}

TEST(invalid_layers_per_stage_is_rejected) {
    assert_contains(run_command_error(ctx,
                                      MODEL "--layers 8 --pipeline-schedule gpipe --layers-per-stage 2,2,2,1",
                                      nullptr),
                    "4 counts above 0 that add up to the 8 layers");
    assert_contains(run_command_error(ctx, MODEL "--layers 8 --layers-per-stage 2,2,2,2", nullptr),
                    "needs --pipeline-schedule");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bubble_fraction_matches_gpipe_formula),
        cmocka_unit_test(circular_schedule_shortens_bubble),
        cmocka_unit_test(longest_stage_determines_step_time),
        cmocka_unit_test(schedule_1f1b_saves_one_microbatch_per_stage),
        cmocka_unit_test(stage_flops_sum_to_model_flops),
        cmocka_unit_test(invalid_layers_per_stage_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
