// The tile trace of a kernel.
#pragma once

#include "kernel/body/interpreter.h"
#include "kernel/report.h"

// The inputs for interpreting a kernel again, and the results of the first execution.
struct KernelReplay {
    InterpreterInputs inputs;
    double time_s, instruction_count;
    int slowest_core;
};

// Traces the slowest core. `time_s` is the op's duration. Returns false if the execution is empty or too
// long.
bool trace_kernel(TileTrace *trace, const KernelReport *kernel, double time_s);

// Returns the index in TileTrace.operands of the kernel's `buffer`, or NO_OPERAND.
int find_traced_operand(const KernelProgram *kernel, int buffer);

// Returns the row and column, in its operand, of the block with the indices `index`.
TracedBlock locate_block(const InterpreterInputs *inputs, int buffer, const int64_t *index,
                         int64_t sequence_number);
