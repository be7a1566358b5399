/* connectors/kafka/native/settings.h: millrace's own Kafka client, which carries records on the worker's thread.
 *
 *   fetcher.h  ─┬► brokers.h ─► connection.h ─► sasl.h
 *   producer.h ─┤                    └────────► network.h: sockets, names and TLS
 *               └► records.h ─► codecs.h
 *
 * All but network.c is a state machine that is given the time and a network's bytes, so a test can stand in for both.
 * Threads: a table's workers share its settings, which do not change. */
#pragma once

#include "connectors/kafka/client.h"
#include "connectors/kafka/native/codecs.h"

/* Each is the value in effect of the property that librdkafka/settings.c names. Text that is not set is "". */
typedef struct mr_kafka_settings {
    mr_arena arena;
    const mr_table *table;
    const struct mr_kafka_network *network;
    const char *servers, *client_id;
    uint32_t first_server; /* The one that answered when the client was chosen. */
    int64_t setup_timeout_ms, response_timeout_ms, idle_ms_max;
    int64_t reconnect_ms, reconnect_ms_max, retry_ms, retry_ms_max, metadata_age_ms;
    int64_t send_buffer_bytes, receive_buffer_bytes, response_bytes_max;
    bool keeps_alive, creates_topics;

    bool uses_tls, verifies_certificate, verifies_host;
    const char *authority_path, *authority_pem, *certificate_path, *certificate_pem, *key_path, *key_pem, *key_password;
    struct ssl_ctx_st *tls;

    const char *mechanism; /* Or NULL for no login. */
    const char *user, *password;
    struct mr_kafka_credentials *credentials;

    const char *rack;
    int64_t fetch_wait_ms, fetch_bytes_min, fetch_bytes_max;
    int64_t partition_bytes_max;   /* Or 0, for a share that depends on the number of partitions. */
    size_t decompressed_bytes_max; /* For all of a worker's partitions, besides one more batch. It has no property. */
    bool reads_committed, checks_crcs;

    bool is_idempotent;
    int64_t acks, ack_timeout_ms, requests_max, linger_ns, batch_bytes_max, message_bytes_max, compression_level;
    mr_kafka_codec codec;
} mr_kafka_settings;

/* Chooses who carries a table's records, and logs the choice. It asks a broker for its versions, so it blocks.
 * *out is NULL for librdkafka. `defaults` are as mr_kafka_client_open takes them. `reason` is NULL, or the caller's
 * own reason for librdkafka. */
MR_MUST_USE bool mr_kafka_choose_client(const mr_table *table, mr_kafka_role role, const mr_kafka_default *defaults,
                                        const char *reason, const _Atomic bool *stopping, mr_kafka_settings **out,
                                        mr_error *err);
void mr_kafka_settings_free(mr_kafka_settings *settings); /* After all that use them. Blocks. Accepts NULL. */

/* librdkafka/settings.c, since that library checks the properties and knows their defaults. The first gives the name
 * of an option that only it can honour, or NULL. */
const char *mr_kafka_option_needing_librdkafka(const mr_table *table, mr_kafka_role role);
MR_MUST_USE bool mr_kafka_settings_read(mr_kafka_settings *settings, mr_kafka_role role,
                                        const mr_kafka_default *defaults, mr_error *err);
