// Option tables, and the typed configs that they fill.
#include "support/testing.h"

#include "commands/catalog.h"

// A parser stores through a void pointer, so the compiler cannot check a row against its field.
static void check_option_field(const Option *option) {
    size_t size = option->size;
    bool is_integer =
        size == 1 || size == sizeof(int) || size == sizeof(int64_t) || size == sizeof(OptionalInteger);
    bool is_valid = (option->parse == parse_switch_option) == !option->argument;
    if (option->parse == parse_switch_option || option->parse == parse_on_off_option)
        is_valid &= size == sizeof(bool);
    if (option->parse == parse_string_option)
        is_valid &= size == sizeof(char *) && !is_option_repeatable(option);
    if (option->parse == parse_string_list_option)
        is_valid &= size == sizeof(StringList) && is_option_repeatable(option);
    if (option->parse == parse_number_option)
        is_valid &= size == sizeof(double) || size == sizeof(OptionalNumber);
    if (option->parse == parse_choice_option)
        is_valid &= is_integer;
    if (option->parse == parse_integer_option)
        is_valid &= is_integer && (size >= sizeof(int64_t) || option->integer.max < 1LL << (8 * size - 1));
    if (!is_valid)
        fail_test("--%s: its parser does not match its argument or its field of %zu bytes", option->name,
                  size);
}

TEST(option_parsers_match_field_sizes) {
    int checked_count = 0;
    for (size_t i = 0; get_command(i); i++) {
        Option option;
        for (size_t j = 0; get_command_option(get_command(i), j, &option); j++)
            if (option.parse) {
                check_option_field(&option);
                checked_count++;
            }
    }
    assert_true(checked_count > 0);
}

TEST(last_value_wins_unless_the_option_repeats) {
    static const Setting settings[] = {{"jitter", "invalid"},
                                       {"dead-link", "0,0:x"},
                                       {"jitter", "50%"},
                                       {"dead-link", "1,1:y"},
                                       {"seed", "0"}};
    Request request = {};
    for (int i = 0; i < COUNT_OF(settings); i++)
        add_request_option(ctx, &request, settings[i].name, settings[i].value);
    FaultConfig faults = parse_simulation_config(ctx, &request).network.faults;
    assert_near(faults.jitter, 0.5, 0);
    assert_int_equal(faults.dead_links.count, 2);
    assert_string_equal(faults.dead_links.items[1], "1,1:y");
    assert_int_equal(VALUE_OR(faults.seed, 1), 0);
}

TEST(typed_config_gives_the_result_of_the_same_flags) {
    ModelConfig config = DEFAULT_MODEL_CONFIG;
    config.name = "transformer";
    config.transformer.base.layer_count = 2;
    config.transformer.base.d_model = 512;
    config.step.degrees[DEGREE_TENSOR] = 2;
    const Machine *machine = build_machine(ctx, &(MachineConfig){.slice_name = "v5e-8"});
    const char *hlo = generate_model(ctx, build_model(ctx, &config, machine)).hlo;
    const SimulationResult *result =
        simulate(ctx, parse_program_text(ctx, config.name, hlo), machine, &(SimulationConfig){});
    const json_t *report =
        run_command_json(ctx, "run transformer --layers 2 --d-model 512 --tensor 2 --on v5e-8", nullptr);
    assert_near(result->timing.step_time_s, get_number(report, "step_time_s"), 1e-9);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(option_parsers_match_field_sizes),
        cmocka_unit_test(last_value_wins_unless_the_option_repeats),
        cmocka_unit_test(typed_config_gives_the_result_of_the_same_flags),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
