// Fuzzes the reader of a profile's .xplane.pb.
#include "fuzz/read_program.h"

#include "formats/profile/raw_profile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return run_program_if(is_xspace((Source){"", (const char *)data, size}), data, size);
}
