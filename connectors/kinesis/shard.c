/* Reads one shard, by polling or by enhanced fan-out. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/encoding.h"
#include "connectors/kinesis/frames.h"
#include "connectors/kinesis/kinesis.h"
#include "expr/convert.h"

enum { OFFSET_DIGITS = 18, SCHEMA_WAIT_MS = 2, RESUBSCRIBE_MS = 5000, FETCH_PERIOD_US = 210000 };

static bool is_sequence(const char *text)
{
    return text && *text && strlen(text) < MR_KINESIS_BOOKMARK_BYTES && !text[strspn(text, "0123456789")];
}

static mr_source_place move_to(mr_kinesis_shard *shard, const char *sequence, int64_t position)
{
    snprintf(shard->bookmark, sizeof shard->bookmark, "%s", sequence);
    shard->position = position;
    return mr_kinesis_place(shard);
}

/* GetShardIterator and SubscribeToShard have different names for these members. */
static const char *start_members(const mr_kinesis_shard *shard, const char *type, const char *sequence, mr_arena *arena)
{
    if (is_sequence(shard->bookmark))
        return mr_arena_format(arena, "\"%s\":\"%s_SEQUENCE_NUMBER\",\"%s\":\"%s\"", type,
                               shard->position ? "AT" : "AFTER", sequence, shard->bookmark);
    if (*shard->bookmark == 't')
        return mr_arena_format(arena, "\"%s\":\"AT_TIMESTAMP\",\"Timestamp\":%.3f", type,
                               strtod(shard->bookmark + 2, NULL) / 1000);
    return mr_arena_format(arena, "\"%s\":\"TRIM_HORIZON\"", type);
}

static mr_read decode(const mr_kinesis_shard *shard, mr_message *message, const char *sequence, mr_kinesis_call *call,
                      mr_record *record)
{
    const mr_message_decoder *decoder = shard->source->plan->decoder;
    mr_read outcome = MR_READ_ROW;
    while (decoder && (outcome = mr_message_decode(decoder, message, call->arena, record, &call->why)) == MR_READ_EMPTY)
        if (!mr_sleep_unless(call->web->stopping, SCHEMA_WAIT_MS))
            return MR_READ_FAILED;
    const mr_value row[MR_KINESIS_COLUMNS] = { MR_TEXT(message->key),          MR_TEXT(message->value),
                                               MR_TEXT(message->topic),        MR_TEXT(mr_bytes_of(shard->id)),
                                               MR_TEXT(mr_bytes_of(sequence)), MR_INTEGER(message->timestamp_us) };
    if (!decoder)
        record->row = mr_arena_copy(call->arena, row, sizeof row);
    if (outcome == MR_READ_BAD)
        record->row = NULL;
    return outcome;
}

static mr_shard_outcome put_record(mr_kinesis_shard *shard, const mr_json *json, mr_kinesis_call *call)
{
    const char *sequence = mr_json_text_of(json, "SequenceNumber"), *key = mr_json_text_of(json, "PartitionKey"),
               *data = mr_json_text_of(json, "Data"), *time = mr_json_text_of(json, "ApproximateArrivalTimestamp");
    mr_buf bytes = { .arena = call->arena };
    mr_buf_reserve(&bytes, 1);
    if (!is_sequence(sequence) || !key || !data || !time || !mr_base64_decode(&bytes, mr_bytes_of(data))) {
        mr_error_set(&call->why, MR_FAULT_EXTERNAL, MR_NO_SPAN, "Kinesis gave a malformed record for %s", shard->name);
        return MR_SHARD_FAILED;
    }
    mr_message message = { .topic = mr_bytes_of(shard->stream->name),
                           .partition = (int32_t)strtol(shard->id + strcspn(shard->id, "0123456789"), NULL, 10),
                           .timestamp_type = 1,
                           .offset =
                               strtoll(sequence + strlen(sequence) - MR_MIN(strlen(sequence), OFFSET_DIGITS), NULL, 10),
                           .timestamp_us = mr_real_to_bigint(round(strtod(time, NULL) * 1e6)) };
    if (shard->source->until_us && !shard->is_closed && message.timestamp_us > shard->source->until_us)
        return MR_SHARD_ENOUGH;
    shard->read_to_ms = shard->arrival_ms = message.timestamp_us / MR_US_PER_MS;
    size_t count;
    const mr_user_record *records =
        mr_kpl_split((mr_user_record){ mr_bytes_of(key), mr_buf_bytes(&bytes) }, call->arena, &count);
    /* A position's low half counts the user records that are done, and its high half is the next one's `next_row`. */
    uint64_t start = strcmp(sequence, shard->bookmark) == 0 ? (uint64_t)shard->position : 0;
    message.next_row = start >> 32;
    for (size_t i = (uint32_t)start; i < count;) {
        mr_arena_mark mark = mr_arena_here(call->arena);
        mr_record record = { .offset = message.offset, .sent_us = message.timestamp_us };
        record.id = XXH3_64bits_withSeed(sequence, strlen(sequence), message.next_row << 32 | i);
        message.key = records[i].key;
        message.value = records[i].data.data ? records[i].data : MR_BYTES("");
        mr_read outcome = decode(shard, &message, sequence, call, &record);
        if (outcome == MR_READ_FAILED)
            return MR_SHARD_FAILED;
        i += !message.next_row;
        mr_source_place place = move_to(shard, sequence, (int64_t)(message.next_row << 32 | i % count));
        if (outcome != MR_READ_SKIPPED &&
            !mr_threaded_source_put(shard->source->threaded, shard->partition, &record, &call->why, place))
            return MR_SHARD_FAILED;
        mr_arena_rewind(call->arena, mark);
    }
    return MR_SHARD_GOES_ON;
}

/* `probe` was read before Kinesis made this answer. `onward` names the member that the answer lacks once the shard has
 * ended. */
static mr_shard_outcome put_answer(mr_kinesis_shard *shard, const mr_json *answer, const char *onward, uint64_t probe,
                                   mr_kinesis_call *call)
{
    const mr_json *records = mr_json_member(answer, "Records");
    const char *behind = mr_json_text_of(answer, "MillisBehindLatest"), *next = mr_json_text_of(answer, onward);
    size_t count = records ? records->count : 0;
    if (!mr_kinesis_check_retention(shard, false, call))
        return MR_SHARD_FAILED;
    if (!count)
        mr_kinesis_note_empty_answer(shard, answer);
    for (size_t i = 0; i < count; i++) {
        mr_arena_mark mark = mr_arena_here(call->arena);
        mr_shard_outcome outcome = put_record(shard, &records->items[i], call);
        mr_arena_rewind(call->arena, mark);
        if (outcome != MR_SHARD_GOES_ON)
            return outcome;
    }
    if (!next)
        return MR_SHARD_ENDED;
    if (shard->stream->consumer && is_sequence(next) && strcmp(next, shard->bookmark) != 0) {
        shard->arrival_ms = 0;
        move_to(shard, next, 0);
    }
    if (count || shard->is_closed || !behind || strcmp(behind, "0") != 0)
        return MR_SHARD_GOES_ON;
    mr_source_place place = mr_kinesis_place(shard);
    if (!mr_threaded_source_caught_up(shard->source->threaded, shard->partition, probe, &place))
        return MR_SHARD_FAILED;
    mr_kinesis_checkpoint_if_due(shard);
    return shard->source->until_us ? MR_SHARD_ENOUGH : MR_SHARD_GOES_ON;
}

static const char *get_iterator(const mr_kinesis_shard *shard, bool at_end, mr_kinesis_call *call)
{
    mr_arena *arena = call->arena;
    const char *body =
        mr_arena_format(arena, "{%s,\"ShardId\":%s,%s}", mr_kinesis_stream_member(arena, shard->stream->name),
                        mr_kinesis_quote(arena, shard->id),
                        at_end ? "\"ShardIteratorType\":\"LATEST\""
                               : start_members(shard, "ShardIteratorType", "StartingSequenceNumber", arena));
    const mr_json *answer;
    /* Kinesis refuses a starting time until its own clock has reached it. */
    for (mr_retry retry = { 0 }; !(answer = mr_kinesis_retry(call, "GetShardIterator", body));)
        if (*shard->bookmark != 't' || !mr_kinesis_raised(call, "InvalidArgumentException") ||
            !mr_retry_pause(&retry, &call->why, 0, call->web->stopping))
            return NULL;
    mr_error_set(&call->why, MR_FAULT_EXTERNAL, MR_NO_SPAN, "Kinesis gave no iterator for %s", shard->name);
    return mr_json_text_of(answer, "ShardIterator");
}

bool mr_kinesis_find_end(mr_kinesis_shard *shard, mr_kinesis_call *call)
{
    const char *iterator = get_iterator(shard, true, call);
    if (iterator)
        shard->first_iterator = mr_arena_string(&shard->source->arena, mr_bytes_of(iterator));
    return iterator;
}

static mr_shard_outcome poll_shard(mr_kinesis_shard *shard, mr_kinesis_call *call)
{
    const mr_table *table = shard->source->service.table;
    int64_t limit = mr_option_int(table, "maxRecordsPerFetch", 10000);
    int64_t period_ns = mr_option_duration_us(table, "minFetchPeriod", FETCH_PERIOD_US) * 1000;
    mr_shard_outcome outcome = MR_SHARD_GOES_ON;
    char *kept = shard->first_iterator ? mr_strdup(shard->first_iterator) : NULL;
    while (outcome == MR_SHARD_GOES_ON) {
        mr_arena_reset(call->arena);
        int64_t due_ns = mr_monotonic_ns() + period_ns;
        uint64_t probe = mr_threaded_source_probe(shard->source->threaded);
        shard->asked_ms = mr_kinesis_now_ms(call->service);
        const char *iterator = kept ? kept : get_iterator(shard, false, call);
        const mr_json *answer = iterator ? mr_kinesis_get_records(shard->stream->name, iterator, limit, call) : NULL;
        const char *next = mr_json_text_of(answer, "NextShardIterator");
        free(kept);
        kept = next ? mr_strdup(next) : NULL;
        if (answer)
            outcome = put_answer(shard, answer, "NextShardIterator", probe, call);
        else if (!mr_kinesis_raised(call, "ExpiredIteratorException") || !mr_kinesis_check_retention(shard, true, call))
            outcome = MR_SHARD_FAILED;
        if (outcome == MR_SHARD_GOES_ON &&
            !mr_sleep_unless(call->web->stopping, (due_ns - mr_monotonic_ns()) / 1000000))
            outcome = MR_SHARD_FAILED;
    }
    free(kept);
    return outcome;
}

typedef struct {
    mr_kinesis_shard *shard;
    mr_kinesis_call events; /* It has an arena of its own, and the error that ended the subscription. */
    mr_buf pending;
    uint64_t probe;
    mr_shard_outcome outcome;
} subscription;

static bool take_frame(subscription *self, const mr_event_frame *frame)
{
    mr_kinesis_call *call = &self->events;
    mr_arena_reset(call->arena);
    const mr_json *json = mr_json_parse(call->arena, frame->payload, &call->why);
    if (frame->exception.size) {
        call->may_pass = false;
        mr_kinesis_note_exception(call, "SubscribeToShard", mr_arena_string(call->arena, frame->exception),
                                  mr_json_text_of(json, "message"));
        self->outcome = call->may_pass ? MR_SHARD_GOES_ON : MR_SHARD_FAILED;
        return false;
    }
    if (!mr_bytes_equal(frame->event, MR_BYTES("SubscribeToShardEvent")))
        return true;
    uint64_t probe = self->probe;
    self->probe = mr_threaded_source_probe(self->shard->source->threaded);
    self->outcome = json ? put_answer(self->shard, json, "ContinuationSequenceNumber", probe, call) : MR_SHARD_GOES_ON;
    return json && self->outcome == MR_SHARD_GOES_ON;
}

/* After a damaged frame, the next subscription starts from the last sound one. */
static bool take_bytes(void *context, mr_bytes data)
{
    subscription *self = context;
    mr_buf_append(&self->pending, data.data, data.size);
    mr_bytes rest = mr_buf_bytes(&self->pending);
    mr_event_frame frame;
    int found;
    while ((found = mr_event_frame_take(&rest, &frame)) > 0)
        if (!take_frame(self, &frame))
            return false;
    if (rest.size < self->pending.size)
        memmove(self->pending.data, rest.data, rest.size);
    self->pending.size = rest.size;
    return found == 0;
}

static mr_shard_outcome subscribe(mr_kinesis_shard *shard, mr_kinesis_call *call)
{
    mr_arena *arena = call->arena, event_arena = { 0 };
    subscription self = { shard, { call->service, call->web, &event_arena } };
    mr_kinesis_call request = { call->service, call->web, arena, .take = take_bytes, .context = &self };
    for (mr_retry retry = { 0 }; self.outcome == MR_SHARD_GOES_ON;) {
        mr_arena_reset(arena);
        self.pending.size = 0;
        self.probe = mr_threaded_source_probe(shard->source->threaded);
        shard->asked_ms = mr_kinesis_now_ms(call->service);
        int64_t started_ns = mr_monotonic_ns();
        bool ran_out = mr_kinesis_try(
            &request, "SubscribeToShard",
            mr_arena_format(arena, "{\"ConsumerARN\":%s,\"ShardId\":%s,\"StartingPosition\":{%s}}",
                            mr_kinesis_quote(arena, shard->stream->consumer), mr_kinesis_quote(arena, shard->id),
                            start_members(shard, "Type", "SequenceNumber", arena)));
        call->why = self.outcome == MR_SHARD_FAILED ? self.events.why : request.why;
        if (ran_out || mr_monotonic_ns() - started_ns > RESUBSCRIBE_MS * INT64_C(1000000))
            retry = (mr_retry){ 0 };
        if (self.outcome == MR_SHARD_GOES_ON &&
            !(ran_out ? mr_sleep_unless(call->web->stopping, 10)
                      : (request.may_pass || !*request.exception) &&
                            mr_retry_pause(&retry, &request.why, 0, call->web->stopping)))
            self.outcome = MR_SHARD_FAILED;
    }
    mr_buf_free(&self.pending);
    mr_arena_free(&event_arena);
    return self.outcome;
}

mr_shard_outcome mr_kinesis_read_shard(mr_kinesis_shard *shard, mr_kinesis_call *call)
{
    if (!mr_kinesis_check_retention(shard, true, call))
        return MR_SHARD_FAILED;
    return shard->stream->consumer ? subscribe(shard, call) : poll_shard(shard, call);
}
