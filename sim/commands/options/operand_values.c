// Parses --operand-values: NAME=1,2,3, NAME=sizes.npy or NAME=zipf:4096.
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "commands/options/options.h"
#include "formats/table/matrix_file.h"
#include "kernel/analytical/call.h"

static const char list_separators[] = ", []";
static const char list_characters[] = "0123456789+-., []";

static UserValuesKind classify_values(const char *text) {
    size_t length = strcspn(text, ":");
    for (int kind = USER_VALUES_EVEN; kind < USER_VALUES_KIND_COUNT; kind++)
        if (length == strlen(user_values_kind_names[kind]) &&
            !strncasecmp(text, user_values_kind_names[kind], length))
            return (UserValuesKind)kind;
    return USER_VALUES_LIST;
}

static int64_t parse_element(Context *ctx, const UserValues *user_values, const char *text) {
    int64_t value;
    if (!parse_integer(text, &value) || value < INT32_MIN || value > UINT32_MAX)
        fail_usage(ctx, "--operand-values %s: '%s' is not a whole number of 32 bits", user_values->pattern,
                   text);
    return value;
}

static void parse_list(Context *ctx, const char *text, UserValues *user_values) {
    LIST(double) values = {0};
    text += strspn(text, list_separators);
    while (*text) {
        size_t length = strcspn(text, list_separators);
        PUSH(ctx, &values, (double)parse_element(ctx, user_values, copy_string(ctx, text, length)));
        text += length;
        text += strspn(text, list_separators);
    }
    user_values->list = values.items;
    user_values->count = values.count;
}

static void read_list(Context *ctx, const char *path, UserValues *user_values) {
    DenseMatrix table = read_array_file(ctx, read_source(ctx, path));
    user_values->list = table.values;
    user_values->count = table.row_count * table.column_count;
    for (int64_t i = 0; i < user_values->count; i++)
        if (user_values->list[i] != floor(user_values->list[i]) || fabs(user_values->list[i]) > UINT32_MAX)
            fail(ctx, "%s: value %" PRId64 ", %g, is not a whole number of 32 bits", path, i + 1,
                 user_values->list[i]);
}

// uniform:LOW..HIGH
static bool parse_uniform(Context *ctx, StringList parts, UserValues *user_values) {
    if (parts.count != 2)
        return false;
    const char *bounds = parts.items[1];
    const char *dots = strstr(bounds, "..");
    if (!dots)
        return false;
    user_values->low = parse_element(ctx, user_values, copy_string(ctx, bounds, (size_t)(dots - bounds)));
    user_values->high = parse_element(ctx, user_values, dots + 2);
    return user_values->low <= user_values->high;
}

// even:TOTAL, zipf:TOTAL:EXPONENT or range. TOTAL and EXPONENT are optional.
static bool parse_partition(Context *ctx, StringList parts, UserValues *user_values) {
    static const int max_part_counts[] = {
        [USER_VALUES_EVEN] = 2, [USER_VALUES_ZIPF] = 3, [USER_VALUES_RANGE] = 1};
    if (parts.count > 1 && *parts.items[1])
        user_values->total = (double)parse_element(ctx, user_values, parts.items[1]);
    user_values->exponent = user_values->kind == USER_VALUES_ZIPF ? 1 : 0;
    if (parts.count == 3 && parse_quantity(parts.items[2], UNIT_NONE, &user_values->exponent))
        return false;
    return parts.count <= max_part_counts[user_values->kind] && user_values->total >= 0 &&
           user_values->exponent >= 0;
}

static void parse_distribution(Context *ctx, const char *text, UserValues *user_values) {
    StringList parts = split_string(ctx, text, ':');
    bool is_valid = user_values->kind == USER_VALUES_UNIFORM ? parse_uniform(ctx, parts, user_values)
                                                             : parse_partition(ctx, parts, user_values);
    if (!is_valid)
        fail_usage(ctx,
                   "--operand-values %s=%s: expected even:TOTAL, zipf:TOTAL, zipf:TOTAL:EXPONENT, "
                   "uniform:LOW..HIGH or range",
                   user_values->pattern, text);
}

void parse_operand_values(Context *ctx, const Option *, const char *setting, void *field) {
    const char *text = strchr(setting, '=');
    StringList name = split_string(ctx, copy_string(ctx, setting, strcspn(setting, "=")), ':');
    if (!text || !*name.items[0] || name.count > 2)
        fail_usage(ctx, "--operand-values %s: expected NAME=VALUES or KERNEL:OPERAND=VALUES", setting);
    text += 1 + strspn(text + 1, " ");
    UserValues user_values = {.pattern = strip_percent_prefix(name.items[0]),
                              .operand_index = INSTRUCTION_RESULT,
                              .kind = classify_values(text)};
    if (name.count == 2)
        user_values.operand_index =
            (int)min_int(max_int(parse_element(ctx, &user_values, name.items[1]), 0), INT32_MAX);
    if (user_values.kind != USER_VALUES_LIST)
        parse_distribution(ctx, text, &user_values);
    else if (strspn(text, list_characters) < strlen(text)) // a file path
        read_list(ctx, text, &user_values);
    else
        parse_list(ctx, text, &user_values);
    if (user_values.kind == USER_VALUES_LIST && !user_values.count)
        fail_usage(ctx, "--operand-values %s: it has no values", setting);
    PUSH(ctx, (UserValuesList *)field, user_values);
}
