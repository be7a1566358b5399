/* The producer of a task's batches that go outside its transactions, on the native client or on librdkafka. */
#include "cluster/shuffle.h"

enum { QUEUEING_NS_MAX = 5 * 1000 * 1000, STALL_MS = 3000 };

static void on_report(void *context)
{
    mr_shuffle *shuffle = context;
    atomic_store(&shuffle->has_reports, true);
    mr_loop_wake(shuffle->worker->loop);
}

/* No later batch may take the place of one that failed. Starting the task again sends them all again, in order. */
static void fail_to_send(mr_shuffle *shuffle, const char *topic, mr_kafka_code code)
{
    if (shuffle->failure.fault)
        return;
    mr_error_set(&shuffle->failure, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not write to Kafka topic \"%s\"", topic);
    mr_error_cause(&shuffle->failure, "%s.", mr_kafka_code_text(code));
    if (code == MR_KAFKA_MESSAGE_TOO_LARGE)
        mr_error_hint(&shuffle->failure, "Raise the topic's max.message.bytes.");
    shuffle->task->outcome.may_start_again =
        mr_kafka_blame_for(&shuffle->task->kafka.sink, false, code) == MR_BLAME_NOBODY;
}

void mr_shuffle_open_topic(mr_shuffle *shuffle, const char *topic)
{
    if (shuffle->native)
        mr_kafka_producer_add_topic(shuffle->native, mr_bytes_of(topic));
    else
        mr_kafka_open_topic(shuffle->producer, topic);
}

void mr_shuffle_produce(mr_shuffle *shuffle, const char *topic, uint32_t receiver, mr_bytes batch, uint64_t epoch)
{
    if (shuffle->failure.fault)
        return;
    mr_producer_record record = { .value = batch, (int32_t)receiver };
    mr_kafka_code code = MR_KAFKA_OK;
    if (!shuffle->native)
        code = mr_kafka_produce(mr_kafka_producer_topic(shuffle->producer, topic), &record,
                                &shuffle->unacknowledged[epoch % 2]);
    else if (mr_kafka_producer_append(mr_kafka_producer_add_topic(shuffle->native, mr_bytes_of(topic)), &record, NULL))
        shuffle->sent[epoch % 2] = mr_kafka_producer_status(shuffle->native)->accepted;
    else
        code = MR_KAFKA_LOCAL_QUEUE_FULL;
    if (code) {
        fail_to_send(shuffle, topic, code);
        return;
    }
    if (!shuffle->unacknowledged_bytes)
        shuffle->progress_ns = shuffle->now_ns;
    shuffle->unacknowledged[epoch % 2]++;
    shuffle->unacknowledged_bytes += batch.size;
}

static void note_round_trip(mr_shuffle *shuffle, int64_t sample_ns)
{
    int64_t known_ns = shuffle->round_trip_min_ns;
    shuffle->round_trip_min_ns = known_ns ? MR_MIN(sample_ns, known_ns + known_ns / 1024) : sample_ns;
    shuffle->queueing_ns +=
        (MR_MIN(sample_ns - shuffle->round_trip_min_ns, QUEUEING_NS_MAX) - shuffle->queueing_ns) / 16;
}

void mr_shuffle_take_reports(mr_shuffle *shuffle)
{
    atomic_store(&shuffle->has_reports, false);
    for (mr_delivery_report report; mr_kafka_next_report(shuffle->producer, 0, &report);) {
        if (report.code) {
            fail_to_send(shuffle, mr_delivery_report_topic(&report), report.code);
            continue;
        }
        note_round_trip(shuffle, mr_delivery_report_latency_us(&report) * 1000);
        --*(uint32_t *)report.tag;
        shuffle->unacknowledged_bytes -= report.value_size;
        shuffle->progress_ns = shuffle->now_ns;
    }
    if (MR_UNLIKELY(shuffle->outage.warned_ns) && shuffle->progress_ns == shuffle->now_ns)
        mr_kafka_outage_end(&shuffle->outage, shuffle->producer);
}

void mr_shuffle_poll_native(mr_shuffle *shuffle)
{
    const mr_producer_status *status = mr_kafka_producer_status(shuffle->native);
    if (shuffle->polled == status->accepted && !status->poll->has_events && shuffle->now_ns < shuffle->due_ns)
        return;
    shuffle->polled = status->accepted;
    mr_kafka_producer_poll(shuffle->native, shuffle->now_ns);
    if (MR_UNLIKELY(status->fatal))
        fail_to_send(shuffle, status->fatal_topic ? status->fatal_topic : "", status->fatal);
    if (shuffle->responses != status->responses)
        note_round_trip(shuffle, status->round_trip_ns);
    shuffle->responses = status->responses;
    shuffle->worker->progress += status->held_bytes < shuffle->unacknowledged_bytes; /* A sender may have room again. */
    shuffle->unacknowledged_bytes = status->held_bytes;
    bool newer = shuffle->sent[1] > shuffle->sent[0];
    uint64_t older_end = MR_MAX(shuffle->sent[!newer], status->settled);
    shuffle->unacknowledged[!newer] = (uint32_t)(older_end - status->settled);
    shuffle->unacknowledged[newer] = (uint32_t)(shuffle->sent[newer] - older_end);
    shuffle->due_ns = mr_kafka_outage_check_producer(&shuffle->outage, status, &shuffle->is_stalled);
}

void mr_shuffle_watch_for_stall(mr_shuffle *shuffle)
{
    int64_t stall_ns = shuffle->progress_ns + STALL_MS * MR_NS_PER_MS;
    if (shuffle->now_ns >= stall_ns)
        mr_kafka_outage_report(&shuffle->outage, shuffle->producer, MR_KAFKA_LOCAL_TIMED_OUT);
    else
        mr_worker_wake_at(shuffle->worker, stall_ns);
}

static bool stop_at_refusal(void *context, const mr_refused_record *record)
{
    return false;
}

bool mr_shuffle_connect_producer(mr_shuffle *shuffle, mr_error *err)
{
    static const mr_kafka_default defaults[] = {
        { "linger.ms", "0" },
        { "enable.idempotence", "true" },
        { "enable.gapless.guarantee", "true" },
        { "message.timeout.ms", "0" },
        { "queue.buffering.max.messages", "10000000" }, /* The senders bound it. */
        { "queue.buffering.max.kbytes", "2147483647" },
        { 0 },
    };
    const mr_kafka_settings *native = shuffle->task->cluster->producing;
    if (native) {
        mr_producer_config unbounded = { SIZE_MAX / 2, .refuses_unknown_topics = true, stop_at_refusal };
        shuffle->native = mr_kafka_producer_create(native, shuffle->worker->loop, &unbounded);
        return true;
    }
    const mr_job_config *config = &shuffle->worker->job->config;
    int cpu = config->cpus && !config->settings->spin_us ? config->cpus[0] : MR_KAFKA_ANY_CPU;
    shuffle->producer = mr_kafka_client_open(&shuffle->task->cluster->table, MR_KAFKA_PRODUCER, defaults, cpu, err);
    if (!shuffle->producer)
        return false;
    mr_kafka_producer_set_waker(shuffle->producer, (mr_kafka_waker){ on_report, shuffle });
    return true;
}
