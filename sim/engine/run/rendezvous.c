// A rendezvous is one execution of a collective by one group, and begins when all participants have joined.
// Each phase waits for its latency, then transfers its data at the rate that the links and the endpoints'
// copies and reductions allow.
#include <math.h>

#include "base/arithmetic.h"
#include "engine/run/state.h"

struct Rendezvous {
    Engine *engine;
    const CommunicationOp *communication; // the sender's, where a send and a recv differ
    const GroupClass *group_class;
    LocalOperation *operations;
    int arrival_count;
    const GroupCost *cost;
    int phase;
    Time earliest_phase_end; // lower bound, for the packet model
    Event timer;
    Flow flow;
    Rendezvous *next; // in its queue, or in the free list
};

// FIFO of the rendezvous for one (rendezvous key, group class) that are still waiting for a participant.
struct RendezvousQueue {
    Rendezvous *first;
    Rendezvous **last_joined; // by participant; nullptr if it has joined none of them
};

static void schedule_timer(Rendezvous *rendezvous, Time delay, void (*callback)(void *rendezvous)) {
    rendezvous->timer.callback = callback;
    schedule_event(&rendezvous->engine->queue, &rendezvous->timer, delay);
}

static const Phase *get_current_phase(const Rendezvous *rendezvous) {
    return &rendezvous->cost->phases.items[rendezvous->phase];
}

static void complete_rendezvous(void *user_data) {
    Rendezvous *rendezvous = user_data;
    for (LocalOperation *operation = rendezvous->operations, *next; operation; operation = next) {
        next = operation->next;
        complete_operation_part(operation);
    }
    rendezvous->next = rendezvous->engine->free_rendezvous;
    rendezvous->engine->free_rendezvous = rendezvous;
}

static double compute_link_time(const Rendezvous *rendezvous) {
    return get_current_phase(rendezvous)->link_bytes *
           rendezvous->group_class->stages[get_current_phase(rendezvous)->stage].seconds_per_byte;
}

static double compute_phase_transfer_time(const Rendezvous *rendezvous) {
    const Phase *phase = get_current_phase(rendezvous);
    return fmax(compute_link_time(rendezvous),
                phase->uncontended_s + phase->uncontended_endpoint_s * rendezvous->group_class->slowdown);
}

static void begin_phase(Rendezvous *rendezvous, Time delay);

static void end_phase(Rendezvous *rendezvous, Time delay) {
    rendezvous->phase++;
    begin_phase(rendezvous, delay);
}

static void end_link_flow(void *user_data) {
    Rendezvous *rendezvous = user_data;
    on_flow_ended(rendezvous->engine, rendezvous->communication->communicator);
    end_phase(rendezvous, 0);
}

static void start_link_flow(void *user_data) {
    Rendezvous *rendezvous = user_data;
    const GroupClassStage *stage = &rendezvous->group_class->stages[get_current_phase(rendezvous)->stage];
    double links_s = compute_link_time(rendezvous), transfer_s = compute_phase_transfer_time(rendezvous);
    rendezvous->flow = (Flow){stage->usages, 0, 0, end_link_flow, .user_data = rendezvous};
    if (links_s > 0) {
        rendezvous->flow.usage_count = stage->usage_count;
        rendezvous->flow.idle_fraction = 1 - links_s / transfer_s;
    }
    on_flow_started(rendezvous->engine, rendezvous->communication->communicator);
    start_flow(rendezvous->engine->solver, &rendezvous->flow, to_time(transfer_s));
}

static void end_packets(void *user_data) {
    Rendezvous *rendezvous = user_data;
    end_phase(rendezvous, max_int(rendezvous->earliest_phase_end - rendezvous->engine->queue.now, 0));
}

// Returns how early packets are injected, in seconds: the packet model adds the wire latency itself.
static double compute_packet_lead_time(const Rendezvous *rendezvous) {
    return rendezvous->engine->packets
               ? fmin(get_current_phase(rendezvous)->wire_s, get_current_phase(rendezvous)->latency_s)
               : 0;
}

static void start_packet_transfer(void *user_data) {
    Rendezvous *rendezvous = user_data;
    const Phase *phase = get_current_phase(rendezvous);
    rendezvous->earliest_phase_end =
        saturating_add(rendezvous->engine->queue.now, to_time(compute_packet_lead_time(rendezvous) +
                                                              compute_phase_transfer_time(rendezvous)));
    rendezvous->timer.callback = end_packets;
    TransferRequest request = {rendezvous->communication->communicator->routes,
                               rendezvous->group_class->group, phase->stage, phase->link_bytes};
    send_packets(rendezvous->engine->packets, request, &rendezvous->timer);
}

static void begin_phase(Rendezvous *rendezvous, Time delay) {
    if (rendezvous->phase == rendezvous->cost->phases.count) {
        schedule_timer(rendezvous, delay, complete_rendezvous);
        return;
    }
    Time latency = to_time(get_current_phase(rendezvous)->latency_s - compute_packet_lead_time(rendezvous));
    schedule_timer(rendezvous, saturating_add(delay, latency),
                   rendezvous->engine->packets ? start_packet_transfer : start_link_flow);
}

static void begin_rendezvous(Rendezvous *rendezvous, RendezvousQueue *queue) {
    const CommunicationOp *communication = rendezvous->communication;
    ASSERT(rendezvous->engine->ctx, queue->first == rendezvous); // rendezvous complete in FIFO order
    queue->first = rendezvous->next;
    rendezvous->cost = get_group_cost(communication, rendezvous->group_class->group);
    double fraction =
        communication->communicator->is_pairwise ? 0.5 : 1; // one of a pair reads, and the other writes
    for (LocalOperation *operation = rendezvous->operations; operation; operation = operation->next) {
        // Every participant joins a rendezvous at most once, so with the right count all are present.
        ASSERT(rendezvous->engine->ctx, queue->last_joined[operation->participant] != nullptr);
        ASSERT(rendezvous->engine->ctx,
               operation->transfer->core->class ==
                   rendezvous->group_class->participants.items[operation->participant].class);
        if (queue->last_joined[operation->participant] == rendezvous)
            queue->last_joined[operation->participant] = nullptr;
        const Core *core = operation->transfer->core;
        bool is_uncontended = operation->transfer->task->kind == TASK_SYNC_COLLECTIVE &&
                              core->in_flight_count == 1 && core->slowdown <= 1;
        if (is_uncontended) // the phases already include its HBM time
            complete_operation_part(operation);
        else
            start_local_operation(operation,
                                  make_collective_request(rendezvous->cost, fraction,
                                                          communication->transfer_s, core->slowdown));
    }
    begin_phase(rendezvous, 0);
}

static RendezvousQueue *get_rendezvous_queue(Engine *engine, int rendezvous_key, int group_class) {
    const FoldedCommunicator *communicator =
        &engine->folding.communicators[engine->executable->rendezvous_keys.items[rendezvous_key]->index];
    if (!engine->rendezvous_queues[rendezvous_key])
        engine->rendezvous_queues[rendezvous_key] =
            NEW_ARRAY(engine->ctx, RendezvousQueue, communicator->group_class_count);
    RendezvousQueue *queue = &engine->rendezvous_queues[rendezvous_key][group_class];
    if (!queue->last_joined)
        queue->last_joined =
            NEW_ARRAY(engine->ctx, Rendezvous *, communicator->group_classes[group_class].participants.count);
    return queue;
}

static Rendezvous *create_rendezvous(Engine *engine, const GroupClass *group_class) {
    Rendezvous *rendezvous = engine->free_rendezvous ? engine->free_rendezvous : NEW(engine->ctx, Rendezvous);
    engine->free_rendezvous = rendezvous->next;
    *rendezvous = (Rendezvous){engine, .group_class = group_class, .timer.user_data = rendezvous};
    return rendezvous;
}

static void join_rendezvous(Transfer *transfer, const GroupClass *group_class, Membership membership) {
    Engine *engine = transfer->core->engine;
    const CommunicationOp *communication = transfer->task->communication;
    RendezvousQueue *queue =
        get_rendezvous_queue(engine, communication->rendezvous_key, membership.group_class);
    Rendezvous **last_joined = &queue->last_joined[membership.participant];
    Rendezvous **slot = *last_joined ? &(*last_joined)->next : &queue->first;
    if (!*slot)
        *slot = create_rendezvous(engine, group_class);
    Rendezvous *rendezvous = *last_joined = *slot;
    if (!rendezvous->communication || !rendezvous->communication->has_role[ROLE_SENDER])
        rendezvous->communication = communication;
    ASSERT(engine->ctx, rendezvous->group_class == group_class &&
                            rendezvous->arrival_count < group_class->participants.count);
    LocalOperation *operation = add_local_operation(transfer, 2);
    operation->participant = membership.participant;
    operation->next = rendezvous->operations;
    rendezvous->operations = operation;
    if (++rendezvous->arrival_count == group_class->participants.count)
        begin_rendezvous(rendezvous, queue);
}

static bool is_participating(const CommunicationOp *communication, const GroupClass *group_class,
                             int participant) {
    return communication->has_role[group_class->participants.items[participant].role] &&
           is_group_included(communication, group_class->group);
}

void join_all_rendezvous(Transfer *transfer) {
    const Core *core = transfer->core;
    const CommunicationOp *communication = transfer->task->communication;
    const FoldedCommunicator *communicator =
        &core->engine->folding.communicators[communication->communicator->index];
    for (int i = communicator->starts[core->class]; i < communicator->starts[core->class + 1]; i++) {
        const GroupClass *group_class =
            &communicator->group_classes[communicator->memberships[i].group_class];
        if (is_participating(communication, group_class, communicator->memberships[i].participant))
            join_rendezvous(transfer, group_class, communicator->memberships[i]);
    }
}

double compute_collective_core_time(const Core *core, const CommunicationOp *communication) {
    const FoldedCommunicator *communicator =
        &core->engine->folding.communicators[communication->communicator->index];
    double max_s = 0;
    for (int i = communicator->starts[core->class]; i < communicator->starts[core->class + 1]; i++) {
        const GroupClass *group_class =
            &communicator->group_classes[communicator->memberships[i].group_class];
        if (communication->has_role[ROLE_SENDER] &&
            is_participating(communication, group_class, communicator->memberships[i].participant))
            max_s = fmax(max_s, get_group_cost(communication, group_class->group)->core_s);
    }
    return max_s;
}

// Returns the operation of the participant (`class`, `role`), or nullptr if it has not joined.
static const LocalOperation *find_participant_operation(const Rendezvous *rendezvous, int class, int role) {
    const LocalOperation *operation = rendezvous->operations;
    while (operation && (operation->transfer->core->class != class ||
                         rendezvous->group_class->participants.items[operation->participant].role != role))
        operation = operation->next;
    return operation;
}

static int find_missing_group_member(const Engine *engine, const Transfer *transfer, int group,
                                     int own_rank) {
    const Communicator *communicator = transfer->task->communication->communicator;
    const RendezvousQueue *rendezvous_queues =
        engine->rendezvous_queues[transfer->task->communication->rendezvous_key];
    const int32_t *members = get_group_members(communicator->groups, group);
    int group_class = engine->folding.communicators[communicator->index].class_of_group[group];
    for (const Rendezvous *rendezvous = rendezvous_queues[group_class].first; rendezvous;
         rendezvous = rendezvous->next) {
        const LocalOperation *own_operation =
            find_participant_operation(rendezvous, transfer->core->class, get_role(communicator, own_rank));
        for (int rank = 0; own_operation && own_operation->transfer == transfer &&
                           rank < get_group_size(communicator->groups, group);
             rank++)
            if (!find_participant_operation(rendezvous, engine->folding.class_of[members[rank]],
                                            get_role(communicator, rank)))
                return members[rank];
    }
    return -1;
}

int find_missing_participant(const Engine *engine, const Transfer *transfer, int device) {
    const Groups *groups = transfer->task->communication->communicator->groups;
    int missing_device = -1;
    for (int group = 0; group < groups->count && missing_device < 0; group++)
        for (int rank = 0; rank < get_group_size(groups, group) && missing_device < 0; rank++)
            if (get_group_members(groups, group)[rank] == device)
                missing_device = find_missing_group_member(engine, transfer, group, rank);
    return missing_device;
}
