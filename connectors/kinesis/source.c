/* Finds a table's shards, and starts each once its parents have ended. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "base/thread.h"
#include "connectors/kinesis/kinesis.h"

enum { CONSUMER_WAIT_MS = 500 };

static mr_kinesis_shard *shard_named(const mr_kinesis_source *self, const char *name)
{
    for (size_t i = 0; name && i < self->shard_count; i++)
        if (strcmp(self->shards[i]->name, name) == 0)
            return self->shards[i];
    return NULL;
}

static const char *name_of(mr_arena *arena, const mr_kinesis_stream *stream, const char *id)
{
    return id ? mr_arena_format(arena, "%s/%s", stream->name, id) : NULL;
}

/* The shard becomes a partition only in start_new_shards, so a saved place may still replace `start`. */
static void note_shard(mr_kinesis_source *self, const mr_kinesis_stream *stream, const mr_json *json, const char *start,
                       mr_arena *scratch)
{
    const char *id = mr_json_text_of(json, "ShardId");
    if (!id || shard_named(self, name_of(scratch, stream, id)))
        return;
    mr_arena *arena = &self->arena;
    mr_kinesis_shard *shard = MR_ARENA_NEW(arena, mr_kinesis_shard);
    *shard = (mr_kinesis_shard){ self,
                                 stream,
                                 name_of(arena, stream, id),
                                 mr_arena_string(arena, mr_bytes_of(id)),
                                 { name_of(arena, stream, mr_json_text_of(json, "ParentShardId")),
                                   name_of(arena, stream, mr_json_text_of(json, "AdjacentParentShardId")) },
                                 mr_json_text_of(mr_json_member(json, "SequenceNumberRange"), "EndingSequenceNumber") };
    snprintf(shard->bookmark, sizeof shard->bookmark, "%s", start);
    /* What had expired before the pipeline first looked is no loss. */
    int64_t now_ms = mr_kinesis_now_ms(&self->service), from_ms = *start == 't' ? strtoll(start + 2, NULL, 10) : 0;
    shard->read_to_ms = from_ms > now_ms - stream->retention_ms / 2 ? from_ms : now_ms;
    MR_ARENA_PUSH(arena, self->shards, self->shard_count, shard);
}

/* All pages are noted at once, so that no child is seen without its parent. */
static bool list_shards(mr_kinesis_source *self, const mr_kinesis_stream *stream, const char *start,
                        mr_kinesis_call *call)
{
    const mr_json **found = NULL;
    size_t count = 0;
    for (const char *which = mr_kinesis_stream_member(call->arena, stream->name); which;) {
        const mr_json *page = mr_kinesis_retry(call, "ListShards", mr_arena_format(call->arena, "{%s}", which)),
                      *shards = mr_json_member(page, "Shards");
        if (!page)
            return false;
        for (size_t i = 0; shards && i < shards->count; i++)
            MR_ARENA_PUSH(call->arena, found, count, &shards->items[i]);
        const char *token = mr_json_text_of(page, "NextToken");
        which = token ? mr_arena_format(call->arena, "\"NextToken\":%s", mr_kinesis_quote(call->arena, token)) : NULL;
    }
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < count; i++)
        note_shard(self, stream, found[i], start, call->arena);
    pthread_mutex_unlock(&self->lock);
    return true;
}

static void *run_shard(void *argument);

static bool start_new_shards(mr_kinesis_source *self, mr_error *err)
{
    bool started = true;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; started && i < self->shard_count && !*mr_threaded_source_stopping(self->threaded); i++) {
        mr_kinesis_shard *shard = self->shards[i];
        if (shard->partition)
            continue;
        const char *label =
            mr_arena_format(&self->arena, "stream %s, %s, sequence number ending in", shard->stream->name, shard->id);
        shard->partition = mr_threaded_source_add(self->threaded, shard->name, label, mr_kinesis_place(shard));
        started = shard->is_started = mr_thread_start(&shard->thread, "mr-kinesis", run_shard, shard, err);
    }
    pthread_mutex_unlock(&self->lock);
    return started;
}

static bool await_parents(mr_kinesis_source *self, const mr_kinesis_shard *shard)
{
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < MR_COUNT(shard->parents); i++)
        for (const mr_kinesis_shard *parent = shard_named(self, shard->parents[i]);
             parent && !parent->is_done && !*mr_threaded_source_stopping(self->threaded);)
            pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    return !*mr_threaded_source_stopping(self->threaded);
}

/* A shard's children are added before the shard stops holding the watermark. */
static bool read_to_end(mr_kinesis_shard *shard, mr_kinesis_call *call)
{
    mr_kinesis_source *self = shard->source;
    mr_shard_outcome outcome =
        strcmp(shard->bookmark, MR_KINESIS_ENDED) == 0 ? MR_SHARD_ENDED : mr_kinesis_read_shard(shard, call);
    if (outcome == MR_SHARD_FAILED ||
        (outcome == MR_SHARD_ENDED && !shard->is_closed && !self->until_us &&
         !(list_shards(self, shard->stream, MR_KINESIS_OLDEST, call) && start_new_shards(self, &call->why))))
        return false;
    if (outcome == MR_SHARD_ENDED) {
        snprintf(shard->bookmark, sizeof shard->bookmark, "%s", MR_KINESIS_ENDED);
        shard->position = 0;
    }
    mr_threaded_source_finish(self->threaded, shard->partition, mr_kinesis_place(shard));
    pthread_mutex_lock(&self->lock);
    shard->is_done = true;
    bool is_last = ++self->done_count == self->shard_count;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (is_last && self->until_us)
        mr_threaded_source_end(self->threaded, NULL);
    return !is_last || self->until_us ||
           mr_error_set(&call->why, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stream \"%s\" has no open shard left",
                        shard->stream->name);
}

static void *run_shard(void *argument)
{
    mr_kinesis_shard *shard = argument;
    mr_kinesis_source *self = shard->source;
    mr_arena arena = { 0 };
    mr_web web = { .stopping = mr_threaded_source_stopping(self->threaded) };
    mr_kinesis_call call = { &self->service, &web, &arena };
    if (await_parents(self, shard) && !read_to_end(shard, &call) && !*web.stopping)
        mr_threaded_source_end(self->threaded, &call.why);
    mr_web_close(&web);
    mr_arena_free(&arena);
    return NULL;
}

/* A consumer has one subscription to a shard, so two pipelines with the same one would take it from each other. */
static const char *default_consumer_name(const mr_kinesis_source *self, mr_arena *arena)
{
    char *name = mr_arena_format(arena, "millrace-%.64s-%" PRIx64, self->service.table->name, self->consumer_number);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-')
            *at = '_';
    return name;
}

static bool register_consumer(mr_kinesis_source *self, mr_kinesis_stream *stream, mr_kinesis_call *call)
{
    mr_arena *arena = call->arena;
    const mr_table *table = self->service.table;
    const char *name = mr_option_text(table, "consumerName", default_consumer_name(self, arena));
    const char *body = mr_arena_format(arena, "{\"StreamARN\":%s,\"ConsumerName\":%s}",
                                       mr_kinesis_quote(arena, stream->arn), mr_kinesis_quote(arena, name));
    do {
        const mr_json *answer = mr_kinesis_retry(call, "DescribeStreamConsumer", body),
                      *consumer = mr_json_member(answer, "ConsumerDescription");
        const char *status = mr_json_text_of(consumer, "ConsumerStatus"),
                   *found = mr_json_text_of(consumer, "ConsumerARN");
        if (status && found && strcmp(status, "ACTIVE") == 0)
            return (stream->consumer = mr_arena_string(&self->arena, mr_bytes_of(found)));
        if (!answer && (!mr_kinesis_raised(call, "ResourceNotFoundException") ||
                        !mr_kinesis_retry(call, "RegisterStreamConsumer", body)))
            return false;
    } while (mr_sleep_unless(call->web->stopping, CONSUMER_WAIT_MS));
    return mr_error_set(&call->why, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stopped while consumer \"%s\" was being registered",
                        name);
}

static void deregister_consumers(mr_kinesis_source *self)
{
    mr_web web = { 0 };
    mr_kinesis_call call = { &self->service, &web, &self->arena };
    for (const mr_kinesis_stream *stream = self->streams; stream && stream < self->streams + self->stream_count;
         stream++)
        if (stream->consumer && !mr_kinesis_try(&call, "DeregisterStreamConsumer",
                                                mr_arena_format(call.arena, "{\"ConsumerARN\":%s}",
                                                                mr_kinesis_quote(call.arena, stream->consumer))))
            mr_log_error(MR_LOG_WARNING, &call.why);
    mr_web_close(&web);
}

static void stop(void *owner)
{
    mr_kinesis_source *self = owner;
    pthread_mutex_lock(&self->lock);
    pthread_cond_broadcast(&self->changed);
    for (size_t i = 0; i < self->shard_count; i++) {
        const mr_kinesis_shard *shard = self->shards[i];
        pthread_mutex_unlock(&self->lock);
        if (shard->is_started)
            pthread_join(shard->thread, NULL);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    if (!self->keeps_consumers)
        deregister_consumers(self);
    mr_kinesis_close(&self->service);
    mr_arena_free(&self->arena);
    free(self);
}

static bool is_of(const char *shard_name, const mr_kinesis_stream *stream)
{
    size_t size = strlen(stream->name);
    return strncmp(shard_name, stream->name, size) == 0 && shard_name[size] == '/';
}

static bool restore_places(mr_kinesis_source *self, const mr_kinesis_stream *stream, const mr_connector_env *env,
                           mr_error *err)
{
    for (uint32_t i = 0; i < env->position_count; i++) {
        mr_source_place place;
        const char *name = mr_source_place_parse(&env->positions[i], &self->arena, &place);
        mr_kinesis_shard *shard = shard_named(self, name);
        if (!is_of(name, stream) || !place.bookmark)
            continue;
        mr_kinesis_saved saved = mr_kinesis_read_place(place, &self->arena);
        if (saved.created_ms && saved.created_ms != stream->created_ms) {
            mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                         "stream \"%s\" of table \"%s\" is not the one that the checkpoint has read", stream->name,
                         self->service.table->name);
            mr_error_cause(err, "It has been deleted and made again, or is in another region or account.");
            return mr_kinesis_report_loss(self, err);
        }
        if (shard) {
            snprintf(shard->bookmark, sizeof shard->bookmark, "%s", saved.bookmark);
            shard->position = place.position;
            shard->read_to_ms = saved.read_to_ms ? saved.read_to_ms : shard->read_to_ms;
            shard->arrival_ms = saved.arrival_ms;
        } else if (strcmp(saved.bookmark, MR_KINESIS_ENDED) != 0) {
            mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "shard %s has expired, and was not read to its end", name);
            if (!mr_kinesis_report_loss(self, err))
                return false;
        }
    }
    return true;
}

/* Returns whether the checkpoint had a consumer number. */
static bool choose_consumer_number(mr_kinesis_source *self, const mr_connector_env *env)
{
    for (uint32_t i = 0; i < env->position_count && !self->consumer_number; i++) {
        mr_source_place place;
        mr_source_place_parse(&env->positions[i], &self->arena, &place);
        self->consumer_number = place.bookmark ? mr_kinesis_read_place(place, &self->arena).consumer_number : 0;
    }
    if (self->consumer_number)
        return true;
    self->consumer_number = (int64_t)arc4random() << 16 | arc4random_uniform(UINT16_MAX) | 1;
    return false;
}

/* A consumer costs money, so one whose name no later run will know is not left behind. */
static bool keeps_consumers(const mr_table *table, bool name_is_saved)
{
    return !mr_option_bool(table, "requireConsumerDeregistration", false) &&
           (name_is_saved || mr_option_find(table, "consumerName"));
}

static void committed(mr_source *source, const mr_position *positions, uint32_t count)
{
    mr_kinesis_source *self = mr_threaded_source_owner(source);
    self->keeps_consumers = keeps_consumers(self->service.table, true);
}

static bool find_streams(mr_kinesis_source *self, const mr_connector_env *env, mr_kinesis_call *call)
{
    const mr_table *table = self->service.table;
    char *rest = mr_arena_string(&self->arena, mr_bytes_of(mr_kinesis_streams(table)));
    for (const char *name; (name = strsep(&rest, ", "));)
        if (*name)
            MR_ARENA_PUSH(&self->arena, self->streams, self->stream_count, (mr_kinesis_stream){ name });
    const char *now = mr_arena_format(&self->arena, "t:%" PRId64, mr_wall_clock_us() / MR_US_PER_MS);
    const char *start = env->resuming ? MR_KINESIS_OLDEST : self->plan->start ? self->plan->start : now;
    if (env->rewound_to_us)
        start = mr_arena_format(&self->arena, "t:%" PRId64, env->rewound_to_us / MR_US_PER_MS);
    mr_threaded_source_base(self->threaded)->starts_by_time = true;
    mr_threaded_source_base(self->threaded)->committed = committed;
    self->keeps_consumers = keeps_consumers(table, choose_consumer_number(self, env));
    bool fans_out = strcasecmp(mr_option_text(table, "consumerMode", ""), "efo") == 0;
    for (size_t i = 0; i < self->stream_count; i++)
        if (!mr_kinesis_describe_stream(&self->streams[i], &self->arena, call) ||
            !list_shards(self, &self->streams[i], start, call) ||
            !restore_places(self, &self->streams[i], env, &call->why) ||
            (fans_out && !register_consumer(self, &self->streams[i], call)))
            return false;
    for (size_t i = 0; start == now && !fans_out && i < self->shard_count; i++)
        if (!mr_kinesis_find_end(self->shards[i], call))
            return false;
    return self->shard_count || mr_option_refuse(table, "streamName", "names no stream with a shard", &call->why);
}

mr_source *mr_kinesis_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    mr_kinesis_source *self = MR_NEW(mr_kinesis_source);
    *self = (mr_kinesis_source){ .plan = input->connector_data,
                                 .until_us = env->available_now ? mr_wall_clock_us() : 0,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER };
    static const mr_threaded_source_class class = { .release = stop };
    self->threaded = mr_threaded_source_create(&class, self, input, env);
    mr_arena arena = { 0 };
    mr_web web = { .stopping = env->stopping };
    mr_kinesis_call call = { &self->service, &web, &arena };
    bool opened = mr_kinesis_open(&self->service, input->table, &call.why) && find_streams(self, env, &call) &&
                  start_new_shards(self, &call.why);
    mr_web_close(&web);
    mr_arena_free(&arena);
    mr_source *source = mr_threaded_source_base(self->threaded);
    if (opened)
        return source;
    *err = call.why;
    source->close(source);
    return NULL;
}
