#include "rt/rejects/rejects.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "base/log.h"
#include "expr/convert.h"
#include "expr/encode.h"
#include "expr/json/json.h"
#include "expr/text/utf8.h"
#include "rt/rejects/reject_causes.h"

enum { KINDS_LOGGED_MAX = 32 };

struct mr_rejects {
    mr_dead_letter_file *file;
    mr_spill_queue *queue;
    mr_reject_causes *causes;
    _Atomic bool is_muted;
    bool quiet;

    pthread_mutex_t lock; /* For the rest. */
    bool has_named_file;
    uint64_t count, kinds[KINDS_LOGGED_MAX];
    uint32_t kind_count;
};

mr_rejects *mr_rejects_create(mr_dead_letter_file *file, bool quiet)
{
    mr_rejects *rejects = MR_NEW(mr_rejects);
    pthread_mutex_init(&rejects->lock, NULL);
    rejects->file = file;
    rejects->quiet = quiet;
    rejects->causes = mr_reject_causes_create();
    return rejects;
}

void mr_rejects_destroy(mr_rejects *rejects)
{
    mr_dead_letter_file_close(rejects->file);
    mr_spill_queue_destroy(rejects->queue);
    mr_reject_causes_destroy(rejects->causes);
    pthread_mutex_destroy(&rejects->lock);
    free(rejects);
}

const char *mr_rejects_path(const mr_rejects *rejects)
{
    return rejects->file ? mr_dead_letter_file_path(rejects->file) : NULL;
}

bool mr_rejects_connect_jobs(mr_rejects *rejects, const mr_plan *plan, mr_error *err)
{
    const mr_graph *graph = mr_plan_streaming_graph(plan);
    bool is_read = false, has_other_jobs = plan->graph_count > 1;
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        is_read |= node->kind == MR_NODE_SCAN && node->scan->table->kind == MR_TABLE_REJECTED;
        has_other_jobs |= node->kind == MR_NODE_TABLE_JOIN;
    }
    return !is_read || !has_other_jobs || (rejects->queue = mr_spill_queue_create(err));
}

mr_spill_queue *mr_rejects_queue(const mr_rejects *rejects)
{
    return rejects->queue;
}

void mr_rejects_enqueue(mr_rejects *rejects, mr_bytes packed)
{
    if (!rejects->is_muted)
        mr_spill_queue_push(rejects->queue, packed);
}

void mr_rejects_mute_queue(mr_rejects *rejects, bool muted)
{
    rejects->is_muted = muted;
}

bool mr_rejects_are_backed_up(const mr_rejects *rejects)
{
    return (rejects->file && mr_dead_letter_file_is_full(rejects->file)) ||
           (rejects->queue && mr_spill_queue_is_full(rejects->queue));
}

void mr_rejection_describe(const mr_rejection *rejection, const char *verb, mr_error *out)
{
    const mr_error *why = rejection->why;
    if (rejection->position)
        mr_error_set(out, MR_FAULT_RECORD, why->where, "%s a record of table \"%s\" (%s)", verb, rejection->source,
                     rejection->position);
    else
        mr_error_set(out, MR_FAULT_RECORD, why->where, "%s a row of query \"%s\"", verb, rejection->source);
    mr_error_cause(out, "%s", rejection->error);
    mr_error_hint(out, "%s", why->hint);
}

/* Errors are alike if they have one source and place, and agree up to the first number or value that they quote. */
static uint64_t kind_of(const mr_rejection *rejection)
{
    const char *what = rejection->why->what;
    size_t length = 0;
    for (int quotes = 0; what[length] && !strchr("0123456789'", what[length]) && quotes < 3; length++)
        quotes += what[length] == '"';
    return mr_key_of((mr_bytes){ what, length }).hash * 31 + mr_key_of(mr_bytes_of(rejection->source)).hash +
           rejection->why->where.start;
}

/* The caller holds the lock. The file's first record is always logged, so that the log names the file. */
static bool is_news(mr_rejects *rejects, const mr_rejection *rejection, bool is_kept)
{
    uint64_t kind = kind_of(rejection);
    bool is_new = rejects->kind_count < KINDS_LOGGED_MAX, names_file = is_kept && !rejects->has_named_file;
    for (uint32_t i = 0; is_new && i < rejects->kind_count; i++)
        is_new = rejects->kinds[i] != kind;
    if (is_new)
        rejects->kinds[rejects->kind_count++] = kind;
    rejects->has_named_file |= is_kept;
    return is_new || names_file;
}

static void log_rejection(const mr_rejects *rejects, const mr_rejection *rejection, bool is_kept)
{
    char *place = is_kept
                      ? mr_format("The record is in %s\"%s\". ",
                                  rejection->read_by_query ? "system.rejected and in " : "", mr_rejects_path(rejects))
                      : mr_strdup(rejection->read_by_query ? "The record is in system.rejected. " : "");
    mr_error warning;
    mr_rejection_describe(rejection, "rejected", &warning);
    mr_error_hint(&warning, "%s%s%sFurther ones like it are counted, not printed.", rejection->why->hint,
                  *rejection->why->hint ? " " : "", place);
    mr_log_warning(MR_WARNING_REJECTION, &warning);
    if (is_kept && !strstr(warning.hint, place))
        mr_log(MR_LOG_NOTE, "rejected records are in \"%s\"", mr_rejects_path(rejects)); /* The hint was too long. */
    free(place);
}

static void append_bytes(mr_buf *out, const char *name, mr_bytes bytes)
{
    if (mr_utf8_is_valid(bytes)) {
        mr_buf_printf(out, ",\"%s\":", name);
        mr_json_write_string(out, bytes);
    } else {
        mr_buf_printf(out, ",\"%s_base64\":\"", name);
        mr_base64_encode(out, bytes);
        mr_buf_byte(out, '"');
    }
}

static void append_line(mr_buf *out, const mr_rejection *rejection)
{
    mr_buf_text(out, "{\"source\":");
    mr_json_write_string(out, mr_bytes_of(rejection->source));
    if (rejection->position) {
        mr_buf_text(out, ",\"position\":");
        mr_json_write_string(out, mr_bytes_of(rejection->position));
    }
    mr_buf_text(out, ",\"error\":");
    mr_json_write_string(out, mr_bytes_of(rejection->error));
    if (rejection->key.size)
        append_bytes(out, "key", rejection->key);
    append_bytes(out, "raw", rejection->raw);
    mr_buf_text(out, "}\n");
}

bool mr_rejects_add(mr_rejects *rejects, const mr_rejection *rejection, mr_error *err)
{
    /* A sink that writes text would replace the bytes that are not UTF-8. */
    bool is_kept = rejects->file && (rejection->keep || !mr_utf8_is_valid(rejection->raw));
    mr_reject_causes_add(rejects->causes, rejection, is_kept ? mr_rejects_path(rejects) : NULL);
    pthread_mutex_lock(&rejects->lock);
    rejects->count++;
    bool is_logged = !rejects->quiet && is_news(rejects, rejection, is_kept);
    pthread_mutex_unlock(&rejects->lock);
    if (is_logged)
        log_rejection(rejects, rejection, is_kept);
    if (!is_kept)
        return true;
    mr_buf line = { 0 };
    append_line(&line, rejection);
    bool appended = mr_dead_letter_file_append(rejects->file, mr_buf_bytes(&line), err);
    mr_buf_free(&line);
    return appended;
}

bool mr_rejects_sync(mr_rejects *rejects, mr_error *err)
{
    return !rejects->file || mr_dead_letter_file_sync(rejects->file, err);
}

mr_reject_causes *mr_rejects_causes(mr_rejects *rejects)
{
    return rejects->causes;
}

uint64_t mr_rejects_count(mr_rejects *rejects)
{
    pthread_mutex_lock(&rejects->lock);
    uint64_t count = rejects->count;
    pthread_mutex_unlock(&rejects->lock);
    return count;
}
