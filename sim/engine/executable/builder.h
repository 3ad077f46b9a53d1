// Internal interface of build_executable().
#pragma once

#include "base/map.h"
#include "compiler/collectives/collectives.h"
#include "engine/executable/executable.h"

typedef struct {
    Context *ctx;
    Executable *executable;
    CostModel *cost_model;
    ComputationSummary *contents;      // by computation
    TaskSequence *sequences;           // by computation
    Map communicators;                 // by their Routes
    Map rendezvous_keys;               // of collectives, by communicator and kind
    Map channels;                      // by id
    struct SequenceBuilder *innermost; // the computation whose tasks are being added
} ExecutableBuilder;

// Returns the task sequence of `computation`, which is built on first use.
const TaskSequence *get_task_sequence(ExecutableBuilder *builder, const Computation *computation);

const CommunicationOp *create_collective_op(ExecutableBuilder *builder, Collective collective);

// Creates an op that is matched under `*rendezvous_key`, and allocates a new key if that is negative.
CommunicationOp *create_communication_op(ExecutableBuilder *builder, Collective collective,
                                         int *rendezvous_key);

// Matches the module's device-to-device sends and recvs. Must precede the next two functions.
void find_channels(ExecutableBuilder *builder);

// Returns the device-to-device send or recv that `instruction` is or completes, or nullptr. For a done whose
// start is in another computation, returns an endpoint on the same channel.
const Instruction *find_channel_endpoint(const ExecutableBuilder *builder, const Instruction *instruction);

// Creates the op of a send or recv, and sets `*slot` to the transfer slot of its channel and role.
const CommunicationOp *create_channel_op(ExecutableBuilder *builder, const Instruction *endpoint, int *slot);
