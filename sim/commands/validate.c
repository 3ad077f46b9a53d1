// tpusim validate: compares predicted with measured op times for a profile.
#include <string.h>

#include "commands/command.h"
#include "formats/program.h"
#include "report/json/writers.h"
#include "report/text/text.h"
#include "study/validate/calibrate.h"

static void execute_validate(Context *ctx, const Request *request, json_t *report) {
    const Profile *profile =
        read_profile(ctx, read_request_input(ctx, request), get_string_option(request, "module", nullptr));
    MachineConfig machine_config = parse_machine_config(ctx, request);
    const Machine *machine = build_profile_machine(ctx, profile, &machine_config);
    if (profile->generation && strcmp(profile->generation, machine->chip.generation) != 0)
        add_warning(ctx, "the profile is from %s, so this compares two chips and does not test the model",
                    profile->generation);
    bool should_calibrate = has_option(request, "calibrate");
    if (should_calibrate && machine->chip.modified)
        fail_usage(
            ctx, "--calibrate starts from the unmodified chip, so it cannot be used with --config or --set");
    SimulationConfig config = parse_simulation_config(ctx, request);
    const SimulationResult *result = simulate(ctx, profile->module, machine, &config);
    put_profile_validation(ctx, report, result, profile, compare_with_profile(ctx, result, profile));

    if (should_calibrate) {
        Calibration calibration = calibrate_chip(ctx, profile, machine, &config, request->progress);
        put_calibration(ctx, report, &calibration);
    }
}

const Command validate_command = {
    .name = "validate",
    .argument = "PROFILE",
    .summary = "compare predicted with measured times, op by op, for an XProf profile",
    .example = "tpusim validate host.xplane.pb",
    .options = (const Option *const[]){SIMULATION_OPTION_TABLES, program_options, nullptr},
    .execute = execute_validate,
    .render_text = render_validation,
    .outputs =
        (const Output[]){
            {"csv", render_validation_csv, "write every op"},
            {"calibrate", render_calibration,
             "fit overheads and efficiencies to this profile, and write them for --config"},
            {0},
        },
};
