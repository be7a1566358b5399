#include "connectors/kafka/tail.h"

#include "base/log.h"

enum { WAIT_MS = 10 };

mr_kafka_client *mr_kafka_tail_connect(const mr_table *table, mr_error *err)
{
    static const mr_kafka_default defaults[] = {
        { "queued.max.messages.kbytes", "16384" },
        { "queued.min.messages", "100000" },
        { "max.partition.fetch.bytes", "2097152" },
        { "fetch.wait.max.ms", "25" }, /* Any other request to that broker waits behind a fetch. */
        { "fetch.queue.backoff.ms", "3" },
        { "fetch.error.backoff.ms", "50" },
        { "enable.partition.eof", "true" },
        { "auto.offset.reset", "error" },
        { "auto.commit.enable", "false" },
        { "enable.auto.offset.store", "false" },
        { 0 },
    };
    return mr_kafka_client_open(table, MR_KAFKA_CONSUMER, defaults, MR_KAFKA_ANY_CPU, err);
}

bool mr_kafka_tail_find(mr_kafka_tail *tail, int64_t which, const _Atomic bool *stopping, int64_t *offset,
                        mr_error *err)
{
    for (mr_kafka_attempts attempts = mr_kafka_attempts_begin(tail->client, stopping);;) {
        const mr_kafka_partition_offset asked = { tail->topic, tail->partition, which };
        /* The look-up would find the leader by itself, but up to a second later. */
        uint32_t count;
        mr_kafka_code code = mr_kafka_partition_count(tail->client, tail->topic, attempts.timeout_ms, &count);
        code = code ? code : mr_kafka_list_offsets(tail->client, &asked, 1, attempts.timeout_ms, offset, NULL);
        if (!code)
            return true;
        if (!mr_kafka_await_topic(&attempts, tail->topic, code, err))
            return false;
    }
}

static void on_arrival(void *context)
{
    mr_kafka_tail *tail = context;
    atomic_store(&tail->has_arrivals, true);
    mr_loop_wake(tail->loop);
}

static void on_fetched(void *context)
{
}

static bool describe_failure(const mr_kafka_tail *tail, const char *then, const char *reason, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                 "could not read topic %s, partition %" PRId32 ", offset %" PRId64 "%s", tail->topic, tail->partition,
                 tail->position, then);
    return mr_error_cause(err, "%s.", reason);
}

bool mr_kafka_tail_start(mr_kafka_tail *tail, int64_t offset, mr_loop *woken, mr_error *err)
{
    tail->position = offset;
    tail->loop = woken;
    if (tail->native) {
        tail->fetcher = mr_kafka_fetcher_create(tail->native, woken);
        tail->fetch = mr_kafka_fetcher_add(tail->fetcher, tail->topic, tail->partition, (mr_kafka_waker){ on_fetched });
        mr_kafka_fetcher_start(tail->fetch, "", offset, MR_KAFKA_NO_EPOCH);
        return true;
    }
    tail->fetch = mr_kafka_fetch_open(tail->client, tail->topic, (mr_kafka_waker){ woken ? on_arrival : NULL, tail });
    mr_kafka_code code = mr_kafka_fetch_start(tail->fetch, tail->partition, offset, MR_KAFKA_NO_EPOCH);
    return !code || describe_failure(tail, "", mr_kafka_code_text(code), err);
}

void mr_kafka_tail_stop(mr_kafka_tail *tail)
{
    mr_consumer_record_release(&tail->record);
    if (!tail->fetcher)
        mr_kafka_fetch_close(tail->fetch);
    mr_kafka_fetcher_destroy(tail->fetcher);
    tail->fetcher = NULL;
    tail->fetch = NULL;
}

/* False for an error that fetching again will not cure. */
static bool take_other_result(mr_kafka_tail *tail, mr_fetch_result result, mr_error *err)
{
    switch (result) {
    case MR_FETCH_NOTHING:
        return true;
    case MR_FETCH_END:
    case MR_FETCH_GAP:
        tail->position = MR_MAX(tail->position, tail->record.offset);
        tail->has_fetched = true;
        return true;
    case MR_FETCH_OUT_OF_RANGE:
    case MR_FETCH_TRUNCATED:
        if ((tail->was_overtaken = tail->has_fetched))
            return describe_failure(tail, "", "Its records were deleted meanwhile, as a task's next owner does", err);
        describe_failure(tail, "", "Records that the cluster needs have been deleted", err);
        return mr_error_hint(err, "Start a cluster of another name, and let nothing else delete from its topics.");
    case MR_FETCH_DENIED:
        return mr_kafka_refuse_topic(mr_kafka_client_table(tail->client), tail->topic, err);
    case MR_FETCH_UNREADABLE:
    case MR_FETCH_UNSUPPORTED:
        return describe_failure(tail, "", tail->record.problem, err);
    default:
        describe_failure(tail, "; retrying", tail->record.problem, err);
        if (mr_kafka_outage_should_warn(&tail->trouble))
            mr_log_warning(MR_WARNING_RETRY, err);
        return true;
    }
}

static mr_fetch_result fetch_natively(mr_kafka_tail *tail)
{
    const mr_kafka_poll_state *poll = mr_kafka_fetcher_poll_state(tail->fetcher);
    mr_fetch_result result = tail->fetch->next(tail->fetch, 0, &tail->record);
    bool is_idle = result == MR_FETCH_NOTHING;
    int64_t now_ns = is_idle || poll->has_events ? mr_monotonic_ns() : 0;
    if (now_ns && (poll->has_events || now_ns >= poll->due_ns)) {
        mr_kafka_fetcher_poll(tail->fetcher, now_ns, is_idle);
        mr_kafka_outage_notice_throttle(&tail->outage, poll);
        if (MR_UNLIKELY(mr_kafka_fetcher_is_failing(tail->fetcher)))
            mr_kafka_outage_report_failure(&tail->outage, tail->native->table, MR_KAFKA_LOCAL_TRANSPORT, poll->failure);
        else if (MR_UNLIKELY(tail->outage.warned_ns))
            mr_kafka_outage_end(&tail->outage, tail->client);
        result = is_idle ? tail->fetch->next(tail->fetch, 0, &tail->record) : result;
    }
    tail->due_ns = poll->due_ns;
    return result;
}

mr_read mr_kafka_tail_next(mr_kafka_tail *tail, mr_error *err)
{
    tail->record.key = (mr_bytes){ 0 };
    /* The flag is cleared before the fetch is asked, so that no arrival is missed. */
    if (tail->loop && !tail->fetcher &&
        !(atomic_load(&tail->has_arrivals) && atomic_exchange(&tail->has_arrivals, false)))
        return MR_READ_EMPTY;
    mr_fetch_result result =
        tail->fetcher ? fetch_natively(tail) : tail->fetch->next(tail->fetch, tail->loop ? 0 : WAIT_MS, &tail->record);
    if (MR_LIKELY(result == MR_FETCH_RECORD)) {
        atomic_store_explicit(&tail->has_arrivals, true, memory_order_relaxed);
        tail->position = tail->record.offset + 1;
        tail->has_fetched = true;
        return MR_READ_ROW;
    }
    if (tail->loop && result != MR_FETCH_NOTHING) /* More may follow, unannounced. */
        on_arrival(tail);
    return take_other_result(tail, result, err) ? MR_READ_EMPTY : MR_READ_FAILED;
}

int64_t mr_kafka_tail_lag(const mr_kafka_tail *tail)
{
    return MR_MAX(tail->fetch->high_watermark(tail->fetch, tail->partition) - tail->position, 0);
}
