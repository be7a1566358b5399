/* connectors/kafka/cloud.h: Azure Event Hubs, Amazon MSK, and tokens for OAUTHBEARER. */
#pragma once

#include "connectors/kafka/client.h"

/* event_hubs.c. The first adds the options that `connectionString` stands for, and refuses what the service lacks. */
MR_MUST_USE bool mr_event_hubs_declare(mr_plan *plan, mr_table *table, mr_error *err);
bool mr_kafka_is_event_hubs(const mr_table *table);
extern const mr_kafka_default mr_event_hubs_defaults[];

/* tokens.c. The first gives NULL, and succeeds, for a table that uses no tokens. */
typedef struct mr_kafka_tokens mr_kafka_tokens;
MR_MUST_USE bool mr_kafka_tokens_create(const mr_table *table, mr_kafka_tokens **out, mr_error *err);
MR_MUST_USE bool mr_kafka_tokens_refresh(mr_kafka_tokens *tokens, rd_kafka_t *handle, mr_error *err); /* Blocks. */
void mr_kafka_tokens_free(mr_kafka_tokens *tokens); /* Accepts NULL. */
