// Each algorithm is a build_ function that defines the exchange among the chips of one slice.
// create_schedule() adds the intra-chip stage before it and the inter-slice stage after it.
#include "network/schedule/schedule.h"

#include "base/text.h"
#include "formats/network/step_graph.h"

static const char *const axis_names[MAX_GRID_AXES] = {"x", "y", "z", "w", "v", "u"};

static int add_dimension(Context *ctx, Schedule *schedule, ScheduleDimension dimension) {
    if (!schedule->is_reducing && is_ring(dimension.pattern))
        dimension.pattern = PATTERN_DIRECT; // a ring has no benefit without reduction or replication
    PUSH(ctx, &schedule->dimensions, dimension);
    return schedule->dimensions.count - 1;
}

static ScheduleDimension create_dimension(const char *name, ExchangePattern pattern, int size, int stride) {
    return (ScheduleDimension){.name = name, .pattern = pattern, .size = size, .stride = stride};
}

// Expands `chip_order`, a permutation of one slice's chips, to all members of the group.
static const int32_t *expand_chip_order(Context *ctx, const GroupShape *shape, const int32_t *chip_order) {
    int32_t *order = NEW_ARRAY(ctx, int32_t, count_group_members(shape)), *next = order;
    for (int slice = 0; slice < shape->slice_count; slice++)
        for (int index = 0; index < shape->chips_per_slice; index++)
            for (int core = 0; core < shape->devices_per_chip; core++)
                *next++ =
                    (slice * shape->chips_per_slice + chip_order[index]) * shape->devices_per_chip + core;
    return order;
}

// Returns an axis of even extent, if there is one.
static int find_even_axis(const int *extent) {
    if (extent[0] % 2 == 0)
        return 0;
    if (extent[1] % 2 == 0)
        return 1;
    return extent[2] > 1 ? 2 : 0;
}

// Returns a Hamiltonian cycle of the group's subgrid, which has only unit hops if an extent is even. The
// cycle visits the rows along that axis in serpentine order, skipping column 0, and returns along column 0.
// The other two axes are flattened into columns, also in serpentine order.
static const int32_t *find_hamiltonian_cycle(Context *ctx, const GroupShape *shape) {
    const int *extent = shape->extent, stride[MAX_AXES] = {1, extent[0], extent[0] * extent[1]};
    int even = find_even_axis(extent);
    int inner = (even + 1) % MAX_AXES, outer = (even + 2) % MAX_AXES;
    int row_count = extent[even], column_count = extent[inner] * extent[outer], count = 0;
    int32_t *cycle = NEW_ARRAY(ctx, int32_t, shape->chips_per_slice);
    for (int row = 0; row < row_count; row++)
        for (int i = 1; i < column_count; i++) {
            int column = row % 2 ? column_count - i : i;
            int plane_row = column / extent[inner];
            int inner_index = column % extent[inner];
            if (plane_row % 2)
                inner_index = extent[inner] - 1 - inner_index;
            cycle[count++] = row * stride[even] + plane_row * stride[outer] + inner_index * stride[inner];
        }
    for (int row = row_count - 1; row >= 0; row--)
        cycle[count++] = row * stride[even];
    return expand_chip_order(ctx, shape, cycle);
}

static DimensionOrder build_single_line(Context *ctx, Schedule *schedule, const char *name,
                                        ExchangePattern pattern) {
    const GroupShape *shape = &schedule->shape;
    ScheduleDimension line = create_dimension(name, pattern, shape->chips_per_slice, shape->devices_per_chip);
    if (is_ring(pattern) && count_group_axes(shape) > 1)
        line.order = find_hamiltonian_cycle(ctx, shape);
    schedule->is_rank_ordered = is_ring(pattern) && is_unstructured(shape);
    DimensionOrder dimension_order = {0};
    int index = add_dimension(ctx, schedule, line);
    PUSH(ctx, &dimension_order.by_color[0], index);
    return dimension_order;
}

static DimensionOrder build_ring(Context *ctx, const Fabric *fabric, Schedule *schedule) {
    (void)fabric;
    return build_single_line(ctx, schedule, "one ring", PATTERN_RING);
}

static DimensionOrder build_two_way_ring(Context *ctx, const Fabric *fabric, Schedule *schedule) {
    (void)fabric;
    return build_single_line(ctx, schedule, "one ring", PATTERN_TWO_WAY_RING);
}

static DimensionOrder build_direct(Context *ctx, const Fabric *fabric, Schedule *schedule) {
    (void)fabric;
    return build_single_line(ctx, schedule, "ICI", PATTERN_DIRECT);
}

// Returns true if the group contains the rings of the twisted `axis`, which close after two traversals.
static bool has_double_rings(const Fabric *fabric, const GroupShape *shape, int axis) {
    for (int other = 0; other < MAX_AXES; other++)
        if ((other == axis || !fabric->is_axis_twisted[other]) && shape->extent[other] != fabric->size[other])
            return false;
    return fabric->is_axis_twisted[axis];
}

static int find_last_untwisted_axis(const Fabric *fabric) {
    int axis = MAX_AXES - 1;
    while (axis > 0 && fabric->is_axis_twisted[axis])
        axis--;
    return axis;
}

// Returns the member order of a grid in which `axis` is twice as long and one longer axis half as long, and
// updates `extent`. A ring's second traversal is shifted by half of each longer axis.
static const int32_t *build_untwisted_order(Context *ctx, const Fabric *fabric, const GroupShape *shape,
                                            int axis, int *extent) {
    int halved = find_last_untwisted_axis(fabric);
    int axis_length = extent[axis];
    extent[axis] *= 2;
    extent[halved] /= 2;
    int32_t *order = NEW_ARRAY(ctx, int32_t, shape->chips_per_slice);
    for (int index = 0; index < shape->chips_per_slice; index++) {
        int coordinates[MAX_AXES] = {index % extent[0], index / extent[0] % extent[1],
                                     index / extent[0] / extent[1]};
        int shift = coordinates[axis] < axis_length ? 0 : axis_length;
        for (int other = MAX_AXES - 1; other >= 0; other--) {
            int moved = coordinates[other] + (fabric->is_axis_twisted[other] ? 0 : shift);
            order[index] = order[index] * shape->extent[other] + moved % shape->extent[other];
        }
    }
    return expand_chip_order(ctx, shape, order);
}

// Adds a dimension for each axis of a grid, and returns the index of the first.
static int add_axes(Context *ctx, Schedule *schedule, const int *extent, const int32_t *order) {
    int first = schedule->dimensions.count;
    int stride = schedule->shape.devices_per_chip;
    for (int axis = 0; axis < MAX_AXES; axis++) {
        ScheduleDimension ring =
            create_dimension(axis_names[axis], PATTERN_TWO_WAY_RING, extent[axis], stride);
        ring.order = order;
        if (extent[axis] > 1)
            add_dimension(ctx, schedule, ring);
        stride *= extent[axis];
    }
    return first;
}

// The multi-color algorithm on a whole grid with more than three axes.
static DimensionOrder build_high_rank_multi_color(Context *ctx, const GraphTopology *graph_topology,
                                                  Schedule *schedule) {
    DimensionOrder dimension_order = {0};
    schedule->color_count = graph_topology->axis_count;
    int stride = schedule->shape.devices_per_chip;
    for (int axis = 0; axis < graph_topology->axis_count; axis++) {
        add_dimension(
            ctx, schedule,
            create_dimension(axis_names[axis], PATTERN_TWO_WAY_RING, graph_topology->size[axis], stride));
        stride *= graph_topology->size[axis];
        for (int color = 0; color < graph_topology->axis_count; color++)
            PUSH(ctx, &dimension_order.by_color[color], (color + axis) % graph_topology->axis_count);
    }
    return dimension_order;
}

// One color starts on each axis and rotates through the others, so that every link is busy in every stage.
static DimensionOrder build_multi_color(Context *ctx, const Fabric *fabric, Schedule *schedule) {
    const GroupShape *shape = &schedule->shape;
    if (!shape->extent[0])
        return build_two_way_ring(ctx, fabric, schedule);
    if (fabric->graph_topology && fabric->graph_topology->axis_count > MAX_AXES &&
        shape->chips_per_slice == fabric->chips_per_slice)
        return build_high_rank_multi_color(ctx, fabric->graph_topology, schedule);
    DimensionOrder dimension_order = {0};
    schedule->color_count = count_group_axes(shape);
    int color = 0;
    int first_untwisted = -1; // the first of the untwisted dimensions, which colors share
    for (int axis = 0; axis < MAX_AXES; axis++) {
        int extent[MAX_AXES] = {shape->extent[0], shape->extent[1], shape->extent[2]};
        if (extent[axis] == 1)
            continue;
        int first; // of this color's dimensions
        if (schedule->is_reducing && has_double_rings(fabric, shape, axis)) {
            const int32_t *order = build_untwisted_order(ctx, fabric, shape, axis, extent);
            first = add_axes(ctx, schedule, extent, order);
        } else {
            if (first_untwisted < 0)
                first_untwisted = add_axes(ctx, schedule, extent, nullptr);
            first = first_untwisted;
        }
        for (int position = 0; position < schedule->color_count; position++)
            PUSH(ctx, &dimension_order.by_color[color], first + (color + position) % schedule->color_count);
        color++;
    }
    return dimension_order;
}

// Recursive halving and doubling, nearest partner first. An odd factor of the size is one direct exchange.
static DimensionOrder build_halving_doubling(Context *ctx, const Fabric *fabric, Schedule *schedule) {
    (void)fabric;
    const GroupShape *shape = &schedule->shape;
    // By axis: the number of members not yet paired, and their stride.
    int remaining[MAX_AXES] = {shape->chips_per_slice, 1, 1}, stride[MAX_AXES] = {shape->devices_per_chip};
    bool is_subgrid = shape->extent[0] > 0;
    for (int axis = 0; is_subgrid && axis < MAX_AXES; axis++) {
        remaining[axis] = shape->extent[axis];
        stride[axis] = axis ? stride[axis - 1] * remaining[axis - 1] : shape->devices_per_chip;
    }
    DimensionOrder dimension_order = {0};
    for (int axis = 0; remaining[0] * remaining[1] * remaining[2] > 1; axis = (axis + 1) % MAX_AXES) {
        int size = remaining[axis] % 2 ? remaining[axis] : 2;
        if (size == 1)
            continue;
        const char *name = is_subgrid ? axis_names[axis] : "ICI";
        int index = add_dimension(ctx, schedule, create_dimension(name, PATTERN_DIRECT, size, stride[axis]));
        PUSH(ctx, &dimension_order.by_color[0], index);
        remaining[axis] /= size;
        stride[axis] *= size;
    }
    return dimension_order;
}

const Algorithm algorithms[ALGORITHM_COUNT] = {
    [ALGORITHM_RING] = {"ring", build_ring, .is_single_ring = true},
    [ALGORITHM_TWO_WAY_RING] = {"two-way-ring", build_two_way_ring, .is_single_ring = true},
    [ALGORITHM_MULTI_COLOR] = {"multi-color", build_multi_color, .is_single_ring = false},
    [ALGORITHM_HALVING] = {"halving-doubling", build_halving_doubling, .is_single_ring = false},
    [ALGORITHM_DIRECT] = {"direct", build_direct, .is_single_ring = false},
};

bool can_run_collective(const Algorithm *algorithm, CollectiveKind kind) {
    if (algorithm->graph)
        return algorithm->graph->kind == kind;
    if (kind == COLLECTIVE_PERMUTE)
        return algorithm == &algorithms[ALGORITHM_DIRECT];
    return kind != COLLECTIVE_ALL_TO_ALL || !algorithm->is_single_ring;
}

// Returns true if XLA runs one ring in rank order. It does not on 2x2x2, where a ring leaves a third of the
// links idle.
static bool uses_rank_order_ring(const GroupShape *shape) {
    bool is_cube_of_pairs = shape->extent[0] == 2 && shape->extent[1] == 2 && shape->extent[2] == 2;
    return shape->is_ring_ordered && !is_cube_of_pairs;
}

// Measured latencies grow with the sum of the extents when a program fills its slice, and with the chip count
// when it uses part of the slice or orders the group as a ring. SparseCores always use every axis.
const Algorithm *select_xla_algorithm(const Chip *chip, CollectiveKind kind, const GroupShape *shape,
                                      XlaConditions conditions) {
    if (!is_reduction_like(kind))
        return &algorithms[ALGORITHM_DIRECT];
    bool may_offload = chip->offload_policy != OFFLOAD_NEVER && !conditions.is_below_offload_threshold;
    bool uses_all_axes = may_offload || (conditions.fills_slice && !uses_rank_order_ring(shape));
    bool is_subgrid = shape->extent[0] > 0;
    return &algorithms[is_subgrid && uses_all_axes ? ALGORITHM_MULTI_COLOR : ALGORITHM_TWO_WAY_RING];
}

// Computes the buffer fractions and names of `stage` from its dimensions, and appends it.
static void add_stage(Context *ctx, Schedule *schedule, ScheduleStage stage) {
    int count = schedule->stages.count;
    StringList names = {0};
    for (int color = 0; color < schedule->color_count; color++) {
        stage.buffer_fraction[color] = 1.0 / schedule->color_count;
        for (int earlier = 0; earlier < count && schedule->is_reducing; earlier++)
            stage.buffer_fraction[color] /= get_stage_dimension(schedule, earlier, color)->size;
        if (!color || stage.dimension[color] != stage.dimension[0])
            PUSH(ctx, &names, schedule->dimensions.items[stage.dimension[color]].name);
    }
    stage.dimension_names = join_strings(ctx, names, ", ");
    PUSH(ctx, &schedule->stages, stage);
}

static void add_common_stage(Context *ctx, Schedule *schedule, ScheduleDimension dimension) {
    int index = add_dimension(ctx, schedule, dimension);
    ScheduleStage stage = {0};
    for (int color = 0; color < MAX_COLORS; color++)
        stage.dimension[color] = index;
    add_stage(ctx, schedule, stage);
}

// The intra-chip stage is first and the DCN stage last, so that the slowest link carries the fewest bytes.
static void add_hierarchy(Context *ctx, const Fabric *fabric, Schedule *schedule) {
    const GroupShape *shape = &schedule->shape;
    DimensionOrder dimension_order = {0};
    if (shape->chips_per_slice > 1)
        dimension_order = schedule->algorithm->order_dimensions(ctx, fabric, schedule);
    if (shape->devices_per_chip > 1)
        add_common_stage(ctx, schedule,
                         create_dimension("the chip", PATTERN_RING, shape->devices_per_chip, 1));
    for (int position = 0; position < dimension_order.by_color[0].count; position++) {
        ScheduleStage stage = {0};
        for (int color = 0; color < schedule->color_count; color++)
            stage.dimension[color] = (int)dimension_order.by_color[color].items[position];
        add_stage(ctx, schedule, stage);
    }
    ScheduleDimension dcn_dimension = create_dimension("DCN", PATTERN_DIRECT, shape->slice_count,
                                                       shape->devices_per_chip * shape->chips_per_slice);
    if (shape->slice_count > 1)
        add_common_stage(ctx, schedule, dcn_dimension);
}

// Returns one dimension with all members, named after the slowest link type between them.
static ScheduleDimension create_flat_dimension(const GroupShape *shape, ExchangePattern pattern) {
    const char *name = "the chip";
    if (shape->slice_count > 1)
        name = "DCN";
    else if (shape->chips_per_slice > 1)
        name = "ICI";
    return create_dimension(name, pattern, count_group_members(shape), 1);
}

const Schedule *create_schedule(Context *ctx, const Fabric *fabric, const Algorithm *algorithm,
                                CollectiveKind kind, GroupShape shape) {
    Schedule *schedule = NEW(ctx, Schedule);
    *schedule = (Schedule){
        .algorithm = algorithm, .shape = shape, .color_count = 1, .is_reducing = is_reduction_like(kind)};
    schedule->is_rank_ordered = kind == COLLECTIVE_PERMUTE || algorithm->graph;
    if (count_group_members(&shape) < 2)
        return schedule;
    if (algorithm->graph)
        add_common_stage(ctx, schedule, create_flat_dimension(&shape, PATTERN_CUSTOM));
    else if (kind == COLLECTIVE_PERMUTE)
        add_common_stage(ctx, schedule, create_flat_dimension(&shape, PATTERN_SEND));
    else if (kind == COLLECTIVE_ALL_TO_ALL && algorithm == &algorithms[ALGORITHM_DIRECT])
        add_common_stage(ctx, schedule, create_flat_dimension(&shape, PATTERN_DIRECT));
    else
        add_hierarchy(ctx, fabric, schedule);
    return schedule;
}
