// The sequencer has one token each for load, stream and readout. A token advances in every cycle in which its
// condition, below, is true.
#include "systolic/sequencer.h"

#include "base/units.h"

// Returns `*next` as a valid token, and advances it, to the next tile after `cycles_per_tile` cycles.
static inline ControlToken advance_token(ControlToken *next, int64_t cycles_per_tile) {
    ControlToken current = {
        .is_valid = true, .tile_index = next->tile_index, .cycle_index = next->cycle_index};
    next->cycle_index++;
    if (next->cycle_index == cycles_per_tile)
        *next = (ControlToken){.tile_index = next->tile_index + 1};
    return current;
}

// Operands can stream once their tile is loaded or, if output-stationary, once the previous sums are read
// out.
static inline bool can_stream(const Sequencer *s) {
    if (s->mapping->dataflow == DATAFLOW_OS)
        return s->readout.tile_index == s->stream.tile_index;
    return s->load.tile_index > s->stream.tile_index;
}

// Shadow registers are free once their tile starts to stream. Without them, a load waits for the array to
// drain.
static inline bool can_load(const Sequencer *s, bool is_array_busy) {
    if (s->mapping->is_load_overlapped) {
        int64_t started_tile_count =
            s->stream.cycle_index > 0 ? s->stream.tile_index + 1 : s->stream.tile_index;
        return s->load.tile_index <= started_tile_count;
    }
    return s->load.tile_index == s->stream.tile_index && !is_array_busy;
}

// Inlined, so that simulate_control_path() keeps the entire sequencer in registers.
static inline __attribute__((always_inline)) bool compute_signals(Sequencer *s, bool in_flight,
                                                                  ControlSignals *signals) {
    const SystolicMapping *mapping = s->mapping;
    int64_t tile_count = mapping->row_tile_count * mapping->column_tile_count;
    *signals = (ControlSignals){0};
    if (s->stream.tile_index < tile_count && can_stream(s))
        signals->stream = advance_token(&s->stream, mapping->stream_cycles);
    bool is_busy = in_flight || signals->stream.is_valid;
    if (mapping->load_cycles && s->load.tile_index < tile_count && can_load(s, is_busy))
        signals->load = advance_token(&s->load, mapping->load_cycles);
    if (mapping->readout_cycles && s->readout.tile_index < s->stream.tile_index && !is_busy)
        signals->readout = advance_token(&s->readout, mapping->readout_cycles);

    if (signals->stream.is_valid)
        s->cycles.stream++;
    else if (signals->load.is_valid)
        s->cycles.load++;
    else if (signals->readout.is_valid)
        s->cycles.readout++;
    else if (in_flight)
        s->cycles.drain++;
    else
        return false;
    return true;
}

bool step_sequencer(Sequencer *sequencer, bool in_flight, ControlSignals *signals) {
    return compute_signals(sequencer, in_flight, signals);
}

void check_stepped_cycles(Context *ctx, double cycles) {
    if (cycles > MAX_STEPPED_CYCLES)
        fail(ctx,
             "--step would run the array for %s cycles, and the limit is %s; leave it out to use the formula",
             format_count(ctx, cycles), format_count(ctx, MAX_STEPPED_CYCLES));
}

CycleBreakdown simulate_control_path(Context *ctx, const SystolicMapping *mapping) {
    check_stepped_cycles(ctx, sum_cycles(compute_cycle_breakdown(mapping)));

    // The valid bits from the first PE to the bottom right PE: a shift register, stored as a ring buffer.
    int length = mapping->shape.row_count + mapping->shape.column_count - 2, head = 0, in_flight_count = 0;
    bool *valid = NEW_ARRAY(ctx, bool, length + 1);
    Sequencer sequencer = {.mapping = mapping};
    ControlSignals signals;
    while (compute_signals(&sequencer, in_flight_count > 0, &signals)) {
        valid[head] = signals.stream.is_valid;
        head = head == length ? 0 : head + 1;
        in_flight_count += signals.stream.is_valid - valid[head]; // entering minus leaving
    }
    return sequencer.cycles;
}
