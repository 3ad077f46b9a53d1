// Assigns link resources to the stages of each group class: private resources, unless its communicator has
// link contention.
#include "engine/fold/fold.h"

#include <math.h>

typedef struct {
    int size;                // number of links
    double seconds_per_byte; // of one link
    double max_s, total_s;   // link busy time per byte in one stage of one group
} LinkClass;

typedef struct {
    Context *ctx;
    const Fabric *fabric;
    Folding *folding;
    int first_link_resource;
    LinkClass *classes;
    LIST(int32_t) used; // link classes that the current stage uses
} LinkAssigner;

bool has_common_link(const Executable *executable, const Communicator *a, const Communicator *b) {
    for (int link = 0; link < count_links(get_network_fabric(executable->network)); link++)
        if (a->routes->link_bytes[link] > 0 && b->routes->link_bytes[link] > 0)
            return true;
    return false;
}

bool has_intergroup_link_sharing(Context *ctx, const Executable *executable,
                                 const Communicator *communicator) {
    const Routes *routes = communicator->routes;
    int32_t *last_group =
        NEW_ARRAY(ctx, int32_t, count_links(get_network_fabric(executable->network))); // 1-based
    for (int index = 0; index < routes->group_count; index++) {
        const GroupRoutes *group = &routes->groups[index];
        const int32_t *starts = routes->load_starts + group->first_dimension;
        for (int i = starts[0]; i < starts[group->schedule->dimensions.count]; i++) {
            int32_t *last = &last_group[routes->loads[i].link];
            if (*last && *last != index + 1)
                return true;
            *last = index + 1;
        }
    }
    return false;
}

// The group class has one resource per port, which represents the busiest link of that port.
static GroupClassStage build_private_link_stage(Context *ctx, const StageLoad *load, int first_resource) {
    ResourceUsage *usages = NEW_ARRAY(ctx, ResourceUsage, PORT_COUNT);
    GroupClassStage stage = {get_bottleneck_time(load), usages, 0};
    for (int port = 0; port < PORT_COUNT; port++)
        if (load->busy_s[port] > 0)
            usages[stage.usage_count++] = (ResourceUsage){
                first_resource + port, (float)(load->busy_s[port] / stage.seconds_per_byte), 1};
    return stage;
}

static void accumulate_link_class_loads(LinkAssigner *assigner, const Routes *routes,
                                        const GroupRoutes *group, int stage) {
    assigner->used.count = 0;
    add_stage_bytes(routes, group, stage, 1, assigner->fabric->scratch);
    for (int color = 0; color < group->schedule->color_count; color++) {
        LoadRange range = get_stage_loads(routes, group, stage, color);
        for (const RouteLoad *use = range.first; use < range.end; use++) {
            if (assigner->fabric->scratch[use->link] == 0)
                continue;
            double bytes = assigner->fabric->scratch[use->link];
            assigner->fabric->scratch[use->link] = 0;
            int32_t index = assigner->folding->class_of_link[use->link];
            LinkClass *class = &assigner->classes[index];
            if (class->total_s == 0) {
                PUSH(assigner->ctx, &assigner->used, index);
                class->seconds_per_byte = 1 / get_link_rate(assigner->fabric, use->link);
            }
            double busy_s = bytes * class->seconds_per_byte;
            class->max_s = busy_s > class->max_s ? busy_s : class->max_s;
            class->total_s += busy_s;
        }
    }
}

// The groups load all links of a class equally, so one resource represents the class, with the load of one
// link.
static GroupClassStage build_shared_link_stage(LinkAssigner *assigner, const Routes *routes,
                                               const GroupClass *group_class, int index) {
    accumulate_link_class_loads(assigner, routes, &routes->groups[group_class->group], index);
    ResourceUsage *usages = NEW_ARRAY(assigner->ctx, ResourceUsage, assigner->used.count);
    GroupClassStage stage = {0, usages, assigner->used.count};
    for (int i = 0; i < stage.usage_count; i++)
        stage.seconds_per_byte =
            fmax(stage.seconds_per_byte, assigner->classes[assigner->used.items[i]].max_s);
    for (int i = 0; i < stage.usage_count; i++) {
        LinkClass *class = &assigner->classes[assigner->used.items[i]];
        double per_link_s = group_class->size * class->total_s / class->size;
        usages[i] = (ResourceUsage){assigner->first_link_resource + assigner->used.items[i],
                                    (float)(class->max_s / stage.seconds_per_byte),
                                    (float)(per_link_s / class->max_s)};
        class->max_s = class->total_s = 0;
    }
    return stage;
}

static void assign_group_class_links(LinkAssigner *assigner, const Communicator *communicator,
                                     GroupClass *group_class) {
    Folding *folding = assigner->folding;
    const GroupRoutes *group = &communicator->routes->groups[group_class->group];
    bool has_link_contention = folding->class_of_link && folding->has_link_contention[communicator->index];
    group_class->stages = NEW_ARRAY(assigner->ctx, GroupClassStage, group->schedule->stages.count);
    for (int stage = 0; stage < group->schedule->stages.count; stage++)
        group_class->stages[stage] =
            has_link_contention
                ? build_shared_link_stage(assigner, communicator->routes, group_class, stage)
                : build_private_link_stage(assigner->ctx, &group->stages[stage], folding->resource_count);
    folding->resource_count += has_link_contention ? 0 : PORT_COUNT;
}

void assign_links(Context *ctx, const Executable *executable, Folding *folding) {
    const Fabric *fabric = get_network_fabric(executable->network);
    int classified_link_count = folding->class_of_link ? count_links(fabric) : 0;
    LinkAssigner assigner = {ctx, fabric, folding, folding->class_count * DEVICE_RESOURCE_COUNT,
                             .classes = NEW_ARRAY(ctx, LinkClass, folding->link_class_count)};
    for (int link = 0; link < classified_link_count; link++)
        assigner.classes[folding->class_of_link[link]].size++;
    folding->resource_count = assigner.first_link_resource + folding->link_class_count;
    for (int c = 0; c < executable->communicators.count; c++)
        for (int group_class = 0; group_class < folding->communicators[c].group_class_count; group_class++)
            assign_group_class_links(&assigner, executable->communicators.items[c],
                                     &folding->communicators[c].group_classes[group_class]);
}
