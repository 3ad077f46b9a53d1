// The subset of MLIR's generic form that Mosaic kernels use: ops with operands, attributes and regions.
//
// The reader verifies only that each value is defined before its uses, so the accessors accept any op and any
// attribute, including nullptr.
#pragma once

#include "hlo/shape.h"

constexpr int64_t MLIR_DYNAMIC = INT64_MIN; // a dynamic dimension

typedef enum { MLIR_OTHER_TYPE, MLIR_SCALAR, MLIR_VECTOR, MLIR_MEMREF } MlirTypeKind;

typedef struct {
    MlirTypeKind kind;
    ElementType element; // TYPE_S64 for index; TYPE_INVALID if not numeric, as for a semaphore
    int rank;
    const int64_t *dims; // non-negative, or MLIR_DYNAMIC in a memref
    const char *space;   // of a memref: "#tpu.memory_space<vmem>", or ""
} MlirType;

typedef struct MlirAttribute MlirAttribute;

struct MlirAttribute {
    const char *text;                  // of a string, a symbol or a dialect attribute; otherwise ""
    IntList integers;                  // of an integer or a dense integer array
    LIST(const MlirAttribute *) items; // of an array or a dictionary
    StringList keys;                   // of a dictionary
};

typedef struct MlirOp MlirOp;

// Mosaic's regions have one block at most. Values are numbered across the module.
typedef struct {
    IntList arguments;
    LIST(MlirOp) ops;
} MlirRegion;

struct MlirOp {
    const char *name; // such as "tpu.matmul", without the serialization prefix; interned
    const MlirAttribute *attributes;
    IntList operands, results;
    LIST(MlirRegion) regions;
};

typedef struct {
    const MlirOp *root;
    LIST(const MlirType *) value_types; // indexed by value id; interned
} MlirModule;

// Returns the value of `key` in `dictionary`, or nullptr.
const MlirAttribute *find_mlir_attribute(const MlirAttribute *dictionary, const char *key);

const char *get_mlir_string(const MlirAttribute *dictionary, const char *key); // "" if `key` is absent
int64_t get_mlir_integer(const MlirAttribute *dictionary, const char *key, int64_t fallback);

// The value of `key` may be a dense array, an array of integers or one integer.
IntList get_mlir_integers(Context *ctx, const MlirAttribute *dictionary, const char *key);

// `names` is a space-separated list with a leading and a trailing space.
bool is_in_name_list(const char *names, const char *name);

// The reader of MLIR bytecode version 0, which JAX writes for Mosaic kernels.

constexpr size_t MAX_MLIR_BYTES = (size_t)64 << 20;

// Fails with a clause for the caller's message, such as "it is truncated".
const MlirModule *read_mlir_bytecode(Context *ctx, const void *bytes, size_t size);
