/* The native Kafka client against the simulated brokers of tests/protocol. A run has a storm of faults and then a calm,
 * in which the client must finish. It gets a turn only when it has asked for one, so a lost wake-up is a failure.
 * MILLRACE_SEEDS=10000 searches for longer. */
#include <isa-l/crc.h>
#include <stdlib.h>

#include "connectors/kafka/native/fetcher.h"
#include "connectors/kafka/native/producer.h"
#include "tests/protocol/cluster.h"
#include "tests/unit/unit.h"

enum { STORM_STEPS = 1500, CALM_STEPS = 30000, RECORDS_MAX = 4000, VALUE_BYTES_MAX = 60, TRANSACTIONS = 2 };
enum { CHECKSUM_AT = 17, ATTRIBUTES_AT = 21, COUNT_AT = 57 };

static int seed;

#define EXPECT(holds, ...)                                                                                             \
    do {                                                                                                               \
        if (!(holds))                                                                                                  \
            ck_abort_msg("seed %d: %s", seed, mr_arena_format(&cluster.arena, __VA_ARGS__));                           \
    } while (0)

static mr_kafka_settings begin_run(int number)
{
    static const mr_table table = { .name = TOPIC };
    cluster.rng = (uint64_t)(seed = number);
    cluster.now_ns = 1000000 * MS;
    cluster.calm = 4 << below(5);
    cluster.partition_count = 1 + (int32_t)below(PARTITIONS_MAX);
    for (partition_log *log = cluster.logs; log < cluster.logs + PARTITIONS_MAX; log++) {
        log->count = log->committed = 0;
        log->epoch = 0;
        log->has_overshot = false;
        log->open_from = NONE;
        log->leader = (int32_t)below(BROKER_COUNT);
    }
    mr_kafka_settings settings = {
        .table = &table,
        .network = &simulated_network,
        .servers = "broker:0,broker:1",
        .client_id = "test",
        .setup_timeout_ms = 1000,
        .response_timeout_ms = 1000,
        .reconnect_ms = 10,
        .reconnect_ms_max = 200,
        .retry_ms = 10,
        .retry_ms_max = 100,
        .response_bytes_max = 1 << 20,
        .fetch_wait_ms = 100,
        .checks_crcs = true,
        .is_idempotent = true,
        .acks = -1,
        .ack_timeout_ms = 200,
        .requests_max = MR_KAFKA_REQUESTS_MAX,
        .message_bytes_max = 4000,
        .compression_level = MR_KAFKA_DEFAULT_LEVEL,
    };
    settings.rack = below(4) ? "" : "near";
    settings.fetch_bytes_max = 100 << below(7);
    settings.partition_bytes_max = 100 << below(7);
    settings.decompressed_bytes_max = (size_t)below(500);
    settings.reads_committed = below(4);
    settings.linger_ns = below(4) ? 0 : 20 * MS;
    settings.batch_bytes_max = 200 << below(4);
    settings.codec = below(2) ? MR_KAFKA_UNCOMPRESSED : MR_KAFKA_SNAPPY;
    return settings;
}

static void end_run(void)
{
    network_free();
    mr_arena_free(&cluster.arena);
    mr_kafka_codecs_free(&cluster.codecs);
    memset(cluster.sessions, 0, sizeof cluster.sessions);
    memset(cluster.down_until_ns, 0, sizeof cluster.down_until_ns);
    cluster.last_id = 0;
}

static void pass_time(int step)
{
    EXPECT(step < STORM_STEPS + CALM_STEPS, "the client has not finished, long after the last fault");
    cluster.calm = step < STORM_STEPS ? cluster.calm : 0;
    cluster.now_ns += 1 + below(20 * MS);
    if (goes_wrong(50))
        cluster.down_until_ns[below(BROKER_COUNT)] = cluster.now_ns + 500 * MS;
    network_step();
}

static bool wants_turn(const mr_kafka_poll_state *turn)
{
    return turn->has_events || cluster.now_ns >= turn->due_ns;
}

/* A value starts with its record's number. */
static mr_bytes value_of(int64_t number, char bytes[VALUE_BYTES_MAX])
{
    memset(bytes, 'v', VALUE_BYTES_MAX);
    mr_be_store(bytes, sizeof number, number);
    return (mr_bytes){ bytes, sizeof number + (size_t)number * 7 % (VALUE_BYTES_MAX - sizeof number) };
}

static int64_t number_of(mr_bytes value)
{
    char bytes[VALUE_BYTES_MAX];
    EXPECT(value.size >= sizeof(int64_t) && mr_bytes_equal(value, value_of(mr_be64_load(value.data), bytes)),
           "a value is damaged");
    return mr_be64_load(value.data);
}

static struct written {
    int32_t partition;
    bool is_poison, is_refused, is_committed;
    bool is_doubtful; /* An unclean election has taken a copy of it. */
} written[RECORDS_MAX];

static bool note_refusal(void *context, const mr_refused_record *record)
{
    struct written *refused = &written[number_of(record->value)];
    EXPECT(refused->is_poison && !refused->is_refused, "record %d is refused wrongly", (int)(refused - written));
    return refused->is_refused = true;
}

static void replicate(partition_log *log, bool may_be_unclean)
{
    mr_consumer_record record;
    for (; log->committed < log->count && below(4); log->committed++)
        for (mr_record_batch batch = log->batches[log->committed].header; mr_record_take(&batch, &record);)
            written[number_of(record.value)].is_committed = true;
    if (!goes_wrong(10))
        return;
    uint32_t kept = log->committed + (uint32_t)below(log->count - log->committed + 1);
    if (may_be_unclean && below(2))
        kept -= (uint32_t)below(MR_MIN(kept, 8) + 1);
    for (uint32_t i = kept; i < log->committed; i++)
        for (mr_record_batch batch = log->batches[i].header; mr_record_take(&batch, &record);)
            written[number_of(record.value)].is_doubtful = true;
    log_elect(log, kept);
}

/* After an unclean election, a broker may have lost track of the producer, so only a loss is a fault. */
static void check_written(int64_t count, bool is_exact)
{
    static bool is_found[RECORDS_MAX];
    memset(is_found, false, sizeof is_found);
    for (int32_t i = 0; i < cluster.partition_count; i++) {
        int64_t last = NONE;
        mr_consumer_record record;
        for (const stored_batch *at = cluster.logs[i].batches; at < cluster.logs[i].batches + cluster.logs[i].count;
             at++)
            for (mr_record_batch batch = at->header; mr_record_take(&batch, &record);) {
                int64_t number = number_of(record.value);
                EXPECT(written[number].partition == i, "record %d is in the wrong partition", (int)number);
                EXPECT(number > last || !is_exact, "record %d follows record %d", (int)number, (int)last);
                is_found[last = number] = true;
            }
    }
    for (int64_t i = 0; i < count; i++)
        EXPECT(is_found[i] || written[i].is_refused || written[i].is_doubtful, "record %d is lost", (int)i);
}

static void write_some(mr_producer_topic *topic, const mr_producer_status *status, bool has_poison)
{
    for (int64_t left = below(3) ? 0 : below(16); left && status->accepted < RECORDS_MAX; left--) {
        char bytes[VALUE_BYTES_MAX];
        int32_t number = (int32_t)status->accepted, partition = (int32_t)below(cluster.partition_count);
        written[number] = (struct written){ partition, has_poison && !below(100) };
        mr_producer_record record = { written[number].is_poison ? POISON : MR_BYTES("key"), value_of(number, bytes),
                                      partition, .timestamp_ms = 1 };
        if (!mr_kafka_producer_append(topic, &record, &number))
            return;
    }
}

static void produce(const mr_kafka_settings *settings)
{
    bool may_be_unclean = !below(4), has_poison = below(2);
    cluster.batch_bytes_max = below(2) ? SIZE_MAX : 300;
    mr_producer_config config = { 1000 << below(5), sizeof(int32_t), false, note_refusal };
    mr_kafka_producer *producer = mr_kafka_producer_create(settings, NULL, &config);
    mr_producer_topic *topic = mr_kafka_producer_add_topic(producer, MR_BYTES(TOPIC));
    const mr_producer_status *status = mr_kafka_producer_status(producer);
    for (int step = 0; step < STORM_STEPS || status->settled < status->accepted || step % 1000; step++) {
        uint64_t accepted = status->accepted, settled = status->settled;
        pass_time(step);
        if (step < STORM_STEPS)
            write_some(topic, status, has_poison);
        if (status->accepted > accepted || wants_turn(status->poll))
            mr_kafka_producer_poll(producer, cluster.now_ns);
        EXPECT(!status->fatal && status->settled >= settled, "the producer gave up or went back");
        for (; settled < status->settled; settled++)
            EXPECT(written[settled].is_committed || written[settled].is_refused, "record %d is settled too soon",
                   (int)settled);
        for (int32_t i = 0; i < cluster.partition_count; i++)
            replicate(&cluster.logs[i], may_be_unclean);
    }
    EXPECT(may_be_unclean || !status->new_ids, "the producer lost its sequence");
    check_written((int64_t)status->accepted, !may_be_unclean);
    mr_kafka_producer_destroy(producer);
}

/* A partition, with the transactions that are open in it, and what has been read of it. */
static struct reading {
    partition_log *log;
    int64_t open_from[TRANSACTIONS];
    mr_kafka_fetch *fetch;
    bool is_woken;
    int64_t skipped_to;
    uint32_t count;
    struct {
        int64_t offset, number;
        int32_t epoch;
    } read[RECORDS_MAX];
} readings[PARTITIONS_MAX];

static int64_t numbers_given;

/* Compaction may have taken any of its records, and whole batches before it. */
static stored_batch *add_batch(partition_log *log, int64_t producer_id, int attributes)
{
    mr_record_batch batch = { .producer_id = producer_id, .attributes = (int16_t)attributes };
    mr_buf records = { 0 }, whole = { 0 };
    int32_t kept = 0;
    for (int64_t left = attributes & MR_BATCH_CONTROL ? 1 : 1 + below(6); left; left--) {
        char bytes[VALUE_BYTES_MAX];
        size_t size = records.size;
        mr_record_append(&batch, &(mr_producer_record){ .value = value_of(numbers_given++, bytes), .timestamp_ms = 1 },
                         &records);
        records.size = below(6) ? records.size : size;
        kept += records.size > size;
    }
    mr_buf_append(&whole, (char[MR_BATCH_HEADER_BYTES]){ 0 }, MR_BATCH_HEADER_BYTES);
    if (kept && below(2)) {
        batch.attributes |= MR_KAFKA_SNAPPY;
        mr_kafka_compress(&cluster.codecs, MR_KAFKA_SNAPPY, MR_KAFKA_DEFAULT_LEVEL, mr_buf_bytes(&records), &whole);
    } else {
        mr_buf_append(&whole, records.data, records.size);
    }
    mr_record_batch_finish(&batch, whole.data, whole.size);
    mr_be_store(whole.data + COUNT_AT, sizeof kept, kept);
    uint32_t sum =
        crc32_iscsi((unsigned char *)whole.data + ATTRIBUTES_AT, (int)whole.size - ATTRIBUTES_AT, UINT32_MAX);
    mr_be_store(whole.data + CHECKSUM_AT, sizeof sum, ~sum);
    stored_batch *added = log_append(log, mr_buf_bytes(&whole), below(8) ? 0 : below(5));
    log->committed = log->count;
    mr_buf_free(&records);
    mr_buf_free(&whole);
    return added;
}

static void transact(struct reading *at, int64_t producer, bool ends)
{
    partition_log *log = at->log;
    int64_t *from = &at->open_from[producer];
    stored_batch *added = add_batch(log, producer, MR_BATCH_TRANSACTIONAL | (ends ? MR_BATCH_CONTROL : 0));
    if (ends && *from != NONE && below(2)) {
        added->aborted_from = *from;
        for (stored_batch *batch = log->batches; batch < added; batch++)
            batch->is_aborted |= batch->header.producer_id == producer && batch->header.base_offset >= *from;
    }
    *from = ends ? NONE : *from == NONE ? added->header.base_offset : *from;
    log->open_from = (int64_t)MR_MIN((uint64_t)at->open_from[0], (uint64_t)at->open_from[1]); /* NONE is the highest. */
}

static void change_log(struct reading *at, bool may_be_unclean)
{
    partition_log *log = at->log;
    if (!below(20))
        add_batch(log, NONE, 0);
    if (!may_be_unclean && !below(20)) {
        int64_t producer = below(TRANSACTIONS);
        transact(at, producer, !below(3));
    }
    if (goes_wrong(10) || (log->has_overshot && !below(4)))
        log_elect(log, log->count - (may_be_unclean ? (uint32_t)below(MR_MIN(log->count, 2) + 1) : 0));
    log->has_overshot = false;
}

/* As after a checkpoint, which may lie within a batch. */
static void start_after_last(struct reading *at)
{
    at->skipped_to = 0;
    mr_kafka_fetcher_start(at->fetch, "", at->count ? at->read[at->count - 1].offset + 1 : 0,
                           at->count ? at->read[at->count - 1].epoch : NONE);
}

static void read_some(struct reading *at, bool may_be_unclean)
{
    mr_consumer_record record;
    for (int64_t left = below(12); left && at->is_woken; left--) {
        mr_fetch_result result = at->fetch->next(at->fetch, 0, &record);
        at->is_woken = result != MR_FETCH_NOTHING;
        if (result == MR_FETCH_RECORD) {
            EXPECT(!at->count || record.offset > at->read[at->count - 1].offset, "offset %d is repeated",
                   (int)record.offset);
            at->read[at->count++] = (typeof(*at->read)){ record.offset, number_of(record.value), record.leader_epoch };
            EXPECT(record.offset >= at->skipped_to, "offset %d was said to have no record", (int)record.offset);
        } else if (result == MR_FETCH_END || result == MR_FETCH_GAP) {
            at->skipped_to = record.offset;
        } else if (result == MR_FETCH_TRUNCATED && may_be_unclean) {
            while (at->count && at->read[at->count - 1].offset >= record.offset)
                at->count--;
            start_after_last(at);
        } else {
            EXPECT(result == MR_FETCH_NOTHING || result == MR_FETCH_RETRYING || result == MR_FETCH_UNKNOWN_TOPIC,
                   "the fetch failed with result %d", result);
        }
    }
}

/* Whether what has been read is what the log holds. */
static bool has_read_log(const struct reading *at, bool reads_committed)
{
    uint32_t count = 0;
    mr_consumer_record record;
    for (const stored_batch *stored = at->log->batches; stored < at->log->batches + at->log->count; stored++) {
        if ((stored->header.attributes & MR_BATCH_CONTROL) || (stored->is_aborted && reads_committed))
            continue;
        for (mr_record_batch batch = stored->header; mr_record_take(&batch, &record); count++)
            if (count == at->count || at->read[count].offset != record.offset ||
                at->read[count].number != number_of(record.value))
                return false;
    }
    return count == at->count;
}

static void wake(void *context)
{
    ((struct reading *)context)->is_woken = true;
}

static void fetch(const mr_kafka_settings *settings)
{
    bool may_be_unclean = below(2), is_done = false;
    mr_kafka_fetcher *fetcher = mr_kafka_fetcher_create(settings, NULL);
    struct reading *end = readings + cluster.partition_count;
    numbers_given = 0;
    for (struct reading *at = readings; at < end; at++) {
        at->log = &cluster.logs[at - readings];
        at->open_from[0] = at->open_from[1] = NONE;
        at->count = 0;
        at->is_woken = false;
        at->fetch = mr_kafka_fetcher_add(fetcher, TOPIC, (int32_t)(at - readings), (mr_kafka_waker){ wake, at });
        start_after_last(at);
    }
    for (int step = 0; !is_done; step++) {
        pass_time(step);
        is_done = step > STORM_STEPS && step % 200 == 0;
        bool is_idle = true;
        for (struct reading *at = readings; at < end; at++) {
            if (step < STORM_STEPS)
                change_log(at, may_be_unclean);
            for (int64_t producer = 0; step == STORM_STEPS && producer < TRANSACTIONS; producer++)
                transact(at, producer, true);
            if (goes_wrong(50))
                start_after_last(at);
            if (step / 100 % 4) /* Otherwise its sink is full. */
                read_some(at, may_be_unclean);
            is_idle &= !at->is_woken;
            is_done = is_done && has_read_log(at, settings->reads_committed);
        }
        if (wants_turn(mr_kafka_fetcher_poll_state(fetcher)))
            mr_kafka_fetcher_poll(fetcher, cluster.now_ns, is_idle);
    }
    mr_kafka_fetcher_destroy(fetcher);
}

enum { SEEDS_IN_A_TEST = 100 };

static void run_seeds(int first, void (*run)(const mr_kafka_settings *settings))
{
    for (int number = first; number < first + SEEDS_IN_A_TEST; number++) {
        mr_kafka_settings settings = begin_run(number);
        run(&settings);
        end_run();
    }
}

START_TEST(produce_keeps_order_and_loses_and_repeats_nothing)
{
    run_seeds(_i * SEEDS_IN_A_TEST, produce);
}
END_TEST

START_TEST(fetch_gives_the_log_or_tells_of_its_truncation)
{
    run_seeds(_i * SEEDS_IN_A_TEST, fetch);
}
END_TEST

void add_tests(TCase *tests)
{
    const char *seeds = getenv("MILLRACE_SEEDS");
    int count = seeds ? MR_MAX(atoi(seeds) / SEEDS_IN_A_TEST, 1) : 1;
    tcase_add_loop_test(tests, produce_keeps_order_and_loses_and_repeats_nothing, 0, count);
    tcase_add_loop_test(tests, fetch_gives_the_log_or_tells_of_its_truncation, 0, count);
}
