#include "rt/time/listings.h"

enum { INTERVAL_NS = 5 * 1000 * 1000, PATIENCE_NS = 1000 * 1000 * 1000 };

static void ask(mr_stage *stage, int64_t now_us)
{
    for (uint32_t i = 0; i < stage->tracker_count; i++)
        stage->trackers[i].listing_us = mr_tracker_input_time_us(stage, &stage->trackers[i], now_us);
    stage->listing_ns = mr_monotonic_ns();
    stage->awaits_listing = true;
    stage->reader->list_partitions(stage->reader);
}

static void raise_limit(mr_stage *stage, mr_tracker *tracker, int64_t time_us)
{
    stage->times_moved |= time_us > tracker->listed_us;
    tracker->listed_us = MR_MAX(tracker->listed_us, time_us);
}

static void take_answer(mr_stage *stage)
{
    mr_reader *reader = stage->reader;
    mr_listed listed = reader->listed(reader);
    stage->awaits_listing &= listed == MR_LISTED_NOT_YET;
    for (uint32_t i = 0; i < stage->tracker_count; i++) {
        mr_tracker *tracker = &stage->trackers[i];
        if (listed != MR_LISTED_NOT_YET)
            raise_limit(stage, tracker, tracker->listing_us);
        if (listed == MR_LISTED_AFTER_ALL_READ)
            raise_limit(stage, tracker, tracker->highest_us);
    }
}

void mr_listings_poll(mr_stage *stage, int64_t now_us)
{
    if (stage->in_backlog || !stage->reader->partition_count)
        return;
    if (stage->awaits_listing)
        take_answer(stage);
    bool is_needed = false;
    for (uint32_t i = 0; i < stage->tracker_count; i++) {
        mr_tracker *tracker = &stage->trackers[i];
        int64_t time_us = mr_tracker_input_time_us(stage, tracker, now_us);
        if (tracker->listed_us == MR_TIME_ANY)
            tracker->listed_us = tracker->listing_us = time_us;
        is_needed |= mr_add_saturating(time_us, -tracker->node->watermark.delay_us / 2) > tracker->listed_us;
    }
    if (!is_needed || stage->awaits_listing)
        return;
    if (mr_monotonic_ns() >= stage->listing_ns + INTERVAL_NS)
        ask(stage, now_us);
    else
        mr_worker_wake_at(stage->worker, stage->listing_ns + INTERVAL_NS);
}

void mr_listings_catch_up(mr_chain_fiber *fiber, mr_tracker *tracker)
{
    mr_stage *stage = fiber->stage;
    for (take_answer(stage); mr_listing_holds_watermark(tracker); take_answer(stage)) {
        if (!stage->awaits_listing)
            ask(stage, fiber->ctx.origin.arrival_us);
        if (mr_monotonic_ns() >= stage->listing_ns + PATIENCE_NS)
            break;
        mr_worker_wake_at(stage->worker, stage->listing_ns + PATIENCE_NS);
        stage->worker->waiting = true;
        mr_chain_fiber_yield(fiber);
    }
    mr_trackers_update_outputs(stage);
}
