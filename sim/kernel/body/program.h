// A kernel's body as bytecode for the interpreter. Scalar ops are kept for evaluation. Each basic block of
// vector ops is timed once and becomes one instruction.
#pragma once

#include "hlo/scalar.h"
#include "kernel/body/bundles.h"

// A register holds an integer, or an unknown value that encodes the operand it depends on.
constexpr int64_t UNKNOWN_DATA = INT64_MIN; // plus 1 + the index of the source operand
constexpr int MAX_BUFFERS = 4096;
constexpr int MAX_TRACKED_ELEMENTS = 1 << 23; // of a buffer whose scalars the interpreter keeps

static inline bool is_unknown(int64_t value) {
    return value <= UNKNOWN_DATA + MAX_BUFFERS;
}

// `result`, `a`, `b` and `c` are MLIR value ids, which index registers or memory views. -1 is none.
typedef enum : int {
    KERNEL_OP_SCALAR,  // result = scalar_op(a, b, c)
    KERNEL_OP_LOAD,    // result = a[list], in SMEM
    KERNEL_OP_STORE,   // a[list] = b
    KERNEL_OP_SLICE,   // result = a sliced at the offsets in list; dynamic sizes follow them
    KERNEL_OP_RESHAPE, // result = a, cast to the type of result
    KERNEL_OP_DEVICE_ID,
    KERNEL_OP_GRID_SIZE,   // of axis a
    KERNEL_OP_BASIC_BLOCK, // basic_blocks[a]
    KERNEL_OP_REGION,      // regions[0]
    KERNEL_OP_IF,          // results = a ? regions[0] : regions[1]; list: mutually exclusive branches
    KERNEL_OP_FOR,         // regions[0] from a to b with step c; list: initial values
    KERNEL_OP_WHILE,       // regions[1] while regions[0] yields true; list: initial values
    KERNEL_OP_DMA,         // from a to b on device c; signals list[0] and list[1]
    KERNEL_OP_SIGNAL,      // semaphore a by b, on device c
    KERNEL_OP_WAIT,        // for semaphore a to reach b, or the bytes of c
} KernelOpcode;

typedef struct KernelRegion KernelRegion;

typedef struct {
    KernelOpcode opcode;
    ScalarOp scalar_op;
    int32_t result, a, b, c;
    IntList list, results;
    const KernelRegion *regions[2];
} KernelInstruction;

struct KernelRegion {
    LIST(KernelInstruction) instructions;
    IntList arguments, results;
    double longest_path_s; // through its basic blocks, counting each loop body once
};

typedef struct {
    CoreWork work;
    CoreTime time;
} BasicBlock;

typedef enum : int { MEMORY_HBM, MEMORY_VMEM, MEMORY_SMEM, MEMORY_SEMAPHORES } KernelMemory;

// A kernel argument or a scratch allocation.
typedef struct {
    int64_t value;
    const MlirType *type;
    KernelMemory memory;
    int operand_index, result_index; // in the custom call, or -1
    bool is_pipelined;               // the grid pipeline transfers it
    bool is_used;
    int buffer_count;              // 2 if double-buffered
    const KernelRegion *index_map; // nullptr if the block is the whole array
    bool is_element_indexed;       // index_map returns element offsets, not block indices
    IntList block_shape;
} KernelBuffer;

typedef struct {
    const char *name;
    const MlirModule *module;
    int64_t *initial_registers; // by value: constants, and otherwise unknown
    const KernelRegion *body;
    IntList grid;      // MLIR_DYNAMIC for a size that an operand gives
    int parallel_axis; // that the cores of a megacore divide, or -1
    LIST(KernelBuffer) buffers;
    int argument_buffer_count; // arguments come first in `buffers`
    LIST(BasicBlock) basic_blocks;
    double allocated_bytes;      // peak VMEM that the body allocates
    double max_live_value_bytes; // of the largest computed value with several uses
    bool is_remote;              // it sends or signals to other devices
    StringList unknown_ops;
} KernelProgram;

// On failure, the message is a clause about the kernel, such as "it has no function".
const KernelProgram *lower_kernel(Context *ctx, const Chip *chip, const MlirModule *module,
                                  const Instruction *call);
