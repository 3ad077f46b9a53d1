// Executes a StepGraph on integers, and tracks the provenance of every chunk.
#pragma once

#include "formats/network/step_graph.h"

constexpr int NO_CHUNK = -1;

// A chunk is valid if it is a sum of `term_count` copies of one chunk of the ranks' inputs.
typedef struct {
    union {
        uint64_t value; // if it is valid
        struct {
            int32_t first_invalid_step; // that read an unwritten chunk or mixed two; NO_STEP if unwritten
            int32_t added_chunk;        // the `input_chunk` that this step added, or NO_CHUNK if unwritten
        };
    };
    int64_t writer : 26;      // the last step that wrote it, or NO_STEP
    int64_t input_chunk : 24; // its terms' offset in the input buffers
    uint64_t term_count : 14; // 0 if it is invalid; saturates at one more than the rank count
} ChunkState;

// What a step did to one of its chunks. The addresses are indices into `memory`, or NO_CHUNK if unused.
typedef struct {
    int step, index;
    int64_t source, destination;
    ChunkState result;
} ChunkOperation;

typedef struct {
    Context *ctx;
    const StepGraph *graph;
    ChunkState *memory; // by rank: the input and the output, each as large as the whole buffer; then scratch
    void (*observer)(void *user_data, const ChunkOperation *operation); // may be nullptr
    void *user_data;
} StepInterpreter;

// In chunks, of all ranks.
int64_t get_memory_size(const StepGraph *graph);

// Returns the index in `memory` of a chunk of a rank.
int64_t locate_chunk(const StepGraph *graph, int rank, ChunkBuffer buffer, int offset);

// Sets each chunk of the inputs to what `get_input` returns, and executes the steps in `order`.
void interpret_steps(StepInterpreter *interpreter, const int32_t *order,
                     uint64_t (*get_input)(void *user_data, int rank, int chunk));
