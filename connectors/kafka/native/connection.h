/* connectors/kafka/native/connection.h: requests to one broker, and their responses, in order.
 *
 *   DOWN ─► VERSIONS ─► MECHANISM ─► LOGIN ─► READY ─► MECHANISM again, before the login expires
 *
 * A connection comes up when it is wanted, and after a failure pauses for longer each time. */
#pragma once

#include "connectors/kafka/native/network.h"
#include "connectors/kafka/native/sasl.h"
#include "connectors/kafka/native/wire.h"

/* The client speaks one version of each. */
typedef enum {
    MR_API_VERSIONS,
    MR_API_SASL_HANDSHAKE,
    MR_API_SASL_AUTHENTICATE,
    MR_API_METADATA,
    MR_API_FETCH,
    MR_API_INIT_PRODUCER_ID,
    MR_API_PRODUCE,
} mr_kafka_api;

enum { MR_KAFKA_REQUESTS_MAX = 5 };

/* The state that a fetcher's or producer's connections share. Their owner sets `now_ns` before each poll. */
typedef struct mr_kafka_poll_state {
    const mr_kafka_settings *settings;
    mr_loop *loop;
    int64_t now_ns;
    int64_t due_ns; /* The next poll is due at this time, or as soon as `has_events` is set. */
    bool has_events;
    mr_kafka_failure failure; /* The last failure, as "host:port/node: what happened". */
    int64_t failed_ns;
    int64_t throttled_until_ns; /* The end of the last pause that a quota has imposed. */
} mr_kafka_poll_state;

static inline void mr_kafka_wake_at(mr_kafka_poll_state *poll, int64_t due_ns)
{
    poll->due_ns = MR_MIN(poll->due_ns, due_ns);
}

/* Whether `due_ns` has been reached. If not, it schedules a poll for then. */
static inline bool mr_kafka_is_due(mr_kafka_poll_state *poll, int64_t due_ns)
{
    if (poll->now_ns < due_ns)
        mr_kafka_wake_at(poll, due_ns);
    return poll->now_ns >= due_ns;
}

typedef enum {
    MR_CONNECTION_DOWN,
    MR_CONNECTION_VERSIONS,
    MR_CONNECTION_MECHANISM,
    MR_CONNECTION_LOGIN,
    MR_CONNECTION_READY,
} mr_connection_state;

/* Set the first five fields, and zero the rest. */
typedef struct {
    mr_kafka_poll_state *poll;
    const char *host;
    int32_t port, node;
    int64_t timeout_ms; /* How long the broker may be silent while a request is in flight. */

    mr_connection_state state;
    mr_kafka_stream *stream;
    mr_sasl_exchange login;
    bool is_lost;           /* The connection closed, and mr_connection_next has not reported that yet. */
    uint32_t failure_count; /* Since the last response. */
    uint32_t attempt;
    int64_t began_ns, heard_ns, paused_until_ns, login_due_ns;

    mr_buf out, in;
    size_t sent, request_start, taken;
    uint32_t asked, answered; /* Correlation ids. */
    struct {
        mr_kafka_api api;
        int64_t sent_ns;
    } requests[MR_KAFKA_REQUESTS_MAX];
} mr_connection;

typedef struct {
    mr_kafka_api api;
    uint32_t id;
    int64_t sent_ns;
    mr_wire body; /* It lies in `in`, until the next call on the connection. */
} mr_response;

typedef enum {
    MR_CONNECTION_QUIET,
    MR_CONNECTION_RESPONSE,
    MR_CONNECTION_LOST, /* No request that is in flight will be answered. Any of them may have been carried out. */
} mr_connection_event;

static inline uint32_t mr_connection_in_flight(const mr_connection *self)
{
    return self->asked - self->answered;
}

/* Whether a request may be sent now. If not, it starts to connect or log in as needed, and a later poll tries again. */
bool mr_connection_ready(mr_connection *self);

/* The caller appends the request's fields to the result, and then sends it, which gives its id. */
mr_buf *mr_connection_begin(mr_connection *self, mr_kafka_api api);
uint32_t mr_connection_send(mr_connection *self);

/* Call it in each poll until it returns MR_CONNECTION_QUIET. */
mr_connection_event mr_connection_next(mr_connection *self, mr_response *response);

/* Exchanges the buffer that holds the only request's response for an empty one. */
void mr_connection_swap_input(mr_connection *self, mr_buf *other);

bool mr_connection_keeps_failing(const mr_connection *connection); /* It has failed enough to tell the user. */
void mr_connection_throttle(mr_connection *self, int32_t pause_ms);
void mr_connection_fail(mr_connection *self, mr_kafka_code code, const char *text);
void mr_connection_refuse_response(mr_connection *self); /* Fails it for a response that cannot be parsed. */
void mr_connection_drop(mr_connection *self);            /* Closes it without counting a failure. It can reconnect. */
void mr_connection_free(mr_connection *self);
