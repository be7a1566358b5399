/* connectors/async_sink.h: a sink that delivers rows from threads that may block.
 *
 * Workers encode rows into requests, and each request goes to a channel, which is a thread with a queue. A key keeps to
 * one channel, and a channel has one delivery under way, so each key's rows arrive in order. A slow destination holds
 * back the pipeline, and blocks no worker. */
#pragma once

#include "connectors/connector.h"
#include "connectors/web/client.h"

typedef struct {
    mr_error why;
    mr_buf row; /* For the dead-letter file, if the connector fills it. Otherwise that gets the request's body. */
} mr_sink_refusal;

typedef struct {
    mr_bytes key; /* With NULL data, any channel will do. */
    mr_bytes body;
    mr_origin origin;
    uint32_t repeat; /* With `counts_repeats`: how many requests with the same body and row id came before it. */
    uint32_t channel;
    mr_sink_refusal *refusal; /* Set by mr_sink_request_refuse. */
    bool delivered;
} mr_sink_request;

typedef struct mr_async_sink mr_async_sink;

/* The connector fills this in, and keeps it in place until `release`. It gives either `encode` or `append`. */
struct mr_async_sink {
    mr_sink sink;                      /* mr_async_sink_start sets all but `finish`. */
    uint32_t channel_count, batch_max; /* 0 means 1. */
    size_t batch_bytes_max;
    bool counts_repeats;
    bool keeps_order_in_batch; /* `deliver` keeps a batch's order, so it may get several requests with one key. */

    /* On a worker: makes one request of a row, by setting its key and body. Failure is a RECORD error. */
    bool (*encode)(mr_async_sink *self, const mr_value *row, mr_arena *arena, mr_sink_request *request, mr_error *err);

    /* On a worker: adds a row to `out`, where a newline will follow it. A worker has one request under way, and the
     * lines that it gathers meanwhile are the next. Such a request cannot be refused. */
    void (*append)(mr_async_sink *self, const mr_value *row, mr_arena *arena, mr_buf *out);
    int64_t linger_ns;     /* Optional: how long lines wait for more, unless a checkpoint needs them. */
    mr_bytes preamble;     /* Optional: the body of the first request. */
    const char *table_end; /* Optional: added to the lines at the end of a whole result. */

    /* On a channel: sets `delivered` in each request or refuses it, unless `closing` is set or the sink fails.
     * No two requests have the same key, unless `keeps_order_in_batch`. `web` is the channel's HTTP client, which
     * connects on first use. */
    void (*deliver)(mr_async_sink *self, mr_web *web, mr_sink_request **requests, size_t count);
    void (*release)(mr_async_sink *self);

    /* The sink's own: */
    _Atomic bool closing, draining;
    mr_job_link job;
    struct mr_sink_channel *channels;
    struct mr_async_writer *writers;
    uint32_t writer_count;
    bool (*may_deliver)(void *context);
    void *context;
};

/* Starts the channels. On failure it calls `release`, and gives NULL. */
mr_sink *mr_async_sink_start(mr_async_sink *self, const mr_connector_env *env, mr_error *err);

/* Makes queued requests wait while `may_deliver` is false. Call it before the first row. It does nothing to a sink that
 * is not an async one. */
void mr_async_sink_set_condition(mr_sink *sink, bool (*may_deliver)(void *context), void *context);

/* These two are for `deliver`. A refused row goes to the dead-letter file. A failure stops the pipeline. */
void mr_sink_request_refuse(mr_sink_request *request, const mr_error *why);
void mr_async_sink_fail(mr_async_sink *self, const mr_error *why);

/* Once the writers are closed: waits until all lines have been through `deliver`, and ends the channels. */
void mr_async_sink_drain(mr_async_sink *self);
