// Instruction fusion: groups.c partitions the instructions, and build.c creates one fusion per group.
#pragma once

#include "compiler/rewriter.h"
#include "machine/chip.h"

typedef struct FusionGroup {
    Instruction *root;       // the last member; the group runs no later than it did
    InstructionList members; // in no order; a cheap instruction can be in several groups
    InstructionList outputs; // the members that have users outside the group
    const Instruction *matmul, *reduction;
    const Instruction *innermost_matmul; // the first of a chain that ends in `matmul`
    double nested_weight_bytes;          // of the others in that chain
    int first_reader;                    // the lowest index of a user of an output
    struct FusionGroup *merged_into;     // or nullptr
    int visit_id, candidate;             // scratch for the current instruction
} FusionGroup;

typedef LIST(FusionGroup *) FusionGroups;

// Reorders the instructions so that independent reduces of one shape are adjacent.
void reorder_sibling_reduces(Context *ctx, Computation *computation);

// In reverse order of their roots.
FusionGroups find_fusion_groups(Context *ctx, const Chip *chip, const Computation *computation);

// Gives the type bf16 to each computed f32 array that only matmuls of the default precision read.
void run_bf16_propagation(Context *ctx, Computation *computation);
