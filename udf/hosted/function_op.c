/* Calls a Python or Java function for each row, and adds its result columns. In a source stage, the calls for all
 * piled-up records are sent together during the lookahead (rt/lookahead.h), and each row then takes its answer in
 * order. A row with no prefetched answer, as when an argument is rand(), makes its own call. */
#include "udf/hosted/isolation.h"
#include "udf/hosted/operators.h"

enum { PREFETCHED_BYTES_MAX = 16 << 20 };

typedef struct prefetched_call {
    struct prefetched_call *next;
    mr_bytes arguments;
    mr_request request;
} prefetched_call;

typedef struct {
    mr_op op;
    mr_site site;
    mr_arena batch_arena;
    prefetched_call *first, **end, *expected;
    uint64_t batch;
    uint32_t round;
} function_op;

static const mr_routine *routine_of(const mr_op *op)
{
    return op->node->generate.hosted;
}

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    return &MR_NEW(function_op)->op;
}

static void destroy(mr_op *op)
{
    mr_arena_free(&((function_op *)op)->batch_arena);
}

static bool start(mr_op *op, mr_error *err)
{
    function_op *self = (function_op *)op;
    const mr_expr *call = op->node->generate.call;
    mr_field *fields = MR_ARENA_ARRAY(&self->batch_arena, mr_field, call->arg_count);
    for (uint32_t i = 0; i < call->arg_count; i++)
        fields[i] = (mr_field){ routine_of(op)->takes->fields[i].name, call->args[i]->type };
    const mr_type *arguments = mr_type_struct(&self->batch_arena, fields, call->arg_count);
    return mr_site_open(&self->site, routine_of(op), &arguments, 1, &self->batch_arena, err);
}

static bool encode_arguments(const mr_expr *call, const mr_value *row, mr_ctx *ctx, mr_bytes *encoded)
{
    mr_value *values = mr_values_alloc(&ctx->arena, call->arg_count);
    mr_eval_begin(&ctx->eval, row);
    for (uint32_t i = 0; i < call->arg_count; i++)
        if (!mr_expr_eval(call->args[i], &ctx->eval, &values[i]))
            return false;
    mr_buf out = { .arena = &ctx->arena };
    mr_marshal_put_tuple(&out, call->arg_count);
    for (uint32_t i = 0; i < call->arg_count; i++)
        mr_marshal_put_value(&out, call->args[i]->type, &values[i]);
    *encoded = mr_buf_bytes(&out);
    return true;
}

static void follow_lookahead(function_op *self, mr_lookahead_round lookahead)
{
    if (self->batch != lookahead.batch) {
        mr_arena_reset(&self->batch_arena);
        self->first = NULL;
        self->end = &self->first;
    }
    if (self->batch != lookahead.batch || self->round != lookahead.round)
        self->expected = self->first;
    self->batch = lookahead.batch;
    self->round = lookahead.round;
}

static void prefetch(function_op *self, uint32_t *awaited, mr_bytes arguments)
{
    mr_arena *arena = &self->batch_arena;
    if (arena->held > PREFETCHED_BYTES_MAX)
        return;
    prefetched_call *call = mr_arena_alloc(arena, sizeof *call);
    *call = (prefetched_call){ .arguments = { mr_arena_copy(arena, arguments.data, arguments.size), arguments.size },
                               .request = { arena, .awaited = awaited } };
    *self->end = call;
    self->end = &call->next;
    ++*awaited;
    mr_site_submit(&self->site, &call->request, arguments);
}

typedef struct {
    mr_isolation isolation;
    mr_request request;
} isolated_call;

static bool call_alone(mr_isolation *isolation, mr_bytes arguments, bool is_control)
{
    isolated_call *self = (isolated_call *)isolation;
    self->request = mr_site_call_exclusive(isolation->site, arguments, &isolation->caller);
    return self->request.status != MR_REPLY_LOST;
}

/* False if the row is to blame for the loss of the process. */
static bool call_again(function_op *self, mr_bytes arguments, mr_ctx *ctx, mr_request *request)
{
    isolated_call alone = { { &self->site, mr_caller_of(ctx), call_alone } };
    mr_isolated verdict = mr_isolate(&alone.isolation, arguments, &ctx->error);
    if (verdict == MR_ISOLATED_BROKEN)
        mr_abort(ctx);
    *request = alone.request;
    return verdict == MR_ISOLATED_ANSWERED;
}

static mr_request call_now(function_op *self, mr_bytes arguments, mr_ctx *ctx)
{
    mr_caller caller = mr_caller_of(ctx);
    return mr_site_call(&self->site, arguments, &caller);
}

static void on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    function_op *self = (function_op *)op;
    mr_lookahead_round lookahead = mr_lookahead_round_of(ctx);
    mr_bytes arguments;
    if (!encode_arguments(op->node->generate.call, row, ctx, &arguments)) {
        mr_reject(op, op->node->inputs[0]->schema, row, ctx);
        return;
    }
    follow_lookahead(self, lookahead);
    if (lookahead.round == op->asking_round) {
        prefetch(self, lookahead.awaited, arguments);
        return;
    }
    const prefetched_call *ahead = self->expected;
    self->expected = ahead ? ahead->next : NULL;
    bool is_answered = ahead && mr_bytes_equal(ahead->arguments, arguments);
    if (!is_answered && lookahead.round)
        return;
    mr_request request = is_answered ? ahead->request : call_now(self, arguments, ctx);
    if (MR_UNLIKELY(request.status == MR_REPLY_LOST) &&
        (lookahead.round || !call_again(self, arguments, ctx, &request))) {
        mr_reject(op, op->node->inputs[0]->schema, row, ctx);
        return;
    }
    mr_site_note_survived(&self->site, arguments);

    millrace_call call = { routine_of(op), &ctx->arena, &ctx->error };
    bool is_scalar = call.routine->kind == MR_ROUTINE_SCALAR;
    mr_value result;
    if (MR_UNLIKELY(request.status == MR_REPLY_FATAL))
        mr_reply_abort(&request, &call, ctx);
    if (!mr_reply_succeeded(&request, &call) ||
        !mr_reply_take(&request.reply, is_scalar ? call.routine->gives : op->node->generate.call->type, &call, &result))
        mr_reject(op, op->node->inputs[0]->schema, row, ctx);
    else
        mr_emit_generated(op, row, is_scalar ? MR_LIST(&MR_LIST(&result, 1), 1) : result, ctx);
}

const mr_op_class mr_hosted_function_class = { .create = create, .on_row = on_row, .destroy = destroy, .start = start };
