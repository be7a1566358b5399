/* A task's commit: its held output, its state's changes and its manifest, in one transaction. */
#include "cluster/member.h"
#include "rt/rejects/bad_rows.h"
#include "rt/rejects/rejects.h"

enum { HELD_BYTES_KEPT_MAX = 4 << 20 };

void mr_held_add(mr_held_output *held, uint64_t epoch, mr_bytes row)
{
    mr_buf *rows = &held->rows[epoch % 2];
    size_t before = rows->size;
    mr_chunk_add_row(rows, row);
    atomic_fetch_add(&held->task->output.bytes, rows->size - before);
}

static mr_written hold_row(mr_writer *writer, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                           mr_error *err)
{
    mr_held_output *held = MR_CONTAINER(writer, mr_held_output, writer);
    mr_buf encoded = { .arena = arena };
    if (!mr_txn_rows_encode(&held->destination->kafka, held->destination->message_bytes_max, row, arena, &encoded, err))
        return MR_WRITE_BAD;
    mr_held_add(held, writer->epoch, mr_buf_bytes(&encoded));
    writer->settled = ++writer->accepted;
    return MR_WRITE_OK;
}

static mr_writer *open_writer(mr_sink *sink, uint32_t worker, mr_error *err)
{
    return &((mr_held_output *)sink)->writer;
}

void mr_held_outputs_create(mr_cluster_task *task)
{
    const mr_cluster *cluster = task->cluster;
    task->output.held = MR_ARENA_ARRAY(&task->arena, mr_held_output, cluster->exactly_once_sink_count + 1);
    task->output.loads = MR_ARENA_ARRAY(&task->arena, mr_txn_rows, cluster->exactly_once_sink_count + 1);
    for (uint32_t i = 0; i <= cluster->exactly_once_sink_count; i++) {
        const mr_exactly_once_sink *destination = i ? &cluster->exactly_once_sinks[i - 1] : NULL;
        task->output.held[i] =
            (mr_held_output){ { .open_writer = open_writer }, { .write = hold_row }, task, destination };
        task->output.loads[i].sink = destination ? &destination->kafka : NULL;
    }
}

void mr_held_outputs_free(mr_cluster_task *task)
{
    for (uint32_t i = 0; i <= task->cluster->exactly_once_sink_count; i++) {
        mr_buf_free(&task->output.held[i].rows[0]);
        mr_buf_free(&task->output.held[i].rows[1]);
        mr_buf_free(&task->output.loads[i].verdicts);
    }
}

typedef struct {
    mr_cluster_task *task;
    mr_job *job;
    mr_metadata *metadata;
    uint32_t end_entry; /* The index of the entry for the changelog's end, which only the broker can tell. */
    mr_buf bytes;
} commit;

static void add_all(mr_metadata *metadata, const mr_metadata *more)
{
    for (const mr_metadata_entry *entry = more->items; entry != more->items + more->count; entry++)
        mr_metadata_add(metadata, entry->owner, entry->name, entry->value);
}

static void add_metadata(commit *self)
{
    const mr_cluster_task *task = self->task;
    const mr_job *job = self->job;
    mr_metadata *metadata = self->metadata;
    add_all(metadata, &task->cluster->contract);
    add_all(metadata, &task->unread_positions);
    for (uint32_t i = 0; i < task->cluster->routes->repartition_topic_count; i++)
        add_all(metadata, &task->input_gates[i].metadata);
    mr_metadata_add(metadata, MR_CLUSTER_METADATA, "instance", task->changelog.instance);
    mr_metadata_add(metadata, MR_CLUSTER_METADATA, "committed at", mr_clock_now_us(job->config.clock));
    mr_metadata_add(metadata, MR_CLUSTER_METADATA, "last",
                    atomic_load(&job->epochs.current) == atomic_load(&job->epochs.last));
    mr_metadata_add(metadata, MR_CLUSTER_METADATA, "changelog start", task->changelog.start);
    mr_task_save_end(task, job, metadata);
    self->end_entry = metadata->count;
    mr_metadata_add(metadata, MR_CLUSTER_METADATA, "changelog end", task->changelog.end);
}

static bool send_changes(commit *self, bool *any, mr_error *err)
{
    mr_cluster_task *task = self->task;
    uint64_t position = 0;
    while (mr_store_next_changes(self->job->store, &position, &self->bytes, err)) {
        if (!self->bytes.size)
            return true;
        mr_logged_change change;
        for (mr_bytes rest = mr_buf_bytes(&self->bytes); mr_change_read(&rest, &change); *any = true)
            mr_transactor_send_record(&task->kafka.transactor, task->kafka.changelog_topic, (int32_t)task->hooks.index,
                                      change.key, change.deleted ? (mr_bytes){ 0 } : change.value);
    }
    return false;
}

static mr_transaction_outcome fill(void *context, mr_error *err)
{
    commit *self = context;
    mr_cluster_task *task = self->task;
    mr_transactor *transactor = &task->kafka.transactor;
    for (uint32_t i = 0; i <= task->cluster->exactly_once_sink_count; i++)
        mr_transactor_send_rows(transactor, &task->output.loads[i]);
    bool has_changes = false;
    if (!send_changes(self, &has_changes, err))
        return MR_TRANSACTION_FAILED;
    if (has_changes) {
        mr_transaction_outcome result = mr_transactor_flush(transactor, err);
        if (result != MR_TRANSACTION_DONE)
            return result;
        self->metadata->items[self->end_entry].value = transactor->record_end;
    }
    mr_stored_manifest manifest = mr_store_next_manifest(self->job->store, self->job->checkpointer.saved_epoch + 1,
                                                         self->metadata->items, self->metadata->count);
    mr_manifest_encode(&manifest, &self->bytes);
    mr_transactor_send_record(transactor, task->kafka.tasks_topic, (int32_t)task->hooks.index, MR_MANIFEST_KEY,
                              mr_buf_bytes(&self->bytes));
    return mr_transactor_flush(transactor, err);
}

static void release_held(mr_cluster_task *task, uint64_t epoch)
{
    for (uint32_t i = 0; i <= task->cluster->exactly_once_sink_count; i++) {
        mr_buf *rows = &task->output.held[i].rows[epoch % 2];
        atomic_fetch_sub(&task->output.bytes, rows->size);
        if (rows->capacity > HELD_BYTES_KEPT_MAX)
            mr_buf_free(rows);
        rows->size = 0;
        task->output.held[i].sink.publishing.published = ++task->output.held[i].sink.publishing.sealed;
    }
}

bool mr_task_commit(mr_job_hooks *hooks, mr_job *job, mr_metadata *metadata, mr_error *err)
{
    mr_cluster_task *task = (mr_cluster_task *)hooks;
    uint64_t epoch = atomic_load(&job->epochs.current);
    uint32_t load_count = task->cluster->exactly_once_sink_count + 1;
    commit self = { task, job, metadata };
    add_metadata(&self);
    for (uint32_t i = 0; i < load_count; i++)
        mr_txn_rows_set(&task->output.loads[i],
                        (mr_committable_rows){ .rows = mr_buf_bytes(&task->output.held[i].rows[epoch % 2]) });
    task->kafka.transactor.job = (mr_job_link){ .refuse = mr_job_refuse, .context = job };
    bool committed = mr_rejects_sync(job->config.rejects, err) &&
                     mr_transactor_run(&task->kafka.transactor, task->output.loads, load_count, fill, &self, err);
    mr_buf_free(&self.bytes);
    if (!committed)
        return false;
    task->changelog.end = metadata->items[self.end_entry].value;
    for (uint32_t i = 0; i < task->cluster->routes->repartition_topic_count; i++)
        task->input_gates[i].committed = task->input_gates[i].position;
    release_held(task, epoch);
    mr_job_wake_workers(job);
    return true;
}
