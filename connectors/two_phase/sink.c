/* A two-phase sink's committables: sealing, recovering and publishing them. Each is a file in CHECKPOINT/output/SINK,
 * named by its number. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "connectors/options.h"
#include "connectors/two_phase/state.h"

enum { ID, SEALED, PUBLISHED };
enum { MERGED_BYTES = 4 << 20 };

static char *directory_of(const char *checkpoint, const char *sink_name)
{
    return mr_format("%s/output/%016" PRIx64, checkpoint, (uint64_t)XXH3_64bits(sink_name, strlen(sink_name)));
}

static char *path_of(const char *directory, int64_t number)
{
    return mr_format("%s/%" PRId64, directory, number);
}

bool mr_two_phase_has_unpublished(const char *checkpoint, const char *sink_name, int64_t sealed)
{
    char *directory = directory_of(checkpoint, sink_name), *path = path_of(directory, sealed);
    bool exists = access(path, F_OK) == 0;
    free(path);
    free(directory);
    return exists;
}

static bool append_chunk(mr_pending_file *file, const mr_bytes *row, mr_error *err)
{
    mr_buf chunk = { 0 };
    mr_chunk_begin(&chunk);
    if (row)
        mr_chunk_add_row(&chunk, *row);
    mr_chunk_end(&chunk);
    bool written = (lseek(file->fd, file->size, SEEK_SET) >= 0 && mr_fd_write(file->fd, mr_buf_bytes(&chunk))) ||
                   mr_error_system(err, "could not write to \"%s\"", file->path);
    file->size += (int64_t)chunk.size;
    mr_buf_free(&chunk);
    return written;
}

static bool begin_pending_file(mr_two_phase_sink *self, mr_pending_file *file, mr_error *err)
{
    if (file->fd >= 0)
        close(file->fd);
    file->size = 0;
    if ((file->fd = open(file->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        return mr_error_system(err, "could not create \"%s\"", file->path);
    bool begun = append_chunk(file, &self->preamble, err);
    self->state->empty_size = file->size;
    return begun;
}

static bool seal_pending_file(mr_two_phase_sink *self, mr_pending_file *file, mr_error *err)
{
    struct mr_two_phase_state *state = self->state;
    char *path = path_of(state->directory, ++state->metadata[SEALED].position);
    bool sealed = append_chunk(file, NULL, err) &&
                  (((state->is_temporary || fdatasync(file->fd) == 0) && rename(file->path, path) == 0) ||
                   mr_error_system(err, "could not write to \"%s\"", path)) &&
                  (state->is_temporary || mr_dir_sync(state->directory, err));
    free(path);
    self->sink.publishing.sealed = state->metadata[SEALED].position;
    state->unpublished_bytes += file->size;
    return sealed && begin_pending_file(self, file, err);
}

static void wake_workers(const struct mr_two_phase_state *state)
{
    for (uint32_t i = 0; i < state->worker_count; i++)
        mr_loop_wake(state->loops[i]);
}

static bool seal(mr_sink *sink, uint64_t epoch, mr_error *err)
{
    mr_two_phase_sink *self = MR_CONTAINER(sink, mr_two_phase_sink, sink);
    struct mr_two_phase_state *state = self->state;
    pthread_mutex_lock(&state->lock);
    state->metadata[PUBLISHED].position = state->published;
    pthread_mutex_unlock(&state->lock);
    state->is_committing = true;
    mr_pending_file *file = &state->pending_files[epoch % 2];
    bool has_table = atomic_exchange(&state->has_table, false);
    return (file->size == state->empty_size && !has_table) || seal_pending_file(self, file, err);
}

static void committed(mr_sink *sink)
{
    struct mr_two_phase_state *state = MR_CONTAINER(sink, mr_two_phase_sink, sink)->state;
    pthread_mutex_lock(&state->lock);
    state->committed = state->metadata[SEALED].position;
    pthread_cond_broadcast(&state->changed);
    pthread_mutex_unlock(&state->lock);
    state->is_committing = false;
    wake_workers(state);
}

static bool await_published(mr_sink *sink, int64_t deadline_ns)
{
    struct mr_two_phase_state *state = MR_CONTAINER(sink, mr_two_phase_sink, sink)->state;
    pthread_mutex_lock(&state->lock);
    while (state->published < state->committed && !state->failed &&
           mr_cond_wait_until(&state->changed, &state->lock, deadline_ns)) {
    }
    bool is_done = state->published == state->committed;
    pthread_mutex_unlock(&state->lock);
    return is_done;
}

static bool open_committable(const mr_two_phase_sink *self, int64_t number, mr_arena *arena, mr_committable *out,
                             mr_error *err)
{
    const char *path = mr_arena_format(arena, "%s/%" PRId64, self->state->directory, number);
    *out = (mr_committable){ path, self->id, number, self->state->recovered_up_to, .first_merged = number };
    return mr_committable_open(out, err);
}

static bool may_merge(const mr_two_phase_sink *self, const mr_committable *committable)
{
    return self->merges && mr_bytes_equal(committable->preamble, self->preamble);
}

/* Makes the open committable a later one, up to `last`, with the rows before it in `earlier`. It stays open. */
static bool merge(const mr_two_phase_sink *self, mr_committable *merged, int64_t last, mr_buf *earlier, mr_error *err)
{
    while (merged->number < last && may_merge(self, merged) &&
           (self->holds_tables || earlier->size + merged->mapped.size <= MERGED_BYTES)) {
        mr_committable next;
        if (!open_committable(self, merged->number + 1, earlier->arena, &next, err))
            return false;
        if (!may_merge(self, &next)) {
            mr_committable_close(&next);
            break;
        }
        if (!self->holds_tables)
            mr_buf_append(earlier, merged->rows.chunks.data, merged->rows.chunks.size - MR_CHUNK_HEADER_BYTES);
        next.first_merged = merged->first_merged;
        mr_committable_close(merged);
        *merged = next;
    }
    merged->rows.earlier = mr_buf_bytes(earlier);
    return true;
}

static bool remove_committable(struct mr_two_phase_state *state, int64_t number, mr_error *err)
{
    char *path = path_of(state->directory, number);
    struct stat status;
    bool removed = stat(path, &status) == 0 && unlink(path) == 0;
    if (!removed)
        mr_error_system(err, "could not remove \"%s\"", path);
    else if (number > state->recovered_up_to)
        state->unpublished_bytes -= status.st_size;
    free(path);
    return removed;
}

/* Publishes from the committable after `*done`, up to `last` at most, and moves `*done` on. */
static bool publish_next(mr_two_phase_sink *self, int64_t *done, int64_t last, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_committable committable;
    self->found_up_to = 0;
    bool published = open_committable(self, *done + 1, &arena, &committable, err);
    if (published) {
        published = merge(self, &committable, last, &(mr_buf){ .arena = &arena }, err) &&
                    self->publish(self, &committable, err);
        mr_committable_close(&committable);
    }
    mr_arena_free(&arena);
    while (published && *done < (self->found_up_to ? self->found_up_to : committable.number))
        *done += published = remove_committable(self->state, *done + 1, err);
    return published;
}

static void *run_publisher(void *argument)
{
    mr_two_phase_sink *self = argument;
    struct mr_two_phase_state *state = self->state;
    pthread_mutex_lock(&state->lock);
    while (!self->closing && !state->failed) {
        if (state->published == state->committed) {
            pthread_cond_wait(&state->changed, &state->lock);
            continue;
        }
        int64_t done = state->published, last = state->committed;
        pthread_mutex_unlock(&state->lock);
        mr_error err;
        self->sink.publishing.since_ns = mr_monotonic_ns();
        bool published = publish_next(self, &done, last, &err);
        self->sink.publishing.since_ns = 0;
        self->sink.publishing.published = done;
        if (!published)
            self->job.fail(self->job.context, &err);
        wake_workers(state);
        pthread_mutex_lock(&state->lock);
        state->published = done;
        state->failed = !published;
        pthread_cond_broadcast(&state->changed);
    }
    pthread_mutex_unlock(&state->lock);
    return NULL;
}

static bool publish_result(mr_sink *sink, mr_error *err)
{
    mr_two_phase_sink *self = MR_CONTAINER(sink, mr_two_phase_sink, sink);
    int64_t done = self->state->published;
    return seal_pending_file(self, &self->state->pending_files[0], err) && publish_next(self, &done, done + 1, err);
}

static void close_sink(mr_sink *sink)
{
    mr_two_phase_sink *self = MR_CONTAINER(sink, mr_two_phase_sink, sink);
    struct mr_two_phase_state *state = self->state;
    pthread_mutex_lock(&state->lock);
    self->closing = true;
    pthread_cond_broadcast(&state->changed);
    pthread_mutex_unlock(&state->lock);
    if (state->is_started)
        pthread_join(state->thread, NULL);
    for (mr_pending_file *file = state->pending_files; file < state->pending_files + MR_COUNT(state->pending_files);
         file++) {
        if (file->fd >= 0) {
            close(file->fd);
            unlink(file->path);
        }
        free(file->path);
    }
    if (state->is_temporary && state->directory)
        mr_dir_remove(state->directory);
    free(state->directory);
    free(state);
    self->release(self);
}

/* Committables that no manifest names are dropped. The lowest of the others is the next to publish. */
static bool recover(struct mr_two_phase_state *state, mr_error *err)
{
    DIR *listing = opendir(state->directory);
    if (!listing)
        return mr_error_system(err, "could not read \"%s\"", state->directory);
    state->published = state->committed = state->recovered_up_to = state->metadata[SEALED].position;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int64_t number;
        if (mr_parse_int(entry->d_name, &number) && number > 0 && number <= state->committed)
            state->published = MR_MIN(state->published, number - 1);
        else
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
    return true;
}

bool mr_two_phase_require_checkpoint(const mr_table *table, const mr_connector_env *env, mr_error *err)
{
    if (!env->streaming || env->checkpoint)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, mr_option_where(table, "delivery"), "exactly-once delivery needs a checkpoint");
    return mr_error_hint(err, "Pass --checkpoint DIR.");
}

bool mr_two_phase_refuse_old_copy(const mr_table *table, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "table \"%s\" already has output that this checkpoint lacks",
                 table->name);
    mr_error_cause(err, "The checkpoint is an older copy of one that has gone on.");
    return mr_error_hint(err, "Run from the newer one, or start over with `millrace state DIR rewind`.");
}

static bool check_resumable(mr_two_phase_sink *self, mr_error *err)
{
    const struct mr_two_phase_state *state = self->state;
    int64_t highest = 0, sealed = state->metadata[SEALED].position;
    if (self->find_highest && !self->find_highest(self, &highest, err))
        return false;
    if (highest > sealed)
        return mr_two_phase_refuse_old_copy(self->table, err);
    /* A committable that is missing from its directory has been published. Without the directory there is no such
     * proof. */
    if (MR_MAX(highest, state->metadata[PUBLISHED].position) >= sealed || access(state->directory, F_OK) == 0)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the checkpoint has lost its directory \"%s\"", state->directory);
    mr_error_cause(err, "It held output that is not known to have been published.");
    return mr_error_hint(err, "Restore it, or start over with `millrace state DIR rewind`. To go on without that "
                              "output, create the directory, empty.");
}

static bool prepare_directory(mr_two_phase_sink *self, const mr_connector_env *env, mr_error *err)
{
    struct mr_two_phase_state *state = self->state;
    state->directory = env->checkpoint ? directory_of(env->checkpoint, env->sink_name) : mr_dir_temporary(err);
    if (!state->directory || (env->resuming && !check_resumable(self, err)) ||
        !mr_dir_create_private(state->directory, err) || !recover(state, err))
        return false;
    char *parent = mr_format("%s/..", state->directory);
    bool ready = state->is_temporary || mr_dir_sync(parent, err);
    free(parent);
    for (size_t i = 0; ready && i < MR_COUNT(state->pending_files); i++) {
        state->pending_files[i].path = mr_format("%s/pending-%zu", state->directory, i);
        ready = begin_pending_file(self, &state->pending_files[i], err);
    }
    return ready;
}

bool mr_two_phase_open(mr_two_phase_sink *self, const mr_connector_env *env, mr_error *err)
{
    struct mr_two_phase_state *state = self->state = MR_NEW(struct mr_two_phase_state);
    *state = (struct mr_two_phase_state){
        .pending_files = { { -1 }, { -1 } },
        .streaming = env->streaming,
        .loops = env->loops,
        .worker_count = env->worker_count,
        .is_temporary = !env->checkpoint,
        .metadata = { { MR_TWO_PHASE_ID, (int64_t)((uint64_t)arc4random() << 31 ^ arc4random()) },
                      { MR_TWO_PHASE_SEALED },
                      { MR_TWO_PHASE_PUBLISHED, INT64_MAX } },
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    for (uint32_t i = 0; i < env->position_count; i++)
        for (mr_position *entry = state->metadata; entry < state->metadata + MR_COUNT(state->metadata); entry++)
            if (strcmp(env->positions[i].partition, entry->partition) == 0)
                entry->position = env->positions[i].position;
    snprintf(self->id, sizeof self->id, "%016" PRIx64, (uint64_t)state->metadata[ID].position);
    self->job = env->job;
    self->sink = (mr_sink){ .open_writer = mr_two_phase_open_writer, .close = close_sink };
    if (env->streaming)
        self->sink.publishing =
            (mr_publishing){ seal, committed, await_published, state->metadata, MR_COUNT(state->metadata) };
    else
        self->sink.finish = publish_result;
    self->sink.publishing.sealed = state->metadata[SEALED].position;
    if (prepare_directory(self, env, err))
        return true;
    close_sink(&self->sink);
    return false;
}

mr_sink *mr_two_phase_start(mr_two_phase_sink *self, mr_error *err)
{
    struct mr_two_phase_state *state = self->state;
    if (!state->streaming ||
        (state->is_started = mr_thread_start(&state->thread, "mr-publish", run_publisher, self, err)))
        return &self->sink;
    close_sink(&self->sink);
    return NULL;
}
