// Groups a profile's events into module runs, selects a module, and extracts its HLO and its median times.
#include "formats/profile/profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "formats/hlo/import.h"
#include "formats/profile/raw_profile.h"

typedef struct {
    double duration_s;
    const MeasuredEvent *ops;
    int op_count;
} ModuleRun;

// Every run of one module, on every core.
typedef struct {
    const char *name; // "name(program id)"
    double total_s;
    LIST(ModuleRun) runs;
} ModuleRuns;

typedef LIST(ModuleRuns *) ModuleRunsList;
typedef LIST(double) SampleList;

bool is_tensor_core(const char *name) {
    const char *match = strstr(name, "/device:TPU:");
    return match && !strstr(match, "SparseCore");
}

static int compare_doubles(double a, double b) {
    if (a < b)
        return -1;
    return a > b ? 1 : 0;
}

// Among events with equal start times, the longer (enclosing) event comes first.
static int compare_by_start_time(const void *a, const void *b) {
    const MeasuredEvent *left = a, *right = b;
    int order = compare_doubles(left->start_s, right->start_s);
    return order ? order : compare_doubles(right->duration_s, left->duration_s);
}

// Sorts only if `events` are out of order, since qsort could reorder zero-duration ops with equal start
// times.
static void sort_events(MeasuredEventList events) {
    for (int i = 1; i < events.count; i++)
        if (events.items[i].start_s < events.items[i - 1].start_s) {
            SORT(&events, compare_by_start_time);
            return;
        }
}

// Returns the ops that start during module event `module_index` of `core`. `next_op_index` is the first op
// not yet assigned to a run, and is advanced.
static ModuleRun extract_run(const CoreEvents *core, int module_index, int *next_op_index) {
    const double tolerance_s = 2e-12;
    MeasuredEvent event = core->modules.items[module_index];
    MeasuredEventList ops = core->ops;
    double end_s = event.start_s + event.duration_s + tolerance_s;
    if (module_index + 1 < core->modules.count)
        end_s = fmin(end_s, core->modules.items[module_index + 1].start_s - tolerance_s);

    int first = *next_op_index;
    while (first < ops.count && ops.items[first].start_s < event.start_s - tolerance_s)
        first++;
    int end = first;
    while (end < ops.count && ops.items[end].start_s < end_s)
        end++;
    *next_op_index = end;
    return (ModuleRun){.duration_s = event.duration_s,
                       .ops = end > first ? &ops.items[first] : nullptr,
                       .op_count = end - first};
}

static ModuleRunsList find_runs(Context *ctx, const RawProfile *raw_profile) {
    ModuleRunsList modules = {0};
    Map by_name = {0};
    for (int c = 0; c < raw_profile->cores.count; c++) {
        const CoreEvents *core = &raw_profile->cores.items[c];
        sort_events(core->modules);
        sort_events(core->ops);
        int next_op = 0;
        for (int module_index = 0; module_index < core->modules.count; module_index++) {
            const char *name = core->modules.items[module_index].op->text;
            ModuleRuns *module = map_get(&by_name, name, strlen(name));
            if (!module) {
                module = NEW(ctx, ModuleRuns);
                module->name = name;
                map_put(ctx, &by_name, name, strlen(name), module);
                PUSH(ctx, &modules, module);
            }
            ModuleRun run = extract_run(core, module_index, &next_op);
            module->total_s += run.duration_s;
            PUSH(ctx, &module->runs, run);
        }
    }
    return modules;
}

static const char *get_module_name(Context *ctx, const ModuleRuns *module) {
    return copy_string(ctx, module->name, strcspn(module->name, "("));
}

static ModuleRuns *select_module(Context *ctx, const char *file, ModuleRunsList modules, const char *prefix) {
    if (!modules.count)
        fail(
            ctx,
            "%s: the profile has no run of an XLA module on a TPU (no 'XLA Modules' line). A profile must be "
            "XProf's .xplane.pb or .trace.json.gz, captured on a TPU; without one, give tpusim the "
            "program's HLO",
            file);
    ModuleRuns *selected = nullptr;
    StringList names = {0};
    int match_count = 0;
    for (int i = 0; i < modules.count; i++) {
        ModuleRuns *module = modules.items[i];
        PUSH(ctx, &names, module->name);
        if (prefix && !starts_with(module->name, prefix))
            continue;
        match_count++;
        if (!selected || module->total_s > selected->total_s)
            selected = module;
    }
    if (!selected)
        fail(ctx, "%s has no module whose name starts with '%s'; it has %s", file, prefix,
             join_strings(ctx, names, ", "));
    if (match_count > 1)
        add_warning(ctx, "of %d modules in %s, selected %s, which ran longest; --module selects another",
                    match_count, file, selected->name);
    return selected;
}

static int compare_by_op_count(const void *a, const void *b) {
    const ModuleRun *left = a, *right = b;
    if (left->op_count != right->op_count)
        return left->op_count - right->op_count;
    return compare_doubles(left->duration_s, right->duration_s);
}

// Runs at the start and end of a profile are truncated, so only runs with the median op count are kept.
static void drop_truncated_runs(ModuleRuns *module) {
    ModuleRun *runs = module->runs.items;
    qsort(runs, (size_t)module->runs.count, sizeof *runs, compare_by_op_count);
    int median_op_count = runs[module->runs.count / 2].op_count;
    int kept_count = 0;
    for (int i = 0; i < module->runs.count; i++)
        if (runs[i].op_count == median_op_count)
            runs[kept_count++] = runs[i];
    module->runs.count = kept_count;
}

// The times of one op across runs. Each core has its own ProfiledOp, so ops are matched by name.
typedef struct {
    CountedOp counted;   // in the first run
    SampleList means;    // mean duration in each run
    double sum_s;        // in the current run
    int execution_count; // in the current run
} OpStatistics;

typedef LIST(OpStatistics *) OpStatisticsList;

static OpStatisticsList collect_op_statistics(Context *ctx, const ModuleRuns *module) {
    OpStatisticsList op_statistics = {0};
    Map by_text = {0};
    for (int r = 0; r < module->runs.count; r++) {
        ModuleRun run = module->runs.items[r];
        for (int i = 0; i < run.op_count; i++) {
            const ProfiledOp *op = run.ops[i].op;
            size_t name_length = strcspn(op->text, " ");
            OpStatistics *statistics = map_get(&by_text, op->text, name_length);
            bool is_first_run = r == 0;
            if (!statistics && !is_first_run)
                continue;
            if (!statistics) {
                statistics = NEW(ctx, OpStatistics);
                statistics->counted.op = *op;
                map_put(ctx, &by_text, op->text, name_length, statistics);
                PUSH(ctx, &op_statistics, statistics);
            }
            if (is_first_run)
                statistics->counted.count++;
            statistics->sum_s += run.ops[i].duration_s;
            statistics->execution_count++;
        }
        for (int i = 0; i < op_statistics.count; i++) {
            OpStatistics *statistics = op_statistics.items[i];
            if (statistics->execution_count)
                PUSH(ctx, &statistics->means, statistics->sum_s / statistics->execution_count);
            statistics->sum_s = 0;
            statistics->execution_count = 0;
        }
    }
    return op_statistics;
}

static int compare_samples(const void *a, const void *b) {
    return compare_doubles(*(const double *)a, *(const double *)b);
}

static double compute_median(SampleList samples) {
    if (!samples.count)
        return 0;
    SORT(&samples, compare_samples);
    return (samples.items[(samples.count - 1) / 2] + samples.items[samples.count / 2]) / 2;
}

// Returns the time from the first op's start to the last op's end, which excludes waiting for other cores to
// launch.
static double compute_op_span(ModuleRun run) {
    double end_s = -INFINITY;
    for (int i = 0; i < run.op_count; i++)
        end_s = fmax(end_s, run.ops[i].start_s + run.ops[i].duration_s);
    return run.op_count ? end_s - run.ops[0].start_s : run.duration_s;
}

static const char *detect_generation(Context *ctx, const char *device_type) {
    // The first match wins.
    static const struct {
        const char *word, *generation;
    } names[] = {
        {"7", "tpu7x"}, {"v6", "v6e"}, {"v5 lite", "v5e"}, {"v5e", "v5e"},
        {"v5", "v5p"},  {"v4", "v4"},  {"v3", "v3"},       {"v2", "v2"},
    };
    for (int i = 0; device_type && i < COUNT_OF(names); i++)
        if (strstr(to_lowercase(ctx, device_type), names[i].word))
            return names[i].generation;
    return nullptr;
}

static Module *load_profiled_module(Context *ctx, const char *file, const RawProfile *raw_profile,
                                    const ModuleRuns *module, OpStatisticsList op_statistics) {
    const Source *proto = map_get(&raw_profile->hlo_protos, module->name, strlen(module->name));
    const Source *text = map_get(&raw_profile->hlo_texts, module->name, strlen(module->name));
    if (proto)
        return read_hlo_proto(ctx, *proto);
    if (text)
        return read_hlo_text(ctx, *text);
    add_warning(
        ctx,
        "%s holds no HLO module, so one was rebuilt from its ops: fusion times are estimated from shapes "
        "and the compiler's counts, and memory use is approximate",
        file);
    int core_count = raw_profile->is_megacore ? 2 : 1; // FLOPs and bytes are per core
    CountedOp *ops = NEW_ARRAY(ctx, CountedOp, op_statistics.count);
    for (int i = 0; i < op_statistics.count; i++) {
        ops[i] = op_statistics.items[i]->counted;
        ops[i].op.flops *= core_count;
        ops[i].op.bytes *= core_count;
    }
    return rebuild_module(ctx, file, get_module_name(ctx, module), ops, op_statistics.count);
}

static RawProfile read_raw_profile(Context *ctx, Source source) {
    if (is_xspace(source))
        return read_xspace(ctx, source);
    Source text = convert_to_utf8(ctx, source);
    if (!is_trace_json(text))
        fail(ctx, "%s: this is not a profile; XProf writes them as .xplane.pb and .trace.json.gz",
             source.name);
    return read_trace_json(ctx, text);
}

// Stores the measured times in `profile`, and returns the module.
static Module *read_module_and_times(Context *ctx, Source source, const char *module_name, Profile *profile) {
    RawProfile raw_profile = read_raw_profile(ctx, source);
    ModuleRuns *selected = select_module(ctx, source.name, find_runs(ctx, &raw_profile), module_name);
    drop_truncated_runs(selected);
    OpStatisticsList op_statistics = collect_op_statistics(ctx, selected);
    SampleList step_times = {0};
    for (int i = 0; i < selected->runs.count; i++)
        PUSH(ctx, &step_times, compute_op_span(selected->runs.items[i]));
    *profile = (Profile){.generation = detect_generation(ctx, raw_profile.device_type),
                         .slice = raw_profile.slice,
                         .run_count = step_times.count,
                         .step_time_s = compute_median(step_times)};
    for (int i = 0; i < op_statistics.count; i++) {
        const OpStatistics *statistics = op_statistics.items[i];
        const ProfiledOp *op = &statistics->counted.op;
        if (is_control_flow_op(op))
            continue;
        MeasuredOp measured = {.name = get_profiled_op_name(ctx, op),
                               .category = op->category ? op->category : "",
                               .time_s = compute_median(statistics->means),
                               .count = (double)statistics->counted.count};
        PUSH(ctx, &profile->ops, measured);
    }
    return load_profiled_module(ctx, source.name, &raw_profile, selected, op_statistics);
}

const Profile *read_profile(Context *ctx, Source source, const char *module_name) {
    Profile *profile = NEW(ctx, Profile);
    const Module *module = read_module_and_times(ctx, source, module_name, profile);
    profile->module = module;
    return profile;
}

Module *read_profiled_module(Context *ctx, Source source, const char *module_name) {
    return read_module_and_times(ctx, source, module_name, &(Profile){0});
}
