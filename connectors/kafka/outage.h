/* connectors/kafka/outage.h: what to tell the user when Kafka does not answer, and how long to keep asking.
 * A pipeline that is starting gives up after a while, since its options may be wrong. One that runs never does. */
#pragma once

#include "connectors/kafka/client.h"

/* The attempts of a source or sink that is opening:
 *   while ((code = ask(attempts.timeout_ms)))
 *       if (!mr_kafka_try_again(&attempts, code, err)) return false; */
typedef struct {
    const mr_table *table;
    const _Atomic bool *stopping;
    int64_t began_ns, patience_ms;
    int timeout_ms;
    uint32_t count;
    bool warned;
    mr_kafka_client *client;
} mr_kafka_attempts;

mr_kafka_attempts mr_kafka_attempts_begin(mr_kafka_client *client, const _Atomic bool *stopping);
MR_MUST_USE bool mr_kafka_try_again(mr_kafka_attempts *attempts, mr_kafka_code code, mr_error *err);

/* The same two, for a caller that has no librdkafka client and passes the connection's failure itself. */
mr_kafka_attempts mr_kafka_attempts_begin_for(const mr_table *table, const _Atomic bool *stopping);
MR_MUST_USE bool mr_kafka_try_again_after(mr_kafka_attempts *attempts, mr_kafka_code code, mr_kafka_failure failure,
                                          mr_error *err);

/* As mr_kafka_try_again, after a topic could not be described. A missing topic gets a few seconds to appear. */
MR_MUST_USE bool mr_kafka_await_topic(mr_kafka_attempts *attempts, const char *topic, mr_kafka_code code,
                                      mr_error *err);

/* Retries as mr_kafka_await_topic does. *count is 0 for a topic that is missing, or that this user may not see. With
 * `awaited`, such a topic is an error unless it appears soon. */
MR_MUST_USE bool mr_kafka_count_partitions(mr_kafka_client *client, const char *topic, bool awaited,
                                           const _Atomic bool *stopping, uint32_t *count, mr_error *err);

bool mr_kafka_refuse_topic(const mr_table *table, const char *topic, mr_error *err); /* Not authorized. Gives false. */

/* Keeps warnings about one lasting problem a minute apart. Zeroed, it is ready. Any thread may use it. */
typedef struct {
    _Atomic int64_t warned_ns, throttle_warned_ns;
} mr_kafka_outage;

bool mr_kafka_outage_should_warn(mr_kafka_outage *outage);
void mr_kafka_outage_report(mr_kafka_outage *outage, mr_kafka_client *client, mr_kafka_code code);
void mr_kafka_outage_end(mr_kafka_outage *outage, mr_kafka_client *client);
void mr_kafka_outage_report_failure(mr_kafka_outage *outage, const mr_table *table, mr_kafka_code code,
                                    mr_kafka_failure failure);

/* After a native producer's poll: reports that it has stalled, or that it has recovered. Gives when to poll again. */
struct mr_producer_status;
int64_t mr_kafka_outage_check_producer(mr_kafka_outage *outage, const struct mr_producer_status *status,
                                       bool *is_stalled);

/* Warns, once a minute at most, while a quota makes a native client pause. */
struct mr_kafka_poll_state;
void mr_kafka_outage_notice_throttle(mr_kafka_outage *outage, const struct mr_kafka_poll_state *poll);
