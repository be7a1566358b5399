/* connectors/journal/journal.h: a sink that publishes each row exactly once.
 *
 *   workers ─► a draft for each epoch ─► sealed before the manifest ─► after it, the publisher's thread ─► destination
 *
 * A crash before the manifest discards the parcel, and its rows are made again. After it, the parcel is offered until
 * `publish` has returned. So `publish` need only know a parcel that it has seen before. A static query's whole result
 * is one parcel. Without a checkpoint the parcels lie in a temporary directory.
 *
 * An older copy of the checkpoint would give new rows a number that the destination knows, so it must not run. */
#pragma once

#include "connectors/connector.h"
#include "connectors/journal/parcel.h"

typedef struct mr_journal mr_journal;

/* The owner fills in the first part, and keeps it in place until `release`. */
struct mr_journal {
    mr_sink sink;
    /* On a worker. Failure is a RECORD error. */
    bool (*encode)(mr_journal *journal, const mr_value *row, mr_arena *scratch, mr_buf *out, mr_error *err);
    /* On the thread. It waits out an outage, unless `closing` is set. False stops the pipeline. */
    bool (*publish)(mr_journal *journal, const mr_parcel *parcel, mr_error *err);
    /* On resuming: the highest number that the destination has under `id`, or 0. If NULL, `publish` must find out. */
    bool (*find_highest)(mr_journal *journal, int64_t *number, mr_error *err);
    void (*release)(mr_journal *journal);
    const mr_table *table; /* For `find_highest`. */
    mr_bytes preamble;     /* Goes with each parcel, since the query may change before it is published. */
    bool merges;           /* `publish` may set it. Parcels that wait then come as one, with the last one's number. */

    char id[17];
    _Atomic bool closing;
    mr_job_link job;
    struct mr_journal_state *state;
};

/* Takes up what the last run left, and sets `id`. After a failure of either, `release` has been called. */
MR_MUST_USE bool mr_journal_open(mr_journal *journal, const mr_connector_env *env, mr_error *err);
mr_sink *mr_journal_start(mr_journal *journal, mr_error *err);
bool mr_journal_refuse_old_copy(const mr_table *table, mr_error *err); /* Returns false. */

/* The marks of a journal, which come back as the environment's positions. */
#define MR_JOURNAL_ID "id"
#define MR_JOURNAL_SEALED "sealed"
#define MR_JOURNAL_PUBLISHED "published" /* At least so many. It may be absent. */

/* Whether the sink of that name left committed output unpublished. */
bool mr_journal_has_unpublished(const char *checkpoint, const char *sink_name, int64_t sealed);
