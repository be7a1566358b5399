#include "rt/changes/rollback.h"

#include <stdlib.h>

#include "rt/keyed/stage.h"
#include "rt/ops/changing/touched.h"
#include "rt/row_ids.h"

/* A journal has two halves. The older one also serves a sink that refuses a row after the checkpoint's pause. */
enum { JOURNAL_HALF_BYTES = 2 << 20 };
#define NO_ROW UINT32_MAX

typedef struct {
    const mr_partition *partition;
    int64_t offset, arrival_us;
    uint64_t id; /* Tells the rows of one message apart. In a blame, 0 stands for all of them. */
} record_id;

/* The key and then the row that it had follow, padded to 8 bytes. */
typedef struct {
    record_id record;
    int64_t sent_us;
    uint32_t key_size, old_size;
    uint32_t pauses_ended; /* When it was added. It is known to be good once another has ended. */
    bool is_update, is_part;
    bool is_void; /* It has been taken back, or it took others back. */
} entry;

struct mr_journal {
    _Alignas(MR_CACHE_LINE) mr_job *job;
    bool gives_row_ids, is_restoring;
    bool marks_replays, is_replaying; /* For rt/ops/changing/queued.h, a record that is applied again is a part. */
    mr_buf older, newer;
    uint64_t pause_after_older; /* The older half is needed until this pause has ended. */
    mr_touched keys;            /* Those that are being rolled back. */
    _Atomic bool is_blamed;
    mr_buf blamed; /* A record_id for each blame. Under the job's lock. */
};

struct mr_rollbacks {
    const mr_node **ends; /* By stage: the CHANGES that a keyed stage's changes lead to, if a table's reach that too. */
    bool *is_awaited;     /* By stage: it is such a CHANGES, or is upstream of one. */
    mr_journal *journals; /* By stage and worker. Those that are not a table's have no `job`. */
    uint32_t source_count; /* Of the awaited source stages, on all workers. */

    _Atomic uint64_t blames_made, blames_answered;
    _Atomic uint64_t pauses_wanted, pauses_ended;
    _Atomic uint64_t settled_epoch; /* The job's epoch when the last pause ended. */
    _Atomic uint32_t paused_count;
};

bool mr_node_is_table(const mr_node *node)
{
    return node->kind == MR_NODE_LAST_ROW && node->by_key.mark_column >= 0;
}

static const mr_node *end_of_changes(const mr_topology *topology, const mr_node *node)
{
    while (node && node->kind != MR_NODE_CHANGES && node->kind != MR_NODE_COOL_DOWN)
        node = topology->consumers[node->id];
    return node;
}

static void add_table(mr_job *job, uint32_t table, const mr_node *end)
{
    const mr_topology *topology = &job->topology;
    mr_rollbacks *self = job->rollbacks;
    const mr_stage_plan *last = &topology->stages[mr_topology_stage_of(topology, end)];
    for (uint32_t i = 0; i <= last->index; i++) {
        self->is_awaited[i] |= i == last->index || last->upstream[i];
        if (topology->stages[i].kind == MR_STAGE_KEYED && end_of_changes(topology, topology->stages[i].heads[0]) == end)
            self->ends[i] = end;
    }
    for (uint32_t worker = 0; worker < job->config.worker_count; worker++) {
        mr_journal *journal = &self->journals[(size_t)table * job->config.worker_count + worker];
        journal->job = job;
        journal->marks_replays =
            end->kind == MR_NODE_CHANGES && end->changes != MR_UPSERTS && end->steps != MR_STEPS_WHOLE;
    }
}

void mr_rollbacks_create(mr_job *job)
{
    const mr_topology *topology = &job->topology;
    uint32_t count = topology->stage_count;
    for (uint32_t i = 0; topology->graph->streaming && !job->config.is_partial && i < count; i++) {
        const mr_node *node = topology->stages[i].heads[0];
        const mr_node *end = mr_node_is_table(node) ? end_of_changes(topology, node) : NULL;
        if (end && !job->rollbacks) {
            job->rollbacks = MR_ARENA_NEW(&job->arena, mr_rollbacks);
            job->rollbacks->ends = MR_ARENA_ARRAY(&job->arena, const mr_node *, count);
            job->rollbacks->is_awaited = MR_ARENA_ARRAY(&job->arena, bool, count);
            job->rollbacks->journals = mr_calloc_aligned((size_t)count * job->config.worker_count, sizeof(mr_journal));
        }
        if (end)
            add_table(job, i, end);
    }
    for (uint32_t i = 0; job->rollbacks && i < count; i++)
        if (job->rollbacks->is_awaited[i] && topology->stages[i].kind == MR_STAGE_SOURCE)
            job->rollbacks->source_count += job->config.worker_count;
}

void mr_rollbacks_destroy(mr_job *job)
{
    if (!job->rollbacks)
        return;
    mr_journal *journals = job->rollbacks->journals;
    for (size_t i = 0; i < (size_t)job->topology.stage_count * job->config.worker_count; i++) {
        mr_buf_free(&journals[i].older);
        mr_buf_free(&journals[i].newer);
        mr_buf_free(&journals[i].blamed);
        mr_touched_free(&journals[i].keys);
    }
    free(journals);
}

mr_journal *mr_journal_of(const mr_op *op)
{
    const mr_worker *worker = mr_worker_current();
    const mr_job *job = worker->job;
    if (!job->rollbacks)
        return NULL;
    size_t stage = mr_topology_stage_of(&job->topology, op->node);
    mr_journal *journal = &job->rollbacks->journals[stage * job->config.worker_count + worker->index];
    journal->gives_row_ids = mr_needs_row_ids(op->node->query->root);
    return journal->job ? journal : NULL;
}

/* Returns the number of the pause that is under way, or else of the next. */
static uint64_t want_pause(mr_job *job)
{
    mr_rollbacks *self = job->rollbacks;
    uint64_t pause = atomic_load(&self->pauses_ended) + 1, earlier = pause - 1;
    if (atomic_compare_exchange_strong(&self->pauses_wanted, &earlier, pause))
        mr_job_wake_workers(job);
    return pause;
}

static void drop_older_half(mr_journal *journal)
{
    uint64_t ended = atomic_load(&journal->job->rollbacks->pauses_ended);
    if (ended < journal->pause_after_older) {
        want_pause(journal->job);
        return;
    }
    mr_buf spare = journal->older;
    journal->older = journal->newer;
    journal->newer = spare;
    journal->newer.size = 0;
    journal->pause_after_older = ended + 1;
}

static size_t size_of(const entry *at)
{
    return (sizeof *at + at->key_size + (at->old_size == NO_ROW ? 0 : at->old_size) + 7) & ~(size_t)7;
}

void mr_journal_add(mr_journal *journal, mr_bytes old, bool deletes, mr_ctx *ctx)
{
    mr_origin *origin = &ctx->origin;
    mr_bytes key = ctx->state.key.bytes;
    if (!origin->is_part && !journal->is_restoring)
        origin->id =
            journal->gives_row_ids ? mr_id_combine(mr_origin_id(origin), ctx->state.key.hash) : ctx->state.key.hash;
    if (MR_UNLIKELY(journal->newer.size >= JOURNAL_HALF_BYTES))
        drop_older_half(journal);
    entry *added = (entry *)mr_buf_reserve(&journal->newer, sizeof *added + key.size + old.size + 7);
    *added = (entry){ { origin->partition, origin->offset, origin->arrival_us, origin->id },
                      origin->sent_us,
                      (uint32_t)key.size,
                      old.data ? (uint32_t)old.size : NO_ROW,
                      (uint32_t)atomic_load_explicit(&journal->job->rollbacks->pauses_ended, memory_order_relaxed),
                      .is_update = (old.data && !deletes) || origin->is_part,
                      .is_part = origin->is_part,
                      .is_void = journal->is_restoring };
    mr_copy(added + 1, key.data, key.size);
    mr_copy((char *)(added + 1) + key.size, old.data, old.size);
    journal->newer.size += size_of(added);
    origin->is_part |= journal->is_replaying;
}

static mr_bytes key_of(const entry *at)
{
    return (mr_bytes){ (const char *)(at + 1), at->key_size };
}

static mr_bytes old_row_of(const entry *at)
{
    return at->old_size == NO_ROW ? (mr_bytes){ 0 } : (mr_bytes){ key_of(at).data + at->key_size, at->old_size };
}

static mr_key key_of_record(const record_id *record)
{
    return mr_key_of((mr_bytes){ (const char *)record, sizeof *record });
}

static bool is_among(const mr_touched *blamed, const record_id *record)
{
    record_id message = { record->partition, record->offset, record->arrival_us };
    return mr_touched_find(blamed, key_of_record(record)) || mr_touched_find(blamed, key_of_record(&message));
}

static mr_origin origin_of(const entry *at)
{
    return (mr_origin){ at->record.partition, at->record.offset,      at->record.arrival_us,
                        at->sent_us,          .is_part = at->is_part, .id = at->record.id };
}

/* Gives each key of a blamed update the row that it had before, and copies of its entries from that one on. If that row
 * is from an update which is not known to be good, the key gets its origin too. `doubtful` collects those. */
static void find_blamed(mr_journal *journal, mr_buf *half, const mr_touched *blamed, int64_t first_us,
                        mr_touched *doubtful)
{
    uint32_t pauses_ended = (uint32_t)atomic_load(&journal->job->rollbacks->pauses_ended);
    for (size_t at = 0; at < half->size;) {
        entry *next = (entry *)(half->data + at);
        at += size_of(next);
        bool is_blamed =
            next->record.arrival_us >= first_us && next->is_update && !next->is_void && is_among(blamed, &next->record);
        if (!is_blamed && !journal->keys.count && next->pauses_ended != pauses_ended)
            continue;
        mr_key key = mr_key_of(key_of(next));
        mr_touched_key *found = mr_touched_find(&journal->keys, key);
        if (!found && is_blamed) {
            const mr_touched_key *earlier = mr_touched_find(doubtful, key);
            found = mr_touched_add(&journal->keys, key, old_row_of(next));
            found->origin = earlier ? earlier->origin : (mr_origin){ 0 };
        }
        if (found) {
            next->is_void |= is_blamed;
            mr_buf_append(&found->row, next, size_of(next));
            next->is_void = true;
        } else if (!next->is_void && next->pauses_ended == pauses_ended) {
            mr_touched_add(doubtful, key, MR_BYTES(""))->origin = next->is_update ? origin_of(next) : (mr_origin){ 0 };
        }
    }
}

/* An entry's own row is the next entry's old one. The later records may have failed only because of the first. An
 * earlier one may have been replaced before it could fail, so its row comes as a new one, which can be blamed in its
 * turn. */
static void roll_back_key(mr_journal *journal, mr_op *op, const mr_table_rows *rows, const mr_touched_key *key,
                          mr_ctx *ctx)
{
    ctx->state.key = key->key;
    ctx->eval.now_us = mr_clock_now_us(journal->job->config.clock);
    ctx->origin = (mr_origin){ .arrival_us = ctx->eval.now_us, .id = mr_id_combine(key->key.hash, mr_monotonic_ns()) };
    mr_bytes newest = rows->get(op, ctx);
    journal->is_restoring = true;
    if (key->origin.partition) {
        rows->set(op, (mr_bytes){ 0 }, ctx);
        ctx->origin = key->origin;
    }
    rows->set(op, key->given, ctx);
    journal->is_restoring = false;
    journal->is_replaying = journal->marks_replays;
    mr_laps laps = mr_laps_begin(ctx);
    for (size_t at = 0; at < key->row.size; mr_laps_next(&laps, NULL, 0)) {
        const entry *later = (const entry *)(key->row.data + at);
        at += size_of(later);
        ctx->origin = origin_of(later);
        if (!later->is_void)
            rows->set(op, at < key->row.size ? old_row_of((const entry *)(key->row.data + at)) : newest, ctx);
    }
    journal->is_replaying = false;
}

/* The record may have yet to reach this table, or this worker's part of it, so the table first takes all that was read.
 */
void mr_journal_roll_back(mr_journal *journal, mr_op *op, const mr_table_rows *rows, mr_ctx *ctx)
{
    mr_keyed_stage *keyed = mr_keyed_stage_of(mr_keyed_fiber_of(ctx));
    if (MR_LIKELY(!atomic_load(&journal->is_blamed)) || keyed->stage.has_stopped || !mr_keyed_is_settled(keyed))
        return;
    mr_job *job = journal->job;
    mr_stage *stage = &keyed->stage;
    mr_arena_reset(&ctx->arena);
    mr_stage_set_busy(stage, true);
    mr_touched blamed = { 0 }, doubtful = { 0 };
    int64_t first_us = INT64_MAX;
    pthread_mutex_lock(&job->lock);
    size_t count = journal->blamed.size / sizeof(record_id);
    for (size_t i = 0; i < count; i++) {
        const record_id *record = (const record_id *)journal->blamed.data + i;
        mr_touched_add(&blamed, key_of_record(record), MR_BYTES(""));
        first_us = MR_MIN(first_us, record->arrival_us);
    }
    journal->blamed.size = 0;
    atomic_store(&journal->is_blamed, false);
    pthread_mutex_unlock(&job->lock);

    find_blamed(journal, &journal->older, &blamed, first_us, &doubtful);
    find_blamed(journal, &journal->newer, &blamed, first_us, &doubtful);
    mr_touched_free(&doubtful);
    mr_touched_free(&blamed);
    mr_laps laps = mr_laps_begin(ctx);
    for (const mr_touched_key *key = journal->keys.first; key; key = key->next, mr_laps_next(&laps, NULL, 0))
        roll_back_key(journal, op, rows, key, ctx);
    mr_touched_free(&journal->keys);
    mr_outputs_end_step(mr_chain_fiber_of(ctx));
    atomic_fetch_add(&job->rollbacks->blames_answered, count);
    mr_worker_did_work(stage->worker);
}

static bool reads_table(const mr_job *job, uint32_t stage, const mr_origin *origin)
{
    const mr_node *node = job->topology.stages[stage].heads[0];
    if (!mr_node_is_table(node))
        return false;
    while (node->input_count)
        node = node->inputs[0];
    return node->scan->table == origin->partition->table;
}

/* A table keeps its old row in place of one that fails in its own stage. That is enough, unless the record has changed
 * another key too, or the query reads the table twice. */
static bool is_whole_in_table(const mr_stage *stage, const mr_origin *origin)
{
    const mr_job *job = stage->worker->job;
    const mr_node **ends = job->rollbacks->ends;
    uint32_t own = stage->plan->index;
    bool is_whole = !origin->is_part;
    for (uint32_t i = 0; is_whole && i < job->topology.stage_count; i++)
        is_whole = ends[i] != ends[own] || reads_table(job, i, origin) == (i == own);
    return is_whole;
}

void mr_blame(mr_stage *stage, const mr_origin *origin, const mr_error *why)
{
    mr_job *job = stage->worker->job;
    mr_rollbacks *self = job->rollbacks;
    if (job->config.is_partial && origin->is_part && origin->partition)
        job->config.hooks->half_update_failed(job, origin, why);
    const mr_node *end = self && origin->partition ? self->ends[stage->plan->index] : NULL;
    if (!end || is_whole_in_table(stage, origin))
        return;
    record_id record = { origin->partition, origin->offset, origin->arrival_us, origin->id };
    uint32_t workers = job->config.worker_count, told = 0;
    pthread_mutex_lock(&job->lock);
    for (uint32_t i = 0; i < job->topology.stage_count * workers; i++) {
        mr_journal *journal = &self->journals[i];
        if (!journal->job || self->ends[i / workers] != end || !reads_table(job, i / workers, origin))
            continue;
        atomic_fetch_add(&self->blames_made, 1);
        mr_buf_append(&journal->blamed, &record, sizeof record);
        atomic_store(&journal->is_blamed, true);
        told++;
    }
    pthread_mutex_unlock(&job->lock);
    if (told) {
        want_pause(job);
        mr_job_wake_workers(job);
    }
}

/* If the refused row is all that the record changed, the sink has the old one in its place. */
void mr_blame_for_sink(mr_worker *worker, const mr_query *query, const mr_origin *origin, const mr_error *why)
{
    const mr_job *job = worker->job;
    if (!origin->is_part || query->root->sink->mode != MR_MODE_UPSERT)
        return;
    mr_stage *stage = worker->stages[mr_topology_stage_of(&job->topology, query->root->inputs[0])];
    mr_origin own = *origin;
    own.id = mr_needs_row_ids(query->root) ? 0 : own.id; /* The sink has given the row another. */
    if (!stage->has_stopped)
        mr_blame(stage, &own, why);
}

uint64_t mr_blames_made(const mr_job *job)
{
    return job->rollbacks ? atomic_load(&job->rollbacks->blames_made) : 0;
}

uint64_t mr_blames_answered(const mr_job *job)
{
    return job->rollbacks ? atomic_load(&job->rollbacks->blames_answered) : 0;
}

/* An operator that waits for whole steps has made its blames by the time that its rows arrive. */
bool mr_parts_may_be_rolled_back(const mr_op *changes)
{
    const mr_job *job = mr_worker_current()->job;
    uint32_t own = mr_topology_stage_of(&job->topology, changes->node);
    bool may = job->rollbacks && job->rollbacks->ends[own];
    for (uint32_t i = 0; may && i < own; i++)
        may = job->rollbacks->ends[i] != changes->node || job->topology.stages[i].heads[0]->steps != MR_STEPS_WHOLE;
    return may;
}

bool mr_source_takes_part_in_pauses(const mr_stage *source)
{
    const mr_rollbacks *self = source->worker->job->rollbacks;
    return self && self->is_awaited[source->plan->index];
}

/* A blame is made by a busy stage and answered by one. So a blame that the walk could miss changes the count. */
static bool is_settled(const mr_job *job)
{
    uint64_t answered = mr_blames_answered(job);
    for (uint32_t i = 0; i < job->topology.stage_count; i++)
        if (job->rollbacks->is_awaited[i] && !mr_stage_is_idle_everywhere(job, i))
            return false;
    return mr_blames_made(job) == answered;
}

/* The lock keeps a worker that was slow to look from ending the next pause. */
static void end_pause(mr_job *job, uint64_t pause)
{
    mr_rollbacks *self = job->rollbacks;
    if (atomic_load(&self->paused_count) < self->source_count || !is_settled(job))
        return;
    pthread_mutex_lock(&job->lock);
    if (atomic_load(&self->pauses_ended) < pause) {
        atomic_store(&self->paused_count, 0);
        atomic_store(&self->settled_epoch, atomic_load(&job->epochs.current));
        atomic_store(&self->pauses_ended, pause);
    }
    pthread_mutex_unlock(&job->lock);
    mr_job_wake_workers(job);
}

uint64_t mr_source_review_pause(mr_stage *source, mr_source_pause *pause, uint64_t epoch)
{
    mr_job *job = source->worker->job;
    mr_rollbacks *self = job->rollbacks;
    if (!pause->awaited && atomic_load(&self->settled_epoch) <= source->epoch &&
        (epoch > source->epoch || atomic_load(&self->pauses_wanted) > atomic_load(&self->pauses_ended))) {
        pause->awaited = want_pause(job);
        atomic_fetch_add(&self->paused_count, 1);
    }
    if (atomic_load(&self->pauses_ended) < pause->awaited)
        end_pause(job, pause->awaited);
    if (atomic_load(&self->pauses_ended) < pause->awaited) {
        mr_worker_note_waiting(source->worker, mr_monotonic_ns() + MR_SETTLE_POLL_NS);
    } else if (pause->awaited) {
        pause->awaited = 0;
        source->worker->progress++;
    }
    uint64_t settled_epoch = pause->awaited ? 0 : atomic_load(&self->settled_epoch);
    pause->forbids_reading = pause->awaited || settled_epoch > source->epoch;
    return settled_epoch;
}
