/* rt/time/listings.h: keeps a source's watermark from passing the rows of a partition that nobody has found yet.
 *
 * Such rows are newer than the last listing of the partitions. So the watermark stops at the highest event time that
 * was noted before that listing, and a source asks for the next one before half of its delay is used up. A stream that
 * follows the clock therefore never waits. The backlog at the start is older than any new partition, and has no limit.
 */
#pragma once

#include "rt/exchange/exchange.h"
#include "rt/time/watermark.h"

void mr_listings_poll(mr_stage *stage, int64_t now_us); /* After reading. */

/* Between two records: lifts the limit from the tracker, so that the next row is judged by the record before it.
 * This may yield until a listing is answered, but gives up on a slow one. */
void mr_listings_catch_up(mr_chain_fiber *fiber, mr_tracker *tracker);

static inline int64_t mr_listing_limit_us(const mr_tracker *tracker)
{
    bool would_be_late = tracker->listed_us != MR_TIME_ANY && tracker->node->watermark.delay_us;
    return mr_add_saturating(tracker->listed_us, -would_be_late);
}

/* The event time at which the watermark reaches that limit. */
static inline int64_t mr_listed_progress_us(const mr_tracker *tracker)
{
    return mr_add_saturating(mr_listing_limit_us(tracker), tracker->node->watermark.delay_us);
}

/* Whether the output leads to the tracker's recent(). A keyed stage in between delays the watermark, so the progress
 * that waits for a listing must take that way too. */
static inline bool mr_output_leads_to_recent(const mr_edge_output *output, const mr_tracker *tracker)
{
    const mr_stage_plan *recent = tracker->times_output ? tracker->times_output->to : NULL;
    return recent &&
           (output->to == recent || (output->to->index < recent->index && recent->upstream[output->to->index]));
}

static inline bool mr_listing_holds_watermark(const mr_tracker *tracker)
{
    return mr_add_saturating(tracker->lowest_us, -tracker->node->watermark.delay_us) > mr_listing_limit_us(tracker);
}
