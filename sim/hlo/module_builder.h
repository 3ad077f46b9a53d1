// Builds a module during parsing. Every reader fills in a ModuleBuilder and calls finish_module(), so that
// all input formats get the same inference and verification.
#pragma once

#include "base/map.h"
#include "hlo/ir.h"

// An instruction whose `groups` are not yet resolved to device ids.
typedef struct {
    const Instruction *instruction;
    Attributes *attributes;
    bool uses_global_ids; // use_global_device_ids
} UnresolvedCollective;

typedef struct {
    Context *ctx;
    Module *module; // computations may be in any order; an undeclared device count is 0
    LIST(UnresolvedCollective) collectives;
    Map opcodes;                  // by name
    int64_t group_id_count;       // ids expanded so far; limited to MAX_GROUP_IDS
    int64_t sharded_device_count; // maximum over all shardings and meshes
    bool is_scheduled;
    bool has_shardy_annotations; // partitioning removes these annotations
} ModuleBuilder;

ModuleBuilder create_module_builder(Context *ctx, const char *file);
Opcode lookup_cached_opcode(ModuleBuilder *builder, const char *name,
                            size_t length); // `name` must outlive `builder`
Computation *add_computation(ModuleBuilder *builder, const char *name);

// Gives `instruction` a copy of `attributes`, with the trip count and cost from their backend_config. Their
// `groups` are unresolved, with nullptr for all devices.
void set_attributes(ModuleBuilder *builder, Instruction *instruction, const Attributes *attributes,
                    bool uses_global_ids);

void record_sharded_devices(ModuleBuilder *builder, int64_t device_count);
void record_frontend_attribute(ModuleBuilder *builder, FrontendAttribute attribute); // of a module or an op

// Sorts and verifies the module, and infers omitted shapes, device counts, groups, trip counts and the
// compile stage.
Module *finish_module(ModuleBuilder *builder);

// Returns the precision_passes for the HLO text `name` of an operand_precision or a dot algorithm.
int get_precision_passes(const char *name);

// Infers a module's compile stage from its contents.
CompileStage detect_stage(const ModuleBuilder *builder, bool has_declared_partitions);
const char *get_compile_stage_name(CompileStage stage);
