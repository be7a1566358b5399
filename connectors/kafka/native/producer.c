/* Sends batches, and decides what each answer means.
 *
 * A broker takes a partition's batches only in the order of their sequence numbers, and recognises the last five if
 * they come again. So after any failure a queue waits until none of its batches is in flight, and then starts over from
 * its oldest, with the same numbers. Only the oldest batch's answer is final: the others may fail merely for following
 * it. */
#include <stdlib.h>

#include "connectors/kafka/native/batches.h"

enum {
    LITTLE_IN_FLIGHT = 3, /* Records. */
    DISTANT_MS = 2,
    ACK_MARGIN_MS = 5000,      /* Beyond the time that the broker is given to replicate. */
    PRODUCER_KNOWN_MS = 60000, /* A broker is trusted to know a producer for this long after taking its batch. */
    NEW_TOPIC_MS = 30000,      /* How long news of a topic may take to reach every broker. */
    BATCH_BYTES_MIN = 1024,
    NEAR_BROKER_BYTES = 1 << 20,
    CORRUPTIONS_MAX = 3,
};

#define MS MR_NS_PER_MS

typedef struct {
    uint32_t records_in_flight;
    int64_t sent_ns, round_trip_ns;
    bool is_needed, has_full_batch, has_ready_batch; /* As of this poll. */
} node_state;

static node_state *state_of(mr_kafka_producer *self, mr_kafka_node *node)
{
    if (!node->own)
        node->own = MR_ARENA_NEW(&self->brokers.arena, node_state);
    return node->own;
}

static void fail_fatally(mr_kafka_producer *self, mr_kafka_code code, const mr_producer_topic *topic)
{
    if (self->status.fatal)
        return;
    self->status.fatal = code;
    self->status.fatal_topic = topic ? topic->view->name.data : NULL;
}

static void renumber(mr_produce_queue *queue, int32_t sequence)
{
    queue->next_sequence = sequence;
    for (mr_produce_batch *batch = queue->first; batch; batch = batch->next)
        batch->has_sequence = false;
}

/* The queue starts again from sequence 0 under a new producer id. The broker then cannot detect duplicates of batches
 * that it has already written. */
static void reset_producer_id(mr_produce_queue *queue)
{
    if (queue->producer_id >= 0)
        queue->former_producer_id = queue->producer_id;
    queue->producer_id = -1;
    renumber(queue, 0);
}

/* A broker refuses a batch as a whole for one bad record, so it is sent again in halves until that one travels alone.
 * The numbers that it leaves unused go to what follows. */
static void take_refusal(mr_produce_queue *queue, mr_kafka_code code)
{
    mr_produce_batch *batch = queue->first;
    if (batch->may_be_written)
        reset_producer_id(queue);
    else
        renumber(queue, batch->header.base_sequence);
    queue->paused_until_ns = 0;
    if (batch->header.count == 1 || code == MR_KAFKA_INVALID_TOPIC) {
        mr_produce_queue_refuse(queue, code);
        return;
    }
    if (code == MR_KAFKA_MESSAGE_TOO_LARGE || code == MR_KAFKA_RECORD_LIST_TOO_LARGE)
        queue->topic->batch_bytes_max =
            MR_MIN(queue->topic->batch_bytes_max, MR_MAX(batch->bytes.size / 2, BATCH_BYTES_MIN));
    mr_produce_queue_split(queue);
}

static void take_failure(mr_produce_queue *queue, mr_produce_batch *batch, mr_kafka_code code)
{
    mr_kafka_producer *self = queue->topic->producer;
    /* A batch's numbers are void once an earlier one has been refused, and then so is its answer. */
    bool is_final = batch == queue->first && batch->has_sequence;
    if (!queue->is_draining)
        queue->paused_until_ns = self->brokers.poll.now_ns + self->brokers.poll.settings->retry_ms * MS;
    queue->is_draining = true;
    queue->acknowledged_ns = 0;
    /* A checksum that fails once has been damaged on its way. Some brokers give the same code for a bad record. */
    if (code == MR_KAFKA_CORRUPT_MESSAGE && batch->corruptions++ < CORRUPTIONS_MAX)
        return;
    if (mr_kafka_code_blames_batch(code) || code == MR_KAFKA_INVALID_TOPIC) {
        if (is_final)
            take_refusal(queue, code);
        return;
    }
    if (mr_kafka_code_blames_setup(code)) {
        fail_fatally(self, code, queue->topic);
        return;
    }
    switch (code) {
    case MR_KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER:
    case MR_KAFKA_UNKNOWN_PRODUCER_ID:
    case MR_KAFKA_INVALID_PRODUCER_ID_MAPPING:
    case MR_KAFKA_INVALID_PRODUCER_EPOCH:
    case MR_KAFKA_PRODUCER_FENCED:
        if (is_final) {
            self->status.trouble = self->status.new_id_cause = code;
            self->status.new_ids++;
            reset_producer_id(queue);
        }
        return;
    default:
        batch->may_be_written = self->brokers.is_stale = true;
        self->status.trouble = code > 0 ? code : MR_KAFKA_OK;
        if (!batch->has_sequence) /* It may yet arrive, with numbers that have been given to other records. */
            reset_producer_id(queue);
    }
}

/* A batch that has overtaken a failed one is sent again after it, so that each key's last value is the right one. */
static void take_answer(mr_produce_queue *queue, mr_produce_batch *batch, mr_kafka_code code)
{
    mr_kafka_producer *self = queue->topic->producer;
    batch->is_in_flight = false;
    queue->in_flight--;
    state_of(self, queue->node)->records_in_flight -= (uint32_t)batch->header.count;
    if (code && code != MR_KAFKA_DUPLICATE_SEQUENCE_NUMBER) {
        take_failure(queue, batch, code);
    } else if (batch != queue->first) {
        batch->may_be_written = queue->is_draining = true;
    } else {
        self->status.progress_ns = self->brokers.poll.now_ns;
        queue->acknowledged_ns = batch->has_sequence ? self->brokers.poll.now_ns : 0;
        self->status.trouble = MR_KAFKA_OK;
        mr_produce_queue_pop(queue);
    }
    queue->is_draining &= queue->in_flight > 0;
}

static mr_produce_batch *find_in_flight(const mr_produce_queue *queue, const mr_kafka_node *node, uint32_t request)
{
    mr_produce_batch *batch = queue->in_flight && queue->node == node ? queue->first : NULL;
    while (batch && !batch->is_in_flight)
        batch = batch->next;
    return batch && (request == UINT32_MAX || batch->request == request) ? batch : NULL;
}

/* Fails the batches of one request, or of all requests if that is UINT32_MAX. */
static void fail_in_flight(mr_kafka_producer *self, const mr_kafka_node *node, uint32_t request)
{
    for (uint32_t i = 0; i < self->busy_count; i++)
        for (mr_produce_batch *batch; (batch = find_in_flight(self->busy[i], node, request));)
            take_answer(self->busy[i], batch, MR_KAFKA_LOCAL_TRANSPORT);
}

static void take_topic(mr_kafka_producer *self, const mr_kafka_node *node, uint32_t request, mr_wire *in)
{
    const mr_producer_topic *topic = mr_kafka_producer_find_topic(self, mr_wire_string(in));
    for (uint32_t left = mr_wire_count(in, 1); left; left--) {
        uint32_t number = (uint32_t)mr_wire_int32(in);
        mr_kafka_code code = mr_wire_int16(in);
        mr_wire_take(in, 3 * sizeof(int64_t)); /* The offset, the time of the append and the log's start. */
        for (uint32_t count = mr_wire_count(in, 1); count; count--) { /* Each bad record's index and message. */
            mr_wire_int32(in);
            mr_wire_string(in);
            mr_wire_tags(in);
        }
        mr_wire_string(in);
        mr_wire_tags(in);
        mr_produce_queue *queue = topic && number < topic->queue_count && !in->is_bad ? topic->queues[number] : NULL;
        mr_produce_batch *batch = queue ? find_in_flight(queue, node, request) : NULL;
        if (batch)
            take_answer(queue, batch, code);
    }
    mr_wire_tags(in);
}

static void take_acknowledgements(mr_kafka_producer *self, mr_kafka_node *node, mr_response *response)
{
    mr_wire *in = &response->body;
    for (uint32_t left = mr_wire_count(in, 1); left; left--)
        take_topic(self, node, response->id, in);
    mr_connection_throttle(&node->connection, mr_wire_int32(in));
    fail_in_flight(self, node, response->id);
    /* The estimate follows the quickest round trips, which reflect the broker's distance and not its load. */
    int64_t sample_ns = self->brokers.poll.now_ns - response->sent_ns, *known_ns = &state_of(self, node)->round_trip_ns;
    *known_ns = *known_ns ? MR_MIN(sample_ns, *known_ns + *known_ns / 64) : sample_ns;
    self->status.round_trip_ns = sample_ns;
    self->status.responses++;
}

static void take_id(mr_kafka_producer *self, mr_kafka_node *node, mr_wire *in)
{
    mr_connection_throttle(&node->connection, mr_wire_int32(in));
    mr_kafka_code code = mr_wire_int16(in);
    int64_t id = mr_wire_int64(in);
    int16_t epoch = mr_wire_int16(in);
    self->id_node = NULL;
    self->status.trouble = code;
    if (code == MR_KAFKA_CLUSTER_AUTHORIZATION_FAILED)
        fail_fatally(self, code, NULL);
    if (code || in->is_bad)
        return;
    self->id = id;
    self->epoch = epoch;
}

static void take_responses(mr_kafka_producer *self, mr_kafka_node *node)
{
    mr_response response;
    for (mr_connection_event event; (event = mr_connection_next(&node->connection, &response));) {
        if (event == MR_CONNECTION_LOST) {
            self->id_node = self->id_node == node ? NULL : self->id_node;
            fail_in_flight(self, node, UINT32_MAX);
            continue;
        }
        if (response.api == MR_API_PRODUCE)
            take_acknowledgements(self, node, &response);
        else
            take_id(self, node, &response.body);
        if (response.body.is_bad)
            mr_connection_refuse_response(&node->connection);
    }
}

static void ask_for_id(mr_kafka_producer *self, mr_kafka_node *node)
{
    mr_kafka_poll_state *poll = &self->brokers.poll;
    if (self->id_node || !mr_kafka_is_due(poll, self->id_due_ns) || !mr_connection_ready(&node->connection))
        return;
    mr_buf *out = mr_connection_begin(&node->connection, MR_API_INIT_PRODUCER_ID);
    mr_buf_byte(out, 0); /* No transactional id, so the timeout after it means nothing. */
    mr_wire_put(out, 4, INT32_MAX);
    mr_connection_send(&node->connection);
    self->id_node = node;
    self->id_due_ns = poll->now_ns + poll->settings->retry_ms * MS;
}

static bool lacks_id(const mr_kafka_producer *self, const mr_produce_queue *queue)
{
    return self->brokers.poll.settings->is_idempotent && queue->producer_id < 0 &&
           (self->id < 0 || self->id == queue->former_producer_id);
}

/* The batch that the queue may send to its leader now, or NULL. A broker that does not know the producer takes any
 * sequence number, so until it has taken one batch, only one is in flight. */
static mr_produce_batch *next_to_send(mr_kafka_producer *self, const mr_produce_queue *queue,
                                      const mr_kafka_node *leader)
{
    mr_kafka_poll_state *poll = &self->brokers.poll;
    bool is_known = queue->acknowledged_ns && poll->now_ns < queue->acknowledged_ns + PRODUCER_KNOWN_MS * MS;
    if (!queue->first || (queue->in_flight && (queue->is_draining || queue->node != leader || !is_known)) ||
        !mr_kafka_is_due(poll, queue->paused_until_ns) || lacks_id(self, queue))
        return NULL;
    mr_produce_batch *batch = queue->first;
    while (batch && batch->is_in_flight)
        batch = batch->next;
    return batch;
}

static void put_batch(mr_kafka_producer *self, mr_produce_queue *queue, mr_produce_batch *batch, mr_buf *out)
{
    const mr_kafka_settings *settings = self->brokers.poll.settings;
    mr_record_batch *header = &batch->header;
    if (settings->is_idempotent && queue->producer_id < 0) {
        queue->producer_id = self->id;
        queue->producer_epoch = self->epoch;
    }
    if (!batch->has_sequence) {
        header->producer_id = queue->producer_id;
        header->producer_epoch = (int16_t)(settings->is_idempotent ? queue->producer_epoch : -1);
        header->base_sequence = settings->is_idempotent ? queue->next_sequence : -1;
        queue->next_sequence = (int32_t)(((int64_t)queue->next_sequence + header->count) & INT32_MAX);
    }
    batch->is_closed = batch->has_sequence = true;
    header->attributes = (int16_t)settings->codec;
    mr_buf *whole = &batch->bytes;
    if (settings->codec) {
        mr_bytes records = { whole->data + MR_BATCH_HEADER_BYTES, whole->size - MR_BATCH_HEADER_BYTES };
        self->compressed.size = 0;
        mr_buf_reserve(&self->compressed, MR_BATCH_HEADER_BYTES);
        self->compressed.size = MR_BATCH_HEADER_BYTES;
        mr_kafka_compress(&self->codecs, settings->codec, (int)settings->compression_level, records, &self->compressed);
        if (self->compressed.size < whole->size)
            whole = &self->compressed;
        else
            header->attributes = MR_KAFKA_UNCOMPRESSED;
    }
    mr_record_batch_finish(header, whole->data, whole->size);
    mr_wire_put(out, 4, queue->number);
    mr_wire_put_string(out, mr_buf_bytes(whole));
    mr_wire_put_no_tags(out);
}

typedef struct {
    mr_produce_queue *queue;
    mr_produce_batch *batch;
} chosen_batch;

static int by_topic(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const chosen_batch *)left)->queue->topic,
              b = (uintptr_t)((const chosen_batch *)right)->queue->topic;
    return MR_ORDER(a, b);
}

/* Takes a batch from each of the node's queues, while they fit. Those that do not are the first next time. */
static size_t choose_batches(mr_kafka_producer *self, const mr_kafka_node *node)
{
    size_t bytes = 0, bytes_max = (size_t)self->brokers.poll.settings->message_bytes_max;
    self->chosen.size = 0;
    for (uint32_t i = 0; i < self->busy_count; i++) {
        uint32_t index = (self->rotation + i) % self->busy_count;
        chosen_batch next = { self->busy[index] };
        if (mr_kafka_leader_of(next.queue->topic->view, next.queue->number) != node ||
            !(next.batch = next_to_send(self, next.queue, node)))
            continue;
        if (bytes && bytes + next.batch->bytes.size > bytes_max) {
            self->rotation = index;
            break;
        }
        bytes += next.batch->bytes.size;
        mr_buf_append(&self->chosen, &next, sizeof next);
    }
    size_t count = self->chosen.size / sizeof(chosen_batch);
    if (count && self->brokers.topic_count > 1)
        qsort(self->chosen.data, count, sizeof(chosen_batch), by_topic);
    return count;
}

static void send_batches(mr_kafka_producer *self, mr_kafka_node *node, size_t count)
{
    const mr_kafka_settings *settings = self->brokers.poll.settings;
    const chosen_batch *chosen = (const chosen_batch *)self->chosen.data;
    node_state *state = state_of(self, node);
    size_t topic_count = 0;
    for (size_t i = 0; i < count; i++)
        topic_count += !i || chosen[i].queue->topic != chosen[i - 1].queue->topic;
    mr_buf *out = mr_connection_begin(&node->connection, MR_API_PRODUCE);
    mr_buf_byte(out, 0); /* No transactional id. */
    mr_wire_put(out, 2, settings->acks);
    mr_wire_put(out, 4, settings->ack_timeout_ms);
    mr_wire_put_count(out, topic_count);
    for (size_t i = 0, end = 0; i < count; mr_wire_put_no_tags(out)) {
        while (end < count && chosen[end].queue->topic == chosen[i].queue->topic)
            end++;
        mr_wire_put_string(out, chosen[i].queue->topic->view->name);
        mr_wire_put_count(out, end - i);
        for (; i < end; i++)
            put_batch(self, chosen[i].queue, chosen[i].batch, out);
    }
    uint32_t request = mr_connection_send(&node->connection);
    for (const chosen_batch *at = chosen; at < chosen + count; at++) {
        at->batch->is_in_flight = true;
        at->batch->request = request;
        at->queue->node = node;
        at->queue->in_flight++;
        state->records_in_flight += (uint32_t)at->batch->header.count;
    }
    state->sent_ns = self->brokers.poll.now_ns;
}

/* While records are in flight, only a distant broker is sent more, since its connection would otherwise stand idle. */
static bool is_time_to_send(mr_kafka_producer *self, const node_state *state)
{
    if (state->has_full_batch || !state->has_ready_batch)
        return state->has_full_batch;
    return state->records_in_flight < LITTLE_IN_FLIGHT ||
           (state->round_trip_ns > DISTANT_MS * MS &&
            mr_kafka_is_due(&self->brokers.poll, state->sent_ns + state->round_trip_ns / MR_KAFKA_REQUESTS_MAX));
}

static void send_if_ready(mr_kafka_producer *self, mr_kafka_node *node)
{
    node_state *state = state_of(self, node);
    mr_connection *connection = &node->connection;
    if (is_time_to_send(self, state) &&
        mr_connection_in_flight(connection) < self->brokers.poll.settings->requests_max &&
        mr_connection_ready(connection)) {
        send_batches(self, node, choose_batches(self, node));
        if (state->has_full_batch) /* More may be waiting. */
            mr_kafka_wake_at(&self->brokers.poll, self->brokers.poll.now_ns);
    }
    if (state->is_needed)
        mr_kafka_brokers_check_node(&self->brokers, node);
    state->is_needed = state->has_full_batch = state->has_ready_batch = false;
}

static void review_leaderless(mr_kafka_producer *self, mr_produce_queue *queue)
{
    const mr_kafka_topic_view *view = queue->topic->view;
    self->brokers.is_stale |= !mr_connection_in_flight(&self->brokers.metadata);
    if (view->code)
        self->status.trouble = view->code;
    if (view->code == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED)
        fail_fatally(self, view->code, queue->topic);
    bool is_hopeless =
        view->code == MR_KAFKA_INVALID_TOPIC ||
        (view->missing_ns && self->config.refuses_unknown_topics &&
         self->brokers.asked_ns >= MR_MAX(view->missing_ns + NEW_TOPIC_MS * MS, queue->first->opened_ns) &&
         !mr_connection_in_flight(&self->brokers.metadata) && !self->brokers.metadata.failure_count);
    while (is_hopeless && queue->first && !queue->in_flight) {
        reset_producer_id(queue);
        mr_produce_queue_refuse(queue, view->code);
    }
}

static void review_queue(mr_kafka_producer *self, mr_produce_queue *queue)
{
    mr_kafka_poll_state *poll = &self->brokers.poll;
    mr_kafka_node *leader = mr_kafka_leader_of(queue->topic->view, queue->number);
    if (queue->in_flight && queue->node != leader && mr_kafka_brokers_check_node(&self->brokers, queue->node) && leader)
        mr_connection_fail(&queue->node->connection, MR_KAFKA_LOCAL_TIMED_OUT, "No answer came in time");
    if (!leader) {
        review_leaderless(self, queue);
        return;
    }
    node_state *state = state_of(self, leader);
    state->is_needed = true;
    if (lacks_id(self, queue))
        ask_for_id(self, leader);
    const mr_produce_batch *batch = next_to_send(self, queue, leader);
    if (!batch)
        return;
    state->has_full_batch |= batch->is_closed;
    state->has_ready_batch |= !poll->settings->linger_ns || self->status.held_bytes >= self->bytes_max ||
                              mr_kafka_is_due(poll, batch->opened_ns + poll->settings->linger_ns);
}

static size_t bytes_max_of(const mr_kafka_producer *self)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < self->brokers.node_count; i++) {
        const node_state *state = self->brokers.nodes[i]->own;
        bytes += state && state->round_trip_ns > DISTANT_MS * MS ? self->config.bytes_max : NEAR_BROKER_BYTES;
    }
    return self->config.holds_less_when_near ? MR_MIN(MR_MAX(bytes, NEAR_BROKER_BYTES), self->config.bytes_max)
                                             : self->config.bytes_max;
}

/* Connects and asks for a producer id ahead of the first record, so that the record need not wait. */
static void ask_for_id_early(mr_kafka_producer *self)
{
    const mr_kafka_topic_view *view = self->brokers.topic_count ? self->brokers.topics[0] : NULL;
    mr_kafka_node *leader = view ? mr_kafka_leader_of(view, 0) : NULL;
    if (leader && self->brokers.poll.settings->is_idempotent)
        ask_for_id(self, leader);
}

void mr_kafka_producer_poll(mr_kafka_producer *self, int64_t now_ns)
{
    mr_kafka_brokers *brokers = &self->brokers;
    mr_producer_status *status = &self->status;
    if (self->was_empty)
        status->progress_ns = now_ns;
    self->wall_ms = 0;
    self->begun_ns = now_ns;
    bool has_metadata = mr_kafka_brokers_begin_poll(brokers, now_ns);
    for (uint32_t i = 0; has_metadata && i < brokers->topic_count; i++)
        if (!brokers->topics[i]->code && brokers->topics[i]->partition_count)
            mr_producer_topic_assign_partitions(brokers->topics[i]->own);
    for (uint32_t i = 0; i < brokers->node_count; i++)
        take_responses(self, brokers->nodes[i]);
    uint64_t settled = status->accepted;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < self->busy_count; i++) {
        mr_produce_queue *queue = self->busy[i];
        if (queue->first)
            review_queue(self, queue);
        if (!(queue->is_listed = queue->first))
            continue;
        settled = MR_MIN(settled, queue->first->first_record);
        self->busy[kept++] = queue;
    }
    self->busy_count = kept;
    self->was_empty = !kept;
    if (status->fatal)
        return;
    status->settled = settled;
    self->bytes_max = bytes_max_of(self);
    for (uint32_t i = 0; i < brokers->node_count; i++)
        send_if_ready(self, brokers->nodes[i]);
    if (self->id < 0 && !status->accepted)
        ask_for_id_early(self);
    mr_kafka_brokers_end_poll(brokers);
}

mr_producer_topic *mr_kafka_producer_find_topic(const mr_kafka_producer *self, mr_bytes name)
{
    const mr_kafka_topic_view *view = mr_kafka_brokers_find_topic(&self->brokers, name);
    return view ? view->own : NULL;
}

mr_producer_topic *mr_kafka_producer_add_topic(mr_kafka_producer *self, mr_bytes name)
{
    mr_kafka_topic_view *view = mr_kafka_brokers_add_topic(&self->brokers, name);
    if (view->own)
        return view->own;
    const mr_kafka_settings *settings = self->brokers.poll.settings;
    mr_producer_topic *topic = view->own = MR_ARENA_NEW(&self->brokers.arena, mr_producer_topic);
    *topic = (mr_producer_topic){ self, view, .unpartitioned = { .topic = topic, .number = MR_KAFKA_ANY_PARTITION },
                                  .batch_bytes_max =
                                      (size_t)MR_MIN(settings->batch_bytes_max, settings->message_bytes_max) };
    return topic;
}

const mr_producer_status *mr_kafka_producer_status(const mr_kafka_producer *self)
{
    return &self->status;
}

mr_kafka_producer *mr_kafka_producer_create(const mr_kafka_settings *settings, mr_loop *loop,
                                            const mr_producer_config *config)
{
    mr_kafka_producer *self = mr_calloc_aligned(1, sizeof *self);
    *self = (mr_kafka_producer){ .status.poll = &self->brokers.poll, .config = *config, .was_empty = true, .id = -1 };
    mr_kafka_brokers_init(&self->brokers, settings, loop, settings->ack_timeout_ms + ACK_MARGIN_MS);
    self->bytes_max = bytes_max_of(self);
    return self;
}

void mr_kafka_producer_destroy(mr_kafka_producer *self)
{
    if (!self)
        return;
    mr_producer_free_batches(self);
    mr_kafka_brokers_free(&self->brokers);
    mr_kafka_codecs_free(&self->codecs);
    mr_buf_free(&self->chosen);
    mr_buf_free(&self->compressed);
    free(self);
}
