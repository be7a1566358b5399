#include <stdio.h>

#include "connectors/kafka/librdkafka/handle.h"

/* Destroys the error. */
static mr_kafka_txn_result result_of(rd_kafka_error_t *error)
{
    if (!error)
        return (mr_kafka_txn_result){ 0 };
    mr_kafka_txn_result result = { rd_kafka_error_code(error), rd_kafka_error_is_retriable(error),
                                   rd_kafka_error_txn_requires_abort(error) };
    if (!result.code)
        result.code = RD_KAFKA_RESP_ERR__FAIL;
    snprintf(result.text, sizeof result.text, "%s", rd_kafka_error_string(error));
    rd_kafka_error_destroy(error);
    return result;
}

mr_kafka_txn_result mr_kafka_txn_init(mr_kafka_client *producer, int timeout_ms)
{
    return result_of(rd_kafka_init_transactions(producer->handle, timeout_ms));
}

mr_kafka_txn_result mr_kafka_txn_begin(mr_kafka_client *producer)
{
    return result_of(rd_kafka_begin_transaction(producer->handle));
}

mr_kafka_txn_result mr_kafka_txn_send_offsets(mr_kafka_client *producer, const char *group,
                                              const mr_kafka_partition_offset *offsets, uint32_t count,
                                              const char *metadata, int timeout_ms)
{
    rd_kafka_topic_partition_list_t *list = mr_rdkafka_list_of(offsets, count);
    for (uint32_t i = 0; i < count; i++) {
        list->elems[i].metadata = mr_format("%s", metadata); /* The list frees it. */
        list->elems[i].metadata_size = strlen(metadata);
    }
    rd_kafka_consumer_group_metadata_t *member = rd_kafka_consumer_group_metadata_new(group);
    rd_kafka_error_t *error = rd_kafka_send_offsets_to_transaction(producer->handle, list, member, timeout_ms);
    rd_kafka_consumer_group_metadata_destroy(member);
    rd_kafka_topic_partition_list_destroy(list);
    return result_of(error);
}

mr_kafka_txn_result mr_kafka_txn_commit(mr_kafka_client *producer, int timeout_ms)
{
    return result_of(rd_kafka_commit_transaction(producer->handle, timeout_ms));
}

mr_kafka_txn_result mr_kafka_txn_abort(mr_kafka_client *producer, int timeout_ms)
{
    return result_of(rd_kafka_abort_transaction(producer->handle, timeout_ms));
}
