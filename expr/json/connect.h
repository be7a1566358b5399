/* expr/json/connect.h: the envelope that Kafka Connect's JsonConverter writes, {"schema": …, "payload": …}. */
#pragma once

#include "expr/json/json.h"

typedef struct {
    mr_bytes schema, payload;       /* As written. Either may be JSON's null. */
    const mr_json_decoder *decoder; /* For the payload, if the schema is a kept one. */
} mr_connect_envelope;

typedef struct mr_connect_schemas mr_connect_schemas;

/* A decoder for the payload, which reads the schema's logical types. It lives as long as the arena and `decoder`. */
const mr_json_decoder *mr_connect_decoder(const mr_json_decoder *decoder, mr_bytes schema, mr_arena *arena);

/* A topic's records repeat a few schemas, which are larger than their rows. This keeps those that one decoder has met,
 * up to a limit, so that each is known again by its bytes and is not parsed. All workers may use it at once. */
mr_connect_schemas *mr_connect_schemas_create(mr_arena *arena, const mr_json_decoder *decoder);
bool mr_connect_schemas_any(const mr_connect_schemas *schemas);

/* False unless the text is an object with the members "schema" and "payload" and no other. */
bool mr_connect_schemas_find(const mr_connect_schemas *schemas, mr_bytes text, mr_arena *arena,
                             mr_connect_envelope *out);
/* As mr_connect_decoder, for an envelope that was found with the same `schemas`. */
const mr_json_decoder *mr_connect_schemas_decoder(mr_connect_schemas *schemas, const mr_connect_envelope *envelope,
                                                  mr_arena *arena);
