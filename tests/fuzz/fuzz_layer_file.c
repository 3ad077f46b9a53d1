// SCALE-Sim layer files, and their conversion to HLO.
#include <stdlib.h>

#include "formats/scalesim/scalesim.h"
#include "fuzz/try_reader.h"

static void check_input(Context *ctx, Source source) {
    is_layer_file(source);
    if (!*convert_layer_file_to_hlo(ctx, source))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
