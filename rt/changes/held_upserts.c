/* Stored format, in MR_SPACE_EMITTED, under the key of its key group's held rows (rt/time/stored_rows.h):
 *
 *     the row's key  ─►  a hash of the columns and its origin's id in 8 bytes each, 1 for a row or 0 for a delete, the
 * packed row */
#include "rt/changes/held_upserts.h"

#include <stdlib.h>

#include "rt/ops/changing/touched.h"
#include "rt/ops/spaces.h"
#include "rt/row_ids.h"
#include "rt/time/stored_rows.h"
#include "state/format.h"

enum { ID_AT = 8, HAS_ROW_AT = 16, HEAD_SIZE = 17 };

/* In both sets, a key's `row` is its stored value, and `given` is the packed row that it had before. */
struct mr_held_upserts {
    mr_op *op;
    mr_worker *worker;
    uint64_t columns;
    mr_touched open, sealed;
    uint64_t commits_at_seal;
    bool is_restored;
};

/* A result that only appends is not held, since a replay writes each of its keys again. Nor is the console's, since the
 * next run has a terminal of its own. */
bool mr_holds_upserts(const mr_job *job, const mr_query *query)
{
    const mr_output *output = query->root->sink;
    return (job->config.remote || job->config.is_partial) && job->topology.graph->streaming &&
           output->mode == MR_MODE_UPSERT && !output->by_epoch && query->root->inputs[0]->operator_id &&
           strcmp(output->table->connector, "console") != 0;
}

bool mr_job_holds_upserts(const mr_job *job)
{
    for (uint32_t i = 0; i < job->topology.graph->query_count; i++)
        if (mr_holds_upserts(job, job->topology.graph->queries[i]))
            return true;
    return false;
}

bool mr_explain_edit_after_crash(const mr_query *query, mr_error *err)
{
    mr_error_set(err, MR_FAULT_USAGE, query->root->where, "cannot change the columns of table \"%s\" after a crash",
                 query->root->sink->table->name);
    mr_error_cause(err, "The checkpoint has rows with the earlier columns, which that table may still need.");
    return mr_error_hint(err, "Run the earlier query until it has caught up, stop it, and then change it.");
}

mr_held_upserts *mr_held_upserts_open(mr_op *op)
{
    mr_worker *worker = mr_worker_current();
    if (op->node != op->node->query->root->inputs[0] || !mr_holds_upserts(worker->job, op->node->query))
        return NULL;
    mr_held_upserts *self = MR_NEW(mr_held_upserts);
    *self = (mr_held_upserts){ op, worker };
    self->columns = mr_key_of(mr_bytes_of(mr_type_ddl(&self->open.arena, op->node->schema))).hash;
    return self;
}

void mr_held_upserts_add(mr_held_upserts *self, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    mr_buf given = { .arena = &ctx->arena };
    if (before)
        mr_pack_row(&given, self->op->node->schema, NULL, before);
    mr_touched_key *entry =
        mr_touched_add(&self->open, ctx->state.key, before ? mr_buf_bytes(&given) : (mr_bytes){ 0 });
    entry->origin = ctx->origin;
    entry->origin.is_part = false; /* The record is committed by the time that the sink could refuse the row. */
    entry->origin.id = mr_origin_id(&ctx->origin);
    if (self->worker->job->config.is_partial)
        entry->origin.partition = NULL; /* A task may forget another task's partitions. */
    entry->has_row = after;
    entry->row.size = 0;
    mr_le64_store(mr_buf_reserve(&entry->row, HEAD_SIZE), self->columns);
    mr_le64_store(entry->row.data + ID_AT, entry->origin.id);
    entry->row.size = HAS_ROW_AT;
    mr_buf_byte(&entry->row, entry->has_row ? 1 : 0);
    mr_pack_row(&entry->row, self->op->node->schema, NULL, after ? after : before);
}

static mr_bytes packed_row_of(const mr_touched_key *entry)
{
    return (mr_bytes){ entry->row.data + HEAD_SIZE, entry->row.size - HEAD_SIZE };
}

static mr_section section_of(const mr_held_upserts *self, size_t group, mr_ctx *ctx)
{
    ctx->state.key = mr_key_of_held_rows(group);
    return (mr_section){ self->op->state, ctx, MR_SPACE_EMITTED };
}

static void restore_group(mr_held_upserts *self, size_t group, mr_ctx *ctx)
{
    mr_section rows = section_of(self, group, ctx);
    int64_t now_us = mr_clock_now_us(self->worker->job->config.clock);
    for (mr_scan scan = mr_scan_all(&rows); mr_scan_next(&scan);) {
        if (mr_le64_load(scan.at.value.data) != self->columns) {
            mr_explain_edit_after_crash(self->op->node->query, &ctx->error);
            mr_abort(ctx);
        }
        mr_touched_key *entry = mr_touched_add(&self->sealed, mr_key_of(scan.at.subkey), (mr_bytes){ 0 });
        if (entry->row.size)
            continue; /* The key has a newer row. */
        mr_buf_append(&entry->row, scan.at.value.data, scan.at.value.size);
        entry->origin = (mr_origin){ .arrival_us = now_us, .id = mr_le64_load(scan.at.value.data + ID_AT) };
        entry->has_row = scan.at.value.data[HAS_ROW_AT];
    }
}

static void write_sealed(mr_held_upserts *self, mr_ctx *ctx)
{
    mr_arena_reset(&ctx->arena);
    mr_laps laps = mr_laps_begin(ctx);
    for (const mr_touched_key *entry = self->sealed.first; entry; entry = entry->next, mr_laps_next(&laps, NULL, 0)) {
        if (!entry->row.size)
            continue;
        mr_section rows = section_of(self, mr_key_group(entry->key.hash), ctx);
        mr_section_delete(&rows, entry->key.bytes);
        mr_bytes packed = packed_row_of(entry);
        ctx->state.key = entry->key;
        ctx->origin = entry->origin;
        ctx->is_delete = !entry->has_row;
        mr_emit(self->op, mr_unpack_row(&packed, self->op->node->schema, &ctx->arena), ctx);
        ctx->is_delete = false;
    }
    mr_touched_clear(&self->sealed);
    mr_worker_did_work(self->worker);
}

static bool is_unchanged(const mr_touched_key *entry)
{
    return entry->has_row ? entry->given.data && mr_bytes_equal(entry->given, packed_row_of(entry))
                          : !entry->given.data;
}

/* An epoch begins only when the last has committed. The first one's rows wait for it too, as it fences older runs. */
void mr_held_upserts_pass_barrier(mr_held_upserts *self, uint64_t store_epoch, mr_ctx *ctx)
{
    const mr_job *job = self->worker->job;
    if (self->sealed.count)
        write_sealed(self, ctx);
    mr_touched empty = self->sealed;
    self->sealed = self->open;
    self->open = empty;
    self->commits_at_seal = atomic_load(&job->checkpointer.commit_count);
    for (mr_touched_key *entry = self->sealed.first; entry; entry = entry->next, mr_pause(ctx)) {
        mr_section rows = section_of(self, mr_key_group(entry->key.hash), ctx);
        if (is_unchanged(entry))
            entry->row.size = 0;
        else
            mr_section_put(&rows, entry->key.bytes, mr_buf_bytes(&entry->row));
    }
    for (uint32_t group = 0; !self->is_restored && job->manifest->metadata_count && group < MR_KEY_GROUPS; group++)
        if (mr_key_group_owner(group, job->config.worker_count) == self->worker->index)
            restore_group(self, group, ctx);
    self->is_restored = true;
}

void mr_held_upserts_write_committed(mr_held_upserts *self, mr_ctx *ctx)
{
    if (self->sealed.count && !mr_chain_fiber_of(ctx)->stage->has_stopped &&
        atomic_load(&self->worker->job->checkpointer.commit_count) > self->commits_at_seal)
        write_sealed(self, ctx);
}

void mr_held_upserts_close(mr_held_upserts *self)
{
    mr_touched_free(&self->open);
    mr_touched_free(&self->sealed);
    free(self);
}
