/* The folder "undo" of a checkpoint has files named for a HASH: that of the query's name, a hyphen, and that of its
 * columns and key. Stored format:
 *
 *     HASH.WORKER.PARITY    a worker's notes in an odd or an even epoch. Only two epochs can be uncommitted at once
 *     HASH                  the first note of each key, from an earlier run
 *     HASH.WORKER.boot      the kernel's boot id, while that worker's notes are not synced
 *
 * A file is its epoch in 8 bytes, and then notes, up to the first whose checksum is wrong. A note is a checksum of 8
 * bytes that takes in the epoch; a varint size; a varint key size; the key; 1 if it had a row, or else 0; the row. */
#include "rt/changes/undo_log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/varint.h"
#include "rt/changes/held_upserts.h"
#include "rt/ops/changing/touched.h"
#include "rt/worker.h"
#include "state/format.h"

enum { WORD = 8, FIRST_CAPACITY = 64 << 10, BOOT_ID_BYTES_MAX = 256 };

typedef struct {
    int fd;
    char *bytes;
    size_t capacity;
} mapped_file;

struct mr_undo_log {
    mr_op *op;
    mapped_file files[2];
    char *boot_path; /* Or NULL. */
    uint64_t epoch;  /* Of the store: the one that the next row belongs to. */
    size_t size;
    mr_buf note;
    mr_touched
        unconfirmed; /* `given` is the rest of a note after its key. `has_row` says that it has been written since. */
};

static bool needs_log(const mr_job *job, const mr_query *query)
{
    const mr_output *output = query->root->sink;
    return job->config.checkpoint && job->topology.graph->streaming && output->mode == MR_MODE_UPSERT &&
           !output->by_epoch && !mr_holds_upserts(job, query);
}

static const char *name_of(const mr_query *query, mr_arena *arena)
{
    const mr_output *output = query->root->sink;
    uint64_t hash = mr_key_of(mr_bytes_of(mr_type_ddl(arena, output->schema))).hash;
    for (uint32_t i = 0; i < output->key_count; i++)
        hash = mr_id_combine(hash, output->key[i]);
    return mr_arena_format(arena, "%016" PRIx64 "-%016" PRIx64, mr_key_of(mr_bytes_of(query->name)).hash, hash);
}

static void append_note(mr_buf *out, uint64_t epoch, mr_bytes body)
{
    mr_le64_store(mr_buf_reserve(out, WORD), mr_id_combine(epoch, mr_key_of(body).hash));
    out->size += WORD;
    mr_varint_append(out, body.size);
    mr_buf_append(out, body.data, body.size);
}

static mr_buf begin_body(mr_bytes key, mr_arena *arena)
{
    mr_buf body = { .arena = arena };
    mr_varint_append(&body, key.size);
    mr_buf_append(&body, key.data, key.size);
    return body;
}

static mr_bytes body_of(const mr_touched_key *entry, mr_arena *arena)
{
    mr_buf body = begin_body(entry->key.bytes, arena);
    mr_buf_append(&body, entry->given.data, entry->given.size);
    return mr_buf_bytes(&body);
}

/* Adds the file's notes, if it is of that epoch. With a worker, only those of the keys that it owns. */
static bool read_notes(const char *path, uint64_t epoch, const mr_worker *worker, mr_touched *keys, mr_error *err)
{
    mr_buf contents = { 0 };
    bool read = mr_file_read(path, SIZE_MAX / 2, &contents, err);
    mr_bytes rest = mr_buf_bytes(&contents), word, body, key_bytes;
    bool is_of_epoch = read && mr_bytes_read(&rest, WORD, &word) && mr_le64_load(word.data) == epoch;
    for (uint64_t size; is_of_epoch && mr_bytes_read(&rest, WORD, &word) && mr_varint_read(&rest, &size) &&
                        mr_bytes_read(&rest, size, &body) &&
                        mr_le64_load(word.data) == mr_id_combine(epoch, mr_key_of(body).hash) &&
                        mr_varint_read(&body, &size) && mr_bytes_read(&body, size, &key_bytes);) {
        mr_key key = mr_key_of(key_bytes);
        if (!worker || mr_key_group_owner(mr_key_group(key.hash), worker->job->config.worker_count) == worker->index)
            mr_touched_add(keys, key, body);
    }
    mr_buf_free(&contents);
    return read;
}

static bool gather_notes(mr_job *job, const char *folder, const char *name, struct dirent **files, int count,
                         mr_error *err)
{
    mr_touched keys = { 0 };
    uint64_t first = job->manifest->epoch + 1;
    bool ok = true;
    for (uint64_t epoch = first; epoch <= first + 1; epoch++)
        for (int i = 0; ok && i < count; i++)
            if (strncmp(files[i]->d_name, name, strlen(name)) == 0)
                ok = read_notes(mr_arena_format(&keys.arena, "%s/%s", folder, files[i]->d_name), epoch, NULL, &keys,
                                err);
    mr_buf gathered = { 0 };
    mr_le64_store(mr_buf_reserve(&gathered, WORD), first);
    gathered.size = WORD;
    for (const mr_touched_key *entry = keys.first; entry; entry = entry->next)
        append_note(&gathered, first, body_of(entry, &keys.arena));
    ok = ok && mr_file_replace_private(mr_arena_format(&keys.arena, "%s/%s", folder, name), mr_buf_bytes(&gathered),
                                       !job->config.no_sync, err);
    mr_buf_free(&gathered);
    mr_touched_free(&keys);
    return ok;
}

static int is_listed(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static bool explain_lost_notes(const mr_job *job, const mr_query *query, mr_error *err)
{
    mr_error_set(err, MR_FAULT_USAGE, query->root->where, "cannot tell which rows of table \"%s\" are stale",
                 query->root->sink->table->name);
    mr_error_cause(err,
                   "The machine went down while the last run wrote to it at least once, so the notes in \"%s/undo\" "
                   "may lack its last upserts.",
                   job->config.checkpoint);
    return mr_error_hint(err,
                         "Use a new checkpoint and an empty sink, or pass --allow-state-change to go on with this one. "
                         "Exactly-once delivery, or a checkpoint in a bucket, outlives a machine.");
}

static bool read_boot_id(mr_buf *out, mr_error *err)
{
    return mr_file_read("/proc/sys/kernel/random/boot_id", BOOT_ID_BYTES_MAX, out, err);
}

/* Notes that were not synced are whole if the same kernel still has them. */
static bool check_boot(mr_job *job, const mr_query *query, const char *folder, const char *file, mr_error *err)
{
    mr_buf own = { .arena = &job->arena }, last = { .arena = &job->arena };
    if (fnmatch(mr_arena_format(&job->arena, "%s.*.boot", name_of(query, &job->arena)), file, 0) != 0)
        return true;
    return read_boot_id(&own, err) &&
           mr_file_read(mr_arena_format(&job->arena, "%s/%s", folder, file), BOOT_ID_BYTES_MAX, &last, err) &&
           (mr_bytes_equal(mr_buf_bytes(&own), mr_buf_bytes(&last)) || explain_lost_notes(job, query, err));
}

static bool check_columns(mr_job *job, const mr_query *query, const char *folder, const char *file, mr_error *err)
{
    const char *name = name_of(query, &job->arena);
    if (strncmp(file, name, strcspn(name, "-")) != 0 || strncmp(file, name, strlen(name)) == 0)
        return true;
    mr_touched keys = { 0 };
    const char *path = mr_arena_format(&keys.arena, "%s/%s", folder, file);
    bool fits = read_notes(path, job->manifest->epoch + 1, NULL, &keys, err) &&
                read_notes(path, job->manifest->epoch + 2, NULL, &keys, err) &&
                (!keys.count || mr_explain_edit_after_crash(query, err));
    mr_touched_free(&keys);
    return fits;
}

bool mr_undo_logs_recover(mr_job *job, mr_error *err)
{
    const mr_graph *graph = job->topology.graph;
    const char **names = NULL;
    uint32_t name_count = 0;
    for (uint32_t i = 0; i < graph->query_count; i++)
        if (needs_log(job, graph->queries[i]))
            MR_ARENA_PUSH(&job->arena, names, name_count, name_of(graph->queries[i], &job->arena));
    if (!name_count)
        return true;
    const char *folder = mr_arena_format(&job->arena, "%s/undo", job->config.checkpoint);
    if (!mr_dir_create_private(folder, err))
        return false;
    struct dirent **files;
    int count = scandir(folder, &files, is_listed, alphasort);
    if (count < 0)
        return mr_error_system(err, "could not list \"%s\"", folder);
    bool ok = true;
    for (uint32_t i = 0; i < graph->query_count; i++)
        for (int k = 0; ok && k < count && needs_log(job, graph->queries[i]); k++)
            ok = check_columns(job, graph->queries[i], folder, files[k]->d_name, err) &&
                 (job->config.allow_state_change || check_boot(job, graph->queries[i], folder, files[k]->d_name, err));
    for (uint32_t i = 0; ok && i < name_count; i++)
        ok = gather_notes(job, folder, names[i], files, count, err);
    for (int i = 0; i < count; i++) {
        bool is_gathered = false;
        for (uint32_t k = 0; k < name_count; k++)
            is_gathered |= strcmp(files[i]->d_name, names[k]) == 0;
        const char *path = mr_arena_format(&job->arena, "%s/%s", folder, files[i]->d_name);
        if (ok && !is_gathered && unlink(path) != 0 && errno != ENOENT)
            ok = mr_error_system(err, "could not remove \"%s\"", path);
        free(files[i]);
    }
    free((void *)files);
    return ok;
}

/* The blocks are set aside first, so that a full disk is an error and not a signal. */
static bool grow(mapped_file *file, size_t capacity, mr_error *err)
{
    void *bytes = MAP_FAILED;
    if ((errno = posix_fallocate(file->fd, 0, (off_t)capacity)) == 0)
        bytes = file->bytes ? mremap(file->bytes, file->capacity, capacity, MREMAP_MAYMOVE)
                            : mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (bytes == MAP_FAILED)
        return mr_error_system(err, "could not make room in the checkpoint's undo log");
    file->bytes = bytes;
    file->capacity = capacity;
    return true;
}

static void begin_epoch(mr_undo_log *log, uint64_t epoch)
{
    log->epoch = epoch;
    log->size = WORD;
    mr_le64_store(log->files[epoch % 2].bytes, epoch);
}

bool mr_undo_log_open(mr_op *op, mr_undo_log **out, mr_error *err)
{
    const mr_worker *worker = mr_worker_current();
    const mr_job *job = worker->job;
    if (op->node != op->node->query->root->inputs[0] || !needs_log(job, op->node->query))
        return true;
    mr_undo_log *log = *out = MR_NEW(mr_undo_log);
    *log = (mr_undo_log){ op, { { -1 }, { -1 } } };
    mr_arena *arena = &log->unconfirmed.arena;
    const char *gathered =
        mr_arena_format(arena, "%s/undo/%s", job->config.checkpoint, name_of(op->node->query, arena));
    for (unsigned parity = 0; parity < 2; parity++) {
        const char *path = mr_arena_format(arena, "%s.%u.%u", gathered, worker->index, parity);
        if ((log->files[parity].fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
            return mr_error_system(err, "could not create \"%s\"", path);
        if (!grow(&log->files[parity], FIRST_CAPACITY, err))
            return false;
    }
    mr_buf boot_id = { .arena = arena };
    if (!job->config.no_sync) {
        log->boot_path = mr_format("%s.%u.boot", gathered, worker->index);
        if (!read_boot_id(&boot_id, err) || !mr_file_replace_private(log->boot_path, mr_buf_bytes(&boot_id), true, err))
            return false;
    }
    begin_epoch(log, job->manifest->epoch + 1);
    return read_notes(gathered, log->epoch, worker, &log->unconfirmed, err);
}

static void write_note(mr_undo_log *log, mr_bytes body, mr_ctx *ctx)
{
    mapped_file *file = &log->files[log->epoch % 2];
    log->note.size = 0;
    append_note(&log->note, log->epoch, body);
    size_t end = log->size + log->note.size;
    if (end > file->capacity && !grow(file, 2 * end, &ctx->error))
        mr_abort(ctx);
    memcpy(file->bytes + log->size, log->note.data, log->note.size);
    log->size = end;
}

void mr_undo_log_add(mr_undo_log *log, const mr_value *row, bool had_row, mr_ctx *ctx)
{
    mr_touched_key *unconfirmed = mr_touched_find(&log->unconfirmed, ctx->state.key);
    if (unconfirmed)
        unconfirmed->has_row = true;
    mr_buf body = begin_body(ctx->state.key.bytes, &ctx->arena);
    mr_buf_byte(&body, had_row);
    mr_pack_row(&body, log->op->node->schema, NULL, row);
    write_note(log, mr_buf_bytes(&body), ctx);
}

static void restore(mr_undo_log *log, const mr_touched_key *entry, mr_ctx *ctx)
{
    mr_bytes row = { entry->given.data + 1, entry->given.size - 1 };
    ctx->state.key = entry->key;
    ctx->is_delete = !*entry->given.data;
    mr_emit(log->op, mr_unpack_row(&row, log->op->node->schema, &ctx->arena), ctx);
    ctx->is_delete = false;
}

/* While a backlog may yet write the unconfirmed keys, their notes are carried into the next epoch. */
void mr_undo_log_pass_barrier(mr_undo_log *log, uint64_t store_epoch, mr_ctx *ctx)
{
    mr_worker *worker = mr_worker_current();
    begin_epoch(log, store_epoch + 1);
    if (!log->unconfirmed.count)
        return;
    bool waits = atomic_load(&worker->job->backlogs) > 0;
    ctx->origin = (mr_origin){ .arrival_us = mr_clock_now_us(worker->job->config.clock) };
    mr_laps laps = mr_laps_begin(ctx);
    for (const mr_touched_key *entry = log->unconfirmed.first; entry;
         entry = entry->next, mr_laps_next(&laps, NULL, 0)) {
        if (!entry->has_row && waits)
            write_note(log, body_of(entry, &ctx->arena), ctx);
        else if (!entry->has_row)
            restore(log, entry, ctx);
    }
    worker->changed |= waits;
    if (!waits)
        mr_touched_free(&log->unconfirmed);
}

void mr_undo_log_close(mr_undo_log *log)
{
    if (log->boot_path && fdatasync(log->files[0].fd) == 0 && fdatasync(log->files[1].fd) == 0)
        unlink(log->boot_path);
    free(log->boot_path);
    for (mapped_file *file = log->files; file != log->files + MR_COUNT(log->files); file++) {
        if (file->bytes)
            munmap(file->bytes, file->capacity);
        if (file->fd >= 0)
            close(file->fd);
    }
    mr_buf_free(&log->note);
    mr_touched_free(&log->unconfirmed);
    free(log);
}
