// Operations on named dimensions. `names` is a string with one letter per dimension.
#include "workload/graph/dims.h"

#include <string.h>

#include "base/arithmetic.h"

int get_dims_rank(NamedDims dims) {
    return (int)strlen(dims.names);
}

int find_dim(NamedDims dims, char name) {
    const char *match = strchr(dims.names, name);
    return match ? (int)(match - dims.names) : -1;
}

int64_t count_dims_elements(NamedDims dims) {
    int64_t element_count = 1;
    for (int i = 0; dims.names[i]; i++)
        element_count = saturating_multiply(element_count, dims.size[i]);
    return element_count;
}

NamedDims resize_dim(NamedDims dims, char name, int64_t size) {
    for (int i = 0; dims.names[i]; i++)
        if (dims.names[i] == name)
            dims.size[i] = size;
    return dims;
}

static NamedDims append_absent(NamedDims dims, NamedDims extra_dims, const char *excluded) {
    int rank = get_dims_rank(dims);
    for (int i = 0; extra_dims.names[i]; i++)
        if (!strchr(excluded, extra_dims.names[i])) {
            dims.names[rank] = extra_dims.names[i];
            dims.size[rank++] = extra_dims.size[i];
        }
    return dims;
}

NamedDims remove_dims(NamedDims dims, const char *names) {
    return append_absent(SCALAR, dims, names);
}

NamedDims join_dims(NamedDims first, NamedDims second) {
    return append_absent(first, second, first.names);
}
