// Sets trip counts from the control-flow trace, or from the user's values.
#include "hlo/control/trip_count.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/map.h"
#include "base/units.h"
#include "hlo/control/control_flow_trace.h"

// A frontend attribute of a loop with an early exit, so that it survives compiling and printing.
constexpr char EARLY_EXIT_ATTRIBUTE[] = "early_exit_min_trips";

bool has_early_exit(const Instruction *loop) {
    return get_frontend_attribute(loop, EARLY_EXIT_ATTRIBUTE) != nullptr;
}

int64_t get_min_trips(const Instruction *loop) {
    const char *text = get_frontend_attribute(loop, EARLY_EXIT_ATTRIBUTE);
    int64_t trips;
    if (!text || !parse_integer(text, &trips))
        return max_int(loop->number, 0);
    return min_int(max_int(trips, 0), loop->number >= 0 ? loop->number : MAX_TRIP_COUNT);
}

int64_t get_timed_trips(const Instruction *loop) {
    return loop->number >= 0 ? loop->number : max_int(get_min_trips(loop), 1);
}

// A `min_trips` of nullptr removes the attribute.
static void set_early_exit(Context *ctx, Instruction *loop, const char *min_trips) {
    const Attributes *old = loop->attributes;
    Attributes *attributes = copy_array(ctx, old, 1, sizeof *old);
    attributes->frontend = (typeof(attributes->frontend)){};
    for (int i = 0; i < old->frontend.count; i++)
        if (strcmp(old->frontend.items[i].key, EARLY_EXIT_ATTRIBUTE) != 0)
            PUSH(ctx, &attributes->frontend, old->frontend.items[i]);
    if (min_trips)
        PUSH(ctx, &attributes->frontend, (FrontendAttribute){EARLY_EXIT_ATTRIBUTE, min_trips});
    loop->attributes = attributes;
}

// A loop may have several call sites, and has a constant trip count only if they all agree.
typedef struct {
    Context *ctx, *module_ctx;
    const Module *module;
    Map seen_decisions, seen_loops;
} TripCountAnalysis;

static int64_t get_decision_trips(const ControlDecision *decision) {
    if (decision->status == DECISION_SYMBOLIC || decision->status == DECISION_DATA_DEPENDENT)
        return decision->status == DECISION_SYMBOLIC ? VARYING_TRIP_COUNT : UNKNOWN_TRIP_COUNT;
    int64_t trips = 0;
    for (int i = 0; i < decision->count; i++)
        trips += decision->ranges[i].repeat_count;
    return trips;
}

static void record_trips(TripCountAnalysis *analysis, const ControlDecision *decision) {
    Instruction *loop = (Instruction *)decision->op;
    bool is_first = map_add(analysis->ctx, &analysis->seen_loops, &decision->op, sizeof decision->op,
                            decision) == decision;
    int64_t trips = get_decision_trips(decision);
    if ((decision->status == DECISION_BOUNDED || decision->status == DECISION_DATA_DEPENDENT) &&
        (!has_early_exit(loop) || decision->min_trips < get_min_trips(loop)))
        set_early_exit(analysis->module_ctx, loop,
                       format_string(analysis->module_ctx, "%lld", (long long)decision->min_trips));
    if (is_first || trips == UNKNOWN_TRIP_COUNT)
        loop->number = trips;
    else if (loop->number != trips && loop->number != UNKNOWN_TRIP_COUNT)
        loop->number = VARYING_TRIP_COUNT;
}

static void visit_trace(TripCountAnalysis *analysis, const ControlFlowTrace *trace) {
    for (int i = 0; trace && i < trace->count; i++) {
        const ControlDecision *const *decision = &trace->decisions[i];
        if (map_get(&analysis->seen_decisions, decision, sizeof *decision))
            continue;
        map_put(analysis->ctx, &analysis->seen_decisions, decision, sizeof *decision, *decision);
        if ((*decision)->op->opcode == OP_WHILE)
            record_trips(analysis, *decision);
        for (int k = 0; k < (*decision)->count; k++)
            visit_trace(analysis, (*decision)->ranges[k].trace);
    }
}

static void analyze_trip_counts(Context *ctx, void *argument) {
    TripCountAnalysis *analysis = argument;
    analysis->ctx = ctx;
    visit_trace(analysis, trace_all_branches(ctx, analysis->module));
}

void infer_trip_counts(Context *ctx, Module *module) {
    for (int c = 0; c < module->computations.count; c++) {
        InstructionList instructions = module->computations.items[c]->instructions;
        for (int i = 0; i < instructions.count; i++)
            if (instructions.items[i]->opcode == OP_WHILE && instructions.items[i]->number < 0) {
                run_in_child_context(ctx, analyze_trip_counts,
                                     &(TripCountAnalysis){.module_ctx = ctx, .module = module});
                return;
            }
    }
}

int set_trip_counts(Context *ctx, Module *module, const char *name, int64_t trips) {
    int count = 0;
    for (int c = 0; c < module->computations.count; c++) {
        InstructionList instructions = module->computations.items[c]->instructions;
        for (int i = 0; i < instructions.count; i++) {
            Instruction *loop = instructions.items[i];
            if (loop->opcode == OP_WHILE &&
                (name ? !strcmp(loop->name, name)
                      : loop->number == UNKNOWN_TRIP_COUNT || has_early_exit(loop))) {
                set_early_exit(ctx, loop, nullptr);
                loop->number = trips;
                count++;
            }
        }
    }
    return count;
}

int64_t get_declared_min_trips(const Instruction *loop) {
    const char *declared = get_frontend_attribute(loop, VARYING_MIN_TRIPS_ATTRIBUTE);
    int64_t trips = 0;
    if (loop->number >= 0)
        return loop->number;
    return declared && parse_integer(declared, &trips) ? trips : 0;
}
