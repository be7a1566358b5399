/* cluster/batch.h: the value of a record in an exchange topic: what one task had buffered for another. Stored
 * format, in which numbers, texts and items are as in rt/exchange/shuffle_items.h:
 *
 *   batch   u64 XXH3 of the rest, version, flags, shuffle edge, sender, term, text of times, two texts of columns,
 *           items
 *   times   for each WATERMARK node: its id, the highest event time, and when the last record came */
#pragma once

#include "rt/exchange/shuffle_items.h"

enum {
    MR_BATCH_FROM_SOURCE = 1, /* Its rows come in the order of their offsets and ordinals… */
    MR_BATCH_MAY_REPEAT = 2,  /* …so that one which has come before can be told. */
    MR_BATCH_CAUGHT_UP = 4,   /* The sender has passed what its input held when it started. */
    MR_BATCH_TO_FORWARD = 8,  /* It is in its sender's own partition, and has rows for every task. */
    MR_BATCH_ENDED = 16,      /* A LIMIT has ended its edge, and no rows follow it. */
};

typedef struct {
    uint64_t flags, shuffle_edge, sender;
    uint64_t term; /* The epoch that the sender started from. */
    mr_bytes times, columns[2], items;
} mr_shuffle_batch;

typedef struct {
    int64_t id, highest_us, last_record_us;
} mr_shuffle_batch_time;

uint32_t mr_shuffle_batch_id(const char *name);

void mr_shuffle_batch_write(mr_buf *out, const mr_shuffle_batch *batch); /* Replaces what `out` holds. */
void mr_shuffle_batch_time_append(mr_buf *times, mr_shuffle_batch_time time);

typedef enum { MR_BATCH_OK, MR_BATCH_FOREIGN, MR_BATCH_NEWER } mr_shuffle_batch_verdict;
mr_shuffle_batch_verdict mr_shuffle_batch_read(mr_bytes value, mr_shuffle_batch *batch);

/* Advances its input, and gives false at the end. */
bool mr_shuffle_batch_time_take(mr_bytes *times, mr_shuffle_batch_time *time);
