/* What a broker does with each request. It aborts on one that is malformed. */
#include "base/encoding.h"
#include "tests/protocol/cluster.h"

enum { PRODUCE = 0, FETCH = 1, METADATA = 3, API_VERSIONS = 18, INIT_PRODUCER_ID = 22 };
enum { TIMED_OUT = 7, TOO_FEW_REPLICAS = 19, TOO_FEW_AFTER_APPEND = 20, COORDINATOR_LOADING = 14, STORAGE_ERROR = 56 };
enum { SESSION_NOT_FOUND = 70, INVALID_SESSION_EPOCH = 71, REMEMBERED_BATCHES = 5 };

static const char topic_id[MR_UUID_BYTES] = "the topic's id.";

static int8_t take_int8(mr_wire *in)
{
    return (int8_t)*mr_wire_take(in, 1).data;
}

static int32_t take_partition_number(mr_wire *in)
{
    int32_t number = mr_wire_int32(in);
    MR_ASSERT(number >= 0 && number < cluster.partition_count);
    return number;
}

static int32_t put_throttle(mr_buf *out)
{
    int32_t pause_ms = goes_wrong(4) ? 1 + (int32_t)below(300) : 0;
    mr_wire_put(out, 4, pause_ms);
    return pause_ms;
}

static bool has_poison(mr_record_batch batch)
{
    for (mr_consumer_record record; mr_record_take(&batch, &record);)
        if (mr_bytes_equal(record.key, POISON))
            return true;
    MR_ASSERT(!batch.count && !batch.records.size);
    return false;
}

/* The log is all that a leader knows of a producer. A repeated batch sets *copy to the number of batches up to the
 * first copy. */
static int16_t check_sequence(const partition_log *log, const mr_record_batch *batch, uint32_t *copy)
{
    int32_t seen = 0, expected = batch->base_sequence;
    for (uint32_t i = log->count; i-- && seen < REMEMBERED_BATCHES;) {
        const mr_record_batch *earlier = &log->batches[i].header;
        if (earlier->producer_id != batch->producer_id)
            continue;
        if (earlier->base_sequence == batch->base_sequence && earlier->count == batch->count) {
            *copy = i + 1;
            return 0;
        }
        expected = seen++ ? expected : earlier->base_sequence + earlier->count;
    }
    return batch->base_sequence == expected ? 0 : MR_KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
}

static int16_t append(int32_t broker, partition_log *log, mr_bytes whole, uint32_t *awaited)
{
    static const int16_t refusals[] = { TOO_FEW_REPLICAS, STORAGE_ERROR, MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION };
    if (log->leader != broker)
        return MR_KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (goes_wrong(2))
        return refusals[below(MR_COUNT(refusals))];
    if (goes_wrong(50))
        return MR_KAFKA_CORRUPT_MESSAGE;
    if (whole.size > cluster.batch_bytes_max)
        return MR_KAFKA_MESSAGE_TOO_LARGE;
    mr_record_batch batch = log_append(log, whole, 0)->header;
    *awaited = log->count--;
    int16_t code = (int16_t)(has_poison(batch) ? MR_KAFKA_INVALID_RECORD : check_sequence(log, &batch, awaited));
    log->count += !code && *awaited > log->count;
    if (!code && goes_wrong(2))
        return below(2) ? TIMED_OUT : TOO_FEW_AFTER_APPEND;
    return code;
}

static void take_produce(int32_t broker, mr_wire *in, request *taken)
{
    mr_wire_string(in);
    int16_t acks = mr_wire_int16(in);
    taken->deadline_ns = cluster.now_ns + mr_wire_int32(in) * MS;
    bool is_for_topic = mr_wire_count(in, 1) == 1 && mr_bytes_equal(mr_wire_string(in), MR_BYTES(TOPIC));
    MR_ASSERT(acks == -1 && is_for_topic);
    for (uint32_t left = mr_wire_count(in, 1); left; left--) {
        int32_t number = take_partition_number(in);
        typeof(*taken->produced) *at = &taken->produced[number];
        MR_ASSERT(!at->is_asked);
        at->is_asked = true;
        at->epoch = cluster.logs[number].epoch;
        at->code = append(broker, &cluster.logs[number], mr_wire_string(in), &at->awaited);
        mr_wire_tags(in);
    }
    mr_wire_tags(in);
}

static bool answer_produce(request *taken, mr_buf *out)
{
    size_t count = 0;
    for (int32_t i = 0; i < cluster.partition_count; i++) {
        typeof(*taken->produced) *at = &taken->produced[i];
        count += at->is_asked;
        if (!at->is_asked || at->code)
            continue;
        if (at->epoch != cluster.logs[i].epoch)
            at->code = MR_KAFKA_NOT_LEADER_OR_FOLLOWER;
        else if (at->awaited > cluster.logs[i].committed && cluster.now_ns < taken->deadline_ns)
            return false;
        else if (at->awaited > cluster.logs[i].committed)
            at->code = TIMED_OUT;
    }
    mr_wire_put_count(out, 1);
    mr_wire_put_string(out, MR_BYTES(TOPIC));
    mr_wire_put_count(out, count);
    for (int32_t i = cluster.partition_count; i--;) {
        if (!taken->produced[i].is_asked)
            continue;
        mr_wire_put(out, 4, i);
        mr_wire_put(out, 2, taken->produced[i].code);
        mr_buf_append(out, (char[3 * sizeof(int64_t)]){ 0 }, 3 * sizeof(int64_t)); /* Two offsets and a time. */
        mr_wire_put_count(out, 0);
        mr_wire_put_string(out, MR_BYTES("a message"));
        mr_wire_put_no_tags(out);
    }
    mr_wire_put_no_tags(out);
    put_throttle(out);
    return true;
}

static void take_fetched_partitions(mr_wire *in, fetch_session *session, bool are_forgotten)
{
    for (uint32_t topics = mr_wire_count(in, 1); topics; topics--) {
        bool is_topic = mr_bytes_equal(mr_wire_take(in, sizeof topic_id), (mr_bytes){ topic_id, sizeof topic_id });
        MR_ASSERT(is_topic);
        for (uint32_t left = mr_wire_count(in, 1); left; left--) {
            session_entry *entry = &session->entries[take_partition_number(in)];
            entry->told_end = entry->is_present ? entry->told_end : NONE;
            if (!(entry->is_present = !are_forgotten))
                continue;
            entry->leader_epoch = mr_wire_int32(in);
            entry->offset = mr_wire_int64(in);
            entry->last_epoch = mr_wire_int32(in);
            mr_wire_int64(in);
            entry->bytes_max = mr_wire_int32(in);
            mr_wire_tags(in);
        }
        mr_wire_tags(in);
    }
}

/* A broker has room for one session (KIP-227). */
static void take_fetch(int32_t broker, mr_wire *in, request *taken)
{
    fetch_session *kept = &cluster.sessions[broker];
    mr_wire_int32(in);
    taken->deadline_ns = cluster.now_ns + mr_wire_int32(in) * MS;
    mr_wire_int32(in);
    taken->bytes_max = mr_wire_int32(in);
    taken->reads_committed = take_int8(in);
    int32_t id = mr_wire_int32(in), epoch = mr_wire_int32(in);
    if (goes_wrong(4))
        kept->id = 0;
    if ((taken->is_full = !epoch))
        taken->fetch.id = goes_wrong(1) ? 0 : (int32_t)++cluster.last_id;
    else if (id != kept->id)
        taken->fetch_code = SESSION_NOT_FOUND;
    else if (epoch != kept->epoch)
        taken->fetch_code = INVALID_SESSION_EPOCH;
    else
        taken->fetch = *kept;
    take_fetched_partitions(in, &taken->fetch, false);
    take_fetched_partitions(in, &taken->fetch, true);
    taken->has_rack = mr_wire_string(in).size;
    taken->fetch.epoch++;
    if (taken->fetch.id)
        *kept = taken->fetch;
}

static int16_t fetch_error(int32_t broker, const request *taken, const partition_log *log, const session_entry *entry)
{
    if (entry->leader_epoch != log->epoch)
        return MR_KAFKA_FENCED_LEADER_EPOCH;
    if (log->leader != broker && !taken->has_rack)
        return MR_KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (!goes_wrong(8))
        return 0;
    static const int16_t codes[] = { MR_KAFKA_UNKNOWN_LEADER_EPOCH, MR_KAFKA_UNKNOWN_TOPIC_ID, STORAGE_ERROR };
    return (int16_t)(log->leader != broker ? MR_KAFKA_OFFSET_OUT_OF_RANGE : codes[below(MR_COUNT(codes))]);
}

static void put_aborted(const partition_log *log, int64_t from, int64_t to, mr_buf *out)
{
    mr_buf list = { 0 };
    size_t count = 0;
    for (const stored_batch *at = log->batches; at < log->batches + log->committed; at++) {
        if (at->aborted_from == NONE || at->aborted_from >= to || at->header.base_offset < from)
            continue;
        mr_wire_put(&list, 8, at->header.producer_id);
        mr_wire_put(&list, 8, at->aborted_from);
        mr_wire_put_no_tags(&list);
        count++;
    }
    mr_wire_put_count(out, count);
    mr_buf_append(out, list.data, list.size);
    mr_buf_free(&list);
}

/* The last batch may be cut short. Only a response's first batch may be over the limits. Gives the offset after it. */
static int64_t read_log(const partition_log *log, int64_t from, int64_t to, size_t room, bool is_first, mr_buf *out)
{
    int64_t reached = from;
    for (const stored_batch *at = log->batches; at < log->batches + log->committed; at++) {
        mr_bytes whole = at->header.whole;
        if (at->header.next_offset <= from)
            continue;
        if (at->header.base_offset >= to || out->size >= room + is_first ||
            (!out->size && !is_first && whole.size > room))
            break;
        mr_buf_append(out, whole.data, out->size ? MR_MIN(whole.size, room - out->size) : whole.size);
        reached = at->header.next_offset;
    }
    return reached;
}

typedef struct {
    mr_buf partitions;
    size_t count, record_bytes;
    bool is_urgent;
} fetch_response;

static void put_partition(int32_t broker, request *taken, int32_t number, fetch_response *response)
{
    const partition_log *log = &cluster.logs[number];
    session_entry *entry = &taken->fetch.entries[number];
    int16_t code = fetch_error(broker, taken, log, entry);
    int64_t end = log_end(log, log->committed), stable_end = log->open_from == NONE ? end : log->open_from;
    bool has_ended = entry->last_epoch != NONE && entry->last_epoch < log->epoch;
    int64_t epoch_end = has_ended ? log->epoch_starts[entry->last_epoch + 1] : INT64_MAX;
    bool diverges = !code && epoch_end < entry->offset,
         redirects = taken->has_rack && log->leader == broker && below(2);
    if (!code && !diverges && entry->offset > end)
        code = MR_KAFKA_OFFSET_OUT_OF_RANGE;
    mr_buf records = { 0 }, *out = &response->partitions;
    int64_t reached = 0, room = MR_MIN(entry->bytes_max, taken->bytes_max - (int64_t)response->record_bytes);
    if (!code && !diverges && !redirects)
        reached = read_log(log, entry->offset, taken->reads_committed ? stable_end : end, (size_t)MR_MAX(room, 0),
                           !response->record_bytes, &records);
    bool is_urgent = code || diverges || redirects || records.size;
    if (!is_urgent && !taken->is_full && entry->told_end == end)
        return;
    /* A broker notes the high watermark before it reads, so the records may go beyond it. */
    entry->told_end = records.size && cluster.calm && below(2) ? entry->offset + below(reached - entry->offset) : end;
    cluster.logs[number].has_overshot |= entry->told_end < reached;
    mr_wire_put(out, 4, number);
    mr_wire_put(out, 2, code);
    mr_wire_put(out, 8, code ? NONE : entry->told_end);
    mr_wire_put(out, 8, code ? NONE : MR_MIN(stable_end, entry->told_end));
    mr_wire_put(out, 8, 0);
    put_aborted(log, entry->offset, taken->reads_committed ? reached : 0, out);
    mr_wire_put(out, 4, redirects ? (broker + 1) % BROKER_COUNT : NONE);
    mr_wire_put_string(out, mr_buf_bytes(&records));
    mr_buf_byte(out, diverges);
    if (diverges) {
        mr_buf_append(out, "\0\15", 2); /* The tag and its size. */
        mr_wire_put(out, 4, entry->last_epoch);
        mr_wire_put(out, 8, epoch_end);
        mr_wire_put_no_tags(out);
    }
    response->count++;
    response->record_bytes += records.size;
    response->is_urgent |= is_urgent;
    mr_buf_free(&records);
}

static bool answer_fetch(int32_t broker, request *taken, mr_buf *out)
{
    request answered = *taken;
    fetch_response response = { 0 };
    int32_t first = (int32_t)below(cluster.partition_count);
    for (int32_t i = first; i < first + cluster.partition_count && !taken->fetch_code; i++)
        if (taken->fetch.entries[i % cluster.partition_count].is_present)
            put_partition(broker, &answered, i % cluster.partition_count, &response);
    bool is_due = response.is_urgent || taken->fetch_code || cluster.now_ns >= taken->deadline_ns;
    if (is_due) {
        bool has_topic = !put_throttle(out) && response.count;
        mr_wire_put(out, 2, taken->fetch_code);
        mr_wire_put(out, 4, taken->fetch.id);
        mr_wire_put_count(out, has_topic);
        fetch_session *kept = &cluster.sessions[broker];
        if (has_topic) {
            mr_buf_append(out, topic_id, sizeof topic_id);
            mr_wire_put_count(out, response.count);
            mr_buf_append(out, response.partitions.data, response.partitions.size);
            mr_wire_put_no_tags(out);
            *kept = kept->id == taken->fetch.id && kept->epoch == taken->fetch.epoch ? answered.fetch : *kept;
        }
    }
    mr_buf_free(&response.partitions);
    return is_due;
}

/* It may be out of date, and a partition may be between leaders. */
static void answer_metadata(mr_buf *out)
{
    put_throttle(out);
    mr_wire_put_count(out, BROKER_COUNT);
    for (int32_t i = 0; i < BROKER_COUNT; i++) {
        mr_wire_put(out, 4, i);
        mr_wire_put_string(out, MR_BYTES("broker"));
        mr_wire_put(out, 4, i);      /* Its port. */
        mr_buf_append(out, "\0", 2); /* No rack, and no tags. */
    }
    mr_wire_put_string(out, MR_BYTES("cluster"));
    mr_wire_put(out, 4, 0);
    mr_wire_put_count(out, 1);
    bool is_unknown = goes_wrong(1);
    mr_wire_put(out, 2, is_unknown ? MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION : 0);
    mr_wire_put_string(out, MR_BYTES(TOPIC));
    mr_buf_append(out, topic_id, sizeof topic_id);
    mr_buf_byte(out, false);
    mr_wire_put_count(out, is_unknown ? 0 : (size_t)cluster.partition_count);
    for (int32_t i = 0; i < cluster.partition_count && !is_unknown; i++) {
        const partition_log *log = &cluster.logs[i];
        bool is_stale = log->epoch && goes_wrong(1), is_leaderless = goes_wrong(1);
        mr_wire_put(out, 2, is_leaderless ? MR_KAFKA_LEADER_NOT_AVAILABLE : 0);
        mr_wire_put(out, 4, i);
        mr_wire_put(out, 4, is_leaderless ? NONE : is_stale ? log->former_leader : log->leader);
        mr_wire_put(out, 4, log->epoch - is_stale);
        mr_buf_append(out, "\1\1\1", 4); /* Three empty lists of replicas, and no tags. */
    }
    mr_wire_put(out, 4, 0);
    mr_wire_put_no_tags(out);
}

static void answer_versions(mr_buf *out)
{
    static const int16_t apis[] = { PRODUCE, FETCH, METADATA, INIT_PRODUCER_ID };
    mr_wire_put(out, 2, 0);
    mr_wire_put(out, 4, MR_COUNT(apis));
    for (size_t i = 0; i < MR_COUNT(apis); i++) {
        mr_wire_put(out, 2, apis[i]);
        mr_wire_put(out, 4, 13); /* From version 0 to this. */
    }
}

void broker_take(int32_t broker, mr_wire in, request *taken)
{
    *taken = (request){ .api = mr_wire_int16(&in) };
    mr_wire_int16(&in);
    taken->id = mr_wire_int32(&in);
    mr_wire_take(&in, (uint64_t)mr_wire_int16(&in));
    if (taken->api != PRODUCE && taken->api != FETCH)
        return;
    mr_wire_tags(&in);
    (taken->api == PRODUCE ? take_produce : take_fetch)(broker, &in, taken);
    mr_wire_tags(&in);
    MR_ASSERT(!in.is_bad && !in.rest.size);
}

bool broker_answer(int32_t broker, request *taken, mr_buf *out)
{
    mr_wire_put(out, 4, taken->id);
    if (taken->api == API_VERSIONS) {
        answer_versions(out);
        return true;
    }
    mr_wire_put_no_tags(out);
    if (taken->api == METADATA)
        answer_metadata(out);
    if (taken->api == INIT_PRODUCER_ID) {
        put_throttle(out);
        mr_wire_put(out, 2, goes_wrong(1) ? COORDINATOR_LOADING : 0);
        mr_wire_put(out, 8, ++cluster.last_id);
        mr_wire_put(out, 2, 0);
    }
    if ((taken->api == PRODUCE && !answer_produce(taken, out)) ||
        (taken->api == FETCH && !answer_fetch(broker, taken, out)))
        return false;
    mr_wire_put_no_tags(out);
    return true;
}
