/* connectors/spool.h: a sink that writes rows as text to a descriptor, from a thread of its own.
 * Each worker fills one buffer while the thread writes its other, so a slow reader of a pipe holds back the pipeline
 * and blocks no worker. Rows are never interleaved, even among spools that share standard output. */
#pragma once

#include "connectors/connector.h"

typedef struct mr_spool mr_spool;

/* The owner fills this in, and keeps it in place until `release`. */
struct mr_spool {
    mr_sink sink; /* mr_spool_start sets all but `finish`. */
    int fd;
    const char *destination;                                                              /* For messages. */
    void (*encode)(mr_spool *spool, const mr_value *row, mr_arena *scratch, mr_buf *out); /* On a worker. */
    /* Optional. On the thread: turns what `encode` wrote into what is written. Then rows are gathered for a moment. */
    void (*lay_out)(mr_spool *spool, mr_bytes encoded, mr_buf *out);
    const char *table_end; /* Optional: stands among the encoded rows at the end of a whole result. */
    mr_bytes preamble;     /* Written first. */
    void (*release)(mr_spool *spool);
    struct mr_spool_thread *thread;
};

mr_sink *mr_spool_start(mr_spool *spool, const mr_connector_env *env, mr_error *err); /* Failing, it calls `release`. */
MR_MUST_USE bool mr_spool_drain(mr_sink *sink, mr_error *err); /* Once the writers are closed: was all written? */
