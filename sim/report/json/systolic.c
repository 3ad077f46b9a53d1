// The report of `systolic`.
#include <math.h>

#include "report/json/writers.h"

static double get_macs_per_cycle(const SystolicShape *shape) {
    return (double)shape->row_count * shape->column_count * shape->input_rows_per_cycle;
}

static void put_array_shape(Context *ctx, json_t *report, const SystolicJob *job) {
    json_t *array = put_object(ctx, report, "array");
    put_count(ctx, array, "rows", job->array.row_count);
    put_count(ctx, array, "columns", job->array.column_count);
    put_count(ctx, array, "input_rows_per_cycle", job->array.input_rows_per_cycle);
    put_count(ctx, array, "weight_rows_per_cycle", job->array.weight_rows_per_cycle);
    put_bool(ctx, array, "shadow_weights", job->array.has_shadow_weights);
    if (job->chip) {
        put_string(ctx, array, "generation", job->chip->generation);
        put_number(ctx, array, "clock_hz", job->chip->clock);
    }
}

static void put_counts(Context *ctx, json_t *parent, const SystolicJob *job, const SystolicCounts *counts) {
    put_count(ctx, parent, "cycles", counts->cycles);
    put_count(ctx, parent, "load_cycles", counts->breakdown.load);
    put_count(ctx, parent, "stream_cycles", counts->breakdown.stream);
    put_count(ctx, parent, "drain_cycles", counts->breakdown.drain);
    put_count(ctx, parent, "readout_cycles", counts->breakdown.readout);
    put_count(ctx, parent, "macs", counts->macs);
    put_number(ctx, parent, "cell_utilization",
               counts->macs / (get_macs_per_cycle(&job->array) * counts->cycles));
    put_count(ctx, parent, "input_reads", counts->input_reads);
    put_count(ctx, parent, "weight_reads", counts->weight_reads);
    put_count(ctx, parent, "output_writes", counts->output_writes);
}

// Utilization is the fraction of cycles spent streaming, times the fraction of streamed operands that are not
// padding.
static const char *summarize_cycles(Context *ctx, const SystolicJob *job, const SystolicCounts *total) {
    CycleBreakdown parts = total->breakdown;
    double cycle_count = sum_cycles(parts),
           max_stall_cycles = fmax(parts.load, fmax(parts.drain, parts.readout));
    const char *stall_cause = "shifting sums out";
    if (max_stall_cycles == parts.load)
        stall_cause = "waiting for tiles to load";
    else if (max_stall_cycles == parts.drain)
        stall_cause = "waiting for operands to cross the array";
    double padding_fraction = 1 - total->macs / (get_macs_per_cycle(&job->array) * parts.stream);
    return format_string(ctx, "Operands stream in %s of the cycles, and %s are spent %s. %s",
                         format_percent(ctx, parts.stream / cycle_count),
                         format_percent(ctx, max_stall_cycles / cycle_count), stall_cause,
                         padding_fraction > 1e-9 ? format_string(ctx, "Padding takes %s of the multiplies.",
                                                                 format_percent(ctx, padding_fraction))
                                                 : "No multiply is spent on padding.");
}

static void put_dataflows(Context *ctx, json_t *report, const SystolicJob *job) {
    json_t *dataflows = put_array(ctx, report, "dataflows");
    for (Dataflow dataflow = 0; dataflow < DATAFLOW_COUNT; dataflow++) {
        SystolicCounts total = {0};
        for (int i = 0; i < job->layers.count; i++) {
            SystolicMapping mapping = map_gemm_to_array(&job->array, dataflow, job->layers.items[i].size);
            SystolicCounts counts = compute_systolic_counts(&mapping, compute_cycle_breakdown(&mapping),
                                                            job->is_scalesim_compatible);
            add_systolic_counts(&total, &counts);
        }
        json_t *entry = put_object(ctx, dataflows, nullptr);
        put_string(ctx, entry, "dataflow", dataflow_names[dataflow]);
        put_counts(ctx, entry, job, &total);
    }
}

static void put_layer(Context *ctx, json_t *entry, const SystolicJob *job, const NamedGemm *layer,
                      SystolicMethod method, const LayerResult *result) {
    const SystolicCounts *counts = &result->counts;
    put_string(ctx, entry, "name", layer->name);
    put_count(ctx, entry, "m", (double)layer->size.m);
    put_count(ctx, entry, "n", (double)layer->size.n);
    put_count(ctx, entry, "k", (double)layer->size.k);
    put_count(ctx, entry, "folds", result->fold_count);
    if (method >= METHOD_SIMD)
        put_string(ctx, entry, "checksum", format_string(ctx, "%08x", result->checksum));
    put_counts(ctx, entry, job, counts);
    put_number(ctx, entry, "mapping_efficiency", counts->mapping_efficiency);
    put_number(ctx, entry, "compute_utilization",
               counts->macs / (get_macs_per_cycle(&job->array) * counts->utilization_cycles));
}

void put_systolic_results(Context *ctx, json_t *report, const SystolicJob *job, SystolicMethod method,
                          const LayerResult *results, const char *product_format) {
    put_array_shape(ctx, report, job);
    put_string(ctx, report, "dataflow", dataflow_names[job->dataflow]);
    put_string(ctx, report, "dtype", operand_type_names[job->type]);
    put_string(ctx, report, "method", systolic_method_names[method]);
    put_bool(ctx, report, "scalesim", job->is_scalesim_compatible);
    if (product_format) {
        json_t *product = put_object(ctx, report, "product");
        put_string(ctx, product, "dtype", job->type == OPERAND_INT8 ? "int32" : "f32");
        put_string(ctx, product, "file_format", product_format);
        put_matrix(ctx, product, "values", results[0].product);
    }
    json_t *layers = put_array(ctx, report, "layers");
    SystolicCounts total = {};
    for (int i = 0; i < job->layers.count; i++) {
        put_layer(ctx, put_object(ctx, layers, nullptr), job, &job->layers.items[i], method, &results[i]);
        add_systolic_counts(&total, &results[i].counts);
    }
    put_counts(ctx, report, job, &total);
    if (job->chip)
        put_number(ctx, report, "time_s", total.cycles / job->chip->clock);
    put_string(ctx, report, "summary", summarize_cycles(ctx, job, &total));
    put_dataflows(ctx, report, job);
}
