/* connectors/kafka/keystore.h: Java's trust stores and key stores, as the PEM text that librdkafka takes.
 * The file's contents say whether it is JKS, PKCS#12 or PEM. */
#pragma once

#include "sql/plan.h"

typedef struct {
    const mr_option *location;
    const char *password;
    const char *key_password; /* NULL for a trust store, whose keys are not read. */
    /* Results, in the arena. A key store gives its first key and that key's chain. */
    const char *certificates_pem, *key_pem;
} mr_keystore;

MR_MUST_USE bool mr_keystore_read(mr_keystore *store, mr_arena *arena, mr_error *err);
