/* connectors/kafka/sink/generation.h: tells whether a newer process has taken over an exactly-once sink.
 *
 * Kafka fences a producer whose transaction has timed out just as it fences one that has been replaced. To tell the two
 * apart, a process that resumes a checkpoint commits a generation number before it takes the transactional id, and a
 * process that is fenced looks for a number above its own.
 *
 * The number is stored as an offset of the group TRANSACTIONAL_ID-owner. It is the time in seconds, or the last number
 * plus one if that is higher. The process that created the checkpoint has generation 0, and commits nothing. */
#pragma once

#include "connectors/kafka/sink/sink.h"

/* Commits a new generation, and retries as any request at start-up does. If access to the group is denied, it succeeds
 * and commits nothing. */
MR_MUST_USE bool mr_kafka_begin_generation(const mr_kafka_sink *sink, int64_t *generation, mr_error *err);

/* Fails if the group has a higher generation, or cannot be read. It retries through an outage, unless `closing` is
 * set. */
MR_MUST_USE bool mr_kafka_check_generation(mr_kafka_sink *sink, int64_t generation, const _Atomic bool *closing,
                                           mr_error *err);
