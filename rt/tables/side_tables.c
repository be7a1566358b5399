/* One thread, the loader thread, starts and ends the jobs that fill the tables. Other threads hand it a request and
 * wait. A static table is loaded into a new copy, which replaces the old one only when it is whole. A lookup table's
 * job goes on after it has caught up, and changes its copy in place. */
#include "rt/tables/side_tables.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/stop.h"
#include "base/thread.h"
#include "expr/encode.h"
#include "rt/tables/large_values.h"
#include "rt/tables/loader.h"

enum { COLLECT_POLL_NS = 10 * 1000 * 1000, LOAD_TRIES_MAX = 5 };

/* One copy of a side's rows, and the job that fills it. */
typedef struct {
    mr_endpoints endpoints;
    mr_side_tables *tables;
    mr_settings settings;
    mr_loader loader;
    mr_job *job;
    bool ended; /* Under the lock. */
    bool is_refresh;
    mr_buf *rejected; /* The side's `rejected`. */
} copy;

typedef struct {
    mr_side_table shared;
    const mr_node *node;
    copy *current;
    mr_retired old_rows;
    int64_t refresh_ns; /* Monotonic: when it is next read again. INT64_MAX for never. */
    mr_buf rejected;    /* The sorted hashes of the bad records that the first copy had, if it is refreshed. */
} side;

typedef struct {
    enum { LOAD, SETTLE } kind;
    const mr_table *table; /* To load; NULL for all. */
    mr_error *err;
    _Atomic bool done;
    bool succeeded;
} request;

struct mr_side_tables {
    mr_job_config config;
    mr_job_link owner;
    bool refreshes;
    side *sides;
    uint32_t side_count;
    _Atomic int64_t memory;
    pthread_t loader_thread;
    bool has_loader_thread;

    pthread_mutex_t lock; /* For the rest. */
    pthread_cond_t changed;
    _Atomic bool closing;
    request *request;
    mr_job *loading;
};

static const mr_broadcast_side *plan_of(const side *table)
{
    return table->node->join.plan->broadcast;
}

static mr_source *open_source(mr_endpoints *self, const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    mr_endpoints *owners = ((copy *)self)->tables->config.endpoints;
    mr_connector_env own = *env;
    own.is_refresh = ((copy *)self)->is_refresh;
    mr_source *source = owners->open_source(owners, input, &own, err);
    return source && input->mark_column ? mr_large_values_restore(source, input) : source;
}

static mr_sink *open_sink(mr_endpoints *self, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    return &((copy *)self)->loader.sink;
}

static void note_ended(void *context)
{
    copy *self = context;
    pthread_mutex_lock(&self->tables->lock);
    self->ended = true;
    pthread_cond_broadcast(&self->tables->changed);
    pthread_mutex_unlock(&self->tables->lock);
}

static int compare_hashes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

/* A bad record that was there from the start is no sign of a half-written file, and must not fail every refresh. */
static bool was_rejected(void *context, mr_bytes raw)
{
    copy *self = context;
    uint64_t hash = mr_key_of(raw).hash;
    size_t count = self->rejected->size / sizeof hash;
    if (self->is_refresh)
        return count && bsearch(&hash, self->rejected->data, count, sizeof hash, compare_hashes);
    mr_buf_append(self->rejected, &hash, sizeof hash);
    return false;
}

static bool end_job(copy *self, mr_error *err)
{
    mr_job *job = self->job;
    self->job = NULL;
    if (job)
        mr_job_stop(job);
    return !job || mr_job_finish(job, NULL, err);
}

/* Frees the copy and returns its rows, which readers may still be looking at. */
static mr_broadcast_rows *discard(copy *self)
{
    mr_error ignored;
    (void)end_job(self, &ignored);
    mr_broadcast_rows *rows = self->loader.rows;
    atomic_fetch_sub(&self->tables->memory, self->loader.counted);
    free(self);
    return rows;
}

/* Waits until a static table has ended, or a lookup table has caught up. */
static bool await_rows(copy *self, const mr_broadcast_side *plan, mr_error *err)
{
    mr_side_tables *tables = self->tables;
    pthread_mutex_lock(&tables->lock);
    tables->loading = self->job;
    bool closing = tables->closing;
    pthread_mutex_unlock(&tables->lock);
    bool caught_up = !closing && mr_job_await_backlog(self->job);

    pthread_mutex_lock(&tables->lock);
    while (!plan->primary_key_count && !self->ended && !tables->closing)
        pthread_cond_wait(&tables->changed, &tables->lock);
    tables->loading = NULL;
    pthread_mutex_unlock(&tables->lock);
    if (tables->closing)
        return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stopped while loading the joined tables");
    return (caught_up && plan->primary_key_count) || end_job(self, err);
}

/* With `strict`, one new bad record fails the load: it may be a file that is half written. */
static bool load(mr_side_tables *tables, side *table, bool strict, mr_error *err)
{
    copy *fresh = MR_NEW(copy), *old = table->current;
    *fresh = (copy){ { open_source, open_sink }, tables, *tables->config.settings };
    fresh->settings.fail_on_error |= strict;
    fresh->is_refresh = strict;
    fresh->rejected = &table->rejected;
    bool refreshes = tables->refreshes && plan_of(table)->refresh_us && !plan_of(table)->primary_key_count;
    fresh->settings.spin_us = 0;
    mr_loader_init(&fresh->loader, table->node->join.plan, &table->shared.rcu);
    fresh->loader.memory = &tables->memory;
    fresh->loader.limit = fresh->settings.table_memory;
    fresh->loader.allowance = old ? mr_broadcast_rows_memory(old->loader.rows) : 0;

    mr_job_config config = { .settings = &fresh->settings,
                             .endpoints = &fresh->endpoints,
                             .clock = tables->config.clock,
                             .rejects = tables->config.rejects,
                             .stopping = &tables->closing,
                             .worker_count = 1,
                             .available_now = tables->config.available_now,
                             .no_sync = true,
                             .ended = note_ended,
                             .was_rejected = refreshes ? was_rejected : NULL,
                             .context = fresh };
    fresh->job = mr_job_start(&plan_of(table)->graph, &config, err);
    if (!fresh->job || !await_rows(fresh, plan_of(table), err)) {
        err->is_outage &= fresh->loader.writer.accepted > 0;
        mr_broadcast_rows_destroy(discard(fresh));
        return false;
    }
    if (!strict && table->rejected.size)
        qsort(table->rejected.data, table->rejected.size / sizeof(uint64_t), sizeof(uint64_t), compare_hashes);
    table->current = fresh;
    atomic_store(&table->shared.rows, fresh->loader.rows);
    if (old)
        mr_retired_add(&table->old_rows, discard(old));
    atomic_store(&fresh->loader.allowance, 0);
    return true;
}

/* A source cannot take back the rows that it gave before it lost its connection, but the copy can be begun again. */
static bool load_with_retries(mr_side_tables *tables, side *table, mr_error *err)
{
    for (int tries = 1; !load(tables, table, false, err); tries++) {
        if (!err->is_outage || tables->closing || tries == LOAD_TRIES_MAX)
            return false;
        mr_error_hint(err, "The table is read again from its start.");
        mr_log_error(MR_LOG_WARNING, err);
    }
    return true;
}

static void schedule_refresh(const mr_side_tables *tables, side *table)
{
    int64_t every_us = tables->refreshes ? MR_MIN(plan_of(table)->refresh_us, INT64_MAX / 2000) : 0;
    table->refresh_ns = every_us ? mr_monotonic_ns() + every_us * 1000 : INT64_MAX;
}

static void refresh(mr_side_tables *tables, side *table)
{
    const char *name = plan_of(table)->tables[0]->name;
    mr_error why, warning;
    bool loaded = load(tables, table, true, &why);
    if (loaded && table->shared.is_stale) {
        mr_log(MR_LOG_NOTE, "refreshed table \"%s\" again", name);
    } else if (!loaded && !table->shared.is_stale && !tables->closing) {
        mr_error_set(&warning, why.fault, why.where, "could not refresh table \"%s\": %s", name, why.what);
        mr_error_cause(&warning, "%s", why.cause);
        mr_error_hint(&warning,
                      "Joins go on with the last good copy, and millrace tries again at each refreshInterval.");
        mr_log_warning(MR_WARNING_STALE_TABLE, &warning);
    }
    table->shared.is_stale = !loaded;
    schedule_refresh(tables, table);
}

/* A lookup table that can no longer be followed would give wrong answers, so that stops the pipeline, unless its source
 * asks to be read again. */
static bool reap(mr_side_tables *tables, side *table)
{
    mr_error err;
    if (end_job(table->current, &err) || (err.is_outage && load(tables, table, false, &err)) || tables->closing)
        return true;
    tables->owner.fail(tables->owner.context, &err);
    return false;
}

static bool reads(const side *table, const mr_table *wanted)
{
    for (uint32_t i = 0; i < plan_of(table)->table_count; i++)
        if (plan_of(table)->tables[i] == wanted)
            return true;
    return false;
}

static bool serve(mr_side_tables *tables, const request *asked)
{
    for (side *table = tables->sides; table < tables->sides + tables->side_count; table++) {
        if (asked->kind == SETTLE) {
            if (table->current->job && !mr_job_settle(table->current->job) && !reap(tables, table))
                return false;
        } else if (!asked->table || reads(table, asked->table)) {
            if (!load_with_retries(tables, table, asked->err))
                return false;
            schedule_refresh(tables, table);
        }
    }
    return true;
}

/* The caller holds the lock, which this releases while it works. Returns when to look again, or 0 for at once. */
static int64_t look_after(mr_side_tables *tables, side *table)
{
    bool has_ended = table->current && table->current->job && table->current->ended;
    if (!has_ended && mr_monotonic_ns() < table->refresh_ns) {
        bool is_tidy = mr_retired_collect(&table->old_rows);
        return is_tidy ? table->refresh_ns : mr_monotonic_ns() + COLLECT_POLL_NS;
    }
    pthread_mutex_unlock(&tables->lock);
    if (has_ended)
        reap(tables, table);
    else
        refresh(tables, table);
    pthread_mutex_lock(&tables->lock);
    return 0;
}

static void *run_loader(void *argument)
{
    mr_side_tables *tables = argument;
    pthread_mutex_lock(&tables->lock);
    for (request *asked; (asked = tables->request) || !tables->closing;) {
        if (asked) {
            pthread_mutex_unlock(&tables->lock);
            asked->succeeded = serve(tables, asked);
            pthread_mutex_lock(&tables->lock);
            mr_stop_set(&asked->done);
            tables->request = NULL;
            pthread_cond_broadcast(&tables->changed);
            continue;
        }
        int64_t due_ns = INT64_MAX;
        for (uint32_t i = 0; i < tables->side_count; i++) {
            int64_t next_ns = look_after(tables, &tables->sides[i]);
            due_ns = MR_MIN(due_ns, next_ns);
        }
        if (due_ns == INT64_MAX)
            pthread_cond_wait(&tables->changed, &tables->lock);
        else if (due_ns)
            mr_cond_wait_until(&tables->changed, &tables->lock, due_ns);
    }
    pthread_mutex_unlock(&tables->lock);
    return NULL;
}

/* Under the lock. */
static void start_closing(mr_side_tables *tables)
{
    mr_stop_set(&tables->closing);
    if (tables->loading)
        mr_job_stop(tables->loading);
    pthread_cond_broadcast(&tables->changed);
}

/* With `stopping`, gives up once that is set. */
static bool ask(mr_side_tables *tables, request asked, const _Atomic bool *stopping)
{
    pthread_mutex_lock(&tables->lock);
    while (tables->request)
        pthread_cond_wait(&tables->changed, &tables->lock);
    tables->request = &asked;
    pthread_cond_broadcast(&tables->changed);
    if (stopping) {
        pthread_mutex_unlock(&tables->lock);
        mr_await_either(stopping, &asked.done);
        pthread_mutex_lock(&tables->lock);
        if (!asked.done)
            start_closing(tables);
    }
    while (!asked.done)
        pthread_cond_wait(&tables->changed, &tables->lock);
    pthread_mutex_unlock(&tables->lock);
    return asked.succeeded;
}

static void release_rows(void *rows)
{
    mr_broadcast_rows_destroy(rows);
}

static bool joins_a_table(const mr_graph *graph)
{
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->kind == MR_NODE_TABLE_JOIN)
            return true;
    return false;
}

bool mr_side_tables_open(const mr_graph *graph, const mr_job_config *config, mr_job_link owner, mr_side_tables **out,
                         mr_error *err)
{
    if (!joins_a_table(graph))
        return true;
    mr_side_tables *tables = MR_NEW(mr_side_tables);
    tables->config = *config;
    tables->owner = owner;
    tables->refreshes = graph->streaming && !config->clock->manual;
    tables->sides = mr_calloc(graph->node_count, sizeof *tables->sides);
    pthread_mutex_init(&tables->lock, NULL);
    pthread_cond_init(&tables->changed, NULL);
    for (uint32_t id = 0; id < graph->node_count; id++) {
        if (graph->nodes[id]->kind != MR_NODE_TABLE_JOIN)
            continue;
        side *table = &tables->sides[tables->side_count++];
        *table = (side){ .node = graph->nodes[id],
                         .old_rows = { &table->shared.rcu, release_rows },
                         .refresh_ns = INT64_MAX };
        mr_rcu_init(&table->shared.rcu, config->worker_count);
    }
    tables->has_loader_thread = mr_thread_start(&tables->loader_thread, "mr-tables", run_loader, tables, err);
    if (tables->has_loader_thread && ask(tables, (request){ LOAD, NULL, err }, config->stopping)) {
        *out = tables;
        return true;
    }
    mr_side_tables_close(tables);
    return false;
}

void mr_side_tables_list(const mr_side_tables *tables, const mr_side_table **by_node)
{
    for (const side *table = tables->sides; table < tables->sides + tables->side_count; table++)
        by_node[table->node->id] = &table->shared;
}

bool mr_side_tables_reload(mr_side_tables *tables, const mr_table *table, mr_error *err)
{
    return ask(tables, (request){ LOAD, table, err }, NULL);
}

bool mr_side_tables_settle(mr_side_tables *tables)
{
    return ask(tables, (request){ SETTLE }, NULL);
}

void mr_side_tables_close(mr_side_tables *tables)
{
    pthread_mutex_lock(&tables->lock);
    start_closing(tables);
    pthread_mutex_unlock(&tables->lock);
    if (tables->has_loader_thread)
        pthread_join(tables->loader_thread, NULL);
    for (side *table = tables->sides; table < tables->sides + tables->side_count; table++) {
        if (table->current)
            mr_broadcast_rows_destroy(discard(table->current));
        mr_retired_free(&table->old_rows);
        mr_buf_free(&table->rejected);
        mr_rcu_free(&table->shared.rcu);
    }
    pthread_cond_destroy(&tables->changed);
    pthread_mutex_destroy(&tables->lock);
    free(tables->sides);
    free(tables);
}
