/* cli/describe/topic.h: a topic's sampled messages, as the parts that describe their values and keys see them. */
#pragma once

#include "cli/describe/sample.h"
#include "connectors/formats/message.h"

typedef struct {
    mr_ddl *table;
    mr_message *messages;
    uint32_t count;
    bool has_registry;
} mr_topic_sample;

static inline bool mr_has_schema_id(mr_bytes part)
{
    enum { HEADER_BYTES = 5, GUID_HEADER_BYTES = 17 };
    return part.size >= HEADER_BYTES && (part.data[0] == 0 || (part.data[0] == 1 && part.size >= GUID_HEADER_BYTES));
}

/* schemas.c */
mr_ddl mr_ddl_for_client(const mr_ddl *table); /* A copy with only the options that reach the topic. */
bool mr_ddl_has_registry(const mr_ddl *table);
/* The columns of a subject's latest schema, or with NULL of the table's own. It sets *format, unless that is given. */
const mr_type *mr_registered_columns(const mr_ddl *table, const char *subject, const char **format, mr_error *err);

/* keys.c: adds keyFormat, and any columns that only the keys have. Returns the names of the key's columns. */
mr_strings mr_infer_key_format(const mr_topic_sample *sample);
