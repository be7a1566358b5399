/* connectors/simple/batches.c: hands each checkpoint's rows to the program that started millrace, for foreachBatch.
 *
 *   the file `path`   the batch, which a table of this connector with the same columns reads
 *   standard output   a line with the batch's number and the option `label`, once the file is there
 *   standard input    one byte, once the program has dealt with the batch
 *
 * A batch is a committable of packed rows, so one that was not acknowledged comes again after a restart with the same
 * number, label and rows. The next checkpoint waits for the acknowledgement, so a slow program gets larger batches, not
 * more of them. A static query only writes the file. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "connectors/options.h"
#include "connectors/two_phase/state.h"
#include "expr/encode.h"

enum { LOOK_INTERVAL_MS = 100 };

typedef struct {
    mr_two_phase_sink two_phase; /* Its preamble is a field with the rows' type, and then the label. */
    const mr_type *schema;
    const _Atomic bool *stopping;
    void (*committed)(mr_sink *sink); /* The hook that the two-phase sink would have. */
} batches_sink;

static bool encode(mr_two_phase_sink *two_phase, const mr_value *row, mr_arena *scratch, mr_buf *out, mr_error *err)
{
    mr_pack_row(out, ((batches_sink *)two_phase)->schema, NULL, row);
    return true;
}

static bool announce(const mr_committable *committable, mr_error *err)
{
    mr_bytes label = committable->preamble;
    mr_field_take(&label);
    char *line = mr_format("%" PRId64 " %.*s\n", committable->number - 1, (int)label.size, label.data);
    bool sent =
        mr_fd_write(STDOUT_FILENO, mr_bytes_of(line)) || mr_error_system(err, "could not write to standard output");
    free(line);
    return sent;
}

static bool publish(mr_two_phase_sink *two_phase, const mr_committable *committable, mr_error *err)
{
    if (!mr_file_replace_private(mr_option_text(two_phase->table, "path", ""), committable->mapped, false, err))
        return false;
    if (!two_phase->state->streaming)
        return true;
    if (!announce(committable, err))
        return false;
    struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
    while (poll(&input, 1, LOOK_INTERVAL_MS) <= 0 && !two_phase->closing)
        continue;
    if (input.revents && read(STDIN_FILENO, &(char){ 0 }, 1) == 1)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "batch %" PRId64 " was not acknowledged", committable->number - 1);
    return mr_error_hint(err, "It comes again in the next run on this checkpoint.");
}

static void committed(mr_sink *sink)
{
    const batches_sink *self = (batches_sink *)sink;
    self->committed(sink);
    self->two_phase.state->is_committing = true; /* The workers then wait once the next batch has reached its limit. */
    /* The wait ends before its deadline only if the batch has been published, or has failed. */
    for (int64_t deadline_ns = 0; mr_monotonic_ns() >= deadline_ns && !*self->stopping;) {
        deadline_ns = mr_monotonic_ns() + (int64_t)LOOK_INTERVAL_MS * MR_NS_PER_MS;
        if (sink->publishing.await(sink, deadline_ns))
            break;
    }
    self->committed(sink); /* This second call clears that flag, and wakes the workers. */
}

static void release(mr_two_phase_sink *two_phase)
{
    free(two_phase);
}

static mr_sink *open_sink(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    batches_sink *self = MR_NEW(batches_sink);
    self->schema = output->schema;
    self->stopping = env->stopping;
    self->two_phase = (mr_two_phase_sink){ .encode = encode,
                                           .publish = publish,
                                           .release = release,
                                           .table = output->table,
                                           .preamble = mr_buf_bytes(output->connector_data),
                                           .holds_tables = output->mode == MR_MODE_COMPLETE };
    if (!mr_two_phase_open(&self->two_phase, env, err))
        return NULL;
    mr_publishing *publishing = &self->two_phase.sink.publishing;
    self->committed = publishing->committed;
    if (env->streaming)
        publishing->committed = committed;
    return mr_two_phase_start(&self->two_phase, err);
}

static bool plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    mr_buf *preamble = MR_ARENA_NEW(&plan->arena, mr_buf);
    preamble->arena = &plan->arena;
    mr_field_put(preamble, mr_bytes_of(mr_type_ddl(&plan->arena, output->schema)));
    mr_buf_text(preamble, mr_option_text(output->table, "label", ""));
    output->connector_data = preamble;
    output->by_epoch = output->in_batches = true;
    return true;
}

typedef struct {
    mr_source source;
    mr_reader reader;
    mr_partition partition, *partitions[1];
    mr_committable batch;
    const mr_type *schema;
} batch_source;

static mr_read next(mr_reader *reader, mr_arena *arena, mr_record *record, mr_error *err)
{
    batch_source *self = MR_CONTAINER(reader, batch_source, reader);
    mr_bytes packed;
    if (!mr_committable_next(&self->batch.rows, &packed))
        return MR_READ_END;
    *record = (mr_record){ .row = mr_unpack_row(&packed, self->schema, arena), .offset = ++self->partition.position };
    return MR_READ_ROW;
}

static bool open_reader(mr_source *source, uint32_t worker, mr_reader **out, mr_error *err)
{
    if (worker == 0)
        *out = &((batch_source *)source)->reader;
    return true;
}

static void close_source(mr_source *source)
{
    mr_committable_close(&((batch_source *)source)->batch);
    free(source);
}

static mr_source *open_source(const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    mr_committable batch = { .path = mr_option_text(input->table, "path", "") };
    if (!mr_committable_open(&batch, err))
        return NULL;
    if (!mr_bytes_equal(mr_field_take(&batch.preamble), mr_bytes_of(input->connector_data))) {
        mr_committable_close(&batch);
        mr_error_set(err, MR_FAULT_USAGE, input->table->where, "\"%s\" is not a batch with the columns of table \"%s\"",
                     batch.path, input->table->name);
        return NULL;
    }
    batch_source *self = MR_NEW(batch_source);
    *self = (batch_source){
        .source = { .open_reader = open_reader, .close = close_source },
        .reader = { .next = next, .partitions = self->partitions, .partition_count = 1 },
        .partition = { .table = input->table, .name = "batch", .label = "row" },
        .partitions = { &self->partition },
        .batch = batch,
        .schema = input->schema,
    };
    return &self->source;
}

static bool plan_read(mr_plan *plan, mr_input *input, mr_error *err)
{
    if (!input->schema || input->streaming || input->table->primary_key_count)
        return mr_error_set(err, MR_FAULT_USAGE, input->table->where,
                            "cannot read table \"%s\" except as a static table with a list of columns",
                            input->table->name);
    input->connector_data = mr_type_ddl(&plan->arena, input->schema);
    return true;
}

static bool declare(mr_plan *plan, mr_table *table, mr_error *err)
{
    if (!*mr_option_text(table, "path", ""))
        return mr_option_refuse(table, "path", "must name a file", err);
    return !strpbrk(mr_option_text(table, "label", ""), "\r\n") ||
           mr_option_refuse(table, "label", "must be one line", err);
}

static const mr_option_spec options[] = {
    { MR_OPTION_TEXT, "path" },
    { MR_OPTION_TEXT, "label" },
    { 0 },
};

const mr_connector mr_batches_connector = {
    .name = "batches",
    .options = options,
    .declare = declare,
    .read = plan_read,
    .write = plan_write,
    .open_source = open_source,
    .open_sink = open_sink,
};
