/* A worker's side of a two-phase sink: fills one chunk while its loop writes the other. */
#include <stdlib.h>

#include "connectors/two_phase/state.h"

enum { CHUNK_BYTES = 256 << 10, UNPUBLISHED_BYTES_MAX = 256 << 20 };

typedef struct {
    mr_writer base;
    mr_two_phase_sink *sink;
    mr_loop *loop;
    mr_buf filling, writing;
    mr_pending_file *file; /* Of the rows in `filling`, or NULL if there are none. */
    mr_write write;
    uint64_t settles; /* When the write is done. */
    bool is_writing;
    int error_number;
} two_phase_writer;

static void on_written(mr_write *write, int error_number)
{
    two_phase_writer *self = MR_CONTAINER(write, two_phase_writer, write);
    self->error_number = error_number;
    self->is_writing = error_number;
    if (!error_number)
        self->base.settled = self->settles;
}

static bool write_chunk(two_phase_writer *self)
{
    if (self->is_writing)
        return false;
    mr_buf full = self->filling;
    self->filling = self->writing;
    self->writing = full;
    mr_chunk_end(&full);
    int64_t offset = atomic_fetch_add(&self->file->size, (int64_t)full.size);
    self->write = (mr_write){ self->file->fd, full.data, full.size, offset, .done = on_written };
    self->settles = self->base.accepted;
    self->is_writing = true;
    self->file = NULL;
    mr_loop_write(self->loop, &self->write);
    return true;
}

/* Rows may wait for a commit that is under way, as in a bucket's outage. They cannot wait for one that has yet to
 * begin, since its barrier would be behind them. */
static bool must_await_commit(const two_phase_writer *self)
{
    return self->file->size > UNPUBLISHED_BYTES_MAX && self->sink->state->is_committing;
}

static mr_written write_row(mr_writer *base, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                            mr_error *err)
{
    two_phase_writer *self = (two_phase_writer *)base;
    struct mr_two_phase_state *state = self->sink->state;
    mr_pending_file *file = &state->pending_files[state->streaming ? base->epoch % 2 : 0];
    if (atomic_load(&state->unpublished_bytes) > UNPUBLISHED_BYTES_MAX ||
        (self->file && (self->file != file || self->filling.size >= CHUNK_BYTES) &&
         (must_await_commit(self) || !write_chunk(self))))
        return MR_WRITE_FULL;
    mr_buf encoded = { .arena = arena };
    if (!self->sink->encode(self->sink, row, arena, &encoded, err))
        return MR_WRITE_BAD;
    if (!self->file)
        mr_chunk_begin(&self->filling);
    self->file = file;
    mr_chunk_add_row(&self->filling, mr_buf_bytes(&encoded));
    base->accepted++;
    return MR_WRITE_OK;
}

static bool poll_writer(mr_writer *base, mr_error *err)
{
    two_phase_writer *self = (two_phase_writer *)base;
    if (self->file && base->wanted > self->settles)
        write_chunk(self);
    if (!self->error_number)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not write to \"%s\"", self->sink->state->directory);
    return mr_error_cause_errno(err, self->error_number);
}

static void end_table(mr_writer *base)
{
    mr_two_phase_sink *sink = ((two_phase_writer *)base)->sink;
    sink->state->has_table = sink->holds_tables;
}

static void close_writer(mr_writer *base)
{
    two_phase_writer *self = (two_phase_writer *)base;
    mr_buf_free(&self->filling);
    mr_buf_free(&self->writing);
    free(self);
}

mr_writer *mr_two_phase_open_writer(mr_sink *sink, uint32_t worker, mr_error *err)
{
    mr_two_phase_sink *two_phase = MR_CONTAINER(sink, mr_two_phase_sink, sink);
    two_phase_writer *self = mr_calloc_aligned(1, sizeof *self);
    *self =
        (two_phase_writer){ { .write = write_row, .poll = poll_writer, .end_table = end_table, .close = close_writer },
                            two_phase,
                            two_phase->state->loops[worker] };
    return &self->base;
}
