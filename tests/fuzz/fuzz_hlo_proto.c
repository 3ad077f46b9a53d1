// Fuzzes the reader of HLO protobufs.
#include "fuzz/read_program.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return run_program_if(size && data[0] == 0x0a, data, size);
}
