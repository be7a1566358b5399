/* connectors/formats/registry.h: Confluent Schema Registry's REST interface. Calls block. */
#pragma once

#include "connectors/options.h"
#include "connectors/web/client.h"

typedef struct {
    const mr_table *table; /* Its options say where the registry is. */
    bool is_protobuf;
    mr_arena *arena;
    mr_web web;  /* With `stopping` set, an outage is waited out. Otherwise it is tried a few times. */
    bool absent; /* The last failure was the registry's word that it has no such thing. */
    mr_error *err;
} mr_registry;

/* Avro's texts or Protobuf's serialized files: what the schema refers to, and then itself. */
typedef struct {
    mr_bytes *parts;
    size_t count;
    int64_t id;
} mr_registered;

MR_MUST_USE bool mr_registry_get(mr_registry *registry, const char *path, mr_registered *out); /* "schemas/ids/7" */
MR_MUST_USE bool mr_registry_latest(mr_registry *registry, const char *subject, mr_registered *out);

/* Registers part `index` and those that it imports, or only looks them up if the table says so. Sets the id. */
MR_MUST_USE bool mr_registry_put(mr_registry *registry, const char *subject, mr_registered *schema, size_t index);
