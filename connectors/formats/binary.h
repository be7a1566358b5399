/* connectors/formats/binary.h: the formats `avro` and `protobuf`, with a local schema or a schema registry.
 * Readers and writers live in the plan, and may be used by all workers at once. */
#pragma once

#include "connectors/formats/message.h"
#include "connectors/formats/registry.h"
#include "expr/binary/schema.h"

extern const mr_option_spec mr_binary_format_options[];

typedef struct mr_binary_reader mr_binary_reader;
typedef struct mr_binary_writer mr_binary_writer;

/* NULL columns become the schema's, for which the registry may be asked. */
const mr_binary_reader *mr_binary_reader_create(mr_plan *plan, const mr_table *table, const mr_type **columns,
                                                mr_error *err);

/* Never blocks. Gives ROW, BAD, FAILED, or EMPTY while a thread fetches the writer's schema. */
mr_read mr_binary_read(const mr_binary_reader *reader, const mr_message *message, mr_arena *arena, const mr_value **row,
                       mr_error *err);

mr_binary_writer *mr_binary_writer_create(mr_plan *plan, const mr_table *table, const mr_type *columns, mr_error *err);
MR_MUST_USE bool mr_binary_writer_prepare(mr_binary_writer *writer, const _Atomic bool *stopping, mr_error *err);
MR_MUST_USE bool mr_binary_write(const mr_binary_writer *writer, const mr_value *row, mr_arena *arena, mr_buf *out,
                                 mr_error *err);

/* What both take from the table's options. */
typedef struct {
    const mr_table *table;
    bool is_protobuf, has_registry;
    const char *message_name;
    mr_proto_options options;
    mr_registered local; /* No parts if none is given. */
} mr_binary_settings;

MR_MUST_USE bool mr_binary_settings_read(mr_arena *arena, const mr_table *table, mr_binary_settings *out,
                                         mr_error *err);
const char *mr_binary_subject(const mr_binary_settings *settings, const char *topic_option, mr_arena *arena,
                              mr_error *err);

/* With no path, the message is the one that the table names, or else the first. */
const mr_schema *mr_binary_compile(const mr_binary_settings *settings, const mr_registered *schema, const int64_t *path,
                                   size_t path_size, mr_arena *arena, mr_error *err);
