// A Hugging Face config.json. Whatever is accepted must give HLO that the reader accepts.
#include <stdlib.h>

#include "commands/options/options.h"
#include "formats/program.h"
#include "fuzz/try_reader.h"
#include "workload/preset.h"

static void parse_generated_hlo(Context *ctx, void *generated) {
    parse_program_text(ctx, "generated", ((const GeneratedProgram *)generated)->hlo);
}

static void check_input(Context *ctx, Source source) {
    const Preset *preset = read_preset(ctx, source);
    if (!preset)
        return;
    Request request = {0};
    add_request_option(ctx, &request, "phase", phase_names[source.size % PHASE_FORWARD]);
    ModelConfig config = parse_model_config(ctx, preset, &request);
    GeneratedProgram generated = generate_model(ctx, build_model(ctx, &config, nullptr));
    if (!context_try(ctx, parse_generated_hlo, &generated))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
