/* A worker's rows between two checkpoints are one run, which the user's code opens and closes:
 *
 *     oldest             next
 *     row  row  row      row  row  CLOSE  row
 *     └─ processed ─┘    └─ waiting
 *
 * Code that can be closed may be buffering, so its rows are kept, and count as written only once the run is closed.
 * A row that fails is tried again, and those behind it wait. If the run itself is lost, because closing it failed, its
 * process died or it had to be opened afresh, `next` goes back to `oldest`. A fiber does all this as straight code. */
#include <stdlib.h>

#include "connectors/on_failure.h"
#include "connectors/upserts.h"
#include "expr/encode.h"
#include "expr/json/json.h"
#include "udf/foreach.h"
#include "udf/hosted/isolation.h"

enum {
    WAITING_BYTES_MAX = 1 << 20,
    KEPT_BYTES_MAX = 32 << 20, /* Past this, the next checkpoint is brought forward. */
    WINDOW_MAX = 4096,
    FAILURES_BEFORE_REOPENING = 4,
};
typedef enum { OPEN, PROCESS, CLOSE } verb;

typedef struct step {
    struct step *later;
    verb verb;
    bool is_suspect; /* The step was under way when the process was lost. */
    bool is_rejected;
    uint64_t accepted; /* How many rows had been accepted, including this one. */
    uint64_t run;
    mr_origin origin;
    mr_request request;
    size_t size;
    char payload[]; /* A packed row for C, or what Python is sent. */
} step;

typedef struct {
    mr_writer base;
    const mr_output *output;
    const mr_routine *routine;
    const millrace_function *code; /* NULL for Python. */
    mr_worker *worker;
    mr_worker_env env;
    void *data;
    mr_site site;
    bool is_started, can_open, can_close;
    mr_arena arena, scratch;
    mr_fiber *fiber;

    step *oldest, *next, *newest;
    size_t waiting_bytes, kept_bytes;
    uint64_t run;       /* The epoch that the code is told for the rows that come now. */
    uint64_t closed_at; /* What had been accepted when the last run ended. */
    bool has_asked_for_checkpoint;
    bool is_open;
    uint64_t opened_after_restarts;
    uint32_t window; /* How many steps may go at once. It starts again from 1 after a failure. */

    mr_on_failure policy;
    mr_retry retry;
    const step *stuck; /* The first step that failed in this run of failures, or NULL. */
    bool has_failed;   /* The last call failed. `failed_verb` says which it was, and `why` the reason. */
    bool was_lost;     /* That reason is the loss of the process. */
    verb failed_verb;
    mr_error why;
    bool must_stop;
} foreach_writer;

static millrace_call begin(foreach_writer *self, mr_arena *arena)
{
    return (millrace_call){ self->routine, arena, &self->why, .data = &self->data };
}

static mr_bytes payload_of(const step *it)
{
    return (mr_bytes){ it->payload, it->size };
}

static mr_bytes request_for(verb what, const mr_type *type, mr_value value, mr_arena *arena)
{
    mr_buf payload = { .arena = arena };
    mr_marshal_put_tuple(&payload, 2);
    mr_marshal_put_int(&payload, what);
    mr_marshal_put_value(&payload, type, &value);
    return mr_buf_bytes(&payload);
}

static mr_bytes opening_request(foreach_writer *self)
{
    const mr_value ids[] = { MR_INTEGER(self->env.number), MR_INTEGER((int64_t)self->next->run) };
    return request_for(OPEN, &(mr_type){ MR_ARRAY, .element = &mr_type_bigint }, MR_LIST(ids, 2), &self->scratch);
}

static mr_bytes encode_row(const foreach_writer *self, const mr_value *row, mr_arena *arena)
{
    const mr_type *schema = self->routine->takes;
    if (!self->code)
        return request_for(PROCESS, schema, MR_LIST(row, schema->field_count), arena);
    mr_buf packed = { .arena = arena };
    mr_pack_row(&packed, schema, NULL, row);
    return mr_buf_bytes(&packed);
}

static mr_value decode_row(foreach_writer *self, const step *it)
{
    const mr_type *schema = self->routine->takes;
    mr_marshal_reader in = { payload_of(it) };
    if (self->code)
        return MR_LIST(mr_unpack_row(&in.rest, schema, &self->scratch), schema->field_count);
    mr_marshal_take_tuple(&in);
    mr_marshal_take_int(&in);
    return mr_marshal_take_value(&in, schema, &self->scratch);
}

/* ---- The queue ---- */

static size_t size_of(const step *it)
{
    return sizeof *it + it->size;
}

static void add_step(foreach_writer *self, verb what, mr_bytes payload, const mr_origin *origin)
{
    step *added = mr_malloc(sizeof *added + payload.size);
    *added = (step){
        .verb = what, .accepted = self->base.accepted, .run = self->run, .origin = *origin, .size = payload.size
    };
    mr_copy(added->payload, payload.data, payload.size);
    *(self->oldest ? &self->newest->later : &self->oldest) = added;
    self->newest = added;
    self->next = self->next ? self->next : added;
    self->waiting_bytes += size_of(added);
}

static void drop_processed(foreach_writer *self)
{
    while (self->oldest != self->next) {
        step *done = self->oldest;
        self->oldest = done->later;
        self->base.settled = done->accepted;
        free(done);
    }
    self->kept_bytes = 0;
}

static void advance(foreach_writer *self)
{
    const step *done = self->next;
    self->next = done->later;
    self->waiting_bytes -= size_of(done);
    self->kept_bytes += size_of(done);
    mr_worker_note_progress(self->worker); /* The finished step has made room for a waiting row. */
    if (done == self->stuck) {
        self->stuck = NULL;
        self->retry.count = 0;
    }
    if (done->verb == CLOSE)
        self->is_open = self->has_asked_for_checkpoint = false;
    if (done->verb == CLOSE || !self->can_close) {
        drop_processed(self);
    } else if (MR_UNLIKELY(self->kept_bytes > KEPT_BYTES_MAX) && !self->has_asked_for_checkpoint) {
        self->has_asked_for_checkpoint = true;
        mr_worker_request_checkpoint(self->worker);
    }
}

static void lose_run(foreach_writer *self)
{
    self->is_open = false;
    self->next = self->oldest;
    self->waiting_bytes += self->kept_bytes;
    self->kept_bytes = 0;
}

/* ---- Failures ---- */

static void fail(foreach_writer *self, verb what)
{
    self->has_failed = true;
    self->failed_verb = what;
}

static void reject(foreach_writer *self, step *it)
{
    if (it->verb != PROCESS || it->is_rejected)
        return;
    it->is_rejected = true;
    mr_value row = decode_row(self, it);
    mr_buf json = { .arena = &self->scratch };
    mr_json_options options = { .zone = self->routine->declared.session->zone };
    mr_json_encode(mr_json_encoder_create(&self->scratch, self->routine->takes, &options), &row, &json);
    self->base.refused(&self->base, &it->origin, mr_buf_bytes(&json), &self->why);
    mr_arena_reset(&self->scratch);
}

static void wait_to_retry(foreach_writer *self)
{
    const mr_origin *origin = &self->next->origin;
    if (self->failed_verb == PROCESS && origin->partition)
        mr_error_hint(&self->why, "The row is from table \"%s\" (%s %" PRId64 ").%s", origin->partition->table->name,
                      origin->partition->label, origin->offset,
                      self->policy.retries >= 0 ? "" : " To give such rows up, set 'onFailure' = 'reject'.");
    self->base.due_ns = mr_monotonic_ns() + mr_retry_next_ms(&self->retry, &self->why) * 1000 * 1000;
    while (mr_monotonic_ns() < self->base.due_ns)
        mr_fiber_suspend(self->fiber);
    self->base.due_ns = 0;
}

/* What `open` has made, such as a connection, may be what is broken. Opening again repeats the rows that are kept, so
 * while there are any it is done ever more seldom. */
static bool should_reopen(const foreach_writer *self)
{
    uint32_t failures = self->retry.count;
    return self->can_open && failures >= FAILURES_BEFORE_REOPENING &&
           (self->oldest == self->next || (failures & (failures - 1)) == 0);
}

static void handle_failure(foreach_writer *self)
{
    self->has_failed = false;
    self->window = 1;
    self->stuck = self->stuck ? self->stuck : self->next;
    /* Another function's record may be what ended the process, so that is always worth a few more tries. */
    bool may_give_up = !self->was_lost || self->retry.count >= FAILURES_BEFORE_REOPENING;
    self->was_lost = false;
    if (may_give_up && mr_on_failure_gives_up(&self->policy, &self->retry, false)) {
        for (step *kept = self->oldest; self->failed_verb == CLOSE && kept != self->next; kept = kept->later)
            reject(self, kept);
        reject(self, self->next);
        advance(self);
        return;
    }
    wait_to_retry(self);
    if (self->failed_verb != PROCESS || should_reopen(self))
        lose_run(self);
}

static void succeed(foreach_writer *self)
{
    if (MR_UNLIKELY(self->next == self->stuck || self->policy.is_down)) {
        mr_on_failure_end(&self->policy, &self->retry, "the handler", &self->routine->declared);
        self->retry = (mr_retry){ 0 };
    }
    advance(self);
}

/* ---- Code in C ---- */

static bool call_native(foreach_writer *self, verb what, const mr_value *row, mr_arena *arena)
{
    const millrace_function *code = self->code;
    millrace_call call = begin(self, arena);
    bool returned = what == PROCESS ? code->process(&call, mr_as_api_values(row))
                    : what == OPEN  ? !code->open || code->open(&call, self->env.number, self->next->run)
                                    : !code->flush || code->flush(&call);
    if (mr_call_succeeded(&call, returned))
        return true;
    fail(self, what);
    return false;
}

static void take_native_step(foreach_writer *self)
{
    const step *it = self->next;
    if (!self->is_open)
        self->is_open = call_native(self, OPEN, NULL, &self->scratch);
    else if (call_native(self, it->verb, it->verb == PROCESS ? decode_row(self, it).list.items : NULL, &self->scratch))
        succeed(self);
}

/* ---- Code in Python ---- */

static mr_caller caller_of(foreach_writer *self)
{
    return (mr_caller){ &self->scratch, .fiber = self->fiber };
}

static bool take_reply(foreach_writer *self, verb what, mr_request *request)
{
    millrace_call call = begin(self, &self->scratch);
    if ((self->was_lost = request->status == MR_REPLY_LOST)) {
        const mr_error *loss = &mr_site_loss(&self->site)->why;
        millrace_fail(&call, "%s", loss->what);
        mr_error_cause(&self->why, "%s", loss->cause);
    } else if (mr_reply_succeeded(request, &call)) {
        return true;
    }
    self->must_stop |= request->status == MR_REPLY_FATAL;
    fail(self, what);
    return false;
}

static void open_hosted(foreach_writer *self)
{
    mr_caller caller = caller_of(self);
    mr_request request = mr_site_call(&self->site, opening_request(self), &caller);
    self->opened_after_restarts = request.restarts;
    self->is_open = take_reply(self, OPEN, &request);
}

static bool run_is_lost(const foreach_writer *self)
{
    return !self->code && self->opened_after_restarts != mr_site_restarts(&self->site);
}

static void send_window(foreach_writer *self)
{
    uint32_t count = 0, awaited = 0;
    for (step *it = self->next; it && count < self->window && !it->is_suspect && !it->is_rejected; it = it->later) {
        it->request = (mr_request){ &self->scratch, .awaited = &awaited };
        mr_site_submit(&self->site, &it->request, payload_of(it));
        awaited = ++count;
        if (it->verb == CLOSE)
            break;
    }
    while (awaited)
        mr_fiber_suspend(self->fiber);
    self->window = MR_MIN(MR_MAX(self->window, 2 * count), (uint32_t)WINDOW_MAX);
    for (; count && self->next->request.status == MR_REPLY_DONE; count--) {
        const step *done = self->next;
        if (done->verb == PROCESS && (count == 1 || done->later->verb == CLOSE || done->later->request.status))
            mr_site_keep_control(&self->site, payload_of(done));
        succeed(self);
    }
    if (count && (self->next->request.status != MR_REPLY_LOST || self->next->verb == CLOSE))
        take_reply(self, self->next->verb, &self->next->request);
    for (step *it = self->next; count; count--, it = it->later)
        it->is_suspect = it->verb == PROCESS && it->request.status == MR_REPLY_LOST;
}

typedef struct {
    mr_isolation isolation;
    foreach_writer *writer;
    uint64_t opened_after_restarts;
    verb last_verb;
    mr_request request;
} isolated_row;

static bool call_alone(mr_isolation *isolation, mr_bytes payload, bool is_control)
{
    isolated_row *self = (isolated_row *)isolation;
    if (self->opened_after_restarts != mr_site_restarts(isolation->site)) {
        self->last_verb = OPEN;
        self->request = mr_site_call_exclusive(isolation->site, opening_request(self->writer), &isolation->caller);
        if (self->request.status != MR_REPLY_DONE)
            return self->request.status != MR_REPLY_LOST;
        self->opened_after_restarts = self->request.restarts;
    }
    self->last_verb = PROCESS;
    self->request = mr_site_call_exclusive(isolation->site, payload, &isolation->caller);
    return self->request.status != MR_REPLY_LOST;
}

static bool holds_row(mr_bytes payload)
{
    mr_marshal_reader in = { payload };
    mr_marshal_take_tuple(&in);
    return mr_marshal_take_int(&in) == PROCESS;
}

static void send_suspect(foreach_writer *self)
{
    step *it = self->next;
    isolated_row alone = { { &self->site, caller_of(self), call_alone, holds_row }, self, self->opened_after_restarts };
    mr_isolated verdict = mr_isolate(&alone.isolation, payload_of(it), &self->why);
    it->is_suspect = false;
    if (verdict == MR_ISOLATED_BROKEN) {
        self->must_stop = true;
    } else if (verdict == MR_ISOLATED_TO_BLAME) {
        reject(self, it);
    } else if (take_reply(self, alone.last_verb, &alone.request)) {
        mr_site_keep_control(&self->site, payload_of(it));
        succeed(self);
    }
}

/* ---- The writer ---- */

static void take_step(foreach_writer *self)
{
    if (self->has_failed)
        handle_failure(self);
    else if (self->is_open && run_is_lost(self))
        lose_run(self);
    else if (self->next->is_rejected || (self->next->verb == CLOSE && !self->is_open))
        advance(self);
    else if (self->code)
        take_native_step(self);
    else if (!self->is_open)
        open_hosted(self);
    else if (self->next->is_suspect)
        send_suspect(self);
    else
        send_window(self);
}

static void run(void *argument)
{
    foreach_writer *self = argument;
    for (;; mr_fiber_suspend(self->fiber)) {
        for (int i = 0; i < WINDOW_MAX && self->next && !self->must_stop; i++) {
            take_step(self);
            mr_arena_reset(&self->scratch);
            mr_worker_note_progress(self->worker);
        }
    }
}

static mr_written write_row(mr_writer *base, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                            mr_error *err)
{
    foreach_writer *self = (foreach_writer *)base;
    if (self->waiting_bytes > WAITING_BYTES_MAX)
        return MR_WRITE_FULL;
    if (base->accepted++ == self->closed_at)
        self->run = MR_MAX(self->run + (self->closed_at > 0), self->env.restored_epoch + base->epoch - 2);
    bool is_done = self->code && self->is_open && !self->next && call_native(self, PROCESS, row, arena);
    if (is_done && !self->can_close && MR_LIKELY(!self->policy.is_down)) {
        base->settled = base->accepted;
        return MR_WRITE_OK;
    }
    add_step(self, PROCESS, encode_row(self, row, arena), origin);
    if (is_done)
        succeed(self);
    return MR_WRITE_OK;
}

static mr_written write_upsert(mr_writer *base, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                               mr_error *err)
{
    return write_row(base, mr_upsert_shown(((foreach_writer *)base)->output, row, arena), origin, arena, err);
}

static bool poll_writer(mr_writer *base, mr_error *err)
{
    foreach_writer *self = (foreach_writer *)base;
    if (base->wanted > self->closed_at) {
        mr_arena arena = { 0 };
        self->closed_at = base->accepted;
        add_step(self, CLOSE, request_for(CLOSE, &mr_type_void, MR_NULL, &arena), &(mr_origin){ 0 });
        mr_arena_free(&arena);
    }
    if (self->next)
        mr_fiber_resume(self->fiber);
    if (self->next)
        mr_worker_note_waiting(self->worker, 0);
    if (self->must_stop) {
        *err = self->why;
        err->fault = MR_FAULT_EXTERNAL;
    }
    return !self->must_stop;
}

static void close_writer(mr_writer *base)
{
    foreach_writer *self = (foreach_writer *)base;
    millrace_call call = begin(self, &self->scratch);
    if (self->is_started && self->code && self->code->close)
        self->code->close(&call);
    self->next = NULL;
    drop_processed(self);
    mr_fiber_destroy(self->fiber);
    mr_arena_free(&self->arena);
    mr_arena_free(&self->scratch);
    free(self);
}

/* Python describes its code as (has open, has close). */
static bool start(foreach_writer *self)
{
    const mr_routine *routine = self->routine;
    millrace_call call = begin(self, &self->arena);
    if (self->code) {
        self->can_open = self->code->open;
        self->can_close = self->code->flush;
        return !self->code->init || mr_call_succeeded(&call, self->code->init(&call));
    }
    if (!mr_site_open(&self->site, routine, &routine->takes, 1, &self->arena, &self->why))
        return false;
    mr_marshal_take_tuple(&self->site.description);
    self->can_open = mr_marshal_take_int(&self->site.description);
    self->can_close = mr_marshal_take_int(&self->site.description);
    return true;
}

mr_writer *mr_foreach_writer_open(const mr_output *output, mr_error *err)
{
    const mr_routine *routine = output->connector_data;
    foreach_writer *self = mr_calloc_aligned(1, sizeof *self);
    *self = (foreach_writer){ { .write = output->mode == MR_MODE_UPSERT ? write_upsert : write_row,
                                .poll = poll_writer,
                                .close = close_writer },
                              output,
                              routine,
                              routine->code,
                              mr_worker_current(),
                              mr_worker_env_of(mr_worker_current()),
                              .fiber = mr_fiber_create(run, self),
                              .window = WINDOW_MAX,
                              .policy = mr_on_failure_of(&routine->declared) };
    if ((self->is_started = start(self)))
        return &self->base;
    *err = self->why;
    close_writer(&self->base);
    return NULL;
}
