/* Has a worker's librdkafka client fill a queue for each of its partitions. The queues share a budget of bytes: a
 * partition is left out of the fetches while its queue holds its share, which is how back-pressure reaches the broker.
 */
#include <stdio.h>

#include "connectors/kafka/source/source.h"

enum {
    BUDGET_BYTES = 32 << 20,
    SHARE_BYTES_MIN = 64 << 10,
    SHARE_BYTES_MAX = 6 << 20,
    FETCH_BYTES_MAX = 1 << 20,
    RECORD_OVERHEAD_BYTES = 512, /* A queued record costs the library about this much besides its value. */
};

static void on_topic_id(void *context, const char *topic, const char *base64)
{
    const mr_kafka_reader *reader = context;
    mr_kafka_ids ids = { 0 };
    mr_kafka_topic_id_set(ids.topic, base64);
    for (mr_kafka_partition *partition = reader->first; partition; partition = partition->next)
        if (strcmp(partition->topic.data, topic) == 0)
            mr_kafka_notice_ids(partition, &ids, false);
}

static mr_kafka_client *open_client(mr_kafka_reader *reader, mr_error *err)
{
    const mr_kafka_source *source = reader->source;
    int64_t share = MR_MIN(MR_MAX(BUDGET_BYTES / source->partition_count, SHARE_BYTES_MIN), SHARE_BYTES_MAX);
    char kilobytes[24], records[24], fetch_bytes[24];
    snprintf(kilobytes, sizeof kilobytes, "%" PRId64, share / 1024);
    snprintf(records, sizeof records, "%" PRId64, share / RECORD_OVERHEAD_BYTES);
    snprintf(fetch_bytes, sizeof fetch_bytes, "%" PRId64, MR_MIN(share / 2, FETCH_BYTES_MAX));
    const mr_kafka_default defaults[] = {
        { "queued.max.messages.kbytes", kilobytes },
        { "queued.min.messages", records },
        { "max.partition.fetch.bytes", fetch_bytes },
        { "fetch.wait.max.ms", "15" }, /* A partition that has room again waits this long for the next fetch. */
        { "fetch.queue.backoff.ms", "3" },
        { "fetch.error.backoff.ms", "50" },
        { "enable.partition.eof", "true" }, /* The only way to learn that a partition ends in a transaction's marker. */
        { "auto.offset.reset", "error" },
        { "auto.commit.enable", "false" },
        { "enable.auto.offset.store", "false" },
        { "debug", "metadata", true }, /* It adds to what the table asks for. */
        { "log_level", "7", true },
        { 0 },
    };
    mr_kafka_client *client = mr_kafka_client_open(source->table, MR_KAFKA_CONSUMER, defaults, MR_KAFKA_ANY_CPU, err);
    if (client)
        mr_kafka_on_topic_id(client, on_topic_id, reader);
    return client;
}

static const mr_kafka_consumer *consumer_for(const mr_kafka_partition *partition, mr_error *err)
{
    mr_kafka_reader *reader = partition->reader;
    mr_kafka_consumer *consumer = reader->consumers;
    while (consumer && strcmp(consumer->replaced_topic_id, partition->former_topic_id) != 0)
        consumer = consumer->next;
    mr_kafka_client *client = consumer ? NULL : open_client(reader, err);
    if (client) {
        consumer = MR_NEW(mr_kafka_consumer);
        *consumer = (mr_kafka_consumer){ reader->consumers, client };
        memcpy(consumer->replaced_topic_id, partition->former_topic_id, sizeof consumer->replaced_topic_id);
        reader->consumers = consumer;
    }
    return consumer;
}

static void on_arrival(void *context)
{
    mr_kafka_partition *partition = context;
    atomic_store(&partition->arrived, true);
    mr_kafka_reader_wake(partition->reader);
}

static void give_to_reader(mr_kafka_partition *partition, int32_t leader_epoch)
{
    mr_kafka_reader *reader = partition->reader;
    if (partition->is_given)
        return;
    partition->is_given = true;
    partition->first_epoch = leader_epoch;
    atomic_store(reader->last, partition);
    reader->last = &partition->next;
    mr_kafka_reader_wake(reader);
}

void mr_kafka_partition_stop(mr_kafka_partition *partition)
{
    if (partition->consumer)
        partition->fetch->stop(partition->fetch);
}

bool mr_kafka_partition_start(mr_kafka_partition *partition, int64_t offset, int32_t leader_epoch, mr_error *err)
{
    mr_kafka_reader *reader = partition->reader;
    if (reader->source->native) {
        give_to_reader(partition, leader_epoch);
        return true;
    }
    const mr_kafka_consumer *consumer = consumer_for(partition, err);
    if (!consumer)
        return false;
    if (consumer != partition->consumer) { /* The reader has not seen the partition yet, or has paused it. */
        mr_kafka_fetch_close(partition->fetch);
        partition->consumer = consumer;
        partition->fetch =
            mr_kafka_fetch_open(consumer->client, partition->topic.data, (mr_kafka_waker){ on_arrival, partition });
    }
    give_to_reader(partition, leader_epoch);
    if (offset >= partition->end)
        return true;
    mr_kafka_code code = mr_kafka_fetch_start(partition->fetch, partition->number, offset, leader_epoch);
    if (!code)
        return true;
    const mr_table *table = reader->source->table;
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "could not start to read %s %" PRId64 " for table \"%s\"",
                 partition->base.label, offset, table->name);
    return mr_error_cause(err, "%s.", mr_kafka_code_text(code));
}
