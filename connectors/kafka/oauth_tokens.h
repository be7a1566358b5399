/* connectors/kafka/oauth_tokens.h: tokens for OAUTHBEARER: signed here for MSK, or fetched from an OIDC provider such
 * as Entra ID. Threads: one at a time. */
#pragma once

#include "connectors/options.h"

typedef struct mr_kafka_tokens mr_kafka_tokens;

typedef struct {
    const char *text;
    time_t expiry;
    const char **extensions; /* Names and values in turn. */
    size_t extension_count;
} mr_kafka_token;

/* Gives NULL, and succeeds, for a table that uses no tokens. */
MR_MUST_USE bool mr_kafka_tokens_create(const mr_table *table, mr_kafka_tokens **out, mr_error *err);
/* Blocks. The token borrows from the arena and from `tokens`. */
MR_MUST_USE bool mr_kafka_tokens_get(mr_kafka_tokens *tokens, mr_arena *arena, mr_kafka_token *token, mr_error *err);
void mr_kafka_tokens_free(mr_kafka_tokens *tokens); /* Accepts NULL. */
