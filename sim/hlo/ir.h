// The intermediate representation: a module of computations of instructions, as in XLA.
//
// A module that a reader returns has been verified (operand counts, shapes, attribute ranges, no call
// cycles), so later passes index it without bounds checks. It is then read-only, and threads share it.
#pragma once

#include "base/groups.h"
#include "hlo/opcode.h"
#include "hlo/shape.h"

constexpr int MAX_CALL_DEPTH = 100;
constexpr int MAX_LITERAL_ELEMENTS = 1 << 20;

typedef struct Instruction Instruction;
typedef struct Computation Computation;
typedef LIST(Instruction *) InstructionList;
typedef LIST(Computation *) ComputationList;

typedef struct {
    IntList lhs_batch, lhs_contracting, rhs_batch, rhs_contracting;
    IntList lhs_ragged, rhs_group; // ragged-dot
} DotDimensions;

typedef struct {
    int64_t size, stride, pad_low, pad_high, lhs_dilate, rhs_dilate;
    bool reversed;
} WindowDimension;

// XLA's ConvolutionDimensionNumbers. Spatial dimensions are in the order of the window.
typedef struct {
    int input_batch, input_feature, kernel_input, kernel_output, output_batch, output_feature;
    IntList input_spatial, kernel_spatial, output_spatial;
    int64_t feature_groups, batch_groups; // at least 1
} ConvolutionDimensions;

typedef struct {
    int64_t start, limit, stride;
} SliceDimension;

typedef struct {
    int64_t low, high, interior;
} PadDimension;

// For gather; scatter's attributes of the same meaning are in brackets.
typedef struct {
    IntList window_dims;    // offset_dims (update_window_dims)
    IntList collapsed_dims; // collapsed_slice_dims (inserted_window_dims)
    IntList index_map;      // start_index_map (scatter_dims_to_operand_dims)
    IntList operand_batching, index_batching;
    int64_t index_vector_dim;
} IndexingDimensions;

// Block scaling and structured sparsity of one operand of a dot or a convolution. The `_operand` fields are
// operand indices, with 0 for none.
typedef struct {
    int64_t scale_operand, zero_point_operand; // per block: real value = (value - zero point) * scale
    int64_t indices_operand;                   // positions of a sparse operand's nonzero values
    int64_t nonzero_count, block_size;         // N:M sparsity; both are 0 for a dense operand
    int64_t sparse_dimension;
} OperandEncoding;

typedef struct {
    const char *key, *value; // the value without its quotes or escapes
} FrontendAttribute;

// Opcode-specific attributes. Instructions share them, so copy before modifying.
typedef struct {
    IntList dimensions;     // also iota_dimension
    IntList slice_sizes;    // of gather and dynamic-slice; also fft_length
    IntList shifts;         // of a shuffle, one for each of its dimensions
    IntList slice_elements; // per slice of an in-place permute; otherwise empty
    LIST(SliceDimension) slice;
    LIST(PadDimension) padding;
    LIST(WindowDimension) window;
    const DotDimensions *dot;
    const ConvolutionDimensions *convolution;
    const IndexingDimensions *indexing;
    const OperandEncoding *encodings; // of a matmul's lhs and rhs, or nullptr; see get_operand_encoding()
    int precision_passes; // bf16 passes for f32 operands: 0 or 1 by default, 3 for high, 6 for highest

    int exponent_bits, mantissa_bits; // of reduce-precision
    bool is_stable;                   // of sort

    // Fusion kind ("kLoop"), comparison direction ("LT"), fft type, custom-call target, or random algorithm.
    const char *variant;
    const char *thread; // async_execution_thread, such as "sparsecore" or "host"; else nullptr

    // Replica groups of a collective, its start, or a device-to-device send or recv. Ids are always global
    // device ids, replica * partitions + partition. Equal groups are interned.
    const Groups *groups;
    int64_t channel;       // 0 if there is none
    bool has_dynamic_root; // the last operand of a broadcast or a reduce is its root, and not data
    bool host_transfer;
    bool has_side_effect; // of a custom call; after sim/compiler, also of control flow that contains one
    bool cross_program_prefetch; // a copy-start of an entry parameter; timed unless it copies to CMEM

    bool has_value; // a scalar or splat constant
    double value;
    // The literal of a constant, if present and can_store_literal(shape), in row-major order and normalized
    // by wrap_integer(). Otherwise empty.
    IntList elements;

    // Counts declared in the input: a kernel's cost_estimate, or a profile's counts for a fusion without a
    // body.
    bool has_declared_cost;
    double declared_flops, declared_transcendentals, declared_bytes;
    const char *declared_category; // a profile's hlo_category, or nullptr

    // JSON text, or nullptr. It can hold the compiler's estimated_cycles, which no prediction may read.
    const char *backend_config;
    LIST(FrontendAttribute) frontend;
} Attributes;

constexpr int UNKNOWN_TRIP_COUNT = -1;
constexpr int VARYING_TRIP_COUNT = -2; // depends on the device, the caller or an outer loop's iteration

struct Instruction {
    const char *name; // without the %
    Opcode opcode;
    int index; // in its computation
    const Shape *shape;
    InstructionList operands;
    // to_apply or calls; body then condition; select then scatter; or the branches, true before false.
    // A fusion from a profile without bodies has none.
    ComputationList called;
    int64_t number; // parameter number; tuple index; k of topk; a while's trip count, or one of the above
    const Attributes *attributes; // never nullptr
    const char *unknown_opcode;   // the name, for OP_UNKNOWN
    const char *op_name;          // from the metadata, or nullptr
    const char *source_file;      // of the user's program, or nullptr
    int source_line;
    int line, column;          // in the HLO text; 0 for other formats
    const Instruction *origin; // the input module's instruction that the compiler copied, or nullptr
};

struct Computation {
    const char *name;
    int index;                    // in the module
    InstructionList instructions; // in topological order; in a scheduled module, execution order
    InstructionList parameters;   // by number
    Instruction *root;
    const char *thread; // execution_thread, or nullptr
};

typedef enum : int {
    STAGE_UNPARTITIONED, // sharded, with global shapes; cannot be simulated
    STAGE_PER_DEVICE,    // one device's program, before any back end
    STAGE_OTHER_BACKEND, // compiled for a CPU or a GPU
    STAGE_TPU,           // compiled for a TPU, by XLA or by sim/compiler
} CompileStage;

// An entry parameter, or one element of a tuple parameter, whose buffer an output may alias.
typedef struct {
    int64_t parameter;
    int64_t element; // -1 for the whole parameter
} Donation;

typedef struct {
    const char *name;
    const char *file; // for messages
    CompileStage stage;
    int replicas, partitions;     // at least 1
    ComputationList computations; // callees before callers
    Computation *entry;
    LIST(Donation) donations; // from input_output_alias and buffer_donor
    IntList mesh;             // the declared logical mesh, outermost axis first, or empty
} Module;

extern const Attributes no_attributes;

// Returns an instruction that belongs to no computation yet. `operands` is copied.
Instruction *create_instruction(Context *ctx, const char *name, Opcode opcode, const Shape *shape, int count,
                                Instruction *const *operands);

void append_instruction(Context *ctx, Computation *computation, Instruction *instruction);

// Returns `instruction`, or an op in its fusion, call or async body, that satisfies `matches`; else nullptr.
const Instruction *find_wrapped_op(const Instruction *instruction, bool (*matches)(const Instruction *));

// The frontend attribute that offloads an op to a SparseCore.
constexpr char COMPUTE_TYPE[] = "_xla_compute_type";

// A frontend attribute of an op that a profile shows only in part, so that its time is a lower bound.
constexpr char INCOMPLETE_IN_PROFILE[] = "tpusim_incomplete";

static inline Instruction *get_operand(const Instruction *instruction, int index) {
    return instruction->operands.items[index];
}

static inline OpKind get_op_kind(const Instruction *instruction) {
    return opcodes[instruction->opcode].kind;
}

// Returns true for a while, conditional or call, which run their computations op by op, unlike a fusion.
static inline bool is_control_flow(const Instruction *instruction) {
    return get_op_kind(instruction) == KIND_CALL && instruction->opcode != OP_FUSION;
}

// Fusions read from a profile may have no body.
static inline bool is_fusion_with_body(const Instruction *instruction) {
    return instruction->opcode == OP_FUSION && instruction->called.count;
}

static inline const Instruction *strip_bitcasts(const Instruction *value) {
    while (value->opcode == OP_BITCAST)
        value = get_operand(value, 0);
    return value;
}

static inline int get_module_device_count(const Module *module) {
    return module->replicas * module->partitions;
}

// Returns the collective that `opcode` is or starts, such as OP_ALL_REDUCE; else OP_UNKNOWN.
Opcode get_collective_opcode(Opcode opcode);

// Returns true if `collective` supports use_global_device_ids.
bool has_global_ids_flag(Opcode collective);

// Returns true if the shape of `start` is (operands, result, ...). An all-reduce-start's may be only its
// result.
bool has_operands_in_shape(const Instruction *start);

// The frontend attribute that overrides XLA's tile sizes for a ragged dot.
#define RAGGED_TILING "ragged_dot_tiling"

// `operand_index` is 0 or 1.
OperandEncoding get_operand_encoding(const Instruction *matmul, int operand_index);

// Returns true if the while `body` returns element `index` of the loop state unchanged.
bool is_loop_invariant_element(const Computation *body, int64_t index);

// Returns true for a non-scalar integer or pred array of at most MAX_LITERAL_ELEMENTS.
bool can_store_literal(const Shape *shape);

const char *get_opcode_name(const Instruction *instruction);
bool is_custom_call(const Instruction *instruction, const char *target);
const char *get_frontend_attribute(const Instruction *instruction, const char *key); // nullptr if absent
Position get_instruction_position(const Module *module, const Instruction *instruction);
