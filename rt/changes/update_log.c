/* A changing table's log of its recent updates, each with the row that it replaced. The log is only in memory. */
#include "rt/changes/rollback_state.h"
#include "rt/keyed/stage.h"
#include "rt/row_ids.h"

enum { HALF_BYTES = 2 << 20 };
#define NO_ROW UINT32_MAX

/* One update. Its key and the row that it replaced follow, padded to 8 bytes. */
typedef struct {
    mr_record_id record;
    int64_t sent_us;
    uint32_t key_size, old_size;
    uint32_t pauses_ended; /* As of the update. The update is known to have succeeded once another pause has ended. */
    bool is_update, is_part;
    bool is_void; /* The update has been taken back, or is itself a restore. */
} entry;

mr_update_log *mr_update_log_of(const mr_op *op)
{
    const mr_worker *worker = mr_worker_current();
    const mr_job *job = worker->job;
    if (!job->rollbacks)
        return NULL;
    size_t stage = mr_topology_stage_of(&job->topology, op->node);
    mr_update_log *log = &job->rollbacks->logs[stage * job->config.worker_count + worker->index];
    log->gives_row_ids = mr_needs_row_ids(op->node->query->root);
    return log->job ? log : NULL;
}

static void drop_older_half(mr_update_log *log)
{
    uint64_t ended = atomic_load(&log->job->rollbacks->pauses_ended);
    if (ended < log->pause_after_older) {
        mr_request_source_pause(log->job);
        return;
    }
    mr_buf spare = log->older;
    log->older = log->newer;
    log->newer = spare;
    log->newer.size = 0;
    log->pause_after_older = ended + 1;
}

static size_t size_of(const entry *at)
{
    return (sizeof *at + at->key_size + (at->old_size == NO_ROW ? 0 : at->old_size) + 7) & ~(size_t)7;
}

void mr_update_log_add(mr_update_log *log, mr_bytes old, bool deletes, mr_ctx *ctx)
{
    mr_origin *origin = &ctx->origin;
    mr_bytes key = ctx->state.key.bytes;
    if (!origin->is_part && !log->is_restoring)
        origin->id =
            log->gives_row_ids ? mr_id_combine(mr_origin_id(origin), ctx->state.key.hash) : ctx->state.key.hash;
    if (MR_UNLIKELY(log->newer.size >= HALF_BYTES))
        drop_older_half(log);
    entry *added = (entry *)mr_buf_reserve(&log->newer, sizeof *added + key.size + old.size + 7);
    *added = (entry){ { origin->partition, origin->offset, origin->arrival_us, origin->id },
                      origin->sent_us,
                      (uint32_t)key.size,
                      old.data ? (uint32_t)old.size : NO_ROW,
                      (uint32_t)atomic_load_explicit(&log->job->rollbacks->pauses_ended, memory_order_relaxed),
                      .is_update = (old.data && !deletes) || origin->is_part,
                      .is_part = origin->is_part,
                      .is_void = log->is_restoring };
    mr_copy(added + 1, key.data, key.size);
    mr_copy((char *)(added + 1) + key.size, old.data, old.size);
    log->newer.size += size_of(added);
    origin->is_part |= log->is_replaying;
}

static mr_bytes key_of(const entry *at)
{
    return (mr_bytes){ (const char *)(at + 1), at->key_size };
}

static mr_bytes old_row_of(const entry *at)
{
    return at->old_size == NO_ROW ? (mr_bytes){ 0 } : (mr_bytes){ key_of(at).data + at->key_size, at->old_size };
}

static mr_key key_of_record(const mr_record_id *record)
{
    return mr_key_of((mr_bytes){ (const char *)record, sizeof *record });
}

static bool is_among(const mr_touched *blamed, const mr_record_id *record)
{
    mr_record_id message = { record->partition, record->offset, record->arrival_us };
    return mr_touched_find(blamed, key_of_record(record)) || mr_touched_find(blamed, key_of_record(&message));
}

static mr_origin origin_of(const entry *at)
{
    return (mr_origin){ at->record.partition, at->record.offset,      at->record.arrival_us,
                        at->sent_us,          .is_part = at->is_part, .id = at->record.id };
}

/* Adds each key of a blamed update to log->keys, with the row to restore and copies of the key's entries from that
 * update on. If the row to restore came from an update that may yet fail, the key also gets that update's origin.
 * `unconfirmed` collects those origins by key. */
static void find_blamed(mr_update_log *log, mr_buf *half, const mr_touched *blamed, int64_t first_us,
                        mr_touched *unconfirmed)
{
    uint32_t pauses_ended = (uint32_t)atomic_load(&log->job->rollbacks->pauses_ended);
    for (size_t at = 0; at < half->size;) {
        entry *next = (entry *)(half->data + at);
        at += size_of(next);
        bool is_blamed =
            next->record.arrival_us >= first_us && next->is_update && !next->is_void && is_among(blamed, &next->record);
        if (!is_blamed && !log->keys.count && next->pauses_ended != pauses_ended)
            continue;
        mr_key key = mr_key_of(key_of(next));
        mr_touched_key *found = mr_touched_find(&log->keys, key);
        if (!found && is_blamed) {
            const mr_touched_key *earlier = mr_touched_find(unconfirmed, key);
            found = mr_touched_add(&log->keys, key, old_row_of(next));
            found->origin = earlier ? earlier->origin : (mr_origin){ 0 };
        }
        if (found) {
            next->is_void |= is_blamed;
            mr_buf_append(&found->row, next, size_of(next));
            next->is_void = true;
        } else if (!next->is_void && next->pauses_ended == pauses_ended) {
            mr_touched_add(unconfirmed, key, MR_BYTES(""))->origin =
                next->is_update ? origin_of(next) : (mr_origin){ 0 };
        }
    }
}

/* Restores the key's row, and then applies the key's later updates again, since they may have failed only because of
 * the blamed one. The row that an entry wrote is the next entry's old row. A restored row that may yet fail is deleted
 * and inserted under its own origin, so that it can be blamed in turn. */
static void roll_back_key(mr_update_log *log, mr_op *op, const mr_table_rows *rows, const mr_touched_key *key,
                          mr_ctx *ctx)
{
    ctx->state.key = key->key;
    ctx->eval.now_us = mr_clock_now_us(log->job->config.clock);
    ctx->origin = (mr_origin){ .arrival_us = ctx->eval.now_us, .id = mr_id_combine(key->key.hash, mr_monotonic_ns()) };
    mr_bytes newest = rows->get(op, ctx);
    log->is_restoring = true;
    if (key->origin.partition) {
        rows->set(op, (mr_bytes){ 0 }, ctx);
        ctx->origin = key->origin;
    }
    rows->set(op, key->given, ctx);
    log->is_restoring = false;
    log->is_replaying = log->marks_replays;
    mr_laps laps = mr_laps_begin(ctx);
    for (size_t at = 0; at < key->row.size; mr_laps_next(&laps, NULL, 0)) {
        const entry *later = (const entry *)(key->row.data + at);
        at += size_of(later);
        ctx->origin = origin_of(later);
        if (!later->is_void)
            rows->set(op, at < key->row.size ? old_row_of((const entry *)(key->row.data + at)) : newest, ctx);
    }
    log->is_replaying = false;
}

/* The rollback waits until the table has taken every record that was read, since a blamed record may not have reached
 * this table, or this worker, yet. */
void mr_update_log_roll_back(mr_update_log *log, mr_op *op, const mr_table_rows *rows, mr_ctx *ctx)
{
    mr_keyed_stage *keyed = mr_keyed_stage_of(mr_keyed_fiber_of(ctx));
    if (MR_LIKELY(!atomic_load(&log->is_blamed)) || keyed->stage.has_stopped || !mr_keyed_is_settled(keyed))
        return;
    mr_job *job = log->job;
    mr_stage *stage = &keyed->stage;
    mr_arena_reset(&ctx->arena);
    mr_stage_set_busy(stage, true);
    mr_touched blamed = { 0 }, unconfirmed = { 0 };
    int64_t first_us = INT64_MAX;
    pthread_mutex_lock(&job->lock);
    size_t count = log->blamed.size / sizeof(mr_record_id);
    for (size_t i = 0; i < count; i++) {
        const mr_record_id *record = (const mr_record_id *)log->blamed.data + i;
        mr_touched_add(&blamed, key_of_record(record), MR_BYTES(""));
        first_us = MR_MIN(first_us, record->arrival_us);
    }
    log->blamed.size = 0;
    atomic_store(&log->is_blamed, false);
    pthread_mutex_unlock(&job->lock);

    find_blamed(log, &log->older, &blamed, first_us, &unconfirmed);
    find_blamed(log, &log->newer, &blamed, first_us, &unconfirmed);
    mr_touched_free(&unconfirmed);
    mr_touched_free(&blamed);
    mr_laps laps = mr_laps_begin(ctx);
    for (const mr_touched_key *key = log->keys.first; key; key = key->next, mr_laps_next(&laps, NULL, 0))
        roll_back_key(log, op, rows, key, ctx);
    mr_touched_free(&log->keys);
    mr_outputs_end_step(mr_chain_fiber_of(ctx));
    atomic_fetch_add(&job->rollbacks->blames_answered, count);
    mr_worker_did_work(stage->worker);
}
