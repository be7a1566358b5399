/* An input gate's poll: it reads batches, puts barriers between them, and decides whether it is in a backlog. */
#include "cluster/input_gate/gate.h"

#include "cluster/sender/sender.h"

enum { BATCHES_IN_A_SLICE = 64 };

/* Relaying ends once a batch shows that this task's next owner has caught up with the sources. */
static void look_for_next_owner(mr_input_gate *self)
{
    const uint64_t flags = MR_BATCH_FROM_SOURCE | MR_BATCH_CAUGHT_UP;
    mr_cluster_task *task = self->shuffle->task;
    mr_shuffle_batch batch;
    if (mr_shuffle_batch_read(self->tail.record.value, &batch) == MR_BATCH_OK && batch.sender == self->index &&
        batch.term > task->term && (batch.flags & flags) == flags)
        mr_task_ask(task, MR_REQUEST_RELEASE);
}

/* False while a barrier is due and a ring has no room for it. An edge whose rows stay in place brings its own. */
static bool pass_barrier(mr_input_gate *self)
{
    uint64_t epoch = atomic_load(&self->job->epochs.current);
    if (MR_LIKELY(epoch == self->epoch))
        return true;
    for (mr_gate_edge *at = self->edges; at < self->edges + self->repartition_topic->shuffle_edge_count; at++) {
        bool is_ours = at->shuffle_edge->delivery_mode != MR_IN_PLACE && at->shuffle_edge->delivery_mode != MR_SEEDED;
        if (is_ours && at->epoch != epoch && !mr_gate_push_control(self, at, MR_MESSAGE_BARRIER, epoch))
            return false;
        at->epoch = epoch;
    }
    for (const mr_gate_forwarder *at = self->forwarders; at != self->forwarders + self->forwarder_count; at++)
        if (at->sender->epoch != epoch && !mr_gate_forward_control(at, MR_MESSAGE_BARRIER, epoch))
            return false;
    mr_gate_save(self);
    self->epoch = epoch;
    self->is_past_last_barrier = epoch == atomic_load(&self->job->epochs.last);
    return true;
}

static void read_batches(mr_input_gate *self)
{
    mr_worker *worker = self->shuffle->worker;
    for (int i = 0; mr_gate_finish_batch(self) && pass_barrier(self) && i < BATCHES_IN_A_SLICE; i++) {
        if (!self->repartition_topic->topic || !mr_job_is_running(self->job) || worker->pressured ||
            self->shuffle->failure.fault)
            return;
        mr_error err;
        mr_read result = mr_kafka_tail_next(&self->tail, &err);
        if (result == MR_READ_FAILED && !self->is_past_last_barrier) {
            self->shuffle->failure = err;
            /* Another owner may have trimmed the topic. If records are really lost, the next start reports it. */
            self->shuffle->task->outcome.may_start_again = self->tail.was_overtaken;
        }
        if (result != MR_READ_ROW) {
            mr_worker_wake_at(worker, self->tail.due_ns);
            return;
        }
        mr_worker_did_work(worker);
        if (self->is_past_last_barrier)
            look_for_next_owner(self);
        else
            mr_gate_begin_batch(self);
    }
}

static bool all_senders_are_caught_up(const mr_input_gate *self)
{
    const mr_shuffle *shuffle = self->shuffle;
    for (const mr_gate_edge *at = self->edges; at < self->edges + self->repartition_topic->shuffle_edge_count; at++) {
        int64_t timeout_ns = MR_HEARTBEATS_MISSED_MAX * shuffle->heartbeat_ns;
        if (at->shuffle_edge->delivery_mode == MR_TRANSACTIONAL)
            timeout_ns += MR_COMMITS_MISSED_MAX * self->job->config.settings->checkpoint_interval_us * 1000;
        else if (!at->forwards && !mr_shuffle_edge_is_relayed(at->shuffle_edge))
            continue;
        for (uint32_t i = 0; i < self->task_count; i++)
            if (!at->channels[i].caught_up_ns || shuffle->now_ns - at->channels[i].caught_up_ns > timeout_ns)
                return false;
    }
    return true;
}

/* While a sender is away or behind, a key that looks idle may have unread rows. So the gate then counts as a backlog,
 * which holds back the timers on the clock. */
static void update_backlog(mr_input_gate *self)
{
    mr_shuffle *shuffle = self->shuffle;
    if (self->is_caught_up && shuffle->now_ns < self->backlog_updated_ns + shuffle->heartbeat_ns)
        return;
    self->backlog_updated_ns = shuffle->now_ns;
    bool has_rows_to_push = self->batch.items.size > 0;
    if (all_senders_are_caught_up(self) == self->is_caught_up || (has_rows_to_push && !self->is_caught_up))
        return;
    self->is_caught_up = !self->is_caught_up;
    atomic_fetch_add(&self->job->backlogs, self->is_caught_up ? UINT32_MAX : 1);
    shuffle->worker->progress++;
}

void mr_input_gate_poll(mr_input_gate *self)
{
    read_batches(self);
    self->job->stages[self->repartition_topic->stage->index].is_within_batch =
        self->batch.items.size && !self->forwarder;
    for (mr_gate_edge *at = self->edges; at < self->edges + self->repartition_topic->shuffle_edge_count; at++) {
        if (at->pushed_watermark_us != at->watermark_us && !self->is_past_last_barrier)
            mr_gate_push_control(self, at, MR_MESSAGE_WATERMARK, 0);
        if (at->takes_progress && !self->is_past_last_barrier)
            mr_gate_push_progress(self, at);
        mr_ring_publish(at->ring);
    }
    if (self->shuffle->heartbeat_ns)
        update_backlog(self);
}

mr_input_gate *mr_input_gate_create(mr_shuffle *shuffle, uint32_t repartition_topic)
{
    mr_cluster_task *task = shuffle->task;
    mr_input_gate *self = MR_ARENA_NEW(&shuffle->arena, mr_input_gate);
    *self = (mr_input_gate){ shuffle,
                             shuffle->worker->job,
                             &task->cluster->routes->repartition_topics[repartition_topic],
                             &task->input_gates[repartition_topic],
                             .task_count = task->cluster->task_count,
                             task->hooks.index,
                             .is_caught_up = !shuffle->heartbeat_ns };
    self->owner = mr_arena_format(&shuffle->arena, "exchange:%s", self->repartition_topic->name);
    self->tail = (mr_kafka_tail){ task->kafka.consumer, self->repartition_topic->topic, (int32_t)self->index,
                                  task->cluster->fetching };
    self->edges = MR_ARENA_ARRAY(&shuffle->arena, mr_gate_edge, self->repartition_topic->shuffle_edge_count);
    for (uint32_t i = 0; i < self->repartition_topic->shuffle_edge_count; i++) {
        const mr_shuffle_edge *shuffle_edge = &self->repartition_topic->shuffle_edges[i];
        mr_gate_channel *channels = MR_ARENA_ARRAY(&shuffle->arena, mr_gate_channel, self->task_count);
        for (uint32_t sender = 0; sender < self->task_count; sender++)
            channels[sender] =
                (mr_gate_channel){ shuffle_edge->uses_topic || sender == self->index ? MR_TIME_NONE : MR_TIME_ANY,
                                   MR_TIME_NONE };
        self->edges[i] = (mr_gate_edge){
            shuffle_edge, self->job->arrivals[shuffle_edge->edge],
            channels,     MR_TIME_NONE,
            MR_TIME_NONE, .takes_progress = mr_shuffle_edge_tells_progress(&self->job->topology, shuffle_edge),
            MR_TIME_NONE
        };
        self->edges[i].forwards = mr_gate_must_forward(self, shuffle_edge);
    }
    atomic_fetch_add(&self->job->backlogs, !self->is_caught_up);
    return self;
}

bool mr_input_gate_start(mr_input_gate *self, mr_error *err)
{
    if (!self->repartition_topic->topic)
        return true;
    mr_gate_restore(self);
    const mr_metadata_entry *saved = mr_metadata_find(self->job->manifest, self->owner, "position");
    const _Atomic bool *stopping = self->job->config.stopping;
    int64_t position = saved ? saved->value : 0;
    return (saved || mr_kafka_tail_find(&self->tail, MR_KAFKA_EARLIEST, stopping, &position, err)) &&
           (!self->shuffle->heartbeat_ns ||
            mr_kafka_tail_find(&self->tail, MR_KAFKA_LATEST, stopping, &self->first_new_offset, err)) &&
           mr_kafka_tail_start(&self->tail, position, self->shuffle->worker->loop, err);
}

void mr_input_gate_destroy(mr_input_gate *self)
{
    mr_kafka_tail_stop(&self->tail);
    mr_origins_free(&self->origins);
    mr_buf_free(&self->message);
    mr_arena_free(&self->scratch);
}
