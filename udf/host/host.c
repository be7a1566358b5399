#include "udf/host/host.h"

#include <stdlib.h>

#include "expr/json/json.h"
#include "expr/time/time.h"
#include "rt/stage.h"
#include "udf/host/process.h"

enum { OPENING_SITE = -1, STOP_CHECK_MS = 100, PILE_KEPT_BYTES_MAX = 4 << 20 };

struct mr_host {
    mr_helper helper;
    mr_worker *worker; /* NULL for a probe. */
    mr_process process;
    int64_t timeout_us;
    const _Atomic bool *stopping;

    mr_buf pile; /* The next parcel. */
    size_t piled_count;
    int64_t deadline_ns; /* For the answer to the last parcel, or 0 once it has come. */

    mr_arena arena;
    mr_request **requests; /* By ticket. */
    uint32_t *spare_tickets;
    uint32_t ticket_count, spare_count;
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

void mr_site_submit(const mr_site *site, mr_request *request, mr_bytes payload)
{
    mr_host *host = site->host;
    uint32_t ticket = take_ticket(host);
    host->requests[ticket] = request;
    if (host->piled_count++ == 0)
        mr_wire_put_tuple(&host->pile, 0);
    mr_wire_put_tuple(&host->pile, 3);
    mr_wire_put_int(&host->pile, ticket);
    mr_wire_put_int(&host->pile, site->number);
    mr_buf_append(&host->pile, payload.data, payload.size);
}

static bool send_pile(mr_host *host, mr_error *err)
{
    mr_wire_set_count(&host->pile, 0, host->piled_count);
    host->deadline_ns = mr_monotonic_ns() + host->timeout_us * 1000;
    bool sent = mr_process_send(&host->process, mr_buf_bytes(&host->pile), err);
    host->pile.size = host->piled_count = 0;
    if (host->pile.capacity > PILE_KEPT_BYTES_MAX)
        mr_buf_free(&host->pile);
    return sent;
}

static bool take_replies(mr_host *host, mr_wire parcel, mr_error *err)
{
    for (size_t left = mr_wire_take_tuple(&parcel); left && !parcel.broken; left--) {
        mr_wire_take_tuple(&parcel);
        uint64_t ticket = (uint64_t)mr_wire_take_int(&parcel);
        int64_t status = mr_wire_take_int(&parcel);
        mr_bytes payload = mr_wire_skip(&parcel);
        mr_request *request = ticket < host->ticket_count ? host->requests[ticket] : NULL;
        if ((parcel.broken |= !request))
            break;
        host->requests[ticket] = NULL;
        host->spare_tickets[host->spare_count++] = (uint32_t)ticket;
        request->answered = true;
        request->status = (mr_reply_status)status;
        request->reply = (mr_wire){ { mr_arena_copy(request->arena, payload.data, payload.size), payload.size } };
        if (request->awaited)
            --*request->awaited;
        if (request->waiter)
            request->waiter->wake(request->waiter);
    }
    return !parcel.broken ||
           mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not read an answer of the %s process",
                        mr_language_name(host->process.language));
}

/* As mr_process_receive. */
static int receive(mr_host *host, int timeout_ms, mr_error *err)
{
    mr_bytes parcel;
    int received = mr_process_receive(&host->process, timeout_ms, &parcel, err);
    if (received > 0 && !parcel.size) {
        host->deadline_ns = mr_monotonic_ns() + host->timeout_us * 1000;
        if (host->worker)
            mr_loop_watch(host->worker->loop, host->process.socket);
        return 1;
    }
    if (received > 0) {
        host->deadline_ns = 0;
        return take_replies(host, (mr_wire){ parcel }, err) ? 1 : -1;
    }
    if (received < 0 || mr_monotonic_ns() < host->deadline_ns)
        return received;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the %s process has not answered for %g seconds",
                 mr_language_name(host->process.language), (double)host->timeout_us / MR_US_PER_SECOND);
    mr_error_hint(err, "Nothing is lost: a run with --checkpoint goes on from its last one. If the code is only slow, "
                       "raise function.timeout.");
    return -1;
}

static bool poll_host(mr_helper *helper, mr_error *err)
{
    mr_host *host = (mr_host *)helper;
    int received = host->deadline_ns ? receive(host, 0, err) : 0;
    if (received < 0)
        return false;
    host->worker->progress += (uint64_t)received;
    /* Those who were just answered get a pass in which to add to the pile. */
    if (!received && !host->deadline_ns && host->piled_count) {
        if (!send_pile(host, err))
            return false;
        mr_loop_watch(host->worker->loop, host->process.socket);
    }
    host->worker->waiting |= host->spare_count < host->ticket_count;
    mr_worker_wake_at(host->worker, host->deadline_ns);
    return true;
}

static void close_host(mr_helper *helper)
{
    mr_host *host = (mr_host *)helper;
    mr_process_close(&host->process, host->deadline_ns != 0);
    mr_buf_free(&host->pile);
    mr_arena_free(&host->arena);
    free(host);
}

static mr_host *start_host(const mr_routine *routine, const mr_settings *settings, mr_error *err)
{
    mr_host *host = MR_NEW(mr_host);
    host->helper = (mr_helper){ poll_host, close_host };
    host->timeout_us = settings->function_timeout_us;
    if (mr_process_start(&host->process, routine->language, routine->directory, err))
        return host;
    free(host);
    return NULL;
}

static mr_host *host_for(const mr_routine *routine, mr_error *err)
{
    mr_worker *worker = mr_worker_current();
    for (mr_helper *helper = worker->helpers; helper; helper = helper->next)
        if (helper->poll == poll_host && ((mr_host *)helper)->process.language == routine->language)
            return (mr_host *)helper;
    mr_host *host = start_host(routine, worker->job->config.settings, err);
    if (host) {
        host->worker = worker;
        host->stopping = worker->job->config.stopping;
        host->helper.next = worker->helpers;
        worker->helpers = &host->helper;
    }
    return host;
}

static void put_type(mr_buf *out, const mr_type *type)
{
    mr_buf json = { .arena = out->arena };
    mr_json_write_type(&json, type ? type : &mr_type_void);
    mr_wire_put_text(out, mr_buf_bytes(&json));
}

mr_bytes mr_site_describe(const mr_routine *routine, const mr_type *const *inputs, uint32_t input_count,
                          mr_arena *arena)
{
    mr_buf out = { .arena = arena };
    mr_wire_put_tuple(&out, 7);
    mr_wire_put_int(&out, routine->kind);
    mr_wire_put_text(&out, mr_bytes_of(routine->handler ? routine->handler : routine->declared.name));
    mr_wire_put_text(&out, mr_bytes_of(routine->source ? routine->source : ""));
    mr_wire_put_tuple(&out, input_count);
    for (uint32_t i = 0; i < input_count; i++)
        put_type(&out, inputs[i]);
    put_type(&out, routine->gives);
    mr_wire_put_tuple(&out, 2 * (size_t)routine->declared.option_count);
    for (uint32_t i = 0; i < routine->declared.option_count; i++) {
        mr_wire_put_text(&out, mr_bytes_of(routine->declared.options[i].name));
        mr_wire_put_text(&out, mr_bytes_of(routine->declared.options[i].value));
    }
    mr_wire_put_text(&out, mr_bytes_of(mr_zone_id(routine->declared.session->zone)));
    return mr_buf_bytes(&out);
}

static bool open_site(mr_site *site, const mr_routine *routine, mr_bytes description, mr_arena *arena, mr_error *err)
{
    mr_host *host = site->host;
    mr_request *request = MR_ARENA_NEW(arena, mr_request);
    request->arena = arena;
    mr_site_submit(&(mr_site){ host, OPENING_SITE }, request, description);
    if (!send_pile(host, err))
        return false;
    while (!request->answered)
        if (receive(host, STOP_CHECK_MS, err) < 0 ||
            (host->stopping && *host->stopping && !mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stopped")))
            return false;
    millrace_call call = { routine, arena, err };
    if (!mr_reply_succeeded(request, &call)) {
        err->fault = MR_FAULT_USAGE;
        return false;
    }
    mr_wire_take_tuple(&request->reply);
    site->number = mr_wire_take_int(&request->reply);
    site->description = request->reply;
    return true;
}

bool mr_site_open(mr_site *site, const mr_routine *routine, const mr_type *const *inputs, uint32_t input_count,
                  mr_arena *arena, mr_error *err)
{
    return (site->host = host_for(routine, err)) &&
           open_site(site, routine, mr_site_describe(routine, inputs, input_count, arena), arena, err);
}

bool mr_site_probe(const mr_plan *plan, const mr_routine *routine, mr_arena *arena, mr_wire *description, mr_error *err)
{
    mr_site site = { start_host(routine, &plan->settings, err) };
    if (!site.host)
        return false;
    bool opened = open_site(&site, routine, mr_site_describe(routine, NULL, 0, arena), arena, err);
    *description = site.description;
    close_host(&site.host->helper);
    return opened;
}

mr_request mr_site_call(const mr_site *site, mr_bytes payload, mr_ctx *ctx)
{
    /* In a keyed stage the key is parked, as for a cold read, and other keys go on. */
    mr_request request = { &ctx->arena, ctx->state.wait ? &ctx->state : NULL };
    mr_site_submit(site, &request, payload);
    while (!request.answered)
        if (request.waiter)
            request.waiter->wait(request.waiter);
        else
            mr_task_yield(mr_task_of(ctx));
    return request;
}

bool mr_reply_succeeded(mr_request *request, millrace_call *call)
{
    if (request->status != MR_REPLY_RAISED)
        return true;
    mr_wire reply = request->reply;
    mr_wire_take_tuple(&reply);
    mr_bytes raised = mr_wire_take_bytes(&reply), traceback = mr_wire_take_bytes(&reply);
    millrace_fail(call, "%.*s", (int)raised.size, raised.data);
    return mr_error_cause(call->error, "%.*s", (int)traceback.size, traceback.data);
}

bool mr_reply_take(mr_wire *reply, const mr_type *type, millrace_call *call, mr_value *out)
{
    *out = mr_wire_take_value(reply, type, call->arena);
    if (reply->broken)
        return millrace_fail(call, "it gave a value that does not fit %s",
                             mr_type_sql(call->arena, call->routine->gives));
    return mr_call_check_value(call, type, out);
}
