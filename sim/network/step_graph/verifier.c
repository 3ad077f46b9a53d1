// Every input chunk is a random 64-bit integer, so a sum is correct only if it has each of its terms once.
// The provenance of an incorrect chunk then identifies the step that corrupted it.
#include "base/arithmetic.h"
#include "network/step_graph/interpreter.h"
#include "network/step_graph/steps.h"

constexpr int MAX_STORED_CHUNKS = 1 << 24;
constexpr int MAX_MOVED_CHUNKS = 1 << 25;

typedef struct {
    StepInterpreter interpreter;
    const int32_t *order;
    uint64_t *input_sums; // by chunk, over all ranks
    int input_chunk;      // that the incorrect chunk should come from
    // By rank, the first step that accesses `input_chunk`, if it overwrites it; or INPUT_READ, or NO_STEP.
    int *first_accesses;
} StepVerifier;

constexpr int INPUT_READ = -2;

static uint64_t generate_input(void *, int rank, int chunk) {
    uint64_t state = (uint64_t)rank << 32 | (uint64_t)chunk;
    return draw_random_bits(&state);
}

static bool is_summed(const StepGraph *graph) {
    return graph->kind != COLLECTIVE_ALL_GATHER && graph->kind != COLLECTIVE_ALL_TO_ALL;
}

// Returns the offset in the inputs that `chunk` of the output of `rank` must come from.
static int get_expected_input_chunk(const StepGraph *graph, int rank, int chunk) {
    int shard_size = get_shard_size(graph);
    if (graph->kind == COLLECTIVE_ALL_GATHER)
        return chunk % shard_size;
    if (graph->kind == COLLECTIVE_REDUCE_SCATTER || graph->kind == COLLECTIVE_ALL_TO_ALL)
        return rank * shard_size + chunk % shard_size;
    return chunk;
}

static uint64_t get_expected_value(const StepVerifier *verifier, int rank, int chunk) {
    const StepGraph *graph = verifier->interpreter.graph;
    int input_chunk = get_expected_input_chunk(graph, rank, chunk);
    return is_summed(graph) ? verifier->input_sums[input_chunk]
                            : generate_input(nullptr, chunk / get_shard_size(graph), input_chunk);
}

static void record_first_access(void *user_data, const ChunkOperation *operation) {
    StepVerifier *verifier = user_data;
    const StepGraph *graph = verifier->interpreter.graph;
    const GraphStep *step = &graph->steps.items[operation->step];
    int64_t input = locate_chunk(graph, step->rank, BUFFER_INPUT, verifier->input_chunk);
    int *access = &verifier->first_accesses[step->rank];
    if (*access != NO_STEP || (operation->source != input && operation->destination != input))
        return;
    *access =
        operation->source == input || step->flags & STEP_READ_DESTINATION ? INPUT_READ : operation->step;
}

// Executes the graph again, to find a rank whose term is lost before it is read.
static const char *explain_missing_terms(StepVerifier *verifier, int term_count) {
    Context *ctx = verifier->interpreter.ctx;
    const StepGraph *graph = verifier->interpreter.graph;
    verifier->first_accesses = NEW_ARRAY(ctx, int, graph->rank_count);
    for (int rank = 0; rank < graph->rank_count; rank++)
        verifier->first_accesses[rank] = NO_STEP;
    StepInterpreter observed = verifier->interpreter;
    observed.observer = record_first_access;
    observed.user_data = verifier;
    interpret_steps(&observed, verifier->order, generate_input);
    for (int rank = 0; rank < graph->rank_count; rank++) {
        int access = verifier->first_accesses[rank];
        if (access == NO_STEP)
            return format_string(ctx, "no step reads chunk %d of the input of rank %d", verifier->input_chunk,
                                 rank);
        if (access != INPUT_READ)
            return format_string(ctx, "%s overwrites chunk %d of its input before anything has read it",
                                 describe_step(ctx, graph, access), verifier->input_chunk);
    }
    return format_string(ctx, "it is the sum of only %d of the %d inputs", term_count, graph->rank_count);
}

// Returns why `actual` is incorrect, or nullptr if its provenance does not show that.
static const char *explain_incorrect_chunk(StepVerifier *verifier, ChunkState actual) {
    Context *ctx = verifier->interpreter.ctx;
    const StepGraph *graph = verifier->interpreter.graph;
    int term_count = actual.term_count, input_chunk = actual.input_chunk;
    int expected_term_count = is_summed(graph) ? graph->rank_count : 1;
    if (!term_count && actual.first_invalid_step == NO_STEP)
        return graph->is_in_place ? nullptr
                                  : "if the result is meant to replace the input, set inplace=\"1\"";
    if (!term_count && actual.added_chunk == NO_CHUNK)
        return format_string(ctx, "%s reads a chunk that nothing has written yet",
                             describe_step(ctx, graph, actual.first_invalid_step));
    if (!term_count)
        return format_string(ctx, "%s adds chunk %d of the inputs to chunk %d",
                             describe_step(ctx, graph, actual.first_invalid_step), actual.added_chunk,
                             input_chunk);
    if (input_chunk != verifier->input_chunk)
        return format_string(ctx, "it comes from chunk %d of the inputs, not chunk %d", input_chunk,
                             verifier->input_chunk);
    if (term_count > expected_term_count)
        return "too many inputs are added into it";
    return term_count < expected_term_count ? explain_missing_terms(verifier, term_count) : nullptr;
}

// Returns a description of the first incorrect chunk of the outputs, or nullptr.
static const char *find_incorrect_chunk(StepVerifier *verifier, bool is_reversed) {
    Context *ctx = verifier->interpreter.ctx;
    const StepGraph *graph = verifier->interpreter.graph;
    verifier->order = sort_steps(ctx, graph, is_reversed);
    interpret_steps(&verifier->interpreter, verifier->order, generate_input);
    for (int rank = 0; rank < graph->rank_count; rank++) {
        const ChunkState *output = verifier->interpreter.memory + locate_chunk(graph, rank, BUFFER_OUTPUT, 0);
        for (int chunk = 0; chunk < get_buffer_size(graph, BUFFER_OUTPUT); chunk++) {
            if (output[chunk].term_count && output[chunk].value == get_expected_value(verifier, rank, chunk))
                continue;
            const char *writer = "no step writes it";
            if (output[chunk].writer != NO_STEP)
                writer =
                    format_string(ctx, "%s wrote it last", describe_step(ctx, graph, output[chunk].writer));
            verifier->input_chunk = get_expected_input_chunk(graph, rank, chunk);
            const char *cause = explain_incorrect_chunk(verifier, output[chunk]);
            return format_string(ctx, "chunk %d of the output of rank %d is wrong, and %s%s%s", chunk, rank,
                                 writer, cause ? "; " : "", cause ? cause : "");
        }
    }
    return nullptr;
}

// Two opposite orders expose most missing dependencies, though not all.
static void verify_both_orders(Context *ctx, void *argument) {
    const StepGraph *graph = argument;
    const char *name = graph->file ? graph->file : graph->name;
    int64_t moved_count = 0;
    for (int i = 0; i < graph->steps.count; i++)
        moved_count += graph->steps.items[i].chunk_count;
    if (get_memory_size(graph) > MAX_STORED_CHUNKS || moved_count > MAX_MOVED_CHUNKS)
        fail(ctx, "%s: the limits are %d chunks in all the buffers, and %d in all the steps", name,
             MAX_STORED_CHUNKS, MAX_MOVED_CHUNKS);
    StepVerifier verifier = {.interpreter = {.ctx = ctx, .graph = graph},
                             .input_sums = NEW_ARRAY(ctx, uint64_t, graph->chunk_count)};
    for (int rank = 0; rank < graph->rank_count && is_summed(graph); rank++)
        for (int chunk = 0; chunk < graph->chunk_count; chunk++)
            verifier.input_sums[chunk] += generate_input(nullptr, rank, chunk);
    const char *forward_error = find_incorrect_chunk(&verifier, false);
    const char *reverse_error = find_incorrect_chunk(&verifier, true);
    const char *race = " in one of the orders that its steps allow, so a dependency is missing";
    if (forward_error || reverse_error)
        fail(ctx, "%s computes a wrong %s%s: %s", name, get_collective_name(graph->kind),
             forward_error && reverse_error ? "" : race, forward_error ? forward_error : reverse_error);
}

void verify_step_graph(Context *ctx, const StepGraph *graph) {
    StepGraph copy = *graph; // the argument of run_in_child_context() is not const
    run_in_child_context(ctx, verify_both_orders, &copy);
}
