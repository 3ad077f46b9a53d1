// Runs a reader on a fuzzer's bytes. The reader may reject them, but must not crash, leak or hang.
#pragma once

#include "base/file.h"

typedef struct {
    void (*read)(Context *, Source);
    const uint8_t *data;
    size_t size;
} ReaderCall;

static inline void invoke_reader(Context *ctx, void *argument) {
    const ReaderCall *call = argument;
    call->read(ctx, (Source){"input", copy_string(ctx, (const char *)call->data, call->size), call->size});
}

static inline int try_reader(void (*read)(Context *, Source), const uint8_t *data, size_t size) {
    Context *ctx = context_new();
    if (ctx)
        context_try(ctx, invoke_reader, &(ReaderCall){read, data, size});
    context_free(ctx);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
