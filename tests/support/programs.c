// Builds and runs small programs for the tests.
#include "support/programs.h"

#include <string.h>

#include "support/testing.h"

// `callees` are further computations that the body may call.
static const char *build_loop_with_callees(Context *ctx, int partitions, int matrix_size, int64_t trips,
                                           const char *body, const char *callees) {
    const char *array = format_string(ctx, "bf16[%d,%d]", matrix_size, matrix_size);
    const char *state = format_string(ctx, "(s64[], %s, %s)", array, array);
    Buffer out = buffer_new(ctx);
    buffer_printf(&out, "HloModule loop, num_partitions=%d\n", partitions);
    buffer_puts(&out,
                "sum {\n a = bf16[] parameter(0)\n b = bf16[] parameter(1)\n ROOT c = bf16[] add(a, b)\n}\n");
    buffer_puts(&out, callees);
    buffer_printf(&out,
                  "more {\n s = %s parameter(0)\n i = s64[] get-tuple-element(s), index=0\n"
                  " n = s64[] constant(%lld)\n ROOT less = pred[] compare(i, n), direction=LT\n}\n",
                  state, (long long)trips);
    buffer_printf(
        &out,
        "body {\n state = %s parameter(0)\n count = s64[] get-tuple-element(state), index=0\n"
        " x = %s get-tuple-element(state), index=1\n w = %s get-tuple-element(state), index=2\n%s\n"
        " one = s64[] constant(1)\n next = s64[] add(count, one)\n ROOT out = %s tuple(next, y, w)\n}\n",
        state, array, array, body, state);
    buffer_printf(&out,
                  "ENTRY main {\n x0 = %s parameter(0)\n w0 = %s parameter(1)\n first = s64[] constant(0)\n"
                  " initial = %s tuple(first, x0, w0)\n loop = %s while(initial), condition=more, body=body\n"
                  " ROOT result = %s get-tuple-element(loop), index=1\n}\n",
                  array, array, state, state, array);
    return out.data;
}

const char *build_loop_program(Context *ctx, int partition_count, int matrix_size, int64_t trips,
                               const char *body) {
    return build_loop_with_callees(ctx, partition_count, matrix_size, trips, body, "");
}

#define DOT "lhs_contracting_dims={1}, rhs_contracting_dims={0}"

typedef struct {
    Buffer body, callees;
    uint64_t seed;
    int matrix_size;
    const char *array;
} ProgramWriter;

// Chooses either axis of a 4 x 4 mesh, the whole mesh, or unaligned groups that share links with the others.
static const char *choose_random_groups(ProgramWriter *writer, int op_index, int *group_size) {
    static const struct {
        const char *text;
        int size;
    } choices[] = {{"[4,4]<=[16]", 4},
                   {"[4,4]<=[4,4]T(1,0)", 4},
                   {"[1,16]<=[16]", 16},
                   {"[8,2]<=[2,8]T(1,0)", 2},
                   {"[4,4]<=[2,2,2,2]T(1,3,0,2)", 4}};
    int choice = (int)draw_random_integer(&writer->seed, 0, COUNT_OF(choices) - 1);
    *group_size = choices[choice].size;
    return format_string(writer->body.ctx, "channel_id=%d, use_global_device_ids=true, replica_groups=%s",
                         op_index, choices[choice].text);
}

// The first few devices each shift their data by the same distance.
static void write_permute(ProgramWriter *writer, int op_index, const char *source) {
    int shift = (int)draw_random_integer(&writer->seed, 1, 15),
        sender_count = (int)min_int(draw_random_integer(&writer->seed, 1, 30), 16);
    buffer_printf(&writer->body, " p%d = %s collective-permute(%s), channel_id=%d, source_target_pairs={",
                  op_index, writer->array, source, op_index);
    for (int device = 0; device < sender_count; device++)
        buffer_printf(&writer->body, "%s{%d,%d}", device ? "," : "", device, (device + shift) % 16);
    buffer_printf(&writer->body, "}\n v%d = %s add(v%d, p%d)\n", op_index, writer->array, op_index - 1,
                  op_index);
}

// Writes a conditional in which only the first few devices run a matmul. Returns the fraction that do.
static double write_branch(ProgramWriter *writer, int op_index) {
    int busy_count = (int)draw_random_integer(&writer->seed, 1, 15);
    buffer_printf(&writer->callees,
                  "busy%d { a = %s parameter(0)\n ROOT b = dot(a, a), " DOT
                  " }\nidle%d { a = %s parameter(0)\n ROOT b = negate(a) }\n",
                  op_index, writer->array, op_index, writer->array);
    buffer_printf(&writer->body,
                  " id%d = u32[] partition-id()\n n%d = u32[] constant(%d)\n few%d = compare(id%d, n%d), "
                  "direction=LT\n v%d = conditional(few%d, v%d, v%d), true_computation=busy%d, "
                  "false_computation=idle%d\n",
                  op_index, op_index, busy_count, op_index, op_index, op_index, op_index, op_index,
                  op_index - 1, op_index - 1, op_index, op_index);
    return busy_count / 16.0;
}

// Writes v<op_index> from the previous value and `other`. Returns its matmul count, averaged over the
// devices.
static double write_random_op(ProgramWriter *writer, int op_index, const char *other) {
    Buffer *out = &writer->body;
    int matrix_size = writer->matrix_size, group_size;
    const char *groups = choose_random_groups(writer, op_index, &group_size), *array = writer->array;
    const char *last = format_string(out->ctx, "v%d", op_index - 1);
    switch (draw_random_integer(&writer->seed, 0, 9)) {
    case 0:
        buffer_printf(out, " v%d = %s dot(%s, %s), " DOT "\n", op_index, array, last, other);
        return 1;
    case 1:
        buffer_printf(out,
                      " s%d = slice(w), slice={[%d:%d], [0:%d]}\n g%d = %s all-gather(s%d), dimensions={0}, "
                      "%s\n v%d = %s dot(%s, g%d), " DOT "\n",
                      op_index, op_index, op_index + matrix_size / group_size, matrix_size, op_index, array,
                      op_index, groups, op_index, array, last, op_index);
        return 1;
    case 2:
        buffer_printf(out, " a%d = %s all-reduce(%s), to_apply=sum, %s\n v%d = multiply(%s, a%d)\n", op_index,
                      array, other, groups, op_index, last, op_index);
        return 0;
    case 3:
        write_permute(writer, op_index, other);
        return 0;
    case 4:
        buffer_printf(out,
                      " z%d = bf16[] constant(0)\n r%d = bf16[%d] reduce(%s, z%d), dimensions={1}, "
                      "to_apply=sum\n b%d = %s broadcast(r%d), dimensions={0}\n v%d = %s divide(%s, b%d)\n",
                      op_index, op_index, matrix_size, other, op_index, op_index, array, op_index, op_index,
                      array, last, op_index);
        return 0;
    case 5:
        buffer_printf(out, " v%d = %s transpose(%s), dimensions={1,0}\n", op_index, array, last);
        return 0;
    case 6:
        buffer_printf(out, " v%d = %s exponential(%s)\n", op_index, array, last);
        return 0;
    case 7:
        return write_branch(writer, op_index);
    case 8:
        buffer_printf(
            out, " t%d = %s all-to-all(%s), dimensions={0}, channel_id=%d, %s\n v%d = subtract(%s, t%d)\n",
            op_index, array, other, op_index, strstr(groups, "replica_groups"), op_index, last, op_index);
        return 0;
    default:
        buffer_printf(out, " v%d = %s multiply(%s, %s)\n", op_index, array, last, other);
        return 0;
    }
}

RandomProgram generate_random_program(Context *ctx, uint64_t seed) {
    int matrix_size = 256 * (int)draw_random_integer(&seed, 1, 16),
        op_count = (int)draw_random_integer(&seed, 1, 20);
    int64_t trips = draw_random_integer(&seed, 1, 30);
    ProgramWriter writer = {buffer_new(ctx), buffer_new(ctx), seed, matrix_size,
                            format_string(ctx, "bf16[%d,%d]", matrix_size, matrix_size)};
    double matmul_count = 0;
    buffer_printf(&writer.body, " v0 = %s negate(x)\n", writer.array);
    for (int op_index = 1; op_index <= op_count; op_index++)
        matmul_count += write_random_op(
            &writer, op_index,
            format_string(ctx, "v%d", (int)draw_random_integer(&writer.seed, 0, op_index - 1)));
    buffer_printf(&writer.body, " y = %s tanh(v%d)", writer.array, op_count);
    return (RandomProgram){
        build_loop_with_callees(ctx, 16, matrix_size, trips, writer.body.data, writer.callees.data),
        2.0 * matrix_size * matrix_size * matrix_size * matmul_count * (double)trips};
}

json_t *run_program(Context *ctx, const char *text, const char *options) {
    return run_command_json(ctx, format_string(ctx, "run %s", options), text);
}

double simulate_step_time(Context *ctx, const char *text, const char *options) {
    return get_number(run_program(ctx, text, options), "step_time_s");
}

json_t *find_report_op(const json_t *report, const char *name) {
    const json_t *ops = get_json(report, "ops");
    for (size_t i = 0; i < json_array_size(ops); i++)
        if (!strcmp(get_string(json_array_get(ops, i), "name"), name))
            return json_array_get(ops, i);
    return nullptr;
}
