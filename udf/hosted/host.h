/* udf/hosted/host.h: a worker's Python or Java process, as a queue of requests.
 *
 * Requests pile up while the process is busy, and go over together when it has answered. So one row has one round trip,
 * and many rows share one. host/site.h describes the messages, and what a site is.
 *
 * A process that dies or hangs is replaced, with its sites opened again. Every request that was waiting is then
 * answered with MR_REPLY_LOST, and udf/hosted/isolation.h says what its caller does next. */
#pragma once

#include "host/marshal.h"
#include "udf/call.h"

typedef struct mr_host mr_host;

typedef enum {
    MR_REPLY_DONE,
    MR_REPLY_RAISED,      /* (what was raised, the traceback) */
    MR_REPLY_NEEDS_STATE, /* A processor needs state before it can go on. */
    MR_REPLY_HALTED,      /* A sink skipped the request, because an earlier one raised an exception. */
    MR_REPLY_FATAL,       /* As RAISED, but no record is to blame: the code breaks its contract, or lacks a module. */
    MR_REPLY_LOST,
} mr_reply_status;

/* It stays in place until it is answered, or the worker has stopped. */
typedef struct {
    mr_arena *arena;         /* For the reply. */
    mr_state_caller *waiter; /* To wake, or NULL. */
    uint32_t *awaited;       /* To count down, or NULL. */
    bool answered;
    mr_reply_status status;
    mr_marshal_reader reply;
    uint64_t restarts; /* As mr_site_restarts was when it was answered. */
} mr_request;

typedef struct {
    mr_host *host;
    int64_t number;
    mr_marshal_reader description; /* The process's answer when the site was opened. */
    const mr_routine *routine;
    /* For udf/hosted/isolation.h: */
    mr_buf control; /* A payload that did not kill the process. */
    bool has_fresh_control;
    uint32_t blamed_in_a_row;
} mr_site;

/* Who waits for an answer, and where that is put. */
typedef struct {
    mr_arena *arena;
    mr_state_caller *waiter; /* In a keyed stage the key is parked, as for a cold read, and other keys go on. */
    mr_fiber *fiber;         /* Without a waiter, this fiber is suspended. */
} mr_caller;

mr_caller mr_caller_of(mr_ctx *ctx);

typedef struct {
    mr_error why;
    bool was_silent; /* For longer than function.timeout. Otherwise it died. */
    int signal;      /* That it died of, or 0. */
} mr_host_loss;

/* On a worker that is starting, which then owns the process. Blocks. `inputs` are the STRUCTs that the code will get.
 */
MR_MUST_USE bool mr_site_open(mr_site *site, const mr_routine *routine, const mr_type *const *inputs,
                              uint32_t input_count, mr_arena *arena, mr_error *err);

/* Opens the routine in a temporary process, only to get its description. Any thread may call it. */
MR_MUST_USE bool mr_site_probe(const mr_plan *plan, const mr_routine *routine, mr_arena *arena,
                               mr_marshal_reader *description, mr_error *err);

void mr_site_submit(const mr_site *site, mr_request *request, mr_bytes payload);
mr_request mr_site_call(const mr_site *site, mr_bytes payload, const mr_caller *caller); /* Yields for the answer. */

/* As mr_site_call, to continue a call that has asked for state. It goes ahead of new calls. */
mr_request mr_site_continue(const mr_site *site, mr_bytes payload, const mr_caller *caller);

/* Between these two, the process runs nothing but what the caller gives to mr_site_call_exclusive. The first yields. */
void mr_site_begin_exclusive(const mr_site *site, const mr_caller *caller);
void mr_site_end_exclusive(const mr_site *site);
mr_request mr_site_call_exclusive(const mr_site *site, mr_bytes payload, const mr_caller *caller);

uint64_t mr_site_restarts(const mr_site *site);        /* When this rises, the code has lost all that it held. */
const mr_host_loss *mr_site_loss(const mr_site *site); /* The most recent loss. */
mr_marshal_reader
mr_site_lost_requests(const mr_site *site); /* Of every site, one after another. Borrowed until a yield. */

/* False if the code raised an exception, with the call's error saying which. */
MR_MUST_USE bool mr_reply_succeeded(mr_request *request, millrace_call *call);
__attribute__((noreturn)) void mr_reply_abort(mr_request *request, millrace_call *call, mr_ctx *ctx); /* On FATAL. */

/* A value of that type from the reply. False if it does not fit. */
MR_MUST_USE bool mr_reply_take(mr_marshal_reader *reply, const mr_type *type, millrace_call *call, mr_value *out);
