// Utilities for passes: user lists, new instructions and computations, and dead code elimination. A pass may
// modify only a module from copy_module() or inline_and_simplify().
#pragma once

#include "base/map.h"
#include "hlo/ir.h"

// After calls are inlined.
constexpr int MAX_EXPANDED_INSTRUCTIONS = 5000000;
[[noreturn]] void fail_too_many_instructions(Context *ctx, const Module *module);

// The variant of a reshape that cannot be fused.
constexpr char UNFUSED[] = "unfused";
bool is_unfused_reshape(const Instruction *instruction);

// The frontend attribute of a reduce-scatter that is a chunk of a collective matmul, and so is asynchronous.
constexpr char COLLECTIVE_MATMUL_CHUNK[] = "collective_matmul";

// A module under construction.
typedef struct {
    Context *ctx;
    Module *module;
    Map names;
    int64_t next_suffix;
} ModuleRewriter;

// Returns `name`, with a numeric suffix if it is already used.
const char *make_unique_name(ModuleRewriter *rewriter, const char *name);
// Returns `name` with a new numeric suffix. Faster than make_unique_name(); for names that no report shows.
const char *make_numbered_name(ModuleRewriter *rewriter, const char *name);

const char *append_suffix(Context *ctx, const char *name, const char *suffix);

// Creates an instruction with the metadata of `origin`, and its name followed by `suffix`.
Instruction *create_instruction_from(ModuleRewriter *rewriter, const Instruction *origin, const char *suffix,
                                     Opcode opcode, const Shape *shape, int count,
                                     Instruction *const *operands);
Instruction *create_tuple_from(ModuleRewriter *rewriter, const Instruction *origin, InstructionList elements);
Instruction *create_get_tuple_element(ModuleRewriter *rewriter, Instruction *tuple, int index);
Instruction *create_allocate_buffer(ModuleRewriter *rewriter, const Instruction *origin,
                                    const Shape *shape); // AllocateBuffer

// Returns a clone with its own operand and callee lists.
Instruction *copy_instruction(Context *ctx, const Instruction *instruction);
Attributes *get_mutable_attributes(Context *ctx, Instruction *instruction);

Computation *create_computation(ModuleRewriter *rewriter, const char *name);

// Adds a parameter of `value`'s shape to a computation that is being built.
Instruction *append_parameter(ModuleRewriter *rewriter, Computation *computation, const Instruction *value);

// Wraps `transfer` in an async-start, which it returns, and turns `transfer` into the async-done.
Instruction *convert_to_async(ModuleRewriter *rewriter, Instruction *transfer);

// Returns a mutable deep copy.
Module *copy_module(Context *ctx, const Module *module);

// Lists the computations that the entry reaches, callees first.
void collect_computations(ModuleRewriter *rewriter);
// Reverses collect_computations(), so that passes can add computations and it can run again.
void reset_computation_list(ModuleRewriter *rewriter);

// Returns the distinct users of each instruction in schedule order, indexed by instruction.
InstructionList *find_users(Context *ctx, const Computation *computation);

// Makes users read replacement[i] in place of instruction i, where that is not nullptr.
void replace_uses(Computation *computation, Instruction *const *replacement, int count);

// Removes instructions that neither the root nor a side effect depends on, lists new live instructions, and
// renumbers all in a stable topological order.
void eliminate_dead_code(Context *ctx, Computation *computation);

bool has_side_effect(const Instruction *instruction);
bool is_nop(const Instruction *instruction);
bool is_host_copy(const Instruction *instruction);
bool contains_matmul(const Instruction *instruction); // a matmul or an output fusion
