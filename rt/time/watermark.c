#include "rt/time/watermark.h"

#include "rt/time/listings.h"

static bool waits_for_backlog(const mr_stage *stage)
{
    return stage->in_backlog && stage->worker->job->config.settings->wait_for_backlog;
}

/* A probe credits the partitions in order, so the search ends soonest if it starts from the one that has risen. */
void mr_tracker_find_lowest(mr_stage *stage, mr_tracker *tracker, uint32_t start)
{
    int64_t lowest_us = tracker->times_us[start];
    for (uint32_t i = start + 1; i < tracker->partition_count && lowest_us > tracker->lowest_us; i++)
        lowest_us = MR_MIN(lowest_us, tracker->times_us[i]);
    for (uint32_t i = 0; i < start && lowest_us > tracker->lowest_us; i++)
        lowest_us = MR_MIN(lowest_us, tracker->times_us[i]);
    stage->times_moved |= lowest_us != tracker->lowest_us;
    tracker->lowest_us = lowest_us;
}

void mr_trackers_grow(mr_stage *stage, uint32_t partition_count)
{
    for (uint32_t i = 0; i < stage->tracker_count; i++) {
        mr_tracker *tracker = &stage->trackers[i];
        tracker->lowest_us = MR_MIN(tracker->lowest_us, tracker->listed_us);
        for (uint32_t count = tracker->partition_count; count < partition_count;) {
            MR_ARENA_PUSH(&stage->arena, tracker->orders_us, count, MR_TIME_NONE);
            MR_ARENA_PUSH(&stage->arena, tracker->times_us, tracker->partition_count, tracker->lowest_us);
        }
        tracker->is_silent = false;
    }
    stage->times_moved = true;
}

void mr_trackers_share(mr_stage *stage, int64_t now_us)
{
    for (uint32_t i = 0; i < stage->tracker_count; i++) {
        mr_tracker *tracker = &stage->trackers[i];
        if (!tracker->saw_rows)
            continue;
        tracker->saw_rows = false;
        atomic_store_explicit(&tracker->input->last_record_us, now_us, memory_order_relaxed);
        int64_t known_us = atomic_load(&tracker->input->highest_us);
        while (known_us < tracker->highest_us &&
               !atomic_compare_exchange_weak(&tracker->input->highest_us, &known_us, tracker->highest_us)) {
        }
        if (atomic_load(&tracker->input->has_sleepers) && atomic_exchange(&tracker->input->has_sleepers, false))
            mr_job_wake_workers(stage->worker->job);
    }
}

bool mr_trackers_may_sleep(mr_stage *stage, int64_t now_us)
{
    if (stage->worker->job->config.settings->advance_when_idle_us || stage->awaits_listing)
        return false;
    for (const mr_tracker *tracker = stage->trackers; tracker < stage->trackers + stage->tracker_count; tracker++) {
        mr_input_time *input = tracker->input;
        if (now_us - atomic_load(&input->last_record_us) < MR_US_PER_SECOND)
            return false;
        /* Either a worker that raises the time sees the flag, or this one sees the new time. */
        atomic_store(&input->has_sleepers, true);
        if (!tracker->is_silent && tracker->lowest_us < atomic_load(&input->highest_us))
            return false;
    }
    return true;
}

/* An idle input's time goes on from its highest at the pace of the clock, so a sender that lags is not made late. */
static mr_credit credit_now(const mr_tracker *tracker, int64_t idle_after_us, int64_t now_us)
{
    mr_credit credit = { atomic_load(&tracker->input->highest_us), MR_TIME_NONE,
                         atomic_load(&tracker->input->last_record_us) };
    int64_t idle_us = now_us - credit.last_record_us;
    if (idle_after_us && idle_us >= idle_after_us) {
        credit.idle_time_us = credit.time_us == MR_TIME_NONE ? now_us : credit.time_us + idle_us;
        credit.idle_time_us -= mr_floor_mod(credit.idle_time_us, MR_US_PER_MS);
    }
    return credit;
}

bool mr_trackers_begin_probe(mr_stage *stage, uint64_t number, int64_t now_us)
{
    bool gains = false;
    for (uint32_t i = 0; i < stage->tracker_count; i++) {
        mr_tracker *tracker = &stage->trackers[i];
        mr_credit credit = credit_now(tracker, stage->worker->job->config.settings->advance_when_idle_us, now_us);
        tracker->credits[number % MR_PROBES_REMEMBERED] = credit;
        gains |= tracker->partition_count && MR_MAX(credit.time_us, credit.idle_time_us) > tracker->lowest_us;
    }
    return gains;
}

static int64_t worth_of(const mr_tracker *tracker, uint64_t number)
{
    const mr_credit *credit = &tracker->credits[number % MR_PROBES_REMEMBERED];
    bool still_idle = !tracker->saw_rows && credit->last_record_us == atomic_load(&tracker->input->last_record_us);
    return still_idle ? MR_MAX(credit->time_us, credit->idle_time_us) : credit->time_us;
}

void mr_trackers_credit(mr_stage *stage, uint32_t partition, uint64_t number)
{
    for (uint32_t i = 0; i < stage->tracker_count; i++)
        mr_tracker_raise(stage, &stage->trackers[i], partition, worth_of(&stage->trackers[i], number));
}

void mr_trackers_credit_all(mr_stage *stage, uint64_t number)
{
    for (uint32_t i = 0; i < stage->tracker_count; i++) {
        mr_tracker *tracker = &stage->trackers[i];
        int64_t credit_us = worth_of(tracker, number);
        if (!tracker->partition_count || credit_us <= tracker->lowest_us)
            continue;
        for (uint32_t partition = 0; partition < tracker->partition_count; partition++)
            tracker->times_us[partition] = MR_MAX(tracker->times_us[partition], credit_us);
        mr_tracker_find_lowest(stage, tracker, 0);
    }
}

void mr_trackers_follow_others(mr_stage *stage, bool others_have_partitions)
{
    for (uint32_t i = 0; i < stage->tracker_count; i++) {
        mr_tracker *tracker = &stage->trackers[i];
        int64_t lowest_us = others_have_partitions
                                ? tracker->lowest_us
                                : MR_MAX(tracker->lowest_us, atomic_load(&tracker->input->highest_us));
        stage->times_moved |= tracker->is_silent != others_have_partitions || lowest_us != tracker->lowest_us;
        tracker->is_silent = others_have_partitions;
        tracker->lowest_us = lowest_us;
    }
}

int64_t mr_tracker_input_time_us(const mr_stage *stage, const mr_tracker *tracker, int64_t now_us)
{
    mr_credit credit = credit_now(tracker, stage->worker->job->config.settings->advance_when_idle_us, now_us);
    return MR_MAX(MR_MAX(credit.time_us, credit.idle_time_us), MR_MAX(tracker->highest_us, tracker->lowest_us));
}

static int64_t watermark_of(const mr_stage *stage, const mr_tracker *tracker)
{
    if (tracker->is_silent)
        return MR_TIME_ANY;
    if (waits_for_backlog(stage))
        return MR_TIME_NONE;
    return MR_MIN(mr_add_saturating(tracker->lowest_us, -tracker->node->watermark.delay_us),
                  mr_listing_limit_us(tracker));
}

int64_t mr_trackers_progress_us(const mr_stage *stage, const mr_query *query)
{
    int64_t progress_us = MR_TIME_END;
    for (uint32_t i = 0; i < stage->tracker_count; i++)
        if (stage->trackers[i].node->query == query)
            progress_us = MR_MIN(progress_us, stage->trackers[i].lowest_us);
    return progress_us == MR_TIME_END ? MR_TIME_NONE : progress_us;
}

int64_t mr_trackers_listed_progress_us(const mr_stage *stage, const mr_edge_output *output)
{
    for (const mr_tracker *tracker = stage->trackers; tracker < stage->trackers + stage->tracker_count; tracker++)
        if (output->progress_us != MR_TIME_END && mr_output_leads_to_recent(output, tracker) &&
            mr_listing_holds_watermark(tracker))
            return mr_listed_progress_us(tracker);
    return MR_TIME_END;
}

void mr_trackers_update_outputs(mr_stage *stage)
{
    stage->times_moved = false;
    for (uint32_t i = 0; stage->worker->job->topology.graph->streaming && i < stage->output_count; i++) {
        mr_edge_output *output = &stage->outputs[i];
        int64_t watermark_us = MR_TIME_ANY;
        for (uint32_t t = 0; t < stage->tracker_count; t++)
            if (stage->trackers[t].node->query == output->to->heads[0]->query)
                watermark_us = MR_MIN(watermark_us, watermark_of(stage, &stage->trackers[t]));
        mr_output_set_watermark(output, watermark_us);
    }
}

void mr_trackers_save(mr_stage *stage)
{
    for (uint32_t i = 0; i < stage->tracker_count; i++) {
        mr_tracker *tracker = &stage->trackers[i];
        tracker->saved_us = MR_MIN(tracker->is_silent ? MR_TIME_ANY : tracker->lowest_us, tracker->listed_us);
    }
}
