/* Notices records that were deleted before they were read. Kinesis says nothing of them: it goes on from the oldest
 * record that it has, and its sequence numbers have gaps anyway. So a shard is judged by two things:
 *
 *   - If the last record that was read is still there, so is every later one.
 *   - Otherwise nothing is lost only if the shard was read to its end at a time that the retention still covers. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "connectors/kinesis/kinesis.h"
#include "expr/convert.h"

enum { PAGES_MAX = 5, CLOCK_ERROR_MS = 10 * 60 * 1000, SAVE_PERIOD_MAX_MS = 60 * 1000, HOUR_MS = 3600 * 1000 };

static int64_t scaled(const mr_json *object, const char *name, double factor)
{
    const char *text = mr_json_text_of(object, name);
    return text ? mr_real_to_bigint(round(strtod(text, NULL) * factor)) : 0;
}

bool mr_kinesis_describe_stream(mr_kinesis_stream *stream, mr_arena *arena, mr_kinesis_call *call)
{
    const char *body = mr_arena_format(call->arena, "{%s}", mr_kinesis_stream_member(call->arena, stream->name));
    const mr_json *answer = mr_kinesis_retry(call, "DescribeStreamSummary", body),
                  *summary = mr_json_member(answer, "StreamDescriptionSummary");
    const char *arn = mr_json_text_of(summary, "StreamARN");
    stream->arn = mr_arena_string(arena, mr_bytes_of(arn ? arn : ""));
    stream->created_ms = scaled(summary, "StreamCreationTimestamp", 1000);
    stream->retention_ms = scaled(summary, "RetentionPeriodHours", HOUR_MS);
    if (stream->retention_ms <= 0)
        stream->retention_ms = INT64_C(24) * HOUR_MS; /* The least that Kinesis keeps. */
    return answer;
}

bool mr_kinesis_report_loss(const mr_kinesis_source *source, mr_error *loss)
{
    if (mr_option_bool(source->service.table, "failOnDataLoss", true))
        return mr_error_hint(loss, "To go on from the oldest record that is left, set 'failOnDataLoss' = 'false'.");
    mr_log_error(MR_LOG_WARNING, loss);
    return true;
}

typedef enum { UNKNOWN, PRESENT, GONE, REFUSED } presence;

/* This lookup has a connection of its own, since the shard's may be in the middle of a subscription. */
static presence find_last_record(const mr_kinesis_shard *shard, const mr_kinesis_call *outer)
{
    mr_arena *arena = outer->arena;
    mr_web web = { .stopping = outer->web->stopping };
    mr_kinesis_call call = { outer->service, &web, arena };
    const char *body = mr_arena_format(
        arena, "{%s,\"ShardId\":%s,\"ShardIteratorType\":\"AT_SEQUENCE_NUMBER\",\"StartingSequenceNumber\":\"%s\"}",
        mr_kinesis_stream_member(arena, shard->stream->name), mr_kinesis_quote(arena, shard->id), shard->bookmark);
    const char *iterator = mr_json_text_of(mr_kinesis_retry(&call, "GetShardIterator", body), "ShardIterator");
    presence found = mr_kinesis_raised(&call, "InvalidArgumentException") ? REFUSED : UNKNOWN;
    for (int page = 0; iterator && found == UNKNOWN && page < PAGES_MAX; page++) {
        const mr_json *answer = mr_kinesis_get_records(shard->stream->name, iterator, 1, &call),
                      *records = mr_json_member(answer, "Records");
        const char *first = records && records->count ? mr_json_text_of(records->items, "SequenceNumber") : NULL;
        iterator = mr_json_text_of(answer, "NextShardIterator");
        if (first)
            found = strcmp(first, shard->bookmark) == 0 ? PRESENT : GONE;
        else if (answer && (!iterator || !scaled(answer, "MillisBehindLatest", 1)))
            found = GONE;
    }
    mr_web_close(&web);
    return found;
}

static void start_over(mr_kinesis_shard *shard)
{
    snprintf(shard->bookmark, sizeof shard->bookmark, "%s", MR_KINESIS_OLDEST);
    shard->position = shard->arrival_ms = 0;
}

bool mr_kinesis_check_retention(mr_kinesis_shard *shard, bool after_a_gap, mr_kinesis_call *call)
{
    int64_t now_ms = mr_kinesis_now_ms(call->service), horizon_ms = now_ms - shard->stream->retention_ms;
    bool is_covered = shard->read_to_ms >= horizon_ms;
    if (is_covered && !after_a_gap)
        return true;
    presence found = shard->arrival_ms ? find_last_record(shard, call) : UNKNOWN;
    if (found == REFUSED && shard->arrival_ms < horizon_ms)
        /* The last record's sequence number has expired, and all before it too. */
        start_over(shard);
    bool left_early = found == GONE && shard->arrival_ms > horizon_ms + CLOCK_ERROR_MS; /* The retention was cut. */
    if (found == PRESENT || (is_covered && !left_early))
        return true;
    mr_error_set(&call->why, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                 "records of table \"%s\" may have expired before they were read (stream %s, %s)",
                 call->service->table->name, shard->stream->name, shard->id);
    if (is_covered)
        mr_error_cause(&call->why, "The stream no longer holds the last record that was read.");
    else
        mr_error_cause(&call->why,
                       "The shard was read up to %.1f hours ago, and the stream keeps records for %g hours.",
                       (double)(now_ms - shard->read_to_ms) / HOUR_MS, (double)shard->stream->retention_ms / HOUR_MS);
    shard->read_to_ms = now_ms;
    shard->arrival_ms = 0;
    return mr_kinesis_report_loss(shard->source, &call->why);
}

void mr_kinesis_note_empty_answer(mr_kinesis_shard *shard, const mr_json *answer)
{
    int64_t behind_ms = scaled(answer, "MillisBehindLatest", 1);
    /* An answer from the very edge of the retention would put the shard past it a moment later. */
    if (mr_json_member(answer, "MillisBehindLatest") && behind_ms >= 0 &&
        (!behind_ms || behind_ms < shard->stream->retention_ms - CLOCK_ERROR_MS))
        shard->read_to_ms = MR_MAX(shard->read_to_ms, shard->asked_ms - behind_ms);
}

void mr_kinesis_checkpoint_if_due(mr_kinesis_shard *shard)
{
    int64_t due_ms = shard->source->save_due_ms;
    int64_t period_ms = MR_MIN(shard->stream->retention_ms / 10, (int64_t)SAVE_PERIOD_MAX_MS);
    if (shard->asked_ms >= due_ms &&
        atomic_compare_exchange_strong(&shard->source->save_due_ms, &due_ms, shard->asked_ms + period_ms) && due_ms)
        mr_threaded_source_checkpoint(shard->source->threaded);
}

mr_source_place mr_kinesis_place(mr_kinesis_shard *shard)
{
    snprintf(shard->stored, sizeof shard->stored, "%s,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64, shard->bookmark,
             shard->stream->created_ms, shard->read_to_ms, shard->arrival_ms, shard->source->consumer_number);
    return (mr_source_place){ shard->stored, shard->position };
}

mr_kinesis_saved mr_kinesis_read_place(mr_source_place place, mr_arena *arena)
{
    char *rest = mr_arena_string(arena, mr_bytes_of(place.bookmark));
    mr_kinesis_saved saved = { strsep(&rest, ",") };
    int64_t *const numbers[] = { &saved.created_ms, &saved.read_to_ms, &saved.arrival_ms, &saved.consumer_number };
    for (size_t i = 0; rest && i < MR_COUNT(numbers); i++)
        *numbers[i] = strtoll(strsep(&rest, ","), NULL, 10);
    return saved;
}
