/* connectors/kafka/native/sasl.h: the client's side of SASL: PLAIN, SCRAM and OAUTHBEARER. No call blocks. */
#pragma once

#include "connectors/kafka/native/settings.h"

/* What a table's logins share: its token, and the key that SCRAM derives from its password. Any thread may use it. */
typedef struct mr_kafka_credentials mr_kafka_credentials;

mr_kafka_credentials *mr_kafka_credentials_create(const mr_table *table, mr_error *err);
void mr_kafka_credentials_free(mr_kafka_credentials *self); /* Waits for a token's request. Accepts NULL. */

/* One exchange with a broker. Zeroed, it is at its start. */
typedef struct {
    mr_arena arena;
    uint32_t replies;
    uint64_t awaited_token;                        /* The number of the request that it waits for, or 0. */
    const char *nonce, *greeting, *expected_proof; /* SCRAM's. */
} mr_sasl_exchange;

typedef enum {
    MR_SASL_REPLY, /* Send the reply, which lives as long as the login, and come back with the broker's answer. */
    MR_SASL_WAIT,  /* Come back in a while. */
    MR_SASL_DONE,
    MR_SASL_FAILED,
} mr_sasl_result;

mr_sasl_result mr_sasl_step(mr_sasl_exchange *login, const mr_kafka_settings *settings, mr_bytes challenge,
                            mr_bytes *reply, mr_kafka_failure *failure);
void mr_sasl_free(mr_sasl_exchange *login); /* Leaves it zeroed. */
