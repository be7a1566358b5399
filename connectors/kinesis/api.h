/* connectors/kinesis/api.h: signed calls to Kinesis. They block. */
#pragma once

#include "connectors/aws/credentials.h"
#include "connectors/options.h"
#include "connectors/web/client.h"

/* Shared by a table's threads. */
typedef struct {
    mr_arena arena;
    const mr_table *table;
    const char *region, *endpoint;
    mr_aws_identity identity;
    _Atomic int64_t clock_ahead_ms; /* How far the service's clock is ahead of this machine's. */
} mr_kinesis;

/* Close the service whether or not it opened. */
MR_MUST_USE bool mr_kinesis_open(mr_kinesis *service, const mr_table *table, mr_error *err);
void mr_kinesis_close(mr_kinesis *service);
/* The time by the service's clock, which records expire by. */
int64_t mr_kinesis_now_ms(const mr_kinesis *service);

/* A call belongs to one thread. */
typedef struct {
    mr_kinesis *service;
    mr_web *web;
    mr_arena *arena;
    const char *exception; /* Of the last failure: "ResourceNotFoundException", or "". */
    const char *message;   /* What the service said with it, in full, or "". */
    bool may_pass;         /* The failure was throttling or an outage. */
    mr_error why;
    bool (*take)(void *context, mr_bytes data); /* As in mr_web_request. */
    void *context;
} mr_kinesis_call;

const mr_json *mr_kinesis_try(mr_kinesis_call *call, const char *operation, const char *body); /* NULL on failure. */
/* These two retry for as long as the failure is throttling or an outage. */
const mr_json *mr_kinesis_retry(mr_kinesis_call *call, const char *operation, const char *body);
const mr_json *mr_kinesis_get_records(const char *stream, const char *iterator, int64_t limit, mr_kinesis_call *call);

void mr_kinesis_note_exception(mr_kinesis_call *call, const char *operation, const char *type, const char *message);
bool mr_kinesis_raised(const mr_kinesis_call *call, const char *exception);

const char *mr_kinesis_quote(mr_arena *arena, const char *text);
const char *mr_kinesis_stream_member(mr_arena *arena, const char *name_or_arn); /* "StreamName":"…" */
const char *mr_kinesis_streams(const mr_table *table);                          /* As the user listed them. */
