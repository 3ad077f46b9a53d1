// The CSV reader, and its round trip with the writer.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "formats/table/csv_reader.h"
#include "report/csv.h"
#include "support/testing.h"

static CsvReader open_text(Context *ctx, const char *text) {
    return open_csv_reader(ctx, load_source_from_memory(ctx, "t.csv", text, strlen(text)));
}

// Each row as "LINE:field|field/".
static const char *format_rows(Context *ctx, const char *text) {
    CsvReader csv = open_text(ctx, text);
    Buffer rows = buffer_new(ctx);
    while (read_csv_row(&csv))
        buffer_printf(&rows, "%d:%s/", csv.position.line, join_strings(ctx, csv.fields, "|"));
    return rows.data;
}

static void read_all_rows(Context *ctx, void *text) {
    format_rows(ctx, text);
}

TEST(rows_have_their_fields_and_first_line_number) {
    static const char *const cases[][2] = {
        {"a,\"b\r\nc\",d\r\n\r\ne,f", "1:a|b\nc|d/4:e|f/"},
        {"\"x;y\nz;w\nu;v\",1\n2,3\n", "1:x;y\nz;w\nu;v|1/4:2|3/"},
        {"a, \" b,\"\"c\"\" \" ,,d,,\n", "1:a|b,\"c\"||d/"},
        {"  1   2 \"3 4\"  5 \n6 7", "1:1|2|3 4|5/2:6|7/"},
        {"a\t\tb \n\t1\n", "1:a||b/2:|1/"},
        {"sep=;\n5\" disk;1,5\nb;2", "2:5\" disk|1,5/3:b|2/"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(format_rows(ctx, cases[i][0]), cases[i][1]);
}

TEST(an_unclosed_quote_is_reported_at_its_line) {
    assert_contains(expect_failure(ctx, read_all_rows, "a,1\n\"b,2\nc,3\n"), "t.csv:2: a quoted field");
    assert_contains(expect_failure(ctx, read_all_rows, "a,1\n\"b,2\n\"c\",3\n"), "t.csv:2: a quoted field");
}

TEST(random_fields_round_trip) {
    static const char alphabet[] = "ab,;\"'1";
    unsigned seed = 1;
    for (int trial = 0; trial < 200; trial++) {
        char field[8] = {};
        for (int i = rand_r(&seed) % 7; i >= 0; i--)
            field[i] = alphabet[rand_r(&seed) % (int)strlen(alphabet)];
        json_t *row = create_json_document(ctx);
        put_string(ctx, row, "field", field);
        Buffer text = buffer_new(ctx);
        buffer_puts(&text, "first,");
        write_csv_value(&text, get_json(row, "field"));
        assert_string_equal(format_rows(ctx, text.data), format_string(ctx, "1:first|%s/", field));
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_have_their_fields_and_first_line_number),
        cmocka_unit_test(an_unclosed_quote_is_reported_at_its_line),
        cmocka_unit_test(random_fields_round_trip),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
