// SCALE-Sim configurations.
#include <stdlib.h>

#include "formats/scalesim/scalesim.h"
#include "fuzz/try_reader.h"

static void check_input(Context *ctx, Source source) {
    ScalesimConfig config = read_scalesim_config(ctx, source);
    if (config.row_count < 1 || config.column_count < 1 || !config.dataflow)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
