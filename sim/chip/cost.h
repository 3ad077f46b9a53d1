// The cost model of one HLO instruction on one device.
#pragma once

#include "chip/assumption.h"
#include "hlo/ir.h"
#include "machine/chip.h"

typedef enum : int { BOUND_LATENCY, BOUND_MXU, BOUND_VPU, BOUND_HBM, BOUND_PCIE, BOUND_SPARSECORE } Bound;

typedef struct KernelReport KernelReport;
typedef struct TiledMatmul TiledMatmul;

// Times assume no contention. The engine extends them when HBM or PCIe bandwidth is shared.
typedef struct {
    double time_s;    // total; 0 for an op that does not run
    double startup_s; // the part of time_s before any data moves
    // Busy time of each unit, at most time_s - startup_s. vpu_s covers all vector work.
    double mxu_s, vpu_s, sparsecore_s, hbm_s, to_host_s, from_host_s;
    double flops;         // useful matmul FLOPs, including a kernel's
    double hbm_bytes;     // including padding and repeated reads
    double on_chip_bytes; // of the operands and results that are in VMEM or CMEM
    Bound bound;
    CostBounds bounds;          // on time_s, given the model's assumptions
    const char *note;           // the cause of the bottleneck, or nullptr
    const KernelReport *kernel; // set for a kernel that was timed from its body
    const TiledMatmul *tiles;   // set for a tiled matmul
    // The op, or one inside it, that is timed by its bytes for lack of a model; time_s is then a lower bound.
    const Instruction *unmodeled_op;
} OpCost;

// Frontend attribute of a copy-start that blocks a matmul: the FLOPs of that matmul, for OpCost.note.
constexpr char CONSUMER_FLOPS[] = "served_flops";

// Returns the bytes accessed in VMEM. HBM traffic is staged in VMEM, so it counts as a write and a read.
static inline double compute_vmem_bytes(const OpCost *cost) {
    return 2 * cost->hbm_bytes + cost->on_chip_bytes;
}

typedef struct ChipModel ChipModel;

// If `is_cycle_level` (--step), tiles are simulated as events and the MXU cycle by cycle, on at most
// `max_thread_count` threads; 0 means one per host core.
ChipModel *create_chip_model(Context *ctx, const Chip *chip, bool is_cycle_level, int max_thread_count);

// Returns false if `instruction` cannot be a Pallas kernel. A cheap filter in front of sim/kernel.
bool can_be_kernel(const Instruction *instruction);

// Accepts any instruction except while, call, conditional, a collective or a done; collectives inside a
// fusion are excluded. Each array is in its shape's memory space. For a copy-start or an async-start, returns
// the cost of the asynchronous work. Warns about unmodeled ops.
OpCost estimate_chip_op_cost(ChipModel *model, const Instruction *instruction);

// Returns true if `chip` offloads `instruction` from the TensorCore to a SparseCore.
bool is_sparsecore_op(const Chip *chip, const Instruction *instruction);

// Returns the sustained host transfer bandwidth of one device, in bytes per second.
static inline double get_host_bandwidth(const Chip *chip) {
    return chip->pcie_bandwidth * chip->pcie_efficiency / chip->devices;
}

// Returns the bytes of one device's VMEM available to buffers that are live between ops. The remainder is
// scoped memory for each op's tiles.
double get_resident_vmem_bytes(const Chip *chip);

// The cost of an embedding lookup or update on the SparseCore. `instruction` satisfies is_sparsecore_op() or
// is_embedding_call().
OpCost estimate_sparsecore_cost(Context *ctx, const Chip *chip, const Instruction *instruction);

// Returns true if `instruction` is, or wraps, one of XLA's SparseDenseMatmul custom calls.
bool is_embedding_call(const Instruction *instruction);
