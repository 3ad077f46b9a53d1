// One op as a dataflow graph, with nested fusions inlined and each node annotated with the fraction that is
// used.
#pragma once

#include "hlo/ir.h"

// The part of a matmul that a value feeds. The LHS and RHS may be reread per tile. ROLE_EPILOGUE covers the
// result and all other values, which are accessed once.
typedef enum : int { ROLE_LHS, ROLE_RHS, ROLE_EPILOGUE, OPERAND_ROLE_COUNT } OperandRole;

typedef struct {
    const Instruction *instruction;
    int first_edge;
    bool is_input;    // an operand of the op: read, not computed
    double fraction;  // of its elements that the results use
    double run_count; // contiguous runs that slices read from it
    OperandRole role;
    bool has_arithmetic_user; // as opposed to data movement or the MXU
} OpNode;

typedef struct {
    int node_index;
    const Shape *shape; // from the op's result, with its memory space
} OpGraphOutput;

typedef struct {
    LIST(OpNode) nodes; // in topological order
    IntList edges;
    LIST(OpGraphOutput) results; // excludes pass-through values and collectives' results
    int matmul_index;            // the node with the most FLOPs, or -1
    IntList frames;              // stack: the node of each instruction being inlined
} OpGraph;

// Fills `graph`, reusing its memory. `op` is a fusion with a body, or any single op.
void build_op_graph(Context *ctx, OpGraph *graph, const Instruction *op);

// Returns how many HBM directions (read, write: 0 to 2) the op accesses at an offset computed at run time.
int count_dynamic_hbm_directions(const OpGraph *graph);

static inline OpNode *get_node_operand(const OpGraph *graph, const OpNode *node, int index) {
    return &graph->nodes.items[graph->edges.items[node->first_edge + index]];
}
