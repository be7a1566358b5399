/* rt/time/watermark.h: where watermarks come from. For each WATERMARK node, a stage tracks how far each of its
 * partitions has come: the larger of the highest event time that it sent and its credit. The least of those, cut to
 * milliseconds and less the delay, is the stage's bound on the query's watermark.
 *
 * Credit keeps an empty partition from holding the others back. A probe notes the input's highest time M, on any
 * worker, and then asks where the partitions end. One that has been read that far has nothing from before M unread:
 *
 *     partition 0   12:00:07  12:00:09 │ end          own 12:00:09
 *     partition 1   12:00:01 │ end                    own 12:00:01, credited 12:00:09
 *     partition 2   11:58:00  unread  unread │ end    own 11:58:00, which holds the watermark */
#pragma once

#include "rt/stage.h"

enum { MR_PROBES_REMEMBERED = 256 };

typedef struct {
    int64_t time_us;
    /* A later time, which applies if the input was idle at the probe and has had no record since. */
    int64_t idle_time_us;
    int64_t last_record_us; /* The clock time of the input's last record, as of the probe. */
} mr_credit;

struct mr_tracker {
    const mr_node *node;
    mr_input_time *input;
    int64_t *times_us;  /* By partition. */
    int64_t *orders_us; /* By partition: its own highest time, unrounded. For rt/time/reorder.h. */
    uint32_t partition_count;
    int64_t lowest_us, highest_us;
    int64_t saved_us; /* The lowest time at the last barrier, or MR_TIME_ANY if the stage set no bound. */
    int64_t listed_us,
        listing_us; /* For rt/time/listings.h: the times noted before the last listing and the current one. */
    mr_credit *credits;
    mr_edge_output *times_output; /* Where rt/time/record_times.h sends the times that it has collected. Or NULL. */
    mr_buf record_times;
    bool saw_rows, is_silent;
};

mr_op *mr_watermark_op_create(mr_stage *stage, const mr_node *node); /* watermark_op.c */

void mr_tracker_find_lowest(mr_stage *stage, mr_tracker *tracker, uint32_t start); /* Partition `start` has risen. */

static inline void mr_tracker_raise(mr_stage *stage, mr_tracker *tracker, uint32_t partition, int64_t time_us)
{
    int64_t before_us = tracker->times_us[partition];
    if (time_us <= before_us)
        return;
    tracker->times_us[partition] = time_us;
    if (before_us == tracker->lowest_us)
        mr_tracker_find_lowest(stage, tracker, partition);
}

void mr_trackers_grow(mr_stage *stage, uint32_t partition_count);
void mr_trackers_share(mr_stage *stage, int64_t now_us); /* Publishes its highest times to the other workers. */

/* Whether the inputs have been silent for a while and no credit is left to earn. If so, the worker will be woken when
 * another reads a later time. */
bool mr_trackers_may_sleep(mr_stage *stage, int64_t now_us);

/* Notes the credit that probe `number` will give. False if that would advance no partition. */
bool mr_trackers_begin_probe(mr_stage *stage, uint64_t number, int64_t now_us);
void mr_trackers_credit(mr_stage *stage, uint32_t partition,
                        uint64_t number); /* The partition has been read to the probe's end. */
void mr_trackers_credit_all(mr_stage *stage, uint64_t number);

/* A stage with no partitions sets no bound on the watermark if other workers have partitions. Otherwise its watermark
 * follows the input's time. */
void mr_trackers_follow_others(mr_stage *stage, bool others_have_partitions);

/* The input's highest time on any worker, or more if it has been idle. */
int64_t mr_tracker_input_time_us(const mr_stage *stage, const mr_tracker *tracker, int64_t now_us);

int64_t mr_trackers_progress_us(const mr_stage *stage, const mr_query *query); /* For rt/time/reorder.h. */
/* While rows are held in front of recent(), their progress must not pass a watermark that waits for a listing.
 * Returns that limit, or MR_TIME_END. */
int64_t mr_trackers_listed_progress_us(const mr_stage *stage, const mr_edge_output *output);
void mr_trackers_update_outputs(mr_stage *stage);
void mr_trackers_save(mr_stage *stage);
