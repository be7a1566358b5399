/* udf/host/host.h: a worker's Python or Java process, as a queue of requests.
 *
 * Requests pile up while the process is busy, and go over together when it has answered. So one row has one round trip,
 * and many rows share one. A parcel is a tuple of (ticket, site, payload), and its answer a list of (ticket, status,
 * payload). A site is one use of a routine, with its types. A request to site -1 opens one. */
#pragma once

#include "rt/worker.h"
#include "udf/call.h"
#include "udf/host/wire.h"

typedef struct mr_host mr_host;

typedef enum {
    MR_REPLY_DONE,
    MR_REPLY_RAISED, /* (what was raised, the traceback) */
    MR_REPLY_ASKS,   /* A processor needs state before it can go on. */
} mr_reply_status;

/* It stays in place until it is answered, or the worker has stopped. */
typedef struct {
    mr_arena *arena;         /* For the reply. */
    mr_state_caller *waiter; /* To wake, or NULL. */
    uint32_t *awaited;       /* To count down, or NULL. */
    bool answered;
    mr_reply_status status;
    mr_wire reply;
} mr_request;

typedef struct {
    mr_host *host;
    int64_t number;
    mr_wire description; /* What opening it gave. */
} mr_site;

/* On a worker that is starting, which then owns the process. Blocks. `inputs` are the STRUCTs that the code will get.
 */
MR_MUST_USE bool mr_site_open(mr_site *site, const mr_routine *routine, const mr_type *const *inputs,
                              uint32_t input_count, mr_arena *arena, mr_error *err);

/* On any thread: opens the routine in a process that it then ends, only to learn what that gives. */
MR_MUST_USE bool mr_site_probe(const mr_plan *plan, const mr_routine *routine, mr_arena *arena, mr_wire *description,
                               mr_error *err);

void mr_site_submit(const mr_site *site, mr_request *request, mr_bytes payload);
mr_request mr_site_call(const mr_site *site, mr_bytes payload, mr_ctx *ctx); /* Yields until it is answered. */

/* False if the code raised an exception, with the call's error saying which. */
MR_MUST_USE bool mr_reply_succeeded(mr_request *request, millrace_call *call);

/* A value of that type from the reply. False if it does not fit. */
MR_MUST_USE bool mr_reply_take(mr_wire *reply, const mr_type *type, millrace_call *call, mr_value *out);

/* What opens a site: (kind, handler, source or jar, input types, result type, options, zone). */
mr_bytes mr_site_describe(const mr_routine *routine, const mr_type *const *inputs, uint32_t input_count,
                          mr_arena *arena);
