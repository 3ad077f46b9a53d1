// A chip may be written as reports print it, so that it can be copied from one.
#include "machine/faults/fault_spec.h"

#include <string.h>

#include "base/text.h"

constexpr double MAX_SLOWDOWN = 1e6;

[[noreturn]] void reject_fault(const FaultSpec *fault, const char *reason) {
    fail_usage(fault->ctx, "--%s %s: %s; write it like %s", fault->option, fault->text, reason,
               fault->example);
}

int parse_fault_index(const FaultSpec *fault, const char *text, int count, const char *field_name) {
    int64_t value;
    if (!parse_integer(text, &value))
        reject_fault(fault, format_string(fault->ctx, "%s is not a whole number", field_name));
    if (value < 0 || value >= count)
        reject_fault(fault, format_string(fault->ctx, "%s must be from 0 to %d", field_name, count - 1));
    return (int)value;
}

int parse_fault_node(const FaultSpec *fault, const char *text) {
    int node = find_graph_node(fault->ctx, fault->fabric->graph_topology, text);
    if (node < 0)
        reject_fault(fault, format_string(fault->ctx, "%s has no chip or switch '%s'",
                                          fault->fabric->graph_topology->name, text));
    return node;
}

int parse_axis_letter(const char *text) {
    bool is_axis = strlen(text) == 1 && strchr("xyz", *text);
    return is_axis ? *text - 'x' : -1;
}

static const char *strip_brackets(Context *ctx, const char *text) {
    char *stripped = copy_string(ctx, text, strlen(text));
    for (char *c = stripped; *c; c++)
        if (strchr("()[]", *c))
            *c = ' ';
    return stripped;
}

int parse_fault_chip(const FaultSpec *fault, const char *text) {
    const Fabric *fabric = fault->fabric;
    if (fabric->graph_topology) {
        int node = parse_fault_node(fault, text);
        if (node >= fabric->chips_per_slice)
            reject_fault(fault, "that is a switch");
        return node;
    }
    StringList parts = split_string(fault->ctx, strip_brackets(fault->ctx, text), '/');
    StringList coordinates = split_string(fault->ctx, parts.items[parts.count - 1], ',');
    int required_count = fabric->size[2] > 1 ? 3 : 2;
    if (parts.count > 2 || coordinates.count < required_count || coordinates.count > MAX_AXES)
        reject_fault(fault,
                     format_string(fault->ctx, "a chip of this slice has %d coordinates", required_count));
    int slice =
        parts.count == 2 ? parse_fault_index(fault, parts.items[0], fabric->slice_count, "the slice") : 0;
    int chip = slice * fabric->chips_per_slice;
    for (int axis = 0; axis < coordinates.count; axis++) {
        const char name[] = {"xyz"[axis], '\0'};
        chip += fabric->stride[axis] *
                parse_fault_index(fault, coordinates.items[axis], fabric->size[axis], name);
    }
    return chip;
}

int parse_fault_link(const FaultSpec *fault, const char *text) {
    StringList parts = split_string(fault->ctx, to_lowercase(fault->ctx, text), ':');
    int axis = parts.count == 2 ? parse_axis_letter(parts.items[1]) : -1;
    if (axis < 0)
        reject_fault(fault, "expected a chip and the axis, x, y or z, of its link in the positive direction");
    int link = get_chip_link(parse_fault_chip(fault, parts.items[0]), get_axis_port(axis, false));
    if (fault->fabric->size[axis] == 1)
        reject_fault(fault, format_string(fault->ctx, "this slice has no %s axis", parts.items[1]));
    if (get_link_target(fault->fabric, link) < 0)
        reject_fault(fault, "that chip is the last of an axis with no wraparound, so it has no such link");
    return link;
}

double parse_fault_factor(const FaultSpec *fault, const char **location) {
    StringList parts = split_string(fault->ctx, fault->text, '=');
    double factor;
    if (parts.count != 2 || parse_quantity(parts.items[1], UNIT_NONE, &factor) || factor < 1 ||
        factor > MAX_SLOWDOWN)
        reject_fault(fault, "after = comes how many times slower it is, from 1 to a million");
    *location = parts.items[0];
    return factor;
}
