/* connectors/kafka/librdkafka/handle.h: a client as the files of this folder see it. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <pthread.h>

#include "connectors/kafka/control.h"
#include "connectors/kafka/oauth_tokens.h"

struct mr_kafka_client {
    const mr_table *table;
    rd_kafka_t *handle;
    mr_kafka_tokens *tokens;  /* Or NULL. */
    rd_kafka_queue_t *events; /* Errors and delivery reports. */
    pthread_mutex_t lock;     /* For `failure`, which the library's threads set. */
    mr_kafka_failure failure;

    /* A producer's. */
    mr_kafka_waker waker;
    void *topics;              /* Of mr_kafka_topic, for tsearch. */
    rd_kafka_event_t *reports; /* The batch whose reports are being taken. */
    size_t report_count;

    /* A consumer's. */
    rd_kafka_queue_t *group_events; /* While it is a member of a group. */
    void (*on_topic_id)(void *context, const char *topic, const char *base64);
    void *context;
};

struct mr_kafka_topic {
    const char *name;
    rd_kafka_t *producer;
    rd_kafka_topic_t *handle;
};

/* client.c. The first gives the next batch of delivery reports, or NULL. Errors before it become the last failure. */
rd_kafka_event_t *mr_rdkafka_next_reports(mr_kafka_client *client, int timeout_ms);
void mr_rdkafka_wake(rd_kafka_t *handle, void *waker); /* A queue's callback. */
rd_kafka_topic_partition_list_t *mr_rdkafka_list_of(const mr_kafka_partition_offset *entries, uint32_t count);
void mr_rdkafka_set_defaults(rd_kafka_conf_t *conf, const mr_kafka_default *defaults, bool only_forced);
MR_MUST_USE bool mr_rdkafka_configure(const mr_table *table, mr_kafka_role role, const mr_kafka_default *defaults,
                                      rd_kafka_conf_t *conf, mr_error *err);

/* admin.c: sends one request through `ask`, and gives the reply, which the caller destroys. */
rd_kafka_event_t *mr_rdkafka_admin(mr_kafka_client *client, rd_kafka_admin_op_t kind, int32_t broker,
                                   void (*ask)(rd_kafka_t *handle, void *subject, rd_kafka_AdminOptions_t *options,
                                               rd_kafka_queue_t *replies),
                                   void *subject);

/* properties.c. The first sets the table's properties over what `conf` holds, reading the key stores that they name. */
MR_MUST_USE bool mr_kafka_properties_apply(const mr_table *table, mr_kafka_role role, rd_kafka_conf_t *conf,
                                           mr_error *err);
int64_t mr_kafka_conf_int(const rd_kafka_conf_t *conf, const char *name);
const char *mr_kafka_conf_text(const rd_kafka_conf_t *conf, const char *name, mr_arena *arena); /* "" if unset. */
bool mr_kafka_property_has_rule(const char *name); /* It is not simply passed on to the library. */
