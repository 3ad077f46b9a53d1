// Draws the chips of a slice as a grid, with a mark for each link: in use, idle or dead.
#include "report/text/link_map.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "machine/slice.h"

// A chip is an 'o' with a link on each side. The layers of a 3D grid stand side by side.
constexpr int CHIP_COLUMNS = 4;
constexpr int CHIP_ROWS = 2;
constexpr int LAYER_GAP = 6;
constexpr int MAX_MAP_WIDTH = 100;

typedef struct {
    int size[MAX_AXES];
    int width, height;
    char **rows;
} LinkMap;

static int get_coordinate(const json_t *node, int axis) {
    return (int)json_integer_value(json_array_get(get_json(node, "at"), (size_t)axis));
}

static char *get_map_cell(const LinkMap *map, const json_t *node, int right, int up) {
    int layer = get_coordinate(node, 2) * (map->size[0] * CHIP_COLUMNS + LAYER_GAP);
    int row = (map->size[1] - get_coordinate(node, 1)) * CHIP_ROWS - up;
    return &map->rows[row][layer + 3 + get_coordinate(node, 0) * CHIP_COLUMNS + right];
}

// Draws `arrow` in `cell`. Opposite arrows in one cell merge into `both`.
static void draw_arrow(char *cell, char arrow, char idle, char both) {
    if (*cell == ' ' || *cell == idle)
        *cell = arrow;
    else if (arrow != idle && arrow != *cell)
        *cell = both;
}

static char get_link_symbol(bool is_dead, bool is_used, char used_symbol) {
    if (is_dead)
        return 'X';
    return (char)(is_used ? used_symbol : '.');
}

// A wraparound link is drawn at both edges. `direction` is +1 or -1 along the link's axis.
static void draw_link(const LinkMap *map, const json_t *const endpoints[2], bool is_used, bool is_dead) {
    int axis = 0;
    while (axis < MAX_AXES - 1 && get_coordinate(endpoints[0], axis) == get_coordinate(endpoints[1], axis))
        axis++;
    int distance = get_coordinate(endpoints[1], axis) - get_coordinate(endpoints[0], axis);
    int direction = (distance > 0) == (abs(distance) == 1) ? 1 : -1;
    if (axis == 2) {
        if (is_used || is_dead)
            *get_map_cell(map, endpoints[0], 1, 1) = is_dead ? 'X' : '/';
        return;
    }
    for (int end = 0; end < 2; end++) {
        int side = end ? -direction : direction;
        if (axis == 1) {
            char arrow = direction > 0 ? '^' : 'v';
            draw_arrow(get_map_cell(map, endpoints[end], 0, side), get_link_symbol(is_dead, is_used, arrow),
                       '.', '|');
            continue;
        }
        char *middle = get_map_cell(map, endpoints[end], 2 * side, 0);
        draw_arrow(middle, get_link_symbol(is_dead, is_used, '-'), '.', '-');
        if (is_used)
            middle[direction] = direction > 0 ? '>' : '<';
    }
}

StringList draw_link_map(Context *ctx, const json_t *network, const bool *is_used) {
    const json_t *nodes = get_json(network, "nodes"), *links = get_json(network, "links"), *item;
    StringList lines = {0};
    LinkMap map = {0};
    size_t i;
    json_array_foreach(nodes, i, item) {
        if (!get_json(item, "at"))
            return lines;
        for (int axis = 0; axis < MAX_AXES; axis++)
            map.size[axis] = (int)max_int(map.size[axis], get_coordinate(item, axis) + 1);
    }
    map.width = map.size[2] * (map.size[0] * CHIP_COLUMNS + LAYER_GAP);
    map.height = map.size[1] * CHIP_ROWS + 2;
    if (map.width > MAX_MAP_WIDTH)
        return lines;
    map.rows = NEW_ARRAY(ctx, char *, map.height);
    for (int row = 0; row < map.height; row++)
        map.rows[row] = format_string(ctx, "%*s", map.width, "");
    json_array_foreach(nodes, i, item) {
        *get_map_cell(&map, item, 0, 0) = 'o';
        const char *title = format_string(ctx, "z = %d", get_coordinate(item, 2));
        if (map.size[2] > 1 && get_coordinate(item, 0) == 0 && get_coordinate(item, 1) == map.size[1] - 1)
            memcpy(get_map_cell(&map, item, 0, 2), title, strlen(title)); // NOLINT: the row goes on after it
    }
    json_array_foreach(links, i, item) {
        const json_t *endpoints[2] = {json_array_get(nodes, (size_t)require_number(ctx, item, "from")),
                                      json_array_get(nodes, (size_t)require_number(ctx, item, "to"))};
        draw_link(&map, endpoints, is_used[(int)require_number(ctx, item, "id")],
                  !strcmp(get_string(item, "state"), "dead"));
    }
    // Links along z are drawn only while in use, so a 3D map keeps its empty rows to have a constant height.
    int kept_row_count = map.size[2] > 1 ? map.height - 1 : 0;
    for (int row = 0; row < map.height; row++)
        if (row < kept_row_count || map.rows[row][strspn(map.rows[row], " ")])
            PUSH(ctx, &lines, map.rows[row]);
    return lines;
}
