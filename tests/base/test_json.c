// Compares write_json() with jansson's json_dumps().
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"

static void check_against_jansson(Context *ctx, const json_t *root) {
    const size_t styles[] = {JSON_COMPACT, JSON_INDENT(1)};
    for (int i = 0; i < COUNT_OF(styles); i++) {
        char *expected = json_dumps(root, styles[i] | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        defer(ctx, free, expected);
        Buffer out = buffer_new(ctx);
        write_json(&out, root, styles[i]);
        assert_string_equal(out.data, expected);
    }
}

static void put_with_neighbors(Context *ctx, json_t *list, double value) {
    put_number(ctx, list, nullptr, nextafter(value, -INFINITY));
    put_number(ctx, list, nullptr, value);
    put_number(ctx, list, nullptr, nextafter(value, INFINITY));
}

TEST(real_rounding_matches_printf) {
    json_t *list = put_array(ctx, create_json_document(ctx), "reals");
    put_with_neighbors(ctx, list, 0.0);
    put_with_neighbors(ctx, list, -0.0);
    for (int exponent = -30; exponent <= 30; exponent++) {
        put_with_neighbors(ctx, list, pow(10, exponent));
        put_with_neighbors(ctx, list, 0.9999999999999995 * pow(10, exponent));
    }
    uint64_t seed = 1;
    for (int i = 0; i < 10000; i++) {
        double scale = pow(10, (double)draw_random_integer(&seed, -26, 3));
        double midpoint = (double)draw_random_integer(&seed, 100000000000000, 999999999999999) + 0.5;
        put_with_neighbors(ctx, list, midpoint * scale);
        put_number(ctx, list, nullptr, (double)draw_random_integer(&seed, -9999, 9999) * 1e12 * scale);
        put_number(ctx, list, nullptr,
                   ldexp(draw_random_fraction(&seed), (int)draw_random_integer(&seed, -1070, 1023)));
    }
    check_against_jansson(ctx, list);
}

TEST(strings_integers_and_nesting_match_jansson) {
    char every_byte[128];
    for (int i = 0; i < COUNT_OF(every_byte); i++)
        every_byte[i] = (char)i;
    json_t *root = json_pack("{s:[I,I,i,b,b,n], s:{}, s:[], s:[[{s:s#}],s,s]}", "plain",
                             (json_int_t)INT64_MIN, (json_int_t)INT64_MAX, 0, true, false, "", "\"\n", "deep",
                             "bytes", every_byte, COUNT_OF(every_byte), "\u00b5s \U0001F600", "");
    assert_non_null(root);
    defer(ctx, release_json, root);
    check_against_jansson(ctx, root);
    check_against_jansson(ctx, get_json(root, "plain.0"));
}

TEST(interned_strings_share_one_value) {
    json_t *list = put_array(ctx, create_json_document(ctx), "texts");
    Map intern_table = {0};
    const char *const strings[] = {"fusion", "copy", "fusion", "\xff", "\xff"};
    for (int i = 0; i < COUNT_OF(strings); i++)
        put_interned_string(ctx, &intern_table, list, nullptr, strings[i]);
    Buffer out = buffer_new(ctx);
    write_json(&out, list, JSON_COMPACT);
    assert_string_equal(out.data, "[\"fusion\",\"copy\",\"fusion\",\"?\",\"?\"]");
    assert_ptr_equal(json_array_get(list, 0), json_array_get(list, 2));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_rounding_matches_printf),
        cmocka_unit_test(strings_integers_and_nesting_match_jansson),
        cmocka_unit_test(interned_strings_share_one_value),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
