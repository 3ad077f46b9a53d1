// The report of one simulation. docs/json.md describes the keys.
#include <math.h>

#include "hlo/print/printer.h"
#include "report/json/writers.h"
#include "study/result/summary.h"

constexpr int MAX_LISTED_BUFFERS = 10;

static double divide_or_zero(double numerator, double denominator) {
    return denominator > 0 ? numerator / denominator : 0;
}

static const char *summarize_run(Context *ctx, const SimulationResult *result) {
    const Timing *timing = &result->timing;
    const struct {
        double time_s;
        const char *sentence;
    } parts[] = {
        {timing->reported_record->breakdown.compute_s,
         timing->mxu_s >= timing->vpu_s
             ? "Compute-bound: %s of the step is in compute-bound ops, mostly on the MXUs."
             : "Compute-bound: %s of the step is in compute-bound ops, mostly on the vector unit."},
        {timing->reported_record->breakdown.memory_s, "Memory-bound: %s of the step is in memory-bound ops."},
        {timing->reported_record->breakdown.communication_s,
         "Communication-bound: %s of the step waits for other devices."},
        {timing->reported_record->breakdown.overhead_s,
         "Latency-bound: %s of the step is the start-up of small ops and transfers."},
    };
    int largest = 0;
    for (int i = 1; i < COUNT_OF(parts); i++)
        largest = parts[i].time_s > parts[largest].time_s ? i : largest;
    return format_string(ctx, parts[largest].sentence,
                         format_percent(ctx, divide_or_zero(parts[largest].time_s, timing->step_time_s)));
}

static void put_machine(Context *ctx, json_t *report, const SimulationResult *result) {
    const Chip *chip = &result->machine->chip;
    json_t *slice = put_object(ctx, report, "slice");
    put_slice(ctx, slice, chip, &result->machine->slice);
    put_count(ctx, slice, "slices", result->machine->slice_count);

    json_t *placement = put_object(ctx, report, "placement");
    put_string(ctx, placement, "description", result->placement->description);
    json_t *mesh = put_array(ctx, placement, "mesh");
    for (int i = 0; i < result->placement->mesh.count; i++)
        put_count(ctx, mesh, nullptr, (double)result->placement->mesh.items[i]);
    put_count(ctx, placement, "devices", result->placement->count);
    put_number(ctx, placement, "chips", compute_summary_metrics(result).chip_count);
    put_count(ctx, placement, "device_classes", result->timing.device_class_count);
    put_count(ctx, placement, "parts", result->timing.trace_count);
    put_count(ctx, placement, "watched_device", result->timing.reported_record->device);

    json_t *device = put_object(ctx, report, "device");
    put_number(ctx, device, "peak_flops_per_s", compute_chip_peak_flops(chip) / chip->devices);
    put_number(ctx, device, "hbm_bandwidth", chip->hbm_bandwidth / chip->devices);
    put_count(ctx, device, "hbm_size_bytes", get_device_hbm_size(chip));
    put_count(ctx, device, "vmem_size_bytes", chip->vmem_size * get_cores_per_device(chip));
    put_number(ctx, device, "clock_hz", chip->clock);
}

static void put_timing(Context *ctx, json_t *report, const SimulationResult *result) {
    const Chip *chip = &result->machine->chip;
    const Timing *timing = &result->timing;
    SummaryMetrics summary = compute_summary_metrics(result);
    json_t *breakdown = put_object(ctx, report, "breakdown");
    put_number(ctx, breakdown, "compute_s", timing->reported_record->breakdown.compute_s);
    put_number(ctx, breakdown, "memory_s", timing->reported_record->breakdown.memory_s);
    put_number(ctx, breakdown, "communication_s", timing->reported_record->breakdown.communication_s);
    put_number(ctx, breakdown, "overhead_s", timing->reported_record->breakdown.overhead_s);
    put_number(ctx, report, "slice_wait_s", timing->straggler_wait_s);

    json_t *utilization = put_object(ctx, report, "utilization");
    put_number(ctx, utilization, "flops", summary.flops_utilization);
    put_number(ctx, utilization, "hbm",
               divide_or_zero(timing->hbm_bytes * chip->devices / chip->hbm_bandwidth, timing->step_time_s));
    put_number(ctx, utilization, "mxu", divide_or_zero(timing->mxu_s, timing->step_time_s));
    put_number(ctx, utilization, "vpu", divide_or_zero(timing->vpu_s, timing->step_time_s));
    put_number(ctx, utilization, "ici", divide_or_zero(timing->ici_s, timing->step_time_s));
    put_number(ctx, utilization, "dcn", divide_or_zero(timing->dcn_s, timing->step_time_s));

    put_count(ctx, report, "flops", timing->flops);
    put_count(ctx, report, "hbm_bytes", timing->hbm_bytes);
    put_number(ctx, report, "flops_per_s_per_chip", summary.flops_per_s_per_chip);
    put_number(ctx, report, "cost_per_step_usd", summary.cost_per_step_usd);
    put_number(ctx, report, "energy_per_step_j", summary.energy_per_step_j);
}

static void put_energy(Context *ctx, json_t *report, const SimulationResult *result) {
    const EnergyAndArea *energy_and_area = &result->energy_and_area;
    json_t *energy = put_object(ctx, report, "energy");
    put_number(
        ctx, energy, "watts_per_chip",
        divide_or_zero(energy_and_area->total_j * result->machine->chip.devices, result->timing.step_time_s));
    put_number(ctx, energy, "flops_per_j", divide_or_zero(result->timing.flops, energy_and_area->total_j));
    json_t *units = put_object(ctx, energy, "by_unit_j");
    for (int unit = 0; unit < ENERGY_UNIT_COUNT; unit++)
        put_number(ctx, units, energy_unit_names[unit],
                   energy_and_area->joules[unit] * result->placement->count);
    put_number(ctx, report, "relative_area", energy_and_area->relative_area);
}

static void put_memory(Context *ctx, json_t *report, const SimulationResult *result) {
    const Chip *chip = &result->machine->chip;
    const MemoryUse *usage = &result->memory;
    bool fits = compute_summary_metrics(result).fits;
    put_count(ctx, report, "hbm_peak_bytes", usage->peak_bytes);
    json_t *memory = put_object(ctx, report, "memory");
    put_bool(ctx, memory, "fits", fits);
    put_count(ctx, memory, "argument_bytes", usage->argument_bytes);
    json_t *largest = put_array(ctx, memory, "largest");
    for (int i = 0; i < usage->at_peak.count && i < MAX_LISTED_BUFFERS; i++) {
        json_t *buffer = put_object(ctx, largest, nullptr);
        put_string(ctx, buffer, "name", usage->at_peak.items[i].definition->name);
        put_string(ctx, buffer, "shape", format_plain_shape(ctx, usage->at_peak.items[i].shape));
        put_count(ctx, buffer, "bytes", usage->at_peak.items[i].bytes);
    }
    if (!fits)
        add_warning(
            ctx, "does not fit on %s: it needs %s of HBM and a device has %s; the time is as if it did fit",
            chip->generation, format_bytes(ctx, usage->peak_bytes),
            format_bytes(ctx, get_device_hbm_size(chip)));
}

void put_validation(Context *ctx, json_t *report, const Chip *chip) {
    put_string(ctx, report, "validation", get_validation_note(ctx, chip));
    add_generation_warning(ctx, chip);
}

void put_result(Context *ctx, json_t *report, const SimulationResult *result, const ReportOptions *options) {
    const Chip *chip = &result->machine->chip;
    put_string(ctx, report, "name", result->input_module->name);
    put_number(ctx, report, "step_time_s", result->timing.step_time_s);
    put_lower_bound(ctx, report, result->lower_bound_causes);
    put_prediction_interval(ctx, report, result);
    put_string(ctx, report, "summary", summarize_run(ctx, result));
    put_validation(ctx, report, chip);
    put_machine(ctx, report, result);
    put_strings(ctx, put_array(ctx, report, "changes"), options->changes);
    put_timing(ctx, report, result);
    put_energy(ctx, report, result);
    put_memory(ctx, report, result);
    put_program_counts(ctx, report, result->input_module);
    put_ops(ctx, report, result, options);
    put_kernels(ctx, report, result);
    if (options->has_timeline)
        put_tile_traces(ctx, report, result);
}

void put_sensitivity(Context *ctx, json_t *report, Sensitivities sensitivities) {
    json_t *list = put_array(ctx, report, "sensitivity");
    for (int i = 0; i < sensitivities.count; i++) {
        json_t *row = put_object(ctx, list, nullptr);
        put_string(ctx, row, "resource", sensitivities.items[i].resource);
        put_number(ctx, row, "step_time_s", sensitivities.items[i].step_time_s);
        put_number(ctx, row, "speedup", sensitivities.items[i].speedup);
    }
}

void put_run_options(Context *ctx, json_t *report, StringList flags) {
    put_strings(ctx, put_array(ctx, report, "options"), flags);
}

void put_compiled_hlo(Context *ctx, json_t *report, const SimulationResult *result) {
    Buffer text = buffer_new(ctx);
    print_module(&text, result->compiled);
    put_string(ctx, report, "compiled_hlo", text.data);
}
