// tpusim show: one machine's slice, peaks and configuration, each value with its source.

#include "commands/command.h"
#include "machine/machine.h"
#include "report/json/writers.h"
#include "report/text/text.h"

static void execute_show(Context *ctx, const Request *request, json_t *report) {
    Request *with_slice = copy_request(ctx, request);
    if (request->input && has_option(request, "on"))
        fail_usage(ctx, "name the slice once: as `tpusim show v6e`, or with --on");
    if (request->input)
        add_request_option(ctx, with_slice, "on", request->input);
    else if (!has_option(request, "on"))
        fail_usage(ctx, "name a generation or a slice, as `tpusim show v6e`; `tpusim list` shows them");
    put_machine_description(ctx, report, build_requested_machine(ctx, with_slice));
}

const Command show_command = {
    .name = "show",
    .argument = "SLICE",
    .has_non_file_argument = true,
    .summary = "a generation's or a slice's parameters, each with its source",
    .example = "tpusim show v5p-128",
    .options = (const Option *const[]){machine_options, nullptr},
    .execute = execute_show,
    .render_text = render_machine,
};
