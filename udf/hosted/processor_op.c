/* A processor in Python. Each call takes along the key's value states and first timers, and its answer brings back its
 * writes, so most need one round trip. To read a list or a map, the host answers NEEDS_STATE, and gets a further
 * request.
 *
 *   request       (event, key, rows or expiry, processing time, watermark, values, timers or None)
 *                 or (ANSWER, call, the state that was asked for)
 *   DONE          (steps, emitted rows)
 *   NEEDS_STATE   (steps, call), where the last step is a read
 *   a step        (verb, variable or time, key, value) */
#include "udf/hosted/isolation.h"
#include "udf/hosted/operators.h"
#include "udf/processor.h"

enum { ANSWER = MR_EVENT_INITIAL_STATE + 1, TIMERS_SENT_MAX = 8 };
enum { PUT, APPEND, MAP_PUT, MAP_REMOVE, CLEAR, REGISTER_TIMER, DELETE_TIMER, MAP_GET, FIRST, ENTRIES, TIMERS };

static millrace_bytes take_bytes(mr_marshal_reader *in)
{
    mr_bytes bytes = mr_marshal_take_bytes(in);
    return (millrace_bytes){ bytes.data, bytes.size };
}

static void put_bytes(mr_buf *out, bool present, millrace_bytes bytes)
{
    if (present)
        mr_marshal_put_bytes(out, (mr_bytes){ bytes.data, bytes.size });
    else
        mr_marshal_put_null(out);
}

/* The host describes the processor as (asynchronous, [(kind, name, TTL)]). */
static bool start(millrace_call *call)
{
    mr_processor *processor = call->processor;
    const mr_node *node = processor->op.node;
    const mr_type *inputs[] = { &processor->key_type, node->inputs[0]->schema,
                                node->inputs[node->input_count - 1]->schema };
    mr_site *site = processor->data = MR_ARENA_NEW(call->arena, mr_site);
    if (!mr_site_open(site, call->routine, inputs, MR_COUNT(inputs), call->arena, call->error))
        return false;
    mr_marshal_reader *in = &site->description;
    mr_marshal_take_tuple(in);
    processor->asynchronous = mr_marshal_take_int(in);
    for (size_t left = mr_marshal_take_tuple(in); left; left--) {
        mr_marshal_take_tuple(in);
        mr_variable_kind kind = (mr_variable_kind)((uint64_t)mr_marshal_take_int(in) % (MR_VARIABLE_MAP + 1));
        const char *name = mr_arena_string(call->arena, mr_marshal_take_bytes(in));
        mr_variable_declare(call, kind, name, mr_marshal_take_int(in));
    }
    return mr_call_succeeded(call, !in->broken);
}

/* Puts None if the key has more than `count_max` timers. */
static void put_timers(millrace_call *call, size_t count_max, mr_buf *out)
{
    size_t tuple = mr_marshal_put_tuple(out, 0), count = 0;
    for (int64_t expiry_ms = INT64_MIN; count <= count_max && millrace_next_timer(call, &expiry_ms); count++)
        mr_marshal_put_int(out, expiry_ms);
    mr_marshal_set_count(out, tuple, count);
    if (count > count_max) {
        out->size = tuple;
        mr_marshal_put_null(out);
    }
}

static void put_entries(millrace_call *call, const millrace_state *state, size_t count_max, mr_buf *out)
{
    size_t tuple = mr_marshal_put_tuple(out, 0), count = 0;
    for (millrace_entry at = { 0 }; count < count_max && millrace_next(call, state, &at); count++) {
        mr_marshal_put_tuple(out, 2);
        put_bytes(out, true, at.key);
        put_bytes(out, true, at.value);
    }
    mr_marshal_set_count(out, tuple, count);
}

static void put_event(millrace_call *call, const mr_event *event, mr_buf *out)
{
    const mr_processor *processor = call->processor;
    mr_marshal_put_tuple(out, 7);
    mr_marshal_put_int(out, event->kind);
    mr_marshal_put_row(out, &processor->key_type, event->key);
    if (event->kind == MR_EVENT_TIMER)
        mr_marshal_put_int(out, call->firing_ms);
    else
        mr_marshal_put_tuple(out, event->row_count);
    for (size_t i = 0; i < event->row_count; i++)
        mr_marshal_put_row(out, processor->op.node->inputs[call->ctx->port]->schema, event->rows[i]);
    mr_marshal_put_int(out, millrace_processing_time_ms(call));
    mr_marshal_put_int(out, millrace_watermark_ms(call));
    mr_marshal_put_tuple(out, processor->variable_count);
    for (uint32_t i = 0; i < processor->variable_count; i++) {
        const millrace_state *state = processor->variables[i];
        millrace_bytes value = { 0 };
        bool present = state->kind == MR_VARIABLE_VALUE && millrace_value_get(call, state, &value);
        put_bytes(out, present, value);
    }
    put_timers(call, TIMERS_SENT_MAX, out);
}

static void take_step(millrace_call *call, mr_marshal_reader *in, mr_buf *answer)
{
    mr_marshal_take_tuple(in);
    int64_t verb = mr_marshal_take_int(in), number = mr_marshal_take_int(in);
    millrace_bytes key = take_bytes(in), value = take_bytes(in);
    const mr_processor *processor = call->processor;
    const millrace_state *state = (uint64_t)number < processor->variable_count ? processor->variables[number] : NULL;
    switch (verb) {
    case PUT:
    case APPEND:
        (verb == PUT ? millrace_value_put : millrace_list_append)(call, state, value);
        break;
    case MAP_PUT:
        millrace_map_put(call, state, key, value);
        break;
    case MAP_REMOVE:
        millrace_map_remove(call, state, key);
        break;
    case CLEAR:
        millrace_clear(call, state);
        break;
    case REGISTER_TIMER:
    case DELETE_TIMER:
        (verb == REGISTER_TIMER ? millrace_register_timer : millrace_delete_timer)(call, number);
        break;
    case MAP_GET: {
        bool present = millrace_map_get(call, state, key, &value);
        put_bytes(answer, present, value);
        break;
    }
    case FIRST:
    case ENTRIES:
        put_entries(call, state, verb == FIRST ? 1 : SIZE_MAX, answer);
        break;
    default:
        put_timers(call, SIZE_MAX - 1, answer);
    }
}

/* A control call (isolation.h) changes no state, and finds its lists and maps empty. */
static void pass_over_step(mr_marshal_reader *in, mr_buf *answer)
{
    mr_marshal_reader step = { mr_marshal_skip(in) };
    mr_marshal_take_tuple(&step);
    if (mr_marshal_take_int(&step) > MAP_GET)
        mr_marshal_put_tuple(answer, 0);
}

/* Takes a call from its first reply to its last, which it leaves in *request, after the steps. A call that has failed
 * here is still answered to its end, since the host is waiting in the middle of it. `call` is NULL for a control.
 * False if the process was lost, and then the state is as it was. */
static bool apply_replies(const mr_site *site, const mr_caller *caller, millrace_call *call, mr_request *request)
{
    for (uint64_t restarts = request->restarts;
         request->status == MR_REPLY_DONE || request->status == MR_REPLY_NEEDS_STATE;) {
        mr_marshal_reader *in = &request->reply;
        mr_buf answer = { .arena = caller->arena }, payload = { .arena = caller->arena };
        mr_marshal_take_tuple(in);
        for (size_t left = mr_marshal_take_tuple(in); left && !in->broken; left--)
            if (call)
                take_step(call, in, &answer);
            else
                pass_over_step(in, &answer);
        if (request->status == MR_REPLY_DONE)
            return true;
        if (restarts != mr_site_restarts(site))
            break;
        mr_marshal_put_tuple(&payload, 3);
        mr_marshal_put_int(&payload, ANSWER);
        mr_marshal_put_int(&payload, mr_marshal_take_int(in));
        if (!answer.size)
            mr_marshal_put_null(&answer);
        mr_buf_append(&payload, answer.data, answer.size);
        *request = mr_site_continue(site, mr_buf_bytes(&payload), caller);
    }
    if (request->status == MR_REPLY_RAISED || request->status == MR_REPLY_FATAL)
        return true;
    if (call)
        mr_variables_undo(call);
    return false;
}

typedef struct {
    mr_isolation isolation;
    millrace_call *call;
    mr_request request;
} hosted_call;

static bool call_alone(mr_isolation *isolation, mr_bytes payload, bool is_control)
{
    hosted_call *self = (hosted_call *)isolation;
    self->request = mr_site_call_exclusive(isolation->site, payload, &isolation->caller);
    return apply_replies(isolation->site, &isolation->caller, is_control ? NULL : self->call, &self->request);
}

static bool handle(millrace_call *call, const mr_event *event)
{
    mr_buf written = { .arena = call->arena };
    put_event(call, event, &written);
    mr_bytes payload = mr_buf_bytes(&written);
    mr_site *site = *call->data;
    mr_caller caller = mr_caller_of(call->ctx);
    mr_request request = mr_site_call(site, payload, &caller);
    if (MR_UNLIKELY(!apply_replies(site, &caller, call, &request))) {
        if (event->row_count > 1)
            return false; /* The rows come again, one by one. */
        hosted_call alone = { { site, caller, call_alone }, call };
        mr_isolated verdict = mr_isolate(&alone.isolation, payload, call->error);
        if (verdict == MR_ISOLATED_BROKEN)
            mr_abort(call->ctx);
        if (verdict == MR_ISOLATED_TO_BLAME)
            return false;
        request = alone.request;
    }
    mr_site_note_survived(site, payload);
    mr_value rows;
    if (MR_UNLIKELY(request.status == MR_REPLY_FATAL))
        mr_reply_abort(&request, call, call->ctx);
    if (!mr_reply_succeeded(&request, call) ||
        !mr_reply_take(&request.reply, &(mr_type){ MR_ARRAY, .element = call->routine->gives }, call, &rows))
        return false;
    call->emitted = (mr_value *)rows.list.items;
    call->emitted_count = rows.null ? 0 : rows.list.count;
    return !call->failed;
}

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    static const mr_processor_language language = { start, handle };
    return mr_processor_create(node, &language, false);
}

const mr_op_class mr_hosted_processor_class = MR_PROCESSOR_CLASS(create);
