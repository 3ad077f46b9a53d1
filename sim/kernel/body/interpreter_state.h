// The state of one core's interpreter, shared by the files that execute instructions.
#pragma once

#include "kernel/body/interpreter.h"
#include "kernel/body/view.h"

typedef struct {
    bool is_in_hbm;
    int64_t count;         // of elements
    int64_t *elements;     // of SMEM; nullptr until the first write
    int64_t unknown_value; // the result of reading an unknown element
} BufferState;

typedef struct {
    Context *ctx;
    const InterpreterInputs *inputs;
    KernelExecution *execution;
    CoreTimeline timeline;
    int64_t *registers;    // by value
    View **views;          // by value
    bool *is_branch_taken; // by condition value, at its latest branch
    BufferState *buffers;
    int64_t grid[MAX_RANK];
    double remaining_instructions; // loops are extrapolated once it is negative
    IntList *unknown_offsets;      // while an index map runs: offsets of its unknown loads
} Interpreter;

static inline bool has_stopped(const Interpreter *interpreter) {
    return interpreter->inputs->stops_out_of_bounds && interpreter->execution->has_out_of_bounds_access;
}

// In execute.c.
void execute_region(Interpreter *interpreter, const KernelRegion *region);
int64_t resolve_length(Interpreter *interpreter, int64_t value,
                       int64_t fallback); // records an unknown length

// In execute_memory.c.
void initialize_buffers(Interpreter *interpreter);
View *get_view(Interpreter *interpreter, int64_t value);
int64_t read_operand_element(const Interpreter *interpreter, int operand_index, int64_t linear_index);
void execute_memory_instruction(Interpreter *interpreter, const KernelInstruction *instruction);
void add_view_traffic(const Interpreter *interpreter, Traffic *traffic, const View *view, bool is_write);

// In execute_grid.c. Runs steps [first, end) of the parallel axis, or all steps if there is none.
void execute_grid(Interpreter *interpreter, int64_t first, int64_t end);

// Returns the shape of the operand or result that backs `buffer`; nullptr for scratch.
const Shape *get_buffer_array(const Instruction *call, const KernelBuffer *buffer);
