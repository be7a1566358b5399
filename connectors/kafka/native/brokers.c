#include "connectors/kafka/native/brokers.h"

#include <search.h>
#include <stdlib.h>

#include "base/encoding.h"

enum {
    DEFAULT_PORT = 9092,
    METADATA_TIMEOUT_MS = 10000,
    SILENCE_MS = 2000, /* Beyond a fetch's own wait. */
    /* An older leader epoch is ignored as stale for this long. After that, the cluster is taken to have been
     * restored. */
    REGRESSION_MS = 10000,
    PARTITION_BYTES_MIN = 18,
};

#define MS MR_NS_PER_MS

/* Each is [PROTOCOL://]HOST[:PORT], with an IPv6 address in brackets. */
static void parse_bootstrap_servers(mr_kafka_brokers *self, const char *servers)
{
    char *rest = mr_arena_string(&self->arena, mr_bytes_of(servers));
    for (char *host; (host = strsep(&rest, ", \t\r\n"));) {
        if (!*host)
            continue;
        host = strstr(host, "://") ? strstr(host, "://") + strlen("://") : host;
        char *colon = strrchr(host, ':');
        int32_t port = DEFAULT_PORT;
        if (colon && (colon == strchr(host, ':') || colon[-1] == ']')) {
            *colon = '\0';
            port = (int32_t)strtol(colon + 1, NULL, 10);
        }
        host += *host == '[';
        host[strcspn(host, "]")] = '\0';
        MR_ARENA_PUSH(&self->arena, self->bootstrap, self->bootstrap_count,
                      (struct mr_kafka_address){ *host ? host : "localhost", port });
    }
    if (!self->bootstrap_count)
        MR_ARENA_PUSH(&self->arena, self->bootstrap, self->bootstrap_count,
                      (struct mr_kafka_address){ "", DEFAULT_PORT });
}

/* Goes round the bootstrap addresses and the known brokers. */
static void try_next_broker(mr_kafka_brokers *self)
{
    uint32_t index = self->addresses_tried++ % (self->bootstrap_count + self->node_count);
    const mr_connection *known =
        index < self->bootstrap_count ? NULL : &self->nodes[index - self->bootstrap_count]->connection;
    self->metadata.host = known ? known->host : self->bootstrap[index].host;
    self->metadata.port = known ? known->port : self->bootstrap[index].port;
}

void mr_kafka_brokers_init(mr_kafka_brokers *self, const mr_kafka_settings *settings, mr_loop *loop, int64_t timeout_ms)
{
    *self = (mr_kafka_brokers){
        .poll = { settings, loop, .due_ns = INT64_MAX },
        .timeout_ms = timeout_ms,
        .addresses_tried = settings->first_server,
        .metadata = { &self->poll, .node = -1, MR_MIN(settings->response_timeout_ms, METADATA_TIMEOUT_MS) },
    };
    parse_bootstrap_servers(self, settings->servers);
    try_next_broker(self);
}

void mr_kafka_brokers_free(mr_kafka_brokers *self)
{
    mr_connection_free(&self->metadata);
    for (uint32_t i = 0; i < self->node_count; i++)
        mr_connection_free(&self->nodes[i]->connection);
    for (uint32_t i = 0; i < self->topic_count; i++)
        free(self->topics[i]->partitions);
    mr_tree_free_nodes(self->topic_tree);
    mr_arena_free(&self->arena);
}

static int by_name(const void *a, const void *b)
{
    return mr_bytes_compare(*(const mr_bytes *)a, *(const mr_bytes *)b);
}

mr_kafka_topic_view *mr_kafka_brokers_find_topic(const mr_kafka_brokers *self, mr_bytes name)
{
    mr_kafka_topic_view **found = tfind(&name, &self->topic_tree, by_name);
    return found ? *found : NULL;
}

mr_kafka_topic_view *mr_kafka_brokers_add_topic(mr_kafka_brokers *self, mr_bytes name)
{
    mr_kafka_topic_view *topic = mr_kafka_brokers_find_topic(self, name);
    if (topic)
        return topic;
    topic = MR_ARENA_NEW(&self->arena, mr_kafka_topic_view);
    topic->name = (mr_bytes){ mr_arena_string(&self->arena, name), name.size };
    if (!tsearch(topic, &self->topic_tree, by_name))
        mr_out_of_memory();
    MR_ARENA_PUSH(&self->arena, self->topics, self->topic_count, topic);
    self->is_stale = self->poll.has_events = true;
    self->pause_ms = 0;
    return topic;
}

mr_kafka_node *mr_kafka_brokers_find_node(const mr_kafka_brokers *self, int32_t id)
{
    for (uint32_t i = 0; i < self->node_count; i++)
        if (self->nodes[i]->connection.node == id)
            return self->nodes[i];
    return NULL;
}

static void take_node(mr_kafka_brokers *self, mr_wire *in)
{
    int32_t id = mr_wire_int32(in);
    mr_bytes host = mr_wire_string(in);
    int32_t port = mr_wire_int32(in);
    mr_wire_string(in); /* The rack. */
    mr_wire_tags(in);
    if (in->is_bad || id < 0)
        return;
    mr_kafka_node *node = mr_kafka_brokers_find_node(self, id);
    if (!node) {
        node = MR_ARENA_NEW(&self->arena, mr_kafka_node);
        node->connection = (mr_connection){ &self->poll, "", -1, id, self->timeout_ms };
        MR_ARENA_PUSH(&self->arena, self->nodes, self->node_count, node);
    }
    mr_connection *connection = &node->connection;
    if (connection->port == port && mr_bytes_equal(mr_bytes_of(connection->host), host))
        return;
    mr_connection_drop(connection);
    connection->host = mr_arena_string(&self->arena, host);
    connection->port = port;
}

static void take_leader(mr_kafka_brokers *self, mr_kafka_leadership *known, int32_t leader, int32_t epoch)
{
    int64_t now_ns = self->poll.now_ns;
    if (epoch >= 0 && epoch < known->epoch) {
        known->regressed_ns = known->regressed_ns ? known->regressed_ns : now_ns;
        if (now_ns < known->regressed_ns + REGRESSION_MS * MS) {
            mr_connection_drop(&self->metadata); /* Another broker may know better. */
            return;
        }
    }
    bool is_elected = known->epoch >= 0 && epoch != known->epoch;
    *known = (mr_kafka_leadership){ mr_kafka_brokers_find_node(self, leader), epoch,
                                    is_elected ? now_ns : known->elected_ns };
}

/* A topic never loses partitions, unless it has been made again. */
static void resize(mr_kafka_brokers *self, mr_kafka_topic_view *topic, mr_bytes uuid, uint32_t count)
{
    if (memcmp(topic->uuid, uuid.data, uuid.size) != 0) {
        memcpy(topic->uuid, uuid.data, uuid.size);
        mr_buf text = { .arena = &self->arena };
        mr_base64_encode(&text, uuid);
        mr_kafka_topic_id_set(topic->id, mr_buf_string(&text));
        topic->partition_count = 0;
    }
    if (count > topic->partition_count)
        topic->partitions = mr_realloc(topic->partitions, count * sizeof *topic->partitions);
    while (topic->partition_count < count)
        topic->partitions[topic->partition_count++] = (mr_kafka_leadership){ .epoch = MR_KAFKA_NO_EPOCH };
}

static void take_topic(mr_kafka_brokers *self, mr_wire *in)
{
    mr_kafka_code code = mr_wire_int16(in);
    mr_kafka_topic_view *topic = mr_kafka_brokers_find_topic(self, mr_wire_string(in));
    mr_bytes uuid = mr_wire_take(in, MR_UUID_BYTES);
    mr_wire_take(in, 1); /* Whether it is internal. */
    uint32_t count = mr_wire_count(in, PARTITION_BYTES_MIN);
    if (topic && !in->is_bad) {
        topic->code = code;
        if (code != MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
            topic->missing_ns = 0;
        else if (!topic->missing_ns)
            topic->missing_ns = self->poll.now_ns;
        for (uint32_t i = 0; code && i < topic->partition_count; i++)
            topic->partitions[i].leader = NULL;
        if (!code && count)
            resize(self, topic, uuid, count);
    }
    for (uint32_t i = 0; i < count; i++) {
        mr_wire_int16(in); /* An error here comes with no leader, or is about another replica. */
        int32_t number = mr_wire_int32(in), leader = mr_wire_int32(in), epoch = mr_wire_int32(in);
        for (int list = 0; list < 3; list++) /* All replicas, those in sync, and those offline. */
            mr_wire_take(in, sizeof(int32_t) * mr_wire_count(in, sizeof(int32_t)));
        mr_wire_tags(in);
        if (topic && !code && !in->is_bad && (uint32_t)number < topic->partition_count)
            take_leader(self, &topic->partitions[number], leader, epoch);
    }
    mr_wire_int32(in); /* Authorized operations. */
    mr_wire_tags(in);
}

static void take_metadata(mr_kafka_brokers *self, mr_wire *in)
{
    mr_connection_throttle(&self->metadata, mr_wire_int32(in));
    for (uint32_t left = mr_wire_count(in, 1); left; left--)
        take_node(self, in);
    mr_wire_string(in); /* The cluster's id, and its controller. */
    mr_wire_int32(in);
    for (uint32_t left = mr_wire_count(in, 1); left; left--)
        take_topic(self, in);
    if (in->is_bad)
        mr_connection_refuse_response(&self->metadata);
    self->is_described |= !in->is_bad;
}

bool mr_kafka_brokers_begin_poll(mr_kafka_brokers *self, int64_t now_ns)
{
    self->poll.now_ns = now_ns;
    self->poll.due_ns = INT64_MAX;
    self->poll.has_events = false;
    bool has_metadata = false, was_asking = mr_connection_in_flight(&self->metadata);
    mr_response response;
    for (mr_connection_event event; (event = mr_connection_next(&self->metadata, &response));) {
        if (event == MR_CONNECTION_RESPONSE) {
            take_metadata(self, &response.body);
            has_metadata = true;
        } else {
            self->is_stale |= was_asking || self->metadata.failure_count;
            try_next_broker(self);
        }
    }
    return has_metadata;
}

static void ask_for_metadata(mr_kafka_brokers *self)
{
    const mr_kafka_settings *settings = self->poll.settings;
    mr_buf *out = mr_connection_begin(&self->metadata, MR_API_METADATA);
    mr_wire_put_count(out, self->topic_count);
    for (uint32_t i = 0; i < self->topic_count; i++) {
        mr_buf_append(out, (const char[MR_UUID_BYTES]){ 0 }, MR_UUID_BYTES);
        mr_wire_put_string(out, self->topics[i]->name);
        mr_wire_put_no_tags(out);
    }
    mr_wire_put(out, 1, settings->creates_topics);
    mr_wire_put(out, 1, false); /* No authorized operations. */
    mr_connection_send(&self->metadata);
    bool is_repeated = self->poll.now_ns < self->asked_ns + 2 * self->pause_ms * MS;
    self->pause_ms = MR_MIN(is_repeated ? 2 * self->pause_ms : settings->retry_ms, settings->retry_ms_max);
    self->asked_ns = self->poll.now_ns;
    self->is_stale = false;
}

void mr_kafka_brokers_end_poll(mr_kafka_brokers *self)
{
    mr_kafka_poll_state *poll = &self->poll;
    int64_t age_ms = poll->settings->metadata_age_ms;
    if (!self->is_stale && age_ms > 0 && self->topic_count)
        self->is_stale = mr_kafka_is_due(poll, self->asked_ns + age_ms * MS);
    if (self->is_stale && !mr_connection_in_flight(&self->metadata) &&
        mr_kafka_is_due(poll, self->asked_ns + self->pause_ms * MS) && mr_connection_ready(&self->metadata))
        ask_for_metadata(self);
}

bool mr_kafka_brokers_check_node(mr_kafka_brokers *self, const mr_kafka_node *node)
{
    const mr_connection *connection = &node->connection;
    int64_t silence_ms = SILENCE_MS + self->poll.settings->fetch_wait_ms;
    bool is_silent =
        mr_connection_in_flight(connection) && mr_kafka_is_due(&self->poll, connection->heard_ns + silence_ms * MS);
    self->is_stale |= is_silent || (connection->failure_count && connection->state != MR_CONNECTION_READY);
    return is_silent;
}
