/* connectors/kafka/client.h: a table's connections to Kafka. The client remembers why they last failed.
 *
 * A client has three interfaces: fetch.h, produce.h and control.h. The folder librdkafka/ implements them, and nothing
 * outside it names that library. A worker's records take native/ instead, unless native/choose_client.c finds a reason.
 */
#pragma once

#include "base/clock.h"
#include "connectors/kafka/codes.h"
#include "connectors/options.h"

enum { MR_KAFKA_FAILURE_BYTES = 320, MR_KAFKA_ANY_CPU = -1 };

typedef struct mr_kafka_client mr_kafka_client;

typedef enum { MR_KAFKA_PRODUCER, MR_KAFKA_CONSUMER } mr_kafka_role;

typedef struct {
    const char *name, *value;
    bool is_forced; /* It overrides the table's own property. */
} mr_kafka_default;

typedef struct {
    mr_kafka_code code;
    char text[MR_KAFKA_FAILURE_BYTES]; /* The client's message, or "". */
} mr_kafka_failure;

/* A callback by which a client says that records or reports are ready. Any thread may call it. It must not block or
 * call the client. */
typedef struct {
    void (*wake)(void *context);
    void *context;
} mr_kafka_waker;

/* Does not wait for a connection. The table's own properties win over the defaults, which end with a zeroed entry.
 * The client's threads share `cpu` with its worker. */
mr_kafka_client *mr_kafka_client_open(const mr_table *table, mr_kafka_role role, const mr_kafka_default *defaults,
                                      int cpu, mr_error *err);
/* Blocks. A producer drops what it has yet to deliver. Close a consumer's fetches first. Accepts NULL. */
void mr_kafka_client_close(mr_kafka_client *client);

const mr_table *mr_kafka_client_table(const mr_kafka_client *client);
int64_t mr_kafka_client_property(const mr_kafka_client *client, const char *name); /* A number that is in effect. */

/* Brings the last failure up to date without waiting, and discards any delivery reports. */
void mr_kafka_client_poll(mr_kafka_client *client);
mr_kafka_failure mr_kafka_client_failure(mr_kafka_client *client);
void mr_kafka_client_forget_failure(mr_kafka_client *client);

const char *mr_kafka_library_version(void);
bool mr_kafka_topic_name_is_legal(mr_bytes name);
