// Each SparseCore tile processes a partition of the row indices, and transfers each row from or to HBM.
#include "chip/cost.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "chip/hbm.h"

constexpr int HBM_ACCESS_BYTES = 32;

typedef struct {
    double rows_read, rows_written, row_bytes; // random access
    Traffic sequential;                        // indices, results, updates
} Lookups;

static bool is_embedding_op(const Instruction *instruction) {
    const char *target = instruction->attributes->variant;
    return instruction->opcode == OP_CUSTOM_CALL && target && starts_with(target, "SparseDenseMatmul");
}

bool is_embedding_call(const Instruction *instruction) {
    return find_wrapped_op(instruction, is_embedding_op) != nullptr;
}

static bool is_lookup(const Instruction *instruction) {
    return instruction->opcode == OP_GATHER || instruction->opcode == OP_SCATTER ||
           is_embedding_op(instruction);
}

static bool is_marked_for_sparsecore(const Instruction *instruction) {
    const char *thread = instruction->attributes->thread,
               *type = get_frontend_attribute(instruction, COMPUTE_TYPE);
    return (thread && !strcmp(thread, "sparsecore")) || (type && starts_with(type, "sparse")) ||
           is_embedding_op(instruction);
}

bool is_sparsecore_op(const Chip *chip, const Instruction *instruction) {
    const Instruction *lookup = chip->sparsecores ? find_wrapped_op(instruction, is_lookup) : nullptr;
    return lookup && (is_marked_for_sparsecore(instruction) || is_marked_for_sparsecore(lookup));
}

// A scatter reads each row, combines it with its update and writes it back.
static Lookups count_indexed_lookups(const Instruction *op) {
    bool is_scatter = op->opcode == OP_SCATTER;
    int table_count = is_scatter ? op->operands.count / 2 : 1;
    const Shape *indices = get_operand(op, table_count)->shape,
                *values = is_scatter ? get_operand(op, table_count + 1)->shape : op->shape;
    int64_t index_dimension = op->attributes->indexing->index_vector_dim;
    double index_width = index_dimension < indices->rank ? (double)indices->dims[index_dimension] : 1;
    double row_count = (double)count_shape_elements(indices) / fmax(index_width, 1),
           bytes = (double)get_shape_bytes(values);
    Lookups lookups = {.rows_read = row_count * table_count,
                       .row_bytes = bytes / fmax(row_count, 1),
                       .sequential.read_bytes = (double)get_shape_bytes(indices)};
    if (is_scatter) {
        lookups.rows_written = lookups.rows_read;
        lookups.sequential.read_bytes += bytes * table_count;
    } else {
        lookups.sequential.written_bytes = bytes;
    }
    return lookups;
}

static const Shape *find_first_matrix(const Shape *shape) {
    while (shape->element_count)
        shape = shape->elements[0];
    return shape->rank == 2 && element_types[shape->type].kind == NUMBER_FLOAT ? shape : nullptr;
}

// The operands are a CSR matrix (row pointers, then an id, a sample and a gain per entry) and dense matrices
// as wide as the table. A gradient call returns the table and the optimizer state, updated in place.
static Lookups count_embedding_lookups(const Instruction *call) {
    bool is_gradient = strstr(call->attributes->variant, "Grad") != nullptr;
    const Shape *table = find_first_matrix(call->shape);
    Lookups lookups = {.sequential.written_bytes = is_gradient ? 0 : (double)get_shape_bytes(call->shape)};
    for (int i = 0; i < call->operands.count; i++) {
        const Shape *shape = get_operand(call, i)->shape;
        lookups.sequential.read_bytes += shape->rank == 1 ? (double)get_shape_bytes(shape) : 0;
        if (i == 1) // the ids
            lookups.rows_read = (double)count_shape_elements(shape);
    }
    lookups.row_bytes = table ? get_size_from_last(table, 0) * element_types[table->type].bits / 8 : 0;
    lookups.rows_written = is_gradient ? lookups.rows_read * fmax(call->shape->element_count, 1) : 0;
    lookups.rows_read += lookups.rows_written;
    return lookups;
}

OpCost estimate_sparsecore_cost(Context *ctx, const Chip *chip, const Instruction *instruction) {
    const Instruction *op = find_wrapped_op(instruction, is_lookup);
    if (!chip->sparsecores)
        fail(ctx,
             "%s is a SparseCore embedding call, and %s has sparsecore.count = 0; use a chip with "
             "SparseCores, or write the lookup as a gather",
             op->name, chip->generation);
    Lookups lookups = is_embedding_op(op) ? count_embedding_lookups(op) : count_indexed_lookups(op);
    OpCost cost = {.startup_s = chip->sparsecore_startup};
    double row_count = lookups.rows_read + lookups.rows_written;
    double row_bytes = ceil(lookups.row_bytes / HBM_ACCESS_BYTES) * HBM_ACCESS_BYTES;
    Traffic traffic = {.read_bytes = lookups.rows_read * row_bytes,
                       .written_bytes = lookups.rows_written * row_bytes,
                       .run_count = row_count};
    add_traffic(&traffic, &lookups.sequential, 1);
    cost.hbm_bytes = traffic.read_bytes + traffic.written_bytes;
    cost.hbm_s = estimate_hbm_time(chip, &traffic);
    double tile_count = (double)chip->sparsecores * chip->sparsecore_tiles / chip->devices;
    double cycles = row_count * chip->sparsecore_row_cycles + cost.hbm_bytes / chip->sparsecore_tile_bytes;
    cost.sparsecore_s = cycles / tile_count / chip->sparsecore_clock;
    double busy_s = fmax(cost.sparsecore_s, cost.hbm_s);
    cost.time_s = cost.startup_s + busy_s;
    if (cost.startup_s > busy_s)
        cost.bound = BOUND_LATENCY;
    else
        cost.bound = busy_s > cost.hbm_s ? BOUND_SPARSECORE : BOUND_HBM;
    return cost;
}
