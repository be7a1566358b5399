/* Commits checkpointed positions to a consumer group, one request at a time. Nothing is ever read back, so a failure
 * is only a warning. */
#include <stdlib.h>

#include "base/log.h"
#include "connectors/kafka/librdkafka/handle.h"

enum { CLOSE_TIMEOUT_MS = 3000 };

struct mr_kafka_committer {
    mr_kafka_client *client;
    const char *name;
    rd_kafka_queue_t *replies;
    rd_kafka_topic_partition_list_t *_Atomic offered; /* The latest positions that have not been sent. */
    bool awaits_reply;
    mr_kafka_outage trouble;
};

mr_kafka_committer *mr_kafka_committer_open(mr_kafka_client *client, const char *name)
{
    mr_kafka_committer *self = MR_NEW(mr_kafka_committer);
    *self = (mr_kafka_committer){ client, name, rd_kafka_queue_new(client->handle) };
    return self;
}

static void discard(rd_kafka_topic_partition_list_t *offsets)
{
    if (offsets)
        rd_kafka_topic_partition_list_destroy(offsets);
}

void mr_kafka_committer_offer(mr_kafka_committer *self, const mr_position *positions, uint32_t count)
{
    mr_arena arena = { 0 };
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new((int)count);
    for (uint32_t i = 0; i < count; i++) {
        mr_kafka_partition_offset entry;
        if (mr_kafka_offset_of_position(&positions[i], &arena, &entry))
            rd_kafka_topic_partition_list_add(offsets, entry.topic, entry.partition)->offset = entry.value;
    }
    mr_arena_free(&arena);
    discard(atomic_exchange(&self->offered, offsets));
}

static void warn(mr_kafka_committer *self, mr_kafka_code code)
{
    if (!code && atomic_exchange(&self->trouble.warned_ns, 0)) {
        char *subject = mr_format("group \"%s\"", self->name);
        mr_log_recovery("Kafka", subject);
        free(subject);
    }
    if (!code || !mr_kafka_outage_should_warn(&self->trouble))
        return;
    mr_error warning;
    mr_error_set(&warning, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not commit offsets of table \"%s\" to group \"%s\"",
                 self->client->table->name, self->name);
    mr_error_cause(&warning, "%s. The checkpoint is not affected.", rd_kafka_err2str(code));
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID)
        mr_error_hint(&warning, "Other consumers are in this group. Give \"kafka.group.id\" a name of its own.");
    mr_log_warning(MR_WARNING_OUTAGE, &warning);
}

static void take_reply(mr_kafka_committer *self, int timeout_ms)
{
    rd_kafka_event_t *reply = self->awaits_reply ? rd_kafka_queue_poll(self->replies, timeout_ms) : NULL;
    if (!reply)
        return;
    self->awaits_reply = false;
    warn(self, rd_kafka_event_error(reply));
    rd_kafka_event_destroy(reply);
}

void mr_kafka_committer_poll(mr_kafka_committer *self)
{
    take_reply(self, 0);
    rd_kafka_topic_partition_list_t *offsets = self->awaits_reply ? NULL : atomic_exchange(&self->offered, NULL);
    if (offsets && offsets->cnt) {
        mr_kafka_code code = rd_kafka_commit_queue(self->client->handle, offsets, self->replies, NULL, NULL);
        self->awaits_reply = !code;
        warn(self, code);
    }
    discard(offsets);
}

void mr_kafka_committer_close(mr_kafka_committer *self)
{
    take_reply(self, CLOSE_TIMEOUT_MS);
    if (!self->awaits_reply) {
        mr_kafka_committer_poll(self);
        take_reply(self, CLOSE_TIMEOUT_MS);
    }
    if (self->awaits_reply)
        warn(self, RD_KAFKA_RESP_ERR__TIMED_OUT);
    discard(self->offered);
    rd_kafka_queue_destroy(self->replies);
    free(self);
}

mr_kafka_code mr_kafka_commit_offset(mr_kafka_client *client, mr_kafka_partition_offset entry, int timeout_ms)
{
    rd_kafka_topic_partition_list_t *list = mr_rdkafka_list_of(&entry, 1);
    rd_kafka_queue_t *replies = rd_kafka_queue_new(client->handle);
    mr_kafka_code code = rd_kafka_commit_queue(client->handle, list, replies, NULL, NULL);
    if (!code) {
        rd_kafka_event_t *reply = rd_kafka_queue_poll(replies, timeout_ms);
        code = reply ? rd_kafka_event_error(reply) : RD_KAFKA_RESP_ERR__TIMED_OUT;
        rd_kafka_event_destroy(reply);
    }
    rd_kafka_queue_destroy(replies);
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}
