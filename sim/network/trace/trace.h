// A collective executed on small integers, round by round, for a page or a terminal to animate.
//
// Each device's input is its own number, counted from 1 within its group, so that a sum shows its terms. The
// messages, their routes and the times of the phases are those of the collective's cost.
#pragma once

#include "network/network.h"

constexpr int MAX_TRACED_DEVICES = 64;
constexpr int MAX_TRACED_SWITCHES = 64;
constexpr int MAX_TRACED_EDGES = 2048;
// Built-in algorithms stay below the chunk and round limits; custom algorithms may exceed them.
constexpr int MAX_TRACED_CHUNKS = 1024;
constexpr int MAX_TRACED_ROUNDS = 512;
constexpr int MAX_TRACED_EVENTS = 100000; // transfers, buffer updates, and hops of routes

// What a device holds, or sends, of one chunk of the buffer.
typedef struct {
    int chunk;
    int term_count, sum; // of devices' numbers; a slot with no terms is empty
} PartialSum;

// Links with the same `hop` are crossed concurrently, each by its `fraction` of the bytes.
typedef struct {
    int link, hop;
    double fraction;
} RouteHop;

typedef struct {
    int from, to;        // devices
    LIST(RouteHop) hops; // none within a chip
} TracedRoute;

typedef struct {
    int route;
    PartialSum first; // of the chunks that it carries
    double bytes;
} TracedTransfer;

// `count` slots of a device's buffer now hold `first` and the chunks after it, with the same terms and sum.
typedef struct {
    int device, slot, count;
    PartialSum first;
} BufferUpdate;

typedef LIST(BufferUpdate) BufferUpdates;

typedef struct {
    const char *label;
    int phase; // of the collective's cost; -1 for the launch, which has no transfers
    double start_s, end_s;
    LIST(TracedTransfer) transfers;
    BufferUpdates updates; // once its transfers have arrived
} TracedRound;

typedef struct {
    const char *unsupported_reason; // why there is no trace, or nullptr
    int chunk_count;                // in a device's buffer
    int final_term_count;           // in a chunk of the result
    BufferUpdates inputs;
    LIST(TracedRoute) routes;
    LIST(TracedRound) rounds;
} CollectiveTrace;

// Returns why no collective can be traced on `network`, or nullptr.
const char *check_traceable(Context *ctx, const Network *network);

// Returns the nodes that `link` joins in a trace. The DCN is one node, after the chips.
void get_link_nodes(const struct Fabric *fabric, int link, int *from, int *to);

// Traces `collective`. `time_s` is the simulated total time, which includes the launch time `launch_s`.
const CollectiveTrace *trace_collective(Context *ctx, Network *network, const Collective *collective,
                                        double launch_s, double time_s);
