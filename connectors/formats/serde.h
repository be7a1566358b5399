/* connectors/formats/serde.h: a message's key or value as Avro or Protobuf, with a local schema or a schema registry.
 * Serializers and deserializers live in the plan, and may be used by all workers at once.
 *
 * Columns are always a struct. A schema that is no record, such as a key's bare "string", stands for the only column.
 */
#pragma once

#include "connectors/formats/format.h"
#include "connectors/formats/message.h"
#include "connectors/formats/registry_options.h"

/* The names of the options that describe one part of a message. */
typedef struct {
    const char *name; /* "key" or "value". The subject is TOPIC-name, unless the next option says otherwise. */
    const char *subject, *avro_schema, *avro_schema_url, *descriptor_file, *message_name;
} mr_message_part;

/* The key's options are the value's with "key" in front: keySchemaRegistrySubject, keyAvroSchema and so on. */
extern const mr_message_part mr_message_key, mr_message_value;
extern const mr_option_spec mr_serde_options[]; /* Those of both parts, and the registry's. */

typedef struct {
    const mr_table *table;
    const mr_message_part *part;
    mr_format_kind format;       /* Not CSV. */
    const bool *not_null;        /* For each column that is written. Or NULL. */
    const mr_json_decoder *json; /* If the format is JSON, which a deserializer takes with a registry and columns. */
} mr_serde;

/* Refuses an option of the registry's that would have no effect, and keeps its secrets out of messages. */
MR_MUST_USE bool mr_serde_check_options(const mr_table *table, mr_error *err);

/* For JSON that is read into known columns: notes that the part's subject option does not shape the rows. */
void mr_serde_note_unused_subject(mr_plan *plan, const mr_table *table, const mr_message_part *part);

/* NULL, with a USAGE error, if the table has neither the part's option nor exactly one topic. */
const char *mr_serde_subject(const mr_table *table, const mr_message_part *part, mr_arena *arena, mr_error *err);

typedef struct mr_deserializer mr_deserializer;
typedef struct mr_serializer mr_serializer;

/* NULL columns become the schema's, for which the registry may be asked. */
const mr_deserializer *mr_deserializer_create(mr_plan *plan, const mr_serde *serde, const mr_type **columns,
                                              mr_error *err);

/* Reads the part, which must not be null, and leaves NOT NULL to the caller. It never blocks. It gives ROW, BAD,
 * FAILED, or EMPTY while a thread fetches the writer's schema. */
mr_read mr_deserialize(const mr_deserializer *reader, const mr_message *message, mr_arena *arena, const mr_value **row,
                       mr_error *err);

/* After EMPTY, for a thread that may block: waits until a registry has given an answer that the caller has not seen.
 * The count starts at 0. False at the deadline. */
bool mr_await_schema(uint64_t *answers_seen, int64_t deadline_ns);

/* For JSON, which the caller decodes: finds the decoder for the part's own schema. It gives what mr_deserialize does.
 */
mr_read mr_deserializer_find_json(const mr_deserializer *reader, const mr_message *message, const mr_json_decoder **out,
                                  mr_error *err);

/* With no schema given, an Avro key of one column is written bare. A key whose subject exists takes its latest
 * version, so that equal keys keep equal bytes. */
mr_serializer *mr_serializer_create(mr_plan *plan, const mr_serde *serde, const mr_type *columns, mr_error *err);
/* Before the first row: settles the schema with the registry, if there is one. It may block. */
MR_MUST_USE bool mr_serializer_prepare(mr_serializer *writer, const _Atomic bool *stopping, mr_error *err);
MR_MUST_USE bool mr_serialize(const mr_serializer *writer, const mr_value *row, mr_arena *arena, mr_buf *out,
                              mr_error *err);
