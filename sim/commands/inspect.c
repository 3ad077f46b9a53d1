// tpusim inspect: statistics of a program at any compile stage, without simulation.

#include "commands/command.h"
#include "formats/program.h"
#include "report/json/writers.h"
#include "report/text/text.h"

static void execute_inspect(Context *ctx, const Request *request, json_t *report) {
    put_inspection(ctx, report, load_program(ctx, request));
}

const Command inspect_command = {
    .name = "inspect",
    .argument = "FILE",
    .summary = "summarize a program's ops at any compile stage, without timing it",
    .example = "tpusim inspect traces/llama8b_fsdp.hlo.gz",
    .options = (const Option *const[]){program_options, nullptr},
    .execute = execute_inspect,
    .render_text = render_inspection,
};
