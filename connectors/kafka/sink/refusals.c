/* Which rows a Kafka sink cannot write, what is to blame for an error code, and the messages that say so. */
#include "connectors/kafka/sink/sink.h"

#include "base/log.h"

enum { TOPICS_MAX = 10000 };

mr_kafka_blame mr_kafka_blame_for(const mr_kafka_sink *sink, bool has_partition, mr_kafka_code code)
{
    if (mr_kafka_code_blames_batch(code))
        return MR_BLAME_BATCH;
    switch (code) {
    case MR_KAFKA_LOCAL_UNKNOWN_PARTITION:
        return has_partition ? MR_BLAME_MESSAGE : MR_BLAME_NOBODY;
    case MR_KAFKA_LOCAL_UNKNOWN_TOPIC:
    case MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION:
        return sink->topic ? MR_BLAME_NOBODY : MR_BLAME_MESSAGE;
    case MR_KAFKA_INVALID_TOPIC:
        return sink->topic ? MR_BLAME_SETUP : MR_BLAME_MESSAGE;
    default:
        return mr_kafka_code_blames_setup(code) ? MR_BLAME_SETUP : MR_BLAME_NOBODY;
    }
}

void mr_kafka_explain_refusal(const mr_table *table, mr_bytes key, mr_bytes value, mr_kafka_code code, mr_error *why)
{
    mr_error_set(why, MR_FAULT_RECORD, MR_NO_SPAN, "Kafka refused a row of table \"%s\"", table->name);
    mr_error_cause(why, "%s (a value of %zu bytes).", mr_kafka_code_text(code), value.size);
    if (code == MR_KAFKA_MESSAGE_TOO_LARGE)
        mr_error_hint(why, "Raise the topic's max.message.bytes and \"kafka.max.request.size\".");
    else if (code == MR_KAFKA_INVALID_RECORD && !key.data)
        mr_error_hint(why, "A compacted topic needs a key.");
}

bool mr_kafka_explain_write_failure(const mr_table *table, const char *topic, mr_kafka_code code, const char *then,
                                    mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not write to Kafka topic \"%s\" for table \"%s\"%s", topic,
                 table->name, then);
    return mr_error_cause(err, "%s.", mr_kafka_code_text(code));
}

static bool refuse_row(const mr_table *table, const char *cause, mr_error *err)
{
    mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "cannot write a row to table \"%s\"", table->name);
    return mr_error_cause(err, "%s", cause);
}

bool mr_kafka_check_message(const mr_table *table, const mr_message *message, size_t bytes_max, mr_error *err)
{
    if (message->timestamp_type >= 0 && message->timestamp_us < MR_US_PER_MS)
        return refuse_row(table, "Its Kafka timestamp is not later than the start of 1970.", err);
    size_t size = mr_outbox_size_of(message) - sizeof(mr_outgoing);
    if (size <= bytes_max)
        return true;
    refuse_row(table, "", err);
    mr_error_cause(err, "The message is too large: %zu bytes, where the limit is %zu.", size, bytes_max);
    return mr_error_hint(err, "Raise \"kafka.max.request.size\" and the topic's max.message.bytes.");
}

bool mr_kafka_check_row_topic(const mr_table *table, mr_bytes name, mr_error *err)
{
    if (!name.data)
        return refuse_row(table, "Its topic is null.", err);
    return mr_kafka_topic_name_is_legal(name) ||
           refuse_row(table, "Its topic is not 1 to 249 letters, digits, dots, underscores and hyphens.", err);
}

bool mr_kafka_check_new_topic(const mr_table *table, mr_bytes name, uint32_t topic_count, mr_error *err)
{
    return mr_kafka_check_row_topic(table, name, err) &&
           (topic_count < TOPICS_MAX ||
            refuse_row(table, "The query has written to 10000 other topics, which is the limit.", err));
}

bool mr_kafka_refuse_producer(const mr_table *table, const char *reason, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "cannot write to Kafka for table \"%s\"", table->name);
    mr_error_cause(err, "%s.", reason);
    return mr_error_hint(err, "If the cluster bars idempotent producers, set 'kafka.enable.idempotence' = 'false'.");
}

void mr_kafka_warn_of_new_producer(const mr_table *table, mr_kafka_code code)
{
    mr_log(MR_LOG_WARNING, "starting a new Kafka producer for table \"%s\", which may repeat some rows (%s)",
           table->name, mr_kafka_code_text(code));
}
