// Internal interface of the recursive-descent parser for HLO text.
#pragma once

#include "formats/hlo/text/scanner.h"
#include "hlo/module_builder.h"
#include "hlo/source_tables.h"

// The fields of one metadata={...}, cached by `text`.
typedef struct {
    StringView text;
    const char *op_name, *source_file;
    int source_line;
} ParsedMetadata;

typedef struct Parser {
    Scanner scanner;
    ModuleBuilder *builder;
    Map shapes, groups;                 // caches keyed by source text
    Map computations, instructions;     // keyed by name; instructions of the current computation
    Map attributes[OP_COUNT], metadata; // caches keyed by source text
    ParsedMetadata last_metadata;
    StringView last_shape_text; // of the last array shape that had a layout
    const Shape *last_shape;
    SourceTables tables;
    InstructionList operands; // operand stack of the instructions being parsed
    Computation *computation; // the current computation, which receives inline operands
    int depth;                // nesting depth of inline operands and computations
    // Name resolution callbacks. Ops from a profile may refer to undefined operands and computations.
    Instruction *(*find_operand)(struct Parser *p, StringView name, const Shape *shape);
    Computation *(*read_callee)(struct Parser *p);
    void *user_data;
} Parser;

// An instruction whose attributes are still being parsed.
typedef struct {
    Instruction *instruction;
    Attributes attributes;
    const char *attributes_start, *attributes_end; // their source text; the end is nullptr if none
    bool has_first_callee, uses_global_ids;
    bool is_async_shorthand; // X-start: an async-start that wraps an X
    DotDimensions dot;
    ConvolutionDimensions convolution;
    IndexingDimensions indexing;
    OperandEncoding *encodings;
} ParsedInstruction;

bool is_at_shape(Parser *p);
const Shape *parse_shape(Parser *p);
const Groups *parse_groups(Parser *p);
void parse_literal(Scanner *s, ParsedInstruction *parsed);
void parse_metadata(Parser *p, Instruction *instruction);
void parse_sharding(Parser *p);
void parse_attributes(Parser *p, ParsedInstruction *parsed);
void parse_frontend_attributes(Parser *p, Attributes *attributes);

// Increments p->depth, and fails above MAX_CALL_DEPTH. The caller decrements it.
void enter_nesting_level(Parser *p);

// Parses `name = shape opcode(operands), attributes`. finish_instruction() then returns the Instruction.
void parse_instruction(Parser *p, ParsedInstruction *parsed);
Instruction *finish_instruction(Parser *p, ParsedInstruction *parsed);
