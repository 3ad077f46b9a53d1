// A DeviceAssignmentProto.
#include "fuzz/try_reader.h"
#include "machine/topology_proto.h"

static void check_input(Context *ctx, Source source) {
    read_device_assignment(ctx, source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
