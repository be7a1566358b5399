#include "connectors/kafka/sink/txn_rows.h"

#include <endian.h>

void mr_txn_rows_append(mr_buf *out, const mr_message *message)
{
    const uint64_t numbers[] = { htole64(message->partition), htole64(mr_kafka_timestamp_ms(message)) };
    mr_field_put(out, message->topic);
    mr_field_put(out, message->key);
    mr_field_put(out, message->value);
    mr_field_put(out, (mr_bytes){ (const char *)numbers, sizeof numbers });
    for (size_t i = 0; i < message->header_count; i++) {
        mr_field_put(out, message->headers[i].name);
        mr_field_put(out, message->headers[i].value);
    }
}

bool mr_txn_rows_encode(const mr_kafka_sink *sink, size_t bytes_max, const mr_value *row, mr_arena *scratch,
                        mr_buf *out, mr_error *err)
{
    mr_message message;
    if (!mr_message_encode(sink->encoder, row, scratch, &message, err) ||
        !mr_kafka_check_message(sink->table, &message, bytes_max, err) ||
        (!sink->topic && !mr_kafka_check_row_topic(sink->table, message.topic, err)))
        return false;
    if (sink->topic)
        message.topic = mr_bytes_of(sink->topic);
    mr_txn_rows_append(out, &message);
    return true;
}

/* A row that is over its topic's limit is tried before the others, which then need not be sent twice. */
void mr_txn_rows_set(mr_txn_rows *batch, mr_committable_rows rows)
{
    int64_t bytes_max = batch->sink && batch->sink->batch_bytes_max ? batch->sink->batch_bytes_max : INT64_MAX;
    batch->rows = rows;
    batch->verdicts.size = 0;
    for (mr_bytes row; mr_committable_next(&rows, &row);)
        mr_buf_byte(&batch->verdicts, (int64_t)row.size > bytes_max ? MR_ROW_SUSPECT : MR_ROW_GOOD);
}

mr_kafka_partition_offset *mr_txn_rows_topics(const mr_txn_rows *batch, int64_t value, mr_arena *arena, uint32_t *count)
{
    mr_kafka_partition_offset *topics = NULL;
    uint32_t found = 0;
    mr_committable_rows rows = batch->rows;
    const char *row_verdict = batch->verdicts.data;
    for (mr_bytes row; mr_committable_next(&rows, &row); row_verdict++) {
        mr_bytes topic = mr_field_take(&row);
        uint32_t i = 0;
        while (i < found && !mr_bytes_equal(mr_bytes_of(topics[i].topic), topic))
            i++;
        if (*row_verdict != MR_ROW_REFUSED && i == found)
            MR_ARENA_PUSH(arena, topics, found, (mr_kafka_partition_offset){ mr_arena_string(arena, topic), 0, value });
    }
    *count = found;
    return topics;
}
