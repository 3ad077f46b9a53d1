// Ops are matched in passes, from the most specific key to the least. Each pass sees only unpaired ops. Pairs
// matched without source locations are anchors, from which later passes remap A's lines to B's.
#include "study/diff/match.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/text.h"

// Bit flags for the fields of a match key. KEY_WORK is the execution count, FLOPs and HBM bytes.
constexpr int KEY_OP_NAME = 1;
constexpr int KEY_LOCATION = 2;
constexpr int KEY_SHAPE = 4;
constexpr int KEY_CATEGORY = 8;
constexpr int KEY_WORK = 16;

typedef struct {
    int key_fields;
    bool is_anchor;      // matches only keys with equal counts on both sides, and records anchors
    bool is_approximate; // can mismatch an op whose true match is unlisted
} MatchPass;

static const MatchPass passes[] = {
    {.key_fields = KEY_OP_NAME | KEY_SHAPE | KEY_CATEGORY | KEY_WORK, .is_anchor = true},
    {.key_fields = KEY_OP_NAME | KEY_LOCATION | KEY_SHAPE | KEY_CATEGORY | KEY_WORK},
    {.key_fields = KEY_OP_NAME | KEY_SHAPE | KEY_CATEGORY | KEY_WORK},
    {.key_fields = KEY_OP_NAME | KEY_LOCATION | KEY_SHAPE | KEY_CATEGORY},
    {.key_fields = KEY_OP_NAME | KEY_SHAPE | KEY_CATEGORY, .is_anchor = true, .is_approximate = true},
    {.key_fields = KEY_LOCATION | KEY_SHAPE | KEY_CATEGORY | KEY_WORK}, // a scope was renamed
    {.key_fields = KEY_OP_NAME | KEY_CATEGORY,
     .is_anchor = true,
     .is_approximate = true}, // the shapes changed
    {.key_fields = KEY_OP_NAME | KEY_LOCATION | KEY_CATEGORY, .is_approximate = true},
    {.key_fields = KEY_OP_NAME | KEY_LOCATION | KEY_SHAPE, .is_approximate = true}, // the fusion changed
    {.key_fields = KEY_SHAPE | KEY_CATEGORY | KEY_WORK, .is_approximate = true},    // the code was moved
};

typedef struct UnpairedOp {
    const DiffOp *op;
    bool is_in_b;
    const char *file; // with `line`, the expected location in B's source
    int64_t line;
    Buffer key; // for the current pass
    struct UnpairedOp *match;
} UnpairedOp;

// A matched pair, which maps a source line of A to one of B.
typedef struct {
    const DiffOp *a, *b;
} Anchor;

typedef struct {
    Context *ctx;
    LIST(UnpairedOp *) unpaired;
    LIST(Anchor) anchors;
} Matcher;

// Strips the leading "jit(NAME)/", since the function's name often differs between versions.
static const char *strip_jit_prefix(const char *op_name) {
    const char *end = strstr(op_name, ")/");
    return starts_with(op_name, "jit(") && end ? end + 2 : op_name;
}

static void append_key_string(Buffer *key, const char *string) {
    buffer_write(key, string, strlen(string) + 1);
}

static void build_key(UnpairedOp *candidate, int key_fields) {
    const DiffOp *op = candidate->op;
    Buffer *key = &candidate->key;
    key->size = 0;
    if (key_fields & KEY_WORK) {
        const double work[] = {op->execution_count, op->flops, op->hbm_bytes};
        buffer_write(key, work, sizeof work);
    }
    if (key_fields & KEY_SHAPE)
        append_key_string(key, op->shape);
    if (key_fields & KEY_CATEGORY)
        append_key_string(key, op->category);
    if (key_fields & KEY_LOCATION) {
        bool has_no_metadata = !op->line && !*op->op_name;
        buffer_write(key, &candidate->line, sizeof candidate->line);
        append_key_string(key, has_no_metadata ? op->name : candidate->file);
    }
    if (key_fields & KEY_OP_NAME)
        append_key_string(key, strip_jit_prefix(op->op_name));
}

static int compare_keys(const UnpairedOp *first, const UnpairedOp *second) {
    if (first->key.size != second->key.size)
        return first->key.size < second->key.size ? -1 : 1;
    return memcmp(first->key.data, second->key.data, first->key.size);
}

// Orders by key, then side (A first), source line and program order.
static int compare_by_key(const void *left, const void *right) {
    const UnpairedOp *first = *(UnpairedOp *const *)left, *second = *(UnpairedOp *const *)right;
    int order = compare_keys(first, second);
    if (order)
        return order;
    if (first->is_in_b != second->is_in_b)
        return first->is_in_b ? 1 : -1;
    if (first->op->line != second->op->line)
        return first->op->line < second->op->line ? -1 : 1;
    return (first->op > second->op) - (first->op < second->op);
}

// `group` contains the `count` ops that share one key, sorted by compare_by_key().
static void pair_group(Matcher *matcher, UnpairedOp **group, int count, const MatchPass *pass) {
    int a_count = 0;
    while (a_count < count && !group[a_count]->is_in_b)
        a_count++;
    int b_count = count - a_count;
    if (pass->is_anchor && a_count != b_count)
        return;
    for (int i = 0; i < a_count && i < b_count; i++) {
        UnpairedOp *a = group[i], *b = group[a_count + i];
        a->match = b;
        b->match = a;
        if (pass->is_anchor && a->op->line && b->op->line)
            PUSH(matcher->ctx, &matcher->anchors, (Anchor){a->op, b->op});
    }
}

static void run_match_pass(Matcher *matcher, const MatchPass *pass) {
    UnpairedOp **unpaired = matcher->unpaired.items;
    int count = matcher->unpaired.count;
    for (int i = 0; i < count; i++)
        build_key(unpaired[i], pass->key_fields);
    qsort(unpaired, (size_t)count, sizeof(UnpairedOp *), compare_by_key);
    for (int start = 0, end = 0; start < count; start = end) {
        while (end < count && compare_keys(unpaired[end], unpaired[start]) == 0)
            end++;
        pair_group(matcher, unpaired + start, end - start, pass);
    }
    matcher->unpaired.count = 0;
    for (int i = 0; i < count; i++)
        if (!unpaired[i]->match)
            unpaired[matcher->unpaired.count++] = unpaired[i];
}

static int compare_locations(const DiffOp *first, const DiffOp *second) {
    int file_order = strcmp(first->file, second->file);
    return file_order ? file_order : compare_numbers(first->line, second->line);
}

static int compare_anchors(const void *left, const void *right) {
    const Anchor *first = left, *second = right;
    int order = compare_locations(first->a, second->a);
    return order ? order : compare_locations(first->b, second->b);
}

// Returns the last anchor at or before the op's line in its file, else the first after it, else nullptr.
static const Anchor *find_nearest_anchor(const Matcher *matcher, const DiffOp *op) {
    const Anchor *anchors = matcher->anchors.items;
    int begin = 0, end = matcher->anchors.count;
    while (begin < end) {
        int middle = begin + (end - begin) / 2;
        if (compare_locations(anchors[middle].a, op) <= 0)
            begin = middle + 1;
        else
            end = middle;
    }
    if (begin > 0 && !strcmp(anchors[begin - 1].a->file, op->file))
        return &anchors[begin - 1];
    if (begin < matcher->anchors.count && !strcmp(anchors[begin].a->file, op->file))
        return &anchors[begin];
    return nullptr;
}

// Shifts the line of each unpaired op of A by the offset of its nearest anchor.
static void shift_source_lines(Matcher *matcher) {
    if (!matcher->anchors.count)
        return;
    SORT(&matcher->anchors, compare_anchors);
    for (int i = 0; i < matcher->unpaired.count; i++) {
        UnpairedOp *candidate = matcher->unpaired.items[i];
        const DiffOp *op = candidate->op;
        const Anchor *anchor = op->line && !candidate->is_in_b ? find_nearest_anchor(matcher, op) : nullptr;
        if (!anchor)
            continue;
        candidate->file = anchor->b->file;
        candidate->line = (int64_t)op->line + anchor->b->line - anchor->a->line;
    }
}

OpPairs match_ops(Context *ctx, const DiffSide *a, const DiffSide *b) {
    int count = a->ops.count + b->ops.count;
    UnpairedOp *candidates = NEW_ARRAY(ctx, UnpairedOp, count);
    Matcher matcher = {.ctx = ctx};
    for (int i = 0; i < count; i++) {
        bool is_in_b = i >= a->ops.count;
        const DiffOp *op = is_in_b ? &b->ops.items[i - a->ops.count] : &a->ops.items[i];
        candidates[i] = (UnpairedOp){
            .op = op, .is_in_b = is_in_b, .file = op->file, .line = op->line, .key = buffer_new(ctx)};
        PUSH(ctx, &matcher.unpaired, &candidates[i]);
    }
    bool are_lists_complete = a->unlisted_op_count == 0 && b->unlisted_op_count == 0;
    for (int i = 0; i < COUNT_OF(passes) && matcher.unpaired.count; i++) {
        if (passes[i].is_approximate && !are_lists_complete)
            continue;
        run_match_pass(&matcher, &passes[i]);
        if (passes[i].is_anchor)
            shift_source_lines(&matcher);
    }
    OpPairs pairs = {0};
    for (const UnpairedOp *entry = candidates; entry < candidates + count; entry++) {
        if (!entry->is_in_b)
            PUSH(ctx, &pairs, (OpPair){entry->op, entry->match ? entry->match->op : nullptr});
        else if (!entry->match)
            PUSH(ctx, &pairs, (OpPair){nullptr, entry->op});
    }
    return pairs;
}
