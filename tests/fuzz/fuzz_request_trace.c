// Traces of requests.
#include <stdlib.h>

#include "formats/table/request_trace.h"
#include "fuzz/try_reader.h"

static void check_input(Context *ctx, Source source) {
    RequestLoad load =
        read_request_trace(ctx, source, (RequestTraceOptions){.max_requests = MAX_REQUEST_COUNT}).load;
    for (int i = 0; i < load.requests.count; i++) {
        const InferenceRequest *request = &load.requests.items[i];
        if (request->input_length < 1 || request->output_length < 1 ||
            (i && request->arrival_s < request[-1].arrival_s))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
