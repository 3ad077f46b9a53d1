// Request routing, and KV cache transfer from a prefill replica to a decode replica.
#include <math.h>

#include "base/arithmetic.h"
#include "serving/cluster.h"

// Consecutive indices map to different replicas.
static RouteTarget get_route_target(const Fleet *fleet, int64_t index) {
    Replica *replica = &fleet->replicas[index % fleet->replica_count];
    return (RouteTarget){replica, &replica->ranks[index / fleet->replica_count % fleet->ranks_per_replica]};
}

// Returns the request count of `rank` with `request` added, less the fraction of `request` that it has
// cached.
static double estimate_rank_load(const RankScheduler *rank, const InferenceRequest *request) {
    double cached_fraction = (double)count_cached_tokens(&rank->cache, request) / request->input_length;
    return rank->waiting.count + rank->running.count + 1 - cached_fraction;
}

// The start index advances on each call, so ties are broken round-robin. At most MAX_CANDIDATES ranks are
// compared.
RouteTarget route_request(const Cluster *cluster, Fleet *fleet, const InferenceRequest *request) {
    constexpr int MAX_CANDIDATES = 256;
    int64_t start_index = fleet->routed_count++;
    int64_t rank_count = (int64_t)fleet->replica_count * fleet->ranks_per_replica;
    int64_t candidate_count = cluster->deployment->is_round_robin ? 1 : min_int(rank_count, MAX_CANDIDATES);
    RouteTarget best = get_route_target(fleet, start_index);
    double min_load = estimate_rank_load(best.rank, request);
    for (int64_t i = 1; i < candidate_count; i++) {
        RouteTarget other = get_route_target(fleet, start_index + i);
        double load = estimate_rank_load(other.rank, request);
        if (load < min_load) {
            best = other;
            min_load = load;
        }
    }
    return best;
}

typedef struct {
    Event done_event;
    RouteTarget from, to;
    Sequence *sequence;
} KvTransfer;

// The sender frees its pages only when the transfer completes.
static void on_kv_transfer_done(void *user_data) {
    KvTransfer *transfer = user_data;
    Sequence *sequence = transfer->sequence;
    free_kv_allocation(&transfer->from.rank->cache, &sequence->allocation, sequence->request);
    notify_replica(transfer->from.replica);
    sequence->has_remote_kv = true;
    submit_sequence(transfer->to, sequence);
}

static double compute_device_kv_bytes(const ReplicaPool *pool, const Sequence *sequence) {
    return sequence->num_computed_tokens * pool->latencies->token_bytes + pool->latencies->state_bytes;
}

// A replica's DCN transfers are serialized. Returns the completion time of the transfer for `sequence`.
static Time reserve_dcn_transfer(Replica *replica, const Sequence *sequence) {
    const Chip *chip = &replica->pool->machine->chip;
    double rate = chip->dcn_bandwidth * chip->dcn_efficiency / chip->devices * replica->pool->rank_count;
    Time duration = to_time(compute_device_kv_bytes(replica->pool, sequence) / rate);
    replica->network_free_time =
        saturating_add(max_int(replica->network_free_time, replica->cluster->queue.now), duration);
    return replica->network_free_time;
}

void transfer_kv_cache(RouteTarget from, Sequence *sequence) {
    Cluster *cluster = from.replica->cluster;
    const ReplicaPool *pool = from.replica->pool;
    RouteTarget to = route_request(cluster, &cluster->main, sequence->request);
    KvTransfer *transfer = NEW(cluster->ctx, KvTransfer);
    *transfer = (KvTransfer){.from = from, .to = to, .sequence = sequence};
    transfer->done_event = (Event){.callback = on_kv_transfer_done, .user_data = transfer};
    Time done_time =
        max_int(reserve_dcn_transfer(from.replica, sequence), reserve_dcn_transfer(to.replica, sequence));
    cluster->metrics->transfer_bytes +=
        compute_device_kv_bytes(pool, sequence) * pool->device_count / pool->rank_count;
    schedule_event(&cluster->queue, &transfer->done_event,
                   saturating_add(done_time - cluster->queue.now, to_time(pool->machine->chip.dcn_latency)));
}
