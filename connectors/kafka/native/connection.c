#include "connectors/kafka/native/connection.h"

#include <stdio.h>

enum {
    SIZE_BYTES = 4,
    RECEIVE_BYTES_MIN = 8 << 10,
    DOUBLINGS_MAX = 16,
    LOGIN_LIFE_PERCENT = 85,
    FAILURES_TO_REPORT = 4
};

#define MS MR_NS_PER_MS

/* Kafka has had all of these since 3.1. Fetch 13 is the first that names topics by their ids. */
static const struct {
    const char *name;
    int16_t key, version;
    bool is_flexible;
} apis[] = {
    [MR_API_VERSIONS] = { "ApiVersions", 18, 0, false },
    [MR_API_SASL_HANDSHAKE] = { "SaslHandshake", 17, 1, false },
    [MR_API_SASL_AUTHENTICATE] = { "SaslAuthenticate", 36, 2, true },
    [MR_API_METADATA] = { "Metadata", 3, 12, true },
    [MR_API_FETCH] = { "Fetch", 1, 13, true },
    [MR_API_INIT_PRODUCER_ID] = { "InitProducerId", 22, 2, true },
    [MR_API_PRODUCE] = { "Produce", 0, 9, true },
};

void mr_connection_drop(mr_connection *self)
{
    if (!self->stream)
        return;
    self->poll->settings->network->close(self->stream);
    self->stream = NULL;
    self->state = MR_CONNECTION_DOWN;
    self->answered = self->asked;
    self->out.size = self->in.size = self->sent = self->taken = 0;
    self->is_lost = self->poll->has_events = true;
    mr_kafka_wake_at(self->poll, self->poll->now_ns);
}

void mr_connection_free(mr_connection *self)
{
    mr_connection_drop(self);
    mr_sasl_free(&self->login);
    mr_buf_free(&self->out);
    mr_buf_free(&self->in);
}

void mr_connection_fail(mr_connection *self, mr_kafka_code code, const char *text)
{
    mr_kafka_poll_state *poll = self->poll;
    mr_kafka_fail(&poll->failure, code, "%s:%" PRId32 "/%" PRId32 ": %s", self->host, self->port, self->node, text);
    poll->failed_ns = poll->now_ns;
    int64_t pause_ms = poll->settings->reconnect_ms << MR_MIN(self->failure_count, DOUBLINGS_MAX);
    int64_t pause_ns = MR_MIN(pause_ms, poll->settings->reconnect_ms_max) * MS;
    /* Jitter from the clock's low bits keeps many clients from reconnecting at once. */
    self->paused_until_ns = poll->now_ns + pause_ns - pause_ns / 4 * (poll->now_ns % 251) / 251;
    self->failure_count++;
    self->attempt += self->state == MR_CONNECTION_VERSIONS;
    mr_connection_drop(self);
}

void mr_connection_refuse_response(mr_connection *self)
{
    mr_connection_fail(self, MR_KAFKA_LOCAL_TRANSPORT, "Disconnected: the broker's response is malformed");
}

/* A broker that throttles a client does not read from it meanwhile (KIP-219). */
void mr_connection_throttle(mr_connection *self, int32_t pause_ms)
{
    if (pause_ms <= 0)
        return;
    self->heard_ns = self->paused_until_ns = self->poll->now_ns + pause_ms * MS;
    self->poll->throttled_until_ns = MR_MAX(self->poll->throttled_until_ns, self->paused_until_ns);
}

static void flush(mr_connection *self)
{
    mr_kafka_failure failure;
    while (self->sent < self->out.size) {
        ssize_t sent = self->poll->settings->network->send(self->stream, self->out.data + self->sent,
                                                           self->out.size - self->sent, &failure);
        if (sent < 0)
            mr_connection_fail(self, failure.code, failure.text);
        if (sent <= 0)
            return;
        self->sent += (size_t)sent;
    }
    self->out.size = self->sent = 0;
}

static void put_int16_string(mr_buf *out, const char *text)
{
    size_t size = strnlen(text, INT16_MAX);
    mr_wire_put(out, 2, (int64_t)size);
    mr_buf_append(out, text, size);
}

mr_buf *mr_connection_begin(mr_connection *self, mr_kafka_api api)
{
    MR_ASSERT(self->stream && mr_connection_in_flight(self) < MR_KAFKA_REQUESTS_MAX);
    self->requests[self->asked % MR_COUNT(self->requests)].api = api;
    self->requests[self->asked % MR_COUNT(self->requests)].sent_ns = self->poll->now_ns;
    self->request_start = self->out.size;
    mr_wire_put(&self->out, SIZE_BYTES, 0);
    mr_wire_put(&self->out, 2, apis[api].key);
    mr_wire_put(&self->out, 2, apis[api].version);
    mr_wire_put(&self->out, 4, self->asked);
    put_int16_string(&self->out, self->poll->settings->client_id);
    if (apis[api].is_flexible)
        mr_wire_put_no_tags(&self->out);
    return &self->out;
}

/* DNS lookups and token requests run on other threads that do not wake the loop, so their results are polled for. */
static void poll_again_soon(mr_connection *self)
{
    mr_kafka_poll_state *poll = self->poll;
    mr_kafka_wake_at(poll, poll->now_ns + MR_MAX((poll->now_ns - self->began_ns) / 4, MS));
}

uint32_t mr_connection_send(mr_connection *self)
{
    uint32_t id = self->asked;
    if (apis[self->requests[id % MR_COUNT(self->requests)].api].is_flexible)
        mr_wire_put_no_tags(&self->out);
    mr_be_store(self->out.data + self->request_start, SIZE_BYTES,
                (int64_t)(self->out.size - self->request_start - SIZE_BYTES));
    if (!mr_connection_in_flight(self))
        self->heard_ns = self->poll->now_ns;
    self->asked++;
    mr_kafka_wake_at(self->poll, self->heard_ns + self->timeout_ms * MS);
    flush(self);
    return id;
}

static void begin_login(mr_connection *self)
{
    self->state = MR_CONNECTION_MECHANISM;
    put_int16_string(mr_connection_begin(self, MR_API_SASL_HANDSHAKE), self->poll->settings->mechanism);
    mr_connection_send(self);
}

static bool has_been_idle(const mr_connection *self)
{
    int64_t idle_ms_max = self->poll->settings->idle_ms_max;
    return idle_ms_max && self->state == MR_CONNECTION_READY && !mr_connection_in_flight(self) &&
           self->poll->now_ns >= self->heard_ns + idle_ms_max * MS;
}

bool mr_connection_ready(mr_connection *self)
{
    mr_kafka_poll_state *poll = self->poll;
    if (has_been_idle(self))
        mr_connection_drop(self);
    if (self->is_lost || !mr_kafka_is_due(poll, self->paused_until_ns))
        return false;
    if (self->state == MR_CONNECTION_DOWN) {
        self->stream = poll->settings->network->connect(poll->settings, poll->loop, self->host, self->port,
                                                        self->attempt, &poll->has_events);
        self->state = MR_CONNECTION_VERSIONS;
        self->began_ns = poll->now_ns;
        self->login_due_ns = INT64_MAX;
        self->asked = self->answered = 0;
        mr_connection_begin(self, MR_API_VERSIONS);
        mr_connection_send(self);
        poll_again_soon(self);
    }
    if (self->state != MR_CONNECTION_READY)
        return false;
    /* Correlation ids start over with the connection, long before they would overflow. */
    if (poll->now_ns < self->login_due_ns && self->asked < INT32_MAX / 2)
        return !self->out.size && mr_connection_in_flight(self) < MR_KAFKA_REQUESTS_MAX;
    if (!mr_connection_in_flight(self)) {
        self->began_ns = poll->now_ns;
        if (poll->now_ns < self->login_due_ns)
            mr_connection_drop(self);
        else
            begin_login(self);
    }
    return false;
}

static bool check_versions(const mr_connection *self, mr_wire *in, mr_kafka_failure *failure)
{
    bool is_offered[MR_COUNT(apis)] = { [MR_API_VERSIONS] = true };
    is_offered[MR_API_SASL_HANDSHAKE] = is_offered[MR_API_SASL_AUTHENTICATE] = !self->poll->settings->mechanism;
    mr_wire_int16(in);
    for (int32_t left = mr_wire_int32(in); left > 0 && !in->is_bad; left--) {
        int16_t key = mr_wire_int16(in), oldest = mr_wire_int16(in), newest = mr_wire_int16(in);
        for (size_t i = 0; i < MR_COUNT(apis); i++)
            is_offered[i] |= apis[i].key == key && oldest <= apis[i].version && apis[i].version <= newest;
    }
    for (size_t i = 0; i < MR_COUNT(apis); i++)
        if (!is_offered[i])
            return mr_kafka_fail(failure, MR_KAFKA_LOCAL_UNSUPPORTED_FEATURE, "the broker lacks version %d of %s",
                                 apis[i].version, apis[i].name);
    return true;
}

static void continue_login(mr_connection *self, mr_bytes challenge)
{
    mr_kafka_failure failure;
    mr_bytes reply;
    switch (mr_sasl_step(&self->login, self->poll->settings, challenge, &reply, &failure)) {
    case MR_SASL_REPLY:
        mr_wire_put_string(mr_connection_begin(self, MR_API_SASL_AUTHENTICATE), reply);
        mr_connection_send(self);
        break;
    case MR_SASL_WAIT:
        break;
    case MR_SASL_DONE:
        self->state = MR_CONNECTION_READY;
        break;
    case MR_SASL_FAILED:
        mr_connection_fail(self, failure.code, failure.text);
    }
}

static void take_setup_response(mr_connection *self, mr_wire *in)
{
    const char *mechanism = self->poll->settings->mechanism;
    mr_kafka_failure failure = { 0 };
    mr_bytes challenge = { 0 };
    if (self->state == MR_CONNECTION_VERSIONS) {
        check_versions(self, in, &failure);
    } else if (self->state == MR_CONNECTION_MECHANISM) {
        if (mr_wire_int16(in))
            mr_kafka_fail(&failure, MR_KAFKA_LOCAL_AUTHENTICATION, "The broker refuses SASL mechanism %s", mechanism);
    } else {
        mr_kafka_code code = mr_wire_int16(in);
        mr_bytes message = mr_wire_string(in);
        challenge = mr_wire_string(in);
        int64_t life_ms = mr_wire_int64(in);
        self->login_due_ns = life_ms > 0 && life_ms < INT32_MAX
                                 ? self->poll->now_ns + life_ms * MS / 100 * LOGIN_LIFE_PERCENT
                                 : INT64_MAX;
        if (code)
            mr_kafka_fail(&failure, MR_KAFKA_LOCAL_AUTHENTICATION, "SASL authentication error: %.*s", (int)message.size,
                          message.data);
    }
    if (in->is_bad) {
        mr_connection_refuse_response(self);
    } else if (failure.code) {
        mr_connection_fail(self, failure.code, failure.text);
    } else if (self->state == MR_CONNECTION_LOGIN) {
        continue_login(self, challenge);
    } else if (self->state == MR_CONNECTION_MECHANISM) {
        self->state = MR_CONNECTION_LOGIN;
        mr_sasl_free(&self->login);
        continue_login(self, challenge);
    } else if (mechanism) {
        begin_login(self);
    } else {
        self->state = MR_CONNECTION_READY;
    }
}

/* Reads until `in` holds a whole response. False if it does not yet, or never will. */
static bool receive(mr_connection *self, mr_bytes *frame)
{
    mr_buf *in = &self->in;
    for (mr_kafka_failure failure;;) {
        size_t held = in->size - self->taken, size = 0;
        if (held >= SIZE_BYTES) {
            size = (uint32_t)mr_be32_load(in->data + self->taken);
            if (size > (size_t)self->poll->settings->response_bytes_max) {
                mr_kafka_fail(&failure, 0, "Invalid response size %zu, over \"kafka.receive.message.max.bytes\"", size);
                mr_connection_fail(self, MR_KAFKA_LOCAL_TRANSPORT, failure.text);
                return false;
            }
            if (held >= SIZE_BYTES + size) {
                *frame = (mr_bytes){ in->data + self->taken + SIZE_BYTES, size };
                self->taken += SIZE_BYTES + size;
                return true;
            }
        }
        if (self->taken)
            memmove(in->data, in->data + self->taken, in->size = held);
        self->taken = 0;
        char *to = mr_buf_reserve(in, MR_MAX(SIZE_BYTES + size, RECEIVE_BYTES_MIN) - held);
        ssize_t received = self->poll->settings->network->receive(self->stream, to, in->capacity - held, &failure);
        /* A broker closes connections that are idle. */
        if (received < 0 && self->state == MR_CONNECTION_READY && !mr_connection_in_flight(self) &&
            !self->failure_count)
            mr_connection_drop(self);
        else if (received < 0)
            mr_connection_fail(self, failure.code, failure.text);
        if (received <= 0)
            return false;
        in->size += (size_t)received;
        self->heard_ns = MR_MAX(self->heard_ns, self->poll->now_ns);
    }
}

static bool take_header(mr_connection *self, mr_bytes frame, mr_response *response)
{
    size_t slot = self->answered % MR_COUNT(self->requests);
    *response = (mr_response){ self->requests[slot].api, self->answered, self->requests[slot].sent_ns, { frame } };
    bool is_awaited = (uint32_t)mr_wire_int32(&response->body) == self->answered && mr_connection_in_flight(self);
    if (apis[response->api].is_flexible)
        mr_wire_tags(&response->body);
    self->answered += is_awaited;
    return is_awaited && !response->body.is_bad;
}

static void check_timeouts(mr_connection *self)
{
    mr_kafka_poll_state *poll = self->poll;
    bool is_ready = self->state == MR_CONNECTION_READY;
    if (!is_ready)
        poll_again_soon(self);
    if ((mr_connection_in_flight(self) && mr_kafka_is_due(poll, self->heard_ns + self->timeout_ms * MS)) ||
        (!is_ready && mr_kafka_is_due(poll, self->began_ns + poll->settings->setup_timeout_ms * MS)))
        mr_connection_fail(self, MR_KAFKA_LOCAL_TIMED_OUT, "No answer came in time");
}

mr_connection_event mr_connection_next(mr_connection *self, mr_response *response)
{
    if (self->state == MR_CONNECTION_LOGIN && !mr_connection_in_flight(self))
        continue_login(self, (mr_bytes){ 0 });
    if (self->stream)
        flush(self);
    for (mr_bytes frame; self->stream && receive(self, &frame);) {
        if (!take_header(self, frame, response)) {
            mr_connection_refuse_response(self);
        } else if (self->state != MR_CONNECTION_READY) {
            take_setup_response(self, &response->body);
        } else {
            self->failure_count = 0;
            return MR_CONNECTION_RESPONSE;
        }
    }
    if (self->stream)
        check_timeouts(self);
    bool is_lost = self->is_lost;
    self->is_lost = false;
    return is_lost ? MR_CONNECTION_LOST : MR_CONNECTION_QUIET;
}

void mr_connection_swap_input(mr_connection *self, mr_buf *other)
{
    mr_buf held = self->in;
    self->in = *other;
    self->in.size = self->taken = 0;
    *other = held;
}

bool mr_connection_keeps_failing(const mr_connection *connection)
{
    return connection->failure_count >= FAILURES_TO_REPORT ||
           (connection->failure_count && connection->poll->failure.code == MR_KAFKA_LOCAL_TIMED_OUT);
}
