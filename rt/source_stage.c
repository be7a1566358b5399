/* A stage that reads: it runs each record to the end of its chains, and puts each epoch's barrier between two records.
 */
#include "rt/source_stage.h"

#include <stdlib.h>

#include "rt/exchange/inbox.h"
#include "rt/rejects/bad_rows.h"
#include "rt/time/listings.h"

enum {
    RECORDS_IN_A_SLICE = 64,
    SILENCE_US = 1000 * 1000, /* After this much silence, a record this old begins a backlog. */
};

static void detect_backlog(mr_source_stage *self, const mr_record *record, int64_t now_us)
{
    if (record->sent_us && now_us - record->sent_us >= SILENCE_US && now_us - self->last_record_us >= SILENCE_US)
        mr_source_announce_backlog(self);
}

static void add_new_partitions(mr_source_stage *self)
{
    uint32_t count = self->stage.reader->partition_count;
    if (MR_LIKELY(count == self->partition_count))
        return;
    uint32_t added = count - self->partition_count;
    atomic_fetch_add(&mr_source_shared(self)->partition_count, added);
    while (self->partition_count < count) {
        self->stage.reader->partitions[self->partition_count]->time_us = MR_TIME_NONE;
        MR_ARENA_PUSH(&self->stage.arena, self->credited, self->partition_count, 0);
    }
    mr_trackers_grow(&self->stage, count);
    if (added > 1)
        mr_source_announce_backlog(self);
}

static void end_input(mr_source_stage *self)
{
    mr_job *job = self->stage.worker->job;
    self->ended = true;
    mr_source_leave_backlog(self);
    for (uint32_t i = 0; !job->topology.graph->streaming && i < self->stage.output_count; i++)
        mr_output_set_watermark(&self->stage.outputs[i], MR_TIME_END);
    MR_JOB_ANNOUNCE(job, (job->counts.readers_open--, job->counts.seeds_open -= self->is_seed));
}

static void take_record(mr_source_stage *self, mr_read result, const mr_record *record, int64_t now_us)
{
    mr_chain_fiber *fiber = &self->fiber;
    mr_worker *worker = self->stage.worker;
    mr_stage_set_busy(&self->stage, true);
    mr_worker_did_work(worker);
    mr_count(&worker->totals.read, 1);
    fiber->partition = record->partition;
    fiber->ctx.origin = (mr_origin){ self->stage.reader->partitions[record->partition],
                                     record->offset,
                                     now_us,
                                     record->sent_us,
                                     .is_part = record->is_part,
                                     .id = record->id };
    if (MR_LIKELY(result == MR_READ_ROW)) {
        mr_stage_run_row(fiber, record->row);
        mr_source_update_partition_time(self, record->partition);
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
static bool pause_within_message(mr_source_stage *self)
{
    if (self->stage.reader->is_within_message)
        mr_pause(&self->fiber.ctx);
    return self->stage.reader->is_within_message;
}

static inline slice take_one_by_one(mr_source_stage *self, int64_t now_us, bool only_one)
{
    mr_ctx *ctx = &self->fiber.ctx;
    slice done = { MR_READ_ROW };
    mr_record record = { 0 };
    for (; done.taken < (only_one ? 1 : RECORDS_IN_A_SLICE) || pause_within_message(self); done.taken++) {
        mr_arena_reset(&ctx->arena);
        done.result = self->stage.reader->next(self->stage.reader, &ctx->arena, &record, &ctx->error);
        add_new_partitions(self);
        if (done.result >= MR_READ_EMPTY)
            break;
        if (only_one && done.result == MR_READ_ROW)
            detect_backlog(self, &record, now_us);
        done.saw_row |= done.result == MR_READ_ROW;
        take_record(self, done.result, &record, now_us);
    }
    return done;
}

static slice take_looking_ahead(mr_source_stage *self, int64_t now_us)
{
    mr_ctx *ctx = &self->fiber.ctx;
    slice done = { mr_lookahead_fill(&self->ahead, self->stage.reader, &self->fiber) };
    add_new_partitions(self);
    if (done.result == MR_READ_FAILED || self->ahead.count == 0)
        return done;
    mr_stage_set_busy(&self->stage, true);
    if (self->ahead.records[0].result == MR_READ_ROW)
        detect_backlog(self, &self->ahead.records[0].record, now_us);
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
static void finish_turn(mr_source_stage *self)
{
    for (mr_tracker *tracker = self->stage.trackers; tracker < self->stage.trackers + self->stage.tracker_count;
         tracker++)
        if (tracker->node->watermark.delay_us && mr_listing_holds_watermark(tracker))
            mr_listings_catch_up(&self->fiber, tracker);
}

/* Returns how many records it took. */
static uint32_t read_records(mr_source_stage *self, int64_t now_us)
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
    mr_worker_wake_at(self->stage.worker, self->stage.reader->due_ns);
    return done.taken;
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
static void find_tables_to_await(mr_source_stage *self)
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

static bool awaits_tables(mr_source_stage *self)
{
    while (self->table_count && !atomic_load(&self->tables[self->table_count - 1]->backlogs))
        self->table_count--;
    return self->table_count;
}

static bool previous_source_has_ended(const mr_source_stage *self)
{
    uint32_t own = self->stage.plan->index;
    return !own || ((const mr_source_stage *)self->stage.worker->stages[own - 1])->has_sent_all;
}

/* Spark reads the branches of a static UNION ALL in the order written, which is the order of their source stages. So
 * a static source begins when those before it have ended, and their rows have been through every keyed stage. */
static bool awaits_earlier_branches(const mr_source_stage *self)
{
    const mr_worker *worker = self->stage.worker;
    const mr_topology *topology = &worker->job->topology;
    uint32_t own = self->stage.plan->index;
    if (topology->graph->streaming || !own || self->stage.rows)
        return false;
    if (!previous_source_has_ended(self))
        return true;
    for (uint32_t i = own + 1; i < topology->stage_count; i++)
        if (topology->stages[i].kind == MR_STAGE_KEYED && !mr_stage_is_idle_everywhere(worker->job, i))
            return true;
    return false;
}

static bool may_read(mr_source_stage *self)
{
    const mr_job *job = self->stage.worker->job;
    if (self->stage.reader->is_within_message)
        return true;
    if (self->stage.awaits_turn || self->pause.forbids_reading || awaits_earlier_branches(self))
        return false;
    mr_job_phase phase = atomic_load(&job->phase);
    if (self->is_seed)
        return phase == MR_JOB_SEEDING;
    return (phase == MR_JOB_READING || (job->config.reads_while_closing && mr_job_is_running(job))) &&
           !atomic_load(&job->pressured_workers) && !atomic_load(&mr_source_shared(self)->holds) &&
           !awaits_tables(self);
}

/* Returns whether it took any record. */
static bool read_and_credit(mr_source_stage *self)
{
    mr_stage *stage = &self->stage;
    const mr_job *job = stage->worker->job;
    int64_t now_us = mr_clock_now_us(job->config.clock);
    bool needs_probe = self->stage.reader->probe && !self->ended, found_nothing = self->ended;
    uint32_t taken = 0;
    if (self->tells_progress && self->new_backlogs != atomic_load(&mr_source_shared(self)->new_backlogs))
        mr_source_fall_behind(self);
    if (!needs_probe)
        mr_trackers_begin_probe(stage, 0, now_us);
    if (!self->ended && may_read(self)) {
        taken = read_records(self, now_us);
        found_nothing = taken == 0;
    }
    if (!needs_probe && found_nothing) {
        mr_source_credit_read_partitions(self);
        self->is_behind = false;
        mr_source_leave_backlog(self);
    } else if (needs_probe && !self->ended && (self->stage.in_backlog || self->is_behind || stage->tracker_count)) {
        mr_source_collect_probes(self);
        mr_source_probe_if_due(self, now_us);
    }
    if (stage->tracker_count && self->stage.reader->list_partitions)
        mr_listings_poll(stage, now_us);
    if (stage->tracker_count || self->is_behind)
        mr_source_schedule_wake_up(self, now_us);
    return taken > 0;
}

static void save_positions(mr_source_stage *self)
{
    mr_stage *stage = &self->stage;
    stage->positions = mr_realloc(stage->positions, self->partition_count * sizeof *stage->positions);
    stage->position_count = self->partition_count;
    mr_arena_reset(&self->bookmarks);
    for (uint32_t i = 0; i < self->partition_count; i++) {
        const mr_partition *partition = self->stage.reader->partitions[i];
        stage->positions[i] = (mr_position){ partition->name, partition->position };
        if (partition->bookmark)
            stage->positions[i].partition =
                mr_arena_format(&self->bookmarks, "%s@%s", partition->name, partition->bookmark);
    }
}

static void run(void *fiber)
{
    mr_source_stage *self = MR_CONTAINER(fiber, mr_source_stage, fiber);
    mr_stage *stage = &self->stage;
    for (;; mr_chain_fiber_yield(fiber)) {
        /* The epoch is read first, so that the last barrier follows the credit for all that any worker has read. */
        uint64_t epoch = atomic_load(&stage->worker->job->epochs.current);
        if (self->pause.takes_part)
            epoch = self->stage.reader && self->stage.reader->is_within_message
                        ? 0
                        : mr_source_review_pause(stage, &self->pause, epoch);
        self->is_idle = false;
        stage->is_within_slice = true;
        bool took_records = self->stage.reader && read_and_credit(self);
        stage->is_within_slice = self->stage.reader && self->stage.reader->is_within_message;
        if (self->partition_count == 0)
            mr_trackers_follow_others(stage, !self->stage.reader || stage->worker->job->config.is_partial ||
                                                 atomic_load(&mr_source_shared(self)->partition_count) > 0);
        if (stage->times_moved)
            mr_trackers_update_outputs(stage);
        mr_outputs_send_watermarks(fiber);
        if (self->tells_progress)
            mr_source_send_progress(self);
        /* A slice ends within a message only if a row has to wait for its key's schema. */
        if (epoch > stage->epoch && !(self->stage.reader && self->stage.reader->is_within_message)) {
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
    mr_source_stage *self = (mr_source_stage *)stage;
    mr_fiber_resume(self->fiber.stack);
    mr_outputs_publish(stage);
    if (self->is_idle)
        mr_stage_set_busy(stage, false);
}

/* A union may have thousands of branches, so a source that has ended, or is not next, runs only to pass a barrier. */
static void static_source_poll(mr_stage *stage)
{
    const mr_source_stage *self = (mr_source_stage *)stage;
    bool is_dormant = self->is_idle && (self->has_sent_all || !previous_source_has_ended(self));
    if (!is_dormant || atomic_load(&stage->worker->job->epochs.current) > stage->epoch)
        source_poll(stage);
}

static void source_destroy(mr_stage *stage)
{
    mr_source_stage *self = (mr_source_stage *)stage;
    mr_chain_fiber_free(&self->fiber);
    mr_arena_free(&self->ahead.arena);
    if (self->stage.reader && self->stage.reader->close)
        self->stage.reader->close(self->stage.reader);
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

    mr_source_stage *self = mr_calloc_aligned(1, sizeof *self);
    self->stage.poll = job->topology.graph->streaming ? source_poll : static_source_poll;
    self->stage.destroy = source_destroy;
    mr_stage_init(&self->stage, worker, plan);
    mr_chain_fiber_init(&self->fiber, &self->stage, run);
    self->pause.takes_part = mr_source_takes_part_in_pauses(&self->stage);
    for (uint32_t i = 0; i < self->stage.output_count; i++)
        self->tells_progress |= self->stage.outputs[i].tells_progress;
    if (reader) {
        self->is_behind = self->tells_progress;
        self->catch_up_probe = 1;
        self->stage.reader = reader;
        self->stage.in_backlog = true;
        atomic_fetch_add(&job->backlogs, 1);
        atomic_fetch_add(&mr_source_shared(self)->backlogs, 1);
        find_tables_to_await(self);
        self->is_seed = job->topology.graph->streaming && !plan->heads[0]->streaming;
        MR_JOB_ANNOUNCE(job, (job->counts.readers_open++, job->counts.seeds_open += self->is_seed));
        add_new_partitions(self);
    }
    self->has_sent_all = !reader;
    for (uint32_t i = 0; !reader && !job->topology.graph->streaming && i < self->stage.output_count; i++)
        mr_output_set_watermark(&self->stage.outputs[i], MR_TIME_END);
    return &self->stage;
}
