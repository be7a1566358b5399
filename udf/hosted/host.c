#include "udf/hosted/host.h"

#include <stdlib.h>

#include "base/log.h"
#include "host/process.h"
#include "host/site.h"

enum { EXIT_POLL_NS = 1000 * 1000, STOP_CHECK_MS = 100, BATCH_KEPT_BYTES_MAX = 4 << 20, FAILED_STARTS_MAX = 5 };
enum { BUSY_EXIT_MS = 2000 };
#define MINUTE_NS INT64_C(60000000000)

/* Requests, as the tuple that will be their message. */
typedef struct {
    mr_buf bytes;
    size_t count;
} request_batch;

typedef struct {
    mr_site *site;
    mr_bytes description;
    mr_request request;
} opening;

typedef struct exclusive_waiter {
    mr_request request;
    struct exclusive_waiter *next;
} exclusive_waiter;

struct mr_host {
    mr_helper helper;
    mr_worker *worker; /* NULL for a probe. */
    mr_loop *loop;     /* The worker's. */
    mr_process process;
    const char *directory;
    int64_t timeout_us;
    const _Atomic bool *stopping;

    request_batch calls, priority; /* `priority` is sent first, and even while an exclusive caller holds up `calls`. */
    mr_buf sent;                   /* The last message of calls. */
    size_t unfinished;             /* Calls that have been sent and have not had their last answer. */
    int64_t deadline_ns;           /* For the answer to the last message, or 0 once it has come. */

    mr_arena arena;
    mr_request **requests; /* By ticket. */
    uint32_t *spare_tickets;
    uint32_t ticket_count, spare_count;

    opening *openings; /* In the order of the sites' numbers. */
    uint32_t opening_count, failed_starts;
    mr_arena reopening_arena;
    bool is_opening, is_exclusive;
    bool is_hung;                                 /* The process missed its deadline, and is being killed. */
    exclusive_waiter *first_waiter, *last_waiter; /* The callers that wait for exclusive use. */
    uint64_t restarts;
    mr_host_loss loss;
    mr_buf lost;
    int64_t warned_ns;
};

static uint32_t take_ticket(mr_host *host)
{
    if (host->spare_count)
        return host->spare_tickets[--host->spare_count];
    uint32_t room = host->ticket_count;
    MR_ARENA_PUSH(&host->arena, host->spare_tickets, room, 0);
    MR_ARENA_PUSH(&host->arena, host->requests, host->ticket_count, NULL);
    return host->ticket_count - 1;
}

static void add_request(mr_host *host, request_batch *to, int64_t site, mr_request *request, mr_bytes payload)
{
    uint32_t ticket = take_ticket(host);
    host->requests[ticket] = request;
    if (to->count++ == 0)
        mr_marshal_put_tuple(&to->bytes, 0);
    mr_marshal_put_tuple(&to->bytes, 3);
    mr_marshal_put_int(&to->bytes, ticket);
    mr_marshal_put_int(&to->bytes, site);
    mr_buf_append(&to->bytes, payload.data, payload.size);
}

void mr_site_submit(const mr_site *site, mr_request *request, mr_bytes payload)
{
    add_request(site->host, &site->host->calls, site->number, request, payload);
}

static void empty(request_batch *used)
{
    used->bytes.size = used->count = 0;
    if (used->bytes.capacity > BATCH_KEPT_BYTES_MAX)
        mr_buf_free(&used->bytes);
}

static mr_bytes requests_in(const mr_buf *message)
{
    mr_marshal_reader in = { mr_buf_bytes(message) };
    if (message->size)
        mr_marshal_take_tuple(&in);
    return in.rest;
}

/* Starting up is not one call, so a short function.timeout does not cut it off. */
static int64_t timeout_ns(const mr_host *host)
{
    return MR_MAX(host->timeout_us * 1000, host->is_opening ? MINUTE_NS : 0);
}

static bool send_batch(mr_host *host, request_batch *from, mr_error *err)
{
    mr_marshal_set_count(&from->bytes, 0, from->count);
    host->deadline_ns = mr_monotonic_ns() + timeout_ns(host);
    bool sent = mr_process_send(&host->process, mr_buf_bytes(&from->bytes), err);
    if (from == &host->calls) {
        host->unfinished += from->count;
        mr_buf spare = host->sent;
        host->sent = from->bytes;
        from->bytes = spare;
    }
    empty(from);
    if (sent && host->worker && !host->is_opening)
        mr_loop_watch(host->loop, host->process.socket);
    return sent;
}

static void answer(mr_request *request, mr_reply_status status)
{
    request->answered = true;
    request->status = status;
    if (request->awaited)
        --*request->awaited;
    if (request->waiter)
        request->waiter->wake(request->waiter);
}

static mr_request *release_ticket(mr_host *host, uint32_t ticket)
{
    mr_request *request = host->requests[ticket];
    host->requests[ticket] = NULL;
    host->spare_tickets[host->spare_count++] = ticket;
    return request;
}

static bool take_replies(mr_host *host, mr_marshal_reader message, mr_error *err)
{
    for (size_t left = mr_marshal_take_tuple(&message); left && !message.broken; left--) {
        mr_marshal_take_tuple(&message);
        uint64_t ticket = (uint64_t)mr_marshal_take_int(&message);
        int64_t status = mr_marshal_take_int(&message);
        mr_bytes payload = mr_marshal_skip(&message);
        if ((message.broken |=
             ticket >= host->ticket_count || !host->requests[ticket] || (uint64_t)status >= MR_REPLY_LOST))
            break;
        mr_request *request = release_ticket(host, (uint32_t)ticket);
        request->reply =
            (mr_marshal_reader){ { mr_arena_copy(request->arena, payload.data, payload.size), payload.size } };
        request->restarts = host->restarts;
        host->unfinished -= status != MR_REPLY_NEEDS_STATE && !host->is_opening;
        answer(request, (mr_reply_status)status);
    }
    return !message.broken ||
           mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not read an answer of the %s process",
                        mr_language_name(host->process.language));
}

/* As mr_process_receive. */
static int receive(mr_host *host, int timeout_ms, mr_error *err)
{
    mr_bytes message;
    int received = mr_process_receive(&host->process, timeout_ms, &message, err);
    if (received > 0 && !message.size) {
        host->deadline_ns = mr_monotonic_ns() + timeout_ns(host);
        if (host->worker)
            mr_loop_watch(host->loop, host->process.socket);
        return 1;
    }
    if (received > 0) {
        host->deadline_ns = 0;
        return take_replies(host, (mr_marshal_reader){ message }, err) ? 1 : -1;
    }
    if (!received && !host->process.kill_ns && mr_monotonic_ns() >= host->deadline_ns) {
        host->is_hung = true;
        mr_process_kill(&host->process);
    }
    if (!received || !host->is_hung)
        return received;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the %s process hangs", mr_language_name(host->process.language));
    mr_error_cause(err, "It has not answered for %g seconds.", (double)timeout_ns(host) / 1e9);
    mr_error_hint(err, "If the code is only slow, raise function.timeout.");
    return -1;
}

static void warn_of_loss(mr_host *host)
{
    int64_t now_ns = mr_monotonic_ns();
    if (host->warned_ns && now_ns - host->warned_ns < MINUTE_NS)
        return;
    host->warned_ns = now_ns;
    mr_error warning = host->loss.why;
    mr_error_hint(&warning, "It is started again, and the calls that were under way are made one by one.");
    mr_log_error(MR_LOG_WARNING, &warning);
}

static void lose_requests(mr_host *host, const mr_error *why)
{
    host->loss = (mr_host_loss){ *why, host->is_hung, host->is_hung ? 0 : host->process.signal };
    host->restarts++;
    if (!host->is_exclusive) {
        warn_of_loss(host);
        host->lost.size = 0;
        mr_bytes sent = requests_in(&host->sent), unsent = requests_in(&host->calls.bytes);
        mr_buf_append(&host->lost, sent.data, sent.size);
        mr_buf_append(&host->lost, unsent.data, unsent.size);
    }
    empty(&host->calls);
    empty(&host->priority);
    host->unfinished = 0;
    for (uint32_t ticket = 0; ticket < host->ticket_count; ticket++)
        if (host->requests[ticket])
            answer(release_ticket(host, ticket), MR_REPLY_LOST);
}

/* Requests that are made from now on wait until the sites are open. A process that is lost meanwhile loses none. */
static bool restart(mr_host *host, mr_error *err)
{
    if (!host->is_opening)
        lose_requests(host, err);
    else if (++host->failed_starts >= FAILED_STARTS_MAX)
        return false;
    for (uint32_t ticket = 0; ticket < host->ticket_count; ticket++)
        if (host->requests[ticket] && host->requests[ticket]->arena == &host->reopening_arena)
            release_ticket(host, ticket);
    mr_worker_note_progress(host->worker);
    host->is_opening = true;
    host->is_hung = false;
    mr_process_close(&host->process, 0);
    if (!mr_process_start(&host->process, host->process.language, host->directory, err))
        return false;
    mr_arena_reset(&host->reopening_arena);
    request_batch message = { 0 };
    for (opening *each = host->openings; each < host->openings + host->opening_count; each++) {
        each->request = (mr_request){ &host->reopening_arena };
        add_request(host, &message, MR_SITE_OPENER, &each->request, each->description);
    }
    bool sent = send_batch(host, &message, err);
    mr_buf_free(&message.bytes);
    if (sent)
        mr_loop_watch(host->loop, host->process.socket);
    return sent;
}

static bool finish_restart(mr_host *host, mr_error *err)
{
    host->is_opening = false;
    host->failed_starts = 0;
    for (opening *each = host->openings; each < host->openings + host->opening_count; each++) {
        if (!mr_reply_succeeded(&each->request, &(millrace_call){ each->site->routine, &host->reopening_arena, err })) {
            err->fault = MR_FAULT_EXTERNAL;
            return false;
        }
    }
    return true;
}

static void grant_exclusive(mr_host *host)
{
    exclusive_waiter *first = host->first_waiter;
    host->first_waiter = first->next;
    host->is_exclusive = true;
    mr_worker_note_progress(host->worker);
    answer(&first->request, MR_REPLY_DONE);
}

/* Call it only while the process is idle. */
static bool send_next(mr_host *host, mr_error *err)
{
    if (host->priority.count)
        return send_batch(host, &host->priority, err);
    if (MR_LIKELY(!host->is_exclusive && !host->first_waiter))
        return !host->calls.count || send_batch(host, &host->calls, err);
    if (!host->is_exclusive && !host->unfinished)
        grant_exclusive(host);
    return true;
}

static bool poll_host(mr_helper *helper, mr_error *err)
{
    mr_host *host = (mr_host *)helper;
    int received = host->deadline_ns ? receive(host, 0, err) : 0;
    if (received > 0)
        mr_worker_note_progress(host->worker);
    /* Callers that were just answered get a pass in which to add to the next message. */
    if (received < 0 || (!received && !host->deadline_ns && !send_next(host, err))) {
        if (host->process.pid || !restart(host, err))
            return false;
    } else if (MR_UNLIKELY(host->is_opening) && !host->deadline_ns && !finish_restart(host, err)) {
        return false;
    }
    if (host->process.kill_ns)
        mr_worker_note_waiting(host->worker, mr_monotonic_ns() + EXIT_POLL_NS);
    else if (host->spare_count < host->ticket_count || host->first_waiter || host->deadline_ns)
        mr_worker_note_waiting(host->worker, host->deadline_ns);
    return true;
}

static void close_host(mr_helper *helper)
{
    mr_host *host = (mr_host *)helper;
    /* A process that is in a call may be stuck. Mostly it is about to answer, and then closes its writers. */
    mr_process_close(&host->process, host->deadline_ns ? BUSY_EXIT_MS : MR_PROCESS_EXIT_MS);
    mr_buf_free(&host->calls.bytes);
    mr_buf_free(&host->priority.bytes);
    mr_buf_free(&host->sent);
    mr_buf_free(&host->lost);
    mr_arena_free(&host->reopening_arena);
    mr_arena_free(&host->arena);
    free(host);
}

static mr_host *start_host(const mr_routine *routine, const mr_settings *settings, mr_error *err)
{
    mr_host *host = MR_NEW(mr_host);
    host->helper = (mr_helper){ poll_host, close_host };
    host->directory = routine->directory;
    host->timeout_us = settings->function_timeout_us;
    if (mr_process_start(&host->process, routine->language, routine->directory, err))
        return host;
    free(host);
    return NULL;
}

static mr_host *host_for(const mr_routine *routine, mr_error *err)
{
    mr_worker *worker = mr_worker_current();
    mr_worker_env env = mr_worker_env_of(worker);
    for (mr_helper *helper = *env.helpers; helper; helper = helper->next)
        if (helper->poll == poll_host && ((mr_host *)helper)->process.language == routine->language)
            return (mr_host *)helper;
    mr_host *host = start_host(routine, env.settings, err);
    if (host) {
        host->worker = worker;
        host->loop = env.loop;
        host->stopping = env.stopping;
        host->helper.next = *env.helpers;
        *env.helpers = &host->helper;
    }
    return host;
}

static bool open_site(mr_site *site, const mr_routine *routine, mr_bytes description, mr_arena *arena, mr_error *err)
{
    mr_host *host = site->host;
    mr_request *request = MR_ARENA_NEW(arena, mr_request);
    request->arena = arena;
    host->is_opening = true;
    add_request(host, &host->priority, MR_SITE_OPENER, request, description);
    if (!send_batch(host, &host->priority, err))
        return false;
    while (!request->answered)
        if (receive(host, STOP_CHECK_MS, err) < 0 ||
            (host->stopping && *host->stopping && !mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stopped")))
            return false;
    host->is_opening = false;
    millrace_call call = { routine, arena, err };
    if (!mr_reply_succeeded(request, &call)) {
        err->fault = MR_FAULT_USAGE;
        return false;
    }
    mr_marshal_take_tuple(&request->reply);
    site->number = mr_marshal_take_int(&request->reply);
    site->description = request->reply;
    site->routine = routine;
    site->control.arena = &host->arena;
    description.data = mr_arena_copy(&host->arena, description.data, description.size);
    MR_ARENA_PUSH(&host->arena, host->openings, host->opening_count, (opening){ site, description });
    return true;
}

bool mr_site_open(mr_site *site, const mr_routine *routine, const mr_type *const *inputs, uint32_t input_count,
                  mr_arena *arena, mr_error *err)
{
    return (site->host = host_for(routine, err)) &&
           open_site(site, routine, mr_site_describe(routine, inputs, input_count, arena), arena, err);
}

bool mr_site_probe(const mr_plan *plan, const mr_routine *routine, mr_arena *arena, mr_marshal_reader *description,
                   mr_error *err)
{
    mr_site site = { start_host(routine, &plan->settings, err) };
    if (!site.host)
        return false;
    bool opened = open_site(&site, routine, mr_site_describe(routine, NULL, 0, arena), arena, err);
    *description = site.description;
    close_host(&site.host->helper);
    return opened;
}

mr_caller mr_caller_of(mr_ctx *ctx)
{
    return (mr_caller){ &ctx->arena, ctx->state.wait ? &ctx->state : NULL, mr_fiber_of(ctx) };
}

static void await_answer(const mr_request *request, const mr_caller *caller)
{
    while (!request->answered)
        if (caller->waiter)
            caller->waiter->wait(caller->waiter);
        else
            mr_fiber_suspend(caller->fiber);
}

static mr_request call_through(request_batch *to, const mr_site *site, mr_bytes payload, const mr_caller *caller)
{
    mr_request request = { caller->arena, caller->waiter };
    add_request(site->host, to, site->number, &request, payload);
    await_answer(&request, caller);
    return request;
}

mr_request mr_site_call(const mr_site *site, mr_bytes payload, const mr_caller *caller)
{
    return call_through(&site->host->calls, site, payload, caller);
}

mr_request mr_site_continue(const mr_site *site, mr_bytes payload, const mr_caller *caller)
{
    return call_through(&site->host->priority, site, payload, caller);
}

mr_request mr_site_call_exclusive(const mr_site *site, mr_bytes payload, const mr_caller *caller)
{
    site->host->unfinished++;
    return mr_site_continue(site, payload, caller);
}

void mr_site_begin_exclusive(const mr_site *site, const mr_caller *caller)
{
    mr_host *host = site->host;
    exclusive_waiter *own = MR_ARENA_NEW(caller->arena, exclusive_waiter);
    own->request.waiter = caller->waiter;
    *(host->first_waiter ? &host->last_waiter->next : &host->first_waiter) = own;
    host->last_waiter = own;
    await_answer(&own->request, caller);
}

void mr_site_end_exclusive(const mr_site *site)
{
    site->host->is_exclusive = false;
}

uint64_t mr_site_restarts(const mr_site *site)
{
    return site->host->restarts;
}

const mr_host_loss *mr_site_loss(const mr_site *site)
{
    return &site->host->loss;
}

mr_marshal_reader mr_site_lost_requests(const mr_site *site)
{
    return (mr_marshal_reader){ mr_buf_bytes(&site->host->lost) };
}

bool mr_reply_succeeded(mr_request *request, millrace_call *call)
{
    if (request->status != MR_REPLY_RAISED && request->status != MR_REPLY_FATAL)
        return true;
    mr_marshal_reader reply = request->reply;
    mr_marshal_take_tuple(&reply);
    mr_bytes raised = mr_marshal_take_bytes(&reply), traceback = mr_marshal_take_bytes(&reply);
    millrace_fail(call, "%.*s", (int)raised.size, raised.data);
    return mr_error_cause(call->error, "%.*s", (int)traceback.size, traceback.data);
}

void mr_reply_abort(mr_request *request, millrace_call *call, mr_ctx *ctx)
{
    bool succeeded = mr_reply_succeeded(request, call);
    MR_ASSERT(!succeeded);
    ctx->error = *call->error;
    ctx->error.fault = MR_FAULT_EXTERNAL;
    mr_error_hint(&ctx->error, "Install what the code needs, and start again. No record was rejected for this.");
    mr_abort(ctx);
}

bool mr_reply_take(mr_marshal_reader *reply, const mr_type *type, millrace_call *call, mr_value *out)
{
    *out = mr_marshal_take_value(reply, type, call->arena);
    if (reply->broken)
        return millrace_fail(call, "it gave a value that does not fit %s",
                             mr_type_sql(call->arena, call->routine->gives));
    return mr_call_check_value(call, type, out);
}
