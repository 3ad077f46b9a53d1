// tpusim systolic through the public API, against hand calculations and SCALE-Sim's results.
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "formats/table/matrix_file.h"

#define TWO_BY_TWO                                                                                           \
    "systolic --array 2x2 --inputs traces/systolic/inputs.csv --weights traces/systolic/weights.csv"

static json_t *run_systolic_command(Context *ctx, const char *options) {
    return run_command_json(ctx, format_string(ctx, "systolic %s", options), nullptr);
}

TEST(two_by_two_product_matches_hand_calculation) {
    json_t *report = run_command_json(ctx, TWO_BY_TWO " --watch", nullptr);
    assert_int_equal(get_number(report, "cycles"), 6);
    assert_int_equal(json_array_size(get_json(report, "screens")), 7);
    assert_contains(get_string(report, "screens.4"), "| 3 x [5] | 1 x [6] |");
    assert_contains(get_string(report, "screens.4"), "|  sum 19 |    fill |");
    assert_string_equal(run_command_output(ctx, TWO_BY_TWO, nullptr, "product"), "19,22\n43,50\n");
}

TEST(output_stationary_shows_its_ten_cycles_of_computing_and_four_of_readout) {
    json_t *report = run_systolic_command(ctx, "--array 4x4 --gemm 4x4x4 --dataflow os --stepper reference");
    assert_int_equal(get_number(report, "stream_cycles") + get_number(report, "drain_cycles"), 10);
    assert_int_equal(get_number(report, "cycles"), 14);
    assert_int_equal(
        get_number(run_systolic_command(ctx, "--array 4x4 --gemm 4x4x4 --dataflow os --scalesim"), "cycles"),
        9);
}

static void check_cycle_trace(const json_t *report, const json_t *run, double cycles) {
    const json_t *frames = get_json(run, "frames");
    double product[5][7] = {{0}}, busy_pe_count = 0;
    assert_int_equal(json_array_size(frames), cycles + 1);
    for (size_t cycle = 0; cycle < json_array_size(frames); cycle++) {
        const json_t *outputs = get_json(json_array_get(frames, cycle), "outputs");
        busy_pe_count += get_number(json_array_get(frames, cycle), "busy_cells");
        for (size_t i = 0; i < json_array_size(outputs); i++) {
            const json_t *output = json_array_get(outputs, i);
            product[(int)get_number(output, "1")][(int)get_number(output, "2")] = get_number(output, "0");
        }
    }
    if (get_number(report, "array.input_rows_per_cycle") == 1)
        assert_int_equal(busy_pe_count, 5 * 7 * 4);
    for (size_t i = 0; i < 5 * 7; i++) {
        const json_t *row = json_array_get(get_json(report, "product.values"), i / 7);
        assert_int_equal(product[i / 7][i % 7], json_number_value(json_array_get(row, i % 7)));
    }
}

TEST(cycle_trace_ends_with_product_after_closed_form_cycles) {
    static const char *const arrays[] = {"3x2", "1x1", "2x3 --shadow-weights on",
                                         "3x3 --input-rows-per-cycle 2 --weight-rows-per-cycle 2"};
    for (int i = 0; i < COUNT_OF(arrays); i++) {
        json_t *report =
            run_systolic_command(ctx, format_string(ctx, "--gemm 5x7x4 --watch --html %s --array %s",
                                                    get_scratch_path(ctx, "page.html"), arrays[i]));
        for (int run = 0; run < 3; run++)
            check_cycle_trace(report, get_json(report, format_string(ctx, "film.runs.%d", run)),
                              get_number(report, format_string(ctx, "dataflows.%d.cycles", run)));
    }
}

TEST(both_steppers_give_one_checksum_and_the_seed_changes_it) {
    const char *line = "--array 8x8 --gemm 70x9x20 --dtype fp8";
    const char *simd_checksum =
        get_string(run_systolic_command(ctx, format_string(ctx, "%s --step", line)), "layers.0.checksum");
    assert_int_equal(strlen(simd_checksum), 8);
    assert_string_equal(
        get_string(run_systolic_command(ctx, format_string(ctx, "%s --stepper reference", line)),
                   "layers.0.checksum"),
        simd_checksum);
    assert_string_not_equal(
        get_string(run_systolic_command(ctx, format_string(ctx, "%s --step --seed 2", line)),
                   "layers.0.checksum"),
        simd_checksum);
}

TEST(generation_sets_array_shape_and_int8_rate) {
    json_t *bf16 = run_systolic_command(ctx, "--on v6e --gemm 8192x8192x8192");
    json_t *int8 = run_systolic_command(ctx, "--on v6e-8 --gemm 8192x8192x8192 --dtype int8");
    double published = 918e12 / 2; // of one of its two MXUs
    assert_near(2 * get_number(bf16, "macs") / get_number(bf16, "time_s"), published, 0.01);
    assert_near(2 * get_number(int8, "macs") / get_number(int8, "time_s"), 2 * published, 0.01);
}

TEST(product_is_saved_as_npy_and_rounding_is_reported) {
    const char *inputs = write_scratch_file(ctx, "a.csv", "257,-1\n"),
               *weights = write_scratch_file(ctx, "b.csv", "1,0.5\n3,4\n");
    const char *out = get_scratch_path(ctx, "c.NPY");
    json_t *report = run_systolic_command(
        ctx, format_string(ctx, "--inputs %s --weights %s --product %s", inputs, weights, out));
    assert_contains(get_string(report, "warnings.0"), "1 of its values changed in rounding to bf16");
    Source file = read_source(ctx, out);
    DenseMatrix table = read_matrix_file(ctx, file);
    assert_int_equal(file.size, 128 + 2 * 4);
    assert_true(table.row_count == 1 && table.values[0] == 253 && table.values[1] == 124);
    assert_contains(run_command_error(
                        ctx,
                        format_string(ctx, "systolic --inputs %s --weights %s --dtype int8", inputs, weights),
                        nullptr),
                    "row 1, column 1: 257 does not fit int8");
    assert_contains(
        run_command_error(ctx, format_string(ctx, "systolic --inputs %s --weights %s", weights, inputs),
                          nullptr),
        "both are K");
}

TEST(exceeded_limit_is_an_error_or_warning) {
    assert_contains(run_command_error(ctx, "systolic --gemm 8x8x8 --watch", nullptr), "try --array 4x4");
    assert_contains(run_command_error(ctx, "systolic --gemm 2000000000x99999x99999 --step", nullptr),
                    "the limit is");
    assert_contains(run_command_error(ctx, "systolic --gemm 8x0x8", nullptr), "expected 3 sizes");
    assert_contains(run_command_error(ctx, "systolic --array 4x4", nullptr), "give one of");
    json_t *report = run_systolic_command(ctx, "--array 4096x4096 --gemm 16384x16384x16384 --step");
    assert_string_equal(get_string(report, "method"), "control");
    assert_contains(get_string(report, "warnings.0"), "without values");
    assert_int_equal(get_number(report, "cycles"), 16 * (3 * 4096 + 16384 - 2));
}

// The expected values are those that SCALE-Sim 3.0.0 writes for this GEMM.
TEST(reports_match_scalesim_columns_and_values) {
    const char *line = "systolic --array 8x4 --gemm 7x5x9 --dataflow is --scalesim";
    assert_contains(run_command_output(ctx, line, nullptr, "compute-report"),
                    "Compute Util %,\n0,, 91, 0, 10.8173076923077, 49.21875, 9.46514423076923,\n");
    StringList lines = split_string(ctx, run_command_output(ctx, line, nullptr, "access-report"), '\n');
    StringList headings = split_string(ctx, lines.items[0], ','),
               row = split_string(ctx, lines.items[1], ',');
    assert_true(headings.count == 20 && row.count == 20);
    assert_string_equal(headings.items[6], "SRAM Filter Reads");
    assert_string_equal(format_string(ctx, "%s %s %s", row.items[3], row.items[6], row.items[9]), "63 90 70");
}

// `row` is a row of cycles.csv.
static void check_scalesim_case(Context *ctx, const char **row) {
    const char *layer = !strcmp(row[3], "gemm")
                            ? format_string(ctx, "g,%s,%s,%s,", row[4], row[5], row[6])
                            : format_string(ctx, "c,%s", join_strings(ctx, (StringList){row + 7, 7, 7}, ","));
    json_t *report = run_systolic_command(
        ctx, format_string(ctx, "--array %sx%s --dataflow %s --layers %s --scalesim --stepper control",
                           row[0], row[1], row[2], write_scratch_file(ctx, "layer.csv", layer)));
    static const struct {
        const char *key;
        int column;
        double scale;
    } metrics[] = {{"m", 4, 1},
                   {"k", 6, 1},
                   {"cycles", 14, 1},
                   {"mapping_efficiency", 17, 100},
                   {"cell_utilization", 18, 100},
                   {"compute_utilization", 19, 100},
                   {"input_reads", 20, 1},
                   {"weight_reads", 21, 1},
                   {"output_writes", 22, 1}};
    for (int i = 0; i < COUNT_OF(metrics); i++) {
        double actual = metrics[i].scale * get_number(get_json(report, "layers.0"), metrics[i].key);
        double expected = strtod(row[metrics[i].column], nullptr);
        assert_near(actual, expected, 0.51e-4 / expected); // the table has four decimals
    }
}

TEST(recorded_scalesim_cases_match) {
    StringList lines =
        split_string(ctx, read_source(ctx, get_shared_path(ctx, "scalesim/cycles.csv")).data, '\n');
    assert_true(lines.count > 45);
    for (int i = 1; i <= 45; i++)
        check_scalesim_case(ctx, split_string(ctx, lines.items[i], ',').items);
}

TEST(scalesim_layer_files_are_read_unmodified) {
    static const struct {
        const char *name;
        int layer_count;
        double last_k;
    } files[] = {
        {"GEMM_mnk_NCF", 12, 1},
        {"GEMM_mnk_gpt2", 6, 3072},
        {"conv_nets_MobileNet_4k_non_dw", 15, 1024},
        {"conv_nets_Resnet50", 54, 2048},
        {"conv_nets_UNet_maestro", 23, 64},
        {"conv_nets_alexnet", 5, 3456},
        {"conv_nets_mobilnet_paper", 28, 1024},
        {"dlrm_dlrm_fwd", 8, 512},
        {"llama_llama3b", 51, 4096},
        {"mlperf_NCF_recommendation", 8, 16},
        {"mlperf_Resnet50", 54, 2048},
        {"sparsity_gemm", 2, 16},
        {"translation_gpt2", 6, 3072},
    };
    for (int i = 0; i < COUNT_OF(files); i++) {
        const char *path = get_shared_path(ctx, format_string(ctx, "scalesim/files/%s.csv", files[i].name));
        json_t *report =
            run_systolic_command(ctx, format_string(ctx, "--layers %s --array 128x128 --scalesim", path));
        assert_int_equal(json_array_size(get_json(report, "layers")), files[i].layer_count);
        assert_int_equal(get_number(report, format_string(ctx, "layers.%d.k", files[i].layer_count - 1)),
                         files[i].last_k);
        if (strstr(path, "Resnet50"))
            assert_int_equal(get_number(report, "cycles"), 876832);
    }
    const char *symbolic_file = get_shared_path(ctx, "scalesim/files/CSV_LSTM.csv");
    assert_contains(
        run_command_error(ctx, format_string(ctx, "systolic --layers %s", symbolic_file), nullptr),
        ":2: field 3");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_by_two_product_matches_hand_calculation),
        cmocka_unit_test(output_stationary_shows_its_ten_cycles_of_computing_and_four_of_readout),
        cmocka_unit_test(cycle_trace_ends_with_product_after_closed_form_cycles),
        cmocka_unit_test(both_steppers_give_one_checksum_and_the_seed_changes_it),
        cmocka_unit_test(generation_sets_array_shape_and_int8_rate),
        cmocka_unit_test(product_is_saved_as_npy_and_rounding_is_reported),
        cmocka_unit_test(exceeded_limit_is_an_error_or_warning),
        cmocka_unit_test(reports_match_scalesim_columns_and_values),
        cmocka_unit_test(recorded_scalesim_cases_match),
        cmocka_unit_test(scalesim_layer_files_are_read_unmodified),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
