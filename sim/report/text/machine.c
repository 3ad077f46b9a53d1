// The text of `list` and `show`.
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "report/slice.h"
#include "report/text/table.h"
#include "report/text/text.h"

static void print_generations(Buffer *out, const json_t *generations) {
    Context *ctx = out->ctx;
    Table specs = create_table(ctx, "lrrrrrrrrl"), names = create_table(ctx, "lll");
    add_table_row(&specs, "per chip", "bf16 peak", "HBM", "HBM rate", "ICI link", "torus", "devices",
                  "$/hour", "pod", "");
    add_table_row(&names, "", "slices", "machine types");
    for (size_t i = 0; i < json_array_size(generations); i++) {
        const json_t *chip = json_array_get(generations, i), *types = get_json(chip, "machine_types");
        add_table_row(&specs, get_string(chip, "name"),
                      format_si(ctx, require_number(ctx, chip, "peak_flops_per_s"), "FLOP/s"),
                      format_bytes(ctx, require_number(ctx, chip, "hbm_size_bytes")),
                      format_si(ctx, require_number(ctx, chip, "hbm_bandwidth"), "B/s"),
                      format_si(ctx, require_number(ctx, chip, "ici_link_bandwidth"), "B/s"),
                      get_bool(chip, "boardfly")
                          ? "none"
                          : format_string(ctx, "%.0fD", require_number(ctx, chip, "axes")),
                      format_count(ctx, require_number(ctx, chip, "devices_per_chip")),
                      format_string(ctx, "%.2f", require_number(ctx, chip, "price_per_chip_hour_usd")),
                      format_count(ctx, require_number(ctx, chip, "pod_chips")),
                      get_bool(chip, "provisional") ? "provisional" : "");
        StringList type_names = {0};
        for (size_t j = 0; json_is_string(json_array_get(types, j)); j++)
            PUSH(ctx, &type_names, json_string_value(json_array_get(types, j)));
        add_table_row(&names, get_string(chip, "name"),
                      format_string(ctx, "%s to %s", get_string(chip, "smallest_slice"),
                                    get_string(chip, "largest_slice")),
                      type_names.count ? join_strings(ctx, type_names, ", ") : "none");
    }
    print_table(&specs, out, 0);
    buffer_puts(out, "\n");
    print_table(&names, out, 0);
}

static void print_slices(Buffer *out, const json_t *slices) {
    Context *ctx = out->ctx;
    Table table = create_table(ctx, "llrrrl");
    add_table_row(&table, "slice", "shape", "chips", "devices", "hosts", "topology");
    for (size_t i = 0; i < json_array_size(slices); i++) {
        const json_t *slice = json_array_get(slices, i);
        add_table_row(&table, get_string(slice, "name"), get_string(slice, "shape"),
                      format_count(ctx, require_number(ctx, slice, "chips")),
                      format_count(ctx, require_number(ctx, slice, "devices")),
                      format_count(ctx, require_number(ctx, slice, "hosts")),
                      format_string(ctx, "%s%s", describe_slice_topology(ctx, slice),
                                    get_bool(slice, "twistable") ? ", or :twisted" : ""));
    }
    buffer_puts(out, "\n");
    print_table(&table, out, 0);
}

void render_generations(Buffer *out, const json_t *report) {
    print_generations(out, get_json(report, "generations"));
    if (json_array_size(get_json(report, "slices")))
        print_slices(out, get_json(report, "slices"));
    buffer_puts(
        out,
        "\n`tpusim list v5p` has a generation's common slices (--all for every one), `tpusim list v5p-1024` "
        "the shapes of one size, and `tpusim show v5p` each value with its source.\n");
}

static void print_slice(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *slice = get_json(report, "slice"), *total = get_json(report, "total");
    double slice_count = require_number(ctx, slice, "slices");
    buffer_printf(out, "%s%s: shape %s, %s; chips %s, devices %s, hosts %s\n",
                  slice_count > 1 ? format_string(ctx, "%.0f x ", slice_count) : "",
                  make_printable(ctx, get_string(slice, "name")),
                  make_printable(ctx, get_string(slice, "shape")), describe_slice_topology(ctx, slice),
                  format_count(ctx, require_number(ctx, slice, "chips")),
                  format_count(ctx, require_number(ctx, slice, "devices")),
                  format_count(ctx, require_number(ctx, slice, "hosts")));
    buffer_printf(out, "Total %s bf16 (%s per chip), %s of HBM at %s, $%.2f per hour\n\n",
                  format_si(ctx, require_number(ctx, total, "peak_flops_per_s"), "FLOP/s"),
                  format_si(ctx, require_number(ctx, report, "chip_peak_flops_per_s"), "FLOP/s"),
                  format_bytes(ctx, require_number(ctx, total, "hbm_size_bytes")),
                  format_si(ctx, require_number(ctx, total, "hbm_bandwidth"), "B/s"),
                  require_number(ctx, total, "price_per_hour_usd"));
}

// Prints two lines per key: its value and meaning, then its source. In a narrow terminal the meaning moves to
// the second line.
void render_machine(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    print_slice(out, report);
    const json_t *values = get_json(report, "config");
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        const char *setting =
            format_string(ctx, "%s = %s", get_string(value, "key"), get_string(value, "text"));
        const char *origin =
            format_string(ctx, "%s: %s", get_string(value, "basis"), get_string(value, "source"));
        constexpr int SETTING_WIDTH = 42;
        constexpr int MIN_TWO_COLUMN_WIDTH = 120;
        if (out->line_width && out->line_width < MIN_TWO_COLUMN_WIDTH) {
            buffer_printf(out, "%s\n    %s (%s)\n", make_printable(ctx, setting),
                          make_printable(ctx, get_string(value, "meaning")), make_printable(ctx, origin));
            continue;
        }
        bool is_too_wide = strlen(setting) > SETTING_WIDTH;
        buffer_printf(out, "%-*s%s%*s  %s\n%*s  (%s)\n", SETTING_WIDTH, make_printable(ctx, setting),
                      is_too_wide ? "\n" : "", is_too_wide ? SETTING_WIDTH : 0, "",
                      make_printable(ctx, get_string(value, "meaning")), SETTING_WIDTH, "",
                      make_printable(ctx, origin));
    }
}
