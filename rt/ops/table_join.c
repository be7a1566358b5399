/* A join to a table that is held in memory (rt/tables/side_tables.h). It keeps no state, and runs in the stage of its
 * input. A row that raises an error emits nothing, so its pairs are all tested before the first is emitted. */
#include "rt/op.h"
#include "rt/ops/join_rows.h"
#include "rt/tables/loader.h"
#include "rt/tables/side_tables.h"

typedef struct {
    mr_op op;
    const mr_join_plan *plan;
    const mr_join_side *own, *broadcast;
    const mr_side_table *table;
    mr_rcu_reader *reader;
} table_join;

/* One row's search for its matches. */
typedef struct {
    table_join *join;
    mr_ctx *ctx;
    const mr_broadcast_rows *rows;
    mr_value *pair;
    mr_buf key;
    bool has_key;
    uint32_t index;
    const mr_broadcast_row *next;
} search;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    table_join *self = MR_NEW(table_join);
    self->plan = node->join.plan;
    self->broadcast = &self->plan->sides[self->plan->broadcast->side];
    self->own = &self->plan->sides[1 - self->plan->broadcast->side];
    self->table = env->joined_table;
    self->reader = &self->table->rcu.readers[env->worker];
    return &self->op;
}

static void look_in(search *self, uint32_t index)
{
    self->index = index;
    self->next = self->has_key ? mr_broadcast_rows_find(self->rows, index, mr_buf_bytes(&self->key)) : NULL;
}

static void unpack(const search *self, const mr_broadcast_row *row)
{
    mr_join_unpack(self->join->broadcast, mr_broadcast_row_bytes(row), self->pair, &self->ctx->arena);
}

/* Finds the next match, unpacks it into the pair and starts the evaluator on that. *match is NULL if there are no
 * more. */
static bool next_match(search *self, const mr_broadcast_row **match)
{
    mr_ctx *ctx = self->ctx;
    for (mr_arena_mark mark = mr_arena_here(&ctx->arena); (*match = self->next); mr_pause(ctx)) {
        bool passes;
        self->next = mr_broadcast_row_next(*match, self->index);
        unpack(self, *match);
        mr_eval_begin(&ctx->eval, self->pair);
        if (!mr_join_test(&self->join->plan->residual, &ctx->eval, &passes))
            return false;
        if (passes)
            break;
        mr_arena_rewind(&ctx->arena, mark);
    }
    return true;
}

static void emit_unmatched(search *self)
{
    mr_join_clear(self->join->broadcast, self->pair);
    if (self->join->own->preserved)
        mr_emit(&self->join->op, self->pair, self->ctx);
}

static bool emit_pairs(search *self)
{
    mr_ctx *ctx = self->ctx;
    const mr_broadcast_row *match, **matches = NULL;
    size_t count = 0;
    for (;; mr_pause(ctx)) {
        mr_arena_mark mark = mr_arena_here(&ctx->arena);
        if (!next_match(self, &match))
            return false;
        if (!match)
            break;
        if (count == 0 && !self->next) {
            mr_emit(&self->join->op, self->pair, ctx); /* The usual case: one row has the key. */
            return true;
        }
        mr_arena_rewind(&ctx->arena, mark);
        MR_ARENA_PUSH(&ctx->arena, matches, count, match);
        if (count > 1 && self->join->op.node->join.kind == MR_JOIN_SINGLE)
            return mr_error_raise(&ctx->error, MR_FAULT_RECORD, self->join->op.node->where,
                                  "SCALAR_SUBQUERY_TOO_MANY_ROWS", "a subquery used as a value gave more than one row");
    }
    if (count == 0)
        emit_unmatched(self);
    mr_arena_mark mark = mr_arena_here(&ctx->arena);
    for (size_t i = 0; i < count; i++, mr_pause(ctx)) {
        unpack(self, matches[i]);
        mr_emit(&self->join->op, self->pair, ctx);
        mr_arena_rewind(&ctx->arena, mark);
    }
    return true;
}

/* For IN with a comparison that no index can answer, such as one of several columns. */
static bool mark_by_scan(search *self, const mr_expr *test, mr_value *verdict)
{
    mr_ctx *ctx = self->ctx;
    const mr_broadcast_row *match;
    *verdict = MR_INTEGER(false);
    for (mr_arena_mark mark = mr_arena_here(&ctx->arena); verdict->null || !verdict->integer; mr_pause(ctx)) {
        mr_value found = MR_INTEGER(true);
        if (!next_match(self, &match) || (match && test && !mr_expr_eval(test, &ctx->eval, &found)))
            return false;
        if (!match)
            break;
        if (found.null || found.integer)
            *verdict = found;
        mr_arena_rewind(&ctx->arena, mark);
    }
    return true;
}

static bool find_value(search *self, size_t key_size, const mr_value *value, const mr_broadcast_row **match)
{
    self->key.size = key_size;
    mr_key_append(&self->key, self->join->plan->broadcast->by_value->type, value);
    look_in(self, MR_INDEX_BY_KEYS_AND_VALUE);
    return next_match(self, match);
}

/* x IN (…) is true if x is there; otherwise null if a null is there, or if x is null and anything is there. */
static bool mark_by_value(search *self, mr_value *verdict)
{
    mr_value value;
    const mr_broadcast_row *equal = NULL, *unknown = NULL;
    size_t key_size = self->key.size;
    if (!mr_expr_eval(self->join->plan->broadcast->by_value, &self->ctx->eval, &value))
        return false;
    bool searched = value.null ? next_match(self, &unknown)
                               : find_value(self, key_size, &value, &equal) &&
                                     (equal || find_value(self, key_size, &MR_NULL, &unknown));
    *verdict = unknown ? MR_NULL : MR_INTEGER(equal != NULL);
    return searched;
}

static bool join_row(search *self)
{
    mr_op *op = &self->join->op;
    mr_join_kind kind = op->node->join.kind;
    look_in(self, MR_INDEX_BY_KEYS);
    if (mr_join_gives_pairs(kind))
        return emit_pairs(self);
    mr_value verdict;
    if (!(self->join->plan->broadcast->by_value ? mark_by_value(self, &verdict)
                                                : mark_by_scan(self, op->node->join.mark, &verdict)))
        return false;
    self->pair[self->join->own->column_count] = verdict;
    if (kind == MR_JOIN_MARK || verdict.integer == (kind == MR_JOIN_SEMI))
        mr_emit(op, self->pair, self->ctx);
    return true;
}

static void on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    table_join *self = (table_join *)op;
    search hunt = { self, ctx, .key = { .arena = &ctx->arena } };
    mr_join_key kind;
    bool joined = mr_join_append_key(self->plan, self->own, row, &ctx->eval, &hunt.key, &kind);
    if (joined) {
        hunt.has_key = kind == MR_JOIN_KEY_USABLE;
        hunt.pair = mr_join_pair(self->plan, 1 - self->plan->broadcast->side, row, &ctx->arena);
        mr_rcu_enter(&self->table->rcu, self->reader);
        hunt.rows = atomic_load(&self->table->rows);
        joined = join_row(&hunt);
        mr_rcu_leave(self->reader);
    }
    if (!joined)
        mr_reject(op, self->own->schema, row, ctx);
}

/* The table may outlive the job, so this ends the reads that suspended calls still have open. */
static void destroy(mr_op *op)
{
    mr_rcu_reader *reader = ((table_join *)op)->reader;
    while (reader->depth)
        mr_rcu_leave(reader);
}

const mr_op_class *mr_table_join_class(const mr_node *node)
{
    static const mr_op_class class = { .create = create, .on_row = on_row, .destroy = destroy };
    return &class;
}
