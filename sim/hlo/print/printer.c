// Prints shapes, literals, instructions and whole modules.
#include "hlo/print/printer.h"

#include <math.h>

#include "hlo/mesh_attribute.h"

typedef enum { NO_LAYOUT, DECLARED_LAYOUT, TILED_LAYOUT } LayoutStyle;

static void print_layout(Buffer *out, const Shape *shape, LayoutStyle style) {
    bool tiled = shape->tile_columns || style == TILED_LAYOUT;
    bool widened = get_element_bits(shape) > element_types[shape->type].bits;
    bool has_details = tiled || widened || shape->memory_space;
    if (!shape->rank && !has_details)
        return;
    buffer_puts(out, "{");
    for (int i = 0; i < shape->rank; i++)
        buffer_printf(out, i ? ",%d" : "%d", get_minor_dimension(shape, i));
    if (has_details)
        buffer_puts(out, ":");
    if (tiled) {
        Tile tile = get_shape_tile(shape);
        int bits = get_element_bits(shape);
        if (shape->rank < 2 && tile.rows == 1)
            buffer_printf(out, "T(%lld)", (long long)tile.columns);
        else
            buffer_printf(out, "T(%lld,%lld)", (long long)tile.rows, (long long)tile.columns);
        if (shape->rank && bits < 32 && 32 % bits == 0) // narrow rows are packed into words
            buffer_printf(out, "%s(%d,1)", shape->rank == 1 ? "(128)" : "", 32 / bits);
    }
    if (widened)
        buffer_printf(out, "E(%d)", shape->stored_bits);
    if (shape->memory_space)
        buffer_printf(out, "S(%d)", shape->memory_space);
    buffer_puts(out, "}");
}

static void print_styled_shape(Buffer *out, const Shape *shape, LayoutStyle style) {
    if (shape->type == TYPE_TUPLE) {
        buffer_puts(out, "(");
        for (int i = 0; i < shape->element_count; i++) {
            buffer_puts(out, i ? ", " : "");
            print_styled_shape(out, shape->elements[i], style);
        }
        buffer_puts(out, ")");
        return;
    }
    buffer_puts(out, element_types[shape->type].name);
    buffer_put(out, '[');
    for (int i = 0; i < shape->rank; i++) {
        if (i)
            buffer_put(out, ',');
        buffer_put_integer(out, shape->dims[i]);
    }
    buffer_put(out, ']');
    if (style != NO_LAYOUT && element_types[shape->type].kind != NOT_A_NUMBER)
        print_layout(out, shape, style);
}

void print_shape(Buffer *out, const Shape *shape, bool with_layout) {
    print_styled_shape(out, shape, with_layout ? DECLARED_LAYOUT : NO_LAYOUT);
}

static void print_number(Buffer *out, const Shape *shape, double value) {
    NumberKind kind = element_types[shape->type].kind;
    if (kind == NUMBER_BOOLEAN)
        buffer_puts(out, value != 0 ? "true" : "false");
    else if (kind == NUMBER_INTEGER && fabs(value) <= 0x1p64)
        buffer_printf(out, "%.0f", value);
    else
        buffer_printf(out, shape->type == TYPE_F64 ? "%.17g" : "%.9g", value);
}

static void print_element(Buffer *out, const Instruction *constant, int64_t index) {
    IntList elements = constant->attributes->elements;
    if (!elements.count)
        print_number(out, constant->shape, constant->attributes->value);
    else if (constant->shape->type == TYPE_PRED)
        buffer_puts(out, elements.items[index] ? "true" : "false");
    else if (constant->shape->type == TYPE_U64)
        buffer_printf(out, "%llu", (unsigned long long)elements.items[index]);
    else
        buffer_printf(out, "%lld", (long long)elements.items[index]);
}

// `index` counts in row-major order over the dimensions before `dimension`.
static void print_elements(Buffer *out, const Instruction *constant, int dimension, int64_t index) {
    if (dimension == constant->shape->rank) {
        print_element(out, constant, index);
        return;
    }
    int64_t size = constant->shape->dims[dimension];
    buffer_puts(out, "{");
    for (int64_t i = 0; i < size; i++) {
        buffer_puts(out, i ? ", " : "");
        print_elements(out, constant, dimension + 1, index * size + i);
    }
    buffer_puts(out, "}");
}

// A literal that was not stored is elided as {...}, as in XLA's dumps.
static void print_literal(Buffer *out, const Instruction *constant) {
    constexpr int MAX_SPLAT_ELEMENTS = 16;
    const Shape *shape = constant->shape;
    int64_t count = count_shape_elements(shape);
    bool is_splat =
        constant->attributes->has_value && shape->type != TYPE_TUPLE && count && count <= MAX_SPLAT_ELEMENTS;
    if (is_splat || constant->attributes->elements.count)
        print_elements(out, constant, 0, 0);
    else if (!shape->rank && element_types[shape->type].kind == NUMBER_COMPLEX)
        buffer_puts(out, "(nan, nan)");
    else
        buffer_puts(out, "{...}");
}

static void print_instruction(Buffer *out, const Module *module, const Instruction *instruction,
                              bool with_operand_shapes) {
    LayoutStyle style = module->stage == STAGE_TPU || with_operand_shapes ? TILED_LAYOUT : DECLARED_LAYOUT;
    buffer_printf(out, "%%%s = ", instruction->name);
    print_styled_shape(out, instruction->shape, style);
    buffer_printf(out, " %s(", get_opcode_name(instruction));
    if (instruction->opcode == OP_PARAMETER)
        buffer_printf(out, "%lld", (long long)instruction->number);
    if (instruction->opcode == OP_CONSTANT)
        print_literal(out, instruction);
    for (int i = 0; i < instruction->operands.count; i++) {
        buffer_puts(out, i ? ", " : "");
        if (with_operand_shapes)
            print_styled_shape(out, get_operand(instruction, i)->shape, style);
        buffer_printf(out, with_operand_shapes ? " %%%s" : "%%%s", get_operand(instruction, i)->name);
    }
    buffer_puts(out, ")");
    print_op_attributes(out, module, instruction);
}

void print_profiled_instruction(Buffer *out, const Module *module, const Instruction *instruction) {
    print_instruction(out, module, instruction, true);
}

static void print_computation(Buffer *out, const Module *module, const Computation *computation) {
    buffer_printf(out, "\n%s%%%s {\n", computation == module->entry ? "ENTRY " : "", computation->name);
    for (int i = 0; i < computation->instructions.count; i++) {
        const Instruction *instruction = computation->instructions.items[i];
        buffer_puts(out, instruction == computation->root ? "  ROOT " : "  ");
        print_instruction(out, module, instruction, false);
        print_annotations(out, instruction);
        buffer_puts(out, "\n");
    }
    buffer_puts(out, "}");
    if (computation->thread) {
        buffer_puts(out, ", execution_thread=");
        print_quoted(out, computation->thread);
    }
    buffer_puts(out, "\n");
}

void print_module(Buffer *out, const Module *module) {
    buffer_printf(out, "HloModule %s", module->name);
    if (module->stage == STAGE_TPU || module->stage == STAGE_OTHER_BACKEND)
        buffer_puts(out, ", is_scheduled=true");
    for (int i = 0; i < module->donations.count; i++) {
        Donation donation = module->donations.items[i];
        buffer_printf(out, "%s(%lld, {", i ? ", " : ", buffer_donor={ ", (long long)donation.parameter);
        if (donation.element >= 0)
            buffer_printf(out, "%lld", (long long)donation.element);
        buffer_puts(out, i == module->donations.count - 1 ? "}) }" : "})");
    }
    if (module->replicas > 1)
        buffer_printf(out, ", replica_count=%d", module->replicas);
    if (module->partitions > 1)
        buffer_printf(out, ", num_partitions=%d", module->partitions);
    print_mesh_attribute(out, module->mesh);
    buffer_puts(out, "\n");
    for (int i = 0; i < module->computations.count; i++)
        print_computation(out, module, module->computations.items[i]);
}
