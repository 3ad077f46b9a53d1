// tpusim list: the generations, or the slices of one.
#include <string.h>

#include "commands/command.h"
#include "machine/machine.h"
#include "report/json/writers.h"
#include "report/text/text.h"

static const Option list_options[] = {
    {"all", nullptr, .help = "list every shape of every size, not only the default shapes"},
    {},
};

static void execute_list(Context *ctx, const Request *request, json_t *report) {
    const Machine *machine = request->input ? build_named_machine(ctx, request->input) : nullptr;
    put_generations(ctx, report, machine, machine && strpbrk(request->input, "-:"),
                    has_option(request, "all"));
}

const Command list_command = {
    .name = "list",
    .argument = "[GENERATION]",
    .has_non_file_argument = true,
    .summary = "the generations and their machine types, or one generation's slices",
    .example = "tpusim list v5p",
    .options = (const Option *const[]){list_options, nullptr},
    .execute = execute_list,
    .render_text = render_generations,
};
