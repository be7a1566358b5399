#include "connectors/threaded_source.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/stop.h"
#include "base/thread.h"
#include "expr/encode.h"

enum { QUEUED_BYTES_MAX = 1 << 20 };

typedef enum { ADDED, ROW, BAD, BATCH, CAUGHT_UP, FINISHED, IDLE, CHECKPOINT, ENDED, FAILED } item_kind;

/* In the queue, an item is followed by its bookmark, and then by a packed row, or by an mr_error and the raw bytes. */
typedef struct {
    item_kind kind;
    bool has_place;
    union {
        mr_threaded_partition *partition;
        mr_source_batch *batch;
    };
    int64_t number, position, sent_us; /* The number is an offset or a probe. */
    size_t bookmark_size, size;
    uint64_t id;
} item;

struct mr_threaded_source {
    mr_source base;
    mr_threaded_source_class class;
    void *owner;
    const mr_input *input;
    mr_loop *loop;
    mr_job_link job;
    pthread_t thread;
    bool is_started;
    bool starts_when_read; /* A static query's source waits for its turn with no thread, connection or buffer. */
    int stop_fd;           /* Becomes readable when `stopping` is set. */
    _Atomic bool stopping;
    _Atomic uint64_t probe;
    /* The worker's: */
    mr_reader reader;
    mr_buf partitions, taken;
    mr_bytes rest; /* Of `taken`. */
    mr_source_batch *batch;
    size_t records_left; /* Of `batch`. */
    bool is_idle;        /* The last item taken was IDLE. */
    /* Under the lock: */
    pthread_mutex_t lock;
    pthread_cond_t room;
    mr_buf queue;
    size_t batch_bytes; /* What the batches in the queue hold. */
    mr_source_batch *newest_batch, *spare_batches;
    mr_arena arena;
    _Atomic item_kind last_queued;
};

const char *mr_source_place_parse(const mr_position *saved, mr_arena *arena, mr_source_place *out)
{
    char *name = mr_arena_string(arena, mr_bytes_of(saved->partition)), *bookmark = strrchr(name, '@');
    if (bookmark)
        *bookmark++ = '\0';
    *out = (mr_source_place){ bookmark, saved->position };
    return name;
}

static bool queue_item(mr_threaded_source *self, item head, const mr_source_place *after, const mr_record *record,
                       const mr_error *why)
{
    mr_buf *queue = &self->queue;
    pthread_mutex_lock(&self->lock);
    while (head.kind != ADDED && queue->size + self->batch_bytes > QUEUED_BYTES_MAX && !self->stopping)
        pthread_cond_wait(&self->room, &self->lock);
    size_t start = queue->size;
    mr_buf_append(queue, &head, sizeof head);
    if ((head.has_place = after)) {
        head.position = after->position;
        head.bookmark_size = after->bookmark ? strlen(after->bookmark) : 0;
        mr_buf_append(queue, after->bookmark, head.bookmark_size);
    }
    if (head.kind == BAD || head.kind == FAILED)
        mr_buf_append(queue, why, sizeof *why);
    if (head.kind == BAD)
        mr_buf_append(queue, record->raw.data, record->raw.size);
    if (head.kind == ROW)
        mr_pack_row(queue, self->input->schema, self->input->live, record->row);
    if (head.kind == BATCH)
        self->batch_bytes += self->class.batch_size + head.batch->text.capacity + head.batch->index.capacity;
    head.size = queue->size - start;
    memcpy(queue->data + start, &head, sizeof head);
    atomic_store_explicit(&self->last_queued, head.kind, memory_order_relaxed);
    pthread_mutex_unlock(&self->lock);
    if (start == 0)
        mr_loop_wake(self->loop);
    return !self->stopping;
}

mr_threaded_partition *mr_threaded_source_add(mr_threaded_source *self, const char *name, const char *label,
                                              mr_source_place place)
{
    pthread_mutex_lock(&self->lock);
    mr_threaded_partition *added = MR_ARENA_NEW(&self->arena, mr_threaded_partition);
    added->base = (mr_partition){ self->input->table, mr_arena_string(&self->arena, mr_bytes_of(name)),
                                  mr_arena_string(&self->arena, mr_bytes_of(label)) };
    pthread_mutex_unlock(&self->lock);
    queue_item(self, (item){ ADDED, .partition = added }, &place, NULL, NULL);
    return added;
}

bool mr_threaded_source_put(mr_threaded_source *self, mr_threaded_partition *partition, const mr_record *record,
                            const mr_error *why, mr_source_place after)
{
    item head = { record->row ? ROW : BAD, .partition = partition, .number = record->offset, .sent_us = record->sent_us,
                  .id = record->id };
    return queue_item(self, head, &after, record, why);
}

bool mr_threaded_source_finish(mr_threaded_source *self, mr_threaded_partition *partition, mr_source_place after)
{
    return queue_item(self, (item){ FINISHED, .partition = partition }, &after, NULL, NULL);
}

uint64_t mr_threaded_source_probe(mr_threaded_source *self)
{
    return self->probe;
}

bool mr_threaded_source_caught_up(mr_threaded_source *self, mr_threaded_partition *partition, uint64_t probe,
                                  const mr_source_place *after)
{
    return queue_item(self, (item){ CAUGHT_UP, .partition = partition, .number = (int64_t)probe }, after, NULL, NULL);
}

/* False if the timeout passed. A negative `fd` is not watched. */
static bool poll_with_stop(const mr_threaded_source *self, int fd, int timeout_ms)
{
    struct pollfd watched[] = { { .fd = self->stop_fd, .events = POLLIN }, { .fd = fd, .events = POLLIN } };
    int ready;
    while ((ready = poll(watched, MR_COUNT(watched), timeout_ms)) < 0)
        continue;
    return ready;
}

bool mr_threaded_source_await_input(mr_threaded_source *self, int fd, int timeout_ms)
{
    if (poll_with_stop(self, fd, 0))
        return !self->stopping;
    if (self->last_queued != IDLE)
        queue_item(self, (item){ IDLE }, NULL, NULL, NULL);
    poll_with_stop(self, fd, timeout_ms);
    return !self->stopping;
}

bool mr_threaded_source_sleep(mr_threaded_source *self, int ms)
{
    return !poll_with_stop(self, -1, ms);
}

void mr_threaded_source_checkpoint(mr_threaded_source *self)
{
    if (self->job.checkpoint)
        queue_item(self, (item){ CHECKPOINT }, NULL, NULL, NULL);
}

void mr_threaded_source_end(mr_threaded_source *self, const mr_error *failure)
{
    queue_item(self, (item){ failure ? FAILED : ENDED }, NULL, NULL, failure);
}

mr_source_batch *mr_threaded_source_new_batch(mr_threaded_source *self)
{
    pthread_mutex_lock(&self->lock);
    mr_source_batch *batch = self->spare_batches;
    if (batch) {
        self->spare_batches = batch->next_spare;
    } else {
        batch = mr_arena_zalloc(&self->arena, self->class.batch_size);
        batch->older = self->newest_batch;
        self->newest_batch = batch;
    }
    pthread_mutex_unlock(&self->lock);
    batch->text.size = batch->index.size = batch->record_count = 0;
    return batch;
}

bool mr_threaded_source_put_batch(mr_threaded_source *self, mr_source_batch *batch)
{
    return queue_item(self, (item){ BATCH, .batch = batch }, NULL, NULL, NULL);
}

void mr_threaded_source_recycle(mr_threaded_source *self, mr_source_batch *batch)
{
    pthread_mutex_lock(&self->lock);
    batch->next_spare = self->spare_batches;
    self->spare_batches = batch;
    pthread_mutex_unlock(&self->lock);
}

void mr_threaded_source_adopt(mr_threaded_source *self, mr_threaded_partition *partition)
{
    partition->index = self->reader.partition_count++;
    mr_buf_append(&self->partitions, &(mr_partition *){ &partition->base }, sizeof(mr_partition *));
    self->reader.partitions = (mr_partition **)self->partitions.data;
}

static bool peek(mr_threaded_source *self, item *head)
{
    if (!self->rest.size) {
        pthread_mutex_lock(&self->lock);
        mr_buf full = self->queue;
        self->queue = self->taken;
        self->queue.size = self->batch_bytes = 0;
        pthread_cond_broadcast(&self->room);
        pthread_mutex_unlock(&self->lock);
        self->taken = full;
        self->rest = mr_buf_bytes(&full);
    }
    if (self->rest.size)
        memcpy(head, self->rest.data, sizeof *head);
    return self->rest.size;
}

/* Takes the item that was peeked at, applies what it says of the partitions, and returns its payload. */
static mr_bytes take(mr_threaded_source *self, const item *head)
{
    const char *bookmark = self->rest.data + sizeof *head;
    self->rest = (mr_bytes){ self->rest.data + head->size, self->rest.size - head->size };
    self->is_idle = head->kind == IDLE;
    mr_threaded_partition *partition = head->partition;
    if (head->has_place) {
        partition->bookmark.size = 0;
        mr_buf_append(&partition->bookmark, bookmark, head->bookmark_size);
        partition->base.bookmark = head->bookmark_size ? mr_buf_string(&partition->bookmark) : NULL;
        partition->base.position = head->position;
    }
    if (head->kind == ADDED) {
        mr_threaded_source_adopt(self, partition);
    } else if (head->kind == CAUGHT_UP || head->kind == FINISHED) {
        partition->is_finished = head->kind == FINISHED;
        partition->base.probed = partition->is_finished ? self->probe : (uint64_t)head->number;
    } else if (head->kind == BATCH) {
        if (self->batch)
            mr_threaded_source_recycle(self, self->batch);
        self->batch = head->batch;
        self->records_left = head->batch->record_count;
        self->class.begin_batch(self->owner, head->batch);
    } else if (head->kind == CHECKPOINT) {
        self->job.checkpoint(self->job.context);
    }
    return (mr_bytes){ bookmark + head->bookmark_size, head->size - sizeof *head - head->bookmark_size };
}

static mr_read read_from_batch(mr_threaded_source *self, mr_arena *arena, mr_record *record, mr_error *err)
{
    self->records_left--;
    return self->class.read(self->owner, arena, record, err);
}

static void *run(void *argument)
{
    mr_threaded_source *self = argument;
    mr_error err;
    mr_threaded_source_end(self, self->class.run(self->owner, &err) ? NULL : &err);
    return NULL;
}

static bool start_thread(mr_threaded_source *self, mr_error *err)
{
    if ((self->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return mr_error_system(err, "could not start reading table \"%s\"", self->input->table->name);
    return self->is_started = mr_thread_start(&self->thread, self->class.thread_name, run, self, err);
}

/* The thread's last act was to queue the end. The source stays open while the query's later branches run. */
static void release_after_end(mr_threaded_source *self)
{
    close(self->stop_fd);
    self->stop_fd = -1;
    self->starts_when_read = false;
    for (mr_source_batch *batch = self->spare_batches; batch; batch = batch->next_spare) {
        mr_buf_free(&batch->text);
        mr_buf_free(&batch->index);
    }
}

/* This function is not inlined, so that reading from a batch needs no stack frame. */
__attribute__((noinline)) static mr_read read_from_queue(mr_threaded_source *self, mr_arena *arena, mr_record *record,
                                                         mr_error *err)
{
    if (MR_UNLIKELY(self->starts_when_read) && !self->is_started && !start_thread(self, err))
        return MR_READ_FAILED;
    for (item head; peek(self, &head);) {
        if (head.kind == ENDED && self->starts_when_read)
            release_after_end(self);
        if (head.kind == ENDED)
            return MR_READ_END;
        mr_bytes payload = take(self, &head);
        if (self->records_left)
            return read_from_batch(self, arena, record, err);
        if (head.kind == BAD || head.kind == FAILED)
            memcpy(err, payload.data, sizeof *err);
        if (head.kind == FAILED)
            return MR_READ_FAILED;
        if (head.kind != ROW && head.kind != BAD)
            continue;
        *record = (mr_record){
            .partition = head.partition->index, .offset = head.number, .sent_us = head.sent_us, .id = head.id
        };
        if (head.kind == ROW)
            record->row = mr_unpack_row(&payload, self->input->schema, arena);
        else
            record->raw = (mr_bytes){ payload.data + sizeof *err, payload.size - sizeof *err };
        return head.kind == ROW ? MR_READ_ROW : MR_READ_BAD;
    }
    return MR_READ_EMPTY;
}

static mr_read next(mr_reader *reader, mr_arena *arena, mr_record *record, mr_error *err)
{
    mr_threaded_source *self = MR_CONTAINER(reader, mr_threaded_source, reader);
    return self->records_left ? read_from_batch(self, arena, record, err) : read_from_queue(self, arena, record, err);
}

static void probe(mr_reader *reader, uint64_t number)
{
    mr_threaded_source *self = MR_CONTAINER(reader, mr_threaded_source, reader);
    self->probe = number;
    for (uint32_t i = 0; i < reader->partition_count; i++)
        if (self->is_idle || ((mr_threaded_partition *)reader->partitions[i])->is_finished)
            reader->partitions[i]->probed = number;
}

/* The reader starts with the partitions at the head of the queue, or with those that the first batch adds. */
static bool open_reader(mr_source *source, uint32_t worker, mr_reader **out, mr_error *err)
{
    mr_threaded_source *self = (mr_threaded_source *)source;
    if (worker > 0)
        return true;
    for (item head; peek(self, &head) && (head.kind == ADDED || (head.kind == BATCH && !self->batch));)
        take(self, &head);
    *out = &self->reader;
    return true;
}

static void close_source(mr_source *source)
{
    mr_threaded_source *self = (mr_threaded_source *)source;
    pthread_mutex_lock(&self->lock);
    mr_stop_set(&self->stopping);
    pthread_cond_broadcast(&self->room);
    pthread_mutex_unlock(&self->lock);
    if (self->stop_fd >= 0)
        eventfd_write(self->stop_fd, 1);
    if (self->is_started)
        pthread_join(self->thread, NULL);
    for (uint32_t i = 0; i < self->reader.partition_count; i++)
        mr_buf_free(&((mr_threaded_partition *)self->reader.partitions[i])->bookmark);
    self->class.release(self->owner);
    for (mr_source_batch *batch = self->newest_batch; batch; batch = batch->older) {
        mr_buf_free(&batch->text);
        mr_buf_free(&batch->index);
    }
    if (self->stop_fd >= 0)
        close(self->stop_fd);
    mr_buf_free(&self->partitions);
    mr_buf_free(&self->taken);
    mr_buf_free(&self->queue);
    mr_arena_free(&self->arena);
    free(self);
}

mr_threaded_source *mr_threaded_source_create(const mr_threaded_source_class *class, void *owner, const mr_input *input,
                                              const mr_connector_env *env)
{
    mr_threaded_source *self = MR_NEW(mr_threaded_source);
    *self = (mr_threaded_source){
        .base = { .open_reader = open_reader, .close = close_source, .replayable = input->streaming && !input->once },
        .class = *class,
        .owner = owner,
        .input = input,
        .loop = env->loops[0],
        .job = env->job,
        .starts_when_read = !env->streaming && !input->streaming && !input->once,
        .stop_fd = -1,
        .reader = { .next = next, .probe = probe },
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .room = PTHREAD_COND_INITIALIZER,
    };
    return self;
}

mr_source *mr_threaded_source_start(mr_threaded_source *self, mr_error *err)
{
    if (self->starts_when_read || start_thread(self, err))
        return &self->base;
    close_source(&self->base);
    return NULL;
}

mr_source *mr_threaded_source_base(mr_threaded_source *self)
{
    return &self->base;
}

void *mr_threaded_source_owner(mr_source *source)
{
    return ((mr_threaded_source *)source)->owner;
}

const _Atomic bool *mr_threaded_source_stopping(mr_threaded_source *self)
{
    return &self->stopping;
}
