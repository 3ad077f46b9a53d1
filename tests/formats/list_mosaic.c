// Lists the ops of the MLIR bytecode on standard input, for tests/python/test_mosaic.py to compare with
// jaxlib.
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "formats/mosaic/mlir.h"

typedef struct {
    const MlirModule *module;
    int *value_ids; // by value: its index in the printed order
    int count;
} Listing;

static void register_values(Listing *listing, IntList values) {
    for (int i = 0; i < values.count; i++) {
        const MlirType *type = listing->module->value_types.items[values.items[i]];
        listing->value_ids[values.items[i]] = listing->count++;
        printf(" [");
        for (int d = 0; d < type->rank; d++)
            printf("%" PRId64 ",", type->dims[d]);
        printf("%d]", type->element == TYPE_PRED ? 1 : element_types[type->element].bits);
    }
    printf("\n");
}

static void print_op(Listing *listing, const MlirOp *op) {
    printf("%s", op->name);
    for (int i = 0; i < op->operands.count; i++)
        printf(" %d", listing->value_ids[op->operands.items[i]]);
    for (int i = 0; op->attributes && i < op->attributes->keys.count; i++) {
        const MlirAttribute *attribute = op->attributes->items.items[i];
        printf(" %s=", op->attributes->keys.items[i]);
        for (int k = 0; k < attribute->integers.count; k++)
            printf("%" PRId64 ",", attribute->integers.items[k]);
    }
    register_values(listing, op->results);
    for (int k = 0; k < op->regions.count; k++) {
        const MlirRegion *region = &op->regions.items[k];
        printf("region");
        register_values(listing, region->arguments);
        for (int i = 0; i < region->ops.count; i++)
            print_op(listing, &region->ops.items[i]);
    }
}

static void print_input(Context *ctx, void *unused) {
    (void)unused;
    Source source = read_source(ctx, "-");
    const MlirModule *module = read_mlir_bytecode(ctx, source.data, source.size);
    print_op(&(Listing){module, .value_ids = NEW_ARRAY(ctx, int, module->value_types.count)}, module->root);
}

int main() {
    Context *ctx = context_new();
    bool is_read = context_try(ctx, print_input, nullptr);
    if (!is_read)
        fprintf(stderr, "%s\n", get_context_error(ctx));
    context_free(ctx);
    return !is_read;
}
