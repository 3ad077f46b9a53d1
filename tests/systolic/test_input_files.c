// Layer files, SCALE-Sim configurations and matrices, in common dialects and encodings.
#include "support/testing.h"

#include <math.h>
#include <string.h>

#include "formats/scalesim/scalesim.h"
#include "formats/table/matrix_file.h"

#define CONVOLUTIONS                                                                                         \
    "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, Strides,\n"

static Source make_source(const char *text) {
    return (Source){"f", text, strlen(text)};
}

static void parse_layers(Context *ctx, void *text) {
    read_layer_file(ctx, make_source(text));
}

static void parse_config(Context *ctx, void *text) {
    read_scalesim_config(ctx, make_source(text));
}

static void parse_matrix(Context *ctx, void *source) {
    read_matrix_file(ctx, *(Source *)source);
}

TEST(gemm_layer_is_independent_of_csv_dialect) {
    static const char *const files[] = {
        "Layer,M,N,K,\nfc,1200,20,30,\n",
        "\xef\xbb\xbfLayer,\xc2\xa0M,\xc2\xa0N,\xc2\xa0K\r\n\r\n,,,\r\nfc ,1200 , 20,30",
        "My model\rlayer;m;n;k\rTitle;\rfc;1200;20,0;30;#note\r",
        "Layer\t M\t N\t K\t \nfc\t1200\t20\t30\t\n",
        "sep=|\n\"K\"|\"Name\"|\"M\"|\"N\"\n30|\"fc\"|1200.0|20\n",
        "fc, \"1,200\", 20, 30, 1:1,\n",
        "# a comment\nfc  1200  20  3e1\n",
    };
    for (int i = 0; i < COUNT_OF(files); i++) {
        ScalesimLayerList layers = read_layer_file(ctx, make_source(files[i]));
        assert_true(is_layer_file(make_source(files[i])));
        assert_int_equal(layers.count, 1);
        assert_string_equal(layers.items[0].name, "fc");
        assert_int_equal(layers.items[0].height, 1200);
        assert_int_equal(layers.items[0].filter_count, 20);
        assert_int_equal(layers.items[0].channel_count, 30);
    }
}

TEST(extra_column_is_identified_by_heading_or_syntax) {
    ScalesimLayer v2 = read_layer_file(ctx, make_source(CONVOLUTIONS "c,9,9,3,3,4,8,1,2,\n")).items[0];
    assert_true(v2.row_stride == 1 && v2.column_stride == 2 && v2.batch == 1);
    assert_contains(get_warning(ctx, 0), "column stride");
    ScalesimLayer sparse = read_layer_file(ctx, make_source(CONVOLUTIONS "c,9,9,3,3,4,8,1,2:4,\n")).items[0];
    assert_int_equal(sparse.column_stride, 1);
    assert_contains(get_warning(ctx, 1), "sparsity is not modelled");
    const char *misspelled =
        "Layer,IFMAP Width,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides,"
        "Batch Size\nc,9,7,3,3,4,8,1,16\n";
    ScalesimLayer batched = read_layer_file(ctx, make_source(misspelled)).items[0];
    assert_true(batched.height == 9 && batched.width == 7 && batched.column_stride == 1 &&
                batched.batch == 16);
}

TEST(invalid_layer_error_has_line_and_field) {
    static const char *const cases[][2] = {
        {CONVOLUTIONS "\nlstm,1,B,1,1,H,H,1,", "f:3: field 3 (IFMAP Width): 'B' is not a number"},
        {CONVOLUTIONS "c,9,9,3", "f:2: field 5 (Filter Width) is missing"},
        {CONVOLUTIONS "c,9,2,3,3,1,1,1", "f:2: field 5 (Filter Width): '3' is more than the input's 2"},
        {CONVOLUTIONS "c,9,9,3,3,1,1,0", "f:2: field 8 (Strides): '0' is not an integer"},
        {CONVOLUTIONS "DP,9,9,3,3,2000000,1,1", "f:2: more than 100000 layers"},
        {CONVOLUTIONS "c,2e9,2e9,1,1,2e9,1,1", "f:2: the layer has an array of more than"},
        {"Layer,M,N,K\na,X,Y,Z", "f:2: field 2 (M): 'X' is not a number"},
        {"Layer,M,N,K\na,1,024,8,8", "f:2: field 3 (N): '024' looks like grouped thousands"},
        {"Layer;M;N;K\na;1.000;8;8", "f:2: field 2 (M): '1.000' looks like grouped thousands"},
        {"Layer,M,N,K\na,1,2,3\nb;1;2;3", "f:3: field 1 holds the whole row"},
        {"Layer,M,N,K\n", "f:1: no layers"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(expect_failure(ctx, parse_layers, (void *)cases[i][0]), cases[i][1]);
}

TEST(other_formats_are_not_layer_files) {
    assert_false(is_layer_file(make_source("HloModule m\nENTRY e { ROOT p = f32[1,2,3,4,5] parameter(0) }")));
    assert_false(is_layer_file(make_source("ENTRY e {\n ROOT p = f32[1,2,3,4,5] parameter(0)\n}")));
    assert_false(is_layer_file(make_source("{\"a\": [1,2,3,4,5]}")));
    assert_false(is_layer_file((Source){"f", "\n\0,1,2,3", 8}));
    assert_false(is_layer_file(make_source("")));
}

TEST(hlo_instructions_have_layer_names) {
    const char *hlo = convert_layer_file_to_hlo(
        ctx, make_source(CONVOLUTIONS "a b,224,224,7,7,3,64,2\na/b,128,13,1,13,1,512,1\n"
                                      "3DP,8,8,3,3,16,1,1\n"));
    assert_contains(hlo, "%a_b = bf16[1,109,109,64] convolution(");
    assert_contains(hlo, "%a_b.1 = bf16[128,512] dot(");
    assert_contains(hlo, "%layer_3DP.weights = bf16[3,3,1,16] parameter(5)");
    assert_contains(hlo, "feature_group_count=16");
}

TEST(config_gives_array_shape_and_warns_about_unmodeled_keys) {
    ScalesimConfig config = read_scalesim_config(
        ctx,
        make_source("\xef\xbb\xbf[architecture_presets]\r\narrayheight = 12 # rows\r\n  ArrayWidth:\t14 \r\n"
                    "Dataflow : OS\r\n; note\r\nBandwidth: 10,20\r\nSparsitySupport: false\r\n"
                    "InterfaceBandwidth: USER\r\nArayDepth: 3"));
    assert_true(config.row_count == 12 && config.column_count == 14);
    assert_string_equal(config.dataflow, "os");
    assert_int_equal(get_warning_count(ctx), 2);
    assert_contains(get_warning(ctx, 0), "DRAM stalls are not modelled");
    assert_contains(get_warning(ctx, 1), "f:9: 'ArayDepth'");
    assert_contains(expect_failure(ctx, parse_config, "[a]\nArrayHeight: wide"), "f:2: ArrayHeight: 'wide'");
    assert_contains(expect_failure(ctx, parse_config, "ArrayHeight: 4\nArrayHeight: 8"),
                    "f:2: ArrayHeight was already");
    assert_contains(expect_failure(ctx, parse_config, "ArrayHeight: 4\nArrayWidth: 8"),
                    "Dataflow is missing");
    assert_contains(expect_failure(ctx, parse_config, "\nArrayHeight 4"), "f:2: 'ArrayHeight 4' is not");
}

static void check_matrix(DenseMatrix table, const double *expected) {
    assert_true(table.row_count == 2 && table.column_count == 3);
    assert_memory_equal(table.values, expected, 6 * sizeof(double));
}

TEST(matrix_is_independent_of_csv_dialect) {
    static const char *const files[] = {
        "1.5,-2,3\n4,5,1.125\n",
        "a;b;c\r\n1,5;\xe2\x88\x92"
        "2;3\r\n\r\n4;5;1,125",
        "# savetxt\n1.500e+00 -2.000e+00 3.000e+00\n4.000e+00 5.000e+00 1.125e+00\n",
        ",0,1,2\n0,1.5,-2,3\n1,4,5,1.125\n",
    };
    for (int i = 0; i < COUNT_OF(files); i++)
        check_matrix(read_matrix_file(ctx, make_source(files[i])), (double[]){1.5, -2, 3, 4, 5, 1.125});
    static const char *const invalid_cases[][2] = {
        {"1,2\n3\n", "f:2: this row has 1 numbers"},
        {"#DIV/0!,2\n3,4\n", "f:1: field 1: '#DIV/0!' is not a number"},
        {"1;1,125\n", "f:1: field 2: '1,125' could have a decimal comma"},
    };
    for (int i = 0; i < COUNT_OF(invalid_cases); i++) {
        Source source = make_source(invalid_cases[i][0]);
        assert_contains(expect_failure(ctx, parse_matrix, &source), invalid_cases[i][1]);
    }
}

static Source build_npy_file(Context *ctx, const char *type, const char *order, const char *shape,
                             const char *data, size_t size) {
    const char *header =
        format_string(ctx, "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", type, order, shape);
    Buffer file = buffer_new(ctx);
    buffer_write(&file, (const char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)strlen(header), 0}, 10);
    buffer_puts(&file, header);
    buffer_write(&file, data, size);
    return (Source){"f", file.data, file.size};
}

TEST(npy_files_of_any_order_and_type_are_read) {
    const double expected[] = {1, -2, 3, 4, 5, 6};
    check_matrix(read_matrix_file(ctx, build_npy_file(ctx, "|i1", "False", "2, 3", "\1\376\3\4\5\6", 6)),
                 expected);
    check_matrix(
        read_matrix_file(ctx, build_npy_file(ctx, ">i2", "True", "2, 3", "\0\1\0\4\377\376\0\5\0\3\0\6", 12)),
        expected);
    const char *f16_data = "\0\x3c\0\xc0\0\x42\0\x44\0\x45\0\x46";
    check_matrix(read_matrix_file(ctx, build_npy_file(ctx, "<f2", "False", "2, 3", f16_data, 12)), expected);

    Source truncated = build_npy_file(ctx, "<f4", "False", "2, 3", f16_data, 12),
           vector = build_npy_file(ctx, "<f2", "False", "6,", f16_data, 12);
    Source objects = build_npy_file(ctx, "|O", "False", "2, 3", "", 0);
    assert_contains(expect_failure(ctx, parse_matrix, &truncated), "ends after 3 of its 6 numbers");
    assert_contains(expect_failure(ctx, parse_matrix, &vector), "a matrix has two dimensions");
    assert_contains(expect_failure(ctx, parse_matrix, &objects), "type '|O' cannot be read");
}

TEST(the_special_values_of_f16_keep_their_meaning) {
    const char *f16_data = "\0\x7e\0\x7c\0\xfc\1\0"; // NaN, infinity, minus infinity, the smallest subnormal
    const double *values =
        read_matrix_file(ctx, build_npy_file(ctx, "<f2", "False", "2, 2", f16_data, 8)).values;
    assert_true(isnan(values[0]));
    assert_true(values[1] == INFINITY && values[2] == -INFINITY);
    assert_true(values[3] == 0x1p-24);
}

TEST(heading_annotation_is_ignored_and_unknown_heading_warns) {
    ScalesimLayer annotated =
        read_layer_file(ctx, make_source("Name,K [depth],N (out),M (batch)\nq,7,5,3\n")).items[0];
    assert_true(annotated.height == 3 && annotated.filter_count == 5 && annotated.channel_count == 7);
    assert_int_equal(
        read_layer_file(ctx, make_source("op,tokens,inner,outer\nq,7,5,3\n")).items[0].filter_count, 5);
    assert_contains(get_warning(ctx, 2), "the one headed 'inner' is taken as N");
}

TEST(malformed_first_layer_is_not_skipped_as_a_title) {
    assert_contains(expect_failure(ctx, parse_layers, "q,2k,8,1e\nr,1,2,3"), "f:1: field 2 (M): '2k'");
    assert_contains(expect_failure(ctx, parse_layers, "\nq,M,8,8\nr,1,2,3"),
                    "f:2: this row has too few sizes");
    assert_contains(expect_failure(ctx, parse_layers, "q,8,8\nr,1,2,3"), "f:1: this row has too few sizes");
    assert_int_equal(read_layer_file(ctx, make_source("Run,12,of,May\nLayer,M,N,K\nr,1,2,3")).count, 1);
    assert_contains(get_warning(ctx, 0), "f:1: taken as a title");
}

TEST(non_utf8_warning_has_line_number) {
    read_layer_file(ctx, make_source("Layer,M,N,K\ncaf\xc3\xa9,1,2,3\n"));
    assert_int_equal(get_warning_count(ctx), 0);
    read_layer_file(ctx, make_source("Layer,M,N,K\ncaf\xe9,1,2,3\n"));
    assert_contains(get_warning(ctx, 0), "f:2: the text is not UTF-8");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gemm_layer_is_independent_of_csv_dialect),
        cmocka_unit_test(extra_column_is_identified_by_heading_or_syntax),
        cmocka_unit_test(invalid_layer_error_has_line_and_field),
        cmocka_unit_test(other_formats_are_not_layer_files),
        cmocka_unit_test(hlo_instructions_have_layer_names),
        cmocka_unit_test(config_gives_array_shape_and_warns_about_unmodeled_keys),
        cmocka_unit_test(matrix_is_independent_of_csv_dialect),
        cmocka_unit_test(the_special_values_of_f16_keep_their_meaning),
        cmocka_unit_test(npy_files_of_any_order_and_type_are_read),
        cmocka_unit_test(heading_annotation_is_ignored_and_unknown_heading_warns),
        cmocka_unit_test(malformed_first_layer_is_not_skipped_as_a_title),
        cmocka_unit_test(non_utf8_warning_has_line_number),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
