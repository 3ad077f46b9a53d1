// tpusim gemm: times one matrix multiplication on one device.
#include "commands/run.h"
#include "formats/program.h"

static void execute_gemm(Context *ctx, const Request *request, json_t *report) {
    GemmConfig gemm = parse_gemm_config(ctx, request);
    const Module *module = parse_program_text(ctx, "gemm", generate_gemm_hlo(ctx, &gemm));
    const Machine *machine = build_requested_machine(ctx, request);
    SimulationConfig config = parse_simulation_config(ctx, request);
    put_run(ctx, report, request, simulate(ctx, module, machine, &config));
}

const Command gemm_command = {
    .name = "gemm",
    .argument = "MxNxK",
    .has_non_file_argument = true,
    .summary = "time an MxK input times KxN weights on one device",
    .example = "tpusim gemm 8x4096x4096 --on v6e-1",
    .options = (const Option *const[]){gemm_options, machine_options, cost_model_options, simulation_options,
                                       run_options, nullptr},
    .execute = execute_gemm,
    .render_text = render_run,
    .outputs = run_outputs,
};
