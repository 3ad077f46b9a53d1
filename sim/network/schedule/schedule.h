// Collective algorithms. Each arranges a group as a grid and processes one dimension per stage.
//
// A schedule is written as a reduce-scatter. An all-gather runs its stages backwards, and an all-reduce
// forwards and then backwards. An all-to-all runs them forwards, on a buffer that does not shrink.
#pragma once

#include "machine/topology/router.h"
#include "network/network.h"
#include "network/schedule/group_shape.h"

typedef struct {
    const char *name; // "x", "the chip", "DCN"
    ExchangePattern pattern;
    int size, stride;     // a line has `size` grid elements, `stride` apart
    const int32_t *order; // the member at each grid index; nullptr for the identity
} ScheduleDimension;

// A color is a part of the buffer with its own dimension order.
constexpr int MAX_COLORS = MAX_GRID_AXES;

// The colors of a stage run concurrently.
typedef struct {
    const char *dimension_names; // "x, y, z"
    int dimension[MAX_COLORS];
    double buffer_fraction[MAX_COLORS]; // by color: what each member holds at the start of the stage
} ScheduleStage;

typedef struct Algorithm Algorithm;

typedef struct {
    const Algorithm *algorithm;
    GroupShape shape;
    int color_count;
    bool is_reducing;     // each stage divides a member's data by the dimension's size
    bool is_rank_ordered; // members are numbered by rank, and not in order of device id
    LIST(ScheduleDimension) dimensions;
    LIST(ScheduleStage) stages;
} Schedule;

// The order of each color's intra-slice dimensions, as indices into Schedule.dimensions.
typedef struct {
    IntList by_color[MAX_COLORS];
} DimensionOrder;

struct Algorithm {
    const char *name;
    DimensionOrder (*order_dimensions)(Context *ctx, const Fabric *fabric, Schedule *schedule);
    bool is_single_ring;           // one ring through the whole group; not valid for all-to-all
    const struct StepGraph *graph; // of a custom algorithm, which is one stage; or nullptr
};

enum {
    ALGORITHM_RING,
    ALGORITHM_TWO_WAY_RING,
    ALGORITHM_MULTI_COLOR,
    ALGORITHM_HALVING,
    ALGORITHM_DIRECT,
    ALGORITHM_COUNT
};

extern const Algorithm algorithms[ALGORITHM_COUNT];

bool can_run_collective(const Algorithm *algorithm, CollectiveKind kind);

typedef struct {
    bool fills_slice;                // the program uses every device of its slices
    bool is_below_offload_threshold; // selects as if offloading were disabled
} XlaConditions;

// Returns the algorithm that XLA is observed to select.
const Algorithm *select_xla_algorithm(const Chip *chip, CollectiveKind kind, const GroupShape *shape,
                                      XlaConditions conditions);

const Schedule *create_schedule(Context *ctx, const Fabric *fabric, const Algorithm *algorithm,
                                CollectiveKind kind, GroupShape shape);

// Returns true if `kind` consists of reduce-scatters and all-gathers. A broadcast is a sum of one buffer and
// zeros.
static inline bool is_reduction_like(CollectiveKind kind) {
    return kind != COLLECTIVE_ALL_TO_ALL && kind != COLLECTIVE_PERMUTE;
}

static inline const ScheduleDimension *get_stage_dimension(const Schedule *schedule, int stage, int color) {
    return &schedule->dimensions.items[schedule->stages.items[stage].dimension[color]];
}

static inline int count_dimension_lines(const Schedule *schedule, const ScheduleDimension *dimension) {
    return count_group_members(&schedule->shape) / dimension->size;
}

// Returns the member at `position` in `line`.
static inline int get_line_member(const ScheduleDimension *dimension, int line, int position) {
    int stride = dimension->stride;
    int outer = line / stride, inner = line % stride; // the grid is [outer][position][inner]
    int linear_index = (outer * dimension->size + position) * stride + inner;
    return dimension->order ? dimension->order[linear_index] : linear_index;
}
