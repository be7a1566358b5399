/* A sink that writes at least once. Each channel has a connection, and sends what has piled up as one transaction. */
#include <stdlib.h>

#include "connectors/async_sink.h"
#include "connectors/postgres/postgres.h"
#include "expr/encode.h"

typedef struct {
    mr_async_sink async;
    mr_pg_target target;
    mr_pg_writer *writers; /* One for each channel. */
} postgres_sink;

static bool encode(mr_async_sink *async, const mr_value *row, mr_arena *arena, mr_sink_request *request, mr_error *err)
{
    const mr_pg_target *target = &((postgres_sink *)async)->target;
    mr_buf key = { .arena = arena }, body = { .arena = arena };
    for (uint32_t i = 0; async->channel_count > 1 && i < target->key.count; i++)
        mr_key_append(&key, target->output->schema->fields[target->key.items[i]].type, &row[target->key.items[i]]);
    bool is_encoded = mr_pg_target_encode(target, row, arena, &body, err);
    request->key = mr_buf_bytes(&key);
    request->body = mr_buf_bytes(&body);
    return is_encoded;
}

static bool write_batch(mr_async_sink *async, mr_pg_writer *writer, mr_pg_row *rows, size_t count)
{
    mr_retry retry = { 0 };
    mr_error why;
    while (!mr_pg_open(&writer->connection, &why) || !mr_pg_write(writer, rows, count, false, &why)) {
        mr_pg_writer_disconnect(writer);
        if (!why.is_outage) {
            why.fault = MR_FAULT_EXTERNAL;
            mr_async_sink_fail(async, &why);
        }
        if (!why.is_outage || !mr_retry_pause(&retry, &why, 0, &async->closing))
            return false;
    }
    mr_retry_succeeded(&retry, "PostgreSQL", writer->connection.table->name);
    return true;
}

static void deliver(mr_async_sink *async, mr_web *web, mr_sink_request **requests, size_t count)
{
    mr_pg_writer *writer = &((postgres_sink *)async)->writers[requests[0]->channel];
    mr_pg_row *rows = mr_calloc(count, sizeof *rows);
    for (size_t i = 0; i < count; i++)
        rows[i].bytes = requests[i]->body;
    bool is_written = write_batch(async, writer, rows, count);
    for (size_t i = 0; is_written && i < count; i++) {
        if ((requests[i]->delivered = !rows[i].refusal))
            continue;
        mr_sink_request_refuse(requests[i], rows[i].refusal);
        mr_pg_writer_show(writer, rows[i].bytes, &requests[i]->refusal->row);
    }
    free(rows);
}

static void release(mr_async_sink *async)
{
    postgres_sink *self = (postgres_sink *)async;
    for (uint32_t i = 0; i < async->channel_count; i++)
        mr_pg_writer_free(&self->writers[i]);
    mr_arena_free(&self->target.arena);
    free(self->writers);
    free(self);
}

static bool try_to_prepare(const mr_output *output, mr_pg_target *target, mr_pg_writer *writer, mr_error *err)
{
    mr_arena_free(&target->arena);
    if (!mr_pg_open_first(&writer->connection, err) || !mr_pg_target_open(target, output, &writer->connection, err))
        return false;
    writer->target = target;
    mr_pg_writer_set_layout(writer, target->layout);
    return mr_pg_writer_check(writer, output->mode == MR_MODE_UPSERT, err);
}

bool mr_pg_sink_prepare(const mr_output *output, const _Atomic bool *stopping, mr_pg_target *target,
                        mr_pg_writer *writer, mr_error *err)
{
    writer->connection = (mr_pg_connection){ output->table, stopping, .writes = true };
    for (int tries = 0; !try_to_prepare(output, target, writer, err);)
        if (!mr_pg_may_retry_start(&writer->connection, err, &tries))
            return false;
    return true;
}

mr_sink *mr_pg_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    postgres_sink *self = MR_NEW(postgres_sink);
    self->async = (mr_async_sink){ .channel_count = (uint32_t)mr_option_int(output->table, "numPartitions", 1),
                                   .batch_max = (uint32_t)mr_option_int(output->table, "batchsize", MR_PG_BATCH_ROWS),
                                   .batch_bytes_max = MR_PG_BATCH_BYTES,
                                   .keeps_order_in_batch = true,
                                   .encode = encode,
                                   .deliver = deliver,
                                   .release = release };
    self->writers = mr_calloc(self->async.channel_count, sizeof *self->writers);
    if (!mr_pg_sink_prepare(output, env->stopping, &self->target, self->writers, err)) {
        release(&self->async);
        return NULL;
    }
    self->writers->connection.stopping = &self->async.closing;
    for (uint32_t i = 1; i < self->async.channel_count; i++) {
        self->writers[i] = (mr_pg_writer){ { output->table, &self->async.closing, .writes = true }, &self->target };
        mr_pg_writer_set_layout(&self->writers[i], self->target.layout);
    }
    return mr_async_sink_start(&self->async, env, err);
}
