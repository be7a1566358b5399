/* connectors/formats/registry.h: Confluent Schema Registry's REST interface. Calls block. */
#pragma once

#include "connectors/formats/format.h"
#include "connectors/formats/registry_options.h"

/* One thread's client. Name the fields that you set, and leave the others zeroed. */
typedef struct {
    const mr_table *table; /* Its options say where the registry is. */
    mr_format_kind format; /* AVRO, PROTOBUF or JSON. A schema of another type is an error. */
    mr_arena *arena;
    mr_web web;  /* With `stopping` set, an outage is waited out. Otherwise it is tried a few times. */
    bool absent; /* The last failure was the registry's answer that it has no such schema or subject. */
    mr_error *err;
    long status;    /* Of the last answer, or 0. */
    size_t address; /* Which of the registry's addresses is tried first. */
    mr_buf token;   /* From the OAuth endpoint. */
    time_t token_renewal;
} mr_registry;

/* Avro's or JSON Schema's texts, or Protobuf's serialized files: what the schema refers to, and then itself. */
typedef struct {
    mr_bytes *parts;
    size_t count;
    int64_t id, version; /* Either is 0 where the registry does not say. */
} mr_registered;

/* A schema that cannot be used, such as one of another type, is a USAGE error. */

/* The id is a frame's. The subject, which may be NULL, tells the registry which context the id belongs to. */
MR_MUST_USE bool mr_registry_get(mr_registry *registry, mr_bytes id, const char *subject, mr_registered *out);
MR_MUST_USE bool mr_registry_latest(mr_registry *registry, const char *subject, mr_registered *out);
MR_MUST_USE bool mr_registry_version(mr_registry *registry, const char *subject, int64_t version, mr_registered *out);

/* Sets the client's `format` to that of the subject's latest schema. */
MR_MUST_USE bool mr_registry_find_format(mr_registry *registry, const char *subject);

/* Registers part `index` and those that it imports, or only looks them up if the table says so. Sets the id. */
MR_MUST_USE bool mr_registry_put(mr_registry *registry, const char *subject, mr_registered *schema, size_t index);
void mr_registry_close(mr_registry *registry);
