/* Keeps a process that has been replaced from overwriting the newer one's rows in an at-least-once sink.
 *
 * A process writes to such a sink only for a term after a request that showed the checkpoint to be its own, and one
 * that takes over lets that term pass first. Each commit is such a request. When commits are too rare, a thread reads
 * the manifest, but only while there are rows to write. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/stop.h"
#include "base/thread.h"
#include "connectors/async_sink.h"
#include "rt/checkpoint/bucket/shared.h"

#define RENEW_NS (1250 * MR_NS_PER_MS) /* Commits at the default interval come sooner. */
#define TERM_NS (2000 * MR_NS_PER_MS)
#define HAND_OVER_NS (2500 * MR_NS_PER_MS) /* The rest is for rows that are on their way. */
#define PATIENCE_NS (500 * MR_NS_PER_MS)

enum { RETRY_MS = 250 };

typedef struct {
    mr_sink base, *inner;
    mr_bucket_checkpoint *checkpoint;
    uint64_t generation;
    mr_s3 *s3; /* Its own, so that closing ends a request. */
    mr_job_link job;
    mr_loop *const *loops;
    uint32_t worker_count;
    bool outwaits_outages; /* Otherwise rows flow on once the bucket has been silent for a moment. */

    pthread_t thread;
    bool is_started;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic bool is_wanted, closing, is_lost;
} leased_sink;

typedef struct {
    mr_writer base, *inner;
    leased_sink *sink;
    int64_t waiting_since_ns; /* Or 0. */
} leased_writer;

static bool renew(leased_sink *self, mr_error *err)
{
    mr_bucket_checkpoint *checkpoint = self->checkpoint;
    mr_buf stored = { 0 };
    mr_bucket_index index = { 0 };
    int64_t asked_ns = mr_monotonic_ns();
    bool is_own = mr_s3_get(self->s3, checkpoint->manifest_url, &stored, NULL, err) == MR_S3_OK &&
                  mr_bucket_index_decode(checkpoint->url, mr_buf_bytes(&stored), &index, err) &&
                  (index.generation == self->generation || mr_bucket_explain_fenced(checkpoint, err));
    if (is_own)
        mr_bucket_confirm(checkpoint, asked_ns);
    mr_bucket_index_free(&index);
    mr_buf_free(&stored);
    return is_own;
}

static void announce(leased_sink *self, _Atomic bool *flag)
{
    pthread_mutex_lock(&self->lock);
    mr_stop_set(flag);
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static bool await_wanted(leased_sink *self)
{
    pthread_mutex_lock(&self->lock);
    while (!self->is_wanted && !self->closing)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    return !self->closing;
}

static void *keep_renewing(void *argument)
{
    leased_sink *self = argument;
    mr_error err;
    while (await_wanted(self)) {
        if (renew(self, &err)) {
            self->is_wanted = false;
            for (uint32_t i = 0; i < self->worker_count; i++)
                mr_loop_wake(self->loops[i]);
        } else if (err.is_outage || self->closing) {
            mr_sleep_unless(&self->closing, RETRY_MS);
        } else {
            self->is_lost = true;
            self->job.fail(self->job.context, &err);
            break;
        }
    }
    return NULL;
}

static bool holds_lease(void *checkpoint)
{
    return mr_monotonic_ns() - ((mr_bucket_checkpoint *)checkpoint)->confirmed_ns < TERM_NS;
}

static bool may_write(leased_writer *self, bool has_rows)
{
    leased_sink *sink = self->sink;
    int64_t now_ns = mr_monotonic_ns(), age_ns = now_ns - sink->checkpoint->confirmed_ns;
    if (has_rows && age_ns >= RENEW_NS && !sink->is_wanted)
        announce(sink, &sink->is_wanted);
    if (age_ns < TERM_NS)
        self->waiting_since_ns = 0;
    else if (has_rows && !self->waiting_since_ns)
        self->waiting_since_ns = now_ns;
    return !has_rows || age_ns < TERM_NS ||
           (!sink->outwaits_outages && !sink->is_lost && now_ns - self->waiting_since_ns >= PATIENCE_NS);
}

static mr_writer *pass_down(leased_writer *self)
{
    self->inner->wanted = self->base.wanted;
    self->inner->epoch = self->base.epoch;
    self->inner->refused = self->base.refused;
    self->inner->runtime = self->base.runtime;
    return self->inner;
}

static void pass_up(leased_writer *self)
{
    self->base.accepted = self->inner->accepted;
    self->base.settled = self->inner->settled;
}

static mr_written write_row(mr_writer *base, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                            mr_error *err)
{
    leased_writer *self = (leased_writer *)base;
    if (!may_write(self, true))
        return MR_WRITE_FULL;
    mr_written result = self->inner->write(pass_down(self), row, origin, arena, err);
    pass_up(self);
    return result;
}

static void poll_again_by(mr_writer *writer, int64_t due_ns, int64_t now_ns)
{
    if (due_ns > now_ns && (!writer->due_ns || due_ns < writer->due_ns))
        writer->due_ns = due_ns;
}

/* Rows that wait for a sink that is down keep the lease in use too, so that they are not sent after a take-over. */
static bool poll_writer(mr_writer *base, mr_error *err)
{
    leased_writer *self = (leased_writer *)base;
    bool has_rows = base->accepted != base->settled;
    int64_t now_ns = mr_monotonic_ns();
    base->due_ns = 0;
    if (may_write(self, has_rows)) {
        if (self->inner->poll && !self->inner->poll(pass_down(self), err))
            return false;
        pass_up(self);
        base->due_ns = self->inner->due_ns;
    }
    if (base->accepted != base->settled)
        poll_again_by(base, self->sink->checkpoint->confirmed_ns + RENEW_NS, now_ns);
    if (self->waiting_since_ns)
        poll_again_by(base, self->waiting_since_ns + PATIENCE_NS, now_ns);
    return true;
}

static void end_table(mr_writer *base)
{
    leased_writer *self = (leased_writer *)base;
    self->inner->end_table(pass_down(self));
    pass_up(self);
}

static void close_writer(mr_writer *base)
{
    leased_writer *self = (leased_writer *)base;
    if (self->inner->close)
        self->inner->close(pass_down(self));
    free(self);
}

static mr_writer *open_writer(mr_sink *sink, uint32_t worker, mr_error *err)
{
    leased_sink *self = (leased_sink *)sink;
    mr_writer *inner = self->inner->open_writer(self->inner, worker, err);
    if (!inner)
        return NULL;
    leased_writer *writer = mr_calloc_aligned(1, sizeof *writer);
    *writer =
        (leased_writer){ { write_row, poll_writer, inner->end_table ? end_table : NULL, close_writer }, inner, self };
    pass_up(writer);
    return &writer->base;
}

static bool finish(mr_sink *sink, mr_error *err)
{
    mr_sink *inner = ((leased_sink *)sink)->inner;
    return !inner->finish || inner->finish(inner, err);
}

static void close_sink(mr_sink *sink)
{
    leased_sink *self = (leased_sink *)sink;
    if (self->inner->close)
        self->inner->close(self->inner);
    announce(self, &self->closing);
    if (self->is_started)
        pthread_join(self->thread, NULL);
    mr_s3_close(self->s3);
    free(self);
}

/* A repeated append does no more harm than one after a crash, and two processes do not share a terminal. */
static bool may_overwrite(const mr_output *output)
{
    const char *connector = output->table->connector;
    return output->mode != MR_MODE_APPEND && output->table->kind == MR_TABLE_USER &&
           strcmp(connector, "console") != 0 && strcmp(connector, "memory") != 0 && strcmp(connector, "noop") != 0;
}

static bool await_hand_over(const mr_bucket_checkpoint *self, const _Atomic bool *stopping, mr_error *err)
{
    int64_t left_ms = (self->taken_over_ns + HAND_OVER_NS - mr_monotonic_ns()) / MR_NS_PER_MS;
    return self->index.generation == 1 || left_ms <= 0 || mr_sleep_unless(stopping, left_ms) ||
           mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stopped while taking over \"%s\"", self->url);
}

static mr_sink *open_sink(mr_endpoints *endpoints, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    mr_bucket_checkpoint *checkpoint = MR_CONTAINER(endpoints, mr_bucket_checkpoint, endpoints);
    mr_sink *inner = mr_connector_endpoints.open_sink(&mr_connector_endpoints, output, env, err);
    if (!inner || inner->publishing.seal || !may_overwrite(output))
        return inner;
    leased_sink *self = MR_NEW(leased_sink);
    *self = (leased_sink){ { .open_writer = open_writer, .finish = finish, .close = close_sink },
                           inner,
                           checkpoint,
                           checkpoint->index.generation,
                           .job = env->job,
                           .loops = env->loops,
                           .worker_count = env->worker_count,
                           .outwaits_outages = output->mode == MR_MODE_UPSERT,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .changed = PTHREAD_COND_INITIALIZER };
    if (self->outwaits_outages)
        mr_async_sink_set_condition(inner, holds_lease, checkpoint);
    if ((self->s3 = mr_s3_open(checkpoint->url, &self->closing, 0, err)) &&
        await_hand_over(checkpoint, env->stopping, err) && renew(self, err) &&
        (self->is_started = mr_thread_start(&self->thread, "mr-lease", keep_renewing, self, err)))
        return &self->base;
    close_sink(&self->base);
    return NULL;
}

static mr_source *open_source(mr_endpoints *endpoints, const mr_input *input, const mr_connector_env *env,
                              mr_error *err)
{
    return mr_connector_endpoints.open_source(&mr_connector_endpoints, input, env, err);
}

mr_endpoints *mr_bucket_checkpoint_endpoints(mr_bucket_checkpoint *self)
{
    self->endpoints = (mr_endpoints){ open_source, open_sink };
    return &self->endpoints;
}
