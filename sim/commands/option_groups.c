// An option's heading follows from the table that declares it, so a new option needs no entry here.
#include "commands/catalog.h"

#include <string.h>

// A range of rows in `table`, from `first_option` (nullptr for the first row) to the next section.
typedef struct {
    const char *heading;
    const Option *table;
    const char *first_option;
} Section;

// In help order. Sections without a table contain the options that no other section has.
static const Section sections[] = {
    {.heading = "Common options"},
    {.heading = "More options"},
    {.heading = "Output files"},
    {.heading = "Request load", .table = load_options},
    {.heading = "The serving engine", .table = engine_options},
    {.heading = "Replicas", .table = deployment_options},
    {.heading = "Other flags of vLLM's commands", .table = benchmark_options},
    {.heading = "vLLM's flags for result files", .table = benchmark_options, .first_option = "save-result"},
    {.heading = "vLLM's flags for the client", .table = benchmark_options, .first_option = "base-url"},
    {.heading = "Collectives", .table = size_options},
    {.heading = "Collectives", .table = collective_options},
    {.heading = "The machine", .table = machine_options},
    {.heading = "Device placement", .table = placement_options},
    {.heading = "The network", .table = network_options},
    {.heading = "Faults", .table = network_options, .first_option = "dead-link"},
    {.heading = "Ops and kernels", .table = cost_model_options},
    {.heading = "The simulation", .table = simulation_options},
    {.heading = "Reading a program", .table = program_options},
    {.heading = "A model's step", .table = model_options},
    {.heading = "A model's sharding", .table = sharding_options},
    {.heading = "Long runs and failures", .table = token_budget_options},
    {.heading = "Long runs and failures", .table = failure_options},
    {.heading = "A transformer's shape", .table = architecture_options},
    {.heading = "Experts", .table = architecture_options, .first_option = "experts"},
    {.heading = "Local, linear and latent attention",
     .table = architecture_options,
     .first_option = "sliding-window"},
    {.heading = "Image and recommendation models", .table = model_options, .first_option = "image-size"},
};
enum { SECTION_COMMON, SECTION_OTHER, SECTION_OUTPUTS };

// The frequently used options of each command, in help order. For an unlisted command, all options outside a
// section are common.
static const struct {
    const char *command;
    const char *const *names;
} common_options[] = {
    {"run", (const char *const[]){"on", "html", "explain", "top", "set", "mesh", "phase", "batch", "seq",
                                  "fsdp", "tensor", "require-fit", nullptr}},
    {"compare", (const char *const[]){"on", "html", "set", "phase", "batch", "seq", nullptr}},
    {"diff", (const char *const[]){"on", "fail-above", "html", "a", "b", "top", nullptr}},
    {"gemm", (const char *const[]){"on", "dtype", "html", "explain", "set", nullptr}},
    {"collective", (const char *const[]){"on", "bytes", "algorithm", "axes", "html", "watch", nullptr}},
    {"systolic", (const char *const[]){"array", "gemm", "dataflow", "on", "watch", "html", nullptr}},
    {"serve", (const char *const[]){"on", "request-rate", "max-concurrency", "random-input-len",
                                    "random-output-len", "engine", "html", nullptr}},
    {"model", (const char *const[]){"on", "phase", "batch", "seq", "fsdp", "tensor", nullptr}},
    {"plan",
     (const char *const[]){"on", "phase", "batch", "seq", "request-rate", "goodput", "html", nullptr}},
    {"sweep", (const char *const[]){"vary", "on", "front", "csv", "html", nullptr}},
    {"validate", (const char *const[]){"on", "module", "calibrate", "csv", nullptr}},
};

static const char *const *get_common_option_names(const Command *command) {
    for (int i = 0; i < COUNT_OF(common_options); i++)
        if (!strcmp(common_options[i].command, command->name))
            return common_options[i].names;
    return nullptr;
}

static bool contains_name(const char *const *names, const char *name) {
    for (; names && *names; names++)
        if (!strcmp(*names, name))
            return true;
    return false;
}

// Returns the index of the section that begins at `row`, or else `previous_section`.
static int find_section(const Option *table, const Option *row, int previous_section) {
    for (int i = 0; i < COUNT_OF(sections); i++) {
        const char *first = sections[i].first_option;
        if (sections[i].table == table && (first ? !strcmp(first, row->name) : row == table))
            return i;
    }
    return previous_section;
}

// Finds option number `*index` of a section. If the section has too few, subtracts their count from `*index`
// and returns false.
static bool find_in_section(const Command *command, int section_index, size_t *index, Option *option) {
    const char *const *common = get_common_option_names(command);
    for (const Option *const *table = command->options; *table; table++) {
        int section = common ? SECTION_OTHER : SECTION_COMMON;
        for (const Option *row = *table; row->name; row++) {
            section = find_section(*table, row, section);
            *option = *row;
            if (section == section_index && !contains_name(common, row->name) && (*index)-- == 0)
                return true;
        }
    }
    for (const Output *output = command->outputs; output && output->name; output++) {
        *option = convert_output_to_option(output);
        if (section_index == SECTION_OUTPUTS && !contains_name(common, output->name) && (*index)-- == 0)
            return true;
    }
    return false;
}

bool get_grouped_option(const Command *command, size_t index, Option *option, const char **heading) {
    *heading = sections[SECTION_COMMON].heading;
    for (const char *const *name = get_common_option_names(command); name && *name; name++)
        if (find_option(command, *name, option) && index-- == 0)
            return true;
    for (int section = 0; section < COUNT_OF(sections); section++) {
        *heading = sections[section].heading;
        if (find_in_section(command, section, &index, option))
            return true;
    }
    return false;
}
