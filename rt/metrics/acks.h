/* rt/metrics/acks.h: counts the rows that one worker has written for one query. A row is written when its destination
 * has it: once its writer has settled it and not refused it, and for a two-phase sink once its committable is
 * published. Threads: that worker's. */
#pragma once

#include "connectors/connector.h"

enum { MR_ROW_RANGES_MAX = 32 };

/* A queue of runs of a writer's rows, each with a number. When it is full, runs are joined to their successors. */
typedef struct {
    struct {
        uint64_t end; /* How many rows the writer had accepted at the run's end. */
        int64_t value;
    } items[MR_ROW_RANGES_MAX];
    uint32_t count;
} mr_row_ranges;

/* Zeroed, it is ready. */
typedef struct {
    uint64_t finished;          /* The first so many accepted rows are written or refused. */
    uint64_t written;           /* How many of the finished rows were written. */
    mr_row_ranges committables; /* Of a two-phase sink: the number of the one that has the rows. */
    mr_row_ranges arrivals;     /* When a report first found the rows unfinished. */
} mr_acks;

struct mr_job;
struct mr_worker_output;

void mr_acks_count(struct mr_worker_output *output); /* After a poll, if `finished` differs from the settled rows. */
void mr_acks_count_last(struct mr_worker_output *output); /* The job has drained, so all that is settled is written. */

/* From any thread: a two-phase sink's destination has refused a row. */
void mr_acks_note_refusal(struct mr_job *job, const mr_table *table);

/* For a report at `now_ns`: since when the oldest unfinished row has waited at least, or 0. */
int64_t mr_acks_waiting_since_ns(mr_acks *acks, const mr_writer *writer, int64_t now_ns);
