// Static counts of a program: the `program` object of a run, and the report of `inspect`.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hlo/control/trip_count.h"
#include "hlo/counts.h"
#include "hlo/module_builder.h"
#include "report/json/writers.h"

static void put_total(Context *ctx, json_t *parent, const char *key, long double total) {
    if (total >= 0x1p63L || json_object_set_new(parent, key, json_integer((json_int_t)total)))
        put_number(ctx, parent, key, (double)fminl(total, 1e300L));
}

void put_program_counts(Context *ctx, json_t *report, const Module *module) {
    ProgramCounts counts = count_program(ctx, module);
    json_t *program = put_object(ctx, report, "program");
    put_string(ctx, program, "stage", get_compile_stage_name(module->stage));
    put_total(ctx, program, "devices", get_module_device_count(module));
    put_total(ctx, program, "replicas", module->replicas);
    put_total(ctx, program, "partitions", module->partitions);
    put_total(ctx, program, "instructions", counts.instruction_count);
    put_total(ctx, program, "computations", module->computations.count);
    put_total(ctx, program, "matmul_flops", counts.totals[MATMUL_FLOPS]);
    put_total(ctx, program, "useful_matmul_flops", counts.totals[USEFUL_FLOPS]);
    put_total(ctx, program, "kernel_flops", counts.totals[KERNEL_FLOPS]);
    put_total(ctx, program, "parameter_bytes", counts.parameter_bytes);
    put_total(ctx, program, "gathered_bytes", counts.totals[GATHERED_BYTES]);
    put_total(ctx, program, "unknown_trip_loops", counts.unknown_loop_count);
    json_t *by_kind = put_object(ctx, program, "collectives");
    for (int kind = 0; kind < COUNTED_COLLECTIVE_KINDS; kind++) {
        json_t *entry = put_object(ctx, by_kind, opcodes[counted_collectives[kind]].name);
        put_total(ctx, entry, "count", counts.totals[FIRST_COLLECTIVE + 2 * kind]);
        put_total(ctx, entry, "bytes", counts.totals[FIRST_COLLECTIVE + 2 * kind + 1]);
    }
}

typedef struct {
    const char *name;
    int count;
} OpcodeCount;

static int compare_by_count_descending(const void *a, const void *b) {
    const OpcodeCount *left = *(OpcodeCount *const *)a, *right = *(OpcodeCount *const *)b;
    return left->count != right->count ? right->count - left->count : strcmp(left->name, right->name);
}

static void put_loop(Context *ctx, json_t *loops, const Instruction *loop) {
    json_t *entry = put_object(ctx, loops, nullptr);
    put_string(ctx, entry, "name", loop->name);
    if (loop->number < 0)
        put_string(ctx, entry, "trips", nullptr);
    else
        put_count(ctx, entry, "trips", (double)loop->number);
    if (has_early_exit(loop))
        put_count(ctx, entry, "min_trips", (double)get_min_trips(loop));
    if (loop->source_file)
        put_string(ctx, entry, "source", format_string(ctx, "%s:%d", loop->source_file, loop->source_line));
}

static void put_opcodes_and_loops(Context *ctx, json_t *report, const Module *module) {
    Map by_name = {0};
    LIST(OpcodeCount *) opcode_counts = {0};
    json_t *loops = put_array(ctx, report, "loops");
    for (int c = 0; c < module->computations.count; c++) {
        InstructionList instructions = module->computations.items[c]->instructions;
        for (int i = 0; i < instructions.count; i++) {
            const char *name = get_opcode_name(instructions.items[i]);
            OpcodeCount *opcode_count = map_get(&by_name, name, strlen(name));
            if (!opcode_count) {
                opcode_count = copy_array(ctx, &(OpcodeCount){name, 0}, 1, sizeof *opcode_count);
                map_put(ctx, &by_name, name, strlen(name), opcode_count);
                PUSH(ctx, &opcode_counts, opcode_count);
            }
            opcode_count->count++;
            if (instructions.items[i]->opcode == OP_WHILE)
                put_loop(ctx, loops, instructions.items[i]);
            if (instructions.items[i]->opcode == OP_UNKNOWN)
                add_warning(ctx, "tpusim does not know the opcode '%s'", name);
        }
    }
    SORT(&opcode_counts, compare_by_count_descending);
    json_t *histogram = put_array(ctx, report, "opcodes");
    for (int i = 0; i < opcode_counts.count; i++) {
        json_t *entry = put_object(ctx, histogram, nullptr);
        put_string(ctx, entry, "opcode", opcode_counts.items[i]->name);
        put_count(ctx, entry, "count", opcode_counts.items[i]->count);
    }
}

void put_inspection(Context *ctx, json_t *report, const Module *module) {
    put_string(ctx, report, "name", module->name);
    put_program_counts(ctx, report, module);
    put_opcodes_and_loops(ctx, report, module);
    double unknown_loop_count = get_number(report, "program.unknown_trip_loops");
    if (unknown_loop_count > 0)
        add_warning(ctx,
                    "%.0f of the loops have no constant trip count or bound, so the totals are lower bounds; "
                    "see --trip-count",
                    unknown_loop_count);
    if (module->stage == STAGE_UNPARTITIONED)
        add_warning(ctx,
                    "the shapes are global, so `run` cannot time this; partition it first: "
                    "python -m tpusim capture %s -o OUT.hlo",
                    module->file);
}
