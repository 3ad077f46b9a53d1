// Traces of requests.
#include <string.h>

#include "base/text.h"
#include "formats/table/request_trace.h"
#include "support/testing.h"

#define SEEDS "tests/fuzz/seeds/request_trace/"

constexpr RequestTraceOptions DEFAULT_OPTIONS = {.max_requests = MAX_REQUEST_COUNT};

static RequestTrace parse_trace(Context *ctx, const char *text, RequestTraceOptions options) {
    return read_request_trace(ctx, load_source_from_memory(ctx, "trace", text, strlen(text)), options);
}

TEST(the_three_formats_give_the_same_requests) {
    static const char *const files[] = {SEEDS "azure.csv", SEEDS "burstgpt.csv", SEEDS "mooncake.jsonl"};
    static const double expected[][3] = {{0, 700, 40}, {1.5, 1500, 12}, {4, 90, 230}};
    for (int file = 0; file < COUNT_OF(files); file++) {
        RequestLoad load = read_request_trace(ctx, read_source(ctx, files[file]), DEFAULT_OPTIONS).load;
        assert_int_equal(load.requests.count, 3);
        for (int i = 0; i < 3; i++) {
            assert_near(load.requests.items[i].arrival_s, expected[i][0], 1e-6);
            assert_near(load.requests.items[i].input_length, expected[i][1], 0);
            assert_near(load.requests.items[i].output_length, expected[i][2], 0);
        }
    }
}

TEST(spreadsheet_export_is_read_and_sorted_by_arrival) {
    const char *text = "\xef\xbb\xbfMy trace\r\n\r\ngeneratedtokens;Timestamp;Context "
                       "Tokens\r\n5;2,5;60\r\n;;\r\n7;1;80\r\n";
    RequestLoad load =
        read_request_trace(ctx, load_source_from_memory(ctx, "t.csv", text, strlen(text)), DEFAULT_OPTIONS)
            .load;
    assert_int_equal(load.requests.items[0].input_length, 80);
    assert_near(load.requests.items[1].arrival_s, 1.5, 0);
}

TEST(mooncake_hash_ids_are_shared_prefixes) {
    json_t *report =
        run_command_json(ctx, "serve llama3-8b --on v6e-1 --dataset-path " SEEDS "mooncake.jsonl", nullptr);
    assert_near(get_number(report, "tokens.reused"), 512, 0);
}

#define AZURE "TIMESTAMP,ContextTokens,GeneratedTokens\n"

TEST(each_format_and_unit_gives_a_gap_of_two_and_a_half_seconds) {
    static const char *const cases[][3] = {
        {"Mooncake", "milliseconds", "timestamp,input_length,output_length\n100,9,3\n2600,9,3\n"},
        {"Mooncake", "seconds", "Timestamp (s),input_length,output_length\n1,9,3\n3.5,9,3\n"},
        {"Azure", "microseconds", "timestamp_us,ContextTokens,GeneratedTokens\n0,9,3\n2500000,9,3\n"},
        {"Azure", "milliseconds", AZURE "1700000000000,9,3\n1700000002500,9,3\n"},
        {"Azure", "dates", AZURE "2025-06-01 11:59:59 AM,9,3\n2025-06-01 12:00:01.5 PM,9,3\n"},
        {"Azure", "dates", AZURE "6/13/2025 11:59:59 PM,9,3\n6/14/2025 12:00:01.5 AM,9,3\n"},
        {"Azure", "dates", AZURE "2025-06-01T10:00:00Z,9,3\n2025-06-01T15:30:02.5+05:30,9,3\n"},
        {"Vidur", "seconds", "arrived_at,num_prefill_tokens,num_decode_tokens\n0,9,3\n2.5,9,3\n"},
        {"Splitwise", "seconds",
         "request_id,request_type,application_id,arrival_timestamp,batch_size,prompt_size,token_size\n"
         "0,2,0,1.0,1,9,3\n1,2,0,3.5,1,9,3\n"},
        {"Qwen-Bailian", "seconds",
         "{\"chat_id\": 1, \"timestamp\": 1, \"input_length\": 9, \"output_length\": 3}\n"
         "{\"chat_id\": 2, \"timestamp\": 3.5, \"input_length\": 9, \"output_length\": 3}\n"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        RequestTrace trace = parse_trace(ctx, cases[i][2], DEFAULT_OPTIONS);
        assert_string_equal(trace.format.name, cases[i][0]);
        assert_string_equal(trace_time_unit_names[trace.format.time_unit], cases[i][1]);
        assert_near(trace.load.requests.items[1].arrival_s, 2.5, 1e-6);
        assert_int_equal(trace.load.requests.items[1].input_length, 9);
        assert_int_equal(trace.load.requests.items[1].output_length, 3);
    }
}

TEST(block_size_is_inferred_and_64_bit_ids_stay_distinct) {
    RequestLoad load =
        parse_trace(ctx,
                    "{\"chat_id\": 0, \"timestamp\": 0, \"input_length\": 150, \"output_length\": 1, "
                    "\"hash_ids\": [18446744073709551614, 18446744073709551615, 9000000000000000000]}\n"
                    "{\"timestamp\": 1, \"input_length\": 64, \"output_length\": 1, "
                    "\"hash_ids\": [9000000000000000000]}\n",
                    DEFAULT_OPTIONS)
            .load;
    assert_int_equal(load.block_size, 64);
    const int64_t *ids = load.requests.items[0].hash_ids.items;
    assert_true(ids[0] != ids[1]);
    assert_true(ids[2] == load.requests.items[1].hash_ids.items[0]);
}

TEST(options_state_the_unit_and_the_report_names_it) {
    const char *command =
        "serve transformer --layers 2 --d-model 256 --heads 2 --on v6e-1 --dataset-path %s %s";
    const char *path =
        write_scratch_file(ctx, "a.csv", "timestamp,input_length,output_length\n0,9,3\n40,9,3\n");
    json_t *report = run_command_json(ctx, format_string(ctx, command, path, "--trace-time-unit s"), nullptr);
    assert_near(get_number(report, "duration_s"), 40, 0.01);
    assert_string_equal(get_string(report, "load.trace.format"), "Mooncake");
    assert_string_equal(get_string(report, "load.trace.time_unit"), "seconds");
    path = write_scratch_file(ctx, "b.csv", "num_prefill_tokens,num_decode_tokens\n9,3\n9,3\n");
    report = run_command_json(ctx, format_string(ctx, command, path, "--request-rate 0.1"), nullptr);
    assert_near(get_number(report, "duration_s"), 20, 0.01);
}

TEST(invalid_trace_error_has_line_number) {
    static const char *const cases[][2] = {
        {"a,b\n1,2\n", ":1: expected the columns"},
        {"TIMESTAMP,ContextTokens,GeneratedTokens\n1,2,3\n2,-4,3\n", ":3: -4 is not a count"},
        {"TIMESTAMP,ContextTokens,GeneratedTokens\n01/02/2024 10:00,2,3\n", "the year first"},
        {"timestamp,input_length,output_length\n0.5,2,3\n1.25,2,3\n", "give --trace-time-unit"},
        {"arrived_at (min),num_prefill_tokens,num_decode_tokens\n1,2,3\n", "a time's unit"},
        {"id,arrival_timestamp,prompt_size,token_size\n0,1,2,3\nTotal,1,2,3\n", ":3: a row of totals"},
        {"[{\"timestamp\": 0, \"input_length\": 1, \"output_length\": 1}]", "expected JSON Lines"},
        {"time,input_length,output_length\n0,2,3\n700,2,3\n", "give --trace-time-unit"},
        {"Timestamp (min),ContextTokens,GeneratedTokens\n1,2,3\n", "a time's unit"},
        {AZURE "2025-11-02 01:59:00 PDT,2,3\n2025-11-02 01:01:00 PST,2,3\n", ":3: the time zone changes"},
        {AZURE "2025-11-02 01:59:00,2,3\n17,2,3\n", ":3: the times mix"},
        {"{\"timestamp\": 0, \"input_length\": 900, \"output_length\": 1, \"hash_ids\": [1, 2, 3, 4]}\n"
         "{\"timestamp\": 0, \"input_length\": 9000, \"output_length\": 1, \"hash_ids\": [1, 2, 3]}",
         "give --trace-block-size"},
        {"TIMESTAMP,ContextTokens,GeneratedTokens\n1,2\n", ":2: the row has 2 fields"},
        {"{\"timestamp\": 0, \"input_length\": 1, \"output_length\": 1}\n\n{\"timestamp\": 0}",
         ":3: expected a number as input_length"},
    };
    const char *path = get_scratch_path(ctx, "trace");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_file(ctx, path, cases[i][0], strlen(cases[i][0]));
        assert_contains(
            run_command_error(ctx, format_string(ctx, "serve llama3-8b --on v6e-1 --dataset-path %s", path),
                              nullptr),
            cases[i][1]);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_three_formats_give_the_same_requests),
        cmocka_unit_test(spreadsheet_export_is_read_and_sorted_by_arrival),
        cmocka_unit_test(mooncake_hash_ids_are_shared_prefixes),
        cmocka_unit_test(each_format_and_unit_gives_a_gap_of_two_and_a_half_seconds),
        cmocka_unit_test(block_size_is_inferred_and_64_bit_ids_stay_distinct),
        cmocka_unit_test(options_state_the_unit_and_the_report_names_it),
        cmocka_unit_test(invalid_trace_error_has_line_number),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
