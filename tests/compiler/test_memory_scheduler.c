// The memory scheduler: peaks that are derived by hand, whatever order the input lists its instructions in.
#include "support/testing.h"

#include <string.h>

#include "base/buffer.h"
#include "support/programs.h"

#define ACTIVATION "bf16[65536,1024]"
#define HIDDEN "bf16[65536,4096]"
#define UP "bf16[1024,4096]"
#define DOWN "bf16[4096,1024]"

constexpr double ACTIVATION_BYTES = 2.0 * 65536 * 1024;
constexpr double HIDDEN_BYTES = 2.0 * 65536 * 4096;
constexpr double WEIGHT_BYTES = 2.0 * 1024 * 4096;

static void add_dot(Buffer *text, const char *result, const char *shape, const char *operands,
                    int lhs_dimension, int rhs_dimension) {
    buffer_printf(text, " %s = %s dot(%s), lhs_contracting_dims={%d}, rhs_contracting_dims={%d}\n", result,
                  shape, operands, lhs_dimension, rhs_dimension);
}

// The gradients of checkpointed layers x[i+1] = x[i] @ up[i] @ down[i]. The recomputations are listed first
// and the weight gradients last, in an order that `seed` picks, so the written order keeps every hidden array
// live.
static const char *create_checkpointed_program(Context *ctx, int layer_count, uint64_t seed) {
    Buffer text = buffer_new(ctx);
    buffer_printf(&text, "HloModule m\nENTRY e {\n x0 = " ACTIVATION " parameter(0)\n");
    for (int i = 0; i < layer_count; i++) {
        buffer_printf(&text, " up%d = " UP " parameter(%d)\n down%d = " DOWN " parameter(%d)\n", i, 2 * i + 1,
                      i, 2 * i + 2);
        add_dot(&text, format_string(ctx, "h%d", i), HIDDEN, format_string(ctx, "x%d, up%d", i, i), 1, 0);
        add_dot(&text, format_string(ctx, "x%d", i + 1), ACTIVATION, format_string(ctx, "h%d, down%d", i, i),
                1, 0);
        buffer_printf(&text, " saved%d = " ACTIVATION " opt-barrier(x%d)\n", i, i);
        add_dot(&text, format_string(ctx, "again%d", i), HIDDEN, format_string(ctx, "saved%d, up%d", i, i), 1,
                0);
    }
    buffer_printf(&text, " dx%d = " ACTIVATION " tanh(x%d)\n", layer_count, layer_count);
    for (int i = layer_count - 1; i >= 0; i--) {
        add_dot(&text, format_string(ctx, "dh%d", i), HIDDEN, format_string(ctx, "dx%d, down%d", i + 1, i), 1,
                1);
        add_dot(&text, format_string(ctx, "dx%d", i), ACTIVATION, format_string(ctx, "dh%d, up%d", i, i), 1,
                1);
    }
    Buffer shapes = buffer_new(ctx), results = buffer_new(ctx);
    int first_layer = (int)draw_random_integer(&seed, 0, layer_count - 1);
    for (int k = 0; k < layer_count; k++) {
        int i = (first_layer + k) % layer_count;
        add_dot(&text, format_string(ctx, "dup%d", i), UP, format_string(ctx, "x%d, dh%d", i, i), 0, 0);
        add_dot(&text, format_string(ctx, "ddown%d", i), DOWN, format_string(ctx, "again%d, dx%d", i, i + 1),
                0, 0);
        buffer_printf(&shapes, "%s" UP ", " DOWN, k ? ", " : "");
        buffer_printf(&results, "%sdup%d, ddown%d", k ? ", " : "", i, i);
    }
    buffer_printf(&text, " ROOT r = (%s) tuple(%s)\n}", shapes.data, results.data);
    return text.data;
}

// The peak holds the weights, their gradients, each layer's input, and the temporaries of one layer only.
TEST(checkpointed_layers_keep_the_temporaries_of_one_layer) {
    uint64_t seed = 23;
    for (int sample = 0; sample < 8; sample++) {
        int layer_count = (int)draw_random_integer(&seed, 3, 24);
        json_t *report = run_program(
            ctx, create_checkpointed_program(ctx, layer_count, draw_random_bits(&seed)), "--on v5p-8");
        double persistent_bytes = layer_count * (4 * WEIGHT_BYTES + ACTIVATION_BYTES);
        double peak_bytes = get_number(report, "hbm_peak_bytes");
        assert_true(peak_bytes >= persistent_bytes);
        assert_true(peak_bytes <= persistent_bytes + 2 * HIDDEN_BYTES + 3 * ACTIVATION_BYTES);
    }
}

// Updating first would free `update` before `product` exists, but `product` must read the old values of
// `table`.
TEST(a_reader_stays_before_an_update_in_place) {
    const char *text =
        "HloModule m\nENTRY e {\n x = " ACTIVATION " parameter(0)\n up = " UP " parameter(1)\n"
        " down = " DOWN " parameter(2)\n i = s32[] parameter(3)\n rows = bf16[32768,1024] parameter(4)\n"
        " table = " HIDDEN " dot(x, up), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
        " product = " ACTIVATION " dot(table, down), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
        " update = bf16[32768,4096] dot(rows, up), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
        " sorted = bf16[32768,4096] custom-call(update), custom_call_target=\"opaque\"\n"
        " updated = " HIDDEN " dynamic-update-slice(table, sorted, i, i)\n"
        " ROOT r = " UP " dot(product, updated), lhs_contracting_dims={0}, rhs_contracting_dims={0}\n}";
    const char *plan = run_command_output(ctx, "run --on v5p-8 --dump-plan /dev/null", text, "dump-plan");
    const char *entry = strstr(plan, "ENTRY");
    assert_non_null(strstr(entry, "%product = "));
    assert_true(strstr(entry, "%product = ") < strstr(entry, "%updated = "));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checkpointed_layers_keep_the_temporaries_of_one_layer),
        cmocka_unit_test(a_reader_stays_before_an_update_in_place),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
