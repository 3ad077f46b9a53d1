// JAX's create_device_mesh. Small slices have fixed orders that make rings. On the others, each logical axis
// gets whole physical axes if it can, and else factors of them. Start at create_device_mesh().
#include "machine/placement/mesh.h"

#include <string.h>
#include <strings.h>

#include "base/arithmetic.h"

enum { X, Y, Z, CORE, PHYSICAL_AXIS_COUNT };

// The physical device array, indexed as in JAX: [x][y][z][core].
typedef struct {
    int size[PHYSICAL_AXIS_COUNT];
    int stride[PHYSICAL_AXIS_COUNT]; // between device ids
    int count;
} PhysicalMesh;

// factor[m][p] is the factor of physical axis p that is assigned to logical axis m.
typedef struct {
    int factor[MAX_MESH_AXES][PHYSICAL_AXIS_COUNT];
} AxisAssignment;

MeshOrder find_mesh_order(const char *name) {
    static const char *const names[] = {"none", "tray", "lite", "cube", "chiplet", "quad"};
    int order = 0;
    while (order < MESH_ORDER_COUNT && strcasecmp(name, names[order]) != 0)
        order++;
    return (MeshOrder)order;
}

// Returns false if the first `count` devices do not form a rectangular array.
static bool find_physical_mesh(const Chip *chip, const Slice *slice, int count, PhysicalMesh *physical) {
    static const int minor_to_major[] = {CORE, X, Y, Z};
    int stride = 1;
    physical->count = 1;
    for (int i = 0; i < PHYSICAL_AXIS_COUNT; i++) {
        int axis = minor_to_major[i];
        int full_size = axis == CORE ? chip->devices : slice->size[axis];
        physical->size[axis] = (int)min_int(full_size, ceil_div(count, stride));
        physical->stride[axis] = stride;
        physical->count *= physical->size[axis];
        stride *= full_size;
    }
    return physical->count == count;
}

static bool has_shape(const PhysicalMesh *physical, int x, int y, int z) {
    return physical->size[X] == x && physical->size[Y] == y && physical->size[Z] == z &&
           physical->size[CORE] == 1;
}

// Writes the device ids of one host's 2 x 2 board, clipped to `physical`. Returns the end of the list.
static int32_t *list_board(const PhysicalMesh *physical, int first_x, int first_y, int z, int32_t *device) {
    for (int y = first_y; y < min_int(first_y + 2, physical->size[Y]); y++)
        for (int x = first_x; x < min_int(first_x + 2, physical->size[X]); x++)
            for (int core = 0; core < physical->size[CORE]; core++)
                *device++ =
                    core + x * physical->stride[X] + y * physical->stride[Y] + z * physical->stride[Z];
    return device;
}

// Writes the device ids in the order of jax.devices().
static void list_by_host(const PhysicalMesh *physical, int32_t *device) {
    for (int z = 0; z < physical->size[Z]; z++)
        for (int y = 0; y < physical->size[Y]; y += 2)
            for (int x = 0; x < physical->size[X]; x += 2)
                device = list_board(physical, x, y, z, device);
}

constexpr int MAX_RUN_LENGTH = 16;

// A permutation that is applied to each run of `length` devices.
typedef struct {
    int length;
    int from[MAX_RUN_LENGTH];
} RunOrder;

static void reorder_devices(int32_t *device, int count, const RunOrder *order) {
    int32_t run[MAX_RUN_LENGTH];
    for (int start = 0; start < count; start += order->length) {
        memcpy(run, device + start, (size_t)order->length * sizeof *run);
        for (int i = 0; i < order->length; i++)
            device[start + i] = run[order->from[i]];
    }
}

// Returns JAX's fixed permutation that makes logical neighbors physically adjacent, or nullptr if it has
// none.
static const RunOrder *find_run_order(MeshOrder family, const PhysicalMesh *physical, IntList mesh) {
    static const RunOrder tray = {8, {0, 1, 2, 3, 6, 7, 4, 5}};
    static const RunOrder ring_2x2 = {4, {0, 1, 3, 2}};
    static const RunOrder ring_2x4 = {8, {0, 1, 2, 3, 7, 6, 5, 4}};
    static const RunOrder transposed = {8, {0, 4, 2, 6, 1, 5, 3, 7}};
    static const RunOrder ring_4x4 = {16, {0, 1, 2, 3, 7, 6, 5, 9, 10, 11, 15, 14, 13, 12, 8, 4}};
    static const RunOrder ring_2x2x2 = {8, {0, 1, 3, 2, 6, 7, 5, 4}};
    int count = physical->count;
    switch (family) {
    case ORDER_TRAY:
        return count == 8 || mesh.items[mesh.count - 1] == 8 ? &tray : nullptr;
    case ORDER_LITE:
        if (has_shape(physical, 2, 2, 1))
            return &ring_2x2;
        if (count == 8)
            return has_shape(physical, 2, 2, 2) ? &transposed : &ring_2x4;
        return has_shape(physical, 4, 4, 1) && int_list_contains(mesh, 16) ? &ring_4x4 : nullptr;
    case ORDER_QUAD:
        return count == 4 ? &ring_2x2 : nullptr;
    case ORDER_CUBE:
        return has_shape(physical, 2, 2, 2) ? &ring_2x2x2 : nullptr;
    case ORDER_CHIPLET: {
        bool is_small_column = physical->size[X] <= 2 && physical->size[Y] <= 2 && count <= 32;
        return is_small_column && count % 8 == 0 ? &tray : nullptr;
    }
    default:
        return nullptr;
    }
}

// Permutes `device`, which is initially in id order. Returns false if no fixed order applies.
static bool use_fixed_order(MeshOrder family, const PhysicalMesh *physical, IntList mesh, int32_t *device) {
    if (family == ORDER_TRAY)
        list_by_host(physical, device);
    const RunOrder *order = find_run_order(family, physical, mesh);
    if (order)
        reorder_devices(device, physical->count, order);
    return order || family == ORDER_TRAY;
}

// `set` is a bit mask of physical axes with x as its highest bit, so descending values are in lexicographic
// order.
static bool has_axis(unsigned set, int axis) {
    return (set >> (PHYSICAL_AXIS_COUNT - 1 - axis)) & 1;
}

// Returns the rank of `set`; lower is better. JAX ranks the axes core, x, y, z, since the two cores of a
// chiplet TPU are closer than any two chips. Sets compare by their best axis rank, then by the sum of ranks.
static int rank_axis_set(const PhysicalMesh *physical, unsigned set) {
    int best = PHYSICAL_AXIS_COUNT, sum = 0;
    for (int axis = 0; axis < PHYSICAL_AXIS_COUNT && physical->size[CORE] > 1; axis++)
        if (has_axis(set, axis)) {
            int rank = (axis + 1) % PHYSICAL_AXIS_COUNT;
            best = (int)min_int(best, rank);
            sum += rank;
        }
    return best * PHYSICAL_AXIS_COUNT * PHYSICAL_AXIS_COUNT + sum;
}

// Returns the largest subset of `unused` whose sizes multiply to `size`. Ties go to the best rank, then the
// first.
static unsigned find_whole_axes(const PhysicalMesh *physical, unsigned unused, int64_t size) {
    unsigned best = 0;
    for (unsigned set = unused; set; set = (set - 1) & unused) { // every subset, counting down
        int64_t product = 1;
        for (int axis = 0; axis < PHYSICAL_AXIS_COUNT; axis++)
            if (has_axis(set, axis))
                product *= physical->size[axis];
        if (product != size)
            continue;
        int axis_count_difference = __builtin_popcount(set) - __builtin_popcount(best);
        if (axis_count_difference > 0 ||
            (axis_count_difference == 0 && rank_axis_set(physical, set) < rank_axis_set(physical, best)))
            best = set;
    }
    return best;
}

static bool assign_whole_axes(const PhysicalMesh *physical, IntList mesh, AxisAssignment *assignment) {
    unsigned unused = (1U << PHYSICAL_AXIS_COUNT) - 1;
    for (int logical = mesh.count - 1; logical >= 0; logical--) {
        unsigned set = find_whole_axes(physical, unused, mesh.items[logical]);
        if (!set && mesh.items[logical] > 1)
            return false;
        for (int axis = 0; axis < PHYSICAL_AXIS_COUNT; axis++)
            assignment->factor[logical][axis] = has_axis(set, axis) ? physical->size[axis] : 1;
        unused &= ~set;
    }
    return true;
}

// State of the search for one logical axis's factors among the remaining physical axes.
typedef struct {
    const PhysicalMesh *physical;
    int remaining[PHYSICAL_AXIS_COUNT], candidate[PHYSICAL_AXIS_COUNT], best[PHYSICAL_AXIS_COUNT];
    int64_t best_score;
} FactorSearch;

// Returns a lexicographic score: the product of the fully assigned axes, their count, then the product of the
// factors from partly used axes.
static int64_t compute_score(const FactorSearch *search) {
    int64_t whole_size = 1, whole_count = 0, shared_size = 1;
    for (int axis = 0; axis < PHYSICAL_AXIS_COUNT; axis++) {
        int factor = search->candidate[axis];
        int size = search->physical->size[axis];
        if (factor == size && factor > 1) {
            whole_size *= factor;
            whole_count++;
        }
        if (search->remaining[axis] < size)
            shared_size *= factor;
    }
    return (whole_size * (PHYSICAL_AXIS_COUNT + 1) + whole_count) * (MAX_DEVICES + 1) + shared_size;
}

// Factors are tried in ascending order, so a tie goes to the lexicographically largest.
static void try_factors(FactorSearch *search, int axis, int size) {
    if (axis == PHYSICAL_AXIS_COUNT) {
        if (size == 1 && compute_score(search) >= search->best_score) {
            search->best_score = compute_score(search);
            memcpy(search->best, search->candidate, sizeof search->candidate);
        }
        return;
    }
    for (int factor = 1; factor <= size && factor <= search->remaining[axis]; factor++)
        if (size % factor == 0 && search->remaining[axis] % factor == 0) {
            search->candidate[axis] = factor;
            try_factors(search, axis + 1, size / factor);
        }
}

static void assign_split_axes(const PhysicalMesh *physical, IntList mesh, AxisAssignment *assignment) {
    FactorSearch search = {.physical = physical, .best = {1, 1, 1, 1}};
    memcpy(search.remaining, physical->size, sizeof search.remaining);
    for (int logical = mesh.count - 1; logical >= 0; logical--) {
        search.best_score = 0;
        try_factors(&search, 0, (int)mesh.items[logical]);
        memcpy(assignment->factor[logical], search.best, sizeof search.best);
        for (int axis = 0; axis < PHYSICAL_AXIS_COUNT; axis++)
            search.remaining[axis] /= search.best[axis];
    }
}

// Fills `device` from the most minor factor outward. Each factor repeats the filled prefix along its physical
// axis.
static void fill_device_ids(PhysicalMesh physical, int mesh_axes, const AxisAssignment *assignment,
                            int32_t *device) {
    int filled_count = 1;
    for (int logical = mesh_axes - 1; logical >= 0; logical--)
        for (int axis = PHYSICAL_AXIS_COUNT - 1; axis >= 0; axis--) {
            int factor = assignment->factor[logical][axis];
            for (int i = filled_count; i < filled_count * factor; i++)
                device[i] = device[i - filled_count] + physical.stride[axis];
            filled_count *= factor;
            physical.stride[axis] *= factor;
        }
}

static PhysicalMesh swap_y_and_z(PhysicalMesh physical) {
    PhysicalMesh swapped = physical;
    swapped.size[Y] = physical.size[Z];
    swapped.size[Z] = physical.size[Y];
    swapped.stride[Y] = physical.stride[Z];
    swapped.stride[Z] = physical.stride[Y];
    return swapped;
}

DeviceMesh create_device_mesh(Context *ctx, const Chip *chip, const Slice *slice, IntList mesh,
                              bool contiguous_submeshes) {
    int count = 1;
    for (int i = 0; i < mesh.count; i++)
        count *= (int)mesh.items[i];
    int32_t *device = NEW_ARRAY(ctx, int32_t, count);
    for (int i = 0; i < count; i++)
        device[i] = i;
    PhysicalMesh physical;
    bool is_grid = !slice->graph_topology || slice->graph_topology->is_grid;
    if (!is_grid || !find_physical_mesh(chip, slice, count, &physical))
        return (DeviceMesh){.device = device};
    if (use_fixed_order(find_mesh_order(chip->mesh_order), &physical, mesh, device))
        return (DeviceMesh){.device = device};
    // A host has 2 x 2 x 1 chips, so with z before y its devices stay together in the mesh.
    if (contiguous_submeshes && physical.size[X] > 2)
        physical = swap_y_and_z(physical);
    AxisAssignment assignment = {0};
    bool splits_axes = !assign_whole_axes(&physical, mesh, &assignment);
    if (splits_axes)
        assign_split_axes(&physical, mesh, &assignment);
    fill_device_ids(physical, mesh.count, &assignment, device);
    return (DeviceMesh){device, splits_axes};
}
