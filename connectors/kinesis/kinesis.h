/* connectors/kinesis/kinesis.h: the `kinesis` connector, as its parts see each other. Each shard has a thread, which
 * waits for the shard's parents to end, and then feeds the threaded source. */
#pragma once

#include <pthread.h>

#include "connectors/formats/message.h"
#include "connectors/kinesis/api.h"
#include "connectors/threaded_source.h"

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
enum { MR_KINESIS_BOOKMARK_BYTES = 160, MR_KINESIS_STORED_BYTES = 256 };

typedef struct {
    const mr_message_decoder *decoder; /* With a format. */
    const char *start;                 /* A bookmark. NULL means now. */
} mr_kinesis_reading;

typedef struct {
    const char *name;     /* Or ARN. */
    const char *consumer; /* Its ARN, for enhanced fan-out. Or NULL. */
    const char *arn;
    int64_t created_ms, retention_ms;
} mr_kinesis_stream;

typedef struct mr_kinesis_shard {
    struct mr_kinesis_source *source;
    const mr_kinesis_stream *stream;
    const char *name, *id, *parents[2];
    bool is_closed; /* The shard was closed when it was listed. */
    mr_threaded_partition *partition;
    char bookmark[MR_KINESIS_BOOKMARK_BYTES];
    int64_t position;
    int64_t read_to_ms; /* Every record that arrived before this has been read. */
    int64_t arrival_ms; /* When the record that the bookmark names arrived, or 0 if it names none. */
    int64_t asked_ms;   /* When the request that is being answered was made. */
    char stored[MR_KINESIS_STORED_BYTES];
    const char *first_iterator; /* Or NULL. */
    pthread_t thread;
    bool is_started, is_done;
} mr_kinesis_shard;

typedef struct mr_kinesis_source {
    mr_kinesis service;
    const mr_kinesis_reading *plan;
    mr_threaded_source *threaded;
    int64_t until_us; /* With --available-now, the time when the source was opened. Otherwise 0. */
    mr_kinesis_stream *streams;
    size_t stream_count;
    int64_t consumer_number; /* Random, and kept in the checkpoint. It tells this pipeline's consumer from others. */
    bool keeps_consumers;
    _Atomic int64_t save_due_ms;
    /* Under the lock: */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    mr_arena arena;
    mr_kinesis_shard **shards;
    size_t shard_count, done_count;
} mr_kinesis_source;

typedef enum { MR_SHARD_GOES_ON, MR_SHARD_ENDED, MR_SHARD_ENOUGH, MR_SHARD_FAILED } mr_shard_outcome;

/* While opening: makes polling start at the shard's end. The service finds that, so this machine's clock is not used.
 */
MR_MUST_USE bool mr_kinesis_find_end(mr_kinesis_shard *shard, mr_kinesis_call *call);
/* Reads until the shard has ended, has given what is available now, or has failed or been stopped. */
mr_shard_outcome mr_kinesis_read_shard(mr_kinesis_shard *shard, mr_kinesis_call *call);

/* retention.c. A checkpoint holds these, in this order and with commas between. Format 1 has the bookmark alone. */
typedef struct {
    const char *bookmark;
    int64_t created_ms, read_to_ms, arrival_ms, consumer_number;
} mr_kinesis_saved;

mr_source_place mr_kinesis_place(mr_kinesis_shard *shard); /* Borrows from the shard until the next call. */
mr_kinesis_saved mr_kinesis_read_place(mr_source_place place, mr_arena *arena);
MR_MUST_USE bool mr_kinesis_describe_stream(mr_kinesis_stream *stream, mr_arena *arena, mr_kinesis_call *call);
/* Records have been lost: fails or warns, as failOnDataLoss says. */
MR_MUST_USE bool mr_kinesis_report_loss(const mr_kinesis_source *source, mr_error *loss);
/* Before an answer's records are taken. `after_a_gap` says that the shard has not been watched for a while. */
MR_MUST_USE bool mr_kinesis_check_retention(mr_kinesis_shard *shard, bool after_a_gap, mr_kinesis_call *call);
void mr_kinesis_note_empty_answer(mr_kinesis_shard *shard, const mr_json *answer);
/* Asks for a checkpoint from time to time, so that one records that a shard was quiet. */
void mr_kinesis_checkpoint_if_due(mr_kinesis_shard *shard);

mr_source *mr_kinesis_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err);
MR_MUST_USE bool mr_kinesis_plan_write(mr_plan *plan, mr_output *output, mr_error *err);
mr_sink *mr_kinesis_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err);
