// The journal of an interrupted sweep.
#include "fuzz/try_reader.h"
#include "report/json/journal.h"

static void check_input(Context *ctx, Source source) {
    read_journal(ctx, source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
