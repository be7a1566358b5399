/* The outside of the benchmark: it sends payments, and times what a pipeline makes of them.
 *
 *   load BROKERS create TOPIC PARTITIONS
 *   load BROKERS delete TOPIC
 *   load BROKERS fill TOPIC COUNT
 *   load BROKERS await TOPIC COUNT SECONDS     waits until the topic holds that many, and prints how many it does
 *   load BROKERS time FROM TO RATE SECONDS OUTPUTS PARTITION
 *
 * `time` is an open loop: each payment carries in "sent" the moment that it was due, so a late sender counts against
 * the result. It prints the nanoseconds until each of the first OUTPUTS results came back, one to a line, leaving out
 * a first second of warming up. PARTITION is -1 to spread the payments by their key. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "bench/clients.h"

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

enum { CARDS = 10000, MERCHANTS = 997, WARMING_SECONDS = 1, PATIENCE_SECONDS = 15 };

static const char *brokers;

typedef struct {
    rd_kafka_t *producer;
    rd_kafka_topic_t *topic;
    int32_t partition;
    int64_t rate, count, start_ns;
} sender;

static int64_t number(const char *text)
{
    return strtoll(text, NULL, 10);
}

/* About 190 bytes, with one field that no query reads. Its event time is `sent_ns`, counted from 1970. */
static void send_payment(const sender *self, int64_t id, int64_t sent_ns)
{
    uint64_t dice = ((uint64_t)id + 1) * UINT64_C(0xD6E8FEB86659FD93) >> 16;
    char card[16], clock[24], payment[256];
    struct tm parts;
    strftime(clock, sizeof clock, "%Y-%m-%dT%H:%M:%S", gmtime_r(&(time_t){ sent_ns / NS_PER_SECOND }, &parts));
    int card_size = snprintf(card, sizeof card, "card-%" PRIu64, dice % CARDS);
    int size = snprintf(payment, sizeof payment,
                        "{\"id\":%" PRId64 ",\"card\":\"%s\",\"merchant\":\"merchant-%" PRIu64 "\",\"country\":\"%s\","
                        "\"amount\":%.2f,\"ts\":\"%s.%03" PRId64 "Z\",\"note\":\"paid by card at the second till\","
                        "\"sent\":%" PRId64 "}",
                        id, card, dice % MERCHANTS, dice >> 20 & 1 ? "DE" : "JP", (double)(dice % 49999 + 100) / 100,
                        clock, sent_ns / NS_PER_MS % 1000, sent_ns);
    send_message(self->producer, self->topic, self->partition, card, (size_t)card_size, payment, (size_t)size);
}

static sender open_sender(const char *topic, const char *linger_ms, int32_t partition)
{
    sender self = { .producer = open_producer(brokers, linger_ms), .partition = partition };
    self.topic = open_topic(self.producer, topic, NULL);
    return self;
}

static void flush(const sender *self)
{
    if (rd_kafka_flush(self->producer, 6 * CLIENT_TIMEOUT_MS))
        quit("could not send", "the broker did not take everything");
}

static void fill(char **arguments)
{
    sender self = open_sender(arguments[0], "20", RD_KAFKA_PARTITION_UA);
    for (int64_t id = 0, count = number(arguments[1]); id < count; id++)
        send_payment(&self, id, id);
    flush(&self);
}

/* Payments fall due on whole milliseconds. A request for each would leave no CPU to the pipeline. */
static void *send_on_schedule(void *argument)
{
    const sender *self = argument;
    prctl(PR_SET_TIMERSLACK, 1);
    for (int64_t id = 0; id < self->count; id++) {
        int64_t due_ns = self->start_ns + id * 1000 / self->rate * NS_PER_MS;
        struct timespec due = { due_ns / NS_PER_SECOND, due_ns % NS_PER_SECOND };
        if (mr_monotonic_ns() < due_ns)
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        send_payment(self, id, due_ns);
    }
    flush(self);
    return NULL;
}

/* The value of "sent", which is never last in the text, or 0. */
static int64_t sent_ns_of(const rd_kafka_message_t *message)
{
    static const char name[] = "\"sent\":";
    const char *found = message->err ? NULL : memmem(message->payload, message->len, name, strlen(name));
    return found ? number(found + strlen(name)) : 0;
}

static void time_results(char **arguments)
{
    int64_t rate = number(arguments[2]), seconds = number(arguments[3]), wanted = number(arguments[4]), count = 0;
    sender self = open_sender(arguments[0], rate > 1000 ? "0.1" : "0", (int32_t)number(arguments[5]));
    rd_kafka_queue_t *results = read_topic(open_consumer(brokers), arguments[1], RD_KAFKA_OFFSET_END);
    self.rate = rate;
    self.count = rate * (WARMING_SECONDS + seconds);
    self.start_ns = mr_monotonic_ns() + 600 * NS_PER_MS; /* A new producer waits up to half a second for its id. */
    int64_t first_ns = self.start_ns + WARMING_SECONDS * NS_PER_SECOND;
    int64_t deadline_ns = first_ns + (seconds + PATIENCE_SECONDS) * NS_PER_SECOND;
    int64_t *delays_ns = calloc((size_t)wanted, sizeof *delays_ns);
    pthread_t thread;
    if (!delays_ns || pthread_create(&thread, NULL, send_on_schedule, &self))
        quit("could not start", "no memory");
    while (count < wanted && mr_monotonic_ns() < deadline_ns) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(results, 100);
        if (!message)
            continue;
        int64_t sent_ns = sent_ns_of(message);
        if (sent_ns >= first_ns)
            delays_ns[count++] = mr_monotonic_ns() - sent_ns;
        rd_kafka_message_destroy(message);
    }
    pthread_join(thread, NULL);
    if (count < wanted)
        quit(arguments[1], "some results never came");
    for (int64_t i = 0; i < count; i++)
        printf("%" PRId64 "\n", delays_ns[i]);
    free(delays_ns);
}

/* Asks for end offsets, which takes far less CPU from the pipeline than reading would. */
static void await_count(char **arguments)
{
    int64_t wanted = number(arguments[1]), deadline_ns = mr_monotonic_ns() + number(arguments[2]) * NS_PER_SECOND;
    rd_kafka_t *consumer = open_consumer(brokers);
    int partition_count;
    open_topic(consumer, arguments[0], &partition_count);
    for (; mr_monotonic_ns() < deadline_ns; usleep(10000)) {
        int64_t count = 0, low, high;
        for (int i = 0; i < partition_count; i++)
            count +=
                rd_kafka_query_watermark_offsets(consumer, arguments[0], i, &low, &high, CLIENT_TIMEOUT_MS) ? 0 : high;
        if (count >= wanted) {
            printf("%" PRId64 "\n", count);
            return;
        }
    }
    quit(arguments[0], "some results never came");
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
        { "create", 2, create_topic }, { "delete", 1, delete_topic }, { "fill", 2, fill },
        { "await", 3, await_count },   { "time", 6, time_results },
    };
    for (size_t i = 0; i < MR_COUNT(commands); i++)
        if (argc == 3 + commands[i].argument_count && strcmp(argv[2], commands[i].name) == 0) {
            brokers = argv[1];
            commands[i].run(argv + 3);
            _exit(fflush(stdout) != 0); /* The clients' threads are still running. */
        }
    quit("usage", "see the top of bench/load.c");
}
