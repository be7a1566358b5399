/* A stage that reads: it runs each record to the end of its chains, earns its partitions their watermark credit, and
 * puts each epoch's barrier between two records. */
#include <stdlib.h>

#include "rt/changes/rollback.h"
#include "rt/exchange/inbox.h"
#include "rt/lookahead.h"
#include "rt/rejects/bad_rows.h"
#include "rt/time/listings.h"
#include "rt/time/record_times.h"
#include "rt/time/watermark.h"

enum {
    RECORDS_IN_A_SLICE = 64,
    PROBE_INTERVAL_NS = 25 * 1000 * 1000,
    BACKLOG_PROBE_INTERVAL_NS = 250 * 1000 * 1000,
    IDLE_LOOK_NS = 1000 * 1000 * 1000,
    ANNOUNCEMENT_NS = 100 * 1000 * 1000, /* How long the other readers get to say that they are behind too. */
    SILENCE_US = 1000 * 1000,            /* After this much silence, a record this old begins a backlog. */
};

typedef struct {
    mr_stage stage;
    mr_chain_fiber fiber;
    mr_reader *reader; /* NULL on a worker that reads nothing of this source. */
    uint32_t partition_count;
    uint64_t *credited; /* By partition: the last probe. */
    uint64_t probe;
    int64_t probed_ns, looked_ns;

    /* For rt/time/reorder.h: */
    bool tells_progress, is_behind;
    uint64_t catch_up_probe, new_backlogs;
    int64_t last_record_us, fell_behind_ns;

    mr_source_pause pause;
    mr_lookahead ahead;
    bool ended, is_idle;
    bool has_sent_all;              /* Its input has ended, and it has told its outputs. */
    const mr_stage_shared **tables; /* Those that it has yet to wait for, before it reads. */
    uint32_t table_count;
    bool is_seed;       /* It reads a processor's initial state, before any stream is read. */
    mr_arena bookmarks; /* Holds the names of the saved positions. */
} source_stage;

static mr_stage_shared *shared_of(const source_stage *self)
{
    return &self->stage.worker->job->stages[self->stage.plan->index];
}

static void send_progress(source_stage *self)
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

static void fall_behind(source_stage *self)
{
    self->new_backlogs = atomic_load(&shared_of(self)->new_backlogs);
    self->is_behind = true;
    self->catch_up_probe = self->probe + 1;
    self->probed_ns = 0;
    self->fell_behind_ns = mr_monotonic_ns();
    send_progress(self);
}

/* Tells the source's other readers of a backlog, since their partitions are likely to have one too. */
static void announce_backlog(source_stage *self)
{
    if (self->is_behind || !self->tells_progress)
        return;
    atomic_fetch_add(&shared_of(self)->new_backlogs, 1);
    mr_job_wake_workers(self->stage.worker->job);
    fall_behind(self);
}

static void notice_wait(source_stage *self, const mr_record *record, int64_t now_us)
{
    if (record->sent_us && now_us - record->sent_us >= SILENCE_US && now_us - self->last_record_us >= SILENCE_US)
        announce_backlog(self);
}

static void notice_partitions(source_stage *self)
{
    uint32_t count = self->reader->partition_count;
    if (MR_LIKELY(count == self->partition_count))
        return;
    uint32_t added = count - self->partition_count;
    atomic_fetch_add(&shared_of(self)->partition_count, added);
    while (self->partition_count < count) {
        self->reader->partitions[self->partition_count]->time_us = MR_TIME_NONE;
        MR_ARENA_PUSH(&self->stage.arena, self->credited, self->partition_count, 0);
    }
    mr_trackers_grow(&self->stage, count);
    if (added > 1)
        announce_backlog(self);
}

/* The reader needs each partition's time to serve the one that is furthest behind. */
static void tell_reader_time(source_stage *self, uint32_t partition)
{
    if (self->stage.tracker_count)
        self->reader->partitions[partition]->time_us = self->stage.trackers[0].times_us[partition];
}

static void leave_backlog(source_stage *self)
{
    mr_job *job = self->stage.worker->job;
    if (self->stage.in_backlog) {
        self->stage.in_backlog = false;
        self->stage.times_moved = true;
        atomic_fetch_sub(&shared_of(self)->backlogs, 1);
        MR_JOB_ANNOUNCE(job, atomic_fetch_sub(&job->backlogs, 1));
        mr_job_wake_workers(job);
    }
}

static void end_input(source_stage *self)
{
    mr_job *job = self->stage.worker->job;
    self->ended = true;
    leave_backlog(self);
    for (uint32_t i = 0; !job->topology.graph->streaming && i < self->stage.output_count; i++)
        mr_output_set_watermark(&self->stage.outputs[i], MR_TIME_END);
    MR_JOB_ANNOUNCE(job, (job->counts.readers_open--, job->counts.seeds_open -= self->is_seed));
}

static void take_record(source_stage *self, mr_read result, const mr_record *record, int64_t now_us)
{
    mr_chain_fiber *fiber = &self->fiber;
    mr_worker *worker = self->stage.worker;
    mr_stage_set_busy(&self->stage, true);
    mr_worker_did_work(worker);
    mr_count(&worker->totals.read, 1);
    fiber->partition = record->partition;
    fiber->ctx.origin = (mr_origin){ self->reader->partitions[record->partition],
                                     record->offset,
                                     now_us,
                                     record->sent_us,
                                     .is_part = record->is_part,
                                     .id = record->id };
    if (MR_LIKELY(result == MR_READ_ROW)) {
        mr_stage_run_row(fiber, record->row);
        tell_reader_time(self, record->partition);
    } else if (result == MR_READ_BAD) {
        mr_reject_record(fiber, record);
    } else {
        mr_count(&worker->totals.tombstones, 1);
    }
}

typedef struct {
    mr_read result; /* MR_READ_EMPTY or later, if the reader ended the slice. */
    uint32_t taken;
    bool saw_row;
} slice;

/* A slice goes on to the end of its last message, so that no barrier comes between that message's rows. */
static bool pause_within_message(source_stage *self)
{
    if (self->reader->is_within_message)
        mr_pause(&self->fiber.ctx);
    return self->reader->is_within_message;
}

static inline slice take_one_by_one(source_stage *self, int64_t now_us, bool only_one)
{
    mr_ctx *ctx = &self->fiber.ctx;
    slice done = { MR_READ_ROW };
    mr_record record = { 0 };
    for (; done.taken < (only_one ? 1 : RECORDS_IN_A_SLICE) || pause_within_message(self); done.taken++) {
        mr_arena_reset(&ctx->arena);
        done.result = self->reader->next(self->reader, &ctx->arena, &record, &ctx->error);
        notice_partitions(self);
        if (done.result >= MR_READ_EMPTY)
            break;
        if (only_one && done.result == MR_READ_ROW)
            notice_wait(self, &record, now_us);
        done.saw_row |= done.result == MR_READ_ROW;
        take_record(self, done.result, &record, now_us);
    }
    return done;
}

static slice take_looking_ahead(source_stage *self, int64_t now_us)
{
    mr_ctx *ctx = &self->fiber.ctx;
    slice done = { mr_lookahead_fill(&self->ahead, self->reader, &self->fiber) };
    notice_partitions(self);
    if (done.result == MR_READ_FAILED || self->ahead.count == 0)
        return done;
    mr_stage_set_busy(&self->stage, true);
    if (self->ahead.records[0].result == MR_READ_ROW)
        notice_wait(self, &self->ahead.records[0].record, now_us);
    mr_lookahead_ask(&self->ahead, &self->fiber, now_us);
    for (; done.taken < self->ahead.count; done.taken++) {
        const mr_lookahead_record *held = &self->ahead.records[done.taken];
        mr_arena_reset(&ctx->arena);
        if (held->result == MR_READ_BAD)
            ctx->error = *held->why;
        done.saw_row |= held->result == MR_READ_ROW;
        take_record(self, held->result, &held->record, now_us);
        mr_pause(ctx);
    }
    return done;
}

/* The watermark that a record raises belongs to its turn. With no delay, every record would wait for a listing. */
static void finish_turn(source_stage *self)
{
    for (mr_tracker *tracker = self->stage.trackers; tracker < self->stage.trackers + self->stage.tracker_count;
         tracker++)
        if (tracker->node->watermark.delay_us && mr_listing_holds_watermark(tracker))
            mr_listings_catch_up(&self->fiber, tracker);
}

/* Returns how many records it took. */
static uint32_t read_records(source_stage *self, int64_t now_us)
{
    slice done;
    if (self->stage.asking_rounds && !self->stage.in_lockstep)
        done = take_looking_ahead(self, now_us);
    else if (self->stage.in_lockstep ||
             (self->tells_progress && !self->is_behind && now_us - self->last_record_us >= SILENCE_US))
        done = take_one_by_one(self, now_us, true);
    else
        done = take_one_by_one(self, now_us, false);
    if (done.taken)
        self->last_record_us = now_us;
    if (done.result == MR_READ_FAILED)
        mr_abort(&self->fiber.ctx);
    mr_trackers_share(&self->stage, now_us);
    if (self->stage.in_lockstep && done.saw_row && !self->is_behind)
        finish_turn(self);
    if (done.saw_row)
        mr_outputs_report_records(&self->fiber);
    if (done.result == MR_READ_END)
        end_input(self);
    mr_worker_wake_at(self->stage.worker, self->reader->due_ns);
    return done.taken;
}

static void collect_probes(source_stage *self)
{
    bool all_answered = true, has_caught_up = true;
    for (uint32_t i = 0; i < self->partition_count; i++) {
        uint64_t number = self->reader->partitions[i]->probed;
        all_answered &= number > 0;
        has_caught_up &= number >= self->catch_up_probe;
        if (number > self->credited[i] && number + MR_PROBES_REMEMBERED > self->probe + 1) {
            mr_trackers_credit(&self->stage, i, number);
            tell_reader_time(self, i);
        }
        self->credited[i] = number;
    }
    self->is_behind &= !has_caught_up;
    if (all_answered)
        leave_backlog(self);
}

static void probe_if_due(source_stage *self, int64_t now_us)
{
    int64_t now_ns = mr_monotonic_ns();
    bool gains = now_ns >= self->probed_ns + PROBE_INTERVAL_NS &&
                 (mr_trackers_begin_probe(&self->stage, self->probe + 1, now_us) || self->is_behind);
    if (gains || (self->stage.in_backlog && now_ns >= self->probed_ns + BACKLOG_PROBE_INTERVAL_NS)) {
        self->reader->probe(self->reader, ++self->probe);
        self->probed_ns = now_ns;
    }
    if (self->stage.in_backlog)
        mr_worker_wake_at(self->stage.worker, self->probed_ns + BACKLOG_PROBE_INTERVAL_NS);
}

/* While records flow, other workers raise the input's time without waking this one. */
static void look_again_soon(source_stage *self, int64_t now_us)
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

static bool feeds_query(const mr_stage_plan *stage, const mr_query *query)
{
    for (uint32_t i = 0; i < stage->head_count; i++)
        if (stage->heads[i]->query == query)
            return true;
    return false;
}

/* A rule over recent() reads its changing tables first, or it would test a backlog against thresholds that it has yet
 * to read. A test script, and a job with hooks, cannot tell when they are read. */
static void find_tables_to_await(source_stage *self)
{
    const mr_job *job = self->stage.worker->job;
    const mr_stage_plan *own = self->stage.plan, *end = job->topology.stages + job->topology.stage_count;
    if (!own->input || own->input->is_changing || job->config.clock->manual || job->config.is_partial)
        return;
    for (const mr_stage_plan *recent = own + 1; recent != end; recent++) {
        if (recent->heads[0]->kind != MR_NODE_RECENT || !feeds_query(own, recent->heads[0]->query))
            continue;
        for (const mr_stage_plan *table = job->topology.stages; table != end; table++)
            if (table->input && table->input->is_changing && feeds_query(table, recent->heads[0]->query))
                MR_ARENA_PUSH(&self->stage.arena, self->tables, self->table_count, &job->stages[table->index]);
    }
}

static bool awaits_tables(source_stage *self)
{
    while (self->table_count && !atomic_load(&self->tables[self->table_count - 1]->backlogs))
        self->table_count--;
    return self->table_count;
}

/* Spark reads the branches of a static UNION ALL in the order written, which is the order of their source stages. So
 * a static source begins when those before it have ended, and their rows have been through every keyed stage. */
static bool awaits_earlier_branches(const source_stage *self)
{
    const mr_worker *worker = self->stage.worker;
    const mr_topology *topology = &worker->job->topology;
    uint32_t own = self->stage.plan->index;
    if (topology->graph->streaming || !own || self->stage.rows)
        return false;
    if (!((const source_stage *)worker->stages[own - 1])->has_sent_all)
        return true;
    for (uint32_t i = own + 1; i < topology->stage_count; i++)
        if (topology->stages[i].kind == MR_STAGE_KEYED && !mr_stage_is_idle_everywhere(worker->job, i))
            return true;
    return false;
}

static bool may_read(source_stage *self)
{
    const mr_job *job = self->stage.worker->job;
    if (self->reader->is_within_message)
        return true;
    if (self->stage.awaits_turn || self->pause.forbids_reading || awaits_earlier_branches(self))
        return false;
    mr_job_phase phase = atomic_load(&job->phase);
    if (self->is_seed)
        return phase == MR_JOB_SEEDING;
    return (phase == MR_JOB_READING || (job->config.reads_while_closing && mr_job_is_running(job))) &&
           !atomic_load(&job->pressured_workers) && !atomic_load(&shared_of(self)->holds) && !awaits_tables(self);
}

/* An input may end with records unread behind an open transaction, which the next run must not find late. */
static void credit_all_that_is_read(source_stage *self)
{
    if (!self->reader->probe)
        mr_trackers_credit_all(&self->stage, 0);
    for (uint32_t i = 0; self->reader->probe && i < self->partition_count; i++)
        if (!self->reader->partitions[i]->open_transaction_ns)
            mr_trackers_credit(&self->stage, i, 0);
}

/* Returns whether it took any record. */
static bool read_and_credit(source_stage *self)
{
    mr_stage *stage = &self->stage;
    const mr_job *job = stage->worker->job;
    int64_t now_us = mr_clock_now_us(job->config.clock);
    bool needs_probe = self->reader->probe && !self->ended, found_nothing = self->ended;
    uint32_t taken = 0;
    if (self->tells_progress && self->new_backlogs != atomic_load(&shared_of(self)->new_backlogs))
        fall_behind(self);
    if (!needs_probe)
        mr_trackers_begin_probe(stage, 0, now_us);
    if (!self->ended && may_read(self)) {
        taken = read_records(self, now_us);
        found_nothing = taken == 0;
    }
    if (!needs_probe && found_nothing) {
        credit_all_that_is_read(self);
        self->is_behind = false;
        leave_backlog(self);
    } else if (needs_probe && !self->ended && (self->stage.in_backlog || self->is_behind || stage->tracker_count)) {
        collect_probes(self);
        probe_if_due(self, now_us);
    }
    if (stage->tracker_count && self->reader->list_partitions)
        mr_listings_poll(stage, now_us);
    if (stage->tracker_count || self->is_behind)
        look_again_soon(self, now_us);
    return taken > 0;
}

static void save_positions(source_stage *self)
{
    mr_stage *stage = &self->stage;
    stage->positions = mr_realloc(stage->positions, self->partition_count * sizeof *stage->positions);
    stage->position_count = self->partition_count;
    mr_arena_reset(&self->bookmarks);
    for (uint32_t i = 0; i < self->partition_count; i++) {
        const mr_partition *partition = self->reader->partitions[i];
        stage->positions[i] = (mr_position){ partition->name, partition->position };
        if (partition->bookmark)
            stage->positions[i].partition =
                mr_arena_format(&self->bookmarks, "%s@%s", partition->name, partition->bookmark);
    }
}

static void run(void *fiber)
{
    source_stage *self = MR_CONTAINER(fiber, source_stage, fiber);
    mr_stage *stage = &self->stage;
    for (;; mr_chain_fiber_yield(fiber)) {
        /* The epoch is read first, so that the last barrier follows the credit for all that any worker has read. */
        uint64_t epoch = atomic_load(&stage->worker->job->epochs.current);
        if (self->pause.takes_part)
            epoch = self->reader && self->reader->is_within_message
                        ? 0
                        : mr_source_review_pause(stage, &self->pause, epoch);
        self->is_idle = false;
        stage->is_within_slice = true;
        bool took_records = self->reader && read_and_credit(self);
        stage->is_within_slice = self->reader && self->reader->is_within_message;
        if (self->partition_count == 0)
            mr_trackers_follow_others(stage, !self->reader || stage->worker->job->config.is_partial ||
                                                 atomic_load(&shared_of(self)->partition_count) > 0);
        if (stage->times_moved)
            mr_trackers_update_outputs(stage);
        mr_outputs_send_watermarks(fiber);
        if (self->tells_progress)
            send_progress(self);
        /* A slice ends within a message only if a row has to wait for its key's schema. */
        if (epoch > stage->epoch && !(self->reader && self->reader->is_within_message)) {
            save_positions(self);
            mr_stage_pass_barrier(fiber, epoch);
        }
        if (MR_UNLIKELY(self->ended) && !self->has_sent_all) {
            self->has_sent_all = true;
            stage->worker->progress++; /* The next static source may now begin. */
        }
        self->is_idle = !took_records;
        stage->worker->progress += took_records; /* More records may be waiting, so the worker must not sleep. */
    }
}

static void source_poll(mr_stage *stage)
{
    source_stage *self = (source_stage *)stage;
    mr_fiber_resume(self->fiber.stack);
    mr_outputs_publish(stage);
    if (self->is_idle)
        mr_stage_set_busy(stage, false);
}

static void source_destroy(mr_stage *stage)
{
    source_stage *self = (source_stage *)stage;
    mr_chain_fiber_free(&self->fiber);
    mr_arena_free(&self->ahead.arena);
    if (self->reader && self->reader->close)
        self->reader->close(self->reader);
    mr_arena_free(&self->bookmarks);
    mr_stage_free(stage);
    free(self);
}

mr_stage *mr_source_stage_create(mr_worker *worker, const mr_stage_plan *plan, mr_error *err)
{
    mr_job *job = worker->job;
    mr_source *source = job->stages[plan->index].source;
    mr_reader *reader = NULL;
    if (!source->open_reader(source, worker->index, &reader, err))
        return NULL;

    source_stage *self = mr_calloc_aligned(1, sizeof *self);
    self->stage.poll = source_poll;
    self->stage.destroy = source_destroy;
    mr_stage_init(&self->stage, worker, plan);
    mr_chain_fiber_init(&self->fiber, &self->stage, run);
    self->pause.takes_part = mr_source_takes_part_in_pauses(&self->stage);
    for (uint32_t i = 0; i < self->stage.output_count; i++)
        self->tells_progress |= self->stage.outputs[i].tells_progress;
    if (reader) {
        self->is_behind = self->tells_progress;
        self->catch_up_probe = 1;
        self->reader = reader;
        self->stage.in_backlog = true;
        atomic_fetch_add(&job->backlogs, 1);
        atomic_fetch_add(&shared_of(self)->backlogs, 1);
        find_tables_to_await(self);
        self->is_seed = job->topology.graph->streaming && !plan->heads[0]->streaming;
        MR_JOB_ANNOUNCE(job, (job->counts.readers_open++, job->counts.seeds_open += self->is_seed));
        notice_partitions(self);
    }
    self->has_sent_all = !reader;
    for (uint32_t i = 0; !reader && !job->topology.graph->streaming && i < self->stage.output_count; i++)
        mr_output_set_watermark(&self->stage.outputs[i], MR_TIME_END);
    return &self->stage;
}

const mr_reader *mr_stage_reader(const mr_stage *stage)
{
    return stage->plan->kind == MR_STAGE_SOURCE ? ((const source_stage *)stage)->reader : NULL;
}
