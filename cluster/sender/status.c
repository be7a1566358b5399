/* A sender's status, which each batch carries: its watermark, its progress through a backlog, and the highest event
 * times of its inputs. A receiver that has not been sent the latest status is stale. */
#include "cluster/input_gate/gate.h"
#include "cluster/sender/sender.h"
#include "rt/time/watermark.h"

static bool is_caught_up(const mr_sender *self)
{
    const mr_shuffle *shuffle = self->shuffle;
    const mr_routes *routes = shuffle->task->cluster->routes;
    if (!self->from) {
        int64_t timeout_ns =
            MR_HEARTBEATS_MISSED_MAX * shuffle->heartbeat_ns +
            MR_COMMITS_MISSED_MAX * shuffle->worker->job->config.settings->checkpoint_interval_us * 1000;
        return self->caught_up_ns && (!shuffle->heartbeat_ns || shuffle->now_ns - self->caught_up_ns <= timeout_ns);
    }
    for (uint32_t i = 0; self->from->plan->kind == MR_STAGE_KEYED && i < routes->repartition_topic_count; i++)
        if (routes->repartition_topics[i].stage == self->shuffle_edge->from)
            return shuffle->input_gates[i]->is_caught_up;
    return !self->from->in_backlog;
}

/* A tracker with no partition knows only what other tasks have told it, so its times are not sent. */
static bool has_partitions(const mr_sender *self, const mr_tracker *tracker)
{
    return !tracker->is_silent && tracker->node->query == self->repartition_topic->stage->heads[0]->query;
}

void mr_sender_update_status(mr_sender *self)
{
    mr_sender_status now = { self->watermark_us, 0, is_caught_up(self), self->progress_us, self->has_ended };
    bool advances_when_idle = self->shuffle->worker->job->config.settings->advance_when_idle_us;
    mr_shuffle_batch_time time;
    for (mr_bytes times = mr_buf_bytes(&self->times); !self->from && mr_shuffle_batch_time_take(&times, &time);)
        now.times += (uint64_t)time.highest_us + (uint64_t)(advances_when_idle ? time.last_record_us : 0);
    for (uint32_t i = 0; self->from && i < self->from->tracker_count; i++) {
        const mr_tracker *tracker = &self->from->trackers[i];
        if (has_partitions(self, tracker))
            now.times += (uint64_t)tracker->input->highest_us +
                         (uint64_t)(advances_when_idle ? tracker->input->last_record_us : 0);
    }
    if (now.watermark_us == self->status.watermark_us && now.times == self->status.times &&
        now.is_caught_up == self->status.is_caught_up && now.progress_us == self->status.progress_us &&
        now.has_ended == self->status.has_ended)
        return;
    self->status = now;
    self->status_version++;
    self->some_are_stale = true;
}

mr_shuffle_batch mr_sender_batch_of(mr_sender *self, const mr_sender_buffer *from)
{
    mr_shuffle_batch batch = { self->flags | (self->status.is_caught_up ? MR_BATCH_CAUGHT_UP : 0), self->id,
                               self->index, self->shuffle->task->term, .items = mr_buf_bytes(&from->items) };
    batch.flags |= self->has_ended ? MR_BATCH_ENDED : 0;
    if (self->from)
        self->times.size = 0;
    for (uint32_t i = 0; self->from && i < self->from->tracker_count; i++) {
        const mr_tracker *tracker = &self->from->trackers[i];
        if (has_partitions(self, tracker))
            mr_shuffle_batch_time_append(
                &self->times, (mr_shuffle_batch_time){ self->shuffle->time_ids[tracker->node->id],
                                                       tracker->input->highest_us, tracker->input->last_record_us });
    }
    batch.times = mr_buf_bytes(&self->times);
    return batch;
}

bool mr_sender_is_stale(const mr_sender *self, uint32_t receiver)
{
    const mr_shuffle *shuffle = self->shuffle;
    const mr_sender_buffer *to = &self->buffers[receiver];
    if (self->shuffle_edge->delivery_mode == MR_IN_PLACE)
        return to->status_version != self->status_version && receiver != self->index;
    if (mr_sender_writes_to_itself(self) && receiver != self->index)
        return false;
    return to->status_version != self->status_version || (shuffle->heartbeat_ns && self->shuffle_edge->carries_rows &&
                                                          shuffle->now_ns - to->sent_ns >= shuffle->heartbeat_ns);
}
