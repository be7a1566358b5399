/* MATCH_RECOGNIZE. A partition's head has the time of its one timer, its waiting rows, and its search. The timer is set
 * for the next row that the watermark will pass, or for the earliest start's deadline. A static input has one timer for
 * each partition, which fires at its end. */
#include "rt/ops/match/memory.h"
#include "rt/ops/match/search.h"
#include "rt/ops/match/waiting.h"

#define END_OF_INPUT_US (MR_TIME_END - 1)

typedef struct {
    int64_t timer_us; /* MR_TIME_END for none. */
    mr_waiting waiting;
    mr_bytes search;
} partition_head;

static void add_summary(mr_match *self, uint32_t index)
{
    const mr_match_column *spec = &self->plan->columns[index];
    mr_match_summaries *list = spec->in_define ? &self->defined : &self->measured;
    mr_match_summary summary = { spec, self->plan->input_count + index };
    if (spec->kind == MR_MATCH_AGGREGATE)
        mr_aggregates_init(&summary.aggregates, &self->arena, &spec->call, 1);
    MR_ARENA_PUSH(&self->arena, list->items, list->count, summary);
}

static mr_op *match_create(const mr_node *node, const mr_op_env *env)
{
    mr_match *self = MR_NEW(mr_match);
    const mr_match_plan *plan = self->plan = node->match;
    for (uint32_t i = 0; i < plan->column_count; i++) {
        if (plan->columns[i].kind == MR_MATCH_PREV)
            self->prev_rows = MR_MAX(self->prev_rows, plan->columns[i].offset);
        else if (plan->columns[i].variables)
            add_summary(self, i);
    }
    for (uint32_t i = 0; i < plan->variable_count; i++)
        self->looking_back |= plan->variables[i].looks_back ? MR_MATCH_VARIABLE(i) : 0;
    for (uint32_t i = 0; i < plan->positions->edge_count; i++)
        self->starting |= MR_MATCH_VARIABLE(plan->positions[plan->positions->edges[i].to].variable);
    mr_match_memory_init(self);
    return &self->op;
}

static void match_destroy(mr_op *op)
{
    mr_arena_free(&((mr_match *)op)->arena);
}

static mr_route match_route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    return mr_route_by(node->match->partition, node->match->partition_count, row, ctx, key);
}

static partition_head open_head(mr_op *op, mr_ctx *ctx, mr_bytes packed)
{
    partition_head head = { packed.size ? mr_key_read_int(&packed) : MR_TIME_END };
    head.waiting = mr_waiting_open(op->state, ctx, &packed);
    head.search = packed;
    return head;
}

static partition_head get_head(mr_op *op, mr_ctx *ctx)
{
    mr_bytes packed;
    bool found = mr_state_get(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, &packed);
    return open_head(op, ctx, found ? packed : (mr_bytes){ 0 });
}

/* `search`, unless NULL, replaces the head's. */
static mr_bytes pack_head(const partition_head *head, const mr_search *search, mr_ctx *ctx)
{
    mr_buf packed = { .arena = &ctx->arena };
    mr_buf_reserve(&packed, head->waiting.own.size + head->search.size);
    mr_key_append_int(&packed, head->timer_us);
    mr_waiting_pack(&head->waiting, &packed);
    if (search)
        mr_search_pack(search, &packed);
    else
        mr_buf_append(&packed, head->search.data, head->search.size);
    return mr_buf_bytes(&packed);
}

static void move_timer(mr_op *op, mr_ctx *ctx, partition_head *head, int64_t time_us)
{
    if (time_us == head->timer_us)
        return;
    if (head->timer_us != MR_TIME_END && !op->node->ttl_us) /* The timer may be that of state.ttl too. */
        mr_state_cancel_timer(op->state, &ctx->state, head->timer_us);
    if (time_us != MR_TIME_END)
        mr_state_set_timer(op->state, &ctx->state, time_us);
    head->timer_us = time_us;
}

static bool evaluate_order(const mr_match *self, mr_ctx *ctx, mr_buf *position, int64_t *time_us)
{
    const mr_match_plan *plan = self->plan;
    for (const mr_sort_key *key = plan->order; key < plan->order + plan->order_count; key++) {
        mr_value value;
        if (!mr_expr_eval(key->expr, &ctx->eval, &value))
            return false;
        mr_key_append_sorted(position, key->expr->type, &value, key->descending, key->nulls_first);
        if (key != plan->order || plan->row.fields[plan->input_count + MR_MATCH_ROWTIME].type->kind == MR_VOID)
            continue;
        if (value.null) {
            mr_error_set(&ctx->error, MR_FAULT_RECORD, key->expr->where,
                         "cannot place a row in MATCH_RECOGNIZE, since its time is null");
            return mr_error_hint(&ctx->error, "Leave such rows out with WHERE … IS NOT NULL.");
        }
        *time_us = mr_add_saturating(value.integer, plan->complete_after_us);
    }
    return true;
}

/* Evaluates the expressions that need only this row. */
static bool evaluate_record(const mr_match *self, mr_ctx *ctx, const mr_value *row, mr_match_record *record)
{
    const mr_match_plan *plan = self->plan;
    for (uint32_t i = 0; i < plan->variable_count; i++) {
        const mr_match_variable *variable = &plan->variables[i];
        mr_value holds = MR_INTEGER(!variable->looks_back);
        if (variable->condition && !variable->looks_back && !mr_expr_eval(variable->condition, &ctx->eval, &holds))
            return false;
        record->fits |= !holds.null && holds.integer ? MR_MATCH_VARIABLE(i) : 0;
    }
    if (self->prev_rows) {
        mr_value *wide = mr_nulls(ctx, plan->row.field_count);
        row = memcpy(wide, row, plan->input_count * sizeof *wide);
        for (uint32_t i = 0; i < plan->column_count; i++)
            if (plan->columns[i].kind == MR_MATCH_COMPUTED &&
                !mr_expr_eval(plan->columns[i].value, &ctx->eval, &wide[plan->input_count + i]))
                return false;
    }
    record->columns = mr_match_pack_columns(self, ctx, row);
    return true;
}

static void match_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_match *self = (mr_match *)op;
    mr_buf position = { .arena = &ctx->arena };
    mr_match_record record = { 0 };
    mr_eval_begin(&ctx->eval, row);
    if (!evaluate_order(self, ctx, &position, &record.time_us) || !evaluate_record(self, ctx, row, &record)) {
        mr_reject(op, op->node->inputs[0]->schema, row, ctx);
        return;
    }
    if (op->node->streaming && mr_time_has_passed(record.time_us, ctx->watermark_us)) {
        mr_late(op, row, record.time_us, ctx);
        return;
    }
    partition_head head = get_head(op, ctx);
    mr_waiting_add(&head.waiting, mr_buf_bytes(&position), &record);
    int64_t due_us = op->node->streaming ? MR_MIN(record.time_us, END_OF_INPUT_US) : END_OF_INPUT_US;
    move_timer(op, ctx, &head, MR_MIN(head.timer_us, due_us));
    mr_state_put(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, pack_head(&head, NULL, ctx));
}

static void match_on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    mr_match *self = (mr_match *)op;
    int64_t passed_us = op->node->streaming ? ctx->watermark_us : MR_TIME_END;
    mr_laps laps = mr_laps_begin(ctx);
    partition_head head = get_head(op, ctx);
    if (head.timer_us != time_us)
        return;
    head.timer_us = MR_TIME_END;
    mr_search search = mr_search_open(self, ctx, head.search);
    mr_match_record record;
    int64_t previous_us = MR_TIME_NONE;
    for (uint64_t tie = 0; mr_waiting_take(&head.waiting, passed_us, &record); previous_us = record.time_us) {
        record.tie = tie = record.time_us == previous_us ? tie + 1 : 0;
        mr_search_add(&search, record);
        mr_pause(ctx);
        if (mr_laps_will_free(&laps)) {
            mr_bytes packed = pack_head(&head, &search, ctx);
            mr_laps_next(&laps, &packed, 1);
            head = open_head(op, ctx, packed);
            search = mr_search_open(self, ctx, head.search);
        }
    }
    if (passed_us == MR_TIME_END)
        mr_search_end(&search, MR_TIME_END);
    else
        mr_search_pass(&search, passed_us);
    move_timer(op, ctx, &head, MR_MIN(record.time_us, search.deadline_us));
    if (record.time_us == MR_TIME_END && search.rows.end == 0)
        mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
    else
        mr_state_put(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, pack_head(&head, &search, ctx));
}

/* For state.ttl: ends an idle key's partition, and so emits a match that was only waiting for more rows. If the key has
 * a timer, that must fire first. */
static bool match_forget(mr_op *op, mr_ctx *ctx)
{
    partition_head head = get_head(op, ctx);
    if (head.timer_us != MR_TIME_END)
        return false;
    mr_search search = mr_search_open((mr_match *)op, ctx, head.search);
    mr_search_end(&search, mr_add_saturating(ctx->watermark_us, 1));
    mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
    return true;
}

const mr_op_class *mr_match_class(const mr_node *node)
{
    static const mr_op_class class = {
        match_create, match_route, match_on_row, match_on_timer, .destroy = match_destroy, .forget = match_forget
    };
    return &class;
}
