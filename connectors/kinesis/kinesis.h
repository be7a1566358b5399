/* connectors/kinesis/kinesis.h: the `kinesis` connector, as its parts see each other. Each shard has a thread, which
 * waits for the shard's parents to end, and then feeds the pump. */
#pragma once

#include <pthread.h>

#include "connectors/formats/message.h"
#include "connectors/kinesis/api.h"
#include "connectors/pump.h"

enum {
    MR_KINESIS_KEY,
    MR_KINESIS_DATA,
    MR_KINESIS_STREAM,
    MR_KINESIS_SHARD,
    MR_KINESIS_SEQUENCE,
    MR_KINESIS_ARRIVAL,
    MR_KINESIS_COLUMNS
};

/* A shard's bookmark is one of these, "t:" and milliseconds, or a sequence number. With that, the position counts the
 * records of an aggregate that have been read, and is 0 once all have. */
#define MR_KINESIS_OLDEST "oldest"
#define MR_KINESIS_ENDED "end"
enum { MR_KINESIS_BOOKMARK_BYTES = 160 };

typedef struct {
    const mr_message_decoder *decoder; /* With a format. */
    const char *start;                 /* A bookmark. NULL means now. */
} mr_kinesis_reading;

typedef struct {
    const char *name;     /* Or ARN. */
    const char *consumer; /* Its ARN, for enhanced fan-out. Or NULL. */
} mr_kinesis_stream;

typedef struct mr_kinesis_shard {
    struct mr_kinesis_source *source;
    const mr_kinesis_stream *stream;
    const char *name, *id, *parents[2];
    bool is_closed; /* When it was listed. */
    mr_pumped *partition;
    char bookmark[MR_KINESIS_BOOKMARK_BYTES];
    int64_t position;
    const char *first_iterator; /* Or NULL. */
    pthread_t thread;
    bool is_started, is_done;
} mr_kinesis_shard;

typedef struct mr_kinesis_source {
    mr_kinesis service;
    const mr_kinesis_reading *plan;
    mr_pump *pump;
    int64_t until_us; /* With --available-now, when it was opened. Otherwise 0. */
    mr_kinesis_stream *streams;
    size_t stream_count;
    /* Under the lock: */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    mr_arena arena;
    mr_kinesis_shard **shards;
    size_t shard_count, done_count;
} mr_kinesis_source;

typedef enum { MR_SHARD_GOES_ON, MR_SHARD_ENDED, MR_SHARD_ENOUGH, MR_SHARD_FAILED } mr_shard_outcome;

/* While opening: has polling start where the service says that the shard ends, whatever this machine's clock says. */
MR_MUST_USE bool mr_kinesis_find_end(mr_kinesis_shard *shard, mr_kinesis_call *call);
/* Reads until it has ended, has given what is available now, or has failed or been stopped. */
mr_shard_outcome mr_kinesis_read_shard(mr_kinesis_shard *shard, mr_kinesis_call *call);

mr_source *mr_kinesis_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err);
MR_MUST_USE bool mr_kinesis_plan_write(mr_plan *plan, mr_output *output, mr_error *err);
mr_sink *mr_kinesis_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err);
