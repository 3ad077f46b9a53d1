// The values of the small integer arrays that control a kernel or a ragged collective. They come from the
// user, from the program's constants, or from the assumption that group sizes are equal.
#pragma once

#include "hlo/ir.h"
#include "kernel/data/user_values.h"

typedef struct OperandValues OperandValues;

// `source_module` is the module before compilation. Fails if a pattern of `user_values` matches nothing in
// it.
OperandValues *create_operand_values(Context *ctx, UserValuesList user_values, const Module *source_module);

// Returns the elements of result `index` of a kernel `call`, or nullptr. An element may be UNKNOWN_ELEMENT.
typedef const double *(*KernelResultEvaluator)(void *user_data, const Instruction *call, int index);

// In the results of a kernel: an element that it did not write, or that depends on data.
constexpr double UNKNOWN_ELEMENT = -0x1p63;

// Lets values pass through kernels that compute tables for other kernels.
void set_kernel_result_evaluator(OperandValues *values, KernelResultEvaluator evaluator, void *user_data);

// Returns the elements of operand `index` of `user`, or nullptr if they depend on run-time data. `user` is an
// instruction of the source module or the compiler's copy of one.
const double *get_operand_elements(OperandValues *values, const Instruction *user, int index);

// Sets `branch` and returns true if the user's values determine which branch `conditional` takes.
bool find_user_selected_branch(OperandValues *values, const Instruction *conditional, int *branch);

// How rows are split among groups whose sizes are unknown. The first is the estimate; the others are
// extremes.
typedef enum : uint8_t {
    GROUPS_EVEN,
    GROUPS_FIRST_ONLY,  // the fewest matrices and tiles
    GROUPS_REMOTE_ONLY, // with sharded experts, all rows are in the last device's group; otherwise as above
    GROUPS_UNALIGNED,   // all rows are local, every group has one, and every boundary is inside a tile
    GROUP_DISTRIBUTION_COUNT,
} GroupDistribution;

// get_operand_elements() under `distribution`. Returns nullptr if no group sizes have been assumed.
const double *find_alternative_values(OperandValues *values, const Instruction *user, int index,
                                      GroupDistribution distribution);

// Sets `bytes` to what a ragged all-to-all sends from one device. If that is unknown, warns and returns
// false.
bool find_ragged_all_to_all_bytes(OperandValues *values, const Instruction *all_to_all, double *bytes);
