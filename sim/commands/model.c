// tpusim model: prints one device's HLO for a model.
#include "commands/command.h"
#include "report/json/writers.h"
#include "workload/preset.h"

static const Option slice_options[] = {
    {"on", "SLICE",
     .help = "assign this slice's devices to the unspecified mesh axes, which otherwise have size 1"},
    {"slices", "N", .help = "number of slices"},
    {},
};

static void execute_model(Context *ctx, const Request *request, json_t *report) {
    const Preset *preset = load_input_preset(ctx, copy_request(ctx, request));
    if (!preset)
        fail(ctx,
             "%s: not a model's name, nor a Hugging Face config.json with a model_type, nor a model's .yml "
             "from MaxText",
             request->input);
    bool has_machine = has_option(request, "on") || has_option(request, "slices");
    const Machine *machine = has_machine ? build_requested_machine(ctx, request) : nullptr;
    ModelConfig config = parse_model_config(ctx, preset, request);
    const Model *model = build_model(ctx, &config, machine);
    GeneratedProgram generated = generate_model(ctx, model);
    put_generated_model(ctx, report, model, &generated);
}

static void render_hlo(Buffer *out, const json_t *report) {
    size_t start = out->size;
    buffer_puts(out, get_string(report, "hlo"));
    for (char *c = out->data + start; *c; c++)
        if (*c != '\n' && (*c < ' ' || *c > '~'))
            *c = '?';
}

const Command model_command = {
    .name = "model",
    .argument = "MODEL",
    .summary = "print one device's HLO for a preset, a config.json or a custom transformer",
    .example = "tpusim model llama3-8b --fsdp 64 | tpusim run - --on v6e-64",
    .options = (const Option *const[]){MODEL_OPTION_TABLES, slice_options, nullptr},
    .execute = execute_model,
    .render_text = render_hlo,
    .is_text_machine_readable = true,
};
