// Parses the values of the fault flags: [SLICE/]X,Y[,Z][:AXIS][=FACTOR], or node names in a graph topology.
#pragma once

#include "machine/topology/fabric.h"

// One flag's value. Parse errors quote `option`, `text` and `example`.
typedef struct {
    Context *ctx;
    const Fabric *fabric;
    const char *option, *example, *text;
} FaultSpec;

[[noreturn]] void reject_fault(const FaultSpec *fault, const char *reason);

// Parses an integer from 0 to count - 1.
int parse_fault_index(const FaultSpec *fault, const char *text, int count, const char *field_name);

int parse_fault_node(const FaultSpec *fault, const char *text); // a chip or a switch of a graph
int parse_fault_chip(const FaultSpec *fault, const char *text);
int parse_fault_link(const FaultSpec *fault, const char *text); // of a torus

// Returns the FACTOR of LOCATION=FACTOR, and sets `location`.
double parse_fault_factor(const FaultSpec *fault, const char **location);

// Returns 0 to 2 for "x" to "z", or -1.
int parse_axis_letter(const char *text);
