/* connectors/threaded_source.h: a source whose records come from threads that may block.
 *
 * The threads queue decoded rows, or batches of undecoded records, and worker 0 reads them in that order. The queue is
 * short, so a thread that puts waits for the worker, and memory stays flat however large the input is.
 *
 * A connector calls `create`, adds the partitions that it knows, calls `start`, and returns the mr_source. */
#pragma once

#include "connectors/connector.h"

typedef struct mr_threaded_source mr_threaded_source;

/* A partition of a threaded source. The worker owns it once it has been added. */
typedef struct {
    mr_partition base;
    uint32_t index;   /* In the reader's array. */
    bool is_finished; /* No record of it is on its way, so it does not hold the watermark. */
    mr_buf bookmark;
} mr_threaded_partition;

/* Where to resume a partition. */
typedef struct {
    const char *bookmark; /* Or NULL. */
    int64_t position;
} mr_source_place;

/* Records for the worker to decode. A connector's own fields follow this struct. */
typedef struct mr_source_batch {
    mr_buf text, index; /* The connector chooses what they hold. */
    size_t record_count;
    struct mr_source_batch *older, *next_spare; /* The source's own. */
} mr_source_batch;

/* Each hook is given the `owner` that the source was created with. */
typedef struct {
    const char *thread_name;
    /* Runs on the source's thread. It returns true when the input has ended, and false if it has failed. */
    bool (*run)(void *owner, mr_error *err);
    /* Frees the owner, after `run` has returned. A connector that has threads of its own joins them here. */
    void (*release)(void *owner);

    /* Only for a connector that puts batches. The worker calls `begin_batch`, and then `read` for each record. */
    size_t batch_size; /* Of the connector's struct. */
    void (*begin_batch)(void *owner, mr_source_batch *batch);
    mr_read (*read)(void *owner, mr_arena *arena, mr_record *record, mr_error *err);
} mr_threaded_source_class;

/* After this, closing the mr_source is the only way to free it, even if it never started. */
mr_threaded_source *mr_threaded_source_create(const mr_threaded_source_class *class, void *owner, const mr_input *input,
                                              const mr_connector_env *env);
mr_source *mr_threaded_source_start(mr_threaded_source *self, mr_error *err); /* On failure it closes the source. */
mr_source *mr_threaded_source_base(mr_threaded_source *self);
void *mr_threaded_source_owner(mr_source *source);
const _Atomic bool *mr_threaded_source_stopping(mr_threaded_source *self);

/* Splits a position that the environment gave. Returns the partition's name. */
const char *mr_source_place_parse(const mr_position *saved, mr_arena *arena, mr_source_place *out);

/* The partition holds the watermark until it is caught up or finished. This call never waits. */
mr_threaded_partition *mr_threaded_source_add(mr_threaded_source *self, const char *name, const char *label,
                                              mr_source_place place);

/* Queues a copy of the record. `after` is where to resume once it has been read. A record with a NULL row is bad, and
 * `why` says why. Each call here that returns a bool gives false once the source is stopping. */
bool mr_threaded_source_put(mr_threaded_source *self, mr_threaded_partition *partition, const mr_record *record,
                            const mr_error *why, mr_source_place after);
bool mr_threaded_source_finish(mr_threaded_source *self, mr_threaded_partition *partition, mr_source_place after);

/* To let the watermark pass a quiet partition, a thread gets the probe's number, then finds that the partition has no
 * more records, and then says that it is caught up. `after` may be NULL. */
uint64_t mr_threaded_source_probe(mr_threaded_source *self);
bool mr_threaded_source_caught_up(mr_threaded_source *self, mr_threaded_partition *partition, uint64_t probe,
                                  const mr_source_place *after);

/* Waits until `fd` has something to read, or for the timeout if that is not negative. While it waits, every partition
 * counts as caught up. Only the thread of `run` may call these two. */
bool mr_threaded_source_await_input(mr_threaded_source *self, int fd, int timeout_ms);
bool mr_threaded_source_sleep(mr_threaded_source *self, int ms); /* The partitions go on holding the watermark. */

void mr_threaded_source_checkpoint(mr_threaded_source *self); /* Saves the places so far, though no record has come. */
void mr_threaded_source_end(mr_threaded_source *self, const mr_error *failure); /* For a connector without `run`. */

/* An empty batch, whose buffers may have been used before. The thread either puts it or recycles it. */
mr_source_batch *mr_threaded_source_new_batch(mr_threaded_source *self);
bool mr_threaded_source_put_batch(mr_threaded_source *self, mr_source_batch *batch);
void mr_threaded_source_recycle(mr_threaded_source *self, mr_source_batch *batch);

/* For `begin_batch`: adds a partition that the connector has made, and keeps until `release`. */
void mr_threaded_source_adopt(mr_threaded_source *self, mr_threaded_partition *partition);
