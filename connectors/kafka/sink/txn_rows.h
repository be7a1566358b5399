/* connectors/kafka/sink/txn_rows.h: the encoded rows that one transaction sends. */
#pragma once

#include "connectors/kafka/sink/sink.h"
#include "connectors/two_phase/committable.h"

/* SUSPECT: the row may be why Kafka refused a batch, so it is tried apart from the others. */
typedef enum { MR_ROW_GOOD, MR_ROW_SUSPECT, MR_ROW_REFUSED } mr_row_verdict;

/* Both append one encoded row. Its fields are: topic, key, value, (partition, time in ms), and each header's name and
 * value. That is stored format. Failure is a RECORD error. */
void mr_txn_rows_append(mr_buf *out, const mr_message *message);
MR_MUST_USE bool mr_txn_rows_encode(const mr_kafka_sink *sink, size_t bytes_max, const mr_value *row, mr_arena *scratch,
                                    mr_buf *out, mr_error *err);

/* Rows for one transaction. One that Kafka refuses is left out of it and goes to the dead-letter file. */
typedef struct {
    const mr_kafka_sink *sink; /* NULL for a cluster's internal records, whose refusal stops the pipeline. */
    mr_committable_rows rows;
    mr_buf verdicts; /* An mr_row_verdict byte for each row. The owner frees it. */
} mr_txn_rows;

void mr_txn_rows_set(mr_txn_rows *batch, mr_committable_rows rows);
/* Returns partition 0 of each topic that has a row, with the given value. */
mr_kafka_partition_offset *mr_txn_rows_topics(const mr_txn_rows *batch, int64_t value, mr_arena *arena,
                                              uint32_t *count);
