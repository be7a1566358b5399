/* The `http` sink: one request for each row, with the row as JSON. */
#include <stdlib.h>
#include <strings.h>
#include <xxhash.h>

#include "base/log.h"
#include "connectors/columns.h"
#include "connectors/formats/format.h"
#include "connectors/web/courier.h"
#include "expr/encode.h"

#define HEADER_PREFIX "header."
enum { CONCURRENCY = 4, CONCURRENCY_MAX = 256, RETRIES = 3 };

static const mr_option_spec options[] = {
    { MR_OPTION_TEXT, "url" },
    { MR_OPTION_CHOICE, "method", "POST|PUT|PATCH" },
    { MR_OPTION_PREFIX, HEADER_PREFIX },
    { MR_OPTION_DURATION, "timeout" },
    { MR_OPTION_INTEGER, "concurrency" },
    { MR_OPTION_TEXT, "key" },
    { MR_OPTION_CHOICE, "onFailure", "block|reject" },
    { MR_OPTION_INTEGER, "retries" },
    { MR_OPTION_TEXT, "caFile" },
    { MR_OPTION_INCLUDE, .included = mr_json_format_options },
    { 0 },
};

typedef struct {
    const mr_codec *codec;
    mr_column_list key;
    mr_web_request request; /* Its first header is left for the idempotency key. */
    size_t header_count;
} http_plan;

typedef struct {
    mr_courier courier;
    const http_plan *plan;
    int64_t retries; /* Negative: for ever. */
    _Atomic bool is_dead;
} http_sink;

static bool is_header(const mr_option *option)
{
    return strncasecmp(option->name, HEADER_PREFIX, strlen(HEADER_PREFIX)) == 0;
}

static bool declare(mr_plan *plan, mr_table *table, mr_error *err)
{
    const mr_option *url = mr_option_find(table, "url");
    for (uint32_t i = 0; i < table->option_count; i++) {
        const mr_option *option = &table->options[i];
        if (option == url || is_header(option))
            mr_log_hide_span(option->value_at);
        if (is_header(option) && (strpbrk(option->value, "\r\n") || strpbrk(option->name, "\r\n: ")))
            return mr_option_refuse(table, option->name,
                                    "is no valid header: it holds a line break, or its name a colon or space", err);
    }
    if (mr_option_find(table, HEADER_PREFIX "Idempotency-Key"))
        return mr_option_refuse(table, HEADER_PREFIX "Idempotency-Key", "cannot be set: each row gets a key of its own",
                                err);
    if (!url || ((*url->value || !url->variable) && !mr_web_is_url(url->value)))
        return mr_option_refuse(table, "url", "must be an address that starts with http:// or https://", err);
    if (mr_option_duration_us(table, "timeout", MR_US_PER_MS) < MR_US_PER_MS)
        return mr_option_refuse(table, "timeout", "must be a millisecond or more", err);
    return mr_option_check_range(table, "concurrency", 1, CONCURRENCY_MAX, err) &&
           mr_option_check_range(table, "retries", 0, INT32_MAX, err);
}

static bool plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    const mr_table *table = output->table;
    mr_arena *arena = &plan->arena;
    http_plan *planned = MR_ARENA_NEW(arena, http_plan);
    const char **headers = MR_ARENA_ARRAY(arena, const char *, table->option_count + 3);
    planned->header_count = 1;
    if (!mr_option_find(table, HEADER_PREFIX "Content-Type"))
        headers[planned->header_count++] = "Content-Type: application/json";
    for (uint32_t i = 0; i < table->option_count; i++)
        if (is_header(&table->options[i]))
            headers[planned->header_count++] = mr_arena_format(
                arena, "%s: %s", table->options[i].name + strlen(HEADER_PREFIX), table->options[i].value);
    const char *method = mr_option_text(table, "method", "POST");
    planned->request = (mr_web_request){ .what = mr_arena_format(arena, "the endpoint of table \"%s\"", table->name),
                                         .url = mr_option_text(table, "url", ""),
                                         .method = !strcasecmp(method, "PUT")     ? "PUT"
                                                   : !strcasecmp(method, "PATCH") ? "PATCH"
                                                                                  : NULL,
                                         .headers = headers,
                                         .needs_only_status = true,
                                         .ca_file = mr_option_text(table, "caFile", NULL),
                                         .timeout_ms = mr_option_duration_us(table, "timeout", 0) / MR_US_PER_MS };
    output->connector_data = planned;
    return mr_columns_named(table, "key", output->schema, arena, &planned->key, err) &&
           (planned->codec = mr_codec_for_writing(plan, table, output->schema, MR_FORMAT_JSON, false, err));
}

static bool encode(mr_courier *courier, const mr_value *row, mr_arena *arena, mr_letter *letter, mr_error *err)
{
    const http_plan *plan = ((http_sink *)courier)->plan;
    mr_buf key = { .arena = arena }, body = { .arena = arena };
    for (uint32_t i = 0; i < plan->key.count; i++)
        mr_key_append(&key, plan->codec->schema->fields[plan->key.items[i]].type, &row[plan->key.items[i]]);
    mr_codec_encode(plan->codec, row, arena, &body);
    letter->key = mr_buf_bytes(&key);
    letter->body = mr_buf_bytes(&body);
    return true;
}

/* Made only of what a replay makes again. */
static const char *idempotency_header(const http_plan *plan, const mr_letter *letter, mr_arena *arena)
{
    const mr_partition *partition = letter->origin.partition;
    mr_buf text = { .arena = arena };
    mr_buf_printf(&text, "%s\n%s\n%" PRId64 "\n%u\n", plan->codec->table->name, partition ? partition->name : "",
                  partition ? letter->origin.offset : 0, letter->repeat);
    mr_buf_append(&text, letter->body.data, letter->body.size);
    XXH128_hash_t hash = XXH3_128bits(text.data, text.size);
    return mr_arena_format(arena, "Idempotency-Key: %016" PRIx64 "%016" PRIx64, (uint64_t)hash.high64,
                           (uint64_t)hash.low64);
}

/* The others say that no row would get through. */
static bool blames_row(long status)
{
    return status / 100 == 4 && !mr_web_may_pass(status) && status != 401 && status != 403 && status != 404 &&
           status != 405 && status != 407 && status != 410;
}

static void deliver(mr_courier *courier, mr_web *web, mr_letter **letters, size_t count)
{
    http_sink *self = (http_sink *)courier;
    mr_letter *letter = letters[0];
    mr_arena arena = { 0 };
    mr_web_request request = self->plan->request;
    const char **headers = mr_arena_copy(&arena, request.headers, (self->plan->header_count + 1) * sizeof *headers);
    headers[0] = idempotency_header(self->plan, letter, &arena);
    request.headers = headers;
    request.body = letter->body;
    mr_arena_mark mark = mr_arena_here(&arena);
    for (mr_retry retry = { 0 };; mr_arena_rewind(&arena, mark)) {
        mr_web_reply reply;
        mr_error why;
        if ((letter->delivered = mr_web_get(web, &request, &arena, &reply, &why)) || courier->closing)
            break;
        if (reply.status)
            *why.cause = '\0'; /* The answer may quote the row. */
        /* Once a row has used up its retries, the others get one attempt until one succeeds. */
        bool gives_up =
            self->retries >= 0 && (retry.count >= self->retries || (self->is_dead && !reply.retry_after_ms));
        if (blames_row(reply.status) || gives_up) {
            self->is_dead = !blames_row(reply.status);
            mr_letter_refuse(letter, &why);
            break;
        }
        if (!mr_retry_pause(&retry, &why, reply.retry_after_ms, &courier->closing))
            break;
    }
    if (letter->delivered)
        self->is_dead = false;
    mr_arena_free(&arena);
}

static void release(mr_courier *courier)
{
    free(courier);
}

static mr_sink *open_sink(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    const mr_table *table = output->table;
    http_sink *self = MR_NEW(http_sink);
    self->courier = (mr_courier){ .lane_count = (uint32_t)mr_option_int(table, "concurrency", CONCURRENCY),
                                  .batch_max = 1,
                                  .encode = encode,
                                  .deliver = deliver,
                                  .release = release };
    self->plan = output->connector_data;
    self->retries = strcasecmp(mr_option_text(table, "onFailure", ""), "reject") == 0
                        ? mr_option_int(table, "retries", RETRIES)
                        : -1;
    return mr_courier_start(&self->courier, env, err);
}

const mr_connector mr_http_connector = {
    .name = "http",
    .options = options,
    .declare = declare,
    .write = plan_write,
    .open_sink = open_sink,
    .default_mode = MR_MODE_UPDATE,
};
