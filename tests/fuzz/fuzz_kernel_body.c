// The input is the HLO of a kernel call, a null byte and the kernel's bytecode, which is lowered and
// interpreted.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/mosaic/mlir.h"
#include "formats/program.h"
#include "fuzz/try_reader.h"
#include "kernel/body/interpreter.h"

static void check_input(Context *ctx, Source source) {
    size_t text_size = strlen(source.data) + 1;
    if (text_size > source.size)
        return;
    const MlirModule *body = read_mlir_bytecode(ctx, source.data + text_size, source.size - text_size);
    const Instruction *call = parse_program_text(ctx, source.name, source.data)->entry->root;
    Chip chip = load_chip(ctx, "v5p");
    OperandData *operands = NEW_ARRAY(ctx, OperandData, call->operands.count);
    InterpreterInputs inputs = {&chip, lower_kernel(ctx, &chip, body, call), call, operands,
                                .instruction_budget = 2e4};
    KernelExecution execution =
        interpret_with_assumed_lengths(ctx, &inputs, operands, interpret_kernel(ctx, &inputs));
    if (execution.totals.time_s < 0 ||
        !isfinite(execution.totals.time_s + execution.totals.hbm_bytes + execution.totals.flops))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
