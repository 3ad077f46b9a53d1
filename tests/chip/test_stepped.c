// Tests an op's closed-form cost against cycle-level mode (--step).
#include "support/testing.h"

#include <math.h>

#include "chip/double_buffer.h"
#include "chip/tiles/stepped.h"
#include "support/programs.h"

static TileWork get_constant_work(const void *work, int64_t step) {
    (void)step;
    return *(const TileWork *)work;
}

TEST(double_buffering_exposes_only_prologue_and_epilogue) {
    Chip chip = load_chip(ctx, "v5e");
    chip.overlap_loss = 0;
    assert_near(
        simulate_tile_pipeline(ctx, &chip, 50, get_constant_work, &(TileWork){2e-6, 7e-6, 3e-6}, nullptr),
        (2 + 50 * 7 + 3) * 1e-6, 1e-9);
    assert_near(
        simulate_tile_pipeline(ctx, &chip, 50, get_constant_work, &(TileWork){7e-6, 2e-6, 0}, nullptr),
        (50 * 7 + 2) * 1e-6, 1e-9);
    assert_near(
        simulate_tile_pipeline(ctx, &chip, 50, get_constant_work, &(TileWork){4e-6, 0, 3e-6}, nullptr),
        50 * 7e-6,
        1e-6); // one bus
}

TEST(closed_form_equals_stepper_for_uniform_steps) {
    Chip chip = load_chip(ctx, "v5e");
    chip.overlap_loss = 0;
    uint64_t seed = 11;
    for (int i = 0; i < 100; i++) {
        double step_count = (double)draw_random_integer(&seed, 1, 40);
        TileWork work = {1e-6 * (1 + draw_random_fraction(&seed)), 1e-6 * (1 + draw_random_fraction(&seed)),
                         0};
        assert_near(simulate_tile_pipeline(ctx, &chip, step_count, get_constant_work, &work, nullptr),
                    estimate_pipeline_time(step_count * work.in_s, step_count * work.compute_s, work.in_s,
                                           step_count, 0),
                    1e-6);
    }
}

TEST(random_matmuls_match_cycle_level_mode_within_five_percent) {
    static const char *const chips[] = {"v3-8", "v4-8", "v5e-1", "v5p-8", "v6e-1", "tpu7x-8"};
    uint64_t seed = 5;
    int different_count = 0;
    for (int i = 0; i < 36; i++) {
        int sizes[3];
        for (int k = 0; k < 3; k++)
            sizes[k] = (int)exp2(3 + 9 * draw_random_fraction(&seed));
        const char *line = format_string(ctx, "gemm %dx%dx%d --on %s", sizes[0], sizes[1], sizes[2],
                                         chips[i % COUNT_OF(chips)]);
        double formula_s = get_number(run_command_json(ctx, line, nullptr), "step_time_s");
        double stepped_s = get_number(
            run_command_json(ctx, format_string(ctx, "%s --step --threads 1", line), nullptr), "step_time_s");
        assert_near(formula_s, stepped_s, 0.05);
        different_count += formula_s != stepped_s;
    }
    assert_true(different_count > 5);
}

TEST(random_programs_match_cycle_level_mode_within_five_percent) {
    for (int seed = 0; seed < 10; seed++) {
        const char *text = generate_random_program(ctx, seed).text,
                   *options = seed % 2 ? "--on v5e-16" : "--on v4-32";
        assert_near(simulate_step_time(ctx, text, options),
                    simulate_step_time(ctx, text, format_string(ctx, "%s --step", options)), 0.05);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(double_buffering_exposes_only_prologue_and_epilogue),
        cmocka_unit_test(closed_form_equals_stepper_for_uniform_steps),
        cmocka_unit_test(random_matmuls_match_cycle_level_mode_within_five_percent),
        cmocka_unit_test(random_programs_match_cycle_level_mode_within_five_percent),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
