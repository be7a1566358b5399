/* Avro or Protobuf to rows. With a registry each record names its schema, which a thread fetches once. */
#include <stdlib.h>
#include <xxhash.h>

#include "base/thread.h"
#include "connectors/formats/framing.h"
#include "connectors/formats/writer_schemas.h"

enum { ID_BYTES = 4, BUCKETS = 1024, SCHEMAS_MAX = 10000, UNKNOWN_IN_A_ROW_MAX = 100 };
#define ABSENCE_LASTS_NS INT64_C(10000000000)

typedef enum { WANTED, READY, ABSENT, FAILED } entry_state;

/* Once it is READY, workers read it without the lock. */
typedef struct entry {
    mr_bytes name;  /* The bytes that a record names its schema with. */
    mr_bytes topic; /* Empty if the table has one subject. */
    _Atomic entry_state state;
    mr_row_plan plan;
    mr_error why;
    int64_t answered_ns;
    mr_arena arena;
    struct entry *next, *next_wanted;
} entry;

typedef struct {
    _Atomic(entry *) buckets[BUCKETS];
    pthread_mutex_t lock;
    pthread_cond_t asked;
    entry *wanted;
    size_t count;
    pthread_t thread;
    bool is_started;
    _Atomic bool stopping;
    _Atomic uint32_t unknown_in_a_row; /* Records whose schema the registry lacks. */
    mr_writer_schemas schemas;         /* The thread's own. */
} schema_cache;

struct mr_deserializer {
    mr_serde_settings settings;
    const mr_type *columns;
    const mr_schema *own; /* The local schema, or the one that gave the columns. Or NULL. */
    mr_row_plan plan;
    schema_cache *cache; /* With a registry. */
};

/* Stops the pipeline. Every record of this schema would fail, so rejecting them could set the whole topic aside. */
static mr_read stop(const mr_deserializer *reader, mr_error *err)
{
    if (err->fault == MR_FAULT_USAGE) {
        mr_error why = *err;
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "table \"%s\" cannot read a record's %s: %s",
                     reader->settings.table->name, reader->settings.part->name, why.what);
        mr_error_cause(err, "%s", why.cause);
        mr_error_hint(
            err, "%s",
            *why.hint
                ? why.hint
                : "The record is not skipped. Give the table columns or a schema that can hold it, and start again.");
    }
    return MR_READ_FAILED;
}

static entry_state fetch(schema_cache *cache, entry *wanted)
{
    if (mr_writer_schemas_plan(&cache->schemas, wanted->name, wanted->topic, &wanted->arena, &wanted->plan,
                               &wanted->why))
        return READY;
    if (wanted->why.fault != MR_FAULT_RECORD)
        return FAILED;
    mr_arena_free(&wanted->arena);
    return ABSENT;
}

/* Of all the process's registries. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t grew;
    uint64_t count;
} answers = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static void count_answer(void)
{
    pthread_mutex_lock(&answers.lock);
    answers.count++;
    pthread_cond_broadcast(&answers.grew);
    pthread_mutex_unlock(&answers.lock);
}

bool mr_await_schema(uint64_t *answers_seen, int64_t deadline_ns)
{
    pthread_mutex_lock(&answers.lock);
    while (answers.count == *answers_seen && mr_cond_wait_until(&answers.grew, &answers.lock, deadline_ns))
        continue;
    bool is_new = answers.count != *answers_seen;
    *answers_seen = answers.count;
    pthread_mutex_unlock(&answers.lock);
    return is_new;
}

static void *run_fetcher(void *argument)
{
    const mr_deserializer *reader = argument;
    schema_cache *cache = reader->cache;
    pthread_mutex_lock(&cache->lock);
    while (!cache->stopping) {
        entry *wanted = cache->wanted;
        if (!wanted) {
            pthread_cond_wait(&cache->asked, &cache->lock);
            continue;
        }
        cache->wanted = wanted->next_wanted;
        pthread_mutex_unlock(&cache->lock);
        entry_state state = fetch(cache, wanted);
        pthread_mutex_lock(&cache->lock);
        wanted->answered_ns = mr_monotonic_ns();
        wanted->state = state;
        count_answer();
    }
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}

static entry *find(entry *chain, mr_bytes name, mr_bytes topic)
{
    while (chain && !(mr_bytes_equal(chain->name, name) && (!topic.size || mr_bytes_equal(chain->topic, topic))))
        chain = chain->next;
    return chain;
}

/* A stray record is rejected. A run of them means that their producer uses another registry. */
static mr_read reject_unknown(const mr_deserializer *reader, mr_error *err)
{
    if (++reader->cache->unknown_in_a_row < UNKNOWN_IN_A_ROW_MAX)
        return MR_READ_BAD;
    mr_error why = *err;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                 "%d records in a row of table \"%s\" name schemas that its registry does not have",
                 UNKNOWN_IN_A_ROW_MAX, reader->settings.table->name);
    mr_error_cause(err, "For the last of them, %s.", why.what);
    mr_error_hint(err, "Check that it is the registry that the producers use.");
    return MR_READ_FAILED;
}

/* With the lock held. */
static mr_read ask(const mr_deserializer *reader, _Atomic(entry *) *bucket, mr_bytes name, mr_bytes topic,
                   mr_error *err)
{
    schema_cache *cache = reader->cache;
    entry *known = find(*bucket, name, topic);
    if (known && (known->state == WANTED || known->state == READY))
        return MR_READ_EMPTY;
    if (known && (known->state != ABSENT || mr_monotonic_ns() - known->answered_ns < ABSENCE_LASTS_NS)) {
        *err = known->why;
        return known->state == FAILED ? stop(reader, err) : reject_unknown(reader, err);
    }
    if (!known && cache->count++ >= SCHEMAS_MAX) {
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the records of table \"%s\" name over %d schemas",
                     reader->settings.table->name, SCHEMAS_MAX);
        return MR_READ_FAILED;
    }
    if (!cache->is_started &&
        !(cache->is_started = mr_thread_start(&cache->thread, "mr-schemas", run_fetcher, (void *)reader, err)))
        return MR_READ_FAILED;
    if (!known) {
        known = mr_calloc(1, sizeof *known + name.size + topic.size);
        known->name = (mr_bytes){ memcpy(known + 1, name.data, name.size), name.size };
        known->topic = (mr_bytes){ known->name.data + name.size, topic.size };
        mr_copy((char *)known->topic.data, topic.data, topic.size);
        known->next = *bucket;
        *bucket = known;
    }
    known->state = WANTED;
    known->next_wanted = cache->wanted;
    cache->wanted = known;
    pthread_cond_signal(&cache->asked);
    return MR_READ_EMPTY;
}

/* Takes the schema's name from the front of the payload, unless a header has it. */
static mr_read find_plan(const mr_deserializer *reader, const mr_message *message, mr_bytes *payload,
                         const mr_row_plan **out, mr_error *err)
{
    mr_schema_frame frame;
    if (!mr_frame_read(message, reader->settings.part, reader->settings.format, &frame, err))
        return MR_READ_BAD;
    mr_bytes name = frame.prefix, topic = reader->settings.subject ? (mr_bytes){ 0 } : message->topic;
    *payload = frame.data;
    _Atomic(entry *) *bucket = &reader->cache->buckets[XXH3_64bits(name.data, name.size) % BUCKETS];
    entry *known = find(*bucket, name, topic);
    if (known && known->state == READY) {
        if (MR_UNLIKELY(reader->cache->unknown_in_a_row))
            reader->cache->unknown_in_a_row = 0;
        *out = &known->plan;
        return MR_READ_ROW;
    }
    pthread_mutex_lock(&reader->cache->lock);
    mr_read outcome = ask(reader, bucket, name, topic, err);
    pthread_mutex_unlock(&reader->cache->lock);
    return outcome;
}

mr_read mr_deserialize(const mr_deserializer *reader, const mr_message *message, mr_arena *arena, const mr_value **row,
                       mr_error *err)
{
    const mr_row_plan *plan = &reader->plan;
    mr_bytes whole = reader->settings.part == &mr_message_key ? message->key : message->value, payload = whole;
    mr_read outcome = reader->cache ? find_plan(reader, message, &payload, &plan, err) : MR_READ_ROW;
    if (outcome != MR_READ_ROW)
        return outcome;
    mr_value record;
    if (mr_translation_decode(&plan->translation, &payload, arena, &record, err) &&
        (!payload.size ||
         mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "the record is longer than its schema says")) &&
        (!record.null || plan->is_bare || mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "the record is null"))) {
        *row = plan->is_bare ? mr_arena_copy(arena, &record, sizeof record) : record.list.items;
        return MR_READ_ROW;
    }
    bool may_be_framed = !reader->cache && whole.size > ID_BYTES && !whole.data[0];
    if (may_be_framed)
        mr_error_hint(err, "If its producer uses a schema registry, set \"schemaRegistryAddress\".");
    return err->fault == MR_FAULT_RECORD ? MR_READ_BAD : stop(reader, err);
}

mr_read mr_deserializer_find_json(const mr_deserializer *reader, const mr_message *message, const mr_json_decoder **out,
                                  mr_error *err)
{
    const mr_row_plan *plan;
    mr_read outcome = find_plan(reader, message, &(mr_bytes){ 0 }, &plan, err);
    if (outcome == MR_READ_ROW)
        *out = plan->json;
    return outcome;
}

static void close_cache(void *object)
{
    schema_cache *cache = object;
    pthread_mutex_lock(&cache->lock);
    mr_stop_set(&cache->stopping);
    pthread_cond_signal(&cache->asked);
    pthread_mutex_unlock(&cache->lock);
    if (cache->is_started)
        pthread_join(cache->thread, NULL);
    for (size_t i = 0; i < BUCKETS; i++) {
        for (entry *known = cache->buckets[i], *next; known; known = next) {
            next = known->next;
            mr_arena_free(&known->arena);
            free(known);
        }
    }
    mr_writer_schemas_close(&cache->schemas);
    free(cache);
}

static bool find_own_schema(mr_deserializer *reader, mr_arena *arena, mr_error *err)
{
    const mr_serde_settings *settings = &reader->settings;
    mr_registered parts = settings->local;
    if (!parts.count && !settings->has_registry)
        return mr_option_refuse(settings->table,
                                settings->is_protobuf ? settings->part->descriptor_file : settings->part->avro_schema,
                                "is missing, and so is \"schemaRegistryAddress\"", err);
    if (!parts.count && reader->columns)
        return true;
    if (!parts.count) {
        mr_registry registry = { settings->table, settings->format, arena, .err = err };
        const char *subject = mr_serde_subject(settings->table, settings->part, arena, err);
        bool found = subject && mr_registry_latest(&registry, subject, &parts);
        mr_registry_close(&registry);
        if (!found)
            return false;
    }
    if (!(reader->own = mr_serde_compile(settings, &parts, NULL, 0, arena, err)))
        return false;
    const mr_type *type = reader->columns ? reader->columns : reader->own->type(reader->own, arena, err);
    if (!type)
        return false;
    reader->columns =
        type->kind == MR_STRUCT ? type : mr_type_struct(arena, &(mr_field){ settings->part->name, type }, 1);
    if (mr_row_plan_create((mr_resolution){ reader->own, &reader->own, 1, true, reader->columns }, arena, &reader->plan,
                           err))
        return true;
    if (settings->is_protobuf && !settings->message_name && !*err->hint)
        mr_error_hint(err, "The file's first message is read, unless \"%s\" names another.",
                      settings->part->message_name);
    return false;
}

const mr_deserializer *mr_deserializer_create(mr_plan *plan, const mr_serde *serde, const mr_type **columns,
                                              mr_error *err)
{
    mr_deserializer *reader = MR_ARENA_NEW(&plan->arena, mr_deserializer);
    reader->columns = *columns;
    if (*columns && (serde->part == &mr_message_value || mr_format_of(serde->table) < MR_FORMAT_AVRO))
        mr_serde_note_unused(plan, serde->table);
    if (!mr_serde_settings_read(&plan->arena, serde, &reader->settings, err) ||
        !find_own_schema(reader, &plan->arena, err)) {
        err->where = err->where.end ? err->where : serde->table->where;
        return NULL;
    }
    *columns = reader->columns;
    if (!reader->settings.has_registry)
        mr_row_plan_warn(&reader->plan, &reader->settings, &(mr_missing_warnings){ 0 });
    if (reader->settings.has_registry) {
        reader->cache = MR_NEW(schema_cache);
        *reader->cache = (schema_cache){ .lock = PTHREAD_MUTEX_INITIALIZER, .asked = PTHREAD_COND_INITIALIZER };
        reader->cache->schemas = (mr_writer_schemas){ &reader->settings, reader->columns, reader->own,
                                                      &reader->cache->stopping, serde->json };
        mr_arena_defer(&plan->arena, close_cache, reader->cache);
    }
    return reader;
}
