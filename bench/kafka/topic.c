/* What the benchmarks do to a topic between timings.
 *
 *   topic BROKERS create TOPIC PARTITIONS
 *   topic BROKERS delete TOPIC
 *   topic BROKERS fill TOPIC COUNT KEY PAYLOAD REPEAT [CODEC]   from templates; every REPEATth record, if any, goes
 * twice topic BROKERS await TOPIC COUNT SECONDS   waits that long for that many, and prints how many it holds topic
 * BROKERS print TOPIC COUNT           its first keys and values, with a tab between them */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "bench/kafka/clients.h"
#include "cli/bench/payload.h"

static const char *brokers;

static int64_t number(const char *text)
{
    return strtoll(text, NULL, 10);
}

static const mr_payload *template_of(const char *text)
{
    static mr_arena arena;
    mr_error err;
    const mr_payload *payload = mr_payload_compile(&arena, "a template", mr_bytes_of(text), &err);
    if (!payload)
        quit(text, err.what);
    return payload;
}

/* Ids count on from the clock, as those of `millrace bench` do. */
static void fill(char **arguments)
{
    rd_kafka_t *producer = open_producer(brokers, "20", arguments[5] ? arguments[5] : "none");
    rd_kafka_topic_t *topic = open_topic(producer, arguments[0], NULL);
    const mr_payload *key_template = template_of(arguments[2]), *value_template = template_of(arguments[3]);
    const mr_clock clock = { 0 };
    int64_t first = mr_clock_now_us(&clock) & ~INT64_C(1), end = first + number(arguments[1]);
    int64_t repeat = number(arguments[4]);
    mr_buf key = { 0 }, value = { 0 };
    for (int64_t id = first; id < end; id++) {
        mr_payload_write(key_template, id, 0, &key);
        mr_payload_write(value_template, id, mr_clock_now_us(&clock), &value);
        for (int copies = repeat && id % repeat == 0 ? 2 : 1; copies > 0; copies--)
            send_message(producer, topic, RD_KAFKA_PARTITION_UA, key.data, key.size, value.data, value.size);
    }
    if (rd_kafka_flush(producer, 6 * CLIENT_TIMEOUT_MS))
        quit("could not send", "the broker did not take everything");
    mr_buf_free(&key);
    mr_buf_free(&value);
}

static void print_values(char **arguments)
{
    rd_kafka_queue_t *queue = read_topic(open_consumer(brokers), arguments[0]);
    for (int64_t left = number(arguments[1]); left > 0; left--) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(queue, CLIENT_TIMEOUT_MS);
        if (!message || message->err)
            quit(arguments[0], "could not read it");
        printf("%.*s\t%.*s\n", (int)message->key_len, message->key ? (const char *)message->key : "", (int)message->len,
               message->payload ? (const char *)message->payload : "");
        rd_kafka_message_destroy(message);
    }
}

/* Asks for end offsets, which takes far less CPU from the pipeline than reading would. */
static void await_count(char **arguments)
{
    int64_t wanted = number(arguments[1]), deadline_ns = mr_monotonic_ns() + number(arguments[2]) * MR_NS_PER_SECOND;
    rd_kafka_t *consumer = open_consumer(brokers);
    int partition_count;
    open_topic(consumer, arguments[0], &partition_count);
    for (;; usleep(5000)) {
        int64_t count = 0, low, high;
        for (int i = 0; i < partition_count; i++, count += high)
            while (rd_kafka_query_watermark_offsets(consumer, arguments[0], i, &low, &high, CLIENT_TIMEOUT_MS))
                if (mr_monotonic_ns() > deadline_ns + CLIENT_TIMEOUT_MS * (MR_NS_PER_SECOND / 1000))
                    quit(arguments[0], "could not find the topic's end");
        if (count >= wanted || mr_monotonic_ns() > deadline_ns) {
            printf("%" PRId64 "\n", count);
            return;
        }
    }
}

static void await_reply(rd_kafka_queue_t *replies, const char *topic)
{
    rd_kafka_event_t *reply = rd_kafka_queue_poll(replies, 3 * CLIENT_TIMEOUT_MS);
    if (!reply || rd_kafka_event_error(reply))
        quit(topic, reply ? rd_kafka_event_error_string(reply) : "the broker did not answer");
}

static void create_topic(char **arguments)
{
    rd_kafka_t *client = open_consumer(brokers);
    rd_kafka_queue_t *replies = rd_kafka_queue_new(client);
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(arguments[0], (int)number(arguments[1]), -1, NULL, 0);
    rd_kafka_CreateTopics(client, &topic, 1, NULL, replies);
    await_reply(replies, arguments[0]);
    open_topic(client, arguments[0], NULL);
}

static void delete_topic(char **arguments)
{
    rd_kafka_t *client = open_consumer(brokers);
    rd_kafka_queue_t *replies = rd_kafka_queue_new(client);
    rd_kafka_DeleteTopic_t *topic = rd_kafka_DeleteTopic_new(arguments[0]);
    rd_kafka_DeleteTopics(client, &topic, 1, NULL, replies);
    await_reply(replies, arguments[0]);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int argument_count;
        void (*run)(char **arguments);
    } commands[] = {
        { "create", 2, create_topic }, { "delete", 1, delete_topic }, { "fill", 5, fill },
        { "await", 3, await_count },   { "print", 2, print_values },
    };
    for (size_t i = 0; i < MR_COUNT(commands); i++)
        if (argc >= 3 + commands[i].argument_count && strcmp(argv[2], commands[i].name) == 0) {
            brokers = argv[1];
            commands[i].run(argv + 3);
            _exit(fflush(stdout) != 0); /* The clients' threads are still running. */
        }
    quit("usage", "see the top of bench/kafka/topic.c");
}
