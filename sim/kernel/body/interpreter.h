// Interprets a kernel's grid on one device: indices, branches, loops and DMAs, but not vector data.
#pragma once

#include "chip/assumption.h"
#include "chip/cost.h"
#include "kernel/body/timeline.h"
#include "kernel/report.h"

// The upper bound on an assumed length.
typedef enum : uint8_t { LENGTH_LIMITED_BY_ARRAY, LENGTH_CLAMPED, LENGTH_UNBOUNDED } LengthLimit;

// The known or assumed values of one operand of the call.
typedef struct {
    const double *values; // or nullptr
    // If `is_assumed`, `values` is nullptr and element i is `first + i * step`.
    bool is_assumed;
    int64_t first, step;
    LengthLimit length_limit;
} OperandData;

typedef struct {
    const Chip *chip;
    const KernelProgram *kernel;
    const Instruction *call;
    const OperandData *operands;
    double instruction_budget; // per core; loops are then extrapolated
    int64_t device;
    bool stops_out_of_bounds; // stop at an out-of-bounds access, or when out of budget
    // Unknown conditions take the shorter branch, unknown DMA sizes are 1, and unknown block indices repeat.
    bool minimizes_work;
    const KernelBuffer *recorded_buffer; // a result whose scalars are tracked even in HBM, or nullptr
} InterpreterInputs;

// A dependence on unknown data is an operand index, or one of these.
constexpr int NO_DEPENDENCE = -2;
constexpr int COMPUTED_DEPENDENCE = -1;

typedef struct {
    KernelTotals totals; // times are those of the slower core; bytes and FLOPs are the device's
    int core_count;      // active cores
    int slowest_core;
    int64_t device;
    double instruction_count; // interpreted
    bool is_extrapolated, has_out_of_bounds_access;
    bool has_unknown_trip_count; // a loop ran once because its bound is unknown
    bool has_unknown_index;      // an index map loaded an unknown value
    int branch_dependence;       // the first; the longer side was taken
    int length_dependence;       // the first; a loop ran once, or a DMA moved its whole extent
    int target_count;
    RemoteTarget targets[MAX_REMOTE_TARGETS];
} KernelExecution;

// Runs in a child context, so no memory remains allocated in `ctx`.
KernelExecution interpret_kernel(Context *ctx, const InterpreterInputs *inputs);

// The buffer of result `index`, if the scalar unit can write it: whole in SMEM, or in HBM by DMAs from SMEM.
const KernelBuffer *find_scalar_result(const KernelProgram *kernel, const Instruction *call, int index);

// The elements that the kernel leaves in that buffer, with UNKNOWN_DATA for those that depend on data or were
// not written. nullptr if it writes none, or if unknown data controls a loop or a branch.
const double *record_kernel_result(Context *ctx, InterpreterInputs inputs, const KernelBuffer *buffer);

// Interprets `core` again, and records its events in `trace`.
void trace_core(Context *ctx, const InterpreterInputs *inputs, int core, TileTrace *trace);

// Returns the result of a KERNEL_OP_SCALAR instruction.
int64_t evaluate_scalar_instruction(const KernelInstruction *instruction, const int64_t *registers);

// Assumed values for the lengths that a kernel reads from data that the user has not specified.

constexpr int MAX_ASSUMED_LENGTH = 1 << 24;

// Makes operands[index] a table of lengths, or of offsets, in which each length is `length`.
void set_assumed_length(const InterpreterInputs *inputs, OperandData *operands, int index, int64_t length);

// Interprets the kernel with each table that controls a loop or a DMA set to the largest values that stay in
// bounds. `operands` is inputs->operands, and receives the assumed values. `execution` is the result without
// them.
KernelExecution interpret_with_assumed_lengths(Context *ctx, const InterpreterInputs *inputs,
                                               OperandData *operands, KernelExecution execution);

// Bounds a kernel's time by interpreting its body again with the extreme values of its unknown data.
// `execution` is the estimate for `inputs`. Covers lengths, conditions, block indices and unknown ops.
CostBounds compute_kernel_bounds(Context *ctx, const InterpreterInputs *inputs,
                                 const KernelExecution *execution);

// Widens `bounds` to include the kernel's time with `operands` in place of inputs->operands.
void add_alternative_bound(Context *ctx, const InterpreterInputs *inputs, const KernelExecution *execution,
                           const OperandData *operands, CostBounds *bounds);

double get_kernel_time(const Chip *chip, const KernelExecution *execution);

// Converts a kernel's remote DMAs to permutes that the engine schedules on the links.
// `execution` is that of device 0 on entry, and that of the slowest device on return.
void find_kernel_sends(Context *ctx, InterpreterInputs inputs, int device_count, KernelExecution *execution,
                       KernelReport *report);

// Converts an execution to an OpCost and a KernelReport.
// report->name and report->sends are already set. Warns if the kernel exceeds its VMEM limit.
OpCost summarize_kernel(Context *ctx, const InterpreterInputs *inputs, const KernelExecution *execution,
                        KernelReport *report);
