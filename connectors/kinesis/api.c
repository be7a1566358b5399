#include "connectors/kinesis/api.h"

enum { SILENCE_MS_MAX = 30000 };

const char *mr_kinesis_streams(const mr_table *table)
{
    return mr_option_text(table, "streamName", mr_option_text(table, "streamARN", NULL));
}

/* arn:aws:kinesis:REGION:ACCOUNT:stream/NAME */
static const char *region_in(const char *arn, mr_arena *arena)
{
    const char *start = strncmp(arn, "arn:", 4) == 0 ? strstr(arn, ":kinesis:") : NULL;
    start = start ? start + strlen(":kinesis:") : NULL;
    return start ? mr_arena_string(arena, (mr_bytes){ start, strcspn(start, ":") }) : NULL;
}

bool mr_kinesis_open(mr_kinesis *service, const mr_table *table, mr_error *err)
{
    mr_arena *arena = &service->arena;
    service->table = table;
    service->region = mr_option_text(table, "region", region_in(mr_kinesis_streams(table), arena));
    if (!service->region && !(service->region = mr_aws_default_region(NULL, arena)))
        return mr_option_refuse(table, "region", "is missing, and AWS_REGION is not set", err);
    service->endpoint =
        mr_option_text(table, "endpoint", mr_aws_endpoint("kinesis", "KINESIS", service->region, arena));
    if (!strstr(service->endpoint, "://"))
        service->endpoint = mr_arena_format(arena, "https://%s", service->endpoint);
    service->identity = (mr_aws_identity){
        .given = { mr_option_text(table, "awsAccessKey", NULL), mr_option_text(table, "awsSecretKey", NULL),
                   mr_option_text(table, "awsSessionToken", NULL) },
        .role = { mr_option_text(table, "roleArn", NULL), mr_option_text(table, "roleExternalId", NULL),
                  mr_option_text(table, "roleSessionName", NULL) },
        .region = service->region,
        .sts_endpoint = mr_option_text(table, "stsEndpoint", NULL),
    };
    mr_aws_keys keys;
    return mr_aws_keys_of(&service->identity, arena, &keys, err);
}

void mr_kinesis_close(mr_kinesis *service)
{
    mr_aws_identity_free(&service->identity);
    mr_arena_free(&service->arena);
}

static int64_t own_clock_ms(void)
{
    return mr_wall_clock_us() / MR_US_PER_MS;
}

int64_t mr_kinesis_now_ms(const mr_kinesis *service)
{
    return own_clock_ms() + service->clock_ahead_ms;
}

/* A Date header has whole seconds and is a little old, so a small difference means nothing. */
static void compare_clocks(mr_kinesis *service, int64_t date_ms)
{
    int64_t ahead_ms = date_ms - own_clock_ms();
    service->clock_ahead_ms = ahead_ms > SILENCE_MS_MAX || ahead_ms < -SILENCE_MS_MAX ? ahead_ms : 0;
}

bool mr_kinesis_raised(const mr_kinesis_call *call, const char *exception)
{
    return strcmp(call->exception, exception) == 0;
}

void mr_kinesis_note_exception(mr_kinesis_call *call, const char *operation, const char *type, const char *message)
{
    static const char *const passing[] = {
        "ProvisionedThroughputExceeded", "LimitExceeded", "Throttl", "InternalFailure", "ResourceInUse", "ExpiredToken"
    };
    call->exception = !type ? "" : strrchr(type, '#') ? strrchr(type, '#') + 1 : type;
    call->message = message ? message : "";
    for (size_t i = 0; i < MR_COUNT(passing); i++)
        call->may_pass |= strstr(call->exception, passing[i]) != NULL;
    if (type)
        mr_error_set(&call->why, MR_FAULT_EXTERNAL, MR_NO_SPAN, "Kinesis refused %s for table \"%s\": %s", operation,
                     call->service->table->name, call->exception);
    if (type && message)
        mr_error_cause(&call->why, "%s", message);
}

const mr_json *mr_kinesis_try(mr_kinesis_call *call, const char *operation, const char *body)
{
    mr_kinesis *service = call->service;
    mr_aws_keys keys;
    call->exception = call->message = "";
    call->may_pass = true;
    if (!mr_aws_keys_of(&service->identity, call->arena, &keys, &call->why))
        return NULL;
    mr_aws_signer signer = { &keys, service->region, "kinesis", time(NULL), call->arena };
    mr_web_request request = {
        mr_arena_format(call->arena, "Kinesis, for table \"%s\",", service->table->name),
        service->endpoint,
        .headers = mr_aws_sign_post(&signer, service->endpoint, "application/x-amz-json-1.1",
                                    mr_arena_format(call->arena, "Kinesis_20131202.%s", operation), mr_bytes_of(body)),
        .body = mr_bytes_of(body),
        .timeout_ms = SILENCE_MS_MAX,
        .take = call->take,
        .context = call->context,
    };
    mr_web_reply reply;
    bool succeeded = mr_web_get(call->web, &request, call->arena, &reply, &call->why);
    if (reply.date_ms && !call->take)
        compare_clocks(service, reply.date_ms);
    if (succeeded)
        return mr_json_parse(call->arena, reply.body.size ? reply.body : MR_BYTES("{}"), &call->why);
    const mr_json *json = reply.status ? mr_json_parse(call->arena, reply.body, &(mr_error){ 0 }) : NULL;
    const char *message = mr_json_text_of(json, "message");
    call->may_pass = mr_web_may_pass(reply.status);
    mr_kinesis_note_exception(call, operation, mr_json_text_of(json, "__type"),
                              message ? message : mr_json_text_of(json, "Message"));
    return NULL;
}

const mr_json *mr_kinesis_retry(mr_kinesis_call *call, const char *operation, const char *body)
{
    mr_arena_mark mark = mr_arena_here(call->arena);
    for (mr_retry retry = { 0 };; mr_arena_rewind(call->arena, mark)) {
        const mr_json *answer = mr_kinesis_try(call, operation, body);
        if (answer)
            mr_retry_succeeded(&retry, "Kinesis", call->service->table->name);
        if (answer || !call->may_pass || !mr_retry_pause(&retry, &call->why, 0, call->web->stopping))
            return answer;
    }
}

const char *mr_kinesis_quote(mr_arena *arena, const char *text)
{
    mr_buf quoted = { .arena = arena };
    mr_json_write_string(&quoted, mr_bytes_of(text));
    return mr_buf_string(&quoted);
}

const char *mr_kinesis_stream_member(mr_arena *arena, const char *name_or_arn)
{
    return mr_arena_format(arena, "\"Stream%s\":%s", strncmp(name_or_arn, "arn:", 4) == 0 ? "ARN" : "Name",
                           mr_kinesis_quote(arena, name_or_arn));
}

const mr_json *mr_kinesis_get_records(const char *stream, const char *iterator, int64_t limit, mr_kinesis_call *call)
{
    bool by_arn = strncmp(stream, "arn:", 4) == 0;
    return mr_kinesis_retry(call, "GetRecords",
                            mr_arena_format(call->arena, "{\"ShardIterator\":%s,\"Limit\":%" PRId64 "%s%s}",
                                            mr_kinesis_quote(call->arena, iterator), limit, by_arn ? "," : "",
                                            by_arn ? mr_kinesis_stream_member(call->arena, stream) : ""));
}
