/* How far a source stage has read. Probes earn its partitions their watermark credit (rt/time/watermark.h), and show
 * when a backlog ends. During a backlog, later stages are sent its progress (rt/time/reorder.h). */
#include "rt/exchange/exchange.h"
#include "rt/source_stage.h"
#include "rt/time/record_times.h"

enum {
    PROBE_INTERVAL_NS = 25 * 1000 * 1000,
    BACKLOG_PROBE_INTERVAL_NS = 250 * 1000 * 1000,
    IDLE_LOOK_NS = 1000 * 1000 * 1000,
    ANNOUNCEMENT_NS = 100 * 1000 * 1000, /* How long the other readers get to say that they are behind too. */
};

void mr_source_send_progress(mr_source_stage *self)
{
    bool is_announced = !self->is_behind || mr_monotonic_ns() >= self->fell_behind_ns + ANNOUNCEMENT_NS;
    mr_stage *stage = &self->stage;
    mr_record_times_send(&self->fiber);
    for (mr_edge_output *output = stage->outputs; output != stage->outputs + stage->output_count; output++) {
        int64_t progress_us = is_announced ? mr_trackers_progress_us(stage, output->to->heads[0]->query) : MR_TIME_NONE;
        int64_t listed_us = self->ended ? MR_TIME_END : mr_trackers_listed_progress_us(stage, output);
        mr_output_send_progress(&self->fiber, output, MR_MIN(self->is_behind ? progress_us : MR_TIME_END, listed_us));
    }
}

void mr_source_fall_behind(mr_source_stage *self)
{
    self->new_backlogs = atomic_load(&mr_source_shared(self)->new_backlogs);
    self->is_behind = true;
    self->catch_up_probe = self->probe + 1;
    self->probed_ns = 0;
    self->fell_behind_ns = mr_monotonic_ns();
    mr_source_send_progress(self);
}

/* Tells the source's other readers of a backlog, since their partitions are likely to have one too. */
void mr_source_announce_backlog(mr_source_stage *self)
{
    if (self->is_behind || !self->tells_progress)
        return;
    atomic_fetch_add(&mr_source_shared(self)->new_backlogs, 1);
    mr_job_wake_workers(self->stage.worker->job);
    mr_source_fall_behind(self);
}

void mr_source_leave_backlog(mr_source_stage *self)
{
    mr_job *job = self->stage.worker->job;
    if (self->stage.in_backlog) {
        self->stage.in_backlog = false;
        self->stage.times_moved = true;
        atomic_fetch_sub(&mr_source_shared(self)->backlogs, 1);
        MR_JOB_ANNOUNCE(job, atomic_fetch_sub(&job->backlogs, 1));
        mr_job_wake_workers(job);
    }
}

void mr_source_collect_probes(mr_source_stage *self)
{
    bool all_answered = true, has_caught_up = true;
    for (uint32_t i = 0; i < self->partition_count; i++) {
        uint64_t number = self->stage.reader->partitions[i]->probed;
        all_answered &= number > 0;
        has_caught_up &= number >= self->catch_up_probe;
        if (number > self->credited[i] && number + MR_PROBES_REMEMBERED > self->probe + 1) {
            mr_trackers_credit(&self->stage, i, number);
            mr_source_update_partition_time(self, i);
        }
        self->credited[i] = number;
    }
    self->is_behind &= !has_caught_up;
    if (all_answered)
        mr_source_leave_backlog(self);
}

void mr_source_probe_if_due(mr_source_stage *self, int64_t now_us)
{
    int64_t now_ns = mr_monotonic_ns();
    bool gains = now_ns >= self->probed_ns + PROBE_INTERVAL_NS &&
                 (mr_trackers_begin_probe(&self->stage, self->probe + 1, now_us) || self->is_behind);
    if (gains || (self->stage.in_backlog && now_ns >= self->probed_ns + BACKLOG_PROBE_INTERVAL_NS)) {
        self->stage.reader->probe(self->stage.reader, ++self->probe);
        self->probed_ns = now_ns;
    }
    if (self->stage.in_backlog)
        mr_worker_wake_at(self->stage.worker, self->probed_ns + BACKLOG_PROBE_INTERVAL_NS);
}

/* While records flow, other workers raise the input's time without waking this one. */
void mr_source_schedule_wake_up(mr_source_stage *self, int64_t now_us)
{
    int64_t now_ns = mr_monotonic_ns();
    if (!self->is_behind && !self->stage.in_backlog && mr_trackers_may_sleep(&self->stage, now_us)) {
        mr_worker_wake_at(self->stage.worker, now_ns + IDLE_LOOK_NS);
        return;
    }
    if (now_ns >= self->looked_ns + PROBE_INTERVAL_NS)
        self->looked_ns = now_ns;
    mr_worker_wake_at(self->stage.worker, MR_MAX(self->looked_ns, self->probed_ns) + PROBE_INTERVAL_NS);
}

/* An input may end with records unread behind an open transaction, which the next run must not find late. */
void mr_source_credit_read_partitions(mr_source_stage *self)
{
    if (!self->stage.reader->probe)
        mr_trackers_credit_all(&self->stage, 0);
    for (uint32_t i = 0; self->stage.reader->probe && i < self->partition_count; i++)
        if (!self->stage.reader->partitions[i]->open_transaction_ns)
            mr_trackers_credit(&self->stage, i, 0);
}
