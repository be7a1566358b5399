/* rt/worker.h: a job and its workers, as the runtime's own files see them. */
#pragma once

#include <pthread.h>

#include "base/histogram.h"
#include "rt/exchange/ring.h"
#include "rt/hooks.h"
#include "rt/metrics/acks.h"
#include "rt/metrics/report.h"
#include "rt/op.h"
#include "rt/topology.h"
#include "state/store.h"

typedef struct mr_stage mr_stage;

/* What all workers know of the rows that have passed one WATERMARK node. */
typedef struct {
    _Atomic int64_t highest_us;
    _Atomic int64_t last_record_us; /* By the clock. */
    _Atomic bool has_sleepers;      /* Some worker must be woken when `highest_us` rises. */
    int64_t restored_us;            /* The time that every partition had reached at the checkpoint. */
    /* These serve any kind of node, for rt/time/time_warnings.h. */
    _Atomic int64_t warned_delay_us;
    _Atomic bool warned_of_null;
} mr_input_time;

typedef struct {
    mr_source *source;
    _Atomic uint32_t partition_count;     /* On all workers. */
    _Atomic uint64_t new_backlogs;        /* How often a reader has fallen behind since the start. */
    _Atomic uint32_t backlogs;            /* Its readers that have yet to pass what it held at the start. */
    _Atomic bool has_overlap;             /* A partition began the delay or more before the highest time read. */
    int64_t restored_watermark_us;        /* Of a keyed stage. */
    bool restored_held_rows;              /* They must be released, even if an edit has made their order unimportant. */
    _Atomic uint64_t limit_reached_epoch; /* Of a LIMIT: the epoch in which it passed its last row, or 0. */
    _Atomic uint32_t holds;               /* How many later stages wait for this source to pause: MR_STEPS_WHOLE. */
    _Atomic(const mr_buf *) restored_times; /* For rt/time/record_times.h. */
    bool is_within_batch;                   /* In a partial job: rows that belong with its last have yet to arrive. */
} mr_stage_shared;

typedef struct mr_worker_output {
    mr_worker *worker;
    const mr_query *query;
    mr_writer *writer;
    struct mr_sampler *sampler; /* If the job is watched. */
    uint64_t waits, refused;
    mr_acks acks;
} mr_worker_output;

struct mr_worker {
    _Alignas(MR_CACHE_LINE) mr_job *job;
    uint32_t index;
    pthread_t thread;
    mr_loop *loop;
    mr_shard *shard; /* NULL in a job with no state. */
    mr_stage **stages;
    mr_helper *helpers;
    struct mr_worker_reuse *reuses;             /* See rt/ops/reuse.c. */
    mr_worker_output *outputs;                  /* By query. */
    struct mr_refusal *refusals, *last_refusal; /* Rows that a sink gave back, on their way to system.rejected. */
    size_t refusal_bytes;
    bool awaits_dead_letters; /* It may have filled the dead-letter file's buffer. */

    uint64_t progress;       /* Counts work done. The worker sleeps after a pass that does not raise it. */
    bool changed;            /* This pass did something that a checkpoint would keep. */
    bool waiting;            /* This pass left something unfinished, for which a wake-up will come. */
    int64_t due_ns;          /* The next pass must begin by this time. */
    uint64_t epoch;          /* The last epoch that this worker has finished. */
    uint64_t asked_in_epoch; /* When it last asked for a checkpoint to free memory. */
    uint64_t report_round;   /* The last report that it has answered. */
    bool pressured;          /* It has paused the job's sources. */
    bool in_lockstep;        /* Some of its stages are: rt/keyed/lockstep.h. */
    uint32_t next_in_turn;   /* The stage at which the search for the next record begins. */
    bool holds_too_much;     /* A helper sets this to pause the sources. */
    struct {
        _Atomic uint64_t read, written, late, tombstones, future, cold_reads;
    } totals;

    uint64_t settled_round, settled_progress; /* Under the job's lock. */
};

/* A job only moves forward. A failure takes it straight to MR_JOB_EXITING. */
typedef enum {
    MR_JOB_STARTING,
    MR_JOB_SEEDING,      /* Processors' initial state is read. */
    MR_JOB_READING,      /* The starting positions are committed, and the sources are read. */
    MR_JOB_CLOSING,      /* The last epochs drain the rows under way. */
    MR_JOB_FINISHED,     /* The checkpoint thread has ended. */
    MR_JOB_EXITING,      /* The workers stop making passes. */
    MR_JOB_TEARING_DOWN, /* All workers have stopped, so each may free its stages. */
} mr_job_phase;

/* Only the checkpoint thread writes these. */
typedef struct {
    pthread_t thread;
    uint64_t saved_epoch;
    _Atomic uint64_t commit_count;
    _Atomic int64_t epoch_began_ns, committed_ns, commit_took_ns; /* As in mr_report. */
} mr_checkpointer;

typedef struct {
    _Atomic uint64_t current;  /* The last that was begun. */
    _Atomic uint64_t in_store; /* The current one's number in the store, or 0 if its barrier only drains. */
    _Atomic uint64_t last;     /* The job's final epoch, or 0 until that is known. */
    _Atomic bool has_changes;  /* A worker has done something since the current one began. */
} mr_job_epochs;

/* How many workers and readers have reached each point. */
typedef struct {
    uint32_t workers_started, workers_ready, workers_at_epoch, workers_ended;
    uint32_t readers_open;
    uint32_t seeds_open; /* Readers of initial state that have yet to end. */
} mr_job_counts;

/* What other threads have asked of the job. */
typedef struct {
    uint64_t epoch;
    int64_t stop_ns;     /* When a stop was asked for, or 0. */
    mr_report *report;   /* The one that the workers are adding to, or NULL. */
    bool limits_reached; /* No query wants another record: rt/limits.h. */
} mr_job_requests;

typedef struct {
    bool failed, inputs_ended;
    mr_error error;
} mr_job_outcome;

struct mr_job {
    /* Fixed once the job has started. */
    mr_job_config config;
    mr_arena arena;
    mr_topology topology;
    const mr_manifest *manifest; /* As found at the start. */
    mr_store *store;             /* NULL with neither state nor a checkpoint. */
    mr_restored *restored;       /* By operator id. Counted only if the job is watched. */
    struct mr_side_tables *side_tables;
    const struct mr_side_table **joined_tables; /* By the node id of a TABLE_JOIN. */
    struct mr_rollbacks *rollbacks;             /* NULL unless it reads a changing table. */
    mr_worker *workers;
    mr_loop **loops;
    mr_ring **rings;                    /* By edge, sender and receiver. */
    mr_ring **arrivals;                 /* By edge, in a partial job: what a keyed stage reads in place of `rings`. */
    mr_stage_shared *stages;            /* By stage. */
    mr_input_time *input_times;         /* By node id. */
    mr_sink **sinks;                    /* By query. */
    _Atomic uint64_t *publish_refusals; /* By query: those of a two-phase sink that no worker has counted. */

    mr_checkpointer checkpointer;

    /* The workers read these on every pass, and they are seldom written. */
    _Alignas(MR_CACHE_LINE) _Atomic mr_job_phase phase; /* Written under the lock. */
    mr_job_epochs epochs;
    _Atomic uint32_t pressured_workers;
    _Atomic uint32_t backlogs; /* Readers that have yet to pass what their source held at the start. */
    _Atomic uint64_t settle_round, report_round;

    /* The lock guards the rest. A good record never takes it. */
    _Alignas(MR_CACHE_LINE) pthread_mutex_t lock;
    pthread_cond_t changed;
    mr_job_counts counts;
    mr_job_requests requests;
    mr_job_outcome outcome;
};

/* Changes what the job's lock guards, and tells whoever waits for that. */
#define MR_JOB_ANNOUNCE(job, change)                                                                                   \
    do {                                                                                                               \
        pthread_mutex_lock(&(job)->lock);                                                                              \
        change;                                                                                                        \
        pthread_cond_broadcast(&(job)->changed);                                                                       \
        pthread_mutex_unlock(&(job)->lock);                                                                            \
    } while (0)

#define MR_JOB_AWAIT(job, condition)                                                                                   \
    do {                                                                                                               \
        pthread_mutex_lock(&(job)->lock);                                                                              \
        while (!(condition))                                                                                           \
            pthread_cond_wait(&(job)->changed, &(job)->lock);                                                          \
        pthread_mutex_unlock(&(job)->lock);                                                                            \
    } while (0)

/* True on a worker's thread from its first pass to its last. Test builds then abort on a call that blocks, as
 * tests/blocking_calls.c says. */
extern _Thread_local bool mr_worker_must_not_block;

void *mr_worker_run(void *argument);           /* An mr_worker. */
void mr_worker_set_current(mr_worker *worker); /* For mr_worker_current, on the calling thread. */
void mr_worker_report_now(mr_worker *worker);
void mr_worker_report_last(mr_worker *worker);
void mr_job_wake_workers(mr_job *job);
void mr_job_advance(mr_job *job, mr_job_phase phase); /* Does nothing if the job is past that phase. */

/* Whether the starting positions are committed and the workers are still to make passes. */
static inline bool mr_job_is_running(const mr_job *job)
{
    mr_job_phase phase = atomic_load(&job->phase);
    return phase >= MR_JOB_READING && phase < MR_JOB_EXITING;
}

static inline mr_ring **mr_job_ring(const mr_job *job, uint32_t edge, uint32_t sender, uint32_t receiver)
{
    size_t count = job->config.worker_count;
    return &job->rings[(edge * count + sender) * count + receiver];
}

/* Tells the worker from the pipeline's other workers, on any machine. */
static inline uint32_t mr_worker_number(const mr_worker *worker)
{
    const mr_job_config *config = &worker->job->config;
    return (config->hooks ? config->hooks->index * config->worker_count : 0) + worker->index;
}

static inline void mr_worker_wake_at(mr_worker *worker, int64_t due_ns)
{
    if (due_ns && due_ns < worker->due_ns)
        worker->due_ns = due_ns;
}

static inline void mr_worker_did_work(mr_worker *worker)
{
    worker->progress++;
    worker->changed = true;
}
