/* A worker's rows between two checkpoints are one run, which the user's code opens and closes. They count as written
 * only once it has been closed, so what the code buffers is safe if closing flushes it. */
#include "udf/foreach.h"

#include <stdlib.h>
#include <strings.h>

#include "connectors/options.h"
#include "expr/json/json.h"
#include "udf/host/host.h"

enum { UNANSWERED_BYTES_MAX = 1 << 20 };
typedef enum { OPEN, PROCESS, CLOSE } verb;

typedef struct sent {
    struct sent *next;
    mr_request request;
    verb verb;
    uint64_t accepted; /* Before it. */
    mr_origin origin;
    size_t size;
    char payload[];
} sent;

typedef struct {
    mr_writer base;
    const mr_routine *routine;
    const millrace_function *code; /* NULL for Python. */
    const mr_worker *worker;
    void *data;
    bool is_open, is_started;
    uint64_t closed_at; /* What had been accepted by then. */
    mr_arena arena, scratch;

    mr_site site;
    sent *oldest, **end;
    size_t unanswered_bytes;
} foreach_writer;

typedef struct {
    mr_sink base;
    const mr_routine *routine;
} foreach_sink;

static millrace_call begin(foreach_writer *self, mr_arena *arena, mr_error *err)
{
    return (millrace_call){ self->routine, arena, err, .data = &self->data };
}

static void send_to_host(foreach_writer *self, verb what, const mr_type *type, mr_value value, const mr_origin *origin,
                         mr_arena *arena)
{
    mr_buf payload = { .arena = arena };
    mr_wire_put_tuple(&payload, 2);
    mr_wire_put_int(&payload, what);
    mr_wire_put_value(&payload, type, &value);
    sent *message = mr_malloc(sizeof *message + payload.size);
    *message = (sent){ NULL, { &self->scratch }, what, self->base.accepted, *origin, payload.size };
    memcpy(message->payload, payload.data, payload.size);
    *(self->oldest ? self->end : &self->oldest) = message;
    self->end = &message->next;
    self->unanswered_bytes += sizeof *message + payload.size;
    mr_site_submit(&self->site, &message->request, mr_buf_bytes(&payload));
}

static void drop_oldest(foreach_writer *self)
{
    sent *message = self->oldest;
    self->oldest = message->next;
    self->unanswered_bytes -= sizeof *message + message->size;
    free(message);
}

static bool open_run(foreach_writer *self, millrace_call *call)
{
    const mr_worker *worker = self->worker;
    uint64_t epoch = worker->job->manifest->epoch + worker->epoch - 1;
    self->is_open = true;
    if (self->code)
        return !self->code->open || mr_call_succeeded(call, self->code->open(call, mr_worker_number(worker), epoch));
    const mr_value ids[] = { MR_INTEGER(mr_worker_number(worker)), MR_INTEGER((int64_t)epoch) };
    send_to_host(self, OPEN, &(mr_type){ MR_ARRAY, .element = &mr_type_bigint }, MR_LIST(ids, 2), &(mr_origin){ 0 },
                 call->arena);
    return true;
}

static bool close_run(foreach_writer *self, millrace_call *call)
{
    self->is_open = false;
    self->closed_at = self->base.accepted;
    if (!self->code) {
        send_to_host(self, CLOSE, &mr_type_void, MR_NULL, &(mr_origin){ 0 }, call->arena);
        return true;
    }
    if (self->code->flush && !mr_call_succeeded(call, self->code->flush(call)))
        return false;
    self->base.settled = self->base.accepted;
    return true;
}

static mr_written write_row(mr_writer *base, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                            mr_error *err)
{
    foreach_writer *self = (foreach_writer *)base;
    millrace_call call = begin(self, arena, err);
    const mr_type *schema = self->routine->takes;
    if (self->unanswered_bytes > UNANSWERED_BYTES_MAX)
        return MR_WRITE_FULL;
    if (!self->is_open && !open_run(self, &call))
        return MR_WRITE_FAILED;
    if (!self->code)
        send_to_host(self, PROCESS, schema, MR_LIST(row, schema->field_count), origin, arena);
    else if (!mr_call_succeeded(&call, self->code->process(&call, mr_public(row))))
        return MR_WRITE_BAD;
    base->accepted++;
    return MR_WRITE_OK;
}

static void refuse_row(foreach_writer *self, const sent *message, const mr_error *why)
{
    mr_wire payload = { { message->payload, message->size } };
    mr_wire_take_tuple(&payload);
    mr_wire_take_int(&payload);
    mr_value row = mr_wire_take_value(&payload, self->routine->takes, &self->scratch);
    mr_buf json = { .arena = &self->scratch };
    mr_json_options options = { .zone = self->routine->declared.session->zone };
    mr_json_encode(mr_json_encoder_create(&self->scratch, self->routine->takes, &options), &row, &json);
    self->base.refused(&self->base, &message->origin, mr_buf_bytes(&json), why);
}

static bool poll_writer(mr_writer *base, mr_error *err)
{
    foreach_writer *self = (foreach_writer *)base;
    for (sent *message; (message = self->oldest) && message->request.answered; drop_oldest(self)) {
        millrace_call call = begin(self, &self->scratch, err);
        if (mr_reply_succeeded(&message->request, &call))
            base->settled = message->verb == CLOSE ? message->accepted : base->settled;
        else if (message->verb == PROCESS)
            refuse_row(self, message, err);
        else
            return false;
        mr_worker_current()->progress++; /* That has made room. */
    }
    mr_arena_reset(&self->scratch);
    millrace_call call = begin(self, &self->scratch, err);
    return base->wanted <= self->closed_at || close_run(self, &call);
}

static void close_writer(mr_writer *base)
{
    foreach_writer *self = (foreach_writer *)base;
    mr_error unheard;
    millrace_call call = begin(self, &self->scratch, &unheard);
    if (self->is_started && self->code && self->code->close)
        self->code->close(&call);
    while (self->oldest)
        drop_oldest(self);
    mr_arena_free(&self->arena);
    mr_arena_free(&self->scratch);
    free(self);
}

static mr_writer *open_writer(mr_sink *sink, uint32_t worker, mr_error *err)
{
    foreach_writer *self = mr_calloc_aligned(1, sizeof *self);
    const mr_routine *routine = ((foreach_sink *)sink)->routine;
    *self = (foreach_writer){
        { .write = write_row, .poll = poll_writer, .close = close_writer }, routine, routine->code, mr_worker_current()
    };
    millrace_call call = begin(self, &self->arena, err);
    self->is_started = self->code ? !self->code->init || mr_call_succeeded(&call, self->code->init(&call))
                                  : mr_site_open(&self->site, routine, &routine->takes, 1, &self->arena, err);
    if (self->is_started)
        return &self->base;
    close_writer(&self->base);
    return NULL;
}

static void close_sink(mr_sink *sink)
{
    free(sink);
}

static mr_sink *open_sink(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    foreach_sink *sink = MR_NEW(foreach_sink);
    *sink = (foreach_sink){ { .open_writer = open_writer, .close = close_sink }, output->connector_data };
    return &sink->base;
}

mr_routine *mr_foreach_routine(mr_plan *plan, const mr_output *output, mr_error *err)
{
    const mr_table *table = output->table;
    const char *handler = mr_option_text(table, "handler", NULL);
    if (!handler) {
        mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" needs the option \"handler\"", table->name);
        mr_error_hint(err, "Give it 'module.name' for Python, or 'library.so:symbol' with 'language' = 'c'.");
        return NULL;
    }
    bool is_native = strcasecmp(mr_option_text(table, "language", strstr(handler, ".so:") ? "c" : "python"), "c") == 0;
    mr_routine *routine = MR_ARENA_NEW(&plan->arena, mr_routine);
    *routine = (mr_routine){ .declared = *table,
                             .kind = MR_ROUTINE_SINK,
                             .language = is_native ? MR_LANGUAGE_C : MR_LANGUAGE_PYTHON,
                             .handler = handler,
                             .handler_at = mr_option_where(table, "handler"),
                             .source = mr_option_text(table, "source", NULL),
                             .takes = output->schema };
    return routine;
}

static bool plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    return true;
}

static const mr_option_spec options[] = {
    { MR_OPTION_CHOICE, "language", "python|c" },
    { MR_OPTION_TEXT, "handler" },
    { MR_OPTION_TEXT, "source" },
    { 0 },
};

const mr_connector mr_foreach_connector = {
    .name = "foreach", .options = options, .write = plan_write, .open_sink = open_sink
};
