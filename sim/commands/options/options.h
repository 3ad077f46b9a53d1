// Every option table that describes a simulation, and the functions that convert a Request to typed configs.
// Each fails with a usage error for a value that is invalid, or that contradicts another option.
#pragma once

#include "commands/request.h"
#include "study/collective.h"
#include "study/points.h"
#include "study/sweep/grid.h"
#include "study/workload.h"
#include "workload/gemm.h"

extern const Option machine_options[], placement_options[], network_options[], cost_model_options[],
    simulation_options[], thread_options[], program_options[], model_options[], architecture_options[],
    sharding_options[], token_budget_options[], failure_options[], size_options[], collective_options[],
    gemm_options[], load_options[], engine_options[], deployment_options[], benchmark_options[];

// Groups of tables, for a command's list.
#define SIMULATION_OPTION_TABLES                                                                             \
    machine_options, placement_options, network_options, cost_model_options, simulation_options
#define MODEL_OPTION_TABLES model_options, architecture_options, sharding_options
#define WORKLOAD_OPTION_TABLES program_options, MODEL_OPTION_TABLES, token_budget_options, failure_options
#define SERVING_OPTION_TABLES load_options, engine_options, deployment_options, benchmark_options
#define COLLECTIVE_OPTION_TABLES size_options, collective_options

MachineConfig parse_machine_config(Context *ctx, const Request *request);
const Machine *build_requested_machine(Context *ctx, const Request *request);

// --timeline, and any output that shows the timeline, enable timeline recording.
SimulationConfig parse_simulation_config(Context *ctx, const Request *request);
bool needs_timeline(const Request *request);
OptionParser parse_operand_values;
const struct Algorithm *find_algorithm(Context *ctx, const char *name); // nullptr for "xla"

WorkerConfig parse_worker_config(Context *ctx, const Request *request);
GemmConfig parse_gemm_config(Context *ctx, const Request *request);
ProgramConfig parse_program_config(Context *ctx, const Request *request);
FailureConfig parse_failure_config(Context *ctx, const Request *request);

// Reads the request's input as a program.
const Module *load_program(Context *ctx, const Request *request);

// Returns the model that the request's input names: a preset, a configuration file or its directory. For any
// other input, returns nullptr and stores the content in `request`, since a pipe can be read only once.
const Preset *load_input_preset(Context *ctx, Request *request);

// The request's options override the preset's settings.
ModelConfig parse_model_config(Context *ctx, const Preset *preset, const Request *request);
void parse_architecture_options(Context *ctx, const Settings *settings, TransformerConfig *config);

// Returns the index in `types` of the type named `text`.
int find_dtype(Context *ctx, const char *option_name, const char *text, const ElementType *types, int count);

// Whether the request has --phase serve, or any option of SERVING_OPTION_TABLES.
bool is_serving_request(const Request *request);

// Returns a copy of `request` with vLLM's aliases resolved. Fails for a value that is not simulated.
const Request *translate_benchmark_flags(Context *ctx, const Request *request);

// These three take a translated request. `preset` may be nullptr, which is an error.
ModelConfig parse_served_model_config(Context *ctx, const Preset *preset, const Request *request);
LoadConfig parse_load_config(Context *ctx, const Request *request);
DeploymentConfig parse_deployment_config(Context *ctx, const Request *request);

// Whether the request's input is a collective's name and not an existing file.
bool is_collective_input(Context *ctx, const Request *request);
CollectiveConfig parse_collective_config(Context *ctx, const Request *request);
IntList parse_collective_sizes(Context *ctx, const Request *request);

// Also fills in `simulation`, with no algorithm, because --algorithm can list several here.
CollectiveStudyConfig parse_collective_study_config(Context *ctx, const Request *request,
                                                    SimulationConfig *simulation);

// `tables` has the options that --vary may name, besides the configuration keys.
SweepGrid parse_sweep_grid(Context *ctx, const Request *request, const Option *const *tables);

// Returns the input files among the values of --vary, as in config=a.ini,b.ini.
StringList list_varied_input_paths(Context *ctx, const Request *request, const Option *const *tables);

// Reads the request's input: a program, a model or a collective.
const Workload *load_workload(Context *ctx, const Request *request);

// Parse the config of one step, of a serving load, or of whichever is_serving_request() selects. They fail
// for an option that does not apply to `workload`.
RunConfig parse_step_run_config(Context *ctx, const Workload *workload, const Request *request);
RunConfig parse_serving_run_config(Context *ctx, const Workload *workload, const Request *request);
RunConfig parse_run_config(Context *ctx, const Workload *workload, const Request *request);
