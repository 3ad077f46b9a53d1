// Parsing and formatting of quantities, and string utilities.
#include "support/testing.h"

#include "base/text.h"
#include "base/units.h"

static double parse_valid_quantity(const char *text, Unit unit) {
    double value = -1;
    assert_null(parse_quantity(text, unit, &value));
    return value;
}

TEST(quantities_are_read_in_base_units) {
    assert_near(parse_valid_quantity("2.2GHz", UNIT_FREQUENCY), 2.2e9, 1e-15);
    assert_near(parse_valid_quantity("940 mhz", UNIT_FREQUENCY), 940e6, 0);
    assert_near(parse_valid_quantity("1GiB", UNIT_BYTES), 1073741824, 0);
    assert_near(parse_valid_quantity("496Gbit/s", UNIT_BANDWIDTH), 62e9, 0);
    assert_near(parse_valid_quantity("3us", UNIT_SECONDS), 3e-6, 1e-15);
    assert_near(parse_valid_quantity("15T", UNIT_NONE), 15e12, 0);
}

TEST(ambiguous_quantities_are_rejected) {
    double value;
    assert_contains(parse_quantity("2,2GHz", UNIT_FREQUENCY, &value), "decimal point");
    assert_contains(parse_quantity("100Gb/s", UNIT_BANDWIDTH, &value), "bits or bytes");
    assert_contains(parse_quantity("800Gb/S", UNIT_BANDWIDTH, &value), "bits or bytes");
    assert_contains(parse_quantity("1Gb", UNIT_BYTES, &value), "bits or bytes");
    assert_contains(parse_quantity("1m", UNIT_NONE, &value), "mega or milli");
    assert_contains(parse_quantity("1Ms", UNIT_SECONDS, &value), "mega or milli");
    assert_contains(parse_quantity("2GB", UNIT_FREQUENCY, &value), "frequency");
    assert_non_null(parse_quantity("nan", UNIT_NONE, &value));
    assert_non_null(parse_quantity("1e308T", UNIT_NONE, &value));
}

TEST(quantities_are_formatted_to_three_significant_digits) {
    assert_string_equal(format_seconds(ctx, 0.020678), "20.7 ms");
    assert_string_equal(format_seconds(ctx, 0.9999), "1.00 s");
    assert_string_equal(format_bytes(ctx, 1610612736), "1.50 GiB");
    assert_string_equal(format_si(ctx, 458.8e12, "FLOP/s"), "459 TFLOP/s");
    assert_string_equal(format_count(ctx, 876832), "876,832");
}

TEST(only_similar_names_are_suggested) {
    StringList candidates = split_string(ctx, "hbm.bandwidth, core.clock, vmem.size", ',');
    assert_contains(suggest_name(ctx, "hbm.bandwith", candidates), "'hbm.bandwidth'");
    assert_contains(suggest_name(ctx, "clock", candidates), "'core.clock'");
    assert_string_equal(suggest_name(ctx, "giraffe", candidates), "");
}

TEST(control_characters_are_replaced) {
    assert_string_equal(make_printable(ctx, "a\033[2Jb\xff \xc3\xa9"), "a?[2Jb? \xc3\xa9");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_are_read_in_base_units),
        cmocka_unit_test(ambiguous_quantities_are_rejected),
        cmocka_unit_test(quantities_are_formatted_to_three_significant_digits),
        cmocka_unit_test(only_similar_names_are_suggested),
        cmocka_unit_test(control_characters_are_replaced),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
