// Reads the array and the GEMMs from flags, a generation, or SCALE-Sim's files.
#include "commands/systolic/job.h"

#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "commands/options/options.h"
#include "formats/scalesim/scalesim.h"
#include "formats/table/matrix_file.h"
#include "machine/machine.h"

constexpr int MAX_ARRAY_DIMENSION = 65536;
constexpr int MAX_INPUT_ROWS_PER_CYCLE = 1024;

const Option systolic_job_options[] = {
    {"gemm", "MxNxK", .help = "an M x K input times K x N weights, with seeded values"},
    {"layers", "FILE", .help = "a SCALE-Sim layer file, of convolutions or matmuls"},
    {"inputs", "FILE", .help = "the M x K input matrix, as CSV or .npy"},
    {"weights", "FILE", .help = "the K x N weight matrix"},
    {"array", "RxC", .help = "rows and columns of processing elements (default 128x128)"},
    {"dataflow", "ws|os|is", .help = "weight-, output- or input-stationary (default ws)"},
    {"on", "GENERATION", .help = "take the array of one MXU, such as v6e's"},
    {"scalesim-config", "FILE", .help = "take the array and dataflow from a SCALE-Sim configuration"},
    {"input-rows-per-cycle", "N", .help = "input rows that enter each cycle (default 1)"},
    {"weight-rows-per-cycle", "N", .help = "weight rows that load each cycle (default 1)"},
    {"shadow-weights", "on|off", .help = "load the next tile while this one streams (default off)"},
    {"dtype", "TYPE", .help = "bf16 (default), f8e4m3fn (or fp8), f8e5m2 or int8"},
    {"seed", "N", .help = "for the values of --gemm and --layers (default 1)"},
    {"scalesim", nullptr, .help = "count cycles, accesses and output sizes as SCALE-Sim does"},
    {},
};

static void read_sizes(Context *ctx, const Request *request, const char *option, const char *example,
                       int count, int64_t max_size, int64_t *sizes) {
    const char *text = get_string_option(request, option, "");
    StringList tokens = split_string(ctx, to_lowercase(ctx, text), 'x');
    for (int i = 0; i < count; i++)
        if (tokens.count != count || !parse_integer(tokens.items[i], &sizes[i]) || sizes[i] < 1 ||
            sizes[i] > max_size)
            fail_usage(ctx, "--%s %s: expected %d sizes from 1 to %" PRId64 ", such as %s", option, text,
                       count, max_size, example);
}

static OperandType parse_operand_type(Context *ctx, const Request *request) {
    static const ElementType types[OPERAND_TYPE_COUNT] = {[OPERAND_BF16] = TYPE_BF16,
                                                          [OPERAND_F8E4M3] = TYPE_F8E4M3FN,
                                                          [OPERAND_F8E5M2] = TYPE_F8E5M2,
                                                          [OPERAND_INT8] = TYPE_S8};
    return (OperandType)find_dtype(ctx, "dtype", get_string_option(request, "dtype", "bf16"), types,
                                   COUNT_OF(types));
}

static void apply_generation(Context *ctx, const char *name, SystolicJob *job) {
    Chip chip = strpbrk(name, "-:") ? build_named_machine(ctx, name)->chip : load_chip(ctx, name);
    job->chip = copy_array(ctx, &chip, 1, sizeof chip);
    int narrow_speedup = job->type == OPERAND_INT8 ? chip.mxu_int8_speedup : chip.mxu_fp8_speedup;
    int speedup = job->type == OPERAND_BF16 ? 1 : narrow_speedup;
    if (!speedup) {
        add_warning(ctx, "a %s MXU does not take %s, so this is the rate of bf16", chip.generation,
                    operand_type_names[job->type]);
        speedup = 1;
    }
    job->array = (SystolicShape){chip.mxu_rows, chip.mxu_columns, chip.mxu_input_rows * speedup,
                                 chip.mxu_weight_rows * speedup, chip.mxu_shadow_weights};
}

static void apply_scalesim_config(Context *ctx, const char *path, SystolicJob *job) {
    ScalesimConfig config = read_scalesim_config(ctx, read_source(ctx, path));
    job->array.row_count = config.row_count;
    job->array.column_count = config.column_count;
    for (Dataflow dataflow = 0; dataflow < DATAFLOW_COUNT; dataflow++)
        if (!strcmp(config.dataflow, dataflow_names[dataflow]))
            job->dataflow = dataflow;
}

// Flags override what --on or --scalesim-config gave.
static void parse_array_options(Context *ctx, const Request *request, SystolicJob *job) {
    const char *generation = get_string_option(request, "on", nullptr),
               *config = get_string_option(request, "scalesim-config", nullptr);
    SystolicShape *array = &job->array;
    if (generation && config)
        fail_usage(ctx, "--on and --scalesim-config each describe the array; give one of them");
    if (generation)
        apply_generation(ctx, generation, job);
    if (config)
        apply_scalesim_config(ctx, config, job);
    if (get_string_option(request, "array", nullptr)) {
        int64_t sizes[2];
        read_sizes(ctx, request, "array", "128x128", 2, MAX_ARRAY_DIMENSION, sizes);
        array->row_count = (int)sizes[0];
        array->column_count = (int)sizes[1];
    }
    job->dataflow = (Dataflow)get_choice_option(ctx, request, "dataflow", dataflow_names, job->dataflow);
    array->input_rows_per_cycle = (int)get_integer_option(
        ctx, request, "input-rows-per-cycle", array->input_rows_per_cycle, 1, MAX_INPUT_ROWS_PER_CYCLE);
    array->weight_rows_per_cycle = (int)get_integer_option(
        ctx, request, "weight-rows-per-cycle", array->weight_rows_per_cycle, 1, MAX_ARRAY_DIMENSION);
    array->has_shadow_weights = get_on_off_option(ctx, request, "shadow-weights", array->has_shadow_weights);
}

static void drop_inapplicable_settings(Context *ctx, SystolicJob *job) {
    SystolicShape *array = &job->array;
    bool has_fast_weight_load = array->has_shadow_weights || array->weight_rows_per_cycle > 1;
    if (job->is_scalesim_compatible && (has_fast_weight_load || array->input_rows_per_cycle > 1)) {
        add_warning(
            ctx, "SCALE-Sim's array has no shadow weights and takes one row a cycle, so this one does too");
        *array = (SystolicShape){array->row_count, array->column_count, 1, 1, false};
    } else if (job->dataflow == DATAFLOW_OS && has_fast_weight_load) {
        add_warning(
            ctx, "an output-stationary array loads no tiles, so shadow weights and weight rows do nothing");
    }
}

static Matrix read_operand(Context *ctx, const char *path, OperandType type) {
    Source source = read_source(ctx, path);
    DenseMatrix table = read_matrix_file(ctx, source);
    Matrix matrix = create_zero_matrix(ctx, type, table.row_count, table.column_count);
    int64_t rounded_count = 0;
    for (int64_t i = 0; i < table.row_count * table.column_count; i++) {
        if (!round_operand(type, table.values[i], &matrix.words[i]))
            fail(ctx,
                 "%s: row %" PRId64 ", column %" PRId64 ": %g does not fit %s, whose largest value is %g",
                 source.name, i / table.column_count + 1, i % table.column_count + 1, table.values[i],
                 operand_type_names[type], get_max_operand(type));
        rounded_count += convert_word_to_double(type, matrix.words[i]) != table.values[i];
    }
    if (rounded_count)
        add_warning(ctx, "%s: %" PRId64 " of its values changed in rounding to %s", source.name,
                    rounded_count, operand_type_names[type]);
    return matrix;
}

static void read_matrices(Context *ctx, const Request *request, SystolicJob *job) {
    const char *inputs = get_required_option(ctx, request, "inputs");
    const char *weights = get_required_option(ctx, request, "weights");
    job->inputs = read_operand(ctx, inputs, job->type);
    job->weights = read_operand(ctx, weights, job->type);
    if (job->inputs.column_count != job->weights.row_count)
        fail(ctx, "%s has %" PRId64 " columns but %s has %" PRId64 " rows; both are K, and must be equal",
             inputs, job->inputs.column_count, weights, job->weights.row_count);
    PUSH(ctx, &job->layers,
         (NamedGemm){"gemm", {job->inputs.row_count, job->weights.column_count, job->inputs.column_count}});
}

// Lowers each convolution to a GEMM by im2col: M is the number of output pixels.
static void read_layers(Context *ctx, const char *path, SystolicJob *job) {
    ScalesimLayerList layers = read_layer_file(ctx, read_source(ctx, path));
    for (int i = 0; i < layers.count; i++) {
        const ScalesimLayer *layer = &layers.items[i];
        GemmSize size = {
            .m = layer->batch *
                 compute_output_size(layer->height, layer->filter_height, layer->row_stride,
                                     job->is_scalesim_compatible) *
                 compute_output_size(layer->width, layer->filter_width, layer->column_stride,
                                     job->is_scalesim_compatible),
            .n = layer->filter_count,
            .k = layer->filter_height * layer->filter_width * layer->channel_count,
        };
        for (int group = 0; group < layer->group_count; group++) {
            const char *name = layer->group_count > 1
                                   ? format_string(ctx, "%.200sChannel_%d", layer->name, group)
                                   : layer->name;
            PUSH(ctx, &job->layers, (NamedGemm){name, size});
        }
    }
}

static void read_gemms(Context *ctx, const Request *request, SystolicJob *job) {
    bool has_gemm = get_string_option(request, "gemm", nullptr),
         has_layers = get_string_option(request, "layers", nullptr);
    bool has_matrices =
        get_string_option(request, "inputs", nullptr) || get_string_option(request, "weights", nullptr);
    if (has_gemm + has_layers + has_matrices != 1)
        fail_usage(ctx, "give one of --gemm MxNxK, --layers FILE, or --inputs FILE with --weights FILE");
    if (has_matrices) {
        read_matrices(ctx, request, job);
    } else if (has_layers) {
        read_layers(ctx, get_string_option(request, "layers", nullptr), job);
    } else {
        int64_t sizes[3];
        read_sizes(ctx, request, "gemm", "512x256x1024", 3, INT32_MAX, sizes);
        PUSH(ctx, &job->layers, (NamedGemm){"gemm", {sizes[0], sizes[1], sizes[2]}});
    }
}

SystolicJob parse_systolic_job(Context *ctx, const Request *request) {
    SystolicJob job = {
        .array = {128, 128, 1, 1, false},
        .type = parse_operand_type(ctx, request),
        .is_scalesim_compatible = has_option(request, "scalesim"),
        .seed = (uint64_t)get_integer_option(ctx, request, "seed", 1, 0, INT64_MAX),
    };
    parse_array_options(ctx, request, &job);
    drop_inapplicable_settings(ctx, &job);
    read_gemms(ctx, request, &job);
    return job;
}
