// Passes an untrusted saved result to every renderer and to diff.
#include <stdint.h>

#include "tpusim.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Returns true if `request` produced a report.
static bool render_and_free(tpusim_request *request) {
    static const char *const formats[] = {"text", "csv", "html", "trace", "xplane", "links"};
    tpusim_report *report;
    const char *rendered;
    bool succeeded = tpusim_execute(request, &report) == TPUSIM_OK;
    if (succeeded)
        for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
            tpusim_report_render(report, formats[i], &rendered, nullptr);
    tpusim_report_free(report);
    tpusim_request_free(request);
    return succeeded;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tpusim_request *report_request = tpusim_request_new("report");
    tpusim_request_set_data(report_request, "fuzzed", data, size);
    tpusim_request_set_width(report_request, (int)(size % 100));
    if (!render_and_free(report_request))
        return 0; // diff would read the input as a program, which other fuzzers cover

    tpusim_request *diff = tpusim_request_new("diff");
    tpusim_request_set_data(diff, "fuzzed", data, size);
    tpusim_request_set_input(diff, "tests/fuzz/seeds/saved_result/run.json");
    tpusim_request_set(diff, "fail-above", "5%");
    render_and_free(diff);
    return 0;
}
