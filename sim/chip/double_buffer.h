// The double-buffered pipeline, in closed form and stepped. While step i computes, DMAs prefetch the input
// blocks of step i + 1 and write back the output blocks of step i - 1. Matmuls, vector ops and Pallas kernels
// all run this way.
#pragma once

#include <stdint.h>

// Returns the elapsed time of `transfer_s` of DMAs overlapped with `compute_s` of compute. `overlap_loss` is
// the fraction that stalls add when the two are equal.
double estimate_steady_state_time(double transfer_s, double compute_s, double overlap_loss);

// The time of `step_count` equal steps, whose totals are `transfer_s` and `compute_s`. Nothing overlaps the
// `fill_drain_s` of transfers in the prologue and the epilogue, or the compute of one step.
double estimate_pipeline_time(double transfer_s, double compute_s, double fill_drain_s, double step_count,
                              double overlap_loss);

// Caller-defined handle of a DMA; 0 is none. Among DMAs in one direction, tokens increase with completion
// time.
typedef double DmaToken;

typedef enum : uint8_t { PIPELINE_PROLOGUE, PIPELINE_STEADY_STATE, PIPELINE_EPILOGUE } PipelinePhase;

// The caller sets the first three fields, and zeroes the rest.
typedef struct {
    bool is_input, is_output, is_double_buffered;
    bool block_changes;    // between the current step and the next
    DmaToken latest_dma;   // of either buffer
    DmaToken blocking_dma; // output only: the DMA that frees the next step's buffer
} PipelineOperand;

// The callbacks that execute and time the steps. `operand` is an index into run_pipeline()'s `operands`.
typedef struct {
    // Selects the operand's block for `step`, and returns whether it differs from the previous step's.
    bool (*select_block)(void *user_data, int operand, int64_t step);
    DmaToken (*start_dma)(void *user_data, int operand, int64_t step);
    void (*wait_for_dmas)(void *user_data, PipelinePhase phase, DmaToken input, DmaToken output);
    void (*compute)(void *user_data, int64_t step);
    // Optional. Called before the first step and after each. Returns false to skip to the epilogue.
    bool (*advance)(void *user_data, int64_t completed_step_count);
} PipelineCallbacks;

// Steps the pipeline. A block is transferred only when it changes. `step_count` is at least 1.
void run_pipeline(const PipelineCallbacks *callbacks, void *user_data, PipelineOperand *operands,
                  int operand_count, int64_t step_count);
