// Internal interface of the HLO protobuf reader.
#pragma once

#include "formats/protobuf/decode.h"
#include "hlo.pb-c.h"
#include "hlo/module_builder.h"
#include "hlo/source_tables.h"

typedef struct {
    Context *ctx;
    ModuleBuilder *builder;
    const Xla__Module *message;
    Position position;          // file name only
    Map shapes;                 // keyed by serialized bytes
    Map groups[3];              // keyed by serialized bytes, per compact encoding
    Map payloads, computations; // keyed by id
    SourceTables tables;
} ProtoReader;

// An IntList that aliases the repeated `field` of `message`, without copying.
#define VIEW_REPEATED_INTS(message, field) ((IntList){(message)->field, (int)(message)->n_##field, 0})

const Shape *read_proto_shape(ProtoReader *r, ProtobufCBinaryData bytes);
void read_proto_literal(ProtoReader *r, const Xla__Literal *literal, const Shape *shape,
                        Attributes *attributes);
void read_proto_attributes(ProtoReader *r, const Xla__Instruction *message, Instruction *instruction);
void read_proto_frontend_attributes(ProtoReader *r, const Xla__FrontendAttributes *message,
                                    Attributes *attributes);
void read_proto_sharding(ProtoReader *r, const Xla__Sharding *message);
