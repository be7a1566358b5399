/* connectors/spool.c: hands buffers of encoded rows from the workers to a thread that may block. */
#include "connectors/spool.h"

#include <errno.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/thread.h"

enum { BUFFER_BYTES = 256 << 10, GATHER_NS = 50 * 1000 * 1000 };

typedef struct {
    _Alignas(MR_CACHE_LINE) mr_writer writer;
    mr_spool *spool;
    mr_loop *loop;
    mr_buf filling, sending;
    uint64_t handed;   /* What `settled` becomes once `sending` is written. */
    _Atomic bool busy; /* While set, `sending` is the thread's. */
} spool_writer;

struct mr_spool_thread {
    pthread_t id;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool closing, joined;
    _Atomic int error_number;
    spool_writer *writers;
    uint32_t writer_count;
};

static void send_text(mr_spool *spool, mr_bytes text)
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_at_a_time);
    if (!spool->thread->error_number && !mr_fd_write(spool->fd, text))
        spool->thread->error_number = errno;
    pthread_mutex_unlock(&one_at_a_time);
}

static void send_buffer(mr_spool *spool, mr_buf *buffer)
{
    mr_buf laid_out = { 0 };
    if (spool->lay_out)
        spool->lay_out(spool, mr_buf_bytes(buffer), &laid_out);
    send_text(spool, mr_buf_bytes(spool->lay_out ? &laid_out : buffer));
    mr_buf_free(&laid_out);
    buffer->size = 0;
}

static void *run(void *argument)
{
    mr_spool *spool = argument;
    struct mr_spool_thread *thread = spool->thread;
    send_text(spool, spool->preamble);
    pthread_mutex_lock(&thread->mutex);
    for (;;) {
        bool worked = false;
        for (spool_writer *writer = thread->writers; writer < thread->writers + thread->writer_count; writer++) {
            if (!writer->busy)
                continue;
            pthread_mutex_unlock(&thread->mutex);
            send_buffer(spool, &writer->sending);
            writer->busy = false;
            mr_loop_wake(writer->loop);
            pthread_mutex_lock(&thread->mutex);
            worked = true;
        }
        if (!worked && thread->closing)
            break;
        if (!worked)
            pthread_cond_wait(&thread->changed, &thread->mutex);
    }
    pthread_mutex_unlock(&thread->mutex);
    for (uint32_t i = 0; i < thread->writer_count; i++)
        send_buffer(spool, &thread->writers[i].filling);
    return NULL;
}

static bool check_written(const mr_spool *spool, mr_error *err)
{
    errno = spool->thread->error_number;
    return !errno || mr_error_system(err, "could not write to %s", spool->destination);
}

static void hand_over(spool_writer *self)
{
    struct mr_spool_thread *thread = self->spool->thread;
    mr_buf spare = self->sending;
    self->sending = self->filling;
    self->filling = spare;
    self->handed = self->writer.accepted;
    self->writer.due_ns = 0;
    pthread_mutex_lock(&thread->mutex);
    self->busy = true;
    pthread_mutex_unlock(&thread->mutex);
    pthread_cond_signal(&thread->changed);
}

static bool poll_writer(mr_writer *writer, mr_error *err)
{
    spool_writer *self = MR_CONTAINER(writer, spool_writer, writer);
    if (self->busy)
        return true;
    if (!check_written(self->spool, err))
        return false;
    writer->settled = self->handed;
    if (!self->filling.size)
        return true;
    if (self->spool->lay_out && self->filling.size < BUFFER_BYTES && writer->wanted <= writer->settled) {
        int64_t now_ns = mr_monotonic_ns();
        writer->due_ns = writer->due_ns ? writer->due_ns : now_ns + GATHER_NS;
        if (now_ns < writer->due_ns)
            return true;
    }
    hand_over(self);
    return true;
}

static mr_written write_row(mr_writer *writer, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                            mr_error *err)
{
    spool_writer *self = MR_CONTAINER(writer, spool_writer, writer);
    if (self->filling.size >= BUFFER_BYTES && !poll_writer(writer, err))
        return MR_WRITE_FAILED;
    if (self->filling.size >= BUFFER_BYTES)
        return MR_WRITE_FULL;
    self->spool->encode(self->spool, row, arena, &self->filling);
    mr_buf_byte(&self->filling, '\n');
    writer->accepted++;
    return MR_WRITE_OK;
}

static void end_table(mr_writer *writer)
{
    spool_writer *self = MR_CONTAINER(writer, spool_writer, writer);
    mr_buf_text(&self->filling, self->spool->table_end);
}

static mr_writer *open_writer(mr_sink *sink, uint32_t worker, mr_error *err)
{
    return &MR_CONTAINER(sink, mr_spool, sink)->thread->writers[worker].writer;
}

static void stop_thread(struct mr_spool_thread *thread)
{
    pthread_mutex_lock(&thread->mutex);
    thread->closing = true;
    pthread_cond_signal(&thread->changed);
    pthread_mutex_unlock(&thread->mutex);
    if (!thread->joined)
        pthread_join(thread->id, NULL);
    thread->joined = true;
}

bool mr_spool_drain(mr_sink *sink, mr_error *err)
{
    mr_spool *spool = MR_CONTAINER(sink, mr_spool, sink);
    stop_thread(spool->thread);
    return check_written(spool, err);
}

static void close_sink(mr_sink *sink)
{
    mr_spool *spool = MR_CONTAINER(sink, mr_spool, sink);
    struct mr_spool_thread *thread = spool->thread;
    stop_thread(thread);
    for (uint32_t i = 0; i < thread->writer_count; i++) {
        mr_buf_free(&thread->writers[i].filling);
        mr_buf_free(&thread->writers[i].sending);
    }
    pthread_cond_destroy(&thread->changed);
    pthread_mutex_destroy(&thread->mutex);
    free(thread->writers);
    free(thread);
    spool->release(spool);
}

mr_sink *mr_spool_start(mr_spool *spool, const mr_connector_env *env, mr_error *err)
{
    struct mr_spool_thread *thread = spool->thread = MR_NEW(struct mr_spool_thread);
    pthread_mutex_init(&thread->mutex, NULL);
    pthread_cond_init(&thread->changed, NULL);
    thread->writer_count = env->worker_count;
    thread->writers = mr_calloc_aligned(env->worker_count, sizeof *thread->writers);
    for (uint32_t i = 0; i < env->worker_count; i++) {
        thread->writers[i].writer =
            (mr_writer){ .write = write_row, .poll = poll_writer, .end_table = spool->table_end ? end_table : NULL };
        thread->writers[i].spool = spool;
        thread->writers[i].loop = env->loops[i];
    }
    spool->sink.open_writer = open_writer;
    spool->sink.close = close_sink;
    if (mr_thread_start(&thread->id, "mr-output", run, spool, err))
        return &spool->sink;
    thread->joined = true;
    close_sink(&spool->sink);
    return NULL;
}
