// A collective algorithm as sends, receives and reductions of chunks, with dependencies. An MSCCL file and a
// traffic matrix are read into one, and a closed-form Schedule is lowered to one (network/step_graph/).
#pragma once

#include "base/file.h"
#include "base/list.h"
#include "hlo/collective_kind.h"

constexpr int MAX_GRAPH_RANKS = 4096;
constexpr int MAX_GRAPH_STEPS = 1 << 21;
constexpr int MAX_GRAPH_CHUNKS = 1 << 22;
constexpr int NO_STEP = -1;
constexpr int NO_PEER = -1;

typedef enum : uint8_t { BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_SCRATCH, CHUNK_BUFFER_COUNT } ChunkBuffer;

typedef struct {
    unsigned buffer : 2; // a ChunkBuffer
    int offset : 30;
} ChunkAddress;

// A step sums its operands (the first three flags), and writes the sum to each of its results (the next two).
enum : uint8_t {
    STEP_RECV = 1,
    STEP_READ_SOURCE = 2,
    STEP_READ_DESTINATION = 4,
    STEP_WRITE = 8,
    STEP_SEND = 16,
    STEP_AVOID_TWIST = 32, // its route does not use the wrap links of a twisted torus
};

// The first two are steps of the same rank. The third sends the message that this step receives.
enum { PREDECESSOR_PREVIOUS, PREDECESSOR_DEPENDENCY, PREDECESSOR_SENDER, PREDECESSOR_COUNT };

typedef struct {
    int32_t predecessors[PREDECESSOR_COUNT]; // each a step of the same phase, or NO_STEP
    ChunkAddress source, destination;
    int32_t chunk_count;
    int16_t rank, channel;
    // The ranks that its stream of steps sends to and receives from, or NO_PEER. Both are set in a ring.
    int16_t send_peer, receive_peer;
    uint8_t flags;
    uint8_t layout; // 0 for contiguous chunks; otherwise 1 + an index into the graph's `layouts`
} GraphStep;

// Runs of `run_length` chunks that are `chunk_stride` apart. The runs start `run_stride` apart.
typedef struct {
    int run_length, chunk_stride, run_stride;
} StridedLayout;

// Where an MSCCL file defines a step. The thread block of a <copy> is -1.
typedef struct {
    int32_t thread_block, index, line;
} StepLocation;

typedef struct StepGraph {
    const char *name;
    const char *file; // nullptr if it was lowered from a Schedule
    CollectiveKind kind;
    int rank_count, channel_count;
    int chunk_count; // of the whole buffer
    int scratch_chunk_count;
    bool is_in_place, is_pipelined;
    LIST(GraphStep) steps;
    // The index after each phase's last step. A rank completes its steps of one phase before any of the next.
    IntList phase_ends;
    LIST(StridedLayout) layouts;
    LIST(StepLocation) locations; // by step, for an MSCCL file
    // By chunk of the whole buffer, its offset in the scratch buffer, if the steps work on a permuted copy.
    const int32_t *scratch_offsets;
    // A traffic matrix has messages of any size, and no result to verify.
    double traffic_bytes;           // the maximum that a rank sends; 0 for any other graph
    LIST(double) traffic_fractions; // by step, of traffic_bytes
} StepGraph;

StepGraph *read_msccl(Context *ctx, Source source);
StepGraph *read_traffic(Context *ctx, Source source);

// Return MSCCL's name for a step's `flags` and for a collective `kind`, or nullptr if there is none.
const char *get_msccl_step_type(int flags);
const char *get_msccl_collective_name(CollectiveKind kind);

// Returns a step with no predecessors and no peers.
GraphStep create_step(int rank, int flags, ChunkAddress source, ChunkAddress destination, int chunk_count);

// Appends `step`, and returns its index.
int add_graph_step(Context *ctx, StepGraph *graph, GraphStep step);

// Appends `send`, and the step of its send_peer that receives the message with `receive_flags`. Returns the
// index of that second step.
int add_message_steps(Context *ctx, StepGraph *graph, GraphStep send, int receive_flags);

// Sets the sender of each receive of an MSCCL file. Fails if the two ends of a connection disagree.
void match_messages(Context *ctx, StepGraph *graph);

// Returns a description such as "step 2 of block 1 on rank 3 (line 40)".
const char *describe_step(Context *ctx, const StepGraph *graph, int step);

// Returns the size of a step's data as a fraction of the whole buffer.
static inline double get_step_fraction(const StepGraph *graph, int step) {
    if (graph->traffic_bytes > 0)
        return graph->traffic_fractions.items[step];
    return (double)graph->steps.items[step].chunk_count / graph->chunk_count;
}

// Returns the number of chunks in one rank's shard of the whole buffer.
static inline int get_shard_size(const StepGraph *graph) {
    return graph->chunk_count / graph->rank_count;
}

// Returns the size of `buffer` in chunks.
static inline int get_buffer_size(const StepGraph *graph, ChunkBuffer buffer) {
    if (buffer == BUFFER_SCRATCH)
        return graph->scratch_chunk_count;
    CollectiveKind sharded_kind = buffer == BUFFER_INPUT ? COLLECTIVE_ALL_GATHER : COLLECTIVE_REDUCE_SCATTER;
    return graph->kind == sharded_kind ? get_shard_size(graph) : graph->chunk_count;
}
