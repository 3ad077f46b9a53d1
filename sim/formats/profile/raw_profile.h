// The events that XProf recorded on TPU cores, independent of the file format.
#pragma once

#include "base/file.h"
#include "base/map.h"
#include "formats/profile/profile.h"

// For a module event, `op` has only `text`, which is "name(program id)".
typedef struct {
    const ProfiledOp *op;
    double start_s, duration_s;
} MeasuredEvent;

typedef LIST(MeasuredEvent) MeasuredEventList;

typedef struct {
    MeasuredEventList modules, ops;
} CoreEvents;

typedef struct {
    LIST(CoreEvents) cores;
    const char *device_type;   // such as "TPU v6 Lite"; nullptr if not recorded
    const char *slice;         // nullptr if not recorded
    bool is_megacore;          // each op's FLOPs and bytes are per core: half of the total
    Map hlo_protos, hlo_texts; // the Source of each module's HLO, keyed by "name(program id)"
} RawProfile;

bool is_xspace(Source source);
RawProfile read_xspace(Context *ctx, Source source);

bool is_trace_json(Source text);
RawProfile read_trace_json(Context *ctx, Source text);

// Returns true if `name`, of a plane or a process, identifies a TensorCore.
bool is_tensor_core(const char *name);

// Reconstruction of a module from the text of its profiled ops, for profiles that embed no HLO.

typedef struct {
    ProfiledOp op;
    int64_t count; // executions in one run
} CountedOp;

// `ops` are in order of first execution.
Module *rebuild_module(Context *ctx, const char *file, const char *name, const CountedOp *ops, int count);

// Returns the instruction name in op->text.
const char *get_profiled_op_name(Context *ctx, const ProfiledOp *op);

// Returns true if `op` is a while, call or conditional, whose event encloses the events of other ops.
bool is_control_flow_op(const ProfiledOp *op);
