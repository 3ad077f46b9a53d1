// The harness of the program format fuzzers: passes the bytes to `inspect` and, if that succeeds, to `run`.
#pragma once

#include <stdint.h>

#include "tpusim.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline bool execute_on_bytes(const char *command, const char *slice, const uint8_t *data,
                                    size_t size) {
    tpusim_request *request = tpusim_request_new(command);
    tpusim_request_set_data(request, "fuzzed", data, size);
    if (slice)
        tpusim_request_set(request, "on", slice);
    if (slice && size % 3 == 0)
        tpusim_request_set(request, "timeline", nullptr);
    tpusim_report *report;
    const char *text;
    bool accepted = tpusim_execute(request, &report) == TPUSIM_OK;
    if (accepted)
        tpusim_report_render(report, "text", &text, nullptr);
    tpusim_report_free(report);
    tpusim_request_free(request);
    return accepted;
}

// Returns -1 unless `is_expected_format`, which makes libFuzzer keep the input out of the corpus.
static inline int run_program_if(bool is_expected_format, const uint8_t *data, size_t size) {
    static const char *const slices[] = {"v4-16", "v5p-16", "v6e-8", "tpu7x-8"};
    if (!is_expected_format)
        return -1;
    if (execute_on_bytes("inspect", nullptr, data, size))
        execute_on_bytes("run", slices[size % 4], data, size);
    return 0;
}
