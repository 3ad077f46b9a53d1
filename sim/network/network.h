// The cost model of collectives.
#pragma once

#include "base/groups.h"
#include "base/json.h"
#include "hlo/collective_kind.h"
#include "machine/faults/config.h"
#include "machine/placement/placement.h"
#include "machine/slice.h"

typedef struct {
    CollectiveKind kind;
    const Groups *groups; // in program ids; all run at once. Routes are cached by this pointer.
    double bytes;         // each device's operand
    bool operand_in_hbm, result_in_hbm;
    bool overlapped;    // runs concurrently with the core's other ops
    bool on_sparsecore; // set by the compiled program; compiler.offload may offload others
} Collective;

// Without other collectives, a phase takes latency_s + transfer_s. No busy time exceeds transfer_s.
typedef struct {
    const char *label; // "reduce-scatter on x"
    int stage;         // of the group's schedule
    double latency_s, transfer_s;
    double wire_s; // the part of latency_s that is wire latency of data
    // The effective buffer size: scaled up to account for link inefficiency, congestion and stalls.
    double link_bytes;
    double uncontended_s;          // link time without the other groups
    double uncontended_endpoint_s; // endpoint time added to uncontended_s
    double endpoint_s;             // the part of transfer_s in which links wait for the endpoints
    // By port: the busy time of the most loaded link that the group uses, including other groups' traffic.
    double port_busy_s[PORT_COUNT];
    double hbm_busy_s, pcie_busy_s;
} Phase;

typedef struct {
    LIST(Phase) phases; // sequential
    double time_s;      // their sum
    double core_s;      // when overlapped, the time it still takes from the TensorCore; 0 on a SparseCore
    double hbm_bytes;   // at each member
    const char *algorithm;
} GroupCost;

// Groups with equal cost share a variant, so a healthy, regular machine has one.
typedef struct {
    int variant_count;
    const GroupCost *variants;       // the slowest first
    const int32_t *variant_of_group; // nullptr when there is one variant
    bool is_unvalidated;             // no measurement covers its part on ICI
} CollectiveCost;

typedef struct Network Network;

typedef struct {
    const struct Algorithm *algorithm;        // nullptr for XLA's choice
    const char *schedule_path, *traffic_path; // at most one: an MSCCL file, or an all-to-all's traffic matrix
    bool uses_packets;                        // the packet model, in place of the flow model
    FaultConfig faults;
} NetworkConfig;

Network *create_network(Context *ctx, const Machine *machine, const Placement *placement,
                        const NetworkConfig *config);

// Returns the cost of `collective`, cached by kind, groups and size. Warns if no measurement covers it.
const CollectiveCost *estimate_collective_cost(Network *network, const Collective *collective);

// Returns the compute slowdown factor of `program_device` from --slow-chip and --jitter.
double get_device_slowdown(const Network *network, int program_device);
double get_network_jitter(const Network *network); // the maximum that --jitter adds to that factor

// Returns the network without link faults, for which programs are compiled. It emits no warnings.
Network *get_healthy_network(Network *network);

// Returns the routes of `collective`. Collectives with the same routes get the same pointer.
const struct Routes *get_collective_routes(Network *network, const Collective *collective);
const struct Fabric *get_network_fabric(const Network *network);
bool uses_packet_model(const Network *network);

typedef struct {
    double lower_bound_s;     // for any algorithm on these links
    const double *link_bytes; // by link
} CollectiveLimits;

CollectiveLimits compute_collective_limits(Context *ctx, Network *network, const Collective *collective);

// Fails if there is a --schedule or a --traffic, and it applies to no collective that get_collective_routes()
// was called for.
void require_custom_algorithm_used(const Network *network);

// Writes the first group's algorithm as MSCCL XML.
void write_schedule(Buffer *out, Network *network, const Collective *collective);

// Returns the values of --algorithm that can run `kind`.
StringList list_algorithm_names(Context *ctx, CollectiveKind kind);
