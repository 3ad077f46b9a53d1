// The page, the table, the product as .npy, and the reports in SCALE-Sim's format.
#include "report/systolic/files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/table/matrix_file.h"
#include "report/csv.h"
#include "report/page/page.h"

void render_systolic_page(Buffer *out, const json_t *report) {
    write_page(out, "systolic/systolic.html", report);
}

void render_systolic_csv(Buffer *out, const json_t *report) {
    write_csv_table(out, get_json(report, "layers"));
}

static void write_npy_value(Buffer *out, double value, bool is_integer) {
    float real = (float)value;
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    if (is_integer)
        bits = fabs(value) <= 0x1p31 ? (uint32_t)(int64_t)value : 0;
    buffer_write(out, (const unsigned char[]){bits, bits >> 8, bits >> 16, bits >> 24}, 4);
}

void render_systolic_product(Buffer *out, const json_t *report) {
    const json_t *rows = get_json(report, "product.values");
    size_t column_count = json_array_size(json_array_get(rows, 0));
    bool is_npy = !strcmp(get_string(report, "product.file_format"), "npy");
    bool is_integer = !strcmp(get_string(report, "product.dtype"), "int32");
    if (!column_count)
        fail_usage(out->ctx, "this report has no product; request it with --product FILE");
    if (is_npy)
        write_npy_header(out, is_integer ? "<i4" : "<f4", (int64_t)json_array_size(rows),
                         (int64_t)column_count);
    for (size_t row = 0; row < json_array_size(rows); row++) {
        const json_t *values = json_array_get(rows, row);
        if (json_array_size(values) != column_count)
            fail(out->ctx, "the rows of the report's product differ in length");
        for (size_t column = 0; column < column_count; column++) {
            double value = to_json_number(json_array_get(values, column));
            if (is_npy)
                write_npy_value(out, value, is_integer);
            else // 9 digits round-trip an f32, and an int32 needs 10
                buffer_printf(out, "%.*g%s", 9 + is_integer, value, column + 1 < column_count ? "," : "\n");
        }
    }
}

void render_compute_report(Buffer *out, const json_t *report) {
    const json_t *layers = get_json(report, "layers");
    buffer_puts(out, "LayerID, Total Cycles (incl. prefetch), Total Cycles, Stall Cycles, Overall Util %, "
                     "Mapping Efficiency %, Compute Util %,\n");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        buffer_printf(out, "%zu,, %.0f, 0, %.15g, %.15g, %.15g,\n", i,
                      require_number(out->ctx, layer, "cycles"),
                      100 * require_number(out->ctx, layer, "cell_utilization"),
                      100 * require_number(out->ctx, layer, "mapping_efficiency"),
                      100 * require_number(out->ctx, layer, "compute_utilization"));
    }
}

void render_access_report(Buffer *out, const json_t *report) {
    static const struct {
        const char *operand, *verb, *key;
    } accesses[] = {{"IFMAP", "Reads", "input_reads"},
                    {"Filter", "Reads", "weight_reads"},
                    {"OFMAP", "Writes", "output_writes"}};
    static const char *const memories[] = {"SRAM", "DRAM"};
    buffer_puts(out, "LayerID,");
    for (int m = 0; m < COUNT_OF(memories); m++)
        for (int a = 0; a < COUNT_OF(accesses); a++) {
            const char *port = format_string(out->ctx, "%s %s", memories[m], accesses[a].operand);
            buffer_printf(out, " %s Start Cycle, %s Stop Cycle, %s %s,", port, port, port, accesses[a].verb);
        }
    buffer_puts(out, "\n");
    const json_t *layers = get_json(report, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        buffer_printf(out, "%zu,", i);
        for (int a = 0; a < COUNT_OF(accesses); a++)
            buffer_printf(out, ",, %.0f,",
                          require_number(out->ctx, json_array_get(layers, i), accesses[a].key));
        buffer_puts(out, ",,,,,,,,,\n");
    }
}
