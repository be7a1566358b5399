/* cli/describe/infer.h: the narrowest types that read all of some JSON values. */
#pragma once

#include "cli/describe/ddl.h"
#include "expr/json/json.h"

typedef struct {
    const mr_json **items;
    uint32_t count;
} mr_json_list;

void mr_json_list_add(mr_json_list *list, const mr_json *value, mr_arena *arena);

/* Adds the objects that a record holds: itself, an array's, or several in a row. False if it holds anything else. */
bool mr_json_list_add_record(mr_json_list *list, mr_bytes text, mr_arena *arena);

/* Puts the payloads in place of Kafka Connect's envelopes. Returns the last envelope's schema, or NULL. */
const mr_json *mr_json_list_unwrap(mr_json_list *list);
const mr_json *mr_connect_field(const mr_json *schema, const char *name); /* A field's schema, or NULL. */

typedef struct {
    mr_ddl *table;         /* It gets the columns, remarks on them, and the option timestampUnit. */
    const mr_json *schema; /* Kafka Connect's, for the objects. Or NULL. */
    bool keeps_numbers;    /* A number is a time only if the schema says so. */
} mr_column_inference;

/* Adds a column for each name that the objects have. */
void mr_infer_columns(const mr_column_inference *inference, mr_json_list objects);
const mr_type *mr_infer_type(const mr_column_inference *inference, const char *name, mr_json_list values);

bool mr_can_be_column_name(mr_bytes name); /* The name is terminated. */
