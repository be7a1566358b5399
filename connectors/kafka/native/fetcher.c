#include "connectors/kafka/native/fetcher.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "connectors/kafka/native/brokers.h"
#include "connectors/kafka/native/fetch_queue.h"

enum {
    HELD_BYTES_MAX = 16 << 20,
    ALL_PARTITIONS_BYTES = 2 << 20, /* Divided among the partitions, within the next two limits. */
    PARTITION_BYTES_MIN = 128 << 10,
    PARTITION_BYTES_MAX = 1 << 20,
    SHORT_WAIT_MS = 10,       /* The Fetch's wait while a partition is left out, so that it can rejoin soon. */
    QUIET_BYTES = 4 << 10,    /* After a response this small, the worker sends its output before the next Fetch. */
    IDLE_POLLS_TO_OUTPUT = 6, /* The output needs one pass for the source, and one for each of a few keyed stages. */
    BUSY_MS = 10,
    REPLICA_LEASE_MS = 300000,
    REPLICA_PAUSE_MS = 30000,
    SETTLING_MS = 30000, /* A new leader's high watermark may trail the old one's until its followers have fetched. */
};

#define MS MR_NS_PER_MS

/* A broker's fetch session (KIP-227). */
typedef struct {
    int32_t id, epoch;     /* Epoch 0 sends every partition, and ends the session with that id. */
    bool needs_full_fetch; /* The broker's copy of the session no longer matches this one. */
    uint32_t rotation;
    uint32_t routed_count, unfetchable_count; /* The node's partitions, and those of them that must be left out. */
    uint64_t probe, noted_probe; /* The probe numbers of the Fetch in flight, and of the last one answered. */
    int64_t answered_ns, paused_until_ns;
} session;

typedef struct {
    mr_kafka_fetch base;
    mr_fetch_queue queue;
    mr_kafka_fetcher *fetcher;
    mr_kafka_topic_view *topic;
    int32_t number;
    mr_kafka_waker waker;
    char topic_id[MR_KAFKA_TOPIC_ID_BYTES];

    bool is_running;
    int64_t offset;     /* The next to fetch. */
    int32_t last_epoch; /* Of the batch before it. */
    /* After OFFSET_OUT_OF_RANGE, a Fetch without the epoch shows whether the offset or the epoch was wrong. */
    bool omits_epoch;
    int64_t paused_until_ns;
    mr_kafka_node *replica; /* The one in `client.rack` that the leader has chosen, or NULL. */
    int64_t replica_until_ns;

    mr_kafka_node *node; /* Where it is to be fetched from, or NULL. */
    /* The node whose session has the partition, or NULL. `requested` is what it was sent. */
    mr_kafka_node *session_node;
    struct request {
        int64_t offset;
        int32_t leader_epoch, last_epoch;
    } requested;
    bool is_dirty;

    int64_t high_watermark, probed_end;
    uint64_t probed;
    bool is_at_end;

    /* An event to deliver after the queued records, or MR_FETCH_NOTHING. */
    mr_fetch_result event;
    int64_t event_offset;
    mr_kafka_code event_code;
} partition;

typedef struct {
    partition **by_number;
    uint32_t count;
} topic_partitions;

struct mr_kafka_fetcher {
    mr_kafka_brokers brokers;
    mr_fetch_pool pool;
    partition **partitions;
    /* The partitions that have changed since they were requested, or are left out. A poll looks only at these. */
    partition **dirty;
    uint32_t partition_count, dirty_count;
    int64_t lease_end_ns; /* No replica's lease ends sooner. */
    size_t partition_fetch_bytes;
    bool is_held_back; /* Some partition is left out for lack of room. */
    bool is_failing;
    /* After a replica is lost, requests name no rack until then, so that the leaders serve them. */
    int64_t leaders_until_ns;
    uint32_t idle_polls_left;
    uint64_t probe;
    mr_buf listed, forgotten; /* Of partition pointers, for the request that is being written. */
};

static session *session_of(mr_kafka_fetcher *self, mr_kafka_node *node)
{
    if (!node->own)
        node->own = MR_ARENA_NEW(&self->brokers.arena, session);
    return node->own;
}

static void mark_dirty(partition *at)
{
    if (!at->is_dirty)
        at->fetcher->dirty[at->fetcher->dirty_count++] = at;
    at->is_dirty = true;
}

static void set_node(partition *at, mr_kafka_node *node)
{
    if (at->node)
        session_of(at->fetcher, at->node)->routed_count--;
    if ((at->node = node))
        session_of(at->fetcher, node)->routed_count++;
    mark_dirty(at);
}

/* Any data for the partition in the Fetch that is in flight will be ignored. */
static void leave_session(partition *at)
{
    if (at->session_node)
        session_of(at->fetcher, at->session_node)->needs_full_fetch = true;
    at->session_node = NULL;
}

static void report_event(partition *at, mr_fetch_result event, int64_t offset, mr_kafka_code code)
{
    at->event = event;
    at->event_offset = offset;
    at->event_code = code;
    at->waker.wake(at->waker.context);
}

static void stop_with_error(partition *at, mr_fetch_result event, int64_t offset)
{
    at->is_running = false;
    set_node(at, at->replica = NULL);
    leave_session(at);
    report_event(at, event, offset,
                 event == MR_FETCH_DENIED ? MR_KAFKA_TOPIC_AUTHORIZATION_FAILED : MR_KAFKA_OFFSET_OUT_OF_RANGE);
}

static void route(partition *at)
{
    mr_kafka_brokers *brokers = &at->fetcher->brokers;
    if (!*at->topic_id)
        memcpy(at->topic_id, at->topic->id, sizeof at->topic_id);
    if (at->replica && brokers->poll.now_ns >= at->replica_until_ns)
        at->replica = NULL;
    if (at->replica)
        at->fetcher->lease_end_ns = MR_MIN(at->fetcher->lease_end_ns, at->replica_until_ns);
    mr_kafka_node *leader = strcmp(at->topic_id, at->topic->id) == 0 ? mr_kafka_leader_of(at->topic, at->number) : NULL;
    set_node(at, leader && at->replica ? at->replica : leader);
    if (at->session_node != at->node)
        leave_session(at);
}

static void take_metadata(partition *at)
{
    if (at->topic->code == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED) {
        stop_with_error(at, MR_FETCH_DENIED, at->offset);
        return;
    }
    route(at);
    if (at->topic->missing_ns || strcmp(at->topic_id, at->topic->id) != 0)
        report_event(at, MR_FETCH_UNKNOWN_TOPIC, at->offset, MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
}

static void back_off(partition *at)
{
    mr_kafka_brokers *brokers = &at->fetcher->brokers;
    at->paused_until_ns = brokers->poll.now_ns + brokers->poll.settings->retry_ms * MS;
    brokers->is_stale = true;
    at->replica = NULL;
    leave_session(at);
    route(at);
}

static void take_error(partition *at, mr_kafka_code code)
{
    switch (code) {
    case MR_KAFKA_OFFSET_OUT_OF_RANGE:
        if (at->replica) /* The replica may only be lagging. */
            break;
        if (at->requested.last_epoch == MR_KAFKA_NO_EPOCH)
            stop_with_error(at, MR_FETCH_OUT_OF_RANGE, at->offset);
        at->omits_epoch = true;
        leave_session(at);
        return;
    case MR_KAFKA_TOPIC_AUTHORIZATION_FAILED:
        stop_with_error(at, MR_FETCH_DENIED, at->offset);
        return;
    case MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION:
    case MR_KAFKA_LEADER_NOT_AVAILABLE:
    case MR_KAFKA_NOT_LEADER_OR_FOLLOWER:
    case MR_KAFKA_REPLICA_NOT_AVAILABLE:
    case MR_KAFKA_FENCED_LEADER_EPOCH:
    case MR_KAFKA_UNKNOWN_LEADER_EPOCH:
    case MR_KAFKA_OFFSET_NOT_AVAILABLE:
    case MR_KAFKA_UNKNOWN_TOPIC_ID:
    case MR_KAFKA_INCONSISTENT_TOPIC_ID:
        break;
    default:
        report_event(at, MR_FETCH_RETRYING, at->offset, code);
    }
    back_off(at);
}

/* The broker says that the last batch's leader epoch ended at `end_offset` (KIP-595). Compaction can also remove a
 * whole epoch, so data was lost only if that end is before the position. */
static void take_divergence(partition *at, int64_t end_offset)
{
    if (at->replica)
        back_off(at);
    else if (end_offset < at->offset)
        stop_with_error(at, MR_FETCH_TRUNCATED, end_offset);
    else
        at->last_epoch = MR_KAFKA_NO_EPOCH;
}

typedef struct {
    mr_kafka_code code;
    int64_t high_watermark, stable_end;
    mr_wire aborted, divergence;
    int32_t replica;
    mr_bytes batches;
} partition_response;

static void take_batches(partition *at, const partition_response *got, mr_fetch_buffer *response)
{
    mr_record_batch last;
    bool has_batches = mr_fetch_queue_add(&at->queue, response, got->batches, got->aborted, &last);
    if (has_batches) {
        /* A broker may send records beyond the high watermark that it has just noted. The offset must follow them, or
         * their truncation would go unseen. Only then, or if it would not move, is the checksum needed this early. */
        bool is_sound = (last.next_offset > at->offset && last.next_offset <= got->high_watermark) ||
                        (last.magic == MR_BATCH_MAGIC && mr_record_batch_is_intact(&last));
        at->offset = is_sound ? MR_MAX(at->offset, last.next_offset)
                              : MR_MAX(mr_add_saturating(at->offset, 1), MR_MIN(last.next_offset, got->high_watermark));
        at->last_epoch = MR_MAX(last.leader_epoch, MR_KAFKA_NO_EPOCH);
        at->waker.wake(at->waker.context);
    } else if (got->batches.size) { /* Brokers send whole batches or none, unless a length in their log is damaged. */
        take_error(at, MR_KAFKA_CORRUPT_MESSAGE);
        return;
    }
    bool was_at_end = at->is_at_end, stops_early = at->fetcher->pool.settings->reads_committed && got->stable_end >= 0;
    at->is_at_end = !at->replica && at->offset >= (stops_early ? got->stable_end : got->high_watermark);
    if (at->is_at_end && (has_batches || !was_at_end))
        report_event(at, MR_FETCH_END, at->offset, 0);
    else if (has_batches && at->event == MR_FETCH_END)
        at->event = MR_FETCH_NOTHING;
}

static void take_partition(partition *at, partition_response *got, mr_fetch_buffer *response)
{
    mr_kafka_brokers *brokers = &at->fetcher->brokers;
    mark_dirty(at);
    if (got->code) {
        take_error(at, got->code);
        return;
    }
    at->high_watermark = got->high_watermark;
    if (got->divergence.rest.size && mr_wire_int32(&got->divergence) >= 0) {
        take_divergence(at, mr_wire_int64(&got->divergence));
    } else if (at->omits_epoch) {
        stop_with_error(at, MR_FETCH_TRUNCATED, -1);
    } else if (got->replica >= 0 && got->replica != at->session_node->connection.node) {
        at->replica = mr_kafka_brokers_find_node(brokers, got->replica);
        at->replica_until_ns = brokers->poll.now_ns + REPLICA_LEASE_MS * MS;
        if (!at->replica)
            back_off(at);
        route(at);
    } else {
        take_batches(at, got, response);
    }
}

static const topic_partitions *find_topic(const mr_kafka_brokers *brokers, mr_bytes uuid)
{
    for (uint32_t i = 0; i < brokers->topic_count; i++)
        if (mr_bytes_equal(uuid, (mr_bytes){ brokers->topics[i]->uuid, MR_UUID_BYTES }))
            return brokers->topics[i]->own;
    return NULL;
}

static void take_topic(mr_kafka_fetcher *self, const mr_kafka_node *node, mr_wire *in, mr_fetch_buffer *response)
{
    const topic_partitions *topic = find_topic(&self->brokers, mr_wire_take(in, MR_UUID_BYTES));
    for (uint32_t left = mr_wire_count(in, 1); left; left--) {
        uint32_t number = (uint32_t)mr_wire_int32(in);
        partition_response got = { .code = mr_wire_int16(in) };
        got.high_watermark = mr_wire_int64(in);
        got.stable_end = mr_wire_int64(in);
        mr_wire_int64(in); /* The log's start. */
        got.aborted = *in;
        for (uint32_t count = mr_wire_count(in, 1); count; count--) {
            mr_wire_take(in, 2 * sizeof(int64_t));
            mr_wire_tags(in);
        }
        got.replica = mr_wire_int32(in);
        got.batches = mr_wire_string(in);
        got.divergence.rest = mr_wire_tags(in);
        partition *at = topic && number < topic->count && !in->is_bad ? topic->by_number[number] : NULL;
        if (at && at->session_node == node)
            take_partition(at, &got, response);
    }
    mr_wire_tags(in);
}

/* An incremental response omits the partitions whose end offsets have not changed. So the first response after a probe
 * answers it for all of the node's partitions. */
static void note_probe(mr_kafka_fetcher *self, const mr_kafka_node *node, session *state)
{
    uint64_t probe = state->probe;
    bool is_first = probe != state->noted_probe;
    state->noted_probe = probe;
    for (uint32_t i = 0; i < (is_first ? self->partition_count : self->dirty_count); i++) {
        partition *at = is_first ? self->partitions[i] : self->dirty[i];
        if (at->session_node != node || at->replica || at->probed >= probe || at->high_watermark < at->offset)
            continue;
        int64_t elected_ns = at->topic->partitions[at->number].elected_ns;
        if (elected_ns && self->brokers.poll.now_ns < elected_ns + SETTLING_MS * MS)
            continue;
        at->probed = probe;
        at->probed_end = at->high_watermark;
        at->waker.wake(at->waker.context);
    }
}

static void take_response(mr_kafka_fetcher *self, mr_kafka_node *node, mr_wire *in)
{
    session *state = session_of(self, node);
    mr_kafka_poll_state *poll = &self->brokers.poll;
    mr_fetch_buffer *response = mr_fetch_buffer_take(&self->pool);
    mr_connection_swap_input(&node->connection, &response->bytes);
    mr_fetch_buffer_count(&self->pool, response);
    int32_t throttle_ms = mr_wire_int32(in);
    mr_kafka_code code = mr_wire_int16(in);
    int32_t id = mr_wire_int32(in);
    uint32_t topic_count = mr_wire_count(in, 1);
    for (uint32_t left = code ? 0 : topic_count; left; left--)
        take_topic(self, node, in, response);
    mr_connection_throttle(&node->connection, throttle_ms);
    if (in->is_bad) {
        mr_connection_refuse_response(&node->connection);
        /* Every top-level error is about the session: it was evicted, or its epoch or its topic ids are wrong. */
    } else if (code) {
        state->paused_until_ns = state->epoch ? 0 : poll->now_ns + poll->settings->retry_ms * MS;
        state->needs_full_fetch = true;
    } else if (throttle_ms > 0 && !topic_count) { /* A throttled fetch is not carried out. */
        state->needs_full_fetch = true;
    } else {
        state->id = id;
        state->epoch = id && state->epoch < INT32_MAX ? state->epoch + 1 : 0;
        state->answered_ns = poll->now_ns;
        note_probe(self, node, state);
    }
    if (response->holders > 1)
        self->idle_polls_left = response->bytes.size < QUIET_BYTES ? IDLE_POLLS_TO_OUTPUT : 0;
    mr_fetch_buffer_release(&self->pool, response);
}

static struct request request_of(const partition *at)
{
    return (struct request){ at->offset, at->topic->partitions[at->number].epoch,
                             at->omits_epoch ? MR_KAFKA_NO_EPOCH : at->last_epoch };
}

/* Consecutive partitions of one topic are written under one topic entry. */
static void put_partitions(const mr_kafka_fetcher *self, const mr_buf *list, mr_buf *out)
{
    partition *const *listed = (partition *const *)list->data;
    size_t count = list->size / sizeof(partition *), topic_count = 0;
    for (size_t i = 0; i < count; i++)
        topic_count += !i || listed[i]->topic != listed[i - 1]->topic;
    mr_wire_put_count(out, topic_count);
    for (size_t i = 0, end = 0; i < count; mr_wire_put_no_tags(out)) {
        while (end < count && listed[end]->topic == listed[i]->topic)
            end++;
        mr_buf_append(out, listed[i]->topic->uuid, MR_UUID_BYTES);
        mr_wire_put_count(out, end - i);
        for (; i < end; i++) {
            mr_wire_put(out, 4, listed[i]->number);
            if (list == &self->forgotten)
                continue;
            mr_wire_put(out, 4, listed[i]->requested.leader_epoch);
            mr_wire_put(out, 8, listed[i]->requested.offset);
            mr_wire_put(out, 4, listed[i]->requested.last_epoch);
            mr_wire_put(out, 8, -1); /* Only a follower has a log's start. */
            mr_wire_put(out, 4, (int64_t)self->partition_fetch_bytes);
            mr_wire_put_no_tags(out);
        }
    }
}

static bool is_fetchable(mr_kafka_fetcher *self, const partition *at)
{
    bool has_room = at->queue.queued_bytes <= self->partition_fetch_bytes / 2;
    self->is_held_back |= !has_room;
    return has_room && mr_kafka_is_due(&self->brokers.poll, at->paused_until_ns);
}

static bool has_moved(const partition *at)
{
    struct request next = request_of(at);
    return memcmp(&next, &at->requested, sizeof next) != 0;
}

/* Counts the partitions that must be left out, and takes those whose sessions are up to date off the dirty list. True
 * if some partition has no leader. */
static bool review_dirty(mr_kafka_fetcher *self)
{
    bool lacks_leaders = false;
    uint32_t kept = 0;
    self->is_held_back = false;
    for (uint32_t i = 0; i < self->dirty_count; i++) {
        partition *at = self->dirty[i];
        if (at->is_running && !at->node)
            route(at);
        lacks_leaders |= at->is_running && !at->node;
        bool is_unfetchable = at->node && !is_fetchable(self, at);
        if (is_unfetchable)
            session_of(self, at->node)->unfetchable_count++;
        if ((at->is_dirty = at->is_running && (is_unfetchable || !at->session_node || has_moved(at))))
            self->dirty[kept++] = at;
    }
    self->dirty_count = kept;
    return lacks_leaders;
}

/* Lists what the session must be told. A broker fills a response in the order asked, so a full request starts further
 * on each time. */
static void list_changes(mr_kafka_fetcher *self, mr_kafka_node *node, session *state)
{
    self->listed.size = self->forgotten.size = 0;
    state->rotation += !state->epoch;
    for (uint32_t i = 0; i < (state->epoch ? self->dirty_count : self->partition_count); i++) {
        partition *at = state->epoch ? self->dirty[i] : self->partitions[(i + state->rotation) % self->partition_count];
        if (at->node != node)
            continue;
        bool is_known = at->session_node && state->epoch;
        at->session_node = !at->is_dirty || is_fetchable(self, at) ? node : NULL;
        if (at->session_node ? !is_known || has_moved(at) : is_known)
            mr_buf_append(at->session_node ? &self->listed : &self->forgotten, &at, sizeof(partition *));
        at->requested = request_of(at);
    }
}

static void send_fetch(mr_kafka_fetcher *self, mr_kafka_node *node, session *state)
{
    const mr_kafka_settings *settings = self->pool.settings;
    if (state->needs_full_fetch)
        state->epoch = 0;
    state->needs_full_fetch = false;
    state->probe = self->probe;
    list_changes(self, node, state);
    mr_buf *out = mr_connection_begin(&node->connection, MR_API_FETCH);
    mr_wire_put(out, 4, -1); /* Not a replica. */
    mr_wire_put(out, 4, MR_MIN(settings->fetch_wait_ms, state->unfetchable_count ? SHORT_WAIT_MS : INT32_MAX));
    mr_wire_put(out, 4, settings->fetch_bytes_min);
    mr_wire_put(out, 4, settings->fetch_bytes_max);
    mr_wire_put(out, 1, settings->reads_committed);
    mr_wire_put(out, 4, state->id);
    mr_wire_put(out, 4, state->epoch);
    put_partitions(self, &self->listed, out);
    put_partitions(self, &self->forgotten, out);
    mr_wire_put_string(out, mr_bytes_of(self->brokers.poll.now_ns < self->leaders_until_ns ? "" : settings->rack));
    mr_connection_send(&node->connection);
}

static void fetch_if_ready(mr_kafka_fetcher *self, mr_kafka_node *node)
{
    mr_connection *connection = &node->connection;
    session *state = session_of(self, node);
    if (!state->routed_count)
        return;
    self->is_failing |= mr_connection_keeps_failing(connection);
    self->is_held_back |= self->pool.held_bytes >= HELD_BYTES_MAX;
    if (state->routed_count > state->unfetchable_count && self->pool.held_bytes < HELD_BYTES_MAX &&
        !self->idle_polls_left && mr_kafka_is_due(&self->brokers.poll, state->paused_until_ns) &&
        !mr_connection_in_flight(connection) && mr_connection_ready(connection))
        send_fetch(self, node, state);
    state->unfetchable_count = 0;
    mr_kafka_brokers_check_node(&self->brokers, node);
}

static void take_responses(mr_kafka_fetcher *self, mr_kafka_node *node)
{
    mr_response response;
    for (mr_connection_event event; (event = mr_connection_next(&node->connection, &response));) {
        if (event == MR_CONNECTION_RESPONSE) {
            take_response(self, node, &response.body);
            continue;
        }
        session_of(self, node)->needs_full_fetch = true;
        for (uint32_t i = 0; i < self->partition_count; i++) {
            if (self->partitions[i]->replica != node)
                continue;
            self->leaders_until_ns = self->brokers.poll.now_ns + REPLICA_PAUSE_MS * MS;
            back_off(self->partitions[i]);
        }
    }
}

static void end_leases(mr_kafka_fetcher *self)
{
    self->lease_end_ns = INT64_MAX;
    for (uint32_t i = 0; i < self->partition_count; i++)
        if (self->partitions[i]->replica)
            route(self->partitions[i]);
}

static void wake_deferred(mr_kafka_fetcher *self)
{
    self->pool.has_deferred = false;
    for (uint32_t i = 0; i < self->partition_count; i++)
        if (self->partitions[i]->queue.first)
            self->partitions[i]->waker.wake(self->partitions[i]->waker.context);
}

void mr_kafka_fetcher_poll(mr_kafka_fetcher *self, int64_t now_ns, bool is_idle)
{
    mr_kafka_brokers *brokers = &self->brokers;
    bool was_deferring = self->idle_polls_left;
    if (was_deferring && is_idle && !brokers->poll.has_events && --self->idle_polls_left)
        return;
    bool has_metadata = mr_kafka_brokers_begin_poll(brokers, now_ns);
    if (self->pool.has_deferred && mr_fetch_pool_has_room(&self->pool))
        wake_deferred(self);
    for (uint32_t i = 0; has_metadata && i < self->partition_count; i++)
        if (self->partitions[i]->is_running)
            take_metadata(self->partitions[i]);
    for (uint32_t i = 0; i < brokers->node_count; i++)
        take_responses(self, brokers->nodes[i]);
    if (was_deferring || !is_idle)
        self->idle_polls_left = 0;
    if (now_ns >= self->lease_end_ns)
        end_leases(self);
    bool lacks_leaders = review_dirty(self);
    brokers->is_stale |= lacks_leaders;
    self->is_failing = lacks_leaders && mr_connection_keeps_failing(&brokers->metadata);
    for (uint32_t i = 0; i < brokers->node_count; i++)
        fetch_if_ready(self, brokers->nodes[i]);
    mr_kafka_brokers_end_poll(brokers);
    if (self->idle_polls_left)
        mr_kafka_wake_at(&brokers->poll, now_ns);
}

/* Called at the end of a batch, which is the only time that a queue gains room. Delivers any event once the queue is
 * empty. */
static __attribute__((noinline)) mr_fetch_result end_run(partition *at, mr_fetch_result result,
                                                         mr_consumer_record *record)
{
    mr_kafka_fetcher *fetcher = at->fetcher;
    fetcher->brokers.poll.has_events |=
        fetcher->is_held_back && at->queue.queued_bytes <= fetcher->partition_fetch_bytes / 2 && at->is_running;
    fetcher->brokers.poll.has_events |= fetcher->pool.has_deferred && mr_fetch_pool_has_room(&fetcher->pool);
    if (result != MR_FETCH_NOTHING || at->event == MR_FETCH_NOTHING || at->queue.first)
        return result;
    *record = (mr_consumer_record){ .offset = at->event_offset,
                                    .problem = at->event_code ? mr_kafka_code_text(at->event_code) : NULL };
    result = at->event;
    at->event = MR_FETCH_NOTHING;
    return result;
}

static mr_fetch_result next_record(mr_kafka_fetch *fetch, int timeout_ms, mr_consumer_record *record)
{
    partition *at = (partition *)fetch;
    mr_fetch_result result = mr_fetch_queue_next(&at->queue, record);
    return MR_LIKELY(result == MR_FETCH_RECORD && at->queue.batch.count) ? result : end_run(at, result, record);
}

static void stop(mr_kafka_fetch *fetch)
{
    partition *at = (partition *)fetch;
    at->fetcher->brokers.poll.has_events = true;
    at->is_running = false;
    set_node(at, at->replica = NULL);
    at->event = MR_FETCH_NOTHING;
    at->probed = 0;
    leave_session(at);
    mr_fetch_queue_clear(&at->queue);
}

static int64_t high_watermark(const mr_kafka_fetch *fetch, int32_t number)
{
    return ((const partition *)fetch)->high_watermark;
}

mr_kafka_fetch *mr_kafka_fetcher_add(mr_kafka_fetcher *self, const char *topic, int32_t number, mr_kafka_waker waker)
{
    mr_arena *arena = &self->brokers.arena;
    partition *at = MR_ARENA_NEW(arena, partition);
    *at = (partition){ { next_record, mr_record_headers, high_watermark, stop },
                       { .pool = &self->pool },
                       self,
                       mr_kafka_brokers_add_topic(&self->brokers, mr_bytes_of(topic)),
                       number,
                       waker,
                       .event = MR_FETCH_NOTHING };
    topic_partitions *known = at->topic->own = at->topic->own ? at->topic->own : MR_ARENA_NEW(arena, topic_partitions);
    while (known->count <= (uint32_t)number)
        MR_ARENA_PUSH(arena, known->by_number, known->count, NULL);
    known->by_number[number] = at;
    uint32_t room = self->partition_count;
    MR_ARENA_PUSH(arena, self->dirty, room, NULL);
    MR_ARENA_PUSH(arena, self->partitions, self->partition_count, at);
    size_t given = (size_t)self->pool.settings->partition_bytes_max,
           each = ALL_PARTITIONS_BYTES / self->partition_count;
    self->partition_fetch_bytes = given ? given : MR_MIN(MR_MAX(each, PARTITION_BYTES_MIN), PARTITION_BYTES_MAX);
    return &at->base;
}

void mr_kafka_fetcher_start(mr_kafka_fetch *fetch, const char *topic_id, int64_t offset, int32_t leader_epoch)
{
    partition *at = (partition *)fetch;
    stop(fetch);
    snprintf(at->topic_id, sizeof at->topic_id, "%s", topic_id);
    at->offset = at->queue.position = offset;
    at->last_epoch = leader_epoch;
    at->high_watermark = -1;
    at->omits_epoch = at->is_at_end = false;
    at->is_running = true;
}

bool mr_kafka_fetcher_probe(mr_kafka_fetcher *self, uint64_t number, int64_t now_ns)
{
    self->probe = number;
    for (uint32_t i = 0; i < self->partition_count; i++) {
        const partition *at = self->partitions[i];
        if (!at->node || at->replica || now_ns > session_of(self, at->node)->answered_ns + BUSY_MS * MS)
            return false;
    }
    return true;
}

uint64_t mr_kafka_fetcher_probed(const mr_kafka_fetch *fetch, int64_t *end)
{
    *end = ((const partition *)fetch)->probed_end;
    return ((const partition *)fetch)->probed;
}

const mr_kafka_poll_state *mr_kafka_fetcher_poll_state(const mr_kafka_fetcher *self)
{
    return &self->brokers.poll;
}

bool mr_kafka_fetcher_is_failing(const mr_kafka_fetcher *self)
{
    return self->is_failing;
}

mr_kafka_fetcher *mr_kafka_fetcher_create(const mr_kafka_settings *settings, mr_loop *loop)
{
    mr_kafka_fetcher *self = MR_NEW(mr_kafka_fetcher);
    mr_kafka_brokers_init(&self->brokers, settings, loop, settings->response_timeout_ms + settings->fetch_wait_ms);
    self->pool.settings = settings;
    return self;
}

void mr_kafka_fetcher_destroy(mr_kafka_fetcher *self)
{
    if (!self)
        return;
    for (uint32_t i = 0; i < self->partition_count; i++)
        mr_fetch_queue_clear(&self->partitions[i]->queue);
    mr_fetch_pool_free(&self->pool);
    mr_kafka_brokers_free(&self->brokers);
    mr_buf_free(&self->listed);
    mr_buf_free(&self->forgotten);
    free(self);
}
