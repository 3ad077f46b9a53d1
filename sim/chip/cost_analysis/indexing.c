// The scalar unit processes the indices one at a time. It starts a DMA for a row in HBM, and a load and a
// store for a row in VMEM.
#include "chip/cost_analysis/algorithms.h"

#include <math.h>

#include "base/arithmetic.h"
#include "chip/layout.h"

static void add_index_cycles(const Chip *chip, double cycles, OpResourceUsage *usage) {
    usage->serial_cycles += cycles / get_cores_per_device(chip);
    usage->serial_note = "each index issues a separate small transfer";
}

void add_row_transfers(const Chip *chip, const Shape *table, const Shape *moved, double row_count,
                       RoleUsage *role_usage, OpResourceUsage *usage) {
    if (row_count < 1)
        return;
    double row_elements = (double)count_shape_elements(moved) / row_count;
    bool is_contiguous = table->rank > 2 && row_elements >= REGISTER_VALUES;
    // Any other row is one sublane of each tile that it crosses. Rows of a type narrower than 32 bits share
    // that sublane, so the vector unit has to extract one.
    double tile_count = is_contiguous ? 1 : fmax(1, ceil(row_elements / LANES));
    if (!is_contiguous && get_element_bits(table) < 32)
        role_usage->vector.shuffles += row_count * tile_count / SUBLANES;
    if (table->memory_space == SPACE_VMEM) {
        // A load keeps each value in its lane, so a single element must also cross the lanes.
        add_index_cycles(
            chip, row_count * (row_elements > 1 ? chip->vmem_row_cycles : chip->vmem_element_cycles), usage);
        return;
    }
    add_index_cycles(chip, row_count * chip->dma_descriptor_cycles, usage);
    if (table->memory_space == SPACE_HBM && !is_contiguous) {
        role_usage->traffic.run_count += row_count * tile_count;
        role_usage->traffic.read_bytes +=
            fmax(0, row_count * tile_count * chip->dma_gather_granule - (double)get_shape_bytes(moved));
    }
}

// Two indices may be equal, so each row is read, combined and written back before the next is read.
void add_row_updates(const Chip *chip, const Shape *table, const Shape *updates, double row_count,
                     RoleUsage *role_usage, OpResourceUsage *usage) {
    add_index_cycles(chip, row_count * chip->vmem_scatter_cycles, usage);
    if ((double)count_shape_elements(updates) <= row_count)
        return; // single elements are updated in a window of the table that is in VMEM
    add_row_transfers(chip, table, updates, row_count, role_usage, usage);
    add_row_transfers(chip, table, updates, row_count, role_usage, usage);
}

double count_indices(const Instruction *op, const Shape *indices) {
    int64_t vector_dimension = op->attributes->indexing ? op->attributes->indexing->index_vector_dim : 0;
    int64_t length = vector_dimension < indices->rank ? indices->dims[vector_dimension] : 1;
    return (double)count_shape_elements(indices) / (double)max_int(1, length);
}

// Whether each slice of several elements lies in a single lane, as in a narrow table that is stored
// transposed.
static bool is_column_gather(const Instruction *gather, double index_count) {
    const Shape *table = get_operand(gather, 0)->shape;
    IntList sizes = gather->attributes->slice_sizes;
    int lane = get_minor_dimensions(table).lane;
    return lane >= 0 && lane < sizes.count && sizes.items[lane] == 1 && table->dims[lane] > 1 &&
           (double)count_shape_elements(gather->shape) > index_count;
}

void add_gather_usage(const Chip *chip, const Instruction *gather, RoleUsage *role_usage,
                      OpResourceUsage *usage) {
    const Shape *table = get_operand(gather, 0)->shape;
    double index_count = count_indices(gather, get_operand(gather, 1)->shape);
    add_row_transfers(chip, table, gather->shape, index_count, role_usage, usage);
    // One transfer fetches the tiles that hold the column, and a second extracts it.
    if (table->memory_space != SPACE_VMEM && is_column_gather(gather, index_count))
        add_index_cycles(chip, index_count * chip->dma_descriptor_cycles, usage);
}

// Returns true if the indices offset a multi-element window along the minor dimension.
static bool has_lane_offsets(const Instruction *scatter) {
    const Shape *table = get_operand(scatter, 0)->shape;
    const IndexingDimensions *indexing = scatter->attributes->indexing;
    return indexing && int_list_contains(indexing->index_map, table->rank - 1) &&
           !int_list_contains(indexing->collapsed_dims, table->rank - 1);
}

void add_scatter_usage(const Chip *chip, const Instruction *scatter, RoleUsage *role_usage,
                       OpResourceUsage *usage) {
    int table_count = scatter->operands.count / 2;
    double index_count = count_indices(scatter, get_operand(scatter, table_count)->shape);
    // XLA expands such a scatter to a loop that slices an index, slices an update, and stores it.
    constexpr int OPS_PER_ITERATION = 3;
    if (has_lane_offsets(scatter))
        usage->serial_cycles +=
            index_count * OPS_PER_ITERATION * (chip->op_cycles + 2 * chip->dma_latency * chip->clock);
    VectorWork combiner = scatter->called.count ? count_computation_work(chip, scatter->called.items[0])
                                                : (VectorWork){.alu = 1};
    for (int i = 0; i < table_count; i++) {
        const Shape *table = get_operand(scatter, i)->shape;
        const Shape *updates = get_operand(scatter, table_count + 1 + i)->shape;
        double fraction =
            (double)count_shape_elements(updates) / fmax(1, (double)count_shape_elements(table));
        add_read(&role_usage->traffic, table, fraction);
        add_write(&role_usage->traffic, table, fraction);
        add_row_updates(chip, table, updates, index_count, role_usage, usage);
        add_vector_work(&role_usage->vector, &combiner, count_array_registers(updates));
    }
}
