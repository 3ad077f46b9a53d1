// Writes the IR as HLO text that the parser reads back.
#pragma once

#include "base/buffer.h"
#include "hlo/ir.h"

void print_module(Buffer *out, const Module *module);
void print_shape(Buffer *out, const Shape *shape, bool with_layout);

// Prints `instruction` as XProf shows it: with operand shapes, and without metadata or backend_config.
void print_profiled_instruction(Buffer *out, const Module *module, const Instruction *instruction);

void print_quoted(Buffer *out, const char *text);

// Print the attributes that follow an instruction's operands.
void print_op_attributes(Buffer *out, const Module *module, const Instruction *instruction);
void print_annotations(Buffer *out, const Instruction *instruction); // metadata and backend_config
