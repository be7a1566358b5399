/* connectors/two_phase/sink.h: a sink that publishes each row exactly once.
 *
 *   workers ─► a pending file for each epoch ─► a committable, before the manifest ─► published, after it
 *
 * A crash before the manifest discards the committable, and its rows are made again. After it, the committable is
 * offered until `publish` has returned. So `publish` need only know a committable that it has seen before. A static
 * query's whole result is one committable. Without a checkpoint the committables lie in a temporary directory.
 *
 * An older copy of the checkpoint would give new rows a number that the destination knows, so it must not run. */
#pragma once

#include "connectors/connector.h"
#include "connectors/two_phase/committable.h"

typedef struct mr_two_phase_sink mr_two_phase_sink;

/* The connector fills in the first part, and keeps it in place until `release`. */
struct mr_two_phase_sink {
    mr_sink sink;
    /* On a worker. Failure is a RECORD error. */
    bool (*encode)(mr_two_phase_sink *self, const mr_value *row, mr_arena *scratch, mr_buf *out, mr_error *err);
    /* On the thread. It waits out an outage, unless `closing` is set. False stops the pipeline. */
    bool (*publish)(mr_two_phase_sink *self, const mr_committable *committable, mr_error *err);
    /* On resuming: the highest number that the destination has under `id`, or 0. If NULL, `publish` must find out. */
    bool (*find_highest)(mr_two_phase_sink *self, int64_t *number, mr_error *err);
    void (*release)(mr_two_phase_sink *self);
    const mr_table *table; /* For `find_highest`. */
    mr_bytes preamble;     /* Goes with each committable, since the query may change before it is published. */
    bool merges;       /* Committables that wait come as one, with the last one's number, if their preamble is this. */
    bool holds_tables; /* A committable is a whole table. It may be empty, and replaces those merged into it. */
    /* If the destination has only some of a merged committable, `publish` sets this to their last number, writes
     * nothing and succeeds. */
    int64_t found_up_to;

    char id[17];
    _Atomic bool closing;
    mr_job_link job;
    struct mr_two_phase_state *state;
};

/* For a table whose option `delivery` asks for exactly once: refuses a stream that runs with no checkpoint. */
MR_MUST_USE bool mr_two_phase_require_checkpoint(const mr_table *table, const mr_connector_env *env, mr_error *err);

/* Recovers what the last run left, and sets `id`. After a failure of either, `release` has been called. */
MR_MUST_USE bool mr_two_phase_open(mr_two_phase_sink *self, const mr_connector_env *env, mr_error *err);
mr_sink *mr_two_phase_start(mr_two_phase_sink *self, mr_error *err);
bool mr_two_phase_refuse_old_copy(const mr_table *table, mr_error *err); /* Returns false. */

/* A two-phase sink's entries in the checkpoint metadata, which come back as the environment's positions. */
#define MR_TWO_PHASE_ID "id"
#define MR_TWO_PHASE_SEALED "sealed"
#define MR_TWO_PHASE_PUBLISHED "published" /* At least so many. It may be absent. */

/* Whether the sink of that name left committed output unpublished. */
bool mr_two_phase_has_unpublished(const char *checkpoint, const char *sink_name, int64_t sealed);
