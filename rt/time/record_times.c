/* Stored format, in MR_SPACE_HELD of the key "record times". Values are varints. Past a backlog there is nothing.
 *
 *   the chunk's latest time │ two numbers that make it unique   →   times that have yet to pass
 *   MR_TIME_END                                                 →   `passed_us` and `lacking_until_us` */
#include "rt/time/record_times.h"

#include "base/varint.h"
#include "rt/ops/spaces.h"
#include "rt/time/watermark.h"

enum { PENDING_BYTES_MAX = 128 << 20 };

void mr_record_times_init(mr_record_times *self, const mr_job *job)
{
    bool is_scripted = job->config.clock->manual && !job->config.available_now; /* A script moves the clock itself. */
    *self = (mr_record_times){ .passed_us = MR_TIME_NONE,
                               .lacking_until_us = MR_TIME_NONE,
                               .idle_us = is_scripted ? 0 : job->config.settings->advance_when_idle_us };
}

void mr_record_times_free(mr_record_times *self)
{
    mr_time_queue_free(&self->pending);
    mr_buf_free(&self->restored);
}

static void add(mr_record_times *self, mr_bytes times, bool are_stored)
{
    for (uint64_t time_us; mr_varint_read(&times, &time_us);)
        mr_time_queue_push(&self->pending, (int64_t)time_us, are_stored);
}

bool mr_record_times_add(mr_record_times *self, mr_bytes times, mr_error *err)
{
    add(self, times, false);
    if (self->pending.packed_bytes <= PENDING_BYTES_MAX)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "cannot put this backlog in order of time for recent()");
    mr_error_cause(err,
                   "The times of the records that wait for the slowest partition or the last file take over %d MiB.",
                   PENDING_BYTES_MAX >> 20);
    return mr_error_hint(err, "Give the pipeline fewer files at once, the oldest first, or start it at a later time.");
}

int64_t mr_record_times_before(mr_record_times *self, int64_t time_us, int64_t stop_us)
{
    for (self->has_stopped = true;;) {
        int64_t next_us = MR_MIN(mr_time_queue_first(&self->pending), time_us);
        bool has_next = next_us < time_us;
        int64_t idle_from_us = mr_add_saturating(self->passed_us, self->idle_us);
        bool is_idle = self->idle_us && next_us != MR_TIME_END && next_us >= idle_from_us;
        if (self->passed_us >= stop_us && (has_next || is_idle))
            return self->passed_us;
        if (is_idle && stop_us < next_us)
            return MR_MIN(MR_MAX(stop_us, idle_from_us), next_us - MR_US_PER_MS);
        if (!has_next) {
            self->has_stopped = false;
            if (time_us == MR_TIME_END || time_us <= self->lacking_until_us)
                return time_us;
            return is_idle ? time_us - MR_US_PER_MS : self->passed_us;
        }
        mr_time_queue_pop(&self->pending);
        self->passed_us = MR_MAX(self->passed_us, next_us);
    }
}

/* False on all workers but the one that stores the times. */
static bool open_section(mr_section *section, mr_op *op, mr_ctx *ctx)
{
    const mr_worker *worker = mr_chain_fiber_of(ctx)->stage->worker;
    mr_arena_reset(&ctx->arena);
    ctx->state.key = mr_key_of(MR_BYTES("record times"));
    *section = (mr_section){ op->state, ctx, MR_SPACE_HELD };
    return mr_key_group_owner(mr_key_group(ctx->state.key.hash), worker->job->config.worker_count) == worker->index;
}

/* Stores the next chunk of new times. False if there are none. */
static bool store_chunk(mr_record_times *self, const mr_section *section, size_t *cursor, int64_t number)
{
    mr_ctx *ctx = section->ctx;
    int64_t times_us[MR_TIMES_IN_A_CHUNK], latest_us = MR_TIME_NONE;
    size_t count = mr_time_queue_take_unstored(&self->pending, cursor, times_us);
    if (!count)
        return false;
    mr_buf chunk = { .arena = &ctx->arena }, subkey = { .arena = &ctx->arena };
    for (size_t i = 0; i < count; i++) {
        latest_us = MR_MAX(latest_us, times_us[i]);
        mr_varint_append(&chunk, (uint64_t)times_us[i]);
    }
    mr_key_append_int(&subkey, latest_us);
    mr_key_append_int(&subkey, number);
    mr_key_append_int(&subkey, (int64_t)*cursor);
    mr_section_put(section, mr_buf_bytes(&subkey), mr_buf_bytes(&chunk));
    return true;
}

void mr_record_times_store(mr_record_times *self, mr_op *op, int64_t number, mr_ctx *ctx)
{
    mr_section section;
    if (!open_section(&section, op, ctx))
        return;
    int64_t first_us = mr_time_queue_first(&self->pending);
    if (self->is_stored && first_us == MR_TIME_END)
        mr_section_clear(&section);
    else if (self->is_stored)
        mr_section_delete_before(&section, mr_subkey_number(ctx, MR_NO_SUBKEY, first_us));
    self->is_stored = !self->is_live;
    if (self->is_live)
        return;
    mr_laps laps = mr_laps_begin(ctx);
    for (size_t cursor = 0; store_chunk(self, &section, &cursor, number);)
        mr_laps_next(&laps, NULL, 0);
    mr_buf head = { .arena = &ctx->arena };
    mr_varint_append(&head, (uint64_t)self->passed_us);
    mr_varint_append(&head, (uint64_t)self->lacking_until_us);
    mr_section_put(&section, mr_subkey_number(ctx, MR_NO_SUBKEY, MR_TIME_END), mr_buf_bytes(&head));
}

void mr_record_times_restore(mr_record_times *self, mr_op *op, mr_ctx *ctx)
{
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    mr_worker *worker = fiber->stage->worker;
    mr_stage_shared *shared = &worker->job->stages[fiber->stage->plan->index];
    mr_section section;
    if (open_section(&section, op, ctx)) {
        mr_bytes last = mr_subkey_number(ctx, MR_NO_SUBKEY, MR_TIME_END);
        for (mr_scan scan = mr_scan_from(&section, MR_SEEK_AT_OR_BEFORE, last); mr_scan_next(&scan);)
            mr_buf_append(&self->restored, scan.at.value.data, scan.at.value.size);
        atomic_store(&shared->restored_times, &self->restored);
        mr_job_wake_workers(worker->job);
    }
    while (!atomic_load(&shared->restored_times)) {
        worker->waiting = true;
        mr_chain_fiber_yield(fiber);
    }
    mr_bytes times = mr_buf_bytes(atomic_load(&shared->restored_times));
    self->is_stored = times.size;
    if (mr_varint_read(&times, (uint64_t *)&self->passed_us) &&
        mr_varint_read(&times, (uint64_t *)&self->lacking_until_us))
        add(self, times, true);
}

void mr_record_times_send(mr_chain_fiber *fiber)
{
    mr_stage *stage = fiber->stage;
    for (mr_tracker *tracker = stage->trackers; tracker != stage->trackers + stage->tracker_count; tracker++) {
        if (tracker->record_times.size && tracker->times_output->progress_us != MR_TIME_END)
            mr_output_send_times(fiber, tracker->times_output, mr_buf_bytes(&tracker->record_times));
        tracker->record_times.size = 0;
    }
}
