/* Writes rows with PutRecords. A request holds one record of each key, since Kinesis may take any of them and not
 * others. */
#include <stdlib.h>

#include "base/encoding.h"
#include "connectors/async_sink.h"
#include "connectors/kinesis/kinesis.h"
#include "expr/convert.h"

enum {
    CHANNELS = 8,
    BATCH_MAX = 500,
    BATCH_BYTES_MAX = 4 << 20,
    RECORD_BYTES_MAX = 10 << 20,
    KEY_CHARACTERS_MAX = 256,
    RECORD_BYTES_ALWAYS_TAKEN = 1 << 20
};

typedef struct {
    const mr_message_encoder *encoder; /* Set if the table has a format. Otherwise these columns are written: */
    int key, data;
} writing;

typedef struct {
    mr_async_sink async;
    const writing *plan;
    mr_kinesis service;
} kinesis_sink;

bool mr_kinesis_plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    const mr_table *table = output->table;
    const mr_type *schema = output->schema;
    writing *planned = MR_ARENA_NEW(&plan->arena, writing);
    output->connector_data = planned;
    if (output->overwrite || strchr(mr_kinesis_streams(table), ','))
        return mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" can only add records, and to one stream",
                            table->name);
    if (mr_option_find(table, "format"))
        return (planned->encoder = mr_message_encoder_create(plan, output, err));
    if (mr_option_find(table, "key")) {
        mr_option_refuse(table, "key", "needs a format", err);
        return mr_error_hint(err, "Without one, the key is the column \"partitionKey\".");
    }
    *planned =
        (writing){ .key = mr_type_field_index(schema, "partitionKey"), .data = mr_type_field_index(schema, "data") };
    mr_kind kind = planned->data < 0 ? MR_VOID : schema->fields[planned->data].type->kind;
    if ((kind == MR_STRING || kind == MR_BINARY) &&
        (planned->key < 0 || schema->fields[planned->key].type->kind == MR_STRING))
        return true;
    mr_error_set(err, MR_FAULT_USAGE, table->where,
                 "table \"%s\" needs a STRING or BINARY column \"data\", and any \"partitionKey\" must be a STRING",
                 table->name);
    return mr_error_hint(err, "Or add the option 'format' = 'json'.");
}

static size_t characters_in(mr_bytes text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += (text.data[i] & 0xC0) != 0x80;
    return count;
}

static bool encode(mr_async_sink *async, const mr_value *row, mr_arena *arena, mr_sink_request *request, mr_error *err)
{
    const writing *plan = ((kinesis_sink *)async)->plan;
    mr_message message = { 0 };
    if (plan->encoder && !mr_message_encode(plan->encoder, row, arena, &message, err))
        return false;
    if (!plan->encoder && plan->key >= 0 && !row[plan->key].null)
        message.key = row[plan->key].bytes;
    if (!plan->encoder && !row[plan->data].null)
        message.value = row[plan->data].bytes.size ? row[plan->data].bytes : MR_BYTES("");
    request->key = message.key.size ? message.key : (mr_bytes){ 0 };
    request->body = message.value;
    return (message.value.data && message.value.size <= RECORD_BYTES_MAX &&
            characters_in(message.key) <= KEY_CHARACTERS_MAX) ||
           mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN,
                        "Kinesis takes no record that is null, is over 10 MB, or has a key of over 256 characters");
}

static const char *request_for(const mr_kinesis_call *call, mr_sink_request **requests, size_t count)
{
    mr_buf body = { .arena = call->arena };
    mr_buf_printf(&body, "{%s,\"Records\":[",
                  mr_kinesis_stream_member(call->arena, mr_kinesis_streams(call->service->table)));
    for (size_t i = 0; i < count; i++) {
        mr_buf_text(&body, i ? ",{\"PartitionKey\":" : "{\"PartitionKey\":");
        mr_json_write_string(&body, requests[i]->key.data
                                        ? requests[i]->key
                                        : mr_bytes_of(mr_arena_format(call->arena, "%u", arc4random())));
        mr_buf_text(&body, ",\"Data\":\"");
        mr_base64_encode(&body, requests[i]->body);
        mr_buf_text(&body, "\"}");
    }
    mr_buf_text(&body, "]}");
    return mr_buf_string(&body);
}

/* Keeps those that must be sent again, and returns their count. */
static size_t take_results(mr_kinesis_call *call, const mr_json *results, mr_sink_request **requests, size_t count)
{
    size_t left = 0;
    mr_kinesis_note_exception(call, "PutRecords", "InternalFailure", NULL);
    for (size_t i = 0; i < count; i++) {
        const mr_json *result = results && results->count == count ? &results->items[i] : NULL;
        if (!(requests[i]->delivered = mr_json_text_of(result, "SequenceNumber"))) {
            mr_kinesis_note_exception(call, "PutRecords", mr_json_text_of(result, "ErrorCode"),
                                      mr_json_text_of(result, "ErrorMessage"));
            requests[left++] = requests[i];
        }
    }
    return left;
}

/* Kinesis raises the same exceptions for a wrong stream name as for a record that is too large. Its message names the
 * members that are wrong, such as 'streamName' or 'records.1.member.data'. */
static bool blames_a_record(mr_kinesis_call *call, mr_sink_request **requests, size_t count)
{
    if (!mr_kinesis_raised(call, "ValidationException") && !mr_kinesis_raised(call, "InvalidArgumentException"))
        return false;
    bool names_record = strstr(call->message, " at 'records.");
    const char *of_stream = strstr(call->message, " at 'stream");
    if (of_stream && names_record) /* The rest may quote the record. */
        mr_error_cause(&call->why, "The value%.*s", (int)strcspn(of_stream, ";"), of_stream);
    for (size_t i = 0; i < count; i++)
        names_record |= requests[i]->key.size + requests[i]->body.size > RECORD_BYTES_ALWAYS_TAKEN;
    return names_record && !of_stream;
}

static void deliver(mr_async_sink *async, mr_web *web, mr_sink_request **batch, size_t count)
{
    mr_arena arena = { 0 };
    mr_kinesis_call call = { &((kinesis_sink *)async)->service, web, &arena };
    mr_sink_request **requests = mr_arena_copy(&arena, batch, count * sizeof *batch);
    mr_arena_mark mark = mr_arena_here(&arena);
    const mr_json *answer;
    for (mr_retry retry = { 0 }; (answer = mr_kinesis_retry(&call, "PutRecords", request_for(&call, requests, count)));
         mr_arena_rewind(&arena, mark))
        if (!(count = take_results(&call, mr_json_member(answer, "Records"), requests, count)) ||
            !mr_retry_pause(&retry, &call.why, 0, &async->closing))
            break;
    bool blames_record = !answer && blames_a_record(&call, requests, count);
    if (blames_record && count > 1) {
        deliver(async, web, requests, count / 2);
        deliver(async, web, requests + count / 2, count - count / 2);
    } else if (blames_record) {
        *call.why.cause = '\0'; /* The message may quote the record. */
        mr_sink_request_refuse(requests[0], &call.why);
    } else if (!answer && !async->closing) {
        mr_async_sink_fail(async, &call.why);
    }
    mr_arena_free(&arena);
}

static void release(mr_async_sink *async)
{
    mr_kinesis_close(&((kinesis_sink *)async)->service);
    free(async);
}

mr_sink *mr_kinesis_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    kinesis_sink *self = MR_NEW(kinesis_sink);
    self->async = (mr_async_sink){ .channel_count = CHANNELS,
                                   .batch_max = BATCH_MAX,
                                   .batch_bytes_max = BATCH_BYTES_MAX,
                                   .encode = encode,
                                   .deliver = deliver,
                                   .release = release };
    self->plan = output->connector_data;
    if (mr_kinesis_open(&self->service, output->table, err) &&
        (!self->plan->encoder || mr_message_encoder_prepare(self->plan->encoder, env->stopping, err)))
        return mr_async_sink_start(&self->async, env, err);
    release(&self->async);
    return NULL;
}
